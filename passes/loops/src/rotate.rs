//! Turns a loop that tests at the top into one that tests at the bottom, behind a copy of that test.
//!
//! An iteration then takes one jump less, and the body is certain to run once the loop is entered, which
//! lets its loads and guards be hoisted.

use davit_ir_core::*;
use davit_ir_ssa::Body;
use davit_pass_support::{Duplicator, entry_of, pass};

/// The most instructions, besides phis and snapshots, in a header that is copied.
const MOST_COPIED: usize = 12;

/// The pass `rotate`.
#[derive(Default)]
pub struct Rotate {
    duplicator: Duplicator,
    /// Each rotated header, with the last rank of its loop.
    moved: Vec<(usize, Block)>,
}

pass!(Rotate, "rotate");

impl Rotate {
    /// Runs the pass on `body`, and commits its edits.
    pub fn run(&mut self, body: &mut Body) {
        let flow = body.flow();
        if !flow.has_loops() {
            return;
        }
        self.moved.clear();
        for &header in flow.order() {
            if flow.loop_header(header) == Some(header)
                && tests_at_the_top(body, header)
                && let Some(entry) = entry_of(flow, header)
                && self.duplicator.can_copy(body, header)
            {
                self.duplicator.request(entry, header, None);
                self.moved.push((flow.loop_ranks(header).end - 1, header));
            }
        }
        self.duplicator.finish(body);
        if !self.moved.is_empty() {
            self.move_headers_last(body);
            body.commit();
        }
    }

    fn move_headers_last(&mut self, body: &mut Body) {
        let mut layout = std::mem::take(&mut body.func_mut().layout);
        layout.clear();
        // Loops nest, so the headers that await their loop's end form a stack, at the front of `moved`.
        let (mut waiting, mut next) = (0, 0);
        for (rank, &block) in body.flow().order().iter().enumerate() {
            if self.moved.get(next).is_some_and(|entry| entry.1 == block) {
                self.moved[waiting] = self.moved[next];
                (waiting, next) = (waiting + 1, next + 1);
            } else {
                layout.push(block);
            }
            while waiting > 0 && self.moved[waiting - 1].0 == rank {
                waiting -= 1;
                layout.push(self.moved[waiting].1);
            }
        }
        body.func_mut().layout = layout;
    }
}

/// Whether `header` is short and may leave its loop, and no iteration ends with a test that may.
fn tests_at_the_top(body: &Body, header: Block) -> bool {
    let (func, flow, ranks) = (body.func(), body.flow(), body.flow().loop_ranks(header));
    let last = |block| &func[func.terminator(block)];
    let is_inside = |block| ranks.contains(&flow.rank(block));
    let leaves =
        |block| last(block).op == Opcode::Branch && func.edges(last(block)).any(|edge| !is_inside(edge.0));
    let ends_with_test = |&latch: &Block| match *flow.preds(latch) {
        [pred] if func.insts(latch).len() == 1 && last(latch).op == Opcode::Jump => leaves(pred),
        _ => leaves(latch),
    };
    let is_code = |&&inst: &&Value| func[inst].op != Opcode::Phi && !func[inst].op.has(Effects::DESCRIBES);
    leaves(header)
        && func.edges(last(header)).any(|edge| is_inside(edge.0) && flow.preds(edge.0).len() == 1)
        && !flow.preds(header).iter().filter(|&&pred| is_inside(pred)).any(ends_with_test)
        && func.insts(header).iter().filter(is_code).count() <= MOST_COPIED
}
