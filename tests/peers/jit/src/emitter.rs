//! Builds a routine with Cranelift's `FunctionBuilder`.
//!
//! Cranelift has no guards, so each is a branch to a cold block that stores the live values in one buffer.
//! These blocks share one call of the handler, which makes the code a fifth smaller than a call in each.
//! A poll is a branch to a cold call, at which the references have a stack map.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I64};
use cranelift_codegen::ir::{
    Block, InstBuilder, MemFlagsData, StackSlot, StackSlotData, StackSlotKind, Value,
};
use cranelift_frontend::{FunctionBuilder, Variable};
use cranelift_jit::JITModule;
use cranelift_module::Module;

use crate::Handlers;
use crate::workloads::routine::{Binary, Emitter, POLL_FLAG};

/// The builder of one function.
pub struct Translator<'a> {
    builder: FunctionBuilder<'a>,
    module: &'a mut JITModule,
    handlers: Handlers,
    entry: Block,
    /// What the exits share, from the first one on.
    exits: Option<Exits>,
}

#[derive(Clone, Copy)]
struct Exits {
    buffer: StackSlot,
    count: usize,
    /// Calls the handler with the position that it is given.
    tail: Block,
}

impl<'a> Translator<'a> {
    /// Starts the entry block.
    pub fn new(mut builder: FunctionBuilder<'a>, module: &'a mut JITModule, handlers: Handlers) -> Self {
        let entry = builder.create_block();
        builder.append_block_params_for_function_params(entry);
        builder.switch_to_block(entry);
        builder.seal_block(entry);
        Self { builder, module, handlers, entry, exits: None }
    }

    /// Completes the function.
    pub fn finish(mut self) {
        let b = &mut self.builder;
        if let Some(Exits { buffer, count, tail }) = self.exits {
            let handler = self.module.declare_func_in_func(self.handlers.exit, b.func);
            b.switch_to_block(tail);
            b.set_cold_block(tail);
            let position = b.append_block_param(tail, I64);
            let args = [position, b.ins().stack_addr(I64, buffer, 0), b.ins().iconst(I64, count as i64)];
            let call = b.ins().call(handler, &args);
            let result = b.inst_results(call)[0];
            b.ins().return_(&[result]);
        }
        b.seal_all_blocks();
        self.builder.finalize(self.module.target_config());
    }

    /// Goes on in a cold block if `cond` is not zero, and returns the block for when it is zero.
    fn branch_to_cold(&mut self, cond: Value) -> Block {
        let b = &mut self.builder;
        let (cold, next) = (b.create_block(), b.create_block());
        b.ins().brif(cond, cold, [], next, []);
        b.set_cold_block(cold);
        b.seal_block(cold);
        b.switch_to_block(cold);
        next
    }

    fn go_on_in(&mut self, next: Block) {
        self.builder.seal_block(next);
        self.builder.switch_to_block(next);
    }

    fn exit_if(&mut self, failed: Value, position: u32, live: &[Value]) {
        let next = self.branch_to_cold(failed);
        let b = &mut self.builder;
        let Exits { buffer, tail, .. } = *self.exits.get_or_insert_with(|| {
            let slot = StackSlotData::new(StackSlotKind::ExplicitSlot, 8 * live.len() as u32, 3);
            Exits { buffer: b.create_sized_stack_slot(slot), count: live.len(), tail: b.create_block() }
        });
        let address = b.ins().stack_addr(I64, buffer, 0);
        for (&value, offset) in live.iter().zip((0..).step_by(8)) {
            b.ins().store(MemFlagsData::trusted(), value, address, offset);
        }
        let position = b.ins().iconst(I64, i64::from(position));
        b.ins().jump(tail, &[position.into()]);
        self.go_on_in(next);
    }
}

impl Emitter for Translator<'_> {
    type Value = Value;
    type Variable = Variable;
    type Block = Block;

    fn parameters(&mut self) -> [Value; 2] {
        [0, 1].map(|index| self.builder.block_params(self.entry)[index])
    }

    fn variable(&mut self, reference: bool) -> Variable {
        let variable = self.builder.declare_var(I64);
        if reference {
            self.builder.declare_var_needs_stack_map(variable);
        }
        variable
    }

    fn get(&mut self, variable: Variable) -> Value {
        self.builder.use_var(variable)
    }

    fn set(&mut self, variable: Variable, value: Value) {
        self.builder.def_var(variable, value);
    }

    fn block(&mut self) -> Block {
        self.builder.create_block()
    }

    fn switch_to(&mut self, block: Block) {
        self.builder.switch_to_block(block);
    }

    fn jump(&mut self, target: Block) {
        self.builder.ins().jump(target, []);
    }

    fn jump_when(&mut self, value: Value, when: bool, target: Block) {
        let next = self.builder.create_block();
        let (yes, no) = if when { (target, next) } else { (next, target) };
        self.builder.ins().brif(value, yes, [], no, []);
        self.go_on_in(next);
    }

    fn constant(&mut self, value: i64) -> Value {
        self.builder.ins().iconst(I64, value)
    }

    fn binary(&mut self, op: Binary, x: Value, y: Value) -> Value {
        let ins = self.builder.ins();
        match op {
            Binary::Add => ins.iadd(x, y),
            Binary::Sub => ins.isub(x, y),
            Binary::Mul => ins.imul(x, y),
            Binary::And => ins.band(x, y),
            Binary::Xor => ins.bxor(x, y),
            Binary::Rotate => ins.rotl(x, y),
        }
    }

    fn load(&mut self, _reference: bool, base: Value, offset: i32) -> Value {
        self.builder.ins().load(I64, MemFlagsData::trusted(), base, offset)
    }

    fn store(&mut self, base: Value, offset: i32, value: Value) {
        self.builder.ins().store(MemFlagsData::trusted(), value, base, offset);
    }

    fn guard_differs(&mut self, [x, y]: [Value; 2], position: u32, live: &[Value]) {
        let equal = self.builder.ins().icmp(IntCC::Equal, x, y);
        self.exit_if(equal, position, live);
    }

    fn checked_add(&mut self, [x, y]: [Value; 2], position: u32, live: &[Value]) -> Value {
        let (sum, overflowed) = self.builder.ins().sadd_overflow(x, y);
        self.exit_if(overflowed, position, live);
        sum
    }

    fn poll(&mut self, memory: Value) {
        let raised = self.builder.ins().load(I8, MemFlagsData::trusted(), memory, POLL_FLAG);
        let next = self.branch_to_cold(raised);
        let handler = self.module.declare_func_in_func(self.handlers.poll, self.builder.func);
        self.builder.ins().call(handler, &[memory]);
        self.jump(next);
        self.go_on_in(next);
    }

    fn ret(&mut self, value: Value) {
        self.builder.ins().return_(&[value]);
    }
}
