//! Misuse of the builder gives an error with the function, the place and the cause, and never a panic.

use davit_ir_core::Type::*;
use davit_ir_core::*;
use davit_ir_ssa::{Builder, Variable, limits};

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
