//! The arena that holds one function's machine code.

use crate::{Descriptor, Notes, Operand, OperandKind, RegClass, RegSet, VReg};
use cranelift_entity::{EntityRef, PrimaryMap, entity_impl};
use davit_ir_core::{Signature, Slot, SlotData};
use foldhash::fast::FixedState;
use std::collections::HashMap;
use std::ops::Range;

/// An instruction, by its position in the function.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Inst(u32);
entity_impl!(Inst, "i");

/// A block, by its position in the function.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Block(u32);
entity_impl!(Block, "L");

/// An edge between two blocks.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Edge(u32);
entity_impl!(Edge, "e");

/// A range of one of a function's vectors.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    /// The first index.
    pub start: u32,
    /// The index after the last.
    pub end: u32,
}

impl Span {
    /// The span of `range`.
    #[inline]
    pub fn new(range: Range<usize>) -> Self {
        Self { start: range.start as u32, end: range.end as u32 }
    }

    /// The indices.
    #[inline]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// The number of indices.
    #[inline]
    pub fn len(self) -> usize {
        (self.end - self.start) as usize
    }

    /// Whether there is none.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.start == self.end
    }
}

/// An instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InstData {
    /// The index of its [`Descriptor`].
    pub opcode: u16,
    /// The size of its operation, in bytes.
    pub size: u8,
    /// A condition or variant, whose meaning is the target's.
    pub variant: u8,
    /// The code of the trap that a fault in it means, or [`InstData::NO_TRAP`].
    pub trap: u16,
    /// The number of its operands.
    pub count: u16,
    /// Where they start in [`Function::operands`].
    pub first: u32,
    /// The source position that it came from.
    pub origin: u32,
}

const _: () = assert!(size_of::<InstData>() == 16);

impl InstData {
    /// The `trap` of an instruction that is not expected to fault.
    pub const NO_TRAP: u16 = u16::MAX;

    /// Its range of the operand pool.
    #[inline]
    pub fn operands(&self) -> Range<usize> {
        self.first as usize..self.first as usize + usize::from(self.count)
    }
}

/// A block.
#[derive(Clone, Copy, Debug, Default)]
pub struct BlockData {
    /// Its instructions. Only the last one [ends](crate::Traits::ENDS) it.
    pub insts: Span,
    /// Its part of [`Function::phis`].
    pub phis: Span,
    /// The edges that leave it. The terminator knows them by their position here.
    pub succs: Span,
    /// Its part of [`Function::preds`].
    pub preds: Span,
    /// How often it is expected to run in one call.
    pub frequency: f32,
    /// Whether it belongs out of the way of the other code.
    pub cold: bool,
}

/// An edge.
#[derive(Clone, Copy, Debug)]
pub struct EdgeData {
    /// The block that it leaves.
    pub from: Block,
    /// The block that it enters.
    pub to: Block,
    /// Where its values for the phis of `to` start in [`Function::phi_args`].
    pub args: u32,
    /// How often it is expected to be taken in one call.
    pub frequency: f32,
}

/// Which edge a terminator takes for each value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JumpTable {
    /// Its part of [`Function::cases`], in ascending order. Other values take the first edge.
    pub cases: Span,
    /// The greatest value that can occur.
    pub most: u64,
}

/// A virtual register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct VRegData {
    /// Its class.
    pub class: RegClass,
    /// How many bytes moves and spills must keep: 4, 8 or 16.
    pub bytes: u8,
    /// Whether it holds a reference, which safepoints must report.
    pub traced: bool,
    constant: u32,
}

impl VRegData {
    /// A register that some instruction or phi defines.
    pub const fn new(class: RegClass, bytes: u8, traced: bool) -> Self {
        Self { class, bytes, traced, constant: u32::MAX }
    }

    /// Whether it is a constant, which no instruction defines and which is made wherever it is needed.
    #[inline]
    pub fn is_constant(&self) -> bool {
        self.constant != u32::MAX
    }
}

/// A function in machine IR.
///
/// Blocks hold consecutive ranges of instructions. The first block is the entry and has no predecessor;
/// every other comes after one of its predecessors and after its dominators. Loops should be contiguous.
#[derive(Clone, Debug)]
pub struct Function {
    /// The target's opcodes.
    pub descriptors: &'static [Descriptor],
    /// The name in listings and errors.
    pub name: String,
    /// The number of the symbol by which it is called.
    pub symbol: u32,
    /// How it is called.
    pub signature: Signature,
    /// The instructions, in order.
    pub insts: PrimaryMap<Inst, InstData>,
    /// The pool of operands.
    pub operands: Vec<Operand>,
    /// The blocks, in order.
    pub blocks: PrimaryMap<Block, BlockData>,
    /// The edges, grouped by the block that they leave.
    pub edges: PrimaryMap<Edge, EdgeData>,
    /// The edges, grouped by the block that they enter. [`Function::link_preds`] fills this.
    pub preds: Vec<Edge>,
    /// The registers that phis define.
    pub phis: Vec<VReg>,
    /// The registers that edges pass to phis, each of the class and size of its phi.
    pub phi_args: Vec<VReg>,
    /// The virtual registers.
    pub vregs: PrimaryMap<VReg, VRegData>,
    /// Wide immediates, and the values of constant registers.
    pub wide: Vec<u64>,
    /// The constant pool.
    pub pool: Vec<u128>,
    /// The pieces of the frame.
    pub slots: Vec<SlotData>,
    /// Those that hold references throughout.
    pub traced_slots: Vec<Slot>,
    /// The most stack that one call's arguments and results take.
    pub outgoing: u32,
    /// The jump tables.
    pub tables: Vec<JumpTable>,
    /// Their values, each with the position of its edge among those of the block.
    pub cases: Vec<(u64, u32)>,
    /// What some instructions have besides. One with an undefined operand or a live-out set has an entry
    /// too, if only an empty one.
    pub notes: HashMap<Inst, Notes, FixedState>,
    /// The virtual registers whose operands must be in a part of their class, with that part.
    pub classes: HashMap<VReg, RegSet, FixedState>,
    /// The names of the variables that debug values are about.
    pub variables: Vec<String>,
    /// The source position that new instructions get.
    pub origin: u32,
}

impl Function {
    /// An empty function for the target with these opcodes.
    pub fn new(descriptors: &'static [Descriptor]) -> Self {
        Self {
            descriptors,
            name: String::new(),
            symbol: 0,
            signature: Signature::new([], []),
            insts: PrimaryMap::new(),
            operands: Vec::new(),
            blocks: PrimaryMap::new(),
            edges: PrimaryMap::new(),
            preds: Vec::new(),
            phis: Vec::new(),
            phi_args: Vec::new(),
            vregs: PrimaryMap::new(),
            wide: Vec::new(),
            pool: Vec::new(),
            slots: Vec::new(),
            traced_slots: Vec::new(),
            outgoing: 0,
            tables: Vec::new(),
            cases: Vec::new(),
            notes: HashMap::default(),
            classes: HashMap::default(),
            variables: Vec::new(),
            origin: 0,
        }
    }

    /// Empties the function, and keeps its buffers, name and signature.
    pub fn clear(&mut self) {
        self.insts.clear();
        self.operands.clear();
        self.blocks.clear();
        self.edges.clear();
        self.preds.clear();
        self.phis.clear();
        self.phi_args.clear();
        self.vregs.clear();
        self.wide.clear();
        self.pool.clear();
        self.slots.clear();
        self.traced_slots.clear();
        self.tables.clear();
        self.cases.clear();
        self.variables.clear();
        if !self.is_plain() {
            (self.notes, self.classes) = Default::default();
        }
        (self.outgoing, self.origin) = (0, 0);
    }

    /// Whether it has no notes and no narrowed classes, so that nothing need look for any.
    #[inline]
    pub fn is_plain(&self) -> bool {
        self.notes.is_empty() && self.classes.is_empty()
    }

    /// An immediate of 64 bits.
    pub fn wide_imm(&mut self, bits: u64) -> Operand {
        self.wide.push(bits);
        Operand::new(OperandKind::Wide, self.wide.len() as u32 - 1)
    }

    /// A float immediate, which an instruction rounds to its own size.
    pub fn float_imm(&mut self, value: f64) -> Operand {
        Operand::new(OperandKind::Float, self.wide_imm(value.to_bits()).payload)
    }

    /// A new entry of the constant pool, of 16 bytes.
    pub fn pooled(&mut self, bits: u128) -> Operand {
        self.pool.push(bits);
        Operand::new(OperandKind::Pool, self.pool.len() as u32 - 1)
    }

    /// A new piece of the frame.
    pub fn slot(&mut self, size: u32, align: u32) -> Operand {
        self.slots.push(SlotData { size, align });
        Operand::new(OperandKind::Slot, self.slots.len() as u32 - 1)
    }

    /// A new jump table. See [`JumpTable`] and [`Function::cases`].
    pub fn jump_table(&mut self, cases: impl IntoIterator<Item = (u64, u32)>, most: u64) -> Operand {
        let first = self.cases.len();
        self.cases.extend(cases);
        self.tables.push(JumpTable { cases: Span::new(first..self.cases.len()), most });
        Operand::new(OperandKind::Table, self.tables.len() as u32 - 1)
    }

    /// A new variable for debug values.
    pub fn variable(&mut self, name: impl Into<String>) -> Operand {
        self.variables.push(name.into());
        Operand::new(OperandKind::Variable, self.variables.len() as u32 - 1)
    }

    /// A new virtual register.
    #[inline]
    pub fn vreg(&mut self, class: RegClass, bytes: u8) -> VReg {
        self.vregs.push(VRegData::new(class, bytes, false))
    }

    /// A new virtual register that always holds `bits`, extended with zeros.
    #[inline]
    pub fn constant(&mut self, class: RegClass, bytes: u8, bits: u64) -> VReg {
        let constant = self.wide.len() as u32;
        self.wide.push(bits);
        if bytes == 16 {
            self.wide.push(0);
        }
        self.vregs.push(VRegData { class, bytes, traced: false, constant })
    }

    /// A new virtual register of 16 bytes that always holds `bits`.
    pub fn vector_constant(&mut self, bits: u128) -> VReg {
        let vreg = self.vreg(RegClass::Float, 16);
        self.make_constant(vreg, bits);
        vreg
    }

    pub(crate) fn make_constant(&mut self, vreg: VReg, bits: u128) {
        self.vregs[vreg].constant = self.wide.len() as u32;
        self.wide.extend([bits as u64, (bits >> 64) as u64]);
    }

    /// All the bits of `vreg`, if it is a constant.
    #[inline]
    pub fn vector_constant_of(&self, vreg: VReg) -> Option<u128> {
        let (low, data) = (self.constant_of(vreg)?, self.vregs[vreg]);
        let high = if data.bytes == 16 { *self.wide.get(data.constant as usize + 1)? } else { 0 };
        Some(u128::from(high) << 64 | u128::from(low))
    }

    /// The low 64 bits of `vreg`, if it is a constant.
    #[inline]
    pub fn constant_of(&self, vreg: VReg) -> Option<u64> {
        self.wide.get(self.vregs[vreg].constant as usize).copied()
    }

    /// The row of `inst`'s opcode.
    #[inline]
    pub fn descriptor(&self, inst: Inst) -> &'static Descriptor {
        &self.descriptors[usize::from(self.insts[inst].opcode)]
    }

    /// The operands of `inst`.
    #[inline]
    pub fn operands(&self, inst: Inst) -> &[Operand] {
        &self.operands[self.insts[inst].operands()]
    }

    /// The instructions of `block`.
    #[inline]
    pub fn insts_of(&self, block: Block) -> impl DoubleEndedIterator<Item = Inst> + Clone + use<> {
        let span = self.blocks[block].insts;
        (span.start..span.end).map(Inst)
    }

    /// The edges that leave `block`.
    #[inline]
    pub fn succs(&self, block: Block) -> impl DoubleEndedIterator<Item = Edge> + Clone + use<> {
        let span = self.blocks[block].succs;
        (span.start..span.end).map(Edge)
    }

    /// The edges that enter `block`, ordered by the block that they leave.
    #[inline]
    pub fn preds(&self, block: Block) -> &[Edge] {
        &self.preds[self.blocks[block].preds.range()]
    }

    /// The registers that the phis of `block` define.
    #[inline]
    pub fn phis(&self, block: Block) -> &[VReg] {
        &self.phis[self.blocks[block].phis.range()]
    }

    /// What `edge` passes to each phi of the block that it enters.
    #[inline]
    pub fn args(&self, edge: Edge) -> &[VReg] {
        let edge = &self.edges[edge];
        &self.phi_args[edge.args as usize..][..self.blocks[edge.to].phis.len()]
    }

    /// Reverses the instructions from number `first` on, for builders that work backwards.
    #[inline]
    pub fn reverse_from(&mut self, first: usize) {
        match &mut self.insts.values_mut().into_slice()[first..] {
            [_] => {}
            [a, b] => std::mem::swap(a, b),
            many => many.reverse(),
        }
    }

    /// Derives each block's predecessors from the edges.
    pub fn link_preds(&mut self) {
        self.blocks.values_mut().for_each(|block| block.preds = Span::default());
        for edge in self.edges.values() {
            self.blocks[edge.to].preds.end += 1;
        }
        let mut start = 0;
        for block in self.blocks.values_mut() {
            start += std::mem::replace(&mut block.preds, Span { start, end: start }).end;
        }
        self.preds.resize(self.edges.len(), Edge::new(0));
        for (edge, data) in self.edges.iter() {
            let span = &mut self.blocks[data.to].preds;
            self.preds[span.end as usize] = edge;
            span.end += 1;
        }
    }
}
