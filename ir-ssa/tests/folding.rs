//! Every folding rule against the unfolded instructions: on all bytes, and on the edges of wider types.
//!
//! A pattern is a few instructions with `|` between them, of which the last gives `r`. The builder gets
//! `x` and `y` as parameters, and `c` and `d` as constants.

mod common;

use davit_ir_core::Type::*;
use davit_ir_core::*;
use davit_ir_ssa::{Builder, fold::possible_bits, verify};

const INTS: [Type; 4] = [I8, I16, I32, I64];
const INPUTS: [&str; 4] = ["x", "y", "c", "d"];

/// The pattern as a function of its four inputs, if it is well typed for `ty`.
fn unfolded(pattern: &str, ty: Type) -> Option<Function> {
    let (params, insts) = (INPUTS.map(|name| format!("{name}: {ty}")).join(", "), pattern.replace('|', "\n"));
    let parse = |result| common::parse(&format!("func f({params}) -> {result} {{\n{insts}\nret r\n}}"));
    let draft = parse(ty);
    Some(parse(draft.ty(draft.pool[0]))).filter(|func| verify(func).is_ok())
}

/// Gives the instructions of `func` to the builder, with `constants` for its last two parameters.
fn refold<'a>(b: &'a mut Builder, func: &Function, constants: [u64; 2]) -> &'a Function {
    b.begin(&func.decls, func.id);
    let mut new = vec![Value::MISSING; func.nodes.len()];
    for (value, node) in func.nodes.iter() {
        new[value.index()] = match (node.as_const(), value.index()) {
            (Some(bits), _) => b.constant(node.ty, bits),
            (_, index @ 0..2) => b.param(index),
            (_, index @ 2..4) => b.constant(node.ty, constants[index - 2]),
            _ => continue,
        };
    }
    for &inst in &func.order {
        let node = &func[inst];
        let [x, y, z] = std::array::from_fn(|i| func.operands(node).get(i).map_or(inst, |v| new[v.index()]));
        new[inst.index()] = match (node.op, node.op.shape()) {
            (op, Shape::Unary(_)) => b.unary(op, x),
            (op, Shape::Binary(_) | Shape::Shift) => b.binary(op, x, y),
            (op, Shape::Convert(..)) => b.convert(op, node.ty, x),
            (op, Shape::Flagged) => {
                let (value, flag) = b.flagged(op, x, y);
                new[inst.index() + 1] = flag;
                value
            }
            (Opcode::Icmp, _) => b.icmp(node.int_cond(), x, y),
            (Opcode::Fcmp, _) => b.fcmp(node.float_cond(), x, y),
            (Opcode::Select, _) => b.select(x, y, z),
            (Opcode::PtrAdd, _) => b.ptr_add(x, y),
            _ => {
                b.ret(&[x]);
                break;
            }
        };
    }
    b.finish().unwrap().func()
}

/// Runs one block of pure instructions, many times faster than the interpreter's calls.
struct Runner<'a>(&'a Function, Vec<u64>);

impl<'a> Runner<'a> {
    fn new(func: &'a Function) -> Self {
        Self(func, func.nodes.values().map(|node| node.as_const().unwrap_or(0)).collect())
    }

    fn run(&mut self, inputs: [u64; 4]) -> Result<u64, TrapCode> {
        let Self(func, values) = self;
        values[..4].copy_from_slice(&inputs);
        for &inst in &func.order[..func.order.len() - 1] {
            let node @ &Node { args: [a, b, c], .. } = &func[inst];
            let [value, flag] =
                eval(node, func.ty(a), [values[a.index()], values[b.index()], values[c.index()]])?;
            values[inst.index()] = value;
            if node.op.shape() == Shape::Flagged {
                values[inst.index() + 1] = flag;
            }
        }
        Ok(values[func.pool[0].index()])
    }
}

fn edges(ty: Type, bits: impl IntoIterator<Item = u32>) -> Vec<u64> {
    let near = bits.into_iter().flat_map(|bit| [(1 << bit) - 1, 1 << bit, (1 << bit) + 1u64]);
    let mut all: Vec<_> = near.flat_map(|n| [n & ty.mask(), n.wrapping_neg() & ty.mask()]).collect();
    all.sort_unstable();
    all.dedup();
    all
}

fn pairs<'a>(left: &'a [u64], right: &'a [u64]) -> impl Iterator<Item = [u64; 2]> + 'a {
    left.iter().flat_map(move |&a| right.iter().map(move |&b| [a, b]))
}

fn compare(b: &mut Builder, func: &Function, [c, d]: [u64; 2], params: impl Iterator<Item = [u64; 2]>) {
    let folded = refold(b, func, [c, d]);
    let (mut before, mut after) = (Runner::new(func), Runner::new(folded));
    let (ty, possible) = (folded.ty(folded.pool[0]), possible_bits(folded, folded.pool[0]));
    for [x, y] in params {
        let (expected, found) = (before.run([x, y, c, d]), after.run([x, y, c, d]));
        assert_eq!(found, expected, "{ty}: x = {x:#x}, y = {y:#x}, c = {c:#x}, d = {d:#x}\n{func}{folded}");
        assert_eq!(found.unwrap_or(0) & !possible, 0, "x = {x:#x}, y = {y:#x}\n{folded}");
    }
}

/// Checks `pattern` at each of `types` that suits it, and says how many did.
fn check_at(types: &[Type], pattern: &str) -> usize {
    let mut b = Builder::default();
    let funcs = types.iter().filter_map(|&ty| Some((ty, unfolded(pattern, ty)?)));
    let checked = funcs.map(|(ty, func)| {
        let all =
            if ty == I8 { (0..256).collect() } else { edges(ty, [0, 1, 3, 4, 5, 6, 7, 8, 15, 31, 32, 63]) };
        let uses = |name| pattern.split([' ', ',']).any(|word| word == name);
        let [x, y, c, d] = INPUTS.map(|name| if uses(name) { &all[..] } else { &[0] });
        pairs(c, d).for_each(|constants| compare(&mut b, &func, constants, pairs(x, y)));
    });
    checked.count()
}

fn check(pattern: &str) {
    assert!(check_at(&INTS, pattern) > 0, "{pattern}");
}

fn names(shapes: &[Shape]) -> impl Iterator<Item = &'static str> {
    Opcode::ALL.iter().filter(|op| shapes.contains(&op.shape())).map(|op| op.name())
}

const OPERANDS: [&str; 4] = ["x, c", "c, x", "c, d", "x, x"];

#[test]
fn single_instructions() {
    for operands in OPERANDS {
        names(&[Shape::Binary(Class::Int), Shape::Shift])
            .for_each(|op| check(&format!("r = {op} {operands}")));
        for op in names(&[Shape::Flagged]) {
            check(&format!("r, _ = {op} {operands}"));
            check(&format!("_, r = {op} {operands}"));
        }
        IntCond::ALL.iter().for_each(|cond| check(&format!("r = icmp {} {operands}", cond.name())));
    }
}

#[test]
fn two_constants_combine() {
    for op in ["add", "mul", "and", "or", "xor"] {
        check(&format!("a = {op} x, d | r = {op} a, c"));
    }
}

#[test]
fn two_shifts_combine() {
    for op in names(&[Shape::Shift]) {
        // Counts act modulo the width, so these are all the bytes, and one more.
        (0..=8).for_each(|count| check(&format!("a = {op} x, {count} | r = {op} a, c")));
    }
    for pattern in
        ["a = rotr x, 3 | r = rotl a, c", "a = shl x, c | r = mul a, 4", "a = add x, 5 | r = sub a, c"]
    {
        check(pattern);
    }
}

#[test]
fn shift_counts_lose_what_does_not_matter() {
    for op in names(&[Shape::Shift]) {
        for mask in [3, 7, 14, 15, 31, 47, 63, 127] {
            check(&format!("n = and y, {mask} | r = {op} x, n"));
        }
        for conversion in ["zext.i64", "sext.i32", "trunc.i8"] {
            check(&format!("n = {conversion} y | r = {op} x, n"));
        }
    }
}

#[test]
fn sums_and_negations_cancel() {
    for last in ["sub a, x", "sub a, y", "sub x, a", "add x, a", "add a, x"] {
        check(&format!("a = add x, y | r = {last}"));
        check(&format!("a = neg y | r = {last}"));
    }
}

#[test]
fn unary_operations_and_conversions_cancel() {
    let types = [I8, I16, I32, I64, F32, F64];
    let conversions =
        ["zext", "sext", "trunc", "bitcast"].map(|op| Type::SCALARS.map(|ty| format!("{op}.{ty}")));
    let unary = names(&[Shape::Unary(Class::Int)]).chain(["fneg", "fabs"]).map(String::from);
    let ops: Vec<_> = unary.chain(conversions.into_iter().flatten()).collect();
    let mut checked = 0;
    for (first, second) in ops.iter().flat_map(|first| ops.iter().map(move |second| (first, second))) {
        checked += check_at(&types, &format!("a = {first} x | r = {second} a"));
        checked += check_at(&types, &format!("a = {first} c | r = {second} a"));
    }
    assert!(checked > 500);
    check("a = and x, c | b = trunc.i8 a | r = zext.i32 b");
}

#[test]
fn known_bits_settle_masks_and_comparisons() {
    let sources = [
        "a = and x, 0x15",
        "a = ushr x, 3",
        "a = shl x, 5",
        "a = urem 99, x",
        "b = and x, 9 | a = urem x, b",
        "a = clz x",
        "b = and x, 0x47 | e = ushr x, 2 | a = add b, e",
        "b = shl x, 6 | e = ushr x, 6 | a = xor b, e",
        "b = and x, 3 | a = select x, b, 16",
    ];
    for source in sources {
        check(&format!("{source} | r = and a, c"));
        IntCond::ALL.iter().for_each(|cond| check(&format!("{source} | r = icmp {} a, c", cond.name())));
    }
}

#[test]
fn comparisons_of_comparisons() {
    for outer in ["eq a, 0", "ne a, 0", "ult a, 1", "ugt a, 0", "eq a, 1", "sge a, 2"] {
        IntCond::ALL
            .iter()
            .for_each(|cond| check(&format!("a = icmp {} x, y | r = icmp {outer}", cond.name())));
        for cond in FloatCond::ALL {
            assert_eq!(
                check_at(&[F32, F64], &format!("a = fcmp {} x, y | r = icmp {outer}", cond.name())),
                2
            );
        }
        check(&format!("a = zext.i64 x | r = icmp {outer}"));
        check(&format!("a = sext.i64 x | r = icmp {outer}"));
    }
}

#[test]
fn selects() {
    for pattern in ["r = select c, x, 7", "r = select x, y, y", "r = select x, c, 1", "r = select x, c, 0"] {
        check(pattern);
    }
    for cond in ["eq", "ne", "slt"] {
        for operands in ["y, x", "0:i32, 1", "1:i32, 0"] {
            check(&format!("a = icmp {cond} x, 0 | r = select a, {operands}"));
        }
    }
}

#[test]
fn addresses() {
    check("p = stof.f64 x | q = bitcast.ptr p | a = ptr_add q, c | r = ptr_add a, d");
    check("a = zext.i64 x | r = ptr_add 16, a");
    check("a = sext.i64 x | r = ptr_add 16, a");
}

#[test]
fn division_by_constants() {
    let (mut b, mut random) = (Builder::default(), fastrand::Rng::with_seed(1));
    for (ty, op) in
        [I16, I32, I64].into_iter().flat_map(|ty| ["sdiv", "udiv", "srem", "urem"].map(|op| (ty, op)))
    {
        let func = unfolded(&format!("r = {op} x, c"), ty).unwrap();
        let (all, edges) = (ty.mask(), edges(ty, 0..ty.bits()));
        let mut divisors: Vec<_> = (1..if ty == I16 { 1 << 15 } else { 1000 }).chain(edges.clone()).collect();
        divisors.extend((0..2000).map(|_| random.u64(..=all) >> random.u32(..ty.bits())));
        for c in divisors.into_iter().flat_map(|c| [c, c.wrapping_neg() & all]).filter(|&c| c != 0) {
            // A reciprocal errs first beside the greatest multiples of the divisor.
            let size = ty.signed(c).unsigned_abs();
            let multiples =
                [all / c * c, ty.sign_bit() / size * size, c, 0, all, ty.sign_bit(), random.u64(..)];
            let near = multiples.into_iter().flat_map(|m| [m.wrapping_sub(1), m, m.wrapping_add(1)]);
            compare(&mut b, &func, [c, 0], near.flat_map(|x| [[x & all, 0], [x.wrapping_neg() & all, 0]]));
            let divides = b.func().order.iter().any(|&inst| b.func()[inst].op.has(Effects::TRAPS));
            assert_eq!(divides, op == "sdiv" && c == all, "{op} by {c:#x}");
        }
    }
}

#[test]
fn rules_apply_and_refuse() {
    for (pattern, expected) in [
        ("r = add 100:i8, 100", "ret -56"),
        ("r = sub x, 3", "v4 = add v0, -3 | ret v4"),
        ("r = mul 8, x", "v4 = shl v0, 3 | ret v4"),
        ("r = xor x, -1", "v4 = not v0 | ret v4"),
        ("r = urem x, 16", "v4 = and v0, 15 | ret v4"),
        ("r = icmp slt 5, x", "v4 = icmp sgt v0, 5 | ret v4"),
        ("a = ushr x, 24 | r = and a, 255", "v4 = ushr v0, 24 | ret v4"),
        ("a = mul x, y | b = mul x, y | r = sub a, b", "v4 = mul v0, v1 | ret 0"),
        ("r = sdiv x, -1", "v4 = sdiv v0, -1 | ret v4"),
        ("r = udiv.i32 1, 0", "v4 = udiv.i32 1, 0 | ret v4"),
        ("r = ftos.i32 nan:f32", "v4 = ftos.i32 nan:f32 | ret v4"),
        ("r = bitcast.i64 8:ref", "ret 8"),
    ] {
        let func = unfolded(pattern, I32).unwrap();
        assert_eq!(common::listing(refold(&mut Builder::default(), &func, [0, 0])), expected);
    }
}

#[test]
fn accesses_take_in_offsets_constant_data_and_volatility() {
    let mut b = Builder::new("f", Signature::new([Ptr], [I32; 5]));
    let data = b.declare().constant("d", vec![1, 0xfe, 0xff]);
    let [one, far] = [1, i32::MAX.into()].map(|bytes| b.iconst(I64, bytes));
    let (table, device) = (b.data_addr(data), b.volatile_pointer(64));
    let places =
        [(table, one, 0), (table, one, 1), (b.param(0), one, 2), (b.param(0), far, 1), (device, one, 0)];
    let loaded = places.map(|(base, bytes, offset)| {
        let address = b.ptr_add(base, bytes);
        b.load_with(I32, Access::of(I16).with(MemFlags::SIGNED), address, offset)
    });
    b.ret(&loaded);
    let listing = common::listing(b.finish().unwrap().func());
    for part in
        ["ret -2,", "[&d + 2]", "[v0 + 3]", "[v5 + 1]", "[volatile(0x40) + 1], bytes 2, signed, volatile"]
    {
        assert!(listing.contains(part), "{part} in {listing}");
    }
}

#[test]
fn a_branch_tests_the_integer_itself() {
    let mut b = Builder::new("f", Signature::new([I64], []));
    let (zero, target) = (b.iconst(I64, 0), b.block());
    let is_zero = b.icmp(IntCond::Eq, b.param(0), zero);
    b.jump_when(is_zero, true, target, Hint::Unlikely);
    b.ret(&[]);
    b.switch_to(target);
    b.trap(TrapCode::UNREACHABLE);
    assert!(common::listing(b.finish().unwrap().func()).contains("branch v0, b1 likely, b2 | b1: | ret"));
}

#[test]
fn a_pointer_stays_volatile_through_a_variable_and_through_adoption() {
    let mut b = Builder::new("f", Signature::default());
    let (variable, device, next) = (b.variable(Ptr), b.volatile_pointer(64), b.block());
    b.set(variable, device);
    b.jump(next);
    b.switch_to(next);
    let address = b.get(variable);
    b.load(I8, address, 0);
    b.ret(&[]);
    assert!(common::listing(b.finish().unwrap().func()).contains("[volatile(0x40)], volatile"));
    b.adopt(&common::parse("func f() {\n store [volatile(0x40)], 0:i8\n ret\n}"));
    assert!(common::listing(b.finish().unwrap().func()).contains("0:i8, volatile"));
}
