//! Every instruction form that Davit emits, as dynasm assembles it.

use super::template::{NO, Operands, Sample, Template};
use crate::Cpu;
use crate::vector_instructions::with_vector_instructions;
use dynasmrt::dynasm;

/// The template of one instruction.
macro_rules! t {
    ($operands:ident; $($inst:tt)*) => {{
        let mut sample = Sample::EMPTY;
        dynasm!(sample; .arch x64; $($inst)*);
        sample.template(Operands::$operands)
    }};
}

/// The opcode bit that makes an immediate one sign-extended byte. dynasm takes the long form whatever is asked for.
const SIGN_EXTENDS: u8 = 2;

/// The templates of a family of forms, for the sizes 1, 2, 4 and 8. `$avx` says which of two to take.
macro_rules! family {
    ($avx:ident reg_rm $m:ident) => {
        [t!(RegRm; $m al, [rax]).bytes(3), t!(RegRm; $m ax, [rax]), t!(RegRm; $m eax, [rax]), t!(RegRm; $m rax, [rax])]
    };
    ($avx:ident rm_reg $m:ident) => {
        [t!(RmReg; $m [rax], al).bytes(3), t!(RmReg; $m [rax], ax), t!(RmReg; $m [rax], eax), t!(RmReg; $m [rax], rax)]
    };
    ($avx:ident rm $m:ident $($tail:tt)*) => {
        [t!(Rm; $m BYTE [rax] $($tail)*).bytes(2), t!(Rm; $m WORD [rax] $($tail)*), t!(Rm; $m DWORD [rax] $($tail)*), t!(Rm; $m QWORD [rax] $($tail)*)]
    };
    ($avx:ident imm $m:ident) => {
        [t!(Rm; $m BYTE [rax], 2).bytes(2), t!(Rm; $m WORD [rax], 0x1234), t!(Rm; $m DWORD [rax], 0x123456), t!(Rm; $m QWORD [rax], 0x123456)]
    };
    ($avx:ident acc_imm $m:ident) => {{
        let (byte, word) = (t!(None; $m al, 2).opcode, t!(None; $m eax, 0x123456).opcode);
        let [b, w, d, q] = family!($avx imm $m);
        [Template { with_accumulator: byte, ..b }, Template { with_accumulator: word, ..w }, Template { with_accumulator: word, ..d }, Template { with_accumulator: word, ..q }]
    }};
    ($avx:ident alu_imm $m:ident) => {{
        let [b, w, d, q] = family!($avx acc_imm $m);
        let with_imm8 = d.opcode | SIGN_EXTENDS;
        [b, Template { with_imm8, ..w }, Template { with_imm8, ..d }, Template { with_imm8, ..q }]
    }};
    ($avx:ident shift_imm $m:ident) => {{
        // dynasm has no form for a count of 1, whose opcode is two below that of the form for `cl`.
        let (byte, with_one) = (t!(Rm; $m BYTE [rax], cl).opcode - 2, t!(Rm; $m DWORD [rax], cl).opcode - 2);
        let [b, w, d, q] = family!($avx rm $m, 2);
        [Template { with_one: byte, ..b }, Template { with_one, ..w }, Template { with_one, ..d }, Template { with_one, ..q }]
    }};
    ($avx:ident imul_imm) => {{
        let with_imm8 = t!(RegRm; imul eax, [rax], 0x123456).opcode | SIGN_EXTENDS;
        [NO, NO, Template { with_imm8, ..t!(RegRm; imul eax, [rax], 0x123456) }, Template { with_imm8, ..t!(RegRm; imul rax, [rax], 0x123456) }]
    }};
    ($avx:ident long $o:ident [$($dword:tt)*] [$($qword:tt)*]) => {
        [NO, NO, t!($o; $($dword)*), t!($o; $($qword)*)]
    };
    ($avx:ident long_rm $m:ident $($tail:tt)*) => {
        family!($avx long RegRm [$m eax, [rax] $($tail)*] [$m rax, [rax] $($tail)*])
    };
    ($avx:ident bmi_shift $m:ident) => {
        family!($avx long RegRm [$m eax, [rax], eax] [$m rax, [rax], rax])
    };
    ($avx:ident each $o:ident $([$($inst:tt)*] $($bytes:literal)?)*) => {
        [$(family!(@one $o [$($inst)*]) $(.bytes($bytes))?),*]
    };
    (@one $o:ident []) => { NO };
    (@one $o:ident [$($inst:tt)*]) => { t!($o; $($inst)*) };
    ($avx:ident only $o:ident $($inst:tt)*) => {
        [t!($o; $($inst)*); 4]
    };
    // SSE and AVX: the mnemonics for singles and doubles, the operands, and those that AVX adds.
    ($avx:ident float $s:ident $d:ident $vs:ident $vd:ident $($imm:literal)?) => {
        if $avx {
            family!($avx long RegRm [$vs xmm0, xmm0, xmm0 $(, $imm)?] [$vd xmm0, xmm0, xmm0 $(, $imm)?])
        } else {
            family!($avx long RegRm [$s xmm0, xmm0 $(, $imm)?] [$d xmm0, xmm0 $(, $imm)?])
        }
    };
    // Instructions whose VEX encoding is derived from their SSE one: one for all sizes, or one for each.
    ($avx:ident sse $($inst:tt)*) => {
        [Template { vex: $avx, ..t!(RegRm; $($inst)*) }; 4]
    };
    ($avx:ident sse_each $([$($inst:tt)*])*) => {
        [$(Template { vex: $avx, ..t!(RegRm; $($inst)*) }),*]
    };
    ($avx:ident either [$($sse:tt)*] [$($vex:tt)*]) => {
        if $avx { family!($avx $($vex)*) } else { family!($avx $($sse)*) }
    };
}

macro_rules! forms {
    ($($name:ident $operands:ident $($cpu:ident)? : [$($family:tt)*];)*) => {
        /// An instruction with one pattern of operands, at any of its sizes. Float forms have the sizes
        /// 4 and 8, for singles and doubles, and are VEX-encoded from [`Cpu::V3`] on.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u16)]
        pub enum Form { $(#[doc = concat!("`", stringify!($($family)*), "`")] $name),* }

        impl Form {
            /// Every form.
            pub const ALL: &[Self] = &[$(Self::$name),*];

            /// The operands that it takes.
            pub const fn operands(self) -> Operands {
                match self { $(Self::$name => Operands::$operands),* }
            }

            /// The lowest CPU level that has it.
            pub const fn cpu(self) -> Cpu {
                match self { $(Self::$name => [$(Cpu::$cpu,)? Cpu::V2][0]),* }
            }
        }

        /// By CPU level.
        static LEVELS: [Templates; 2] = {
            const ROWS: [[[Template; 4]; 2]; Form::ALL.len()] = [$({
                const fn row(_avx: bool) -> [Template; 4] { family!(_avx $($family)*) }
                [row(false), row(true)]
            }),*];
            let (mut levels, mut form) = ([[[NO; 4]; Form::ALL.len()]; 2], 0);
            while form < ROWS.len() {
                [levels[0][form], levels[1][form]] = ROWS[form];
                form += 1;
            }
            levels
        };
    };
}

macro_rules! forms_and_vectors {
    (
        { $($rows:tt)* }
        commuting: $($c:ident $cm:ident),*; binary: $($b:ident $bm:ident),*; binary_imm: $($i:ident $im:ident),*;
        unary: $($u:ident $um:ident),*; unary_imm: $($v:ident $vm:ident),*;
        shift: $($s:ident $sm:ident),*; signs: $($g:ident $gm:ident),*;
    ) => {
        forms! {
            $($rows)*
            $($c RegSecondRm: [sse $cm xmm0, xmm0];)*
            $($b RegSecondRm: [sse $bm xmm0, xmm0];)*
            $($i RegSecondRm: [sse $im xmm0, xmm0, 2];)*
            $($u RegRm: [sse $um xmm0, xmm0];)*
            $($v RegRm: [sse $vm xmm0, xmm0, 2];)*
            $($s SecondRmImm: [sse $sm xmm0, 2];)*
            $($g RegRm: [sse $gm eax, xmm0];)*
        }
    };
}

with_vector_instructions!(forms_and_vectors {
    Add        RegRm: [reg_rm add];
    Or         RegRm: [reg_rm or];
    And        RegRm: [reg_rm and];
    Sub        RegRm: [reg_rm sub];
    Xor        RegRm: [reg_rm xor];
    Cmp        RegRm: [reg_rm cmp];
    Mov        RegRm: [reg_rm mov];
    Adc        RegRm: [reg_rm adc];
    Sbb        RegRm: [reg_rm sbb];
    AddTo      RmReg: [rm_reg add];
    OrTo       RmReg: [rm_reg or];
    AndTo      RmReg: [rm_reg and];
    SubTo      RmReg: [rm_reg sub];
    XorTo      RmReg: [rm_reg xor];
    Test       RmReg: [rm_reg test];
    MovTo      RmReg: [rm_reg mov];
    Movnti     RmReg: [long RmReg [movnti [rax], eax] [movnti [rax], rax]];
    AddImm     RmImm: [alu_imm add];
    OrImm      RmImm: [alu_imm or];
    AndImm     RmImm: [alu_imm and];
    SubImm     RmImm: [alu_imm sub];
    XorImm     RmImm: [alu_imm xor];
    CmpImm     RmImm: [alu_imm cmp];
    AdcImm     RmImm: [alu_imm adc];
    SbbImm     RmImm: [alu_imm sbb];
    TestImm    RmImm: [acc_imm test];
    MovImm     RmImm: [imm mov];
    ShlImm     RmImm: [shift_imm shl];
    ShrImm     RmImm: [shift_imm shr];
    SarImm     RmImm: [shift_imm sar];
    RolImm     RmImm: [shift_imm rol];
    ShlCl      Rm: [rm shl, cl];
    ShrCl      Rm: [rm shr, cl];
    SarCl      Rm: [rm sar, cl];
    RolCl      Rm: [rm rol, cl];
    RorCl      Rm: [rm ror, cl];
    Neg        Rm: [rm neg];
    Not        Rm: [rm not];
    Inc        Rm: [rm inc];
    Dec        Rm: [rm dec];
    MulWide    Rm: [rm mul];
    ImulWide   Rm: [rm imul];
    Div        Rm: [rm div];
    Idiv       Rm: [rm idiv];
    Imul       RegRm: [long_rm imul];
    ImulImm    RegRm: [imul_imm];
    Lea        RegRm: [long_rm lea];
    Popcnt     RegRm: [long_rm popcnt];
    Bsf        RegRm: [long_rm bsf];
    Bsr        RegRm: [long_rm bsr];
    Lzcnt      RegRm V3: [long_rm lzcnt];
    Tzcnt      RegRm V3: [long_rm tzcnt];
    Rorx       RegRm V3: [long_rm rorx, 2];
    Shlx       RegRmSecond V3: [bmi_shift shlx];
    Shrx       RegRmSecond V3: [bmi_shift shrx];
    Sarx       RegRmSecond V3: [bmi_shift sarx];
    Andn       RegSecondRm V3: [long RegRm [andn eax, eax, [rax]] [andn rax, rax, [rax]]];
    Bts        RmReg: [long RmReg [bts [rax], eax] [bts [rax], rax]];
    Bt         RmReg: [long RmReg [bt [rax], eax] [bt [rax], rax]];
    BtcImm     RmImm: [long Rm [btc DWORD [rax], 2] [btc QWORD [rax], 2]];
    BtImm      RmImm: [long Rm [bt DWORD [rax], 2] [bt QWORD [rax], 2]];
    Xchg       RmReg: [rm_reg xchg];
    Xadd       RmReg: [rm_reg xadd];
    Cmpxchg    RmReg: [rm_reg cmpxchg];
    Cmovo      RegRm: [long_rm cmovo];
    Seto       Rm: [each Rm [seto BYTE [rax]] 2 [] [] []];
    Movzx      RegRm: [each RegRm [movzx eax, BYTE [rax]] 2 [movzx eax, WORD [rax]] [mov eax, [rax]] []];
    Movsx32    RegRm: [each RegRm [movsx eax, BYTE [rax]] 2 [movsx eax, WORD [rax]] [] []];
    Movsx64    RegRm: [each RegRm [movsx rax, BYTE [rax]] 2 [movsx rax, WORD [rax]] [movsxd rax, DWORD [rax]] []];
    CallRm     Rm: [each Rm [] [] [] [call QWORD [rax]]];
    JmpRm      Rm: [each Rm [] [] [] [jmp QWORD [rax]]];
    Bswap      Opcode: [long Opcode [bswap eax] [bswap rax]];
    Push       Opcode: [each Opcode [] [] [] [push rax]];
    Pop        Opcode: [each Opcode [] [] [] [pop rax]];
    XchgRax    Opcode: [each Opcode [] [] [] [xchg rax, rax]];
    MovConst   Opcode: [long Opcode [mov eax, 0x123456] [mov rax, QWORD 0x123456789a]];
    SignToRdx  None: [long None [cdq] [cqo]];
    Ret        None: [only None ret];
    RetPop     None: [only None ret 8];
    Ud2        None: [only None ud2];
    Nop        None: [only None nop];
    Int3       None: [only None int3];

    FAdd       RegSecondRm: [float addss addsd vaddss vaddsd];
    FSub       RegSecondRm: [float subss subsd vsubss vsubsd];
    FMul       RegSecondRm: [float mulss mulsd vmulss vmulsd];
    FDiv       RegSecondRm: [float divss divsd vdivss vdivsd];
    FMin       RegSecondRm: [float minss minsd vminss vminsd];
    FMax       RegSecondRm: [float maxss maxsd vmaxss vmaxsd];
    FSqrt      RegSecondRm: [float sqrtss sqrtsd vsqrtss vsqrtsd];
    FRound     RegSecondRm: [float roundss roundsd vroundss vroundsd 2];
    FCmp       RegSecondRm: [float cmpss cmpsd vcmpss vcmpsd 2];
    FResize    RegSecondRm: [float cvtss2sd cvtsd2ss vcvtss2sd vcvtsd2ss];
    FAnd       RegSecondRm: [float andps andps vandps vandps];
    FOr        RegSecondRm: [float orps orps vorps vorps];
    FXor       RegSecondRm: [float xorps xorps vxorps vxorps];
    Ucomi      RegRm: [either [long RegRm [ucomiss xmm0, xmm0] [ucomisd xmm0, xmm0]] [long RegRm [vucomiss xmm0, xmm0] [vucomisd xmm0, xmm0]]];
    FLoad      RegRm: [either [long RegRm [movss xmm0, DWORD [rax]] [movsd xmm0, QWORD [rax]]] [long RegRm [vmovss xmm0, DWORD [rax]] [vmovsd xmm0, QWORD [rax]]]];
    FStore     RmReg: [either [long RmReg [movss DWORD [rax], xmm0] [movsd QWORD [rax], xmm0]] [long RmReg [vmovss DWORD [rax], xmm0] [vmovsd QWORD [rax], xmm0]]];
    VLoad      RegRm: [either [only RegRm movups xmm0, [rax]] [only RegRm vmovups xmm0, [rax]]];
    VStore     RmReg: [either [only RmReg movups [rax], xmm0] [only RmReg vmovups [rax], xmm0]];
    ToXmm      RegRm: [either [long RegRm [movd xmm0, eax] [movq xmm0, rax]] [long RegRm [vmovd xmm0, eax] [vmovq xmm0, rax]]];
    FromXmm    RmReg: [either [long RmReg [movd eax, xmm0] [movq rax, xmm0]] [long RmReg [vmovd eax, xmm0] [vmovq rax, xmm0]]];
    I32ToF     RegSecondRm: [either [long RegRm [cvtsi2ss xmm0, eax] [cvtsi2sd xmm0, eax]] [long RegRm [vcvtsi2ss xmm0, xmm0, eax] [vcvtsi2sd xmm0, xmm0, eax]]];
    I64ToF     RegSecondRm: [either [long RegRm [cvtsi2ss xmm0, rax] [cvtsi2sd xmm0, rax]] [long RegRm [vcvtsi2ss xmm0, xmm0, rax] [vcvtsi2sd xmm0, xmm0, rax]]];
    FToI32     RegRm: [either [long RegRm [cvttss2si eax, xmm0] [cvttsd2si eax, xmm0]] [long RegRm [vcvttss2si eax, xmm0] [vcvttsd2si eax, xmm0]]];
    FToI64     RegRm: [either [long RegRm [cvttss2si rax, xmm0] [cvttsd2si rax, xmm0]] [long RegRm [vcvttss2si rax, xmm0] [vcvttsd2si rax, xmm0]]];
    Fma        RegSecondRm V3: [long RegRm [vfmadd231ss xmm0, xmm0, xmm0] [vfmadd231sd xmm0, xmm0, xmm0]];

    Ptest      RegRm: [sse ptest xmm0, xmm0];
    Pinsr      RegSecondRm: [sse_each [pinsrb xmm0, eax, 2] [pinsrw xmm0, eax, 2] [pinsrd xmm0, eax, 2] [pinsrq xmm0, rax, 2]];
    Pextr      RmReg: [sse_each [pextrb eax, xmm0, 2] [pextrw WORD [rax], xmm0, 2] [pextrd eax, xmm0, 2] [pextrq rax, xmm0, 2]];
    PextrwReg  RegRm: [sse pextrw eax, xmm0, 2];
    Broadcast  RegRm V3: [each RegRm [vpbroadcastb xmm0, BYTE [rax]] [vpbroadcastw xmm0, WORD [rax]] [vpbroadcastd xmm0, DWORD [rax]] [vpbroadcastq xmm0, QWORD [rax]]];
    // The upper four bits of its immediate name the mask.
    Pblendvb   RegSecondRm V3: [only RegRm vpblendvb xmm0, xmm0, xmm0, xmm0];
});

pub(super) type Templates = [[Template; 4]; Form::ALL.len()];

/// The templates for `cpu`, by form and by the logarithm of the size.
pub(super) fn templates(cpu: Cpu) -> &'static Templates {
    &LEVELS[cpu as usize]
}

impl Form {
    /// Whether the form exists for operands of `size` bytes.
    pub fn has_size(self, size: u8) -> bool {
        templates(Cpu::V3)[self as usize]
            .get(size.trailing_zeros() as usize)
            .is_some_and(|template| template.exists)
    }
}
