//! What a custom instruction can ask for its inputs, temporaries and outputs, and which requests contradict.

use super::Instruction;
use crate::encode::Cond;
use crate::registers::{FLOAT, SCRATCH};
use davit_ir_core::{Signature, Type};
use davit_ir_lir::{PReg, RegSet};

/// Where an input must be. It stays there throughout the instruction, unless it is [used at the start](Use::at_start).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Use {
    pub(crate) wish: Wish,
    pub(crate) is_at_start: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wish {
    Register,
    Anywhere,
    Fixed(PReg),
    RegisterOrConstant,
    Storable,
    KeepAlive,
}

impl Use {
    /// In a register of its class.
    pub const REGISTER: Self = Self::new(Wish::Register);
    /// In a register, on the stack, or a constant.
    pub const ANYWHERE: Self = Self::new(Wish::Anywhere);
    /// In a register, or any constant.
    pub const REGISTER_OR_CONSTANT: Self = Self::new(Wish::RegisterOrConstant);
    /// In a register, or a constant that one `mov` can store: 32 bits, extended with their sign.
    pub const STORABLE: Self = Self::new(Wish::Storable);
    /// Not read, but kept alive. For a pointer into an object, that is its reference.
    pub const KEEP_ALIVE: Self = Self::new(Wish::KeepAlive);

    /// In the register `reg`.
    pub const fn fixed(reg: PReg) -> Self {
        Self::new(Wish::Fixed(reg))
    }

    /// This use, if it is read before any output or clobber is written, so that one of those may take its register.
    pub const fn at_start(self) -> Self {
        Self { is_at_start: true, ..self }
    }

    const fn new(wish: Wish) -> Self {
        Self { wish, is_at_start: false }
    }
}

/// A register for an instruction's own use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Temp {
    /// Any general register.
    General,
    /// Any XMM register.
    Float,
    /// This register.
    Fixed(PReg),
    /// One that starts out with the input of this number.
    CopyOf(usize),
}

/// Where an instruction leaves a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Def {
    /// In any register of its class.
    Free,
    /// In this register.
    Fixed(PReg),
    /// In the register that holds the input of this number, which is copied first if it is needed later.
    Reuse(usize),
    /// Where the convention that the instruction [calls](Instruction::calls) returns it.
    CallResult,
    /// In two general registers, the low half first: an `i64` as 32 bits each, or a `v128` as 64.
    Pair(PReg, PReg),
    /// Nowhere: it is the input of this number under another name, which no pass sees through.
    Rename(usize),
    /// In the flags: an integer that is 1 if the condition holds at the end, and else 0.
    Condition(Cond),
}

impl Instruction {
    /// Checks the constraints against the import's `signature`, the `allocatable` registers, and the registers
    /// that are `destroyed`. `outputs` are ours, with the results of calls fixed.
    pub(crate) fn check(
        &self,
        signature: &Signature,
        outputs: &[Def],
        allocatable: RegSet,
        destroyed: RegSet,
    ) -> Result<(), &'static str> {
        let need = |holds: bool, rule| if holds { Ok(()) } else { Err(rule) };
        let Signature { params, results, .. } = signature;
        need(
            (self.inputs.len(), self.outputs.len()) == (params.len(), results.len()),
            "a custom instruction needs one constraint for each argument and result",
        )?;
        need(
            params.len() + results.len() + self.temps.len() <= 1024,
            "a custom instruction has over 1024 inputs, outputs and temporaries",
        )?;
        need(
            !self.commutes || params.len() >= 2 && params[0] == params[1],
            "a commutative instruction needs two first inputs of one type",
        )?;
        need(
            !self.is_at_uses || results.len() == 1 && self.calls.is_none(),
            "an instruction that is emitted at its uses needs one result, and cannot call",
        )?;
        need(
            (self.clobbers - allocatable - SCRATCH).is_empty(),
            "a custom instruction cannot clobber rsp, a pinned register or the frame pointer",
        )?;
        // The registers that are taken when the inputs are read, and when the outputs are written.
        let (mut early, mut late) = (RegSet::EMPTY, RegSet::EMPTY);
        let take = |taken: &mut RegSet, reg: PReg, ty: Option<Type>| {
            need(
                usize::from(reg.0) < PReg::COUNT && allocatable.contains(reg),
                "an operand cannot be fixed to rsp, xmm15, a pinned register or the frame pointer",
            )?;
            need(
                ty.is_none_or(|ty| ty.is_float_or_vector() == FLOAT.contains(reg)),
                "an operand is fixed to a register of the wrong class",
            )?;
            need(
                std::mem::replace(taken, *taken | reg) != *taken,
                "two operands are fixed to one register at once; an input is there throughout, unless it is `at_start`",
            )
        };
        for (index, (input, &ty)) in self.inputs.iter().zip(params).enumerate() {
            let reuses = outputs.iter().filter(|&&output| output == Def::Reuse(index)).count();
            need(reuses <= 1, "two outputs reuse one input")?;
            if let Wish::Fixed(reg) = input.wish {
                take(&mut early, reg, Some(ty))?;
                if reuses == 1 || !input.is_at_start {
                    need(
                        reuses == 1 || !destroyed.contains(reg),
                        "an input in a clobbered register must be `at_start`",
                    )?;
                    take(&mut late, reg, Some(ty))?;
                }
            }
        }
        for &temp in &self.temps {
            match temp {
                Temp::Fixed(reg) => take(&mut early, reg, None).and_then(|()| take(&mut late, reg, None))?,
                Temp::CopyOf(input) => {
                    need(input < params.len(), "a temporary copies an input that does not exist")?
                }
                Temp::General | Temp::Float => {}
            }
        }
        outputs.iter().zip(results).try_for_each(|(&output, &ty)| match output {
            Def::Free => Ok(()),
            Def::Fixed(reg) => take(&mut late, reg, Some(ty)),
            Def::CallResult => Err("the result of a call needs a convention that returns it in a register"),
            Def::Reuse(input) | Def::Rename(input) => need(
                params.get(input).is_some_and(|from| {
                    from.is_float_or_vector() == ty.is_float_or_vector()
                        && (output == Def::Reuse(input) || from.bytes() == ty.bytes())
                }),
                "an output can reuse only an input of its class, and rename only one of its size too",
            ),
            Def::Pair(low, high) => {
                need(matches!(ty, Type::I64 | Type::V128), "only an i64 or a v128 can come in a pair")?;
                [low, high].into_iter().try_for_each(|reg| take(&mut late, reg, Some(Type::I64)))
            }
            Def::Condition(_) => need(ty.is_int(), "a condition is an integer"),
        })
    }
}
