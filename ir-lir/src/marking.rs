//! Register flags that are computed on request, and the renaming that one of them permits.

use crate::*;
use cranelift_entity::EntityRef;

impl Function {
    /// Flags the [dead](RegFlags::DEAD) definitions and the [last](RegFlags::KILL) uses, as the allocator
    /// does. This looks only for the last use in the function's order, so a value that ends on several
    /// paths gets one flag at most.
    pub fn mark_kills(&mut self) {
        let chains = Chains::new(self);
        // The backward edges that span the present block, of which the latest target is on top.
        let mut loops: Vec<(Block, Block)> = Vec::new();
        for block in self.blocks.keys() {
            while loops.pop_if(|&mut (_, end)| end < block).is_some() {}
            let sources = self.preds(block).iter().map(|&edge| self.edges[edge].from);
            loops.extend(sources.max().filter(|&end| end >= block).map(|end| (block, end)));
            let is_new_each_time = |home| loops.last().is_none_or(|&(header, _)| header <= home);
            for inst in self.insts_of(block) {
                for operand in &mut self.operands[self.insts[inst].operands()] {
                    let Some(vreg) = operand.vreg() else { continue };
                    let last = chains.uses(vreg).last();
                    let ends = operand.used().is_some()
                        && matches!(last, Some(&Use::Operand(user, _)) if user == inst)
                        && chains.home_of(vreg).is_some_and(is_new_each_time);
                    operand.flags.set(RegFlags::KILL, ends);
                    operand.flags.set(RegFlags::DEAD, operand.has(RegFlags::DEF) && last.is_none());
                }
            }
        }
    }

    /// After allocation, flags the operands whose register no role or class has dictated as
    /// [renamable](RegFlags::RENAMABLE).
    pub fn mark_renamable(&mut self) {
        for operand in &mut self.operands {
            let is_free = operand.vreg().is_some_and(|vreg| !self.classes.contains_key(&vreg))
                && matches!(operand.place(), Place::Reg(_))
                && !operand.has(RegFlags::FIXED);
            operand.flags.set(RegFlags::RENAMABLE, is_free);
        }
    }

    /// Makes `a` and `b`, two allocatable registers of one class, trade places throughout this function
    /// and its `allocation`. Does nothing and returns false if an operand in either is not
    /// [renamable](RegFlags::RENAMABLE), or if a clobber tells them apart.
    pub fn exchange_registers(&mut self, allocation: &mut Allocation, a: PReg, b: PReg) -> bool {
        let pair = RegSet::of(&[a, b]);
        let objects = |operand: &Operand| match (operand.kind, operand.place()) {
            (OperandKind::Clobbers, _) => (RegSet(operand.payload) & pair).len() == 1,
            (OperandKind::Virtual | OperandKind::Physical, Place::Reg(reg)) => {
                pair.contains(reg) && !operand.has(RegFlags::RENAMABLE)
            }
            _ => false,
        };
        if (0..self.insts.len()).any(|inst| self.operands(Inst::new(inst)).iter().any(objects)) {
            return false;
        }
        let other = |reg: PReg| if pair.contains(reg) { PReg(reg.0 ^ a.0 ^ b.0) } else { reg };
        let others = |set: RegSet| set.iter().map(other).collect::<RegSet>();
        for operand in &mut self.operands {
            match (operand.kind, operand.place()) {
                (OperandKind::Virtual, Place::Reg(reg)) => operand.set_place(Place::Reg(other(reg))),
                (OperandKind::LiveOut, _) => operand.payload = others(RegSet(operand.payload)).0,
                _ => {}
            }
        }
        for copy in allocation.moves.iter_mut().map(|entry| &mut entry.1).chain(&mut allocation.edge_moves) {
            for end in [&mut copy.from, &mut copy.to] {
                if let Location::Reg(reg) = end {
                    *reg = other(*reg);
                }
            }
        }
        for safepoint in &mut allocation.safepoints {
            (safepoint.live, safepoint.traced) = (others(safepoint.live), others(safepoint.traced));
        }
        allocation.written = others(allocation.written);
        true
    }
}
