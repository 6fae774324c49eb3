//! Vectors on their way through host functions, exits and continuations.

use crate::*;
use Type::*;

/// Enough vectors that some are on the stack, with a word among them, and the words of arguments for them.
fn many(conv: CallConv) -> (Signature, Vec<u64>) {
    let types = [[V128; 9].as_slice(), &[F64, V128, I64]].concat();
    let signature = Signature::new(types.clone(), types).with_conv(conv);
    let words = (1..=signature.param_words() as u64).map(|n| n.wrapping_mul(0x9e37_79b9_7f4a_7c15)).collect();
    (signature, words)
}

#[test]
fn a_host_function_sees_two_words_for_each() {
    for conv in [CallConv::FAST, CallConv::C] {
        let (jit, (signature, words)) = (jit(), many(conv));
        let flip = host_function(&jit, signature, |words| {
            words.iter_mut().for_each(|word| *word = !*word);
            Ok(())
        });
        let flipped: Vec<_> = words.iter().map(|word| !word).collect();
        assert_eq!(call(&forward_to(&jit, CallConv::FAST, &flip), &words).unwrap(), flipped);
    }
}

#[test]
fn exits_and_continuations_keep_both_halves() {
    for conv in [CallConv::FAST, CallConv::C] {
        let (signature, words) = many(conv);
        let mut f = jit().draft("f", signature.clone());
        let params: Vec<_> = (0..signature.params.len()).map(|index| f.param(index)).collect();
        let snapshot = f.snapshot(Resume { function: 0, position: 0 }, &params);
        f.exit(snapshot, Reason(0));
        let give_back = |exit: &Exit<'_>| {
            let words = |value: LiveValue| match value.vector() {
                Some(bits) => vec![bits as u64, (bits >> 64) as u64],
                None => vec![value.bits()],
            };
            Ok(exit.innermost().values().flat_map(words).collect())
        };
        // SAFETY: the handler needs little stack, and nothing is read through its results.
        f.on_exit(unsafe { ExitHandler::new(give_back) });
        let func = f.compile().unwrap();
        assert_eq!(call(&func, &words).unwrap(), words);

        let site = func.exits().next().unwrap();
        let (mut rest, resumed) = site.continuation();
        rest.ret(&resumed.frames[0].values);
        rest.attach().unwrap();
        assert_eq!((call(&func, &words).unwrap(), site.count()), (words, 1));
    }
}

#[test]
fn an_exit_without_stack_for_its_handler_reports_both_halves() {
    let seen = Arc::new(std::sync::Mutex::new(Vec::new()));
    let list = seen.clone();
    let on_abandoned: OnAbandoned = Arc::new(move |_, value| list.lock().unwrap().push(value.vector()));
    let options = Options { host_headroom: 1 << 30, on_abandoned: Some(on_abandoned), ..options() };
    let mut f = Jit::with_options(options).unwrap().draft("f", Signature::new([V128], []));
    let owned = (f.param(0), Note { owned: true, tag: 0 });
    let snapshot = f.snapshot_noted(None, Resume::default(), [owned]);
    f.exit(snapshot, Reason(0));
    let trap = call(&f.compile().unwrap(), &[5, 7]).unwrap_err();
    assert_eq!(trap.code(), Some(TrapCode::STACK_OVERFLOW));
    assert_eq!(*seen.lock().unwrap(), [Some(7 << 64 | 5)]);
}
