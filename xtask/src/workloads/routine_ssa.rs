//! Builds a [`Routine`] with Davit's builder.

use std::sync::Arc;

use anyhow::Result;
use davit_jit_runtime::Type::{I64, Ptr, Ref};
use davit_jit_runtime::ir::{Reason, Resume, text};
use davit_jit_runtime::{
    Block, Builder, CallConv, Declarations, FuncId, Hint, IntCond, Opcode, Signature, Value, Variable,
};

use super::routine::{Binary, Emitter, POLL_FLAG, Routine};

/// A builder that is used again for each routine, as a client's would be.
pub struct Translator {
    builder: Builder,
    decls: Arc<Declarations>,
    main: FuncId,
    /// The import that polls call.
    pub poll_handler: FuncId,
}

impl Translator {
    /// A translator that has built nothing yet.
    pub fn new() -> Self {
        let mut decls = Declarations::default();
        let main = decls.function("main", Signature::new([I64, Ptr], [I64]));
        let poll_handler = decls.import("count_poll", Signature::new([Ptr], []).with_conv(CallConv::C));
        Self { builder: Builder::default(), decls: Arc::new(decls), main, poll_handler }
    }

    /// The builder, with `routine` in it.
    pub fn build(&mut self, routine: &Routine) -> &mut Builder {
        self.builder.begin(&self.decls, self.main);
        routine.translate(self);
        &mut self.builder
    }

    fn snapshot(&mut self, position: u32, live: &[Value]) -> Value {
        self.builder.snapshot(Resume { function: 0, position }, live)
    }
}

/// `routine` as an `.ir` file.
pub fn text(routine: &Routine) -> Result<String> {
    let func = Translator::new().build(routine).finish()?.func().clone();
    Ok(text::Module { decls: func.decls.clone(), functions: vec![func] }.to_string())
}

impl Emitter for Translator {
    type Value = Value;
    type Variable = Variable;
    type Block = Block;

    fn parameters(&mut self) -> [Value; 2] {
        [0, 1].map(|index| self.builder.param(index))
    }

    fn variable(&mut self, reference: bool) -> Variable {
        self.builder.variable(if reference { Ref } else { I64 })
    }

    fn get(&mut self, variable: Variable) -> Value {
        self.builder.get(variable)
    }

    fn set(&mut self, variable: Variable, value: Value) {
        self.builder.set(variable, value);
    }

    fn block(&mut self) -> Block {
        self.builder.block()
    }

    fn switch_to(&mut self, block: Block) {
        self.builder.switch_to(block);
    }

    fn jump(&mut self, target: Block) {
        self.builder.jump(target);
    }

    fn jump_when(&mut self, value: Value, when: bool, target: Block) {
        self.builder.jump_when(value, when, target, Hint::None);
    }

    fn constant(&mut self, value: i64) -> Value {
        self.builder.iconst(I64, value)
    }

    fn binary(&mut self, op: Binary, x: Value, y: Value) -> Value {
        let opcode = match op {
            Binary::Add => Opcode::Add,
            Binary::Sub => Opcode::Sub,
            Binary::Mul => Opcode::Mul,
            Binary::And => Opcode::And,
            Binary::Xor => Opcode::Xor,
            Binary::Rotate => Opcode::Rotl,
        };
        self.builder.binary(opcode, x, y)
    }

    fn load(&mut self, reference: bool, base: Value, offset: i32) -> Value {
        self.builder.load(if reference { Ref } else { I64 }, base, offset)
    }

    fn store(&mut self, base: Value, offset: i32, value: Value) {
        self.builder.store(base, offset, value);
    }

    fn guard_differs(&mut self, [x, y]: [Value; 2], position: u32, live: &[Value]) {
        let snapshot = self.snapshot(position, live);
        let differs = self.builder.icmp(IntCond::Ne, x, y);
        self.builder.guard(differs, snapshot, Reason(0));
    }

    fn checked_add(&mut self, [x, y]: [Value; 2], position: u32, live: &[Value]) -> Value {
        let snapshot = self.snapshot(position, live);
        self.builder.checked_add(x, y, snapshot, Reason(1)).0
    }

    fn poll(&mut self, memory: Value) {
        self.builder.poll(memory, POLL_FLAG, self.poll_handler, &[memory]);
    }

    fn ret(&mut self, value: Value) {
        self.builder.ret(&[value]);
    }
}
