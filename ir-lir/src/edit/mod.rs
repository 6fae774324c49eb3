//! Builds and changes a function in any order.
//!
//! A function's arrays are flat, so the editor keeps its own picture of the order: a linked list of
//! instructions, and each block's phis and edges. New instructions wait past the end of the function.
//! [`Editor::commit`] writes the arrays anew, in one walk.

mod commit;

use crate::*;
use cranelift_entity::{PrimaryMap, SecondaryMap};
use std::cell::OnceCell;

/// Where an instruction is put.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum At {
    /// First in this block.
    Start(Block),
    /// Last in this block.
    End(Block),
    /// Just before this instruction.
    Before(Inst),
    /// Just after this instruction.
    After(Inst),
}

/// The analyses of a function, which one [`Editor`] can hand to the next.
#[derive(Default)]
pub struct Analyses {
    chains: OnceCell<Chains>,
    dominators: OnceCell<Dominators>,
}

#[derive(Clone, Copy, Default)]
struct Link {
    /// `None` once the instruction is removed.
    block: Option<Block>,
    previous: Option<Inst>,
    next: Option<Inst>,
}

#[derive(Default)]
struct Draft {
    first: Option<Inst>,
    last: Option<Inst>,
    phis: Vec<VReg>,
    succs: Vec<Successor>,
}

struct Successor {
    to: Block,
    args: Vec<VReg>,
    frequency: Option<f32>,
}

/// A function that is being built or changed, before allocation.
///
/// Operands change at once. Insertions, removals, substitutions, blocks, phis and edges are queued: the
/// function and the analyses show them after [`Editor::commit`], which numbers instructions and blocks anew.
pub struct Editor<'a> {
    func: &'a mut Function,
    machine: &'a Machine,
    analyses: Analyses,
    links: SecondaryMap<Inst, Link>,
    drafts: PrimaryMap<Block, Draft>,
    substitutes: SecondaryMap<VReg, Option<VReg>>,
    removed_phis: SecondaryMap<VReg, bool>,
    is_changed: bool,
    is_reshaped: bool,
}

impl<'a> Editor<'a> {
    /// An editor of `func`, which is empty or well formed.
    pub fn new(func: &'a mut Function, machine: &'a Machine) -> Self {
        Self::resume(func, machine, Analyses::default())
    }

    /// Like [`Editor::new`], with the `analyses` that [`Editor::finish`] last gave for `func`.
    pub fn resume(func: &'a mut Function, machine: &'a Machine, analyses: Analyses) -> Self {
        let mut editor = Self {
            func,
            machine,
            analyses,
            links: SecondaryMap::new(),
            drafts: PrimaryMap::new(),
            substitutes: SecondaryMap::new(),
            removed_phis: SecondaryMap::new(),
            is_changed: false,
            is_reshaped: false,
        };
        editor.read_order();
        editor
    }

    /// Commits, and gives the analyses that still hold.
    pub fn finish(mut self) -> Analyses {
        self.commit();
        self.analyses
    }

    /// The function.
    pub fn func(&self) -> &Function {
        self.func
    }

    /// The function, for its registers, tables, notes and frequencies. Leave its order to the editor.
    pub fn func_mut(&mut self) -> &mut Function {
        self.is_changed = true;
        self.func
    }

    /// Its registers.
    pub fn machine(&self) -> &'a Machine {
        self.machine
    }

    /// The use-def chains, as they were when first asked for since the last commit.
    pub fn chains(&self) -> &Chains {
        self.analyses.chains.get_or_init(|| Chains::new(self.func))
    }

    /// The dominators of the committed blocks.
    pub fn dominators(&self) -> &Dominators {
        self.analyses.dominators.get_or_init(|| Dominators::new(self.func))
    }

    /// A new virtual register.
    pub fn vreg(&mut self, class: RegClass, bytes: u8) -> VReg {
        self.func.vreg(class, bytes)
    }

    /// A new block with these phis. The first block is the entry. Unless it is given a frequency, it gets
    /// one by the loops around it.
    pub fn add_block(&mut self, phis: &[VReg]) -> Block {
        self.is_reshaped = true;
        self.func_mut().blocks.push(BlockData::default());
        self.drafts.push(Draft { phis: phis.to_vec(), ..Draft::default() })
    }

    /// Adds an edge, which passes `args` to the phis of `to`, after those that already leave `from`.
    pub fn add_edge(&mut self, from: Block, to: Block, args: &[VReg]) {
        (self.is_changed, self.is_reshaped) = (true, true);
        self.drafts[from].succs.push(Successor { to, args: args.to_vec(), frequency: None });
    }

    /// Removes the edges that leave `from`. Blocks that nothing reaches go at the commit.
    pub fn clear_edges(&mut self, from: Block) {
        (self.is_changed, self.is_reshaped) = (true, true);
        self.drafts[from].succs.clear();
    }

    /// Removes the phi that defines `vreg`, with its arguments.
    pub fn remove_phi(&mut self, vreg: VReg) {
        (self.is_changed, self.removed_phis[vreg]) = (true, true);
    }

    /// Starts an instruction `at` any place, with the origin of its neighbour if `at` names one. It must be
    /// finished.
    ///
    /// # Panics
    /// If `at` names an instruction that has been removed.
    pub fn insert(&mut self, at: At, opcode: u16, size: u8) -> InstBuilder<'_> {
        self.link(self.func.insts.next_key(), at);
        let origin = match at {
            At::Before(inst) | At::After(inst) => self.func.insts[inst].origin,
            At::Start(_) | At::End(_) => self.func.origin,
        };
        self.func_mut().build(opcode, size).origin(origin)
    }

    /// Removes `inst`. The debug values before it pass to the next instruction of its block.
    pub fn remove(&mut self, inst: Inst) {
        let Link { block: Some(block), previous, next } = std::mem::take(&mut self.links[inst]) else {
            return;
        };
        *previous.map_or(&mut self.drafts[block].first, |inst| &mut self.links[inst].next) = next;
        *next.map_or(&mut self.drafts[block].last, |inst| &mut self.links[inst].previous) = previous;
        let Notes { marks, mut debug, .. } = self.func_mut().notes.remove(&inst).unwrap_or_default();
        if let Some(next) = next.filter(|next| !debug.is_empty() || self.func.notes.contains_key(next)) {
            let notes = self.func.notes.entry(next).or_default();
            debug.append(&mut notes.debug);
            notes.debug = debug;
            // What followed the first of a bundle opens it now.
            notes.marks -= Marks::BUNDLED - marks;
        }
    }

    /// Moves `inst`, which is in no bundle, `to` another place. The debug values before it stay behind.
    pub fn move_to(&mut self, inst: Inst, to: At) {
        let (marks, access) = (self.func.marks(inst), self.func.access(inst));
        self.remove(inst);
        self.link(inst, to);
        let notes = Notes { marks, access, debug: Vec::new() };
        self.func.notes.extend((notes != Notes::default()).then_some((inst, notes)));
    }

    /// The place before `inst` at which an instruction breaks no bundle and spoils no flags.
    pub fn clear_place_before(&self, mut inst: Inst) -> At {
        while let Some(previous) = self.links[inst].previous
            && self.func.is_joined(inst)
        {
            inst = previous;
        }
        At::Before(inst)
    }

    /// Replaces the operand at `index` of `inst`. A virtual register keeps the role and the sub-register of
    /// the one that it replaces, but is [undefined](RegFlags::UNDEF) only if it says so itself.
    pub fn set_operand(&mut self, inst: Inst, index: usize, operand: Operand) {
        let range = self.func.insts[inst].operands();
        let old = &mut self.func_mut().operands[range][index];
        match operand.vreg().and(old.vreg()) {
            Some(_) => {
                old.payload = operand.payload;
                old.flags.set(RegFlags::UNDEF, operand.has(RegFlags::UNDEF));
            }
            None => *old = operand,
        }
    }

    /// Adds `operands`, with the roles that they have, at `index` of `inst`.
    ///
    /// # Panics
    /// If that makes more than 65,535.
    pub fn add_operands(&mut self, inst: Inst, index: usize, operands: &[Operand]) {
        let func = self.func_mut();
        let (range, first) = (func.insts[inst].operands(), func.operands.len());
        let count = u16::try_from(range.len() + operands.len()).expect("at most 65,535 operands");
        func.operands.extend_from_within(range);
        func.operands.splice(first + index..first + index, operands.iter().copied());
        (func.insts[inst].first, func.insts[inst].count) = (first as u32, count);
    }

    /// Removes the operand at `index` of `inst`; if that is an address, all of it.
    pub fn remove_operand(&mut self, inst: Inst, index: usize) {
        let func = self.func_mut();
        let operands = &mut func.operands[func.insts[inst].operands()][index..];
        let len = operands[0].span();
        operands.rotate_left(len);
        func.insts[inst].count -= len as u16;
    }

    /// Makes `inst`, which tests a condition, test `condition`.
    pub fn set_condition(&mut self, inst: Inst, condition: u8) {
        match self.func.operands(inst).iter().position(|operand| operand.kind == OperandKind::Condition) {
            Some(index) => {
                self.set_operand(inst, index, Operand::new(OperandKind::Condition, condition.into()))
            }
            None => self.func_mut().insts[inst].variant = condition,
        }
    }

    /// Makes all that uses `old`, debug values included, use `new`.
    pub fn substitute(&mut self, old: VReg, new: VReg) {
        let new = self.resolve(new);
        if old != new {
            (self.is_changed, self.substitutes[old]) = (true, Some(new));
        }
    }

    /// The register that stands for `vreg` once the queued substitutions are made.
    pub fn resolve(&mut self, mut vreg: VReg) -> VReg {
        while let Some(next) = self.substitutes[vreg] {
            let further = self.substitutes[next].unwrap_or(next);
            (self.substitutes[vreg], vreg) = (Some(further), further);
        }
        vreg
    }

    /// Makes the queued substitutions in `inst` now.
    pub fn refresh(&mut self, inst: Inst) {
        for index in self.func.insts[inst].operands() {
            if let Some(vreg) = self.func.operands[index].used() {
                self.func.operands[index].payload = self.resolve(vreg).as_u32();
            }
        }
    }

    /// Narrows the class of `vreg` to the registers that all its committed operands allow, and gives
    /// those. If there is none, changes nothing: one of the uses then needs a copy of its own.
    pub fn narrow_class(&mut self, vreg: VReg) -> Option<RegSet> {
        let (func, chains) = (&*self.func, self.chains());
        let bank = self.machine.allocatable[func.vregs[vreg].class as usize];
        let mut allowed = func.classes.get(&vreg).map_or(bank, |&class| class & bank);
        let mut insts: Vec<_> = match chains.def(vreg) {
            Some(Def::Inst(inst)) => vec![inst],
            _ => Vec::new(),
        };
        insts.extend(chains.uses(vreg).iter().filter_map(|used| match *used {
            Use::Operand(inst, _) => Some(inst),
            Use::Argument(..) => None,
        }));
        for inst in insts {
            let restricted = func.descriptor(inst).rules.map_or(0, |rules| rules.within.len());
            for (position, (_, operands)) in func.positions(inst).take(restricted).enumerate() {
                if operands.iter().any(|operand| operand.vreg() == Some(vreg)) {
                    allowed &= func.allowed_registers(inst, position);
                }
            }
        }
        if allowed != bank && !allowed.is_empty() {
            self.func.classes.insert(vreg, allowed);
        }
        Some(allowed).filter(|allowed| !allowed.is_empty())
    }

    fn link(&mut self, inst: Inst, at: At) {
        let (block, previous, next) = match at {
            At::Start(block) => (Some(block), None, self.drafts[block].first),
            At::End(block) => (Some(block), self.drafts[block].last, None),
            At::Before(next) => (self.links[next].block, self.links[next].previous, Some(next)),
            At::After(previous) => (self.links[previous].block, Some(previous), self.links[previous].next),
        };
        let draft = &mut self.drafts[block.expect("the neighbour has not been removed")];
        *previous.map_or(&mut draft.first, |inst| &mut self.links[inst].next) = Some(inst);
        *next.map_or(&mut draft.last, |inst| &mut self.links[inst].previous) = Some(inst);
        self.links[inst] = Link { block, previous, next };
    }

    fn read_order(&mut self) {
        for block in self.func.blocks.keys() {
            let succs = self.func.succs(block).map(|edge| {
                let EdgeData { to, frequency, .. } = self.func.edges[edge];
                Successor { to, args: self.func.args(edge).to_vec(), frequency: Some(frequency) }
            });
            let phis = self.func.phis(block).to_vec();
            self.drafts.push(Draft { phis, succs: succs.collect(), ..Draft::default() });
            self.func.insts_of(block).for_each(|inst| self.link(inst, At::End(block)));
        }
    }
}
