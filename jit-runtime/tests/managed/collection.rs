//! Roots, under a collector that moves everything and rejects a root that is stale or is shown twice.

use crate::*;
use std::cell::Cell;
use std::sync::atomic::AtomicBool;

const OBJECTS: usize = 10;

fn summing(conv: CallConv) -> Signature {
    Signature::new([Ref; OBJECTS], [I64]).with_conv(conv)
}

/// Passes its objects to `callee`, turned by `turn` places, and adds the first `kept` to the result.
fn keeping(jit: &Jit, conv: CallConv, callee: &Func, turn: usize, kept: usize) -> Func {
    let (mut f, params) = draft(jit, summing(conv));
    let mut args = params.clone();
    args.rotate_left(turn);
    let inner = f.call_func(callee, &args)[0];
    let own = sum_of(&mut f, &params[..kept]);
    let total = f.add(inner, own);
    f.ret(&[total]);
    f.compile().unwrap()
}

/// A host function that collects, and then gives the sum of its objects plus what `callee` makes of them.
fn through_rust(jit: &Jit, heap: &Arc<Heap>, conv: CallConv, callee: Option<Func>) -> Func {
    let heap = heap.clone();
    host(jit, summing(conv), move |host| {
        collect(host.jit(), &heap);
        let args = || (0..OBJECTS).map(|index| host.arg(index));
        let inner =
            callee.as_ref().map_or(Ok(vec![0]), |callee| call(callee, &args().collect::<Vec<_>>()))?;
        host.set_result(0, inner[0] + args().map(|object| heap.get(object, 0) >> 1).sum::<u64>());
        Ok(())
    })
}

#[test]
fn roots_are_found_across_rust_and_every_pair_of_conventions() {
    let ((jit, conventions), heap) = (with_conventions(options()), Arc::new(Heap::new(256)));
    for (&outer, &inner) in
        conventions.iter().flat_map(|outer| conventions.iter().map(move |inner| (outer, inner)))
    {
        for (turn, kept) in [(0, 0), (0, 3), (1, 2), (3, OBJECTS)] {
            let mut func = None;
            for _ in 0..2 {
                let host = through_rust(&jit, &heap, inner, func);
                let chain = [inner, inner, outer, outer].into_iter();
                func = Some(chain.fold(host, |callee, conv| keeping(&jit, conv, &callee, turn, kept)));
            }
            let args = [(); OBJECTS].map(|()| boxed(&heap, 1));
            let expected = 2 * (OBJECTS + 4 * kept) as u64;
            assert_eq!(call(&func.unwrap(), &args).unwrap(), [expected], "{outer:?} calls {inner:?}");
        }
    }
}

#[test]
fn a_pinned_register_that_is_lent_for_a_raw_word_is_not_a_root() {
    let ((jit, conventions), heap) = (with_conventions(options()), Arc::new(Heap::new(16)));
    let (conv, collect) = (conventions[2], collector(&jit, &heap));
    let (mut f, _) = draft(&jit, Signature::new([I64; 2], []).with_conv(conv));
    f.call_func(&collect, &[]);
    f.ret(&[]);
    let mut func = f.compile().unwrap();
    for level in 0..3 {
        let (mut f, params) = draft(&jit, Signature::new([Ref; 2], [I64]).with_conv(conv));
        let raw = f.iconst(I64, 0x1230);
        f.call_func(&func, &if level == 0 { vec![raw; 2] } else { params.clone() });
        let sum = sum_of(&mut f, &params);
        f.ret(&[sum]);
        func = f.compile().unwrap();
    }
    assert_eq!(call(&func, &[boxed(&heap, 3), boxed(&heap, 4)]).unwrap(), [7]);
}

#[test]
fn slots_embedded_references_and_results_in_flight_are_roots() {
    let (jit, heap) = (jit(), Arc::new(Heap::new(64)));
    let own = heap.clone();
    let allocate = host(&jit, Signature::new([I64], [Ref, Ref]), move |call| {
        for index in 0..2 {
            call.set_result(index, boxed(&own, call.arg(0) as i64));
            collect(call.jit(), &own);
        }
        Ok(())
    });
    // The cell is a root before any code has it, and another is made a root by being linked.
    let cell = jit.root(boxed(&heap, 100));
    collect(&jit, &heap);
    let (mut f, params) = draft(&jit, Signature::new([I64], [I64]));
    let (early, late) = (f.embed(&cell), f.embed(&Arc::new(boxed(&heap, 1000).into())));
    drop(cell);
    let slot = f.traced_slot(3);
    let first = f.call_func(&allocate, &params);
    f.store(slot, 16, first[0]);
    let second = f.call_func(&allocate, &params);
    let stored = f.load_with(Ref, Access::of(Ref).with(MemFlags::VOLATILE), slot, 16);
    let sum = sum_of(&mut f, &[early, late, stored, first[1], second[0], second[1]]);
    f.ret(&[sum]);
    let func = jit.spawn(|_| f.compile()).wait().unwrap();
    assert_eq!(call(&func, &[2]).unwrap(), [1108]);

    collect(&jit, &heap);
    assert_eq!(heap.used(), 4);
    drop(func);
    collect(&jit, &heap);
    assert_eq!(heap.used(), 0);
}

#[test]
fn a_handlers_values_follow_their_objects_while_it_allocates() {
    in_each_convention(|jit, conv| {
        let heap = Arc::new(Heap::new(256));
        let (mut f, params) = draft(jit, summing(conv));
        let offset = f.iconst(I64, field(0).into());
        let (interior, embedded) = (f.ptr_add(params[9], offset), f.embed(&jit.root(boxed(&heap, 50))));
        let pair = f.object(1, &[params[8], embedded]);
        let holder = f.object(2, &[pair, pair]);
        let snapshot = f.snapshot(at(0), &[&[interior, holder, pair], &params[..8]].concat());
        f.exit(snapshot, Reason(0));
        let own = heap.clone();
        f.on_exit(handler(move |exit| {
            exit.materialize(|object| {
                collect(exit.jit(), &own);
                let new = own.allocate(object.shape(), object.fields().len()).ok_or(Trap::host("full"))?;
                object.fields().enumerate().for_each(|(index, value)| own.set(new, index, value.bits()));
                Ok::<_, Trap>(new)
            })?;
            call(&collector(exit.jit(), &own), &[])?;
            let values: Vec<_> = exit.innermost().values().map(LiveValue::bits).collect();
            let (holder, pair) = (values[1], values[2]);
            assert_eq!((own.shape(holder), own.get(holder, 0), own.get(holder, 1)), (2, pair, pair));
            assert!(exit.pinned(0).is_none_or(|pinned| pinned == values[3]));
            let others = [values[0] - field(0) as u64, own.get(pair, 0), own.get(pair, 1)];
            Ok(vec![values[3..].iter().chain(&others).map(|&object| own.get(object, 0) >> 1).sum()])
        }));
        let func = keeping(jit, conv, &keeping(jit, CallConv::FAST, &f.compile().unwrap(), 0, 5), 0, OBJECTS);
        let args = [(); OBJECTS].map(|()| boxed(&heap, 1));
        assert_eq!(call(&func, &args).unwrap(), [50 + 10 + 5 + 10], "{conv:?}");
    });
}

#[test]
fn abandoned_values_are_roots_until_they_are_reported() {
    let (heap, total) = (Arc::new(Heap::new(64)), Arc::new(AtomicU64::new(0)));
    let (own, sum) = (heap.clone(), total.clone());
    let on_abandoned: OnAbandoned = Arc::new(move |jit, value| {
        collect(jit, &own);
        sum.fetch_add(own.get(value.bits(), 0) >> 1, SeqCst);
    });
    let jit = Jit::with_options(Options { on_abandoned: Some(on_abandoned), ..options() }).unwrap();
    let own = heap.clone();
    let failing = host(&jit, Signature::default(), move |call| {
        collect(call.jit(), &own);
        Err(Trap::host("no"))
    });
    let (mut f, params) = draft(&jit, Signature::new([Ref; OBJECTS], []));
    let snapshot =
        f.snapshot_noted(None, at(0), params.iter().map(|&value| (value, Note { owned: true, tag: 0 })));
    f.during_call(snapshot);
    f.call_func(&failing, &[]);
    f.ret(&[]);
    call(&f.compile().unwrap(), &(0..OBJECTS as i64).map(|n| boxed(&heap, n)).collect::<Vec<_>>())
        .unwrap_err();
    assert_eq!(total.load(SeqCst), 45);
}

#[test]
fn each_engine_sees_only_its_own_roots() {
    let [(outer, outer_heap), (inner, inner_heap)] = [(); 2].map(|()| (jit(), Arc::new(Heap::new(64))));
    let guest =
        keeping(&inner, CallConv::FAST, &through_rust(&inner, &inner_heap, CallConv::FAST, None), 0, OBJECTS);
    let visit = host(&outer, summing(CallConv::FAST), move |host| {
        host.set_result(0, call(&guest, &[(); OBJECTS].map(|()| boxed(&inner_heap, 10)))?[0]);
        Ok(())
    });
    let func = keeping(&outer, CallConv::FAST, &visit, 0, OBJECTS);
    assert_eq!(call(&func, &[(); OBJECTS].map(|()| boxed(&outer_heap, 1))).unwrap(), [210]);
}

#[test]
fn a_collection_under_a_direct_foreign_call_is_an_error() {
    extern "C" fn foreign(jit: &Jit) -> u64 {
        // SAFETY: no root is changed.
        u64::from(unsafe { jit.stop_the_world().visit_roots(|_| {}) } == Err(RootsError))
    }
    let jit = jit();
    let (mut f, params) = draft(&jit, Signature::new([Ptr], [I64]));
    let sig = f.declare().signature(Signature::new([Ptr], [I64]).with_conv(CallConv::C));
    let results = f.call_native(sig, foreign as *const () as usize, &params);
    f.ret(&results);
    assert_eq!(call(&f.compile().unwrap(), &[&raw const jit as u64]).unwrap(), [1]);
}

#[test]
fn threads_are_stopped_at_polls_in_rust_and_while_they_block() {
    const COLLECTIONS: usize = 200;
    let (jit, heap, done) = (jit(), Heap::new(256), AtomicBool::new(false));
    // Polls until it is told to stop, and traps if the sum of its objects ever changes.
    let (mut f, params) = draft(&jit, summing(CallConv::FAST));
    let (head, flag, first) =
        (f.block(), f.volatile_pointer(done.as_ptr() as usize), sum_of(&mut f, &params));
    f.jump(head);
    f.switch_to(head);
    f.safepoint();
    let sum = sum_of(&mut f, &params);
    let changed = f.icmp(IntCond::Ne, sum, first);
    f.trap_if(changed, TrapCode::user(0));
    let stop = f.load(I8, flag, 0);
    f.jump_unless(stop, head);
    f.ret(&[sum]);
    let func = f.compile().unwrap();

    let (joined, finished) = (std::sync::Barrier::new(5), std::sync::Barrier::new(3));
    let compiled =
        |_: &Cell<u64>| assert_eq!(call(&func, &[(); OBJECTS].map(|()| boxed(&heap, 2))).unwrap(), [20]);
    let polling = |root: &Cell<u64>| {
        while !done.load(SeqCst) {
            jit.safepoint();
            assert_eq!(heap.get(root.get(), 0), int(9));
            std::thread::yield_now();
        }
    };
    // SAFETY: the thread only waits.
    let blocked = |_: &Cell<u64>| _ = unsafe { jit.blocking(|| finished.wait()) };
    let collecting = |root: &Cell<u64>| {
        (0..COLLECTIONS).for_each(|_| collect(&jit, &heap));
        blocked(root);
        done.store(true, SeqCst);
    };
    type Job<'a> = &'a (dyn Fn(&Cell<u64>) + Sync);
    let jobs: [Job<'_>; 5] = [&compiled, &polling, &blocked, &collecting, &collecting];
    std::thread::scope(|scope| {
        for job in &jobs {
            scope.spawn(|| {
                let (_mutator, root) = (jit.mutator(), [Cell::new(boxed(&heap, 9))]);
                joined.wait();
                jit.with_roots(&root, || job(&root[0]));
                assert_eq!(heap.get(root[0].get(), 0), int(9));
            });
        }
    });
    assert_eq!(heap.collections(), 2 * COLLECTIONS);
}
