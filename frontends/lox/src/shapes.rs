//! Shapes: one number in an object's header that tells all that a property access or a call needs to know.
//!
//! A closure's shape names its function. A class's stands for its name and methods, inherited ones too, so it
//! fixes which function each method runs. An instance's stands for its class's shape and the fields that it has,
//! in order. Shapes refer to no object, so neither caches nor compiled code have to be traced for them.

use crate::bytecode::*;
use foldhash::{HashMap, HashMapExt};

pub type ShapeId = u32;

pub const STRING: ShapeId = 0;
pub const CELL: ShapeId = 1;
pub const SPILL: ShapeId = 2;
pub const BOUND_METHOD: ShapeId = 3;
pub const NATIVE: ShapeId = 4;
pub const GENERATOR: ShapeId = 5;
/// The shape of the closures of function 0. Classes and instances follow those of the last function.
pub const CLOSURES: ShapeId = 6;

/// The room for fields in an instance whose methods set none.
const DEFAULT_ROOM: usize = 4;

/// A method's function, and the word of the class that has its closure.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Method {
    pub function: FunctionId,
    pub word: u16,
}

/// The word of an instance, or of its spill, that holds a field.
#[derive(Clone, Copy)]
pub struct Place {
    pub word: u16,
    pub is_spilled: bool,
}

impl Place {
    /// Whether adding the field needs a new spill. Each has twice the words of the one before.
    pub fn needs_spill(self) -> bool {
        self.is_spilled && self.word.is_power_of_two()
    }
}

/// What an instruction does with an object of some shape.
#[derive(Clone, Copy)]
pub enum Action {
    Field(Place),
    /// Adds a field, which gives the instance this shape.
    AddField(Place, ShapeId),
    /// Uses a method of a class, or of an instance, which may have a spill.
    Method {
        method: Method,
        has_spill: bool,
    },
    CallClosure(FunctionId),
    CallBound,
    CallNative,
    /// Makes an instance with this shape and `room` for fields.
    Construct {
        shape: ShapeId,
        room: u16,
        init: Option<Method>,
    },
    /// Resumes a generator, and takes so many arguments.
    Resume(u8),
    /// Tells whether a generator has finished.
    IsDone,
}

#[derive(Clone, Default)]
pub struct Class {
    pub name: Name,
    pub methods: HashMap<Name, Method>,
    fields: Vec<Name>,
}

impl Class {
    fn room(&self) -> usize {
        if self.fields.is_empty() { DEFAULT_ROOM } else { self.fields.len() }
    }
}

pub enum Shape {
    Fixed,
    /// The next shape is that of its new instances.
    Class(Class),
    /// Has `count` fields, the last of which was added to another shape.
    Instance {
        class: ShapeId,
        count: usize,
        last: Option<(ShapeId, Name)>,
    },
}

pub struct Shapes {
    shapes: Vec<Shape>,
    functions: u32,
    /// By declaration and superclass.
    classes: HashMap<(u32, Option<ShapeId>), ShapeId>,
    /// By name, methods and fields, so that deriving classes without end makes no more shapes.
    layouts: HashMap<(Name, Vec<Method>, Vec<Name>), ShapeId>,
    transitions: HashMap<(ShapeId, Name), ShapeId>,
}

impl Shapes {
    pub fn new(program: &Program) -> Self {
        let functions = program.functions.len() as u32;
        let shapes = (0..CLOSURES + functions).map(|_| Shape::Fixed).collect();
        Self {
            shapes,
            functions,
            classes: HashMap::new(),
            layouts: HashMap::new(),
            transitions: HashMap::new(),
        }
    }

    pub fn get(&self, shape: ShapeId) -> &Shape {
        &self.shapes[shape as usize]
    }

    /// Roughly the memory that the shapes take. A script can make them without end.
    pub fn bytes(&self) -> usize {
        self.shapes.len() * size_of::<(Shape, (ShapeId, Name), ShapeId)>()
    }

    pub fn class(&self, shape: ShapeId) -> Option<&Class> {
        if let Shape::Class(class) = self.get(shape) { Some(class) } else { None }
    }

    /// The shape of the classes that the declaration `index` makes from superclasses of the shape `parent`.
    pub fn declare(&mut self, program: &Program, index: u32, parent: Option<ShapeId>) -> ShapeId {
        if let Some(&known) = self.classes.get(&(index, parent)) {
            return known;
        }
        let declaration = &program.classes[index as usize];
        let mut class = parent.and_then(|parent| self.class(parent)).cloned().unwrap_or_default();
        class.name = declaration.name;
        class.fields.extend(&declaration.fields);
        class.fields.sort_unstable();
        class.fields.dedup();
        for &(name, function) in &declaration.methods {
            let word = class.methods.len() as u16 + 1;
            class.methods.entry(name).or_insert(Method { function, word }).function = function;
        }
        let mut methods: Vec<_> = class.methods.values().copied().collect();
        methods.sort_unstable_by_key(|method| method.word);
        let shape = *self.layouts.entry((class.name, methods, class.fields.clone())).or_insert_with(|| {
            let shape = self.shapes.len() as ShapeId;
            self.shapes.extend([Shape::Class(class), Shape::Instance { class: shape, count: 0, last: None }]);
            shape
        });
        self.classes.insert((index, parent), shape);
        shape
    }

    /// What `op` does with an object of `shape`, unless that is an error.
    pub fn resolve(&mut self, op: Op, shape: ShapeId) -> Option<Action> {
        match (op, self.get(shape)) {
            (Op::Call { .. }, Shape::Class(class)) => {
                let init = class.methods.get(&INIT).copied();
                Some(Action::Construct { shape: shape + 1, room: class.room() as u16, init })
            }
            (Op::Call { .. }, _) => match shape {
                BOUND_METHOD => Some(Action::CallBound),
                NATIVE => Some(Action::CallNative),
                _ => shape.checked_sub(CLOSURES).filter(|&id| id < self.functions).map(Action::CallClosure),
            },
            (Op::GetSuper { name, .. } | Op::InvokeSuper { name, .. }, Shape::Class(class)) => {
                Some(Action::Method { method: *class.methods.get(&name)?, has_spill: false })
            }
            (Op::GetField { name: DONE, .. }, _) if shape == GENERATOR => Some(Action::IsDone),
            (Op::Invoke { name: name @ (NEXT | SEND), .. }, _) if shape == GENERATOR => {
                Some(Action::Resume((name == SEND).into()))
            }
            (
                Op::GetField { name, .. } | Op::SetField { name, .. } | Op::Invoke { name, .. },
                &Shape::Instance { class: class_shape, count, .. },
            ) => {
                let class = self.class(class_shape)?;
                let room = class.room();
                let place = |index: usize| Place {
                    word: 2 + index.checked_sub(room).unwrap_or(index) as u16,
                    is_spilled: index >= room,
                };
                if let Some(index) = self.field_index(shape, name) {
                    Some(Action::Field(place(index)))
                } else if let Op::SetField { .. } = op {
                    let next = *self.transitions.entry((shape, name)).or_insert_with(|| {
                        let last = Some((shape, name));
                        self.shapes.push(Shape::Instance { class: class_shape, count: count + 1, last });
                        self.shapes.len() as ShapeId - 1
                    });
                    Some(Action::AddField(place(count), next))
                } else {
                    Some(Action::Method { method: *class.methods.get(&name)?, has_spill: count > room })
                }
            }
            _ => None,
        }
    }

    fn field_index(&self, mut shape: ShapeId, wanted: Name) -> Option<usize> {
        while let Shape::Instance { count, last: Some((parent, name)), .. } = *self.get(shape) {
            if name == wanted {
                return Some(count - 1);
            }
            shape = parent;
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endless_chain_of_subclasses_has_few_shapes() {
        let program = crate::compiler::compile("class A { m() {} } class B < A { n() {} }").ok().unwrap();
        let mut shapes = Shapes::new(&program);
        let base = shapes.declare(&program, 0, None);
        let derived = shapes.declare(&program, 1, Some(base));
        assert_ne!(derived, base);
        assert_eq!(shapes.declare(&program, 1, Some(derived)), derived);
        assert_ne!(shapes.declare(&program, 1, None), derived);
    }
}
