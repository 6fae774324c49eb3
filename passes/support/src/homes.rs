//! The block in which each value is defined.

use davit_ir_core::*;
use davit_ir_ssa::refill;

/// The block of each instruction.
#[derive(Default)]
pub struct Homes(Vec<u32>);

const NOWHERE: u32 = u32::MAX;

impl Homes {
    /// Notes where the instructions of `func` are.
    pub fn compute(&mut self, func: &Function) {
        refill(&mut self.0, func.nodes.len(), NOWHERE);
        for &block in &func.layout {
            func.insts(block).iter().for_each(|inst| self.0[inst.index()] = block.as_u32());
        }
    }

    /// The block that computes `value`; `None` if it is available everywhere, or is newer than this table.
    #[inline]
    pub fn of(&self, func: &Function, value: Value) -> Option<Block> {
        let mut home = *self.0.get(value.index())?;
        if home == NOWHERE && func[value].op == Opcode::Proj {
            home = self.0[func[value].args[0].index()];
        }
        (home != NOWHERE).then(|| Block::from_u32(home))
    }

    /// Notes that `inst` has moved to `block`.
    pub fn set(&mut self, inst: Value, block: Block) {
        self.0[inst.index()] = block.as_u32();
    }
}
