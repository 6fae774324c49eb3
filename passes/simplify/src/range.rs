//! The values that an integer can have, as one interval in unsigned order and one in signed order.

use davit_ir_core::{IntCond, Opcode, Type};

/// The outcomes of comparing two numbers, as a set.
const LESS: u8 = 1;
const EQUAL: u8 = 2;
const GREATER: u8 = 4;

/// The outcomes for which `cond` holds.
fn outcomes(cond: IntCond) -> u8 {
    use IntCond::*;
    match cond {
        Eq => EQUAL,
        Ne => LESS | GREATER,
        Slt | Ult => LESS,
        Sle | Ule => LESS | EQUAL,
        Sgt | Ugt => GREATER,
        Sge | Uge => GREATER | EQUAL,
    }
}

/// The answer to `asked` where only the outcomes `possible` are.
fn answer(possible: u8, asked: IntCond) -> Option<bool> {
    if possible & !outcomes(asked) == 0 {
        Some(true)
    } else {
        (possible & outcomes(asked) == 0).then_some(false)
    }
}

/// What `x known y` says about `x asked y`. `is_natural` says whether operand 0 or 1 is not negative.
pub fn implied(known: IntCond, asked: IntCond, is_natural: impl FnOnce(usize) -> bool) -> Option<bool> {
    let is_ordering = |cond| !matches!(cond, IntCond::Eq | IntCond::Ne);
    let crosses = is_ordering(known) && is_ordering(asked) && known.is_signed() != asked.is_signed();
    // Neither is negative if the lesser in signed order is not, or the greater in unsigned order.
    let decisive = usize::from((outcomes(known) & LESS == 0) == known.is_signed());
    answer(outcomes(known), asked).filter(|_| !crosses || is_natural(decisive))
}

/// Both ends belong to it. It is empty only in code that never runs, where any answer will do.
#[derive(Clone, Copy)]
struct Interval {
    low: i128,
    high: i128,
}

impl Interval {
    fn of(ty: Type, signed: bool) -> Self {
        let low = if signed { -i128::from(ty.sign_bit()) } else { 0 };
        Self { low, high: low + i128::from(ty.mask()) }
    }

    fn meet(self, other: Self) -> Self {
        Self { low: self.low.max(other.low), high: self.high.min(other.high) }
    }
}

/// What is known of one integer.
#[derive(Clone, Copy)]
pub struct Range {
    ty: Type,
    /// Unsigned, then signed.
    views: [Interval; 2],
}

impl Range {
    /// The integers from 0 to `most`, read as unsigned.
    pub fn up_to(ty: Type, most: u64) -> Self {
        Self { ty, views: [Interval { low: 0, high: most.into() }, Interval::of(ty, true)] }.tightened()
    }

    pub fn constant(ty: Type, bits: u64) -> Self {
        Self { ty, views: [bits.into(), ty.signed(bits).into()].map(|n| Interval { low: n, high: n }) }
    }

    pub fn as_constant(self) -> Option<u64> {
        (self.views[0].low == self.views[0].high).then_some(self.most())
    }

    /// The greatest unsigned value.
    pub fn most(self) -> u64 {
        self.views[0].high as u64 & self.ty.mask()
    }

    pub fn is_natural(self) -> bool {
        self.views[1].low >= 0
    }

    /// The part of this range for which `cond` can hold against something in `other`.
    pub fn given(mut self, cond: IntCond, other: Self) -> Self {
        let possible = outcomes(cond);
        for (signed, (view, other)) in self.views.iter_mut().zip(other.views).enumerate() {
            let gap = i128::from(possible & EQUAL == 0);
            if cond == IntCond::Ne && other.low == other.high {
                view.low += i128::from(view.low == other.low);
                view.high -= i128::from(view.high == other.low);
            } else if cond == IntCond::Eq || cond.is_signed() == (signed == 1) {
                view.high = if possible & GREATER == 0 { view.high.min(other.high - gap) } else { view.high };
                view.low = if possible & LESS == 0 { view.low.max(other.low + gap) } else { view.low };
            }
        }
        self.tightened()
    }

    /// Whether `cond` holds between everything here and everything in `other`, or for no such pair.
    pub fn compare(self, cond: IntCond, other: Self) -> Option<bool> {
        let within = |signed: bool| {
            let (x, y) = (self.views[usize::from(signed)], other.views[usize::from(signed)]);
            let cases = [
                (x.low < y.high, LESS),
                (x.low <= y.high && y.low <= x.high, EQUAL),
                (x.high > y.low, GREATER),
            ];
            answer(cases.iter().map(|&(can, outcome)| if can { outcome } else { 0 }).sum(), cond)
        };
        within(cond.is_signed())
            .or_else(|| matches!(cond, IntCond::Eq | IntCond::Ne).then(|| within(true))?)
    }

    /// The plain operation that the checked `op` is, if it cannot overflow on this range and `other`.
    pub fn exact_operation(self, op: Opcode, other: Self) -> Option<Opcode> {
        use Opcode::*;
        let signed = matches!(op, SAddOver | SSubOver | SMulOver);
        let (plain, apply): (_, fn(i128, i128) -> i128) = match op {
            SAddOver | UAddOver => (Add, i128::saturating_add),
            SSubOver | USubOver => (Sub, i128::saturating_sub),
            SMulOver | UMulOver => (Mul, i128::saturating_mul),
            _ => return None,
        };
        let ([x, y], all) =
            ([self, other].map(|r| r.views[usize::from(signed)]), Interval::of(self.ty, signed));
        let corners = [(x.low, y.low), (x.low, y.high), (x.high, y.low), (x.high, y.high)];
        corners.iter().all(|&(a, b)| (all.low..=all.high).contains(&apply(a, b))).then_some(plain)
    }

    /// Where either view rules out negative numbers, the two are the same.
    fn tightened(mut self) -> Self {
        let [unsigned, signed] = self.views;
        if signed.low >= 0 || unsigned.high < self.ty.sign_bit().into() {
            self.views = [unsigned.meet(signed); 2];
        }
        self
    }
}
