//! Davit's side of the [probes](super::probe).

use std::borrow::Cow;

use anyhow::Result;
use davit_jit_runtime::{CallConv, ExitHandler, Func, Imports, Jit, Options};

use super::probe::Compiler;
use crate::workloads::routine::{Memory, Routine, count_poll, exit_result};
use crate::workloads::routine_ssa::Translator;

/// An engine and a builder.
pub struct Davit {
    jit: Jit,
    imports: Imports,
    translator: Translator,
}

impl Davit {
    /// A compiler with `options`, and with the handlers that routines need.
    pub fn new(options: Options) -> Result<Self> {
        // SAFETY: a routine returns one integer, and the handler needs little stack.
        let exit = unsafe {
            ExitHandler::new(|exit| {
                let frame = exit.innermost();
                Ok(vec![exit_result(frame.resume().position, frame.values().map(|value| value.bits()))])
            })
        };
        let (jit, translator) =
            (Jit::with_options(Options { on_exit: Some(exit), ..options })?, Translator::new());
        // SAFETY: the handler gives no results and needs little stack, and a routine passes it its memory.
        let poll = unsafe {
            jit.typed_host_function("count_poll", CallConv::C, |memory: *mut u64| {
                count_poll(memory);
                Ok(())
            })?
        };
        let mut imports = Imports::new();
        imports.func(translator.poll_handler, &poll);
        Ok(Self { jit, imports, translator })
    }
}

impl Compiler for Davit {
    type Code = Func;

    fn compile(&mut self, routine: &Routine) -> Result<Func> {
        Ok(self.jit.compile_with(self.translator.build(routine), &self.imports)?)
    }

    fn bytes(code: &Func) -> Cow<'_, [u8]> {
        code.code()
    }

    fn call(&self, code: &Func, input: u64, memory: &mut Memory) -> Result<u64> {
        let mut words = [input, memory.pointer() as u64];
        // SAFETY: a generated routine touches only its memory.
        unsafe { code.call(&mut words)? };
        Ok(words[0])
    }
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::super::probe::check;
    use super::*;
    use crate::workloads::routine::Kind;

    #[test]
    fn compiled_routines_agree_with_the_evaluator() {
        let mut davit = Davit::new(Options::default()).unwrap();
        for kind in Kind::value_variants() {
            for (seed, size) in [1, 10, 60].into_iter().enumerate() {
                let routine = kind.generate(size, seed as u64);
                let code = davit.compile(&routine).unwrap();
                check(&davit, &code, &routine, 0).unwrap();
            }
        }
    }

    #[test]
    fn the_check_tells_routines_apart() {
        let mut davit = Davit::new(Options::default()).unwrap();
        let code = davit.compile(&Kind::Walk.generate(5, 0)).unwrap();
        let complaint = |routine| check(&davit, &code, &routine, 0).unwrap_err().to_string();
        assert!(complaint(Kind::Walk.generate(6, 0)).starts_with("wrong result"));
        assert!(complaint(Kind::PolledWalk.generate(5, 0)).starts_with("wrong memory"));
    }
}
