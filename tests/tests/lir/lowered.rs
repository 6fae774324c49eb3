//! What lowering prints for the `.ir` files reads back, before allocation and after, and gives the same bytes.

use crate::*;
use davit_codegen_x64::Convention;
use davit_ir_lir::Pass;
use davit_jit_runtime::ssa::{Builder, verify};
use davit_pass_machine::{CommonSubexpressions, DeadCode};

#[test]
fn listings_read_back() {
    let (mut generator, mut builder, mut same) = (CodeGenerator::default(), Builder::default(), 0);
    for (cpu, (path, source)) in
        [Cpu::V2, Cpu::V3].into_iter().flat_map(|cpu| sources("ir").into_iter().map(move |file| (cpu, file)))
    {
        let mut target = Target::new(cpu);
        target.add_convention(Convention::fast().with_pinned(&[registers::R14, registers::R15])).unwrap();
        for func in davit_ir_core::text::parse_checked(&source, verify).unwrap_or_default().functions {
            builder.adopt(&func);
            let body = builder.finish().unwrap();
            // A generator must be split first.
            if body.settle_pointers().is_err() || generator.lower(&target, body).is_err() {
                continue;
            }
            let before = generator.listing().to_string();
            generator.allocate(true).unwrap();
            let (after, machine) = (generator.listing().to_string(), *generator.listing().machine);
            let bytes = generator.emit(false).unwrap().bytes.clone();
            for text in [before, after] {
                let item =
                    parse(&text, cpu).unwrap_or_else(|error| panic!("{}: {error}", path.display())).remove(0);
                item.verify(&machine).unwrap_or_else(|error| panic!("{}", item.locate(&text, error)));
                match generate(&text, &item, &target) {
                    Ok(code) if item.allocation.is_some() => {
                        assert_eq!(code.bytes, bytes, "{text}");
                        same += 1;
                    }
                    Ok(_) => {}
                    Err(error) => {
                        let is_excused = ["only lowering", "aligned to 16 bytes at most"]
                            .iter()
                            .any(|cause| error.to_string().contains(cause));
                        assert!(is_excused, "{}: {error}", path.display());
                    }
                }
            }
            generator.lower(&target, body).unwrap();
            for pass in [&mut CommonSubexpressions as &mut dyn Pass, &mut DeadCode] {
                generator.run_pass(pass, true).unwrap();
            }
            generator.allocate(true).unwrap();
        }
    }
    assert!(same > 300, "{same}");
}
