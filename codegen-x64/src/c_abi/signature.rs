//! Assigns a C function's parameters to registers and the stack, as an IR signature.
//!
//! C gives an argument either all the registers that it needs or none, and a later, smaller argument may
//! still get one. The IR hands out registers until they are gone. So the IR signature lists the pieces in
//! registers first, then fillers for any general registers that are left, and then the words of the stack.
//! XMM registers need no fillers: an aggregate goes on the stack as integers, and a float only when they
//! are all taken.

use super::CError;
use super::pieces::Piece;
use super::types::{CType, Kind};
use davit_ir_core::{CallConv, Signature, Type};
use davit_ir_ssa::limits::SIGNATURE_VALUES;

/// How many general and XMM registers pass arguments.
const REGISTERS: [usize; 2] = [6, 8];

/// The prototype of a C function, or of one call of a variadic function.
#[derive(Clone, Debug)]
pub struct CSignature {
    pub(super) params: Vec<CType>,
    pub(super) result: Option<CType>,
    /// What each parameter of `signature` carries.
    pub(super) cargo: Vec<Cargo>,
    /// The results of `signature`; `None` if the result is in memory.
    pub(super) returned: Option<Vec<Piece>>,
    signature: Signature,
}

/// What a parameter of the IR signature carries.
#[derive(Clone, Copy, Debug)]
pub(super) enum Cargo {
    /// The address for a result in memory.
    ResultAddress,
    /// A piece of the C parameter with this number.
    Piece(usize, Piece),
    /// Nothing: it uses up a register, or aligns the stack.
    Filler,
}

impl CSignature {
    /// A function from `params` to `result`, which is `None` for `void`.
    pub fn new(params: &[CType], result: Option<&CType>) -> Result<Self, CError> {
        Self::classify(params.to_vec(), None, result)
    }

    /// A call of a function whose prototype is `fixed, ...` with the further arguments `extra`. Give their
    /// own types: calls make the default promotions.
    pub fn variadic(fixed: &[CType], extra: &[CType], result: Option<&CType>) -> Result<Self, CError> {
        Self::classify([fixed, extra].concat(), Some(fixed.len()), result)
    }

    /// The IR signature, with which the function must be declared.
    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    /// `ellipsis` is the number of parameters before the `...`, if there is one.
    fn classify(params: Vec<CType>, ellipsis: Option<usize>, result: Option<&CType>) -> Result<Self, CError> {
        if params.iter().chain(result).any(|ty| ty.kind == Kind::Array) {
            return Err(CError::BareArray);
        }
        let returned = result.map_or(Some(Vec::new()), |ty| Piece::in_registers(ty, false));
        let mut places = Places { free: REGISTERS, ..Places::default() };
        if returned.is_none() {
            places.registers.push(Cargo::ResultAddress);
            places.free[0] -= 1;
        }
        for (index, ty) in params.iter().enumerate() {
            places.assign(index, ty, ellipsis.is_some_and(|fixed| index >= fixed))?;
        }
        let cargo = places.in_order()?;
        let results = match &returned {
            Some(pieces) => pieces.iter().map(|piece| piece.ty()).collect(),
            None => vec![Type::Ptr],
        };
        let signature = Signature {
            variadic: ellipsis.is_some(),
            ..Signature::new(cargo.iter().map(|cargo| cargo.ty()), results).with_conv(CallConv::C)
        };
        Ok(Self { params, result: result.cloned(), cargo, returned, signature })
    }
}

impl Cargo {
    fn ty(self) -> Type {
        match self {
            Self::ResultAddress => Type::Ptr,
            Self::Piece(_, piece) => piece.ty(),
            Self::Filler => Type::I64,
        }
    }
}

/// The parameters that have been assigned so far.
#[derive(Default)]
struct Places {
    registers: Vec<Cargo>,
    /// How many general and XMM registers are left.
    free: [usize; 2],
    stack: Vec<Cargo>,
    stack_bytes: u32,
}

impl Places {
    fn assign(&mut self, index: usize, ty: &CType, promotes: bool) -> Result<(), CError> {
        let pieces = Piece::in_registers(ty, promotes).unwrap_or_default();
        let general = pieces.iter().filter(|piece| is_general(piece.ty())).count();
        let cargo = |piece| Cargo::Piece(index, piece);
        if !pieces.is_empty() && general <= self.free[0] && pieces.len() - general <= self.free[1] {
            self.free = [self.free[0] - general, self.free[1] - (pieces.len() - general)];
            self.registers.extend(pieces.into_iter().map(cargo));
            return Ok(());
        }
        let start = self.stack_bytes.next_multiple_of(ty.align());
        let end = start + ty.size().next_multiple_of(8);
        if end as usize > 8 * SIGNATURE_VALUES {
            return Err(CError::TooManyWords);
        }
        self.stack.extend((self.stack_bytes..start).step_by(8).map(|_| Cargo::Filler));
        match ty.kind {
            Kind::Scalar { .. } => self.stack.extend(pieces.into_iter().map(cargo)),
            Kind::Array | Kind::Record => self.stack.extend(Piece::words(ty.size()).map(cargo)),
        }
        self.stack_bytes = end;
        Ok(())
    }

    fn in_order(self) -> Result<Vec<Cargo>, CError> {
        let fillers = if self.stack.iter().any(|cargo| is_general(cargo.ty())) { self.free[0] } else { 0 };
        let cargo = [self.registers, vec![Cargo::Filler; fillers], self.stack].concat();
        if cargo.len() <= SIGNATURE_VALUES { Ok(cargo) } else { Err(CError::TooManyWords) }
    }
}

fn is_general(ty: Type) -> bool {
    ty.is_int() || ty == Type::Ptr
}
