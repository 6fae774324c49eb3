//! Reads what only an allocated function has: moves, spill slots and safepoints.

use super::Parser;
use crate::*;
use cranelift_entity::EntityRef;
use davit_ir_core::text::{Parsed, fail};

const NO_SLOT: u32 = u32::MAX;

impl Parser<'_, '_> {
    /// The allocation, which the text at `at` needs.
    fn allocation(&mut self, at: usize) -> Parsed<&mut Allocation> {
        self.item
            .allocation
            .as_mut()
            .map_or_else(|| fail(at, "only a function that is marked `allocated` has this"), Ok)
    }

    pub fn allocation_directive(&mut self) -> Parsed<bool> {
        let at = self.input.peek().at;
        if self.input.eat("spills") {
            self.allocation(at)?.spill_bytes = self.input.integer("a size")?;
        } else if self.input.eat("written") {
            self.allocation(at)?.written = self.set()?;
        } else if self.input.eat("stored") {
            let vreg = self.vreg()?;
            self.spilled(vreg)?;
            let stored = &mut self.allocation(at)?.always_stored;
            stored.resize(stored.len().max(vreg.index() + 1), false);
            stored[vreg.index()] = true;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn spill_offset(&mut self) -> Parsed<u32> {
        self.input.expect("spill")?;
        self.input.expect("+")?;
        self.input.integer("an offset")
    }

    /// Reads the slot of `vreg`.
    pub fn spilled(&mut self, vreg: VReg) -> Parsed<()> {
        let (at, offset) = (self.input.peek().at, self.spill_offset()?);
        let slots = &mut self.allocation(at)?.slots;
        slots.resize(slots.len().max(vreg.index() + 1), NO_SLOT);
        match std::mem::replace(&mut slots[vreg.index()], offset) {
            old if old == NO_SLOT || old == offset => Ok(()),
            old => fail(at, format!("a register has one slot, and this has spill+{old}")),
        }
    }

    fn location(&mut self) -> Parsed<Location> {
        match self.input.peek().text {
            "spill" => self.spill_offset().map(Location::Slot),
            "%" => self.vreg().map(Location::Constant),
            _ => self.preg().map(Location::Reg),
        }
    }

    /// Moves in braces, one to a line.
    fn moves(&mut self) -> Parsed<Vec<Move>> {
        self.input.expect("{")?;
        let mut moves = Vec::new();
        loop {
            self.input.skip_lines();
            if self.input.eat("}") {
                return Ok(moves);
            }
            let (swap, VRegData { class, bytes, .. }, to) =
                (self.input.eat("swap"), self.ty()?, self.location()?);
            self.input.expect("=")?;
            moves.push(Move { from: self.location()?, to, class, bytes, swap });
        }
    }

    pub fn moves_before(&mut self) -> Parsed<()> {
        let (at, inst, moves) = (self.input.peek().at, self.item.func.insts.next_key(), self.moves()?);
        self.allocation(at)?.moves.extend(moves.into_iter().map(|copy| (inst, copy)));
        Ok(())
    }

    pub fn has_waiting_moves(&self) -> bool {
        let last = self.item.allocation.as_ref().and_then(|allocation| allocation.moves.last());
        last.is_some_and(|last| last.0 == self.item.func.insts.next_key())
    }

    pub fn edge_moves(&mut self) -> Parsed<()> {
        let (at, has_moves) = (self.input.peek().at, self.input.peek().text == "{");
        if has_moves || self.item.allocation.is_some() {
            let moves = if has_moves { self.moves()? } else { Vec::new() };
            let Allocation { edges, edge_moves, .. } = self.allocation(at)?;
            edges.push(Span::new(edge_moves.len()..edge_moves.len() + moves.len()));
            edge_moves.extend(moves);
        }
        Ok(())
    }

    /// Reads what is live during `inst`, if that comes next.
    pub fn safepoint(&mut self, inst: Inst) -> Parsed<bool> {
        let at = self.input.peek().at;
        if !self.input.eat("live") {
            return Ok(false);
        }
        let live = self.set()?;
        self.input.expect("traced")?;
        let traced = self.set()?;
        self.input.expect("slots")?;
        let offsets = self.list(|parser| parser.input.integer::<u32>("an offset"))?;
        let Allocation { safepoints, traced_slots, .. } = self.allocation(at)?;
        let slots = Span::new(traced_slots.len()..traced_slots.len() + offsets.len());
        traced_slots.extend(offsets);
        safepoints.push(Safepoint { inst, live, traced, slots });
        Ok(true)
    }

    pub fn finish_allocation(&mut self) -> Parsed<()> {
        let (vregs, Some(allocation)) = (self.item.func.vregs.len(), &mut self.item.allocation) else {
            return Ok(());
        };
        allocation.slots.resize(vregs, NO_SLOT);
        // What checks an allocation keeps something for each word of the area.
        if allocation.spill_bytes as usize > 4096 + 32 * vregs {
            return fail(
                self.item.offsets[&Site::Function],
                "its spill area is far larger than all its registers",
            );
        }
        Ok(())
    }
}
