//! Makes the modules: a library, and a main module that imports from it and from the host.

use super::{Choices, HOST_FUNCTIONS, REFUEL};
use anyhow::{Context, Result};
use wasmi::{ExternType, ValType};

/// How many calls and trips round a loop one call may make in each module.
const FUEL: u32 = 500;

/// Each conversion whose NaNs `wasm-smith` leaves as they come, the type and the shape of its result, a
/// canonical NaN, and how to choose between the two.
const CONVERSIONS: [[&str; 5]; 4] = [
    ["f32.demote_f64", "f32", "f32", "f32.const nan", "select"],
    ["f64.promote_f32", "f64", "f64", "f64.const nan", "select"],
    ["f32x4.demote_f64x2_zero", "v128", "f32x4", "v128.const f32x4 nan nan nan nan", "v128.bitselect"],
    ["f64x2.promote_low_f32x4", "v128", "f64x2", "v128.const f64x2 nan nan", "v128.bitselect"],
];

/// A module that may import what the host and the `library` export, and its number of functions.
pub(super) fn module(c: &Choices, library: Option<&[u8]>) -> (Vec<u8>, usize) {
    let functions = c.pick(&[1, 2, 6]);
    let config = wasm_smith::Config {
        canonicalize_nans: true,
        disallow_traps: !c.one_in(3),
        export_everything: true,
        allow_start_export: c.one_in(8),
        available_imports: library.map(|library| offers(library).expect("the library is valid")),
        max_imports: if library.is_some() { 100 } else { 0 },
        min_types: 1,
        max_types: 8,
        min_funcs: functions,
        max_funcs: functions,
        max_instructions: c.pick(&[30, 200, 1000]),
        min_globals: c.below(4),
        max_globals: 8,
        min_memories: u32::from(!c.one_in(8)),
        max_memory32_bytes: 4 << 16,
        memory_max_size_required: true,
        max_data_segments: 3,
        max_tables: 3,
        max_table_elements: 40,
        table_max_size_required: true,
        max_element_segments: 3,
        max_elements: 20,
        // Vector operators are so many that they crowd out the others.
        simd_enabled: c.one_in(2),
        // `wasmi` has no threads, and Davit none of the rest.
        threads_enabled: false,
        compact_imports_enabled: false,
        exceptions_enabled: false,
        extended_const_enabled: false,
        gc_enabled: false,
        memory64_enabled: false,
        relaxed_simd_enabled: false,
        ..Default::default()
    };
    let words = c.parts(c.pick(&[50, 200, 800]));
    let bytes: Vec<_> = words.iter().flat_map(|c| c.bits().to_le_bytes()).collect();
    match wasm_smith::Module::new(config, &mut arbitrary::Unstructured::new(&bytes)) {
        Ok(mut module) => {
            let fuel = module.ensure_termination(FUEL).expect("every function is valid");
            (amend(&module.to_bytes(), fuel).expect("a valid module prints and parses"), functions)
        }
        // There are too few bytes for the minimums above.
        Err(_) => (b"\0asm\x01\0\0\0".to_vec(), 0),
    }
}

/// Adds [`REFUEL`] for the global `fuel`, and canonicalizes the NaNs of the [`CONVERSIONS`].
fn amend(module: &[u8], fuel: u32) -> Result<Vec<u8>> {
    let text = wasmprinter::print_bytes(module)?;
    let mut text = text.trim_end().strip_suffix(')').context("the module has no end")?.to_owned();
    text += &format!("(func (export {REFUEL:?}) i32.const {FUEL} global.set {fuel})");
    for [conversion, ty, shape, nan, select] in CONVERSIONS {
        let get = format!("global.get ${shape}");
        let canonical =
            format!("{conversion} global.set ${shape} {get} {nan} {get} {get} {shape}.eq {select}");
        text = text.replace(conversion, &canonical);
        text += &format!("(global ${shape} (mut {ty}) {nan})");
    }
    Ok(wat::parse_str(text + ")")?)
}

/// A module that imports all that the host and the `library` export, for `wasm-smith` to choose from.
fn offers(library: &[u8]) -> Result<Vec<u8>> {
    let name = |ty: &ValType| format!("{ty:?} ").to_lowercase();
    let func = |params: &[ValType], results: &[ValType]| {
        let [params, results] = [params, results].map(|types| types.iter().map(name).collect::<String>());
        format!("func (param {params}) (result {results})")
    };
    let max = |max: Option<u64>| max.map_or(String::new(), |max| max.to_string());
    let mut text = String::from("(module");
    for (name, params) in HOST_FUNCTIONS {
        let results: Vec<_> = params.iter().rev().copied().collect();
        text += &format!(r#"(import "host" "{name}" ({}))"#, func(params, &results));
    }
    let library = wasmi::Module::new(&super::reference::engine(), library)?;
    for export in library.exports().filter(|export| export.name() != REFUEL) {
        let ty = match export.ty() {
            ExternType::Func(ty) => func(ty.params(), ty.results()),
            ExternType::Global(ty) if ty.mutability().is_mut() => {
                format!("global (mut {})", name(&ty.content()))
            }
            ExternType::Global(ty) => format!("global {}", name(&ty.content())),
            ExternType::Memory(ty) => format!("memory {} {}", ty.minimum(), max(ty.maximum())),
            ExternType::Table(ty) => {
                format!("table {} {} {}", ty.minimum(), max(ty.maximum()), name(&ty.element().into()))
            }
        };
        let escaped: String = export.name().bytes().map(|byte| format!("\\{byte:02x}")).collect();
        text += &format!(r#"(import "library" "{escaped}" ({ty}))"#);
    }
    Ok(wat::parse_str(text + ")")?)
}
