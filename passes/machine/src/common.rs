//! Replaces an instruction by an identical one that dominates it, and a trivial phi by its value.
//!
//! Blocks are visited in a preorder of the dominator tree, so an instruction that does not dominate the
//! present one never will again, and one table with no scopes is enough.
//!
//! Memory has *versions*, which are part of a load's key. A store starts a new version of its alias class,
//! and any other barrier or a merge starts one of all. What handles references is keyed like a load of all
//! memory, since a collector may run at a barrier. An invariant load has no version. A store is keyed by the
//! version that it starts, so the same store is known to be needless while that lasts.

use cranelift_entity::SecondaryMap;
use davit_ir_lir::*;
use foldhash::fast::FixedState;
use std::collections::HashMap;
use std::hash::{BuildHasher, Hasher};

/// Alias classes that are equal modulo this share their versions.
const CLASSES: usize = 16;

/// Eliminates common subexpressions, loads included.
#[derive(Clone, Copy, Debug, Default)]
pub struct CommonSubexpressions;

#[derive(Clone, Copy, Default)]
struct Versions {
    /// Changes with any of the classes.
    all: u32,
    classes: [u32; CLASSES],
}

impl Versions {
    fn of(&self, class: AliasClass) -> u32 {
        if class == AliasClass::ANY { self.all } else { self.classes[usize::from(class.0) % CLASSES] }
    }

    fn renew(&mut self, class: AliasClass, version: u32) {
        self.all = version;
        match class {
            AliasClass::ANY => self.classes.fill(version),
            _ => self.classes[usize::from(class.0) % CLASSES] = version,
        }
    }
}

#[derive(Default)]
struct Walk {
    /// By its hash and version: the latest instruction that was kept, and its block.
    known: HashMap<(u64, u32), (Inst, Block), FixedState>,
    at_end: SecondaryMap<Block, Versions>,
    /// The latest version.
    clock: u32,
}

impl Pass for CommonSubexpressions {
    fn name(&self) -> &'static str {
        "machine-cse"
    }

    fn run(&mut self, editor: &mut Editor<'_>) {
        let mut children = SecondaryMap::<Block, Vec<Block>>::new();
        let mut open = Vec::new();
        for block in editor.func().blocks.keys().rev() {
            editor.dominators().parent(block).map_or(&mut open, |parent| &mut children[parent]).push(block);
        }
        let (mut walk, mut replaced) = (Walk::default(), Vec::new());
        while let Some(block) = open.pop() {
            remove_trivial_phis(editor, block);
            walk.block(editor, block, &mut replaced);
            open.append(&mut children[block]);
        }
        replaced.into_iter().for_each(|inst| editor.remove(inst));
    }
}

fn remove_trivial_phis(editor: &mut Editor, block: Block) {
    for position in 0..editor.func().phis(block).len() {
        let (func, phi) = (editor.func(), editor.func().phis(block)[position]);
        let is_alike = |&value: &VReg| func.vregs[value].traced == func.vregs[phi].traced;
        if let Some(value) = func
            .trivial_phi(block, position)
            .filter(|value| is_alike(value) && !func.classes.contains_key(&phi))
        {
            editor.substitute(phi, value);
            editor.remove_phi(phi);
        }
    }
}

impl Walk {
    fn block(&mut self, editor: &mut Editor, block: Block, replaced: &mut Vec<Inst>) {
        let mut versions = Versions::default();
        match *editor.func().preds(block) {
            [edge] => versions = self.at_end[editor.func().edges[edge].from],
            _ => versions.renew(AliasClass::ANY, self.tick()),
        }
        for inst in editor.func().insts_of(block) {
            editor.refresh(inst);
            let func = editor.func();
            if func.is_load_fold_barrier(inst) {
                replaced.extend(self.repeats_store(func, block, inst, &mut versions).then_some(inst));
            } else if func.is_safe_to_move(inst, false)
                && let Some(leader) = self.leader(editor, block, inst, &versions)
            {
                let pairs: Vec<_> = func.defs(inst).zip(func.defs(leader)).collect();
                pairs.into_iter().for_each(|(old, new)| editor.substitute(old, new));
                replaced.push(inst);
            }
        }
        self.at_end[block] = versions;
    }

    /// The instruction that can stand for `inst`. If there is none, `inst` may stand for later ones.
    fn leader(&mut self, editor: &Editor, block: Block, inst: Inst, versions: &Versions) -> Option<Inst> {
        let func = editor.func();
        let version = match func.access(inst) {
            _ if func.is_safe_to_move(inst, true) => 0,
            access => versions.of(access.map_or(AliasClass::ANY, |access| access.class)),
        };
        let entry = self.known.entry((hash(func, inst, Defs::Ignore), version)).or_insert((inst, block));
        let (leader, home) = *entry;
        let has_its_class = |(old, new): (VReg, VReg)| func.classes.get(&old) == func.classes.get(&new);
        if leader != inst
            && editor.dominators().dominates(home, block)
            && func.is_identical(leader, inst, Defs::Ignore)
            && func.defs(inst).zip(func.defs(leader)).all(has_its_class)
        {
            return Some(leader);
        }
        *entry = (inst, block);
        None
    }

    /// Whether the barrier `inst` only stores what the last write to its memory did. If not, it starts a version.
    fn repeats_store(&mut self, func: &Function, block: Block, inst: Inst, versions: &mut Versions) -> bool {
        let (class, row) = (class_written(func, inst), func.descriptor(inst));
        let only_stores = func.memory_effect(inst) == MemoryEffect::Writes
            && !func.is_volatile(inst)
            && (row.traits - Traits::ESSENTIAL).is_empty()
            && row.flags == FlagsEffect::None
            && func.marks(inst).is_empty()
            && !func.is_bundled(inst)
            && !func.has_operand(inst, OperandKind::Physical);
        let key = only_stores.then(|| hash(func, inst, Defs::Compare));
        let earlier = key.and_then(|key| self.known.get(&(key, versions.of(class))));
        if earlier.is_some_and(|&(earlier, _)| func.is_identical(earlier, inst, Defs::Compare)) {
            return true;
        }
        versions.renew(class, self.tick());
        self.known.extend(key.map(|key| ((key, self.clock), (inst, block))));
        false
    }

    fn tick(&mut self) -> u32 {
        self.clock += 1;
        self.clock
    }
}

fn hash(func: &Function, inst: Inst, defs: Defs) -> u64 {
    let mut hasher = FixedState::default().build_hasher();
    func.hash_inst(inst, defs, &mut hasher);
    hasher.finish()
}

/// The memory that the barrier `inst` may change: its own class if it is a plain store, and else all.
fn class_written(func: &Function, inst: Inst) -> AliasClass {
    let is_plain = matches!(func.memory_effect(inst), MemoryEffect::Writes | MemoryEffect::Updates)
        && !func.is_volatile(inst)
        && !func.descriptor(inst).has(Traits::CALLS | Traits::SAFEPOINT | Traits::SAVES);
    func.access(inst).filter(|_| is_plain).map_or(AliasClass::ANY, |access| access.class)
}
