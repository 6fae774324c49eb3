//! Keeps the calls that hide where an address comes from.
//!
//! A `ptr` that `bitcast` makes of the bits of a reference must not cross a safepoint, but each function is
//! checked by itself: an address that passes through a call is a plain one on the other side. Inlining that
//! call could turn two valid functions into one that is refused.

use crate::splice::Site;
use davit_ir_core::*;
use davit_ir_ssa::{Body, Cfg, Flow, derived_from};

/// Drops the `sites` through which the address of an object passes, if any function could make it raw.
pub fn keep_hidden(body: &Body, sites: &mut Vec<Site>, callees: &[Function]) {
    let func = body.func();
    let has = |test: fn(&Node) -> bool| callees.iter().chain([func]).any(|f| f.nodes.values().any(test));
    if sites.is_empty()
        || !has(|node| node.ty == Type::Ref)
        || !has(|node| node.op == Opcode::Bitcast && node.ty == Type::Ptr)
    {
        return;
    }
    let returns_address = |callee: &Function| {
        let passes = passes_address(callee, &Flow::new(Cfg(callee), callee.layout[0]));
        callee.order.iter().any(|&inst| callee[inst].op == Opcode::Return && passes(inst))
    };
    let returning: Vec<_> = callees.iter().map(returns_address).collect();
    let passes = passes_address(func, body.flow());
    sites.retain(|site| !returning[site.callee] && !passes(func.order[site.index]));
}

/// A test for whether an instruction has an operand that is derived from a reference, and is none itself.
fn passes_address<'a>(func: &'a Function, flow: &Flow) -> impl Fn(Value) -> bool + use<'a> {
    let derived = derived_from(func, flow, |node| node.ty == Type::Ref || node.op == Opcode::Untag);
    move |inst| func.operands(&func[inst]).iter().any(|&v| derived[v.index()] && func.ty(v) != Type::Ref)
}
