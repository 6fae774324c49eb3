//! Which bits of a value can be set, from a look at the few nodes just above it.

use davit_ir_core::*;

/// A mask outside which `value` has only zeros, and so also its greatest unsigned value.
#[inline]
pub fn possible_bits(func: &Function, value: Value) -> u64 {
    look(func, value, 3)
}

fn look(func: &Function, value: Value, depth: u32) -> u64 {
    use Opcode::*;
    let node = &func[value];
    let all = node.ty.mask();
    let of = |i: usize| {
        if depth == 0 {
            func.constant(node.args[i]).unwrap_or(func.ty(node.args[i]).mask())
        } else {
            look(func, node.args[i], depth - 1)
        }
    };
    let count = || func.constant(node.args[1]).map(|c| c as u32 & (node.ty.bits() - 1));
    let up_to = |most: u64| u64::MAX.checked_shr(most.leading_zeros()).unwrap_or(0);
    // Once one of two operands can be anything, so can the result.
    let both = |first: usize, join: &dyn Fn(u64, u64) -> u64| match of(first) {
        bits if bits == all => all,
        bits => join(bits, of(first + 1)),
    };
    all & match node.op {
        Const => node.as_const().unwrap_or(all),
        Icmp | Fcmp | HasTag | IsFloat | VAny | VAll => 1,
        Proj if matches!(func[node.args[0]].op.shape(), Shape::Flagged | Shape::Carrying) => 1,
        Load if !node.access().has(MemFlags::SIGNED) => node.access().extend(node.ty, all),
        ZExt | Trunc => of(0),
        And => of(0) & of(1),
        Or | Xor => both(0, &|a, b| a | b),
        Select => both(1, &|a, b| a | b),
        Add => both(0, &|a, b| a.checked_add(b).map_or(all, up_to)),
        Shl => count().map_or(all, |count| of(0) << count),
        UShr => count().map_or(all, |count| of(0) >> count),
        URem => up_to(of(1)),
        Clz | Ctz | Popcnt => 127,
        _ => all,
    }
}
