//! Records where the code of each block, move and instruction starts, for listings and the table of variables.

use super::Emitter;
use crate::encode::{Layout, Mark};
use crate::lower::Lowered;
use davit_ir_core::SourcePos;
use davit_ir_lir::*;

impl Emitter<'_> {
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
