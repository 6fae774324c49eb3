//! Generates calls: direct, indirect, in tail position and through a method table, of earlier functions and of imports.

use super::arena::{METHODS, TABLE_POINTER};
use super::writer::Writer;
use crate::fuzz::Choices;
use davit_ir_core::{Access, CallFlags, EntityRef, Function, Node, Type, Value};

/// No call is made that could run more instructions than this, counting the loops around it.
const BUDGET: usize = 20_000;

impl Writer<'_> {
    /// Calls something, if anything is cheap enough, and offers its results.
    pub fn call(&mut self, c: &Choices) {
        let environment = self.environment;
        let affordable = || environment.callees.iter().filter(|callee| callee.cost * self.weight <= BUDGET);
        let Some(&callee) = c.recent(affordable()) else { return };
        let (sig, params) =
            (environment.decls.functions[callee.id].sig, &environment.decls.signature_of(callee.id).params);
        let twin = c.any(affordable().filter(|other| environment.decls.functions[other.id].sig == sig));
        let twin = twin.map_or(callee.id, |twin| twin.id);

        let mut args = if callee.pointers { vec![self.base(), self.scratch(c)] } else { Vec::new() };
        for &ty in &params[args.len()..] {
            args.push(if c.one_in(4) { self.data(c, ty) } else { self.existing(c, ty) });
        }
        let node = match c.below(5) {
            1 => {
                let mut target = self.emit(Node::func_addr(callee.id));
                if c.one_in(2) {
                    let (cond, other) = (self.condition(c), self.emit(Node::func_addr(twin)));
                    target = self.select(cond, target, other);
                }
                self.func.call_indirect_node(sig, target, &args)
            }
            2 if callee.pointers => {
                let (target, entry) = (self.emit(Node::func_addr(callee.id)), 8 * c.pick(&[0, 1, 16]));
                self.emit(Node::store(Access::of(Type::Ptr), self.base(), METHODS + entry, target));
                self.func.call_method_node(sig, (TABLE_POINTER, entry), &args)
            }
            _ => self.func.call_node(callee.id, &args),
        };
        // Pointers are freely made from references here, and such a pointer may not cross a safepoint.
        let manner = c.weighted(&[(4, CallFlags::empty()), (1, CallFlags::COLD), (1, CallFlags::PRESERVES)]);
        let call = self.emit(node.with_call_effects((CallFlags::NO_COLLECT | manner).into()));
        self.cost += callee.cost * self.weight;
        self.func.results(call).filter(|_| !c.one_in(8)).for_each(|result| self.offer(result));
    }

    /// A tail call, if there is a callee for which the convention allows one.
    pub fn tail_call(&mut self, c: &Choices) -> Option<Node> {
        let (environment, own) = (self.environment, self.func.signature().clone());
        let convention = &environment.conventions[usize::from(own.conv.0)];
        let callee = c.any(environment.callees.iter().filter(|callee| {
            let signature = environment.decls.signature_of(callee.id);
            let fits = || {
                let (ours, theirs) = (convention.places(&own), convention.places(signature));
                convention.callee_pops
                    || theirs.param_bytes <= ours.param_bytes && theirs.results == ours.results
            };
            callee.pointers
                && callee.cost <= BUDGET
                && (signature.conv, &signature.results) == (own.conv, &own.results)
                && fits()
        }))?;
        let unchanged = if convention.repins { 2 } else { convention.pinned.len().max(2) };
        let mut args: Vec<_> = (0..unchanged).map(Value::new).collect();
        for &ty in &environment.decls.signature_of(callee.id).params[unchanged..] {
            args.push(self.existing(c, ty));
        }
        self.cost += callee.cost;
        Some(Function::tail_call_node(if c.one_in(3) {
            let target = self.emit(Node::func_addr(callee.id));
            self.func.call_indirect_node(environment.decls.functions[callee.id].sig, target, &args)
        } else {
            self.func.call_node(callee.id, &args)
        }))
    }
}
