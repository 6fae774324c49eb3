//! Validates a function's body and builds its IR, in one pass over the bytes.
//!
//! The decoder calls one visitor method per operator. The method asks the validator first and then the
//! [`Translator`], which therefore sees only valid code and cannot fail. Wasm's operand stack becomes a
//! stack of SSA values, and its locals become the builder's variables. Nothing is optimized here.
//!
//! Every function has the instance's context as parameter 0; [`crate::layout`] says what lies around it.

/// Each row makes the operators on its left call `$method` with their immediates, if the heading lists any,
/// and then the arguments on its right.
macro_rules! operators {
    ($method:ident: $($rows:tt)*) => {
        operators! { $method(): $($rows)* }
    };
    ($method:ident $immediates:tt: $($($visit:ident)+ => $args:tt;)*) => {$($(
        operators! { @one $visit $method $immediates $args }
    )+)*};
    (@one $visit:ident $method:ident($($name:ident: $ty:ty),*) ($($arg:expr),*)) => {
        #[inline]
        pub(super) fn $visit(&mut self $(, $name: $ty)*) {
            self.$method($($name,)* $($arg),*)
        }
    };
}

mod atomics;
mod calls;
mod control;
mod memory;
mod numeric;
mod state;
mod vectors;
mod visitor;

use davit_jit_runtime::{Builder, SourcePos, Value, Variable};

pub(crate) use self::visitor::translate;
use crate::module::Translation;

/// What a thread keeps from one function to the next, so that translating allocates nothing.
#[derive(Default)]
struct Buffers {
    stack: Vec<Value>,
    locals: Vec<Variable>,
    frames: Vec<control::Frame>,
    label_variables: Vec<Variable>,
    bad_calls: Vec<calls::BadCall>,
    cases: Vec<davit_jit_runtime::Block>,
}

/// Builds the IR of valid operators. Its `visit_` methods are named after the decoder's.
struct Translator<'a> {
    module: &'a Translation<'a>,
    b: &'a mut Builder,
    work: Buffers,
    context: Value,
    /// The base of an imported or shared memory, if it was loaded since the last label or call.
    separate_base: Option<Value>,
    position: SourcePos,
    /// Whether control can reach the next operator. If not, the builder is between blocks.
    reachable: bool,
    /// How many of the open constructs began in unreachable code. They have no frames.
    dead_constructs: u32,
}

impl<'a> Translator<'a> {
    fn new(module: &'a Translation<'a>, b: &'a mut Builder, mut work: Buffers, type_index: u32) -> Self {
        let ty = &module.info.types[type_index as usize];
        work.stack.clear();
        work.locals.clear();
        work.label_variables.clear();
        work.frames.push(control::Frame::body(type_index));
        for (index, param) in ty.params().iter().enumerate() {
            let local = b.variable(param.ir());
            b.set(local, b.param(index + 1));
            work.locals.push(local);
        }
        Self {
            module,
            context: b.param(0),
            b,
            work,
            separate_base: None,
            position: SourcePos::NONE,
            reachable: true,
            dead_constructs: 0,
        }
    }

    #[inline]
    fn set_position(&mut self, position: SourcePos) {
        self.position = position;
        self.b.set_position(position);
    }

    #[inline]
    fn push(&mut self, value: Value) {
        self.work.stack.push(value);
    }

    #[inline]
    fn pop(&mut self) -> Value {
        self.work.stack.pop().expect("valid code has its operands")
    }

    /// Pops `N` operands, and gives them in the order in which they were pushed.
    #[inline]
    fn operands<const N: usize>(&mut self) -> [Value; N] {
        let operands = *self.work.stack.last_chunk().expect("valid code has its operands");
        self.work.stack.truncate(self.work.stack.len() - N);
        operands
    }

    /// Replaces `N` operands with the value that `build` makes of them.
    #[inline]
    fn apply<const N: usize>(&mut self, build: impl FnOnce(&mut Builder, [Value; N]) -> Value) {
        let operands = self.operands();
        let result = build(self.b, operands);
        self.push(result);
    }
}
