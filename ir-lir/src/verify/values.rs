//! Checks that each register has one definition, which dominates its uses, and the flags that rest on that.

use super::{Checked, Site, Verifier};
use crate::bundle::OVERWRITTEN;
use crate::*;
use cranelift_entity::SecondaryMap;

struct Values<'a> {
    func: &'a Function,
    chains: Chains,
    dominators: Dominators,
    /// The instruction that was last flagged as a register's last use.
    kills: SecondaryMap<VReg, Option<Inst>>,
}

impl Verifier<'_> {
    pub fn values(&self) -> Checked {
        let func = self.func;
        let mut defined = SecondaryMap::<VReg, bool>::new();
        let mut define = |site: Site, vreg: VReg| {
            let is_new = !std::mem::replace(&mut defined[vreg], true) && !func.vregs[vreg].is_constant();
            site.require(is_new, "a register has one definition")
        };
        for block in func.blocks.keys() {
            func.phis(block).iter().try_for_each(|&phi| define(Site::Block(block), phi))?;
            for inst in func.insts_of(block) {
                func.defs(inst).try_for_each(|vreg| define(Site::Inst(inst), vreg))?;
            }
        }
        let (chains, dominators) = (Chains::new(func), Dominators::new(func));
        let mut values = Values { func, chains, dominators, kills: SecondaryMap::new() };
        for block in func.blocks.keys() {
            let (mut bundle, end) = (0..0, func.blocks[block].insts.end);
            for inst in func.insts_of(block) {
                if inst.as_u32() >= bundle.end {
                    bundle = func.bundle(inst);
                    if bundle.len() > 1 {
                        let fused = func
                            .fuse(bundle.clone())
                            .or_else(|(inst, cause)| Site::Inst(inst).fail(cause))?;
                        Site::Inst(inst)
                            .require(fused.operands.len() <= 0xffff, "the bundle has over 65,535 operands")?;
                        self.constraints(Site::Inst(inst), &fused.operands)?;
                    }
                }
                values.instruction(block, inst, Inst::from_u32(bundle.start), bundle.end == end)?;
            }
            for edge in func.succs(block) {
                func.args(edge).iter().try_for_each(|&arg| values.used(Site::Edge(edge), arg, block, end))?;
            }
        }
        Ok(())
    }
}

impl Values<'_> {
    /// `inst` is in the bundle that `first` opens, which may end the block.
    fn instruction(&mut self, block: Block, inst: Inst, first: Inst, ends_block: bool) -> Checked {
        for vreg in self.func.debug_values(inst).iter().filter_map(|value| value[1].vreg()) {
            let reaches = self.reaches(vreg, block, inst.as_u32());
            Site::Inst(inst)
                .require(reaches, "the register of a debug value before this is not defined on every path")?;
        }
        for (index, &operand) in self.func.operands(inst).iter().enumerate() {
            let (site, Some(vreg)) = (Site::Operand(inst, index), operand.vreg()) else { continue };
            let uses = self.chains.uses(vreg);
            if operand.has(RegFlags::DEF) {
                site.require(
                    uses.is_empty() || !operand.has(RegFlags::DEAD),
                    "it is flagged as dead, but is used",
                )?;
                let is_inside = |used: &Use| matches!(*used, Use::Operand(user, _) if self.chains.block_of(user) == block);
                site.require(
                    !ends_block || uses.iter().all(is_inside),
                    "what a terminator or its bundle defines is not used after it",
                )?;
                continue;
            }
            let is_internal = operand.used().is_some()
                && matches!(self.chains.def(vreg), Some(Def::Inst(def)) if def >= first);
            if operand.used().is_some() {
                self.used(site, vreg, block, inst.as_u32())?;
            }
            site.require(
                operand.has(RegFlags::INTERNAL) == is_internal,
                "exactly the uses of what their own bundle defines are internal",
            )?;
            let is_last = matches!(uses.last(), Some(&Use::Operand(user, _)) if user == inst);
            site.require(is_last || !is_internal || !operand.has(RegFlags::TIED), OVERWRITTEN)?;
            if operand.has(RegFlags::KILL) && !self.func.vregs[vreg].is_constant() {
                self.kills[vreg] = Some(inst);
            }
        }
        Ok(())
    }

    fn used(&self, site: Site, vreg: VReg, block: Block, position: u32) -> Checked {
        site.require(
            self.reaches(vreg, block, position),
            "the register is not defined on every path to here",
        )?;
        let has_ended = |kill: Inst| kill.as_u32() < position && self.chains.block_of(kill) == block;
        site.require(!self.kills[vreg].is_some_and(has_ended), "the register is used after it is killed")
    }

    fn reaches(&self, vreg: VReg, block: Block, position: u32) -> bool {
        let is_later = matches!(self.chains.def(vreg), Some(Def::Inst(def)) if def.as_u32() >= position);
        self.func.vregs[vreg].is_constant()
            || !is_later
                && self.chains.home_of(vreg).is_some_and(|home| self.dominators.dominates(home, block))
    }
}
