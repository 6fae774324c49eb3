//! Writes a file for a pure opcode, with a swept function for each type and way of getting operands.
//!
//! An operand is a parameter, a constant, a load that ends at the page's end, or the low part of a wider
//! value. A narrow result is also widened, which shows upper bits that are wrongly taken to be clean.

use crate::boundaries::edges;
use davit_jit_runtime::ir::text::{self, Constant};
use davit_jit_runtime::ir::{FloatCond, IntCond, Opcode, Shape, Type};
use davit_jit_runtime::ssa::verify;
use std::fmt::Write;

#[derive(Clone, Copy)]
enum Source {
    Param,
    Constant(u64),
    Load,
    Truncated,
}

pub fn is_generated(op: Opcode) -> bool {
    use Opcode::*;
    !matches!(op.shape(), Shape::Fixed(_) | Shape::List | Shape::Tagging(_) | Shape::Atomic(_))
        || matches!(op, Icmp | Fcmp | Select | SelectGuard)
}

pub fn file(op: Opcode) -> String {
    if let Shape::Vector(form, lanes) = op.shape() {
        return crate::vectors::file(op, form, lanes);
    }
    let heads: Vec<_> = match op {
        Opcode::Icmp => IntCond::ALL.iter().map(|cond| format!("icmp {}", cond.name())).collect(),
        Opcode::Fcmp => FloatCond::ALL.iter().map(|cond| format!("fcmp {}", cond.name())).collect(),
        _ => vec![op.name().into()],
    };
    let mut file = String::new();
    for head in &heads {
        for (a, b) in Type::SCALARS.into_iter().flat_map(|a| Type::SCALARS.map(|b| (a, b))) {
            let (head, operands, result) = match op.shape() {
                Shape::Convert(..) => (format!("{head}.{b}"), vec![a], b),
                Shape::Shift => (head.clone(), vec![a, b], a),
                Shape::Fixed(3) => (head.clone(), vec![a, b, b], b),
                _ if a != b => continue,
                Shape::Unary(_) => (head.clone(), vec![a], a),
                Shape::Ternary => (head.clone(), vec![a; 3], a),
                Shape::Carrying => (head.clone(), vec![a, a, Type::I32], a),
                Shape::Fixed(_) => (head.clone(), vec![a, a], Type::I32),
                _ => (head.clone(), vec![a, a], a),
            };
            let write = |sources: &[Source]| function(op, &head, &operands, sources, result);
            if text::parse_checked(&write(&[Source::Param; 3]), verify).is_ok() {
                file.extend(ways(&operands).iter().map(|sources| write(sources)));
            }
        }
    }
    file
}

/// Where the operands come from, for each function.
fn ways(operands: &[Type]) -> Vec<[Source; 3]> {
    let mut ways = vec![[Source::Param; 3], [Source::Truncated; 3]];
    let mut random = fastrand::Rng::with_seed(0);
    ways.push(
        [0, 1, 2]
            .map(|index| Source::Constant(*random.choice(&edges(operands[index % operands.len()])).unwrap())),
    );
    for (index, &ty) in operands.iter().enumerate() {
        // Few constants have a form of their own as floats, or anywhere but in the last place.
        let is_last = index + 1 == operands.len() && index < 2;
        let step = if ty.is_float() {
            16
        } else if is_last {
            1
        } else {
            6
        };
        for source in edges(ty).into_iter().step_by(step).map(Source::Constant).chain([Source::Load]) {
            ways.push(std::array::from_fn(|place| if place == index { source } else { Source::Param }));
        }
    }
    ways
}

fn function(op: Opcode, head: &str, operands: &[Type], sources: &[Source], result: Type) -> String {
    let (mut params, mut body, mut names) = (vec!["edge: ptr".to_owned()], String::new(), Vec::new());
    for ((&ty, source), name) in operands.iter().zip(sources).zip(["a", "b", "c"]) {
        let (given, definition) = match *source {
            Source::Constant(bits) => (None, format!("{name} = const.{ty} {}", Constant { ty, bits })),
            Source::Load => {
                let place = format!("[edge - {}]", ty.bytes());
                (Some(ty), format!("store {place}, {name}0, volatile\n{name} = load.{ty} {place}"))
            }
            Source::Truncated if ty.is_int() && ty != Type::I64 => {
                (Some(Type::I64), format!("{name} = trunc.{ty} {name}0"))
            }
            _ => {
                params.push(format!("{name}: {ty}"));
                (None, String::new())
            }
        };
        params.extend(given.map(|ty| format!("{name}0: {ty}")));
        writeln!(body, "{definition}").unwrap();
        names.push(name);
    }
    let defined = if op.gives_two() { "r, flag" } else { "r" };
    writeln!(body, "{defined} = {head} {}", names.join(", ")).unwrap();

    let mut results = vec![("r", result)];
    if result.is_int() && result != Type::I64 {
        body += "wide = zext.i64 r\n";
        results.push(("wide", Type::I64));
    }
    if op.gives_two() {
        results.push(("flag", if op.shape() == Shape::Widening { result } else { Type::I32 }));
    }
    let (values, types): (Vec<_>, Vec<_>) = results.into_iter().map(|(name, ty)| (name, ty.name())).unzip();
    let params = params.join(", ");
    let mut text = format!(
        "func f({params}) -> ({}) {{\n{body}ret {}\n}}\n; sweep\n",
        types.join(", "),
        values.join(", ")
    );

    // A condition is selected together with its only user.
    if matches!(op, Opcode::Icmp | Opcode::Fcmp) || op.gives_two() {
        let cond = if op.gives_two() { "flag" } else { "r" };
        for user in ["branch COND, yes, no\nyes: ret 5\nno: ret 0", "s = select.i64 COND, 5, 0\nret s"] {
            writeln!(text, "func f({params}) -> i64 {{\n{body}{}\n}}\n; sweep", user.replace("COND", cond))
                .unwrap();
        }
    }
    text
}
