//! Emits a switch as a binary search whose leaves are short chains of comparisons, or jump tables.

use super::Emitter;
use crate::encode::{Cond, Form, Label, Rm};
use davit_ir_lir::{Block, Inst, Operand, PReg};

/// The most cases that are tested one by one.
const CHAIN: usize = 3;
/// The most table entries for each case.
const SPARSENESS: u64 = 12;

#[derive(Clone, Copy)]
struct Subject {
    /// Holds the value, extended with zeros.
    value: PReg,
    size: u8,
    /// The greatest that it can be.
    most: u64,
    temps: [PReg; 2],
}

fn is_dense(cases: &[(u64, u32)]) -> bool {
    cases.len() > CHAIN && cases[cases.len() - 1].0 - cases[0].0 < SPARSENESS * cases.len() as u64
}

impl Emitter<'_> {
    pub fn switch(&mut self, block: Block, inst: Inst) {
        let (operands, lowered) = (self.func.operands(inst), self.lowered);
        let number = operands[1].payload as usize;
        if self.b.tables[number].is_none() {
            self.b.edge_labels.clear();
            for edge in self.func.succs(block) {
                let label = self.edge_label(edge);
                self.b.edge_labels.push(label);
            }
        }
        let table = &lowered.lir.tables[number];
        let temps = [operands[2].reg(), operands[3].reg()];
        let subject =
            Subject { value: operands[0].reg(), size: self.func.insts[inst].size, most: table.most, temps };
        let cases = &lowered.lir.cases[table.cases.range()];
        if is_dense(cases) {
            self.b.tables[number] = Some(self.jump_table(subject, cases, self.b.tables[number]));
        } else {
            self.search(subject, cases);
        }
    }

    /// Whether the switch with this `table` operand is a single jump table, which copies can share.
    pub fn is_one_table(&self, table: Operand) -> bool {
        is_dense(&self.lowered.lir.cases[self.lowered.lir.tables[table.payload as usize].cases.range()])
    }

    /// Recurses only as deep as the logarithm of the number of cases.
    fn search(&mut self, subject: Subject, cases: &[(u64, u32)]) {
        if cases.len() <= CHAIN {
            for &(value, successor) in cases {
                self.compare(subject, value);
                self.b.asm.jump(Cond::E, self.b.edge_labels[successor as usize]);
            }
            self.b.asm.jump(None, self.b.edge_labels[0]);
        } else if is_dense(cases) {
            self.jump_table(subject, cases, None);
        } else {
            let ((below, above), upper) = (cases.split_at(cases.len() / 2), self.b.asm.label());
            self.compare(subject, above[0].0);
            self.b.asm.jump(Cond::Ae, upper);
            self.search(subject, below);
            self.b.asm.bind(upper);
            self.search(subject, above);
        }
    }

    fn compare(&mut self, Subject { value, size, temps, .. }: Subject, with: u64) {
        if with == 0 {
            self.b.asm.binary(Form::Test, size, value, value);
        } else if size == 4 || i32::try_from(with as i64).is_ok() {
            self.b.asm.with_imm(Form::CmpImm, size, value, with as i32);
        } else {
            self.b.asm.constant(temps[0], with);
            self.b.asm.binary(Form::Cmp, size, value, temps[0]);
        }
    }

    /// An index out of range is clamped to the default's entry, which holds under speculation too.
    fn jump_table(
        &mut self,
        Subject { value, size, most, temps: [base, entry] }: Subject,
        cases: &[(u64, u32)],
        made: Option<Label>,
    ) -> Label {
        let asm = &mut self.b.asm;
        let (first, last) = (if cases[0].0 < 8 { 0 } else { cases[0].0 }, cases[cases.len() - 1].0);
        let covers_all = first == 0 && most <= 2 * last;
        let (mut index, len) = (value, if covers_all { most + 1 } else { last - first + 2 });
        if first != 0 {
            asm.constant(
                base,
                if size == 4 { u64::from((first as u32).wrapping_neg()) } else { first.wrapping_neg() },
            );
            asm.binary(Form::Add, size, base, value);
            index = base;
        }
        if !covers_all {
            asm.constant(entry, len - 1);
            asm.binary(Form::Cmp, size, index, entry);
            asm.cmov(Cond::B, 4, entry, index);
            index = entry;
        }
        let table = made.unwrap_or_else(|| asm.label());
        asm.binary(Form::Lea, 8, base, Rm::Label(table));
        asm.binary(
            Form::Movsx64,
            4,
            entry,
            Rm::Mem { base: Some(base), index: Some((index, 4)), displacement: 0 },
        );
        asm.binary(Form::Add, 8, base, entry);
        asm.unary(Form::JmpRm, 8, base);

        if made.is_some() {
            return table;
        }
        let start = self.b.entries.len();
        self.b.entries.resize(start + len as usize, (table, self.b.edge_labels[0]));
        for &(value, successor) in cases {
            self.b.entries[start + (value - first) as usize].1 = self.b.edge_labels[successor as usize];
        }
        table
    }
}
