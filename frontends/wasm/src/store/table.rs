//! A table of references.

use std::rc::Rc;

use super::mapping::Mapping;
use crate::error::Error;
use crate::layout::{Element, TableView};
use crate::types::{Limits, TableType, ValType};

/// The most elements in a table, as in the web's engines.
const MAX_ELEMENTS: u32 = 10_000_000;

pub(super) struct TableData {
    /// The minimum is the current size.
    pub ty: TableType,
    /// Only `grow` changes the length, as views point at the elements.
    elements: Vec<Element>,
    /// The context and field of each view of this table.
    views: Vec<(Rc<Mapping>, i32)>,
}

impl TableData {
    /// A table of nulls.
    pub fn new(ty: TableType) -> Result<Self, Error> {
        if !matches!(ty.element, ValType::FuncRef | ValType::ExternRef) {
            return Err(Error::Usage(format!("a table holds references, not values of type {}", ty.element)));
        }
        ty.limits.check()?;
        let size = ty.limits.min;
        let empty = TableType { limits: Limits { min: 0, ..ty.limits }, ..ty };
        let mut table = Self { ty: empty, elements: Vec::new(), views: Vec::new() };
        table
            .grow(size, Element::default())
            .ok_or_else(|| Error::Resources(format!("a table of {size} elements")))?;
        Ok(table)
    }

    /// Adds `delta` copies of `element`, and gives the old size.
    pub fn grow(&mut self, delta: u32, element: Element) -> Option<u32> {
        let size = self.ty.limits.grown(delta, MAX_ELEMENTS)?;
        self.elements.try_reserve(delta as usize).ok()?;
        self.elements.resize(size as usize, element);
        self.views.iter().for_each(|(context, field)| context.set(*field, self.view()));
        Some(std::mem::replace(&mut self.ty.limits.min, size))
    }

    /// Keeps `field` of `context` a view of this table from now on.
    pub fn show_in(&mut self, context: &Rc<Mapping>, field: i32) {
        context.set(field, self.view());
        self.views.push((context.clone(), field));
    }

    pub fn elements(&self) -> &[Element] {
        &self.elements
    }

    pub fn elements_mut(&mut self) -> &mut [Element] {
        &mut self.elements
    }

    fn view(&self) -> TableView {
        TableView { elements: self.elements.as_ptr(), size: self.elements.len() as u32 }
    }
}
