//! Exits that jump to more code, and entries at loops.

use crate::*;

fn only_exit(func: &Func) -> ExitSite {
    assert_eq!(func.exits().len(), 1);
    func.exits().next().unwrap()
}

fn leave(f: &mut Builder, position: u32, values: &[Value]) {
    let snapshot = f.snapshot(at(position), values);
    f.exit(snapshot, Reason(0));
}

#[test]
fn a_chain_of_continuations_returns_in_every_convention() {
    with_reversing_signatures(|jit, signature, args, expected| {
        let (conv, params, results) = (signature.conv, args.len(), expected.len());
        let (mut f, values) = draft(jit, signature);
        let nothing = host(jit, Signature::default(), |_| Ok(()));
        f.call_func(&nothing, &[]);
        leave(&mut f, 0, &values);
        f.on_exit(handler(move |exit| {
            Ok(exit.innermost().values().take(params).rev().take(results).map(LiveValue::bits).collect())
        }));
        let func = f.compile().unwrap();
        let (caller, mut site) = (demanding_caller(jit, &func), only_exit(&func));

        // Each link takes another number of values from the stack, and its own exit is tried first.
        for extra in [30, 0, 7] {
            let (mut f, resumed) = site.continuation();
            let mut values = resumed.frames[0].values[..params].to_vec();
            let counter = host(jit, Signature::new([], [I64]), |_| Ok(()));
            values.extend((0..extra).map(|_| f.call_func(&counter, &[])[0]));
            leave(&mut f, 0, &values);
            let next = only_exit(f.attach().unwrap().func());
            let count = site.count();
            assert_eq!(call(&caller, args).unwrap(), expected, "{conv:?}, {params} parameters");
            assert_eq!((site.count(), next.count()), (count, 1));
            site = next;
        }
        let (mut f, resumed) = site.continuation();
        f.call_func(&nothing, &[]);
        f.ret(&resumed.frames[0].values[..params].iter().rev().take(results).copied().collect::<Vec<_>>());
        f.attach().unwrap();
        assert_eq!(
            (&*call(&caller, args).unwrap(), site.count()),
            (expected, 1),
            "{conv:?}, {params} parameters"
        );
    });
}

#[test]
fn constants_recovered_values_and_objects_are_rebuilt() {
    let (mut f, params) = draft(&jit(), Signature::new([I64], [I64]));
    let seven = f.iconst(I64, 7);
    let tagged = f.box_int(INTS, params[0]);
    let object = f.object(3, &[tagged]);
    leave(&mut f, 9, &[seven, tagged, object, object, params[0]]);
    let func = f.compile().unwrap();

    let (mut f, Resumed { frames, objects }) = only_exit(&func).continuation();
    let [seven, tagged, object, again, plain] = frames[0].values[..] else { panic!("five values") };
    assert_eq!(
        (frames[0].resume, f.func().constant(seven), f.func().signature().params.len()),
        (at(9), Some(7), 1)
    );
    assert_eq!((objects.len(), objects[0].value, objects[0].shape, again), (1, object, 3, object));
    assert_eq!((&objects[0].fields[..], f.func()[tagged].op), (&[tagged][..], Opcode::Box));
    let unboxed = f.unbox_int(INTS, tagged);
    let product = f.mul(unboxed, seven);
    let sum = f.add(product, plain);
    f.ret(&[sum]);
    f.attach().unwrap();
    assert_eq!(call(&func, &[5]).unwrap(), [40]);
}

/// The recovered value needs code between the exit and the continuation, through which the vector passes too.
#[test]
fn a_vector_reaches_a_continuation_beside_a_recovered_value() {
    let jit = jit();
    let (mut f, params) = draft(&jit, Signature::new([I64, V128], [I64, V128]));
    let negated = f.neg(params[0]);
    leave(&mut f, 0, &[negated, params[1]]);
    let func = f.compile().unwrap();
    let (mut f, resumed) = only_exit(&func).general_continuation();
    f.ret(&resumed.frames[0].values);
    f.attach().unwrap();
    let mut words = [1, 2, 3];
    // SAFETY: the function touches no memory.
    unsafe { func.call(&mut words) }.unwrap();
    assert_eq!(words, [u64::MAX, 2, 3]);
}

/// One step of a loop over a count and some sums: returns their total at zero, and else exits to `position`.
fn step(f: &mut Builder, values: &[Value], position: u32) {
    let (done, one) = (f.block(), f.iconst(I64, 1));
    f.jump_unless(values[0], done);
    let mut next = vec![f.sub(values[0], one)];
    next.extend(values[1..].iter().map(|&sum| f.add(sum, values[0])));
    leave(f, position, &next);
    f.switch_to(done);
    let total = values.iter().copied().reduce(|total, value| f.add(total, value)).unwrap();
    f.ret(&[total]);
}

#[test]
fn a_cycle_of_continuations_runs_in_constant_stack() {
    const ROUNDS: u64 = 100_000;
    in_each_convention(|jit, conv| {
        let (mut f, params) = draft(jit, Signature::new([I64; 2], [I64]).with_conv(conv));
        let zero = f.iconst(I64, 0);
        leave(&mut f, 1, &[&params[..], &[zero; 18]].concat());
        let func = f.compile().unwrap();

        let (mut f, resumed) = only_exit(&func).general_continuation();
        step(&mut f, &resumed.frames[0].values, 2);
        let first = f.attach().unwrap();
        let (mut f, resumed) = only_exit(first.func()).continuation();
        step(&mut f, &resumed.frames[0].values, 1);
        only_exit(f.attach().unwrap().func()).attach(&first).unwrap();

        let caller = demanding_caller(jit, &func);
        let total = on_stack(128 << 10, || call(&caller, &[ROUNDS, 5]).unwrap());
        assert_eq!(total, [5 + 19 * ROUNDS * (ROUNDS + 1) / 2], "{conv:?}");

        // The exit that closes the cycle must not be left jumping to invalid code.
        first.func().invalidate().unwrap();
        assert!(!only_exit(&func).is_attached());
    });
}

#[test]
fn a_continuation_is_refused_by_an_exit_that_it_does_not_fit() {
    let jit = jit();
    let site = |results: Type, position, values: fn(&mut Builder, Value) -> Vec<Value>| {
        let (mut f, params) = draft(&jit, Signature::new([I64], [results]));
        let values = values(&mut f, params[0]);
        leave(&mut f, position, &values);
        only_exit(&f.compile().unwrap())
    };
    let (mut f, resumed) = site(I64, 0, |f, x| vec![x, f.iconst(I64, 1)]).continuation();
    f.ret(&resumed.frames[0].values[..1]);
    let continuation = f.attach().unwrap();

    let refusal = |site: ExitSite| site.attach(&continuation).unwrap_err().to_string();
    assert!(refusal(site(I64, 1, |f, x| vec![x, f.iconst(I64, 1)])).ends_with("resume at other places"));
    assert!(refusal(site(I64, 0, |_, x| vec![x])).ends_with("in number or in their notes"));
    assert!(refusal(site(I64, 0, |f, x| vec![x, f.iconst(I32, 1)])).ends_with("has another type"));
    assert!(refusal(site(I64, 0, |f, x| vec![x, f.iconst(I64, 2)])).ends_with("relies on differs"));
    assert!(refusal(site(F64, 0, |f, x| vec![x, f.iconst(I64, 1)])).ends_with("list of results"));

    let fitting = site(I64, 0, |f, x| vec![f.neg(x), f.iconst(I64, 1)]);
    fitting.attach(&continuation).unwrap();
    assert_eq!(call(fitting.func(), &[3]).unwrap(), [-3i64 as u64]);
    fitting.detach().unwrap();
    assert!(call(fitting.func(), &[3]).unwrap_err().to_string().ends_with("has no exit handler"));
}

#[test]
fn a_handler_attaches_a_continuation_to_its_own_hot_exit() {
    let (mut f, params) = draft(&jit(), Signature::new([I64], [I64]));
    leave(&mut f, 0, &params);
    f.on_exit(handler(|exit| {
        if exit.count() == 3 {
            let (mut f, resumed) = exit.site().continuation();
            let negated = f.neg(resumed.frames[0].values[0]);
            f.ret(&[negated]);
            exit.jit().spawn(|_| f.attach()).wait().map_err(Trap::host)?;
        }
        Ok(vec![exit.innermost().value(0).bits().wrapping_neg()])
    }));
    let func = f.compile().unwrap();
    (0..10u64).for_each(|n| assert_eq!(call(&func, &[n]).unwrap(), [n.wrapping_neg()]));
    assert_eq!(only_exit(&func).count(), 3);
}

#[test]
fn references_reach_a_continuation_and_its_callers_are_still_traced() {
    let heap = Arc::new(Heap::new(256));
    in_each_convention(|jit, conv| {
        let (mut f, mut values) = draft(jit, Signature::new([Ref; 12], [I64]).with_conv(conv));
        let offset = f.iconst(I64, field(0).into());
        values.extend([f.embed(&jit.root(boxed(&heap, 1000))), f.ptr_add(values[3], offset)]);
        leave(&mut f, 0, &values);
        let func = f.compile().unwrap();
        let (mut caller, params) = draft(jit, Signature::new([Ref; 12], [I64]));
        let inner = caller.call_func(&func, &params)[0];
        let outer = sum_of(&mut caller, &params);
        let total = caller.add(inner, outer);
        caller.ret(&[total]);
        let caller = caller.compile().unwrap();

        for start in [ExitSite::continuation, ExitSite::general_continuation] {
            let (mut f, resumed) = start(&only_exit(&func));
            let (interior, objects) = resumed.frames[0].values.split_last().unwrap();
            f.call_func(&collector(jit, &heap), &[]);
            let (sum, word) = (sum_of(&mut f, objects), f.load(I64, *interior, 0));
            let sum = f.add(sum, word);
            f.ret(&[sum]);
            f.attach().unwrap();
            let args: Vec<_> = (0..12).map(|n| boxed(&heap, n)).collect();
            assert_eq!(call(&caller, &args).unwrap(), [2 * 66 + 1000 + int(3)], "{conv:?}");
        }
    });
}

#[test]
fn an_overflow_in_or_after_a_bridge_is_a_trap() {
    in_each_convention(|jit, conv| {
        let signature = Signature::new([I64; 2], [I64]).with_conv(conv);
        let slot = jit.replaceable(&constant(jit, signature.clone(), 0).compile().unwrap()).unwrap();
        let (mut f, params) = draft(jit, signature);
        let zero = f.iconst(I64, 0);
        leave(&mut f, 0, &[&params[..], &[zero; 1500]].concat());
        let func = f.compile().unwrap();
        let (mut f, resumed) = only_exit(&func).general_continuation();
        let results = f.call_func(slot.func(), &resumed.frames[0].values[..2]);
        f.ret(&results);
        f.attach().unwrap();
        slot.set(&func).unwrap();
        assert_eq!(
            on_stack(256 << 10, || call(&func, &[0, 0])).unwrap_err().code(),
            Some(TrapCode::STACK_OVERFLOW)
        );
    });
}

#[test]
fn code_with_a_mapping_of_its_own_is_patched_too() {
    let (mut f, params) = draft(&jit(), Signature::new([I64], [I64]));
    (0..150_000).for_each(|_| f.nop());
    leave(&mut f, 0, &params);
    let func = f.compile().unwrap();
    let (mut f, resumed) = only_exit(&func).continuation();
    f.ret(&resumed.frames[0].values);
    f.attach().unwrap();
    assert_eq!(call(&func, &[4]).unwrap(), [4]);
}

/// `for i in 0..n { for j in 0..i { sum += j } }`. With `at_inner_loop`, it takes the four variables and
/// starts at the inner loop's header, which leaves the code before that unreachable.
fn nested_loops(jit: &Jit, at_inner_loop: bool) -> Func {
    let (mut f, params) = draft(jit, Signature::new([I64; 4], [I64]));
    let variables @ [n, i, j, sum] = [(); 4].map(|()| f.variable(I64));
    let [start, outer, inner, next, done] = [(); 5].map(|()| f.block());
    let (zero, one) = (f.iconst(I64, 0), f.iconst(I64, 1));
    variables.iter().zip(&params).for_each(|(&variable, &value)| f.set(variable, value));
    f.jump(if at_inner_loop { inner } else { start });
    let leave_at = |f: &mut Builder, counter, limit, target| {
        let (counter, limit) = (f.get(counter), f.get(limit));
        let reached = f.icmp(IntCond::Sge, counter, limit);
        f.jump_if(reached, target);
    };
    let increase = |f: &mut Builder, variable, by| {
        let old = f.get(variable);
        let new = f.add(old, by);
        f.set(variable, new);
    };
    f.switch_to(start);
    [i, sum].into_iter().for_each(|variable| f.set(variable, zero));
    f.jump(outer);
    f.switch_to(outer);
    leave_at(&mut f, i, n, done);
    f.set(j, zero);
    f.jump(inner);
    f.switch_to(inner);
    leave_at(&mut f, j, i, next);
    let term = f.get(j);
    increase(&mut f, sum, term);
    increase(&mut f, j, one);
    f.jump(inner);
    f.switch_to(next);
    increase(&mut f, i, one);
    f.jump(outer);
    f.switch_to(done);
    let sum = f.get(sum);
    f.ret(&[sum]);
    f.compile().unwrap()
}

#[test]
fn an_interpreter_enters_at_a_loop_header_at_any_iteration() {
    let jit = jit();
    let (whole, entry) = (call(&nested_loops(&jit, false), &[9, 0, 0, 0]).unwrap(), nested_loops(&jit, true));
    let mut sum = 0;
    for (i, j) in (0..9).flat_map(|i| (0..i).map(move |j| (i, j))) {
        assert_eq!(call(&entry, &[9, i, j, sum]).unwrap(), whole);
        sum += j;
    }
    assert_eq!(whole, [sum]);
}
