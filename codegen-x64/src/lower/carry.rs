//! Lowers chains of additions and subtractions that pass on a carry.
//!
//! A link whose results nothing uses before the next one is moved down to that, so that the carry stays in its
//! flag. Any other carry goes through a register.

use super::Lower;
use crate::encode::Cond;
use crate::opcodes::Op;
use cranelift_entity::EntityRef;
use davit_ir_core::{Opcode, Shape, Value};
use smallvec::{SmallVec, smallvec};

/// How many instructions back one chain reaches.
const REACH: usize = 64;

impl Lower<'_> {
    /// Lowers `add_carry` or `sub_borrow`, and leaves its second result in the carry flag.
    #[inline(never)]
    pub fn carrying(&mut self, inst: Value) {
        let (func, chain) = (self.func, self.chain(inst));
        // Getting an operand may change the flags, so all are got first.
        let links = chain.iter().rev().map(|&link| {
            let ([x, y, _], bytes) = (func[link].args, func.ty(link).bytes() as u8);
            (link, bytes, self.def(link), self.low(x), self.reg_mem_or_imm(y, bytes))
        });
        let links: SmallVec<[_; 4]> = links.collect();
        let first = func[links[0].0];
        if first.op.shape() == Shape::Carrying {
            let carry = self.reg(first.args[2]);
            self.op(Op::Bt, 4).operand(carry).imm(0).finish();
        }
        for (link, bytes, def, x, y) in links {
            let op = match func[link].op {
                Opcode::AddCarry => Op::Adc,
                Opcode::SubBorrow => Op::Sbb,
                Opcode::UAddOver => Op::AddFlags,
                _ => Op::Sub,
            };
            self.binary_into(op, bytes, def, x, y);
            self.keep_flag(link, Cond::B);
            self.info[link.index()].is_needed = false;
        }
    }

    /// `last`, and then each link before it that can join it.
    fn chain(&self, last: Value) -> SmallVec<[Value; 4]> {
        use Opcode::*;
        let (func, mut chain): (_, SmallVec<_>) = (self.func, smallvec![last]);
        let mut used = SmallVec::<[Value; 32]>::new();
        for &inst in self.earlier.iter().rev().take(REACH).filter(|&&inst| inst != last) {
            let (next, flag) = (&func[chain[chain.len() - 1]], Value::new(inst.index() + 1));
            if next.op.shape() != Shape::Carrying || func.operands(&func[inst]).len() > REACH {
                break;
            } else if next.args[2] != flag
                || !matches!(func[inst].op, UAddOver | USubOver | AddCarry | SubBorrow)
            {
                used.extend_from_slice(func.operands(&func[inst]));
            } else if func[flag].op != Proj || used.contains(&inst) || used.contains(&flag) {
                break;
            } else {
                chain.push(inst);
            }
        }
        chain
    }
}
