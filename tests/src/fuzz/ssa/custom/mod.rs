//! Generates custom instructions with any mix of constraints, and says what each computes.
//!
//! The code makes a weighted sum of its inputs. It destroys each register as early as its constraints let it, and
//! reads each input as late, so that any overlap which they forbid changes the sum.

#![allow(clippy::useless_conversion, reason = "`dynasm!` converts each register number")]

mod saved;

use crate::fuzz::Choices;
use davit_ir_core::Signature;
use davit_ir_core::Type::{self, *};
use davit_ir_lir::{PReg, RegSet};
use davit_jit_runtime::codegen::custom::{Def, Emission, Found, Instruction, Temp, Use, dynasmrt};
use davit_jit_runtime::codegen::encode::Cond;
use davit_jit_runtime::registers::{FLOAT, RAX, RCX, RDX, xmm};
use dynasmrt::{DynasmApi, dynasm};
pub use saved::Saved;

/// With more pinned registers than this, too few may be left for the operands.
pub const MOST_PINNED: usize = 3;
/// No convention pins these.
const FIXABLE: [PReg; 6] = [RAX, RCX, RDX, xmm(0), xmm(1), xmm(9)];
const WISHES: [Use; 5] =
    [Use::REGISTER, Use::ANYWHERE, Use::REGISTER_OR_CONSTANT, Use::STORABLE, Use::KEEP_ALIVE];

#[derive(Clone, Debug)]
pub struct Custom {
    pub name: String,
    inputs: Vec<Input>,
    /// Besides two general ones, for the sum and for each term.
    temp: Option<Temp>,
    outputs: Vec<(Type, Def)>,
    clobbers: RegSet,
    commutes: bool,
    /// 1 if it is pure, and 2 if it is also emitted at its uses.
    purity: usize,
}

#[derive(Clone, Copy, Debug)]
struct Input {
    ty: Type,
    wish: Use,
    is_at_start: bool,
    weight: i32,
}

pub fn generate(c: &Choices, name: String) -> Custom {
    let mut free = RegSet::of(&FIXABLE);
    let take = |free: &mut RegSet, ty: Type| {
        let reg = c.any(free.iter().filter(|&reg| FLOAT.contains(reg) == ty.is_float_or_vector()));
        reg.inspect(|&reg| *free -= reg)
    };
    let any_type = || c.pick(&[I64, I32, I8, F64, F32, V128]);
    let temp = match c.below(6) {
        1 => Some(c.pick(&[Temp::General, Temp::Float])),
        2 => take(&mut free, any_type()).map(Temp::Fixed),
        3 => Some(Temp::CopyOf(0)),
        _ => None,
    };
    let (mut inputs, mut outputs, mut released) = (Vec::new(), Vec::new(), RegSet::EMPTY);
    for index in 0..=c.below(3) {
        let (ty, is_reused) = (any_type(), outputs.is_empty() && c.one_in(4));
        let fixed = c.one_in(4).then(|| take(&mut free, ty)).flatten();
        let (wish, is_at_start) = (fixed.map_or(c.pick(&WISHES), Use::fixed), c.one_in(2));
        outputs.extend(is_reused.then_some((ty, Def::Reuse(index))));
        released |= fixed.filter(|_| is_at_start && !is_reused).map_or(RegSet::EMPTY, RegSet::from);
        inputs.push(Input {
            ty,
            wish,
            is_at_start,
            weight: if wish == Use::KEEP_ALIVE { 0 } else { [3, 1001, 77_777][index] },
        });
    }
    free |= released;
    for _ in outputs.len()..c.below(3) {
        let (ty, way) = (any_type(), c.below(6));
        let fixed = [way == 1 || way == 2, way == 2]
            .map(|is_wanted| is_wanted.then(|| take(&mut free, if way == 1 { ty } else { I64 })).flatten());
        outputs.push(match (way, fixed) {
            (1, [Some(reg), _]) => (ty, Def::Fixed(reg)),
            (2, [Some(low), Some(high)]) => (c.pick(&[I64, V128]), Def::Pair(low, high)),
            (3, _) => (c.pick(&[I32, I64, I8]), Def::Condition(Cond::B)),
            (4, _) => (inputs[0].ty, Def::Rename(0)),
            _ => (ty, Def::Free),
        });
    }
    let clobbers =
        [I64, F64].into_iter().filter(|_| c.one_in(3)).filter_map(|ty| take(&mut free, ty)).collect();
    let names_first =
        temp == Some(Temp::CopyOf(0)) || outputs.iter().any(|output| output.1 == Def::Rename(0));
    let commutes =
        matches!(inputs[..], [a, b, ..] if a.ty == b.ty && a.weight != 0 && b.weight != 0) && !names_first;
    if commutes {
        inputs[1].weight = inputs[0].weight;
    }
    Custom {
        name,
        purity: c.below(if outputs.len() == 1 { 3 } else { 2 }),
        inputs,
        temp,
        outputs,
        clobbers,
        commutes,
    }
}

impl Custom {
    pub fn signature(&self) -> Signature {
        Signature::new(self.inputs.iter().map(|input| input.ty), self.outputs.iter().map(|output| output.0))
    }

    /// The words of its results, for those of its arguments.
    pub fn results(&self, args: &[u64]) -> Vec<u64> {
        let (mut words, mut sum) = (args.iter(), 0u64);
        for (index, input) in self.inputs.iter().enumerate() {
            let weight = input.weight + i32::from(index == 0 && self.temp == Some(Temp::CopyOf(0)));
            for (half, word) in (0..).zip(words.by_ref().take(Type::words(&[input.ty]).count())) {
                sum = sum.wrapping_add(word.wrapping_mul((weight << half) as u64));
            }
        }
        let result = |(index, &(ty, def)): (u64, &(Type, Def))| {
            let (low, high) = (sum.wrapping_add(2 * index), sum.wrapping_add(2 * index + 1));
            let words = match def {
                Def::Rename(_) => [args[0], args.get(1).copied().unwrap_or(0)],
                Def::Condition(_) => [sum >> 1 & 1, 0],
                Def::Pair(..) if ty == I64 => [low & I32.mask() | high << 32, 0],
                _ => [low & ty.mask(), high],
            };
            words.into_iter().take(Type::words(&[ty]).count())
        };
        (0..).zip(&self.outputs).flat_map(result).collect()
    }

    pub fn instruction(&self) -> Instruction {
        let own = self.clone();
        let inputs = self
            .inputs
            .iter()
            .map(|input| if input.is_at_start { input.wish.at_start() } else { input.wish });
        let instruction = Instruction::new(move |code| own.emit(code))
            .inputs(inputs)
            .temps([Temp::General; 2].into_iter().chain(self.temp))
            .outputs(self.outputs.iter().map(|output| output.1))
            .clobbers(self.clobbers);
        let instruction = if self.commutes { instruction.commutative() } else { instruction };
        [std::convert::identity, Instruction::pure, Instruction::at_uses][self.purity](instruction)
    }

    fn emit(&self, code: &mut Emission) {
        let sum = code.temp(0);
        dynasm!(code; .arch x64; xor Rd(sum), Rd(sum));
        if let Some(temp) = self.temp {
            let (number, first) = (code.temp(2), self.inputs[0].ty);
            let is_float = match temp {
                Temp::Fixed(reg) => FLOAT.contains(reg),
                Temp::CopyOf(_) => {
                    add(code, Found::Register(number), first, 1);
                    first.is_float_or_vector()
                }
                _ => temp == Temp::Float,
            };
            write(code, register(number, is_float), -1);
        }
        let add_inputs = |code: &mut Emission, early: bool| {
            for (index, input) in self.inputs.iter().enumerate().filter(|(_, input)| input.weight != 0) {
                if early
                    == (input.is_at_start || self.outputs.iter().any(|output| output.1 == Def::Reuse(index)))
                {
                    add(code, code.find(index), input.ty, input.weight);
                }
            }
        };
        let mut written = Vec::new();
        for (index, &(ty, def)) in self.outputs.iter().enumerate() {
            match def {
                Def::Rename(_) | Def::Condition(_) => {}
                Def::Pair(low, high) => written.extend([(low, 2 * index), (high, 2 * index + 1)]),
                _ => written.push((register(code.output(index), ty.is_float_or_vector()), 2 * index)),
            }
        }
        add_inputs(code, true);
        written.iter().map(|entry| entry.0).chain(self.clobbers.iter()).for_each(|reg| write(code, reg, -1));
        add_inputs(code, false);
        written.into_iter().for_each(|(reg, more)| write(code, reg, more as i32));
        dynasm!(code; .arch x64; bt Rq(sum), 1);
    }
}

fn register(number: u8, is_float: bool) -> PReg {
    if is_float { xmm(number) } else { PReg(number) }
}

/// Adds `weight` times the `ty` at `place` to the sum. The upper half of a vector counts twice.
fn add(code: &mut Emission, place: Found, ty: Type, weight: i32) {
    let (sum, term) = (code.temp(0), code.temp(1));
    for half in 0..Type::words(&[ty]).count() as i32 {
        match place {
            Found::Constant(bits) => {
                dynasm!(code; .arch x64; mov Rq(term), QWORD (bits >> (64 * half)) as i64)
            }
            Found::Stack(offset) => dynasm!(code; .arch x64; mov Rq(term), [rsp + offset + 8 * half]),
            Found::Register(n) if ty.is_float_or_vector() => {
                dynasm!(code; .arch x64; pextrq Rq(term), Rx(n), half as i8)
            }
            Found::Register(n) => dynasm!(code; .arch x64; mov Rq(term), Rq(n)),
        }
        // An `i32` in a register is promised a zero upper half.
        if ty.bits() < 64 && !(ty == I32 && matches!(place, Found::Register(_))) {
            dynasm!(code; .arch x64; shl Rq(term), 64 - ty.bits() as i8; shr Rq(term), 64 - ty.bits() as i8);
        }
        dynasm!(code; .arch x64; imul Rq(term), Rq(term), weight << half; add Rq(sum), Rq(term));
    }
}

/// Puts the sum plus `more` in `reg`, and one more than that in the upper half of a vector.
fn write(code: &mut Emission, reg: PReg, more: i32) {
    let (sum, term, n) = (code.temp(0), code.temp(1), reg.0 % 16);
    dynasm!(code; .arch x64; mov Rq(term), Rq(sum); add Rq(term), more);
    if FLOAT.contains(reg) {
        dynasm!(code; .arch x64; movq Rx(n), Rq(term); inc Rq(term); pinsrq Rx(n), Rq(term), 1);
    } else {
        dynasm!(code; .arch x64; mov Rq(n), Rq(term));
    }
}
