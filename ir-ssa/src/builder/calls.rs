//! The builder's calls.

use super::{Builder, MISSING};
use davit_ir_core::*;
use smallvec::SmallVec;

/// The results of a call.
pub type Results = SmallVec<[Value; 4]>;

impl Builder {
    /// Calls a declared function, which may do anything.
    pub fn call(&mut self, callee: FuncId, args: &[Value]) -> Results {
        self.call_with(CallEffects::default(), callee, args)
    }

    /// Like [`Builder::call`], with promises about the callee.
    #[inline]
    pub fn call_with(&mut self, effects: impl Into<CallEffects>, callee: FuncId, args: &[Value]) -> Results {
        let node = self.body.func.call_node(callee, args);
        self.perform_call(node.with_call_effects(effects.into()))
    }

    /// Calls the pointer `callee`, which must have the signature `sig`.
    pub fn call_indirect(&mut self, sig: SigId, callee: Value, args: &[Value]) -> Results {
        self.call_indirect_with(CallEffects::default(), sig, callee, args)
    }

    /// Like [`Builder::call_indirect`], with promises about the callee.
    pub fn call_indirect_with(
        &mut self,
        effects: impl Into<CallEffects>,
        sig: SigId,
        callee: Value,
        args: &[Value],
    ) -> Results {
        let node = self.body.func.call_indirect_node(sig, callee, args);
        self.perform_call(node.with_call_effects(effects.into()))
    }

    /// Calls the C function at `address`. `sig` must be in the convention [`CallConv::C`].
    pub fn call_native(&mut self, sig: SigId, address: usize, args: &[Value]) -> Results {
        if self.func().decls.get_signature(sig).is_some_and(|signature| signature.conv == CallConv::FAST) {
            self.fail("a native call needs a signature in the C convention");
        }
        let callee = self.pointer(address);
        self.call_indirect(sig, callee, args)
    }

    /// Calls the pointer at the offset `entry` of the table whose address is at the offset `table` of
    /// the object `args[0]`.
    pub fn call_method(&mut self, sig: SigId, table: i32, entry: i32, args: &[Value]) -> Results {
        self.call_method_with(CallEffects::default(), sig, table, entry, args)
    }

    /// Like [`Builder::call_method`], with promises about the callee.
    pub fn call_method_with(
        &mut self,
        effects: impl Into<CallEffects>,
        sig: SigId,
        table: i32,
        entry: i32,
        args: &[Value],
    ) -> Results {
        let node = self.body.func.call_method_node(sig, (table, entry), args);
        self.perform_call(node.with_call_effects(effects.into()))
    }

    /// Calls a declared function without results, out of line, if the integer `cond` is not zero.
    pub fn call_if(&mut self, cond: Value, callee: FuncId, args: &[Value]) {
        self.call_if_with(CallEffects::default(), cond, callee, args);
    }

    /// Like [`Builder::call_if`], with promises about the callee.
    pub fn call_if_with(
        &mut self,
        effects: impl Into<CallEffects>,
        cond: Value,
        callee: FuncId,
        args: &[Value],
    ) {
        let node = self.body.func.call_if_node(cond, callee, args).with_call_effects(effects.into());
        if self.admits(&node) && self.func().constant(cond) == Some(0) {
            self.during = None;
        } else {
            self.perform_call(node);
        }
    }

    /// A safepoint that calls `handler` if the byte at `flag + offset`, which another thread may set, is
    /// not zero.
    pub fn poll(&mut self, flag: Value, offset: i32, handler: FuncId, args: &[Value]) {
        self.poll_with(CallEffects::default(), flag, offset, handler, args);
    }

    /// Like [`Builder::poll`], with promises about the handler.
    pub fn poll_with(
        &mut self,
        effects: impl Into<CallEffects>,
        flag: Value,
        offset: i32,
        handler: FuncId,
        args: &[Value],
    ) {
        let raised = self.load_with(Type::I8, Access::of(Type::I8).with(MemFlags::VOLATILE), flag, offset);
        self.call_if_with(effects, raised, handler, args);
    }

    /// Calls a declared function with `leading`, a `ptr` to an array of `vector`, and its length as an `i64`.
    pub fn call_vector(&mut self, callee: FuncId, leading: &[Value], vector: &[Value]) -> Results {
        self.with_vector(vector, |b, array, count| {
            let args: SmallVec<[_; 8]> = leading.iter().copied().chain([array, count]).collect();
            b.call(callee, &args)
        })
    }

    /// Puts `values`, which have one type, in an array on the stack. `call` gets a `ptr` to it and its length
    /// as an `i64`, and must not end the block. References in the array are roots until `call` is done.
    pub fn with_vector<R>(&mut self, values: &[Value], call: impl FnOnce(&mut Self, Value, Value) -> R) -> R {
        let ty = values.first().map_or(Type::I64, |&first| self.type_of(first));
        let size = i32::try_from(values.len() * ty.bytes() as usize).unwrap_or(i32::MAX);
        if values.iter().any(|&value| self.type_of(value) != ty) {
            self.fail("the values of a vector must have one type");
        }
        let traced = ty == Type::Ref;
        let array = match self.vectors[usize::from(traced)].take() {
            Some(array) => array,
            None if traced => self.traced_slot(0),
            None => self.stack_slot(0, 8),
        };
        let slot = self.func()[array].slot();
        let room = &mut self.body.func.slots[slot].size;
        *room = (*room).max(size as u32);

        let offsets = (0..size).step_by(ty.bytes().max(1) as usize);
        offsets.clone().zip(values).for_each(|(offset, &value)| self.store(array, offset, value));
        let count = self.iconst(Type::I64, values.len() as i64);
        let result = call(self, array, count);
        if traced {
            let null = self.null(ty);
            offsets.for_each(|offset| self.store(array, offset, null));
        }
        self.vectors[usize::from(traced)] = Some(array);
        result
    }

    pub(super) fn perform_call(&mut self, node: Node) -> Results {
        if let Some(snapshot) = self.during.take() {
            self.perform(Node::unary(Opcode::DuringCall, Type::Void, snapshot));
        }
        match self.perform_often(node) {
            MISSING => Results::from_elem(MISSING, self.func().result_count(&node).max(1)),
            inst => {
                if node.is_safepoint() {
                    self.safepoint = inst;
                }
                self.func().results(inst).collect()
            }
        }
    }
}
