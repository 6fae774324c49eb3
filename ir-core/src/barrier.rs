//! What a client's memory manager needs around the accesses that compiled code makes.

use crate::{AliasClass, CallEffects, FuncId, Tag, Type};

/// What an address in a [`WriteBarrier`] is relative to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    /// The object that is written to.
    Object,
    /// A parameter of the function, by number: a `ptr` to the client's context.
    Param(u8),
    /// A fixed address.
    Address(usize),
}

/// The inline part of a [`WriteBarrier`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BarrierTest {
    /// There is no test: every store makes the call.
    Always,
    /// The call is made if the byte at `base + offset` has any bit of `mask`, or else if it has none.
    Flag {
        /// What the byte's address is relative to.
        base: Base,
        /// The byte's offset.
        offset: i32,
        /// The bits to test.
        mask: u8,
        /// Whether set bits ask for the call, as opposed to clear ones.
        when_set: bool,
    },
    /// Stores `dirty` to the byte at `table + offset + (address >> shift)`, where `address` is that of the
    /// word written. The call, if there is one, is made if the card was not yet dirty.
    Card {
        /// What the table's address is relative to.
        table: Base,
        /// The offset of the card for address zero.
        offset: i32,
        /// The logarithm of the bytes that a card covers.
        shift: u8,
        /// The mark.
        dirty: u8,
    },
}

/// What goes with a store of a reference into an object. No safepoint comes between the two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WriteBarrier {
    /// The inline part.
    pub test: BarrierTest,
    /// The function to call out of line, which must not collect. It takes the first `context` parameters
    /// of the calling function, and then as many as it declares of: the object, the new value, and a `ptr`
    /// to the word.
    pub call: Option<FuncId>,
    /// How many of the calling function's parameters the call passes on.
    pub context: u8,
    /// Whether the barrier runs before the store, when the word still has its old value.
    pub before: bool,
    /// The tag of the values that point to objects. If given, no call is made for storing another value.
    pub only: Option<Tag>,
    /// The tag to take off an object that is a `ref`, to get the address to which offsets in it are relative.
    /// The call gets the object as it was.
    pub object_tag: Option<Tag>,
    /// The class of the flags and cards, and of all that the call writes.
    pub class: AliasClass,
}

impl WriteBarrier {
    /// A barrier after the store, for every value, whose call takes no context.
    pub const fn new(test: BarrierTest, call: Option<FuncId>) -> Self {
        Self { test, call, context: 0, before: false, only: None, object_tag: None, class: AliasClass::ANY }
    }
}

/// Where objects keep their reference count, and what frees them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RefCount {
    /// The offset of the count.
    pub offset: i16,
    /// Its type, an integer.
    pub ty: Type,
    /// Called with an object whose count has reached zero.
    pub destructor: FuncId,
    /// What that call may do.
    pub effects: CallEffects,
}
