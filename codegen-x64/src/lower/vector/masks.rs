//! Compares lanes, and combines, tests and selects by the masks that result.

use super::{Lower, by_size, of};
use crate::encode::Cond;
use crate::lower::operands::{Source, WithSource};
use crate::opcodes::Op::{self, *};
use davit_ir_core::Opcode::*;
use davit_ir_core::{FloatCond, IntCond, Node, Type, Value};
use davit_ir_lir::{Operand, VReg};

/// Predicates of `cmpps` and `cmppd`. Adding 4 negates one.
const EQUAL: i32 = 0;
const LESS: i32 = 1;
pub(super) const LESS_OR_EQUAL: i32 = 2;
pub(super) const UNORDERED: i32 = 3;
pub(super) const ORDERED: i32 = UNORDERED + 4;

const EQUALS: [Op; 4] = [Pcmpeqb, Pcmpeqw, Pcmpeqd, Pcmpeqq];

impl Lower<'_> {
    pub(super) fn masks(&mut self, node: &Node) -> VReg {
        let [x, y, z] = node.args;
        match node.op {
            VAnd => match [(x, y), (y, x)]
                .into_iter()
                .find(|pair| self.func[pair.0].op == VNot || self.is_inverted(pair.0))
            {
                Some((inverted, other)) => {
                    let (mask, other) = (self.mask(inverted).0, self.vector_source(other));
                    self.v2(Pandn, mask, other)
                }
                None => self.one_instruction(Pand, node),
            },
            VSelect => {
                let (mask, inverted) = self.mask(x);
                let (yes, no) = if inverted { (z, y) } else { (y, z) };
                if self.has_v3() && matches!(self.func[x].op, VIcmp | VFcmp) {
                    let (def, no, yes) = (self.temp(Type::V128), self.low(no), self.vector_source(yes));
                    self.op(Pblendvb, 16).reg(def).reg(no).source(yes).reg(mask).finish();
                    return def;
                }
                let (yes, no) = (self.low(yes), self.vector_source(no));
                let (yes, no) = (self.v2(Pand, yes, mask), self.v2(Pandn, mask, no));
                self.v2(Por, yes, no)
            }
            VFcmp => self.compare_float_lanes(node),
            _ => match if node.op == VNot { (self.low(x), true) } else { self.compare_lanes(node) } {
                (mask, true) => self.with_splat(Pxor, mask, Type::I8, 0xff),
                (mask, false) => mask,
            },
        }
    }

    /// Whether `value` is a comparison that its one user can have negated for less.
    fn is_inverted(&self, value: Value) -> bool {
        self.sole(value, VIcmp).is_some_and(|compare| plan(&compare).1)
    }

    /// A register with `value` or else its complement, and whether it is that.
    fn mask(&mut self, value: Value) -> (VReg, bool) {
        match self.func[value] {
            Node { op: VNot, args: [inner, ..], .. } => (self.low(inner), true),
            compare if self.is_inverted(value) => self.compare_lanes(&compare),
            _ => (self.low(value), false),
        }
    }

    fn compare_lanes(&mut self, node: &Node) -> (VReg, bool) {
        let ((cond, inverted), lane, [x, y, _]) = (plan(node), node.lane(), node.args);
        let (x, y) = if matches!(cond, IntCond::Slt | IntCond::Ult) { (y, x) } else { (x, y) };
        let (x, greater) = (self.low(x), by_size([Pcmpgtb, Pcmpgtw, Pcmpgtd, Pcmpgtq], lane));
        let mask = if matches!(cond, IntCond::Ugt | IntCond::Ult) {
            let [x, y] = [x, self.low(y)].map(|v| self.with_splat(Pxor, v, lane, lane.sign_bit()));
            self.v2(greater, x, y)
        } else {
            let y = self.vector_source(y);
            match cond {
                IntCond::Eq => self.v2(by_size(EQUALS, lane), x, y),
                IntCond::Sgt | IntCond::Slt => self.v2(greater, x, y),
                _ => {
                    let extreme = self.v2(of(if cond == IntCond::Ule { VUMin } else { VUMax }, lane), x, y);
                    self.v2(by_size(EQUALS, lane), extreme, x)
                }
            }
        };
        (mask, inverted)
    }

    fn compare_float_lanes(&mut self, node: &Node) -> VReg {
        use FloatCond::*;
        let (cond, [x, y, _]) = (FloatCond::ALL[usize::from(node.detail())], node.args);
        let (x, y) = if matches!(cond, Gt | Ge | NotGt | NotGe) { (y, x) } else { (x, y) };
        let predicate = match cond {
            Eq | Ne => EQUAL,
            Lt | Gt | NotLt | NotGt => LESS,
            Le | Ge | NotLe | NotGe => LESS_OR_EQUAL,
            Ordered | Unordered => UNORDERED,
        };
        let negated = matches!(cond, Ne | NotLt | NotGt | NotLe | NotGe | Ordered);
        let (x, y) = (self.low(x), self.vector_source(y));
        self.float_mask(predicate + 4 * i32::from(negated), node.lane(), x, y)
    }

    pub(super) fn float_mask(&mut self, predicate: i32, lane: Type, x: VReg, y: impl Into<Source>) -> VReg {
        self.v2_imm(if lane == Type::F32 { Cmpps } else { Cmppd }, x, y, Operand::imm(predicate))
    }

    /// Sets the flags, and gives the condition that holds if the `vany` or `vall` `node` does.
    pub fn test_vector(&mut self, node: &Node) -> Cond {
        let mut x = self.low(node.args[0]);
        if node.op == VAll {
            x = self.with_splat(by_size(EQUALS, node.lane()), x, node.lane(), 0);
        }
        self.op(Ptest, 16).reg(x).reg(x).finish();
        if node.op == VAll { Cond::E } else { Cond::Ne }
    }
}

/// The condition by which the `vicmp` `node` is computed, and whether that is its negation.
fn plan(node: &Node) -> (IntCond, bool) {
    use IntCond::*;
    let cond = IntCond::ALL[usize::from(node.detail())];
    // Unsigned lanes are compared with their minimum or maximum, which 64 bits do not have.
    let inverted = match cond {
        Ule | Uge => node.lane() == Type::I64,
        Ult | Ugt => node.lane() != Type::I64,
        _ => matches!(cond, Ne | Sle | Sge),
    };
    (if inverted { cond.negated() } else { cond }, inverted)
}
