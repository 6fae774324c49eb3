//! One description of a function, from which Davit and `cranelift-jit` both build it.
//!
//! A [`Routine`] is bytecode for a register machine, as a client's would be. It takes an `i64` and a
//! pointer to its [`Memory`], and returns an `i64`. [`Routine::evaluate`] says what it means, and
//! [`Routine::translate`] drives either compiler's builder through an [`Emitter`].
//!
//! `tests/peers/jit` compiles this same folder, so it may use only `clap` and `fastrand`.

mod evaluate;
mod kinds;
mod translate;

pub use self::evaluate::{Memory, count_poll, exit_result};
pub use self::kinds::Kind;
pub use self::translate::Emitter;

/// The offset in a [`Memory`] of the byte that makes a poll call [`count_poll`].
pub const POLL_FLAG: i32 = 8 * evaluate::FLAG_WORD as i32;

/// How often a generated program of this size is run, for a time that can be measured.
pub fn rounds(size: u32) -> usize {
    (10_000_000 / size as usize).max(1)
}

/// A function. Each register is written before it is read.
#[derive(Clone, Default)]
pub struct Routine {
    /// The instructions.
    pub ops: Vec<Op>,
    /// The number of registers, all of which an exit hands over.
    pub registers: usize,
    /// This many registers, from the first on, hold references. The others hold integers.
    pub references: usize,
    /// The number of labels.
    pub labels: usize,
}

/// The number of a register.
pub type Register = usize;

/// An instruction. The position of one that exits is its index.
#[derive(Clone, Copy)]
pub enum Op {
    /// Sets the register to the operand.
    Move(Register, Operand),
    /// Combines the register with the operand.
    Update(Register, Binary, Operand),
    /// Sets the register to this word of the memory.
    Load(Register, usize),
    /// Sets this word of the memory to the register.
    Store(usize, Register),
    /// Sets the first register to this word of the object to which the second refers.
    Field(Register, Register, usize),
    /// Places the label.
    Label(usize),
    /// Goes to the label.
    Jump(usize),
    /// Goes to the label if the register has any of these bits.
    JumpIfAny(Register, i64, usize),
    /// Goes to the label if the register is zero.
    JumpIfZero(Register, usize),
    /// Exits if the register equals the input.
    GuardDiffers(Register),
    /// Adds to the register, or exits if that would overflow.
    CheckedAdd(Register, i64),
    /// A safepoint.
    Poll,
    /// Returns the register.
    Return(Register),
}

/// The source of a value.
#[derive(Clone, Copy)]
pub enum Operand {
    /// A register.
    Register(Register),
    /// A constant.
    Constant(i64),
    /// The function's integer parameter.
    Input,
}

/// A wrapping operation on two integers.
#[derive(Clone, Copy)]
pub enum Binary {
    /// The sum.
    Add,
    /// The difference.
    Sub,
    /// The product.
    Mul,
    /// Bitwise and.
    And,
    /// Bitwise exclusive or.
    Xor,
    /// Rotation to the left.
    Rotate,
}
