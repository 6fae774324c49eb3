//! Exits, continuations, invalidation and collection, from a client's side.

mod collection;
mod continuations;
mod exits;
mod invalidation;
mod stress;

use Type::*;
use davit_jit_runtime::*;
use davit_semispace::{Heap, field, int};
use registers::*;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

/// A value in the lowest bit, as the heap has its integers.
const INTS: IntTag = IntTag { ty: I64, shift: 1, tag: Tag::low(1, 1) };

fn options() -> Options {
    Options { verify: true, ..Options::default() }
}

fn jit() -> Jit {
    Jit::with_options(options()).unwrap()
}

/// An engine with Davit's convention, C's, and some of a client's. Those take two pinned parameters at most.
fn with_conventions(mut options: Options) -> (Jit, Vec<CallConv>) {
    let scarce = Convention {
        params: [vec![RAX], vec![]],
        results: [vec![RCX], vec![xmm(3)]],
        preserved: Default::default(),
        callee_pops: false,
        ..Convention::fast()
    };
    let generous = Convention { preserved: Convention::fast().preserved | R9 | R10, ..Convention::fast() };
    let pinned = [&[R14, R15][..], &[RDI]].map(|pinned| Convention::fast().with_pinned(pinned));
    let added =
        pinned.into_iter().chain([scarce, generous]).map(|conv| options.target.add_convention(conv).unwrap());
    let conventions = [CallConv::FAST, CallConv::C].into_iter().chain(added).collect();
    (Jit::with_options(options).unwrap(), conventions)
}

/// Runs `check` with each convention, without and with frame pointers.
fn in_each_convention(mut check: impl FnMut(&Jit, CallConv)) {
    for frame_pointers in [false, true] {
        let mut options = options();
        options.target.frame_pointers = frame_pointers;
        let (jit, conventions) = with_conventions(options);
        conventions.into_iter().for_each(|conv| check(&jit, conv));
    }
}

fn draft(jit: &Jit, signature: Signature) -> (Draft, Vec<Value>) {
    let count = signature.params.len();
    let f = jit.draft("f", signature);
    let params = (0..count).map(|index| f.param(index)).collect();
    (f, params)
}

fn at(position: u32) -> Resume {
    Resume { function: 0, position }
}

fn call(func: &Func, args: &[u64]) -> Result<Vec<u64>, Trap> {
    let mut words = args.to_vec();
    words.resize(args.len().max(func.signature().results.len()), 0);
    // SAFETY: the tests' functions touch only what they are given.
    unsafe { func.call(&mut words)? };
    words.truncate(func.signature().results.len());
    Ok(words)
}

fn handler(handler: impl Fn(&Exit<'_>) -> Result<Vec<u64>, Trap> + Send + Sync + 'static) -> ExitHandler {
    // SAFETY: the tests' handlers need little stack, and give what their callers expect.
    unsafe { ExitHandler::new(handler) }
}

/// Returns the values of the innermost frame.
fn returning_values() -> ExitHandler {
    handler(|exit| Ok(exit.innermost().values().map(LiveValue::bits).collect()))
}

fn host(
    jit: &Jit,
    signature: Signature,
    function: impl Fn(&HostCall<'_>) -> Result<(), Trap> + Send + Sync + 'static,
) -> Func {
    // SAFETY: the tests' closures need little stack, and give what their callers expect.
    unsafe { jit.managed_host_function("host", signature, function) }.unwrap()
}

fn constant(jit: &Jit, signature: Signature, value: i64) -> Draft {
    let (mut f, _) = draft(jit, signature);
    let value = f.iconst(I64, value);
    f.ret(&[value]);
    f
}

/// Calls `callee` with its own parameters while every register that a call preserves is in use. It traps
/// if one has changed.
fn demanding_caller(jit: &Jit, callee: &Func) -> Func {
    static WORDS: [u64; 8] = [11, 22, 33, 44, 55, 66, 77, 88];
    let (mut f, params) = draft(jit, callee.signature().clone().with_conv(CallConv::FAST));
    let words = f.volatile_pointer(WORDS.as_ptr() as usize);
    let kept: Vec<_> = (0..8).map(|index| f.load(I64, words, 8 * index)).collect();
    let results = f.call_func(callee, &params);
    for (value, word) in kept.into_iter().zip(WORDS) {
        let expected = f.constant(I64, word);
        let changed = f.icmp(IntCond::Ne, value, expected);
        f.trap_if(changed, TrapCode::user(9));
    }
    f.ret(&results);
    f.compile().unwrap()
}

/// Two words for pinned registers and then every type in turn, with a value for each.
fn assorted(count: usize) -> (Vec<Type>, Vec<u64>) {
    let types = [Ptr, I64].into_iter().chain(Type::SCALARS.into_iter().cycle()).take(count);
    types.zip(1u64..).map(|(ty, n)| (ty, n.wrapping_mul(0x9e37_79b9_7f4a_7c15) & ty.mask())).unzip()
}

/// Runs `check` in each convention, on signatures of several sizes whose results are their last parameters in
/// reverse. It is given arguments, and the results for them.
fn with_reversing_signatures(mut check: impl FnMut(&Jit, Signature, &[u64], &[u64])) {
    in_each_convention(|jit, conv| {
        for (params, results) in [(2, 0), (3, 1), (8, 2), (9, 3), (40, 40)] {
            let (types, args) = assorted(params);
            let signature = Signature::new(types.clone(), types.into_iter().rev().take(results));
            let expected: Vec<_> = args.iter().rev().take(results).copied().collect();
            check(jit, signature.with_conv(conv), &args, &expected);
        }
    });
}

fn collect(jit: &Jit, heap: &Heap) {
    let world = jit.stop_the_world();
    // SAFETY: the collector only moves objects, and every call in the tests is a safepoint.
    heap.collect(|visit| unsafe { world.visit_roots(visit) }.unwrap());
}

/// A host function without parameters that collects.
fn collector(jit: &Jit, heap: &Arc<Heap>) -> Func {
    let heap = heap.clone();
    host(jit, Signature::default(), move |call| {
        collect(call.jit(), &heap);
        Ok(())
    })
}

/// An object whose one field is the integer `value`.
fn boxed(heap: &Heap, value: i64) -> u64 {
    let object = heap.allocate(0, 1).unwrap();
    heap.set(object, 0, int(value));
    object
}

/// The sum of the integers in such objects.
fn sum_of(f: &mut Builder, objects: &[Value]) -> Value {
    let zero = f.iconst(I64, 0);
    objects.iter().fold(zero, |sum, &object| {
        let word = f.load(Ref, object, field(0));
        let value = f.unbox_int(INTS, word);
        f.add(sum, value)
    })
}

/// Runs `work` on a thread with a stack of `bytes`.
fn on_stack<T: Send>(bytes: usize, work: impl FnOnce() -> T + Send) -> T {
    let thread = std::thread::Builder::new().stack_size(bytes);
    std::thread::scope(|scope| thread.spawn_scoped(scope, work).unwrap().join().unwrap())
}
