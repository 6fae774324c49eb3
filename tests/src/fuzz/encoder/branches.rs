//! Judges branch relaxation: everything that names a label reaches it, and near jumps are short.

use crate::fuzz::Choices;
use anyhow::{Result, ensure};
use davit_codegen_x64::Cpu;
use davit_codegen_x64::encode::{Assembler, Cond, Form, Rm};
use iced_x86::{Decoder, DecoderOptions, Mnemonic};
use serde::{Deserialize, Serialize};

const FILLER: u8 = 0xcc;

/// A piece of code. There is a label before each, and one at the end; a piece names one by its number.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Item {
    Filler(usize),
    /// On the condition with this index in [`Cond::ALL`], if any.
    Jump(Option<usize>, usize),
    /// A comparison of the memory at a label with an immediate, which follows the displacement.
    Compare(usize, i32),
    Distance(usize, usize),
    Align {
        align: u8,
        most: u8,
    },
}

pub fn generate(c: &Choices) -> Vec<Item> {
    let parts = c.parts(c.pick(&[4, 20, 80]));
    let item = |(index, c): (usize, &Choices)| {
        let reach = c.pick(&[3, 10, 80]);
        let label = || index.saturating_add_signed(c.within(-reach..=reach) as isize).min(parts.len());
        match c.below(12) {
            0..=2 => Item::Filler(c.below(30)),
            3 => Item::Filler(112 + c.below(18)),
            4 => Item::Compare(label(), c.pick(&[1, 1000])),
            5 => Item::Distance(label(), label()),
            6 if c.one_in(2) => Item::Align { align: c.pick(&[4, 16, 32]), most: c.pick(&[3, 10, 15, 31]) },
            _ => Item::Jump(c.one_in(2).then(|| c.below(Cond::ALL.len())), label()),
        }
    };
    parts.iter().enumerate().map(item).collect()
}

pub fn judge(items: &[Item]) -> Result<()> {
    let (mut asm, mut code) = (Assembler::new(Cpu::V2), Vec::new());
    let labels: Vec<_> = (0..=items.len()).map(|_| asm.label()).collect();
    let mut marks = Vec::new();
    for (index, &label) in labels.iter().enumerate() {
        asm.bind(label);
        marks.push((asm.mark(), asm.offset()));
        match items.get(index) {
            Some(&Item::Filler(bytes)) => asm.data(&vec![FILLER; bytes]),
            Some(&Item::Jump(cond, to)) => asm.jump(cond.map(|cond| Cond::ALL[cond]), labels[to]),
            Some(&Item::Compare(to, imm)) => asm.with_imm(Form::CmpImm, 4, Rm::Label(labels[to]), imm),
            Some(&Item::Distance(from, to)) => asm.distance(labels[from], labels[to]),
            Some(&Item::Align { align, most }) => asm.align(align, most),
            None => {}
        }
    }
    let layout = asm.finish(&mut code);
    let starts: Vec<_> = marks.iter().map(|&(mark, _)| layout.of_mark(mark) as usize).collect();
    ensure!(
        starts.is_sorted() && starts[0] == 0 && starts[items.len()] == code.len(),
        "the marks are at {starts:?}"
    );

    let (mut of_byte, limits) = (layout.of_byte(), size_limits(items, &starts));
    for (index, &item) in items.iter().enumerate() {
        let (start, bytes) = (starts[index], &code[starts[index]..starts[index + 1]]);
        let has_bytes = marks[index].1 < marks[index + 1].1;
        let placed = !has_bytes || of_byte(marks[index].1) as usize == start;
        ensure!(
            placed && bytes.len() <= limits[index] && is_right(item, bytes, start, &starts),
            "item {index}, {item:?}, is {bytes:02x?}; the items start at {starts:?}"
        );
    }
    Ok(())
}

fn is_right(item: Item, bytes: &[u8], start: usize, starts: &[usize]) -> bool {
    let decode =
        || Decoder::with_ip(64, bytes, start as u64, DecoderOptions::NONE).into_iter().collect::<Vec<_>>();
    match item {
        Item::Filler(count) => bytes == vec![FILLER; count],
        Item::Jump(cond, to) => {
            let mnemonic = cond.map_or("jmp".into(), |cond| format!("j{:?}", Cond::ALL[cond]));
            matches!(decode()[..], [inst] if inst.near_branch_target() == starts[to] as u64
                && format!("{:?}", inst.mnemonic()).eq_ignore_ascii_case(&mnemonic))
        }
        Item::Compare(to, imm) => matches!(decode()[..], [inst] if inst.is_ip_rel_memory_operand()
            && inst.ip_rel_memory_address() == starts[to] as u64
            && inst.immediate(1) == imm as u64),
        Item::Distance(from, to) => bytes == (starts[to] as i32 - starts[from] as i32).to_le_bytes(),
        Item::Align { align, most } => {
            let needed = start.next_multiple_of(align.into()) - start;
            bytes.len() == if needed <= most.into() { needed } else { 0 }
                && decode().iter().all(|inst| inst.mnemonic() == Mnemonic::Nop)
        }
    }
}

/// The most bytes that each item may take. A jump must be short if it reaches with all padding at its
/// greatest and all other jumps long, or once the jumps for which that holds are short.
fn size_limits(items: &[Item], starts: &[usize]) -> Vec<usize> {
    let worst = |(index, item): (usize, &Item)| match *item {
        Item::Jump(cond, _) => 5 + usize::from(cond.is_some()),
        Item::Align { most, .. } => most.into(),
        _ => starts[index + 1] - starts[index],
    };
    let shorten = |sizes: Vec<usize>| -> Vec<_> {
        let size = |(index, item): (usize, &Item)| match *item {
            Item::Jump(_, to) if to > index && sizes[index + 1..to].iter().sum::<usize>() <= 127 => 2,
            Item::Jump(_, to) if to <= index && sizes[to..index].iter().sum::<usize>() + 2 <= 128 => 2,
            _ => sizes[index],
        };
        items.iter().enumerate().map(size).collect()
    };
    shorten(shorten(items.iter().enumerate().map(worst).collect()))
}
