//! Checks what holds between the instructions of a block: its end, the flags and the bundles.

use super::{Checked, Site, Verifier};
use crate::*;

impl Verifier<'_> {
    pub fn neighbours(&self, block: Block) -> Checked {
        let (func, span) = (self.func, self.func.blocks[block].insts);
        // The conditions that can be tested here.
        let mut testable = 0;
        for inst in func.insts_of(block) {
            let (row, site, is_last) =
                (func.descriptor(inst), Site::Inst(inst), inst.as_u32() + 1 == span.end);
            site.require(is_last || !row.has(Traits::ENDS), "nothing follows this in its block")?;
            site.require(!is_last || row.has(Traits::ENDS), "the block does not end with a terminator")?;
            let is_bundled = func.marks(inst).contains(Marks::BUNDLED);
            site.require(!is_bundled || inst.as_u32() != span.start, "a bundle is within one block")?;
            self.targets(block, inst, is_last)?;

            if row.flags.reads() && (row.rules.is_some() || func.insts[inst].variant != Condition::ALWAYS) {
                site.require(
                    testable != 0,
                    "only other readers may stand between this and what sets its flags",
                )?;
                let is_set =
                    func.condition(inst).is_none_or(|condition| testable >> (condition % 32) & 1 != 0);
                site.require(is_set, "what sets the flags leaves this condition undefined")?;
            }
            testable = match row.flags {
                FlagsEffect::None => 0,
                FlagsEffect::Reads if row.has(Traits::CALLS | Traits::SAVES) => 0,
                FlagsEffect::Reads => testable,
                FlagsEffect::Invalidates => row.rules.map_or(u32::MAX, |rules| rules.testable),
                FlagsEffect::Sets | FlagsEffect::Updates => u32::MAX,
            };
        }
        Ok(())
    }

    /// Checks the operands of `inst` that name blocks or edges.
    fn targets(&self, block: Block, inst: Inst, is_last: bool) -> Checked {
        let func = self.func;
        let count = if is_last { func.blocks[block].succs.len() } else { 0 };
        match func.descriptor(inst).rules.filter(|_| is_last).map(|rules| rules.successors) {
            Some(Some(wanted)) if usize::from(wanted) != count => {
                return Site::Inst(inst).fail(format!("it leads to {wanted} blocks, not {count}"));
            }
            Some(None) => Site::Inst(inst).require(count != 0, "it needs a block to lead to")?,
            _ => {}
        }
        let mut targets = func.succs(block).take(count).map(|edge| func.edges[edge].to);
        for (index, operand) in func.operands(inst).iter().enumerate() {
            let site = Site::Operand(inst, index);
            match operand.kind {
                OperandKind::Block => site.require(
                    targets.next() == Some(Block::from_u32(operand.payload)),
                    "its edge leads elsewhere",
                )?,
                OperandKind::BlockAddress => {
                    let target = Block::from_u32(operand.payload);
                    let needs_no_moves = func.preds(target).len() == 1 && func.phis(target).is_empty();
                    site.require(
                        needs_no_moves,
                        "a block whose address is taken has one edge into it, and no phis",
                    )?;
                }
                OperandKind::Table => {
                    let table = func.tables[operand.payload as usize];
                    let cases = &func.cases[table.cases.range()];
                    site.require(
                        cases.is_sorted_by(|a, b| a.0 < b.0),
                        "the cases are not in ascending order",
                    )?;
                    site.require(
                        cases.iter().all(|case| case.0 <= table.most),
                        "a case is over the greatest value",
                    )?;
                    site.require(cases.iter().all(|case| (case.1 as usize) < count), "a case has no edge")?;
                }
                _ => {}
            }
        }
        Ok(())
    }
}
