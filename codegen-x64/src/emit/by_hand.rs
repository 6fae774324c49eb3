//! Emits what only a client's own machine IR has: a few opcodes, and the table of its variables.

use super::Emitter;
use crate::encode::{Form, Label, Layout, Mark, Rm};
use crate::lower::Lowered;
use crate::opcodes::Op;
use cranelift_entity::EntityRef;
use davit_ir_core::SourcePos;
use davit_ir_lir::*;

impl Emitter<'_> {
    #[inline(never)]
    pub fn by_hand(&mut self, op: Op, operands: &[Operand]) {
        let reg = operands[0].reg();
        match op {
            Op::Push | Op::Pop => {
                self.b.asm.short(if op == Op::Push { Form::Push } else { Form::Pop }, 8, reg, 0);
                self.set_depth(self.depth.wrapping_add(operands[1].payload));
            }
            Op::BlockAddress => {
                let block = self.b.forwards[operands[1].payload as usize];
                self.b.asm.binary(Form::Lea, 8, reg, Rm::Label(Label::new(block.index())));
            }
            _ => self.b.asm.unary(Form::JmpRm, 8, reg),
        }
    }

    /// Records that the code of `point` starts here.
    #[inline]
    pub fn reach(&mut self, point: Point) {
        if self.is_watched {
            self.watch(point);
        }
    }

    #[cold]
    fn watch(&mut self, point: Point) {
        match point {
            Point::Move(copy) => self.note(|listing| listing.copy(copy).to_string()),
            Point::Inst(inst) => {
                self.note(|listing| listing.inst(inst).to_string());
                self.note_position(SourcePos(self.func.insts[inst].origin));
            }
            _ => {}
        }
        if !self.func.variables.is_empty() {
            self.b.points.push((self.b.asm.mark(), point));
        }
    }
}

/// The table of variables, whose slots `distance` turns into distances below the return address.
#[cold]
pub(super) fn variables(
    lowered: &Lowered,
    allocation: &Allocation,
    points: &mut Vec<(Mark, Point)>,
    layout: &Layout,
    distance: impl Fn(u32) -> u32,
) -> Result<Vec<VariableRange>, &'static str> {
    let mut points: Vec<_> = points.drain(..).map(|(mark, point)| (layout.of_mark(mark), point)).collect();
    // The calls out of line follow the blocks.
    points.truncate(points.iter().position(|point| point.1 == Point::Other).map_or(0, |end| end + 1));
    let mut ranges = locate_variables(&lowered.lir, allocation, &points).or(Err(TooManyVariables::CAUSE))?;
    for range in &mut ranges {
        if let Home::Slot(offset) = &mut range.home {
            *offset = distance(*offset);
        }
    }
    Ok(ranges)
}
