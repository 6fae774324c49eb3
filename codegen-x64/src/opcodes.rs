//! The x86-64 opcodes of the machine IR: one row gives the roles of the operands, the effect on the flags,
//! and how the instruction is emitted.
//!
//! An `i32` in a register always has a zero upper half, while the bits above an `i8` or `i16` are garbage.

use crate::Cpu;
use crate::encode::{Cond, Form};
use crate::registers::{RAX, RCX, RDX};
use crate::vector_instructions::with_vector_instructions;
use davit_ir_lir::{Descriptor, FlagsEffect, Operand, RegClass, Role, Traits};

/// How an opcode's operands map onto instruction forms.
#[derive(Clone, Copy)]
pub(crate) enum Pattern {
    /// `def, tied, source`, where an immediate source takes the second form.
    Binary(Form, Form),
    /// `target, source` with no definition, where an immediate source takes the second form.
    Update(Form, Form),
    /// `reg, r/m`: a definition or a compared register, and a source.
    Pair(Form),
    /// `def, r/m, imm`.
    PairImm(Form),
    /// `def, tied`; any further operand is implied by the form.
    InPlace(Form),
    /// `def, first, r/m`, with the variant as the immediate if there is one.
    Ternary(Form),
    /// `def, first, r/m, imm`.
    TernaryImm(Form),
    /// `def, source, count` for a vector.
    LaneShift(Form),
    /// `def, value, memory`, locked; or `memory, value or imm` if there is a second form, for an immediate.
    Locked(Form, Option<Form>),
    /// `def, value, memory, temporary`: a loop of `cmpxchg` around the form.
    Fetch(Form),
    /// `def, r/m, count`.
    Counted(Form),
    /// `def, source` for a float operation that keeps the rest of its destination.
    Merging(Form),
    /// Code of its own in the emitter.
    Special,
}

const DEF: Role = Role::DEF;
const USE: Role = Role::USE;
const ANY: Role = Role::ANY;
const TEMP: Role = Role::temp(RegClass::Int);
const TIED: [Role; 3] = [DEF.tied(), USE.tied(), ANY];
const TIED_REG: [Role; 3] = [DEF.tied(), USE.tied(), USE];
const TIED_CL: [Role; 3] = [DEF.tied(), USE.tied(), USE.fixed(RCX)];
const WIDE: [Role; 4] = [DEF.fixed(RAX), DEF.fixed(RDX), USE.fixed(RAX), ANY];
const DIVIDE: [Role; 4] = [DEF.fixed(RAX), DEF.fixed(RDX).early(), USE.fixed(RAX), ANY];
const FETCH: [Role; 4] = [DEF.fixed(RAX).early(), USE, USE, TEMP];

macro_rules! opcodes {
    ($($name:ident $text:tt $roles:expr $(=> $avx:expr)?, $flags:ident [$($trait:ident)*] $pattern:expr;)*) => {
        /// An opcode of the machine IR. As a `u16`, it is the index of its row in [`descriptors`].
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u16)]
        pub enum Op { $(#[doc = concat!("The row `", stringify!($name), "`.")] $name),* }

        const COUNT: usize = [$($text),*].len();
        pub(crate) static OPS: [(Op, Pattern); COUNT] = {
            use {Form as F, Pattern::*};
            [$((Op::$name, $pattern)),*]
        };

        const fn rows(avx: bool) -> [Descriptor; COUNT] {
            [$(Descriptor {
                name: $text,
                roles: { const CHOICES: &[&[Role]] = &[&$roles $(, &$avx)?]; CHOICES[avx as usize % CHOICES.len()] },
                flags: FlagsEffect::$flags,
                traits: Traits::empty()$(.union(Traits::$trait))*,
                rules: const { &crate::machine_ir::rules::of(Op::$name) }.as_ref(),
            }),*]
        }
    };
}

macro_rules! opcodes_and_vectors {
    (
        { $($rows:tt)* }
        commuting: $($c:ident $cm:ident),*; binary: $($b:ident $bm:ident),*; binary_imm: $($i:ident $im:ident),*;
        unary: $($u:ident $um:ident),*; unary_imm: $($v:ident $vm:ident),*;
        shift: $($s:ident $sm:ident),*; signs: $($g:ident $gm:ident),*;
    ) => {
        opcodes! {
            $($rows)*
            $($c { stringify!($cm) } TIED => [DEF, USE, ANY], None [COMMUTES COPIES] Ternary(F::$c);)*
            $($b { stringify!($bm) } TIED => [DEF, USE, ANY], None [COPIES] Ternary(F::$b);)*
            $($i { stringify!($im) } TIED => [DEF, USE, ANY], None [COPIES] TernaryImm(F::$i);)*
            $($u { stringify!($um) } [DEF, ANY], None [COPIES] Pair(F::$u);)*
            $($v { stringify!($vm) } [DEF, ANY, USE], None [COPIES] PairImm(F::$v);)*
            $($s { concat!(stringify!($sm), "_imm") } TIED_REG => [DEF, USE, USE], None [COPIES] LaneShift(F::$s);)*
            $($g { stringify!($gm) } [DEF, USE], None [] Pair(F::$g);)*
        }
    };
}

with_vector_instructions!(opcodes_and_vectors {
    // A copy or load; the definition may be a pinned register.
    Mov       "mov"       [DEF, ANY], None [COPIES] Special;
    // For extensions, the size is the source's.
    Movzx     "movzx"     [DEF, ANY], None [COPIES] Pair(F::Movzx);
    Movsx32   "movsx32"   [DEF, ANY], None [COPIES] Pair(F::Movsx32);
    Movsx64   "movsx64"   [DEF, ANY], None [COPIES] Pair(F::Movsx64);
    Store     "store"     [USE, USE], None [ESSENTIAL] Update(F::MovTo, F::MovImm);
    StoreNt   "store_nt"  [USE, USE], None [ESSENTIAL] Update(F::Movnti, F::Movnti);
    Lea       "lea"       [DEF, USE], None [] Pair(F::Lea);
    Symbol    "symbol"    [DEF, USE], None [] Special;
    BlockAddress "block_address" [DEF, USE], None [] Special;
    Push      "push"      [USE, USE], None [ESSENTIAL] Special;
    Pop       "pop"       [DEF, USE], None [ESSENTIAL] Special;

    Add       "add"       TIED, Invalidates [COMMUTES UNTIES] Special;
    AddFlags  "add_flags" TIED, Sets [COMMUTES] Binary(F::Add, F::AddImm);
    Sub       "sub"       TIED, Sets [] Binary(F::Sub, F::SubImm);
    Adc       "adc"       TIED, Updates [COMMUTES] Binary(F::Adc, F::AdcImm);
    Sbb       "sbb"       TIED, Updates [] Binary(F::Sbb, F::SbbImm);
    And       "and"       TIED, Sets [COMMUTES] Binary(F::And, F::AndImm);
    Or        "or"        TIED, Sets [COMMUTES] Binary(F::Or, F::OrImm);
    Xor       "xor"       TIED, Sets [COMMUTES] Binary(F::Xor, F::XorImm);
    Imul      "imul"      TIED, Invalidates [COMMUTES] Binary(F::Imul, F::Imul);
    ImulImm   "imul"      [DEF, ANY, USE], Invalidates [COPIES] PairImm(F::ImulImm);
    Andn      "andn"      [DEF, USE, ANY], Sets [] Ternary(F::Andn);
    Neg       "neg"       TIED, Sets [] InPlace(F::Neg);
    Not       "not"       TIED, None [] InPlace(F::Not);
    Bswap     "bswap"     TIED, None [] Special;
    Bts       "bts"       TIED_REG, Invalidates [] Special;
    Shl       "shl"       TIED, Invalidates [] Binary(F::ShlImm, F::ShlImm);
    Shr       "shr"       TIED, Invalidates [] Binary(F::ShrImm, F::ShrImm);
    Sar       "sar"       TIED, Invalidates [] Binary(F::SarImm, F::SarImm);
    Rol       "rol"       TIED, Invalidates [] Binary(F::RolImm, F::RolImm);
    // A right shift of which only the bits that a rotation gives too are used.
    ShrLow    "shr_low"   TIED, Invalidates [UNTIES] Special;
    ShlCl     "shl"       TIED_CL, Invalidates [] InPlace(F::ShlCl);
    ShrCl     "shr"       TIED_CL, Invalidates [] InPlace(F::ShrCl);
    SarCl     "sar"       TIED_CL, Invalidates [] InPlace(F::SarCl);
    RolCl     "rol"       TIED_CL, Invalidates [] InPlace(F::RolCl);
    RorCl     "ror"       TIED_CL, Invalidates [] InPlace(F::RorCl);
    Shlx      "shlx"      [DEF, ANY, USE], None [COPIES] Counted(F::Shlx);
    Shrx      "shrx"      [DEF, ANY, USE], None [COPIES] Counted(F::Shrx);
    Sarx      "sarx"      [DEF, ANY, USE], None [COPIES] Counted(F::Sarx);
    Rorx      "rorx"      [DEF, ANY, USE], None [COPIES] PairImm(F::Rorx);
    Popcnt    "popcnt"    [DEF, ANY], Invalidates [COPIES] Pair(F::Popcnt);
    Lzcnt     "lzcnt"     [DEF, ANY], Invalidates [COPIES] Pair(F::Lzcnt);
    Tzcnt     "tzcnt"     [DEF, ANY], Invalidates [COPIES] Pair(F::Tzcnt);
    Bsf       "bsf"       [DEF, ANY], Invalidates [COPIES] Pair(F::Bsf);
    Bsr       "bsr"       [DEF, ANY], Invalidates [COPIES] Pair(F::Bsr);
    MulWide   "mul"       WIDE, Invalidates [] Special;
    ImulWide  "imul_wide" WIDE, Invalidates [] Special;
    Div       "div"       DIVIDE, Invalidates [ESSENTIAL] Special;
    Idiv      "idiv"      DIVIDE, Invalidates [ESSENTIAL] Special;
    // Like `Idiv`, but a divisor of -1 gives the remainder 0 without dividing.
    Irem      "irem"      DIVIDE, Invalidates [ESSENTIAL] Special;

    AddTo     "add_to"    [USE, USE], Sets [ESSENTIAL] Update(F::AddTo, F::AddImm);
    SubTo     "sub_to"    [USE, USE], Sets [ESSENTIAL] Update(F::SubTo, F::SubImm);
    AndTo     "and_to"    [USE, USE], Sets [ESSENTIAL] Update(F::AndTo, F::AndImm);
    OrTo      "or_to"     [USE, USE], Sets [ESSENTIAL] Update(F::OrTo, F::OrImm);
    XorTo     "xor_to"    [USE, USE], Sets [ESSENTIAL] Update(F::XorTo, F::XorImm);

    AtomicLoad "atomic_load" [DEF, USE], None [ESSENTIAL] Special;
    Xchg      "xchg"      TIED_REG, None [ESSENTIAL] Locked(F::Xchg, None);
    Xadd      "xadd"      TIED_REG, Invalidates [ESSENTIAL] Locked(F::Xadd, None);
    // The old value, the expected one, the new one, and the memory.
    Cmpxchg   "cmpxchg"   [DEF.fixed(RAX), USE.fixed(RAX), USE, USE], Invalidates [ESSENTIAL] Special;
    LockAdd   "lock_add"  [USE, USE], Invalidates [ESSENTIAL] Locked(F::AddTo, Some(F::AddImm));
    LockSub   "lock_sub"  [USE, USE], Invalidates [ESSENTIAL] Locked(F::SubTo, Some(F::SubImm));
    LockAnd   "lock_and"  [USE, USE], Invalidates [ESSENTIAL] Locked(F::AndTo, Some(F::AndImm));
    LockOr    "lock_or"   [USE, USE], Invalidates [ESSENTIAL] Locked(F::OrTo, Some(F::OrImm));
    LockXor   "lock_xor"  [USE, USE], Invalidates [ESSENTIAL] Locked(F::XorTo, Some(F::XorImm));
    FetchAnd  "fetch_and" FETCH, Invalidates [ESSENTIAL] Fetch(F::And);
    FetchOr   "fetch_or"  FETCH, Invalidates [ESSENTIAL] Fetch(F::Or);
    FetchXor  "fetch_xor" FETCH, Invalidates [ESSENTIAL] Fetch(F::Xor);
    Fence     "fence"     [], Invalidates [ESSENTIAL] Special;

    Cmp       "cmp"       [USE, ANY], Sets [] Pair(F::Cmp);
    CmpImm    "cmp"       [ANY, USE], Sets [] Special;
    Test      "test"      [ANY, USE], Sets [] Update(F::Test, F::TestImm);
    Bt        "bt"        [USE, USE], Invalidates [] Update(F::Bt, F::BtImm);
    // These have a `Test` as their variant.
    Set       "set"       [DEF], Reads [] Special;
    Cmov      "cmov"      TIED, Reads [] Special;
    FCmov     "fcmov"     TIED_REG, Reads [] Special;
    TrapIf    "trap_if"   [], Reads [ESSENTIAL] Special;
    Branch    "branch"    [], Reads [ESSENTIAL ENDS] Special;

    // A size of 16 moves the whole register.
    FLoad     "fload"     [DEF, USE], None [COPIES] Special;
    FStore    "fstore"    [USE, USE], None [ESSENTIAL] Special;
    ToXmm     "to_xmm"    [DEF, ANY], None [] Pair(F::ToXmm);
    FromXmm   "from_xmm"  [DEF, USE], None [] Update(F::FromXmm, F::FromXmm);
    FAdd      "fadd"      TIED => [DEF, USE, ANY], None [COMMUTES COPIES] Ternary(F::FAdd);
    FSub      "fsub"      TIED => [DEF, USE, ANY], None [COPIES] Ternary(F::FSub);
    FMul      "fmul"      TIED => [DEF, USE, ANY], None [COMMUTES COPIES] Ternary(F::FMul);
    FDiv      "fdiv"      TIED => [DEF, USE, ANY], None [COPIES] Ternary(F::FDiv);
    // The first operand if it is less, or greater; else the second.
    FLesser   "flesser"   TIED => [DEF, USE, ANY], None [COPIES] Ternary(F::FMin);
    FGreater  "fgreater"  TIED => [DEF, USE, ANY], None [COPIES] Ternary(F::FMax);
    FMask     "fmask"     TIED => [DEF, USE, ANY], None [COPIES] Ternary(F::FCmp);
    // These read 16 aligned bytes from memory, so they take a pool entry but no slot.
    FAnd      "fand"      TIED_REG => [DEF, USE, USE], None [COMMUTES COPIES] Ternary(F::FAnd);
    FOr       "for"       TIED_REG => [DEF, USE, USE], None [COMMUTES COPIES] Ternary(F::FOr);
    FXor      "fxor"      TIED_REG => [DEF, USE, USE], None [COMMUTES COPIES] Ternary(F::FXor);
    FMin      "fmin"      TIED_REG, Invalidates [COMMUTES] Special;
    FMax      "fmax"      TIED_REG, Invalidates [COMMUTES] Special;
    FSqrt     "fsqrt"     [DEF, USE], None [COPIES] Merging(F::FSqrt);
    FRound    "fround"    [DEF, USE], None [COPIES] Merging(F::FRound);
    FResize   "fresize"   [DEF, USE], None [COPIES] Merging(F::FResize);
    Ucomi     "ucomi"     [USE, ANY], Sets [] Pair(F::Ucomi);
    // For conversions, the size is the float's, and the variant is the integer's.
    SToF      "stof"      [DEF, USE], None [] Special;
    U64ToF    "u64tof"    [DEF, USE, TEMP], Invalidates [] Special;
    FToSSat   "ftos_sat"  [DEF, USE], Invalidates [] Special;
    FToU64Sat "ftou_sat"  [DEF, USE], Invalidates [] Special;

    // The sum, the addend, and the factors.
    Fma       "fma"       [DEF.tied(), USE.tied(), USE, ANY], None [] Special;

    // For these, the size is the lane's.
    Pinsr     "pinsr"     TIED => [DEF, USE, ANY], None [COPIES] TernaryImm(F::Pinsr);
    Pextr     "pextr"     [DEF, USE, USE], None [] Special;
    PextrTo   "pextr_to"  [USE, USE, USE], None [ESSENTIAL] Special;
    Broadcast "broadcast" [DEF, ANY], None [COPIES] Pair(F::Broadcast);
    Ptest     "ptest"     [USE, ANY], Sets [] Pair(F::Ptest);
    // The bytes of the second source where the last operand's have their top bit set, and else the first's.
    Pblendvb  "pblendvb"  [DEF, USE, ANY, USE], None [COPIES] Special;

    // Defines the parameters that arrive in registers.
    Entry     "entry"     [], None [ESSENTIAL] Special;
    // Touches each page of so many bytes below the stack pointer.
    Probe     "probe"     [USE, TEMP], Invalidates [ESSENTIAL] Special;
    // The callee, the bytes that it pops, arguments, results, clobbers, and perhaps a snapshot as below.
    Call      "call"      [ANY, USE], Invalidates [ESSENTIAL CALLS] Special;
    // A call during which a collector may run.
    CallSafepoint "call_safepoint" [ANY, USE], Invalidates [ESSENTIAL CALLS SAFEPOINT] Special;
    // A client's instruction: its number in `customs`, its operands, clobbers, and perhaps a snapshot.
    Custom    "custom"    [USE], Sets [ESSENTIAL] Special;
    CustomCall "custom_call" [USE], Sets [ESSENTIAL CALLS] Special;
    CustomSafepoint "custom_safepoint" [USE], Sets [ESSENTIAL CALLS SAFEPOINT] Special;
    // Calls out of line if its `Test` holds, or in line for `ALWAYS`, and saves the registers in use.
    // Operands: its number in `saving_calls`, the arguments, kept, and the result if any.
    CallIf    "call_if"   [], Reads [ESSENTIAL SAVES] Special;
    // These have the number of a snapshot, and then keep its values.
    Guard     "guard"     [], Reads [ESSENTIAL KEEPS] Special;
    PatchPoint "patch_point" [], None [ESSENTIAL KEEPS] Special;
    Exit      "exit"      [], None [ESSENTIAL ENDS KEEPS] Special;
    Keep      "keep"      [Role::KEEP], None [ESSENTIAL] Special;
    Nop       "nop"       [], None [ESSENTIAL] Special;
    Int3      "int3"      [], None [ESSENTIAL] Special;
    Trap      "trap"      [], None [ESSENTIAL ENDS] Special;
    // Jumps to the address of one of its successors.
    JumpTo    "jump_to"   [USE], None [ESSENTIAL ENDS] Special;
    Jump      "jump"      [], None [ESSENTIAL ENDS] Special;
    Switch    "switch"    [USE, USE, TEMP, TEMP], Invalidates [ESSENTIAL ENDS] Special;
    Ret       "ret"       [], Invalidates [ESSENTIAL ENDS] Special;
    // The callee, the bytes of its stack arguments, how many of those it pops, and the other arguments.
    TailCall  "tail_call" [USE, USE, USE], Invalidates [ESSENTIAL ENDS] Special;
});

/// The descriptor table for `cpu`.
pub fn descriptors(cpu: Cpu) -> &'static [Descriptor] {
    static LEVELS: [[Descriptor; COUNT]; 2] = [rows(false), rows(true)];
    &LEVELS[cpu as usize]
}

/// What an instruction that reads the flags tests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Test {
    Simple(Cond),
    /// Floats are ordered and equal, or if false, are not. Testing this takes two jumps, so `set` and `cmov` cannot.
    FloatEqual(bool),
}

impl Test {
    pub fn negated(self) -> Self {
        match self {
            Self::Simple(cond) => Self::Simple(cond.negated()),
            Self::FloatEqual(equal) => Self::FloatEqual(!equal),
        }
    }

    pub fn variant(self) -> u8 {
        match self {
            Self::Simple(cond) => cond as u8,
            Self::FloatEqual(equal) => 16 + u8::from(equal),
        }
    }

    pub fn from_variant(variant: u8) -> Self {
        Cond::ALL
            .get(usize::from(variant))
            .map_or(Self::FloatEqual(variant == 17), |&cond| Self::Simple(cond))
    }
}

/// The variant of a `CallIf` that tests nothing.
pub(crate) const ALWAYS: u8 = u8::MAX;

/// The slot operand for the arguments and results that calls pass on the stack.
pub(crate) const OUTGOING: u32 = Operand::OUTGOING.payload;
/// The slot operand for those that the function's caller passes.
pub(crate) const INCOMING: u32 = Operand::INCOMING.payload;
/// Where a tail call's stack arguments start in that slot, above room for the return address.
pub(crate) const TAIL_ARGUMENTS: u32 = 16;
/// The symbol operands for functions of the C library. Others are function numbers.
pub(crate) const MEMMOVE: u32 = u32::MAX;
pub(crate) const MEMSET: u32 = u32::MAX - 1;
pub(crate) const FMA_F32: u32 = u32::MAX - 2;
pub(crate) const FMA_F64: u32 = u32::MAX - 3;
