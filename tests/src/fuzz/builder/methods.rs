//! One way to call each method of the builder that is no mere shorthand for another.

use super::arguments::Arguments;
use davit_ir_core::Class::{Any, Float, Int};
use davit_ir_core::Type::*;
use davit_ir_core::*;
use davit_jit_runtime::Builder;

/// Logs a call, and makes it.
macro_rules! call {
    ($b:ident, $a:ident, $method:ident($($argument:expr),*)) => {{
        $a.write(concat!("\n", stringify!($method)));
        $b.$method($($a.logged($argument)),*)
    }};
}

pub fn call(b: &mut Builder, a: &Arguments<'_>) {
    a.c.pick(&[compute, compute, compute, access, invoke, refer, speculate, assign, assign, branch, branch])(
        b, a,
    );
}

/// Returns from the current block, and from each that is still empty.
pub fn conclude(b: &mut Builder, a: &Arguments<'_>) {
    while !a.errs() {
        call!(b, a, ret(&a.values(&[Ref])));
        let Some(block) = a.awaited.borrow_mut().pop() else { break };
        enter(b, a, block);
    }
}

fn compute(b: &mut Builder, a: &Arguments<'_>) {
    let (c, op) = (
        &a.c,
        a.opcode(|shape| {
            !matches!(shape, Shape::Fixed(_) | Shape::List | Shape::Tagging(_) | Shape::Atomic(_))
        }),
    );
    let (any, int, float) = (a.ty(Any), a.ty(Int), a.ty(Float));
    let typed = |class| {
        a.value(if class == Int {
            int
        } else if class == Float {
            float
        } else {
            any
        })
    };
    _ = match (c.below(16), op.shape()) {
        (0..4, _) => call!(b, a, constant(any, c.boundary())),
        (4, _) => call!(b, a, iconst(int, c.boundary() as i64)),
        (5, _) => call!(b, a, icmp(c.pick(IntCond::ALL), typed(Int), typed(Int))),
        (6, _) => call!(b, a, fcmp(c.pick(FloatCond::ALL), typed(Float), typed(Float))),
        (7, _) => call!(b, a, select(a.of(Int), typed(Any), typed(Any))),
        (8, _) => call!(b, a, select_guard(a.of(Int), typed(Int), typed(Int))),
        (9, _) => call!(b, a, ptr_add(a.address(), a.value(c.pick(&[I64, I32])))),
        (_, Shape::Unary(class)) => call!(b, a, unary(op, typed(class))),
        (_, Shape::Binary(class)) => call!(b, a, binary(op, typed(class), typed(class))),
        (_, Shape::Flagged) => call!(b, a, flagged(op, typed(Int), typed(Int))).0,
        (_, Shape::Widening) => call!(b, a, widening(op, typed(Int), typed(Int))).0,
        (_, Shape::Carrying) => call!(b, a, carrying(op, typed(Int), typed(Int), a.value(I32))).0,
        (_, Shape::Ternary) => call!(b, a, fma(typed(Float), typed(Float), typed(Float))),
        (_, Shape::Vector(form, lanes)) => {
            let lane = a.mostly(&Vec::from_iter(lanes.iter()), &[any, Void]);
            let index = a.mostly(&[0, lane.lane_count() as u8 - 1], &[lane.lane_count() as u8, 255]);
            let types: Vec<_> = (0..form.arity().into()).map(|index| form.operand(index, lane)).collect();
            match op {
                Opcode::VExtract => call!(b, a, vextract(lane, index, a.value(V128))),
                Opcode::VInsert => call!(b, a, vinsert(index, a.value(V128), a.value(lane))),
                Opcode::VIcmp => call!(b, a, vicmp(c.pick(IntCond::ALL), lane, a.value(V128), a.value(V128))),
                Opcode::VFcmp => {
                    call!(b, a, vfcmp(c.pick(FloatCond::ALL), lane, a.value(V128), a.value(V128)))
                }
                _ => call!(b, a, vector(op, lane, &a.values(&types))),
            }
        }
        (_, Shape::Convert(from, to, width)) => {
            let (from, to) = match (width, from) {
                (Width::Wider, _) => {
                    if from == Int {
                        (c.pick(&[I8, I32]), I64)
                    } else {
                        (F32, F64)
                    }
                }
                (Width::Narrower, _) => {
                    if from == Int {
                        (I64, c.pick(&[I8, I32]))
                    } else {
                        (F64, F32)
                    }
                }
                (Width::Same, _) => {
                    c.pick(&[(I64, Ref), (Ref, I64), (Ptr, F64), (I64, Ptr), (Ref, Ptr), (Ptr, Ref)])
                }
                (Width::Free, _) => (a.ty(from), a.ty(to)),
            };
            call!(b, a, convert(op, a.mostly(&[to], &[any]), a.value(from)))
        }
        _ => call!(b, a, binary(op, typed(Int), a.of(Int))),
    };
}

fn access(b: &mut Builder, a: &Arguments<'_>) {
    let (c, ty) = (&a.c, a.ty(Any));
    let size = a.mostly(&[8, 0, 3, 5000, 1 << 29], &[u32::MAX, 1 << 30]);
    let (int, flags) = (
        a.ty(Int),
        a.mostly(&[MemFlags::empty(), MemFlags::TRAPS], &[MemFlags::from_bits_retain(c.bits() as u8)]),
    );
    match c.below(18) {
        0..3 => _ = call!(b, a, load_with(ty, a.access(ty), a.address(), a.offset())),
        3..6 => call!(b, a, store_with(a.access(ty), a.address(), a.offset(), a.value(ty))),
        6 => call!(b, a, mem_copy(a.value(Ptr), a.value(Ptr), a.value(I64))),
        7 => call!(b, a, mem_fill(a.value(Ptr), a.of(Int), a.value(I64))),
        8 => {
            _ = call!(b, a, stack_slot(size, a.mostly(&[1, 8, 16, 64, 1 << 16], &[0, 3, 1 << 17, u32::MAX])))
        }
        9 => _ = call!(b, a, traced_slot(a.mostly(&[1, 0, 700], &[u32::MAX]))),
        10 => _ = call!(b, a, data_addr(a.entity(1))),
        11 => _ = call!(b, a, volatile_pointer(c.boundary() as usize)),
        12 => _ = call!(b, a, atomic_load(int, flags, a.address())),
        13 => call!(b, a, atomic_store(flags, a.address(), a.value(int))),
        14 => {
            _ = call!(
                b,
                a,
                atomic_update(a.opcode(|shape| shape == Shape::Atomic(2)), flags, a.address(), a.value(int))
            )
        }
        15 => _ = call!(b, a, atomic_cas(flags, a.address(), a.value(int), a.value(int))),
        16 => call!(b, a, fence()),
        _ => call!(b, a, trap_if(a.of(Int), a.trap_code())),
    }
}

fn invoke(b: &mut Builder, a: &Arguments<'_>) {
    let ((id, sig, args), c) = (a.callee(), &a.c);
    match c.below(9) {
        0 | 1 => _ = call!(b, a, call_with(a.effects(), id, &args)),
        2 => _ = call!(b, a, call_indirect_with(a.effects(), sig, a.value(Ptr), &args)),
        3 => _ = call!(b, a, call_method_with(a.effects(), sig, a.offset(), a.offset(), &args)),
        4 => call!(b, a, call_if_with(a.effects(), a.of(Int), a.function("one"), &a.values(&[Ref]))),
        5 => call!(b, a, poll(a.address(), a.offset(), a.function("one"), &a.values(&[Ref]))),
        6 => {
            _ = call!(
                b,
                a,
                call_vector(a.function("vector"), &a.values(&[]), &a.values(&vec![a.ty(Any); c.below(4)]))
            )
        }
        7 => _ = call!(b, a, func_addr(id)),
        _ => {
            _ = call!(
                b,
                a,
                call_native(
                    a.mostly(&[SigId::new(4)], &[sig]),
                    c.boundary() as usize,
                    &a.values(&[Ptr, F64])
                )
            )
        }
    }
}

fn refer(b: &mut Builder, a: &Arguments<'_>) {
    let (int, word) = (a.ty(Int), a.value(Ref));
    match a.c.below(12) {
        0 => _ = call!(b, a, embedded(a.entity(1))),
        1 => call!(b, a, keep_alive(a.address())),
        2 => _ = call!(b, a, box_int(a.int_tag(int), a.value(int))),
        3 => _ = call!(b, a, unbox_int(a.int_tag(int), word)),
        4 => _ = call!(b, a, has_tag(a.tag(), word)),
        5 => _ = call!(b, a, box_float(a.float_tag(), a.value(F64))),
        6 => _ = call!(b, a, unbox_float(a.float_tag(), word)),
        7 => _ = call!(b, a, is_float(a.float_tag(), word)),
        8 => _ = call!(b, a, untag(a.tag(), word)),
        9 => call!(b, a, store_ref(&a.barrier(), word, a.offset(), a.value(Ref))),
        10 => call!(b, a, retain(&a.count(), a.address())),
        _ => call!(b, a, release(&a.count(), word)),
    }
}

fn speculate(b: &mut Builder, a: &Arguments<'_>) {
    let (c, int, reason) = (&a.c, a.ty(Int), Reason(a.offset() as u16));
    if c.one_in(4) {
        call!(b, a, object_noted(c.boundary() as u32, a.noted()));
        return;
    }
    let (resume, earlier) =
        (Resume { function: a.offset() as u32, position: a.offset() as u32 }, a.made_by(Opcode::Snapshot));
    let is_snapshot = b.func().nodes.get(earlier).is_some_and(|node| node.op == Opcode::Snapshot);
    let caller = Some(earlier).filter(|_| is_snapshot && c.one_in(2) || a.errs());
    let fresh = call!(b, a, snapshot_noted(caller, resume, a.noted()));
    let snapshot = a.mostly(&[fresh], &[earlier]);
    match c.below(if a.errs() { 15 } else { 7 }) {
        0 => _ = call!(b, a, guard(a.of(Int), snapshot, reason)),
        1 => _ = call!(b, a, guard_not_zero(a.address(), snapshot, reason)),
        2 => _ = call!(b, a, guard_type(a.address(), a.offset(), a.of(Int), snapshot, reason)),
        3 => {
            _ = call!(
                b,
                a,
                checked(
                    a.opcode(|shape| shape == Shape::Flagged),
                    a.value(int),
                    a.value(int),
                    snapshot,
                    reason
                )
            )
        }
        4 => _ = call!(b, a, patch_point(snapshot, reason)),
        5 => {
            call!(b, a, during_call(snapshot));
            invoke(b, a);
        }
        6 => {
            call!(b, a, exit(snapshot, reason));
            go_on(b, a);
        }
        7 => _ = call!(b, a, initial_yield(a.address(), snapshot)),
        8 => _ = call!(b, a, yield_value(a.value(Ref), snapshot)),
        9 => _ = call!(b, a, yield_from(a.function("send"), &a.values(&[]), a.value(Ref), snapshot)),
        10 => _ = call!(b, a, yield_then_from(a.function("send"), &a.values(&[]), a.value(Ref), snapshot)),
        11 => call!(b, a, set_next_exit_id(ExitId(a.offset() as u32))),
        12 => call!(b, a, set_position(SourcePos(a.offset() as u32))),
        13 if c.one_in(2) => call!(b, a, nop()),
        13 => call!(b, a, breakpoint()),
        _ => _ = call!(b, a, frame_size()),
    }
}

fn assign(b: &mut Builder, a: &Arguments<'_>) {
    let ((variable, ty), fresh) = (a.variable(), a.ty(Any));
    match a.c.below(if a.errs() { 12 } else { 7 }) {
        _ if a.variables.borrow().len() < 2 && !a.errs() => {
            call!(b, a, variable(fresh));
            a.variables.borrow_mut().push(fresh);
        }
        0..3 => _ = call!(b, a, get(variable)),
        3..7 => call!(b, a, set(variable, a.value(ty))),
        7 => _ = call!(b, a, phi(fresh)),
        8 => call!(b, a, add_incoming(a.made_by(Opcode::Phi), a.target(), a.of(Any))),
        9 => _ = call!(b, a, finish()),
        10 => {
            a.write("\nadopt, of the function so far");
            b.adopt(&b.func().clone());
        }
        _ => {
            let (source, inst) = (b.func().clone(), a.logged(a.entity(b.func().nodes.len())));
            a.write(" is copied from the function so far");
            b.copy(&source, inst, &a.logged(a.values(&vec![fresh; a.c.below(3)])));
        }
    }
}

fn branch(b: &mut Builder, a: &Arguments<'_>) {
    let (c, from, next) = (&a.c, b.current_block(), call!(b, a, block()));
    a.awaited.borrow_mut().push(next);
    match c.below(8) {
        0 => call!(b, a, jump(a.target())),
        1 | 2 => call!(b, a, branch_hinted(a.of(Int), a.target(), a.target(), a.hint())),
        3 | 4 => return call!(b, a, jump_when(a.of(Int), c.one_in(2), a.target(), a.hint())),
        5 => {
            let case = |index| (a.mostly(&[index], &[c.boundary()]), a.target(), a.hint());
            call!(
                b,
                a,
                switch(a.of(Int), (a.target(), a.hint()), Vec::from_iter((0..c.below(7) as u64).map(case)))
            );
        }
        6 if c.one_in(2) => call!(b, a, trap(a.trap_code())),
        6 if c.one_in(2) => call!(b, a, tail_call(a.function("vector"), &a.values(&[Ptr, I64]))),
        6 => {
            let (_, sig, args) = a.callee();
            call!(b, a, tail_call_indirect(sig, a.value(Ptr), &args));
        }
        _ => {
            let (ty, value) = (a.ty(Any), a.of(Any));
            call!(b, a, jump(next));
            a.awaited.borrow_mut().pop();
            call!(b, a, switch_to(next));
            let phi = call!(b, a, phi(a.mostly(&[b.type_of(value)], &[ty])));
            return call!(b, a, add_incoming(phi, a.mostly(&[from], &[a.target()]), value));
        }
    }
    go_on(b, a);
}

/// Starts another block, once the current one has ended.
fn go_on(b: &mut Builder, a: &Arguments<'_>) {
    let awaited = a.awaited.borrow_mut().pop();
    let block = awaited.unwrap_or_else(|| call!(b, a, block()));
    enter(b, a, block);
}

fn enter(b: &mut Builder, a: &Arguments<'_>, block: Block) {
    if !a.errs() {
        call!(b, a, switch_to(a.mostly(&[block], &[a.target()])));
    }
    a.filled.borrow_mut().push(block);
    a.first.set(b.func().nodes.len());
}
