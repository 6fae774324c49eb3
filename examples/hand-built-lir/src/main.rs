//! Runs x86-64 machine IR that no SSA has been near: one function from the builder, and one from text.
//!
//! `davit-codegen-x64` verifies it, allocates its registers, gives it a frame and encodes it, and
//! `davit-heap` makes it executable.

mod fold;
mod inspect;
mod score;

use davit_codegen_x64::{Code, CodeGenerator, Cpu, RelocKind, Symbol, Target, descriptors, registers};
use davit_heap::{Allocation, Destination, Fixup, FixupKind, Heap, Piece};
use davit_ir_lir::{Function, Pass, text};
use davit_pass_machine::{CommonSubexpressions, DeadCode};
use score::Record;
use std::error::Error;
use std::sync::atomic::{AtomicBool, Ordering};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

static WEIGHTS: [i64; 4] = [0, -3, 10, 100];
static HAS_SQUARED: AtomicBool = AtomicBool::new(false);

/// Optimizes and compiles `func`. Also gives its listing after the passes.
fn compile(target: &Target, func: &Function) -> Result<(Code, String)> {
    let mut generator = CodeGenerator::default();
    generator.load(target, func)?;
    for pass in [&mut CommonSubexpressions as &mut dyn Pass, &mut DeadCode, &mut fold::FoldLoads] {
        generator.run_pass(pass, true)?;
    }
    let listing = generator.listing().to_string();
    generator.allocate(true)?;
    Ok((generator.emit(false)?.clone(), listing))
}

fn install(code: &Code) -> Result<Allocation> {
    let fixups = code.relocs.iter().map(|reloc| {
        let to = match reloc.symbol {
            Symbol::Function(id) if id.as_u32() == score::WEIGHTS => WEIGHTS.as_ptr() as usize,
            Symbol::Function(id) if id.as_u32() == score::HAS_SQUARED => HAS_SQUARED.as_ptr() as usize,
            _ => inspect::inspect as *const () as usize,
        };
        let kind = if reloc.kind == RelocKind::Call { FixupKind::Call } else { FixupKind::Absolute };
        Fixup { offset: reloc.offset, kind, to: Destination::Address(to) }
    });
    Ok(Heap::default().install([Piece { bytes: &code.bytes, align: code.align, fixups }])?.0)
}

/// The score, and the function's variables as it comes to each record.
fn run_score(code: &Code, records: &[Record]) -> Result<(f64, Vec<inspect::View>)> {
    let memory = install(code)?;
    // SAFETY: that is the signature with which the function is built, and it touches only the records and our statics.
    let score: extern "C" fn(*const Record, usize) -> f64 = unsafe { std::mem::transmute(memory.address()) };
    Ok(inspect::watch(code, memory.address(), || score(records.as_ptr(), records.len())))
}

fn compile_interpreter(target: &Target) -> Result<Code> {
    let module = text::parse(include_str!("machine.lir"), descriptors(target.cpu), &registers::NAMES)?;
    Ok(compile(target, &module.functions[0].func)?.0)
}

/// The final value and the log of `program`, in which no byte may be a stop.
fn interpret(code: &Code, program: &[u8], start: u64) -> Result<(u64, Vec<u64>)> {
    let (memory, mut log) = (install(code)?, vec![0; program.iter().filter(|&&byte| byte % 4 == 3).count()]);
    // SAFETY: that is the signature in the text. The program ends with a stop, and the log has room.
    let run: extern "C" fn(*const u8, u64, *mut u64) -> u64 =
        unsafe { std::mem::transmute(memory.address()) };
    Ok((run([program, &[0]].concat().as_ptr(), start, log.as_mut_ptr()), log))
}

fn main() -> Result<()> {
    let target = Target::new(Cpu::host().ok_or("this CPU is below x86-64-v2")?);
    let (code, listing) = compile(&target, &score::build(&target))?;
    let records = [[0, 5], [1, 7], [2, 4], [3, 0]];
    let (result, views) = run_score(&code, &records)?;
    println!("{listing}");
    views.iter().for_each(|view| println!("before a record: {view:?}"));
    println!("score = {result}, and in Rust {}", score::score(&records, &WEIGHTS));
    println!("an amount was squared: {}", HAS_SQUARED.load(Ordering::Relaxed));
    println!("interpret = {:x?}", interpret(&compile_interpreter(&target)?, &[1, 3, 2, 3, 1], 21)?);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn targets() -> impl Iterator<Item = Target> {
        [Cpu::V2, Cpu::V3].into_iter().filter(|&cpu| Some(cpu) <= Cpu::host()).map(Target::new)
    }

    #[test]
    fn the_built_function_runs_and_shows_its_variables() {
        let records: Vec<Record> = (0..40).map(|n| [n % 6 - 1, 7 - n]).collect();
        for target in targets() {
            let code = compile(&target, &score::build(&target)).unwrap().0;
            for count in 0..records.len() {
                let result = run_score(&code, &records[..count]).unwrap().0;
                assert_eq!(result, score::score(&records[..count], &WEIGHTS));
            }
            let view = |left, total| vec![("left".into(), left), ("total".into(), total)];
            let views = run_score(&code, &[[0, 5], [1, 7], [2, 4]]).unwrap().1;
            assert_eq!(views, [view(3, 0), view(2, 5), view(1, 54)]);
            assert!(HAS_SQUARED.load(Ordering::Relaxed));
        }
    }

    #[test]
    fn the_passes_leave_five_of_nine_loads() {
        let target = Target::new(Cpu::V2);
        let func = score::build(&target);
        let loads = func.insts.keys().filter(|&inst| func.descriptor(inst).name == "mov").count();
        let listing = compile(&target, &func).unwrap().1;
        // One is common, one is dead, and two are folded.
        assert_eq!((loads, listing.matches("mov.64").count()), (9, 5), "{listing}");
        assert_eq!(listing.matches(", [").count(), 7, "{listing}");
    }

    #[test]
    fn the_parsed_interpreter_runs() {
        for target in targets() {
            let code = compile_interpreter(&target).unwrap();
            assert_eq!(interpret(&code, &[], 21).unwrap(), (21, vec![]));
            assert_eq!(interpret(&code, &[1, 3, 2, 3, 1], 21).unwrap(), (84 << 32, vec![42, 42 << 32]));
        }
    }

    #[test]
    fn its_push_is_in_the_frame_table() {
        let Code { bytes, frames, .. } = compile_interpreter(&Target::new(Cpu::V2)).unwrap();
        let is_pop = |&&(offset, depth): &&(u32, u32)| {
            bytes[offset as usize..]
                .iter()
                .find(|&&byte| byte != 0x41)
                .is_some_and(|byte| byte & 0xf8 == 0x58)
                && frames.depth(offset - 1) + 8 == depth
                && frames.depth(offset + 2) + 8 == depth
        };
        assert_eq!(frames.steps.iter().filter(is_pop).count(), 1, "{:?}", frames.steps);
    }
}
