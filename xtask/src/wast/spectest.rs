//! The module `spectest`, which conformance scripts import from.

use anyhow::Result;
use davit_wasm::ValType::{self, F32, F64, FuncRef, I32, I64};
use davit_wasm::{FuncType, Imports, Limits, SharedMemory, Store, TableType, Val};

const MODULE: &str = "spectest";

/// No assertion looks at what these print, so they are silent.
const PRINTERS: [(&str, &[ValType]); 7] = [
    ("print", &[]),
    ("print_i32", &[I32]),
    ("print_i64", &[I64]),
    ("print_f32", &[F32]),
    ("print_f64", &[F64]),
    ("print_i32_f32", &[I32, F32]),
    ("print_f64_f64", &[F64, F64]),
];

const GLOBALS: [(&str, Val); 4] = [
    ("global_i32", Val::I32(666)),
    ("global_i64", Val::I64(666)),
    ("global_f32", Val::F32(666.6)),
    ("global_f64", Val::F64(666.6)),
];

/// Makes the module's exports in `store`.
pub fn imports(store: &mut Store) -> Result<Imports> {
    let mut imports = Imports::default();
    for (name, params) in PRINTERS {
        imports.define(
            MODULE,
            name,
            store.new_func(FuncType::new(params.iter().copied(), []), |_, _, _| Ok(()))?,
        );
    }
    for (name, value) in GLOBALS {
        imports.define(MODULE, name, store.new_global(value, false));
    }
    let table = TableType { element: FuncRef, limits: Limits { min: 10, max: Some(20) } };
    imports.define(MODULE, "table", store.new_table(table)?);
    imports.define(MODULE, "memory", store.new_memory(Limits { min: 1, max: Some(2) })?);
    imports.define(MODULE, "shared_memory", store.add_shared_memory(&SharedMemory::new(1, 2)?));
    Ok(imports)
}
