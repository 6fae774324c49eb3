//! The walk over a routine that drives either compiler's builder.

use super::{Binary, Op, Operand, Register, Routine};

/// A compiler's builder, in the entry block of a function.
pub trait Emitter {
    /// An SSA value.
    type Value: Copy;
    /// A variable, for which the builder places phis.
    type Variable: Copy;
    /// A basic block.
    type Block: Copy;

    /// The input and the pointer to the memory.
    fn parameters(&mut self) -> [Self::Value; 2];
    /// A new variable, for an integer or for a reference that a collector must find.
    fn variable(&mut self, reference: bool) -> Self::Variable;
    /// Reads a variable.
    fn get(&mut self, variable: Self::Variable) -> Self::Value;
    /// Writes a variable.
    fn set(&mut self, variable: Self::Variable, value: Self::Value);
    /// A new block.
    fn block(&mut self) -> Self::Block;
    /// Goes on in `block`, once the current one has ended.
    fn switch_to(&mut self, block: Self::Block);
    /// Ends the block with a jump.
    fn jump(&mut self, target: Self::Block);
    /// Goes to `target` if `value` is as true as `when`, and otherwise on.
    fn jump_when(&mut self, value: Self::Value, when: bool, target: Self::Block);
    /// An integer.
    fn constant(&mut self, value: i64) -> Self::Value;
    /// An operation on integers.
    fn binary(&mut self, op: Binary, x: Self::Value, y: Self::Value) -> Self::Value;
    /// Reads an integer or a reference.
    fn load(&mut self, reference: bool, base: Self::Value, offset: i32) -> Self::Value;
    /// Writes an integer.
    fn store(&mut self, base: Self::Value, offset: i32, value: Self::Value);
    /// Returns the [`exit_result`](super::exit_result) of `position` and `live` if the pair is equal.
    fn guard_differs(&mut self, pair: [Self::Value; 2], position: u32, live: &[Self::Value]);
    /// The sum of the pair. Exits likewise if it overflows.
    fn checked_add(&mut self, pair: [Self::Value; 2], position: u32, live: &[Self::Value]) -> Self::Value;
    /// Calls [`count_poll`](super::count_poll), as a safepoint, if the flag in `memory` is raised.
    fn poll(&mut self, memory: Self::Value);
    /// Ends the block with a return.
    fn ret(&mut self, value: Self::Value);
}

impl Routine {
    /// Builds the routine with `emitter`.
    pub fn translate<E: Emitter>(&self, emitter: &mut E) {
        let [input, memory] = emitter.parameters();
        let is_reference = |register| register < self.references;
        let variables = if self.labels + self.references == 0 { 0 } else { self.registers };
        let variables = (0..variables).map(|register| emitter.variable(is_reference(register))).collect();
        let blocks: Vec<_> = (0..self.labels).map(|_| emitter.block()).collect();
        let mut frame = Frame { emitter, input, variables, values: vec![input; self.registers] };
        for (position, &op) in self.ops.iter().enumerate() {
            match op {
                Op::Move(to, from) => {
                    let value = frame.read(from);
                    frame.set(to, value);
                }
                Op::Update(to, op, with) => {
                    let (x, y) = (frame.get(to), frame.read(with));
                    let value = frame.emitter.binary(op, x, y);
                    frame.set(to, value);
                }
                Op::Load(to, word) => {
                    let value = frame.emitter.load(is_reference(to), memory, 8 * word as i32);
                    frame.set(to, value);
                }
                Op::Store(word, from) => {
                    let value = frame.get(from);
                    frame.emitter.store(memory, 8 * word as i32, value);
                }
                Op::Field(to, object, word) => {
                    let object = frame.get(object);
                    let value = frame.emitter.load(is_reference(to), object, 8 * word as i32);
                    frame.set(to, value);
                }
                Op::Label(label) => {
                    if !matches!(self.ops[..position].last(), Some(Op::Jump(_) | Op::Return(_))) {
                        frame.emitter.jump(blocks[label]);
                    }
                    frame.emitter.switch_to(blocks[label]);
                }
                Op::Jump(label) => frame.emitter.jump(blocks[label]),
                Op::JumpIfAny(tested, bits, label) => {
                    let (value, bits) = (frame.get(tested), frame.emitter.constant(bits));
                    let masked = frame.emitter.binary(Binary::And, value, bits);
                    frame.emitter.jump_when(masked, true, blocks[label]);
                }
                Op::JumpIfZero(tested, label) => {
                    let value = frame.get(tested);
                    frame.emitter.jump_when(value, false, blocks[label]);
                }
                Op::GuardDiffers(tested) => {
                    frame.refresh();
                    frame.emitter.guard_differs(
                        [frame.values[tested], input],
                        position as u32,
                        &frame.values,
                    );
                }
                Op::CheckedAdd(to, amount) => {
                    frame.refresh();
                    let pair = [frame.values[to], frame.emitter.constant(amount)];
                    let sum = frame.emitter.checked_add(pair, position as u32, &frame.values);
                    frame.set(to, sum);
                }
                Op::Poll => frame.emitter.poll(memory),
                Op::Return(from) => {
                    let value = frame.get(from);
                    frame.emitter.ret(value);
                }
            }
        }
    }
}

/// The registers. Code without labels or references needs no variables, and is spared their cost:
/// in Cranelift, that would be a search for each value of each exit.
struct Frame<'a, E: Emitter> {
    emitter: &'a mut E,
    input: E::Value,
    /// One for each register, or none.
    variables: Vec<E::Variable>,
    values: Vec<E::Value>,
}

impl<E: Emitter> Frame<'_, E> {
    fn get(&mut self, register: Register) -> E::Value {
        self.variables.get(register).map_or(self.values[register], |&variable| self.emitter.get(variable))
    }

    fn set(&mut self, register: Register, value: E::Value) {
        match self.variables.get(register) {
            Some(&variable) => self.emitter.set(variable, value),
            None => self.values[register] = value,
        }
    }

    fn read(&mut self, operand: Operand) -> E::Value {
        match operand {
            Operand::Register(register) => self.get(register),
            Operand::Constant(constant) => self.emitter.constant(constant),
            Operand::Input => self.input,
        }
    }

    /// Brings all of `values` up to date.
    fn refresh(&mut self) {
        for (value, &variable) in self.values.iter_mut().zip(&self.variables) {
            *value = self.emitter.get(variable);
        }
    }
}
