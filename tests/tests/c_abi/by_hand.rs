//! Calls of the C library and of Rust's `extern "C"` functions, and what is refused.

use crate::engines;
use davit_jit_runtime::Type::{self, F32, F64, I8, I16, I32, I64, Ptr};
use davit_jit_runtime::c_abi::{CError, CRecord, CSignature, CType};
use davit_jit_runtime::{Builder, Imports, Signature};
use std::ffi::{CStr, c_char, c_int};

unsafe extern "C" {
    fn snprintf(buffer: *mut c_char, size: usize, format: *const c_char, ...) -> c_int;
    /// Its real result is a struct of two `long`s.
    fn ldiv();
}

#[test]
fn snprintf_gets_promoted_arguments() {
    const FORMAT: &CStr = c"%d %d %d %d %ld %s %g %g %g %g %g %g %g %g %g %g";
    let integers = [CType::I8, CType::U8, CType::I16, CType::U16, CType::I64, CType::PTR];
    let extra = [&integers[..], &[CType::F64], &vec![CType::F32; 9]].concat();
    let prototype =
        CSignature::variadic(&[CType::PTR, CType::U64, CType::PTR], &extra, Some(&CType::I32)).unwrap();
    for jit in engines() {
        let mut b = Builder::new("format", Signature::new([Ptr, I8, I16], [I32]));
        let (byte, short) = (b.param(1), b.param(2));
        let mut args = vec![b.param(0), b.iconst(I64, 100), b.pointer(FORMAT.as_ptr() as usize)];
        args.extend([byte, byte, short, short, b.iconst(I64, -1 << 40)]);
        args.extend([b.pointer(c"text".as_ptr() as usize), b.f64const(0.25)]);
        args.extend((1..10).map(|n| b.f32const(n as f32 + 0.5)));
        let callee = b.declare().import("snprintf", prototype.signature().clone());
        let length = prototype.call(&mut b, callee, &args).unwrap();
        b.ret(length.as_slice());

        let (mut imports, mut buffer) = (Imports::new(), [0u8; 100]);
        let mut words = [buffer.as_mut_ptr() as u64, 0xfe, 0xfffd];
        // SAFETY: the format describes the arguments, and the buffer has the stated size.
        unsafe {
            imports.address("snprintf", snprintf as *const () as usize);
            jit.compile_with(&mut b, &imports).unwrap().call(&mut words).unwrap();
        }
        let expected = "-2 254 -3 65533 -1099511627776 text 0.25 1.5 2.5 3.5 4.5 5.5 6.5 7.5 8.5 9.5";
        assert_eq!(str::from_utf8(&buffer[..words[0] as u32 as usize]), Ok(expected));
    }
}

#[test]
fn an_aggregate_result_gets_a_slot() {
    let pair = CType::structure(&[CType::I64, CType::I64]).unwrap();
    let prototype = CSignature::new(&[CType::I64, CType::I64], Some(&pair)).unwrap();
    for jit in engines() {
        let mut b = Builder::new("divide", Signature::new([I64, I64], [I64, I64]));
        let (sig, args) = (b.declare().signature(prototype.signature().clone()), [b.param(0), b.param(1)]);
        let callee = b.pointer(ldiv as *const () as usize);
        let result = prototype.call_indirect(&mut b, sig, callee, &args).unwrap().unwrap();
        let fields = [b.load(I64, result, 0), b.load(I64, result, 8)];
        b.ret(&fields);
        // SAFETY: this is `ldiv`'s prototype.
        let divide = unsafe { jit.compile(&mut b).unwrap().typed::<(i64, i64), (i64, i64)>() }.unwrap();
        assert_eq!(divide.call((-47, 5)).unwrap(), (-9, -2));
    }
}

/// The psABI leaves the upper bits open, but code from Clang and rustc relies on them.
#[test]
fn narrow_integers_are_extended_by_their_signedness() {
    extern "C" fn all_bits(x: i32) -> i32 {
        x
    }
    for (ty, expected) in [(CType::I8, -1), (CType::U8, 255), (CType::I16, -1), (CType::U16, 65_535)] {
        let passing = CSignature::new(std::slice::from_ref(&ty), Some(&CType::I32)).unwrap();
        let returning = CSignature::new(&[], Some(&ty)).unwrap();
        for jit in engines() {
            let mut caller = Builder::new("pass", Signature::new([ty.ir()], [I32]));
            let (sig, args) = (caller.declare().signature(passing.signature().clone()), [caller.param(0)]);
            let callee = caller.pointer(all_bits as *const () as usize);
            let result = passing.call_indirect(&mut caller, sig, callee, &args).unwrap();
            caller.ret(result.as_slice());

            let mut callee = Builder::new("give", returning.signature().clone());
            let ones = callee.iconst(ty.ir(), -1);
            returning.ret(&mut callee, Some(ones)).unwrap();

            for b in [&mut caller, &mut callee] {
                let mut words = [ty.ir().mask()];
                // SAFETY: the functions touch no memory.
                unsafe { jit.compile(b).unwrap().call(&mut words) }.unwrap();
                assert_eq!(words[0] as i32, expected);
            }
        }
    }
}

#[test]
fn a_struct_that_misses_the_registers_leaves_them_to_later_arguments() {
    let pair = CType::structure(&[CType::I64, CType::I64]).unwrap();
    let params = [vec![CType::PTR; 5], vec![pair.clone(), CType::I32, CType::F64]].concat();
    let flat = |params: &[CType]| CSignature::new(params, None).unwrap().signature().params.to_vec();
    assert_eq!(flat(&params), [Ptr, Ptr, Ptr, Ptr, Ptr, I32, F64, I64, I64]);
    let unaligned = CRecord::structure().packed().field(&CType::I8).field(&CType::F32).finish().unwrap();
    assert_eq!(flat(&[unaligned, CType::F32]), [&[F32][..], &[I64; 7]].concat());
    assert_eq!(flat(&[CType::union(&[CType::M128, CType::F32]).unwrap()]), [Type::V128]);
    assert_eq!(flat(&[CType::union(&[CType::M128, CType::I8]).unwrap()]), [I64, F64]);
}

#[test]
fn nesting_has_no_limit() {
    let nested = (0..200_000).fold(CType::F32, |ty, _| CType::structure(&[ty.array(1).unwrap()]).unwrap());
    assert_eq!(CSignature::new(&[], Some(&nested)).unwrap().signature().results[..], [F32]);
}

#[test]
fn absurd_types_are_refused() {
    let huge = CType::U8.array(1 << 30).unwrap();
    assert_eq!(CType::structure(&[]), Err(CError::Empty));
    assert_eq!(CType::I32.array(0), Err(CError::Empty));
    assert_eq!(CType::I32.array(u64::MAX), Err(CError::TooLarge));
    assert_eq!(CType::structure(&[huge.clone(), CType::U8]), Err(CError::TooLarge));
    let record = || CRecord::structure().field(&huge);
    assert_eq!(record().aligned(1 << 31).finish(), Err(CError::TooLarge));
    assert_eq!(record().aligned_field(&huge, 1 << 31).finish(), Err(CError::TooLarge));
    assert_eq!(record().aligned(0).finish(), Err(CError::Alignment(0)));
    assert_eq!(record().aligned_field(&huge, 24).finish(), Err(CError::Alignment(24)));

    let refusal = |params: &[CType]| CSignature::new(params, None).err();
    let words = |count| CType::structure(&[CType::I64.array(count).unwrap()]).unwrap();
    assert_eq!(refusal(&[CType::I8.array(3).unwrap()]), Some(CError::BareArray));
    assert_eq!(refusal(&[words(4090)]), None);
    assert_eq!(refusal(&[words(4091)]), Some(CError::TooManyWords));
    assert_eq!(refusal(&[words(3), record().aligned(1 << 30).finish().unwrap()]), Some(CError::TooManyWords));
}

#[test]
fn misuse_is_refused() {
    let prototype = CSignature::variadic(&[CType::I8], &[], Some(&CType::F64)).unwrap();
    let mut b = Builder::new("caller", Signature::default());
    let plain = Signature { variadic: false, ..prototype.signature().clone() };
    let (right, wrong) =
        (b.declare().import("f", prototype.signature().clone()), b.declare().import("g", plain));
    let (byte, int, null) = (b.iconst(I8, 1), b.iconst(I32, 1), b.null(Ptr));
    assert_eq!(prototype.call(&mut b, wrong, &[byte]), Err(CError::OtherSignature));
    assert_eq!(prototype.receive(&mut b), Err(CError::OtherSignature));
    assert_eq!(prototype.ret(&mut b, None), Err(CError::OtherSignature));
    let error = prototype.call(&mut b, right, &[int]).unwrap_err();
    assert_eq!(error.to_string(), "the arguments must be [I8], not [I32]");
    let error = prototype.call_with(&mut b, &[byte], Some(null), |b, args| b.call(right, args));
    assert!(matches!(error, Err(CError::Values { .. })));
    let mut b = Builder::new("callee", prototype.signature().clone());
    assert!(matches!(prototype.ret(&mut b, None), Err(CError::Values { .. })));
}
