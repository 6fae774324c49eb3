//! A system call's view of the program: its arguments, and its memory behind bounds checks.

use std::io;

use crate::{Caller, Memory, Val};

/// One of WASI's error numbers.
#[derive(Clone, Copy)]
pub(super) struct Errno(pub u16);

impl Errno {
    pub const SUCCESS: Self = Self(0);
    pub const AGAIN: Self = Self(6);
    pub const BADF: Self = Self(8);
    pub const FAULT: Self = Self(21);
    pub const INTR: Self = Self(27);
    pub const INVAL: Self = Self(28);
    pub const IO: Self = Self(29);
    pub const NOSPC: Self = Self(51);
    pub const NOTDIR: Self = Self(54);
    pub const NOTSOCK: Self = Self(57);
    pub const NOTSUP: Self = Self(58);
    pub const OVERFLOW: Self = Self(61);
    pub const PIPE: Self = Self(64);
    pub const SPIPE: Self = Self(70);
}

impl From<io::Error> for Errno {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::WouldBlock => Self::AGAIN,
            io::ErrorKind::Interrupted => Self::INTR,
            io::ErrorKind::StorageFull => Self::NOSPC,
            io::ErrorKind::BrokenPipe => Self::PIPE,
            _ => Self::IO,
        }
    }
}

pub(super) type Answer<T = ()> = Result<T, Errno>;

/// The most bytes that are copied at once between the memory and the system. A shared memory cannot be lent.
pub(super) const CHUNK: usize = 1 << 16;

/// Addresses and sizes are `usize`s made from 32-bit numbers, so sums and small multiples cannot wrap.
pub(super) struct Guest<'a, 'store> {
    caller: &'a mut Caller<'store>,
    args: &'a [Val],
}

impl<'a, 'store> Guest<'a, 'store> {
    pub fn new(caller: &'a mut Caller<'store>, args: &'a [Val]) -> Self {
        Self { caller, args }
    }

    /// The first `N` arguments, as unsigned numbers.
    pub fn args<const N: usize>(&self) -> [usize; N] {
        std::array::from_fn(|index| self.args[index].bits() as usize)
    }

    /// Fails unless the memory has `count` bytes at `address`.
    pub fn check(&self, address: usize, count: usize) -> Answer {
        if address + count <= self.caller.memory_size(self.memory()?) { Ok(()) } else { Err(Errno::FAULT) }
    }

    pub fn read(&self, address: usize, buffer: &mut [u8]) -> Answer {
        self.caller.read_memory(self.memory()?, address, buffer).map_err(|_| Errno::FAULT)
    }

    /// The little-endian number of `width` bytes at `address`.
    pub fn number(&self, address: usize, width: usize) -> Answer<u64> {
        let mut bytes = [0; 8];
        self.read(address, &mut bytes[..width])?;
        Ok(u64::from_le_bytes(bytes))
    }

    pub fn write(&mut self, address: usize, bytes: &[u8]) -> Answer {
        self.caller.write_memory(self.memory()?, address, bytes).map_err(|_| Errno::FAULT)
    }

    /// Writes a size or an address, as 32 bits.
    pub fn write_size(&mut self, address: usize, size: usize) -> Answer {
        self.write(address, &u32::try_from(size).map_err(|_| Errno::OVERFLOW)?.to_le_bytes())
    }

    /// Writes a record of 64-bit words.
    pub fn write_words<const N: usize>(&mut self, address: usize, words: [u64; N]) -> Answer {
        self.write(address, words.map(u64::to_le_bytes).as_flattened())
    }

    fn memory(&self) -> Answer<Memory> {
        self.caller.importer_memory().ok_or(Errno::FAULT)
    }
}
