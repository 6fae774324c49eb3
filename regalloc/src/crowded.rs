//! Rescues instructions that need so many registers that the walk's greedy choices leave none.
//!
//! Such an instruction's operands are assigned here with no regard to where values are, and marked as
//! fixed; those that can be read from memory are marked as merely kept. The walk then starts over, and
//! the roles are restored at the end. So the usual path pays nothing for being complete.
//!
//! The assignment is found if one exists: an operand that needs its register at both moments takes one
//! from each whichever it gets, so only their order matters, and the most restricted go first.

use crate::AllocError;
use davit_ir_lir::*;

const ROLE: RegFlags = RegFlags::KILL.union(RegFlags::DEAD).complement();

/// The operands whose roles have been changed, with their own.
#[derive(Default)]
pub struct Crowded(Vec<(usize, RegFlags)>);

/// What an operand asks of its register. The order is that in which they are served.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    /// Both moments, and no clobber.
    Lasting,
    /// Both moments: a tied pair.
    Both,
    First,
    Second,
}

impl Crowded {
    /// Undoes a walk over `func` that failed at `insts`, and fixes their operands.
    pub fn relieve(
        &mut self,
        machine: &Machine,
        func: &mut Function,
        insts: &[Inst],
    ) -> Result<(), AllocError> {
        for operand in func.operands.iter_mut().filter(|operand| operand.vreg().is_some()) {
            operand.flags &= ROLE;
            if !operand.has(RegFlags::FIXED) {
                operand.set_place(Place::Unassigned);
            }
        }
        let bank = |_, _, class: RegClass| Some((machine.allocatable[class as usize], RegSet::EMPTY));
        insts.iter().try_for_each(|&inst| self.fix(func, inst, bank).ok_or(AllocError::Operands(inst)))
    }

    /// Gives the operands their own roles back.
    pub fn restore(self, func: &mut Function) {
        for (index, flags) in self.0.into_iter().rev() {
            func.operands[index].flags = (func.operands[index].flags - ROLE) | flags;
        }
    }

    /// Fixes each operand of `inst` for whose index, value and class `choices` gives the registers that
    /// are allowed, and those that are liked.
    pub fn fix(
        &mut self,
        func: &mut Function,
        inst: Inst,
        choices: impl Fn(usize, VReg, RegClass) -> Option<(RegSet, RegSet)>,
    ) -> Option<()> {
        let (data, operands) = (func.insts[inst], &mut func.operands);
        let virtuals: Vec<_> = data.operands().filter(|&i| operands[i].vreg().is_some()).collect();
        let with = |flags, def| -> Vec<_> {
            let wanted = |&i: &usize| operands[i].has(flags) && operands[i].has(RegFlags::DEF) == def;
            virtuals.iter().copied().filter(wanted).collect()
        };
        let ties: Vec<_> = with(RegFlags::TIED, true).into_iter().zip(with(RegFlags::TIED, false)).collect();
        let sets = operands[data.operands()].iter().filter(|operand| operand.kind == OperandKind::Clobbers);
        let clobbers = sets.fold(RegSet::EMPTY, |all, set| all | RegSet(set.payload));

        let mut requests = Vec::new();
        for &index in &virtuals {
            let operand = operands[index];
            let (vreg, is_free) = (operand.vreg()?, !operand.has(RegFlags::FIXED));
            let choice = choices(index, vreg, func.vregs[vreg].class);
            let Some((bank, liked)) = choice.or((!is_free).then_some(Default::default())) else { continue };
            self.0.push((index, operand.flags));
            let wide_enough = func.vregs[vreg].bytes >= data.size;
            let need = match operand.has(RegFlags::DEF) {
                false if operand.has(RegFlags::TIED) => continue,
                false if operand.has(RegFlags::KEEP) || operand.has(RegFlags::ANY) && wide_enough => {
                    operands[index].flags = (operand.flags - RegFlags::ANY) | RegFlags::KEEP;
                    continue;
                }
                _ if operand.has(RegFlags::EARLY | RegFlags::LATE) => Need::Lasting,
                true if operand.has(RegFlags::TIED) => Need::Both,
                true => Need::Second,
                false => Need::First,
            };
            requests.push((is_free, need, index, bank, liked));
        }
        requests.sort_unstable_by_key(|&(is_free, need, index, bank, _)| (is_free, bank.len(), need, index));

        let (mut first, mut second, mut readable) = (RegSet::EMPTY, RegSet::EMPTY, Vec::new());
        for (free, need, index, bank, liked) in requests {
            let (operand, vreg) = (operands[index], operands[index].vreg()?);
            let taken = match need {
                Need::Lasting => first | second | clobbers,
                Need::Both => first | second,
                Need::First => first,
                Need::Second => second,
            };
            let shared = readable
                .iter()
                .find(|&&(held, until, reg)| held == vreg && until <= need && bank.contains(reg));
            let best = (liked - taken).or_else(bank - taken).first();
            let reg = if free { shared.map(|entry| entry.2).or(best)? } else { operand.reg() };
            first |= if need == Need::Second { RegSet::EMPTY } else { reg.into() };
            second |= if need == Need::First { RegSet::EMPTY } else { reg.into() };
            let source = ties.iter().find(|tie| tie.0 == index).map(|tie| tie.1);
            match source {
                Some(source) if need == Need::Both => readable.push((operands[source].vreg()?, need, reg)),
                _ => readable.push((vreg, need, reg)),
            }
            for index in source.into_iter().chain([index]) {
                // An early tied definition is apart from the other uses already.
                let untied = if source.is_some() { RegFlags::TIED | RegFlags::EARLY } else { RegFlags::ANY };
                let flags = operands[index].flags - untied;
                operands[index] = operands[index].in_role(Role { flags, ..Role::USE }.fixed(reg));
            }
        }
        Some(())
    }
}
