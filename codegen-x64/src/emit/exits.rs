//! Emits exits and patch points, and fills the tables of stack maps and snapshots.

use super::Emitter;
use crate::encode::{Form, Label, Layout, Mark};
use crate::tables::{ManagedTables, PATCH_BYTES, SnapshotWriter, Token};
use crate::{Reloc, RelocKind, Symbol};
use davit_ir_lir::*;

#[derive(Default)]
pub(super) struct Buffers {
    stubs: Vec<Label>,
    tokens: Vec<u64>,
    exit_writer: SnapshotWriter,
    call_writer: SnapshotWriter,
}

impl Emitter<'_> {
    fn tables(&mut self) -> &mut ManagedTables {
        self.code.frames.managed.get_or_insert_default()
    }

    /// Records the snapshot of `inst`, and gives the label of its stub.
    pub fn exit(&mut self, inst: Inst) -> Label {
        self.locate(self.func.operands(inst), &[]);
        let (work, stub) = (&mut self.b.exits, self.b.asm.label());
        work.exit_writer.push(&mut self.code.frames.managed.get_or_insert_default().exits, &work.tokens);
        work.stubs.push(stub);
        stub
    }

    pub fn patch_point(&mut self, inst: Inst) {
        self.exit(inst);
        self.b.asm.patchable();
        let entry = (self.b.asm.offset() - PATCH_BYTES, self.b.exits.stubs.len() as u32 - 1);
        self.tables().patch_points.push(entry);
    }

    /// Records the snapshot, if it has one, of the call `inst` that has just been emitted. A register that is
    /// `pushed` is at the given distance.
    pub fn describe_call(&mut self, inst: Inst, pushed: &[(PReg, u32)]) {
        let operands = self.func.operands(inst);
        if let Some(start) = operands.iter().position(|operand| operand.kind == OperandKind::Snapshot) {
            self.locate(&operands[start..], pushed);
            let (work, tables) = (&mut self.b.exits, self.code.frames.managed.get_or_insert_default());
            work.call_writer.push(&mut tables.calls, &work.tokens);
            tables.call_returns.push(self.b.asm.offset() - 1);
        }
    }

    /// Copies the program of the snapshot with which `operands` starts, with the places of the others filled in.
    fn locate(&mut self, operands: &[Operand], pushed: &[(PReg, u32)]) {
        let program = &self.lowered.tokens[self.lowered.snapshots[operands[0].payload as usize].range()];
        let (tokens, mut kept) = (&mut self.b.exits.tokens, operands[1..].iter());
        tokens.clear();
        tokens.extend_from_slice(program);
        Token::fill_places(tokens, || {
            let operand = kept.next().expect("each located value has an operand");
            // A value that has a slot for good is always reported there, which keeps its entry unchanged.
            let is_stored = operand.vreg().is_some_and(|vreg| self.allocation.is_always_stored(vreg));
            let distance = match if is_stored { Place::Spilled } else { operand.place() } {
                Place::Reg(reg) => match pushed.iter().find(|copy| copy.0 == reg) {
                    Some(copy) => copy.1,
                    None => return reg.0.into(),
                },
                Place::Spilled => {
                    self.b.frame.distance(self.allocation.slot(VReg::from_u32(operand.payload)))
                }
                _ => unreachable!("a snapshot's constants are tokens"),
            };
            PReg::COUNT as u32 + distance / 4
        });
    }

    /// Records the references of the call `inst` that has just been emitted. Besides the allocator's, they
    /// are in the `pinned` registers; any of these registers that is `pushed` is at the given distance.
    pub fn stack_map(&mut self, inst: Inst, pinned: RegSet, pushed: &[(PReg, u32)]) {
        let safepoint = self.allocation.safepoint(inst);
        let regs = safepoint.map_or(pinned, |safepoint| safepoint.traced | pinned);
        let spilled =
            safepoint.map_or(&[][..], |safepoint| &self.allocation.traced_slots[safepoint.slots.range()]);
        if !regs.is_empty() || !spilled.is_empty() {
            let copies = pushed.iter().filter(|entry| regs.contains(entry.0)).map(|entry| entry.1);
            let slots = spilled.iter().map(|&offset| self.b.frame.distance(offset)).chain(copies);
            let in_place = regs - pushed.iter().map(|entry| entry.0).collect::<RegSet>();
            self.code.frames.managed.get_or_insert_default().stack_maps.push(
                self.b.asm.offset() - 1,
                in_place,
                slots,
            );
        }
    }

    /// Emits the stubs, gives the place of the first, and completes the tables.
    pub fn exit_stubs(&mut self) -> Mark {
        let (depth, lowered) = (self.b.frame.depth, self.lowered);
        for &slot in &lowered.lir.traced_slots {
            let entry = (
                depth.wrapping_add_signed(-self.b.frame.offset_of(slot.as_u32())),
                lowered.lir.slots[slot.as_u32() as usize].size / 8,
            );
            self.tables().traced_slots.push(entry);
        }
        if !self.b.exits.stubs.is_empty() {
            self.tables().exit_depth = depth;
            self.b.asm.align(16, 15);
            self.set_depth(depth);
            self.note(|_| "exits:".into());
        }
        let first = self.b.asm.mark();
        for (index, stub) in self.b.exits.stubs.drain(..).enumerate() {
            if index != 0 && index.is_multiple_of(3) {
                self.b.asm.plain(Form::Int3, 8, 0);
            }
            self.b.asm.bind(stub);
            self.b.asm.call();
            self.code.relocs.push(Reloc {
                offset: self.b.asm.offset() - 4,
                kind: RelocKind::Call,
                symbol: Symbol::Exit,
            });
        }
        first
    }
}

/// Gives the tables their final offsets. Until now, a call has been known by its last byte.
pub(super) fn settle(tables: &mut ManagedTables, layout: &Layout, first_stub: Mark) {
    tables.first_stub = layout.of_mark(first_stub);
    let [mut maps, mut calls, mut patches] = [(); 3].map(|()| layout.of_byte());
    tables.stack_maps.index.iter_mut().for_each(|entry| entry.0 = maps(entry.0) + 1);
    tables.call_returns.iter_mut().for_each(|offset| *offset = calls(*offset) + 1);
    tables.patch_points.iter_mut().for_each(|entry| entry.0 = patches(entry.0));
}
