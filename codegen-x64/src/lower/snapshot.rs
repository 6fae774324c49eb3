//! Lowers exits, and flattens their snapshots into tokens and kept operands.
//!
//! A kept operand stays wherever the allocator has it. A pure value that only snapshots use is not computed
//! at all: its operands are kept instead, and the exit recovers it from them.

use super::operands::is_ordinary;
use super::{Info, Lower};
use crate::opcodes::Op;
use crate::tables::{HEADER, Token};
use cranelift_entity::EntityRef;
use davit_ir_core::{Effects, Function, Node, Note, Opcode, Type, Value};
use davit_ir_lir::{InstBuilder, Operand, OperandKind, PReg, Role, Span, VReg};
use indexmap::IndexMap;

/// How many operations deep a recovered value may be.
const DEPTH: u8 = 3;
/// The most values that one instruction can keep besides its other operands.
const MOST_KEPT: usize = 60_000;
/// The most tokens for one function. Exits may share a snapshot, so these can far outnumber the nodes.
const MOST_TOKENS: usize = 1 << 24;

#[derive(Default)]
pub(super) struct Buffers {
    kept: Vec<Operand>,
    /// The tokens and kept operands of the values that take several tokens.
    tail: Vec<u64>,
    tail_kept: Vec<Operand>,
    frames: Vec<Value>,
    /// The values still to be written, each with whether its operands have been.
    pending: Vec<(Value, Note, bool)>,
    /// The item of each object that has been written.
    objects: IndexMap<Value, u32, foldhash::fast::FixedState>,
    /// The number of items in the tail.
    items: u32,
}

impl Buffers {
    /// Adds the snapshot that was flattened last, if its `number` is given.
    pub fn attach<'a>(&self, inst: InstBuilder<'a>, number: Option<u32>) -> InstBuilder<'a> {
        let Some(number) = number else { return inst };
        let inst = inst.operand(Operand::new(OperandKind::Snapshot, number));
        inst.operands_as(Role::KEEP, &self.kept)
    }

    /// Whether that snapshot names the pinned register `reg`.
    pub fn names(&self, reg: PReg) -> bool {
        self.kept.contains(&Operand::physical(reg))
    }

    /// Makes that snapshot name `copy` in the place of the pinned register `reg`.
    pub fn redirect(&mut self, reg: PReg, copy: VReg) {
        let named = self.kept.iter_mut().filter(|operand| **operand == Operand::physical(reg));
        named.for_each(|operand| *operand = Operand::virt(copy));
    }
}

/// Whether exits recover the value of `node` from its operands.
#[inline]
pub(super) fn is_recovered(func: &Function, node: &Node, info: Info) -> bool {
    info.described != 0
        && u32::from(info.described) == info.uses
        && info.depth < DEPTH
        && func.is_pure(node)
        && node.op != Opcode::FuncAddr
        && !node.op.gives_two()
        && !node.op.is_vector()
        && node.ty != Type::V128
}

impl Lower<'_> {
    /// A guard, patch point or exit.
    #[inline(never)]
    pub fn exit(&mut self, inst: Value, node: &Node) {
        let number = self.flatten(inst, node);
        let (op, variant) = match node.op {
            Opcode::Guard => (Op::Guard, self.test(node.args[0]).negated().variant()),
            Opcode::GuardZero => (Op::Guard, self.test(node.args[0]).variant()),
            Opcode::PatchPoint => (Op::PatchPoint, 0),
            _ => (Op::Exit, 0),
        };
        self.buffers
            .snapshot
            .attach(self.out.lir.build(op as u16, 0).variant(variant), Some(number))
            .finish();
    }

    /// Flattens the snapshot of the `during_call` that describes the current instruction, if one does.
    #[inline]
    pub fn during_call(&mut self) -> Option<u32> {
        let func = self.func;
        let &effect = self.earlier.iter().rev().find(|&&inst| func[inst].is_essential())?;
        (func[effect].op == Opcode::DuringCall).then(|| self.flatten(effect, &func[effect]))
    }

    /// Writes the program for the snapshot of `inst`, lists the operands to keep, and gives its number.
    pub fn flatten(&mut self, inst: Value, node: &Node) -> u32 {
        let (func, start, work) = (self.func, self.out.tokens.len(), &mut self.buffers.snapshot);
        let (id, reason) =
            if node.op.has(Effects::EXITS) { (node.exit_id().0, node.reason().0) } else { (0, 0) };
        self.out.tokens.extend([id.into(), reason.into(), u64::from(self.out.lir.origin), 0]);
        work.kept.clear();
        work.items = 0;
        let innermost = node.snapshot().filter(|_| start <= MOST_TOKENS);
        if innermost.is_none() {
            self.error
                .get_or_insert((inst, "the snapshots of all exits and calls have over 16777216 values"));
        }
        work.frames.extend(std::iter::successors(innermost, |&inner| func.caller_snapshot(&func[inner])));
        while let Some(snapshot) = self.buffers.snapshot.frames.pop() {
            for (value, note) in func.noted_values(&func[snapshot]) {
                let wanted = self.info[value.index()]
                    .vreg
                    .expand()
                    .filter(|_| is_ordinary(func[value].op))
                    .map(Operand::virt);
                let token = match wanted.or_else(|| self.is_located(value).then(|| self.located(value))) {
                    Some(operand) => {
                        self.buffers.snapshot.kept.push(operand);
                        Token::Located.with(0, func.ty(value), note)
                    }
                    None => Token::Again.with(self.tail_item(value), Type::Void, note),
                };
                self.out.tokens.push(token);
            }
            let resume = func.resume(&func[snapshot]);
            self.out.tokens.extend([
                Token::Frame.with(resume.position, Default::default(), Note::default()),
                resume.function.into(),
            ]);
        }
        if node.op.has(Effects::EXITS) && self.convention.returns_in_memory(&func.signature().results) {
            let pointer = self.result_pointer();
            self.out.tokens.push(Token::Located.with(0, Type::Ptr, Note::default()));
            self.buffers.snapshot.kept.push(pointer);
        }
        let work = &mut self.buffers.snapshot;
        self.out.tokens[start + HEADER - 1] = (self.out.tokens.len() - start) as u64;
        self.out.tokens.append(&mut work.tail);
        work.kept.append(&mut work.tail_kept);
        if !work.objects.is_empty() {
            work.objects = IndexMap::default();
        }
        if work.kept.len() > MOST_KEPT {
            self.error = Some((inst, "its snapshot has over 60000 values"));
            work.kept.clear();
        }
        self.out.snapshots.push(Span::new(start..self.out.tokens.len()));
        self.out.snapshots.len() as u32 - 1
    }

    /// A register with all of `value`. A conversion may share its operand's, unless that is narrower or a constant.
    #[inline]
    fn located(&mut self, value: Value) -> Operand {
        let (operand, bytes) = (self.reg(value), self.func.ty(value).bytes());
        match operand.vreg().map(|vreg| self.out.lir.vregs[vreg]) {
            Some(data) if data.is_constant() && bytes == 16 => {
                Operand::virt(self.unary(Op::FLoad, 16, Type::V128, operand))
            }
            Some(data) if data.is_constant() || u32::from(data.bytes) < bytes => {
                Operand::virt(self.exact(value))
            }
            _ => operand,
        }
    }

    /// Whether exits find `value` itself in a register or slot.
    fn is_located(&self, value: Value) -> bool {
        let node = &self.func[value];
        !(matches!(node.op, Opcode::Object | Opcode::Embedded | Opcode::Const | Opcode::DataAddr)
            || is_recovered(self.func, node, self.info[value.index()])
            || self.root_of(value).is_some())
    }

    /// Writes `value` to the tail, and gives its item.
    fn tail_item(&mut self, value: Value) -> u32 {
        let mut next = Some((value, Note::default(), false));
        while let Some((value, note, expanded)) = next {
            self.describe(value, note, expanded);
            next = self.buffers.snapshot.pending.pop();
        }
        self.buffers.snapshot.objects.get(&value).copied().unwrap_or(self.buffers.snapshot.items - 1)
    }

    fn describe(&mut self, value: Value, note: Note, expanded: bool) {
        let (func, node, bits) = (self.func, &self.func[value], self.bits(value));
        let operand = self.is_located(value).then(|| self.located(value));
        let work = &mut self.buffers.snapshot;
        let tokens = &mut work.tail;
        let token = |kind: Token, payload| kind.with(payload, node.ty, note);
        if let Some(bits) = bits {
            tokens.extend([token(Token::Constant, 0), bits]);
        } else if node.op == Opcode::Embedded {
            tokens.push(token(Token::Embedded, node.reference().as_u32()));
        } else if let Some(operand) = operand {
            tokens.push(token(Token::Located, 0));
            work.tail_kept.push(operand);
        } else if let Some(&item) = work.objects.get(&value) {
            return tokens.push(token(Token::Again, item));
        } else if !expanded {
            work.pending.push((value, note, true));
            let first = work.pending.len();
            match node.op {
                Opcode::Object => {
                    work.pending.extend(func.noted_values(node).map(|(field, note)| (field, note, false)))
                }
                _ => work
                    .pending
                    .extend(node.inline_operands().iter().map(|&operand| (operand, Note::default(), false))),
            }
            return work.pending[first..].reverse();
        } else if node.op == Opcode::Object {
            work.objects.insert(value, work.items);
            tokens
                .extend([token(Token::Object, func.operands(node).len() as u32), node.object_shape().into()]);
        } else {
            tokens.push(token(Token::Computed, node.op as u32 | u32::from(node.aux) << 8));
        }
        self.buffers.snapshot.items += 1;
    }
}
