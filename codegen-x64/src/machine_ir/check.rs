//! What x86-64 and our frames demand of a verified function, beyond the rules of its opcodes.

use crate::lower::Lowered;
use crate::opcodes::{OPS, Op, Pattern};
use crate::registers::PROBE;
use crate::{Convention, Cpu, Passed};
use cranelift_entity::EntityRef;
use davit_ir_lir::*;

type Checked = Result<(), VerifyError>;

pub fn op_of(func: &Function, inst: Inst) -> Op {
    OPS[usize::from(func.insts[inst].opcode)].0
}

/// Checks what holds whoever made the function.
pub fn encodable(lowered: &Lowered) -> Checked {
    let func = &lowered.lir;
    Site::Function
        .require(func.outgoing.is_multiple_of(16), "outgoing arguments take a multiple of 16 bytes")?;
    let (mut pushed, mut tables) = (0, vec![false; func.tables.len()]);
    for inst in func.insts.keys() {
        let (op, site, data) = (op_of(func, inst), Site::Inst(inst), func.insts[inst]);
        site.require(
            pushed == 0 || func.marks(inst).contains(Marks::BUNDLED),
            "what a bundle pushes, it pops",
        )?;
        site.require(level_of(op) <= lowered.cpu, "this instruction needs x86-64-v3")?;
        let operands = func.operands(inst);
        match op {
            // Code before it, as moves for a bundle would be, could overwrite the parameters.
            Op::Entry => {
                site.require(inst.index() == 0, "`entry` is the first instruction")?;
                site.require(!func.is_bundled(inst), "`entry` is in no bundle")?;
            }
            Op::Push | Op::Pop => {
                let (bytes, mark) =
                    if op == Op::Push { (8, Marks::FRAME_SETUP) } else { (-8, Marks::FRAME_TEARDOWN) };
                let is_told = operands[1] == Operand::unwind(bytes) && func.marks(inst).contains(mark);
                site.require(
                    is_told,
                    "a push has `frame_setup` and `unwind(8)`, and a pop `frame_teardown` and `unwind(-8)`",
                )?;
                pushed += bytes;
                site.require(pushed >= 0, "nothing has been pushed")?;
            }
            Op::Trap | Op::TrapIf => {
                site.require(data.trap != InstData::NO_TRAP, "it needs the code of its trap")?
            }
            Op::Probe => site.require(operands[0].payload <= 1 << 30, "a probe covers at most 1 GB")?,
            Op::Call | Op::CallSafepoint => {
                let popped = operands[1].payload;
                site.require(
                    popped <= func.outgoing && popped.is_multiple_of(16),
                    "a callee pops a multiple of 16 bytes, and no more than the outgoing arguments",
                )?;
            }
            Op::Switch => {
                let number = operands[1].payload as usize;
                site.require(
                    !std::mem::replace(&mut tables[number], true),
                    "each switch has a table of its own",
                )?;
                site.require(
                    data.size == 8 || func.tables[number].most >> 32 == 0,
                    "the greatest value is too wide",
                )?;
            }
            _ => {}
        }
        site.require(
            pushed == 0 || !func.descriptor(inst).has(Traits::ENDS),
            "what a bundle pushes, it pops",
        )?;
        for (index, operands) in func.positions(inst).filter(|_| func.descriptor(inst).rules.is_some()) {
            position(lowered, inst, Site::Operand(inst, index), operands, pushed)?;
        }
    }
    Ok(())
}

fn level_of(op: Op) -> Cpu {
    use Pattern::*;
    match OPS[op as usize].1 {
        Pair(form) | PairImm(form) | Ternary(form) | Counted(form) => form.cpu(),
        _ if matches!(op, Op::ShrLow | Op::Fma | Op::Pblendvb) => Cpu::V3,
        _ => Cpu::V2,
    }
}

fn position(lowered: &Lowered, inst: Inst, site: Site, operands: &[Operand], pushed: i32) -> Checked {
    let (func, operand, size) = (&lowered.lir, operands[0], lowered.lir.insts[inst].size);
    let allocatable = lowered.machine.all_allocatable();
    let is_foreign =
        |operand: &Operand| operand.kind == OperandKind::Physical && !lowered.pinned.contains(operand.reg());
    site.require(
        !operands.iter().any(is_foreign),
        "of the reserved registers, only pinned ones can be named",
    )?;
    site.require(
        operand.width().is_none_or(|width| width == size),
        "a sub-register has the size of its instruction",
    )?;
    match operand.kind {
        OperandKind::Clobbers => site.require(
            (RegSet(operand.payload) - allocatable).is_empty(),
            "a reserved register cannot be clobbered",
        ),
        OperandKind::Wide => {
            site.require(size == 8, "only an instruction of 64 bits takes so wide an immediate")
        }
        OperandKind::Float => {
            site.require(size != 16, "a vector comes from the pool, not from a float immediate")
        }
        OperandKind::Address => {
            let Address { base, displacement, .. } = Address::decode(operands).0;
            let is_slot = base.kind == OperandKind::Slot;
            site.require(!is_slot || pushed == 0, "slots are out of reach while something is pushed")?;
            site.require(
                !is_slot || displacement.unsigned_abs() < 3 << 28,
                "the displacement from a slot is too large",
            )?;
            let end = i64::from(displacement) + i64::from(size);
            let is_inside = displacement >= 0 && end <= func.outgoing.into();
            site.require(
                base != Operand::OUTGOING || is_inside,
                "this is outside the room for outgoing arguments",
            )
        }
        _ => Ok(()),
    }
}

/// Checks what lowering would have seen to, in a function that a client has made for `convention`.
pub fn self_contained(func: &Function, cpu: Cpu, convention: &Convention) -> Checked {
    Site::Function
        .require(func.slots.iter().all(|slot| slot.align <= 16), "a slot is aligned to 16 bytes at most")?;
    let places = convention.places(&func.signature);
    let regs = |places: &[Passed]| -> RegSet {
        places
            .iter()
            .filter_map(|place| if let Passed::Reg(reg) = *place { Some(reg) } else { None })
            .collect()
    };
    for inst in func.insts.keys() {
        let (site, operands, size) = (Site::Inst(inst), func.operands(inst), func.insts[inst].size);
        let is_open = func.descriptor(inst).rules.is_some() && !func.has_operand(inst, OperandKind::Snapshot);
        site.require(is_open, "it refers to tables that only lowering from SSA makes")?;
        let needs_alignment =
            cpu == Cpu::V2 && size == 16 && !matches!(op_of(func, inst), Op::FLoad | Op::FStore);
        let is_aligned = !func.has_operand(inst, OperandKind::Address)
            || func.access(inst).is_some_and(|access| access.align >= 16);
        site.require(
            !needs_alignment || is_aligned,
            "before x86-64-v3, its memory must be described as aligned to 16 bytes",
        )?;
        let (first, def, wanted) = match op_of(func, inst) {
            Op::Entry => (0, Some(true), regs(&places.params) | RegSet::from_iter(places.result_pointer)),
            Op::Ret if places.result_pointer.is_some() => (0, Some(false), convention.results[0][0].into()),
            Op::Ret => (0, Some(false), regs(&places.results)),
            Op::Call | Op::CallSafepoint => (2, None, RegSet::ALL),
            Op::TailCall => {
                let has_none = places.param_bytes == 0 && operands[1..3] == [Operand::imm(0); 2];
                site.require(has_none, "only lowering from SSA makes a tail call with stack arguments")?;
                let is_kept =
                    operands[0].kind == OperandKind::Symbol || operands[0].place() == Place::Reg(PROBE);
                site.require(is_kept, "the callee of a tail call is a symbol, or is fixed to r11")?;
                (3, None, RegSet::ALL - convention.survivors())
            }
            // It stores the low bytes of any immediate.
            Op::Store => continue,
            _ => {
                let fits = |imm: &Operand| {
                    size >= 4 || (-1 << (8 * size) >> 1..1 << (8 * size)).contains(&(imm.payload as i32))
                };
                let mut immediates = operands.iter().filter(|operand| operand.kind == OperandKind::Imm);
                site.require(immediates.all(fits), "the immediate does not fit the instruction's size")?;
                continue;
            }
        };
        let mut passed = RegSet::EMPTY;
        for (index, operand) in
            operands.iter().enumerate().skip(first).filter(|entry| entry.1.kind != OperandKind::Clobbers)
        {
            let site = Site::Operand(inst, index);
            site.require(operand.has(RegFlags::FIXED), "what is passed is fixed to its register")?;
            site.require(
                def.is_none_or(|def| operand.has(RegFlags::DEF) == def),
                "`entry` has only definitions, and `ret` only uses",
            )?;
            site.require(wanted.contains(operand.reg()), "nothing can be passed in this register here")?;
            passed |= operand.reg();
        }
        site.require(
            def != Some(false) || passed == wanted,
            "a result of the function's signature is missing",
        )?;
    }
    Ok(())
}
