//! Turns allocated machine IR into bytes.
//!
//! Blocks keep their order, except that cold ones go last and empty ones go. The moves of an edge that
//! does not fall through wait for the next gap after an unconditional jump, so they stay within reach of a
//! short branch. An interpreter's dispatch is copied into its handlers. Traps, jump tables and constants follow the code.

mod atomic;
mod blocks;
mod by_hand;
mod call;
mod custom;
mod exits;
mod frame;
mod instruction;
mod moves;
mod points;
mod saving_call;
mod sequences;
mod switch;

use crate::encode::{Assembler, Form, Label, Mark};
use crate::lower::Lowered;
use crate::{Code, Cpu, Site};
use davit_ir_core::{SourcePos, TrapCode};
use davit_ir_lir::*;
use frame::Frame;
pub(crate) use frame::STRIDE;
use indexmap::IndexMap;

pub(crate) struct Buffers {
    asm: Assembler,
    frame: Frame,
    /// By block: the block that really runs when control goes there.
    forwards: Vec<Block>,
    order: Vec<Block>,
    /// By block, and one more: where its moves start.
    first_moves: Vec<u32>,
    /// By switch: its jump table, if it is nothing more and that has been made.
    tables: Vec<Option<Label>>,
    /// The edges whose moves are still to be emitted.
    stubs: Vec<(Label, Edge)>,
    traps: Vec<(Label, Site, u32)>,
    /// The jump tables' entries, each with its table.
    entries: Vec<(Label, Label)>,
    edge_labels: Vec<Label>,
    /// Constants, by their size and bits.
    pool: IndexMap<(u8, u128), Label, foldhash::fast::FixedState>,
    steps: Vec<(Mark, u32)>,
    unsettled: Vec<[Mark; 2]>,
    notes: Vec<(Mark, String)>,
    positions: Vec<(Mark, SourcePos)>,
    points: Vec<(Mark, Point)>,
    /// What a client's instruction has done wrong, and where.
    pub failure: Option<(SourcePos, String)>,
    exits: exits::Buffers,
    /// The calls still to be emitted out of line, each with its label and the label to come back to.
    saving_calls: Vec<(Inst, Label, Label)>,
}

impl Default for Buffers {
    fn default() -> Self {
        Self {
            asm: Assembler::new(Cpu::V3),
            frame: Frame::default(),
            forwards: Vec::new(),
            order: Vec::new(),
            first_moves: Vec::new(),
            tables: Vec::new(),
            stubs: Vec::new(),
            traps: Vec::new(),
            entries: Vec::new(),
            edge_labels: Vec::new(),
            pool: IndexMap::default(),
            steps: Vec::new(),
            unsettled: Vec::new(),
            notes: Vec::new(),
            positions: Vec::new(),
            points: Vec::new(),
            failure: None,
            exits: Default::default(),
            saving_calls: Vec::new(),
        }
    }
}

const MOST_CODE: usize = 1 << 30;
const TOO_MUCH_CODE: &str = "its code is over 1 GB";

struct Emitter<'a> {
    func: &'a Function,
    lowered: &'a Lowered,
    allocation: &'a Allocation,
    b: &'a mut Buffers,
    code: &'a mut Code,
    annotate: bool,
    /// Whether annotations, positions or variables are wanted.
    is_watched: bool,
    /// The distance from the stack pointer to the return address.
    depth: u32,
    /// The shared epilogue, once there is one.
    epilogue: Option<Label>,
    /// Whether changes of the depth are recorded.
    has_steps: bool,
    /// How many more instructions may be copied to the end of this block.
    copy_budget: usize,
    /// The register and size whose value the zero flag describes, and where the instruction that set it ends.
    zero_flag: Option<(PReg, u8, Mark)>,
}

/// Emits the function into `code`, and its comments into `annotations` if there is a place for them.
/// Fails if the frame or the code is too large to address.
pub(crate) fn emit(
    lowered: &Lowered,
    allocation: &Allocation,
    b: &mut Buffers,
    code: &mut Code,
    annotations: Option<&mut Vec<(u32, String)>>,
) -> Result<(), &'static str> {
    b.asm.reset(lowered.cpu);
    b.frame.lay_out(lowered, allocation)?;
    b.steps.clear();
    davit_ir_ssa::refill(&mut b.tables, lowered.lir.tables.len(), None);
    code.relocs.clear();
    code.frames.sites.clear();
    code.frames.popped = lowered.popped;
    code.align = 16;
    (code.frames.saved, code.frames.frame_pointer, code.frames.managed) =
        (b.frame.saved, lowered.frame_pointer, None);
    let annotate = annotations.is_some();
    let mut emitter = Emitter {
        func: &lowered.lir,
        lowered,
        allocation,
        b,
        code,
        annotate,
        is_watched: annotate || lowered.debug_info || !lowered.lir.variables.is_empty(),
        depth: 0,
        epilogue: None,
        has_steps: true,
        copy_budget: 0,
        zero_flag: None,
    };
    emitter.blocks();
    emitter.reach(Point::Other);
    emitter.calls_out_of_line();
    emitter.traps();
    let first_stub = emitter.exit_stubs();
    let text_end = emitter.b.asm.mark();
    emitter.data();

    let layout = b.asm.finish(&mut code.bytes);
    code.text_len = layout.of_mark(text_end);
    let (mut site_at, mut reloc_at) = (layout.of_byte(), layout.of_byte());
    code.frames.sites.iter_mut().for_each(|site| site.offset = site_at(site.offset));
    code.relocs.iter_mut().for_each(|reloc| reloc.offset = reloc_at(reloc.offset));
    code.frames.managed.iter_mut().for_each(|tables| exits::settle(tables, &layout, first_stub));
    code.frames.steps.clear();
    code.frames.steps.extend(b.steps.iter().map(|&(mark, depth)| (layout.of_mark(mark), depth)));
    code.unsettled.clear();
    code.unsettled
        .extend(b.unsettled.drain(..).map(|[start, end]| layout.of_mark(start)..layout.of_mark(end)));
    code.positions.clear();
    code.positions.extend(b.positions.drain(..).map(|(mark, position)| (layout.of_mark(mark), position)));
    annotations
        .into_iter()
        .for_each(|list| list.extend(b.notes.drain(..).map(|(mark, text)| (layout.of_mark(mark), text))));
    code.variables.clear();
    code.variable_names.clear();
    if !b.points.is_empty() {
        code.variable_names.clone_from(&lowered.lir.variables);
        code.variables =
            points::variables(lowered, allocation, &mut b.points, &layout, |slot| b.frame.distance(slot))?;
    }
    if code.bytes.len() > MOST_CODE { Err(TOO_MUCH_CODE) } else { Ok(()) }
}

impl<'a> Emitter<'a> {
    fn listing(&self) -> Listing<'a> {
        Listing { func: self.func, machine: &self.lowered.machine, allocation: Some(self.allocation) }
    }

    #[inline]
    fn note(&mut self, text: impl FnOnce(Listing<'a>) -> String) {
        if self.annotate {
            self.b.notes.push((self.b.asm.mark(), text(self.listing())));
        }
    }

    fn note_position(&mut self, position: SourcePos) {
        if self.lowered.debug_info && self.b.positions.last().is_none_or(|last| last.1 != position) {
            let mark = self.b.asm.mark();
            self.b.positions.pop_if(|last| last.0 == mark);
            self.b.positions.push((mark, position));
        }
    }

    /// Makes a fault in the next instruction the trap of `inst`, if that has one.
    #[inline]
    fn may_trap(&mut self, inst: &InstData) {
        if inst.trap != InstData::NO_TRAP {
            self.code.frames.sites.push(trap_site(inst, self.b.asm.offset()));
        }
    }

    /// The label of the `bytes` low bytes of `bits` in the pool.
    fn pooled(&mut self, bytes: u8, bits: u128) -> Label {
        *self.b.pool.entry((bytes, bits)).or_insert_with(|| self.b.asm.label())
    }

    fn traps(&mut self) {
        for index in 0..self.b.traps.len() {
            let (label, site, depth) = self.b.traps[index];
            self.b.asm.bind(label);
            self.set_depth(depth);
            self.note_position(site.position);
            self.code.frames.sites.push(Site { offset: self.b.asm.offset(), ..site });
            self.b.asm.plain(Form::Ud2, 8, 0);
        }
        self.b.traps.clear();
    }

    /// The constants, widest first so that one padding aligns them all, and then the jump tables.
    fn data(&mut self) {
        let Buffers { asm, pool, entries, .. } = self.b;
        if let Some(align) = pool.keys().map(|key| key.0).max().or((!entries.is_empty()).then_some(4)) {
            asm.align(align, align - 1);
        }
        for size in [16, 8, 4] {
            for (&(_, bits), &label) in pool.iter().filter(|entry| entry.0.0 == size) {
                asm.bind(label);
                asm.data(&bits.to_le_bytes()[..usize::from(size)]);
            }
        }
        if !pool.is_empty() {
            *pool = IndexMap::default();
        }
        for table in entries.chunk_by(|a, b| a.0 == b.0) {
            asm.bind(table[0].0);
            table.iter().for_each(|&(start, target)| asm.distance(start, target));
        }
        entries.clear();
    }
}

fn trap_site(inst: &InstData, offset: u32) -> Site {
    Site { offset, position: SourcePos(inst.origin), trap: Some(TrapCode(inst.trap)) }
}
