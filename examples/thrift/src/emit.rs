//! What the encoder and the decoder share: a checked cursor over the bytes, faults and loops.

use davit_jit_runtime::IntCond::{self, Eq, Ne, Slt, Ugt, Ult};
use davit_jit_runtime::Type::{I8, I16, I32, I64, Ptr, V128};
use davit_jit_runtime::{Builder, FuncId, Hint, Value, Variable};

use crate::error::{Flaw, fault, place};
use crate::{schema::BOOL, value::SIZE};

/// Builds a struct's function. That takes a value, a range of bytes, the levels that may still open and
/// the count of values that may still be allocated. It gives the address after the struct's bytes, or a fault.
pub struct Emitter<'a> {
    pub b: &'a mut Builder,
    pub at: Variable,
    pub end: Value,
    pub levels: Value,
    /// The struct and field at hand, which a fault names.
    pub place: i64,
}

impl<'a> Emitter<'a> {
    pub fn new(b: &'a mut Builder, index: usize) -> Self {
        let (at, one) = (b.variable(Ptr), b.iconst(I64, 1));
        b.set(at, b.param(1));
        let mut e =
            Self { at, end: b.param(2), levels: b.sub(b.param(3), one), place: place(index, None), b };
        e.fail_if(Eq, e.b.param(3), 0, Flaw::TooDeep);
        e
    }

    pub fn int(&mut self, n: impl Into<i64>) -> Value {
        self.b.iconst(I64, n.into())
    }

    pub fn times(&mut self, count: Value, size: impl Into<i64>) -> Value {
        let size = self.int(size);
        self.b.mul(count, size)
    }

    pub fn offset(&mut self, address: Value, bytes: impl Into<i64>) -> Value {
        let bytes = self.int(bytes);
        self.b.ptr_add(address, bytes)
    }

    pub fn is(&mut self, cond: IntCond, x: Value, n: impl Into<i64>) -> Value {
        let n = self.b.iconst(self.b.type_of(x), n.into());
        self.b.icmp(cond, x, n)
    }

    pub fn fail_if(&mut self, cond: IntCond, x: Value, n: impl Into<i64>, flaw: Flaw) {
        let failed = self.is(cond, x, n);
        self.return_if(failed, |e| e.fault(flaw));
    }

    pub fn fault(&mut self, flaw: Flaw) -> Value {
        self.b.pointer((fault(flaw) | self.place) as usize)
    }

    /// Returns `result` if it is a fault, with `place` added.
    pub fn check(&mut self, result: Value, place: i64) {
        let null = self.b.null(Ptr);
        let failed = self.b.icmp(Slt, result, null);
        self.return_if(failed, |e| e.offset(result, place));
    }

    pub fn return_if(&mut self, condition: Value, result: impl FnOnce(&mut Self) -> Value) {
        let [leave, stay] = [(); 2].map(|()| self.b.block());
        self.b.branch_hinted(condition, leave, stay, Hint::Unlikely);
        self.b.switch_to(leave);
        let result = result(self);
        self.b.ret(&[result]);
        self.b.switch_to(stay);
    }

    /// Fails unless so many `bytes` are left. Gives their start and end.
    pub fn need(&mut self, bytes: Value) -> (Value, Value) {
        let at = self.b.get(self.at);
        let after = self.b.ptr_add(at, bytes);
        let ended = self.b.icmp(Ugt, after, self.end);
        self.fail_if(Ne, ended, 0, Flaw::Truncated);
        (at, after)
    }

    /// Moves past so many `bytes`, and gives their address.
    pub fn take(&mut self, bytes: Value) -> Value {
        let (at, after) = self.need(bytes);
        self.b.set(self.at, after);
        at
    }

    pub fn take_fixed(&mut self, bytes: u8) -> Value {
        let bytes = self.int(bytes);
        self.take(bytes)
    }

    pub fn call_struct(&mut self, func: FuncId, value: Value) {
        let args = [value, self.b.get(self.at), self.end, self.levels, self.b.param(4)];
        let after = self.b.call(func, &args)[0];
        self.check(after, 0);
        self.b.set(self.at, after);
    }

    /// Runs `body` on each offset from `start` to before `end`, in steps of `step`.
    fn each(&mut self, [start, end]: [Value; 2], step: i32, body: impl FnOnce(&mut Self, Value)) {
        let (offset, next, done) = (self.b.variable(I64), self.b.block(), self.b.block());
        let go_on = |e: &mut Self, to: Value| {
            e.b.set(offset, to);
            let more = e.b.icmp(Ult, to, end);
            e.b.branch(more, next, done);
        };
        go_on(self, start);
        self.b.switch_to(next);
        let (current, step) = (self.b.get(offset), self.int(step));
        body(self, current);
        let following = self.b.add(current, step);
        go_on(self, following);
        self.b.switch_to(done);
    }

    /// Runs `body` on each part of a list or map, which has `count` rows of `types` from `first` on.
    pub fn each_part<T>(
        &mut self,
        types: &[T],
        first: Value,
        count: Value,
        body: impl Fn(&mut Self, &T, Value),
    ) {
        let width = types.len() as i32 * SIZE;
        let range = [self.int(0), self.times(count, width)];
        self.each(range, width, |e, offset| {
            let row = e.b.ptr_add(first, offset);
            for (ty, column) in types.iter().zip(0..) {
                let part = e.offset(row, column * SIZE);
                body(e, ty, part);
            }
        });
    }

    /// Loads a number of the type `(code, size)`, turned from the wire's form into ours, or back.
    pub fn load_turned(&mut self, (code, size): (u8, u8), address: Value, offset: i32) -> Value {
        let number = self.b.load([I8, I16, I32, I64][size.ilog2() as usize], address, offset);
        if code == BOOL {
            let bit = self.is(Ne, number, 0);
            return self.b.trunc(I8, bit);
        }
        if size == 1 { number } else { self.b.bswap(number) }
    }

    /// Copies `bytes` of such numbers, turning each. All but the last few go in blocks of four vectors.
    pub fn copy_turned(&mut self, (code, size): (u8, u8), to: Value, from: Value, bytes: Value) {
        let (zero, mask) = (self.int(0), self.int(if code == BOOL { 0 } else { -64 }));
        let blocks = self.b.and(bytes, mask);
        self.each([zero, blocks], 64, |e, offset| {
            let [to, from] = [to, from].map(|base| e.b.ptr_add(base, offset));
            for at in [0, 16, 32, 48] {
                let numbers = e.b.load(V128, from, at);
                let turned = e.b.vshuffle(numbers, numbers, std::array::from_fn(|i| i as u8 ^ (size - 1)));
                e.b.store(to, at, turned);
            }
        });
        self.each([blocks, bytes], size.into(), |e, offset| {
            let [to, from] = [to, from].map(|base| e.b.ptr_add(base, offset));
            let number = e.load_turned((code, size), from, 0);
            e.b.store(to, 0, number);
        });
    }
}
