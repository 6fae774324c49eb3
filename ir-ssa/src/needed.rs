//! Which instructions a function's effects and results depend on.

use crate::Flow;
use davit_ir_core::*;

/// For each node: whether it is essential, or something that is needs it.
pub fn needed(func: &Function, flow: &Flow) -> Vec<bool> {
    let insts = flow.order().iter().flat_map(|&block| func.insts(block));
    let mut pending: Vec<_> = insts.copied().filter(|&inst| func[inst].is_essential()).collect();
    let mut needed = vec![false; func.nodes.len()];
    while let Some(value) = pending.pop() {
        if needed.get_mut(value.index()).is_some_and(|seen| !std::mem::replace(seen, true)) {
            pending.extend_from_slice(func.operands(&func[value]));
        }
    }
    needed
}
