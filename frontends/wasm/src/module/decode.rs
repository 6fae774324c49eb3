//! Reads and validates a module's sections. Functions' bodies are only located: the workers read them.
//!
//! Each section is validated before it is read, so reading can rely on indices and types.

use wasmparser::{
    BinaryReader, ConstExpr, DataKind, ElementItems, ElementKind, ExternalKind, KnownCustom, Name,
    NameSectionReader, Operator, Parser, Payload, Result, TypeRef, ValidPayload, Validator,
    ValidatorResources, WasmFeatures,
};

use super::info::{Constant, GlobalInfo, Import, Item, Mode, ModuleInfo, Segment};
use crate::layout::Layout;
use crate::types::{FuncType, GlobalType, Limits, MemoryType, TableType, ValType};

/// What a module may use.
pub(super) const FEATURES: WasmFeatures = WasmFeatures::WASM2
    .union(WasmFeatures::TAIL_CALL)
    .union(WasmFeatures::THREADS)
    .union(WasmFeatures::WIDE_ARITHMETIC);

/// A module that is valid apart from its functions' bodies.
#[derive(Default)]
pub(super) struct Decoded<'a> {
    pub info: ModuleInfo,
    pub bodies: Vec<BinaryReader<'a>>,
    /// What the bodies are validated against, if there are any.
    pub resources: Option<ValidatorResources>,
    /// The name of each body's function: from the name section, or else one that it is exported by.
    pub names: Vec<Option<&'a str>>,
}

pub(super) fn decode(bytes: &[u8]) -> Result<Decoded<'_>> {
    let (mut parser, mut validator) = (Parser::new(0), Validator::new_with_features(FEATURES));
    parser.set_features(FEATURES);
    let (mut decoded, mut names) = (Decoded::default(), None);
    for payload in parser.parse_all(bytes) {
        let payload = payload?;
        match (validator.payload(&payload)?, payload) {
            (ValidPayload::Func(function, body), _) => {
                decoded.resources.get_or_insert(function.resources);
                decoded.bodies.push(body.get_binary_reader());
            }
            (_, Payload::CustomSection(section)) => {
                if let KnownCustom::Name(section) = section.as_known() {
                    names = Some(section);
                }
            }
            (_, payload) => decoded.section(payload)?,
        }
    }
    // A fault in a custom section does not make a module invalid: the names before it stand.
    names.and_then(|section| decoded.function_names(section).ok());
    decoded.info.tables_are_private = !decoded.info.admits_foreign_functions();
    decoded.info.layout = Layout::of(&decoded.info);
    Ok(decoded)
}

impl<'a> Decoded<'a> {
    fn section(&mut self, payload: Payload<'a>) -> Result<()> {
        let info = &mut self.info;
        match payload {
            Payload::TypeSection(section) => {
                let decoded = |types: &[_]| types.iter().copied().map(ValType::decoded).collect::<Vec<_>>();
                for ty in section.into_iter_err_on_gc_types() {
                    info.types.push(ty.map(|ty| FuncType::new(decoded(ty.params()), decoded(ty.results())))?);
                }
            }
            Payload::ImportSection(section) => {
                for import in section.into_imports() {
                    let wasmparser::Import { module, name, ty } = import?;
                    let item = info.declare(ty, None);
                    info.imports.push(Import {
                        module: module.into(),
                        name: name.into(),
                        ty: info.type_of(item),
                    });
                }
                info.imported_functions = info.functions.len() as u32;
            }
            Payload::FunctionSection(section) => {
                self.names.resize(section.count() as usize, None);
                for ty in section {
                    info.declare(TypeRef::Func(ty?), None);
                }
            }
            Payload::TableSection(section) => {
                for table in section {
                    info.declare(TypeRef::Table(table?.ty), None);
                }
            }
            Payload::MemorySection(section) => {
                for memory in section {
                    info.declare(TypeRef::Memory(memory?), None);
                    info.defines_memory = true;
                }
            }
            Payload::GlobalSection(section) => {
                for global in section {
                    let global = global?;
                    info.declare(TypeRef::Global(global.ty), Some(constant(&global.init_expr)?));
                }
            }
            Payload::ExportSection(section) => section.into_iter().try_for_each(|export| {
                self.export(export?);
                Result::Ok(())
            })?,
            Payload::StartSection { func, .. } => info.start = Some(func),
            Payload::ElementSection(section) => {
                section.into_iter().try_for_each(|segment| info.element_segment(segment?))?;
            }
            Payload::DataSection(section) => {
                info.data_bytes.reserve_exact((section.range().end - section.range().start) as usize);
                section.into_iter().try_for_each(|segment| info.data_segment(segment?))?;
            }
            _ => {}
        }
        Ok(())
    }

    fn export(&mut self, wasmparser::Export { name, kind, index }: wasmparser::Export<'a>) {
        let item = match kind {
            ExternalKind::Func => {
                self.name(index, name);
                Item::Func(index)
            }
            ExternalKind::Table => Item::Table(index),
            ExternalKind::Memory => Item::Memory,
            ExternalKind::Global => Item::Global(index),
            ExternalKind::Tag | ExternalKind::FuncExact => unreachable!("the validator admitted a {kind:?}"),
        };
        self.info.exports.insert(name.into(), item);
    }

    fn function_names(&mut self, section: NameSectionReader<'a>) -> Result<()> {
        for subsection in section {
            if let Name::Function(names) = subsection? {
                names
                    .into_iter()
                    .try_for_each(|entry| entry.map(|entry| self.name(entry.index, entry.name)))?;
            }
        }
        Ok(())
    }

    fn name(&mut self, function: u32, name: &'a str) {
        if let Some(slot) =
            self.info.defined(function).and_then(|id| self.names.get_mut(id.as_u32() as usize))
        {
            *slot = Some(name);
        }
    }
}

impl ModuleInfo {
    /// Adds something of the type `ty` to its index space. `init` is a defined global's first value.
    fn declare(&mut self, ty: TypeRef, init: Option<Constant>) -> Item {
        fn push<T>(space: &mut Vec<T>, entry: T) -> u32 {
            space.push(entry);
            space.len() as u32 - 1
        }
        let limits = |min: u64, max: Option<u64>| Limits { min: min as u32, max: max.map(|max| max as u32) };
        match ty {
            TypeRef::Func(index) => Item::Func(push(&mut self.functions, index)),
            TypeRef::Table(table) => {
                let element = ValType::decoded(table.element_type.into());
                let ty = TableType { element, limits: limits(table.initial, table.maximum) };
                Item::Table(push(&mut self.tables, ty))
            }
            TypeRef::Memory(memory) => {
                let limits = limits(memory.initial, memory.maximum);
                self.memory = Some(MemoryType { limits, shared: memory.shared });
                Item::Memory
            }
            TypeRef::Global(global) => {
                let ty =
                    GlobalType { content: ValType::decoded(global.content_type), mutable: global.mutable };
                Item::Global(push(&mut self.globals, GlobalInfo { ty, init }))
            }
            TypeRef::Tag(_) | TypeRef::FuncExact(_) => unreachable!("the validator admitted a {ty:?}"),
        }
    }

    fn element_segment(&mut self, segment: wasmparser::Element) -> Result<()> {
        let mode = match segment.kind {
            ElementKind::Active { table_index, offset_expr } => {
                Mode::Active(table_index.unwrap_or(0), constant(&offset_expr)?)
            }
            ElementKind::Passive => Mode::Passive,
            ElementKind::Declared => Mode::Declared,
        };
        let start = self.element_items.len();
        match segment.items {
            ElementItems::Functions(functions) => {
                for function in functions {
                    self.element_items.push(Constant::Func(function?));
                }
            }
            ElementItems::Expressions(_, expressions) => {
                for expression in expressions {
                    self.element_items.push(constant(&expression?)?);
                }
            }
        }
        self.elements.push(Segment { mode, contents: start..self.element_items.len() });
        Ok(())
    }

    fn data_segment(&mut self, segment: wasmparser::Data) -> Result<()> {
        let mode = match segment.kind {
            DataKind::Active { memory_index, offset_expr } => {
                Mode::Active(memory_index, constant(&offset_expr)?)
            }
            DataKind::Passive => Mode::Passive,
        };
        let start = self.data_bytes.len();
        self.data_bytes.extend_from_slice(segment.data);
        self.data.push(Segment { mode, contents: start..self.data_bytes.len() });
        Ok(())
    }
}

/// A valid constant expression, which is one operator.
fn constant(expression: &ConstExpr) -> Result<Constant> {
    Ok(match expression.get_operators_reader().read()? {
        Operator::I32Const { value } => Constant::Bits((value as u32).into()),
        Operator::I64Const { value } => Constant::Bits(value as u64),
        Operator::F32Const { value } => Constant::Bits(value.bits().into()),
        Operator::F64Const { value } => Constant::Bits(value.bits()),
        Operator::V128Const { value } => Constant::Vector(*value.bytes()),
        Operator::RefNull { .. } => Constant::Bits(0),
        Operator::RefFunc { function_index } => Constant::Func(function_index),
        Operator::GlobalGet { global_index } => Constant::Global(global_index),
        _ => unreachable!("the validator admitted an operator that is not constant"),
    })
}
