//! Emits the calls that save the registers in use themselves.
//!
//! The live registers that the call would destroy are pushed, and the arguments are then read from those
//! copies, so they need no particular order.

use super::Emitter;
use crate::encode::{Form, Rm};
use crate::opcodes::{ALWAYS, Test};
use crate::registers::{FLOAT, PROBE, RSP};
use davit_ir_lir::*;
use smallvec::SmallVec;

fn class_of(reg: PReg) -> RegClass {
    if FLOAT.contains(reg) { RegClass::Float } else { RegClass::Int }
}

impl Emitter<'_> {
    pub fn call_if(&mut self, inst: Inst) {
        match self.func.insts[inst].variant {
            ALWAYS => self.saving_call(inst),
            variant => {
                let (away, back) = (self.b.asm.label(), self.b.asm.label());
                self.jump_if(Test::from_variant(variant), away);
                self.b.asm.bind(back);
                self.b.saving_calls.push((inst, away, back));
            }
        }
    }

    pub fn calls_out_of_line(&mut self) {
        for index in 0..self.b.saving_calls.len() {
            let (inst, away, back) = self.b.saving_calls[index];
            self.b.asm.bind(away);
            self.set_depth(self.b.frame.depth);
            self.reach(Point::Inst(inst));
            self.saving_call(inst);
            self.b.asm.jump(None, back);
        }
        self.b.saving_calls.clear();
    }

    fn saving_call(&mut self, inst: Inst) {
        let (operands, lowered) = (self.func.operands(inst), self.lowered);
        let call = &lowered.saving_calls[operands[0].payload as usize];
        let live = self.allocation.safepoint(inst).map_or(RegSet::EMPTY, |safepoint| safepoint.live);
        let (saved, mut copies) =
            ((live | lowered.pinned) & call.destroyed, SmallVec::<[(PReg, u32); 32]>::new());
        for reg in (saved - FLOAT).iter() {
            self.push(reg);
            copies.push((reg, self.depth));
        }
        let (pushes, extra) =
            (copies.len(), 16 * (saved & FLOAT).len() as i32 + 8 * (copies.len() as i32 % 2));
        self.reserve(extra);
        let depth = self.depth;
        let at = |distance: u32| Rm::at(RSP, (depth - distance) as i32);
        for (reg, offset) in (saved & FLOAT).iter().zip((0..).step_by(16)) {
            self.store(RegClass::Float, 16, at(depth - offset), reg);
            copies.push((reg, depth - offset));
        }
        if call.headroom != 0 {
            self.probe(call.headroom, PROBE);
        }

        for (&to, operand) in call.regs.iter().zip(&operands[1..]) {
            let (vreg, class) = (VReg::from_u32(operand.payload), class_of(to));
            let bytes = self.func.vregs[vreg].bytes;
            match operand.place() {
                Place::Reg(from) => self.load(
                    class,
                    bytes,
                    to,
                    copies.iter().find(|copy| copy.0 == from).map_or(from.into(), |copy| at(copy.1)),
                ),
                Place::Spilled => {
                    self.load(class, bytes, to, at(self.b.frame.distance(self.allocation.slot(vreg))))
                }
                _ => self.materialize(class, bytes, to, self.constant(vreg), false),
            }
        }
        self.call_instruction(call.symbol.map_or(Ok(PROBE.into()), Err), &self.func.insts[inst]);
        if call.collects {
            self.stack_map(inst, lowered.pinned_refs, &copies);
        }
        self.describe_call(inst, &copies);
        // A 32-bit move also clears what a C function may have left in the upper half.
        if let Some((from, def)) = call.result.zip(operands.last()) {
            let bytes = self.func.vregs[VReg::from_u32(def.payload)].bytes;
            self.b.asm.binary(
                if class_of(from) == RegClass::Int { Form::Mov } else { Form::VLoad },
                bytes,
                def.reg(),
                from,
            );
        }

        copies[pushes..]
            .iter()
            .for_each(|&(reg, distance)| self.load(RegClass::Float, 16, reg, at(distance)));
        self.reserve(-extra);
        copies[..pushes].iter().rev().for_each(|copy| self.pop(copy.0));
    }
}
