//! What holds for the bits of a value on every path, seen through phis.
//!
//! A phi can take only the values that flow into it from outside the phis that it is connected to, so a
//! property of all those holds for it too. The search is made on demand and gives up after a few steps.

use davit_ir_core::*;
use davit_ir_ssa::fold::possible_bits;

const MOST_PHIS: usize = 8;
const MOST_OPERANDS: usize = 16;

/// Whether `accept` holds for everything that `value` can be a copy of.
pub fn all_sources(func: &Function, value: Value, mut accept: impl FnMut(Value) -> bool) -> bool {
    if func[value].op != Opcode::Phi {
        return accept(value);
    }
    let (mut phis, mut found, mut done) = ([value; MOST_PHIS], 1, 0);
    while done < found {
        let operands = func.operands(&func[phis[done]]);
        done += 1;
        if operands.len() > MOST_OPERANDS {
            return false;
        }
        for &operand in operands {
            let operand = if func[operand].op == Opcode::Alias { func[operand].args[0] } else { operand };
            if func[operand].op != Opcode::Phi {
                if !accept(operand) {
                    return false;
                }
            } else if !phis[..found].contains(&operand) {
                let Some(free) = phis.get_mut(found) else { return false };
                (*free, found) = (operand, found + 1);
            }
        }
    }
    true
}

/// A mask outside which `value` has only zeros.
pub fn possible(func: &Function, value: Value) -> u64 {
    let (all, mut bits) = (func.ty(value).mask(), 0);
    let is_complete = all_sources(func, value, |source| {
        bits |= possible_bits(func, source);
        bits != all
    });
    if is_complete { bits } else { all }
}

/// Whether `value` is the sign extension of its low bits of type `narrow`.
pub fn fits_signed(func: &Function, value: Value, narrow: Type) -> bool {
    all_sources(func, value, |source| match &func[source] {
        node if node.op == Opcode::SExt => func.ty(node.args[0]) <= narrow,
        node if node.op == Opcode::Load && node.access().has(MemFlags::SIGNED) => {
            node.access().bytes() <= narrow.bytes()
        }
        node => match node.as_const() {
            Some(bits) => narrow.signed(bits) == node.ty.signed(bits),
            None => possible_bits(func, source) < narrow.sign_bit(),
        },
    })
}

/// The answer of the `has_tag` `test` for a word whose bits under `known` are `bits`.
pub fn tag_answer(func: &Function, test: &Node, known: u64, bits: u64) -> Option<bool> {
    let (mask, tag) = (func.constant(test.args[1])?, func.constant(test.args[2])?);
    if (bits ^ tag) & known & mask != 0 { Some(false) } else { (mask & !known == 0).then_some(true) }
}

/// The answer of the `has_tag` `test`, if its operand is always a box or constant that gives the same one.
pub fn tag_of_sources(func: &Function, test: &Node) -> Option<bool> {
    let answer_for = |node: &Node| match node.op {
        Opcode::Box => {
            let payload = func.ty(node.args[0]).mask() << func.constant(node.args[1])?;
            tag_answer(func, test, !payload, func.constant(node.args[2])?)
        }
        _ => tag_answer(func, test, u64::MAX, node.as_const()?),
    };
    let mut common = None;
    let agree = all_sources(func, test.args[0], |source| {
        answer_for(&func[source]).is_some_and(|answer| *common.get_or_insert(answer) == answer)
    });
    common.filter(|_| agree)
}
