//! The operands that sweeps and generated files try.

use davit_jit_runtime::ir::Type;

/// A vector whose lanes are boundary values. One in eight is zero.
pub fn vector(lane: Type, random: &mut fastrand::Rng) -> u128 {
    let edges = if random.u8(..8) == 0 { vec![0] } else { edges(lane) };
    lane.vector_of(|_| edges[random.usize(..edges.len())])
}

/// The values of `ty` at which operations change their behaviour.
pub fn edges(ty: Type) -> Vec<u64> {
    let mut values = if ty.is_float() {
        let limits = [7, 8, 15, 16, 31, 32, 63, 64].map(|bits| 2f64.powi(bits));
        let near = limits.into_iter().flat_map(|limit| [limit, limit - 0.5, limit + 1.0]);
        let sizes = near.chain([0.0, 0.5, 1.0, 2.5, 1e-40, 1.5e19, f64::INFINITY, f64::NAN]);
        let bits = sizes.map(|x| if ty == Type::F32 { (x as f32).to_bits().into() } else { x.to_bits() });
        bits.flat_map(|bits| [bits, bits ^ ty.sign_bit()]).collect()
    } else {
        let (width, min) = (u64::from(ty.bits()), ty.sign_bit());
        let small = [
            0,
            1,
            2,
            3,
            7,
            width - 1,
            width,
            width + 1,
            127,
            128,
            -1i64 as u64,
            -2i64 as u64,
            -129i64 as u64,
        ];
        let large = [min - 1, min, min + 1, 1 << 31, u32::MAX.into(), 1 << 32, 0x89ab_cdef_7654_3210];
        small.into_iter().chain(large).map(|bits| bits & ty.mask()).collect::<Vec<_>>()
    };
    values.sort_unstable();
    values.dedup();
    values
}
