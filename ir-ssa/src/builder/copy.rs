//! Copies of instructions from another function, for a pass that rebuilds one.

use super::{Builder, MISSING, Results};
use davit_ir_core::*;

impl Builder {
    /// Appends a copy of `inst` of `source`, whose declarations and slots this function shares, with other
    /// `operands`. It must be no phi or parameter, and name no block. Gives its results, or else itself.
    pub fn copy(&mut self, source: &Function, inst: Value, operands: &[Value]) -> Results {
        let Some(node) = source.nodes.get(inst).copied() else {
            return Results::from_elem(
                self.fail(format!("{inst} is not in the function that it is copied from")),
                2,
            );
        };
        let is_bound = matches!(node.op, Opcode::Phi | Opcode::Param | Opcode::Proj)
            || node.op.has(Effects::GENERATOR)
            || node.op.has(Effects::ENDS) && source.edges(&node).next().is_some();
        if is_bound || operands.len() != source.operands(&node).len() {
            let failed = self.fail(format!("`{}` cannot be copied with these operands", node.op.name()));
            return Results::from_elem(failed, source.result_count(&node).max(1));
        }
        let node = self.body.func.copy_node(source, node, operands.iter().copied());
        self.has_volatile_pointers |= node.is_volatile_pointer();
        let value = match node.op {
            _ if node.op.has(Effects::CALLS) => return self.perform_call(node),
            _ if node.op.has(Effects::FLOATS) => self.floating(node),
            _ if node.op.has(Effects::ENDS) => {
                self.end(node);
                MISSING
            }
            Opcode::DuringCall => {
                self.during_call(operands[0]);
                MISSING
            }
            _ => self.perform(node),
        };
        match value {
            MISSING => Results::from_elem(MISSING, 2),
            _ => (value.index()..).take(source.result_count(&node).max(1)).map(Value::new).collect(),
        }
    }
}
