//! What the instructions do in general, for the interpreter and for compiled code alike.
//!
//! Those that allocate expect their caller to have [made room](Vm::make_room).

use crate::bytecode::*;
use crate::feedback::Site;
use crate::heap::string_words;
use crate::shapes::{self, Action, Place, Shape};
use crate::value::{Header, Object, Word, format_number};
use crate::vm::{Vm, fail};
use davit_jit_runtime::Trap;
use std::cell::Cell;

/// What is left to do of a call.
pub enum Callee<'p> {
    /// To run this, whose inputs are in place.
    Function(&'p Function),
    Finished(Word),
}

impl<'p> Vm<'p> {
    #[cold]
    pub fn undefined<T>(&self, what: &str, name: Name) -> Result<T, Trap> {
        fail(format!("Undefined {what} '{}'.", self.name(name)))
    }

    /// A global's second value invalidates the code that took it for a constant.
    pub fn set_global(&self, name: Name, value: Word, defines: bool) -> Result<(), Trap> {
        match self.globals[name as usize].replace(value) {
            Word::UNDEFINED if defines => Ok(()),
            Word::UNDEFINED => self.undefined("variable", name),
            _ => self.unchanged[name as usize].invalidate().map_err(Trap::host),
        }
    }

    pub fn concatenate(&self, a: Word, b: Word) -> Result<Word, Trap> {
        let Some((first, second)) = a.as_string().zip(b.as_string()) else {
            return fail("Operands must be two numbers or two strings.");
        };
        let len = first.bytes().len() + second.bytes().len();
        let roots = [Cell::new(a.0), Cell::new(b.0)];
        self.compiler.jit.with_roots(&roots, || self.make_room(string_words(len)))?;
        let [first, second] = roots.map(|root| Word(root.get()).object().bytes());
        Ok(self.heap.string(first, second))
    }

    /// What `op` does with `value`, from the cache of its `site` if possible.
    #[inline]
    fn action(&self, op: &Op, site: &Site, value: Word) -> Result<Action, Trap> {
        match value.as_object().and_then(|object| site.find(object.shape())) {
            Some(action) => Ok(action),
            None => self.resolve(*op, value).inspect(|&action| site.record(value.object().shape(), action)),
        }
    }

    #[cold]
    fn resolve(&self, op: Op, value: Word) -> Result<Action, Trap> {
        let (shape, mut shapes) = (value.as_object().map(Object::shape), self.shapes.borrow_mut());
        if let Some(action) = shape.and_then(|shape| shapes.resolve(op, shape)) {
            return Ok(action);
        }
        let has_properties = shape.is_some_and(|shape| {
            shape == shapes::GENERATOR || matches!(shapes.get(shape), Shape::Instance { .. })
        });
        match op {
            Op::GetField { .. } if !has_properties => fail("Only instances have properties."),
            Op::Invoke { .. } if !has_properties => fail("Only instances have methods."),
            Op::GetField { name, .. } | Op::Invoke { name, .. } => self.undefined("property", name),
            Op::GetSuper { name, .. } | Op::InvokeSuper { name, .. } => self.undefined("property", name),
            Op::SetField { .. } => fail("Only instances have fields."),
            _ => fail("Can only call functions and classes."),
        }
    }

    /// Reads a property of `holder`, which is the receiver or the superclass.
    pub fn get_property(&self, op: Op, site: &Site, holder: Word, receiver: Word) -> Result<Word, Trap> {
        Ok(match self.action(&op, site, holder)? {
            Action::Field(place) => owner(holder.object(), place).get(place.word.into()),
            Action::Method { method, .. } => {
                let class = if holder == receiver { holder.object().class() } else { holder.object() };
                self.heap.object(shapes::BOUND_METHOD, [class.get(method.word.into()), receiver])
            }
            _ => Word::bool(crate::generators::is_done(holder.object())),
        })
    }

    pub fn set_property(&self, op: Op, site: &Site, instance: Word, value: Word) -> Result<(), Trap> {
        let (action, instance) = (self.action(&op, site, instance)?, instance.object());
        if let Action::AddField(place, shape) = action {
            instance.set_header(Header { shape, ..instance.header() });
            if place.needs_spill() {
                self.grow_spill(instance, place.word.into());
            }
        }
        if let Action::Field(place) | Action::AddField(place, _) = action {
            self.heap.store(owner(instance, place), place.word.into(), value);
        }
        Ok(())
    }

    /// Gives `instance` a spill with room from the word `wanted`, at which any that it has ends.
    fn grow_spill(&self, instance: Object, wanted: usize) {
        let word = |index| match index {
            1 => instance.class().word(),
            _ if index < wanted => instance.get(1).object().get(index),
            _ => Word::NIL,
        };
        self.heap.store(instance, 1, self.heap.object(shapes::SPILL, (1..2 * wanted).map(word)));
    }

    /// Finds what the call `op` runs, and completes its `inputs`: the closure, the receiver and `count` arguments.
    #[inline(always)]
    pub fn prepare_call(
        &self,
        op: &Op,
        site: &Site,
        inputs: &[Cell<Word>],
        count: u8,
    ) -> Result<Callee<'p>, Trap> {
        let is_invoke = matches!(op, Op::Invoke { .. });
        let subject = inputs[usize::from(is_invoke)].get();
        let function = match self.action(op, site, subject)? {
            Action::CallClosure(function) => function,
            Action::Method { method, .. } => {
                let class = if is_invoke { subject.object().class() } else { subject.object() };
                inputs[0].set(class.get(method.word.into()));
                method.function
            }
            action => return self.prepare_other_call(action, subject.object(), inputs, count),
        };
        self.callee(function, count)
    }

    fn prepare_other_call(
        &self,
        action: Action,
        subject: Object,
        inputs: &[Cell<Word>],
        count: u8,
    ) -> Result<Callee<'p>, Trap> {
        match action {
            Action::Field(place) => {
                let callee = owner(subject, place).get(place.word.into());
                inputs[0].set(callee);
                let action = self.resolve(Op::Call { base: 0, count }, callee)?;
                self.prepare_other_call(action, callee.object(), inputs, count)
            }
            Action::CallClosure(function) => self.callee(function, count),
            Action::CallBound => {
                inputs[0].set(subject.get(1));
                inputs[1].set(subject.get(2));
                self.callee(subject.get(1).object().shape() - shapes::CLOSURES, count)
            }
            Action::Construct { shape, room, init } => {
                let word = |index| if index == 0 { subject.word() } else { Word::NIL };
                let instance = self.heap.object(shape, (0..1 + usize::from(room)).map(word));
                let Some(init) = init else {
                    return check_arity(0, count).map(|()| Callee::Finished(instance));
                };
                inputs[0].set(subject.get(init.word.into()));
                inputs[1].set(instance);
                self.callee(init.function, count)
            }
            Action::Resume(arity) => {
                check_arity(arity.into(), count)?;
                let sent = if arity == 0 { Word::NIL } else { inputs[2].get() };
                self.resume(subject, sent, self.depth.get() + 1).map(Callee::Finished)
            }
            // `clock` ignores any arguments.
            _ => Ok(Callee::Finished(Word::number(self.started.elapsed().as_secs_f64()))),
        }
    }

    #[inline]
    fn callee(&self, function: FunctionId, count: u8) -> Result<Callee<'p>, Trap> {
        let function = self.function(function);
        check_arity(function.arity, count).map(|()| Callee::Function(function))
    }

    /// The class for the declaration `index`, whose `parts` are the superclass and the closures of its methods.
    pub fn new_class(&self, index: u32, mut parts: impl Iterator<Item = Word>) -> Result<Word, Trap> {
        let (declaration, mut shapes) = (&self.program.classes[index as usize], self.shapes.borrow_mut());
        let parent =
            parts.next().and_then(Word::as_object).filter(|parent| shapes.class(parent.shape()).is_some());
        if declaration.inherits && parent.is_none() {
            return fail("Superclass must be a class.");
        }
        let shape = shapes.declare(self.program, index, parent.map(Object::shape));
        let methods = &shapes.class(shape).expect("it has just been declared").methods;
        let class = self.heap.allocate(shape, 1 + methods.len());
        if let Some(parent) = parent {
            (1..parent.header().words.into()).for_each(|word| class.set(word, parent.get(word)));
        }
        for ((name, _), closure) in declaration.methods.iter().zip(parts) {
            class.set(methods[name].word.into(), closure);
        }
        Ok(class.word())
    }

    pub fn print(&self, value: Word) -> Result<(), Trap> {
        let mut output = self.output.borrow_mut();
        let written = match (value.as_number(), value.as_object()) {
            (Some(number), _) => output.write_all(format_number(number).as_bytes()),
            (_, Some(string)) if string.shape() == shapes::STRING => output.write_all(string.bytes()),
            (_, Some(object)) => output.write_all(self.describe(object).as_bytes()),
            _ if value == Word::NIL => output.write_all(b"nil"),
            _ => write!(output, "{}", value.is_truthy()),
        };
        written.and_then(|()| output.write_all(b"\n")).map_err(Trap::host)
    }

    fn describe(&self, object: Object) -> String {
        match (object.shape(), self.shapes.borrow().get(object.shape())) {
            (_, Shape::Class(class)) => self.name(class.name).into(),
            (_, Shape::Instance { .. }) => format!("{} instance", self.describe(object.class())),
            (shapes::BOUND_METHOD, _) => self.describe(object.get(1).object()),
            (shapes::NATIVE, _) => "<native fn>".into(),
            (shapes::GENERATOR, _) => "<generator>".into(),
            (shape, _) => format!("<fn {}>", self.function_name(self.function(shape - shapes::CLOSURES))),
        }
    }

    pub fn function_name(&self, function: &Function) -> &'p str {
        function.name.map_or("script", |name| self.name(name))
    }
}

/// The object that holds the field at `place` of `instance`.
fn owner(instance: Object, place: Place) -> Object {
    if place.is_spilled { instance.get(1).object() } else { instance }
}

#[inline]
fn check_arity(arity: usize, count: u8) -> Result<(), Trap> {
    #[cold]
    fn mismatch(arity: usize, count: u8) -> Result<(), Trap> {
        fail(format!("Expected {arity} arguments but got {count}."))
    }
    if arity == count.into() { Ok(()) } else { mismatch(arity, count) }
}
