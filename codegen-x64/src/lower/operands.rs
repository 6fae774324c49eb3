//! The vocabulary of lowering: the ways to define a value, and to use one as a register, an immediate or memory.

use super::Lower;
use crate::opcodes::Op;
use cranelift_entity::EntityRef;
use davit_ir_core::{MemFlags, Node, Opcode, TrapCode, Type, Value};
use davit_ir_lir::{Address, InstBuilder, InstData, Operand, OperandKind, RegClass, VReg, VRegData};
use davit_ir_ssa::fold::possible_bits;

/// A source operand.
#[derive(Clone, Copy)]
pub(super) enum Source {
    /// A register or an immediate.
    Plain(Operand),
    /// Memory. If it may fault, the source position of the absorbed load that reads it.
    Memory(Address, Option<u32>),
}

impl From<Operand> for Source {
    #[inline]
    fn from(operand: Operand) -> Self {
        Self::Plain(operand)
    }
}

impl From<VReg> for Source {
    #[inline]
    fn from(vreg: VReg) -> Self {
        Self::Plain(Operand::virt(vreg))
    }
}

impl From<Address> for Source {
    fn from(address: Address) -> Self {
        Self::Memory(address, None)
    }
}

pub(super) trait WithSource {
    fn source(self, source: impl Into<Source>) -> Self;
}

impl WithSource for InstBuilder<'_> {
    #[inline(always)]
    fn source(self, source: impl Into<Source>) -> Self {
        match source.into() {
            Source::Plain(operand) => self.operand(operand),
            Source::Memory(address, None) => self.address(address),
            Source::Memory(address, Some(origin)) => {
                self.address(address).trap(TrapCode::MEMORY_FAULT.0).origin(origin)
            }
        }
    }
}

/// The size at which arithmetic on `ty` is done.
#[inline]
pub(super) const fn size(ty: Type) -> u8 {
    if ty.bytes() < 4 { 4 } else { ty.bytes() as u8 }
}

#[inline]
pub(super) const fn class(ty: Type) -> RegClass {
    if ty.is_float_or_vector() { RegClass::Float } else { RegClass::Int }
}

/// The virtual register for each type.
const REGISTERS: [VRegData; 1 + Type::ALL.len()] = {
    let (mut table, mut i) = ([VRegData::new(RegClass::Int, 8, false); 1 + Type::ALL.len()], 0);
    while i < Type::ALL.len() {
        let ty = Type::ALL[i];
        table[ty as usize] = VRegData::new(class(ty), size(ty), matches!(ty, Type::Ref));
        i += 1;
    }
    table
};

/// Whether a use of a value with this opcode always reads the register that its instruction defines.
#[inline(always)]
pub(super) fn is_ordinary(op: Opcode) -> bool {
    use Opcode::*;
    const ORDINARY: [bool; Opcode::ALL.len()] = {
        let (mut table, mut i) = ([false; Opcode::ALL.len()], 0);
        while i < table.len() {
            table[i] = !matches!(
                Opcode::ALL[i],
                Const | DataAddr | SlotAddr | Param | Embedded | PtrAdd | Untag | Trunc | ZExt | VPair
            );
            i += 1;
        }
        table
    };
    ORDINARY[op as usize]
}

#[inline]
pub(super) fn trap_of(access: &Node) -> u16 {
    if access.access().has(MemFlags::TRAPS) { TrapCode::MEMORY_FAULT.0 } else { InstData::NO_TRAP }
}

impl Lower<'_> {
    /// A register for an intermediate result.
    #[inline(always)]
    pub fn temp(&mut self, ty: Type) -> VReg {
        self.out.lir.vregs.push(REGISTERS[ty as usize])
    }

    /// The register that the instruction for `value` defines.
    #[inline(always)]
    pub fn def(&mut self, value: Value) -> VReg {
        self.info[value.index()].vreg.expand().unwrap_or_else(|| self.want(value))
    }

    #[inline(never)]
    fn want(&mut self, value: Value) -> VReg {
        let node = &self.func[value];
        if node.op == Opcode::Proj {
            self.info[node.args[0].index()].is_needed = true;
        } else if node.op == Opcode::Call
            && let Some(vreg) = self.custom_at_use(value)
        {
            return vreg;
        }
        let vreg = self.temp(node.ty);
        let info = &mut self.info[value.index()];
        (info.vreg, info.is_needed) = (vreg.into(), true);
        vreg
    }

    #[inline]
    pub fn is_wanted(&self, value: Value) -> bool {
        self.info[value.index()].vreg.is_some()
    }

    #[inline]
    pub fn constant(&mut self, ty: Type, bits: u64) -> VReg {
        self.out.lir.constant(class(ty), size(ty), bits)
    }

    /// `value` in a virtual register of its own size.
    #[inline(always)]
    pub fn exact(&mut self, value: Value) -> VReg {
        if is_ordinary(self.func[value].op) { self.def(value) } else { self.made_at_use(value) }
    }

    #[inline(never)]
    fn made_at_use(&mut self, value: Value) -> VReg {
        match self.func[value].op {
            Opcode::Const | Opcode::DataAddr | Opcode::SlotAddr | Opcode::Param | Opcode::Embedded => {
                self.floating(value)
            }
            Opcode::VPair if let Some(bits) = self.func.wide_constant(value) => self.vector_constant(bits),
            // An interior pointer is computed anew for each use, so that only its base meets a collector.
            Opcode::PtrAdd | Opcode::Untag if self.root_of(value).is_some() => {
                let (vreg, node) = (self.temp(Type::Ptr), self.func[value]);
                if node.op == Opcode::Untag {
                    self.tagging(vreg, &node)
                } else {
                    self.add(vreg, value, &node)
                }
                vreg
            }
            _ => self.def(value),
        }
    }

    fn floating(&mut self, value: Value) -> VReg {
        let node = &self.func[value];
        if let Some(bits) = self.bits(value) {
            if self.info[value.index()].epoch != self.scope {
                let vreg = self.constant(node.ty, bits).into();
                self.info[value.index()] =
                    super::uses::Info { epoch: self.scope, vreg, ..self.info[value.index()] };
            }
        } else if node.op == Opcode::SlotAddr {
            let (slot, align) =
                (Operand::new(OperandKind::Slot, node.slot().as_u32()), self.func.slots[node.slot()].align);
            let address = self.unary(Op::Lea, 8, node.ty, Address::at(slot, align.saturating_sub(16) as i32));
            return if align > 16 {
                self.binary(Op::And, node.ty, address, Operand::imm(-(align as i32)))
            } else {
                address
            };
        } else if node.op == Opcode::Embedded {
            let cell =
                self.constant(Type::Ptr, self.func.decls.references[node.reference()].cell.as_ptr() as u64);
            return self.unary(Op::Mov, 8, Type::Ref, Address::at(Operand::virt(cell), 0));
        } else if let Some(&pinned) = self.convention.pinned.get(node.index()) {
            return self.unary(Op::Mov, 8, node.ty, Operand::physical(pinned));
        }
        self.def(value)
    }

    /// The bits of a constant, or the address of constant data.
    #[inline]
    pub fn bits(&self, value: Value) -> Option<u64> {
        let node = &self.func[value];
        node.as_const().or_else(|| {
            (node.op == Opcode::DataAddr).then(|| self.func.decls.data[node.data()].bytes.as_ptr() as u64)
        })
    }

    /// A virtual register whose low bits are `value`. It may be wider, with anything above.
    #[inline(always)]
    pub fn low(&mut self, value: Value) -> VReg {
        if is_ordinary(self.func[value].op) { self.def(value) } else { self.look_through(value) }
    }

    #[inline(never)]
    fn look_through(&mut self, value: Value) -> VReg {
        let node = &self.func[value];
        match node.op {
            Opcode::Trunc => self.exact(node.args[0]),
            Opcode::ZExt if self.func.ty(node.args[0]) == Type::I32 => self.clean(node.args[0]),
            _ => self.made_at_use(value),
        }
    }

    /// A virtual register that holds `value`, with a zero upper half if that is an `i32`.
    #[inline(always)]
    pub fn clean(&mut self, value: Value) -> VReg {
        let node = &self.func[value];
        match node.op {
            Opcode::Trunc if node.ty == Type::I32 && possible_bits(self.func, node.args[0]) >> 32 != 0 => {
                self.def(value)
            }
            _ => self.low(value),
        }
    }

    /// Like [`Lower::low`] for an operand that is only read, so a pinned register will do.
    #[inline]
    pub fn reg(&mut self, value: Value) -> Operand {
        match self.convention.pinned.get(value.index()) {
            Some(&pinned) => Operand::physical(pinned),
            None => Operand::virt(self.low(value)),
        }
    }

    /// `value` as a sign-extended immediate.
    #[inline]
    pub fn imm(&self, value: Value) -> Option<i32> {
        let node = &self.func[value];
        node.as_const().and_then(|bits| i32::try_from(node.ty.signed(bits)).ok())
    }

    #[inline]
    pub fn reg_or_imm(&mut self, value: Value) -> Operand {
        self.imm(value).map_or_else(|| self.reg(value), Operand::imm)
    }

    /// The node of `value`, if it has the opcode `op`, is in this block and has no other use.
    #[inline]
    pub fn sole(&self, value: Value, op: Opcode) -> Option<Node> {
        let (node, info) = (self.func[value], &self.info[value.index()]);
        // One use by a `trunc` or `zext` can stand for many, which have then asked for the register.
        (node.op == op && info.uses == 1 && info.vreg.is_none() && info.epoch <= self.block_epoch)
            .then_some(node)
    }

    /// The load that gives `value`, if the current instruction can perform it instead.
    #[inline]
    pub fn foldable(&self, value: Value) -> Option<Node> {
        self.sole(value, Opcode::Load).filter(|load| {
            self.info[value.index()].epoch == self.epoch && !load.access().has(MemFlags::VOLATILE)
        })
    }

    /// Whether `value` is a foldable load of exactly `bytes`.
    #[inline]
    pub fn is_memory(&self, value: Value, bytes: u8) -> bool {
        self.foldable(value).is_some_and(|load| load.access().bytes() == u32::from(bytes))
    }

    /// Makes the foldable load `value` part of the current instruction.
    pub fn absorb(&mut self, value: Value) -> Source {
        let load = self.func[value];
        self.info[value.index()].is_needed = false;
        Source::Memory(
            self.address(load.args[0], load.offset()),
            load.access().has(MemFlags::TRAPS).then(|| self.func.positions[value.index()].0),
        )
    }

    /// `value` for an operand that reads `bytes` from a register or memory.
    #[inline]
    pub fn reg_or_mem(&mut self, value: Value, bytes: u8) -> Source {
        if self.is_memory(value, bytes) { self.absorb(value) } else { self.reg(value).into() }
    }

    #[inline]
    pub fn reg_mem_or_imm(&mut self, value: Value, bytes: u8) -> Source {
        self.imm(value).map_or_else(|| self.reg_or_mem(value, bytes), |imm| Operand::imm(imm).into())
    }

    /// A register with the integer `value` extended to at least `bytes`.
    pub fn extended(&mut self, value: Value, signed: bool, bytes: u8) -> Operand {
        let ty = self.func.ty(value);
        let wide = if bytes == 8 { Type::I64 } else { Type::I32 };
        if let Some(bits) = self.func.constant(value).filter(|_| ty != wide) {
            return Operand::virt(
                self.constant(wide, if signed { ty.signed(bits) as u64 & wide.mask() } else { bits }),
            );
        }
        if ty.bytes() >= u32::from(bytes) || ty == Type::I32 && !signed {
            return Operand::virt(self.clean(value));
        }
        let source = self.reg(value);
        Operand::virt(self.unary(extension(signed, wide), ty.bytes() as u8, wide, source))
    }

    /// A 16-byte entry of the constant pool.
    pub fn pooled(&mut self, bits: u128) -> Operand {
        self.out.lir.pool.push(bits);
        Operand::new(OperandKind::Pool, self.out.lir.pool.len() as u32 - 1)
    }

    /// Emits `op` from `source` into a new register of type `ty`.
    pub fn unary(&mut self, op: Op, size: u8, ty: Type, source: impl Into<Source>) -> VReg {
        let def = self.temp(ty);
        self.op(op, size).reg(def).source(source).finish();
        def
    }

    /// Emits `def = left op right`.
    #[inline]
    pub fn binary_into(&mut self, op: Op, size: u8, def: VReg, left: VReg, right: impl Into<Source>) {
        self.op(op, size).reg(def).reg(left).source(right).finish();
    }

    /// Emits `left op right` into a new register of type `ty`.
    pub fn binary(&mut self, op: Op, ty: Type, left: VReg, right: impl Into<Source>) -> VReg {
        let def = self.temp(ty);
        self.binary_into(op, size(ty), def, left, right);
        def
    }
}

/// The opcode that extends to `to`.
#[inline]
pub(super) fn extension(signed: bool, to: Type) -> Op {
    match (signed, to.bytes()) {
        (false, _) => Op::Movzx,
        (true, 8) => Op::Movsx64,
        (true, _) => Op::Movsx32,
    }
}
