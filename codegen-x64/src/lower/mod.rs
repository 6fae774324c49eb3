//! Selects machine instructions for a function in SSA form.
//!
//! Blocks and instructions are visited last to first. An instruction is lowered only if it is essential or
//! something already lowered has asked for its register, so dead code and whatever a larger pattern has
//! absorbed drop out by themselves. Each instruction's own sequence is written forwards and then reversed.

mod address;
mod atomic;
mod blocks;
mod call;
mod carry;
mod condition;
mod custom;
mod entry;
mod float;
mod integer;
mod memory;
mod operands;
mod passing;
mod pinned;
mod saving_call;
mod snapshot;
mod tagging;
mod tail_call;
mod uses;
mod vector;

use crate::opcodes::{Op, descriptors};
use crate::{CodegenError, Convention, Cpu, Target};
use cranelift_entity::EntityRef;
pub(crate) use custom::Input;
use davit_ir_core::{self as ssa, Class, Effects, IrError, Node, Opcode, Shape, Value};
use davit_ir_lir::{self as lir, InstBuilder, Machine, Operand, OperandKind, RegSet, Span, VReg};
use davit_ir_ssa::{Body, Flow, Frequencies, fold};
use indexmap::IndexMap;
pub(crate) use passing::machine;
pub(crate) use saving_call::SavingCall;
use uses::Info;

/// A function in machine IR, with what the emitter needs besides.
pub(crate) struct Lowered {
    pub lir: lir::Function,
    pub machine: Machine,
    pub cpu: Cpu,
    pub frame_pointer: bool,
    pub debug_info: bool,
    /// The bytes of arguments to pop on return.
    pub popped: u32,
    /// What calls destroy; `None` if there are none.
    pub clobbered: Option<RegSet>,
    /// The program of each snapshot, as a part of `tokens`. The places of kept values are left as zero.
    pub snapshots: Vec<Span>,
    pub tokens: Vec<u64>,
    pub customs: Vec<custom::Custom>,
    pub saving_calls: Vec<SavingCall>,
    /// The pinned registers, and those of them that hold references.
    pub pinned: RegSet,
    pub pinned_refs: RegSet,
}

impl Lowered {
    /// Notes that the function calls, and that the call destroys `regs`.
    #[inline]
    fn clobber(&mut self, regs: RegSet) {
        *self.clobbered.get_or_insert_default() |= regs;
    }
}

impl Default for Lowered {
    fn default() -> Self {
        Self {
            lir: lir::Function::new(&[]),
            machine: Machine {
                names: &crate::registers::NAMES,
                allocatable: [RegSet::EMPTY; 2],
                callee_saved: RegSet::EMPTY,
            },
            cpu: Cpu::V2,
            frame_pointer: false,
            debug_info: false,
            popped: 0,
            clobbered: None,
            snapshots: Vec::new(),
            tokens: Vec::new(),
            customs: Vec::new(),
            saving_calls: Vec::new(),
            pinned: RegSet::EMPTY,
            pinned_refs: RegSet::EMPTY,
        }
    }
}

#[derive(Default)]
pub(crate) struct Buffers {
    info: Vec<Info>,
    frequencies: Frequencies,
    /// The SSA value behind each phi argument.
    arguments: Vec<Value>,
    blocks: Vec<blocks::BlockInfo>,
    /// By edge: the rank of the block that the phis know it by.
    sources: Vec<u32>,
    passed: Vec<(crate::convention::Passed, Operand)>,
    snapshot: snapshot::Buffers,
    /// The register of each vector constant, by its scope.
    vector_constants: IndexMap<(u32, u128), VReg, foldhash::fast::FixedState>,
}

impl Buffers {
    pub fn vreg_of(&self, value: Value) -> Option<VReg> {
        self.info.get(value.index())?.vreg.expand()
    }
}

struct Lower<'a> {
    func: &'a ssa::Function,
    flow: &'a Flow,
    target: &'a Target,
    convention: &'a Convention,
    out: &'a mut Lowered,
    buffers: &'a mut Buffers,
    info: &'a mut [Info],
    /// The epoch of the instruction being lowered, and of the first in its block.
    epoch: u32,
    block_epoch: u32,
    /// The instructions of the block before the one being lowered.
    earlier: &'a [Value],
    /// Where the code of the instruction being lowered starts.
    start: usize,
    /// The innermost loop, or else the block, within which constants share a register.
    scope: u32,
    /// How often the block is expected to run.
    frequency: f32,
    /// The stack that the entry is to make sure of.
    headroom: u32,
    /// Where results go, in a convention that returns them in memory.
    result_pointer: Option<VReg>,
    error: Option<(Value, &'static str)>,
}

pub(crate) fn lower(
    target: &Target,
    body: &Body,
    buffers: &mut Buffers,
    out: &mut Lowered,
) -> Result<(), CodegenError> {
    let func = body.func();
    let fail = |value: Option<Value>, cause: &str| {
        let place = value.map_or("in its signature".into(), |v| {
            format!("instruction {v}, source position {}", func.positions[v.index()].0)
        });
        CodegenError::Function(IrError { function: func.name().into(), place, cause: cause.into(), value })
    };
    let convention = passing::convention_of(target, func.signature()).map_err(|cause| fail(None, cause))?;
    out.lir.clear();
    out.lir.descriptors = descriptors(target.cpu);
    out.machine = machine(target, convention);
    (out.cpu, out.frame_pointer, out.clobbered) = (target.cpu, target.frame_pointers, None);
    out.debug_info = target.debug_info;
    out.lir.slots.extend(func.slots.values());
    out.snapshots.clear();
    out.tokens.clear();
    out.saving_calls.clear();
    out.customs.clear();
    out.lir.traced_slots.clone_from(&func.traced_slots);
    out.pinned = RegSet::of(&convention.pinned);
    out.pinned_refs = convention.pinned_references(func.signature());

    if !buffers.vector_constants.is_empty() {
        buffers.vector_constants = IndexMap::default();
    }
    let (flow, mut info) = (body.flow(), std::mem::take(&mut buffers.info));
    let has_cold_calls = uses::count(func, &mut info, &mut buffers.blocks);
    buffers.frequencies.compute_knowing(func, flow, has_cold_calls);
    let mut lower = Lower {
        info: &mut info,
        func,
        flow,
        target,
        convention,
        out,
        buffers,
        epoch: 0,
        block_epoch: 0,
        earlier: &[],
        start: 0,
        scope: 0,
        frequency: 0.0,
        headroom: 0,
        result_pointer: None,
        error: None,
    };

    lower.shape_blocks();
    flow.order().iter().enumerate().rev().for_each(|(rank, &block)| lower.block(rank, block));
    let error = lower.error;
    buffers.info = info;
    if let Some((value, cause)) = error {
        return Err(fail(Some(value), cause));
    }
    out.lir.reverse_from(0);
    let total = out.lir.insts.len() as u32;
    out.lir.blocks.values_mut().for_each(|block| {
        block.insts = Span { start: total - block.insts.end, end: total - block.insts.start }
    });
    Ok(())
}

impl Lower<'_> {
    fn block(&mut self, rank: usize, block: ssa::Block) {
        let (func, start) = (self.func, self.out.lir.insts.len());
        let blocks::BlockInfo { epoch, phis, number, .. } = self.buffers.blocks[rank];
        let Some(number) = number.expand() else { return };
        (self.block_epoch, self.frequency) = (epoch, self.out.lir.blocks[number].frequency);
        self.scope = 1 + self.flow.loop_header(block).map_or(rank, |header| self.flow.rank(header)) as u32;
        let mut insts = &func.insts(block)[phis as usize..];
        let mut edges = Some(self.out.lir.blocks[number].succs);
        while let Some(&inst) = insts.split_off_last() {
            let info = &self.info[inst.index()];
            if !info.is_needed {
                continue;
            }
            let first = self.out.lir.insts.len();
            (self.epoch, self.earlier) = (info.epoch, insts);
            self.out.lir.origin = func.positions[inst.index()].0;
            if let Some(edges) = edges.take() {
                self.pass_phi_arguments(edges);
            }
            self.start = self.out.lir.insts.len();
            self.instruction(inst, &func[inst]);
            self.out.lir.reverse_from(first);
        }
        if rank == 0 {
            let first = self.out.lir.insts.len();
            self.entry();
            self.out.lir.reverse_from(first);
        }
        self.out.lir.blocks[number].insts = Span::new(start..self.out.lir.insts.len());
    }

    #[inline(always)]
    fn instruction(&mut self, inst: Value, node: &Node) {
        use Opcode::*;
        match node.op {
            Load => self.load(inst, node),
            Store => self.store(node),
            MemCopy | MemFill => self.block_memory(node),
            Add | PtrAdd => {
                let def = self.def(inst);
                self.add(def, inst, node);
            }
            Icmp | Fcmp | HasTag | IsFloat => self.boolean(inst, node),
            Select | SelectGuard => self.select(inst, node),
            Call | CallIndirect | CallMethod => self.call(inst, node),
            CallIf | Release => self.call_if(inst, node),
            Guard | GuardZero | PatchPoint | Exit => self.exit(inst, node),
            DuringCall => {}
            KeepAlive => {
                let root = self.root_of(node.args[0]).unwrap_or(node.args[0]);
                let root = self.reg(root);
                self.op(Op::Keep, 0).operand(root).finish();
            }
            Return => self.ret(node),
            TailCall | TailCallIndirect => self.tail_call(inst, node),
            Fence => drop(self.op(Op::Fence, 0).finish()),
            Jump => drop(self.op(Op::Jump, 0).finish()),
            Branch => {
                let test = self.test(node.args[0]);
                self.op(Op::Branch, 0).variant(test.variant()).finish();
            }
            Switch => self.switch(node),
            TrapIf => {
                let test = self.test(node.args[0]);
                self.op(Op::TrapIf, 0).variant(test.variant()).trap(node.trap_code().0).finish();
            }
            Trap => drop(self.op(Op::Trap, 0).trap(node.trap_code().0).finish()),
            Nop => drop(self.op(Op::Nop, 0).finish()),
            Breakpoint => drop(self.op(Op::Int3, 0).finish()),
            FuncAddr => {
                let def = self.def(inst);
                self.op(Op::Symbol, 8)
                    .reg(def)
                    .operand(Operand::new(OperandKind::Symbol, node.func().as_u32()))
                    .finish();
            }
            ZExt | SExt | Trunc => self.resize(inst, node),
            _ if node.op.has(Effects::GENERATOR) => {
                self.error = Some((inst, "a generator must be split before it is compiled"))
            }
            _ => match node.op.shape() {
                Shape::Unary(Class::Float) | Shape::Binary(Class::Float) => self.float(inst, node),
                Shape::Convert(..) => self.convert(inst, node),
                Shape::Tagging(_) => {
                    let def = self.def(inst);
                    self.tagging(def, node);
                }
                Shape::Shift => self.shift(inst, node),
                Shape::Flagged | Shape::Carrying => drop(self.flagged(inst, node)),
                Shape::Widening => self.widening(inst, node),
                Shape::Ternary => self.fma(inst, node),
                Shape::Vector(..) => self.vector(inst, node),
                Shape::Atomic(_) => self.atomic(inst, node),
                _ => self.integer(inst, node),
            },
        }
    }

    #[inline(never)]
    fn switch(&mut self, node: &Node) {
        let value = node.args[0];
        let (most, cases) = (fold::possible_bits(self.func, value), &self.func.switches[node.cases()].cases);
        let table =
            self.out.lir.jump_table(cases.iter().copied().filter(|case| case.1 != 0 && case.0 <= most), most);
        let index = self.extended(value, false, 8);
        let size = operands::size(self.func.ty(value));
        self.op(Op::Switch, size).operand(index).operand(table).finish();
    }

    #[inline(always)]
    fn op(&mut self, op: Op, size: u8) -> InstBuilder<'_> {
        self.out.lir.build(op as u16, size)
    }

    fn has_v3(&self) -> bool {
        self.target.cpu >= Cpu::V3
    }
}
