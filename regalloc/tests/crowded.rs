//! Instructions that need every register there is, or one more.

use davit_ir_lir::*;
use davit_regalloc::{AllocError, Allocator, checker};

static OPCODES: [Descriptor; 1] = [Descriptor::new("op", &[]).with(Traits::ENDS)];
const BANK: RegSet = RegSet(0b111);
const MACHINE: Machine =
    Machine { names: &["a", "b", "c"], allocatable: [BANK, RegSet::EMPTY], callee_saved: RegSet::EMPTY };

/// Allocates and checks one instruction, which has the n-th value in each of the n-th list of roles.
fn allocate(values: &[&[Role]], clobbers: RegSet) -> Result<(), AllocError> {
    let mut before = Function::new(&OPCODES);
    let mut operands = vec![Operand::clobbers(clobbers)];
    for roles in values {
        let defined = roles[0].flags.contains(RegFlags::DEF);
        let vreg = if defined { before.vreg(RegClass::Int, 8) } else { before.constant(RegClass::Int, 8, 7) };
        operands.extend(roles.iter().map(|&role| Operand::virt(vreg).in_role(role)));
    }
    let inst = before.build(0, 8).finish();
    before.insts[inst].count = operands.len() as u16;
    before.operands = operands;
    before.blocks.push(BlockData { insts: Span::new(0..1), frequency: 1.0, ..Default::default() });

    let (mut after, mut allocation) = (before.clone(), Allocation::default());
    Allocator::default().run(&MACHINE, &mut after, &mut allocation)?;
    assert_eq!(checker::check(&MACHINE, &before, &after, &allocation), Ok(()));
    Ok(())
}

#[test]
fn an_operand_that_can_stay_in_memory_leaves_its_register_to_the_definitions() {
    let temp = &[Role::DEF.early()][..];
    assert_eq!(allocate(&[temp, temp, temp, &[Role::ANY]], RegSet::EMPTY), Ok(()));
}

#[test]
fn a_value_is_both_read_and_kept_where_every_register_is_clobbered() {
    assert_eq!(allocate(&[&[Role::USE, Role::KEEP.late()]], BANK), Ok(()));
}

#[test]
fn one_register_too_many_is_an_error() {
    let (temp, read) = (&[Role::DEF.early()][..], &[Role::USE][..]);
    assert_eq!(allocate(&[temp, temp, read], RegSet::EMPTY), Ok(()));
    assert_eq!(
        allocate(&[temp, temp, read, read], RegSet::EMPTY),
        Err(AllocError::Operands(Inst::from_u32(0)))
    );
}
