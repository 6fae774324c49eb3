//! Random loops of guards, loads, stores and calls, whose first snapshot describes the whole state.

use crate::*;
use fastrand::Rng;
use std::fmt::Write;

struct Writer {
    random: Rng,
    text: String,
    values: Vec<String>,
    names: usize,
    block: String,
    /// The snapshot for guards: `start` until the iteration may have had an effect, and then `later`.
    snapshot: &'static str,
}

impl Writer {
    fn line(&mut self, line: String) {
        writeln!(self.text, "{line}").unwrap();
    }

    fn name(&mut self) -> String {
        self.names += 1;
        format!("t{}", self.names)
    }

    fn value(&mut self) -> String {
        self.random.choice(&self.values).unwrap().clone()
    }

    fn pick(&mut self, words: &[&'static str]) -> &'static str {
        self.random.choice(words).unwrap()
    }

    fn test(&mut self) -> String {
        let (name, x, y) = (self.name(), self.value(), self.value());
        let test = match self.random.u8(..4) {
            0 => format!("ne {}, null", self.pick(&["p", "q"])),
            1 => format!("{} {x}, {y}", self.pick(&["sle", "ne", "ule", "sge"])),
            _ => format!("{} {x}, {}", self.pick(&["slt", "ne", "ult"]), self.random.u8(3..7)),
        };
        self.line(format!("{name} = icmp {test}"));
        name
    }

    fn statement(&mut self) {
        let (name, x, y) = (self.name(), self.value(), self.value());
        // Words of the two classes lie apart wherever the pointers point.
        let (class, base) = (self.random.u8(1..3), self.pick(&["p", "q"]));
        let place = format!("[{base} + {}]", 64 * (class - 1) + 8 * self.random.u8(..2));
        let snapshot = self.snapshot;
        let line = match self.random.u8(..16) {
            0..4 => format!("guard {}, {snapshot}", self.test()),
            4..8 if snapshot == "later" => format!("{name} = load.i64 {place}, class {class}"),
            8 if snapshot == "later" => format!("store {place}, {x}, class {class}"),
            9 => format!("{name} = udiv {x}, {y}"),
            10 if snapshot == "later" => format!("call_if {x}, note({y}) no_writes"),
            11 => format!("{name}, {name}o = sadd_over {x}, 1\nguard_zero {name}o, {snapshot}"),
            12 => format!(
                "{name}a = ptr_add p, {x}\n{name}b = icmp eq {x}, 0\nguard {name}b, {snapshot}
                {name} = load.i64 [{name}a], class 1"
            ),
            _ => format!("{name} = {} {x}, {y}", self.pick(&["add", "mul", "and", "sub"])),
        };
        if line.contains(&format!("{name} = ")) || line.starts_with(&format!("{name},")) {
            self.values.push(name);
        }
        self.line(line);
    }

    fn statements(&mut self, most: usize) {
        (0..self.random.usize(..=most)).for_each(|_| self.statement());
    }

    /// Code that runs only if a test holds, or that may leave the loop.
    fn branch(&mut self) {
        let (test, side, next) = (self.test(), self.name(), self.name());
        self.line(format!("branch {test}, {side}, {next}\n{side}:"));
        let (known, other) = (self.values.len(), self.value());
        self.statements(2);
        let value = self.value();
        self.values.truncate(known);
        if self.random.u8(..4) == 0 {
            self.line(format!("ret {value}\n{next}:"));
        } else {
            let merged = self.name();
            self.line(format!(
                "jump {next}\n{next}:\n{merged} = phi {}: {other}, {side}: {value}",
                self.block
            ));
            self.values.push(merged);
        }
        self.block = next;
    }
}

fn function(seed: u64) -> String {
    let values = ["i", "a", "k", "k"].map(String::from).into();
    let mut w = Writer {
        random: Rng::with_seed(seed),
        text: String::new(),
        values,
        names: 0,
        block: "head".into(),
        snapshot: "start",
    };
    w.line("start = snapshot [0, 0](p, q, i, a, k)".into());
    let tests_first = w.random.bool();
    w.line("later = snapshot [0, 1](i, a)".into());
    let test = w.test();
    w.line(format!("guard {test}, start"));
    if tests_first {
        w.line("enter = icmp slt i, 5\nbranch enter, body, early\nearly:\nret a\nbody:".into());
        w.block = "body".into();
    }
    w.statements(3);
    w.line("nop".into());
    w.snapshot = "later";
    for _ in 0..w.random.usize(1..4) {
        w.statements(3);
        if w.random.u8(..3) == 0 {
            w.branch();
        }
    }
    let (sum, latch) = (w.value(), w.block.clone());
    let end = if tests_first {
        "jump head"
    } else {
        "more = icmp slt next, 5\nbranch more, head, done\ndone:\nret a"
    };
    format!(
        "import note(i64)
        func f(p: ptr, q: ptr, i0: i64, a0: i64, k: i64) -> i64 {{
        entry:
            jump head
        head:
            i = phi entry: i0, {latch}: next
            a = phi entry: a0, {latch}: {sum}
            {}next = add i, 1
            {end}
        }}",
        w.text
    )
}

#[test]
fn loops_behave_as_before() {
    let (mut hoist, mut simplify, mut rotate) = (Hoist::default(), Simplify::default(), Rotate::default());
    let (mut thread, mut sweep) = (Thread::default(), Sweep::default());
    let mut hoisted = 0;
    for seed in 0..100 {
        let module = text::parse_checked(&function(seed), verify).unwrap_or_else(|error| panic!("{error}"));
        let alone = judge::optimize(&module, &mut [&mut hoist]);
        let together =
            judge::optimize(&module, &mut [&mut thread, &mut rotate, &mut simplify, &mut hoist, &mut sweep]);
        hoisted += count(&module.functions[0], Opcode::Load, true) - count(&alone[0], Opcode::Load, true);
        for optimized in [alone, together] {
            judge::compare(&module.functions, &optimized, optimized[0].id);
        }
    }
    assert!(hoisted > 10, "only {hoisted} loads left their loops");
}
