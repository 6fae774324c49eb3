//! Clocks and sleeping.

use std::time::Duration;

use rustix::time::{ClockId, Timespec, clock_getres, clock_gettime};

use super::{Answer, Errno, Guest, Wasi};

/// The host's clock for each of WASI's, by number.
const CLOCKS: [ClockId; 4] =
    [ClockId::Realtime, ClockId::Monotonic, ClockId::ProcessCPUTime, ClockId::ThreadCPUTime];

const SUBSCRIPTION_BYTES: usize = 48;
const EVENT_BYTES: usize = 32;
const CLOCK_EVENT: u64 = 0;
const READ_EVENT: u64 = 1;
const WRITE_EVENT: u64 = 2;
const ABSOLUTE_TIME: u64 = 1;

/// `clock_res_get`.
pub(super) fn resolution(_: &mut Wasi, guest: &mut Guest) -> Answer {
    let [clock, result] = guest.args();
    guest.write_words(result, [nanoseconds(clock, clock_getres)?])
}

/// `clock_time_get`.
pub(super) fn now(_: &mut Wasi, guest: &mut Guest) -> Answer {
    let [clock, _precision, result] = guest.args();
    guest.write_words(result, [nanoseconds(clock, clock_gettime)?])
}

/// `poll_oneoff`: sleeps until the earliest subscription is due, and reports all that are then.
/// Streams block, so they count as ready at once.
pub(super) fn poll(wasi: &mut Wasi, guest: &mut Guest) -> Answer {
    let [list, events, count, result] = guest.args();
    guest.check(events, count * EVENT_BYTES)?;
    let mut earliest = None;
    let mut due = Vec::new();
    for index in 0..count {
        let (delay, event) = subscription(wasi, guest, list + index * SUBSCRIPTION_BYTES)?;
        if earliest.is_none_or(|earliest| delay < earliest) {
            earliest = Some(delay);
            due.clear();
        }
        due.extend((earliest == Some(delay)).then_some(event));
    }
    std::thread::sleep(Duration::from_nanos(earliest.ok_or(Errno::INVAL)?));
    for (index, &event) in due.iter().enumerate() {
        guest.write_words(events + index * EVENT_BYTES, event)?;
    }
    guest.write_size(result, due.len())
}

/// In how many nanoseconds the subscription at `address` is due, and the event that reports it.
fn subscription(wasi: &mut Wasi, guest: &mut Guest, address: usize) -> Answer<(u64, [u64; 4])> {
    let field = |offset, width| guest.number(address + offset, width);
    let (user_data, kind, subject) = (field(0, 8)?, field(8, 1)?, field(16, 4)? as usize);
    let (timeout, flags) = (field(24, 8)?, field(40, 2)?);
    let delay = match kind {
        CLOCK_EVENT => nanoseconds(subject, clock_gettime)
            .map(|now| if flags & ABSOLUTE_TIME == 0 { timeout } else { timeout.saturating_sub(now) }),
        READ_EVENT | WRITE_EVENT => wasi.open_stream(subject).map(|_| 0),
        _ => return Err(Errno::INVAL),
    };
    let Errno(errno) = delay.err().unwrap_or(Errno::SUCCESS);
    Ok((delay.unwrap_or(0), [user_data, u64::from(errno) | kind << 16, 0, 0]))
}

fn nanoseconds(clock: usize, read: fn(ClockId) -> Timespec) -> Answer<u64> {
    let time = read(*CLOCKS.get(clock).ok_or(Errno::INVAL)?);
    Duration::try_from(time).ok().and_then(|time| time.as_nanos().try_into().ok()).ok_or(Errno::OVERFLOW)
}
