//! The builder's atomic accesses. Of their [`MemFlags`], only [`TRAPS`](MemFlags::TRAPS) is allowed.

use super::Builder;
use davit_ir_core::*;

impl Builder {
    /// See [`Opcode::AtomicLoad`].
    pub fn atomic_load(&mut self, ty: Type, flags: MemFlags, address: Value) -> Value {
        self.perform(Node::atomic(Opcode::AtomicLoad, ty, flags, &[address]))
    }

    /// See [`Opcode::AtomicStore`].
    pub fn atomic_store(&mut self, flags: MemFlags, address: Value, value: Value) {
        self.perform(Node::atomic(Opcode::AtomicStore, Type::Void, flags, &[address, value]));
    }

    /// [`Opcode::AtomicSwap`], or one of the operations from [`Opcode::AtomicAdd`] to [`Opcode::AtomicXor`].
    /// Gives what memory held before.
    pub fn atomic_update(&mut self, op: Opcode, flags: MemFlags, address: Value, value: Value) -> Value {
        if op.shape() != Shape::Atomic(2) || op == Opcode::AtomicStore {
            return self.wrong_shape(op, "atomic_update");
        }
        self.perform(Node::atomic(op, self.type_of(value), flags, &[address, value]))
    }

    /// See [`Opcode::AtomicCas`].
    pub fn atomic_cas(&mut self, flags: MemFlags, address: Value, expected: Value, new: Value) -> Value {
        self.perform(Node::atomic(Opcode::AtomicCas, self.type_of(new), flags, &[address, expected, new]))
    }

    /// See [`Opcode::Fence`].
    pub fn fence(&mut self) {
        self.perform(Node::nullary(Opcode::Fence));
    }
}
