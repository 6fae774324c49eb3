//! Values of every type, through every pair of conventions.

use crate::*;
use Type::*;
use registers::*;

/// An engine with Davit's convention, C's, and three of a client's.
fn engine(frame_pointers: bool) -> (Jit, Vec<CallConv>) {
    let mut options = options();
    options.target.frame_pointers = frame_pointers;
    let scarce = Convention {
        params: [vec![RAX], vec![]],
        results: [vec![RCX], vec![xmm(3)]],
        preserved: Default::default(),
        callee_pops: false,
        ..Convention::fast()
    };
    let pinned = [&[R14, R15][..], &[RDI]].map(|pinned| Convention::fast().with_pinned(pinned));
    let added = pinned.into_iter().chain([scarce]).map(|conv| options.target.add_convention(conv).unwrap());
    let conventions = [CallConv::FAST, CallConv::C].into_iter().chain(added).collect();
    (Jit::with_options(options).unwrap(), conventions)
}

#[test]
fn values_survive_every_pair_of_conventions() {
    for frame_pointers in [false, true] {
        let (jit, conventions) = engine(frame_pointers);
        for (params, results) in [(2, 0), (3, 1), (8, 2), (9, 3), (40, 40)] {
            let types: Vec<_> =
                [Ptr, I64].into_iter().chain(Type::SCALARS.into_iter().cycle()).take(params).collect();
            // Every bit that is not part of a value is set at random.
            let args: Vec<_> = (1..=params as u64).map(|n| n.wrapping_mul(0x9e37_79b9_7f4a_7c15)).collect();
            let clean: Vec<_> = args.iter().zip(&types).map(|(arg, ty)| arg & ty.mask()).collect();
            let expected: Vec<_> = clean.iter().rev().take(results).copied().collect();

            for &inner in &conventions {
                let reversed = types.iter().rev().take(results).copied();
                let signature = Signature::new(types.clone(), reversed).with_conv(inner);
                let reverse =
                    |_: &mut Builder, params: &[Value]| params.iter().rev().take(results).copied().collect();
                let compiled = jit.compile(&mut build("reverse", signature.clone(), reverse)).unwrap();
                let (clean, dirty) = (clean.clone(), args.clone());
                let host = host_function(&jit, signature, move |words| {
                    assert_eq!(words, clean);
                    words.iter_mut().zip(dirty.iter().rev()).for_each(|(word, &result)| *word = result);
                    Ok(())
                });
                for callee in [compiled, host] {
                    assert_eq!(call(&callee, &args).unwrap(), expected, "{callee:?} in {inner:?}");
                    for &outer in &conventions {
                        let got = call(&forward_to(&jit, outer, &callee), &args).unwrap();
                        assert_eq!(got, expected, "{callee:?} in {inner:?} from {outer:?}");
                    }
                }
            }
        }
    }
}

#[test]
fn frames_are_walked_in_every_convention() {
    for frame_pointers in [false, true] {
        let (jit, conventions) = engine(frame_pointers);
        for &inner in &conventions {
            let signature = Signature::new([I64; 13], [I64; 9]).with_conv(inner);
            let mut func = host_function(&jit, signature, |_| Err(TrapCode::user(1).into()));
            for &outer in &conventions {
                func = forward_to(&jit, outer, &func);
            }
            assert_eq!(frames(&call(&func, &[0; 13]).unwrap_err()), [("forwarder", 5); 5]);
        }
    }
}

#[test]
fn pinned_parameters_outlast_calls_that_pin_other_values() {
    let (jit, conventions) = engine(false);
    let signature = Signature::new([I64, I64], [I64]).with_conv(conventions[2]);
    let mut b = build("subtract", signature.clone(), |b, params| vec![b.sub(params[0], params[1])]);
    let subtract = jit.compile(&mut b).unwrap();
    let mut b = build("both_ways", signature.clone(), |b, params| {
        let callee = b.declare().import("subtract", signature);
        let swapped = b.call(callee, &[params[1], params[0]])[0];
        let straight = b.call(callee, params)[0];
        let product = b.mul(swapped, straight);
        vec![b.add(product, params[0])]
    });
    let func = jit.compile_with(&mut b, Imports::new().func("subtract", &subtract)).unwrap();
    assert_eq!(call(&func, &[100, 97]).unwrap(), [91]);
}

#[test]
fn a_convention_with_other_rules_is_refused() {
    let (theirs, conventions) = engine(false);
    let signature = Signature::new([I64, I64], []).with_conv(conventions[2]);
    let callee = host_function(&theirs, signature.clone(), |_| Ok(()));
    let mut options = options();
    assert_eq!(options.target.add_convention(Convention::fast().with_pinned(&[RBX])), Ok(conventions[2]));
    let ours = Jit::with_options(options).unwrap();
    let result =
        ours.compile_with(&mut forwarder(CallConv::FAST, &signature), Imports::new().func("callee", &callee));
    assert!(matches!(result, Err(Error::Convention(name)) if name == "callee"));
}
