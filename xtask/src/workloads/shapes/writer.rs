//! The fragments from which the Wasm shapes are made, and the module around them.
//!
//! Every function of a shape takes and returns an `i64`, and all its locals are `i64`s. Updates are
//! invertible, so that a wrong value is not lost on its way to the checksum.

use std::ops::Range;

use fastrand::Rng;
use wasm_encoder::BlockType::Empty;
use wasm_encoder::ValType::{I32, I64};
use wasm_encoder::*;

/// The index of a shape's first function, which follows the one import.
pub const FIRST: u32 = 1;
/// The index of the mutable global, which starts as zero.
pub const STATE: u32 = 0;
/// How often `main` calls the shape, so that its branches go both ways.
const MAIN_ROUNDS: i64 = 32;

/// Writes a module one function after another.
pub struct Writer {
    /// Seeded, so that a shape is always the same.
    pub rng: Rng,
    body: Vec<u8>,
    functions: CodeSection,
}

impl Writer {
    /// A writer in its first function.
    pub fn new() -> Self {
        Self { rng: Rng::with_seed(1), body: Vec::new(), functions: CodeSection::new() }
    }

    /// Appends instructions to the current function.
    pub fn code(&mut self) -> InstructionSink<'_> {
        InstructionSink::new(&mut self.body)
    }

    /// Ends the current function, which has this many locals besides its parameter.
    pub fn end_function(&mut self, locals: u32) {
        let mut function = Function::new([(locals, I64)]);
        function.raw(self.body.drain(..)).instructions().end();
        self.functions.function(&function);
    }

    /// A whole function, which runs `body` on the locals `1..=count` and returns their checksum.
    /// The local after those is a spare one.
    pub fn function_over(&mut self, count: u32, body: impl FnOnce(&mut Self, &Range<u32>)) {
        let locals = 1..count + 1;
        self.initialize(locals.clone());
        body(self, &locals);
        self.checksum(locals);
        self.end_function(count + 1);
    }

    /// Gives each of `locals` its own value, derived from the parameter.
    pub fn initialize(&mut self, locals: Range<u32>) {
        self.code().local_get(0);
        for local in locals {
            self.scramble().local_tee(local);
        }
        self.code().local_set(0);
    }

    /// Pushes a mixture of the parameter and `locals`.
    pub fn checksum(&mut self, locals: impl Iterator<Item = u32>) {
        self.code().local_get(0);
        for local in locals {
            self.code().i64_const(31).i64_mul().local_get(local).i64_xor();
        }
    }

    /// Mixes the bits of the top of the stack.
    pub fn scramble(&mut self) -> InstructionSink<'_> {
        let (factor, turn) = (self.odd(), self.rng.i64(1..64));
        self.code().i64_const(factor).i64_mul().i64_const(turn).i64_rotl();
        self.code()
    }

    /// Pushes a condition that holds half the time.
    pub fn coin(&mut self, local: u32) -> InstructionSink<'_> {
        let bit = self.rng.i64(0..64);
        self.code().local_get(local).i64_const(bit).i64_shr_u().i64_const(1).i64_and().i64_eqz();
        self.code()
    }

    /// Pushes the `index`th of `count` conditions, of which there is a fair chance that none holds.
    pub fn rarely(&mut self, local: u32, index: u32, count: u32) -> InstructionSink<'_> {
        let mask = (4 << count.ilog2()) - 1;
        self.code().local_get(local).i64_const(mask).i64_and().i64_const(index.into()).i64_eq();
        self.code()
    }

    /// Increments `local`, and pushes whether it is still below `limit`.
    pub fn count_up(&mut self, local: u32, limit: i64) -> InstructionSink<'_> {
        self.code().local_get(local).i64_const(1).i64_add().local_tee(local).i64_const(limit).i64_lt_u();
        self.code()
    }

    /// One of `locals`.
    pub fn any(&mut self, locals: &Range<u32>) -> u32 {
        self.rng.u32(locals.clone())
    }

    /// One of `locals`, of which there are at least two, but not `taken`.
    pub fn other(&mut self, locals: &Range<u32>, taken: u32) -> u32 {
        let local = self.rng.u32(locals.start..locals.end - 1);
        local + u32::from(local >= taken)
    }

    /// A statement that updates one of `locals` from another. Returns the former.
    pub fn step(&mut self, locals: &Range<u32>) -> u32 {
        let target = self.any(locals);
        self.update(target, locals);
        target
    }

    /// A statement that updates `target` from another of `locals`.
    pub fn update(&mut self, target: u32, locals: &Range<u32>) {
        let (source, odd, turn) = (self.other(locals, target), self.odd(), self.rng.i64(1..64));
        let (first, second) = (self.rng.u8(..3), self.rng.u8(..3));
        let mut code = self.code();
        code.local_get(target).local_get(source);
        match first {
            0 => code.i64_add(),
            1 => code.i64_sub(),
            _ => code.i64_xor(),
        };
        match second {
            0 => code.i64_const(odd).i64_mul(),
            1 => code.i64_const(odd).i64_add(),
            _ => code.i64_const(turn).i64_rotl(),
        };
        code.local_set(target);
    }

    fn odd(&mut self) -> i64 {
        self.rng.i64(65..8192) | 1
    }

    /// The module. Its `main` feeds a seed through the first function a few times and returns the
    /// result. Its `_start` does so `rounds` times, and prints the result in hexadecimal.
    pub fn finish(mut self, rounds: usize) -> Vec<u8> {
        let count = self.functions.len();
        let (main, start) = (FIRST + count, FIRST + count + 1);
        self.feed(MAIN_ROUNDS).local_get(0);
        self.end_function(2);
        self.feed(rounds as i64);
        self.print();
        self.end_function(2);

        let mut types = TypeSection::new();
        types.ty().function([I64], [I64]);
        types.ty().function([], [I64]);
        types.ty().function([], []);
        types.ty().function([I32; 4], [I32]);
        let mut imports = ImportSection::new();
        imports.import("wasi_snapshot_preview1", "fd_write", EntityType::Function(3));
        let mut functions = FunctionSection::new();
        for ty in (0..count).map(|_| 0).chain([1, 2]) {
            functions.function(ty);
        }
        let mut memories = MemorySection::new();
        let (maximum, page_size_log2) = (None, None);
        memories.memory(MemoryType { minimum: 1, maximum, memory64: false, shared: false, page_size_log2 });
        let mut globals = GlobalSection::new();
        globals.global(GlobalType { val_type: I64, mutable: true, shared: false }, &ConstExpr::i64_const(0));
        let mut exports = ExportSection::new();
        exports.export("main", ExportKind::Func, main).export("_start", ExportKind::Func, start);
        exports.export("memory", ExportKind::Memory, 0).export("state", ExportKind::Global, STATE);

        let mut module = Module::new();
        module.section(&types).section(&imports).section(&functions).section(&memories);
        module.section(&globals).section(&exports).section(&self.functions);
        module.finish()
    }

    /// Leaves in local 0 what `rounds` calls of the first function make of a seed.
    fn feed(&mut self, rounds: i64) -> InstructionSink<'_> {
        self.code().global_get(STATE).i64_const(0x243f_6a88_85a3_08d3).i64_xor().local_set(0).loop_(Empty);
        self.code().local_get(0).call(FIRST).local_get(0).i64_const(17).i64_rotl().i64_add().local_set(0);
        self.count_up(1, rounds).br_if(0).end();
        self.code()
    }

    /// Writes local 0 as a line of standard output: the text at address 0, and its description at 24.
    fn print(&mut self) {
        let mut code = self.code();
        for index in 0..16 {
            code.i32_const(index).local_get(0).i64_const(60 - 4 * i64::from(index)).i64_shr_u();
            code.i64_const(15).i64_and().local_tee(1).i64_const(b'0'.into()).i64_const(i64::from(b'a') - 10);
            code.local_get(1).i64_const(10).i64_lt_u().select().i64_add().i64_store8(at(0));
        }
        code.i32_const(16).i64_const(b'\n'.into()).i64_store8(at(0));
        code.i32_const(24).i64_const(17 << 32).i64_store(at(0));
        code.i32_const(1).i32_const(24).i32_const(1).i32_const(32).call(0).drop();
    }
}

/// An access at `offset` from its address.
pub fn at(offset: u64) -> MemArg {
    MemArg { offset, align: 0, target: MemArgTarget::Memory(0), ordering: None }
}
