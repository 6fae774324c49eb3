//! The System V convention in both directions, with rustc's code on the other side.

use crate::*;
use Type::*;
use std::mem::transmute;

fn c(params: impl IntoIterator<Item = Type>, results: impl IntoIterator<Item = Type>) -> Signature {
    Signature::new(params, results).with_conv(CallConv::C)
}

/// A compiled function in the convention `conv` that calls the C function `address`.
fn calling(conv: CallConv, signature: Signature, address: *const ()) -> Func {
    let mut imports = Imports::new();
    // SAFETY: each test gives the function's own signature.
    unsafe { imports.address("callee", address as usize) };
    jit().compile_with(&mut forwarder(conv, &signature), &imports).unwrap()
}

/// Sets the bits of a word that its type does not use.
fn dirty<T: Scalar>(value: T) -> u64 {
    value.to_word() | !T::TYPE.mask()
}

macro_rules! mixed {
    ($($name:ident: $ty:ty = $value:expr),*) => {
        extern "C" fn digest($($name: $ty),*) -> f64 {
            [$($name as f64),*].iter().fold(0.0, |sum, value| sum * 1.5 + value)
        }

        #[test]
        fn compiled_code_passes_many_mixed_arguments() {
            let func = calling(CallConv::FAST, c([$(<$ty>::TYPE),*], [F64]), digest as _);
            assert_eq!(call(&func, &[$(dirty::<$ty>($value)),*]).unwrap(), [digest($($value),*).to_bits()]);
        }

        #[test]
        fn compiled_code_takes_many_mixed_arguments() {
            let jit = jit();
            let host = host_function(&jit, Signature::new([$(<$ty>::TYPE),*], [F64]), |words| {
                assert_eq!(words, [$(<$ty>::to_word($value) & <$ty>::TYPE.mask()),*]);
                words[0] = 0.25f64.to_bits();
                Ok(())
            });
            let func = forward_to(&jit, CallConv::C, &host);
            // SAFETY: this is the function's signature, and it does not trap.
            let native: extern "C" fn($($ty),*) -> f64 = unsafe { transmute(func.address()) };
            assert_eq!(native($($value),*), 0.25);
        }
    };
}

mixed!(
    a: u8 = 200, b: f32 = 1.5, c0: i64 = -3, d: f64 = 4.25, e: u16 = 50_000, f: f32 = -6.5, g: i32 = -7,
    h: f64 = 8.0, i: u32 = 4_000_000_000, j: f64 = 10.5, k: u64 = 11 << 33, l: f32 = 12.0, m: u8 = 13,
    n: f64 = 14.5, o: i32 = -15, p: f32 = 16.5, q: u16 = 17, r: f32 = 18.25, s: i64 = -19, t: f64 = 20.5,
    u: u32 = 21
);

#[test]
fn upper_bits_from_c_are_ignored() {
    extern "C" fn all_ones() -> u64 {
        !0
    }
    for ty in [I8, I16, I32] {
        let mut b = build("sum", c([ty; 8], [I64]), |b, params| {
            let sig = b.declare().signature(c([], [ty]));
            let result = b.call_native(sig, all_ones as *const () as usize, &[])[0];
            let wide = [params[0], params[7], result].map(|value| b.zext(I64, value));
            vec![wide.into_iter().reduce(|x, y| b.add(x, y)).unwrap()]
        });
        let func = jit().compile(&mut b).unwrap();
        // SAFETY: whole words take the same registers and slots as narrower integers.
        let native: extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64) -> u64 =
            unsafe { transmute(func.address()) };
        assert_eq!(native(!ty.mask() | 1, 0, 0, 0, 0, 0, 0, !ty.mask() | 2), 3 + ty.mask());
    }
}

#[test]
fn narrow_arguments_are_extended_for_c() {
    extern "C" fn identity(x: u32) -> u32 {
        x
    }
    for ty in [I8, I16] {
        let mut b = build("narrow", Signature::new([I64], [I32]), |b, params| {
            let (sig, narrow) = (b.declare().signature(c([ty], [I32])), b.trunc(ty, params[0]));
            b.call_native(sig, identity as *const () as usize, &[narrow]).to_vec()
        });
        assert_eq!(call(&jit().compile(&mut b).unwrap(), &[!0]).unwrap(), [ty.mask()]);
    }
}

/// A result, which takes 8 bytes of the returned struct.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C, align(8))]
struct Word<T>(T);

/// Checks that a function which returns its parameters does so as a C struct, both ways.
macro_rules! results {
    ($($test:ident($($name:ident: $ty:ty = $value:expr),*);)*) => {$(
        #[test]
        fn $test() {
            #[derive(Debug, PartialEq)]
            #[repr(C)]
            struct Results { $($name: Word<$ty>),* }

            extern "C" fn gather($($name: $ty),*) -> Results {
                Results { $($name: Word($name)),* }
            }
            let signature = c([$(<$ty>::TYPE),*], [$(<$ty>::TYPE),*]);
            let got = call(&calling(CallConv::FAST, signature.clone(), gather as _), &[$(dirty::<$ty>($value)),*]);
            assert_eq!(got.unwrap(), [$(<$ty>::to_word($value) & <$ty>::TYPE.mask()),*]);

            let func = jit().compile(&mut build("gather", signature, |_, params| params.to_vec())).unwrap();
            // SAFETY: this is the function's signature, and it does not trap.
            let native: extern "C" fn($($ty),*) -> Results = unsafe { transmute(func.address()) };
            assert_eq!(native($($value),*), gather($($value),*));
        }
    )*};
}

results! {
    two_integers(a: i64 = -1, b: u32 = 2);
    two_floats(a: f32 = 1.5, b: f64 = -2.5);
    an_integer_and_a_float(a: u8 = 200, b: f64 = 2.5);
    a_float_and_an_integer(a: f32 = 1.5, b: i32 = -2);
    three_results_in_memory(a: i64 = -1, b: f32 = 2.5, c0: u16 = 3);
    the_hidden_pointer_takes_a_register(a: u64 = 1, b: u8 = 2, c0: i32 = -3, d: u64 = 4, e: u64 = 5, f: u64 = 6, g: f64 = 7.5);
}

#[test]
fn preserved_registers_are_preserved() {
    // Keeps more values alive across a call than there are registers.
    extern "C" fn nothing() {}
    let mut b = build("crowded", c([Ptr], [I64]), |b, params| {
        let volatile = Access::of(I64).with(MemFlags::VOLATILE);
        let values: Vec<_> = (0..20).map(|n| b.load_with(I64, volatile, params[0], 8 * n)).collect();
        let sig = b.declare().signature(c([], []));
        b.call_native(sig, nothing as *const () as usize, &[]);
        vec![values.into_iter().reduce(|x, y| b.add(x, y)).unwrap()]
    });
    let (func, words) = (jit().compile(&mut b).unwrap(), [100u64; 20]);
    let (mut kept, sum): ([u64; 4], u64);
    kept = [12, 13, 14, 15];
    // SAFETY: a C call of a function that reads 20 words. The two registers that cannot be operands are
    // saved, set, and added to the result.
    unsafe {
        std::arch::asm!(
            "push rbx; push rbp; mov ebx, 3; mov ebp, 5; call rax; add rax, rbx; add rax, rbp; pop rbp; pop rbx",
            inout("rax") func.address() => sum, in("rdi") words.as_ptr(),
            inout("r12") kept[0], inout("r13") kept[1], inout("r14") kept[2], inout("r15") kept[3],
            clobber_abi("C"),
        );
    }
    assert_eq!((sum, kept), (2008, [12, 13, 14, 15]));
}

#[test]
fn methods_are_called_through_their_table() {
    type Method = extern "C" fn(&Object, i64) -> i64;
    #[repr(C)]
    struct Object {
        field: i64,
        table: &'static [Method; 2],
    }
    extern "C" fn add(object: &Object, x: i64) -> i64 {
        object.field + x
    }
    extern "C" fn multiply(object: &Object, x: i64) -> i64 {
        object.field * x
    }
    let mut b = build("send", Signature::new([Ptr, I64], [I64]), |b, params| {
        let sig = b.declare().signature(c([Ptr, I64], [I64]));
        let first = b.call_method(sig, 8, 0, params)[0];
        b.call_method(sig, 8, 8, &[params[0], first]).to_vec()
    });
    // SAFETY: it is given only objects.
    let send = unsafe { jit().compile(&mut b).unwrap().typed::<(*const Object, i64), i64>() }.unwrap();
    assert_eq!(send.call((&Object { field: 3, table: &[add, multiply] }, 4)).unwrap(), 21);
    assert_eq!(send.call((&Object { field: 3, table: &[multiply, add] }, 4)).unwrap(), 15);
}

#[test]
fn block_operations_reach_the_c_library() {
    let mut b = build("shift", Signature::new([Ptr, I64], []), |b, params| {
        let (byte, one) = (b.iconst(I8, 7), b.iconst(I64, 1));
        let next = b.ptr_add(params[0], one);
        b.mem_copy(next, params[0], params[1]);
        let half = b.ushr(params[1], one);
        b.mem_fill(params[0], byte, half);
        vec![]
    });
    let mut bytes = [0u8, 1, 2, 3, 4, 5, 6, 7];
    call(&jit().compile(&mut b).unwrap(), &[bytes.as_mut_ptr() as u64, 6]).unwrap();
    assert_eq!(bytes, [7, 7, 7, 2, 3, 4, 5, 7]);
}
