//! Reads a body, and hands each operator to the validator and then to the translator.

use std::cell::Cell;

use davit_jit_runtime::{Builder, SourceError, SourcePos};
use wasmparser::{
    BinaryReader, FrameKind, FrameStack, FuncToValidate, FuncValidator, FuncValidatorAllocations,
    ValidatorResources, VisitOperator, VisitSimdOperator,
};

use super::{Buffers, Translator};
use crate::module::Translation;
use crate::types::ValType;

/// An operator of two bytes can move a thousand values, so sizes are checked after this many bytes of code.
const BYTES_BETWEEN_CHECKS: usize = 1024;
/// The most operands on the stack. That is more than the largest valid body can push one at a time.
const MAX_OPERANDS: usize = 1 << 23;

thread_local! {
    static SPARE: Cell<(Buffers, FuncValidatorAllocations)> = Cell::default();
}

/// Builds the function whose body `reader` holds, unless it is invalid or too large.
pub(crate) fn translate(
    module: &Translation,
    function: FuncToValidate<&ValidatorResources>,
    mut reader: BinaryReader,
    builder: &mut Builder,
) -> Result<(), SourceError> {
    let (buffers, allocations) = SPARE.take();
    let ty = function.ty;
    let mut visitor = Visitor {
        validator: function.into_validator(allocations),
        translator: Translator::new(module, builder, buffers, ty),
        offset: reader.original_position(),
        innermost: Some(FrameKind::Block),
    };
    visitor.read_locals(&mut reader)?;
    while !reader.eof() {
        let pause = reader.current_position() + reader.bytes_remaining().min(BYTES_BETWEEN_CHECKS);
        while reader.current_position() < pause {
            visitor.offset = reader.original_position();
            visitor.translator.set_position(SourcePos(visitor.offset as u32));
            reader.visit_operator(&mut visitor)??;
        }
        visitor.check_size()?;
    }
    reader.finish_expression(&visitor)?;
    visitor.translator.report_bad_calls();
    SPARE.set((visitor.translator.work, visitor.validator.into_allocations()));
    Ok(())
}

/// Hands each operator to the validator and then to the translator.
struct Visitor<'a> {
    validator: FuncValidator<&'a ValidatorResources>,
    translator: Translator<'a>,
    offset: u64,
    /// The validator's innermost construct, which the decoder asks for before every operator.
    innermost: Option<FrameKind>,
}

impl Visitor<'_> {
    fn check_size(&self) -> Result<(), SourceError> {
        // Unreachable code fills only the validator's stack, and an `if` copies operands only on ours.
        if self.translator.work.stack.len().max(self.validator.operand_stack_height() as usize) > MAX_OPERANDS
        {
            return Err(format!("it has more than {MAX_OPERANDS} operands at a time").into());
        }
        Ok(self.translator.b.check_size()?)
    }

    fn read_locals(&mut self, reader: &mut BinaryReader) -> wasmparser::Result<()> {
        for _ in 0..reader.read_var_u32()? {
            let (offset, count, ty) = (reader.original_position(), reader.read()?, reader.read()?);
            self.validator.define_locals(offset, count, ty)?;
            let (Translator { b, work, .. }, ty) = (&mut self.translator, ValType::decoded(ty).ir());
            work.locals.extend((0..count).map(|_| b.variable(ty)));
        }
        Ok(())
    }
}

impl FrameStack for Visitor<'_> {
    #[inline]
    fn current_frame(&self) -> Option<FrameKind> {
        self.innermost
    }
}

/// Calls the translator for the operators of the proposals that the decoder enables.
/// The validator refuses all others.
#[rustfmt::skip]
macro_rules! if_supported {
    (mvp $then:expr) => { $then };
    (sign_extension $then:expr) => { $then };
    (saturating_float_to_int $then:expr) => { $then };
    (bulk_memory $then:expr) => { $then };
    (reference_types $then:expr) => { $then };
    (simd $then:expr) => { $then };
    (tail_call $then:expr) => { $then };
    (threads $then:expr) => { $then };
    (wide_arithmetic $then:expr) => { $then };
    ($proposal:ident $then:expr) => {
        unreachable!(concat!("the validator admitted an operator of ", stringify!($proposal)))
    };
}

/// Whether an operator opens or closes a construct, and so matters even in unreachable code.
macro_rules! nests {
    ($op:ident) => {
        const { matches!(stringify!($op).as_bytes(), b"Block" | b"Loop" | b"If" | b"Else" | b"End") }
    };
}

/// Defines the visitor's methods, which reach the validator's through its method `$validator`.
macro_rules! visit {
    ($validator:ident $(@$proposal:ident $op:ident $({ $($arg:ident: $ty:ty),* })? => $visit:ident $arity:tt)*) => {$(
        #[inline]
        fn $visit(&mut self $($(, $arg: $ty)*)?) -> Self::Output {
            self.validator.$validator(self.offset).$visit($($($arg.clone()),*)?)?;
            if nests!($op) {
                self.innermost = self.validator.get_control_frame(0).map(|frame| frame.kind);
            }
            if nests!($op) || self.translator.reachable {
                if_supported!($proposal self.translator.$visit($($($arg),*)?));
            }
            Ok(())
        }
    )*};
}

macro_rules! visit_scalar {
    ($($operators:tt)*) => { visit!(visitor $($operators)*); };
}

macro_rules! visit_simd {
    ($($operators:tt)*) => { visit!(simd_visitor $($operators)*); };
}

impl<'a> VisitOperator<'a> for Visitor<'_> {
    type Output = wasmparser::Result<()>;

    /// The decoder reaches these methods through a table, so none of their code is in the main loop.
    fn simd_visitor(&mut self) -> Option<&mut dyn VisitSimdOperator<'a, Output = Self::Output>> {
        Some(self)
    }

    wasmparser::for_each_visit_operator!(visit_scalar);
}

impl VisitSimdOperator<'_> for Visitor<'_> {
    wasmparser::for_each_visit_simd_operator!(visit_simd);
}
