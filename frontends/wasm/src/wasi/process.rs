//! Arguments, the environment, randomness and scheduling.

use rustix::rand::{GetRandomFlags, getrandom};

use super::{Answer, CHUNK, Guest, Wasi};

/// `args_sizes_get` and `environ_sizes_get`.
pub(super) fn string_sizes(strings: &[Vec<u8>], guest: &mut Guest) -> Answer {
    let [count, bytes] = guest.args();
    guest.write_size(count, strings.len())?;
    guest.write_size(bytes, strings.iter().map(|string| string.len() + 1).sum())
}

/// `args_get` and `environ_get`.
pub(super) fn strings(strings: &[Vec<u8>], guest: &mut Guest) -> Answer {
    let [pointers, mut next] = guest.args();
    for (index, string) in strings.iter().enumerate() {
        guest.write(next, string)?;
        guest.write(next + string.len(), &[0])?;
        guest.write_size(pointers + 4 * index, next)?;
        next += string.len() + 1;
    }
    Ok(())
}

/// `random_get`.
pub(super) fn random(_: &mut Wasi, guest: &mut Guest) -> Answer {
    let [address, count] = guest.args();
    guest.check(address, count)?;
    let (mut chunk, mut done) = (vec![0; count.min(CHUNK)], 0);
    while done < count {
        chunk.truncate(count - done);
        let filled = rustix::io::retry_on_intr(|| getrandom(&mut chunk[..], GetRandomFlags::empty()));
        let filled = filled.map_err(std::io::Error::from)?;
        guest.write(address + done, &chunk[..filled])?;
        done += filled;
    }
    Ok(())
}

/// `sched_yield`.
pub(super) fn yield_now(_: &mut Wasi, _: &mut Guest) -> Answer {
    std::thread::yield_now();
    Ok(())
}
