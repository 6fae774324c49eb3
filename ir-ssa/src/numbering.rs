//! The table behind value numbering.

use davit_ir_core::{Node, Value};
use indexmap::IndexMap;

/// Finds the value that already computes a node.
#[derive(Default)]
pub struct ValueTable {
    map: IndexMap<Node, Value, foldhash::fast::FixedState>,
}

impl ValueTable {
    /// Forgets everything. Clearing costs the capacity, so a table that a far larger function
    /// has inflated is dropped instead.
    pub fn clear(&mut self) {
        if self.map.capacity() > 4096 + 16 * self.map.len() {
            self.map = IndexMap::default();
        } else if !self.map.is_empty() {
            self.map.clear();
        }
    }

    /// The value recorded for `node`, if `usable` accepts it. Otherwise records `fresh` in its place.
    #[inline]
    pub fn find_or_record(
        &mut self,
        node: Node,
        fresh: Value,
        usable: impl FnOnce(Value) -> bool,
    ) -> Option<Value> {
        let known = self.map.entry(node).or_insert(fresh);
        if *known != fresh && usable(*known) {
            return Some(*known);
        }
        *known = fresh;
        None
    }
}
