//! The functions of the runtime that compiled code calls. Each is made when code first needs it.

use super::{Compiler, Target};
use crate::bytecode::*;
use crate::operations::Callee;
use crate::shapes::{Action, Place};
use crate::value::Word;
use crate::vm::Vm;
use davit_generators::FrameSpec;
use davit_jit_runtime::Type::{I32, I64, Ptr, Ref};
use davit_jit_runtime::ir::Status;
use davit_jit_runtime::{Error, Func, Replaceable, Signature, Trap};
use std::cell::Cell;

#[derive(Clone, Copy, Debug)]
pub enum Helper {
    /// Does any instruction, given its depth, function, position and a vector of its operands.
    Step,
    /// Collects, since the nursery is full.
    Collect,
    /// The slow half of the write barrier.
    Remember,
    /// Notes a generator that is about to hold on to code.
    Track,
    /// Compares two values.
    Equal,
    /// Gives the offset of a field in the instances of a shape, or zero.
    FindField,
    /// The same for a method, in their class.
    FindMethod,
    /// Resumes an interpreted generator.
    Resume,
}

impl Helper {
    pub const COUNT: usize = Self::Resume as usize + 1;

    pub fn signature(self) -> Signature {
        match self {
            Self::Step => Signature::new([I32, I32, I32, Ptr, I64], [Ref]),
            Self::Collect => Signature::default(),
            Self::Remember | Self::Track => Signature::new([Ref], []),
            Self::Equal => Signature::new([Ref, Ref], [I32]),
            Self::FindField | Self::FindMethod => Signature::new([I32, I32], [I32]),
            Self::Resume => FrameSpec::resume_signature(&[I32], Ref, Ref),
        }
    }

    /// Takes the arguments from `words`, and leaves the results there.
    fn run(self, vm: &Vm, words: &mut [u64]) -> Result<(), Trap> {
        match self {
            Self::Step => {
                // SAFETY: the caller has passed a vector of references, which a collection updates.
                let operands = unsafe { std::slice::from_raw_parts(words[3] as *const _, words[4] as usize) };
                vm.depth.set(words[0] as u32);
                words[0] = vm.step(vm.function(words[1] as u32), words[2] as usize, operands)?.0;
            }
            Self::Collect => vm.make_room(0)?,
            Self::Remember => vm.heap.barrier(Word(words[0]).object()),
            Self::Track => vm.heap.generators.borrow_mut().push(Word(words[0]).object()),
            Self::Equal => words[0] = Word(words[0]).equals(Word(words[1])).into(),
            Self::FindField | Self::FindMethod => {
                let op = Op::GetField { dst: 0, object: 0, name: words[1] as Name };
                words[0] = match (self, vm.shapes.borrow_mut().resolve(op, words[0] as u32)) {
                    (Self::FindField, Some(Action::Field(Place { word, is_spilled: false }))) => {
                        8 * u64::from(word)
                    }
                    (Self::FindMethod, Some(Action::Method { method, has_spill: false })) => {
                        8 * u64::from(method.word)
                    }
                    _ => 0,
                };
            }
            Self::Resume => {
                let (depth, generator) = (words[0] as u32, Word(words[1]).object());
                words[0] = vm.resume(generator, Word(words[2]), depth)?.0;
                words[1] = UNUSED_STATUS;
            }
        }
        Ok(())
    }
}

/// Lox reads a generator's state from its frame, and not from what resuming it gives.
pub const UNUSED_STATUS: u64 = Status::Yielded as u64;

/// The signature of a function with so many parameters.
pub fn signature(arity: usize) -> Signature {
    Signature::new([I32].into_iter().chain(std::iter::repeat_n(Ref, arity + 2)), [Ref])
}

impl Compiler {
    pub fn helper(&self, helper: Helper) -> Result<&Func, Error> {
        let slot = &self.helpers[helper as usize];
        if let Some(func) = slot.get() {
            return Ok(func);
        }
        let run = move |words: &mut [u64]| Vm::with_current(|vm| helper.run(vm, words));
        // SAFETY: each gives what its signature says, and roots its arguments before it collects. Recursion
        // passes through another host function, which checks the stack again.
        let func = unsafe { self.jit.host_function(&format!("{helper:?}"), helper.signature(), run)? };
        Ok(slot.get_or_init(|| func))
    }

    /// What compiled code calls for `function`.
    pub(super) fn callable(&self, function: &Function) -> Result<&Replaceable, Error> {
        let (id, slot) = (function.id, &self.callables[function.id as usize]);
        if let Some(callable) = slot.get() {
            return Ok(callable);
        }
        let interpret = move |words: &mut [u64]| {
            let inputs = words[1..].iter().map(|&bits| Word(bits));
            words[0] = Vm::with_current(|vm| vm.call(vm.function(id), words[0] as u32, inputs))?.0;
            Ok(())
        };
        // SAFETY: as for the helpers.
        let fallback = unsafe { self.jit.host_function("interpret", signature(function.arity), interpret)? };
        let callable = self.jit.replaceable(&fallback)?;
        self.targets[id as usize]
            .set(Target { address: callable.func().address(), arity: function.arity as u64 });
        Ok(slot.get_or_init(|| callable))
    }
}

impl Vm<'_> {
    /// Does the instruction at `pc` for compiled code that has no faster way. The `operands` are roots.
    fn step(&self, function: &Function, pc: usize, operands: &[Cell<Word>]) -> Result<Word, Trap> {
        self.make_room(0)?;
        let (op, site, get) = (function.code[pc], &function.sites[pc], |index: usize| operands[index].get());
        match op {
            Op::Add { .. } => self.concatenate(get(0), get(1)),
            Op::SetGlobal { name, defines, .. } => self.set_global(name, get(0), defines).map(|()| Word::NIL),
            Op::GetField { .. } => self.get_property(op, site, get(0), get(0)),
            Op::GetSuper { .. } => self.get_property(op, site, get(0), get(1)),
            Op::SetField { .. } => self.set_property(op, site, get(0), get(1)).map(|()| Word::NIL),
            Op::Class { class, .. } => self.new_class(class, operands.iter().map(Cell::get)),
            Op::Print { .. } => self.print(get(0)).map(|()| Word::NIL),
            Op::Call { count, .. } | Op::Invoke { count, .. } | Op::InvokeSuper { count, .. } => {
                let (top, len) = (self.top(), usize::from(count) + 2);
                let inputs = self.reach(top..top + len)?;
                let (first, arguments) = operands.split_at(operands.len() - usize::from(count));
                let start = usize::from(matches!(op, Op::Invoke { .. }));
                inputs[start..].iter().zip(first).for_each(|(input, word)| input.set(word.get()));
                inputs[2..].iter().zip(arguments).for_each(|(input, word)| input.set(word.get()));
                match self.prepare_call(&op, site, inputs, count)? {
                    Callee::Function(callee) => self.call(callee, self.depth.get() + 1, []),
                    Callee::Finished(result) => Ok(result),
                }
            }
            _ => unreachable!("{op:?} is always compiled"),
        }
    }
}
