//! Copies our messages into the structs that Thrift's compiler generates, to show that they are equal.

use std::collections::BTreeMap;

use davit_example_thrift::View;
use thrift::OrderedFloat;

use crate::messages::*;

/// A type that can be read from a value, or from the lack of one.
pub trait FromView: Sized {
    fn from_view(view: Option<View>) -> Option<Self>;
}

macro_rules! readers {
    ($($([$($generics:tt)*])? for $ty:ty: |$view:ident| $read:expr;)*) => {$(
        impl$(<$($generics)*>)? FromView for $ty {
            fn from_view($view: Option<View>) -> Option<Self> {
                Some($read)
            }
        }
    )*};
}

readers! {
    for bool: |view| view?.as_bool()?;
    for i8: |view| view?.as_int()? as _;
    for i16: |view| view?.as_int()? as _;
    for i32: |view| view?.as_int()? as _;
    for i64: |view| view?.as_int()?;
    for OrderedFloat<f64>: |view| view?.as_double()?.into();
    for String: |view| view?.as_str()?.into();
    for Vec<u8>: |view| view?.as_bytes()?.into();
    [T: FromView] for Option<T>: |view| T::from_view(view);
    [T: FromView] for Vec<T>: |view| view?.items()?.map(element).collect();
    [K: FromView + Ord, V: FromView] for BTreeMap<K, V>: |view| {
        view?.entries()?.map(|(key, value)| (element(key), element(value))).collect()
    };
}

fn element<T: FromView>(view: View) -> T {
    T::from_view(Some(view)).expect("both sides have the same schema")
}

macro_rules! structs {
    ($($name:ident: $($field:ident)*;)*) => {
        readers! {$(
            for $name: |view| {
                let mut places = 0..;
                Self { $($field: FromView::from_view(view?.field_at(places.next()?))?),* }
            };
        )*}
    };
}

structs! {
    Reading: time sensor value calibrated quality channel;
    Request: id method path timeout headers body;
    Tag: key text number flag;
    Span: trace id parent operation start duration tags;
    Batch: service spans;
    Series: name times values histogram;
    Article: id title paragraphs;
}
