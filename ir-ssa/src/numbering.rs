//! The table behind value numbering.
//!
//! Most nodes are the first to use their newest operand, and so cannot equal an earlier one. That first
//! user is therefore kept by the operand's index, and only later ones are hashed. Constants have no
//! operands, but mostly repeat; a small cache in front of the hash table catches those.

use davit_ir_core::{EntityRef, Node, Value};
use indexmap::IndexMap;

/// The size of the cache of nodes without operands.
const RECENT: usize = 256;

/// Finds the value that already computes a node.
pub(crate) struct ValueTable {
    /// The first users, each with the operand under which it is filed.
    firsts: Vec<(Node, Value, Value)>,
    /// By operand: an index into `firsts`, which is stale unless that entry names the operand.
    filed: Vec<u32>,
    /// By a quick hash: an index into `map`, which is stale unless that entry has the node.
    recent: Box<[u32; RECENT]>,
    map: IndexMap<Node, Value, foldhash::fast::FixedState>,
}

impl Default for ValueTable {
    fn default() -> Self {
        Self {
            firsts: Vec::new(),
            filed: Vec::new(),
            recent: Box::new([0; RECENT]),
            map: IndexMap::default(),
        }
    }
}

impl ValueTable {
    /// Forgets everything. Clearing costs the capacity, so a table that a far larger function
    /// has inflated is dropped instead.
    pub fn clear(&mut self) {
        self.firsts.clear();
        if self.map.capacity() > 8192 + 16 * self.map.len() {
            self.map = IndexMap::default();
        } else if !self.map.is_empty() {
            self.map.clear();
        }
    }

    /// Forgets what is quick to forget, when nothing recorded so far will be usable again.
    #[inline]
    pub fn retire(&mut self) {
        self.firsts.clear();
    }

    /// The value recorded for `node`, if `usable` accepts it. Otherwise records `fresh` in its place.
    #[inline(always)]
    pub fn find_or_record(
        &mut self,
        node: Node,
        fresh: Value,
        usable: impl FnOnce(Value) -> bool,
    ) -> Option<Value> {
        let [a, b, _] = node.operands_or(Value::new(0));
        let (newest, count) = (a.max(b), self.firsts.len());
        if self.filed.len() <= newest.index() {
            self.grow(newest);
        }
        let filed = &mut self.filed[newest.index()];
        let known = match self.firsts.get(*filed as usize).filter(|first| first.2 == newest) {
            Some(first) if first.0 == node => &mut self.firsts[*filed as usize].1,
            Some(_) => self.hashed(node, fresh),
            None => {
                *filed = count as u32;
                self.firsts.push((node, fresh, newest));
                return None;
            }
        };
        if *known != fresh && usable(*known) {
            return Some(*known);
        }
        *known = fresh;
        None
    }

    /// The one value for `node`, which has no operands: `fresh`, unless there has been another.
    #[inline(always)]
    pub fn intern(&mut self, node: Node, fresh: Value) -> Value {
        let [low, high, extra] = node.args.map(Value::as_u32);
        let slot =
            ((low ^ high ^ extra ^ (node.ty as u32) << 20).wrapping_mul(0x9e37_79b9) >> 24) as usize % RECENT;
        match self.map.get_index(self.recent[slot] as usize) {
            Some((known, &value)) if *known == node => value,
            _ => self.intern_slowly(node, fresh, slot),
        }
    }

    #[inline(never)]
    fn intern_slowly(&mut self, node: Node, fresh: Value, slot: usize) -> Value {
        let entry = self.map.entry(node);
        self.recent[slot] = entry.index() as u32;
        *entry.or_insert(fresh)
    }

    #[inline(never)]
    fn hashed(&mut self, node: Node, fresh: Value) -> &mut Value {
        self.map.entry(node).or_insert(fresh)
    }

    #[cold]
    fn grow(&mut self, to_hold: Value) {
        self.filed.resize(to_hold.index() + 1024, 0);
    }
}
