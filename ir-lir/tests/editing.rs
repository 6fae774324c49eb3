//! The editor and the queries, on a small machine.

use davit_ir_lir::*;
use std::hash::{DefaultHasher, Hasher};

const R: Accepts = Accepts::INT;
const CONDITIONS: &[Condition] = &[
    Condition { name: "lt", negated: Some(1), swapped: Some(2) },
    Condition { name: "ge", negated: Some(0), swapped: None },
    Condition { name: "gt", negated: None, swapped: Some(0) },
];

const SET: u16 = 0;
const JUMP: u16 = 6;
const USE: u16 = 7;

static OPCODES: [Descriptor; 9] = [
    Descriptor::new("set", &[Role::DEF]).with_rules(&Rules::new(&[R, Accepts::IMMEDIATE], &[8])),
    Descriptor::new("add", &[Role::DEF.tied(), Role::USE.tied(), Role::USE, Role::temp(RegClass::Int)])
        .with_flags(FlagsEffect::Sets)
        .with_rules(&Rules::new(&[R, R, R.union(Accepts::ADDRESS)], &[8])),
    Descriptor::new("even", &[]).with_rules(&Rules { within: &[RegSet(0b0101)], ..Rules::new(&[R], &[]) }),
    Descriptor::new("lower", &[]).with_rules(&Rules { within: &[RegSet(0b0011)], ..Rules::new(&[R], &[]) }),
    Descriptor::new("odd", &[]).with_rules(&Rules { within: &[RegSet(0b1010)], ..Rules::new(&[R], &[]) }),
    Descriptor::new("branch", &[]).with(Traits::ENDS).with_flags(FlagsEffect::Reads).with_rules(&Rules {
        conditions: CONDITIONS,
        successors: Some(2),
        ..Rules::new(&[], &[])
    }),
    Descriptor::new("jump", &[]).with(Traits::ENDS),
    Descriptor::new("use", &[]),
    Descriptor::new("end", &[]).with(Traits::ENDS),
];

const MACHINE: Machine = Machine {
    names: &["a", "b", "c", "d"],
    allocatable: [RegSet(0b1111), RegSet::EMPTY],
    callee_saved: RegSet::EMPTY,
};

fn read(body: &str) -> Function {
    let source = format!("func f() {{\n{}\n}}", body.replace('|', "\n"));
    let mut func = text::parse(&source, &OPCODES, MACHINE.names).unwrap().functions.remove(0).func;
    func.insts.values_mut().for_each(|inst| inst.origin = 0);
    func
}

/// The verified function's blocks, on one line.
fn show(func: &Function) -> String {
    verify(func, &MACHINE).unwrap();
    let text = Listing { func, machine: &MACHINE, allocation: None }.to_string().replace(":i64", "");
    let lines = text.lines().skip(1).map(|line| line.trim().trim_end_matches(" frequency 1.0"));
    lines.take_while(|&line| line != "}").collect::<Vec<_>>().join(" | ")
}

fn edited(body: &str, edit: impl FnOnce(&mut Editor)) -> String {
    let mut func = read(body);
    let mut editor = Editor::new(&mut func, &MACHINE);
    edit(&mut editor);
    editor.finish();
    show(&func)
}

fn i(number: u32) -> Inst {
    Inst::from_u32(number)
}

fn v(number: u32) -> VReg {
    VReg::from_u32(number)
}

#[test]
fn instructions_go_anywhere() {
    let text = edited("use 0 | end", |editor| {
        let put = |editor: &mut Editor, at, number| editor.insert(at, USE, 0).imm(number).finish();
        let new = put(editor, At::After(i(0)), 1);
        put(editor, At::Before(new), 2);
        put(editor, At::Start(Block::from_u32(0)), 3);
        put(editor, At::Before(i(1)), 4);
        editor.remove(i(0));
    });
    assert_eq!(text, "L0: | use 3 | use 2 | use 1 | use 4 | end");
}

#[test]
fn a_new_block_takes_its_place_and_an_unreached_one_goes() {
    let text = edited("jump old | old: | jump last(%k:i64=1) | last(%p:i64): | end %p", |editor| {
        let (entry, new, value) = (Block::from_u32(0), editor.add_block(&[]), editor.vreg(RegClass::Int, 8));
        editor.clear_edges(entry);
        editor.add_edge(entry, new, &[]);
        editor.insert(At::End(new), SET, 8).reg(value).imm(2).finish();
        editor.insert(At::End(new), JUMP, 0).finish();
        editor.add_edge(new, Block::from_u32(2), &[value]);
    });
    assert_eq!(text, "L0: | jump L1 | L1: | set.64 %2, 2 | jump L2(%2) | L2(%1): | end %1");
}

#[test]
fn operands_are_added_removed_and_changed() {
    let text =
        edited("set.64 %x, 1 | set.64 %y, 2 | add.64 %z, %x, %x | end 1, [%x + %y * 2], 3", |editor| {
            editor.set_operand(i(2), 1, Operand::virt(v(1)));
            editor.remove_operand(i(3), 1);
            editor.add_operands(i(3), 1, &[Operand::virt(v(2)), Operand::imm(2)]);
        });
    assert!(text.ends_with("add.64 %2, %1, %0, def early implicit %3 | end 1, %2, 2, 3"), "{text}");
}

#[test]
fn a_value_takes_the_place_of_an_undefined_operand() {
    let text = edited("set.64 %x, 1 | end undef %any:i64", |editor| {
        editor.set_operand(i(1), 0, Operand::virt(v(0)))
    });
    assert!(text.ends_with("end %0"), "{text}");
}

#[test]
fn the_builder_makes_what_the_text_can_say() {
    let text = edited("set.64 %x, 1 | end", |editor| {
        editor.insert(At::Before(i(1)), USE, 0).undef(RegClass::Int).live_out().finish();
        editor.insert(At::Before(i(1)), USE, 0).low(v(0), 2).mark(Marks::FRAME_SETUP).finish();
    });
    assert!(text.ends_with("use undef %1, live_out() | frame_setup use low16 %0 | end"), "{text}");
}

#[test]
fn substitutions_chain() {
    let text = edited(
        "set.64 %x, 1 | set.64 %y, 1 | set.64 %z, 1 | .debug n = %z | jump l(%z) | l(%p:i64): | end %y",
        |editor| {
            editor.substitute(v(2), v(1));
            editor.substitute(v(1), v(0));
            editor.substitute(v(0), v(2));
        },
    );
    assert!(text.ends_with(".debug n = %0 | jump L1(%0) | L1(%3): | end %0"), "{text}");
}

#[test]
fn removing_the_first_of_a_bundle_does_not_join_the_rest_to_what_came_before() {
    let text = edited("use 0 | use 1 | bundled set.64 %x, 2 | bundled use %x | end", |editor| {
        assert_eq!(editor.clear_place_before(i(3)), At::Before(i(1)));
        editor.remove(i(1));
    });
    assert_eq!(text, "L0: | use 0 | set.64 %0, 2 | bundled use internal %0 | end");
}

#[test]
fn a_class_is_narrowed_by_all_its_uses() {
    let mut func = read("set.64 %x, 1 | set.64 %y, 1 | even %x | lower %x | even %y | odd %y | end");
    assert!(verify(&func, &MACHINE).unwrap_err().cause.contains("must be narrowed"));
    let mut editor = Editor::new(&mut func, &MACHINE);
    assert_eq!([v(0), v(1)].map(|vreg| editor.narrow_class(vreg)), [Some(RegSet(1)), None]);
    assert_eq!(Vec::from_iter(func.classes), [(v(0), RegSet(1))]);
}

#[test]
fn chains_and_kills() {
    let mut func = read(
        "set.64 %x, 1 | set.64 %y, 2 | jump l(%y) | l(%p:i64): | add.64 %q, %p, %x | branch lt, l(%p), out | out: | end %q",
    );
    let chains = Chains::new(&func);
    assert_eq!(
        [v(0), v(2)].map(|vreg| chains.def(vreg)),
        [Some(Def::Inst(i(0))), Some(Def::Phi(Block::from_u32(1), 0))]
    );
    assert_eq!(chains.uses(v(2)), [Use::Operand(i(3), 1), Use::Argument(Edge::from_u32(1), 0)]);
    assert_eq!([i(1), i(2)].map(|inst| chains.all_defs_dead(&func, inst)), [false, true]);
    assert_eq!(func.trivial_phi(Block::from_u32(1), 0), Some(v(1)));
    assert!(
        func.reads(i(3), v(0))
            && !func.reads(i(3), v(3))
            && func.writes(i(3), v(3))
            && !func.writes(i(3), v(0))
    );

    func.mark_kills();
    // The next trip round the loop reads `%x` again.
    assert!(!func.kills(i(3), v(0)) && !func.kills(i(3), v(2)) && func.kills(i(5), v(3)));
    assert!(show(&func).contains("def early implicit dead %4"));
}

#[test]
fn identity_and_hashes() {
    let func =
        read("set.64 %x, 1 | set.64 %y, 1 | set.64 %z, 2 | use %j:i64=5 | use %k:i64=5 | use low8 %k | end");
    let hash = |inst, defs| {
        let mut hasher = DefaultHasher::new();
        func.hash_inst(i(inst), defs, &mut hasher);
        hasher.finish()
    };
    for (a, b, defs, same) in [
        (0, 1, Defs::Ignore, true),
        (0, 1, Defs::Compare, false),
        (0, 2, Defs::Ignore, false),
        (3, 4, Defs::Compare, true),
        (4, 5, Defs::Compare, false),
    ] {
        assert_eq!((func.is_identical(i(a), i(b), defs), hash(a, defs) == hash(b, defs)), (same, same));
    }
}

#[test]
fn what_may_move() {
    let func = read(
        "set.64 %x, 1 | add.64 %a, %x, [%x] access(invariant) | add.64 %b, %x, [%x] access(8) | add.64 %c, %x, [%x]
         add.64 %d, %x, %x | branch ge, l, l | l: | end",
    );
    let answers = |question: &dyn Fn(Inst) -> bool| [0, 1, 2, 3, 4].map(|inst| u8::from(question(i(inst))));
    assert_eq!(answers(&|inst| func.is_safe_to_move(inst, true)), [1, 1, 0, 0, 0]);
    assert_eq!(answers(&|inst| func.is_safe_to_move(inst, false)), [1, 1, 1, 0, 0]);
    assert_eq!(answers(&|inst| func.is_invariant_load(inst)), [0, 1, 0, 0, 0]);
    assert_eq!(answers(&|inst| func.is_load_fold_barrier(inst)), [0, 0, 0, 1, 0]);
    assert_eq!((func.negated_condition(i(5)), func.swapped_condition(i(5))), (Some(0), None));
    assert_eq!([1, 2].map(|position| OPCODES[1].rules.unwrap().needs_register(position)), [true, false]);
}

#[test]
fn the_verifier_survives_broken_tables() {
    let breaks: [fn(&mut Function); 9] = [
        |func| func.insts[i(0)].opcode = 99,
        |func| func.insts[i(0)].count = 99,
        |func| func.operands[0].payload = 99,
        |func| func.blocks[Block::from_u32(1)].insts.end = 99,
        |func| func.edges[Edge::from_u32(0)].to = Block::from_u32(99),
        |func| func.edges[Edge::from_u32(0)].args = 99,
        |func| func.phis[0] = v(99),
        |func| func.preds.clear(),
        |func| func.vregs[v(0)].bytes = 3,
    ];
    for (number, spoil) in breaks.into_iter().enumerate() {
        let mut func = read("set.64 %x, 1 | jump l(%x) | l(%p:i64): | end");
        spoil(&mut func);
        assert!(verify(&func, &MACHINE).is_err(), "{number}");
    }
}
