//! The edits that passes make, and the frequencies that they read.

mod common;

use davit_ir_core::*;
use davit_ir_ssa::{Body, Builder, Frequencies, verify};

/// The listing of `source` after `edit`, which gets the instructions in order.
fn edited(source: &str, edit: impl FnOnce(&mut Body, &[Value])) -> String {
    let mut builder = Builder::default();
    builder.adopt(&common::parse(source));
    let body = builder.finish().unwrap();
    let insts = body.func().order.clone();
    edit(body, &insts);
    assert!(body.func().to_string().ends_with("}\n"));
    body.commit();
    verify(body.func()).unwrap();
    assert_eq!(body.func().layout, body.flow().order());
    let func = body.func();
    assert!(
        func.order.iter().flat_map(|&inst| func.operands(&func[inst])).all(|&v| func[v].op != Opcode::Alias)
    );
    common::listing(func)
}

const LINE: &str = "func f(x: i32) -> i32 {
    a = neg x
    b = not a
    c = clz b
    ret c
}";

const DIAMOND: &str = "func f(x: i32) -> i32 {
    top:   branch x, left, right
    left:  a = neg x
           jump join
    right: jump join
    join:  p = phi left: a, right: 2
           ret p
}";

fn x() -> Value {
    Value::new(0)
}

fn unary(op: Opcode) -> Node {
    Node::unary(op, Type::I32, x())
}

#[test]
fn replacements_chain() {
    let listing = edited(LINE, |body, insts| {
        body.replace(insts[2], insts[1]);
        body.replace(insts[1], insts[0]);
        assert_eq!(body.resolve(insts[2]), insts[0]);
    });
    assert_eq!(listing, "v1 = neg v0 | ret v1");
}

#[test]
fn set_and_remove() {
    let listing = edited(LINE, |body, insts| {
        body.set(insts[2], unary(Opcode::Ctz));
        insts[..2].iter().for_each(|&inst| body.remove(inst));
    });
    assert_eq!(listing, "v1 = ctz v0 | ret v1");
}

#[test]
fn insertions_keep_their_order_even_before_what_is_queued_or_removed() {
    let listing = edited(LINE, |body, insts| {
        body.insert_before(insts[1], unary(Opcode::Ctz));
        let second = body.insert_before(insts[1], unary(Opcode::Popcnt));
        body.insert_before(second, unary(Opcode::Bswap));
        body.replace(insts[1], second);
    });
    assert_eq!(listing, "v1 = neg v0 | v2 = ctz v0 | v3 = bswap v0 | v4 = popcnt v0 | v5 = clz v4 | ret v5");
}

#[test]
fn an_inserted_instruction_has_its_results_and_its_anchors_position() {
    let listing = edited(LINE, |body, insts| {
        let sum = body.insert_before(insts[2], Node::binary(Opcode::UAddOver, Type::I32, x(), x()));
        assert_eq!(body.func().positions[sum.index()], SourcePos(4));
        body.replace(insts[2], body.func().results(sum).last().unwrap());
    });
    assert!(listing.ends_with("v3, v4 = uadd_over v0, v0 | ret v4"), "{listing}");
}

#[test]
fn an_instruction_moves_to_another_block() {
    let listing = edited(DIAMOND, |body, insts| body.move_before(insts[0], insts[1]));
    assert!(listing.starts_with("b0: | v1 = neg v0 | branch v0, b1, b2 | b1: | jump b3"), "{listing}");
}

#[test]
fn a_lost_edge_takes_its_block_and_phi_along() {
    let listing = edited(DIAMOND, |body, insts| body.set(insts[0], Node::jump(Block::new(2))));
    assert_eq!(listing, "b0: | jump b1 | b1: | jump b2 | b2: | ret 2");
}

#[test]
fn a_new_block_splits_an_edge() {
    let listing = edited(DIAMOND, |body, insts| {
        let [left, right, join] = [1, 2, 3].map(Block::new);
        let between = body.add_block(left, Node::jump(join));
        let value = body.insert_before(body.func().terminator(between), unary(Opcode::Not));
        body.set(insts[2], Node::jump(between));
        body.set_incoming(insts[4], &[(between, value), (right, x())]);
    });
    let expected =
        "jump b2 | b2: | v2 = not v0 | jump b4 | b3: | jump b4 | b4: | v3 = phi.i32 b2: v2, b3: v0";
    assert!(listing.contains(expected), "{listing}");
}

#[test]
fn new_blocks_may_follow_new_blocks() {
    let listing = edited(DIAMOND, |body, insts| {
        let first = body.add_block(Block::new(0), Node::trap(TrapCode::UNREACHABLE));
        let second = body.add_block(first, Node::jump(Block::new(2)));
        body.set(body.func().terminator(first), Node::jump(second));
        body.set(insts[0], Node::branch(x(), Block::new(1), first, Hint::None));
    });
    assert!(listing.contains("b5: | v2 = phi.i32"), "{listing}");
}

#[test]
fn a_new_phi_and_a_shared_constant() {
    let listing = edited(DIAMOND, |body, insts| {
        let seven = body.constant(Type::I32, 7);
        assert_eq!(body.constant(Type::I32, 7 | 1 << 32), seven);
        let phi =
            body.insert_phi(Block::new(3), Type::I32, &[(Block::new(1), seven), (Block::new(2), seven)]);
        assert_eq!((body.sole_operand(phi), body.sole_operand(insts[4])), (Some(seven), None));
        body.replace(insts[4], phi);
    });
    assert!(listing.ends_with("b3: | v2 = phi.i32 b1: 7, b2: 7 | ret v2"), "{listing}");
}

#[test]
fn loops_are_hot_and_traps_and_unlikely_edges_cold() {
    let mut builder = Builder::default();
    builder.adopt(&common::parse(
        "func f(x: i32) {
            entry: branch x, rare unlikely, head
            rare:  jump head
            head:  branch x, latch, doom
            latch: branch x, head, exit
            doom:  trap unreachable
            exit:  ret
        }",
    ));
    let (body, mut frequencies) = (builder.finish().unwrap(), Frequencies::default());
    frequencies.compute(body.func(), body.flow());
    let cold = body.func().blocks.keys().map(|block| frequencies.is_cold(block));
    assert_eq!(cold.collect::<Vec<_>>(), [false, true, false, false, true, false]);
    let [head, exit] = [2, 5].map(|block| frequencies.of(Block::new(block)));
    assert!(head > 4.0 && (0.9..=1.0).contains(&exit), "{head}, {exit}");
}
