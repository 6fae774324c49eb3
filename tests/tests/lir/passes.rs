//! The passes of `davit-pass-machine`: each rewrite beside its refusals, and generated programs run with and without.

use crate::*;
use davit_codegen_x64::Op;
use davit_ir_lir::{At, Block, CallConv, Editor, Pass};
use davit_pass_machine::{CommonSubexpressions, DeadCode};
use std::fmt::Write;

const HEAD: &str = "func f(ptr, i64) -> i64 {\n entry def %p:i64@rdi, def %x:i64@rsi\n";

fn optimized(source: &str) -> Item {
    let (mut item, machine) =
        (parse(source, Cpu::V2).unwrap().remove(0), Target::new(Cpu::V2).machine(CallConv::FAST).unwrap());
    item.verify(&machine).unwrap_or_else(|error| panic!("{}", item.locate(source, error)));
    for pass in [&mut CommonSubexpressions as &mut dyn Pass, &mut DeadCode] {
        let mut editor = Editor::new(&mut item.func, &machine);
        pass.run(&mut editor);
        editor.finish();
        item.verify(&machine).unwrap_or_else(|error| panic!("{source}\n{}: {error}", pass.name()));
    }
    item
}

/// The listing of the optimized `body`, whose lines end with `|`.
fn listing(body: &str) -> String {
    let machine = Target::new(Cpu::V2).machine(CallConv::FAST).unwrap();
    optimized(&format!("{HEAD}{}\n}}", body.replace('|', "\n"))).listing(&machine).to_string()
}

#[test]
fn a_load_is_common_until_its_memory_may_change() {
    let diamond = "cmp.64 %x, 0 | branch e, l, r | l: | jump m | r: | jump m | m:";
    for (access, between, loads) in [
        ("access(class 1)", "", 1),
        ("access(class 1)", "store.64 [%x], 0 access(class 2)", 1),
        ("access(class 1)", "cmp.64 %x, 0 | branch e, l, r | l: | ret %x@rax | r:", 1),
        ("access(invariant)", "call.64 %x, 0", 1),
        ("access(invariant)", diamond, 1),
        ("", "", 2),
        ("access(volatile)", "", 2),
        ("access(8)", "store.64 [%x], 0 access(class 2)", 2),
        ("access(class 1)", "store.64 [%x], 0 access(class 1)", 2),
        ("access(class 1)", "store.64 [%x], 0 access(8)", 2),
        ("access(class 1)", "store.64 [%x], 0", 2),
        ("access(class 1)", "lock_add.64 [%x], 1 access(class 2)", 2),
        ("access(class 1)", "call.64 %x, 0", 2),
        ("access(class 1)", diamond, 2),
    ] {
        let text = listing(&format!(
            "mov.64 %a, [%p] {access} | {between} | mov.64 %b, [%p] {access} | sub.64 %c, %a, %b | ret %c@rax"
        ));
        assert_eq!(text.matches("mov.64").count(), loads, "{text}");
    }
}

#[test]
fn arithmetic_is_common_where_it_dominates_and_sets_no_wanted_flags() {
    let end = "xor.64 %c, %a, %b | ret %c@rax";
    for (body, count) in [
        ("sub.64 %a, %x, 0x100000000 | sub.64 %b, %x, 0x100000000", 1),
        ("sub.64 %t, %x, 1 | sub.64 %u, %x, 1 | sub.64 %a, %t, %p | sub.64 %b, %u, %p", 2),
        ("sub.64 %a, %x, 1 | sub.32 %b, %x, 1", 2),
        ("sub.64 %a, %x, 1 | sub.64 %b, %x, 1 | trap_if o trap(0)", 2),
        ("sub.64 %a, %x, 1 | sub.64 %b, %x, 1 | bundled nop", 2),
        (
            "cmp.64 %x, 0 | branch e, l, r | l: | sub.64 %l, %x, 1 | ret %l@rax | r: | sub.64 %a, %x, 1 | not.64 %b, %a",
            2,
        ),
        // A collector may move the object, so a pointer into it is made anew.
        ("mov.64 %r:ref, [%p] | sub.64 %a, %r, 1 | call_safepoint.64 %x, 0 | sub.64 %b, %r, 1", 2),
        (
            "mov.64 %r:ref, [%p] | sub.64 %a, %r, pool(1) | call_safepoint.64 %x, 0 | sub.64 %b, %r, pool(1)",
            2,
        ),
        (
            "mov.64 %r:ref, [%p] | sub.64 %a, %r, [%p] access(invariant) | call_safepoint.64 %x, 0
             sub.64 %b, %r, [%p] access(invariant)",
            2,
        ),
        // What the object holds is the same wherever it is.
        (
            "mov.64 %r:ref, [%p] | sub.64 %a, %x, [%r] access(invariant) | call_safepoint.64 %x, 0
             sub.64 %b, %x, [%r] access(invariant)",
            1,
        ),
    ] {
        let text = listing(&format!("{body} | {end}"));
        assert_eq!(text.matches("sub.").count(), count, "{text}");
    }
}

#[test]
fn a_store_is_needless_until_another_may_overlap_it() {
    for (access, between, stores) in [
        ("access(class 1)", "add_to.64 [%x], 1 access(class 2)", 1),
        ("access(class 1)", "add_to.64 [%x], 1 access(class 1)", 2),
        ("access(8)", "add_to.64 [%x], 1 access(class 2)", 2),
        ("access(volatile)", "", 2),
    ] {
        let text = listing(&format!(
            "store.64 [%p], %x {access} | {between} | store.64 [%p], %x {access} | ret %x@rax"
        ));
        assert_eq!(text.matches("store").count(), stores, "{text}");
    }
}

#[test]
fn dead_code_goes_and_effects_stay() {
    for (body, stays) in [
        ("mov.64 %a, [%p] access(8) | not.64 %b, %a", false),
        ("mov.64 %a, %x | cmp.64 %a, 1 | set.32 e, %b", false),
        ("mov.64 %a, %x | .debug v = %a", false),
        ("jump l(%x) | l(%i:i64): | mov.64 %j, %i | cmp.64 %x, 0 | branch e, l(%j), out | out:", false),
        ("mov.64 %a, [%p]", true),
        ("mov.64 %a, [%p] access(8) trap(0)", true),
        ("mov.64 %a, %x | cmp.64 %a, 1 | trap_if e trap(0)", true),
        ("mov.64 %a, %x | bundled nop", true),
        ("frame_setup mov.64 %a, %x", true),
    ] {
        let text = listing(&format!("{body} | ret %x@rax"));
        assert_eq!(text.contains("mov.64"), stays, "{text}");
    }
}

#[test]
fn debug_values_follow_what_replaces_their_registers() {
    let text = listing(
        "not.64 %a, %x | not.64 %b, %x | neg.64 %c, %x | .debug b = %b | .debug c = %c | neg.64 %d, %c | ret %a@rax",
    );
    assert!(text.contains(".debug b = %2\n    .debug c = none\n    ret"), "{text}");
}

#[test]
fn a_trivial_phi_goes() {
    let text = listing("jump l(%x) | l(%i:i64): | cmp.64 %i, 0 | branch e, l(%i), out | out: | ret %i@rax");
    assert!(text.contains("L1: ") && text.contains("ret %1@rax"), "{text}");
}

#[test]
fn a_pass_puts_nothing_before_the_parameters() {
    struct Prepend;
    impl Pass for Prepend {
        fn name(&self) -> &'static str {
            "prepend"
        }

        fn run(&mut self, editor: &mut Editor<'_>) {
            editor.insert(At::Start(Block::from_u32(0)), Op::Nop as u16, 0).finish();
        }
    }
    let item = parse(&format!("{HEAD}ret %x@rax\n}}"), Cpu::V2).unwrap().remove(0);
    let mut generator = CodeGenerator::default();
    generator.load(&Target::new(Cpu::V2), &item.func).unwrap();
    let error = generator.run_pass(&mut Prepend, true).unwrap_err().to_string();
    assert!(error.contains("`entry` is the first instruction"), "{error}");
}

/// Writes a function over four words of memory, each of which is an alias class.
struct Writer {
    rng: fastrand::Rng,
    text: String,
    values: Vec<String>,
    next: u32,
}

impl Writer {
    fn value(&mut self) -> String {
        let among = if self.rng.bool() { self.values.len().min(2) } else { self.values.len() };
        self.values[self.rng.usize(..among)].clone()
    }

    fn straight(&mut self) {
        for _ in 0..self.rng.usize(..8) {
            self.next += 1;
            let (new, a, b, word) =
                (format!("%v{}", self.next), self.value(), self.value(), self.rng.u8(..4));
            let access = [format!("access(class {})", word + 1), "access(8)".into(), String::new()];
            let (memory, access) =
                (format!("[%p + {}]", 8 * word), &access[self.rng.usize(..6).saturating_sub(3)]);
            let line = match self.rng.u8(..9) {
                0 => format!("store.64 {memory}, {a} {access}\n mov.64 {new}, {b}"),
                1 => format!("add_to.64 {memory}, {a} {access}\n not.64 {new}, {b}"),
                2 | 3 => format!("mov.64 {new}, {memory} {access}"),
                4 => format!("sub.64 {new}, {a}, {memory} {access}"),
                5 => format!("sub.64 {new}d, {a}, {b}\n cmov.64 b, {new}, {a}, {b}"),
                6 => format!(
                    "imul.64 {new}a, {a}, {b}\n bundled xor.64 {new}b, {b}, {a}\n bundled sub.64 {new}, {new}a, {new}b"
                ),
                7 => format!("shl.64 {new}, {a}, {b}"),
                _ => format!("add.64 {new}, {a}, {b}"),
            };
            writeln!(self.text, "{line}").unwrap();
            self.values.push(new);
        }
    }

    /// A diamond, or a loop that goes round three times.
    fn region(&mut self, n: usize) {
        let (a, b, outer) = (self.value(), self.value(), self.values.len());
        if self.rng.bool() {
            writeln!(self.text, "cmp.64 {a}, {b}\n branch l, left{n}, right{n}").unwrap();
            for side in ["left", "right"] {
                writeln!(self.text, "{side}{n}:").unwrap();
                self.straight();
                let passed = self.value();
                writeln!(self.text, "jump join{n}({passed})").unwrap();
                self.values.truncate(outer);
            }
            writeln!(self.text, "join{n}(%m{n}:i64):").unwrap();
            self.values.push(format!("%m{n}"));
        } else {
            writeln!(self.text, "jump loop{n}(%three:i64=3, {a})\nloop{n}(%i{n}:i64, %m{n}:i64):").unwrap();
            self.values.push(format!("%m{n}"));
            self.straight();
            let passed = self.value();
            writeln!(
                self.text,
                "sub.64 %j{n}, %i{n}, 1\n branch ne, loop{n}(%j{n}, {passed}), after{n}\nafter{n}:"
            )
            .unwrap();
        }
        self.straight();
    }
}

#[test]
fn generated_programs_compute_the_same() {
    let (mut before, mut after) = (0, 0);
    for seed in 0..150 {
        let values = vec!["%x".into(), "%k:i64=0x1234567".into()];
        let mut writer = Writer { rng: fastrand::Rng::with_seed(seed), text: HEAD.into(), values, next: 0 };
        (0..4).for_each(|n| writer.region(n));
        let (a, b) = (writer.value(), writer.values.pop().unwrap());
        let source = format!("{}xor.64 %result, {a}, {b}\n ret %result@rax\n}}", writer.text);
        let items = [parse(&source, Cpu::V2).unwrap().remove(0), optimized(&source)];
        (before, after) = (before + items[0].func.insts.len(), after + items[1].func.insts.len());
        let [plain, better] = items.map(|item| {
            let func = link(&[item], Cpu::V2).find("f").unwrap();
            [0, 5, u64::MAX].map(|x| {
                let mut memory = [11u64, 22, 33, 44];
                let mut words = [memory.as_mut_ptr() as u64, x];
                // SAFETY: the function touches only those four words.
                unsafe { func.call(&mut words) }.unwrap();
                (words[0], memory)
            })
        });
        assert_eq!(plain, better, "{source}");
    }
    assert!(after < before * 9 / 10, "{after} of {before}");
}
