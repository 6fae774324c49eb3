//! Translates the instructions that go on to the next one.

use super::exits::{EXPECTED, MISSPECULATED};
use super::helpers::Helper;
use super::objects::{CAPTURES, CELLS, global_class};
use super::translator::Translator;
use crate::bytecode::*;
use crate::generators;
use crate::shapes;
use crate::value::{NUMBERS, OBJECTS, Word};
use davit_jit_runtime::Type::{F64, I32, I64, Ref};
use davit_jit_runtime::{Access, CallFlags, FloatCond, Hint, IntCond, Opcode, Value};

impl Translator<'_, '_> {
    /// Gives `None` if the block has ended.
    pub fn instruction(&mut self, op: Op) -> Option<()> {
        let (function, pc) = (self.frame.function, self.frame.pc);
        let is_mixed = function.sites[pc].is_mixed.get();
        let result = match op {
            Op::Enter => self.nil,
            Op::Move { src, .. } => self.get(src),
            Op::GetGlobal { name, .. } => self.get_global(name),
            Op::SetGlobal { name, src, .. } if !self.vm.unchanged[name as usize].holds() => {
                let (address, value) = (self.global(name), self.boxed_operand(src));
                self.b.store_with(Access::of(Ref).in_class(global_class(name)), address, 0, value);
                value
            }
            Op::GetCapture { index, .. } => self.capture(Capture::Outer(index)),
            Op::NewCell { src, .. } => {
                let value = self.get(src);
                self.new_object(shapes::CELL, &[(CELLS, value)])
            }
            Op::GetCell { cell, .. } => {
                let cell = self.get(cell);
                self.read(CELLS, cell, 1)
            }
            Op::SetCell { cell, src } => {
                let (cell, value) = (self.get(cell), self.get(src));
                self.write(CELLS, cell, 1, value)
            }
            Op::Add { a, b, .. } if is_mixed => self.mixed_add(a, b)?,
            Op::Add { a, b, .. } => self.arithmetic(Opcode::FAdd, a, b),
            Op::Subtract { a, b, .. } => self.arithmetic(Opcode::FSub, a, b),
            Op::Multiply { a, b, .. } => self.arithmetic(Opcode::FMul, a, b),
            Op::Divide { a, b, .. } => self.arithmetic(Opcode::FDiv, a, b),
            Op::Less { a, b, when, .. } => {
                self.compare(if when { FloatCond::Lt } else { FloatCond::NotLt }, a, b)
            }
            Op::Equal { a, b, when, .. } => self.equal(a, b, when, is_mixed)?,
            Op::Negate { src, .. } => {
                let number = self.number(src);
                self.b.fneg(number)
            }
            Op::Not { src, .. } => {
                let value = self.get(src);
                let truth = self.truth(value);
                self.not(truth)
            }
            Op::GetField { object, .. } | Op::SetField { object, .. } => self.dispatch(object)?,
            Op::Call { base, .. } | Op::InvokeSuper { base, .. } | Op::GetSuper { base, .. } => {
                self.dispatch(base)?
            }
            Op::Invoke { base, .. } => self.dispatch(base + 1)?,
            Op::Closure { function, .. } => {
                let captures = &self.vm.function(function).captures;
                let values: Vec<_> =
                    captures.iter().map(|&capture| (CAPTURES, self.capture(capture))).collect();
                self.new_object(shapes::CLOSURES + function, &values)
            }
            Op::Start => {
                let generator = self.allocate(shapes::GENERATOR, generators::words(function));
                for word in generators::FUNCTION..generators::VALUES {
                    let bits = self
                        .b
                        .constant(I64, if word == generators::FUNCTION { function.id.into() } else { 0 });
                    self.b.store(generator, 8 * word as i32, bits);
                }
                self.set(function.generator(), generator);
                self.first_yield(generator);
                return Some(());
            }
            Op::Yield { src, .. } if self.can_yield() => {
                let (value, position) = (self.boxed_operand(src), self.position());
                let sent = self.b.yield_value(value, position).0;
                self.wake(sent);
                return Some(());
            }
            Op::Yield { .. } => self.exit(EXPECTED)?,
            Op::SetGlobal { defines: false, .. } if self.gambles => self.exit(MISSPECULATED)?,
            Op::SetGlobal { defines: false, .. } => {
                self.until_hot();
                self.step()
            }
            _ => self.step(),
        };
        function.written(pc).into_iter().for_each(|dst| self.set(dst, result));
        Some(())
    }

    /// Suspends the code in `generator`, and returns that.
    pub fn first_yield(&mut self, generator: Value) {
        let (track, position) = (self.helper(Helper::Track), self.position());
        self.b.call_with(CallFlags::NO_COLLECT, track, &[generator]);
        let sent = self.b.initial_yield(generator, position).0;
        self.wake(sent);
    }

    /// Goes on after a yield, when anything may have happened.
    fn wake(&mut self, sent: Value) {
        self.boxes.clear();
        if let Op::Yield { dst, .. } = self.op() {
            self.set(dst, sent);
        }
        let result = self.frame.function.written(self.frame.pc).map_or(sent, |dst| self.get(dst));
        self.after_call(result);
        self.check_depth(self.frame.pc + 1);
    }

    fn global(&mut self, name: Name) -> Value {
        self.b.pointer(self.vm.globals[name as usize].as_ptr() as usize)
    }

    fn get_global(&mut self, name: Name) -> Value {
        let (word, unchanged) = (self.vm.globals[name as usize].get(), &self.vm.unchanged[name as usize]);
        if word != Word::UNDEFINED && unchanged.holds() {
            self.b.assume(unchanged);
            return self.constant(word);
        }
        let address = self.global(name);
        let value = self.b.load_with(Ref, Access::of(Ref).in_class(global_class(name)), address, 0);
        if word == Word::UNDEFINED {
            let undefined = self.b.constant(Ref, word.0);
            let is_defined = self.b.icmp(IntCond::Ne, value, undefined);
            self.guard(is_defined);
        }
        value
    }

    fn capture(&mut self, capture: Capture) -> Value {
        match capture {
            Capture::Local(reg) => self.get(reg),
            Capture::Outer(index) => self.read(CAPTURES, self.frame.registers[0], 1 + index as u16),
        }
    }

    fn not(&mut self, truth: Value) -> Value {
        let zero = self.int(0);
        self.b.icmp(IntCond::Eq, truth, zero)
    }

    fn arithmetic(&mut self, op: Opcode, a: Operand, b: Operand) -> Value {
        let (a, b) = (self.number(a), self.number(b));
        self.b.binary(op, a, b)
    }

    fn compare(&mut self, cond: FloatCond, a: Operand, b: Operand) -> Value {
        let (a, b) = (self.number(a), self.number(b));
        self.b.fcmp(cond, a, b)
    }

    /// Gives `with_numbers` of two words if both are numbers, and else `otherwise`.
    fn numbers_or(
        &mut self,
        words: [Value; 2],
        with_numbers: impl FnOnce(&mut Self, Value, Value) -> Value,
        otherwise: impl FnOnce(&mut Self) -> Option<Value>,
    ) -> Option<Value> {
        let other = self.b.block();
        let [a, b] = words.map(|word| {
            let is_number = self.b.is_float(NUMBERS, word);
            self.b.jump_unless(is_number, other);
            self.b.unbox_float(NUMBERS, word)
        });
        let fast = with_numbers(self, a, b);
        let fast = self.leave(vec![fast]);
        self.b.switch_to(other);
        let slow = otherwise(self)?;
        let slow = self.leave(vec![slow]);
        self.merge_results(vec![fast, slow])
    }

    fn mixed_add(&mut self, a: Operand, b: Operand) -> Option<Value> {
        let words = [a, b].map(|operand| self.boxed_operand(operand));
        self.numbers_or(words, |t, a, b| t.b.fadd(a, b), |t| Some(t.step()))
    }

    fn equal(&mut self, a: Operand, b: Operand, when: bool, is_mixed: bool) -> Option<Value> {
        let values = [a, b].map(|operand| self.get(operand));
        let is_atom = |&value: &Value| value == self.nil || self.b.type_of(value) == I32;
        let by_identity = values.iter().any(is_atom);
        if !by_identity && (!is_mixed || values.iter().all(|&value| self.b.type_of(value) == F64)) {
            return Some(self.compare(if when { FloatCond::Eq } else { FloatCond::Ne }, a, b));
        }
        let [a, b] = values.map(|value| self.boxed(value));
        if by_identity {
            return Some(self.b.icmp(if when { IntCond::Eq } else { IntCond::Ne }, a, b));
        }
        let equal =
            self.numbers_or([a, b], |t, a, b| t.b.fcmp(FloatCond::Eq, a, b), |t| t.same_object(a, b))?;
        Some(if when { equal } else { self.not(equal) })
    }

    /// Compares two words that are not both numbers. Only different strings of one length need the runtime.
    fn same_object(&mut self, a: Value, b: Value) -> Option<Value> {
        let (same, settled) = (self.b.icmp(IntCond::Eq, a, b), self.b.block());
        self.b.jump_if(same, settled);
        let [first, second] = [a, b].map(|word| {
            let is_object = self.b.has_tag(OBJECTS, word);
            self.b.jump_unless(is_object, settled);
            let (shape, string) = (self.load_shape(word), self.int(shapes::STRING));
            let is_string = self.b.icmp(IntCond::Eq, shape, string);
            self.b.jump_unless(is_string, settled);
            self.b.load(I64, word, 8)
        });
        let same_length = self.b.icmp(IntCond::Eq, first, second);
        self.b.jump_when(same_length, false, settled, Hint::None);
        let compare = self.helper(Helper::Equal);
        let equal = self.b.call_with(CallFlags::NO_COLLECT | CallFlags::NO_WRITES, compare, &[a, b])[0];
        let slow = self.leave(vec![equal]);
        self.merge_results(vec![(settled, vec![same]), slow])
    }
}
