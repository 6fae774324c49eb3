//! What a handler is given, and where its results go.

use crate::*;
use ir::Datum;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// A function that always exits with its parameter, at position 4.
fn exiting(jit: &Jit, handler: Option<ExitHandler>) -> Func {
    let (mut f, params) = draft(jit, Signature::new([I64], [I64]));
    handler.into_iter().for_each(|handler| f.on_exit(handler));
    let snapshot = f.snapshot(at(0), &params);
    f.set_position(SourcePos(4));
    f.exit(snapshot, Reason(3));
    f.compile().unwrap()
}

#[test]
fn values_and_results_pass_through_a_handler_in_every_convention() {
    with_reversing_signatures(|jit, signature, args, expected| {
        let (conv, params, results) = (signature.conv, args.len(), expected.len());
        let (mut f, values) = draft(jit, signature);
        // The call makes the function use the registers that it must preserve.
        f.call_func(&host(jit, Signature::default(), |_| Ok(())), &[]);
        let snapshot = f.snapshot(at(0), &values);
        f.exit(snapshot, Reason(0));
        let (given, pinned) = (args.to_vec(), jit.target().convention(conv).unwrap().pinned.len());
        f.on_exit(handler(move |exit| {
            assert_eq!(exit.innermost().values().map(LiveValue::bits).collect::<Vec<_>>(), given);
            assert_eq!((0..).map_while(|index| exit.pinned(index)).collect::<Vec<_>>(), given[..pinned]);
            Ok(exit
                .innermost()
                .values()
                .rev()
                .take(results)
                .map(|value| value.bits() | !value.ty().mask())
                .collect())
        }));
        let caller = demanding_caller(jit, &f.compile().unwrap());
        assert_eq!(call(&caller, args).unwrap(), expected, "{conv:?}, {params} parameters");
    });
}

#[test]
fn frames_have_their_constants_notes_recovered_values_and_objects() {
    let (mut f, params) = draft(&jit(), Signature::new([I64, F64], []));
    let (seven, note) = (f.iconst(I64, 7), Note { owned: true, tag: 200 });
    let (product, tagged) = (f.mul(params[0], seven), f.box_int(INTS, params[0]));
    let inner = f.object(5, &[params[1]]);
    let outer = f.object_noted(6, [(inner, Note::default()), (tagged, note)]);
    let caller = f.snapshot(Resume { function: 1, position: 10 }, &[seven, inner]);
    let snapshot = f.snapshot_noted(Some(caller), at(20), [(product, note), (outer, Note::default())]);
    f.set_next_exit_id(ExitId(8));
    f.guard_zero(params[0], snapshot, Reason(2));
    f.ret(&[]);

    let seen = Arc::new(Mutex::new(None));
    let report = seen.clone();
    f.on_exit(handler(move |exit| {
        assert_eq!(exit.owned().map(LiveValue::bits).collect::<Vec<_>>(), [42, int(6)]);
        *report.lock().unwrap() = Some(exit.to_deopt());
        Ok(vec![])
    }));
    let func = f.compile().unwrap();
    call(&func, &[0, 0]).unwrap();
    assert_eq!(*seen.lock().unwrap(), None);
    call(&func, &[6, 1.5f64.to_bits()]).unwrap();

    let (seen, plain) = (seen.lock().unwrap().take().unwrap(), Note::default());
    assert_eq!((seen.id, seen.reason), (ExitId(8), Reason(2)));
    let frames: Vec<_> = seen.frames.into_iter().map(|frame| (frame.resume, frame.values)).collect();
    let expected = [
        (Resume { function: 1, position: 10 }, vec![(Datum::Word(I64, 7), plain), (Datum::Object(0), plain)]),
        (at(20), vec![(Datum::Word(I64, 42), note), (Datum::Object(1), plain)]),
    ];
    assert_eq!(frames, expected);
    let objects: Vec<_> = seen.objects.into_iter().map(|object| (object.shape, object.fields)).collect();
    let expected = [
        (5, vec![(Datum::Word(F64, 1.5f64.to_bits()), plain)]),
        (6, vec![(Datum::Object(0), plain), (Datum::Word(Ref, int(6)), note)]),
    ];
    assert_eq!(objects, expected);
}

#[test]
fn an_overflow_exits_with_the_operands_as_they_were() {
    let (mut f, params) = draft(&jit(), Signature::new([I64, I64], [I64, I64]));
    let snapshot = f.snapshot(at(0), &params);
    let (sum, _) = f.checked_add(params[0], params[1], snapshot, Reason(0));
    f.ret(&[sum, sum]);
    f.on_exit(returning_values());
    let func = f.compile().unwrap();
    assert_eq!(call(&func, &[1, 2]).unwrap(), [3, 3]);
    assert_eq!(call(&func, &[i64::MAX as u64, 2]).unwrap(), [i64::MAX as u64, 2]);
}

#[test]
fn each_of_many_exits_is_found_and_counted_in_little_space() {
    const GUARDS: u64 = 500;
    let (mut f, params) = draft(&jit(), Signature::new([I64], [I64, I64]));
    for n in 0..GUARDS {
        let number = f.constant(I64, n);
        let (differs, snapshot) = (f.icmp(IntCond::Ne, params[0], number), f.snapshot(at(n as u32), &params));
        f.guard(differs, snapshot, Reason(n as u16 % 3));
    }
    f.ret(&[params[0], params[0]]);
    f.on_exit(handler(|exit| Ok(vec![exit.innermost().resume().position.into(), exit.count()])));
    let func = f.compile().unwrap();
    assert!(func.code().len() + func.metadata_bytes() < 40 * GUARDS as usize);
    for n in 0..GUARDS {
        (1..=n % 3).for_each(|count| assert_eq!(call(&func, &[n]).unwrap(), [n, count]));
    }
    assert_eq!(func.exits().len(), GUARDS as usize);
    for site in func.exits() {
        assert_eq!((site.count(), site.reason().0), (u64::from(site.id().0 % 3), site.id().0 as u16 % 3));
    }
}

#[test]
fn a_handler_may_be_missing_fail_or_panic() {
    let jit = jit();
    let outcome = |handler| call(&demanding_caller(&jit, &exiting(&jit, handler)), &[1]).unwrap_err();
    let missing = "`f` took exit 0 for reason 3, but has no exit handler\n   0: f at 4\n   1: f";
    assert_eq!(format!("{:#}", outcome(None)), missing);
    assert_eq!(outcome(Some(handler(|_| Err(TrapCode::user(1).into())))).code(), Some(TrapCode::user(1)));
    let too_few = "an exit's handler gave 0 results, but the function has 1";
    assert_eq!(outcome(Some(handler(|_| Ok(vec![])))).to_string(), too_few);
    let panic =
        catch_unwind(AssertUnwindSafe(|| outcome(Some(handler(|_| std::panic::resume_unwind(Box::new(5)))))));
    assert_eq!(panic.unwrap_err().downcast_ref(), Some(&5));
}

#[test]
fn a_function_has_its_own_handler_or_the_engines() {
    let jit = Jit::with_options(Options { on_exit: Some(returning_values()), ..options() }).unwrap();
    assert_eq!(call(&exiting(&jit, None), &[5]).unwrap(), [5]);
    assert_eq!(call(&exiting(&jit, Some(handler(|_| Ok(vec![9])))), &[5]).unwrap(), [9]);
}

#[test]
fn handlers_that_reenter_end_in_a_stack_overflow() {
    let func = exiting(
        &jit(),
        Some(handler(|exit| match exit.innermost().value(0).bits() {
            0 => Ok(vec![0]),
            n => Ok(vec![call(exit.site().func(), &[n - 1])?[0] + 2]),
        })),
    );
    on_stack(512 << 10, || {
        assert_eq!(call(&func, &[20]).unwrap(), [40]);
        assert_eq!(call(&func, &[u64::MAX]).unwrap_err().code(), Some(TrapCode::STACK_OVERFLOW));
    });
}

/// An engine that adds the bits of each abandoned value to the list.
fn reporting(options: Options) -> (Jit, Arc<Mutex<Vec<u64>>>) {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let list = seen.clone();
    let on_abandoned: OnAbandoned = Arc::new(move |_, value| list.lock().unwrap().push(value.bits()));
    (Jit::with_options(Options { on_abandoned: Some(on_abandoned), ..options }).unwrap(), seen)
}

const OWNED: Note = Note { owned: true, tag: 0 };

/// Calls `callee` with its parameter plus one, in an inlined frame that owns the parameter.
fn owning(jit: &Jit, callee: &Func) -> Func {
    let (mut f, params) = draft(jit, Signature::new([I64], [I64]));
    let one = f.iconst(I64, 1);
    let (next, outer) = (f.add(params[0], one), f.snapshot(Resume { function: 7, position: 70 }, &[one]));
    let snapshot = f.snapshot_noted(Some(outer), Resume { function: 8, position: 80 }, [(params[0], OWNED)]);
    f.during_call(snapshot);
    let results = f.call_func(callee, &[next]);
    f.ret(&results);
    f.compile().unwrap()
}

#[test]
fn abandoned_frames_report_what_they_owned() {
    let (jit, seen) = reporting(options());
    let signature = Signature::new([I64], [I64]);
    let (mut faulting, _) = draft(&jit, signature.clone());
    faulting.trap(TrapCode::UNREACHABLE);
    let failing = host(&jit, signature.clone(), |_| Err(Trap::host("no")));
    let panicking = host(&jit, signature, |_| std::panic::resume_unwind(Box::new(())));
    for (innermost, panics) in [
        (faulting.compile().unwrap(), false),
        (failing, false),
        (exiting(&jit, None), false),
        (panicking, true),
    ] {
        let func = owning(&jit, &demanding_caller(&jit, &owning(&jit, &innermost)));
        let outcome = catch_unwind(AssertUnwindSafe(|| call(&func, &[100]).unwrap_err()));
        assert_eq!((std::mem::take(&mut *seen.lock().unwrap()), outcome.is_err()), (vec![101, 100], panics));
        if let Ok(trap) = outcome {
            let lines = "f\n        in function 8 at 80\n        in function 7 at 70";
            assert!(trap.backtrace().to_string().ends_with(lines), "{trap:#}");
        }
    }
}

#[test]
fn an_overflow_reports_each_frame_once() {
    let (jit, seen) = reporting(options());
    let slot = jit.replaceable(&exiting(&jit, None)).unwrap();
    slot.set(&owning(&jit, slot.func())).unwrap();
    let trap = on_stack(256 << 10, || call(slot.func(), &[0]).unwrap_err());
    let seen = seen.lock().unwrap();
    assert_eq!(trap.code(), Some(TrapCode::STACK_OVERFLOW));
    assert!(seen.len() > 1000 && seen.iter().rev().copied().eq(0..seen.len() as u64));
}

#[test]
fn an_exit_that_no_handler_takes_reports_what_it_owned() {
    let reported = |host_headroom, handler: Option<ExitHandler>| {
        let (jit, seen) = reporting(Options { host_headroom, on_exit: handler, ..options() });
        let (mut f, params) = draft(&jit, Signature::new([I64], []));
        let snapshot = f.snapshot_noted(None, at(0), [(params[0], OWNED)]);
        f.exit(snapshot, Reason(0));
        let trap = call(&f.compile().unwrap(), &[5]).unwrap_err();
        (trap.code(), seen.lock().unwrap().clone())
    };
    let failing = Some(handler(|_| Err(Trap::host("no"))));
    assert_eq!(reported(0, None), (None, vec![5]));
    assert_eq!(reported(0, failing.clone()), (None, vec![]));
    assert_eq!(reported(1 << 30, failing), (Some(TrapCode::STACK_OVERFLOW), vec![5]));
}

/// A conditional call, a plain one, and one that saves registers itself.
const KINDS_OF_CALL: [Option<CallFlags>; 3] = [None, Some(CallFlags::empty()), Some(CallFlags::PRESERVES)];

/// Ends `f` with a call during which it owns `owned`, of which the second must not be zero.
fn call_owning(f: &mut Draft, kind: Option<CallFlags>, callee: &Func, args: &[Value], owned: &[Value]) {
    let snapshot = f.snapshot_noted(None, at(0), owned.iter().map(|&value| (value, OWNED)));
    let callee = f.import(callee);
    f.during_call(snapshot);
    match kind {
        None => f.call_if(owned[1], callee, args),
        Some(flags) => drop(f.call_with(flags, callee, args)),
    }
    f.ret(&[]);
}

#[test]
fn calls_of_every_kind_report_what_they_owned_even_if_it_is_pinned() {
    let mut options = options();
    let pinned = options.target.add_convention(Convention::fast().with_pinned(&[RSI])).unwrap();
    let (jit, seen) = reporting(options);
    let failing = host(&jit, Signature::new([I64; 2], []), |_| Err(Trap::host("no")));
    for flags in KINDS_OF_CALL {
        let (mut f, params) = draft(&jit, Signature::new([I64; 2], []).with_conv(pinned));
        let args = [f.iconst(I64, 9); 2];
        call_owning(&mut f, flags, &failing, &args, &params);
        call(&f.compile().unwrap(), &[100, 101]).unwrap_err();
        assert_eq!(std::mem::take(&mut *seen.lock().unwrap()), [100, 101], "{flags:?}");
    }
}

/// The callee's pinned registers survive a call that returns, but not one that is abandoned: the callee may
/// have put other values there for a call of its own.
#[test]
fn a_trap_finds_owned_values_while_the_callee_has_lent_its_pinned_registers() {
    // One of these is where the allocator would like to keep a value across the call.
    [RDI, RBX, RBP, R12, R13, R14, R15].into_iter().for_each(trap_under_a_lender);
}

fn trap_under_a_lender(reg: lir::PReg) {
    let mut options = options();
    let pinned = options.target.add_convention(Convention::fast().with_pinned(&[reg, RSI])).unwrap();
    let (jit, seen) = reporting(options);
    let signature = Signature::new([I64; 2], []).with_conv(pinned);
    let (mut innermost, _) = draft(&jit, signature.clone());
    innermost.trap(TrapCode::UNREACHABLE);
    let (mut lender, _) = draft(&jit, signature.clone());
    let others = [lender.iconst(I64, 9); 2];
    lender.call_func(&innermost.compile().unwrap(), &others);
    lender.ret(&[]);
    let lender = lender.compile().unwrap();

    // In the first convention the caller computes the values into those registers; in the second they are its own.
    for (conv, flags) in
        [CallConv::FAST, pinned].into_iter().flat_map(|conv| KINDS_OF_CALL.map(|x| (conv, x)))
    {
        let (mut f, params) = draft(&jit, signature.clone().with_conv(conv));
        let values =
            if conv == pinned { params } else { params.iter().map(|&param| f.bswap(param)).collect() };
        call_owning(&mut f, flags, &lender, &values, &values);
        call(&f.compile().unwrap(), &[100u64, 101].map(|n| if conv == pinned { n } else { n.swap_bytes() }))
            .unwrap_err();
        assert_eq!(std::mem::take(&mut *seen.lock().unwrap()), [100, 101], "{reg:?}, {conv:?}, {flags:?}");
    }
}
