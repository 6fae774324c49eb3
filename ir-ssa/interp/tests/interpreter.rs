//! What the interpreter adds to `eval`: control, calls, memory and limits.

use davit_interp::{Interpreter, Stop, function_address};
use davit_ir_core::{EntityRef, FuncId, TrapCode, text};

/// Calls the first function of `source`, after `prepare`.
fn run(source: &str, args: &[u64], prepare: impl FnOnce(&mut Interpreter)) -> Result<Vec<u64>, Stop> {
    let module = text::parse(source).unwrap_or_else(|error| panic!("{error}"));
    let mut interpreter = Interpreter::new(&module.functions).unwrap();
    prepare(&mut interpreter);
    // SAFETY: each test's functions touch only their slots, their data, and arrays that the test lends.
    unsafe { interpreter.call(FuncId::new(0), args) }
}

fn code(outcome: Result<Vec<u64>, Stop>) -> Option<TrapCode> {
    outcome.err()?.trap_code()
}

const SWAP: &str = "func f(n: i8) -> (i32, i32) {
    entry: jump head
    head:  a = phi.i32 entry: 1, head: b
           b = phi.i32 entry: 2, head: a
           i = phi entry: n, head: left
           left = sub i, 1
           branch left, head, exit
    exit:  ret a, b
}";

#[test]
fn phis_change_together_and_arguments_are_cut_to_size() {
    assert_eq!(run(SWAP, &[0x100 + 3], |_| ()), Ok(vec![1, 2]));
    assert_eq!(run(SWAP, &[4], |_| ()), Ok(vec![2, 1]));
}

#[test]
fn fuel_counts_instructions() {
    assert!(run(SWAP, &[2], |interpreter| interpreter.set_fuel(Some(6))).is_ok());
    assert_eq!(run(SWAP, &[2], |interpreter| interpreter.set_fuel(Some(5))), Err(Stop::OutOfFuel));
}

#[test]
fn recursion_is_bounded_by_the_limit_alone() {
    let source = "func f(n: i32) -> i32 {
              branch n, more, done
        more: m = sub n, 1
              r = call f(m)
              s = add r, 2
              ret s
        done: ret 0 }";
    assert_eq!(run(source, &[90_000], |_| ()), Ok(vec![180_000]));
    assert_eq!(run(source, &[9], |interpreter| interpreter.set_max_depth(10)), Ok(vec![18]));
    assert_eq!(code(run(source, &[10], |i| i.set_max_depth(10))), Some(TrapCode::STACK_OVERFLOW));
}

#[test]
fn a_trap_has_a_backtrace() {
    let source = "func f() {\n call g()\n ret\n}\nfunc g() {\n nop\n trap_if 1, user3\n ret\n}";
    let Err(Stop::Trap(trap)) = run(source, &[], |_| ()) else { panic!("no trap") };
    let frames: Vec<_> =
        trap.backtrace.iter().map(|frame| (frame.function.index(), frame.position.0)).collect();
    assert_eq!((trap.code, frames), (TrapCode::user(3), vec![(1, 7), (0, 2)]));
}

#[test]
fn slots_data_copies_and_fills() {
    let source = "func f() -> (i64, i32, i64) {
        s = slot_addr 16, align 16
        mem_fill s, 0x1ff, 16
        mem_copy s, &d, 4
        t = ptr_add s, 1
        mem_copy t, s, 4
        mem_copy null, null, 0
        mem_fill null, 0, 0
        store [t + 5], 0x1234:i32, bytes 1
        all = load.i64 [s]
        signed = load.i32 [t + 5], bytes 2, signed
        address = bitcast.i64 s
        low = and address, 15
        ret all, signed, low
    }
    data d = 1, 2, 3, 4";
    assert_eq!(run(source, &[], |_| ()), Ok(vec![0xff34_ff04_0302_0101, 0xffff_ff34, 0]));
}

#[test]
fn a_trapping_access_faults_outside_what_is_allowed() {
    let source = "func f(p: ptr) -> i32 {
        s = slot_addr 2, align 1
        x = load.i16 [&d], traps
        store [s], x, traps
        store [p], x, traps
        ret 0
    }
    data d = 7, 9";
    let mut bytes = [0u8; 8];
    let base = bytes.as_mut_ptr().expose_provenance();
    let at =
        |offset: usize| code(run(source, &[(base + offset) as u64], |i| i.allow_access(base + 1..base + 5)));
    let fault = Some(TrapCode::MEMORY_FAULT);
    assert_eq!([at(0), at(3), at(4)], [fault, None, fault]);
    assert_eq!(bytes, [0, 0, 0, 7, 9, 0, 0, 0]);
    assert_eq!(code(run(source, &[u64::MAX], |_| ())), fault);
    assert_eq!(code(run("func f() {\nstore [&d], 1:i8, traps\nret\n}\ndata d = 0", &[], |_| ())), fault);
}

const CALLER: &str = "func f(p: ptr) -> i8 {
        r = call_indirect p(5) as (i8) -> i8
        ret r
    }
    func g(x: i8) -> i8 {
        y = neg x
        ret y
    }
    import h(i8) -> i8";

#[test]
fn pointers_lead_to_functions_imports_and_closures() {
    let call = |address: u64| {
        run(CALLER, &[address], |interpreter| {
            interpreter.import(FuncId::new(2), |args| Ok(vec![args[0] + 0x101]));
            interpreter.native(64, |_| Err(TrapCode::user(1)));
        })
    };
    assert_eq!(call(function_address(FuncId::new(1))), Ok(vec![251]));
    assert_eq!(call(function_address(FuncId::new(2))), Ok(vec![6]));
    assert_eq!(code(call(64)), Some(TrapCode::user(1)));
}

#[test]
fn a_method_comes_from_its_objects_table() {
    let source = "func f() -> i32 {
        object = slot_addr 16, align 8
        table = slot_addr 24, align 8
        method = func_addr get
        store [table + 16], method
        store [object + 8], table
        store [object], 42:i32
        r = call_method [8, 16](object) as (ptr) -> i32
        ret r
    }
    func get(this: ptr) -> i32 {
        field = load.i32 [this]
        ret field
    }";
    assert_eq!(run(source, &[], |_| ()), Ok(vec![42]));
}

#[test]
fn calls_without_a_meaning_are_errors() {
    for (args, cause) in [
        (&[][..], "`f` has 1 parameters, but is given 0"),
        (&[8], "function `f`, at source position 2, calls 0x8, which has neither"),
        (&[16], "gets 0 results instead of 1"),
        (&[function_address(FuncId::new(0))], "calls `f(ptr) -> i8` as (i8) -> i8"),
        (&[function_address(FuncId::new(2))], "calls `h`, which has neither"),
    ] {
        let error = run(CALLER, args, |interpreter| interpreter.native(16, |_| Ok(vec![]))).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    assert!(matches!(run("declare f()", &[], |_| ()), Err(Stop::BadCall(_))));
    assert!(Interpreter::new(&text::parse("func f() { nop }").unwrap().functions).is_err());
}
