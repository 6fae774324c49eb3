//! The opcode table: one row states an operation's name, operands, effects and meaning.

use crate::{Lanes, Type, VectorForm};

/// A set of types that an operand may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// `i8` to `i64`.
    Int,
    /// `f32` and `f64`.
    Float,
    /// Every type of a value.
    Any,
}

impl Class {
    /// Whether `ty` is in the set.
    #[inline]
    pub const fn contains(self, ty: Type) -> bool {
        match self {
            Self::Int => ty.is_int(),
            Self::Float => ty.is_float(),
            Self::Any => !matches!(ty, Type::Void),
        }
    }
}

/// How the size of a conversion's result relates to its operand's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    /// Strictly more bits.
    Wider,
    /// Strictly fewer bits.
    Narrower,
    /// As many bits, in another type.
    Same,
    /// Any size.
    Free,
}

/// The form of an instruction, which fixes its typing rule and its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// `(T) -> T`.
    Unary(Class),
    /// `(T, T) -> T`.
    Binary(Class),
    /// `(T, any integer) -> T` for an integer `T`. The count is taken modulo the width of `T`.
    Shift,
    /// `(T, T) -> (T, i32)` for an integer `T`. The second result is 0 or 1.
    Flagged,
    /// `(T, T, i32) -> (T, i32)` for an integer `T`. The lowest bit of the third operand counts, and the second
    /// result is 0 or 1.
    Carrying,
    /// `(T, T) -> (T, T)` for an integer `T`: the low half, and then the high one.
    Widening,
    /// `(T, T, T) -> T` for a float `T`.
    Ternary,
    /// An operation on vectors, with the lanes that it takes.
    Vector(VectorForm, Lanes),
    /// A `ptr` or `ref` and then values of one type: this many operands in all. The address must be a
    /// multiple of their size. All atomic operations happen in one order, and no access moves past one.
    Atomic(u8),
    /// From a type of the first class to a stated type of the second.
    Convert(Class, Class, Width),
    /// A value and then constants that describe how words are tagged: this many operands in all.
    Tagging(u8),
    /// A form of its own, with this many value operands in the node.
    Fixed(u8),
    /// A form of its own, whose value operands are in the function's pool.
    List,
}

bitflags::bitflags! {
    /// What an instruction does besides computing its results, and the laws that it obeys.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Effects: u16 {
        /// Reads memory.
        const READS = 1;
        /// Writes memory, or is otherwise observable.
        const WRITES = 1 << 1;
        /// May trap.
        const TRAPS = 1 << 2;
        /// Runs other code.
        const CALLS = 1 << 3;
        /// Ends its block.
        const ENDS = 1 << 4;
        /// Belongs to no block: a constant or parameter is available everywhere, and a projection
        /// wherever its instruction is.
        const FLOATS = 1 << 5;
        /// Its first two operands can be exchanged.
        const COMMUTES = 1 << 6;
        /// Its last operand is a snapshot.
        const RESUMES = 1 << 7;
        /// May hand the rest of the call over to the client's interpreter. It has a reason and an exit id.
        const EXITS = 1 << 8;
        /// Describes state for an exit, and computes nothing.
        const DESCRIBES = 1 << 9;
        /// Belongs to a generator, which must be split into ordinary functions before it is compiled.
        const GENERATOR = 1 << 10;
    }
}

macro_rules! opcodes {
    ($($name:ident $text:literal $shape:expr, [$($effect:ident)*] $doc:literal;)*) => {
        /// An operation. Each is defined for all operands, or traps. A NaN that arithmetic produces is
        /// quiet, with an unspecified sign and payload.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u8)]
        pub enum Opcode { $(#[doc = $doc] $name),* }

        const COUNT: usize = [$($text),*].len();
        const SHAPES: [Shape; COUNT] = {
            use {Class::*, Shape::*, VectorForm::*, Width::*};
            [$($shape),*]
        };
        const EFFECTS: [Effects; COUNT] = [$(Effects::empty()$(.union(Effects::$effect))*),*];

        impl Opcode {
            /// Every opcode.
            pub const ALL: &[Self] = &[$(Self::$name),*];

            /// The name in the text form.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$name => $text),* }
            }

            /// What the operation means.
            pub const fn description(self) -> &'static str {
                match self { $(Self::$name => $doc),* }
            }
        }
    };
}

const BITS: Lanes = Lanes::of(&[Type::Void]);
const INTS: Lanes = Lanes::of(&[Type::I8, Type::I16, Type::I32, Type::I64]);
const FLOATS: Lanes = Lanes::of(&[Type::F32, Type::F64]);
const NUMBERS: Lanes = Lanes::of(&[Type::I8, Type::I16, Type::I32, Type::I64, Type::F32, Type::F64]);
const FROM_16: Lanes = Lanes::of(&[Type::I16, Type::I32, Type::I64, Type::F32, Type::F64]);
const TO_16: Lanes = Lanes::of(&[Type::I8, Type::I16]);
const TO_32: Lanes = Lanes::of(&[Type::I8, Type::I16, Type::I32]);
const ONLY_8: Lanes = Lanes::of(&[Type::I8]);
const ONLY_16: Lanes = Lanes::of(&[Type::I16]);
const MIDDLE: Lanes = Lanes::of(&[Type::I16, Type::I32]);

opcodes! {
    Const       "const"        Fixed(0), [FLOATS] "A constant. Zero is null for `ptr` and `ref`; a `ptr` may be marked volatile, and no collector moves a constant `ref`.";
    Param       "param"        Fixed(0), [FLOATS] "A parameter of the function.";
    DataAddr    "data_addr"    Fixed(0), [FLOATS] "The address of constant data. Loads through it fold.";
    SlotAddr    "slot_addr"    Fixed(0), [FLOATS] "The address of a stack slot, whose bytes start out unspecified unless it is traced.";
    Embedded    "embedded"     Fixed(0), [FLOATS] "A declared reference.";
    Proj        "proj"         Fixed(1), [FLOATS] "The second or a later result of an instruction.";
    Alias       "alias"        Fixed(1), [FLOATS] "A replaced value. Nothing refers to one in a finished function.";
    Phi         "phi"          List,     [] "The operand that belongs to the predecessor from which control came.";
    FuncAddr    "func_addr"    Fixed(0), [] "The address of a function.";

    Add         "add"          Binary(Int), [COMMUTES] "Wrapping addition.";
    Sub         "sub"          Binary(Int), [] "Wrapping subtraction.";
    Mul         "mul"          Binary(Int), [COMMUTES] "Wrapping multiplication.";
    SMulHigh    "smul_high"    Binary(Int), [COMMUTES] "The upper half of the signed product.";
    UMulHigh    "umul_high"    Binary(Int), [COMMUTES] "The upper half of the unsigned product.";
    SDiv        "sdiv"         Binary(Int), [TRAPS] "Signed division toward zero. Traps on zero and on MIN / -1.";
    UDiv        "udiv"         Binary(Int), [TRAPS] "Unsigned division. Traps on zero.";
    SRem        "srem"         Binary(Int), [TRAPS] "The remainder with the dividend's sign. Traps on zero; MIN % -1 is 0.";
    URem        "urem"         Binary(Int), [TRAPS] "The unsigned remainder. Traps on zero.";
    And         "and"          Binary(Int), [COMMUTES] "Bitwise and.";
    Or          "or"           Binary(Int), [COMMUTES] "Bitwise or.";
    Xor         "xor"          Binary(Int), [COMMUTES] "Bitwise exclusive or.";
    Shl         "shl"          Shift, [] "Shift left.";
    UShr        "ushr"         Shift, [] "Shift right, filling with zeros.";
    SShr        "sshr"         Shift, [] "Shift right, filling with the sign.";
    Rotl        "rotl"         Shift, [] "Rotate left.";
    Rotr        "rotr"         Shift, [] "Rotate right.";
    Neg         "neg"          Unary(Int), [] "Wrapping negation.";
    Not         "not"          Unary(Int), [] "Bitwise complement.";
    Clz         "clz"          Unary(Int), [] "The number of leading zeros; the width for zero.";
    Ctz         "ctz"          Unary(Int), [] "The number of trailing zeros; the width for zero.";
    Popcnt      "popcnt"       Unary(Int), [] "The number of set bits.";
    Bswap       "bswap"        Unary(Int), [] "The bytes in reverse order.";
    BitTestSet  "bit_test_set" Flagged, [] "The value with one bit set, and that bit's old value. The index is taken modulo the width.";
    SAddOver    "sadd_over"    Flagged, [COMMUTES] "The wrapped sum, and whether it overflowed as signed.";
    UAddOver    "uadd_over"    Flagged, [COMMUTES] "The wrapped sum, and the carry.";
    SSubOver    "ssub_over"    Flagged, [] "The wrapped difference, and whether it overflowed as signed.";
    USubOver    "usub_over"    Flagged, [] "The wrapped difference, and the borrow.";
    SMulOver    "smul_over"    Flagged, [COMMUTES] "The wrapped product, and whether it overflowed as signed.";
    UMulOver    "umul_over"    Flagged, [COMMUTES] "The wrapped product, and whether it overflowed as unsigned.";
    AddCarry    "add_carry"    Carrying, [COMMUTES] "The wrapped sum of two integers and a carry, and the next carry.";
    SubBorrow   "sub_borrow"   Carrying, [] "The first operand minus the second and a borrow, wrapped, and the next borrow.";
    SMulWide    "smul_wide"    Widening, [COMMUTES] "Both halves of the signed product.";
    UMulWide    "umul_wide"    Widening, [COMMUTES] "Both halves of the unsigned product.";

    FAdd        "fadd"         Binary(Float), [COMMUTES] "Addition.";
    FSub        "fsub"         Binary(Float), [] "Subtraction.";
    FMul        "fmul"         Binary(Float), [COMMUTES] "Multiplication.";
    FDiv        "fdiv"         Binary(Float), [] "Division.";
    FMin        "fmin"         Binary(Float), [COMMUTES] "The lesser, with -0 below +0; NaN if either is.";
    FMax        "fmax"         Binary(Float), [COMMUTES] "The greater, with +0 above -0; NaN if either is.";
    FCopysign   "fcopysign"    Binary(Float), [] "The first operand with the sign bit of the second.";
    Fma         "fma"          Ternary, [COMMUTES] "The product of the first two operands plus the third, rounded once.";
    FNeg        "fneg"         Unary(Float), [] "Flips the sign bit.";
    FAbs        "fabs"         Unary(Float), [] "Clears the sign bit.";
    FSqrt       "fsqrt"        Unary(Float), [] "The square root.";
    FCeil       "fceil"        Unary(Float), [] "Rounds up.";
    FFloor      "ffloor"       Unary(Float), [] "Rounds down.";
    FTrunc      "ftrunc"       Unary(Float), [] "Rounds toward zero.";
    FNearest    "fnearest"     Unary(Float), [] "Rounds to the nearest whole number, ties to even.";

    Icmp        "icmp"         Fixed(2), [] "Compares two integers, pointers or references of one type, giving an `i32` 0 or 1.";
    Fcmp        "fcmp"         Fixed(2), [] "Compares two floats of one type, giving an `i32` 0 or 1.";
    Select      "select"       Fixed(3), [] "The second operand if the first, an integer, is not zero; else the third.";
    SelectGuard "select_guard" Fixed(3), [] "A select that also holds under speculation: it never becomes a branch, and no earlier check removes it. It takes no floats or vectors.";

    ZExt        "zext"         Convert(Int, Int, Wider), [] "Widens with zeros.";
    SExt        "sext"         Convert(Int, Int, Wider), [] "Widens with the sign.";
    Trunc       "trunc"        Convert(Int, Int, Narrower), [] "Keeps the low bits.";
    FPromote    "fpromote"     Convert(Float, Float, Wider), [] "Widens a float.";
    FDemote     "fdemote"      Convert(Float, Float, Narrower), [] "Rounds to a narrower float.";
    SToF        "stof"         Convert(Int, Float, Free), [] "The float nearest to a signed integer.";
    UToF        "utof"         Convert(Int, Float, Free), [] "The float nearest to an unsigned integer.";
    FToS        "ftos"         Convert(Float, Int, Free), [TRAPS] "Rounds toward zero to a signed integer. Traps on NaN and out of range.";
    FToU        "ftou"         Convert(Float, Int, Free), [TRAPS] "Rounds toward zero to an unsigned integer. Traps on NaN and out of range.";
    FToSSat     "ftos_sat"     Convert(Float, Int, Free), [] "Like `ftos`, but clamps, and gives 0 for NaN.";
    FToUSat     "ftou_sat"     Convert(Float, Int, Free), [] "Like `ftou`, but clamps, and gives 0 for NaN.";
    Bitcast     "bitcast"      Convert(Any, Any, Same), [] "The same bits in another type.";

    VPair       "vpair"        Vector(Halves, BITS), [] "The vector of a low and a high half. Constants are written so.";
    VSplat      "vsplat"       Vector(Splat, NUMBERS), [] "A value in every lane.";
    VExtract    "vextract"     Vector(Extract, NUMBERS), [] "One lane.";
    VInsert     "vinsert"      Vector(Insert, NUMBERS), [] "The vector with one lane replaced.";
    VShuffle    "vshuffle"     Vector(Three, BITS), [] "For each byte of the third operand, modulo 32: that byte of the first two, counting on from the first into the second.";
    VSwizzle    "vswizzle"     Vector(Two, BITS), [] "For each byte of the second operand: that byte of the first, or zero from 16 up.";
    VAnd        "vand"         Vector(Two, BITS), [COMMUTES] "Bitwise and.";
    VOr         "vor"          Vector(Two, BITS), [COMMUTES] "Bitwise or.";
    VXor        "vxor"         Vector(Two, BITS), [COMMUTES] "Bitwise exclusive or.";
    VNot        "vnot"         Vector(One, BITS), [] "Bitwise complement.";
    VSelect     "vselect"      Vector(Three, BITS), [] "The second operand's bits where the first's are set, and the third's elsewhere.";
    VAny        "vany"         Vector(Reduce, BITS), [] "1 if any bit is set, else 0.";
    VAll        "vall"         Vector(Reduce, INTS), [] "1 if no lane is zero, else 0.";
    VSigns      "vsigns"       Vector(Reduce, INTS), [] "The highest bit of each lane, with lane 0's lowest.";
    VAdd        "vadd"         Vector(Two, NUMBERS), [COMMUTES] "`add` or `fadd` in each lane.";
    VSub        "vsub"         Vector(Two, NUMBERS), [] "`sub` or `fsub` in each lane.";
    VMul        "vmul"         Vector(Two, FROM_16), [COMMUTES] "`mul` or `fmul` in each lane.";
    VNeg        "vneg"         Vector(One, NUMBERS), [] "`neg` or `fneg` in each lane.";
    VAbs        "vabs"         Vector(One, NUMBERS), [] "The wrapped magnitude of a signed integer, or `fabs`, in each lane.";
    VSAddSat    "vsadd_sat"    Vector(Two, TO_16), [COMMUTES] "Signed addition that clamps.";
    VUAddSat    "vuadd_sat"    Vector(Two, TO_16), [COMMUTES] "Unsigned addition that clamps.";
    VSSubSat    "vssub_sat"    Vector(Two, TO_16), [] "Signed subtraction that clamps.";
    VUSubSat    "vusub_sat"    Vector(Two, TO_16), [] "Unsigned subtraction that clamps.";
    VSMin       "vsmin"        Vector(Two, TO_32), [COMMUTES] "The signed minimum.";
    VUMin       "vumin"        Vector(Two, TO_32), [COMMUTES] "The unsigned minimum.";
    VSMax       "vsmax"        Vector(Two, TO_32), [COMMUTES] "The signed maximum.";
    VUMax       "vumax"        Vector(Two, TO_32), [COMMUTES] "The unsigned maximum.";
    VAverage    "vaverage"     Vector(Two, TO_16), [COMMUTES] "The unsigned mean, rounded up.";
    VQ15Mul     "vq15mul"      Vector(Two, ONLY_16), [COMMUTES] "The signed product plus 0x4000, shifted right by 15 and clamped.";
    VDot        "vdot"         Vector(Two, ONLY_16), [COMMUTES] "The wrapped sum of each two neighbouring signed products, in a lane of twice the width.";
    VSPairAdd   "vspair_add"   Vector(One, TO_16), [] "The signed sum of each two neighbours, in a lane of twice the width.";
    VUPairAdd   "vupair_add"   Vector(One, TO_16), [] "The unsigned sum of each two neighbours, in a lane of twice the width.";
    VPopcnt     "vpopcnt"      Vector(One, ONLY_8), [] "`popcnt` in each lane.";
    VShl        "vshl"         Vector(ByCount, INTS), [] "`shl` in each lane.";
    VUShr       "vushr"        Vector(ByCount, INTS), [] "`ushr` in each lane.";
    VSShr       "vsshr"        Vector(ByCount, INTS), [] "`sshr` in each lane.";
    VDiv        "vdiv"         Vector(Two, FLOATS), [] "`fdiv` in each lane.";
    VFMin       "vfmin"        Vector(Two, FLOATS), [COMMUTES] "`fmin` in each lane.";
    VFMax       "vfmax"        Vector(Two, FLOATS), [COMMUTES] "`fmax` in each lane.";
    VLesser     "vlesser"      Vector(Two, FLOATS), [] "The first operand's lane where it is less than the second's, and else the second's.";
    VGreater    "vgreater"     Vector(Two, FLOATS), [] "The first operand's lane where it is greater than the second's, and else the second's.";
    VSqrt       "vsqrt"        Vector(One, FLOATS), [] "`fsqrt` in each lane.";
    VCeil       "vceil"        Vector(One, FLOATS), [] "`fceil` in each lane.";
    VFloor      "vfloor"       Vector(One, FLOATS), [] "`ffloor` in each lane.";
    VTrunc      "vtrunc"       Vector(One, FLOATS), [] "`ftrunc` in each lane.";
    VNearest    "vnearest"     Vector(One, FLOATS), [] "`fnearest` in each lane.";
    VIcmp       "vicmp"        Vector(Compare, INTS), [] "All ones in each lane for which a condition of `icmp` holds, and else zero.";
    VFcmp       "vfcmp"        Vector(Compare, FLOATS), [] "All ones in each lane for which a condition of `fcmp` holds, and else zero.";
    VSNarrow    "vsnarrow"     Vector(Two, MIDDLE), [] "The signed lanes of the first operand and then the second, clamped to signed ones of half the width.";
    VUNarrow    "vunarrow"     Vector(Two, MIDDLE), [] "The signed lanes of the first operand and then the second, clamped to unsigned ones of half the width.";
    VSExtLow    "vsext_low"    Vector(One, TO_32), [] "The lanes of the low half, widened to twice the width with the sign.";
    VSExtHigh   "vsext_high"   Vector(One, TO_32), [] "The lanes of the high half, widened to twice the width with the sign.";
    VZExtLow    "vzext_low"    Vector(One, TO_32), [] "The lanes of the low half, widened to twice the width with zeros.";
    VZExtHigh   "vzext_high"   Vector(One, TO_32), [] "The lanes of the high half, widened to twice the width with zeros.";
    VSToF       "vstof"        Vector(One, FLOATS), [] "`stof` of the first `i32` lanes. The stated lanes are the result's.";
    VUToF       "vutof"        Vector(One, FLOATS), [] "`utof` of the first `i32` lanes. The stated lanes are the result's.";
    VFToSSat    "vftos_sat"    Vector(One, FLOATS), [] "`ftos_sat` into the first `i32` lanes, with zero in the rest.";
    VFToUSat    "vftou_sat"    Vector(One, FLOATS), [] "`ftou_sat` into the first `i32` lanes, with zero in the rest.";
    VPromote    "vpromote"     Vector(One, BITS), [] "`fpromote` of the first two `f32` lanes.";
    VDemote     "vdemote"      Vector(One, BITS), [] "`fdemote` into the first two `f32` lanes, with zero in the rest.";

    PtrAdd      "ptr_add"      Fixed(2), [] "A `ptr` or `ref` plus a number of bytes, an `i64` or an unsigned `i32`, as a `ptr`.";
    Load        "load"         Fixed(1), [READS] "Reads at a `ptr` or `ref` plus a constant offset. An integer may be wider than the access, and a `v128` may take 4 or 8 bytes and zeros.";
    Store       "store"        Fixed(2), [WRITES] "Writes at a `ptr` or `ref` plus a constant offset. An integer may be wider than the access, and a `v128` may give its first 4 or 8 bytes.";
    MemCopy     "mem_copy"     Fixed(3), [READS WRITES] "Copies to a `ptr` from a `ptr` an `i64` number of bytes, which may overlap.";
    MemFill     "mem_fill"     Fixed(3), [WRITES] "Fills at a `ptr`, with the low byte of an integer, an `i64` number of bytes.";

    AtomicLoad  "atomic_load"  Atomic(1), [READS WRITES TRAPS] "Reads an integer, `ptr` or `ref`.";
    AtomicStore "atomic_store" Atomic(2), [READS WRITES TRAPS] "Writes an integer, `ptr` or `ref`.";
    AtomicSwap  "atomic_swap"  Atomic(2), [READS WRITES TRAPS] "Writes an integer, `ptr` or `ref`, and gives what was there.";
    AtomicCas   "atomic_cas"   Atomic(3), [READS WRITES TRAPS] "Writes the third operand if memory holds the second, and gives what was there.";
    AtomicAdd   "atomic_add"   Atomic(2), [READS WRITES TRAPS] "Adds to an integer in memory, and gives what was there.";
    AtomicSub   "atomic_sub"   Atomic(2), [READS WRITES TRAPS] "Subtracts from an integer in memory, and gives what was there.";
    AtomicAnd   "atomic_and"   Atomic(2), [READS WRITES TRAPS] "`and` with an integer in memory. Gives what was there.";
    AtomicOr    "atomic_or"    Atomic(2), [READS WRITES TRAPS] "`or` with an integer in memory. Gives what was there.";
    AtomicXor   "atomic_xor"   Atomic(2), [READS WRITES TRAPS] "`xor` with an integer in memory. Gives what was there.";
    Fence       "fence"        Fixed(0), [READS WRITES] "Completes every earlier access before any later one.";

    Call        "call"         List, [READS WRITES TRAPS CALLS] "Calls a declared function.";
    CallIndirect "call_indirect" List, [READS WRITES TRAPS CALLS] "Calls the `ptr` that is its first operand with the others.";
    CallMethod  "call_method"  List, [READS WRITES TRAPS CALLS] "Calls an entry of the table to which a word of its first argument points.";

    CallIf      "call_if"      List, [READS WRITES TRAPS CALLS] "If its first operand, an integer, is not zero: calls a declared function without results, out of line, with the others. It costs the code around it no register.";
    Release     "release"      Fixed(1), [READS WRITES TRAPS CALLS] "Decrements the count at an offset of a `ptr` or `ref`, and if that reaches zero, calls a declared function with it like `call_if`.";
    KeepAlive   "keep_alive"   Fixed(1), [WRITES] "Keeps a reference, or the base of an interior pointer, a root up to here.";

    Box         "box"          Tagging(3), [] "The `ref` whose bits are an integer, extended with zeros, shifted left by the second operand and joined with the third.";
    Unbox       "unbox"        Tagging(2), [] "The bits of a `ref`, shifted right with their sign by the second operand, as an integer.";
    HasTag      "has_tag"      Tagging(3), [] "Whether the bits of a `ref` under the mask that is the second operand equal the third.";
    BoxFloat    "box_float"    Tagging(3), [] "The `ref` whose bits are those of an `f64` plus the second operand. A NaN whose bits are not below the third operand first becomes the one just below.";
    UnboxFloat  "unbox_float"  Tagging(2), [] "The `f64` whose bits are those of a `ref` minus the second operand.";
    IsFloat     "is_float"     Tagging(3), [] "Whether the bits of a `ref` minus the second operand are below the third.";
    Untag       "untag"        Tagging(2), [] "The bits of a `ref` under a mask, as a `ptr` into its object.";

    Snapshot    "snapshot"     List, [DESCRIBES] "Where one frame of the client's interpreter resumes, with which values, and the snapshot of the frame that it is inlined in.";
    Object      "object"       List, [DESCRIBES] "An object that is allocated only if an exit needs it: a value of snapshots and of other objects.";
    Guard       "guard"        Fixed(2), [READS TRAPS RESUMES EXITS] "Exits to a snapshot unless an integer is not zero.";
    GuardZero   "guard_zero"   Fixed(2), [READS TRAPS RESUMES EXITS] "Exits to a snapshot unless an integer is zero.";
    PatchPoint  "patch_point"  Fixed(1), [READS TRAPS RESUMES EXITS] "Exits to a snapshot once the code has been invalidated.";
    Exit        "exit"         Fixed(1), [READS TRAPS RESUMES EXITS ENDS] "Exits to a snapshot.";
    DuringCall  "during_call"  Fixed(1), [TRAPS RESUMES] "Describes the frames while the next instruction with an effect, a call, runs: for backtraces, for the owned values of abandoned frames, and as the caller of its snapshots if it is inlined.";

    FrameSize   "frame_size"   Fixed(0), [GENERATOR] "The bytes that the generator's frame takes, as an `i64`.";
    InitialYield "initial_yield" Fixed(2), [READS WRITES TRAPS RESUMES GENERATOR] "Suspends a new generator in the frame that a `ptr` or `ref` holds, and returns that. Gives what it is resumed with, and an `i32` that is not zero for an error.";
    Yield       "yield"        Fixed(2), [READS WRITES TRAPS RESUMES GENERATOR] "Suspends the generator, and hands a value to whoever resumed it. Its results are those of `initial_yield`.";
    YieldFrom   "yield_from"   List,     [READS WRITES TRAPS RESUMES GENERATOR] "Sends a value to a declared function; then, while that yields, yields the same and sends on what comes back. Gives its last value and status.";
    YieldThenFrom "yield_then_from" List, [READS WRITES TRAPS RESUMES GENERATOR] "Like `yield_from`, but starts by yielding the value.";

    Nop         "nop"          Fixed(0), [WRITES] "One machine instruction that does nothing.";
    Breakpoint  "breakpoint"   Fixed(0), [WRITES] "Stops in an attached debugger.";
    TrapIf      "trap_if"      Fixed(1), [TRAPS] "Traps if an integer is not zero.";
    Trap        "trap"         Fixed(0), [TRAPS ENDS] "Traps.";
    Jump        "jump"         Fixed(0), [ENDS] "Goes to a block.";
    Branch      "branch"       Fixed(1), [ENDS] "Goes to the first of two different blocks if an integer is not zero, else to the second.";
    Switch      "switch"       Fixed(1), [ENDS] "Goes to the block of the case that equals an integer, or to the default.";
    Return      "ret"          List,     [ENDS] "Returns its operands.";
    TailCall    "tail_call"    List, [READS WRITES TRAPS ENDS] "Gives up the frame, with its slots, and calls a declared function with the same results and convention in its place.";
    TailCallIndirect "tail_call_indirect" List, [READS WRITES TRAPS ENDS] "Like `tail_call`, for the `ptr` that is its first operand.";
}

/// What [`ARITIES`] holds for [`Shape::List`].
pub(crate) const LIST: u8 = u8::MAX;

const ARITIES: [u8; COUNT] = {
    let (mut table, mut i) = ([0; COUNT], 0);
    while i < COUNT {
        table[i] = match SHAPES[i] {
            Shape::Unary(_) | Shape::Convert(..) => 1,
            Shape::Binary(_) | Shape::Shift | Shape::Flagged | Shape::Widening => 2,
            Shape::Carrying | Shape::Ternary => 3,
            Shape::Vector(form, _) => form.arity(),
            Shape::Fixed(n) | Shape::Tagging(n) | Shape::Atomic(n) => n,
            Shape::List => LIST,
        };
        i += 1;
    }
    table
};

/// For each opcode, all ones for each field of its node that is a value operand. The last word says
/// whether it has a list or three of them.
const OPERAND_MASKS: &[[u32; 4]; COUNT] = &{
    let (mut table, mut i) = ([[0; 4]; COUNT], 0);
    while i < 3 * COUNT {
        let arity = ARITIES[i / 3];
        table[i / 3][i % 3] = if arity != LIST && i % 3 < arity as usize { u32::MAX } else { 0 };
        table[i / 3][3] = (arity >= 3) as u32;
        i += 1;
    }
    table
};

impl Opcode {
    /// The form of its instructions.
    #[inline]
    pub const fn shape(self) -> Shape {
        SHAPES[self as usize]
    }

    /// Its effects. A memory access adds more by its flags: see [`Node::effects`](crate::Node::effects).
    #[inline]
    pub const fn effects(self) -> Effects {
        EFFECTS[self as usize]
    }

    /// Whether it has any of `effects`.
    #[inline]
    pub const fn has(self, effects: Effects) -> bool {
        self.effects().intersects(effects)
    }

    #[inline(always)]
    pub(crate) fn operand_masks(self) -> &'static [u32; 4] {
        &OPERAND_MASKS[self as usize]
    }

    /// Whether it is arithmetic with two results.
    #[inline]
    pub const fn gives_two(self) -> bool {
        matches!(self.shape(), Shape::Flagged | Shape::Carrying | Shape::Widening)
    }

    /// Whether it is an operation of [`Shape::Vector`].
    #[inline]
    pub const fn is_vector(self) -> bool {
        matches!(self.shape(), Shape::Vector(..))
    }

    /// Whether it is `tail_call` or `tail_call_indirect`.
    #[inline]
    pub const fn is_tail_call(self) -> bool {
        matches!(self, Self::TailCall | Self::TailCallIndirect)
    }

    /// The number of its value operands, or 255 for [`Shape::List`].
    #[inline]
    pub const fn arity(self) -> u8 {
        ARITIES[self as usize]
    }
}
