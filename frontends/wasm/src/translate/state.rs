//! Operands, locals, globals, references and tables.

use std::mem::offset_of;

use davit_jit_runtime::Type::{I32, I64, Ptr};
use davit_jit_runtime::{IntCond, MemFlags, Type, Value};
use wasmparser::{HeapType, ValType};

use super::Translator;
use crate::error::TrapKind;
use crate::helpers::Helper;
use crate::layout::{Element, GlobalPlace, Region, TableView};

impl Translator<'_> {
    #[inline]
    pub(super) fn visit_drop(&mut self) {
        self.pop();
    }

    pub(super) fn visit_select(&mut self) {
        self.apply(|b, [yes, no, condition]| b.select(condition, yes, no));
    }

    pub(super) fn visit_typed_select(&mut self, _ty: ValType) {
        self.visit_select();
    }

    pub(super) fn visit_typed_select_multi(&mut self, _types: Vec<ValType>) {
        unreachable!("a valid `select` has one result");
    }

    #[inline]
    pub(super) fn visit_local_get(&mut self, local: u32) {
        let value = self.b.get(self.work.locals[local as usize]);
        self.push(value);
    }

    #[inline]
    pub(super) fn visit_local_set(&mut self, local: u32) {
        let value = self.pop();
        self.b.set(self.work.locals[local as usize], value);
    }

    #[inline]
    pub(super) fn visit_local_tee(&mut self, local: u32) {
        let value = self.pop();
        self.b.set(self.work.locals[local as usize], value);
        self.push(value);
    }

    pub(super) fn visit_global_get(&mut self, global: u32) {
        let ty = self.module.info.globals[global as usize].ty.content.ir();
        let value = match self.module.info.layout.globals[global as usize] {
            GlobalPlace::Constant(bits) if ty == Type::V128 => self.b.vconst(bits),
            GlobalPlace::Constant(bits) => self.b.constant(ty, bits as u64),
            GlobalPlace::Fixed(field) => self.field(ty, Region::Fixed, field),
            GlobalPlace::Mutable(field) => self.field(ty, Region::Globals, field),
            GlobalPlace::Indirect(field) => {
                let address = self.field(Ptr, Region::Fixed, field);
                self.b.load_with(ty, Region::Globals.access(ty).with(MemFlags::MOVABLE), address, 0)
            }
        };
        self.push(value);
    }

    pub(super) fn visit_global_set(&mut self, global: u32) {
        let value = self.pop();
        let (address, offset) = match self.module.info.layout.globals[global as usize] {
            GlobalPlace::Mutable(field) => (self.context, field),
            GlobalPlace::Indirect(field) => (self.field(Ptr, Region::Fixed, field), 0),
            GlobalPlace::Constant(_) | GlobalPlace::Fixed(_) => unreachable!("valid code sets no constant"),
        };
        self.b.store_with(Region::Globals.access(self.b.type_of(value)), address, offset, value);
    }

    pub(super) fn visit_ref_null(&mut self, _ty: HeapType) {
        self.constant(I64, 0);
    }

    pub(super) fn visit_ref_func(&mut self, function: u32) {
        self.call_helper(Helper::RefFunc, &[function]);
    }

    pub(super) fn visit_table_size(&mut self, table: u32) {
        let size = self.table_size(table);
        self.push(size);
    }

    pub(super) fn visit_table_get(&mut self, table: u32) {
        let element = self.pop_element(table, TrapKind::TableOutOfBounds);
        let reference = self.element_field(I64, element, offset_of!(Element, reference));
        self.push(reference);
    }

    pub(super) fn visit_table_set(&mut self, table: u32) {
        self.constant(I32, 1);
        self.visit_table_fill(table);
    }

    pub(super) fn visit_table_fill(&mut self, table: u32) {
        self.call_helper(Helper::TableFill, &[table]);
    }

    pub(super) fn visit_table_grow(&mut self, table: u32) {
        self.call_helper(Helper::TableGrow, &[table]);
    }

    pub(super) fn visit_table_copy(&mut self, to: u32, from: u32) {
        self.call_helper(Helper::TableCopy, &[to, from]);
    }

    pub(super) fn visit_table_init(&mut self, segment: u32, table: u32) {
        self.call_helper(Helper::TableInit, &[table, segment]);
    }

    pub(super) fn visit_elem_drop(&mut self, segment: u32) {
        self.call_helper(Helper::ElemDrop, &[segment]);
    }

    /// Loads a field of the context.
    pub(super) fn field(&mut self, ty: Type, region: Region, offset: i32) -> Value {
        self.b.load_with(ty, region.access(ty).with(MemFlags::MOVABLE), self.context, offset)
    }

    /// Pops an index, and gives the address of that element of `table`. An index past the end traps with
    /// `beyond`, and while that check is mispredicted it acts as zero.
    pub(super) fn pop_element(&mut self, table: u32, beyond: TrapKind) -> Value {
        let (index, size) = (self.pop(), self.table_size(table));
        let outside = self.b.icmp(IntCond::Uge, index, size);
        self.b.trap_if(outside, beyond.code());
        let (zero, stride) = (self.b.constant(I32, 0), self.b.constant(I32, size_of::<Element>() as u64));
        let index = self.b.select_guard(outside, zero, index);
        let bytes = self.b.mul(index, stride);
        let region = if self.fixed_size(table).is_some() { Region::Fixed } else { Region::Sizes };
        let elements = self.table_field(Ptr, region, table, offset_of!(TableView, elements));
        self.b.ptr_add(elements, bytes)
    }

    /// Loads a field of the table element at `element`.
    pub(super) fn element_field(&mut self, ty: Type, element: Value, offset: usize) -> Value {
        self.b.load_with(ty, Region::Tables.access(ty), element, offset as i32)
    }

    fn table_size(&mut self, table: u32) -> Value {
        match self.fixed_size(table) {
            Some(size) => self.b.constant(I32, size.into()),
            None => self.table_field(I32, Region::Sizes, table, offset_of!(TableView, size)),
        }
    }

    /// The size of a table that cannot grow.
    fn fixed_size(&self, table: u32) -> Option<u32> {
        let limits = self.module.info.tables[table as usize].limits;
        limits.max.filter(|&max| max == limits.min)
    }

    fn table_field(&mut self, ty: Type, region: Region, table: u32, offset: usize) -> Value {
        self.field(ty, region, self.module.info.layout.table(table) + offset as i32)
    }
}
