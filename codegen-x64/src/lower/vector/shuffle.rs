//! Finds the cheapest instruction for a shuffle, by comparing its indices with what each candidate would do.
//!
//! What no single instruction does takes a `pshufb` of each source that it reads, and a `por`.

use super::Lower;
use crate::opcodes::Op::{self, *};
use davit_ir_core::Type::*;
use davit_ir_core::{Node, Opcode, Value};
use davit_ir_lir::{Operand, Role, VReg};

/// For each byte of the result: its index in the first source, or from 16 on, in the second.
type Indices = [u8; 16];

/// An index of `pshufb` that gives zero.
const ZERO: u8 = 0x80;

/// The indices of lanes of `bytes` each, if `indices` moves only such whole lanes.
fn lanes<const N: usize>(indices: Indices) -> Option<[u8; N]> {
    let bytes = 16 / N as u8;
    let lanes = std::array::from_fn(|lane| indices[lane * 16 / N] / bytes);
    (0..16)
        .all(|i| indices[usize::from(i)] == lanes[usize::from(i / bytes)] * bytes + i % bytes)
        .then_some(lanes)
}

/// The immediate that picks four of four lanes.
fn selector(lanes: &[u8]) -> u32 {
    lanes.iter().rfold(0, |bits, lane| bits << 2 | u32::from(lane % 4))
}

/// An instruction of one source, with its immediate, that gives `indices`.
fn of_one(indices: Indices) -> Option<(Op, u32)> {
    if let Some(lanes) = lanes::<4>(indices) {
        return Some((Pshufd, selector(&lanes)));
    }
    match lanes::<8>(indices)? {
        [low @ .., 4, 5, 6, 7] if low.iter().all(|&lane| lane < 4) => Some((Pshuflw, selector(&low))),
        [0, 1, 2, 3, high @ ..] if high.iter().all(|&lane| lane >= 4) => Some((Pshufhw, selector(&high))),
        _ => None,
    }
}

/// An instruction of two sources that gives `indices` modulo `modulus`, with its immediate if it has one.
/// The sources of `palignr` are the other way round.
fn of_two(indices: Indices, modulus: u8) -> Option<(Op, Option<u32>)> {
    let gives = |index: &dyn Fn(u8) -> u8| (0..16).all(|i| index(i) % modulus == indices[usize::from(i)]);
    let unpacks = [
        (0, [Punpcklbw, Punpcklwd, Punpckldq, Punpcklqdq]),
        (8, [Punpckhbw, Punpckhwd, Punpckhdq, Punpckhqdq]),
    ];
    for (start, row) in unpacks {
        for (bytes, op) in [1, 2, 4, 8].into_iter().zip(row) {
            if gives(&|i| start + i / (2 * bytes) * bytes + i % bytes + i / bytes % 2 * 16) {
                return Some((op, None));
            }
        }
    }
    if indices[0] < 16 && gives(&|i| indices[0] + i) {
        return Some((Palignr, Some(indices[0].into())));
    }
    let words = lanes::<8>(indices)?;
    if (0..8).all(|i| usize::from(words[i] % 8) == i) {
        return Some((Pblendw, Some(words.iter().rfold(0, |bits, word| bits << 1 | u32::from(word / 8)))));
    }
    let dwords = lanes::<4>(indices)?;
    if let [0..4, 0..4, 4..8, 4..8] = dwords {
        return Some((Shufps, Some(selector(&dwords))));
    }
    let mut changed = (0..).zip(dwords).filter(|(place, lane)| place != lane);
    match (changed.next(), changed.next()) {
        (Some((place, lane @ 4..)), None) => Some((Insertps, Some(u32::from((lane % 4) << 6 | place << 4)))),
        _ => None,
    }
}

impl Lower<'_> {
    pub(super) fn shuffle(&mut self, node: &Node) -> VReg {
        let ([x, y, z], is_swizzle) = (node.args, node.op == Opcode::VSwizzle);
        let known = self.func.wide_constant(if is_swizzle { y } else { z }).map(u128::to_le_bytes);
        match known {
            Some(indices) if is_swizzle => self.permute(x, indices.map(|i| if i < 16 { i } else { ZERO })),
            Some(indices) => self.merge([x, y], indices.map(|index| index % 32)),
            None if is_swizzle => {
                let (x, indices) = (self.low(x), self.low(y));
                self.swizzle(x, indices)
            }
            None => {
                let [x, y, indices] = node.args.map(|value| self.low(value));
                let indices = self.with_splat(Pand, indices, I8, 31);
                let (first, beyond) = (self.swizzle(x, indices), self.with_splat(Psubb, indices, I8, 16));
                let second = self.v2(Pshufb, y, beyond);
                self.v2(Por, first, second)
            }
        }
    }

    /// The `vor` `node`, if it joins two shifts that rotate each lane by whole bytes.
    pub(super) fn rotated_bytes(&mut self, node: &Node) -> Option<VReg> {
        let [x, y] = [0, 1].map(|index| self.func[node.args[index]]);
        let (left, right) = if x.op == Opcode::VShl { (x, y) } else { (y, x) };
        if (left.op, right.op) != (Opcode::VShl, Opcode::VUShr)
            || (left.aux, left.args[0]) != (right.aux, right.args[0])
        {
            return None;
        }
        let (bits, bytes) = (u64::from(left.lane().bits()), left.lane().bytes() as u8);
        let (up, down) =
            (self.func.constant(left.args[1])? % bits, self.func.constant(right.args[1])? % bits);
        let source = |i: usize| i as u8 / bytes * bytes + (i as u8 + down as u8 / 8) % bytes;
        (up + down == bits && up % 8 == 0).then(|| self.permute(left.args[0], std::array::from_fn(source)))
    }

    /// `pshufb` gives zero where an index has its top bit set, as this sum does from 16 on.
    fn swizzle(&mut self, x: VReg, indices: VReg) -> VReg {
        let indices = self.with_splat(Paddusb, indices, I8, 0x70);
        self.v2(Pshufb, x, indices)
    }

    fn merge(&mut self, [x, y]: [Value; 2], indices: Indices) -> VReg {
        let orders = [([x, y], indices), ([y, x], indices.map(|index| index ^ 16))];
        if let Some(([only, _], _)) =
            orders.iter().find(|order| x == y || order.1.iter().all(|&index| index < 16))
        {
            return self.permute(*only, indices.map(|index| index % 16));
        }
        if let Some((sources, found)) = orders.iter().find_map(|order| Some((order.0, of_two(order.1, 32)?)))
        {
            let [x, y] = sources.map(|value| self.low(value));
            return self.combine(x, y, found);
        }
        let parts = orders.map(|([source, _], indices)| {
            let indices = indices.map(|index| if index < 16 { index } else { ZERO });
            (self.func.constant(source) != Some(0)).then(|| self.permute(source, indices))
        });
        parts.into_iter().flatten().reduce(|a, b| self.v2(Por, a, b)).unwrap_or_else(|| self.splat(I8, 0))
    }

    /// The bytes of one source, or zeros.
    fn permute(&mut self, source: Value, indices: Indices) -> VReg {
        if lanes(indices) == Some([0]) {
            return self.low(source);
        }
        let zeros = indices.iter().filter(|&&index| index == ZERO).count() as u8;
        if zeros == 0
            && let Some((op, imm)) = of_one(indices)
        {
            let x = self.vector_source(source);
            return self.v1_imm(op, x, Operand::shuffle(imm));
        }
        let x = self.low(source);
        let slides = |by: u8| {
            (0..16u8).map(|i| Some(i.wrapping_add(by)).filter(|&i| i < 16).unwrap_or(ZERO)).eq(indices)
        };
        if zeros == 0
            && let Some(found) = of_two(indices, 16)
        {
            self.combine(x, x, found)
        } else if slides(zeros) || slides(zeros.wrapping_neg()) {
            self.v2(if slides(zeros) { PsrldqImm } else { PslldqImm }, x, Operand::imm(zeros.into()))
        } else {
            let indices = self.vector_constant(u128::from_le_bytes(indices));
            self.v2(Pshufb, x, indices)
        }
    }

    fn combine(&mut self, x: VReg, y: VReg, (op, imm): (Op, Option<u32>)) -> VReg {
        match (op, imm.map(Operand::shuffle)) {
            (Palignr, Some(imm)) => self.v2_imm(op, y, x, imm),
            // From memory, `insertps` would read the first lane, whichever is asked for.
            (Insertps, Some(imm)) => {
                let def = self.temp(V128);
                self.op(op, 16).reg(def).reg(x).operand_as(Role::USE, Operand::virt(y)).operand(imm).finish();
                def
            }
            (_, Some(imm)) => self.v2_imm(op, x, y, imm),
            (_, None) => self.v2(op, x, y),
        }
    }
}
