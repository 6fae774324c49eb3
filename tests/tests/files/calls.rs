//! Makes one call in every engine, and compares what comes of it.

use crate::boundaries::{edges, vector};
use crate::directives::{Call, Listing};
use crate::engines::Compiled;
use crate::host::{self, Page};
use crate::managed;
use anyhow::{Context, Error, Result, ensure};
use davit_interp::{Interpreter, Stop};
use davit_jit_runtime::ir::text::{Constant, Module};
use davit_jit_runtime::ir::{Deopt, Function, TrapCode, Type};

/// A sweep with more combinations of arguments than this tries a sample.
const SWEEP_CALLS: usize = 700;
const VECTOR_CALLS: usize = 60;
const FUEL: u64 = 10_000_000;

/// The results, or the trap and its line.
type Outcome = Result<Vec<u64>, (TrapCode, u32)>;

pub struct Caller<'a> {
    module: &'a Module,
    compiled: &'a [Compiled],
    interpreter: Interpreter<'a>,
    page: Page,
}

impl<'a> Caller<'a> {
    pub fn new(module: &'a Module, compiled: &'a [Compiled]) -> Result<Self> {
        let (mut interpreter, mut page) = (Interpreter::new(&module.functions)?, Page::new()?);
        page.reset();
        interpreter.allow_access(page.addresses());
        host::link(&mut interpreter, &module.decls);
        managed::link(&mut interpreter, &module.decls);
        Ok(Self { module, compiled, interpreter, page })
    }

    pub fn run(&mut self, call: &Call) -> Result<()> {
        let func = self.module.decls.find(call.name).and_then(|id| self.module.function(id));
        let func = func.context("there is no such function")?;
        let signature = func.signature();
        let (outcome, exits) = self.call(func, &self.values(&signature.params, &call.args)?)?;
        let as_expected = match (&outcome, &call.expected) {
            (Ok(found), Ok(texts)) => {
                agree(&signature.results, &self.values(&signature.results, texts)?, found)
            }
            (Ok(_), Err(stop)) => exits.last().is_some_and(|exit| format!("exit {}", exit.id.0) == *stop),
            (Err((code, _)), Err(stop)) => format!("trap {code}") == *stop,
            _ => false,
        };
        ensure!(as_expected, "every engine gives {}", describe(func, &outcome));
        Ok(())
    }

    pub fn sweep(&mut self, func: &Function) -> Result<()> {
        if func.signature().params.contains(&Type::V128) {
            return self.sweep_vectors(func);
        }
        let edge = vec![self.page.addresses().end as u64];
        let choices =
            func.signature().params.iter().map(|&ty| if ty == Type::Ptr { edge.clone() } else { edges(ty) });
        let choices: Vec<_> = choices.collect();
        let total = choices.iter().fold(1, |total, values| values.len().saturating_mul(total));
        let mut random = fastrand::Rng::with_seed(0);
        for mut number in 0..total.min(SWEEP_CALLS) {
            let args = choices.iter().map(|values| {
                let index =
                    if total > SWEEP_CALLS { random.usize(..values.len()) } else { number % values.len() };
                number /= values.len();
                values[index]
            });
            _ = self.call(func, &args.collect::<Vec<_>>())?;
        }
        Ok(())
    }

    /// Each call fills its vectors with the boundary values of one type of lane.
    fn sweep_vectors(&mut self, func: &Function) -> Result<()> {
        let mut random = fastrand::Rng::with_seed(0);
        for &lane in Type::SCALARS[..6].iter().cycle().take(VECTOR_CALLS) {
            let mut args = Vec::new();
            for &ty in &func.signature().params {
                match ty {
                    Type::Ptr => args.push(self.page.addresses().end as u64),
                    Type::V128 => args.extend([0, 1].map(|_| vector(lane, &mut random) as u64)),
                    _ => args.extend(random.choice(edges(ty))),
                }
            }
            _ = self.call(func, &args)?;
        }
        Ok(())
    }

    fn values(&self, types: &[Type], texts: &[&str]) -> Result<Vec<u64>> {
        let types: Vec<_> = Type::words(types).collect();
        ensure!(types.len() == texts.len(), "{} values are needed", types.len());
        let value = |(&ty, &text)| match text {
            "edge" => Ok(self.page.addresses().end as u64),
            _ => Constant::parse(ty, text).map(|constant| constant.bits).map_err(Error::msg),
        };
        types.iter().zip(texts).map(value).collect()
    }

    /// The interpreter's outcome and exits, if all compiled code has the same.
    fn call(&mut self, func: &Function, args: &[u64]) -> Result<(Outcome, Vec<Deopt>)> {
        let signature = func.signature();
        // Where the stack overflows depends on the size of the frames.
        let trap = |code, line: u32| Err((code, if code == TrapCode::STACK_OVERFLOW { 0 } else { line }));
        self.interpreter.set_fuel(Some(FUEL));
        // SAFETY: the files touch only their slots, their data and the page, or else fault with `traps`.
        let expected = match unsafe { self.interpreter.call(func.id, args) } {
            Err(Stop::Trap(stop)) => {
                trap(stop.code, stop.backtrace.first().map_or(0, |frame| frame.position.0))
            }
            other => Ok(other?),
        };
        let (memory, exits) = (self.page.reset(), managed::take_exits());
        for compiled in self.compiled {
            let mut words = args.to_vec();
            words.resize(args.len().max(signature.result_words()), 0);
            // SAFETY: as above; and the files call only functions with the signatures that they state.
            let found = match unsafe { compiled.module.func(func.id).unwrap().call(&mut words) } {
                Ok(()) => Ok(words[..signature.result_words()].to_vec()),
                Err(stop) => {
                    trap(stop.code().unwrap(), stop.backtrace().frames.first().map_or(0, |f| f.position.0))
                }
            };
            let taken = managed::take_exits();
            ensure!(
                taken == exits,
                "{compiled}: {}({}) exits with\n{taken:x?}, but the interpreter with\n{exits:x?}",
                func.name(),
                list(&signature.params, args),
            );
            let same_memory = self.page.reset() == memory;
            let same_outcome = match (&expected, &found) {
                (Ok(expected), Ok(found)) => agree(&signature.results, expected, found),
                _ => expected == found,
            };
            ensure!(
                same_outcome && same_memory,
                "{compiled}: {}({}) gives {}{}, but the interpreter {}\n{func}{}",
                func.name(),
                list(&signature.params, args),
                describe(func, &found),
                if same_memory { "" } else { " and other memory" },
                describe(func, &expected),
                compiled.listing(func.id, Listing::Assembly),
            );
        }
        Ok((expected, exits))
    }
}

/// Whether the results are the same. The NaN that `nan` stands for agrees with every quiet NaN.
fn agree(types: &[Type], expected: &[u64], found: &[u64]) -> bool {
    Type::words(types).zip(expected.iter().zip(found)).all(|(ty, (&expected, &found))| {
        let is_quiet = |nan: Constant| expected == nan.bits && found & nan.bits == nan.bits;
        expected == found || Constant::parse(ty, "nan").is_ok_and(is_quiet)
    })
}

fn list(types: &[Type], values: &[u64]) -> String {
    Type::words(types)
        .zip(values)
        .map(|(ty, &bits)| Constant { ty, bits }.to_string())
        .collect::<Vec<_>>()
        .join(", ")
}

fn describe(func: &Function, outcome: &Outcome) -> String {
    match outcome {
        Ok(results) => format!("({})", list(&func.signature().results, results)),
        Err((code, line)) => format!("trap {code} at line {line}"),
    }
}
