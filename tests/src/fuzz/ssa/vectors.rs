//! Generates vector operations: any row of the opcode table, and the constants that selection looks for.

use super::writer::{INTS, Writer, constant_bits};
use crate::fuzz::Choices;
use davit_ir_core::Opcode::*;
use davit_ir_core::Type::*;
use davit_ir_core::{FloatCond, IntCond, Node, Opcode, Shape, Type, Value, VectorForm};

const LANES: [Type; 6] = [I32, I8, I16, I64, F32, F64];

/// The bits of a vector whose lanes are awkward, and often alike.
pub fn vector_bits(c: &Choices, lane: Type) -> u128 {
    let lane = if lane == Void || c.one_in(4) { c.pick(&LANES) } else { lane };
    let (first, mask) = (constant_bits(c, lane), lane.mask());
    match c.below(6) {
        0 | 1 => lane.vector_of(|_| first),
        2 => lane.vector_of(|_| c.pick(&[0, mask])),
        3 => c.pick(&[0, u128::MAX, first.into()]),
        _ => lane.vector_of(|_| constant_bits(c, lane)),
    }
}

/// The indices of a shuffle that one instruction can do, or nearly can.
fn shuffle_indices(c: &Choices) -> u128 {
    let bytes = c.pick(&[4, 1, 2, 8]);
    let (count, way) = (16 / bytes, c.below(8));
    let (start, odd_one) = (c.below(2 * count), c.below(count));
    let lanes: Vec<_> = (0..count)
        .map(|i| match way {
            0 => start % 2 * count / 2 + i / 2 + i % 2 * count,
            1 => start + i,
            2 => i + c.below(2) * count,
            3 if i == odd_one => start,
            4 if 2 * i / count == start % 2 => i / 4 * 4 + c.below(4),
            3 | 4 => i,
            5 => c.below(count) + 2 * i / count * count,
            6 => start,
            _ => c.below(2 * count),
        })
        .collect();
    let (flip, stray) = (c.pick(&[0, 0, 16, 0xe0]), c.below(100));
    let index =
        |i: usize| if i == stray { c.below(256) } else { (lanes[i / bytes] * bytes + i % bytes) ^ flip };
    I8.vector_of(|i| index(i as usize) as u64)
}

impl Writer<'_> {
    pub fn vector_constant(&mut self, bits: u128) -> Value {
        let halves = [bits as u64, (bits >> 64) as u64].map(|half| self.constant(I64, half));
        self.emit(Node::vector(VPair, Void, 0, &halves))
    }

    /// Any vector operation, on operands that are up to `depth` such operations deep. It may give a scalar.
    pub fn vector(&mut self, c: &Choices, depth: usize) -> Value {
        self.vector_of_form(c, depth, |_| true)
    }

    /// An integer that says something about a vector.
    pub fn reduction(&mut self, c: &Choices) -> Value {
        self.vector_of_form(c, 1, |form| form == VectorForm::Reduce)
    }

    fn vector_of_form(&mut self, c: &Choices, depth: usize, wanted: fn(VectorForm) -> bool) -> Value {
        // These have the most special cases.
        let favoured =
            [VShuffle, VShuffle, VSwizzle, VSelect, VIcmp, VFcmp, VNot, VAnd, VInsert, VExtract, VSplat];
        let rows = Opcode::ALL.iter().chain(&favoured).chain(&favoured).filter_map(|&op| match op.shape() {
            Shape::Vector(form, lanes) if wanted(form) => Some((op, form, lanes)),
            _ => None,
        });
        let (op, form, lanes) = c.any(rows).expect("an opcode has the form");
        let lane = c.any(lanes.iter()).expect("an opcode takes some lanes");
        let mut operands = Vec::new();
        for index in 0..form.arity().into() {
            operands.push(match form.operand(index, lane) {
                V128 if matches!((op, index), (VShuffle, 2) | (VSwizzle, 1)) && !c.one_in(5) => {
                    self.vector_constant(shuffle_indices(c))
                }
                V128 if index > 0 && c.one_in(8) => operands[0],
                V128 if (op, index) == (VSelect, 0) && c.one_in(2) => {
                    self.vector_of_form(c, 0, |form| form == VectorForm::Compare)
                }
                V128 => self.vector_operand(c, lane, depth),
                _ if form == VectorForm::ByCount => self.count(c, lane),
                ty if form == VectorForm::Insert && c.one_in(3) => {
                    let source = self.data(c, V128);
                    self.emit(Node::vector(VExtract, ty, c.below(ty.lane_count() as usize) as u8, &[source]))
                }
                ty if c.one_in(3) => self.load(c, ty),
                ty => self.data_or_constant(c, ty),
            });
        }
        let detail = c.below(match (op, form) {
            (VIcmp, _) => IntCond::ALL.len(),
            (VFcmp, _) => FloatCond::ALL.len(),
            (_, VectorForm::Extract | VectorForm::Insert) => lane.lane_count() as usize,
            _ => 1,
        });
        let value = self.emit(Node::vector(op, lane, detail as u8, &operands));
        let is_exact = matches!(op, VNeg | VAbs | VLesser | VGreater | VSToF | VUToF | VFToSSat | VFToUSat);
        match op {
            VPromote => self.canonical_lanes(value, F64),
            VDemote => self.canonical_lanes(value, F32),
            _ if lane.is_float() && matches!(form, VectorForm::One | VectorForm::Two) && !is_exact => {
                self.canonical_lanes(value, lane)
            }
            _ => value,
        }
    }

    fn vector_operand(&mut self, c: &Choices, lane: Type, depth: usize) -> Value {
        let value = match c.below(8) {
            1 => self.vector_constant(vector_bits(c, lane)),
            2 => self.load(c, V128),
            3 if c.one_in(2) => {
                let x = self.data(c, c.pick(&INTS));
                self.emit(Node::vector(VSplat, self.func.ty(x), 0, &[x]))
            }
            4..7 if depth > 0 => self.vector_of_form(c, depth - 1, |form| form.result(I32) == V128),
            _ => return self.data(c, V128),
        };
        self.leak(c, value)
    }

    /// `x` with each NaN replaced by one fixed NaN.
    fn canonical_lanes(&mut self, x: Value, lane: Type) -> Value {
        let unordered = self.emit(Node::vector(VFcmp, lane, FloatCond::Unordered as u8, &[x, x]));
        self.emit(Node::vector(VOr, Void, 0, &[x, unordered]))
    }
}
