//! Misuse of the builder gives an error with the function, the place and the cause, and never a panic.

use davit_ir_core::Type::*;
use davit_ir_core::*;
use davit_ir_ssa::{Builder, Variable, limits, verify};
use fastrand::Rng;

fn start() -> Builder {
    Builder::new("victim", Signature::new([I32, F64, Ptr], []))
}

/// Goes on in a new block, which it gives.
fn next_block(b: &mut Builder) -> Block {
    let block = b.block();
    b.jump(block);
    b.switch_to(block);
    block
}

type Misuse = fn(&mut Builder, [Value; 3]);

fn error_of(misuse: Misuse) -> IrError {
    let mut b = start();
    b.set_position(SourcePos(77));
    let params = [0, 1, 2].map(|index| b.param(index));
    misuse(&mut b, params);
    b.ret(&[]);
    let error = b.finish().err().expect("the misuse is refused");
    assert_eq!((&*error.function, b.finish().err()), ("victim", Some(error.clone())));
    error
}

#[test]
fn each_mistake_is_named() {
    let cases: &[(Misuse, &str)] = &[
        (|b, [i, x, _]| _ = b.add(i, x), "`add` needs two integers of one type, but has (i32, f64)"),
        (|b, [_, x, _]| _ = b.sub(x, x), "`sub` needs two integers"),
        (|b, _| _ = b.neg(b.param(3)), "but has (void)"),
        (|b, [i, ..]| _ = b.unary(Opcode::Add, i), "`add` cannot be built with `unary`"),
        (|b, [i, ..]| _ = b.binary(Opcode::Icmp, i, i), "cannot be built with `binary`"),
        (|b, [i, ..]| _ = b.convert(Opcode::Neg, I64, i), "cannot be built with `convert`"),
        (|b, [i, ..]| _ = b.flagged(Opcode::Add, i, i), "cannot be built with `flagged`"),
        (|b, _| _ = b.constant(Void, 0), "a constant cannot be void"),
        (|b, _| _ = b.iconst(F32, 0), "f32 is not an integer type"),
        (|b, _| _ = b.data_addr(DataId::new(0)), "data that is not declared"),
        (|b, _| _ = b.func_addr(FuncId::new(1)), "a function that is not declared"),
        (|b, _| _ = b.call(FuncId::new(1), &[]), "is not declared"),
        (|b, [i, ..]| _ = b.call(FuncId::new(0), &[i]), "but has (i32) for (i32, f64, ptr)"),
        (|b, all| _ = b.call_native(SigId::new(0), 8, &all), "in the C convention"),
        (|b, [.., p]| _ = b.load(Void, p, 0), "the access's size"),
        (|b, [i, ..]| b.trap_if(i, TrapCode(99)), "a known trap code"),
        (|b, [i, ..]| b.ret(&[i]), "values that match the signature"),
        (|b, _| b.ret(&[]), "`ret` follows the end of the block"),
        (|b, _| b.jump(Block::new(9)), "a block that does not exist"),
        (|b, _| b.jump(b.current_block()), "b0 is the entry block"),
        (|b, [i, ..]| b.jump_if(i, Block::new(1)), "b1 is no block of this function"),
        (|b, _| b.switch_to(Block::new(0)), "leaves this block without a jump"),
        (|b, _| _ = b.phi(I32), "a phi must be at the start"),
        (|b, [i, ..]| b.add_incoming(i, Block::new(0), i), "v0 is not a phi of type i32"),
        (|b, _| _ = b.variable(Void), "a variable cannot be void"),
        (|b, _| _ = b.get(Variable::new(0)), "var0 is no variable"),
        (
            |b, [i, ..]| {
                let variable = b.variable(I8);
                b.set(variable, i);
            },
            "var0 has type i8, but is given i32",
        ),
        (
            |b, _| {
                let variable = b.variable(I8);
                b.ret(&[]);
                b.get(variable);
            },
            "var0 is used after the end of the block",
        ),
        (
            |b, _| {
                let block = next_block(b);
                b.jump(block);
                b.switch_to(block);
            },
            "b1 is already filled",
        ),
        (
            |b, [i, ..]| {
                let head = next_block(b);
                b.jump_if(i, head);
                b.jump(b.current_block());
            },
            "continues a conditional jump",
        ),
        (
            |b, [i, ..]| {
                let edge = (next_block(b), Hint::None);
                b.switch(i, edge, [(1 << 32, edge.0, edge.1)]);
            },
            "a case that does not fit",
        ),
        (
            |b, _| {
                next_block(b);
                b.phi(I32);
            },
            "no operand for the predecessor b0",
        ),
        (
            |b, [i, ..]| {
                let join = b.block();
                b.jump_if(i, join);
                let local = b.neg(i);
                b.jump(join);
                b.switch_to(join);
                b.clz(local);
            },
            "not defined on every path",
        ),
    ];
    for &(misuse, cause) in cases {
        let error = error_of(misuse);
        assert!(error.cause.contains(cause), "{error}");
        assert!(error.place.starts_with("block b") && error.place.ends_with("source position 77"), "{error}");
    }
}

#[test]
fn mistakes_in_the_whole_function_are_named() {
    let unfilled = error_of(|b, [i, ..]| {
        let block = b.block();
        b.jump_if(i, block);
    });
    assert_eq!(
        unfilled.to_string(),
        "in function `victim`, block b1: an edge leads to the block, but it was never filled"
    );
    assert!(error_of(|b, _| _ = b.stack_slot(8, 1 << 17)).cause.contains("alignment"));
    assert!(error_of(|b, _| _ = b.stack_slot(u32::MAX, 1)).cause.contains("stack slots take more"));

    let cause = |mut b: Builder| b.finish().err().unwrap().cause;
    assert!(cause(start()).contains("does not end in a jump"));
    assert!(cause(Builder::new("f", Signature::new([Void], []))).contains("`void` in its signature"));
    assert!(
        cause(Builder::new("f", Signature::new([I8; limits::SIGNATURE_VALUES + 1], [])))
            .contains("over 4096")
    );
    let mut b = start();
    b.begin(&Default::default(), FuncId::new(0));
    b.ret(&[]);
    assert!(cause(b).contains("is not declared"));
}

#[test]
fn a_builder_is_as_new_after_a_mistake() {
    let mut b = start();
    b.fneg(b.param(0));
    assert!(b.finish().is_err());
    b.begin(&b.func().decls.clone(), FuncId::new(0));
    b.ret(&[]);
    assert_eq!(b.finish().unwrap().func().order.len(), 1);
}

/// Calls one method. One argument in `care` is arbitrary; the others are likely to be right.
fn random_call(b: &mut Builder, random: &mut Rng, care: u32) {
    let mut pick = |count: usize| {
        if random.u32(..care) == 0 { random.usize(..count + 3) } else { random.usize(..count.max(1)) }
    };
    let ints: Vec<_> = b.func().nodes.keys().filter(|&value| b.type_of(value) == I32).collect();
    let any = Value::new(pick(b.func().nodes.len() + 2));
    let [x, y] = [(); 2].map(|()| *ints.get(pick(ints.len())).unwrap_or(&any));
    let [near, far] = [(); 2].map(|()| Block::new(b.func().blocks.len().saturating_sub(1 + pick(2))));
    let (ty, variable) = (*[I32, Void, Ref, F32].get(pick(1)).unwrap(), Variable::new(pick(2)));
    let op = *[Opcode::Add, Opcode::SDiv, Opcode::Shl]
        .get(pick(3))
        .unwrap_or(&Opcode::ALL[pick(Opcode::ALL.len() - 3)]);
    match pick(14) {
        0 => _ = b.binary(op, x, y),
        1 => _ = b.flagged(Opcode::SAddOver, x, y),
        2 => _ = b.select(x, y, x),
        3 => _ = b.constant(ty, pick(3) as u64),
        4 | 5 => _ = b.get(variable),
        6 | 7 => b.set(variable, x),
        8 => _ = b.call(FuncId::new(pick(1)), &[x, b.param(1), b.param(2)]),
        9 => _ = b.load(ty, b.param(pick(1) + 2), 0),
        10..14 => {
            let (from, next) = (b.current_block(), b.block());
            match pick(5) {
                0 => b.jump(next),
                1 => b.ret(&[]),
                2 => b.switch(
                    x,
                    (next, Hint::None),
                    [(pick(2) as u64, near, Hint::Likely), (2, far, Hint::None)],
                ),
                _ => b.branch(x, next, near),
            }
            b.switch_to(next);
            if pick(4) == 0 {
                let phi = b.phi(ty);
                b.add_incoming(phi, from, y);
            }
        }
        _ => match random.u8(..12) {
            0 => _ = b.unary(op, any),
            1 => _ = b.convert(op, ty, any),
            2 => _ = b.call_indirect(SigId::new(random.usize(..2)), any, &[x, y]),
            3 => _ = b.call_method(SigId::new(0), 0, 0, &[]),
            4 => _ = b.stack_slot(8, random.u32(..5)),
            5 => b.store(any, 0, x),
            6 => b.add_incoming(any, far, x),
            7 => b.jump_if(any, far),
            8 => b.switch_to(far),
            9 => _ = b.phi(ty),
            10 => b.adopt(&b.func().clone()),
            _ => _ = b.finish(),
        },
    }
}

#[test]
fn random_calls_give_an_error_or_a_valid_function() {
    let (mut b, mut outcomes) = (start(), [0, 0]);
    let decls = b.func().decls.clone();
    for seed in 0..100_000 {
        let mut random = Rng::with_seed(seed);
        b.begin(&decls, FuncId::new(usize::from(seed % 100 == 0)));
        _ = [b.variable(I32), b.variable(I32)];
        next_block(&mut b);
        next_block(&mut b);
        let care = random.u32(1..60);
        (0..random.usize(..24)).for_each(|_| random_call(&mut b, &mut random, care));
        if random.u8(..8) > 0 {
            b.ret(&[]);
        }
        let outcome = b.finish().map(|body| assert_eq!(verify(body.func()), Ok(()), "seed {seed}"));
        outcomes[usize::from(outcome.is_ok())] += 1;
    }
    assert!(outcomes.iter().all(|&count| count > 10_000), "{outcomes:?}");
}
