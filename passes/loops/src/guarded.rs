//! Confines a loop pass to the functions that speculate.

use davit_ir_core::Opcode;
use davit_ir_ssa::{Body, Pass, Source};

/// Runs a pass only on functions that have both a loop and a snapshot.
///
/// Guards come from dynamic languages, whose loops nothing has optimized yet. Other code has often been
/// through an optimizing compiler already, and would pay for the pass without gaining.
#[derive(Default)]
pub struct IfGuarded<P>(pub P);

impl<P: Pass> Pass for IfGuarded<P> {
    fn name(&self) -> &'static str {
        self.0.name()
    }

    fn run(&mut self, body: &mut Body, source: &dyn Source) {
        if body.flow().has_loops() && body.func().nodes.values().any(|node| node.op == Opcode::Snapshot) {
            self.0.run(body, source);
        }
    }
}
