//! Numbers for function types, which indirect calls compare.
//!
//! Equal types have one number in all of an engine's modules, and no type has zero. A type keeps its number
//! only while some [`Lease`] has it, so an engine does not grow with the modules that it has dropped or refused.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::types::FuncType;

/// One engine's numbering. Clones are the same.
#[derive(Clone, Default)]
pub(crate) struct Signatures(Arc<Mutex<Table>>);

/// Each number from 1 to the total length of these two is in exactly one of them.
#[derive(Default)]
struct Table {
    leased: HashMap<FuncType, Leased>,
    free: Vec<u32>,
}

struct Leased {
    number: u32,
    uses: usize,
}

/// Keeps the numbers of some types. It must outlive all code and all table elements that have them.
pub(crate) struct Lease {
    signatures: Signatures,
    types: Vec<FuncType>,
}

impl Signatures {
    /// The number of each of the `types`, and the lease on them.
    pub fn lease(&self, types: &[FuncType]) -> (Vec<u32>, Lease) {
        let Table { leased, free } = &mut *self.table();
        let number = |ty: &FuncType| {
            let next = u32::try_from(leased.len() + 1).expect("so many types do not fit in memory");
            let new = || Leased { number: free.pop().unwrap_or(next), uses: 0 };
            let entry = leased.entry(ty.clone()).or_insert_with(new);
            entry.uses += 1;
            entry.number
        };
        (types.iter().map(number).collect(), Lease { signatures: self.clone(), types: types.to_vec() })
    }

    /// No panic can leave the table inconsistent, so poisoning is ignored.
    fn table(&self) -> MutexGuard<'_, Table> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let Table { leased, free } = &mut *self.signatures.table();
        for ty in self.types.drain(..) {
            let Entry::Occupied(mut entry) = leased.entry(ty) else {
                unreachable!("this lease has the type")
            };
            entry.get_mut().uses -= 1;
            if entry.get().uses == 0 {
                free.push(entry.remove().number);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::{Engine, Error, Imports, Module, Store, TrapKind};

    #[test]
    fn a_type_has_its_number_for_as_long_as_anything_uses_it() {
        let engine = Engine::new(Default::default()).unwrap();
        let compile = |fields: &str| Module::new(&engine, &wat::parse_str(fields).unwrap());
        let leased = || engine.signatures().table().leased.len();

        assert!(compile("(type (func (param f32))) (func (result i32))").is_err());
        assert!(compile("(type (func (param f64))) (type (func (param f64)))").is_ok());
        assert_eq!(leased(), 0);

        // The library's module is dropped at once, and its function must not pass for one of a newer type.
        let (mut store, mut imports) = (Store::new(&engine), Imports::default());
        let library = r#"(table (export "table") funcref (elem $f)) (func $f (param i64))"#;
        let library = store.instantiate(&compile(library).unwrap(), &imports).unwrap();
        imports.define_instance("lib", &store, library);
        let user = r#"(import "lib" "table" (table 1 funcref))
            (func (export "wrong") (call_indirect (i32.const 0)))
            (func (export "right") (call_indirect (param i64) (i64.const 0) (i32.const 0)))"#;
        let user = store.instantiate(&compile(user).unwrap(), &imports).unwrap();
        store.invoke(user, "right", &[]).unwrap();
        let wrong = store.invoke(user, "wrong", &[]);
        assert!(matches!(wrong, Err(Error::Trap(trap)) if trap.kind == TrapKind::SignatureMismatch));
        assert_eq!(leased(), 2);
        drop(store);
        assert_eq!(leased(), 0);
    }
}
