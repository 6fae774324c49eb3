//! Assumptions, replaceable functions and caches.

use crate::*;

fn nullary() -> Signature {
    Signature::new([], [I64])
}

/// Returns what `callee` does, or after invalidation has the handler add 1000 to that.
fn dependent(jit: &Jit, assumption: &Assumption, callee: &Func) -> Draft {
    let (mut f, _) = draft(jit, nullary());
    finish_dependent(&mut f, callee);
    f.assume(assumption);
    f.on_exit(handler(|exit| Ok(vec![exit.innermost().value(0).bits() + 1000])));
    f
}

fn finish_dependent(f: &mut Draft, callee: &Func) {
    let results = f.call_func(callee, &[]);
    let snapshot = f.snapshot(at(0), &results);
    f.patch_point(snapshot, Reason(0));
    f.ret(&results);
}

/// Returns 7, and breaks `assumption` on the call of this number.
fn breaking(jit: &Jit, assumption: &Assumption, number: u64) -> Func {
    let (assumption, countdown) = (assumption.clone(), Countdown::once(number));
    host(jit, nullary(), move |call| {
        call.set_result(0, 7);
        if countdown.tick() { assumption.invalidate().map_err(Trap::host) } else { Ok(()) }
    })
}

#[test]
fn frames_on_the_stack_deoptimize_with_the_result_of_their_call() {
    let (jit, broken, whole) = (jit(), Assumption::new(), Assumption::new());
    let inner = dependent(&jit, &broken, &breaking(&jit, &broken, 2)).compile().unwrap();
    let middle = dependent(&jit, &whole, &inner).compile().unwrap();
    let outer = dependent(&jit, &broken, &middle).compile().unwrap();
    assert_eq!([(); 3].map(|()| call(&outer, &[]).unwrap()[0]), [7, 2007, 2007]);
    assert_eq!([&inner, &middle, &outer].map(Func::is_valid), [false, true, false]);
    assert_eq!((broken.holds(), whole.holds()), (false, true));
}

#[test]
fn code_whose_assumption_broke_while_it_was_compiling_is_refused() {
    let assumption = Assumption::new();
    let broken = assumption.clone();
    let observer: Observer = Arc::new(move |_, stage| {
        if matches!(stage, Stage::Emitted { .. }) {
            broken.invalidate().unwrap();
        }
    });
    let jit = Jit::with_options(Options { observer: Some(observer), ..options() }).unwrap();
    let callee = breaking(&jit, &assumption, 0);
    let (f, before) = (dependent(&jit, &assumption, &callee), jit.code_in_use());
    assert!(matches!(jit.spawn(|_| f.compile()).wait(), Err(Error::Invalidated)));
    assert_eq!(jit.code_in_use(), before);
}

#[test]
fn a_continuation_inherits_assumptions_and_is_detached_when_one_breaks() {
    for is_inherited in [false, true] {
        let (jit, assumption) = (jit(), Assumption::new());
        let (mut f, _) = draft(&jit, nullary());
        f.assume(&if is_inherited { assumption.clone() } else { Assumption::new() });
        f.on_exit(handler(|exit| Ok(vec![exit.innermost().value(0).bits() + 1000])));
        let zero = f.iconst(I64, 0);
        let snapshot = f.snapshot(at(0), &[zero]);
        f.exit(snapshot, Reason(0));
        let func = f.compile().unwrap();
        let site = func.exits().next().unwrap();
        let continuation = || {
            let (mut f, _) = site.continuation();
            finish_dependent(&mut f, &breaking(&jit, &assumption, 2));
            f
        };
        let (mut f, late) = (continuation(), continuation());
        if !is_inherited {
            f.assume(&assumption);
        }
        let attached = f.attach().unwrap();
        assert_eq!([(); 3].map(|()| call(&func, &[]).unwrap()[0]), [7, 1007, 1000]);
        assert!(matches!(site.attach(&attached), Err(Error::Invalidated)));
        assert_eq!(late.attach().is_err(), is_inherited);
        continuation().attach().unwrap();
        assert_eq!(call(&func, &[]).unwrap(), [7]);
    }
}

#[test]
fn a_loop_without_calls_sees_an_invalidation_from_another_thread() {
    let (jit, assumption, turns) = (jit(), Assumption::new(), AtomicU64::new(0));
    let (mut f, _) = draft(&jit, nullary());
    let (head, counter, one) = (f.block(), f.volatile_pointer(turns.as_ptr() as usize), f.iconst(I64, 1));
    f.jump(head);
    f.switch_to(head);
    let old = f.load(I64, counter, 0);
    let new = f.add(old, one);
    f.store(counter, 0, new);
    let snapshot = f.snapshot(at(0), &[new]);
    f.patch_point(snapshot, Reason(0));
    f.jump(head);
    f.assume(&assumption);
    f.on_exit(returning_values());
    let func = f.compile().unwrap();
    std::thread::scope(|scope| {
        let running = scope.spawn(|| call(&func, &[]).unwrap()[0]);
        while turns.load(SeqCst) == 0 {
            std::thread::yield_now();
        }
        assumption.invalidate().unwrap();
        let seen = turns.load(SeqCst);
        assert!((seen..=seen + 1).contains(&running.join().unwrap()));
    });
}

#[test]
fn a_replaceable_function_follows_its_target_until_that_is_invalid() {
    in_each_convention(|jit, conv| {
        let (signature, assumption) = (Signature::new([I64; 12], [I64]).with_conv(conv), Assumption::new());
        let slot = jit.replaceable(&constant(jit, signature.clone(), 1).compile().unwrap()).unwrap();
        let caller = demanding_caller(jit, slot.func());
        let state = || (call(&caller, &[0; 12]).unwrap()[0], slot.is_replaced(), slot.target().is_some());
        assert_eq!(state(), (1, false, false));
        let mut f = constant(jit, signature.clone(), 2);
        f.assume(&assumption);
        let target = f.compile().unwrap();
        slot.set(&target).unwrap();
        assert_eq!(state(), (2, true, true));
        slot.reset();
        assert_eq!(state(), (1, false, false));
        slot.set(&target).unwrap();
        assumption.invalidate().unwrap();
        assert_eq!(state(), (1, false, false));
        assert!(matches!(slot.set(&target), Err(Error::Invalidated)));
        assert!(matches!(
            slot.set(&constant(jit, nullary(), 3).compile().unwrap()),
            Err(Error::Signature { .. })
        ));

        // A former target has no say any more.
        let [former, latter] = [4, 5].map(|value| constant(jit, signature.clone(), value).compile().unwrap());
        [&former, &latter].into_iter().for_each(|target| slot.set(target).unwrap());
        former.invalidate().unwrap();
        assert_eq!(state(), (5, true, true));
    });
}

#[test]
fn a_call_cache_goes_to_its_target_only_with_its_key() {
    let (jit, signature) = (jit(), Signature::new([F64, I32], [I64]));
    let [miss, hit] = [1, 2].map(|value| constant(&jit, signature.clone(), value).compile().unwrap());
    let cache = jit.call_cache(&miss, 1).unwrap();
    let caller = demanding_caller(&jit, cache.func());
    let results = || [0, 5, 6].map(|key| call(&caller, &[0, key]).unwrap()[0]);
    assert_eq!(results(), [1, 1, 1]);
    cache.set(5, &hit).unwrap();
    assert_eq!(results(), [1, 2, 1]);
    cache.set(6, &hit).unwrap();
    assert_eq!(results(), [1, 1, 2]);
    hit.invalidate().unwrap();
    assert_eq!(results(), [1, 1, 1]);
    for key in [0, 2] {
        assert!(matches!(jit.call_cache(&miss, key), Err(Error::CacheKey(_))));
    }
}

#[test]
fn an_inline_cache_runs_its_miss_once_for_each_change_of_key() {
    let (jit, cache, misses) = (jit(), InlineCache::new(), Arc::new(AtomicU64::new(0)));
    let count = misses.clone();
    let look_up = host(&jit, Signature::new([I32], [I32]), move |call| {
        count.fetch_add(1, SeqCst);
        call.set_result(0, !call.arg(0));
        Ok(())
    });
    let (mut f, params) = draft(&jit, Signature::new([I32], [I32]));
    let value = f.cached(&cache, params[0], |f| f.call_func(&look_up, &params)[0]);
    f.ret(&[value]);
    let func = f.compile().unwrap();
    for (key, expected) in [(0u32, 1), (0, 1), (9, 2), (9, 2), (0, 3)] {
        assert_eq!(
            (call(&func, &[key.into()]).unwrap(), misses.load(SeqCst)),
            (vec![(!key).into()], expected)
        );
        assert_eq!(cache.get(), Some((key, !key)));
    }
    cache.set(4, 44);
    assert_eq!(call(&func, &[4]).unwrap(), [44]);
    cache.clear();
    assert_eq!((cache.get(), call(&func, &[4]).unwrap()), (None, vec![(!4u32).into()]));
}

#[test]
fn background_work_gives_its_result_or_its_panic() {
    for threads in [Threads::Current, Threads::Count(1), Threads::Count(2)] {
        let jit = Jit::with_options(Options { threads, ..options() }).unwrap();
        let mut pending = jit.spawn(|jit| constant(jit, nullary(), 3).compile());
        let func = std::iter::repeat_with(std::thread::yield_now).find_map(|()| pending.poll());
        assert_eq!((call(&func.unwrap().unwrap(), &[]).unwrap(), pending.poll().is_none()), (vec![3], true));
        let panicking = jit.spawn(|_| std::panic::resume_unwind(Box::new(1)));
        assert!(
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| -> () { panicking.wait() })).is_err()
        );
    }
}

#[test]
fn after_a_fork_each_process_patches_only_its_own_code() {
    let (jit, assumptions) = (jit(), [(); 2].map(|()| Assumption::new()));
    let funcs =
        assumptions.each_ref().map(|it| dependent(&jit, it, &breaking(&jit, it, 0)).compile().unwrap());
    let results = || funcs.each_ref().map(|func| call(func, &[]).unwrap()[0]);
    assert_eq!(results(), [7, 7]);
    let (joined, stop) = (std::sync::Barrier::new(2), std::sync::Barrier::new(2));
    std::thread::scope(|scope| {
        // A mutator that never polls, and that the child must not wait for.
        scope.spawn(|| {
            let _mutator = jit.mutator();
            joined.wait();
            stop.wait();
        });
        joined.wait();
        let mut status = -1;
        // SAFETY: the child uses only the allocator and the engine, which both prepare for a fork.
        unsafe {
            let pid = libc::fork();
            if pid == 0 {
                drop(jit.stop_the_world());
                libc::_exit((assumptions[0].invalidate().is_err() || results() != [1007, 7]).into());
            }
            assumptions[1].invalidate().unwrap();
            libc::waitpid(pid, &mut status, 0);
        }
        stop.wait();
        assert_eq!((status, results()), (0, [7, 1007]));
    });
}

/// A patch is one store, so it must lie within an aligned block, and apart from its neighbours.
#[test]
fn adjacent_patch_points_can_be_patched_at_any_offset() {
    let jit = Jit::with_options(Options { on_exit: Some(returning_values()), ..options() }).unwrap();
    for padding in 0..16 {
        let (mut f, _) = draft(&jit, nullary());
        (0..padding).for_each(|_| f.nop());
        let numbers = [1, 2, 3].map(|number| f.iconst(I64, number));
        for &number in &numbers[..2] {
            let snapshot = f.snapshot(at(0), &[number]);
            f.patch_point(snapshot, Reason(0));
        }
        f.ret(&numbers[2..]);
        let func = f.compile().unwrap();
        assert_eq!(call(&func, &[]).unwrap(), [3]);
        func.invalidate().unwrap();
        assert_eq!(call(&func, &[]).unwrap(), [1]);
    }
}
