//! What the callback of a custom instruction is given: the places of its operands, and an assembler.

use davit_ir_core::TrapCode;

use dynasmrt::x64::X64Relocation;
use dynasmrt::{DynasmApi, VecAssembler, dynasm};
use std::ops::{Deref, DerefMut};

/// Where an input is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found {
    /// In the register of this hardware number, as dynasm's `Rq` and `Rx` take it.
    Register(u8),
    /// At this offset from `rsp`.
    Stack(i32),
    /// It is a constant with these bits, extended with zeros.
    Constant(u128),
}

/// What the runtime must know of a place in the code.
#[derive(Clone, Copy)]
pub(crate) enum Event {
    Trap(TrapCode),
    /// A call ends here.
    Call,
}

/// The code of one use of an instruction. Pass it to `dynasm!`; labels are its own.
///
/// The methods panic if they are asked for an operand that the instruction does not have.
pub struct Emission {
    pub(crate) asm: VecAssembler<X64Relocation>,
    pub(crate) inputs: Vec<Found>,
    pub(crate) temps: Vec<u8>,
    pub(crate) outputs: Vec<Option<u8>>,
    /// Each with its offset.
    pub(crate) events: Vec<(usize, Event)>,
}

impl Emission {
    /// Where input number `index` is.
    pub fn find(&self, index: usize) -> Found {
        self.inputs[index]
    }

    /// The register of input number `index`, whose constraint must ask for one.
    pub fn input(&self, index: usize) -> u8 {
        match self.inputs[index] {
            Found::Register(number) => number,
            found => panic!("input {index} is in no register, but {found:?}; use `find`"),
        }
    }

    /// The register of temporary number `index`.
    pub fn temp(&self, index: usize) -> u8 {
        self.temps[index]
    }

    /// The register of output number `index`; for a pair, that of the low half.
    pub fn output(&self, index: usize) -> u8 {
        self.outputs[index].unwrap_or_else(|| panic!("output {index} has no register"))
    }

    /// Makes a fault in the next machine instruction the trap `code`.
    pub fn may_trap(&mut self, code: TrapCode) {
        self.events.push((self.asm.offset().0, Event::Trap(code)));
    }

    /// Calls the address in the general register of this `number`, with the stack map and snapshot of the IR's
    /// call. The instruction must say that it [calls](super::Instruction::calls).
    #[allow(clippy::useless_conversion, reason = "`dynasm!` converts every register number")]
    pub fn call(&mut self, number: u8) {
        dynasm!(self.asm; .arch x64; call Rq(number));
        self.events.push((self.asm.offset().0, Event::Call));
    }
}

impl Deref for Emission {
    type Target = VecAssembler<X64Relocation>;

    fn deref(&self) -> &Self::Target {
        &self.asm
    }
}

impl DerefMut for Emission {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.asm
    }
}
