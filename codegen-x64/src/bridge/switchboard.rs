//! Generates the jump that stands for a function which can be replaced.
//!
//! It reads its target from a word outside the code, so replacing that is one store and needs no patch.
//! It touches no stack and only the register that is free at every entry, so it suits any convention.

use crate::encode::{Assembler, Cond, Form, Rm};
use crate::registers::PROBE;
use crate::{Code, Cpu, Reloc, RelocKind, Symbol};
use davit_ir_core::FuncId;
use davit_ir_lir::PReg;

/// What a keyed jump compares: the low bytes of a register.
#[derive(Clone, Copy, Debug)]
pub struct Key {
    /// The register of a parameter.
    pub reg: PReg,
    /// Its size.
    pub bytes: u8,
    /// The function to go to when it differs.
    pub miss: FuncId,
}

/// A jump to the address in the word at `word`. With a `key`, that word instead points to two: the address,
/// and what the key must equal.
pub fn switchboard(cpu: Cpu, word: usize, key: Option<Key>) -> Code {
    let (mut asm, mut code) = (Assembler::new(cpu), Code { align: 16, ..Code::default() });
    asm.constant(PROBE, word as u64);
    let missed = asm.label();
    if let Some(Key { reg, bytes, .. }) = key {
        asm.binary(Form::Mov, 8, PROBE, Rm::at(PROBE, 0));
        asm.binary(Form::Cmp, bytes, reg, Rm::at(PROBE, 8));
        asm.jump(Cond::Ne, missed);
    }
    asm.unary(Form::JmpRm, 8, Rm::at(PROBE, 0));
    if key.is_some() {
        asm.bind(missed);
        asm.jump_out();
    }
    asm.finish(&mut code.bytes);
    code.text_len = code.bytes.len() as u32;
    let last = |key: Key| Reloc {
        offset: code.text_len - 4,
        kind: RelocKind::Call,
        symbol: Symbol::Function(key.miss),
    };
    code.relocs.extend(key.map(last));
    code
}
