//! The routines that the benchmarks build.

use std::ops::Range;

use fastrand::Rng;

use super::Binary::{Add, Mul, Rotate, Sub, Xor};
use super::Operand::{self, Constant, Input};
use super::evaluate::{LIST_WORDS, NUMBER_WORDS};
use super::{Op, Register, Routine};

/// A family of routines, each of some size N.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Kind {
    /// N instructions: arithmetic, loads, stores and forward branches
    Mixed,
    /// N guards over 20 live values
    Guards,
    /// N blocks that jump to each other at random
    Irreducible,
    /// A loop of N trips that walks 8 lists
    Walk,
    /// The same with a poll in the loop
    PolledWalk,
}

impl Kind {
    /// The routine of this size. Each seed gives a different one.
    pub fn generate(self, size: u32, seed: u64) -> Routine {
        let mut writer = Writer { routine: Routine::default(), rng: Rng::with_seed(seed) };
        let size = size as usize;
        match self {
            Self::Mixed => writer.mixed(size),
            Self::Guards => writer.guards(size),
            Self::Irreducible => writer.irreducible(size),
            Self::Walk => writer.walk(size, false),
            Self::PolledWalk => writer.walk(size, true),
        }
        writer.routine
    }
}

struct Writer {
    routine: Routine,
    rng: Rng,
}

impl Writer {
    /// Three loads come first, and three operations and the return last. Constants and labels count
    /// as no instruction, and a test with its branch as two.
    fn mixed(&mut self, instructions: usize) {
        let values = self.registers(4);
        self.emit(Op::Move(0, Input));
        self.load(1..4);
        let mut left = instructions.saturating_sub(7);
        while left > 0 {
            left -= match self.rng.u8(..12) {
                0 if left >= 6 => {
                    let (skip, tested, bit) = (self.label(), self.any(&values), self.rng.u32(..31));
                    self.emit(Op::JumpIfAny(tested, 1 << bit, skip));
                    self.step(&values);
                    self.step(&values);
                    self.emit(Op::Label(skip));
                    6
                }
                1 | 2 if left >= 2 => {
                    let (value, written, read) =
                        (self.any(&values), self.any(&NUMBER_WORDS), self.any(&NUMBER_WORDS));
                    self.emit(Op::Store(written, value));
                    self.emit(Op::Load(value, read));
                    2
                }
                _ if left >= 2 => {
                    self.step(&values);
                    2
                }
                _ => {
                    self.emit(Op::Update(0, Mul, Operand::Register(1)));
                    1
                }
            };
        }
        self.finish(values);
    }

    /// Checked additions and comparisons in turn. Two different registers change between any two.
    fn guards(&mut self, count: usize) {
        let values = self.registers(20);
        self.load(values.clone());
        let mut added = 0;
        for index in 0..count {
            let mixed = self.other(&values, added);
            let source = self.other(&values, mixed);
            self.emit(Op::Update(mixed, Xor, Operand::Register(source)));
            added = self.other(&values, mixed);
            let amount = self.rng.i64(1..100);
            if index % 2 == 0 {
                self.emit(Op::CheckedAdd(added, amount));
            } else {
                self.emit(Op::GuardDiffers(mixed));
                self.emit(Op::Update(added, Add, Constant(amount)));
            }
        }
        self.finish(values);
    }

    /// A call runs `blocks` of the blocks.
    fn irreducible(&mut self, blocks: usize) {
        let (values, left) = (self.registers(8), self.registers(1).start);
        self.emit(Op::Move(left, Constant(blocks as i64)));
        self.load(values.clone());
        values.clone().for_each(|value| self.emit(Op::Update(value, Mul, Input)));
        self.routine.labels = blocks;
        let done = self.label();
        for block in 0..blocks {
            self.emit(Op::Label(block));
            let updated = self.step(&values);
            self.emit(Op::Update(left, Sub, Constant(1)));
            self.emit(Op::JumpIfZero(left, done));
            let (bit, target) = (self.rng.u32(..31), self.any(&(0..blocks)));
            self.emit(Op::JumpIfAny(updated, 1 << bit, target));
        }
        self.emit(Op::Jump(0));
        self.emit(Op::Label(done));
        self.finish(values);
    }

    /// Every load depends on the trip before, so that none can leave the loop for want of a poll.
    fn walk(&mut self, trips: usize, polls: bool) {
        let lists = self.registers(8);
        self.routine.references = lists.len();
        let [sum, left, item] = [(); 3].map(|()| self.registers(1).start);
        for (list, object) in lists.clone().zip(LIST_WORDS.step_by(6)) {
            self.emit(Op::Load(list, object));
        }
        self.emit(Op::Move(sum, Input));
        self.emit(Op::Move(left, Constant(trips as i64)));
        let top = self.label();
        self.emit(Op::Label(top));
        if polls {
            self.emit(Op::Poll);
        }
        for list in lists {
            self.emit(Op::Field(item, list, 1));
            self.emit(Op::Update(sum, Add, Operand::Register(item)));
            self.emit(Op::Field(list, list, 0));
        }
        self.emit(Op::Update(left, Sub, Constant(1)));
        self.emit(Op::JumpIfAny(left, -1, top));
        self.emit(Op::Return(sum));
    }

    /// Two instructions that update one of `values`, which is returned, from another.
    fn step(&mut self, values: &Range<Register>) -> Register {
        let target = self.any(values);
        let source = self.other(values, target);
        let first = [Add, Sub, Xor][self.rng.usize(..3)];
        self.emit(Op::Update(target, first, Operand::Register(source)));
        let (second, odd) = ([Add, Mul, Rotate][self.rng.usize(..3)], self.rng.i64(2..64) | 1);
        self.emit(Op::Update(target, second, Constant(odd)));
        target
    }

    fn load(&mut self, values: Range<Register>) {
        values.for_each(|value| self.emit(Op::Load(value, NUMBER_WORDS.start + value)));
    }

    /// Returns the sum of `values`.
    fn finish(&mut self, values: Range<Register>) {
        let sum = values.start;
        values.skip(1).for_each(|value| self.emit(Op::Update(sum, Add, Operand::Register(value))));
        self.emit(Op::Return(sum));
    }

    fn emit(&mut self, op: Op) {
        self.routine.ops.push(op);
    }

    fn registers(&mut self, count: usize) -> Range<Register> {
        self.routine.registers += count;
        self.routine.registers - count..self.routine.registers
    }

    fn label(&mut self) -> usize {
        self.routine.labels += 1;
        self.routine.labels - 1
    }

    fn any(&mut self, range: &Range<usize>) -> usize {
        self.rng.usize(range.clone())
    }

    fn other(&mut self, values: &Range<Register>, taken: Register) -> Register {
        let value = self.rng.usize(values.start..values.end - 1);
        value + usize::from(value >= taken)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::super::Memory;
    use super::*;

    #[test]
    fn a_mixed_routine_has_as_many_instructions_as_asked() {
        for (size, seed) in [(10, 0), (10, 1), (200, 0), (200, 1)] {
            let cost = |op: &Op| match op {
                Op::Move(..) | Op::Label(_) => 0,
                Op::JumpIfAny(..) => 2,
                _ => 1,
            };
            assert_eq!(Kind::Mixed.generate(size, seed).ops.iter().map(cost).sum::<u32>(), size);
        }
    }

    #[test]
    fn consecutive_snapshots_differ_in_two_values() {
        let (mut changed, mut guards) = (HashSet::from([0, 1]), 0);
        for op in Kind::Guards.generate(500, 0).ops {
            if matches!(op, Op::GuardDiffers(_) | Op::CheckedAdd(..)) {
                assert!(changed.drain().count() >= 2);
                guards += 1;
            }
            if let Op::Update(register, ..) | Op::CheckedAdd(register, _) = op {
                changed.insert(register);
            }
        }
        assert_eq!(guards, 500);
    }

    #[test]
    fn each_comparing_guard_can_fail() {
        let routine = Kind::Guards.generate(50, 0);
        let memory = &mut Memory::new(0);
        let inputs: Vec<_> =
            (0..routine.ops.len()).filter_map(|at| routine.failing_input(at, memory)).collect();
        let results: HashSet<_> =
            inputs.into_iter().chain([u64::MAX]).map(|input| routine.evaluate(input, memory)).collect();
        assert_eq!(results.len(), 25 + 1);
    }
}
