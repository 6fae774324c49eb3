//! The verified functions, by address.

use davit_ir_core::*;
use davit_ir_ssa::{Cfg, Flow};
use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

/// The address that `func_addr` gives for `id` in the interpreter. No memory has such an address.
pub fn function_address(id: FuncId) -> u64 {
    0x0fac_0000_0000_0000 + 16 * u64::from(id.as_u32())
}

pub(crate) struct Program<'a> {
    code: HashMap<u64, Code<'a>>,
    /// The cell of each declared reference, once.
    pub cells: Vec<&'a RootCell>,
}

pub(crate) struct Code<'a> {
    pub func: &'a Function,
    /// For each edge: the phis of its target, each with its operand for that edge.
    pub copies: HashMap<(Block, Block), Vec<(Value, Value)>>,
    /// What is live across each safepoint, once a collector has asked.
    live: OnceCell<Vec<(Value, Vec<Value>)>>,
    /// By node, once a load has asked.
    needed: OnceCell<Vec<bool>>,
}

impl Code<'_> {
    /// Whether any effect or result depends on `inst`.
    pub fn needs(&self, inst: Value) -> bool {
        let flow = || Flow::new(Cfg(self.func), self.func.layout[0]);
        self.needed.get_or_init(|| davit_ir_ssa::needed(self.func, &flow()))[inst.index()]
    }

    /// The values that are live across `inst`; none if it is no safepoint.
    pub fn live_across(&self, inst: Value) -> &[Value] {
        let live = self.live.get_or_init(|| {
            let flow = Flow::new(Cfg(self.func), self.func.layout[0]);
            davit_ir_ssa::live_across(self.func, &flow, Node::is_safepoint)
        });
        live.binary_search_by_key(&inst, |entry| entry.0).map_or(&[], |index| &live[index].1)
    }
}

impl<'a> Program<'a> {
    pub fn new(functions: impl IntoIterator<Item = &'a Function>) -> Result<Self, IrError> {
        let (mut code, mut cells) = (HashMap::new(), Vec::new());
        let (mut modules, mut known) = (HashSet::new(), HashSet::new());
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
            code.insert(
                function_address(func.id),
                Code { func, copies, live: OnceCell::new(), needed: OnceCell::new() },
            );
            if modules.insert(Arc::as_ptr(&func.decls)) {
                let declared = func.decls.references.values().map(|reference| &reference.cell);
                cells.extend(declared.filter(|cell| known.insert(Arc::as_ptr(cell))));
            }
        }
        Ok(Self { code, cells })
    }

    pub fn at(&self, address: u64) -> Option<&Code<'a>> {
        self.code.get(&address)
    }
}
