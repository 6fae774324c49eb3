//! Checks the function's tables, blocks and edges.
//!
//! Ensures: every span and number in them is in range, and the entry reaches every block.

use super::{Checked, Site, Verifier};
use crate::*;
use cranelift_entity::EntityRef;

/// The most stack for slots, and again for outgoing arguments.
const MOST_STACK: u64 = 1 << 30;

impl Verifier<'_> {
    pub fn tables(&self) -> Checked {
        let (func, all) = (self.func, Site::Function);
        for (vreg, data) in func.vregs.iter() {
            let is_word = (data.class, data.bytes) == (RegClass::Int, 8);
            let is_stored = !data.is_constant() || func.vector_constant_of(vreg).is_some();
            if !matches!((data.class, data.bytes), (_, 4 | 8) | (RegClass::Float, 16)) || !is_stored {
                return all.fail(format!("{vreg} must have 4 or 8 bytes, or 16 as a vector"));
            }
            all.require(is_word || !data.traced, "only an integer register of 8 bytes can be traced")?;
        }
        let is_aligned = |slot: &SlotData| slot.align.is_power_of_two() && slot.align <= 1 << 16;
        all.require(func.slots.iter().all(is_aligned), "a slot's alignment is a power of two up to 65,536")?;
        let size: u64 = func.slots.iter().map(|slot| u64::from(slot.size)).sum();
        all.require(
            size.max(func.outgoing.into()) <= MOST_STACK,
            "slots and outgoing arguments take at most 1 GB",
        )?;
        for slot in &func.traced_slots {
            let holds_words = |slot: &SlotData| slot.size.is_multiple_of(8) && slot.align >= 8;
            all.require(
                func.slots.get(slot.index()).is_some_and(holds_words),
                "a traced slot holds aligned words",
            )?;
        }
        for (&vreg, &class) in &func.classes {
            let bank = func.vregs.get(vreg).map(|data| self.machine.allocatable[data.class as usize]);
            let fits = !class.is_empty() && bank.is_some_and(|bank| (class - bank).is_empty());
            all.require(fits, "a narrowed class has some allocatable registers of its class, and no others")?;
        }
        all.require(
            func.notes.keys().all(|&inst| func.insts.is_valid(inst)),
            "some notes belong to no instruction",
        )
    }

    pub fn blocks(&self) -> Checked {
        let func = self.func;
        Site::Function.require(!func.blocks.is_empty(), "a function needs a block")?;
        let (mut insts, mut edges) = (0, 0);
        for (block, data) in func.blocks.iter() {
            let follows = |span: Span, end: u32, len: usize| {
                span.start == end && span.end >= end && span.end as usize <= len
            };
            let fits = follows(data.insts, insts, func.insts.len())
                && (data.succs.is_empty() || follows(data.succs, edges, func.edges.len()))
                && func.preds.get(data.preds.range()).is_some()
                && func.phis.get(data.phis.range()).is_some_and(|phis| self.exist(phis));
            let site = Site::Block(block);
            site.require(fits, "its instructions, edges or phis are out of place")?;
            site.require(!data.insts.is_empty(), "a block needs an instruction that ends it")?;
            site.require((1e-30..=1e30).contains(&data.frequency), "a frequency is from 1e-30 to 1e30")?;
            (insts, edges) = (data.insts.end, edges + data.succs.len() as u32);
        }
        let is_whole = (insts as usize, edges as usize) == (func.insts.len(), func.edges.len());
        Site::Function.require(is_whole, "some instructions or edges are in no block")?;
        for block in func.blocks.keys() {
            func.succs(block).try_for_each(|edge| self.edge(block, edge))?;
        }

        let mut linked = 0;
        for block in func.blocks.keys() {
            let (site, preds) = (Site::Block(block), func.preds(block));
            let enters = |&edge: &Edge| func.edges.get(edge).is_some_and(|edge| edge.to == block);
            site.require(preds.is_sorted_by(|a, b| a < b) && preds.iter().all(enters), STALE)?;
            linked += preds.len();
        }
        Site::Function.require(linked == func.edges.len(), STALE)?;
        func.blocks.keys().try_for_each(|block| {
            let (site, first) = (Site::Block(block), func.preds(block).first());
            if block.index() == 0 {
                return site.require(
                    first.is_none() && func.phis(block).is_empty(),
                    "the first block has no phis, and no edge enters it",
                );
            }
            site.require(
                first.is_some_and(|&edge| func.edges[edge].from < block),
                "no earlier block leads to this one",
            )
        })
    }

    fn edge(&self, from: Block, edge: Edge) -> Checked {
        let (func, data, site) = (self.func, self.func.edges[edge], Site::Edge(edge));
        site.require(data.from == from && func.blocks.is_valid(data.to), "it does not join two blocks")?;
        site.require((0.0..=1e30).contains(&data.frequency), "a weight is from 0 to 1e30")?;
        let phis = func.phis(data.to);
        let args = func.phi_args.get(data.args as usize..).and_then(|rest| rest.get(..phis.len()));
        let Some(args) = args.filter(|args| self.exist(args)) else {
            return site.fail("it needs an argument for each phi");
        };
        phis.iter().zip(args).enumerate().try_for_each(|(position, (&phi, &arg))| {
            let (phi, arg) = (func.vregs[phi], func.vregs[arg]);
            if (phi.class, phi.bytes) == (arg.class, arg.bytes)
                && (phi.traced == arg.traced || arg.is_constant())
            {
                return Ok(());
            }
            site.fail(format!("argument {} does not have the type of its phi", position + 1))
        })
    }

    fn exist(&self, vregs: &[VReg]) -> bool {
        vregs.iter().all(|&vreg| self.func.vregs.is_valid(vreg))
    }
}

const STALE: &str = "the predecessors do not match the edges; `link_preds` derives them";
