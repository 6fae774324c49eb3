//! What each form is meant to be, stated apart from the table from which it is encoded.

use davit_codegen_x64::Cpu;
use davit_codegen_x64::encode::{Cond, Form};

/// An operand, with its size in bytes.
#[derive(Clone, Copy)]
pub enum Field {
    /// `reg`, as a general register.
    Reg(u8),
    /// `reg`, as an XMM register.
    Xmm,
    Second(u8),
    SecondXmm,
    /// A general register or memory.
    Rm(u8),
    /// An XMM register or memory.
    XmmRm(u8),
    /// `r/m` as an XMM register, and as the destination too without VEX.
    OnlyXmm,
    /// A general register of the first size, or memory of the second.
    Lane(u8, u8),
    /// The XMM register in the upper half of the immediate.
    XmmInImm,
    Memory(u8),
    /// The general register of this number.
    Given(u8, u8),
    /// An immediate that fits `encoded` bytes, and whose sign is extended to `extended`.
    Imm {
        encoded: u8,
        extended: u8,
    },
}

/// The mnemonic and the operands of `form`, in Intel order.
pub fn entry(form: Form, size: u8, cpu: Cpu, cond: Cond) -> (String, Vec<Field>) {
    use Field::*;
    use Form::*;
    // Most forms are named for their mnemonic, with an ending for their operands.
    let name = format!("{form:?}").to_lowercase();
    let stem = |ending| name.strip_suffix(ending).unwrap_or(&name).to_owned();
    let (reg, rm, byte) = (Reg(size), Rm(size), Imm { encoded: 1, extended: 1 });
    let imm = Imm { encoded: size.min(4), extended: size };

    let letter = ["b", "w", "d", "q"][size.ilog2() as usize];
    let by_size = |single, double| if size == 4 { single } else { double };
    let (s, vex) = (by_size("ss", "sd"), cpu == Cpu::V3);
    let float = |mnemonic: &str, fields: &[Field]| {
        let fields = fields.iter().copied().filter(|field| vex || !matches!(field, SecondXmm));
        (format!("{}{mnemonic}", if vex { "v" } else { "" }), fields.collect())
    };
    match form {
        Add | Or | And | Sub | Xor | Cmp | Mov | Imul | Popcnt | Bsf | Bsr | Lzcnt | Tzcnt | Adc | Sbb => {
            (name, vec![reg, rm])
        }
        AddTo | OrTo | AndTo | SubTo | XorTo | MovTo | Test | Bts | Bt | Xchg | Xadd | Cmpxchg => {
            (stem("to"), vec![rm, reg])
        }
        AddImm | OrImm | AndImm | SubImm | XorImm | CmpImm | TestImm | MovImm | AdcImm | SbbImm => {
            (stem("imm"), vec![rm, imm])
        }
        ShlImm | ShrImm | SarImm | RolImm | BtcImm | BtImm => (stem("imm"), vec![rm, byte]),
        ShlCl | ShrCl | SarCl | RolCl | RorCl => (stem("cl"), vec![rm, Given(1, 1)]),
        Neg | Not | Inc | Dec | MulWide | ImulWide | Div | Idiv => (stem("wide"), vec![rm]),
        ImulImm => (stem("imm"), vec![reg, rm, imm]),
        Movnti => (name, vec![Memory(size), reg]),
        Lea => (name, vec![reg, Memory(0)]),
        Rorx => (name, vec![reg, rm, byte]),
        Shlx | Shrx | Sarx => (name, vec![reg, rm, Second(size)]),
        Andn => (name, vec![reg, Second(size), rm]),
        Cmovo => (format!("cmov{cond:?}").to_lowercase(), vec![reg, rm]),
        Seto => (format!("set{cond:?}").to_lowercase(), vec![rm]),
        Movzx => (by_size("mov", "movzx").into(), vec![Reg(4), rm]),
        Movsx32 => ("movsx".into(), vec![Reg(4), rm]),
        Movsx64 => (by_size("movsxd", "movsx").into(), vec![Reg(8), rm]),
        CallRm | JmpRm => (stem("rm"), vec![rm]),
        Bswap | Push | Pop => (name, vec![reg]),
        XchgRax => (stem("rax"), vec![reg, Given(0, size)]),
        MovConst => (stem("const"), vec![reg, Imm { encoded: size, extended: size }]),
        SignToRdx => (by_size("cdq", "cqo").into(), vec![]),
        Ret | Ud2 | Nop | Int3 => (name, vec![]),
        RetPop => (stem("pop"), vec![Imm { encoded: 2, extended: 2 }]),

        FAdd | FSub | FMul | FDiv | FMin | FMax | FSqrt => {
            float(&format!("{}{s}", &name[1..]), &[Xmm, SecondXmm, XmmRm(size)])
        }
        FRound | FCmp => float(&format!("{}{s}", &name[1..]), &[Xmm, SecondXmm, XmmRm(size), byte]),
        FResize => float(by_size("cvtss2sd", "cvtsd2ss"), &[Xmm, SecondXmm, XmmRm(size)]),
        FAnd | FOr | FXor => float(&format!("{}ps", &name[1..]), &[Xmm, SecondXmm, XmmRm(16)]),
        Ucomi => float(&format!("ucomi{s}"), &[Xmm, XmmRm(size)]),
        FLoad => float(&format!("mov{s}"), &[Xmm, Memory(size)]),
        FStore => float(&format!("mov{s}"), &[Memory(size), Xmm]),
        VLoad => float("movups", &[Xmm, XmmRm(16)]),
        VStore => float("movups", &[XmmRm(16), Xmm]),
        ToXmm => float(by_size("movd", "movq"), &[Xmm, rm]),
        FromXmm => float(by_size("movd", "movq"), &[rm, Xmm]),
        I32ToF => float(&format!("cvtsi2{s}"), &[Xmm, SecondXmm, Rm(4)]),
        I64ToF => float(&format!("cvtsi2{s}"), &[Xmm, SecondXmm, Rm(8)]),
        FToI32 => float(&format!("cvtt{s}2si"), &[Reg(4), XmmRm(size)]),
        FToI64 => float(&format!("cvtt{s}2si"), &[Reg(8), XmmRm(size)]),
        Fma => (format!("vfmadd231{s}"), vec![Xmm, SecondXmm, XmmRm(size)]),

        Pinsr => float(&format!("pinsr{letter}"), &[Xmm, SecondXmm, Lane(size.max(4), size), byte]),
        Pextr => float(&format!("pextr{letter}"), &[Lane(size.max(4), size), Xmm, byte]),
        PextrwReg => float("pextrw", &[Reg(4), OnlyXmm, byte]),
        Broadcast => (format!("vpbroadcast{letter}"), vec![Xmm, XmmRm(size)]),
        Pblendvb => float(&name, &[Xmm, SecondXmm, XmmRm(16), XmmInImm]),
        Pmovmskb | Movmskps | Movmskpd => float(&name, &[Reg(4), OnlyXmm]),
        Shufps | Pblendw | Palignr | Cmpps | Cmppd => float(&name, &[Xmm, SecondXmm, XmmRm(16), byte]),
        Insertps => float(&name, &[Xmm, SecondXmm, XmmRm(4), byte]),
        Pshufd | Pshuflw | Pshufhw | Roundps | Roundpd => float(&name, &[Xmm, XmmRm(16), byte]),
        Pmovsxbw | Pmovsxwd | Pmovsxdq | Pmovzxbw | Pmovzxwd | Pmovzxdq | Cvtdq2pd | Cvtps2pd => {
            float(&name, &[Xmm, XmmRm(8)])
        }
        Ptest | Pabsb | Pabsw | Pabsd | Sqrtps | Sqrtpd | Cvtdq2ps | Cvttps2dq | Cvttpd2dq | Cvtpd2ps => {
            float(&name, &[Xmm, XmmRm(16)])
        }
        _ if name.ends_with("imm") => float(&stem("imm"), &[SecondXmm, OnlyXmm, byte]),
        _ => float(&name, &[Xmm, SecondXmm, XmmRm(16)]),
    }
}
