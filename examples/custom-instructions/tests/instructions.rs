//! Runs the instructions, with few registers to spare, and gives others constraints that cannot be met.
#![allow(clippy::useless_conversion, reason = "`dynasm!` converts every register number")]

use davit_example_custom_instructions as defined;
use davit_jit_runtime::codegen::custom::{Def, Instruction, Temp, Use, dynasmrt};
use davit_jit_runtime::ir::text;
use davit_jit_runtime::registers::*;
use davit_jit_runtime::{Type::*, *};
use davit_semispace::{Heap, field};
use dynasmrt::{DynasmApi, DynasmLabelApi, dynasm};
use std::sync::Arc;

fn jit_with(instructions: impl IntoIterator<Item = (&'static str, Instruction)>) -> Jit {
    let mut options = Options { verify: true, ..Options::default() };
    options.target.add_convention(Convention::fast().with_pinned(&[R15])).unwrap();
    instructions.into_iter().for_each(|(name, instruction)| options.target.define(name, instruction));
    Jit::with_options(options).unwrap()
}

/// Compiles the one function of `source`, where the import `it` is `instruction`.
fn compile(instruction: Instruction, source: &str) -> Result<Func, Error> {
    let mut b = Builder::default();
    b.adopt(&text::parse(source).unwrap().functions[0]);
    jit_with([("it", instruction)]).compile(&mut b)
}

fn call(func: &Func, args: &[u64]) -> Result<Vec<u64>, Trap> {
    let mut words = [args, &[0; 4]].concat();
    // SAFETY: the functions touch only what they are given, or fault where they say so.
    unsafe { func.call(&mut words)? };
    Ok(words[..func.signature().result_words()].to_vec())
}

fn crc32c(sum: u32, word: u64) -> u32 {
    let bit = |sum: u32, index| (sum >> 1) ^ (0x82f6_3b78 * ((sum ^ (word >> index) as u32) & 1));
    (0..64).fold(sum, bit)
}

#[test]
fn crc32_reads_registers_slots_and_constants() {
    // More words are live than there are registers.
    let made: String = (0..20).map(|n| format!("w{n} = mul x, {}\n", 2 * n + 3)).collect();
    let pass = |to: usize| (0..20).map(move |n| format!("s{} = call it(s{}, w{n})\n", to + n + 1, to + n));
    let steps: String = pass(0).chain(pass(20)).collect();
    let source = format!(
        "import it(i32, i64) -> i32
        func f(x: i64, start: i32) -> (i64, i32) {{
            {made} s0 = call it(start, 0x1122_3344_5566_7788)
            {steps} wide = zext.i64 s40
            ret wide, start
        }}"
    );
    let x = 0x9e37_79b9_7f4a_7c15u64;
    let words = (0..40).map(|n| x.wrapping_mul(2 * (n % 20) + 3));
    let expected = words.fold(crc32c(7, 0x1122_3344_5566_7788), crc32c);
    assert_eq!(call(&compile(defined::crc32(), &source).unwrap(), &[x, 7]).unwrap(), [expected.into(), 7]);
}

#[test]
fn a_commutative_instruction_gets_its_constant_second() {
    let source = "import it(i64, i64) -> i64
        func f(x: i64) -> (i64, i64) {
            a = call it(0xffff_ffff_0000_0000, x)
            b = call it(x, x)
            ret a, b
        }";
    let func = compile(defined::saturating_add(), source).unwrap();
    assert_eq!(call(&func, &[5]).unwrap(), [0xffff_ffff_0000_0005, 10]);
    assert_eq!(call(&func, &[1 << 63]).unwrap(), [u64::MAX; 2]);
}

#[test]
fn results_come_from_flags_copies_and_temporaries() {
    let cases: [(_, _, &[u64], _); 5] = [
        (defined::is_even_parity(), ("i8", "i32"), &[0x103], 1),
        (defined::is_even_parity(), ("i8", "i32"), &[7], 0),
        (defined::mirror(), ("i64", "i64"), &[0b1101_0000], 0b1011),
        (defined::sum_lanes(), ("v128", "i32"), &[1 << 32 | 20, 300 << 32 | 4000], 4321),
        (defined::opaque(), ("f64", "f64"), &[42], 42),
    ];
    for (instruction, (from, to), args, expected) in cases {
        let source = format!(
            "import it({from}) -> {to}\nfunc f(x: {from}) -> ({to}, {from}) {{\nr = call it(x)\nret r, x\n}}"
        );
        let results = call(&compile(instruction, &source).unwrap(), args).unwrap();
        assert_eq!((results[0], results[1] as u8), (expected, args[0] as u8), "{from} -> {to}");
    }
}

#[test]
fn fixed_registers_and_clobbers_spare_what_is_live() {
    let source = "import it(i32) -> (i32, i32)
        func f(leaf: i32, a: i64, b: i64, c: i64) -> (i32, i32, i64, i64) {
            most, vendor = call it(leaf)
            ret most, vendor, b, c
        }";
    let leaf = std::arch::x86_64::__cpuid(0);
    let found = call(&compile(defined::cpuid(), source).unwrap(), &[0, 1, 2, 3]).unwrap();
    assert_eq!(found, [leaf.eax.into(), leaf.ebx.into(), 2, 3]);
}

#[test]
fn no_output_or_temporary_is_in_a_clobbered_register() {
    let emit = |code: &mut codegen::custom::Emission| {
        let (result, spare) = (code.output(0), code.temp(0));
        dynasm!(code; .arch x64; mov Rd(result), 3; mov Rd(spare), 4; xor eax, eax; xor ecx, ecx; add Rq(result), Rq(spare));
    };
    let seven = Instruction::new(emit)
        .temps([Temp::General])
        .outputs([Def::Free])
        .clobbers([RAX, RCX].into_iter().collect());
    let func = compile(seven, "import it() -> i64\nfunc f() -> i64 {\nr = call it()\nret r\n}").unwrap();
    assert_eq!(call(&func, &[]).unwrap(), [7]);
}

#[test]
fn conversions_are_done_before_an_input_is_spilled_or_renamed() {
    let made: String = (0..20).map(|n| format!("n{n} = add x, {n}\nw{n} = zext.i64 n{n}\n")).collect();
    let steps: String = (0..20).map(|n| format!("s{} = call it(s{n}, w{n})\n", n + 1)).collect();
    let source =
        format!("import it(i32, i64) -> i32\nfunc f(x: i32, s0: i32) -> i32 {{\n{made}{steps}ret s20\n}}");
    let expected = (100..120).fold(7, crc32c);
    assert_eq!(call(&compile(defined::crc32(), &source).unwrap(), &[100, 7]).unwrap(), [expected.into()]);

    let source = "import it(i32) -> i32
        func f(p: ptr) -> i64 {
            x = bitcast.i64 p
            low = trunc.i32 x
            renamed = call it(low)
            wide = zext.i64 renamed
            ret wide
        }";
    assert_eq!(call(&compile(defined::opaque(), source).unwrap(), &[7 << 32 | 1]).unwrap(), [1]);
}

#[test]
fn a_pair_is_joined() {
    let func =
        compile(defined::timestamp(), "import it() -> i64\nfunc f() -> i64 {\nr = call it()\nret r\n}")
            .unwrap();
    // SAFETY: every x86-64 processor has the counter.
    let now = || unsafe { std::arch::x86_64::_rdtsc() };
    // Two cores' counters may differ a little.
    let (before, found, after) = (now(), call(&func, &[]).unwrap()[0], now());
    assert!((before - (1 << 24)..after + (1 << 24)).contains(&found));

    let halves = Instruction::new(|_| {}).inputs([RSI, RDI].map(|reg| Use::fixed(reg).at_start()));
    let source = "import it(i64, i64) -> v128\nfunc f(a: i64, b: i64) -> v128 {\nr = call it(a, b)\nret r\n}";
    assert_eq!(
        call(&compile(halves.outputs([Def::Pair(RDI, RSI)]), source).unwrap(), &[1, 2]).unwrap(),
        [2, 1]
    );
}

#[test]
fn a_store_takes_small_constants_and_traps_at_its_position() {
    let source = "import it(ptr, i64)
        func f(p: ptr, q: ptr) {
            call it(p, -2)
            call it(q, 0x1_0000_0000) @9
            ret
        }";
    let (func, mut words) = (compile(defined::store_through(), source).unwrap(), [0u64; 2]);
    let [p, q] = words.each_mut().map(|word| std::ptr::from_mut(word) as u64);
    call(&func, &[p, q]).unwrap();
    let trap = call(&func, &[p, 0]).unwrap_err();
    assert_eq!(words, [-2i64 as u64, 1 << 32]);
    assert_eq!((trap.code(), trap.backtrace().frames[0].position.0), (Some(TrapCode::MEMORY_FAULT), 9));
}

#[test]
fn code_is_emitted_once_at_each_use_or_not_at_all() {
    let copies = |instruction, body: &str| {
        let source = format!("import it() -> ptr\nfunc f(p: ptr) -> ptr {{\nt = call it()\n{body}\n}}");
        let (func, mut word) = (compile(instruction, &source).unwrap(), 0u64);
        let result = call(&func, &[&raw mut word as u64]).unwrap()[0];
        assert!(word == 0 || word == result);
        func.code().iter().filter(|&&byte| byte == 0x64).count()
    };
    assert_eq!(copies(defined::thread_pointer(), "store [p], t\nagain = load.ptr [t]\nret again"), 2);
    assert_eq!(copies(defined::thread_pointer(), "ret p"), 0);
}

#[test]
fn a_call_in_an_instruction_is_a_safepoint_with_its_snapshot() {
    let read_after = Instruction::new(|code| {
        let (callee, object) = (code.input(0), code.input(2));
        code.call(callee);
        dynasm!(code; .arch x64; mov rax, [Rq(object) + field(0)]);
    });
    let inputs = [Use::REGISTER.at_start(), Use::fixed(RDI).at_start(), Use::REGISTER];
    let read_after = read_after.inputs(inputs).outputs([Def::CallResult]).calls(CallConv::C);
    let jit = jit_with([("nested", defined::call_nested()), ("read_after", read_after)]);
    let heap = Arc::new(Heap::new(64));
    let moved = heap.clone();
    let collect = move |call: &HostCall<'_>| {
        let world = call.jit().stop_the_world();
        // SAFETY: the collector only moves objects, and this call is a safepoint.
        moved.collect(|visit| unsafe { world.visit_roots(visit) }.unwrap());
        call.set_result(0, call.arg(0) + 1);
        if call.arg(0) == 0 { Err(Trap::host("zero")) } else { Ok(()) }
    };
    let signature = Signature::new([I64], [I64]).with_conv(CallConv::C);
    // SAFETY: the closure needs little stack, and gives an integer.
    let callee = unsafe { jit.managed_host_function("collect", signature, collect) }.unwrap();

    let mut f = jit.draft("f", Signature::new([Ref, I64], [I64]));
    let nested = f.declare().import("nested", Signature::new([Ptr, Ptr, I64], [I64]));
    let (address, chain, object, x) = (f.pointer(callee.address()), f.null(Ptr), f.param(0), f.param(1));
    let snapshot = f.snapshot(Resume { function: 3, position: 4 }, &[object]);
    f.during_call(snapshot);
    let result = f.call(nested, &[address, chain, x])[0];
    // This is the object's last use, and it must still be found after the collection.
    let read_after = f.declare().import("read_after", Signature::new([Ptr, I64, Ref], [I64]));
    let held = f.call(read_after, &[address, result, object])[0];
    let sum = f.add(result, held);
    f.ret(&[sum]);
    let func = f.compile().unwrap();

    let run = |x| {
        let object = heap.allocate(0, 1).unwrap();
        heap.set(object, 0, 101);
        call(&func, &[object, x])
    };
    assert_eq!((run(5).unwrap(), heap.collections()), (vec![107], 2));
    let trap = run(0).unwrap_err();
    let described: Vec<_> = trap.backtrace().frames.iter().flat_map(|frame| &frame.described).collect();
    assert_eq!(described, [&Resume { function: 3, position: 4 }]);
}

#[test]
fn impossible_constraints_are_errors_at_their_position() {
    let source = "import it(i64, f64) -> i64
        func f(context: i64, x: i64, y: f64) -> i64 conv 2 {
            r = call it(x, y) @77
            ret r
        }";
    let with = |first: Use, output| Instruction::new(|_| {}).inputs([first, Use::REGISTER]).outputs([output]);
    let plain = || with(Use::REGISTER, Def::Free);
    let emitting = |emit: fn(&mut codegen::custom::Emission)| {
        Instruction::new(emit).inputs([Use::REGISTER; 2]).outputs([Def::Free])
    };
    for (instruction, cause) in [
        (plain().inputs([]), "one constraint for each"),
        (plain().commutative(), "two first inputs of one type"),
        (plain().clobbers(R15.into()), "cannot clobber"),
        (plain().temps([Temp::General; 14]), "no registers can satisfy"),
        (plain().temps([Temp::Fixed(RAX); 2]), "one register at once"),
        (plain().temps([Temp::CopyOf(2)]), "does not exist"),
        (plain().calls(CallConv(99)), "no calling convention"),
        (with(Use::fixed(RSP), Def::Free), "cannot be fixed to rsp"),
        (with(Use::fixed(xmm(1)), Def::Free), "wrong class"),
        (with(Use::fixed(RAX), Def::Fixed(RAX)), "unless it is `at_start`"),
        (with(Use::fixed(RAX), Def::Free).clobbers(RAX.into()), "must be `at_start`"),
        (with(Use::REGISTER, Def::Reuse(1)), "an input of its class"),
        (with(Use::REGISTER, Def::CallResult), "needs a convention"),
        (emitting(|code| code.call(0)), "does not say so"),
        (emitting(|code| dynasm!(code; .arch x64; jmp >nowhere)), "cannot be assembled"),
    ] {
        let error = compile(instruction, source).unwrap_err().to_string();
        assert!(error.contains(cause) && error.contains("source position 77"), "{cause}: {error}");
    }
}

#[test]
fn a_module_needs_an_import_only_where_no_instruction_takes_its_place() {
    let compile = |body: &str, imports: &Imports| {
        let source = format!("import it(i64, i64) -> i64\nfunc f(x: i64) -> i64 {{\n{body}\n}}");
        let module = text::parse(&source).unwrap();
        let jit = jit_with([("it", defined::saturating_add())]);
        let module = jit.compile_module_with(&FunctionList::new(module.decls, module.functions), imports)?;
        Ok(call(&module.find("f").unwrap(), &[21]).unwrap())
    };
    assert_eq!(compile("sum = call it(x, x)\nret sum", &Imports::new()).unwrap(), [42]);
    let tail = "tail_call it(x, x)";
    assert!(matches!(compile(tail, &Imports::new()), Err(Error::MissingImport(name)) if name == "it"));

    let mut b = Builder::new("product", Signature::new([I64; 2], [I64]));
    let product = b.mul(b.param(0), b.param(1));
    b.ret(&[product]);
    let product = jit_with([]).compile(&mut b).unwrap();
    assert_eq!(compile(tail, Imports::new().func("it", &product)).unwrap(), [441]);
}
