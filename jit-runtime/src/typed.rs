//! Handles whose arguments and results are Rust values.

use crate::{Error, Func, Trap};
use davit_ir_core::{CallConv, Signature, Type};
use std::marker::PhantomData;

/// The most values in a tuple of [`Scalars`].
const MAX_VALUES: usize = 16;

/// A Rust type that stands for one IR type other than `v128`. Implement it for your own reference type, with [`Type::Ref`].
pub trait Scalar: Copy {
    /// The IR type.
    const TYPE: Type;

    /// The value whose bits are the low ones of `word`.
    fn from_word(word: u64) -> Self;

    /// A word whose low bits are the value's.
    fn to_word(self) -> u64;
}

macro_rules! scalars {
    ($($(<$generic:ident>)? for $rust:ty => $ty:ident, $from:expr, $to:expr;)*) => {$(
        impl$(<$generic>)? Scalar for $rust {
            const TYPE: Type = Type::$ty;

            #[inline]
            fn from_word(word: u64) -> Self {
                $from(word)
            }

            #[inline]
            fn to_word(self) -> u64 {
                $to(self)
            }
        }
    )*};
    ($($ty:ident: $($rust:ty)*),*) => {
        scalars!($($(for $rust => $ty, |word| word as Self, |value| value as u64;)*)*);
    };
}

scalars!(I8: i8 u8, I16: i16 u16, I32: i32 u32, I64: i64 u64 isize usize);
scalars! {
    for f32 => F32, |word| f32::from_bits(word as u32), |value: f32| value.to_bits().into();
    for f64 => F64, f64::from_bits, f64::to_bits;
    <T> for *const T => Ptr, |word| word as Self, |value| value as u64;
    <T> for *mut T => Ptr, |word| word as Self, |value| value as u64;
}

/// A list of parameters or results: one [`Scalar`], or a tuple of up to 16.
pub trait Scalars: Sized {
    /// The IR types.
    const TYPES: &[Type];

    /// Reads the values from the start of `words`.
    fn load(words: &[u64]) -> Self;

    /// Writes the values at the start of `words`.
    fn store(self, words: &mut [u64]);
}

impl<T: Scalar> Scalars for T {
    const TYPES: &[Type] = &[T::TYPE];

    fn load(words: &[u64]) -> Self {
        T::from_word(words[0])
    }

    fn store(self, words: &mut [u64]) {
        words[0] = self.to_word();
    }
}

impl Scalars for () {
    const TYPES: &[Type] = &[];

    fn load(_: &[u64]) -> Self {}

    fn store(self, _: &mut [u64]) {}
}

/// Implements [`Scalars`] for the bracketed fields with each prefix of the others.
macro_rules! tuples {
    ([$($done:tt)*]) => {};
    ([$($name:ident $index:tt)*] $next:ident $at:tt $($rest:tt)*) => {
        impl<$($name: Scalar,)* $next: Scalar> Scalars for ($($name,)* $next,) {
            const TYPES: &[Type] = &[$($name::TYPE,)* $next::TYPE];

            fn load(words: &[u64]) -> Self {
                ($($name::from_word(words[$index]),)* $next::from_word(words[$at]),)
            }

            fn store(self, words: &mut [u64]) {
                $(words[$index] = self.$index.to_word();)*
                words[$at] = self.$at.to_word();
            }
        }
        tuples!([$($name $index)* $next $at] $($rest)*);
    };
}

tuples!([] A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11 M 12 N 13 O 14 P 15);

/// Whether values of `types` take one word each, and fit the array of a call.
const fn are_words(types: &[Type]) -> bool {
    match types {
        [] => true,
        [first, rest @ ..] => types.len() <= MAX_VALUES && first.bytes() <= 8 && are_words(rest),
    }
}

pub(crate) fn signature<P: Scalars, R: Scalars>(conv: CallConv) -> Signature {
    Signature::new(P::TYPES.iter().copied(), R::TYPES.iter().copied()).with_conv(conv)
}

/// A [`Func`] that is known to take `P` and to return `R`.
pub struct TypedFunc<P, R> {
    func: Func,
    trampoline: usize,
    types: PhantomData<fn(P) -> R>,
}

impl Func {
    /// A handle that takes `P` and returns `R`. It is an error if the signature has other types.
    ///
    /// # Safety
    ///
    /// The contract of [`Func::call`] must hold for every call through the handle or its clones.
    pub unsafe fn typed<P: Scalars, R: Scalars>(&self) -> Result<TypedFunc<P, R>, Error> {
        const { assert!(are_words(P::TYPES) && are_words(R::TYPES)) };
        let actual = self.signature();
        if *actual.params != *P::TYPES || *actual.results != *R::TYPES {
            return Err(Error::signature(self.name(), actual, &signature::<P, R>(actual.conv)));
        }
        Ok(TypedFunc { func: self.clone(), trampoline: self.trampoline()?, types: PhantomData })
    }
}

impl<P: Scalars, R: Scalars> TypedFunc<P, R> {
    /// Calls the function. A panic in a host function goes on from here.
    #[inline]
    pub fn call(&self, args: P) -> Result<R, Trap> {
        let mut words = [0; MAX_VALUES];
        args.store(&mut words);
        // SAFETY: the trampoline is for this signature, whose values fit, and `self.func` keeps it and
        // the function registered. Whoever made this handle vouched for the IR.
        unsafe { davit_frames::enter(self.trampoline, self.func.address(), words.as_mut_ptr())? };
        Ok(R::load(&words))
    }

    /// The handle without its types.
    pub fn func(&self) -> &Func {
        &self.func
    }
}

impl<P, R> Clone for TypedFunc<P, R> {
    fn clone(&self) -> Self {
        Self { func: self.func.clone(), ..*self }
    }
}

impl<P, R> std::fmt::Debug for TypedFunc<P, R> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.func.fmt(f)
    }
}
