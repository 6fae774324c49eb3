//! Calls and tail calls: direct, to imports, through tables, and to the runtime's helpers.
//!
//! An indirect call compares the element's signature number with a constant. A null element has the
//! number zero, which no type has, so one comparison refuses both null and a function of another type.
//! A cold block tells the two apart.

use std::mem::offset_of;

use davit_jit_runtime::Type::{I32, Ptr};
use davit_jit_runtime::ssa::Results;
use davit_jit_runtime::{Block, Builder, Hint, IntCond, SourcePos, Value};

use super::Translator;
use crate::error::TrapKind;
use crate::helpers::Helper;
use crate::layout::{self, Element, Region};

/// The block that a failed signature check goes to. It is filled after the function's last operator, so
/// that the builder's run through the call is not broken.
pub(super) struct BadCall {
    block: Block,
    element: Value,
    position: SourcePos,
}

impl Translator<'_> {
    pub(super) fn visit_call(&mut self, function: u32) {
        let type_index = self.module.info.functions[function as usize];
        if let Some(callee) = self.module.info.defined(function) {
            let count = self.module.info.types[type_index as usize].params().len();
            return self.call(&[self.context], count, |b, args| b.call(callee, args));
        }
        let (code, context) = self.imported_callee(function);
        self.call_pointer(type_index, code, context);
    }

    pub(super) fn visit_call_indirect(&mut self, type_index: u32, table: u32) {
        let (code, context) = self.pop_callee(type_index, table);
        self.call_pointer(type_index, code, context);
    }

    #[inline(never)]
    pub(super) fn visit_return_call(&mut self, function: u32) {
        let type_index = self.module.info.functions[function as usize];
        if let Some(callee) = self.module.info.defined(function) {
            return self.tail_call(type_index, self.context, |b, args| b.tail_call(callee, args));
        }
        let (code, context) = self.imported_callee(function);
        self.tail_call_pointer(type_index, code, context);
    }

    #[inline(never)]
    pub(super) fn visit_return_call_indirect(&mut self, type_index: u32, table: u32) {
        let (code, context) = self.pop_callee(type_index, table);
        self.tail_call_pointer(type_index, code, context);
    }

    /// The code and the context of an imported function.
    fn imported_callee(&mut self, function: u32) -> (Value, Value) {
        let import = self.module.info.layout.import(function);
        let code = self.field(Ptr, Region::Fixed, import + offset_of!(Element, code) as i32);
        (code, self.field(Ptr, Region::Fixed, import + offset_of!(Element, context) as i32))
    }

    /// Pops an index, and gives the code and the context of that function of `table`, after checking its type.
    fn pop_callee(&mut self, type_index: u32, table: u32) -> (Value, Value) {
        let element = self.pop_element(table, TrapKind::UndefinedElement);
        let found = self.element_field(I32, element, offset_of!(Element, signature));
        let expected = self.b.constant(I32, self.module.info.signature_numbers[type_index as usize].into());
        let (differs, block) = (self.b.icmp(IntCond::Ne, found, expected), self.b.block());
        self.b.jump_when(differs, true, block, Hint::Unlikely);
        self.work.bad_calls.push(BadCall { block, element, position: self.position });

        let context = match self.module.info.tables_are_private {
            true => self.context,
            false => self.element_field(Ptr, element, offset_of!(Element, context)),
        };
        (self.element_field(Ptr, element, offset_of!(Element, code)), context)
    }

    /// Fills the blocks of the failed signature checks.
    pub(super) fn report_bad_calls(&mut self) {
        while let Some(BadCall { block, element, position }) = self.work.bad_calls.pop() {
            self.b.switch_to(block);
            self.b.set_position(position);
            let (code, null) =
                (self.element_field(Ptr, element, offset_of!(Element, code)), self.b.null(Ptr));
            let is_null = self.b.icmp(IntCond::Eq, code, null);
            self.b.trap_if(is_null, TrapKind::UninitializedElement.code());
            self.b.trap(TrapKind::SignatureMismatch.code());
        }
    }

    /// Calls `helper` with the instance's number, the operator's `immediates` and then its operands.
    pub(super) fn call_helper(&mut self, helper: Helper, immediates: &[u32]) {
        let mut first = [self.field(I32, Region::Fixed, layout::INSTANCE); 3];
        for (arg, &immediate) in first[1..].iter_mut().zip(immediates) {
            *arg = self.b.constant(I32, immediate.into());
        }
        let (first, callee) = (&first[..=immediates.len()], self.module.helper(helper));
        let count = self.module.declarations.signature_of(callee).params.len() - first.len();
        self.call(first, count, |b, args| b.call(callee, args));
    }

    fn call_pointer(&mut self, type_index: u32, code: Value, context: Value) {
        let signature = self.module.signatures[type_index as usize];
        let count = self.module.info.types[type_index as usize].params().len();
        self.call(&[context], count, |b, args| b.call_indirect(signature, code, args));
    }

    fn tail_call_pointer(&mut self, type_index: u32, code: Value, context: Value) {
        if context != self.context {
            self.module.need_repinning();
        }
        let signature = self.module.signatures[type_index as usize];
        self.tail_call(type_index, context, |b, args| b.tail_call_indirect(signature, code, args));
    }

    fn tail_call(&mut self, type_index: u32, context: Value, call: impl FnOnce(&mut Builder, &[Value])) {
        let count = self.module.info.types[type_index as usize].params().len();
        self.call(&[context], count, |b, args| {
            call(b, args);
            Results::new()
        });
        self.reachable = false;
    }

    /// Replaces `count` operands with the results of a call whose arguments are `first` and those operands.
    #[inline]
    fn call(&mut self, first: &[Value], count: usize, call: impl FnOnce(&mut Builder, &[Value]) -> Results) {
        let stack = &mut self.work.stack;
        let height = stack.len() - count;
        for (index, &arg) in first.iter().enumerate() {
            stack.insert(height + index, arg);
        }
        let results = call(self.b, &stack[height..]);
        stack.truncate(height);
        stack.extend_from_slice(&results);
        self.separate_base = None;
    }
}
