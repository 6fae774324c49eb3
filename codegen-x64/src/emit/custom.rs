//! Runs the callback of a client's own instruction, and records its traps and calls.

use super::{Emitter, MOST_CODE, TOO_MUCH_CODE};
use crate::Site;
use crate::custom::{Emission, Event, Found};
use crate::encode::Rm;
use crate::lower::Input;
use crate::opcodes::Op;
use davit_ir_core::SourcePos;
use davit_ir_lir::{Inst, InstData, Place, VReg};
use dynasmrt::VecAssembler;

impl Emitter<'_> {
    #[inline(never)]
    pub fn custom(&mut self, op: Op, inst: Inst, data: &InstData) {
        let [number, operands @ ..] = self.func.operands(inst) else {
            unreachable!("it starts with its number")
        };
        if self.b.failure.is_some() {
            return;
        }
        let custom = &self.lowered.customs[number.payload as usize];
        let register = |index: usize| operands[index].reg().0 % 16;
        let inputs = custom.inputs.iter().map(|&input| match input {
            Input::Constant(bits) => Found::Constant(bits),
            Input::Operand(index) if operands[index].place() == Place::Constant => {
                Found::Constant(self.constant(VReg::from_u32(operands[index].payload)))
            }
            Input::Operand(index) => match self.rm(&operands[index..]).0 {
                Rm::Mem { displacement, .. } => Found::Stack(displacement),
                _ => Found::Register(register(index)),
            },
        });
        let mut emission = Emission {
            asm: VecAssembler::new(0),
            inputs: inputs.collect(),
            temps: custom.temps.iter().copied().map(register).collect(),
            outputs: custom.outputs.iter().map(|output| output.map(register)).collect(),
            events: Vec::new(),
        };
        (custom.instruction.emit)(&mut emission);

        let position = SourcePos(data.origin);
        let bytes = match emission.asm.finalize() {
            Ok(bytes) => bytes,
            Err(error) => {
                return self.b.failure =
                    Some((position, format!("a custom instruction cannot be assembled: {error}")));
            }
        };
        // Only these can make so much code that its offsets would wrap.
        if self.b.asm.offset() as usize + bytes.len() > MOST_CODE {
            return self.b.failure = Some((position, TOO_MUCH_CODE.into()));
        }
        let mut done = 0;
        for (offset, event) in emission.events {
            self.b.asm.data(&bytes[std::mem::replace(&mut done, offset)..offset]);
            let offset = self.b.asm.offset();
            self.code.frames.sites.push(match event {
                Event::Trap(code) => Site { offset, position, trap: Some(code) },
                Event::Call => Site { offset: offset - 1, position, trap: None },
            });
            match (event, op) {
                (Event::Trap(_), _) => continue,
                (_, Op::CustomSafepoint) => self.stack_map(inst, self.lowered.pinned_refs, &[]),
                (_, Op::CustomCall) => {}
                _ => {
                    self.b.failure =
                        Some((position, "a custom instruction calls, but does not say so".into()))
                }
            }
            self.describe_call(inst, &[]);
        }
        self.b.asm.data(&bytes[done..]);
    }
}
