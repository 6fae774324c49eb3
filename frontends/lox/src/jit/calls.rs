//! Translates calls: inlined, direct, through the table of targets, or into a generator.

use super::helpers::{self, Helper};
use super::translator::{Frame, Translator};
use super::{MOST_LEVELS, Target};
use crate::bytecode::*;
use crate::generators;
use crate::shapes;
use crate::value::OBJECTS;
use davit_jit_runtime::Type::{I64, Ptr};
use davit_jit_runtime::{Hint, IntCond, SourcePos, Value};
use std::mem::offset_of;

/// The most instructions of a function that is inlined.
const SMALL: usize = 80;
/// The most copies of one function in a chain of inlined calls.
const MOST_RECURSION: usize = 2;

impl<'p> Translator<'_, 'p> {
    /// The base register and the arguments of the current call.
    fn arguments(&self) -> (Reg, &[Value]) {
        let (Op::Call { base, count } | Op::Invoke { base, count, .. } | Op::InvokeSuper { base, count, .. }) =
            self.op()
        else {
            unreachable!("only calls have arguments")
        };
        (base, &self.frame.registers[base as usize + 2..][..count.into()])
    }

    fn inputs(&self, closure: Value, receiver: Value) -> Vec<Value> {
        [closure, receiver].iter().chain(self.arguments().1).copied().collect()
    }

    /// The parameters for passing `inputs`. The next instruction with an effect must be the call.
    fn parameters(&mut self, inputs: &[Value]) -> Vec<Value> {
        let mut parameters = vec![self.depth_plus(1)];
        parameters.extend(inputs.iter().map(|&input| self.boxed(input)));
        let position = self.position();
        self.b.during_call(position);
        parameters
    }

    pub fn call_known(&mut self, id: FunctionId, closure: Value, receiver: Value) -> Option<Value> {
        let (function, inputs) = (self.vm.function(id), self.inputs(closure, receiver));
        if inputs.len() != function.inputs() {
            return Some(self.step());
        } else if self.should_inline(function) {
            return self.inline(function, inputs);
        }
        let callee = match self.entry {
            (own, Op::Enter) if own.id == id && !own.is_generator => self.b.func().id,
            _ => self.import(self.vm.compiler.callable(function).map(|callable| callable.func())),
        };
        let parameters = self.parameters(&inputs);
        let result = self.b.call(callee, &parameters)[0];
        Some(self.after_call(result))
    }

    fn should_inline(&self, function: &Function) -> bool {
        let copies =
            self.callers.iter().chain([&self.frame.function.id]).filter(|&&id| id == function.id).count();
        function.code.len() <= SMALL.min(self.budget)
            && !function.is_generator
            && self.callers.len() < MOST_LEVELS as usize
            && copies < MOST_RECURSION
    }

    fn inline(&mut self, function: &'p Function, mut registers: Vec<Value>) -> Option<Value> {
        self.budget -= function.code.len();
        registers.resize(function.registers, self.nil);
        // The caller waits after its call, and the result's register has nothing yet.
        let base = self.arguments().0 as usize;
        let callee = std::mem::replace(&mut self.frame.registers[base], self.nil);
        let caller = Some(self.snapshot(self.frame.pc + 1));
        self.frame.registers[base] = callee;

        self.callers.push(self.frame.function.id);
        let outer =
            std::mem::replace(&mut self.frame, Frame { function, pc: 0, registers, caller, latest: None });
        let result = self.body();
        self.frame = outer;
        self.b.set_position(SourcePos(self.frame.function.lines[self.frame.pc]));
        self.callers.pop();
        result
    }

    /// Calls `callee` directly if it is a closure with the right arity and an address. The runtime does the rest.
    pub fn call_unknown(&mut self, callee: Value, receiver: Value) -> Option<Value> {
        let (other, targets, inputs) =
            (self.b.block(), &self.vm.compiler.targets, self.inputs(callee, receiver));
        let is_object = self.b.has_tag(OBJECTS, callee);
        self.b.jump_when(is_object, false, other, Hint::Unlikely);
        let (shape, first, count) =
            (self.load_shape(callee), self.int(shapes::CLOSURES), self.int(targets.len() as u32));
        let id = self.b.sub(shape, first);
        let is_closure = self.b.icmp(IntCond::Ult, id, count);
        self.b.jump_when(is_closure, false, other, Hint::Unlikely);

        let (table, size) = (self.b.pointer(targets.as_ptr() as usize), self.int(size_of::<Target>() as u32));
        let offset = self.b.mul(id, size);
        let target = self.b.ptr_add(table, offset);
        let (arity, given) = (self.b.load(I64, target, offset_of!(Target, arity) as i32), inputs.len() - 2);
        let wanted = self.b.iconst(I64, given as i64);
        let fits = self.b.icmp(IntCond::Eq, arity, wanted);
        self.b.jump_when(fits, false, other, Hint::Unlikely);

        let address = self.b.load(Ptr, target, offset_of!(Target, address) as i32);
        let (signature, parameters) =
            (self.b.declare().signature(helpers::signature(given)), self.parameters(&inputs));
        let result = self.b.call_indirect(signature, address, &parameters)[0];
        self.after_call(result);
        let fast = self.leave(vec![result]);
        self.b.switch_to(other);
        let result = self.step();
        let slow = self.leave(vec![result]);
        self.merge_results(vec![fast, slow])
    }

    /// Resumes `generator` through the function that its frame names.
    pub fn resume(&mut self, generator: Value) -> Value {
        let state = self.b.load(I64, generator, 8 * generators::STATE as i32);
        let first = self.b.constant(I64, generators::SUSPENDED);
        let is_suspended = self.b.icmp(IntCond::Uge, state, first);
        self.guard(is_suspended);
        let address = self.b.load(Ptr, generator, 8 * generators::RESUME as i32);
        let signature = self.b.declare().signature(Helper::Resume.signature());
        let mut parameters =
            self.parameters(&[generator, self.arguments().1.first().copied().unwrap_or(self.nil)]);
        parameters.push(self.int(0));
        let result = self.b.call_indirect(signature, address, &parameters)[0];
        self.after_call(result)
    }
}
