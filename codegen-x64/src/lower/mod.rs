//! Selects machine instructions for a function in SSA form.
//!
//! Blocks and instructions are visited last to first. An instruction is lowered only if it is essential or
//! something already lowered has asked for its register, so dead code and whatever a larger pattern has
//! absorbed drop out by themselves. Each instruction's own sequence is written forwards and then reversed.

mod address;
mod call;
mod condition;
mod float;
mod integer;
mod memory;
mod operands;
mod saving_call;
mod snapshot;
mod tagging;

use crate::opcodes::{Op, descriptors};
use crate::{CodegenError, Convention, Cpu, Target};
use cranelift_entity::EntityRef;
use cranelift_entity::packed_option::PackedOption;
use davit_ir_core::{self as ssa, Class, Effects, IrError, Node, Opcode, Shape, SlotData, Value};
use davit_ir_lir::{self as lir, InstBuilder, Machine, Operand, OperandKind, RegSet, Span, VReg};
use davit_ir_ssa::{Body, Flow, Frequencies, fold, refill};
pub(crate) use saving_call::SavingCall;

/// A function in machine IR, with what the emitter needs besides.
pub(crate) struct Lowered {
    pub lir: lir::Function,
    pub machine: Machine,
    pub cpu: Cpu,
    pub frame_pointer: bool,
    pub slots: Vec<SlotData>,
    /// The most stack that one call's arguments and results take.
    pub outgoing: u32,
    /// The bytes of arguments to pop on return.
    pub popped: u32,
    /// What calls destroy; `None` if there are none.
    pub clobbered: Option<RegSet>,
    pub switches: Vec<SwitchTable>,
    /// Each case's value and successor, where that is not the default, successor 0.
    pub cases: Vec<(u64, u32)>,
    /// The program of each snapshot, as a part of `tokens`. The places of kept values are left as zero.
    pub snapshots: Vec<Span>,
    pub tokens: Vec<u64>,
    pub saving_calls: Vec<SavingCall>,
    pub traced_slots: Vec<ssa::Slot>,
    /// The pinned registers, and those of them that hold references.
    pub pinned: RegSet,
    pub pinned_refs: RegSet,
}

pub(crate) struct SwitchTable {
    pub cases: Span,
    /// The greatest value that the operand can have.
    pub most: u64,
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
            slots: Vec::new(),
            outgoing: 0,
            popped: 0,
            clobbered: None,
            switches: Vec::new(),
            cases: Vec::new(),
            snapshots: Vec::new(),
            tokens: Vec::new(),
            saving_calls: Vec::new(),
            traced_slots: Vec::new(),
            pinned: RegSet::EMPTY,
            pinned_refs: RegSet::EMPTY,
        }
    }
}

/// What lowering knows of one SSA value.
#[derive(Clone, Copy, Default)]
struct Info {
    /// How many live instructions use it.
    uses: u32,
    /// Equal for instructions with no effect and no block boundary between them; higher is earlier.
    /// For a constant, the scope in which `vreg` is shared.
    epoch: u32,
    vreg: PackedOption<VReg>,
    /// It is emitted as part of a later instruction.
    absorbed: bool,
    /// How many of the uses only describe it for an exit, and through how many recovered operations at most.
    described: u16,
    depth: u8,
}

#[derive(Default)]
pub(crate) struct Buffers {
    info: Vec<Info>,
    frequencies: Frequencies,
    /// The SSA value behind each phi argument.
    arguments: Vec<Value>,
    /// By rank: the epoch of the block's first instruction, and its edge into the block being set up.
    blocks: Vec<(u32, u32)>,
    passed: Vec<(crate::convention::Passed, Operand)>,
    snapshot: snapshot::Buffers,
}

struct Lower<'a> {
    func: &'a ssa::Function,
    flow: &'a Flow,
    target: &'a Target,
    convention: &'a Convention,
    out: &'a mut Lowered,
    buffers: &'a mut Buffers,
    /// The epoch of the instruction being lowered, and of the first in its block.
    epoch: u32,
    block_epoch: u32,
    /// The instructions of the block before the one being lowered.
    earlier: &'a [Value],
    /// The innermost loop, or else the block, within which constants share a register.
    scope: u32,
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
    let convention = call::convention_of(target, func.signature()).map_err(|cause| fail(None, cause))?;
    out.lir.clear();
    out.lir.descriptors = descriptors(target.cpu);
    out.machine = call::machine(target, convention);
    (out.cpu, out.frame_pointer, out.outgoing, out.clobbered) = (target.cpu, target.frame_pointers, 0, None);
    out.slots.clear();
    out.slots.extend(func.slots.values());
    out.switches.clear();
    out.cases.clear();
    out.snapshots.clear();
    out.tokens.clear();
    out.saving_calls.clear();
    out.traced_slots.clone_from(&func.traced_slots);
    out.pinned = RegSet::of(&convention.pinned);
    out.pinned_refs = convention
        .pinned
        .iter()
        .zip(&func.signature().params)
        .filter(|pair| *pair.1 == ssa::Type::Ref)
        .map(|pair| *pair.0)
        .collect();

    let flow = body.flow();
    let mut lower = Lower {
        func,
        flow,
        target,
        convention,
        out,
        buffers,
        epoch: 0,
        block_epoch: 0,
        earlier: &[],
        scope: 0,
        result_pointer: None,
        error: None,
    };
    lower.count_uses();
    lower.shape_blocks();
    flow.order().iter().enumerate().rev().for_each(|(rank, &block)| lower.block(rank, block));
    if let Some((value, cause)) = lower.error {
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
    fn count_uses(&mut self) {
        let (func, Buffers { info, blocks, .. }) = (self.func, &mut *self.buffers);
        refill(info, func.nodes.len(), Info::default());
        refill(blocks, func.layout.len(), (0, 0));
        // Phis count as live, since the walk would meet some of their operands first.
        for &block in &func.layout {
            for &phi in func.phis(block) {
                func.operands(&func[phi]).iter().for_each(|operand| info[operand.index()].uses += 1);
            }
        }
        let mut epoch = 0;
        for (rank, &block) in func.layout.iter().enumerate().rev() {
            for &inst in func.insts(block).iter().rev() {
                let node = &func[inst];
                let essential = node.is_essential();
                epoch += u32::from(
                    essential && (node.op != Opcode::Load || node.access().has(ssa::MemFlags::VOLATILE)),
                );
                info[inst.index()].epoch = epoch;
                let flagged = matches!(node.op.shape(), Shape::Flagged) && info[inst.index() + 1].uses != 0;
                let own = info[inst.index()];
                if (essential || flagged || own.uses != 0) && node.op != Opcode::Phi {
                    func.operands(node).iter().for_each(|operand| info[operand.index()].uses += 1);
                    if node.op.has(Effects::DESCRIBES) || snapshot::is_recovered(func, node, own) {
                        for operand in func.operands(node) {
                            let info = &mut info[operand.index()];
                            info.described = info.described.saturating_add(1);
                            info.depth = info.depth.max(if node.op.has(Effects::DESCRIBES) {
                                0
                            } else {
                                own.depth + 1
                            });
                        }
                    }
                }
            }
            blocks[rank].0 = epoch;
        }
    }

    /// Makes the blocks, edges and phis.
    fn shape_blocks(&mut self) {
        let (func, flow) = (self.func, self.flow);
        self.buffers.frequencies.compute(func, flow);
        let lir = &mut self.out.lir;
        for &block in flow.order() {
            let (from, first) = (lir.blocks.next_key(), lir.edges.len());
            for (to, _) in func.edges(&func[func.terminator(block)]) {
                lir.edges.push(lir::EdgeData { from, to: lir::Block::new(flow.rank(to)), args: 0 });
            }
            let (frequency, cold) =
                (self.buffers.frequencies.of(block), self.buffers.frequencies.is_cold(block));
            lir.blocks.push(lir::BlockData {
                succs: Span::new(first..lir.edges.len()),
                frequency,
                cold,
                ..Default::default()
            });
        }
        lir.link_preds();

        self.buffers.arguments.clear();
        for (rank, &block) in flow.order().iter().enumerate() {
            let (here, first) = (lir::Block::new(rank), self.out.lir.phis.len());
            for &phi in func.phis(block) {
                if self.buffers.info[phi.index()].uses != 0 {
                    let vreg = self.def(phi);
                    self.out.lir.phis.push(vreg);
                }
            }
            let (lir, Buffers { arguments, blocks, info, .. }) = (&mut self.out.lir, &mut *self.buffers);
            let count = lir.phis.len() - first;
            if count == 0 {
                continue;
            }
            lir.blocks[here].phis = Span::new(first..first + count);
            for &edge in &lir.preds[lir.blocks[here].preds.range()] {
                let edge = &mut lir.edges[edge];
                edge.args = arguments.len() as u32;
                blocks[edge.from.index()].1 = edge.args;
                arguments.resize(arguments.len() + count, Value::MISSING);
            }
            for (index, &phi) in func.phis(block).iter().filter(|phi| info[phi.index()].uses != 0).enumerate()
            {
                for (from, value) in func.incoming(&func[phi]) {
                    arguments[blocks[flow.rank(from)].1 as usize + index] = value;
                }
            }
        }
        self.out.lir.phi_args.resize(self.buffers.arguments.len(), VReg::new(0));
    }

    fn block(&mut self, rank: usize, block: ssa::Block) {
        let (func, start) = (self.func, self.out.lir.insts.len());
        self.block_epoch = self.buffers.blocks[rank].0;
        self.scope = 1 + self.flow.loop_header(block).map_or(rank, |header| self.flow.rank(header)) as u32;
        let insts = func.insts(block);
        for (index, &inst) in insts.iter().enumerate().rev() {
            let (node, info) = (&func[inst], self.buffers.info[inst.index()]);
            if node.op == Opcode::Phi {
                break;
            }
            let flag_wanted =
                || matches!(node.op.shape(), Shape::Flagged) && self.is_wanted(Value::new(inst.index() + 1));
            if info.absorbed || !(info.vreg.is_some() || node.is_essential() || flag_wanted()) {
                continue;
            }
            let first = self.out.lir.insts.len();
            (self.epoch, self.earlier) = (info.epoch, &insts[..index]);
            self.out.lir.origin = func.positions[inst.index()].0;
            if node.op.has(Effects::ENDS) {
                self.pass_phi_arguments(lir::Block::new(rank));
            }
            self.instruction(inst, node);
            self.out.lir.reverse_from(first);
        }
        if rank == 0 {
            let first = self.out.lir.insts.len();
            self.entry();
            self.out.lir.reverse_from(first);
        }
        self.out.lir.blocks[lir::Block::new(rank)].insts = Span::new(start..self.out.lir.insts.len());
    }

    fn pass_phi_arguments(&mut self, block: lir::Block) {
        for edge in self.out.lir.succs(block) {
            let edge = self.out.lir.edges[edge];
            for index in (edge.args as usize..).take(self.out.lir.blocks[edge.to].phis.len()) {
                self.out.lir.phi_args[index] = self.exact(self.buffers.arguments[index]);
            }
        }
    }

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
            _ => match node.op.shape() {
                Shape::Unary(Class::Float) | Shape::Binary(Class::Float) => self.float(inst, node),
                Shape::Convert(..) => self.convert(inst, node),
                Shape::Tagging(_) => {
                    let def = self.def(inst);
                    self.tagging(def, node);
                }
                Shape::Shift => self.shift(inst, node),
                Shape::Flagged => drop(self.flagged(inst, node)),
                _ => self.integer(inst, node),
            },
        }
    }

    fn switch(&mut self, node: &Node) {
        let value = node.args[0];
        let (most, first) = (fold::possible_bits(self.func, value), self.out.cases.len());
        self.out.cases.extend(
            self.func.switches[node.cases()].cases.iter().filter(|case| case.1 != 0 && case.0 <= most),
        );
        self.out.switches.push(SwitchTable { cases: Span::new(first..self.out.cases.len()), most });
        let (table, index) = (
            Operand::new(OperandKind::Table, self.out.switches.len() as u32 - 1),
            self.extended(value, false, 8),
        );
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
