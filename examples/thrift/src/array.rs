//! Owned slices and strings. Rust does not say how its own are laid out, so compiled code cannot read those.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

/// A `Box<[T]>` with a defined layout. It takes over a `Vec`'s allocation, and gives it back.
#[repr(C)]
pub struct Array<T: Item> {
    start: NonNull<T>,
    pub(crate) len: usize,
}

/// What an array can hold.
pub trait Item: Sized {
    /// Drops the item.
    fn release(self) {}
}

impl<T: Copy> Item for T {}

// SAFETY: an array is the only owner of its items, as a box is.
unsafe impl<T: Item + Send> Send for Array<T> {}
// SAFETY: a shared array lends only shared items.
unsafe impl<T: Item + Sync> Sync for Array<T> {}

impl<T: Item> Array<T> {
    /// The same allocation as a `Vec`, which can grow.
    pub fn into_vec(self) -> Vec<T> {
        let array = std::mem::ManuallyDrop::new(self);
        // SAFETY: the parts are those of a boxed slice, which nothing else will drop.
        unsafe { Vec::from_raw_parts(array.start.as_ptr(), array.len, array.len) }
    }
}

impl<T: Item, Items: Into<Box<[T]>>> From<Items> for Array<T> {
    fn from(items: Items) -> Self {
        let items = NonNull::from(Box::leak(items.into()));
        Self { start: items.cast(), len: items.len() }
    }
}

impl<T: Item> Drop for Array<T> {
    fn drop(&mut self) {
        Self { ..*self }.into_vec().into_iter().for_each(T::release);
    }
}

impl<T: Item> Deref for Array<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the parts are those of a boxed slice.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl<T: Item> DerefMut for Array<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: the parts are those of a boxed slice, of which this is the only owner.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl<T: Item> Default for Array<T> {
    fn default() -> Self {
        [].into()
    }
}

impl<T: Item + Clone> Clone for Array<T> {
    fn clone(&self) -> Self {
        self[..].into()
    }
}

impl<T: Item + PartialEq> PartialEq for Array<T> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<T: Item + fmt::Debug> fmt::Debug for Array<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self[..].fmt(f)
    }
}

/// A `Box<str>` with a defined layout. It takes over a `String`'s allocation, and gives it back.
#[derive(Clone, Default, PartialEq)]
#[repr(transparent)]
pub struct Text(Array<u8>);

impl Text {
    /// The same allocation as a `String`, which can be changed.
    pub fn into_string(self) -> String {
        // SAFETY: the bytes came from a `str`, and nothing changes them.
        unsafe { String::from_utf8_unchecked(self.0.into_vec()) }
    }
}

impl<S: Into<Box<str>>> From<S> for Text {
    fn from(text: S) -> Self {
        Self(text.into().into_boxed_bytes().into())
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        // SAFETY: the bytes came from a `str`, and nothing changes them.
        unsafe { str::from_utf8_unchecked(&self.0) }
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self[..].fmt(f)
    }
}
