//! Copies the part of a generator before its initial yield, or the part after it, into a builder.
//!
//! A value that is live across a yield has a second definition, its load from the frame, so it becomes a
//! variable and the builder places the phis. Any other value's definition still dominates its uses. A snapshot
//! cannot be a variable: one that crosses a yield is made again wherever it is used. Phis become variables too,
//! since a yield moves the ends of their edges.

use crate::plan::{Field, Plan, successors};
use crate::{State, header};
use davit_ir_core::*;
use davit_ir_ssa::{Builder, Results, Variable};

pub(crate) fn start(plan: &Plan, b: &mut Builder, attach: FuncId) -> Result<Function, IrError> {
    let mut rebuild = Rebuild::new(plan, b, Some(attach));
    for param in (0..plan.func.signature().params.len()).map(Value::new) {
        rebuild.define(param, param);
    }
    rebuild.b.jump(rebuild.blocks[plan.func.layout[0].index()]);
    rebuild.finish(&plan.before)
}

pub(crate) fn resume(plan: &Plan, b: &mut Builder) -> Result<Function, IrError> {
    let mut rebuild = Rebuild::new(plan, b, None);
    rebuild.dispatch();
    rebuild.finish(&plan.after)
}

struct Rebuild<'a> {
    plan: &'a Plan<'a>,
    func: &'a Function,
    b: &'a mut Builder,
    /// The import that the start function calls. The resume function has none.
    attach: Option<FuncId>,
    /// What stands for each block and node of the generator.
    blocks: Vec<Block>,
    values: Vec<Value>,
    variables: Vec<Option<Variable>>,
    /// By block: the variables that its outgoing edges set, each with the operand of its phi.
    copies: Vec<Vec<(Variable, Value)>>,
    /// By phi: the variable that its incoming edges set.
    incoming: Vec<Option<Variable>>,
    /// The snapshots and objects that have been made again in the current stretch of code.
    remade: Vec<Value>,
    /// Where each yield is resumed, and the number of the next.
    entries: Vec<Block>,
    next_yield: usize,
}

impl<'a> Rebuild<'a> {
    fn new(plan: &'a Plan, b: &'a mut Builder, attach: Option<FuncId>) -> Self {
        let func = plan.func;
        let mut traced = vec![false; func.slots.len()];
        func.traced_slots.iter().for_each(|slot| traced[slot.index()] = true);
        for (slot, is_traced) in func.slots.values().zip(traced) {
            b.slot(*slot, is_traced);
        }
        let is_variable = |value: Value| {
            plan.crosses[value.index()] && func.ty(value) != Type::Void && !plan.is_given(value)
        };
        let variables = func.nodes.keys().map(|v| is_variable(v).then(|| b.variable(func.ty(v)))).collect();
        let (mut copies, mut incoming) = (vec![Vec::new(); func.blocks.len()], vec![None; func.nodes.len()]);
        for &phi in
            func.layout.iter().flat_map(|&block| func.phis(block)).filter(|phi| plan.needed[phi.index()])
        {
            let variable = *incoming[phi.index()].insert(b.variable(func.ty(phi)));
            func.incoming(&func[phi]).for_each(|(from, value)| copies[from.index()].push((variable, value)));
        }
        Self {
            plan,
            func,
            attach,
            blocks: func.blocks.keys().map(|_| b.block()).collect(),
            values: vec![Value::MISSING; func.nodes.len()],
            variables,
            copies,
            incoming,
            remade: Vec::new(),
            entries: plan.yields.iter().map(|_| b.block()).collect(),
            next_yield: 0,
            b,
        }
    }

    /// Fills the entry block of the resume function.
    fn dispatch(&mut self) {
        let context = self.plan.spec.context;
        (0..context).for_each(|index| self.values[index] = self.b.param(index));
        self.values[self.plan.holder.index()] = self.b.param(context);
        let (base, refused) = (self.base(), self.b.block());
        let state = self.b.load(Type::I32, base, self.plan.spec.offset_of(header::STATE));
        let cases = self
            .entries
            .iter()
            .enumerate()
            .map(|(number, &entry)| (State::Suspended(number).word(), entry, Hint::None));
        self.b.switch(state, (refused, Hint::Unlikely), cases);
        self.b.switch_to(refused);
        let [running, finished] = [Status::Running, Status::Finished].map(|status| self.status(status));
        let results = [self.b.null(self.func.yielded_type()), self.b.select(state, running, finished)];
        self.b.ret(&results);
    }

    /// Copies the blocks whose start is `reached`, and in the resume function all that follows a yield.
    fn finish(mut self, reached: &[bool]) -> Result<Function, IrError> {
        let func = self.func;
        for &block in &func.layout {
            let mut is_open = reached[block.index()];
            if is_open {
                self.enter(self.blocks[block.index()]);
            }
            for &inst in func.insts(block).iter().filter(|inst| self.plan.needed[inst.index()]) {
                self.b.set_position(func.positions[inst.index()]);
                match (func[inst].op, self.attach) {
                    (Opcode::InitialYield, Some(attach)) => {
                        self.begin(attach);
                        is_open = false;
                    }
                    (Opcode::InitialYield, None) => {
                        self.wake(inst);
                        is_open = true;
                    }
                    _ if is_open => self.instruction(block, inst),
                    _ => {}
                }
            }
        }
        Ok(self.b.finish()?.func().clone())
    }

    fn instruction(&mut self, block: Block, inst: Value) {
        let node = &self.func[inst];
        match node.op {
            Opcode::FrameSize => {}
            Opcode::Snapshot | Opcode::Object if self.plan.crosses[inst.index()] => {}
            Opcode::Phi => {
                let value = self.b.get(self.incoming[inst.index()].expect("a needed phi has a variable"));
                self.define(inst, value);
            }
            Opcode::Yield => {
                let value = self.value(node.args[0]);
                self.suspend(value);
                self.wake(inst);
            }
            Opcode::YieldFrom | Opcode::YieldThenFrom => self.delegate(inst),
            Opcode::Return if self.attach.is_none() => {
                let results = [self.value(self.func.operands(node)[0]), self.status(Status::Returned)];
                self.set_state(State::Finished);
                self.b.ret(&results);
            }
            _ if node.op.has(Effects::ENDS) && successors(self.func, block).next().is_some() => {
                self.edges(block, node)
            }
            _ => {
                let operands = self.values_of(self.func.operands(node));
                let results = self.b.copy(self.func, inst, &operands);
                self.define_results(inst, &results);
            }
        }
    }

    fn edges(&mut self, block: Block, node: &Node) {
        for index in 0..self.copies[block.index()].len() {
            let (variable, operand) = self.copies[block.index()][index];
            let value = self.value(operand);
            self.b.set(variable, value);
        }
        let operands = self.values_of(node.inline_operands());
        let target = |index| self.blocks[node.target(index).index()];
        match node.op {
            Opcode::Jump => self.b.jump(target(0)),
            Opcode::Branch => self.b.branch_hinted(operands[0], target(0), target(1), node.hint()),
            _ => {
                let Switch { targets, cases } = &self.func.switches[node.cases()];
                let edge =
                    |index: u32| (self.blocks[targets[index as usize].0.index()], targets[index as usize].1);
                self.b.switch(
                    operands[0],
                    edge(0),
                    cases.iter().map(|&(bits, to)| (bits, edge(to).0, edge(to).1)),
                );
            }
        }
    }

    /// The loop of a `yield_from`, which is entered at its send or at its yield.
    fn delegate(&mut self, inst: Value) {
        let (node, operands) = (&self.func[inst], self.func.operands(&self.func[inst]));
        let (value, is_error) = (self.b.variable(node.ty), self.b.variable(Type::I32));
        let (send, pause) = (self.b.block(), self.b.block());
        let first = [self.value(operands[operands.len() - 2]), self.b.iconst(Type::I32, 0)];
        let go = |b: &mut Builder, [given, flag]: [Value; 2], target| {
            b.set(value, given);
            b.set(is_error, flag);
            b.jump(target);
        };
        go(self.b, first, if node.op == Opcode::YieldFrom { send } else { pause });

        self.enter(pause);
        let relayed = self.b.get(value);
        self.suspend(relayed);
        let sent = self.restore();
        go(self.b, sent, send);

        self.enter(send);
        let mut args = self.values_of(self.func.send_arguments(node));
        args.extend([self.b.get(value), self.b.get(is_error)]);
        let snapshot = self.value(operands[operands.len() - 1]);
        self.b.during_call(snapshot);
        let results = self.b.call(node.func(), &args);
        self.b.set(value, results[0]);
        const { assert!(Status::Yielded as u8 == 0) };
        self.b.jump_unless(results[1], pause);
        self.define_results(inst, &results);
    }

    /// Ends the start function.
    fn begin(&mut self, attach: FuncId) {
        let (spec, base) = (self.plan.spec, self.base());
        let offset = self.b.iconst(Type::I64, spec.offset.into());
        let frame = self.b.ptr_add(base, offset);
        self.b.call_with(CallFlags::NO_COLLECT, attach, &[frame]);
        if spec.barrier.is_some_and(|barrier| barrier.before) {
            let null = self.b.null(Type::Ref);
            (header::WORDS..self.plan.references_end)
                .for_each(|word| self.b.store(base, spec.offset_of(word), null));
        }
        self.save(0);
        let holder = self.value(self.plan.holder);
        self.b.ret(&[holder]);
    }

    fn suspend(&mut self, value: Value) {
        self.save(self.next_yield);
        let status = self.status(Status::Yielded);
        self.b.ret(&[value, status]);
    }

    fn wake(&mut self, inst: Value) {
        let sent = self.restore();
        self.define_results(inst, &sent);
    }

    /// Fills the frame for the yield `number`.
    fn save(&mut self, number: usize) {
        let (spec, base, holder) = (self.plan.spec, self.base(), self.value(self.plan.holder));
        // A barrier that learns only of the holder needs to run only once.
        let once = spec.barrier.filter(|barrier| {
            let params = barrier.call.and_then(|call| self.func.decls.get_signature_of(call));
            !barrier.before
                && !matches!(barrier.test, BarrierTest::Card { .. })
                && params.is_some_and(|signature| signature.params.len() <= usize::from(barrier.context) + 1)
        });
        let mut last = None;
        for field in &self.plan.yields[number].1 {
            let (mut value, offset) = (self.value(field.value), spec.offset_of(field.word));
            if let Some(reference) = field.base {
                let reference = self.value(reference);
                let [address, word] = [value, reference].map(|value| self.b.bitcast(Type::I64, value));
                value = self.b.sub(address, word);
            }
            let is_reference = self.b.type_of(value) == Type::Ref;
            match spec.barrier.filter(|_| is_reference && once.is_none()) {
                Some(barrier) => {
                    self.b.store_ref_with(&barrier, Access::of(Type::Ref), holder, (base, offset), value)
                }
                None => self.b.store(base, offset, value),
            }
            last = is_reference.then_some((offset, value)).or(last);
        }
        if let (Some(barrier), Some((offset, value))) = (once, last) {
            self.b.write_barrier(&WriteBarrier { only: None, ..barrier }, holder, (base, offset), value);
        }
        self.set_state(State::Suspended(number));
    }

    /// Starts the code that resumes the next yield, and gives what that is resumed with.
    fn restore(&mut self) -> [Value; 2] {
        let (plan, spec, number) = (self.plan, self.plan.spec, self.next_yield);
        self.next_yield += 1;
        self.enter(self.entries[number]);
        let (base, holder) = (self.base(), self.value(plan.holder));
        for &Field { value, word, base: reference } in &plan.yields[number].1 {
            let offset = spec.offset_of(word);
            if !plan.is_given(value) {
                let mut loaded =
                    self.b.load(reference.map_or(self.func.ty(value), |_| Type::I64), base, offset);
                if let Some(reference) = reference {
                    let reference = self.value(reference);
                    loaded = self.b.ptr_add(reference, loaded);
                }
                self.define(value, loaded);
            }
            // The reference leaves the frame, which a barrier before stores is there to see.
            if let Some(barrier) = spec.barrier.filter(|barrier| barrier.before && word < plan.references_end)
            {
                let (barrier, null) = (WriteBarrier { only: None, ..barrier }, self.b.null(Type::Ref));
                self.b.store_ref_with(&barrier, Access::of(Type::Ref), holder, (base, offset), null);
            }
        }
        self.set_state(State::Running);
        [1, 2].map(|index| self.b.param(spec.context + index))
    }

    fn set_state(&mut self, state: State) {
        let (base, word) = (self.base(), self.b.constant(Type::I64, state.word()));
        self.b.store(base, self.plan.spec.offset_of(header::STATE), word);
    }

    fn base(&mut self) -> Value {
        let holder = self.value(self.plan.holder);
        self.plan.spec.base(self.b, holder)
    }

    fn status(&mut self, status: Status) -> Value {
        self.b.iconst(Type::I32, status as i64)
    }

    fn enter(&mut self, block: Block) {
        self.b.switch_to(block);
        self.remade.drain(..).for_each(|value| self.values[value.index()] = Value::MISSING);
    }

    fn define(&mut self, old: Value, new: Value) {
        match self.variables[old.index()] {
            Some(variable) => self.b.set(variable, new),
            None => self.values[old.index()] = new,
        }
    }

    fn define_results(&mut self, inst: Value, results: &[Value]) {
        let count = self.func.result_count(&self.func[inst]).max(1);
        (inst.index()..).zip(results).take(count).for_each(|(old, &new)| self.define(Value::new(old), new));
    }

    fn values_of(&mut self, old: &[Value]) -> Results {
        old.iter().map(|&value| self.value(value)).collect()
    }

    /// What stands for `old` here.
    fn value(&mut self, old: Value) -> Value {
        match (self.variables[old.index()], self.values[old.index()], self.func[old].op) {
            (Some(variable), ..) => self.b.get(variable),
            (_, Value::MISSING, Opcode::FrameSize) => {
                self.b.constant(Type::I64, 8 * self.plan.layout.words as u64)
            }
            (_, Value::MISSING, Opcode::Snapshot | Opcode::Object) => self.remake(old),
            (_, Value::MISSING, _) => self.b.copy(self.func, old, &[])[0],
            (_, known, _) => known,
        }
    }

    /// Makes the snapshot or object `root` again, after those that it refers to.
    fn remake(&mut self, root: Value) -> Value {
        let mut pending = vec![(root, false)];
        while let Some((old, is_ready)) = pending.pop() {
            let parts = self.func.operands(&self.func[old]);
            if self.values[old.index()] != Value::MISSING {
                continue;
            } else if is_ready {
                let operands = self.values_of(parts);
                self.values[old.index()] = self.b.copy(self.func, old, &operands)[0];
                self.remade.push(old);
            } else {
                pending.push((old, true));
                pending.extend(
                    parts.iter().filter(|&&part| self.func.ty(part) == Type::Void).map(|&part| (part, false)),
                );
            }
        }
        self.values[root.index()]
    }
}
