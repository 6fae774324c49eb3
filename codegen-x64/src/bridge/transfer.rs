//! Generates the bridge from an exit to a continuation.
//!
//! The arguments are first copied to a staging area below both the old frame and their places, so that no
//! copy can overwrite another's source, and so that an overflow of the stack finds the old frame whole.
//!
//! A continuation pops its own arguments. After a function that does too, the bridge moves the return
//! address to suit them and jumps, which leaves nothing on the stack. Any other function's caller expects
//! its own layout back, so there the bridge keeps the saved registers, calls, and converts the results.
//! That happens at most once in a call, since each later bridge starts from a continuation.

use crate::emit::STRIDE;
use crate::encode::{Assembler, Form, Rm};
use crate::registers::{FLOAT, PROBE, RAX, RSP, SCRATCH};
use crate::tables::{DecodedSnapshot, Item};
use crate::{Code, Convention, Cpu, FrameTable, Passed, Places, Reloc, RelocKind, Symbol};
use davit_ir_core::{FuncId, RefId, Signature, Type};
use davit_ir_lir::PReg;

/// The convention of the continuations of a function in `convention`, and so of theirs.
pub fn continuation_convention(convention: &Convention) -> Convention {
    let mut derived = Convention { callee_pops: true, foreign: false, headroom: 0, ..convention.clone() };
    derived.params[0].retain(|&reg| !convention.preserved.contains(reg));
    derived
}

/// An exit that a bridge starts from.
pub struct Departure<'a> {
    /// The level of the code.
    pub cpu: Cpu,
    /// The signature of the function that exits.
    pub signature: &'a Signature,
    /// Its convention.
    pub convention: &'a Convention,
    /// Its tables.
    pub frames: &'a FrameTable,
    /// The exit's snapshot.
    pub snapshot: &'a DecodedSnapshot,
    /// Gives the address of the cell of an embedded reference.
    pub cell: &'a dyn Fn(RefId) -> usize,
}

/// Where a staged word goes. Offsets are from the slot of the old return address.
#[derive(Clone, Copy)]
enum To {
    Reg(PReg),
    Stack(i32),
}

struct Writer {
    asm: Assembler,
    code: Code,
    /// The distance from the stack pointer to the old return address.
    depth: i32,
}

impl Departure<'_> {
    /// The bridge to the function `callee`, which has `signature` in the [`continuation_convention`]. Its
    /// parameters after the pinned ones are the items `arguments`, none of them computed or an object.
    pub fn bridge(&self, callee: FuncId, signature: &Signature, arguments: &[usize]) -> Code {
        let (ours, theirs) = (
            self.convention.places(self.signature),
            continuation_convention(self.convention).places(signature),
        );
        let exit_depth = self.frames.managed.as_ref().map_or(0, |tables| tables.exit_depth);
        let frames = FrameTable { steps: vec![(0, exit_depth)], ..self.frames.for_epilogue() };
        let popped = frames.popped;
        let mut out = Writer {
            asm: Assembler::new(self.cpu),
            code: Code { align: 16, frames, ..Code::default() },
            depth: exit_depth as i32,
        };

        let jumps = self.convention.callee_pops && !self.convention.foreign;
        let pointer_slot = -8 * (self.frames.saved_registers().count() as i32 + 1);
        // Where the continuation finds its return address.
        let new_top = if jumps {
            popped as i32 - theirs.param_bytes as i32
        } else {
            let end = |(place, ty): (&Passed, &Type)| match place {
                Passed::Stack(offset) => offset + ty.bytes().max(8),
                _ => 0,
            };
            let results_end = theirs.results.iter().zip(&signature.results).map(end).max().unwrap_or(0);
            (pointer_slot - results_end.max(theirs.param_bytes) as i32 - 8) & -16
        };
        let return_address = Item::Stack(Type::Ptr, 0);
        let passed =
            theirs.params[self.convention.pinned.len()..].iter().zip(arguments).map(|(place, &item)| {
                let to = match *place {
                    Passed::Stack(offset) => To::Stack(new_top + 8 + offset as i32),
                    _ => To::Reg(place.reg()),
                };
                (&self.snapshot.items[item], to)
            });
        let mut moves: Vec<_> = passed.collect();
        moves.extend((jumps && new_top != 0).then_some((&return_address, To::Stack(new_top))));
        moves.extend(
            ours.result_pointer.and(self.snapshot.items.last()).map(|item| (item, To::Stack(pointer_slot))),
        );
        // The scratch register is free once the registers have been staged.
        moves.sort_by_key(|entry| !matches!(entry.0, Item::Reg(..)));

        out.stage(&moves, new_top, self.cell);
        if jumps {
            out.restore_saved();
        }
        let delivery = out.asm.offset();
        out.deliver(&moves);
        if jumps {
            out.set_depth(-new_top);
            out.asm.jump_out();
            out.refer_to(callee);
            out.code.unsettled.extend((new_top != 0).then_some(delivery..out.asm.offset()));
        } else {
            out.set_depth(-new_top - 8);
            out.asm.call();
            out.refer_to(callee);
            out.note_depth(out.depth - theirs.param_bytes as i32);
            self.convert_results(&mut out, (&theirs, new_top), (&ours, pointer_slot));
            out.restore_saved();
            out.set_depth(0);
            out.asm.ret(popped);
        }
        out.asm.finish(&mut out.code.bytes);
        Code { text_len: out.code.bytes.len() as u32, ..out.code }
    }

    /// Both conventions have the same registers for results, so only those in memory have to move.
    fn convert_results(
        &self,
        out: &mut Writer,
        (from, new_top): (&Places, i32),
        (to, pointer_slot): (&Places, i32),
    ) {
        if to.result_pointer.is_some() {
            out.load(PROBE, Type::Ptr, out.at(pointer_slot));
        }
        for ((&source, &place), &ty) in from.results.iter().zip(&to.results).zip(&self.signature.results) {
            let reg = match source {
                Passed::Stack(offset) => {
                    out.load(SCRATCH, ty, out.at(new_top + 8 + offset as i32));
                    SCRATCH
                }
                _ => source.reg(),
            };
            if ty.bytes() < 4 && reg != SCRATCH {
                out.load(reg, ty, reg.into());
            }
            match place {
                Passed::Stack(offset) if to.result_pointer.is_some() => {
                    out.store(Rm::at(PROBE, offset as i32), ty, reg)
                }
                Passed::Stack(offset) => out.store(out.at(8 + offset as i32), ty, reg),
                _ => {}
            }
        }
        if to.result_pointer.is_some() {
            out.load(self.convention.results[0][0], Type::Ptr, PROBE.into());
        }
    }
}

fn is_xmm(reg: PReg) -> bool {
    (FLOAT | SCRATCH).contains(reg)
}

impl Writer {
    /// Copies each source to its words above the stack pointer. All but registers are extended
    /// with zeros here, and those when they are delivered.
    fn stage(&mut self, moves: &[(&Item, To)], new_top: i32, cell: &dyn Fn(RefId) -> usize) {
        let before = self.depth;
        self.set_depth(before.max(-new_top) + moves.iter().map(|entry| width(entry.0)).sum::<i32>());
        for depth in (before..self.depth).step_by(STRIDE as usize).skip(1).chain([self.depth]) {
            self.asm.binary(Form::Test, 4, RAX, self.at(-depth));
        }
        for (offset, item, _) in staged(moves) {
            let mut reg = carrier(item);
            match *item {
                Item::Reg(_, from) => reg = from,
                Item::Stack(ty, distance) => self.load(reg, ty, self.at(-(distance as i32))),
                Item::Constant(ty, bits) => {
                    self.asm.constant(PROBE, bits);
                    if ty == Type::V128 {
                        self.asm.binary(Form::ToXmm, 8, reg, PROBE);
                    }
                }
                Item::Embedded(id) => {
                    self.asm.constant(reg, cell(id) as u64);
                    self.load(reg, Type::Ref, Rm::at(reg, 0));
                }
                Item::Computed(_) | Item::Object(..) => unreachable!("an argument is a word that exists"),
            }
            self.store(Rm::at(RSP, offset), item.ty(), reg);
        }
    }

    fn deliver(&mut self, moves: &[(&Item, To)]) {
        for (offset, item, to) in staged(moves) {
            let is_unextended = matches!(item, Item::Reg(..)) || item.ty() == Type::V128;
            let (ty, from) = (if is_unextended { item.ty() } else { Type::I64 }, Rm::at(RSP, offset));
            match to {
                To::Reg(reg) => self.load(reg, ty, from),
                To::Stack(offset) => {
                    self.load(carrier(item), ty, from);
                    self.store(self.at(offset), ty, carrier(item));
                }
            }
        }
    }

    fn restore_saved(&mut self) {
        for (reg, distance) in self.code.frames.saved_registers() {
            self.load(reg, Type::I64, self.at(-(distance as i32)));
        }
    }

    /// Loads a `ty`, which in a general register is extended with zeros.
    fn load(&mut self, reg: PReg, ty: Type, from: Rm) {
        match ty.bytes() as u8 {
            16 => self.asm.binary(Form::VLoad, 16, reg, from),
            _ if is_xmm(reg) => self.asm.binary(Form::FLoad, 8, reg, from),
            8 => self.asm.binary(Form::Mov, 8, reg, from),
            bytes => self.asm.binary(Form::Movzx, bytes, reg, from),
        }
    }

    /// Stores the words of a `ty`.
    fn store(&mut self, to: Rm, ty: Type, reg: PReg) {
        let form = match ty {
            Type::V128 => Form::VStore,
            _ if is_xmm(reg) => Form::FStore,
            _ => Form::MovTo,
        };
        self.asm.binary(form, 8, reg, to);
    }

    /// The word at `offset` from the old return address.
    fn at(&self, offset: i32) -> Rm {
        Rm::at(RSP, self.depth + offset)
    }

    fn set_depth(&mut self, depth: i32) {
        if depth != self.depth {
            self.asm.with_imm(Form::SubImm, 8, RSP, depth - self.depth);
            self.note_depth(depth);
        }
    }

    /// There are no branches, so offsets are final.
    fn note_depth(&mut self, depth: i32) {
        self.depth = depth;
        self.code.frames.steps.push((self.asm.offset(), depth.max(0) as u32));
    }

    fn refer_to(&mut self, callee: FuncId) {
        self.code.relocs.push(Reloc {
            offset: self.asm.offset() - 4,
            kind: RelocKind::Call,
            symbol: Symbol::Function(callee),
        });
    }
}

fn width(item: &Item) -> i32 {
    item.ty().bytes().max(8) as i32
}

/// The free register that can hold `item`.
fn carrier(item: &Item) -> PReg {
    if item.ty() == Type::V128 { SCRATCH } else { PROBE }
}

/// Each move with its offset in the staging area.
fn staged<'a>(moves: &[(&'a Item, To)]) -> impl Iterator<Item = (i32, &'a Item, To)> {
    moves
        .iter()
        .scan(0, |offset, &(item, to)| Some((std::mem::replace(offset, *offset + width(item)), item, to)))
}
