//! Keeps `docs/ir.md` true: its tables come from the opcode rows, and its examples round-trip.

use davit_ir_core::*;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/ir.md");

fn signature(shape: Shape) -> String {
    let name = |class: Class| format!("{class:?}").to_lowercase();
    match shape {
        Shape::Unary(class) => format!("`T -> T`, {}", name(class)),
        Shape::Binary(class) => format!("`T, T -> T`, {}", name(class)),
        Shape::Shift => "`T, count -> T`, int; any integer count, modulo the width".into(),
        Shape::Flagged => "`T, T -> T, i32`, int".into(),
        Shape::Carrying => "`T, T, i32 -> T, i32`, int".into(),
        Shape::Widening => "`T, T -> T, T`, int".into(),
        Shape::Ternary => "`T, T, T -> T`, float".into(),
        Shape::Atomic(count) => format!("an address{}", ", `T`".repeat(usize::from(count) - 1)),
        Shape::Vector(form, lanes) => {
            let name = |ty: Type| if ty == Type::Void { "lane" } else { ty.name() };
            let operands =
                Vec::from_iter((0..form.arity().into()).map(|i| name(form.operand(i, Type::Void))));
            let lanes = lanes.iter().filter(|&lane| lane != Type::Void);
            let lanes: String = lanes.map(|lane| format!(", {lane}")).collect();
            format!("`{} -> {}`{lanes}", operands.join(", "), name(form.result(Type::Void)))
        }
        Shape::Convert(from, to, width) => {
            let size = match width {
                Width::Wider => "wider ",
                Width::Narrower => "narrower ",
                Width::Same => "same-size ",
                Width::Free => "",
            };
            format!("{} to {size}{}", name(from), name(to))
        }
        Shape::Tagging(count) => format!("a value, then {} `i64` constants", count - 1)
            .replace("1 `i64` constants", "an `i64` constant"),
        Shape::Fixed(count) => count.to_string(),
        Shape::List => "a list".into(),
    }
}

fn tables() -> String {
    let mut text = String::from("| opcode | operands | properties | meaning |\n| --- | --- | --- | --- |\n");
    for op in Opcode::ALL {
        let effects: Vec<_> = op.effects().iter_names().map(|(name, _)| name.to_lowercase()).collect();
        let cells = [&signature(op.shape()), &effects.join(", "), op.description()];
        text += &format!("| `{}` | {} |\n", op.name(), cells.join(" | "));
    }
    text += "\n| word after | one of |\n| --- | --- |\n";
    for (what, names) in [
        ("`icmp`", IntCond::ALL.iter().map(|cond| cond.name()).collect::<Vec<_>>()),
        ("`fcmp`", FloatCond::ALL.iter().map(|cond| cond.name()).collect()),
        ("`trap`, `trap_if`", [&TrapCode::NAMES[..], &["user0` to `user255"]].concat()),
    ] {
        text += &format!("| {what} | `{}` |\n", names.join("`, `"));
    }
    text
}

#[test]
fn the_page_is_current() {
    let page = std::fs::read_to_string(PAGE).unwrap();
    let (prose, _) = page.split_once("-->\n").unwrap();
    for example in prose.split("```text\n").skip(1) {
        let parse = |source: &str| text::parse(source).unwrap_or_else(|error| panic!("{error}")).to_string();
        let printed = parse(example.split_once("```").unwrap().0);
        assert_eq!(parse(&printed), printed);
    }
    for (flag, _) in MemFlags::all().iter_names() {
        assert!(prose.contains(&format!("| `{}` |", flag.to_lowercase())), "{flag} is not described");
    }
    for (flag, _) in CallFlags::all().iter_names() {
        assert!(prose.contains(&format!("`{}`", flag.to_lowercase())), "{flag} is not described");
    }
    expect_test::expect_file![PAGE].assert_eq(&format!("{prose}-->\n\n{}", tables()));
}
