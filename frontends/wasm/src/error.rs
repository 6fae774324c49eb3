//! Errors and traps, and how they cross compiled code.

use std::fmt;

use davit_jit_runtime::{self as jit, Backtrace, Cause, SourcePos, TrapCode};

/// Why a module could not be compiled or instantiated, or why a call did not return.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The bytes are not a valid module.
    #[error("invalid module: {message} (at offset {offset:#x})")]
    Invalid {
        /// The rule that is broken.
        message: String,
        /// Where in the module.
        offset: u64,
    },
    /// The back end could not make an engine or compile a valid module.
    #[error(transparent)]
    Jit(jit::Error),
    /// An import is missing, or is not of the type that the module wants.
    #[error("cannot import `{module}` `{name}`: {reason}")]
    Link {
        /// The first part of the import's name.
        module: String,
        /// The second part.
        name: String,
        /// What is wrong.
        reason: String,
    },
    /// This could not be allocated.
    #[error("cannot allocate {0}")]
    Resources(String),
    /// The host asked for something that does not exist, or gave values of the wrong types.
    #[error("{0}")]
    Usage(String),
    /// The code trapped.
    #[error(transparent)]
    Trap(Trap),
    /// The program ended itself with this status.
    #[error("the program exited with status {0}")]
    Exit(u32),
    /// A host function's own error.
    #[error(transparent)]
    Host(Box<dyn std::error::Error + Send + Sync>),
}

impl From<wasmparser::Error> for Error {
    fn from(error: wasmparser::Error) -> Self {
        Self::Invalid { message: error.message().into(), offset: error.offset() }
    }
}

impl From<jit::Error> for Error {
    fn from(error: jit::Error) -> Self {
        if let jit::Error::Source { function, error } = &error
            && let Some(error) = error.downcast_ref::<wasmparser::Error>()
        {
            let message = format!("in function `{function}`: {}", error.message());
            return Self::Invalid { message, offset: error.offset() };
        }
        Self::Jit(error)
    }
}

impl From<jit::Trap> for Error {
    fn from(trap: jit::Trap) -> Self {
        let backtrace = trap.backtrace().clone();
        match trap.into_cause() {
            Cause::Code(code) => Self::Trap(Trap { kind: TrapKind::of(code), backtrace }),
            Cause::Host(error) => error.downcast().map_or_else(Self::Host, |ours| *ours),
        }
    }
}

impl From<TrapKind> for Error {
    fn from(kind: TrapKind) -> Self {
        Self::Trap(Trap { kind, backtrace: Backtrace::default() })
    }
}

/// What stopped Wasm code, and where.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trap {
    /// What went wrong.
    pub kind: TrapKind,
    /// The Wasm functions that were running. A position is a byte offset in the function's module.
    pub backtrace: Backtrace,
}

/// The kind, and then a line for each frame.
impl fmt::Display for Trap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "trap: {}", self.kind)?;
        for (depth, frame) in self.backtrace.frames.iter().enumerate() {
            write!(f, "\n{depth:4}: {}", frame.name)?;
            if frame.position != SourcePos::NONE {
                write!(f, " at {:#x}", frame.position.0)?;
            }
        }
        if self.backtrace.truncated { f.write_str("\n      ...") } else { Ok(()) }
    }
}

impl std::error::Error for Trap {}

impl std::error::Error for TrapKind {}

macro_rules! trap_kinds {
    ($($name:ident $code:expr, $message:literal $doc:literal;)*) => {
        /// The ways in which Wasm code traps. Each is displayed in the words of the specification's tests.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum TrapKind { $(#[doc = $doc] $name),* }

        impl TrapKind {
            /// The back end's code for this kind.
            pub(crate) const fn code(self) -> TrapCode {
                match self { $(Self::$name => $code),* }
            }

            fn of(code: TrapCode) -> Self {
                let found = [$(Self::$name),*].into_iter().find(|kind| kind.code() == code);
                found.expect("translated code has only these traps")
            }
        }

        impl fmt::Display for TrapKind {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self { $(Self::$name => $message),* })
            }
        }
    };
}

trap_kinds! {
    Unreachable          TrapCode::UNREACHABLE,      "unreachable" "An `unreachable` instruction ran.";
    StackOverflow        TrapCode::STACK_OVERFLOW,   "call stack exhausted" "The thread's stack is used up.";
    MemoryOutOfBounds    TrapCode::MEMORY_FAULT,     "out of bounds memory access" "An access past the end of a memory or a data segment.";
    DivisionByZero       TrapCode::DIVISION_BY_ZERO, "integer divide by zero" "A division or remainder by zero.";
    IntegerOverflow      TrapCode::INTEGER_OVERFLOW, "integer overflow" "A quotient or a converted float does not fit its type.";
    BadConversion        TrapCode::BAD_CONVERSION,   "invalid conversion to integer" "A NaN was converted to an integer.";
    TableOutOfBounds     TrapCode::user(0),          "out of bounds table access" "An access past the end of a table or an element segment.";
    UndefinedElement     TrapCode::user(1),          "undefined element" "An indirect call past the end of its table.";
    UninitializedElement TrapCode::user(2),          "uninitialized element" "An indirect call of null.";
    SignatureMismatch    TrapCode::user(3),          "indirect call type mismatch" "An indirect call of a function of another type.";
    UnalignedAtomic      TrapCode::user(4),          "unaligned atomic" "An atomic access at an address that is not a multiple of its size.";
    UnsharedWait         TrapCode::user(5),          "expected shared memory" "A wait on a memory that is not shared.";
}
