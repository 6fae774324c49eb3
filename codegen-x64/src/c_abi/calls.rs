//! Builds both sides of a C call.

use super::signature::Cargo;
use super::types::{CType, Kind};
use super::{CError, CSignature};
use davit_ir_core::{FuncId, SigId, Signature, Type, Value};
use davit_ir_ssa::{Builder, Results};

/// The alignment of the stack at a call.
const STACK_ALIGN: u32 = 16;

impl CSignature {
    /// Calls a declared function with a value of [`CType::ir`] for each parameter, and gives the result.
    /// An aggregate result is in a stack slot that belongs to this call site.
    pub fn call(&self, b: &mut Builder, callee: FuncId, args: &[Value]) -> Result<Option<Value>, CError> {
        self.check_function(b, callee)?;
        self.call_with(b, args, None, |b, args| b.call(callee, args))
    }

    /// Like [`CSignature::call`], for the pointer `callee`. `sig` is [`CSignature::signature`] as declared.
    pub fn call_indirect(
        &self,
        b: &mut Builder,
        sig: SigId,
        callee: Value,
        args: &[Value],
    ) -> Result<Option<Value>, CError> {
        self.check_signature(b.func().decls.get_signature(sig))?;
        self.call_with(b, args, None, |b, args| b.call_indirect(sig, callee, args))
    }

    /// Like [`CSignature::call`], where `call` makes the IR call, of any kind, from the IR arguments.
    ///
    /// An aggregate result goes to `into` if that is given. As in C, it must be aligned for the type and
    /// must not overlap anything else that the callee can reach.
    pub fn call_with(
        &self,
        b: &mut Builder,
        args: &[Value],
        into: Option<Value>,
        call: impl FnOnce(&mut Builder, &[Value]) -> Results,
    ) -> Result<Option<Value>, CError> {
        check_values(b, "arguments", args, self.params.iter().map(CType::ir))?;
        if let Some(into) = into {
            let aggregate = self.result.iter().filter(|ty| ty.kind == Kind::Record);
            check_values(b, "address for an aggregate result", &[into], aggregate.map(CType::ir))?;
        }
        if let Some(ty) = self.params.iter().find(|ty| ty.align() > STACK_ALIGN) {
            return Err(CError::OverAligned(ty.align()));
        }
        let home = into.or_else(|| new_home(b, self.result.as_ref()?));
        let flat = self.cargo.iter().map(|&cargo| match cargo {
            Cargo::ResultAddress => home.expect("only an aggregate is returned in memory"),
            Cargo::Piece(index, piece) => piece.take(b, args[index]),
            Cargo::Filler => b.iconst(Type::I64, 0),
        });
        let flat: Vec<_> = flat.collect();
        let results = call(b, &flat);
        let pieces = self.returned.iter().flatten().zip(results);
        Ok(pieces.fold(home, |_, (piece, value)| Some(piece.put(b, value, home))))
    }

    /// Gives the C parameters of the function that `b` has just begun. An aggregate is a copy in a stack
    /// slot, which the function may change.
    pub fn receive(&self, b: &mut Builder) -> Result<Vec<Value>, CError> {
        self.check_function(b, b.func().id)?;
        let mut params: Vec<_> = self.params.iter().map(|ty| new_home(b, ty)).collect();
        for (number, &cargo) in self.cargo.iter().enumerate() {
            if let Cargo::Piece(index, piece) = cargo {
                params[index] = Some(piece.put(b, b.param(number), params[index]));
            }
        }
        Ok(params.into_iter().flatten().collect())
    }

    /// Ends the block by returning `result`, which is `None` for `void`.
    pub fn ret(&self, b: &mut Builder, result: Option<Value>) -> Result<(), CError> {
        self.check_function(b, b.func().id)?;
        check_values(b, "result", result.as_slice(), self.result.iter().map(CType::ir))?;
        let values = match (result.zip(self.result.as_ref()), &self.returned) {
            (None, _) => Vec::new(),
            (Some((value, _)), Some(pieces)) => pieces.iter().map(|piece| piece.take(b, value)).collect(),
            (Some((value, ty)), None) => {
                let (address, bytes) = (b.param(0), b.iconst(Type::I64, ty.size().into()));
                b.mem_copy(address, value, bytes);
                vec![address]
            }
        };
        b.ret(&values);
        Ok(())
    }

    fn check_function(&self, b: &Builder, id: FuncId) -> Result<(), CError> {
        let decls = &b.func().decls;
        self.check_signature(decls.functions.get(id).and_then(|decl| decls.get_signature(decl.sig)))
    }

    fn check_signature(&self, declared: Option<&Signature>) -> Result<(), CError> {
        if declared == Some(self.signature()) { Ok(()) } else { Err(CError::OtherSignature) }
    }
}

/// A stack slot for a `ty`, if that is an aggregate.
fn new_home(b: &mut Builder, ty: &CType) -> Option<Value> {
    (ty.kind == Kind::Record).then(|| b.stack_slot(ty.size(), ty.align()))
}

fn check_values(
    b: &Builder,
    what: &'static str,
    values: &[Value],
    wanted: impl Iterator<Item = Type> + Clone,
) -> Result<(), CError> {
    let found = values.iter().map(|&value| b.type_of(value));
    if found.clone().eq(wanted.clone()) {
        return Ok(());
    }
    Err(CError::Values { what, wanted: wanted.collect(), found: found.collect() })
}
