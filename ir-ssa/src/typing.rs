//! The typing rule of each instruction, which the builder and the verifier share.

use crate::limits;
use davit_ir_core::*;

/// The type of `value`, or void if there is no such value.
#[inline(always)]
pub(crate) fn type_of(func: &Function, value: Value) -> Type {
    func.nodes.get(value).map_or(Type::Void, |node| node.ty)
}

#[inline(always)]
fn need(holds: bool, rule: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(rule) }
}

#[inline(always)]
fn is_address(ty: Type) -> bool {
    matches!(ty, Type::Ptr | Type::Ref)
}

/// Checks `node`, whose pool range must be valid. The error completes a sentence about the opcode.
#[inline(always)]
pub(crate) fn check(func: &Function, node: &Node) -> Result<(), &'static str> {
    let (ty, arg) = (node.ty, |i: usize| type_of(func, node.args[i]));
    match node.op.shape() {
        Shape::Unary(Class::Int) => need(ty.is_int() && arg(0) == ty, "needs an integer"),
        Shape::Unary(_) => need(ty.is_float() && arg(0) == ty, "needs a float"),
        Shape::Binary(Class::Int) | Shape::Flagged | Shape::Widening => {
            need(ty.is_int() && arg(0) == ty && arg(1) == ty, "needs two integers of one type")
        }
        Shape::Binary(_) => {
            need(ty.is_float() && arg(0) == ty && arg(1) == ty, "needs two floats of one type")
        }
        Shape::Shift => {
            need(ty.is_int() && arg(0) == ty && arg(1).is_int(), "needs an integer and an integer count")
        }
        Shape::Convert(from, to, width) => {
            need(from.contains(arg(0)) && to.contains(ty), "does not convert between such types")?;
            match width {
                Width::Wider => need(ty.bits() > arg(0).bits(), "needs a result wider than its operand"),
                Width::Narrower => {
                    need(ty.bits() < arg(0).bits(), "needs a result narrower than its operand")
                }
                Width::Same => {
                    need(ty.bits() == arg(0).bits() && ty != arg(0), "needs another type of the same size")
                }
                Width::Free => Ok(()),
            }
        }
        Shape::Carrying | Shape::Ternary | Shape::Vector(..) | Shape::Atomic(_) => check_wide(func, node),
        Shape::Tagging(_) => check_tagging(func, node),
        _ => match node.op {
            Opcode::Icmp => need(
                ty == Type::I32
                    && usize::from(node.aux) < IntCond::ALL.len()
                    && arg(0) == arg(1)
                    && (arg(0).is_int() || is_address(arg(0))),
                "needs two integers, pointers or references of one type",
            ),
            Opcode::PtrAdd => need(
                ty == Type::Ptr && is_address(arg(0)) && matches!(arg(1), Type::I32 | Type::I64),
                "needs a ptr or ref and an i64 or i32",
            ),
            Opcode::Load => check_access(node.access(), arg(0), ty),
            Opcode::Store => {
                need(ty == Type::Void, "has no result")?;
                check_access(node.access(), arg(0), arg(1))
            }
            Opcode::Jump | Opcode::Branch => {
                need(ty == Type::Void, "has no result")?;
                let last = node.target(usize::from(node.op == Opcode::Branch));
                need(node.op == Opcode::Jump || arg(0).is_int(), "needs an integer condition")?;
                need(node.op == Opcode::Jump || node.target(0) != last, "needs two different blocks")?;
                need(func.blocks.is_valid(node.target(0).max(last)), "names a block that does not exist")
            }
            _ => check_rare(func, node),
        },
    }
}

#[inline(always)]
fn check_access(access: Access, address: Type, value: Type) -> Result<(), &'static str> {
    need(is_address(address), "needs a ptr or ref as its address")?;
    need(
        access.bytes() == value.bytes()
            || value.is_int() && access.bytes() < value.bytes()
            || value == Type::V128 && matches!(access.bytes(), 4 | 8) && !access.has(MemFlags::SIGNED),
        "needs a value of the access's size, a wider integer, or a v128 for 4 or 8 bytes without `signed`",
    )
}

/// Carries, `fma`, vectors and atomics.
#[inline(never)]
fn check_wide(func: &Function, node: &Node) -> Result<(), &'static str> {
    use Opcode::*;
    let (ty, arg) = (node.ty, |i: usize| type_of(func, node.args[i]));
    let count = node.inline_operands().len();
    match node.op.shape() {
        Shape::Carrying => need(
            ty.is_int() && arg(0) == ty && arg(1) == ty && arg(2) == Type::I32,
            "needs two integers of one type and an i32",
        ),
        Shape::Vector(form, lanes) => {
            let lane = node.lane();
            need(lanes.contains(lane), "does not take such lanes")?;
            let details = match form {
                VectorForm::Extract | VectorForm::Insert => lane.lane_count() as usize,
                VectorForm::Compare if node.op == VIcmp => IntCond::ALL.len(),
                VectorForm::Compare => FloatCond::ALL.len(),
                _ => 1,
            };
            need(usize::from(node.detail()) < details, "names a lane or condition that does not exist")?;
            let fits = |i| {
                arg(i) == form.operand(i, lane) || (form, i) == (VectorForm::ByCount, 1) && arg(i).is_int()
            };
            need((0..count).all(fits), "needs vectors, and scalars of its lanes' type")?;
            need(ty == form.result(lane), "has the wrong result type")
        }
        Shape::Atomic(_) => {
            let value = if count == 1 { ty } else { arg(1) };
            need(is_address(arg(0)), "needs a ptr or ref as its address")?;
            need(node.aux & !u16::from(MemFlags::TRAPS.bits()) == 0, "takes no flag but `traps`")?;
            if matches!(node.op, AtomicLoad | AtomicStore | AtomicSwap | AtomicCas) {
                need(value.is_int() || is_address(value), "needs an integer, ptr or ref as its value")?;
            } else {
                need(value.is_int(), "needs an integer as its value")?;
            }
            need(count < 3 || arg(2) == value, "needs two values of one type")?;
            need(ty == if node.op == AtomicStore { Type::Void } else { value }, "has the wrong result type")
        }
        _ => need(ty.is_float() && (0..count).all(|i| arg(i) == ty), "needs three floats of one type"),
    }
}

fn check_tagging(func: &Function, node: &Node) -> Result<(), &'static str> {
    use Opcode::*;
    let (from, to) = (type_of(func, node.args[0]), node.ty);
    let constant =
        |i: usize| func.nodes.get(node.args[i]).filter(|n| n.ty == Type::I64).and_then(Node::as_const);
    need(
        (1..node.inline_operands().len()).all(|i| constant(i).is_some()),
        "needs i64 constants to describe the tag",
    )?;
    let [second, third] = [1, 2].map(|i| constant(i).unwrap_or(0));
    match node.op {
        Box => {
            need(from.is_int() && to == Type::Ref, "needs an integer, and gives a ref")?;
            need(
                second < 64 && from.mask() << second & third == 0,
                "needs a shift below 64, and a tag apart from the payload",
            )
        }
        Unbox => need(
            from == Type::Ref && to.is_int() && second < 64,
            "needs a ref and a shift below 64, and gives an integer",
        ),
        HasTag => need(
            from == Type::Ref && to == Type::I32 && third & !second == 0,
            "needs a ref, and a tag within its mask",
        ),
        UnboxFloat => need(from == Type::Ref && to == Type::F64, "needs a ref, and gives an f64"),
        Untag => need(from == Type::Ref && to == Type::Ptr, "needs a ref, and gives a ptr"),
        _ => {
            need(
                (from, to)
                    == if node.op == BoxFloat { (Type::F64, Type::Ref) } else { (Type::Ref, Type::I32) },
                "has the wrong types",
            )?;
            need(
                third > 0xfff8_0000_0000_0000,
                "needs a limit above 0xfff8000000000000, the NaN that arithmetic gives",
            )
        }
    }
}

fn check_rare(func: &Function, node: &Node) -> Result<(), &'static str> {
    use Opcode::*;
    let (ty, arg) = (node.ty, |i: usize| type_of(func, node.args[i]));
    let block = |block: Block| need(func.blocks.is_valid(block), "names a block that does not exist");
    let declared =
        || need(func.decls.functions.is_valid(node.func()), "names a function that is not declared");
    let is = |value: Value, op| func.nodes.get(value).is_some_and(|node| node.op == op);
    let types = |values: &[Value], types: &[Type]| {
        values.len() == types.len() && values.iter().zip(types).all(|(&v, &ty)| type_of(func, v) == ty)
    };
    match node.op {
        Const => need(
            ty != Type::Void && node.as_const().is_some_and(|c| c & !ty.mask() == 0),
            "must fit its type",
        ),
        Param => need(func.signature().params.get(node.index()) == Some(&ty), "is not in the signature"),
        DataAddr => {
            need(ty == Type::Ptr && func.decls.data.is_valid(node.data()), "names data that is not declared")
        }
        SlotAddr => {
            need(ty == Type::Ptr && func.slots.is_valid(node.slot()), "names a slot that does not exist")
        }
        Embedded => need(
            ty == Type::Ref && func.decls.references.is_valid(node.reference()),
            "names a reference that is not declared",
        ),
        FuncAddr => need(ty == Type::Ptr, "gives a ptr").and_then(|()| declared()),
        Proj => {
            let inst = func.nodes.get(node.args[0]).ok_or("names no instruction")?;
            need((1..func.result_count(inst)).contains(&node.index()), "names a result that does not exist")?;
            need(ty == func.later_result(inst, node.index()), "has the wrong type")
        }
        Phi => need(
            ty != Type::Void && func.operands(node).iter().all(|&v| type_of(func, v) == ty),
            "needs operands of its own type",
        ),
        Fcmp => need(
            ty == Type::I32
                && usize::from(node.aux) < FloatCond::ALL.len()
                && arg(0) == arg(1)
                && arg(0).is_float(),
            "needs two floats of one type",
        ),
        Select | SelectGuard => {
            need(
                arg(0).is_int() && ty != Type::Void && arg(1) == ty && arg(2) == ty,
                "needs an integer and two values of one type",
            )?;
            need(node.op == Select || !ty.is_float_or_vector(), "does not take floats or vectors")
        }
        Call | CallIndirect | CallMethod | CallIf | Release | TailCall | TailCallIndirect => {
            let signature =
                func.call_signature(node).ok_or("names a function or signature that is not declared")?;
            check_signature(signature)?;
            let mut args = func.operands(node);
            let first = args.first().map_or(Type::Void, |&v| type_of(func, v));
            if matches!(node.op, CallIndirect | TailCallIndirect) {
                need(first == Type::Ptr, "needs a ptr to call")?;
                args = &args[1..];
            } else if node.op == CallIf {
                need(first.is_int(), "needs an integer condition")?;
                args = &args[1..];
            } else if node.op == Release {
                need(
                    is_address(first) && matches!(node.counter().1, 1 | 2 | 4 | 8),
                    "needs a ptr or ref, and a count of 1, 2, 4 or 8 bytes",
                )?;
            }
            need(
                !matches!(node.op, CallIf | Release) || signature.results.is_empty(),
                "needs a callee without results",
            )?;
            need(node.op != CallMethod || is_address(first), "needs a ptr or ref as its first argument")?;
            need(types(args, &signature.params), "needs arguments that match the callee's signature")?;
            if node.op.is_tail_call() {
                let own = func.signature();
                need(ty == Type::Void, "has no result")?;
                return need(
                    signature.results == own.results && signature.conv == own.conv,
                    "needs a callee with this function's results and convention",
                );
            }
            need(ty == signature.results.first().copied().unwrap_or_default(), "has the wrong result type")
        }
        Alias => Err("stands for a value that was removed"),
        FrameSize => need(ty == Type::I64, "gives an i64"),
        InitialYield | Yield | YieldFrom | YieldThenFrom => check_yield(func, node),
        _ if ty != Type::Void => Err("has no result"),
        _ if node.snapshot().is_some_and(|snapshot| !is(snapshot, Snapshot)) => {
            Err("needs a snapshot as its last operand")
        }
        Guard | GuardZero => need(arg(0).is_int(), "needs an integer condition"),
        KeepAlive => need(is_address(arg(0)), "needs a ptr or ref"),
        Snapshot | Object => {
            need(
                node.aux == 0
                    || node.op == Snapshot
                        && func.caller_snapshot(node).is_some_and(|caller| is(caller, Snapshot)),
                "needs a snapshot as its caller",
            )?;
            need(
                func.noted_values(node)
                    .all(|(value, _)| type_of(func, value) != Type::Void || is(value, Object)),
                "needs values or objects",
            )
        }
        MemCopy => need(types(&node.args, &[Type::Ptr, Type::Ptr, Type::I64]), "needs two ptrs and an i64"),
        MemFill => need(
            arg(0) == Type::Ptr && arg(1).is_int() && arg(2) == Type::I64,
            "needs a ptr, an integer and an i64",
        ),
        Trap | TrapIf => {
            need(node.trap_code().is_valid(), "needs a known trap code")?;
            need(node.op == Trap || arg(0).is_int(), "needs an integer condition")
        }
        Switch => {
            let switch = func.switches.get(node.cases()).ok_or("has no cases")?;
            need(arg(0).is_int(), "needs an integer")?;
            switch.targets.iter().try_for_each(|target| block(target.0))?;
            let mut blocks: Vec<_> = switch.targets.iter().map(|target| target.0).collect();
            blocks.sort_by_cached_key(|block| block.as_u32());
            need(!blocks.is_empty() && blocks.is_sorted_by(|a, b| a < b), "must list each block once")?;
            need(switch.cases.is_sorted_by(|a, b| a.0 < b.0), "has two cases for one value")?;
            let fits =
                |&(value, target): &(u64, u32)| value <= arg(0).mask() && (target as usize) < blocks.len();
            need(switch.cases.iter().all(fits), "has a case that does not fit its operand's type")
        }
        Return => need(
            types(func.operands(node), &func.signature().results),
            "needs values that match the signature",
        ),
        _ => Ok(()),
    }
}

fn check_yield(func: &Function, node: &Node) -> Result<(), &'static str> {
    let ty = node.ty;
    need(func.signature().results[..] == [ty], "needs a function with one result, the type that it yields")?;
    need(ty != Type::V128, "cannot hand over a v128")?;
    let &[ref args @ .., value, snapshot] = func.operands(node) else {
        return Err("needs a value and a snapshot");
    };
    need(
        func.nodes.get(snapshot).is_some_and(|node| node.op == Opcode::Snapshot),
        "needs a snapshot as its last operand",
    )?;
    if node.op == Opcode::InitialYield {
        return need(is_address(type_of(func, value)), "needs a ptr or ref that holds the frame");
    }
    need(type_of(func, value) == ty, "needs a value of the function's result type")?;
    if node.op == Opcode::Yield {
        return Ok(());
    }
    let send = func.decls.get_signature_of(node.func());
    let send = send.ok_or("names a function that is not declared")?;
    check_signature(send)?;
    let params = args.iter().map(|&arg| type_of(func, arg)).chain([ty, Type::I32]);
    need(
        params.eq(send.params.iter().copied()) && send.results[..] == [ty, Type::I32],
        "needs a function that takes the arguments, a value and an i32, and gives a value and an i32",
    )
}

pub(crate) fn check_signature(signature: &Signature) -> Result<(), &'static str> {
    let Signature { params, results, conv, variadic } = signature;
    need(!variadic || *conv == CallConv::C, "is variadic, but not in the C convention")?;
    need(
        params.len().max(results.len()) <= limits::SIGNATURE_VALUES,
        "has a signature of over 4096 parameters or results",
    )?;
    need(!params.contains(&Type::Void) && !results.contains(&Type::Void), "has `void` in its signature")
}

/// The sentence for a `rule` that `node` breaks, with the types that it was given.
#[cold]
pub(crate) fn explain(func: &Function, node: &Node, rule: &str) -> String {
    let list =
        |types: &mut dyn Iterator<Item = Type>| types.take(24).map(Type::name).collect::<Vec<_>>().join(", ");
    let mut text = format!("`{}` {rule}", node.op.name());
    if !func.operands(node).is_empty() || node.list().is_some() {
        text += &format!(", but has ({})", list(&mut func.operands(node).iter().map(|&v| type_of(func, v))));
    }
    if let Some(signature) = func.call_signature(node) {
        text += &format!(" for ({})", list(&mut signature.params.iter().copied()));
    } else if node.op == Opcode::Return {
        text += &format!(" for ({})", list(&mut func.signature().results.iter().copied()));
    } else if matches!(node.op.shape(), Shape::Convert(..)) || matches!(node.op, Opcode::Phi | Opcode::Load) {
        text += &format!(" and gives {}", node.ty);
    }
    text
}
