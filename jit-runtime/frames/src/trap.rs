//! Why compiled code stopped, and where.

use davit_ir_core::{FuncId, Resume, SourcePos, TrapCode};
use std::error::Error;
use std::fmt;

/// Why a call of compiled code did not return.
#[derive(Debug)]
pub enum Cause {
    /// An instruction trapped, the stack overflowed, or a host function raised this code.
    Code(TrapCode),
    /// A host function failed, or the call could not be started.
    Host(Box<dyn Error + Send + Sync>),
}

/// The error that a call of compiled code gives, and that a host function returns to end that call.
///
/// A host function makes one with `code.into()` or [`Trap::host`], and the backtrace is added as it
/// leaves. One that it passes on from a nested call keeps the backtrace that it has.
#[derive(Debug)]
pub struct Trap(Box<(Cause, Backtrace)>);

impl Trap {
    /// A trap that carries the host's own `error`.
    pub fn host(error: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Cause::Host(error.into()).into()
    }

    /// Why the code stopped.
    pub fn cause(&self) -> &Cause {
        &self.0.0
    }

    /// The cause, to keep.
    pub fn into_cause(self) -> Cause {
        self.0.0
    }

    /// The code, unless the cause is a host's error.
    pub fn code(&self) -> Option<TrapCode> {
        match self.cause() {
            Cause::Code(code) => Some(*code),
            Cause::Host(_) => None,
        }
    }

    /// The host's error, if that is the cause and it is an `E`.
    pub fn downcast_ref<E: Error + 'static>(&self) -> Option<&E> {
        match self.cause() {
            Cause::Code(_) => None,
            Cause::Host(error) => error.downcast_ref(),
        }
    }

    /// The compiled functions that were running.
    pub fn backtrace(&self) -> &Backtrace {
        &self.0.1
    }

    pub(crate) fn backtrace_mut(&mut self) -> &mut Backtrace {
        &mut self.0.1
    }
}

impl From<Cause> for Trap {
    fn from(cause: Cause) -> Self {
        Self(Box::new((cause, Backtrace::default())))
    }
}

impl From<TrapCode> for Trap {
    fn from(code: TrapCode) -> Self {
        Cause::Code(code).into()
    }
}

impl From<Box<dyn Error + Send + Sync>> for Trap {
    fn from(error: Box<dyn Error + Send + Sync>) -> Self {
        Self::host(error)
    }
}

/// The cause on one line; with `{:#}`, also the backtrace.
impl fmt::Display for Trap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.cause() {
            Cause::Code(code) => write!(f, "trap: {code}")?,
            Cause::Host(error) => write!(f, "{error}")?,
        }
        if f.alternate() && !self.backtrace().frames.is_empty() {
            write!(f, "\n{}", self.backtrace())?;
        }
        Ok(())
    }
}

impl Error for Trap {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match self.cause() {
            Cause::Code(_) => None,
            Cause::Host(error) => error.source(),
        }
    }
}

/// One compiled function in a [`Backtrace`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    /// The function's declared name.
    pub name: String,
    /// Its id among its own module's declarations.
    pub id: FuncId,
    /// The position of the instruction that trapped, or of the call in progress. The frame that
    /// overflows the stack has none.
    pub position: SourcePos,
    /// If the call in progress has a `during_call`: the frames of its snapshot, the innermost first.
    pub described: Vec<Resume>,
}

/// The compiled functions on a thread's stack, on both sides of any host functions.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Backtrace {
    /// At most [`Backtrace::LIMIT`] frames, the innermost first.
    pub frames: Vec<Frame>,
    /// Whether there were more.
    pub truncated: bool,
}

impl Backtrace {
    /// The most frames that are kept.
    pub const LIMIT: usize = 64;
}

/// One line for each frame, and one more for each that its call describes.
impl fmt::Display for Backtrace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (depth, frame) in self.frames.iter().enumerate() {
            write!(f, "{}{depth:4}: {}", if depth == 0 { "" } else { "\n" }, frame.name)?;
            if frame.position != SourcePos::NONE {
                write!(f, " at {}", frame.position.0)?;
            }
            for Resume { function, position } in &frame.described {
                write!(f, "\n        in function {function} at {position}")?;
            }
        }
        if self.truncated { f.write_str("\n      ...") } else { Ok(()) }
    }
}
