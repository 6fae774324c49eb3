//! Chooses arguments that mostly suit what a builder has made so far.

use crate::fuzz::{Choices, Input};
use davit_ir_core::*;
use davit_jit_runtime::{Builder, Variable};
use std::cell::{Cell, RefCell};
use std::fmt::{Debug, Write};
use std::sync::Arc;

pub struct Arguments<'a> {
    pub c: Choices,
    /// One argument in so many is arbitrary.
    care: usize,
    log: &'a RefCell<String>,
    pub decls: Arc<Declarations>,
    nodes: Vec<Node>,
    /// The first value that is sure to be available in the current block, besides those that float.
    pub first: Cell<usize>,
    /// The blocks that have been filled, apart from the entry, and those that are still to be.
    pub filled: RefCell<Vec<Block>>,
    pub awaited: RefCell<Vec<Block>>,
    pub variables: RefCell<Vec<Type>>,
}

impl<'a> Arguments<'a> {
    pub fn new(care: usize, log: &'a RefCell<String>) -> Self {
        let (decls, nodes, first, filled, awaited, variables) = Default::default();
        Self { c: Choices::new(Input::Seed(0)), care, log, decls, nodes, first, filled, awaited, variables }
    }

    /// Gets ready for a call of `b` whose choices come from `seed`.
    pub fn look(&mut self, seed: u64, b: &Builder) {
        (self.c, self.decls) = (Choices::new(Input::Seed(seed)), b.func().decls.clone());
        self.nodes = b.func().nodes.values().copied().collect();
    }

    pub fn write(&self, text: &str) {
        self.log.borrow_mut().push_str(text);
    }

    pub fn logged<T: Debug>(&self, argument: T) -> T {
        write!(self.log.borrow_mut(), " {argument:?}").expect("a string takes any text");
        argument
    }

    pub fn errs(&self) -> bool {
        self.c.one_in(self.care)
    }

    /// One of `fitting`, or rarely one of `others`.
    pub fn mostly<T: Copy>(&self, fitting: &[T], others: &[T]) -> T {
        self.c.pick(if self.errs() || fitting.is_empty() { others } else { fitting })
    }

    /// One of the first `count` entities, or rarely one that does not exist.
    pub fn entity<T: EntityRef>(&self, count: usize) -> T {
        T::new(self.mostly(&[self.c.below(count.max(1))], &[count, count + 1, u32::MAX as usize - 1]))
    }

    pub fn ty(&self, class: Class) -> Type {
        let fitting: Vec<_> = Type::ALL.into_iter().filter(|&ty| class.contains(ty)).collect();
        self.mostly(&fitting, &[Type::Void, self.c.pick(&Type::ALL)])
    }

    /// An opcode whose shape is `wanted`.
    pub fn opcode(&self, wanted: fn(Shape) -> bool) -> Opcode {
        self.mostly(&Vec::from_iter(Opcode::ALL.iter().copied().filter(|op| wanted(op.shape()))), Opcode::ALL)
    }

    fn such(&self, wanted: impl Fn(&Node) -> bool) -> Value {
        let floats =
            |node: &Node| node.op.has(Effects::FLOATS) && !matches!(node.op, Opcode::Proj | Opcode::Alias);
        let fits = |&index: &usize| {
            wanted(&self.nodes[index]) && (index >= self.first.get() || floats(&self.nodes[index]))
        };
        match self.c.any((0..self.nodes.len()).rev().filter(fits).take(self.c.pick(&[1, 3, 99]))) {
            Some(index) if !self.errs() => Value::new(index),
            _ => self.entity(self.nodes.len()),
        }
    }

    pub fn value(&self, ty: Type) -> Value {
        self.such(|node| node.ty == ty)
    }

    pub fn of(&self, class: Class) -> Value {
        self.such(|node| class.contains(node.ty))
    }

    pub fn address(&self) -> Value {
        self.such(|node| matches!(node.ty, Type::Ptr | Type::Ref))
    }

    pub fn made_by(&self, op: Opcode) -> Value {
        self.such(|node| node.op == op)
    }

    pub fn values(&self, types: &[Type]) -> Vec<Value> {
        let extra = self.errs().then(|| self.of(Class::Any));
        types.iter().skip(self.errs().into()).map(|&ty| self.value(ty)).chain(extra).collect()
    }

    /// Values for a snapshot or an object.
    pub fn noted(&self) -> Vec<(Value, Note)> {
        let value = || self.such(|node| node.ty != Type::Void || node.op == Opcode::Object);
        (0..self.c.below(4)).map(|_| (value(), Note { owned: self.c.one_in(4), tag: 0 })).collect()
    }

    /// A function, its signature, and arguments for it.
    pub fn callee(&self) -> (FuncId, SigId, Vec<Value>) {
        let id = self.entity(self.decls.functions.len());
        let sig = self.decls.functions.get(id).map_or(SigId::new(99), |decl| decl.sig);
        (id, sig, self.values(self.decls.get_signature(sig).map_or(&[], |signature| &signature.params)))
    }

    pub fn function(&self, name: &str) -> FuncId {
        self.decls
            .find(name)
            .filter(|_| !self.errs())
            .unwrap_or_else(|| self.entity(self.decls.functions.len()))
    }

    pub fn variable(&self) -> (Variable, Type) {
        let (types, variable) =
            (self.variables.borrow(), self.entity::<Variable>(self.variables.borrow().len()));
        (variable, types.get(variable.index()).copied().unwrap_or(Type::I32))
    }

    /// A block to which an edge may lead.
    pub fn target(&self) -> Block {
        let known = [self.awaited.borrow().clone(), self.filled.borrow().clone()].concat();
        self.mostly(&known, &[self.entity(known.len() + 2)])
    }

    pub fn offset(&self) -> i32 {
        self.c.boundary() as i32
    }

    pub fn hint(&self) -> Hint {
        self.c.pick(&[Hint::None, Hint::Likely, Hint::Unlikely])
    }

    pub fn access(&self, ty: Type) -> Access {
        let size = Access::of(if self.errs() { self.ty(Class::Any) } else { ty });
        size.with(MemFlags::from_bits_retain(self.c.bits() as u8))
            .in_class(AliasClass(self.c.boundary() as u8))
    }

    pub fn effects(&self) -> CallEffects {
        CallEffects {
            flags: CallFlags::from_bits_truncate(self.c.bits() as u8),
            class: AliasClass(self.c.boundary() as u8),
        }
    }

    pub fn trap_code(&self) -> TrapCode {
        self.mostly(&[TrapCode::UNREACHABLE, TrapCode::user(255)], &[TrapCode(self.c.boundary() as u16)])
    }

    pub fn tag(&self) -> Tag {
        self.mostly(
            &[Tag::low(1, 1), Tag::low(1, 0)],
            &[Tag { mask: self.c.boundary(), bits: self.c.boundary() }],
        )
    }

    pub fn int_tag(&self, ty: Type) -> IntTag {
        IntTag { ty, shift: self.mostly(&[1, 32, 63], &[0, 64, 255]), tag: self.tag() }
    }

    pub fn float_tag(&self) -> FloatTag {
        FloatTag {
            offset: self.c.boundary(),
            limit: self.mostly(&[0xfffc << 48, !0], &[0, self.c.boundary()]),
        }
    }

    pub fn barrier(&self) -> WriteBarrier {
        let (c, offset) = (&self.c, self.offset());
        let base = self.mostly(
            &[Base::Object, Base::Param(0), Base::Address(c.boundary() as usize)],
            &[Base::Param(200)],
        );
        let test = c.pick(&[
            BarrierTest::Always,
            BarrierTest::Flag { base, offset, mask: c.boundary() as u8, when_set: c.one_in(2) },
            BarrierTest::Card { table: base, offset, shift: c.boundary() as u8, dirty: 1 },
        ]);
        WriteBarrier {
            context: self.mostly(&[0], &[1, 255]),
            before: c.one_in(2),
            only: (c.one_in(2)).then(|| self.tag()),
            object_tag: (c.one_in(2)).then(|| self.tag()),
            ..WriteBarrier::new(test, self.mostly(&[Some(self.function("one"))], &[None]))
        }
    }

    pub fn count(&self) -> RefCount {
        let (offset, ty) = (self.offset() as i16, self.ty(Class::Int));
        RefCount { offset, ty, destructor: self.function("one"), effects: self.effects() }
    }
}
