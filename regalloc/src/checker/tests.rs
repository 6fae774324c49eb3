//! Correct allocations written out by hand, and each kind of fault planted in them.

use super::{Fault, Loss, check};
use davit_ir_lir::Location::{Constant, Reg, Slot};
use davit_ir_lir::*;

static OPCODES: [Descriptor; 4] = [
    Descriptor::new("plain", &[]),
    Descriptor::new("add", &[]).with(Traits::COMMUTES.union(Traits::UNTIES)),
    Descriptor::new("collect", &[]).with(Traits::SAFEPOINT),
    Descriptor::new("save", &[]).with(Traits::SAVES),
];
const COLLECT: u16 = 2;
const SAVE: u16 = 3;
const R: [PReg; 4] = [PReg(0), PReg(1), PReg(2), PReg(3)];
const FLOAT: PReg = PReg(4);
const MACHINE: Machine =
    Machine { names: &[], allocatable: [RegSet::of(&R), RegSet::of(&[FLOAT])], callee_saved: RegSet::EMPTY };
const DEF: Role = Role::DEF;
const USE: Role = Role::USE;

/// A function and its allocation, built side by side.
struct Case {
    before: Function,
    places: Vec<Place>,
    allocation: Allocation,
}

impl Case {
    fn new<const N: usize>() -> (Self, [VReg; N]) {
        let mut before = Function::new(&OPCODES);
        let values = [(); N].map(|()| before.vreg(RegClass::Int, 8));
        let allocation =
            Allocation { slots: vec![0; N], spill_bytes: 16, written: RegSet::of(&R), ..Default::default() };
        let mut case = Self { before, places: Vec::new(), allocation };
        case.block(&[]);
        (case, values)
    }

    fn block(&mut self, phis: &[VReg]) {
        let func = &mut self.before;
        let empty = |at| Span::new(at..at);
        let (insts, succs) = (empty(func.insts.len()), empty(func.edges.len()));
        let span = Span::new(func.phis.len()..func.phis.len() + phis.len());
        func.phis.extend(phis);
        func.blocks.push(BlockData { insts, succs, phis: span, ..Default::default() });
    }

    fn edge(&mut self, to: u32, args: &[VReg], moves: &[Move]) {
        let func = &mut self.before;
        let (from, block) = func.blocks.last_mut().unwrap();
        block.succs.end += 1;
        func.edges.push(EdgeData {
            from,
            to: Block::from_u32(to),
            args: func.phi_args.len() as u32,
            frequency: 1.0,
        });
        func.phi_args.extend(args);
        let first = self.allocation.edge_moves.len();
        self.allocation.edge_moves.extend(moves);
        self.allocation.edges.push(Span::new(first..first + moves.len()));
    }

    fn inst(&mut self, opcode: u16, operands: &[(Role, VReg, Place)], clobbers: &[PReg]) {
        let mut inst = self.before.build(opcode, 8);
        for &(role, vreg, place) in operands {
            inst = inst.operand_as(role, Operand::virt(vreg));
            self.places.push(place);
        }
        inst.operand(Operand::clobbers(RegSet::of(clobbers))).finish();
        self.places.push(Place::Unassigned);
        self.before.blocks.last_mut().unwrap().1.insts.end += 1;
    }

    fn plain(&mut self, operands: &[(Role, VReg, usize)]) {
        let operands: Vec<_> = operands.iter().map(|&(role, vreg, reg)| (role, vreg, at(reg))).collect();
        self.inst(0, &operands, &[]);
    }

    fn insert(&mut self, copy: Move) {
        self.allocation.moves.push((self.before.insts.next_key(), copy));
    }

    /// Reports the next instruction.
    fn report(&mut self, live: &[PReg], traced: &[PReg], slots: &[u32]) {
        let (all, inst) = (&mut self.allocation.traced_slots, self.before.insts.next_key());
        all.extend(slots);
        let slots = Span::new(all.len() - slots.len()..all.len());
        let (live, traced) = (RegSet::of(live), RegSet::of(traced));
        self.allocation.safepoints.push(Safepoint { inst, live, traced, slots });
    }

    fn fault_after(mut self, edit: impl FnOnce(&mut Function)) -> Option<Fault> {
        self.before.link_preds();
        let mut after = self.before.clone();
        after.operands.iter_mut().zip(self.places).for_each(|(operand, place)| operand.set_place(place));
        edit(&mut after);
        check(&MACHINE, &self.before, &after, &self.allocation).err().map(|error| error.fault)
    }

    fn fault(self) -> Option<Fault> {
        self.fault_after(|_| {})
    }

    fn loss(self) -> Option<Loss> {
        self.fault().map(loss)
    }
}

fn loss(fault: Fault) -> Loss {
    let Fault::Lost { loss, .. } = fault else { panic!("not a lost value: {fault}") };
    loss
}

fn at(reg: usize) -> Place {
    Place::Reg(PReg(reg as u8))
}

fn copy(to: Location, from: Location, bytes: u8) -> Move {
    Move { from, to, class: RegClass::Int, bytes, swap: false }
}

#[test]
fn an_operand_must_be_in_a_place_that_its_role_allows() {
    let fault = |role, place| {
        let (mut case, [a]) = Case::new();
        case.plain(&[(DEF, a, 0)]);
        case.insert(copy(Slot(0), Reg(R[0]), 8));
        case.inst(0, &[(role, a, place)], &[]);
        case.fault()
    };
    assert_eq!(fault(USE.fixed(R[0]), at(0)), None);
    assert_eq!(fault(Role::ANY, Place::Spilled), None);
    assert_eq!(fault(Role::KEEP, Place::Spilled), None);
    assert_eq!(fault(USE, Place::Unassigned), Some(Fault::Unassigned));
    assert_eq!(fault(USE, Place::Spilled), Some(Fault::NotInRegister));
    assert_eq!(fault(USE, Place::Reg(FLOAT)), Some(Fault::NotAllocatable(FLOAT)));
    assert_eq!(fault(USE, at(32)), Some(Fault::NotAllocatable(PReg(32))));
    assert_eq!(fault(USE.fixed(R[1]), at(0)), Some(Fault::NotFixed(R[1])));
    assert!(matches!(fault(Role::ANY, Place::Constant), Some(Fault::NotConstant(_))));
    assert_eq!(fault(Role::KEEP, at(1)).map(loss), Some(Loss::NeverWritten));
}

#[test]
fn operands_share_a_register_only_at_different_moments() {
    let fault = |operands: [(Role, usize); 3], clobbers: &[PReg]| {
        let (mut case, [a, b, c]) = Case::new();
        case.plain(&[(DEF, a, 0)]);
        case.insert(copy(Reg(R[1]), Reg(R[0]), 8));
        let values = [b, a, if operands[2].0.flags.contains(RegFlags::DEF) { c } else { a }];
        case.inst(0, &[0, 1, 2].map(|i| (operands[i].0, values[i], at(operands[i].1))), clobbers);
        case.plain(&[(USE, b, operands[0].1)]);
        case.fault()
    };
    let (tied, early) = (DEF.tied(), DEF.early());
    assert_eq!(fault([(DEF, 0), (USE, 0), (USE.late(), 1)], &[R[0]]), None);
    assert_eq!(fault([(tied, 0), (USE.tied(), 0), (USE, 0)], &[]), None);
    assert_eq!(fault([(tied.early(), 0), (USE.tied(), 0), (USE, 1)], &[]), None);
    assert_eq!(fault([(DEF, 0), (USE, 0), (early.fixed(R[2]), 2)], &[R[2]]), None);
    assert_eq!(fault([(tied.early(), 0), (USE.tied(), 0), (USE, 0)], &[]), Some(Fault::Shared(2)));
    assert_eq!(fault([(tied, 0), (USE.tied(), 0), (USE.late(), 0)], &[]), Some(Fault::Shared(2)));
    assert_eq!(fault([(tied, 2), (USE.tied(), 0), (USE, 0)], &[]), Some(Fault::NotTied));
    assert_eq!(fault([(early, 0), (USE, 0), (USE, 1)], &[]), Some(Fault::Shared(1)));
    assert_eq!(fault([(DEF, 2), (USE, 0), (DEF, 2)], &[]), Some(Fault::Shared(2)));
    assert_eq!(fault([(early, 2), (USE, 0), (USE, 0)], &[R[2]]), Some(Fault::InClobbered(R[2])));
    assert_eq!(fault([(DEF, 2), (USE, 0), (USE.late(), 1)], &[R[1]]), Some(Fault::InClobbered(R[1])));
    let live_temporary = fault([(early.fixed(R[2]), 2), (USE, 0), (USE, 0)], &[R[2]]);
    assert!(matches!(live_temporary.map(loss), Some(Loss::Overwritten(_))));
}

#[test]
fn only_the_traits_of_an_opcode_allow_untying_and_commuting() {
    let fault = |opcode, sum, second, exchange: bool| {
        let (mut case, [a, b, c]) = Case::new();
        case.plain(&[(DEF, a, usize::from(exchange)), (DEF, b, usize::from(!exchange))]);
        case.insert(copy(Slot(0), Reg(R[1]), 8));
        case.inst(opcode, &[(DEF.tied(), c, at(sum)), (USE.tied(), a, at(0)), (Role::ANY, b, second)], &[]);
        case.fault_after(|after| {
            if exchange {
                (after.operands[4].payload, after.operands[5].payload) = (b.as_u32(), a.as_u32());
            }
        })
    };
    assert_eq!(fault(1, 2, at(1), false), None);
    assert_eq!(fault(1, 0, Place::Spilled, true), None);
    assert_eq!(fault(1, 2, Place::Spilled, false), Some(Fault::NotTied));
    assert_eq!(fault(0, 0, at(1), true), Some(Fault::Changed));
}

#[test]
fn a_spilled_value_must_survive_whole() {
    let fault = |store, other, reload| {
        let (mut case, [a]) = Case::new();
        case.plain(&[(DEF, a, 0)]);
        case.insert(store);
        case.inst(0, &[], &R);
        case.insert(other);
        case.insert(reload);
        case.plain(&[(USE, a, 1)]);
        case.fault()
    };
    let store = |offset, bytes| copy(Slot(offset), Reg(R[0]), bytes);
    let load = |offset, bytes| copy(Reg(R[1]), Slot(offset), bytes);
    let lost = |store, other, reload| fault(store, other, reload).map(loss);
    assert_eq!(fault(store(8, 8), store(4, 4), load(8, 8)), None);
    assert_eq!(fault(store(8, 8), copy(Slot(0), Slot(8), 8), load(0, 8)), None);
    assert!(matches!(lost(store(8, 4), store(0, 4), load(8, 8)), Some(Loss::Truncated(_))));
    assert!(matches!(lost(store(8, 8), store(0, 4), load(8, 4)), Some(Loss::Truncated(_))));
    assert!(matches!(lost(store(8, 8), store(12, 4), load(8, 8)), Some(Loss::Overwritten(_))));
    assert!(matches!(lost(store(8, 8), store(0, 16), load(8, 8)), Some(Loss::Overwritten(_))));
    assert!(matches!(lost(store(0, 8), store(8, 8), load(8, 8)), Some(Loss::Overwritten(_))));
    assert_eq!(lost(store(0, 8), store(0, 8), load(8, 8)), Some(Loss::NeverWritten));
    assert_eq!(fault(store(4, 8), store(0, 4), load(4, 8)), Some(Fault::BadSlot));
    assert_eq!(fault(store(16, 8), store(0, 4), load(16, 8)), Some(Fault::BadSlot));
    assert_eq!(fault(store(8, 8), store(0, 2), load(8, 8)), Some(Fault::BadMove));
    assert_eq!(fault(store(8, 8), Move { swap: true, ..store(0, 8) }, load(8, 8)), Some(Fault::BadMove));
}

#[test]
fn memory_holds_only_a_values_own_bytes() {
    let fault = |role, bytes| {
        let (mut case, []) = Case::new();
        let seven = case.before.constant(RegClass::Int, bytes, 7);
        case.inst(0, &[(role, seven, Place::Constant)], &[]);
        case.fault()
    };
    assert_eq!(fault(Role::ANY, 8), None);
    assert_eq!(fault(Role::KEEP, 4), None);
    assert_eq!(fault(Role::ANY, 4), Some(Fault::TooNarrow));
}

#[test]
fn equal_constants_are_different_values() {
    let loss = |which: usize| {
        let (mut case, []) = Case::new();
        let sevens = [(); 2].map(|()| case.before.constant(RegClass::Int, 8, 7));
        case.insert(copy(Reg(R[0]), Constant(sevens[which]), 8));
        case.inst(0, &[(USE, sevens[0], at(0)), (Role::ANY, sevens[1], Place::Constant)], &[]);
        case.loss()
    };
    assert_eq!(loss(0), None);
    assert!(matches!(loss(1), Some(Loss::Overwritten(_))));
}

#[test]
fn phis_that_exchange_their_values_need_a_swap() {
    let loss = |back: &[Move]| {
        let (mut case, [a, b, x, y]) = Case::new();
        case.plain(&[(DEF, a, 0), (DEF, b, 1)]);
        case.edge(1, &[a, b], &[]);
        case.block(&[x, y]);
        case.plain(&[(USE, x, 0), (USE, y, 1)]);
        case.edge(1, &[y, x], back);
        case.loss()
    };
    let (down, up) = (copy(Reg(R[0]), Reg(R[1]), 8), copy(Reg(R[1]), Reg(R[0]), 8));
    assert_eq!(loss(&[Move { swap: true, bytes: 4, ..down }]), None);
    assert_eq!(loss(&[copy(Slot(0), Reg(R[0]), 8), down, copy(Reg(R[1]), Slot(0), 8)]), None);
    assert!(loss(&[down, up]).is_some());
    assert!(loss(&[]).is_some());
}

#[test]
fn a_copy_from_the_last_trip_round_a_loop_is_stale() {
    let loss = |store_first| {
        let (mut case, [a, x, next]) = Case::new();
        case.plain(&[(DEF, a, 0)]);
        case.edge(1, &[a], &[copy(Slot(0), Reg(R[0]), 8)]);
        case.block(&[x]);
        if store_first {
            case.insert(copy(Slot(0), Reg(R[0]), 8));
        }
        case.inst(0, &[(DEF, next, at(1)), (Role::ANY, x, Place::Spilled)], &[]);
        case.edge(1, &[next], &[copy(Slot(0), Reg(R[0]), 8), copy(Reg(R[0]), Reg(R[1]), 8)]);
        case.loss()
    };
    assert_eq!(loss(true), None);
    assert!(loss(false).is_some());
}

#[test]
fn a_value_must_arrive_by_every_path() {
    let loss = |clobbers: &[PReg]| {
        let (mut case, [a]) = Case::new();
        case.plain(&[(DEF, a, 0)]);
        case.edge(1, &[], &[]);
        case.edge(2, &[], &[]);
        case.block(&[]);
        case.inst(0, &[], clobbers);
        case.edge(2, &[], &[]);
        case.block(&[]);
        case.plain(&[(USE, a, 0)]);
        case.loss()
    };
    assert_eq!(loss(&[R[1]]), None);
    let message = loss(&[R[0]]).unwrap().to_string();
    assert_eq!(message, "it is overwritten by L1, i1, operand 0");
}

#[test]
fn flags_and_tables_must_be_true() {
    let case = || {
        let (mut case, [a]) = Case::new();
        case.plain(&[(DEF, a, 0)]);
        case.plain(&[(USE, a, 0)]);
        case.plain(&[(USE, a, 0)]);
        case
    };
    let flagged = |index: usize, flag| case().fault_after(|after| after.operands[index].flags |= flag);
    assert_eq!(flagged(4, RegFlags::KILL), None);
    assert!(matches!(flagged(2, RegFlags::KILL).map(loss), Some(Loss::Ended(_))));
    assert!(matches!(flagged(0, RegFlags::DEAD).map(loss), Some(Loss::Ended(_))));
    assert_eq!(flagged(2, RegFlags::ANY), Some(Fault::Changed));

    let mut unrecorded = case();
    unrecorded.allocation.written -= R[0];
    assert_eq!(unrecorded.fault(), Some(Fault::NotRecorded(R[0])));
    let mut stray = case();
    stray.insert(copy(Reg(R[1]), Reg(R[0]), 8));
    assert_eq!(stray.fault(), Some(Fault::StrayMoves));
}

#[test]
fn a_safepoint_reports_the_references_that_are_read_again_and_no_other_words() {
    let fault = |regs: &[PReg], slots: &[u32], clobbers: &[PReg]| {
        let (mut case, [object, number]) = Case::new();
        case.before.vregs[object].traced = true;
        case.plain(&[(DEF, object, 0), (DEF, number, 1)]);
        case.insert(copy(Slot(0), Reg(R[0]), 8));
        case.insert(copy(Reg(R[2]), Reg(R[0]), 8));
        case.report(&[], regs, slots);
        case.inst(COLLECT, &[], clobbers);
        case.inst(0, &[(USE, object, at(0)), (Role::ANY, object, Place::Spilled), (USE, number, at(1))], &[]);
        case.fault()
    };
    assert_eq!(fault(&[R[0]], &[0], &[R[2]]), None);
    assert_eq!(fault(&[R[0], R[2]], &[0], &[]), None);
    assert!(matches!(fault(&[R[2]], &[0], &[]).map(loss), Some(Loss::Stale(_))));
    assert!(matches!(fault(&[R[0]], &[], &[]).map(loss), Some(Loss::Stale(_))));
    assert!(matches!(fault(&[R[0], R[1]], &[0], &[]).map(loss), Some(Loss::Mistaken(_))));
    assert_eq!(fault(&[R[0]], &[0, 0], &[]), Some(Fault::ReportedTwice(Slot(0))));
    assert_eq!(fault(&[R[0]], &[0, 8], &[]), Some(Fault::NoReference(Slot(8))));
    assert_eq!(fault(&[R[0]], &[0, 16], &[]), Some(Fault::BadSlot));
    assert_eq!(fault(&[R[0], R[2]], &[0], &[R[2]]), Some(Fault::NoReference(Reg(R[2]))));
}

#[test]
fn a_reported_place_is_valid_on_every_path() {
    let fault = |stored: &[Move], kept_fresh: &[u32]| {
        let (mut case, [object]) = Case::new();
        case.before.vregs[object].traced = true;
        case.plain(&[(DEF, object, 0)]);
        case.edge(1, &[], &[copy(Slot(0), Reg(R[0]), 8)]);
        case.edge(2, &[], stored);
        case.block(&[]);
        case.report(&[], &[R[0]], kept_fresh);
        case.inst(COLLECT, &[], &[]);
        case.edge(2, &[], &[]);
        case.block(&[]);
        case.report(&[], &[R[0]], &[0]);
        case.inst(COLLECT, &[(Role::KEEP.late(), object, at(0))], &[]);
        case.fault()
    };
    let invalid = Some(Fault::NoReference(Slot(0)));
    assert_eq!(fault(&[copy(Slot(0), Reg(R[0]), 8)], &[0]), None);
    assert_eq!(fault(&[copy(Slot(0), Reg(R[0]), 8)], &[]), invalid);
    assert_eq!(fault(&[copy(Slot(0), Reg(R[0]), 4)], &[0]), invalid);
    assert_eq!(fault(&[], &[0]), invalid);
}

#[test]
fn an_instruction_that_saves_is_told_of_every_register_but_its_results() {
    let fault = |opcode, live: &[PReg]| {
        let (mut case, [a, b]) = Case::new();
        case.plain(&[(DEF, a, 0)]);
        case.report(live, &[], &[]);
        case.inst(opcode, &[(DEF, b, at(1))], &[]);
        case.plain(&[(USE, a, 0), (USE, b, 1)]);
        case.fault()
    };
    assert_eq!(fault(SAVE, &[R[0]]), None);
    assert!(matches!(fault(SAVE, &[]).map(loss), Some(Loss::NotSaved(_))));
    assert_eq!(fault(SAVE, &R[..2]), Some(Fault::ResultRestored(R[1])));
    assert_eq!(fault(0, &[R[0]]), Some(Fault::StrayReport));
}
