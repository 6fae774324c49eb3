//! What generated modules import: C functions that `rustc` compiled, and closures of any signature.
//!
//! Each gives results that depend on every bit of every argument, by the one function [`scramble`].

use davit_ir_core::Type::{self, *};
use davit_ir_core::{CallConv, Signature};

/// The results of any import that has these result types.
pub fn scramble(args: &[u64], results: &[Type]) -> Vec<u64> {
    let mix = |hash: u64, word: &u64| (hash.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let hash = args.iter().fold(1, mix);
    Type::words(results).zip(0..).map(|(ty, index)| mix(hash, &index) & ty.mask()).collect()
}

/// A C function.
pub struct Native {
    pub name: &'static str,
    pub signature: Signature,
    pub address: usize,
}

trait Word {
    const TYPE: Type;
    fn bits(self) -> u64;
}

macro_rules! words {
    ($($rust:ty, $ty:ident, $bits:expr;)*) => {$(
        impl Word for $rust {
            const TYPE: Type = $ty;
            fn bits(self) -> u64 {
                $bits(self).into()
            }
        }
    )*};
}

words! {
    u8, I8, u64::from;
    u16, I16, u64::from;
    u32, I32, u64::from;
    u64, I64, std::convert::identity::<u64>;
    f32, F32, f32::to_bits;
    f64, F64, f64::to_bits;
}

macro_rules! natives {
    ($($name:ident($($param:ident: $ty:ty),*) -> ($($result:ty = $from_bits:expr),*);)*) => {
        /// Every C function.
        pub fn all() -> Vec<Native> {
            vec![$({
                #[repr(C)]
                struct Results($($result),*);

                extern "C" fn $name($($param: $ty),*) -> Results {
                    assert_stack_is_aligned();
                    let results = scramble(&[$($param.bits()),*], &[$(<$result>::TYPE),*]);
                    let mut results = results.into_iter();
                    Results($($from_bits(results.next().unwrap_or(0))),*)
                }
                let signature = Signature::new([$(<$ty>::TYPE),*], [$(<$result>::TYPE),*]);
                let address = ($name as *const ()).expose_provenance();
                Native { name: stringify!($name), signature: signature.with_conv(CallConv::C), address }
            }),*]
        }
    };
}

natives! {
    c_one() -> (u64 = u64::from);
    c_pair(a: u8, b: f32, c: u16) -> (f64 = f64::from_bits, u64 = u64::from);
    c_triple(a: u64, b: u32, c: u8, d: u64, e: u16, f: u32, g: f64)
        -> (u64 = u64::from, f64 = f64::from_bits, u64 = u64::from);
    c_many(
        a: f32, b: u8, c: f64, d: u16, e: f32, f: u32, g: f64, h: u64, i: f64, j: u32, k: f32, l: u8,
        m: f64, n: u16, o: f32, p: u64, q: f32, r: u32, s: f64
    ) -> (f64 = f64::from_bits, f64 = f64::from_bits);
}

/// `rustc` trusts the caller for 16 bytes of alignment, so a local that needs as much shows a breach.
fn assert_stack_is_aligned() {
    let local = 0u128;
    assert!(std::hint::black_box(&raw const local).is_aligned(), "the stack is misaligned in a C function");
}
