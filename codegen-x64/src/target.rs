//! What code is generated for: a CPU level, calling conventions, and the client's own instructions.

use crate::custom::Instruction;
use crate::{CodegenError, Convention};
use davit_ir_core::CallConv;
use foldhash::HashMap;
use std::sync::Arc;

/// A level of the x86-64 instruction set, as the System V ABI defines them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cpu {
    /// x86-64-v2: SSE4.2 and POPCNT.
    V2,
    /// x86-64-v3: also AVX2, BMI1, BMI2, FMA, LZCNT and MOVBE.
    V3,
}

impl Cpu {
    /// The highest level that this machine has; `None` if it lacks even v2.
    pub fn host() -> Option<Self> {
        macro_rules! has {
            ($($feature:tt)*) => { true $(&& std::arch::is_x86_feature_detected!($feature))* };
        }
        let v3 = has!("avx2" "bmi1" "bmi2" "fma" "lzcnt" "movbe");
        has!("ssse3" "sse4.1" "sse4.2" "popcnt").then_some(if v3 { Self::V3 } else { Self::V2 })
    }
}

/// The settings that all the functions which call each other must share.
#[derive(Clone, Debug)]
pub struct Target {
    /// The instructions that may be used.
    pub cpu: Cpu,
    /// Whether every function keeps a chain of frame pointers in `rbp`, for tools that need one.
    pub frame_pointers: bool,
    /// Whether code comes with what debuggers and profilers need: [`Code::positions`](crate::Code::positions),
    /// and frame steps that are exact in epilogues too.
    pub debug_info: bool,
    conventions: Vec<Convention>,
    pub(crate) instructions: HashMap<String, Arc<Instruction>>,
}

impl Target {
    /// A target with the conventions [`CallConv::FAST`] and [`CallConv::C`].
    pub fn new(cpu: Cpu) -> Self {
        Self {
            cpu,
            frame_pointers: false,
            debug_info: false,
            conventions: vec![Convention::fast(), Convention::system_v()],
            instructions: HashMap::default(),
        }
    }

    /// Gives `convention` a number for signatures to name. An equal one keeps the number that it has.
    pub fn add_convention(&mut self, convention: Convention) -> Result<CallConv, CodegenError> {
        convention.check()?;
        let index =
            self.conventions.iter().position(|known| *known == convention).unwrap_or(self.conventions.len());
        let number = u8::try_from(index)
            .map_err(|_| CodegenError::Convention("a target has at most 256 conventions"))?;
        if index == self.conventions.len() {
            self.conventions.push(convention);
        }
        Ok(CallConv(number))
    }

    /// Makes each `call` of an import called `name` the code of `instruction`. See [`custom`](crate::custom).
    pub fn define(&mut self, name: impl Into<String>, instruction: Instruction) {
        self.instructions.insert(name.into(), Arc::new(instruction));
    }

    /// Whether an instruction has been [defined](Target::define) for the imports called `name`.
    pub fn defines(&self, name: &str) -> bool {
        self.instructions.contains_key(name)
    }

    /// Whether any instruction has been [defined](Target::define).
    pub fn has_own_instructions(&self) -> bool {
        !self.instructions.is_empty()
    }

    /// The convention `conv`, if there is one.
    #[inline]
    pub fn convention(&self, conv: CallConv) -> Option<&Convention> {
        self.conventions.get(usize::from(conv.0))
    }
}
