//! Sparse conditional constant propagation (Wegman and Zadeck).
//!
//! Every value starts out unreached, and falls at most twice: to one constant, and then to any. A terminator
//! has a state too, whose constant is its only target. A phi takes in one operand at a time, when that
//! operand or its predecessor's terminator falls, so a merge costs no more than its edges do.

use davit_ir_core::*;
use davit_ir_ssa::{Body, refill};
use davit_pass_support::{Chains, Homes, pass};

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Unreached,
    Only(u64),
    Any,
}

#[derive(Clone, Copy)]
enum User {
    Inst(Value),
    Phi { phi: Value, pred: Block, operand: Value },
}

/// The pass `propagate`.
#[derive(Default)]
pub struct Propagate {
    states: Vec<State>,
    users: Chains<User>,
    homes: Homes,
    reached: Vec<bool>,
    /// Blocks that have been reached, and values that have fallen, and that are still to be followed up.
    blocks: Vec<Block>,
    fallen: Vec<Value>,
    notified: Vec<User>,
}

pass!(Propagate, "propagate");

impl Propagate {
    /// Runs the pass on `body`, and commits its edits.
    pub fn run(&mut self, body: &mut Body) {
        // Without cycles, `simplify` finds the same constants.
        if body.flow().has_loops() || body.flow().is_irreducible() {
            self.prepare(body.func());
            self.solve(body.func());
            self.rewrite(body);
        }
    }

    fn prepare(&mut self, func: &Function) {
        self.homes.compute(func);
        refill(&mut self.reached, func.blocks.len(), false);
        self.states.clear();
        self.states.extend(func.nodes.values().map(|node| match node.as_const() {
            Some(bits) if !node.is_volatile_pointer() => State::Only(bits),
            _ if node.op.has(Effects::FLOATS) && node.op != Opcode::Proj => State::Any,
            _ => State::Unreached,
        }));
        self.users.reset(func.nodes.len());
        for &inst in &func.order {
            let node = &func[inst];
            if node.op == Opcode::Phi {
                for (pred, operand) in func.incoming(node) {
                    let user = User::Phi { phi: inst, pred, operand };
                    [operand, func.terminator(pred)]
                        .iter()
                        .for_each(|used| self.users.push(used.index(), user));
                }
            } else if is_computed(node) || matches!(node.op, Opcode::Branch | Opcode::Switch) {
                node.inline_operands()
                    .iter()
                    .for_each(|used| self.users.push(used.index(), User::Inst(inst)));
            }
        }
    }

    fn solve(&mut self, func: &Function) {
        self.reach(func.layout[0]);
        loop {
            if let Some(value) = self.fallen.pop() {
                self.notified.extend(self.users.iter(value.index()));
                while let Some(user) = self.notified.pop() {
                    self.notify(func, user);
                }
            } else if let Some(block) = self.blocks.pop() {
                func.insts(block)[func.phis(block).len()..]
                    .iter()
                    .for_each(|&inst| self.evaluate(func, inst));
            } else {
                return;
            }
        }
    }

    fn notify(&mut self, func: &Function, user: User) {
        let (User::Inst(inst) | User::Phi { phi: inst, .. }) = user;
        let home = self.homes.of(func, inst).expect("a user is in a block");
        match user {
            User::Inst(_) if self.reached[home.index()] => self.evaluate(func, inst),
            User::Phi { pred, operand, .. }
                if [State::Any, State::Only(home.as_u32().into())]
                    .contains(&self.state(func.terminator(pred))) =>
            {
                self.lower(inst, self.state(operand));
            }
            _ => {}
        }
    }

    fn evaluate(&mut self, func: &Function, inst: Value) {
        let node = &func[inst];
        if node.op.has(Effects::ENDS) {
            return self.leave(func, inst);
        }
        let mut states = [State::Any; 2];
        if node.op == Opcode::Select
            && let State::Only(cond) = self.state(node.args[0])
        {
            states[0] = self.state(node.args[if cond != 0 { 1 } else { 2 }]);
        } else if is_computed(node) {
            let mut bits = [0; 3];
            let mut known = 0;
            for &operand in node.inline_operands() {
                match self.state(operand) {
                    State::Unreached => return,
                    State::Only(only) => (bits[known], known) = (only, known + 1),
                    State::Any => {}
                }
            }
            if known == node.inline_operands().len()
                && let Ok(results) = eval(node, func.ty(node.args[0]), bits)
            {
                states = results.map(State::Only);
            }
        }
        func.results(inst).enumerate().for_each(|(index, result)| self.lower(result, states[index.min(1)]));
    }

    fn leave(&mut self, func: &Function, inst: Value) {
        let node = &func[inst];
        let chooses = matches!(node.op, Opcode::Branch | Opcode::Switch);
        let target = match if chooses { self.state(node.args[0]) } else { State::Any } {
            State::Unreached => return,
            State::Only(bits) if node.op == Opcode::Branch => node.target(usize::from(bits == 0)),
            State::Only(bits) => func.switches[node.cases()].target_of(bits),
            State::Any => {
                func.edges(node).for_each(|edge| self.reach(edge.0));
                return self.lower(inst, State::Any);
            }
        };
        self.reach(target);
        self.lower(inst, State::Only(target.as_u32().into()));
    }

    fn state(&self, value: Value) -> State {
        self.states[value.index()]
    }

    fn reach(&mut self, block: Block) {
        if !std::mem::replace(&mut self.reached[block.index()], true) {
            self.blocks.push(block);
        }
    }

    fn lower(&mut self, value: Value, state: State) {
        let old = &mut self.states[value.index()];
        if state != State::Unreached && state != *old && *old != State::Any {
            *old = if *old == State::Unreached { state } else { State::Any };
            self.fallen.push(value);
        }
    }

    fn rewrite(&self, body: &mut Body) {
        for (index, &state) in self.states.iter().enumerate() {
            let (value, State::Only(bits)) = (Value::new(index), state) else { continue };
            let node = body.func()[value];
            // The results of one instruction go together or not at all.
            let first = if node.op == Opcode::Proj { node.args[0].index() } else { index };
            let is_pair = node.op == Opcode::Proj || node.op.gives_two();
            if is_pair && self.states[first..first + 2].contains(&State::Any) || node.op == Opcode::Const {
                continue;
            }
            if node.op.has(Effects::ENDS) {
                body.set(value, Node::jump(Block::from_u32(bits as u32)));
            } else {
                let constant = body.constant(node.ty, bits);
                body.replace(value, constant);
            }
        }
        body.commit();
    }
}

/// Whether `eval` gives the results of `node`.
fn is_computed(node: &Node) -> bool {
    node.ty != Type::Void
        && (node.op.effects() - Effects::COMMUTES - Effects::TRAPS).is_empty()
        && !matches!(node.op, Opcode::Phi | Opcode::FuncAddr)
        && !node.op.is_vector()
}
