//! What a child process does with a routine: builds it, checks it against the evaluator, and measures.
//!
//! `tests/peers/jit` compiles this same file, so that Davit and `cranelift-jit` are measured by the same
//! code. Every task ends with a [`Stats`] line on standard error.

use std::borrow::Cow;
use std::io::{self, Write};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::stats::{Stats, millis};
use crate::workloads::routine::{Kind, Memory, Routine, rounds};

/// [`Task::Repeat`] compiles about this many instructions in all.
const REPEATED_OPS: usize = 40_000;
/// It takes turns among this many routines, so that the CPU cannot learn one by heart.
const VARIANTS: usize = 16;

/// A compiler that keeps its buffers from one function to the next.
pub trait Compiler {
    /// What a client keeps for an installed function.
    type Code;

    /// Builds, compiles and installs `routine`.
    fn compile(&mut self, routine: &Routine) -> Result<Self::Code>;

    /// The machine code.
    fn bytes(code: &Self::Code) -> Cow<'_, [u8]>;

    /// Calls the code of a routine that [`Kind::generate`] made.
    fn call(&self, code: &Self::Code, input: u64, memory: &mut Memory) -> Result<u64>;
}

/// A child's command line.
#[derive(Clone, Copy, clap::Args)]
pub struct Request {
    /// What to do
    pub task: Task,
    /// Which routine
    pub kind: Kind,
    /// Its size
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    pub size: u32,
}

/// What is measured.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Task {
    /// Compile it once, and write its machine code
    Compile,
    /// Compile it once, check it, time many calls, and print their checksum
    Run,
    /// Compile many such routines, check and keep them, and print the mean cost of one
    Repeat,
}

/// The memory that one live function takes, as [`Task::Repeat`] prints it.
#[derive(Deserialize, Serialize)]
pub struct Footprint {
    /// All but its code: its handle, and what it keeps on the heap with the allocator's overhead.
    pub metadata_bytes: f64,
    /// The growth of the process's own resident memory, code included.
    pub resident_bytes: f64,
}

impl Request {
    /// Carries the request out.
    pub fn serve(self, compiler: &mut impl Compiler) -> Result<()> {
        match self.task {
            Task::Compile | Task::Run => self.once(compiler)?.print(),
            Task::Repeat => self.repeat(compiler)?.print(),
        }
    }

    fn once<C: Compiler>(self, compiler: &mut C) -> Result<Stats> {
        let routine = self.kind.generate(self.size, 0);
        let start = Instant::now();
        let code = compiler.compile(&routine)?;
        let (compile_ms, bytes) = (millis(start.elapsed()), C::bytes(&code));
        let mut stats = Stats { compile_ms, code_bytes: bytes.len() as u64, ..Stats::default() };
        if let Task::Compile = self.task {
            io::stdout().write_all(&bytes)?;
            return Ok(stats);
        }
        check(compiler, &code, &routine, 0)?;
        let (memory, start) = (&mut Memory::new(0), Instant::now());
        let checksum = feed(rounds(self.size), |input| compiler.call(&code, input, memory))?;
        stats.run_ms = Some(millis(start.elapsed()));
        writeln!(io::stdout(), "{checksum:016x}")?;
        Ok(stats)
    }

    fn repeat<C: Compiler>(self, compiler: &mut C) -> Result<Stats> {
        let count = (REPEATED_OPS / self.kind.generate(self.size, 0).ops.len()).max(3);
        let routines: Vec<_> =
            (0..count.min(VARIANTS)).map(|seed| self.kind.generate(self.size, seed as u64)).collect();
        // These bring the compiler's buffers, and whatever a first call or exit makes, to their full size.
        let mut live = Vec::with_capacity(routines.len() + count);
        for routine in &routines {
            let code = compiler.compile(routine)?;
            check(compiler, live.push_mut(code), routine, 0)?;
        }

        let (heap, resident, start) = (heap_bytes(), resident_bytes()?, Instant::now());
        for routine in routines.iter().cycle().take(count) {
            live.push(compiler.compile(routine)?);
        }
        let compile_ms = millis(start.elapsed()) / count as f64;
        // Calling first makes the code resident, and counts whatever an exit leaves behind.
        let measured = &live[routines.len()..];
        for (seed, (code, routine)) in measured.iter().zip(routines.iter().cycle()).enumerate() {
            check(compiler, code, routine, seed as u64)?;
        }
        let footprint = Footprint {
            metadata_bytes: (heap_bytes() - heap) / count as f64 + size_of::<C::Code>() as f64,
            resident_bytes: (resident_bytes()? - resident) / count as f64,
        };
        writeln!(io::stdout(), "{}", serde_json::to_string(&footprint)?)?;
        let code_bytes = measured.iter().map(|code| C::bytes(code).len()).sum::<usize>() / count;
        Ok(Stats { compile_ms, code_bytes: code_bytes as u64, ..Stats::default() })
    }
}

/// Passes a seed through `call` so many times.
pub fn feed(rounds: usize, mut call: impl FnMut(u64) -> Result<u64>) -> Result<u64> {
    (0..rounds).try_fold(0x243f_6a88_85a3_08d3_u64, |x, _| Ok(call(x)?.wrapping_add(x.rotate_left(17))))
}

/// Compares `code` with the evaluator: on plain inputs, with guards failing, and with polls firing.
pub fn check<C: Compiler>(compiler: &C, code: &C::Code, routine: &Routine, seed: u64) -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(seed);
    for trial in 0..6 {
        let seed = rng.u64(..);
        let mut memories = [Memory::new(seed), Memory::new(seed)];
        let mut input = rng.u64(..);
        match trial % 3 {
            0 => {}
            1 => memories.iter_mut().for_each(|memory| memory.provoke(seed)),
            _ => {
                let position = rng.usize(..routine.ops.len());
                input = routine.failing_input(position, &mut Memory::new(seed)).unwrap_or(input);
            }
        }
        let [ours, theirs] = &mut memories;
        let (wanted, got) = (routine.evaluate(input, ours), compiler.call(code, input, theirs)?);
        ensure!(got == wanted, "wrong result for the input {input:#x}: {got:#x}, not {wanted:#x}");
        ensure!(ours.contents() == theirs.contents(), "wrong memory for the input {input:#x}");
    }
    Ok(())
}

/// The bytes that `malloc` has handed out, with its headers.
fn heap_bytes() -> f64 {
    // SAFETY: it only reads the allocator's counters.
    let info = unsafe { libc::mallinfo2() };
    (info.uordblks + info.hblkhd) as f64
}

/// Anonymous and shared memory, where a page that is mapped twice counts once.
fn resident_bytes() -> Result<f64> {
    let text = std::fs::read_to_string("/proc/self/smaps_rollup").context("cannot read the resident size")?;
    let field = |name: &str| {
        let value =
            text.lines().find_map(|line| line.strip_prefix(name)?.strip_suffix("kB")?.trim().parse().ok());
        value.with_context(|| format!("/proc/self/smaps_rollup has no line {name}"))
    };
    let (anonymous, shared): (f64, f64) = (field("Pss_Anon:")?, field("Pss_Shmem:")?);
    Ok((anonymous + shared) * 1024.0)
}
