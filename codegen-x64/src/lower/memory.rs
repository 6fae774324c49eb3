//! Lowers loads, stores, and block copies and fills.

use super::Lower;
use super::operands::{extension, trap_of};
use crate::opcodes::{MEMMOVE, MEMSET, Op};
use cranelift_entity::EntityRef;
use davit_ir_core::{Effects, MemFlags, Node, Opcode, Type, Value};
use davit_ir_lir::{Address, Operand, RegClass};
use smallvec::SmallVec;

/// The most pieces into which a copy or fill of a constant size is unrolled.
const PIECES: u64 = 8;

impl Lower<'_> {
    pub fn load(&mut self, inst: Value, node: &Node) {
        let (def, address, bytes) =
            (self.def(inst), self.address(node.args[0], node.offset()), node.access().bytes());
        let op = match node.ty {
            Type::F32 | Type::F64 | Type::V128 => Op::FLoad,
            _ if bytes >= 4 && bytes == node.ty.bytes() => Op::Mov,
            _ => extension(node.access().has(MemFlags::SIGNED), node.ty),
        };
        self.op(op, bytes as u8).reg(def).address(address).trap(trap_of(node)).finish();
    }

    pub fn store(&mut self, node: &Node) {
        let (mut value, bytes) = (node.args[1], node.access().bytes() as u8);
        let stored = self.func[value];
        if (stored.ty == Type::V128 || stored.op == Opcode::VExtract) && self.store_vector(node) {
            return;
        }
        let changes_no_stored_bit = match stored.op {
            Opcode::Bitcast => {
                stored.ty.is_float() != self.func.ty(stored.args[0]).is_float()
                    && u32::from(bytes) == stored.ty.bytes()
            }
            Opcode::And => {
                bytes < 4
                    && self
                        .func
                        .constant(stored.args[1])
                        .is_some_and(|mask| mask.trailing_ones() >= 8 * u32::from(bytes))
            }
            _ => false,
        };
        if changes_no_stored_bit {
            value = stored.args[0];
        }
        let (op, source) = self.update(node).unwrap_or_else(|| {
            let source = self.reg_or_imm(value);
            (
                if self.func.ty(value).is_float() && source.vreg().is_some() {
                    Op::FStore
                } else {
                    Op::Store
                },
                source,
            )
        });
        let address = self.address(node.args[0], node.offset());
        self.op(op, bytes).address(address).operand(source).trap(trap_of(node)).finish();
    }

    /// If `store` writes back what it has just loaded and combined with an operand: the opcode that does
    /// all three, and that operand.
    fn update(&mut self, store: &Node) -> Option<(Op, Operand)> {
        let op = match self.func[store.args[1]].op {
            Opcode::Add => Op::AddTo,
            Opcode::Sub => Op::SubTo,
            Opcode::And => Op::AndTo,
            Opcode::Or => Op::OrTo,
            Opcode::Xor => Op::XorTo,
            _ => return None,
        };
        let combined = self.sole(store.args[1], self.func[store.args[1]].op)?;
        let same_place = |value| {
            self.foldable(value).is_some_and(|load| {
                (load.args[0], load.offset(), load.access().without(MemFlags::SIGNED))
                    == (store.args[0], store.offset(), store.access())
            })
        };
        let (loaded, other) = match combined.args {
            [x, y, _] if same_place(x) => (x, y),
            [x, y, _] if same_place(y) && combined.op.has(Effects::COMMUTES) => (y, x),
            _ => return None,
        };
        self.info[loaded.index()].is_needed = false;
        let spare = 32u32.saturating_sub(8 * store.access().bytes());
        Some((op, self.imm(other).map_or_else(|| self.reg(other), |imm| Operand::imm(imm << spare >> spare))))
    }

    #[inline(never)]
    pub fn block_memory(&mut self, node: &Node) {
        let [to, source, len] = node.args;
        let filler = self.func.constant(source).map(|byte| u64::from(byte as u8) * (u64::MAX / 0xff));
        let is_copy = node.op == Opcode::MemCopy;
        let widest = if is_copy || filler == Some(0) { 16 } else { 8 };
        let Some(len) =
            self.func.constant(len).filter(|&len| len <= PIECES * widest && (is_copy || filler.is_some()))
        else {
            return self.call_library(if is_copy { MEMMOVE } else { MEMSET }, &node.args, None);
        };
        if len == 0 {
            return;
        }
        // Pieces of one size, of which the last may overlap the one before.
        let bytes = widest.min(1 << len.ilog2());
        let offsets = (0..len.div_ceil(bytes)).map(|piece| (piece * bytes).min(len - bytes) as i32);
        let (class, size) = (if bytes == 16 { RegClass::Float } else { RegClass::Int }, bytes as u8);
        let [load, store] = if bytes == 16 {
            [Op::FLoad, Op::FStore]
        } else {
            [if bytes == 8 { Op::Mov } else { Op::Movzx }, Op::Store]
        };
        let mut values = SmallVec::<[Operand; PIECES as usize]>::new();
        if is_copy {
            // Everything is loaded before anything is stored, since the two may overlap.
            let from = self.span_address(source);
            for offset in offsets.clone() {
                let value = self.out.lir.vreg(class, size.max(4));
                self.op(load, size)
                    .reg(value)
                    .address(Address { displacement: from.displacement + offset, ..from })
                    .finish();
                values.push(Operand::virt(value));
            }
        } else if let Some(bits) = filler {
            let fits = bytes < 8 || bytes == 8 && i32::try_from(bits as i64).is_ok();
            values.push(if fits {
                Operand::imm(bits as i32)
            } else {
                Operand::virt(self.out.lir.constant(class, size, bits))
            });
        }
        let to = self.span_address(to);
        for (offset, &value) in offsets.zip(values.iter().cycle()) {
            self.op(store, size)
                .address(Address { displacement: to.displacement + offset, ..to })
                .operand(value)
                .finish();
        }
    }

    /// The address `pointer`, with room in its displacement for the offsets of the pieces.
    fn span_address(&mut self, pointer: Value) -> Address {
        let address = self.address(pointer, 0);
        if address.displacement < 1 << 29 { address } else { Address::at(self.reg(pointer), 0) }
    }
}
