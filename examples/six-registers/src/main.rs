//! Allocates registers for a made-up machine with `davit-regalloc` and `davit-ir-lir` alone, and runs the
//! result on a simulator.
//!
//! `machine` is all that a target has to say. It has two-address arithmetic, fixed registers, an early
//! clobber, a pair of instructions that must stay together, and registers that cannot hold addresses.

mod legalize;
mod machine;
mod schedule;
mod simulator;

use davit_ir_lir::*;
use davit_regalloc::{Allocator, checker};
use machine::{MACHINE, OPCODES};
use simulator::Program;
use std::error::Error;

const SOURCE: &str = include_str!("mix.lir");

fn compile(source: &str) -> Result<(Function, Allocation), Box<dyn Error>> {
    let mut func = text::parse(source, &OPCODES, MACHINE.names)?.functions.remove(0).func;
    let mut editor = Editor::new(&mut func, &MACHINE);
    for pass in [&mut legalize::Legalize as &mut dyn Pass, &mut schedule::Schedule] {
        pass.run(&mut editor);
        editor.commit();
    }
    verify(&func, &MACHINE)?;

    let (before, mut allocation) = (func.clone(), Allocation::default());
    Allocator::default().run(&MACHINE, &mut func, &mut allocation)?;
    checker::check(&MACHINE, &before, &func, &allocation)?;
    favour_low_registers(&mut func, &mut allocation);
    Ok((func, allocation))
}

/// Lower registers have shorter encodings, so the busiest get them, where their operands can be renamed.
fn favour_low_registers(func: &mut Function, allocation: &mut Allocation) {
    func.mark_renamable();
    for (low, high) in (0..6).flat_map(|low| (low + 1..6).map(move |high| (PReg(low), PReg(high)))) {
        if mentions(func, high) > mentions(func, low) {
            func.exchange_registers(allocation, low, high);
        }
    }
}

fn mentions(func: &Function, reg: PReg) -> usize {
    func.operands
        .iter()
        .filter(|operand| operand.vreg().is_some() && operand.place() == Place::Reg(reg))
        .count()
}

fn main() -> Result<(), Box<dyn Error>> {
    let (func, allocation) = compile(SOURCE)?;
    println!("{}", Listing { func: &func, machine: &MACHINE, allocation: Some(&allocation) });
    let outcome = Program::new(&func, &allocation)?.run([3, 42]);
    outcome.views.iter().for_each(|view| println!("at a yield: {view:?}"));
    println!("mix(3, 42) = {}", outcome.result);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What `mix.lir` computes, and its variables at each `yield`.
    fn mix(n: u64, seed: u64) -> (u64, Vec<Vec<(String, u64)>>) {
        let (mut a, mut b, mut c, mut d, mut cell, mut views) = (seed, 1u64, 2u64, seed, seed, Vec::new());
        for i in 0..n {
            views.push(vec![("i".into(), i), ("a".into(), a), ("d".into(), d)]);
            let product = u128::from(a) * 0x9e37_79b9_7f4a_7c15;
            let (low, high) = (product as u64, (product >> 64) as u64);
            (a, b, c, d, cell) = (
                low.wrapping_add(b),
                high.wrapping_add(c),
                d.rotate_right(24),
                cell.wrapping_sub(a % 251),
                a / 251,
            );
        }
        let (ab, cd) = (a.wrapping_add(b), c.wrapping_add(d));
        (if ab > cd { ab } else { cd.wrapping_sub(seed) }, views)
    }

    fn agrees(func: &Function, allocation: &Allocation) {
        let program = Program::new(func, allocation).unwrap();
        for (n, seed) in (0..20).flat_map(|n| [0, 42, u64::MAX].map(|seed| (n, seed))) {
            let outcome = program.run([n, seed]);
            assert_eq!((outcome.result, outcome.views), mix(n, seed), "mix({n}, {seed})");
        }
    }

    #[test]
    fn the_allocated_code_computes_the_same() {
        let (func, allocation) = compile(SOURCE).unwrap();
        assert!(allocation.spill_bytes > 0);
        agrees(&func, &allocation);
        assert!(mentions(&func, PReg(3)) >= mentions(&func, PReg(4)));
        assert!(mentions(&func, PReg(4)) >= mentions(&func, PReg(5)));
    }

    #[test]
    fn so_does_its_text() {
        let (func, allocation) = compile(SOURCE).unwrap();
        let text = Listing { func: &func, machine: &MACHINE, allocation: Some(&allocation) }.to_string();
        let item = text::parse(&text, &OPCODES, MACHINE.names).unwrap().functions.remove(0);
        item.verify(&MACHINE).unwrap();
        let allocation = item.allocation.unwrap();
        checker::check(&MACHINE, &item.func, &item.func, &allocation).unwrap();
        agrees(&item.func, &allocation);
    }

    #[test]
    fn debug_values_change_no_code() {
        let without: Vec<_> =
            SOURCE.lines().map(|line| if line.contains(".debug") { "" } else { line }).collect();
        let [(a, a_moves), (b, b_moves)] =
            [SOURCE, &without.join("\n")].map(|source| compile(source).unwrap());
        assert_eq!(
            (a.operands, a_moves.moves, a_moves.edge_moves),
            (b.operands, b_moves.moves, b_moves.edge_moves)
        );
    }

    #[test]
    fn scheduling_shortens_lives() {
        let source = "func f() {
            args.64 %a, %b
            copy.64 %late, 7
            copy.64 %c, %a
            yield live_out()
            add.64 %sum, %c, %b
            sub.64 %result, %sum, %late
            return.64 %result
        }";
        let func = compile(source).unwrap().0;
        let names = Vec::from_iter(func.insts.keys().map(|inst| func.descriptor(inst).name));
        assert_eq!(names, ["args", "copy", "add", "yield", "copy", "sub", "return"]);
    }

    #[test]
    fn a_swapped_comparison_keeps_its_sub_register() {
        let source = "func f() {
            args.64 %a, %b
            branch.64 gt, low8 %a, %b, out(%one:i64=1), out(%zero:i64=0)
        out(%result:i64):
            return.64 %result
        }";
        let (func, allocation) = compile(source).unwrap();
        let program = Program::new(&func, &allocation).unwrap();
        assert_eq!([0x101, 0x103].map(|a| program.run([a, 2]).result), [0, 1]);
    }

    #[test]
    fn too_many_operands_are_an_error() {
        let source = "func f() {
            args.64 %a, %b
            mul.64 %c, %a, %b
            bundled mul.64 %d, %a, %c
            bundled mul.64 %e, %a, %d
            bundled mul.64 %f, %a, %e
            bundled mul.64 %g, %b, %f
            return.64 %g
        }";
        assert_eq!(
            compile(source).unwrap_err().to_string(),
            "no registers can satisfy the operands of instruction i1"
        );
    }
}
