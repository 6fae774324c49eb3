//! Which memory instructions and loops touch.

use davit_ir_core::*;
use davit_ir_ssa::{Body, refill};

/// The memory that `node` may change. A volatile load counts as a write, since others change its bytes.
#[inline]
pub fn written_class(node: &Node) -> Option<AliasClass> {
    match node.op {
        Opcode::Store => Some(node.access().class()),
        Opcode::Load => node.access().has(MemFlags::VOLATILE).then(|| node.access().class()),
        Opcode::KeepAlive | Opcode::Nop => None,
        // The declared effects of a release are its destructor's, and its count has no class.
        op if op.has(Effects::CALLS) && op != Opcode::Release => node.call_effects().writes(),
        op => op.has(Effects::WRITES).then_some(AliasClass::ANY),
    }
}

/// The memory whose bytes may be seen because of `node`. Whoever catches a trap can see all of it.
#[inline]
pub fn read_class(node: &Node) -> Option<AliasClass> {
    let effects = node.effects();
    match node.op {
        _ if effects.contains(Effects::TRAPS) => Some(AliasClass::ANY),
        Opcode::Load | Opcode::Store => effects.contains(Effects::READS).then(|| node.access().class()),
        Opcode::MemFill | Opcode::KeepAlive | Opcode::Nop => None,
        _ => effects.intersects(Effects::READS | Effects::WRITES).then_some(AliasClass::ANY),
    }
}

/// Whether `node` is a `bitcast` that must stay between the same safepoints: it may see the address of an
/// object, or make a raw pointer of one.
#[inline]
pub fn is_pinned_cast(func: &Function, node: &Node) -> bool {
    node.op == Opcode::Bitcast && (node.ty == Type::Ptr || func.observes_address(node))
}

/// A set of alias classes, in which those that are equal modulo 64 count as one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Classes(u64);

impl Classes {
    /// Adds what `node` may write.
    #[inline]
    pub fn add_writes(&mut self, node: &Node) {
        self.0 |= written_class(node).map_or(0, Self::bits);
    }

    /// Whether an access of `class` may touch memory of the set.
    #[inline]
    pub fn may_overlap(self, class: AliasClass) -> bool {
        self.0 & Self::bits(class) != 0
    }

    #[inline]
    fn bits(class: AliasClass) -> u64 {
        if class == AliasClass::ANY { u64::MAX } else { 1 << (class.0 % 64) }
    }
}

/// What each loop may write. It is worked out for the whole function when first asked for.
#[derive(Default)]
pub struct LoopWrites(Vec<Classes>);

impl LoopWrites {
    /// Forgets the previous function.
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// What the loop of `header` may write, with its inner loops.
    pub fn of(&mut self, body: &Body, header: Block) -> Classes {
        let (func, flow) = (body.func(), body.flow());
        if self.0.is_empty() {
            refill(&mut self.0, func.blocks.len(), Classes::default());
            for &block in flow.order().iter().rev() {
                let Some(around) = flow.loop_header(block) else { continue };
                let mut written = self.0[around.index()];
                if written.0 != u64::MAX {
                    func.insts(block).iter().for_each(|&inst| written.add_writes(&func[inst]));
                    self.0[around.index()] = written;
                }
                if let Some(outer) = flow.outer_loop(block).filter(|_| around == block) {
                    self.0[outer.index()].0 |= written.0;
                }
            }
        }
        self.0[header.index()]
    }
}
