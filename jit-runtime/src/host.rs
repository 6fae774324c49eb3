//! Makes Rust closures callable from compiled code.

use crate::link::{self, Bindings};
use crate::{Error, Func, Jit, Scalars, Trap, stubs, typed};
use davit_frames::HostFunction;
use davit_ir_core::{CallConv, Signature, Type};
use std::cell::Cell;
use std::sync::Arc;

impl Jit {
    /// Makes `function` callable from compiled code with `signature`, in any convention.
    ///
    /// It is given one word for each parameter or each result, whichever are more, and two for a
    /// `v128`. It finds the arguments there, extended with zeros, and leaves its results there. If it fails or
    /// panics, the compiled frames are abandoned, and the trap or panic goes on from the call that entered
    /// them. It may call compiled code in turn. The words are not roots: see [`Jit::managed_host_function`].
    ///
    /// # Safety
    ///
    /// The results must be fit for whatever its callers do with them, and it must use no more stack than
    /// [`host_headroom`](crate::Options::host_headroom) unless it knows that there is more.
    pub unsafe fn host_function(
        &self,
        name: &str,
        signature: Signature,
        function: impl Fn(&mut [u64]) -> Result<(), Trap> + Send + Sync + 'static,
    ) -> Result<Func, Error> {
        self.install_host(name, signature, 0, function)
    }

    /// Like [`Jit::host_function`], with the signature taken from the closure's types.
    ///
    /// # Safety
    ///
    /// As for [`Jit::host_function`].
    pub unsafe fn typed_host_function<P: Scalars, R: Scalars>(
        &self,
        name: &str,
        conv: CallConv,
        function: impl Fn(P) -> Result<R, Trap> + Send + Sync + 'static,
    ) -> Result<Func, Error> {
        let untyped = move |words: &mut [u64]| function(P::load(words)).map(|results| results.store(words));
        // SAFETY: the contract is the caller's.
        unsafe { self.host_function(name, typed::signature::<P, R>(conv), untyped) }
    }

    /// Like [`Jit::host_function`], for a function that may collect while it still needs its arguments or
    /// has set results: those of type `ref` are roots until it returns. Its calls must be safepoints.
    ///
    /// # Safety
    ///
    /// As for [`Jit::host_function`].
    pub unsafe fn managed_host_function(
        &self,
        name: &str,
        signature: Signature,
        function: impl Fn(&HostCall<'_>) -> Result<(), Trap> + Send + Sync + 'static,
    ) -> Result<Func, Error> {
        let types: Box<[Type]> =
            Type::words(&signature.params).chain(Type::words(&signature.results)).collect();
        let (jit, params) = (self.clone(), signature.param_words());
        self.install_host(name, signature, params, move |words| {
            let words = Cell::from_mut(words).as_slice_of_cells();
            let (args, results) = words.split_at(params);
            jit.0.world.id().with_roots(words, &types, || {
                jit.options().stress.collect.iter().for_each(|collect| collect(&jit));
                function(&HostCall { jit: &jit, args, results })
            })
        })
    }

    /// A host function whose results start at the word `first_result`.
    fn install_host(
        &self,
        name: &str,
        signature: Signature,
        first_result: usize,
        function: impl Fn(&mut [u64]) -> Result<(), Trap> + Send + Sync + 'static,
    ) -> Result<Func, Error> {
        let words = stubs::words(&signature, first_result);
        let host = Arc::new(HostFunction::new(words, self.options().host_headroom, function));
        let (stub, decls) = self.0.stubs.host(name, signature, first_result, &host)?;
        let bindings = Bindings { kept: vec![host], ..Bindings::default() };
        Ok(Func { unit: link::unit(self, &decls, vec![stub], bindings)?, index: 0 })
    }
}

/// A call of a [managed host function](Jit::managed_host_function). Its references are roots.
pub struct HostCall<'a> {
    jit: &'a Jit,
    args: &'a [Cell<u64>],
    results: &'a [Cell<u64>],
}

impl HostCall<'_> {
    /// The engine that made the function.
    pub fn jit(&self) -> &Jit {
        self.jit
    }

    /// Word number `index` of the arguments as it is now, extended with zeros. A `v128` takes two, and the others one.
    ///
    /// # Panics
    ///
    /// If there is none.
    #[inline]
    pub fn arg(&self, index: usize) -> u64 {
        self.args[index].get()
    }

    /// Sets word number `index` of the results, which is zero until then.
    ///
    /// # Panics
    ///
    /// If there is none.
    #[inline]
    pub fn set_result(&self, index: usize, bits: u64) {
        self.results[index].set(bits);
    }
}
