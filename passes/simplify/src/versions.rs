//! Names the state of memory at a point, so that two loads of one version are known to read the same bytes.

use davit_ir_core::AliasClass;

/// Alias classes share this many counters, so that the state of a block is small and quick to merge.
const GROUPS: usize = 7;

/// For each group of classes, the last write that may have touched it; and first, the last write of all.
#[derive(Clone, Copy, Default)]
pub struct Versions([u32; GROUPS + 1]);

fn group(class: AliasClass) -> usize {
    if class == AliasClass::ANY { 0 } else { 1 + usize::from(class.0) % GROUPS }
}

impl Versions {
    pub fn all(version: u32) -> Self {
        Self([version; GROUPS + 1])
    }

    pub fn of(&self, class: AliasClass) -> u32 {
        self.0[group(class)]
    }

    pub fn write(&mut self, class: AliasClass, version: u32) {
        if class == AliasClass::ANY {
            *self = Self::all(version);
        } else {
            (self.0[0], self.0[group(class)]) = (version, version);
        }
    }

    /// The state where this and `other` merge: `fresh` wherever they differ.
    pub fn meet(self, other: Self, fresh: u32) -> Self {
        Self(std::array::from_fn(|i| if self.0[i] == other.0[i] { self.0[i] } else { fresh }))
    }
}
