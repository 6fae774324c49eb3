//! Calling conventions, and where they put each parameter and result.

use crate::CodegenError;
use crate::registers::*;
use davit_ir_core::{Signature, Type};
use davit_ir_lir::{PReg, RegSet};

/// How a function is called. The stack is 16-byte aligned at every call, and values that get no
/// register take 8 bytes of it each, in order; a vector takes an aligned 16.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Convention {
    /// General registers that hold the first parameters, which must be 64 bits wide, from entry to return.
    /// A call that passes the caller's own pinned parameter in the same register costs nothing for it, unless
    /// the convention [`repins`](Self::repins).
    pub pinned: Vec<PReg>,
    /// The registers for further parameters: general ones, then XMM ones.
    pub params: [Vec<PReg>; 2],
    /// The registers for results: general ones, then XMM ones.
    pub results: [Vec<PReg>; 2],
    /// The general registers that a callee leaves as it found them, besides the pinned ones.
    pub preserved: RegSet,
    /// Whether the callee removes its stack arguments.
    pub callee_pops: bool,
    /// Whether a tail call may pass other values in the pinned registers. Every caller then restores its own.
    pub repins: bool,
    /// Whether C's rules hold. The upper half of a register that passes an `i32` is then unspecified,
    /// where otherwise it is zero; `i8` and `i16` are passed extended with zeros, as unsigned types are;
    /// and results are returned as a struct with 8 bytes for each, so more than two, or a vector with
    /// another, go through a pointer.
    pub foreign: bool,
    /// How many bytes of stack a caller makes sure are there before it calls a function that was not
    /// compiled with it, so that an overflow is a trap in compiled code and not a crash in the callee.
    pub headroom: u32,
}

impl Convention {
    /// Davit's own convention.
    pub fn fast() -> Self {
        Self {
            params: [vec![RDI, RSI, RDX, RCX, R8, R9, RAX, R10], (0..8).map(xmm).collect()],
            results: [vec![RAX, RDX, RCX, RSI, RDI, R8], (0..8).map(xmm).collect()],
            callee_pops: true,
            foreign: false,
            headroom: 0,
            ..Self::system_v()
        }
    }

    /// The System V convention for C, with 32 KB of headroom.
    pub fn system_v() -> Self {
        Self {
            pinned: Vec::new(),
            params: [vec![RDI, RSI, RDX, RCX, R8, R9], (0..8).map(xmm).collect()],
            results: [vec![RAX, RDX], vec![xmm(0), xmm(1)]],
            preserved: RegSet::of(&[RBX, RBP, R12, R13, R14, R15]),
            callee_pops: false,
            repins: false,
            foreign: true,
            headroom: 32 << 10,
        }
    }

    /// This convention with its first parameters pinned to `pinned`, which lose any other job.
    pub fn with_pinned(mut self, pinned: &[PReg]) -> Self {
        self.pinned = pinned.to_vec();
        self.preserved -= RegSet::of(pinned);
        self.params[0].retain(|reg| !pinned.contains(reg));
        self.results[0].retain(|reg| !pinned.contains(reg));
        self
    }

    /// Where a call with `signature` passes everything.
    pub fn places(&self, signature: &Signature) -> Places {
        let (mut assigner, result_pointer) = Assigner::params(self, &signature.results);
        let params = signature.params.iter().map(|&ty| assigner.next(ty)).collect();
        let param_bytes = assigner.stack_bytes();
        let mut assigner = if result_pointer.is_some() {
            Assigner::in_memory(0)
        } else {
            Assigner::results(self, param_bytes)
        };
        Places {
            params,
            results: signature.results.iter().map(|&ty| assigner.next(ty)).collect(),
            param_bytes,
            result_pointer,
        }
    }

    /// The registers that a call leaves alone.
    pub fn survivors(&self) -> RegSet {
        self.reliable(false)
    }

    /// The registers in which a caller can keep values across a call. A trap reads the snapshot of a call that
    /// `is_described` in mid-call, when the callee may have lent its pinned registers to a callee of its own.
    #[inline]
    pub(crate) fn reliable(&self, is_described: bool) -> RegSet {
        let pinned = RegSet::of(&self.pinned);
        if self.repins || is_described { self.preserved - pinned } else { self.preserved | pinned }
    }

    /// The pinned registers that hold references in a function with `signature`.
    #[inline]
    pub fn pinned_references(&self, signature: &Signature) -> RegSet {
        self.pinned
            .iter()
            .zip(&signature.params)
            .filter(|pair| *pair.1 == Type::Ref)
            .map(|pair| *pair.0)
            .collect()
    }

    pub(crate) fn check(&self) -> Result<(), CodegenError> {
        let need = |holds: bool, rule| if holds { Ok(()) } else { Err(CodegenError::Convention(rule)) };
        let within = |regs: &[PReg], bank: RegSet| {
            regs.iter().all(|&reg| usize::from(reg.0) < PReg::COUNT && bank.contains(reg))
                && RegSet::of(regs).len() == regs.len()
        };
        let pinned = RegSet::of(&self.pinned);
        need(
            within(&self.pinned, GENERAL - RegSet::of(&[RAX, RCX, RDX, PROBE])) && pinned.len() <= 6,
            "at most 6 different general registers can be pinned, and not rsp, rax, rcx, rdx or r11",
        )?;
        for lists in [&self.params, &self.results] {
            need(
                within(&lists[0], GENERAL - pinned - PROBE) && within(&lists[1], FLOAT),
                "parameters and results need different registers of their class that are not pinned, rsp, r11 or xmm15",
            )?;
        }
        need(
            (self.preserved - (GENERAL - PROBE - RegSet::of(&self.results[0]))).is_empty(),
            "only general registers can be preserved, and not rsp, r11 or one for results",
        )?;
        need(
            !self.foreign || !self.params[0].is_empty() && !self.results[0].is_empty(),
            "C's rules need a general register each way",
        )?;
        need(self.headroom <= 1 << 30, "the headroom is over 1 GB")
    }

    /// Whether `results` are written through a pointer, which is passed first and returned.
    pub(crate) fn returns_in_memory(&self, results: &[Type]) -> bool {
        let floats = || results.iter().filter(|ty| ty.is_float_or_vector()).count();
        self.foreign
            && (results.len() > 2
                || results.len() == 2 && results.contains(&Type::V128)
                || floats() > self.results[1].len()
                || results.len() - floats() > self.results[0].len())
    }
}

/// Where the parameters and results of one signature are passed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Places {
    /// The parameters.
    pub params: Vec<Passed>,
    /// The results.
    pub results: Vec<Passed>,
    /// The bytes of stack that the parameters take.
    pub param_bytes: u32,
    /// The register of the pointer to the results, if they are in memory. Their offsets are then from that.
    pub result_pointer: Option<PReg>,
}

/// Where a parameter or result is passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passed {
    /// In a pinned register.
    Pinned(PReg),
    /// In a register.
    Reg(PReg),
    /// At this offset above the return address's slot.
    Stack(u32),
}

impl Passed {
    /// The register of a place that is not on the stack.
    #[inline]
    pub(crate) fn reg(self) -> PReg {
        match self {
            Self::Pinned(reg) | Self::Reg(reg) => reg,
            Self::Stack(_) => unreachable!("a value on the stack has no register"),
        }
    }
}

/// Hands out the places of a list of parameters or results.
pub(crate) struct Assigner<'a> {
    pinned: &'a [PReg],
    regs: [&'a [PReg]; 2],
    offset: u32,
}

impl<'a> Assigner<'a> {
    /// Also gives the register of the pointer to the `results`, if they are returned in memory.
    pub fn params(convention: &'a Convention, results: &[Type]) -> (Self, Option<PReg>) {
        let mut regs = [&convention.params[0][..], &convention.params[1]];
        let pointer =
            convention.returns_in_memory(results).then(|| regs[0].split_off_first().copied()).flatten();
        (Self { pinned: &convention.pinned, regs, offset: 0 }, pointer)
    }

    /// Results that get no register go above the `param_bytes` of stack arguments.
    pub fn results(convention: &'a Convention, param_bytes: u32) -> Self {
        Self { pinned: &[], regs: [&convention.results[0], &convention.results[1]], offset: param_bytes }
    }

    /// Puts all results above the `param_bytes` of stack arguments.
    pub fn in_memory(param_bytes: u32) -> Self {
        Self { pinned: &[], regs: [&[], &[]], offset: param_bytes }
    }

    #[inline]
    pub fn next(&mut self, ty: Type) -> Passed {
        if let Some(&reg) = self.pinned.split_off_first() {
            Passed::Pinned(reg)
        } else if let Some(&reg) = self.regs[usize::from(ty.is_float_or_vector())].split_off_first() {
            Passed::Reg(reg)
        } else {
            let bytes = ty.bytes().max(8);
            self.offset = ((self.offset + bytes - 1) & !(bytes - 1)) + bytes;
            Passed::Stack(self.offset - bytes)
        }
    }

    /// The stack used so far, rounded up to keep it aligned.
    pub fn stack_bytes(&self) -> u32 {
        self.offset.next_multiple_of(16)
    }
}
