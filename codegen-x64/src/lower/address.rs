//! Matches sums, shifts and constants to `base + index * scale + displacement`.

use super::Lower;
use super::operands::size;
use crate::opcodes::Op;
use davit_ir_core::{Node, Opcode, Type, Value};
use davit_ir_lir::{Address, Operand, OperandKind, VReg};
use davit_ir_ssa::fold::possible_bits;

impl Lower<'_> {
    /// The memory at `pointer + offset`.
    #[inline]
    pub fn address(&mut self, pointer: Value, offset: i32) -> Address {
        let (mut base, mut index, mut displacement) = (pointer, None, offset);
        for _ in 0..2 {
            let node = &self.func[base];
            if node.op != Opcode::PtrAdd {
                break;
            }
            match self.func.constant(node.args[1]).and_then(|bytes| displaced(displacement, bytes as i64)) {
                Some(sum) => displacement = sum,
                None if index.is_none() => index = Some(node.args[1]),
                None => break,
            }
            base = node.args[0];
        }
        let index = index.map(|index| self.index(index, &mut displacement));
        let node = &self.func[base];
        let base = if node.op == Opcode::SlotAddr
            && displacement.unsigned_abs() < 1 << 29
            && self.func.slots[node.slot()].align <= 16
        {
            Operand::new(OperandKind::Slot, node.slot().as_u32())
        } else {
            self.reg(base)
        };
        Address { base, index, displacement }
    }

    /// The reference into whose object `pointer` points, if it is an interior pointer. Those are never
    /// more than two `ptr_add`s and an `untag` away from their reference.
    pub fn root_of(&self, mut pointer: Value) -> Option<Value> {
        for _ in 0..3 {
            pointer = matches!(self.func[pointer].op, Opcode::PtrAdd | Opcode::Untag)
                .then(|| self.func[pointer].args[0])?;
            if self.func.ty(pointer) == Type::Ref {
                return Some(pointer);
            }
        }
        None
    }

    /// The register and scale for the byte count `value`. Arithmetic in 32 bits moves into the address only
    /// where it is known not to wrap.
    fn index(&mut self, mut value: Value, displacement: &mut i32) -> (Operand, u8) {
        let func = self.func;
        let exact = |node: &Node, most: fn(u64, u64) -> u64| {
            let constant = func.constant(node.args[1])?;
            (node.ty == Type::I64 || most(possible_bits(func, node.args[0]), constant) >> 32 == 0)
                .then_some(constant)
        };
        if func[value].op == Opcode::Add
            && let Some(sum) =
                exact(&func[value], |most, c| most + c).and_then(|c| displaced(*displacement, c as i64))
        {
            (value, *displacement) = (func[value].args[0], sum);
        }
        let mut scale = 1;
        if func[value].op == Opcode::Shl
            && let Some(count @ 1..=3) = exact(&func[value], |most, c| most << c.min(4))
        {
            (value, scale) = (func[value].args[0], 1 << count);
        }
        (Operand::virt(self.clean(value)), scale)
    }

    /// `add` or `ptr_add`: an `lea` where that absorbs another instruction.
    pub fn add(&mut self, def: VReg, inst: Value, node: &Node) {
        let size = size(node.ty);
        let [x, y, _] = node.args;
        let address = if node.op == Opcode::PtrAdd { Some(self.address(inst, 0)) } else { self.sum(x, y) };
        match address {
            Some(address)
                if address.base.kind != OperandKind::Virtual
                    || address.index.is_some_and(|i| i.1 > 1 || address.displacement != 0) =>
            {
                self.op(Op::Lea, size).reg(def).address(address).finish();
            }
            Some(Address { base, index, displacement }) => {
                self.op(Op::Add, size)
                    .reg(def)
                    .operand(base)
                    .operand(index.map_or(Operand::imm(displacement), |i| i.0))
                    .finish();
            }
            None => self.two_address(Op::Add, def, node),
        }
    }

    /// `x + y` as an address, if it has three terms or a scaled one.
    fn sum(&mut self, mut x: Value, mut y: Value) -> Option<Address> {
        let constant_term = |lower: &Self, value| {
            lower.sole(value, Opcode::Add).and_then(|add| Some((add.args[0], lower.imm(add.args[1])?)))
        };
        let size = size(self.func.ty(x));
        let mut displacement = 0;
        if let Some(imm) = self.imm(y) {
            if let Some((index, scale)) = self.scaled(x) {
                return Some(Address {
                    base: Operand::NONE,
                    index: Some((self.reg(index), scale)),
                    displacement: imm,
                });
            }
            ([x, y, _], displacement) = (self.sole(x, Opcode::Add)?.args, imm);
        } else if let Some(term) = constant_term(self, x) {
            (x, displacement) = term;
        } else if let Some(term) = constant_term(self, y) {
            (y, displacement) = term;
        }
        let (base, (index, scale)) = match (self.scaled(x), self.scaled(y)) {
            (_, Some(index)) => (x, index),
            (Some(index), _) => (y, index),
            _ if displacement == 0 || self.is_memory(x, size) || self.is_memory(y, size) => return None,
            _ => (x, (y, 1)),
        };
        Some(Address { base: self.reg(base), index: Some((self.reg(index), scale)), displacement })
    }

    #[inline]
    fn scaled(&self, value: Value) -> Option<(Value, u8)> {
        let shift = self.sole(value, Opcode::Shl)?;
        self.func
            .constant(shift.args[1])
            .filter(|count| (1..=3).contains(count))
            .map(|count| (shift.args[0], 1 << count))
    }
}

#[inline]
fn displaced(displacement: i32, by: i64) -> Option<i32> {
    i32::try_from(by.checked_add(displacement.into())?).ok()
}
