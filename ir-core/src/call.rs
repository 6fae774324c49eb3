//! What a call declares about its callee.

use crate::AliasClass;

bitflags::bitflags! {
    /// Promises about a call. With none, it may read and write anything, and collect.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct CallFlags: u8 {
        /// No collection happens before it returns, so it is no safepoint.
        const NO_COLLECT = 1;
        /// It is hardly ever reached: its block is cold.
        const COLD = 1 << 1;
        /// It costs the code around it no register: those in use are saved and restored at the call itself.
        const PRESERVES = 1 << 2;
        /// It reads no memory that the caller writes.
        const NO_READS = 1 << 3;
        /// It writes no memory that the caller reads.
        const NO_WRITES = 1 << 4;
        /// It reads only memory of its alias class.
        const READS_CLASS = 1 << 5;
        /// It writes only memory of its alias class.
        const WRITES_CLASS = 1 << 6;
    }
}

/// The declared effects of a call. A call is never removed or reordered, whatever it declares.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct CallEffects {
    /// The promises.
    pub flags: CallFlags,
    /// The class that [`CallFlags::READS_CLASS`] and [`CallFlags::WRITES_CLASS`] mean.
    pub class: AliasClass,
}

impl CallEffects {
    /// The memory that the call may read, if any.
    pub fn reads(self) -> Option<AliasClass> {
        self.region(CallFlags::NO_READS, CallFlags::READS_CLASS)
    }

    /// The memory that the call may write, if any.
    pub fn writes(self) -> Option<AliasClass> {
        self.region(CallFlags::NO_WRITES, CallFlags::WRITES_CLASS)
    }

    fn region(self, none: CallFlags, confined: CallFlags) -> Option<AliasClass> {
        (!self.flags.contains(none)).then_some(if self.flags.contains(confined) {
            self.class
        } else {
            AliasClass::ANY
        })
    }
}

impl From<CallFlags> for CallEffects {
    fn from(flags: CallFlags) -> Self {
        Self { flags, class: AliasClass::ANY }
    }
}
