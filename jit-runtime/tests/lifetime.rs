//! When code is freed. These tests take turns, since any thread that runs compiled code delays that.

mod counting;

use Type::*;
use davit_jit_runtime::*;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Barrier, Mutex, MutexGuard, PoisonError, Weak};

/// An engine whose exits return their first value, and the turn to use it.
fn engine(options: Options) -> (MutexGuard<'static, ()>, Jit) {
    static TURN: Mutex<()> = Mutex::new(());
    // SAFETY: every function here returns one integer.
    let on_exit = Some(unsafe { ExitHandler::new(|exit| Ok(vec![exit.innermost().value(0).bits()])) });
    (
        TURN.lock().unwrap_or_else(PoisonError::into_inner),
        Jit::with_options(Options { on_exit, ..options }).unwrap(),
    )
}

fn unary() -> Signature {
    Signature::new([I64], [I64])
}

fn call(func: &Func, argument: u64) -> u64 {
    let mut words = [argument];
    // SAFETY: the functions here only compute and call each other.
    unsafe { func.call(&mut words) }.unwrap();
    words[0]
}

fn host(jit: &Jit, function: impl Fn(u64) -> u64 + Send + Sync + 'static) -> Func {
    // SAFETY: the closures need little stack, and give any integer.
    unsafe { jit.typed_host_function("host", CallConv::FAST, move |n: u64| Ok(function(n))) }.unwrap()
}

/// Alive for as long as the code of `f`.
fn witness(f: &mut Draft) -> Weak<()> {
    let token = Arc::new(());
    f.imports().keep(token.clone());
    Arc::downgrade(&token)
}

fn is_alive(witness: &Weak<()>) -> bool {
    witness.strong_count() != 0
}

/// Returns 0 for 0, and otherwise one more than `callee` does for one less.
fn finish_counting(f: &mut Draft, n: Value, callee: &Func) {
    let (done, one) = (f.block(), f.iconst(I64, 1));
    f.jump_unless(n, done);
    let less = f.sub(n, one);
    let inner = f.call_func(callee, &[less])[0];
    let more = f.add(inner, one);
    f.ret(&[more]);
    f.switch_to(done);
    f.ret(&[n]);
}

fn counting(jit: &Jit, callee: &Func) -> (Func, Weak<()>) {
    let mut f = jit.draft("counting", unary());
    let (n, witness) = (f.param(0), witness(&mut f));
    finish_counting(&mut f, n, callee);
    (f.compile().unwrap(), witness)
}

/// Exits with its parameter: always by a guard, unless a patch point has first.
fn exiting(jit: &Jit, assumption: &Assumption) -> Draft {
    let mut f = jit.draft("exiting", unary());
    let n = f.param(0);
    let snapshot = f.snapshot(Resume::default(), &[n]);
    f.assume(assumption);
    f.patch_point(snapshot, Reason(0));
    f.exit(snapshot, Reason(1));
    f
}

fn guard_of(func: &Func) -> ExitSite {
    func.exits().find(|site| site.reason() == Reason(1)).unwrap()
}

#[test]
fn a_replaced_function_goes_at_once_unless_it_has_a_frame() {
    let (_turn, jit) = engine(Options::default());
    let identity = host(&jit, |n| n);
    let slot = jit.replaceable(&identity).unwrap();
    let (idle, idle_witness) = counting(&jit, &identity);
    slot.set(&idle).unwrap();
    drop(idle);
    assert!(call(slot.func(), 3) == 3 && is_alive(&idle_witness));

    // The innermost call unlinks its callers, of which only the outer one was the target.
    let witnesses = Arc::new(Mutex::new(Vec::new()));
    let (own, engine, watched) = (slot.clone(), jit.clone(), witnesses.clone());
    let unlinking = host(&jit, move |n| {
        own.reset();
        engine.reclaim();
        n + watched.lock().unwrap().iter().filter(|witness| is_alive(witness)).count() as u64
    });
    let (inner, inner_witness) = counting(&jit, &unlinking);
    let (outer, outer_witness) = counting(&jit, &inner);
    witnesses.lock().unwrap().extend([inner_witness, outer_witness]);
    slot.set(&outer).unwrap();
    drop((inner, outer));
    assert!(!is_alive(&idle_witness));
    assert_eq!(call(slot.func(), 10), 12);
    assert!(!witnesses.lock().unwrap().iter().any(is_alive));
}

#[test]
fn a_continuation_outlives_its_function_while_it_has_a_frame() {
    let (_turn, jit) = engine(Options::default());
    let slot = jit.replaceable(&host(&jit, |n| n)).unwrap();
    let func = exiting(&jit, &Assumption::new()).compile().unwrap();
    let (mut f, resumed) = guard_of(&func).continuation();
    let (own, engine, witness) = (slot.clone(), jit.clone(), witness(&mut f));
    let watched = witness.clone();
    let unlinking = host(&jit, move |_| {
        let before = engine.code_in_use();
        own.reset();
        engine.reclaim();
        u64::from(is_alive(&watched) && engine.code_in_use() < before)
    });
    finish_counting(&mut f, resumed.frames[0].values[0], &unlinking);
    f.attach().unwrap();
    slot.set(&func).unwrap();
    drop(func);
    assert_eq!((call(slot.func(), 1), is_alive(&witness)), (2, false));
}

#[test]
fn another_threads_frames_keep_their_code_and_nothing_else_once_it_is_parked() {
    let (_turn, jit) = engine(Options::default());
    let (steps, engine) = (Arc::new(Barrier::new(2)), jit.clone());
    let own = steps.clone();
    let waiting = host(&jit, move |n| {
        (0..2).for_each(|_| _ = own.wait());
        // SAFETY: the thread only waits.
        unsafe { engine.blocking(|| (0..2).for_each(|_| _ = own.wait())) };
        n
    });
    let [slot, other] = [(); 2].map(|()| jit.replaceable(&waiting).unwrap());
    let [running, idle] = [&slot, &other].map(|slot| {
        let (func, witness) = counting(&jit, &waiting);
        slot.set(&func).map(|()| witness).unwrap()
    });
    let mut seen = Vec::new();
    std::thread::scope(|scope| {
        let thread = scope.spawn(|| (jit.mutator(), call(slot.func(), 5)).1);
        for _ in 0..2 {
            steps.wait();
            [&slot, &other].into_iter().for_each(Replaceable::reset);
            jit.reclaim();
            seen.push([&running, &idle].map(is_alive));
            steps.wait();
        }
        assert_eq!(thread.join().unwrap(), 5);
    });
    assert_eq!((seen, is_alive(&running)), (vec![[true, true], [true, false]], false));
}

#[test]
fn recursive_functions_live_for_any_caller_and_then_go_together() {
    let (_turn, jit) = engine(Options::default());
    let fallback = host(&jit, |_| 1000);
    call(&fallback, 0);
    let before = jit.code_in_use();
    for count in [1, 2, 500] {
        let slots: Vec<_> = (0..count).map(|_| jit.replaceable(&fallback).unwrap()).collect();
        for (slot, next) in slots.iter().zip(slots.iter().cycle().skip(1)) {
            slot.set(&counting(&jit, next.func()).0).unwrap();
        }
        let (caller, _) = counting(&jit, slots[0].func());
        drop(slots);
        jit.reclaim();
        assert_eq!(call(&caller, 700), 700);
        drop(caller);
        jit.reclaim();
        assert_eq!(jit.code_in_use(), before);
    }
}

#[test]
fn chains_and_cycles_of_continuations_are_freed() {
    let (_turn, jit) = engine(Options::default());
    for is_cycle in [false, true] {
        let func = exiting(&jit, &Assumption::new()).compile().unwrap();
        let (mut site, mut first) = (guard_of(&func), None);
        for _ in 0..2000 {
            let (mut f, resumed) = site.continuation();
            let snapshot = f.snapshot(Resume::default(), &resumed.frames[0].values);
            f.exit(snapshot, Reason(1));
            let continuation = f.attach().unwrap();
            site = guard_of(continuation.func());
            first.get_or_insert(continuation);
        }
        first.filter(|_| is_cycle).into_iter().for_each(|first| site.attach(&first).unwrap());
        drop(site);
        std::thread::Builder::new().stack_size(64 << 10).spawn(|| drop(func)).unwrap().join().unwrap();
        assert_eq!(jit.code_in_use() != 0, is_cycle);
        jit.reclaim();
        assert_eq!(jit.code_in_use(), 0);
    }
}

#[test]
fn a_budget_is_an_error_only_when_nothing_can_be_freed() {
    let (_turn, jit) = engine(Options { code_budget: Some(1024), ..Options::default() });
    let fallback = host(&jit, |n| n);
    for _ in 0..100 {
        let slot = jit.replaceable(&fallback).unwrap();
        slot.set(&counting(&jit, slot.func()).0).unwrap();
    }
    let compile = || exiting(&jit, &Assumption::new()).compile();
    let mut kept: Vec<_> = (0..100).map_while(|_| compile().ok()).collect();
    assert!(matches!(compile(), Err(Error::Heap(HeapError::Budget { budget: 1024, .. }))));
    assert!(kept.pop().is_some() && compile().is_ok() && jit.code_in_use() <= 1024);
}

/// Every version of the code returns its argument, by whichever way it goes.
#[test]
fn threads_run_patch_invalidate_and_free_the_same_code() {
    let (_turn, jit) = engine(Options::default());
    let engine = jit.clone();
    let fallback = host(&jit, move |n| (engine.safepoint(), n).1);
    let (slot, cache) = (jit.replaceable(&fallback).unwrap(), jit.call_cache(&fallback, 0).unwrap());
    call(&fallback, 0);
    let (before, done, calls) = (jit.code_in_use(), AtomicBool::new(false), AtomicU64::new(0));
    let shared = Mutex::new(Assumption::new());
    let run = |is_mutator: bool| {
        let _mutator = is_mutator.then(|| jit.mutator());
        while !done.load(SeqCst) {
            let n = calls.fetch_add(1, SeqCst) % 8;
            assert_eq!((call(slot.func(), n), call(cache.func(), n)), (n, n));
            jit.safepoint();
        }
    };
    let change = |round: u64| -> Result<(), Error> {
        let assumption = shared.lock().unwrap().clone();
        let func = exiting(&jit, &assumption).compile()?;
        slot.set(&func)?;
        cache.set(round % 8, &counting(&jit, slot.func()).0)?;
        for callee in [slot.func(), cache.func()] {
            let (mut f, resumed) = guard_of(&func).continuation();
            finish_counting(&mut f, resumed.frames[0].values[0], callee);
            f.attach()?;
        }
        match round % 64 {
            0 => drop(jit.stop_the_world()),
            1..8 => guard_of(&func).detach()?,
            8..16 => func.invalidate()?,
            16..32 => {
                *shared.lock().unwrap() = Assumption::new();
                assumption.invalidate()?;
            }
            _ => {}
        }
        Ok(())
    };
    let rounds = cycles(1000);
    std::thread::scope(|scope| {
        let run = &run;
        [false, true, true].into_iter().for_each(|is_mutator| _ = scope.spawn(move || run(is_mutator)));
        let changes = || {
            (0..rounds).for_each(|round| assert!(matches!(change(round), Ok(()) | Err(Error::Invalidated))))
        };
        let outcomes = [scope.spawn(changes), scope.spawn(changes)].map(|thread| thread.join());
        done.store(true, SeqCst);
        assert!(outcomes.iter().all(Result::is_ok));
    });
    slot.reset();
    cache.reset();
    jit.reclaim();
    assert_eq!(jit.code_in_use(), before);
}

/// The number in `DAVIT_CYCLES`, or else `quick`.
fn cycles(quick: u64) -> u64 {
    std::env::var("DAVIT_CYCLES").map_or(quick, |text| text.parse().expect("DAVIT_CYCLES is a number"))
}

fn resident_kb() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.trim_end_matches("kB").trim().parse().unwrap()
}

#[test]
fn compiling_and_freeing_leaves_memory_flat() {
    let (_turn, jit) = engine(Options::default());
    let (fallback, lasting) = (host(&jit, |n| n), Assumption::new());
    let cycle = |n: u64| {
        let (slot, assumption) = (jit.replaceable(&fallback).unwrap(), Assumption::new());
        let mut f = exiting(&jit, &assumption);
        f.assume(&lasting);
        f.embed(&jit.root(0));
        let func = f.compile().unwrap();
        slot.set(&func).unwrap();
        assert_eq!(call(slot.func(), n), n);
        // The continuation calls the function again, so they are a cycle unless they are invalidated.
        let (mut f, resumed) = guard_of(&func).continuation();
        finish_counting(&mut f, resumed.frames[0].values[0], slot.func());
        f.attach().unwrap();
        assert_eq!(call(slot.func(), 3), 3);
        if n.is_multiple_of(2) {
            assumption.invalidate().unwrap();
            assert_eq!(call(&func, n), n);
        }
    };
    // The most that is held at any time, with no call of `reclaim`.
    let peaks = |count| {
        let now = |n| (cycle(n), [jit.code_in_use(), counting::allocated()]).1;
        let [code, bytes] =
            (0..count).map(now).fold([0; 2], |most, now| [0, 1].map(|index| most[index].max(now[index])));
        [code, bytes, resident_kb() << 10]
    };
    let (count, early) = (cycles(5000), peaks(1000));
    let late = peaks(count);
    println!("bytes of code, allocated and resident: {early:?} in 1000 cycles, {late:?} in {count} more");
    assert!(
        late[0] <= early[0] + 1024 && late[1] <= early[1] + (16 << 10) && late[2] <= early[2] + (1 << 20)
    );
}
