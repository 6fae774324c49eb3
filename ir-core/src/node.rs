//! One instruction in 16 bytes, with the constructors and accessors that say what its fields hold.
//!
//! Those for vectors, snapshots and yields are next to the types that they take.

use crate::opcode::LIST;
use crate::*;
use std::hash::{Hash, Hasher};

/// How often an edge is expected to be taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Hint {
    /// Nothing is known.
    #[default]
    None,
    /// Nearly always.
    Likely,
    /// Hardly ever. Code that only such edges reach is cold.
    Unlikely,
    /// In so many of 100 cases, as a profile tells. Even 0 does not make the edge cold.
    Weight(u8),
}

impl Hint {
    /// The `aux` of a branch whose first edge has this hint.
    #[inline]
    pub(crate) const fn bits(self) -> u16 {
        match self {
            Self::None => 0,
            Self::Likely => 1,
            Self::Unlikely => 2,
            Self::Weight(percent) => 0x100 | percent as u16,
        }
    }

    /// The hint for the other edge of a two-way branch.
    #[inline]
    pub const fn opposite(self) -> Self {
        match self {
            Self::None => Self::None,
            Self::Likely => Self::Unlikely,
            Self::Unlikely => Self::Likely,
            Self::Weight(percent) => Self::Weight(100u8.saturating_sub(percent)),
        }
    }
}

/// An instruction or constant. Equal nodes without effects compute equal values.
#[derive(Clone, Copy, Debug, Eq)]
#[repr(C, align(8))]
pub struct Node {
    /// The operation.
    pub op: Opcode,
    /// The type of the first result.
    pub ty: Type,
    /// A condition, access, hint, trap code or index, by opcode.
    pub aux: u16,
    /// The value operands, then immediates by opcode; unused fields are zero. An opcode of
    /// [`Shape::List`] has the start and length of its operands in the pool instead.
    pub args: [Value; 3],
}

const _: () = assert!(size_of::<Node>() == 16);

const ZERO: Value = Value(0);

impl Node {
    /// All the fields, which are compared and hashed at once.
    #[inline(always)]
    fn bits(&self) -> u128 {
        let head = self.op as u64 | (self.ty as u64) << 8 | u64::from(self.aux) << 16;
        let low = head | u64::from(self.args[0].0) << 32;
        let high = u64::from(self.args[1].0) | u64::from(self.args[2].0) << 32;
        u128::from(low) | u128::from(high) << 64
    }
}

impl PartialEq for Node {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.bits() == other.bits()
    }
}

impl Hash for Node {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u128(self.bits());
    }
}

/// Constructors. They check nothing; those for [`Shape::List`] are on [`Function`].
impl Node {
    #[inline]
    pub(crate) const fn raw(op: Opcode, ty: Type, aux: u16, args: [u32; 3]) -> Self {
        Self { op, ty, aux, args: [Value(args[0]), Value(args[1]), Value(args[2])] }
    }

    /// An instruction without operands or results: `nop`, `breakpoint` or `fence`.
    #[inline]
    pub const fn nullary(op: Opcode) -> Self {
        Self::raw(op, Type::Void, 0, [0; 3])
    }

    /// An instruction with one operand and a result of type `ty`.
    #[inline]
    pub const fn unary(op: Opcode, ty: Type, x: Value) -> Self {
        Self { op, ty, aux: 0, args: [x, ZERO, ZERO] }
    }

    /// An instruction with two operands and a result of type `ty`.
    #[inline]
    pub const fn binary(op: Opcode, ty: Type, x: Value, y: Value) -> Self {
        Self { op, ty, aux: 0, args: [x, y, ZERO] }
    }

    /// An instruction with three operands and a result of type `ty`.
    #[inline]
    pub const fn ternary(op: Opcode, ty: Type, args: [Value; 3]) -> Self {
        Self { op, ty, aux: 0, args }
    }

    /// The constant of type `ty` with the low bits of `bits`.
    #[inline]
    pub const fn constant(ty: Type, bits: u64) -> Self {
        let bits = bits & ty.mask();
        Self::raw(Opcode::Const, ty, 0, [bits as u32, (bits >> 32) as u32, 0])
    }

    /// A constant pointer through which every access is volatile.
    pub const fn volatile_pointer(address: u64) -> Self {
        Self { aux: 1, ..Self::constant(Type::Ptr, address) }
    }

    /// Parameter number `index`.
    pub const fn param(ty: Type, index: u32) -> Self {
        Self::raw(Opcode::Param, ty, 0, [0, index, 0])
    }

    /// Result number `index`, at least 1, of `inst`. Its id must be that of `inst` plus `index`.
    #[inline]
    pub const fn proj(ty: Type, inst: Value, index: u32) -> Self {
        Self::raw(Opcode::Proj, ty, 0, [inst.0, index, 0])
    }

    /// The address of constant data.
    pub const fn data_addr(data: DataId) -> Self {
        Self::raw(Opcode::DataAddr, Type::Ptr, 0, [0, 0, data.0])
    }

    /// The address of a stack slot.
    pub const fn slot_addr(slot: Slot) -> Self {
        Self::raw(Opcode::SlotAddr, Type::Ptr, 0, [0, 0, slot.0])
    }

    /// A declared reference.
    pub const fn embedded(reference: RefId) -> Self {
        Self::raw(Opcode::Embedded, Type::Ref, 0, [0, 0, reference.0])
    }

    /// A decrement of the count of `bytes` bytes at `offset` of `object`, which calls `destructor` at zero.
    pub const fn release(object: Value, (offset, bytes): (i16, u8), destructor: FuncId) -> Self {
        Self::raw(
            Opcode::Release,
            Type::Void,
            0,
            [object.0, offset as u16 as u32 | (bytes as u32) << 16, destructor.0],
        )
    }

    /// The address of a function.
    pub const fn func_addr(func: FuncId) -> Self {
        Self::raw(Opcode::FuncAddr, Type::Ptr, 0, [0, 0, func.0])
    }

    /// An integer comparison.
    #[inline]
    pub const fn icmp(cond: IntCond, x: Value, y: Value) -> Self {
        Self { aux: cond as u16, ..Self::binary(Opcode::Icmp, Type::I32, x, y) }
    }

    /// A float comparison.
    #[inline]
    pub const fn fcmp(cond: FloatCond, x: Value, y: Value) -> Self {
        Self { aux: cond as u16, ..Self::binary(Opcode::Fcmp, Type::I32, x, y) }
    }

    /// A load of a `ty` from `address + offset`.
    #[inline]
    pub const fn load(ty: Type, access: Access, address: Value, offset: i32) -> Self {
        Self::raw(Opcode::Load, ty, access.0, [address.0, 0, offset as u32])
    }

    /// A store of `value` to `address + offset`.
    #[inline]
    pub const fn store(access: Access, address: Value, offset: i32, value: Value) -> Self {
        Self::raw(Opcode::Store, Type::Void, access.0, [address.0, value.0, offset as u32])
    }

    /// An operation of [`Shape::Atomic`], whose result has the type `ty`.
    pub fn atomic(op: Opcode, ty: Type, flags: MemFlags, operands: &[Value]) -> Self {
        let args = std::array::from_fn(|index| operands.get(index).copied().unwrap_or(ZERO));
        Self { op, ty, aux: flags.bits().into(), args }
    }

    /// A trap that happens if `cond` is not zero.
    #[inline]
    pub const fn trap_if(cond: Value, code: TrapCode) -> Self {
        Self::raw(Opcode::TrapIf, Type::Void, code.0, [cond.0, 0, 0])
    }

    /// A trap that ends its block.
    pub const fn trap(code: TrapCode) -> Self {
        Self::raw(Opcode::Trap, Type::Void, code.0, [0; 3])
    }

    /// A jump.
    #[inline]
    pub const fn jump(target: Block) -> Self {
        Self::raw(Opcode::Jump, Type::Void, 0, [0, target.0, 0])
    }

    /// A two-way branch. `hint` is about the edge to `yes`.
    #[inline]
    pub const fn branch(cond: Value, yes: Block, no: Block, hint: Hint) -> Self {
        Self::raw(Opcode::Branch, Type::Void, hint.bits(), [cond.0, yes.0, no.0])
    }

    /// A switch on `value`.
    pub const fn switch(value: Value, cases: SwitchId) -> Self {
        Self::raw(Opcode::Switch, Type::Void, 0, [value.0, 0, cases.0])
    }
}

/// Accessors. Each names the opcodes for which it has a meaning.
impl Node {
    /// The value operands held in the node itself: none for [`Shape::List`].
    #[inline]
    pub fn inline_operands(&self) -> &[Value] {
        self.args.get(..usize::from(self.op.arity())).unwrap_or(&[])
    }

    /// The [inline operands](Self::inline_operands), filled up with `filler`: for loops that should not branch.
    #[inline(always)]
    pub fn operands_or(&self, filler: Value) -> [Value; 3] {
        let masks = self.op.operand_masks();
        std::array::from_fn(|i| Value(self.args[i].0 & masks[i] | filler.0 & !masks[i]))
    }

    /// If the node has at most two operands, replaces each with what `map` gives for it, without branching.
    /// Says whether it has. `map` may also be asked for value 0.
    #[inline(always)]
    pub fn map_operands(&mut self, map: impl Fn(Value) -> Value) -> bool {
        let masks = self.op.operand_masks();
        if masks[3] != 0 {
            return false;
        }
        for (arg, mask) in self.args[..2].iter_mut().zip(masks) {
            arg.0 = arg.0 & !mask | map(Value(arg.0 & mask)).0 & mask;
        }
        true
    }

    /// The range of the pool that holds the operands of a [`Shape::List`] opcode.
    #[inline]
    pub fn list(&self) -> Option<std::ops::Range<usize>> {
        (self.op.arity() == LIST).then(|| self.args[0].index()..self.args[0].index() + self.args[1].index())
    }

    /// All of the pool that a [`Shape::List`] node owns: its operands, and then words that are no values.
    #[inline]
    pub fn pool_range(&self) -> Option<std::ops::Range<usize>> {
        let list = self.list()?;
        let extra = match self.op {
            Opcode::Phi | Opcode::Object => list.len(),
            Opcode::Snapshot => list.len() + 1,
            Opcode::CallMethod => 2,
            _ => 0,
        };
        Some(list.start..list.end + extra)
    }

    /// The opcode's effects, with those that the flags of a memory access add.
    #[inline]
    pub fn effects(&self) -> Effects {
        let mut effects = self.op.effects();
        if matches!(self.op, Opcode::Load | Opcode::Store) {
            effects.set(Effects::TRAPS, self.access().has(MemFlags::TRAPS));
            if self.access().has(MemFlags::VOLATILE) {
                effects |= Effects::READS | Effects::WRITES;
            }
        }
        effects
    }

    /// Whether the instruction must stay even if nothing uses its results.
    #[inline]
    pub fn is_essential(&self) -> bool {
        self.effects().intersects(Effects::WRITES.union(Effects::TRAPS).union(Effects::ENDS))
    }

    /// The bits of a `const`, extended with zeros; `None` for other opcodes.
    #[inline]
    pub fn as_const(&self) -> Option<u64> {
        (self.op == Opcode::Const).then(|| u64::from(self.args[0].0) | u64::from(self.args[1].0) << 32)
    }

    /// Whether this is a [volatile pointer](Self::volatile_pointer).
    #[inline]
    pub fn is_volatile_pointer(&self) -> bool {
        self.op == Opcode::Const && self.aux != 0
    }

    /// The number of a `param` or `proj`.
    #[inline]
    pub fn index(&self) -> usize {
        self.args[1].index()
    }

    /// The condition of an `icmp`.
    #[inline]
    pub fn int_cond(&self) -> IntCond {
        IntCond::ALL[usize::from(self.aux)]
    }

    /// The condition of an `fcmp`.
    #[inline]
    pub fn float_cond(&self) -> FloatCond {
        FloatCond::ALL[usize::from(self.aux)]
    }

    /// The access of a `load` or `store`. That of an atomic operation has only flags.
    #[inline]
    pub fn access(&self) -> Access {
        Access(self.aux)
    }

    /// The offset of a `load` or `store`.
    #[inline]
    pub fn offset(&self) -> i32 {
        self.args[2].0 as i32
    }

    /// This `load` or `store` at another place.
    #[inline]
    pub fn at(self, address: Value, offset: i32) -> Self {
        Self { args: [address, self.args[1], Value(offset as u32)], ..self }
    }

    /// This `load` or `store` with another access.
    #[inline]
    pub fn with_access(self, access: Access) -> Self {
        Self { aux: access.0, ..self }
    }

    /// The declared effects of an instruction that [calls](Effects::CALLS).
    #[inline]
    pub fn call_effects(&self) -> CallEffects {
        CallEffects {
            flags: CallFlags::from_bits_truncate(self.aux as u8),
            class: AliasClass((self.aux >> 8) as u8),
        }
    }

    /// This call with other declared effects.
    #[inline]
    pub fn with_call_effects(self, effects: CallEffects) -> Self {
        Self { aux: u16::from(effects.flags.bits()) | u16::from(effects.class.0) << 8, ..self }
    }

    /// Whether a collector may run, and move objects, during the instruction.
    #[inline]
    pub fn is_safepoint(&self) -> bool {
        self.op.has(Effects::CALLS) && !self.call_effects().flags.contains(CallFlags::NO_COLLECT)
            || self.is_yield()
    }

    /// The offset and size of the count of a `release`.
    pub fn counter(&self) -> (i16, u8) {
        (self.args[1].0 as i16, (self.args[1].0 >> 16) as u8)
    }

    /// The reference of an `embedded`.
    #[inline]
    pub fn reference(&self) -> RefId {
        RefId(self.args[2].0)
    }

    /// The code of a `trap` or `trap_if`.
    #[inline]
    pub fn trap_code(&self) -> TrapCode {
        TrapCode(self.aux)
    }

    /// The hint on the first edge of a `branch`.
    #[inline]
    pub fn hint(&self) -> Hint {
        match self.aux {
            1 => Hint::Likely,
            2 => Hint::Unlikely,
            0x100.. => Hint::Weight(self.aux as u8),
            _ => Hint::None,
        }
    }

    /// Target 0 of a `jump`, or target 0 or 1 of a `branch`.
    #[inline]
    pub fn target(&self, index: usize) -> Block {
        Block(self.args[1 + index].0)
    }

    /// The cases of a `switch`.
    #[inline]
    pub fn cases(&self) -> SwitchId {
        SwitchId(self.args[2].0)
    }

    /// The function of a `call`, `tail_call`, `call_if`, `release`, `yield_from` or `func_addr`.
    #[inline]
    pub fn func(&self) -> FuncId {
        FuncId(self.args[2].0)
    }

    /// The signature of a `call_indirect`, `tail_call_indirect` or `call_method`.
    #[inline]
    pub fn sig(&self) -> SigId {
        SigId(self.args[2].0)
    }

    /// The slot of a `slot_addr`.
    #[inline]
    pub fn slot(&self) -> Slot {
        Slot(self.args[2].0)
    }

    /// The data of a `data_addr`.
    #[inline]
    pub fn data(&self) -> DataId {
        DataId(self.args[2].0)
    }
}
