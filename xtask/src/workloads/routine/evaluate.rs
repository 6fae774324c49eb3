//! What a routine means: its memory, its handlers, and an evaluator that judges both compilers.

use std::ops::Range;

use fastrand::Rng;

use super::{Binary, Op, Operand, Routine};

/// The words that hold integers.
pub(super) const NUMBER_WORDS: Range<usize> = 0..32;
pub(super) const FLAG_WORD: usize = 32;
const POLLS_WORD: usize = 33;
/// The words that hold the objects of a circular list. Each is a reference and then an integer.
pub(super) const LIST_WORDS: Range<usize> = 34..96;

/// The words that a routine works on.
pub struct Memory(Box<[u64]>);

impl Memory {
    /// Memory whose integers are far from overflowing, and whose poll flag is down.
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut words: Box<[u64]> = (0..LIST_WORDS.end).map(|_| rng.u64(..1 << 40)).collect();
        (words[FLAG_WORD], words[POLLS_WORD]) = (0, 0);
        for object in LIST_WORDS.step_by(2) {
            let next = if object + 2 == LIST_WORDS.end { LIST_WORDS.start } else { object + 2 };
            words[object] = words.as_ptr() as u64 + 8 * next as u64;
        }
        Self(words)
    }

    /// Raises the poll flag, and makes one of the integers as large as can be.
    pub fn provoke(&mut self, seed: u64) {
        self.0[FLAG_WORD] = 1;
        self.0[Rng::with_seed(seed).usize(NUMBER_WORDS)] = i64::MAX as u64;
    }

    /// What a routine is given.
    pub fn pointer(&mut self) -> *mut u64 {
        self.0.as_mut_ptr()
    }

    /// The words that can change.
    pub fn contents(&self) -> &[u64] {
        &self.0[..LIST_WORDS.start]
    }
}

/// What a poll calls when its flag is raised.
///
/// # Safety
///
/// `memory` must be the [pointer](Memory::pointer) of a memory that nothing else is using.
pub unsafe extern "C" fn count_poll(memory: *mut u64) {
    // SAFETY: every memory has this word.
    unsafe { *memory.add(POLLS_WORD) += 1 }
}

/// What a routine returns when it exits at `position` with these registers.
pub fn exit_result(position: u32, registers: impl Iterator<Item = u64>) -> u64 {
    registers.fold(position.into(), |sum: u64, register| sum.wrapping_mul(31) ^ register)
}

impl Routine {
    /// Runs the routine.
    pub fn evaluate(&self, input: u64, Memory(words): &mut Memory) -> u64 {
        let mut labels = vec![0; self.labels];
        for (position, op) in self.ops.iter().enumerate() {
            if let Op::Label(label) = *op {
                labels[label] = position;
            }
        }
        let mut registers = vec![0; self.registers];
        let mut next = 0;
        loop {
            let position = next;
            next += 1;
            let read = |operand| match operand {
                Operand::Register(register) => registers[register],
                Operand::Constant(constant) => constant as u64,
                Operand::Input => input,
            };
            let exit = || exit_result(position as u32, registers.iter().copied());
            match self.ops[position] {
                Op::Move(to, from) => registers[to] = read(from),
                Op::Update(to, op, with) => registers[to] = op.apply(registers[to], read(with)),
                Op::Load(to, word) => registers[to] = words[word],
                Op::Store(word, from) => words[word] = registers[from],
                Op::Field(to, object, word) => {
                    registers[to] = words[(registers[object] as usize - words.as_ptr() as usize) / 8 + word];
                }
                Op::Jump(label) => next = labels[label],
                Op::JumpIfAny(tested, bits, label) if registers[tested] & bits as u64 != 0 => {
                    next = labels[label];
                }
                Op::JumpIfZero(tested, label) if registers[tested] == 0 => next = labels[label],
                Op::GuardDiffers(tested) if registers[tested] == input => return exit(),
                Op::Label(_) | Op::JumpIfAny(..) | Op::JumpIfZero(..) | Op::GuardDiffers(_) => {}
                Op::CheckedAdd(to, amount) => match (registers[to] as i64).checked_add(amount) {
                    Some(sum) => registers[to] = sum as u64,
                    None => return exit(),
                },
                Op::Poll => words[POLLS_WORD] += words[FLAG_WORD],
                Op::Return(from) => return registers[from],
            }
        }
    }

    /// The input that fails the first comparing guard from `position` on, in a routine without labels.
    pub fn failing_input(&self, position: usize, memory: &mut Memory) -> Option<u64> {
        let (position, tested) =
            self.ops.iter().enumerate().skip(position).find_map(|(at, op)| match *op {
                Op::GuardDiffers(tested) => Some((at, tested)),
                _ => None,
            })?;
        let ops = [&self.ops[..position], &[Op::Return(tested)]].concat();
        Some(Self { ops, ..*self }.evaluate(u64::MAX, memory))
    }
}

impl Binary {
    fn apply(self, x: u64, y: u64) -> u64 {
        match self {
            Self::Add => x.wrapping_add(y),
            Self::Sub => x.wrapping_sub(y),
            Self::Mul => x.wrapping_mul(y),
            Self::And => x & y,
            Self::Xor => x ^ y,
            Self::Rotate => x.rotate_left(y as u32),
        }
    }
}
