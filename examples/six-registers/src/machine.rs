//! The machine: six registers, and one row for each opcode.

use davit_ir_lir::*;

const R0: PReg = PReg(0);
const R1: PReg = PReg(1);

/// Its registers.
pub const MACHINE: Machine = Machine {
    names: &["r0", "r1", "r2", "r3", "r4", "r5"],
    allocatable: [RegSet(0b11_1111), RegSet::EMPTY],
    callee_saved: RegSet::EMPTY,
};

/// Only these can hold an address.
pub const POINTERS: RegSet = RegSet(0b111);

/// Unsigned comparisons. The hardware has only the first [`BUILT_IN`].
pub const CONDITIONS: [Condition; 6] = [
    Condition { name: "eq", negated: Some(1), swapped: Some(0) },
    Condition { name: "ne", negated: Some(0), swapped: Some(1) },
    Condition { name: "lt", negated: Some(3), swapped: Some(4) },
    Condition { name: "ge", negated: Some(2), swapped: Some(5) },
    Condition { name: "gt", negated: Some(5), swapped: Some(2) },
    Condition { name: "le", negated: Some(4), swapped: Some(3) },
];
pub const BUILT_IN: u8 = 4;

const DEF: Role = Role::DEF;
const USE: Role = Role::USE;
const TIED: &[Role] = &[DEF.tied(), USE.tied(), Role::ANY];

const R: Accepts = Accepts::INT;
const RI: Accepts = R.union(Accepts::IMMEDIATE).union(Accepts::WIDE_IMMEDIATE);
const M: Accepts = Accepts::ADDRESS;
const L: Accepts = Accepts::BLOCK;

const fn on_words(operands: &'static [Accepts]) -> Rules {
    Rules::new(operands, &[8])
}

const fn row(
    name: &'static str,
    roles: &'static [Role],
    traits: Traits,
    rules: &'static Rules,
) -> Descriptor {
    Descriptor::new(name, roles).with(traits).with_rules(rules)
}

const PURE: Traits = Traits::empty();

/// Its opcodes.
pub static OPCODES: [Descriptor; 16] = [
    row("args", &[DEF.fixed(R0), DEF.fixed(R1)], Traits::ESSENTIAL, &on_words(&[R, R])),
    row("add", TIED, Traits::COMMUTES, &on_words(&[R, R, RI])),
    row("sub", TIED, PURE, &on_words(&[R, R, RI])),
    // Adds up in its result while it still reads the factors. The high half waits in a latch, which any
    // instruction but `high` destroys, even a move. So the two form a bundle.
    row("mul", &[DEF.early(), USE, USE], PURE, &on_words(&[R, R, RI])),
    row("high", &[DEF], PURE, &on_words(&[R])),
    row("divide", &[DEF.fixed(R0), DEF.fixed(R1), USE.fixed(R0), USE.late()], PURE, &on_words(&[R, R, R, R])),
    // Each digit of the mask names the byte of the source that goes in its position.
    row("permute", &[DEF, USE], PURE, &on_words(&[R, R, Accepts::SHUFFLE_MASK])),
    // Replaces the low byte.
    row("insert", TIED, PURE, &on_words(&[R, R, R])),
    row("frame", &[DEF], PURE, &on_words(&[R, Accepts::SLOT])),
    row("load", &[DEF], PURE, &Rules { within: &[RegSet::ALL, POINTERS], ..on_words(&[R, M]) }),
    row(
        "store",
        &[],
        Traits::ESSENTIAL,
        &Rules { within: &[POINTERS], memory: MemoryEffect::Writes, ..on_words(&[M, R]) },
    ),
    // Lets another task run, and saves only the registers that it lists.
    row("yield", &[], Traits::ESSENTIAL, &Rules::new(&[Accepts::LIVE_OUT], &[])),
    row("copy", &[DEF, Role::ANY], Traits::COPIES, &on_words(&[R, RI])),
    row(
        "branch",
        &[],
        Traits::ENDS,
        &Rules {
            conditions: &CONDITIONS,
            successors: Some(2),
            ..on_words(&[Accepts::CONDITION, R, R, L, L])
        },
    ),
    row("jump", &[], Traits::ENDS, &Rules { successors: Some(1), ..Rules::new(&[L], &[]) }),
    row("return", &[USE.fixed(R0)], Traits::ENDS, &on_words(&[R])),
];
