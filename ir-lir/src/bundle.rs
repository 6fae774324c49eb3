//! A bundle as the one instruction that an allocator sees.
//!
//! All the definitions of its members become definitions of that instruction, so they differ from each
//! other. A use that comes after any of them becomes late, so none of them overwrites it. An internal use
//! drops out, and a definition that is tied to one takes over the place of what it overwrites.

use crate::query::DERIVED;
use crate::*;
use std::collections::HashMap;
use std::ops::Range;

/// The register operands of a bundle, taken as one instruction.
#[derive(Clone, Debug, Default)]
pub struct Fused {
    /// Its operands.
    pub operands: Vec<Operand>,
    /// For each virtual operand of a member: its index in the function's pool, and that of the operand
    /// here whose register it gets.
    pub sources: Vec<(usize, usize)>,
}

impl Function {
    /// Fuses the instructions `members`, each of which is well formed. The error says which of them cannot
    /// be in this bundle, and why.
    pub fn fuse(&self, members: Range<u32>) -> Result<Fused, (Inst, &'static str)> {
        let (mut fused, mut defined) = (Fused::default(), HashMap::new());
        for inst in members.map(Inst::from_u32) {
            self.fuse_member(inst, &mut fused, &mut defined).map_err(|cause| (inst, cause))?;
        }
        Ok(fused)
    }

    fn fuse_member(
        &self,
        inst: Inst,
        fused: &mut Fused,
        defined: &mut HashMap<VReg, usize>,
    ) -> Result<(), &'static str> {
        let (operands, first) = (self.operands(inst), self.insts[inst].first as usize);
        let is_outside = |operand: &Operand| {
            operand.has(RegFlags::KEEP)
                || matches!(operand.kind, OperandKind::Clobbers | OperandKind::LiveOut)
        };
        if self.descriptor(inst).has(Traits::CALLS | Traits::SAFEPOINT | Traits::SAVES)
            || operands.iter().any(is_outside)
        {
            return Err("a bundle holds no call, safepoint, clobber, live-out set or kept value");
        }
        let is_tied_use = |operand: &&Operand| operand.has(RegFlags::TIED) && !operand.has(RegFlags::DEF);
        let (mut tied_uses, mut new) = (operands.iter().filter(is_tied_use), Vec::new());
        let fixed_defs = operands.iter().filter(|def| def.flags.contains(RegFlags::DEF | RegFlags::FIXED));
        let fixed_defs: RegSet = fixed_defs.map(|def| def.reg()).collect();
        for (index, &(mut operand)) in (first..).zip(operands) {
            let Some(vreg) = operand.vreg() else { continue };
            let (is_def, is_fixed) = (operand.has(RegFlags::DEF), operand.has(RegFlags::FIXED));
            let source = match is_def {
                true if operand.has(RegFlags::TIED) => tied_uses.next().and_then(|tied| tied.used()),
                _ => operand.used(),
            };
            let shared = source.and_then(|source| defined.get(&source).copied());
            match shared.map(|at| &mut fused.operands[at]) {
                Some(earlier) if is_def => {
                    let is_needed = |other: &Operand| {
                        other.used() == source
                            && !other.has(RegFlags::TIED)
                            && (other.has(RegFlags::LATE) || operand.has(RegFlags::EARLY))
                    };
                    if earlier.vreg() != source || operands.iter().any(is_needed) {
                        return Err(OVERWRITTEN);
                    }
                    earlier.payload = vreg.as_u32();
                }
                Some(earlier) if is_fixed => {
                    if earlier.has(RegFlags::TIED)
                        || earlier.has(RegFlags::FIXED) && earlier.reg() != operand.reg()
                    {
                        return Err("it needs a value of its own bundle in another register");
                    }
                    earlier.flags |= RegFlags::FIXED;
                    earlier.set_place(operand.place());
                }
                Some(_) => {}
                None => {
                    let is_replaced =
                        operand.has(RegFlags::TIED) || is_fixed && fixed_defs.contains(operand.reg());
                    operand.flags -= DERIVED | RegFlags::ANY;
                    if !is_def && !is_replaced && !defined.is_empty() {
                        operand.flags |= RegFlags::LATE;
                    }
                    fused.operands.push(operand);
                }
            }
            let at = shared.unwrap_or_else(|| fused.operands.len() - 1);
            fused.sources.push((index, at));
            new.extend(is_def.then_some((vreg, at)));
        }
        defined.extend(new);
        Ok(())
    }
}

pub(crate) const OVERWRITTEN: &str = "it overwrites a value of its own bundle that is still needed";
