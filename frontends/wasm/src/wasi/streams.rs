//! The three standard streams, which are the only file descriptors.

use std::io::{Read, Write};
use std::ops::Range;

use super::{Answer, CHUNK, Errno, Guest, Wasi};

const UNKNOWN_FILE: u64 = 0;
const CHARACTER_DEVICE: u64 = 2;
const MAY_READ: u64 = 1 << 1;
const MAY_WRITE: u64 = 1 << 6;
const MAY_STAT: u64 = 1 << 21;
const MAY_POLL: u64 = 1 << 27;

pub(super) enum Channel {
    Input(Box<dyn Read>),
    Output(Box<dyn Write>),
}

pub(super) struct Stream {
    pub channel: Channel,
    pub is_terminal: bool,
}

impl Stream {
    fn file_type(&self) -> u64 {
        if self.is_terminal { CHARACTER_DEVICE } else { UNKNOWN_FILE }
    }
}

impl Wasi {
    pub(super) fn open_stream(&mut self, descriptor: usize) -> Answer<&mut Stream> {
        self.streams.get_mut(descriptor).and_then(Option::as_mut).ok_or(Errno::BADF)
    }
}

/// `fd_read`. It fills only the first buffer that has room, as a second read might block.
pub(super) fn read(wasi: &mut Wasi, guest: &mut Guest) -> Answer {
    let [descriptor, list, count, result] = guest.args();
    let Channel::Input(input) = &mut wasi.open_stream(descriptor)?.channel else { return Err(Errno::BADF) };
    guest.check(result, 4)?;
    for index in 0..count {
        let span = buffer(guest, list, index)?;
        if !span.is_empty() {
            let mut chunk = vec![0; span.len().min(CHUNK)];
            let filled = input.read(&mut chunk)?;
            guest.write(span.start, &chunk[..filled])?;
            return guest.write_size(result, filled);
        }
    }
    guest.write_size(result, 0)
}

/// `fd_write`. It writes nothing if any address is bad.
pub(super) fn write(wasi: &mut Wasi, guest: &mut Guest) -> Answer {
    let [descriptor, list, count, result] = guest.args();
    let Channel::Output(output) = &mut wasi.open_stream(descriptor)?.channel else { return Err(Errno::BADF) };
    let total = (0..count).map(|index| Ok(buffer(guest, list, index)?.len())).sum::<Answer<usize>>()?;
    u32::try_from(total).map_err(|_| Errno::INVAL)?;
    guest.check(result, 4)?;
    let mut chunk = Vec::new();
    for index in 0..count {
        let span = buffer(guest, list, index)?;
        for start in span.clone().step_by(CHUNK) {
            chunk.resize(CHUNK.min(span.end - start), 0);
            guest.read(start, &mut chunk)?;
            output.write_all(&chunk)?;
        }
    }
    output.flush()?;
    guest.write_size(result, total)
}

/// `fd_close`.
pub(super) fn close(wasi: &mut Wasi, guest: &mut Guest) -> Answer {
    let [descriptor] = guest.args();
    wasi.open_stream(descriptor)?;
    wasi.streams[descriptor] = None;
    Ok(())
}

/// `fd_renumber`.
pub(super) fn renumber(wasi: &mut Wasi, guest: &mut Guest) -> Answer {
    let [from, to] = guest.args();
    wasi.open_stream(from)?;
    wasi.open_stream(to)?;
    wasi.streams[to] = wasi.streams[from].take();
    Ok(())
}

/// `fd_fdstat_get`: the type with no flags, the rights, and no rights to pass on.
pub(super) fn status(wasi: &mut Wasi, guest: &mut Guest) -> Answer {
    let [descriptor, result] = guest.args();
    let stream = wasi.open_stream(descriptor)?;
    let direction = if matches!(stream.channel, Channel::Input(_)) { MAY_READ } else { MAY_WRITE };
    guest.write_words(result, [stream.file_type(), direction | MAY_STAT | MAY_POLL, 0])
}

/// `fd_filestat_get`: a stream has a type, but no device, inode, links, size or times.
pub(super) fn file_status(wasi: &mut Wasi, guest: &mut Guest) -> Answer {
    let [descriptor, result] = guest.args();
    guest.write_words(result, [0, 0, wasi.open_stream(descriptor)?.file_type(), 0, 0, 0, 0, 0])
}

/// Fails with `errno` if the first argument is an open stream, and as a bad descriptor if not.
pub(super) fn refuse(wasi: &mut Wasi, guest: &mut Guest, errno: Errno) -> Answer {
    let [descriptor] = guest.args();
    wasi.open_stream(descriptor).and(Err(errno))
}

/// The bytes that entry `index` of the `iovec` array at `list` names.
fn buffer(guest: &Guest, list: usize, index: usize) -> Answer<Range<usize>> {
    let entry = list + 8 * index;
    let (address, count) = (guest.number(entry, 4)? as usize, guest.number(entry + 4, 4)? as usize);
    guest.check(address, count).map(|()| address..address + count)
}
