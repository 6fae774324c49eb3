//! Functions that can be replaced, always or for one key, while other threads call them.

use crate::link::{self, Bindings, Compiled};
use crate::relink::{Link, Socket};
use crate::unit::Role;
use crate::{Error, Func, Jit};
use davit_codegen_x64::Passed;
use davit_codegen_x64::bridge::{Key, switchboard};
use davit_ir_core::Declarations;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// The word that a switchboard reads.
pub(crate) struct Switch {
    word: AtomicUsize,
    is_keyed: bool,
    /// The address of the fallback, and any key.
    fallback: [usize; 2],
}

impl Switch {
    /// Makes the switchboard go to the fallback, or to a target: its address, and that of its [`Link`].
    pub fn point_at(&self, target: Option<(usize, usize)>) {
        let (address, link) = target.unwrap_or((self.fallback[0], self.fallback.as_ptr() as usize));
        self.word.store(if self.is_keyed { link } else { address }, Ordering::SeqCst);
    }
}

/// The client's hold on a switchboard. A frame that came through its address may outlast it.
#[derive(Debug)]
struct Switchboard(ManuallyDrop<Func>);

impl Drop for Switchboard {
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        unsafe { ManuallyDrop::take(&mut self.0) }.retire();
    }
}

impl Switchboard {
    fn new(jit: &Jit, fallback: &Func, key: Option<usize>) -> Result<Arc<Self>, Error> {
        let (name, signature) = (fallback.name(), fallback.signature());
        fallback.check(name, signature, jit)?;
        let mut decls = Declarations::default();
        let (id, miss) = (decls.function(name, signature.clone()), decls.import(name, signature.clone()));
        let key = key.map(|index| {
            match (fallback.convention().places(signature).params.get(index), signature.params.get(index)) {
                (Some(&(Passed::Reg(reg) | Passed::Pinned(reg))), Some(ty)) if !ty.is_float_or_vector() => {
                    Ok(Key { reg, bytes: ty.bytes() as u8, miss })
                }
                _ => Err(Error::CacheKey(index)),
            }
        });
        let switch =
            Box::new(Switch { word: 0.into(), is_keyed: key.is_some(), fallback: [fallback.address(), 0] });
        switch.point_at(None);
        let mut code = switchboard(jit.target().cpu, switch.word.as_ptr() as usize, key.transpose()?);
        code.frames.popped = fallback.info().frames.popped;
        let bindings = Bindings { role: Role::Switchboard(switch), ..Bindings::of(miss, fallback) };
        let unit = link::unit(jit, &Arc::new(decls), vec![Compiled::hidden(id, name, code)], bindings)?;
        Ok(Arc::new(Self(ManuallyDrop::new(Func { unit, index: 0 }))))
    }

    fn set(&self, target: &Func, key: u64) -> Result<(), Error> {
        target.check(target.name(), self.0.signature(), &self.0.unit.jit)?;
        self.0.unit.relink(Socket::Switchboard, Some(Link::new(target, key, None)))
    }

    fn reset(&self) {
        self.0.unit.relink(Socket::Switchboard, None).expect("a switchboard needs no patch");
    }

    fn target(&self) -> Option<Func> {
        self.0.unit.mutable.with(|mutable| Some(mutable.links.get(&Socket::Switchboard)?.target.clone()))
    }
}

/// A function with a fixed address whose code can be replaced while other threads call it. Clones are the
/// same function.
///
/// It runs its *fallback*, such as a host function that interprets, until it is given a target, and again
/// once that target is invalidated. A change applies to every call that starts after it, on any thread.
/// Frames of the old target go on, and it is freed after the last of them.
#[derive(Clone, Debug)]
pub struct Replaceable(Arc<Switchboard>);

impl Replaceable {
    /// What to call or import. It costs one more jump than its target, and has no frame.
    pub fn func(&self) -> &Func {
        &self.0.0
    }

    /// Makes calls go to `target`. It is an error if that has another signature, or has been invalidated.
    pub fn set(&self, target: &Func) -> Result<(), Error> {
        self.0.set(target, 0)
    }

    /// Makes calls go to the fallback.
    pub fn reset(&self) {
        self.0.reset();
    }

    /// Where calls go, unless that is the fallback.
    pub fn target(&self) -> Option<Func> {
        self.0.target()
    }

    /// Whether calls go anywhere but to the fallback. This is one load.
    #[inline]
    pub fn is_replaced(&self) -> bool {
        matches!(&self.func().unit.bindings.role, Role::Switchboard(switch) if switch.word.load(Ordering::Acquire) != switch.fallback[0])
    }
}

/// An inline cache for a call: a function that goes to a target if one argument equals a key, and to the
/// function for a miss otherwise. Key and target change together. Otherwise it is like a [`Replaceable`].
#[derive(Clone, Debug)]
pub struct CallCache(Arc<Switchboard>);

impl CallCache {
    /// What to call or import.
    pub fn func(&self) -> &Func {
        &self.0.0
    }

    /// Makes the calls with `key` go to `target`, and all others miss. The key is not a root.
    pub fn set(&self, key: u64, target: &Func) -> Result<(), Error> {
        self.0.set(target, key)
    }

    /// Makes every call miss.
    pub fn reset(&self) {
        self.0.reset();
    }
}

impl Jit {
    /// A function that runs `fallback` until it is replaced, and has its name and signature.
    pub fn replaceable(&self, fallback: &Func) -> Result<Replaceable, Error> {
        Switchboard::new(self, fallback, None).map(Replaceable)
    }

    /// An empty cache in front of `miss`, whose parameter number `key` is compared. That must be passed in
    /// a general register.
    pub fn call_cache(&self, miss: &Func, key: usize) -> Result<CallCache, Error> {
        Switchboard::new(self, miss, Some(key)).map(CallCache)
    }
}
