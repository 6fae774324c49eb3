//! Questions about single instructions, with the answers that are safe where a row states no [`Rules`].

use crate::*;
use std::hash::{Hash, Hasher};

/// Whether [`Function::is_identical`] looks at which registers are defined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Defs {
    /// They must be the same.
    Compare,
    /// They need only have the same class and size.
    Ignore,
}

/// The flags that say what is known of an operand, not what it is.
pub(crate) const DERIVED: RegFlags =
    RegFlags::KILL.union(RegFlags::DEAD).union(RegFlags::RENAMABLE).union(RegFlags::INTERNAL);

/// What an operand stands for, however the function's tables are numbered.
#[derive(PartialEq, Eq, Hash)]
enum Meaning {
    Plain(Operand),
    Valued(Operand, Option<VRegData>, u128),
}

impl Function {
    /// The operands of `inst` as its row counts them, each with the index at which it starts. An address
    /// is one such *position*, and takes two or three indices.
    pub fn positions(&self, inst: Inst) -> impl Iterator<Item = (usize, &[Operand])> {
        let (mut index, mut rest) = (0, self.operands(inst));
        std::iter::from_fn(move || {
            let len = rest.first()?.span().min(rest.len());
            index += len;
            Some((index - len, rest.split_off(..len)?))
        })
    }

    /// The virtual registers that `inst` defines.
    pub fn defs(&self, inst: Inst) -> impl Iterator<Item = VReg> {
        self.operands(inst).iter().filter(|operand| operand.has(RegFlags::DEF)).filter_map(|def| def.vreg())
    }

    /// The virtual registers that `inst` uses.
    pub fn uses(&self, inst: Inst) -> impl Iterator<Item = VReg> {
        self.operands(inst).iter().filter_map(|operand| operand.used())
    }

    /// Whether `inst` uses `vreg`.
    pub fn reads(&self, inst: Inst, vreg: VReg) -> bool {
        self.uses(inst).any(|used| used == vreg)
    }

    /// Whether `inst` defines `vreg`.
    pub fn writes(&self, inst: Inst, vreg: VReg) -> bool {
        self.defs(inst).any(|defined| defined == vreg)
    }

    /// Whether `inst` is flagged as the last use of `vreg`. See [`Function::mark_kills`].
    pub fn kills(&self, inst: Inst, vreg: VReg) -> bool {
        self.operands(inst).iter().any(|operand| operand.used() == Some(vreg) && operand.has(RegFlags::KILL))
    }

    /// The physical registers that `inst` is known to write: after allocation, all of them.
    pub fn written_registers(&self, inst: Inst) -> RegSet {
        let mut roles = self.descriptor(inst).roles.iter();
        self.positions(inst).fold(RegSet::EMPTY, |set, (_, operands)| {
            let (operand, role) = (operands[0], roles.next().map_or(RegFlags::empty(), |role| role.flags));
            match (operand.kind, operand.place()) {
                (OperandKind::Clobbers, _) => set | RegSet(operand.payload),
                (OperandKind::Virtual, Place::Reg(reg)) if operand.has(RegFlags::DEF) => set | reg,
                (OperandKind::Physical, Place::Reg(reg)) if role.contains(RegFlags::DEF) => set | reg,
                _ => set,
            }
        })
    }

    /// What `inst` does to the memory that it names. The constant pool does not count.
    pub fn memory_effect(&self, inst: Inst) -> MemoryEffect {
        match self.descriptor(inst).rules {
            _ if !self.has_operand(inst, OperandKind::Address) => MemoryEffect::None,
            Some(rules) => rules.memory,
            None => MemoryEffect::Orders,
        }
    }

    /// Whether `inst` has an operand of `kind`.
    pub fn has_operand(&self, inst: Inst, kind: OperandKind) -> bool {
        self.operands(inst).iter().any(|operand| operand.kind == kind)
    }

    /// Whether `inst` touches memory in a way that no other access may be moved across.
    pub fn is_volatile(&self, inst: Inst) -> bool {
        match self.memory_effect(inst) {
            MemoryEffect::None => false,
            MemoryEffect::Orders => true,
            _ => self.access(inst).is_none_or(|access| access.flags.contains(AccessFlags::VOLATILE)),
        }
    }

    /// Whether `inst` reads memory that never changes, and no other.
    pub fn is_invariant_load(&self, inst: Inst) -> bool {
        match self.memory_effect(inst) {
            MemoryEffect::None => self.has_operand(inst, OperandKind::Pool),
            MemoryEffect::Reads => {
                !self.is_volatile(inst)
                    && self.access(inst).is_some_and(|access| access.flags.contains(AccessFlags::INVARIANT))
            }
            _ => false,
        }
    }

    /// Whether a load may not be folded into a later instruction across `inst`, because that may change
    /// memory or must be ordered with it.
    pub fn is_load_fold_barrier(&self, inst: Inst) -> bool {
        let row = self.descriptor(inst);
        row.rules.is_none()
            || row.has(Traits::ESSENTIAL) && !row.has(Traits::ENDS)
            || row.has(Traits::CALLS | Traits::SAFEPOINT | Traits::SAVES)
            || matches!(self.memory_effect(inst), MemoryEffect::Writes | MemoryEffect::Updates)
            || self.is_volatile(inst)
    }

    /// Whether `inst` must stay even if nothing uses its registers or its flags.
    pub fn is_essential(&self, inst: Inst) -> bool {
        let defines_physical = |(role, (_, operands)): (&Role, (usize, &[Operand]))| {
            role.flags.contains(RegFlags::DEF) && operands[0].kind == OperandKind::Physical
        };
        self.is_load_fold_barrier(inst)
            || self.descriptor(inst).has(Traits::ENDS)
            || self.insts[inst].trap != InstData::NO_TRAP
            || self.marks(inst).intersects(Marks::FRAME_SETUP | Marks::FRAME_TEARDOWN)
            || self.has_operand(inst, OperandKind::Unwind)
            || self.descriptor(inst).roles.iter().zip(self.positions(inst)).any(defines_physical)
    }

    /// Whether nothing may be put just before `inst`, since it continues a bundle or reads the flags.
    pub fn is_joined(&self, inst: Inst) -> bool {
        self.marks(inst).contains(Marks::BUNDLED) || self.descriptor(inst).flags.reads()
    }

    /// Whether the instruction after `inst` reads the flags that it sets or passes on.
    pub fn feeds_flags(&self, inst: Inst) -> bool {
        let next = Inst::from_u32(inst.as_u32() + 1);
        self.descriptor(inst).flags != FlagsEffect::None
            && self.insts.is_valid(next)
            && self.descriptor(next).flags.reads()
    }

    /// Whether `inst` does the same at any later point that its operands reach, if that is outside of
    /// bundles and of what lies between flags and their reader. `past_barrier` says whether the way there
    /// crosses a [barrier](Function::is_load_fold_barrier), after which memory may differ and a collector
    /// may have moved objects.
    pub fn is_safe_to_move(&self, inst: Inst, past_barrier: bool) -> bool {
        let is_traced = |operand: &Operand| operand.vreg().is_some_and(|vreg| self.vregs[vreg].traced);
        let is_lasting = || {
            let (is_load, is_invariant) =
                (self.memory_effect(inst) != MemoryEffect::None, self.is_invariant_load(inst));
            // An address that is read from may follow its object. What is computed from a reference does not.
            let values = || {
                let all = self.positions(inst).map(|(_, operands)| operands);
                all.filter(move |operands| !is_load || operands[0].kind != OperandKind::Address).flatten()
            };
            let only_loads = is_invariant && values().all(|operand| operand.used().is_none());
            only_loads || (is_invariant || !is_load) && !values().any(is_traced)
        };
        !self.is_essential(inst)
            && !self.is_bundled(inst)
            && !self.descriptor(inst).flags.reads()
            && !self.feeds_flags(inst)
            && !self.has_operand(inst, OperandKind::Physical)
            && !self.has_operand(inst, OperandKind::LiveOut)
            && (!past_barrier || is_lasting())
    }

    /// Whether `a` and `b` do the same to the same operands, wherever they came from.
    pub fn is_identical(&self, a: Inst, b: Inst, defs: Defs) -> bool {
        self.essence(a) == self.essence(b) && self.meanings(a, defs).eq(self.meanings(b, defs))
    }

    /// Hashes what [`Function::is_identical`] compares.
    pub fn hash_inst(&self, inst: Inst, defs: Defs, state: &mut impl Hasher) {
        self.essence(inst).hash(state);
        self.meanings(inst, defs).for_each(|meaning| meaning.hash(state));
    }

    fn essence(&self, inst: Inst) -> impl Eq + Hash + use<> {
        let InstData { opcode, size, variant, trap, .. } = self.insts[inst];
        (opcode, size, variant, trap, self.access(inst))
    }

    fn meanings(&self, inst: Inst, defs: Defs) -> impl Iterator<Item = Meaning> {
        self.operands(inst).iter().map(move |&(mut operand)| {
            operand.flags -= DERIVED;
            let data = operand.vreg().map(|vreg| self.vregs[vreg]);
            let data = data.map(|data| VRegData::new(data.class, data.bytes, data.traced));
            let bits = match operand.kind {
                OperandKind::Virtual if operand.has(RegFlags::DEF) => (defs == Defs::Ignore).then_some(0),
                OperandKind::Virtual => self.vector_constant_of(VReg::from_u32(operand.payload)),
                OperandKind::Wide | OperandKind::Float => Some(self.wide[operand.payload as usize].into()),
                OperandKind::Pool => Some(self.pool[operand.payload as usize]),
                _ => None,
            };
            let Some(bits) = bits else { return Meaning::Plain(operand) };
            operand.payload = 0;
            Meaning::Valued(operand, data, bits)
        })
    }

    /// The only value, besides itself, that the phi at `position` in `block` is ever given.
    pub fn trivial_phi(&self, block: Block, position: usize) -> Option<VReg> {
        let phi = self.phis(block)[position];
        let mut args =
            self.preds(block).iter().map(|&edge| self.args(edge)[position]).filter(|&arg| arg != phi);
        args.next().filter(|&first| args.all(|arg| arg == first))
    }

    /// The condition that `inst` tests, as an index into its row's.
    pub fn condition(&self, inst: Inst) -> Option<u8> {
        if self.descriptor(inst).rules?.tests_variant() {
            return Some(self.insts[inst].variant);
        }
        let operand = self.operands(inst).iter().find(|operand| operand.kind == OperandKind::Condition)?;
        Some(operand.payload as u8)
    }

    /// The opposite of the condition of `inst`, if its row has that.
    pub fn negated_condition(&self, inst: Inst) -> Option<u8> {
        self.related_condition(inst, |condition| condition.negated)
    }

    /// The condition that `inst` must test if the compared operands are exchanged, if its row has that.
    pub fn swapped_condition(&self, inst: Inst) -> Option<u8> {
        self.related_condition(inst, |condition| condition.swapped)
    }

    fn related_condition(&self, inst: Inst, relative: fn(&Condition) -> Option<u8>) -> Option<u8> {
        let conditions = self.descriptor(inst).rules?.conditions;
        relative(conditions.get(usize::from(self.condition(inst)?))?)
            .filter(|&other| usize::from(other) < conditions.len())
    }

    /// The registers that the row of `inst` allows at the operand `position`.
    pub fn allowed_registers(&self, inst: Inst, position: usize) -> RegSet {
        self.descriptor(inst)
            .rules
            .and_then(|rules| rules.within.get(position))
            .copied()
            .unwrap_or(RegSet::ALL)
    }
}
