//! A module compiled in each way, with the listings that patterns look at.

use crate::directives::{Listing, Pattern};
use crate::{host, managed};
use anyhow::{Context, Result, ensure};
use davit_jit_runtime::ir::text;
use davit_jit_runtime::*;
use iced_x86::{CpuidFeature, Decoder, DecoderOptions, Formatter, Instruction, IntelFormatter};
use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};

pub struct Compiled {
    level: OptLevel,
    cpu: Cpu,
    pub module: Module,
    /// Each function's SSA after the last pass, and its instructions.
    stages: HashMap<FuncId, (String, Vec<Instruction>)>,
}

impl Compiled {
    pub fn all(module: &text::Module) -> Result<Vec<Self>> {
        let cpus = [Cpu::V2, Cpu::V3].into_iter().filter(|&cpu| Some(cpu) <= Cpu::host());
        let ways = cpus.flat_map(|cpu| OptLevel::ALL.iter().map(move |&level| (level, cpu)));
        ways.map(|(level, cpu)| Self::new(module, level, cpu).with_context(|| format!("{level:?}, {cpu:?}")))
            .collect()
    }

    fn new(module: &text::Module, level: OptLevel, cpu: Cpu) -> Result<Self> {
        let stages = Arc::new(Mutex::new(HashMap::new()));
        let seen = stages.clone();
        let observer: Observer = Arc::new(move |body, stage| {
            if let Stage::Emitted { code, .. } = stage {
                let decoder = Decoder::new(64, &code.bytes[..code.text_len as usize], DecoderOptions::NONE);
                let listings = (body.func().to_string(), decoder.into_iter().collect::<Vec<_>>());
                seen.lock().unwrap().insert(body.func().id, listings);
            }
        });
        let mut target = Target::new(cpu);
        target.add_convention(Convention::fast().with_pinned(&[registers::R14, registers::R15]))?;
        let options = Options {
            opt_level: level,
            target,
            verify: true,
            observer: Some(observer),
            ..Options::default()
        };
        let (jit, mut imports) = (Jit::with_options(options)?, host::imports(&module.decls));
        managed::supply(&jit, &mut imports, &module.decls)?;
        let code = jit.compile_module_with(module, &imports)?;
        let stages = std::mem::take(&mut *stages.lock().unwrap());
        for inst in stages.values().flat_map(|stage| &stage.1) {
            let is_allowed = inst.cpuid_features().iter().all(|&feature| has_feature(cpu, feature));
            ensure!(!inst.is_invalid() && is_allowed, "the CPU level has no `{inst}`");
        }
        Ok(Self { level, cpu, module: code, stages })
    }

    pub fn shows(&self, pattern: &Pattern) -> bool {
        self.level == OptLevel::Full && pattern.cpu.is_none_or(|cpu| cpu == self.cpu)
    }

    pub fn listing(&self, id: FuncId, listing: Listing) -> String {
        let (optimized, insts) = &self.stages[&id];
        if listing == Listing::Optimized {
            return optimized.clone();
        }
        let (mut formatter, mut text) = (IntelFormatter::new(), String::new());
        let options = formatter.options_mut();
        options.set_space_after_operand_separator(true);
        options.set_hex_prefix("0x");
        options.set_hex_suffix("");
        options.set_uppercase_hex(false);
        options.set_branch_leading_zeros(false);
        for inst in insts {
            formatter.format(inst, &mut text);
            text.push('\n');
        }
        text
    }
}

impl fmt::Display for Compiled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}, {:?}", self.level, self.cpu)
    }
}

fn has_feature(cpu: Cpu, feature: CpuidFeature) -> bool {
    use CpuidFeature::*;
    match feature {
        INTEL8086 | INTEL186 | INTEL286 | INTEL386 | INTEL486 | X64 | CMOV | MULTIBYTENOP => true,
        SSE | SSE2 | SSE3 | SSSE3 | SSE4_1 | SSE4_2 | POPCNT => true,
        AVX | AVX2 | BMI1 | BMI2 | FMA | LZCNT | MOVBE => cpu >= Cpu::V3,
        _ => false,
    }
}
