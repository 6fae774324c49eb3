//! Generates calling conventions, and keeps them in files.

use super::Choices;
use davit_ir_lir::{PReg, RegSet};
use davit_jit_runtime::Convention;
use davit_jit_runtime::registers::*;
use serde::{Deserialize, Serialize};

/// A convention with pinned registers, and so unlike both that a target starts with.
pub(super) fn generate(c: &Choices, frame_pointers: bool) -> Convention {
    let some = |regs: &[PReg], count: usize| {
        let mut left = RegSet::of(regs);
        (0..count).filter_map(|_| c.any(left.iter()).inspect(|&reg| left -= reg)).collect::<Vec<_>>()
    };
    let mut convention = if c.one_in(4) { Convention::system_v() } else { Convention::fast() };
    let pinnable = [RBP, RBX, RSI, RDI, R8, R9, R10, R12, R13, R14, R15];
    let pinned = some(&pinnable[usize::from(frame_pointers)..], c.pick(&[1, 1, 2, 3, 6]));
    if c.one_in(2) {
        let passing = [RAX, RCX, RDX, RSI, RDI, R8, R9, R10];
        let floats: Vec<_> = FLOAT.iter().collect();
        for lists in [&mut convention.params, &mut convention.results] {
            *lists = [some(&passing, c.below(7)), some(&floats, c.below(16))];
        }
        convention.preserved =
            some(&[RBX, R12, R13, R14, R15], c.below(6)).into_iter().collect::<RegSet>() | RBP;
        (convention.callee_pops, convention.foreign) = (c.one_in(2), false);
    }
    convention.repins = c.one_in(4);
    convention.with_pinned(&pinned)
}

/// A convention in a case's file, with its registers by number.
#[derive(Serialize, Deserialize)]
pub(super) struct Saved {
    pinned: Vec<u8>,
    params: [Vec<u8>; 2],
    results: [Vec<u8>; 2],
    preserved: u32,
    callee_pops: bool,
    repins: bool,
    foreign: bool,
    headroom: u32,
}

impl From<&Convention> for Saved {
    fn from(convention: &Convention) -> Self {
        let Convention {
            ref pinned,
            ref params,
            ref results,
            preserved,
            callee_pops,
            repins,
            foreign,
            headroom,
        } = *convention;
        let numbers = |regs: &Vec<PReg>| regs.iter().map(|reg| reg.0).collect();
        let (params, results) = (params.each_ref().map(numbers), results.each_ref().map(numbers));
        Self {
            pinned: numbers(pinned),
            params,
            results,
            preserved: preserved.0,
            callee_pops,
            repins,
            foreign,
            headroom,
        }
    }
}

impl From<Saved> for Convention {
    fn from(
        Saved { pinned, params, results, preserved, callee_pops, repins, foreign, headroom }: Saved,
    ) -> Self {
        let regs = |numbers: Vec<u8>| numbers.into_iter().map(PReg).collect();
        let (params, results) = (params.map(regs), results.map(regs));
        Self {
            pinned: regs(pinned),
            params,
            results,
            preserved: RegSet(preserved),
            callee_pops,
            repins,
            foreign,
            headroom,
        }
    }
}
