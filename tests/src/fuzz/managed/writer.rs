//! What the parts that write a function share: its variables, and values of each kind to compute with.
//!
//! No choice may depend on the form, or on what the builder makes of an instruction. No value may depend on
//! an address, or on which NaN an operation gives.

use super::Form;
use super::heap::{self, DATA, FIELDS, FLOATS, POINTER, SMALL};
use super::hosts::{DATA_CLASSES, FIELD_CLASS, Host};
use super::world::GLOBALS;
use crate::fuzz::Choices;
use davit_ir_core::Type::*;
use davit_ir_core::*;
use davit_jit_runtime::{Builder, Variable};

pub const INTS: [Type; 4] = [I64, I32, I16, I8];

/// What a value is known to be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Object,
    /// An object, null, or a boxed number.
    Any,
    /// A pointer to a word of [`DATA`], in an object or in the control block.
    Interior,
    Plain(Type),
}

impl Kind {
    /// Those that calls pass, each as often as it should come up.
    pub const PASSED: [Self; 13] = {
        use Kind::*;
        [
            Object,
            Object,
            Object,
            Any,
            Any,
            Plain(I64),
            Plain(I64),
            Plain(I32),
            Plain(I16),
            Plain(I8),
            Plain(F64),
            Plain(F32),
            Plain(V128),
        ]
    };

    pub fn any(c: &Choices) -> Self {
        if c.one_in(8) { Self::Interior } else { c.pick(&Self::PASSED) }
    }

    pub fn ty(self) -> Type {
        match self {
            Self::Object | Self::Any => Ref,
            Self::Interior => Ptr,
            Self::Plain(ty) => ty,
        }
    }
}

/// A local function or a [`Host::Touch`].
pub struct Callee {
    pub id: FuncId,
    /// What to call in order to reach it by way of the host.
    pub through: FuncId,
    /// Those after the first three.
    pub params: Vec<Kind>,
    pub results: Vec<Kind>,
    pub effects: CallEffects,
    /// Whether it can be called out of line.
    pub is_small: bool,
}

#[derive(Clone, Copy)]
pub struct Environment<'a> {
    pub decls: &'a Declarations,
    pub hosts: &'a [(FuncId, Host)],
    pub callees: &'a [Callee],
    pub form: Form,
    pub is_generator: bool,
}

pub struct Writer<'a> {
    pub b: &'a mut Builder,
    pub environment: Environment<'a>,
    pub variables: Vec<(Kind, Variable)>,
    /// Differs between any two visits to a block, in any two calls.
    pub time: Variable,
    /// The last position that was given to a snapshot or call of the program.
    pub positions: &'a mut u16,
    /// The snapshot that exits may still use, because nothing has had an effect since, and its position.
    pub resumable: Option<(Value, Reason)>,
    /// A frame and an object from the entry, for snapshots to share.
    pub shared: Option<(Value, Value)>,
    /// The traced slot, if the function has one.
    pub slot: Option<Value>,
}

impl Writer<'_> {
    pub fn host(&self, host: Host) -> FuncId {
        self.environment.hosts.iter().find(|entry| entry.1 == host).expect("every program has the service").0
    }

    pub fn int(&mut self, value: i64) -> Value {
        self.b.iconst(I64, value)
    }

    /// Writes `value` to some variable that can hold it.
    pub fn assign(&mut self, c: &Choices, kind: Kind, value: Value) {
        let fits = |own| own == kind || (own, kind) == (Kind::Any, Kind::Object);
        let variable = c.any(self.variables.iter().filter(|entry| fits(entry.0)).map(|entry| entry.1));
        variable.into_iter().for_each(|variable| self.b.set(variable, value));
    }

    /// Mostly a variable, and else something simple.
    pub fn value(&mut self, c: &Choices, kind: Kind) -> Value {
        let fits = |own| own == kind || (own, kind) == (Kind::Object, Kind::Any);
        let variable = c.any(self.variables.iter().filter(|entry| fits(entry.0)).map(|entry| entry.1));
        match (variable.filter(|_| !c.one_in(6)), kind) {
            (Some(variable), _) => self.b.get(variable),
            (_, Kind::Any) if c.one_in(2) => self.b.constant(Ref, c.pick(&[0, 1, !0, FLOATS.boxed(1.5)])),
            (_, Kind::Object | Kind::Any) if c.one_in(2) => self.b.embedded(RefId::new(c.below(GLOBALS))),
            (_, Kind::Object | Kind::Any) => self.b.param(1),
            (_, Kind::Interior) => {
                let (base, offset) = (self.b.param(c.pick(&[1, 1, 0])), self.int(c.pick(&DATA).into()));
                self.b.ptr_add(base, offset)
            }
            (_, Kind::Plain(V128)) => {
                self.b.vconst(u128::from(c.boundary()) << 64 | u128::from(c.boundary()))
            }
            (_, Kind::Plain(ty)) => self.b.constant(ty, c.boundary()),
        }
    }

    /// An integer that is zero about as often as not.
    pub fn condition(&mut self, c: &Choices) -> Value {
        let ty = c.pick(&INTS);
        let [x, y] = [(); 2].map(|()| self.value(c, Kind::Plain(ty)));
        let [p, q] = [(); 2].map(|()| self.value(c, Kind::Any));
        match c.below(6) {
            0 => self.b.icmp(c.pick(&[IntCond::Slt, IntCond::Uge, IntCond::Ne]), x, y),
            1 => self.b.icmp(c.pick(&[IntCond::Eq, IntCond::Ne]), p, q),
            2 => {
                let p = self.hidden(p);
                self.b.has_tag(c.pick(&[SMALL, POINTER]), p)
            }
            3 => {
                let p = self.hidden(p);
                self.b.is_float(FLOATS, p)
            }
            _ => {
                let mask = self.b.constant(ty, 1 << c.below(4));
                self.b.and(x, mask)
            }
        }
    }

    /// The result of one operation or load.
    pub fn compute(&mut self, c: &Choices, kind: Kind) -> Value {
        let [x, y] = [(); 2].map(|()| self.value(c, kind));
        let object = self.value(c, Kind::Object);
        match (kind, c.below(6)) {
            (_, 0) => x,
            (_, 1) => {
                let condition = self.condition(c);
                self.b.select(condition, x, y)
            }
            (Kind::Object, _) | (Kind::Any, 2) => {
                let offset = FIELDS[usize::from(kind == Kind::Any)];
                self.b.load_with(Ref, Access::of(Ref).in_class(FIELD_CLASS), object, offset)
            }
            (Kind::Any, 3) => {
                let float = self.value(c, Kind::Plain(F64));
                let float = self.hidden(float);
                self.b.box_float(FLOATS, float)
            }
            (Kind::Any, _) => {
                let ints = small(c, c.pick(&INTS));
                let int = self.value(c, Kind::Plain(ints.ty));
                self.b.box_int(ints, int)
            }
            (Kind::Interior, _) => self.interior(c, object),
            (Kind::Plain(V128), 2) => {
                let ty = c.pick(&INTS);
                let lane = self.value(c, Kind::Plain(ty));
                self.b.vinsert(c.below(ty.lane_count() as usize) as u8, x, lane)
            }
            (Kind::Plain(V128), _) => {
                self.b.vector(c.pick(&[Opcode::VAdd, Opcode::VSub]), c.pick(&INTS), &[x, y])
            }
            (Kind::Plain(ty), 2) if c.one_in(4) => {
                let vector = self.value(c, Kind::Plain(V128));
                self.b.vextract(ty, c.below(ty.lane_count() as usize) as u8, vector)
            }
            (Kind::Plain(ty), 2) => {
                let (access, address, offset) = self.data(c, ty, object);
                self.b.load_with(ty, access, address, offset)
            }
            (Kind::Plain(F32), _) => self.b.fneg(x),
            (Kind::Plain(F64), 3) => {
                let [x, y] = [(); 2].map(|()| self.value(c, Kind::Plain(I32)));
                let [x, y] = [x, y].map(|int| self.b.stof(F64, int));
                self.b.binary(c.pick(&[Opcode::FAdd, Opcode::FMul]), x, y)
            }
            (Kind::Plain(F64), _) => {
                let word = self.value(c, Kind::Any);
                let word = self.hidden(word);
                let (is_float, float) = (self.b.is_float(FLOATS, word), self.b.unbox_float(FLOATS, word));
                self.b.select(is_float, float, x)
            }
            (Kind::Plain(ty), 3) => {
                let word = self.value(c, Kind::Any);
                let word = self.hidden(word);
                let (is_small, int) = (self.b.has_tag(SMALL, word), self.b.unbox_int(small(c, ty), word));
                self.b.select(is_small, int, x)
            }
            (Kind::Plain(ty), 4) => self.resize(c, ty),
            _ => {
                use Opcode::*;
                self.b.binary(c.pick(&[Add, Sub, Mul, And, Or, Xor, Shl, UShr, SShr, Rotl]), x, y)
            }
        }
    }

    /// An access to plain data: in `object`, or through an interior pointer.
    pub fn data(&mut self, c: &Choices, ty: Type, object: Value) -> (Access, Value, i32) {
        let word = c.below(2);
        match c.one_in(2) {
            true => (Access::of(ty), self.value(c, Kind::Interior), 0),
            false => (Access::of(ty).in_class(DATA_CLASSES[word]), object, DATA[word]),
        }
    }

    /// `value`, which in the model has been through memory, so that the builder knows nothing of it.
    pub fn hidden(&mut self, value: Value) -> Value {
        if self.environment.form == Form::Subject {
            return value;
        }
        let (ty, control) = (self.b.type_of(value), self.b.param(0));
        let access = Access::of(ty).with(MemFlags::VOLATILE);
        self.b.store_with(access, control, heap::SCRATCH, value);
        self.b.load_with(ty, access, control, heap::SCRATCH)
    }

    fn interior(&mut self, c: &Choices, object: Value) -> Value {
        let base = if c.one_in(2) { self.b.untag(Tag::low(3, 0), object) } else { object };
        let (first, ty) = (self.int(DATA[0].into()), c.pick(&[I64, I32]));
        let (index, mask) = (self.value(c, Kind::Plain(ty)), self.b.constant(ty, c.pick(&[0, 8])));
        let (data, offset) = (self.b.ptr_add(base, first), self.b.and(index, mask));
        self.b.ptr_add(data, offset)
    }

    fn resize(&mut self, c: &Choices, to: Type) -> Value {
        let from = c.pick(&INTS);
        let value = self.value(c, Kind::Plain(from));
        match from.bytes().cmp(&to.bytes()) {
            std::cmp::Ordering::Less => self.b.convert(c.pick(&[Opcode::ZExt, Opcode::SExt]), to, value),
            std::cmp::Ordering::Equal => self.b.not(value),
            std::cmp::Ordering::Greater => self.b.trunc(to, value),
        }
    }
}

fn small(c: &Choices, ty: Type) -> IntTag {
    IntTag { ty, shift: c.pick(&[1, 3, 32]), tag: SMALL }
}
