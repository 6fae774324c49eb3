//! Calls a hook before calls, where it can do what their callees might have done.
//!
//! A conditional call keeps its condition, since its callee may do more than collect. The hook before it is
//! unconditional and saves registers in the same way, so every poll and release is a safepoint that is taken.

use davit_ir_core::{CallFlags, Declarations, Effects, Node, Opcode, SigId, Signature, Type};
use davit_ir_ssa::Body;
use std::sync::Arc;

/// Calls the function at `address`, which has [`HookCalls::signature`], before some calls.
///
/// This is no [`Pass`](davit_ir_ssa::Pass), because it gives the function a copy of its declarations with
/// that signature added, which must outlive the code.
#[derive(Default)]
pub struct HookCalls {
    /// The declarations that were last copied, the copy, and the signature in it.
    copied: Option<(std::sync::Weak<Declarations>, Arc<Declarations>, SigId)>,
}

impl HookCalls {
    /// The hook's argument has this bit before a safepoint. Without it, the hook must not collect.
    pub const SAFEPOINT: u32 = 1;
    /// It has this bit before any call in a function with patch points.
    pub const PATCHABLE: u32 = 2;

    /// The hook takes an `i32`.
    pub fn signature() -> Signature {
        Signature::new([Type::I32], [])
    }

    /// Queues a call of `address` before each call that has any of the bits `wanted`.
    pub fn apply(&mut self, body: &mut Body, address: usize, wanted: u32) {
        let func = body.func();
        let patchable = func.order.iter().any(|&inst| func[inst].op == Opcode::PatchPoint);
        let (mut sites, mut described) = (Vec::new(), None);
        for &inst in &func.order {
            let node = &func[inst];
            if node.op == Opcode::DuringCall {
                described = Some(inst);
            } else if node.op.has(Effects::CALLS) {
                let bits = (u32::from(node.is_safepoint()) * Self::SAFEPOINT)
                    | (u32::from(patchable) * Self::PATCHABLE);
                let is_conditional = matches!(node.op, Opcode::CallIf | Opcode::Release);
                let anchor = described.take().unwrap_or(inst);
                sites.extend((bits & wanted != 0).then_some((anchor, bits & wanted, is_conditional)));
            }
        }
        if sites.is_empty() {
            return;
        }
        let sig = self.declare(body);
        for (anchor, bits, is_conditional) in sites {
            let mut flags = CallFlags::empty();
            flags.set(CallFlags::NO_COLLECT, bits & Self::SAFEPOINT == 0);
            flags.set(CallFlags::PRESERVES, is_conditional);
            let (hook, bits) =
                (body.constant(Type::Ptr, address as u64), body.constant(Type::I32, bits.into()));
            let call: Node = body.func_mut().call_indirect_node(sig, hook, &[bits]);
            body.insert_before(anchor, call.with_call_effects(flags.into()));
        }
    }

    fn declare(&mut self, body: &mut Body) -> SigId {
        let decls = &mut body.func_mut().decls;
        let known = self.copied.take().filter(|copied| copied.0.as_ptr() == Arc::as_ptr(decls));
        let (_, copy, sig) = self.copied.insert(known.unwrap_or_else(|| {
            let mut copy = Declarations::clone(decls);
            let sig = copy.signature(Self::signature());
            (Arc::downgrade(decls), Arc::new(copy), sig)
        }));
        *decls = copy.clone();
        *sig
    }
}
