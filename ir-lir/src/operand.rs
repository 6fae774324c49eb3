//! An instruction's operand in 8 bytes.

use crate::{Block, PReg, RegSet, Role, VReg};

/// What an operand is. The payload of each kind is given with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum OperandKind {
    /// A virtual register: its number.
    Virtual,
    /// A register that is not allocatable, such as a pinned one.
    Physical,
    /// An immediate: the `i32`.
    Imm,
    /// An immediate of 64 bits: its index in [`Function::wide`](crate::Function::wide).
    Wide,
    /// A float immediate: the index of its bits, as an `f64`, in [`Function::wide`](crate::Function::wide).
    Float,
    /// A piece of the frame: its index in [`Function::slots`](crate::Function::slots), or
    /// [`Operand::OUTGOING`] or [`Operand::INCOMING`].
    Slot,
    /// An entry of the constant pool, as memory: its index in [`Function::pool`](crate::Function::pool).
    Pool,
    /// A jump table: its index in [`Function::tables`](crate::Function::tables).
    Table,
    /// A function or other symbol, of this module or not: its number. It gets an offset as the base of an address.
    Symbol,
    /// Memory: the displacement. The base follows, and then the index if there is one.
    Address,
    /// The registers that the instruction destroys: the set.
    Clobbers,
    /// Which lane goes where: the mask, in the target's encoding.
    Shuffle,
    /// A block that a terminator leads to: its number. The n-th such operand goes with the n-th edge.
    Block,
    /// The address of a block: its number. Only one edge may enter that block, and it has no phis, so
    /// that a jump to it needs no moves.
    BlockAddress,
    /// The registers that the instruction must leave alone, as their values are needed: the set, which the allocator fills in.
    LiveOut,
    /// A condition: its index in the [row's](crate::Rules::conditions).
    Condition,
    /// Tells unwinders that the instruction grows the stack: the bytes, as an `i32`.
    Unwind,
    /// What a debug value is about: its index in [`Function::variables`](crate::Function::variables).
    Variable,
    /// What describes the kept operands that follow: its number, whose meaning is the target's.
    Snapshot,
    /// The absent base of an address, or the absent value of a variable.
    None,
}

impl OperandKind {
    /// Whether it stands for memory, wherever the allocator puts values.
    #[inline]
    pub fn is_memory(self) -> bool {
        matches!(self, Self::Address | Self::Pool)
    }
}

bitflags::bitflags! {
    /// How an instruction treats a register operand.
    ///
    /// An instruction has two moments. Uses are read at the first and definitions are written at the
    /// second, so by default a definition may take the register of a use that ends there.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct RegFlags: u16 {
        /// Written, not read.
        const DEF = 1;
        /// A definition that is written at the first moment: it shares a register with no use.
        const EARLY = 1 << 1;
        /// A use that is still needed at the second moment: no definition or clobber takes its register.
        const LATE = 1 << 2;
        /// The n-th tied definition is written over the n-th tied use.
        const TIED = 1 << 3;
        /// Must be in one given register.
        const FIXED = 1 << 4;
        /// A use that can be read from its spill slot, and from the constant pool if it is a constant;
        /// but only if the value has at least as many bytes as the instruction's size.
        const ANY = 1 << 5;
        /// A use that is not read: the value stays alive, wherever it is, and is never loaded.
        const KEEP = 1 << 6;
        /// Added by the descriptor, not by whoever built the instruction.
        const IMPLICIT = 1 << 7;
        /// The value's last use on this path. The allocator sets this.
        const KILL = 1 << 8;
        /// A definition that nothing uses. The allocator sets this.
        const DEAD = 1 << 9;
        /// A use whose value does not matter: it gets a register, needs no definition and is never loaded.
        const UNDEF = 1 << 10;
        /// The register of a debug value, which has no effect on the code.
        const DEBUG = 1 << 11;
        /// A use of what an earlier instruction of the same bundle defines.
        const INTERNAL = 1 << 12;
        /// The allocator was free in its choice of register, so that can be changed.
        const RENAMABLE = 1 << 13;
        /// Only the low byte is read. With [`RegFlags::LOW16`], the low four.
        const LOW8 = 1 << 14;
        /// Only the low two bytes are read. With [`RegFlags::LOW8`], the low four.
        const LOW16 = 1 << 15;
    }
}

impl RegFlags {
    /// The flags for the sub-register of the low 1, 2 or 4 `bytes`; for any other number, none.
    pub const fn low(bytes: u8) -> Self {
        match bytes {
            1 => Self::LOW8,
            2 => Self::LOW16,
            4 => Self::LOW8.union(Self::LOW16),
            _ => Self::empty(),
        }
    }
}

/// Where the allocator has put a virtual register for one operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// Nowhere yet.
    Unassigned,
    /// In a register.
    Reg(PReg),
    /// In the value's spill slot.
    Spilled,
    /// The value is a constant, and is in no register.
    Constant,
}

/// One operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C, align(8))]
pub struct Operand {
    /// What it is.
    pub kind: OperandKind,
    /// An encoded [`Place`]; for an address, its scale, or 0 without an index.
    small: u8,
    /// How a register is treated.
    pub flags: RegFlags,
    /// See [`OperandKind`].
    pub payload: u32,
}

const _: () = assert!(size_of::<Operand>() == 8);

const UNASSIGNED: u8 = 255;
const SPILLED: u8 = 254;
const CONSTANT: u8 = 253;

impl Operand {
    /// The absent base of an address.
    pub const NONE: Self = Self::new(OperandKind::None, 0);

    /// The slot of the arguments and results that calls pass on the stack.
    pub const OUTGOING: Self = Self::new(OperandKind::Slot, u32::MAX);
    /// The slot of those that the function's caller passes.
    pub const INCOMING: Self = Self::new(OperandKind::Slot, u32::MAX - 1);

    /// An operand that is not a register.
    #[inline]
    pub const fn new(kind: OperandKind, payload: u32) -> Self {
        Self { kind, small: UNASSIGNED, flags: RegFlags::empty(), payload }
    }

    /// A virtual register, used in any register of its class.
    #[inline]
    pub fn virt(vreg: VReg) -> Self {
        Self::new(OperandKind::Virtual, vreg.as_u32())
    }

    /// A register that is not allocatable.
    #[inline]
    pub const fn physical(reg: PReg) -> Self {
        Self { small: reg.0, ..Self::new(OperandKind::Physical, 0) }
    }

    /// An immediate.
    #[inline]
    pub const fn imm(value: i32) -> Self {
        Self::new(OperandKind::Imm, value as u32)
    }

    /// The symbol `number`.
    pub const fn symbol(number: u32) -> Self {
        Self::new(OperandKind::Symbol, number)
    }

    /// A terminator's target.
    pub fn block(block: Block) -> Self {
        Self::new(OperandKind::Block, block.as_u32())
    }

    /// The address of `block`.
    pub fn block_address(block: Block) -> Self {
        Self::new(OperandKind::BlockAddress, block.as_u32())
    }

    /// Says that the instruction grows the stack by `bytes`.
    pub const fn unwind(bytes: i32) -> Self {
        Self::new(OperandKind::Unwind, bytes as u32)
    }

    /// A shuffle mask.
    #[inline]
    pub const fn shuffle(mask: u32) -> Self {
        Self::new(OperandKind::Shuffle, mask)
    }

    /// The registers that the instruction destroys.
    #[inline]
    pub const fn clobbers(set: RegSet) -> Self {
        Self::new(OperandKind::Clobbers, set.0)
    }

    /// This operand in `role`, if it is a virtual register.
    #[inline]
    pub fn in_role(self, role: Role) -> Self {
        match self.kind {
            OperandKind::Virtual => {
                Self { flags: role.flags, small: role.fixed.map_or(UNASSIGNED, |reg| reg.0), ..self }
            }
            _ => self,
        }
    }

    /// Whether any of `flags` is set.
    #[inline]
    pub const fn has(self, flags: RegFlags) -> bool {
        self.flags.intersects(flags)
    }

    /// The virtual register, if this is one.
    #[inline]
    pub fn vreg(self) -> Option<VReg> {
        (self.kind == OperandKind::Virtual).then(|| VReg::from_u32(self.payload))
    }

    /// Whether this is an `any undef` use, which may share whichever register it is given.
    pub fn is_anywhere(self) -> bool {
        self.vreg().is_some() && self.flags.contains(RegFlags::ANY | RegFlags::UNDEF)
    }

    /// The virtual register whose value this needs, if any.
    #[inline]
    pub fn used(self) -> Option<VReg> {
        self.vreg().filter(|_| !self.has(RegFlags::DEF | RegFlags::UNDEF | RegFlags::DEBUG))
    }

    /// The bytes of the sub-register that is read, unless that is the whole register.
    pub fn width(self) -> Option<u8> {
        [1, 2, 4].into_iter().find(|&bytes| self.flags & RegFlags::low(4) == RegFlags::low(bytes))
    }

    /// How many operands belong together from this one on: more than one for an address.
    pub const fn span(self) -> usize {
        if matches!(self.kind, OperandKind::Address) { 2 + (self.small != 0) as usize } else { 1 }
    }

    /// Whether its instruction needs an entry in the notes, by which the allocator knows to look for it.
    pub(crate) fn needs_notes(self) -> bool {
        self.kind == OperandKind::LiveOut || self.vreg().is_some() && self.has(RegFlags::UNDEF)
    }

    /// Where a register operand is. A fixed one has its place from the start.
    #[inline]
    pub const fn place(self) -> Place {
        match self.small {
            UNASSIGNED => Place::Unassigned,
            SPILLED => Place::Spilled,
            CONSTANT => Place::Constant,
            number => Place::Reg(PReg(number)),
        }
    }

    /// The register of an operand whose place is known to be one.
    #[inline]
    pub const fn reg(self) -> PReg {
        debug_assert!((self.small as usize) < PReg::COUNT);
        PReg(self.small)
    }

    /// Records where a virtual register is.
    #[inline]
    pub const fn set_place(&mut self, place: Place) {
        self.small = match place {
            Place::Unassigned => UNASSIGNED,
            Place::Spilled => SPILLED,
            Place::Constant => CONSTANT,
            Place::Reg(reg) => reg.0,
        };
    }
}

/// `base + index * scale + displacement`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    /// A register, a [slot](OperandKind::Slot), a [symbol](OperandKind::Symbol) or [`Operand::NONE`].
    pub base: Operand,
    /// A register and its scale, which is 1, 2, 4 or 8.
    pub index: Option<(Operand, u8)>,
    /// The displacement.
    pub displacement: i32,
}

impl Address {
    /// `base + displacement`.
    #[inline]
    pub const fn at(base: Operand, displacement: i32) -> Self {
        Self { base, index: None, displacement }
    }

    /// Reads the address with which `operands` starts, and gives the operands after it.
    #[inline]
    pub fn decode(operands: &[Operand]) -> (Self, &[Operand]) {
        let (head, scale) = (operands[0], operands[0].small);
        let index = (scale != 0).then(|| (operands[2], scale));
        (
            Self { base: operands[1], index, displacement: head.payload as i32 },
            &operands[2 + usize::from(scale != 0)..],
        )
    }

    /// Appends the two or three operands that stand for it.
    #[inline]
    pub fn encode(self, operands: &mut Vec<Operand>) {
        let head = Operand::new(OperandKind::Address, self.displacement as u32);
        match self.index {
            Some((index, small)) => operands.extend([Operand { small, ..head }, self.base, index]),
            None => operands.extend([Operand { small: 0, ..head }, self.base]),
        }
    }
}
