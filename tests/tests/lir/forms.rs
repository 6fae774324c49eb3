//! Every instruction that the rules of an opcode allow can be encoded, and has the size that it says.

use crate::*;
use davit_codegen_x64::Op;
use davit_ir_lir::*;
use iced_x86::{Decoder, DecoderOptions};

/// A function with one `opcode`, whose operands are of `kinds`.
fn build(cpu: Cpu, opcode: usize, size: u8, kinds: &[Accepts]) -> Function {
    let (mut func, row) = (Function::new(descriptors(cpu)), &descriptors(cpu)[opcode]);
    let (rules, base) = (row.rules.unwrap(), Operand::virt(func.constant(RegClass::Int, 8, 64)));
    let operand = |(&kind, role): (&Accepts, &Role)| {
        let (class, bytes) = if kind == Accepts::FLOAT { (RegClass::Float, 16) } else { (RegClass::Int, 8) };
        match kind {
            _ if role.flags.contains(RegFlags::DEF) => Operand::virt(func.vreg(class, bytes)),
            Accepts::INT | Accepts::FLOAT => Operand::virt(func.constant(class, bytes, 3)),
            Accepts::WIDE_IMMEDIATE => func.wide_imm(1 << 40),
            Accepts::FLOAT_IMMEDIATE => func.float_imm(1.5),
            Accepts::POOL_ENTRY => func.pooled(7),
            Accepts::SYMBOL => Operand::symbol(0),
            Accepts::SHUFFLE_MASK => Operand::shuffle(1),
            Accepts::ADDRESS => Operand::NONE,
            _ => Operand::imm(0),
        }
    };
    let operands: Vec<_> =
        kinds.iter().zip(row.roles.iter().chain(std::iter::repeat(&Role::USE))).map(operand).collect();
    func.build(Op::CmpImm as u16, 8).operand(base).imm(1).finish();
    let mut inst =
        func.build(opcode as u16, size).variant(rules.variants.first().copied().unwrap_or(0)).trap(0);
    for operand in operands {
        inst = match operand {
            Operand::NONE if rules.memory == MemoryEffect::None => inst.address(Address::at(base, 16)),
            Operand::NONE => {
                inst.address(Address::at(base, 16)).access(Access { align: 16, ..Access::new(size) })
            }
            _ => inst.operand(operand),
        };
    }
    inst.finish();
    func.build(Op::Ret as u16, 0).finish();
    func.blocks.push(BlockData { insts: Span::new(0..3), frequency: 1.0, ..BlockData::default() });
    func
}

#[test]
fn all_that_is_accepted_is_encoded() {
    let special = Accepts::BLOCK_ADDRESS | Accepts::UNWIND | Accepts::SNAPSHOT;
    let (mut generator, mut wrong) = (CodeGenerator::default(), Vec::new());
    for (cpu, (opcode, row)) in [Cpu::V2, Cpu::V3]
        .into_iter()
        .flat_map(|cpu| descriptors(cpu).iter().enumerate().map(move |row| (cpu, row)))
    {
        let is_plain = |rules: &&Rules| !rules.operands.iter().any(|kinds| kinds.intersects(special));
        let Some(rules) =
            row.rules.filter(is_plain).filter(|_| !row.has(Traits::ENDS) && row.name != "entry")
        else {
            continue;
        };
        let mixes = rules.operands.iter().fold(vec![Vec::new()], |mixes, kinds| {
            mixes.iter().flat_map(|mix| kinds.iter().map(move |kind| [&mix[..], &[kind]].concat())).collect()
        });
        for (&size, kinds) in rules.sizes.iter().flat_map(|size| mixes.iter().map(move |kinds| (size, kinds)))
        {
            let func = build(cpu, opcode, size, kinds);
            if let Err(error) = generator.load(&Target::new(cpu), &func) {
                let excuses = ["needs x86-64-v3", "so wide an immediate", "not from a float immediate"];
                assert!(
                    excuses.iter().any(|excuse| error.cause.contains(excuse)),
                    "{} {size} {kinds:?}: {error}",
                    row.name
                );
                continue;
            }
            let text = generator.listing().to_string();
            let opcodes = |func: &Function| Vec::from_iter(func.insts.values().map(|inst| inst.opcode));
            assert_eq!(opcodes(&parse(&text, cpu).unwrap()[0].func), opcodes(&func), "{text}");
            generator.allocate(true).unwrap();
            let code = generator.emit(false).unwrap();
            let insts: Vec<_> = Decoder::new(64, &code.bytes[..code.text_len as usize], DecoderOptions::NONE)
                .into_iter()
                .collect();
            let is_addressed = |inst: &&iced_x86::Instruction| {
                inst.memory_displacement64() == 16 && !inst.is_ip_rel_memory_operand()
            };
            let touched = insts.iter().filter(is_addressed).map(|inst| inst.memory_size().size()).max();
            let is_v2 = |inst: &iced_x86::Instruction| inst.encoding() == iced_x86::EncodingKind::Legacy;
            let fits = touched.is_some() == kinds.contains(&Accepts::ADDRESS)
                && touched.is_none_or(|bytes| bytes <= size.into());
            if !fits
                || insts.iter().any(|inst| inst.is_invalid())
                || cpu == Cpu::V2 && !insts.iter().all(is_v2)
            {
                wrong.push(format!("{cpu:?}: {text}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_non_temporal_store_bypasses_the_cache() {
    let source = "func f(ptr) {\n entry def %p:i64@rdi\n store.64 [%p], %p access(non_temporal)\n ret\n}";
    let code = generate(source, &parse(source, Cpu::V2).unwrap()[0], &Target::new(Cpu::V2)).unwrap();
    assert_eq!(
        Decoder::new(64, &code.bytes, DecoderOptions::NONE).decode().mnemonic(),
        iced_x86::Mnemonic::Movnti
    );
}
