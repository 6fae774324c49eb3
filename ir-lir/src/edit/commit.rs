//! Writes an editor's picture of a function into the function's flat arrays.

use super::{Editor, Successor};
use crate::query::DERIVED;
use crate::*;
use cranelift_entity::{EntityRef, SecondaryMap};
use std::mem::take;

impl Editor<'_> {
    /// Makes the queued edits. Instructions and edges get new numbers, and so do blocks if any block or
    /// edge was added or removed. Kill and dead flags are cleared, and a debug value whose register is no
    /// longer defined loses it.
    ///
    /// # Panics
    /// If an instruction was started and not finished, or an edge does not have one argument for each phi.
    pub fn commit(&mut self) {
        if !take(&mut self.is_changed) {
            return;
        }
        let order = self.order_blocks();
        let mut numbers = SecondaryMap::with_default(Block::new(u32::MAX as usize - 1));
        order.iter().enumerate().for_each(|(number, &block)| numbers[block] = Block::new(number));

        let func = &mut *self.func;
        let (insts, operands, blocks) =
            (take(&mut func.insts), take(&mut func.operands), take(&mut func.blocks));
        let (drafts, mut notes) = (take(&mut self.drafts), take(&mut func.notes));
        (func.edges, func.phis, func.phi_args) = Default::default();
        for &old in &order {
            let (draft, from) = (&drafts[old], numbers[old]);
            let starts = (self.func.insts.len(), self.func.phis.len(), self.func.edges.len());
            let mut next = draft.first;
            while let Some(inst) = next {
                let data = *insts.get(inst).expect("each inserted instruction is finished");
                self.append(data, &operands[data.operands()], notes.remove(&inst), &numbers);
                next = self.links[inst].next;
            }
            self.func.phis.extend(draft.phis.iter().filter(|&&phi| !self.removed_phis[phi]));
            for Successor { to, args, frequency } in &draft.succs {
                assert!(args.len() == drafts[*to].phis.len(), "the edge from {old} to {to} fits the phis");
                let frequency = frequency.unwrap_or(blocks[old].frequency / draft.succs.len() as f32);
                let first = self.func.phi_args.len() as u32;
                self.func.edges.push(EdgeData { from, to: numbers[*to], args: first, frequency });
                for (&arg, &phi) in args.iter().zip(&drafts[*to].phis) {
                    let arg = self.resolve(arg);
                    self.func.phi_args.extend((!self.removed_phis[phi]).then_some(arg));
                }
            }
            self.func.blocks.push(BlockData {
                insts: Span::new(starts.0..self.func.insts.len()),
                phis: Span::new(starts.1..self.func.phis.len()),
                succs: Span::new(starts.2..self.func.edges.len()),
                ..blocks[old]
            });
        }
        self.func.link_preds();
        self.func.link_bundles();
        self.analyses.chains.take();
        self.settle_debug_values();
        self.links.clear();
        self.substitutes.clear();
        self.removed_phis.clear();
        self.read_order();
    }

    /// The blocks that stay, in their new order. New ones get their frequencies.
    fn order_blocks(&mut self) -> Vec<Block> {
        if !take(&mut self.is_reshaped) {
            return self.drafts.keys().collect();
        }
        let edges =
            self.drafts.iter().flat_map(|(from, draft)| draft.succs.iter().map(move |s| (from, s.to)));
        let dominators = Dominators::of_graph(self.drafts.len(), edges);
        for (block, data) in self.func.blocks.iter_mut().filter(|(_, data)| data.frequency == 0.0) {
            data.frequency = dominators.guess_frequency(block);
        }
        self.analyses.dominators.take();
        dominators.order().collect()
    }

    fn append(
        &mut self,
        data: InstData,
        operands: &[Operand],
        mut notes: Option<Notes>,
        numbers: &SecondaryMap<Block, Block>,
    ) {
        let inst = self.func.insts.push(InstData { first: self.func.operands.len() as u32, ..data });
        for &(mut operand) in operands {
            operand.flags -= DERIVED;
            if matches!(operand.kind, OperandKind::Block | OperandKind::BlockAddress) {
                operand.payload = numbers[Block::from_u32(operand.payload)].as_u32();
            }
            if operand.needs_notes() {
                notes.get_or_insert_default();
            }
            self.func.operands.push(operand);
        }
        self.func.notes.extend(notes.map(|notes| (inst, notes)));
        self.refresh(inst);
    }

    fn settle_debug_values(&mut self) {
        let mut notes = take(&mut self.func.notes);
        for [_, value] in notes.values_mut().flat_map(|notes| &mut notes.debug) {
            let Some(vreg) = value.vreg().map(|vreg| self.resolve(vreg)) else { continue };
            value.payload = vreg.as_u32();
            if self.chains().def(vreg).is_none() && !self.func.vregs[vreg].is_constant() {
                *value = Operand::NONE;
            }
        }
        self.func.notes = notes;
    }
}
