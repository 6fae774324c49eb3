//! Writes a file for a vector opcode, with a swept function for each kind of lane, index or condition, and
//! way of getting operands: as parameters, or one as a constant or a load that ends at the page's end.

use crate::boundaries::{edges, vector};
use davit_jit_runtime::ir::text::Constant;
use davit_jit_runtime::ir::{FloatCond, IntCond, Lanes, Opcode, Type, VectorForm};
use fastrand::Rng;
use std::fmt::Write;

pub fn file(op: Opcode, form: VectorForm, lanes: Lanes) -> String {
    let (mut file, mut random) = (String::new(), Rng::with_seed(0));
    for lane in lanes.iter() {
        let name = if lane == Type::Void { String::new() } else { format!("{lane}x{}", lane.lane_count()) };
        let details: Vec<_> = match form {
            VectorForm::Extract | VectorForm::Insert => {
                (0..lane.lane_count()).map(|i| format!("[{i}]")).collect()
            }
            VectorForm::Compare if lane.is_int() => {
                IntCond::ALL.iter().map(|c| format!(" {}", c.name())).collect()
            }
            VectorForm::Compare => FloatCond::ALL.iter().map(|cond| format!(" {}", cond.name())).collect(),
            _ => vec![String::new()],
        };
        let types: Vec<_> = (0..form.arity().into()).map(|index| form.operand(index, lane)).collect();
        for detail in details {
            let case = Case { op, form, lane, types: &types, head: format!("{} {name}{detail}", op.name()) };
            file += &case.function(0, None);
            for (index, &ty) in types.iter().enumerate() {
                let place = format!("[edge - {}]", ty.bytes());
                file += &case
                    .function(index, Some(&format!("store {place}, given, volatile\nX = load.{ty} {place}")));
                for constant in constants(op, ty, index, &mut random) {
                    file += &case.function(index, Some(&format!("X = {constant}")));
                }
            }
            if form == VectorForm::One {
                file += &case.function(
                    0,
                    Some("store [edge - 8], given, bytes 8, volatile\nX = load.v128 [edge - 8], bytes 8"),
                );
            }
        }
    }
    file
}

/// The constants to try as operand `index`, each as what follows `=`.
fn constants(op: Opcode, ty: Type, index: usize, random: &mut Rng) -> Vec<String> {
    let vectors = match (op, index) {
        (Opcode::VShuffle, 2) | (Opcode::VSwizzle, 1) => shuffles(random),
        _ if ty == Type::V128 => vec![0, u128::MAX, vector(Type::I16, random)],
        _ => {
            let step = if index == 1 && op != Opcode::VInsert { 1 } else { 9 };
            let written = |bits| format!("const.{ty} {}", Constant { ty, bits });
            return edges(ty).into_iter().step_by(step).map(written).collect();
        }
    };
    vectors.into_iter().map(|bits| format!("vpair {:#x}, {:#x}", bits as u64, (bits >> 64) as u64)).collect()
}

/// Indices that single instructions give, and others that just miss.
fn shuffles(random: &mut Rng) -> Vec<u128> {
    let mut all = Vec::new();
    for bytes in [1, 2, 4, 8] {
        let (count, mut add) = (16 / bytes, |lane: &mut dyn FnMut(u64) -> u64| {
            let lanes: Vec<_> = (0..16 / bytes).map(lane).collect();
            all.push(
                Type::I8.vector_of(|i| lanes[i as usize / bytes as usize] * bytes + u64::from(i) % bytes),
            );
        });
        for start in [0, count / 2] {
            for (even, odd) in [(0, count), (count, 0), (0, 0), (count, count)] {
                add(&mut |i| start + i / 2 + [even, odd][i as usize % 2]);
            }
        }
        for _ in 0..4 {
            let (by, one) = (random.u64(..2 * count), random.u64(..count));
            add(&mut |i| (i + by) % (2 * count));
            add(&mut |i| (i + by) % count);
            add(&mut |i| if i == one { by } else { i });
            add(&mut |i| i + count * random.u64(..2));
            add(&mut |i| random.u64(..count) + if i < count / 2 { 0 } else { count });
            add(&mut |i| if (i < count / 2) == (by % 2 == 0) { i } else { i / 4 * 4 + random.u64(..4) });
            add(&mut |_| random.u64(..count));
            add(&mut |_| random.u64(..4 * count));
        }
    }
    all
}

struct Case<'a> {
    op: Opcode,
    form: VectorForm,
    lane: Type,
    types: &'a [Type],
    head: String,
}

impl Case<'_> {
    /// The functions in which operand `index` has `definition`, where it is called `X`.
    fn function(&self, index: usize, definition: Option<&str>) -> String {
        use Opcode::*;
        let names = &["a", "b", "c"][..self.types.len()];
        let param = |(i, ty)| {
            format!(", {}: {ty}", if i == index && definition.is_some() { "given" } else { names[i] })
        };
        let params: String = self.types.iter().enumerate().map(param).collect();
        let definition = definition.unwrap_or("").replace('X', names[index]);
        let (result, mut text) = (self.form.result(self.lane), String::new());
        let mut write = |operands: &str, extra: &str, ty: Type, end: &str| {
            let body = format!("{definition}\nr = {} {operands}\n{end}", self.head);
            writeln!(text, "func f(edge: ptr{params}{extra}) -> {ty} {{\n{body}\n}}\n; sweep").unwrap();
        };
        let floats = match self.op {
            VPromote => Type::F64,
            VDemote => Type::F32,
            VAdd | VSub | VMul | VDiv | VFMin | VFMax | VSqrt | VCeil | VFloor | VTrunc | VNearest => {
                self.lane
            }
            _ => Type::Void,
        };
        // All of a quiet NaN but its exponent and its quiet bit is unspecified.
        let end = match floats {
            Type::F32 => {
                "n = vfcmp f32x4 ne r, r\nm = vsplat i32x4 0x803f_ffff\nu = vand n, m\ns = vor r, u\nret s"
            }
            Type::F64 => {
                "n = vfcmp f64x2 ne r, r\nm = vsplat i64x2 0x8007_ffff_ffff_ffff\nu = vand n, m\ns = vor r, u\nret s"
            }
            _ => "ret r",
        };
        let operands = names.join(", ");
        write(&operands, "", result, end);
        match self.form {
            VectorForm::Compare => {
                write(&operands, ", y: v128, z: v128", result, "s = vselect r, y, z\nret s");
                write(&operands, ", y: v128", result, "s = vand y, r\nret s");
            }
            VectorForm::Reduce => write(&operands, "", result, "branch r, yes, no\nyes: ret 5\nno: ret 0"),
            VectorForm::Extract => {
                let end = format!("store [edge - {}], r\nret r", result.bytes());
                write(&operands, "", result, &end);
                write(&operands, "", Type::I32, &end.replace("ret r", "ret 0"));
            }
            _ if self.op == VShuffle && index == 2 => {
                ["a, a, c", "a, 0, c", "0, b, c"]
                    .into_iter()
                    .for_each(|operands| write(operands, "", result, end));
            }
            _ if matches!(self.op, VSExtLow | VSExtHigh | VZExtLow | VZExtHigh) && self.lane != Type::I8 => {
                let wider = Type::int_of(2 * self.lane.bytes());
                let end = format!("s = {} y\np = vmul {wider}x{} r, s\nret p", self.head, wider.lane_count());
                write(&operands, ", y: v128", result, &end);
            }
            _ => {}
        }
        text
    }
}
