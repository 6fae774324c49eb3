//! The ways in which a call ends without results.

use davit_ir_core::{Deopt, FuncId, SourcePos, TrapCode};

/// Why a call gave no results.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Stop {
    /// The code trapped, as compiled code would.
    #[error("trap: {}", .0.code)]
    Trap(Trap),
    /// The [fuel](crate::Interpreter::set_fuel) is used up.
    #[error("out of fuel")]
    OutOfFuel,
    /// The code took an exit, and there is no [handler](crate::Interpreter::on_exit).
    #[error("exit {} was taken, and there is no handler", .0.id.0)]
    Exit(Box<Deopt>),
    /// A call has no meaning: nothing is at its address, its arguments or results do not fit, or it breaks
    /// its promise not to collect.
    #[error("{0}")]
    BadCall(String),
}

impl Stop {
    /// The code, if this is a trap.
    pub fn trap_code(&self) -> Option<TrapCode> {
        if let Self::Trap(trap) = self { Some(trap.code) } else { None }
    }
}

/// A trap, and where it happened.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trap {
    /// The reason.
    pub code: TrapCode,
    /// The instruction that trapped, then each call that led there.
    pub backtrace: Vec<Frame>,
}

/// One entry of a backtrace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    /// The function.
    pub function: FuncId,
    /// The position of the instruction that it was running.
    pub position: SourcePos,
}

impl From<TrapCode> for Stop {
    fn from(code: TrapCode) -> Self {
        Self::Trap(Trap { code, backtrace: Vec::new() })
    }
}
