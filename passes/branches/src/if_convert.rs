//! Replaces a branch around a few cheap instructions with selects.
//!
//! A select cannot be mispredicted, but both sides are always computed and its result waits for the
//! condition. So only short sides qualify, and a branch with a hint stays.

use davit_ir_core::*;
use davit_ir_ssa::Body;
use davit_pass_support::{operand_from, pass};

/// The most instructions on both sides together.
const MOST_SPECULATED: usize = 4;
/// The most selects for one branch.
const MOST_SELECTS: usize = 2;
/// The most predecessors and phis of the block where the sides meet.
const MOST_AT_JOIN: usize = 16;

/// The pass `if-convert`.
#[derive(Default)]
pub struct IfConvert {
    incoming: Vec<(Block, Value)>,
}

pass!(IfConvert, "if-convert");

/// Two ways from a branch to one block.
struct Fork {
    /// For each way, the block from which it enters `join`: the branch's own, or a side block.
    ways: [Block; 2],
    join: Block,
}

impl IfConvert {
    /// Runs the pass on `body`, and commits its edits.
    pub fn run(&mut self, body: &mut Body) {
        for rank in 0..body.flow().order().len() {
            let head = body.flow().order()[rank];
            if let Some(fork) = fork(body, head).filter(|fork| pays(body.func(), head, fork)) {
                self.convert(body, head, &fork);
            }
        }
        body.commit();
    }

    fn convert(&mut self, body: &mut Body, head: Block, &Fork { ways, join }: &Fork) {
        let branch = body.func().terminator(head);
        for side in ways.into_iter().filter(|&way| way != head) {
            let range = body.func().blocks[side].range();
            (range.start..range.end - 1).for_each(|index| body.move_before(branch, body.func().order[index]));
        }
        for index in 0..body.func().phis(join).len() {
            let (func, phi) = (body.func(), body.func().insts(join)[index]);
            let [yes, no] = ways.map(|way| operand_from(func, phi, way));
            let select = Node::ternary(Opcode::Select, func.ty(phi), [func[branch].args[0], yes, no]);
            self.incoming.clear();
            self.incoming.extend(func.incoming(&func[phi]).filter(|entry| !ways.contains(&entry.0)));
            self.incoming.push((head, if yes == no { yes } else { body.insert_before(branch, select) }));
            body.set_incoming(phi, &self.incoming);
        }
        body.set(branch, Node::jump(join));
    }
}

fn fork(body: &Body, head: Block) -> Option<Fork> {
    let (func, flow) = (body.func(), body.flow());
    let branch = &func[func.terminator(head)];
    if branch.op != Opcode::Branch || branch.hint() != Hint::None {
        return None;
    }
    let [a, b] = [0, 1].map(|index| branch.target(index));
    let beyond = |side: Block| {
        let last = &func[func.terminator(side)];
        (last.op == Opcode::Jump && flow.preds(side).len() == 1).then(|| last.target(0))
    };
    let fork = match (beyond(a), beyond(b)) {
        (Some(join), _) if join == b => Fork { ways: [a, head], join },
        (_, Some(join)) if join == a => Fork { ways: [head, b], join },
        (Some(join), Some(other)) if join == other => Fork { ways: [a, b], join },
        _ => return None,
    };
    (flow.preds(fork.join).len() <= MOST_AT_JOIN).then_some(fork)
}

fn pays(func: &Function, head: Block, fork: &Fork) -> bool {
    use Opcode::*;
    let sides = fork.ways.iter().filter(|&&way| way != head).map(|&side| func.insts(side));
    let mut speculated = sides.flat_map(|insts| &insts[..insts.len() - 1]);
    let is_cheap = |&inst: &Value| {
        let op = func[inst].op;
        matches!(
            op.shape(),
            Shape::Shift | Shape::Unary(Class::Int) | Shape::Convert(Class::Int, Class::Int, _)
        ) || matches!(op, Add | Sub | And | Or | Xor | Icmp | Box | Unbox)
    };
    if !speculated.by_ref().take(MOST_SPECULATED).all(is_cheap) || speculated.next().is_some() {
        return false;
    }
    let phis = func.phis(fork.join);
    let differs =
        |&&phi: &&Value| operand_from(func, phi, fork.ways[0]) != operand_from(func, phi, fork.ways[1]);
    // The processor has no conditional move for floats or vectors.
    let cost = |&phi: &Value| if func.ty(phi).is_float_or_vector() { MOST_SELECTS + 1 } else { 1 };
    phis.len() <= MOST_AT_JOIN && phis.iter().filter(differs).map(cost).sum::<usize>() <= MOST_SELECTS
}
