//! Proves that each use finds its value, by following it backwards along every path.
//!
//! A use makes a *claim*: this value is in this location now. The last write to the location decides
//! it. The value's definition, or a load of it as a constant, proves the claim; a move turns it into a
//! claim about the move's source; anything else refutes it. At the top of a block the claim passes to
//! each incoming edge, where a phi gives way to its argument, and at the entry it fails.
//!
//! A copy left over from an earlier trip round a loop needs no rule of its own: a claim that passes its
//! value's definition unproved can follow a path to the entry on which there is no definition.
//!
//! A forward analysis would carry all that each location might hold, dead or alive. This one visits
//! only what some use depends on, and each claim once per block, so it costs what liveness costs.

use super::safepoints::Reports;
use super::timeline::{Source, Time, Timeline};
use super::{CheckError, Fault, Loss};
use cranelift_entity::{EntityRef, SecondaryMap};
use davit_ir_lir::{Allocation, Block, Function, Location, VReg};
use std::collections::HashMap;
use std::ops::Range;

pub(super) fn check(func: &Function, allocation: &Allocation) -> Result<(), CheckError> {
    let line = Timeline::new(func, allocation);
    let mut prover = Prover::new(func, &line, Reports::new(func, allocation, &line)?);
    line.reads.iter().try_for_each(|read| {
        let claim = Claim { value: read.value, location: read.location };
        prover.prove(claim, read.block, read.time).or_else(|fault| read.site.fails(fault))
    })?;
    prover.reports.check_rest(allocation)
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Claim {
    value: VReg,
    location: Location,
}

impl Claim {
    fn refuted<T>(self, loss: Loss) -> Result<T, Fault> {
        Err(Fault::Lost { value: self.value, location: self.location, loss })
    }
}

/// Any refutation ends the check, so a claim counts as proved from the moment that it is taken up.
struct Prover<'a> {
    func: &'a Function,
    line: &'a Timeline,
    reports: Reports<'a>,
    /// The block and position of each phi.
    phis: SecondaryMap<VReg, Option<(Block, usize)>>,
    /// The blocks at whose top a claim has been taken up, as one mask for each 64 blocks.
    at_top: HashMap<(Claim, u32), u64>,
    /// The value last followed through each write, which keeps long chains of moves from being retraced.
    carried: Vec<Option<VReg>>,
}

impl<'a> Prover<'a> {
    fn new(func: &'a Function, line: &'a Timeline, reports: Reports<'a>) -> Self {
        let mut phis = SecondaryMap::with_capacity(func.vregs.len());
        for block in func.blocks.keys() {
            for (position, &phi) in func.phis(block).iter().enumerate() {
                phis[phi] = Some((block, position));
            }
        }
        Self { func, line, reports, phis, at_top: HashMap::new(), carried: vec![None; line.writes.len()] }
    }

    fn prove(&mut self, claim: Claim, block: Block, time: Time) -> Result<(), Fault> {
        let (func, line) = (self.func, self.line);
        let mut open = smallvec::SmallVec::<[_; 16]>::from_elem((claim, block, time), 1);
        while let Some((claim, block, time)) = open.pop() {
            let Some(claim) = self.rewind(claim, line.blocks[block].start..time)? else { continue };
            if !self.take_up(claim, block) {
                continue;
            }
            if block.index() == 0 {
                return claim.refuted(Loss::NeverWritten);
            }
            let phi = self.phis[claim.value].filter(|&(home, _)| home == block);
            for &edge in func.preds(block) {
                let value = phi.map_or(claim.value, |(_, position)| func.args(edge)[position]);
                let from = func.edges[edge].from;
                if let Some(claim) = self.rewind(Claim { value, ..claim }, line.edges[edge].clone())? {
                    open.push((claim, from, line.blocks[from].end));
                }
            }
        }
        Ok(())
    }

    /// Whether `claim` is new at the top of `block`.
    fn take_up(&mut self, claim: Claim, block: Block) -> bool {
        let mask = self.at_top.entry((claim, block.as_u32() / u64::BITS)).or_default();
        let bit = 1 << (block.as_u32() % u64::BITS);
        std::mem::replace(mask, *mask | bit) & bit == 0
    }

    /// Takes a claim from the end of `stretch` to its start, unless it is decided on the way.
    fn rewind(&mut self, mut claim: Claim, mut stretch: Range<Time>) -> Result<Option<Claim>, Fault> {
        let needed = self.func.vregs[claim.value].bytes;
        while !stretch.is_empty() {
            let index = self.line.last_write(claim.location, needed, stretch.clone());
            let since = index.map_or(stretch.start, |index| self.line.writes[index].time);
            if let Some(site) = self.line.last_kill(claim.value, since..stretch.end) {
                return claim.refuted(Loss::Ended(site));
            }
            self.reports.cross(
                claim.value,
                claim.location,
                since + u32::from(index.is_some())..stretch.end,
            )?;
            let Some(index) = index else { break };
            let write = &self.line.writes[index];
            match write.source {
                Source::Definition { value, dead } if value == claim.value => {
                    return if dead { claim.refuted(Loss::Ended(write.site)) } else { Ok(None) };
                }
                Source::Copy { from, bytes } if write.to == claim.location => match from {
                    Location::Constant(value) if value != claim.value => {
                        return claim.refuted(Loss::Overwritten(write.site));
                    }
                    _ if bytes < needed => return claim.refuted(Loss::Truncated(write.site)),
                    Location::Constant(_) => return Ok(None),
                    _ if self.carried[index].replace(claim.value) == Some(claim.value) => return Ok(None),
                    _ => (claim.location, stretch.end) = (from, write.time),
                },
                _ => return claim.refuted(Loss::Overwritten(write.site)),
            }
        }
        Ok(Some(claim))
    }
}
