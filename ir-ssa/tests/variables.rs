//! The builder's variables against an array, on random control flow.
//!
//! A program reports what it reads, and asks which edge to take, through one import. The model walks
//! the same blocks with the same answers, and must make the same reports.

use davit_interp::Interpreter;
use davit_ir_core::Type::{I64, Ref};
use davit_ir_core::*;
use davit_ir_ssa::{Builder, verify};
use fastrand::Rng;

#[derive(Clone, Copy)]
enum Step {
    Set(usize, u64),
    Copy(usize, usize),
    Add(usize, usize),
    Report(usize),
    /// Goes to a block, or on with the next step.
    MaybeLeave(usize),
}

struct Plan {
    /// A variable that an explicit phi sets to the number of the predecessor.
    phi: Option<usize>,
    steps: Vec<Step>,
    /// The block returns if there is none.
    successors: Vec<usize>,
}

/// The reports of one run, and the answers to them.
struct Trace(Vec<u64>, Rng);

impl Trace {
    fn report(&mut self, value: u64) -> Option<u64> {
        self.0.push(value);
        (self.0.len() < 400).then(|| self.1.u64(..1 << 20))
    }
}

fn model(plans: &[Plan], variables: usize, trace: &mut Trace) -> Option<()> {
    let (mut values, mut from, mut block) = (vec![0u64; variables], 0, 0);
    'blocks: loop {
        let plan = &plans[block];
        if let Some(variable) = plan.phi {
            values[variable] = from as u64;
        }
        from = block;
        for &step in &plan.steps {
            match step {
                Step::Set(to, value) => values[to] = value,
                Step::Copy(to, other) => values[to] = values[other],
                Step::Add(to, other) => values[to] = values[to].wrapping_add(values[other]),
                Step::Report(variable) => _ = trace.report(values[variable])?,
                Step::MaybeLeave(target) => {
                    if trace.report(0)? % 4 == 0 {
                        block = target;
                        continue 'blocks;
                    }
                }
            }
        }
        let answer = trace.report(block as u64)? as usize;
        block = plan.successors[answer.checked_rem(plan.successors.len())?];
    }
}

fn build(b: &mut Builder, plans: &[Plan], variables: usize, random: &mut Rng) -> FuncId {
    let mut decls = Declarations::default();
    let (id, report) =
        (decls.function("f", Signature::default()), decls.import("r", Signature::new([I64], [I64])));
    b.begin(&decls.into(), id);
    let variables: Vec<_> = (0..variables).map(|_| b.variable(I64)).collect();
    let blocks: Vec<_> =
        (0..plans.len()).map(|i| if i == 0 { b.current_block() } else { b.block() }).collect();
    let ask = |b: &mut Builder, tag: usize, choices: usize| {
        let (tag, choices) = (b.constant(I64, tag as u64), b.constant(I64, choices as u64));
        let answer = b.call(report, &[tag])[0];
        b.urem(answer, choices)
    };
    let mut order: Vec<_> = (0..plans.len()).collect();
    if random.bool() {
        random.shuffle(&mut order[1..]);
    }
    let (mut phis, mut edges) = (vec![None; plans.len()], std::collections::BTreeSet::new());
    for index in order {
        let plan = &plans[index];
        if index > 0 {
            b.switch_to(blocks[index]);
        }
        if let Some(variable) = plan.phi {
            let phi = *phis[index].insert(b.phi(I64));
            b.set(variables[variable], phi);
        }
        for &step in &plan.steps {
            let (to, value) = match step {
                Step::Set(to, value) => (to, b.constant(I64, value)),
                Step::Copy(to, other) => (to, b.get(variables[other])),
                Step::Add(to, other) => {
                    let (x, y) = (b.get(variables[to]), b.get(variables[other]));
                    (to, b.add(x, y))
                }
                Step::Report(variable) => {
                    let value = b.get(variables[variable]);
                    b.call(report, &[value]);
                    continue;
                }
                Step::MaybeLeave(target) => {
                    edges.insert((b.current_block(), index, target));
                    let choice = ask(b, 0, 4);
                    b.jump_unless(choice, blocks[target]);
                    continue;
                }
            };
            b.set(variables[to], value);
        }
        edges.extend(plan.successors.iter().map(|&target| (b.current_block(), index, target)));
        let choice = ask(b, index, plan.successors.len().max(1));
        match plan.successors[..] {
            [] => b.ret(&[]),
            [only] => b.jump(blocks[only]),
            [zero, one] => b.branch(choice, blocks[one], blocks[zero]),
            [default, ref rest @ ..] => {
                let cases = (1..).zip(rest).map(|(value, &target)| (value, blocks[target], Hint::None));
                b.switch(choice, (blocks[default], Hint::None), cases);
            }
        }
    }
    for (from, index, target) in edges {
        if let Some(phi) = phis[target] {
            let number = b.constant(I64, index as u64);
            b.add_incoming(phi, from, number);
        }
    }
    report
}

/// Builds and runs the program, and says whether it was irreducible and whether it needed slots.
fn check(b: &mut Builder, plans: &[Plan], variables: usize, seed: u64) -> (bool, bool) {
    let report = build(b, plans, variables, &mut Rng::with_seed(seed));
    let body = b.finish().unwrap_or_else(|error| panic!("seed {seed}: {error}"));
    for run in 0..4 {
        let [mut expected, mut found] = [(); 2].map(|()| Trace(Vec::new(), Rng::with_seed(seed + run)));
        model(plans, variables, &mut expected);
        let mut interpreter = Interpreter::new([body.func()]).unwrap_or_else(|e| panic!("seed {seed}: {e}"));
        interpreter.import(report, |args| Ok(vec![found.report(args[0]).ok_or(TrapCode::UNREACHABLE)?]));
        // SAFETY: the only accesses are the builder's, to its own slots.
        _ = unsafe { interpreter.call(body.func().id, &[]) };
        drop(interpreter);
        assert_eq!(found.0, expected.0, "seed {seed}");
    }
    (body.flow().is_irreducible(), !body.func().slots.is_empty())
}

fn random_plan(random: &mut Rng, index: usize, blocks: usize, variables: usize, far: u8) -> Plan {
    let target = |random: &mut Rng| match random.u8(..far) {
        0 => random.usize(1..blocks),
        _ => (index + random.usize(1..4)).min(blocks - 1),
    };
    let step = |random: &mut Rng| {
        let (to, other) = (random.usize(..variables), random.usize(..variables));
        match random.u8(..9) {
            0 | 1 => Step::Set(to, random.u64(..)),
            2 => Step::Copy(to, other),
            3 => Step::Add(to, other),
            4 => Step::MaybeLeave(target(random)),
            _ => Step::Report(to),
        }
    };
    Plan {
        phi: (index > 0 && random.u8(..8) == 0).then(|| random.usize(..variables)),
        steps: (0..random.usize(..4)).map(|_| step(random)).collect(),
        successors: (0..[1, 1, 1, 2, 2, 2, 2, 4, 1, 2, 0][random.usize(..11)])
            .map(|_| target(random))
            .collect(),
    }
}

#[test]
fn random_programs() {
    let (mut b, mut irreducible) = (Builder::default(), 0);
    for seed in 0..6000 {
        let mut random = Rng::with_seed(seed);
        let (blocks, variables, far) = (random.usize(2..40), random.usize(1..12), random.u8(1..12));
        let plans: Vec<_> =
            (0..blocks).map(|i| random_plan(&mut random, i, blocks, variables, far)).collect();
        irreducible += usize::from(check(&mut b, &plans, variables, seed).0);
    }
    assert!((500..5500).contains(&irreducible), "{irreducible}");
}

#[test]
fn variables_move_to_slots_where_phis_would_be_quadratic() {
    const SIZE: usize = 400;
    for seed in 0..6 {
        let mut random = Rng::with_seed(seed);
        let mut plans: Vec<_> = (0..SIZE).map(|i| random_plan(&mut random, i, SIZE, SIZE, 1)).collect();
        plans
            .iter_mut()
            .for_each(|plan| plan.successors.extend([random.usize(1..SIZE), random.usize(1..SIZE)]));
        assert!(check(&mut Builder::default(), &plans, SIZE, seed).1);
    }
}

#[test]
fn references_move_only_to_traced_slots() {
    const SIZE: usize = 400;
    let mut b = Builder::new("f", Signature::new([I64, Ref], [Ref; SIZE]));
    let (variables, exit) = ([(); SIZE].map(|()| b.variable(Ref)), b.block());
    for variable in variables {
        b.jump_if(b.param(0), exit);
        b.set(variable, b.param(1));
    }
    b.jump(exit);
    b.switch_to(exit);
    let values = variables.map(|variable| b.get(variable));
    b.ret(&values);
    let func = b.finish().unwrap().func();
    assert!(!func.slots.is_empty() && func.slots.keys().eq(func.traced_slots.iter().copied()));
    assert_eq!((verify(func), func.slots.len() + func.phis(exit).len()), (Ok(()), SIZE));
}

#[test]
fn a_loop_has_phis_only_for_what_it_changes_and_reads() {
    let mut b = Builder::new("f", Signature::new([I64], [I64]));
    let [step, sum, unread] = [(); 3].map(|()| b.variable(I64));
    let head = b.block();
    b.set(step, b.param(0));
    b.jump(head);
    b.switch_to(head);
    let (x, y) = (b.get(sum), b.get(step));
    let next = b.add(x, y);
    b.set(sum, next);
    b.set(step, y);
    b.set(unread, next);
    b.jump_if(next, head);
    b.ret(&[next]);
    assert_eq!(b.finish().unwrap().func().phis(head).len(), 1);
}
