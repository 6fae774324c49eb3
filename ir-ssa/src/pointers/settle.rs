//! Rewrites interior pointers so that each is at most two `ptr_add`s and an `untag` from its reference.
//!
//! A longer chain becomes its anchor plus the sum of its offsets. A phi or select of pointers with one anchor
//! becomes that anchor, which dominates it, plus a phi or select of offsets. With several anchors, the
//! references are merged too: an `untag` then counts as minus the tag, which a move leaves alone, and a
//! pointer that is not interior as the null reference plus its address.

use super::Origin;
use crate::{Body, fold};
use davit_ir_core::*;

/// The most `ptr_add`s between an interior pointer and its anchor.
const DEPTH: usize = 2;

pub(super) fn settle(body: &mut Body, origins: &[Origin]) {
    // Each phi of pointers as it was, with the phis that stand for it.
    let mut merges = Vec::new();
    let mut settler = Settler { body, origins, at: Value::MISSING };
    for rank in 0..settler.body.func.layout.len() {
        let (func, first) = (&settler.body.func, merges.len());
        let block = func.layout[rank];
        let (range, phis) = (func.blocks[block].range(), func.phis(block).len());
        settler.at = func.order[range.start + phis];
        for index in range.start..range.start + phis {
            let phi = settler.body.func.order[index];
            if settler.body.func.ty(phi) == Type::Ptr && origins[phi.index()].is_interior() {
                let base = match origins[phi.index()] {
                    Origin::Anchor(anchor) => anchor,
                    _ => settler.empty_phi(Type::Ref),
                };
                merges.push((phi, settler.body.func[phi], base, settler.empty_phi(Type::I64)));
            }
        }
        for &(phi, _, base, offset) in &merges[first..] {
            settler.body.move_before(settler.at, phi);
            settler.body.set(phi, Node::binary(Opcode::PtrAdd, Type::Ptr, base, offset));
        }
        for index in range.start + phis..range.end {
            settler.at = settler.body.func.order[index];
            settler.instruction();
        }
    }
    for (phi, old, base, offset) in merges {
        let is_mixed = origins[phi.index()] == Origin::Several;
        let (mut bases, mut offsets) = (Vec::new(), Vec::new());
        for (from, pointer) in settler.body.func.incoming(&old).collect::<Vec<_>>() {
            settler.at = settler.body.func.terminator(from);
            let parts = settler.split(pointer, is_mixed);
            bases.push((from, parts.0));
            offsets.push((from, parts.1));
        }
        settler.body.set_incoming(offset, &offsets);
        if is_mixed {
            settler.body.set_incoming(base, &bases);
        }
    }
    body.commit();
}

struct Settler<'a> {
    body: &'a mut Body,
    origins: &'a [Origin],
    /// The instruction before which new ones go.
    at: Value,
}

impl Settler<'_> {
    fn instruction(&mut self) {
        let (node, origin) = (self.body.func[self.at], self.origins[self.at.index()]);
        let (base, offset) = match node.op {
            _ if node.ty != Type::Ptr || !origin.is_interior() => return,
            Opcode::PtrAdd if self.chain(self.at).count() > DEPTH + 1 => self.split(self.at, false),
            Opcode::Select | Opcode::SelectGuard => {
                let [yes, no] = [1, 2].map(|i| self.split(node.args[i], origin == Origin::Several));
                let mut select = |ty, yes, no| {
                    if yes == no {
                        yes
                    } else {
                        self.emit(Node::ternary(node.op, ty, [node.args[0], yes, no]))
                    }
                };
                (select(Type::Ref, yes.0, no.0), select(Type::I64, yes.1, no.1))
            }
            _ => return,
        };
        self.body.set(self.at, Node::binary(Opcode::PtrAdd, Type::Ptr, base, offset));
    }

    /// `pointer` and what it is derived from, back to its anchor.
    fn chain(&self, pointer: Value) -> impl Iterator<Item = Value> {
        let func = &self.body.func;
        std::iter::successors(Some(pointer), |&v| (func[v].op == Opcode::PtrAdd).then(|| func[v].args[0]))
    }

    /// `pointer` as its anchor, or if `to_reference` as a `ref`, and an `i64` offset.
    fn split(&mut self, mut pointer: Value, to_reference: bool) -> (Value, Value) {
        if !self.origins[pointer.index()].is_interior() {
            return (
                self.body.constant(Type::Ref, 0),
                self.emit(Node::unary(Opcode::Bitcast, Type::I64, pointer)),
            );
        }
        let mut offset = self.body.constant(Type::I64, 0);
        while let Node { op: Opcode::PtrAdd, args: [base, mut bytes, _], .. } = self.body.func[pointer] {
            if self.body.func.ty(bytes) == Type::I32 {
                bytes = self.emit(Node::unary(Opcode::ZExt, Type::I64, bytes));
            }
            (pointer, offset) = (base, self.combine(Opcode::Add, offset, bytes));
        }
        if to_reference && let Node { op: Opcode::Untag, args: [word, mask, _], .. } = self.body.func[pointer]
        {
            let bits = self.emit(Node::unary(Opcode::Bitcast, Type::I64, word));
            let tag_mask = self.emit(Node::unary(Opcode::Not, Type::I64, mask));
            let tag = self.combine(Opcode::And, bits, tag_mask);
            (pointer, offset) = (word, self.combine(Opcode::Sub, offset, tag));
        }
        (pointer, offset)
    }

    fn combine(&mut self, op: Opcode, x: Value, y: Value) -> Value {
        if op == Opcode::Add && self.body.func.constant(x) == Some(0) {
            return y;
        }
        self.emit(Node::binary(op, Type::I64, x, y))
    }

    fn empty_phi(&mut self, ty: Type) -> Value {
        let node = self.body.func.phi_node(ty, &[]);
        self.body.insert_before(self.at, node)
    }

    /// Inserts the pure `node`, unless all its operands are constant.
    fn emit(&mut self, node: Node) -> Value {
        match fold::evaluate_all(&self.body.func, &node) {
            Some([bits, _]) => self.body.constant(node.ty, bits),
            None => self.body.insert_before(self.at, node),
        }
    }
}
