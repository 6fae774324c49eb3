//! Lowers vector operations.
//!
//! Most are one instruction, which a table gives by lane. Each step of a longer sequence defines a register of
//! its own, and the last one is then renamed to the result. Memory is read directly only with AVX, since SSE
//! wants it aligned.

mod arithmetic;
mod conversions;
mod lanes;
mod masks;
mod shuffle;

use super::Lower;
use super::operands::{Source, WithSource};
use crate::opcodes::Op;
use davit_ir_core::{Effects, Node, Opcode, Type, Value};
use davit_ir_lir::{Operand, VReg};

macro_rules! direct {
    ($($opcode:ident: [$($op:tt)*];)*) => {
        /// The one instruction that does `opcode` on such lanes, if there is one.
        fn direct(opcode: Opcode, lane: Type) -> Option<Op> {
            let row: &[Option<Op>] = match opcode {
                $(Opcode::$opcode => &[$(direct!(@ $op)),*],)*
                _ => &[],
            };
            *row.get((lane as usize).saturating_sub(1))?
        }
    };
    (@ _) => { None };
    (@ $op:ident) => { Some(Op::$op) };
}

direct! {
    //         i8, or bits  i16       i32       i64      f32      f64
    VAnd:     [Pand];
    VOr:      [Por];
    VXor:     [Pxor];
    VAdd:     [Paddb        Paddw     Paddd     Paddq    Addps    Addpd];
    VSub:     [Psubb        Psubw     Psubd     Psubq    Subps    Subpd];
    VMul:     [_            Pmullw    Pmulld    _        Mulps    Mulpd];
    VAbs:     [Pabsb        Pabsw     Pabsd];
    VSAddSat: [Paddsb       Paddsw];
    VUAddSat: [Paddusb      Paddusw];
    VSSubSat: [Psubsb       Psubsw];
    VUSubSat: [Psubusb      Psubusw];
    VSMin:    [Pminsb       Pminsw    Pminsd];
    VUMin:    [Pminub       Pminuw    Pminud];
    VSMax:    [Pmaxsb       Pmaxsw    Pmaxsd];
    VUMax:    [Pmaxub       Pmaxuw    Pmaxud];
    VAverage: [Pavgb        Pavgw];
    VDot:     [_            Pmaddwd];
    VSNarrow: [_            Packsswb  Packssdw];
    VUNarrow: [_            Packuswb  Packusdw];
    VDiv:     [_            _         _         _        Divps    Divpd];
    VLesser:  [_            _         _         _        Minps    Minpd];
    VGreater: [_            _         _         _        Maxps    Maxpd];
    VSqrt:    [_            _         _         _        Sqrtps   Sqrtpd];
    VSToF:    [_            _         _         _        Cvtdq2ps];
    VDemote:  [Cvtpd2ps];
}

/// The instruction of `opcode`, which has one for such lanes.
fn of(opcode: Opcode, lane: Type) -> Op {
    direct(opcode, lane).expect("the table has the instruction")
}

/// The member of `row` for lanes of that size.
fn by_size<const N: usize>(row: [Op; N], lane: Type) -> Op {
    row[lane.bytes().ilog2() as usize]
}

impl Lower<'_> {
    #[inline(never)]
    pub fn vector(&mut self, inst: Value, node: &Node) {
        use Opcode::*;
        if matches!(node.op, VAny | VAll) {
            return self.boolean(inst, node);
        }
        let (def, first) = (self.def(inst), self.out.lir.insts.len());
        let result = match node.op {
            VPair | VSplat | VExtract | VInsert | VSigns => self.lanes(node),
            VShuffle | VSwizzle => self.shuffle(node),
            VAnd | VNot | VSelect | VIcmp | VFcmp => self.masks(node),
            VMul if let Some(product) = self.widened_product(node) => product,
            VOr if let Some(rotated) = self.rotated_bytes(node) => rotated,
            op if let Some(op) = direct(op, node.lane()) => self.one_instruction(op, node),
            VSExtLow | VSExtHigh | VZExtLow | VZExtHigh | VSToF | VUToF | VFToSSat | VFToUSat | VPromote => {
                self.vector_conversion(node)
            }
            _ => self.vector_arithmetic(node),
        };
        let last = self.out.lir.insts.values().as_slice()[first..].last();
        match last.map(|last| &mut self.out.lir.operands[last.first as usize]) {
            Some(defined) if defined.vreg() == Some(result) && result > def => defined.payload = def.as_u32(),
            _ => drop(self.op(Op::FLoad, 16).reg(def).reg(result).finish()),
        }
    }

    fn one_instruction(&mut self, op: Op, node: &Node) -> VReg {
        let [mut x, mut y, _] = node.args;
        if node.op.arity() == 1 {
            let x = self.vector_source(x);
            return self.v1(op, x);
        }
        if node.op.has(Effects::COMMUTES) && self.is_memory(x, 16) && !self.is_memory(y, 16) {
            (x, y) = (y, x);
        }
        let (x, y) = (self.low(x), self.vector_source(y));
        self.v2(op, x, y)
    }

    /// The vector `value`, for an operand that is read once.
    fn vector_source(&mut self, value: Value) -> Source {
        if self.has_v3() { self.reg_or_mem(value, 16) } else { self.low(value).into() }
    }

    /// The register for a constant, which a loop or else a block shares.
    pub fn vector_constant(&mut self, bits: u128) -> VReg {
        let known = self.buffers.vector_constants.entry((self.scope, bits));
        *known.or_insert_with(|| self.out.lir.vector_constant(bits))
    }

    /// The constant with the low bits of `bits` in every lane.
    fn splat(&mut self, lane: Type, bits: u64) -> VReg {
        self.vector_constant(lane.vector_of(|_| bits))
    }

    fn v1(&mut self, op: Op, x: impl Into<Source>) -> VReg {
        self.unary(op, 16, Type::V128, x)
    }

    fn v1_imm(&mut self, op: Op, x: impl Into<Source>, imm: Operand) -> VReg {
        let def = self.temp(Type::V128);
        self.op(op, 16).reg(def).source(x).operand(imm).finish();
        def
    }

    fn v2(&mut self, op: Op, x: VReg, y: impl Into<Source>) -> VReg {
        self.binary(op, Type::V128, x, y)
    }

    fn v2_imm(&mut self, op: Op, x: VReg, y: impl Into<Source>, imm: Operand) -> VReg {
        let def = self.temp(Type::V128);
        self.op(op, 16).reg(def).reg(x).source(y).operand(imm).finish();
        def
    }

    /// `x op y`, with the low bits of `bits` in every lane of `y`.
    fn with_splat(&mut self, op: Op, x: VReg, lane: Type, bits: u64) -> VReg {
        let y = self.splat(lane, bits);
        self.v2(op, x, y)
    }
}
