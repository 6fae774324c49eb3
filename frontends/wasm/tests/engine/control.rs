//! Labels, block parameters and unreachable code.

use crate::World;

#[track_caller]
fn check(body: &str, cases: &[(i32, i32)]) {
    let (mut world, instance) =
        World::with(&format!(r#"(func (export "f") (param i32) (result i32) {body})"#));
    for &(argument, result) in cases {
        assert_eq!(world.int(instance, "f", &[argument]), result, "for {argument}");
    }
}

#[test]
fn both_arms_of_an_if_get_its_parameters() {
    let arms =
        "i32.const 10 i32.const 3 local.get 0 if (param i32 i32) (result i32) i32.add else i32.sub end";
    check(arms, &[(1, 13), (0, 7)]);
}

#[test]
fn a_missing_else_passes_the_parameters_on() {
    check(
        "i32.const 10 local.get 0 if (param i32) (result i32) i32.const 1 i32.add end",
        &[(1, 11), (0, 10)],
    );
}

#[test]
fn a_loop_carries_its_parameters() {
    let sum = "i32.const 0 loop (param i32) (result i32)
        local.get 0 i32.add
        local.get 0 i32.const 1 i32.sub local.tee 0 br_if 0 end";
    check(sum, &[(1, 1), (100, 5050)]);
}

#[test]
fn a_branch_that_is_not_taken_leaves_no_trace() {
    check("block (result i32) i32.const 1 local.get 0 br_if 0 drop i32.const 2 end", &[(1, 1), (0, 2)]);
}

#[test]
fn a_table_branch_carries_its_value_to_every_label() {
    let body = "block (result i32) block (result i32)
        i32.const 5 local.get 0 br_table 0 1 0 2 1
        end i32.const 10 i32.add end i32.const 100 i32.add";
    check(body, &[(0, 115), (1, 105), (2, 115), (3, 5), (4, 105), (-1, 105)]);
}

#[test]
fn unreachable_constructs_are_skipped_whole() {
    let body = "local.get 0 if (result i32)
        i32.const 1 return block local.get 0 if loop br 0 end else unreachable end end i32.add
        else i32.const 2 end";
    check(body, &[(1, 1), (0, 2)]);
}

#[test]
fn locals_start_as_zero_and_keep_their_values_across_loops() {
    let body = "(local i32) loop
        local.get 1 i32.const 3 i32.add local.set 1
        local.get 1 local.get 0 i32.lt_u br_if 0 end local.get 1";
    check(body, &[(0, 3), (10, 12)]);
}

#[test]
fn deep_nesting_needs_no_deep_stack() {
    let depth = 5_000;
    let body = format!("{} {} i32.const 7", "block local.get 0 br_if 0 ".repeat(depth), "end ".repeat(depth));
    check(&body, &[(0, 7), (1, 7)]);
}
