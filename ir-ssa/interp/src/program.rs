//! The verified functions, by address.

use davit_ir_core::*;
use std::collections::HashMap;

/// The address that `func_addr` gives for `id` in the interpreter. No memory has such an address.
pub fn function_address(id: FuncId) -> u64 {
    0x0fac_0000_0000_0000 + 16 * u64::from(id.as_u32())
}

pub(crate) struct Program<'a>(HashMap<u64, Code<'a>>);

pub(crate) struct Code<'a> {
    pub func: &'a Function,
    /// For each edge: the phis of its target, each with its operand for that edge.
    pub copies: HashMap<(Block, Block), Vec<(Value, Value)>>,
}

impl<'a> Program<'a> {
    pub fn new(functions: impl IntoIterator<Item = &'a Function>) -> Result<Self, IrError> {
        let mut program = HashMap::new();
        for func in functions {
            davit_ir_ssa::verify(func)?;
            let mut copies = HashMap::<_, Vec<_>>::new();
            for &block in &func.layout {
                for &phi in func.phis(block) {
                    for (pred, value) in func.incoming(&func[phi]) {
                        copies.entry((pred, block)).or_default().push((phi, value));
                    }
                }
            }
            program.insert(function_address(func.id), Code { func, copies });
        }
        Ok(Self(program))
    }

    pub fn at(&self, address: u64) -> Option<&Code<'a>> {
        self.0.get(&address)
    }
}
