//! Appends instructions to a function exactly as given, and knows which values the next may use.
//!
//! Only *data* is on offer: values that are the same bits in the interpreter and in machine code.
//! Addresses of slots and functions, and NaNs that arithmetic made, never join them.

use super::memory::Place;
use super::vectors::vector_bits;
use crate::fuzz::Choices;
use davit_ir_core::*;
use davit_jit_runtime::Convention;
use std::sync::Arc;

pub const INTS: [Type; 6] = [Type::I32, Type::I64, Type::I32, Type::I64, Type::I8, Type::I16];
pub const FLOATS: [Type; 2] = [Type::F64, Type::F32];

/// A function that may be called.
#[derive(Clone, Copy)]
pub struct Callee {
    pub id: FuncId,
    /// Whether its first two parameters are the arena's base and a scratch region.
    pub pointers: bool,
    /// Roughly the most instructions that one call runs.
    pub cost: usize,
}

/// What the functions of a module have in common.
pub struct Environment {
    pub decls: Arc<Declarations>,
    /// A region of constant bytes and the arena's base, if code may touch memory.
    pub memory: Option<(DataId, u64)>,
    pub callees: Vec<Callee>,
    /// By number.
    pub conventions: Vec<Convention>,
    /// Whether code may take the chance of a trap.
    pub risky: bool,
}

/// What is available at a point in the function.
#[derive(Clone, Default)]
pub struct Scope {
    pub data: Vec<Value>,
    pub places: Vec<Place>,
}

/// A stack slot that is only ever loaded and stored whole.
#[derive(Clone, Copy)]
pub struct Variable {
    address: Value,
    pub ty: Type,
}

pub struct Writer<'a> {
    pub environment: &'a Environment,
    pub func: Function,
    pub scope: Scope,
    /// The slots of all variables.
    pub variables: Vec<Slot>,
    /// The variables that hold data.
    pub locals: Vec<Variable>,
    /// A variable that points to half a region of alias class 2.
    pub cursor: Option<Variable>,
    /// The initialized region of each stack slot that has one: the slot's address and an offset.
    pub stack_regions: Vec<(Value, i32)>,
    /// Roughly the most times that the current block runs in one call.
    pub weight: usize,
    /// See [`Callee::cost`].
    pub cost: usize,
}

/// The bits of a constant that is likely to be awkward.
pub fn constant_bits(c: &Choices, ty: Type) -> u64 {
    if !ty.is_float() || c.one_in(5) {
        return c.boundary() & ty.mask();
    }
    let magnitude = match c.below(4) {
        0 => c.below(12) as f64 / 2.0,
        1 => c.pick(&[f64::INFINITY, f64::NAN, f64::MAX, f64::MIN_POSITIVE, 0.5f64.next_down(), 1e-40]),
        2 => {
            2f64.powi(c.pick(&[7, 8, 15, 16, 23, 31, 32, 52, 63, 64])) + c.pick(&[0.0, -1.0, -0.5, 0.5, 1.0])
        }
        _ => c.boundary() as f64,
    };
    let bits = if ty == Type::F32 { (magnitude as f32).to_bits().into() } else { magnitude.to_bits() };
    let sign = if c.one_in(3) { ty.sign_bit() } else { 0 };
    (bits.wrapping_add_signed(c.pick(&[0, 0, 0, 0, 1, -1])) ^ sign) & ty.mask()
}

impl<'a> Writer<'a> {
    pub fn new(environment: &'a Environment, id: FuncId) -> Self {
        let func = Function::new(environment.decls.clone(), id);
        let scope = Scope { data: func.nodes.keys().skip(2).collect(), places: Vec::new() };
        let (variables, locals, stack_regions) = Default::default();
        Self { environment, func, scope, variables, locals, cursor: None, stack_regions, weight: 1, cost: 0 }
    }

    /// Adds `node`, to the current block unless it floats.
    pub fn emit(&mut self, node: Node) -> Value {
        let value = self.func.push_with_results(node, SourcePos::NONE);
        if !node.op.has(Effects::FLOATS) {
            self.func.order.push(value);
            self.cost += self.weight;
        }
        value
    }

    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.emit(Node::constant(ty, bits))
    }

    pub fn binary(&mut self, op: Opcode, x: Value, y: Value) -> Value {
        self.emit(Node::binary(op, self.func.ty(x), x, y))
    }

    /// `x op bits`.
    pub fn with(&mut self, op: Opcode, x: Value, bits: u64) -> Value {
        let y = self.constant(self.func.ty(x), bits);
        self.binary(op, x, y)
    }

    pub fn compare_with(&mut self, cond: IntCond, x: Value, bits: u64) -> Value {
        let y = self.constant(self.func.ty(x), bits);
        self.emit(Node::icmp(cond, x, y))
    }

    pub fn select(&mut self, cond: Value, yes: Value, no: Value) -> Value {
        self.emit(Node::ternary(Opcode::Select, self.func.ty(yes), [cond, yes, no]))
    }

    /// The bits of `x` as a `ty`, cut or widened by `extension`. A vector's halves are mixed, or made alike.
    pub fn cast(&mut self, mut x: Value, ty: Type, extension: Opcode) -> Value {
        match (self.func.ty(x), ty) {
            (Type::V128, Type::V128) => return x,
            (Type::V128, _) => {
                let [low, high] =
                    [0, 1].map(|half| self.emit(Node::vector(Opcode::VExtract, Type::I64, half, &[x])));
                let high = self.with(Opcode::Rotl, high, 29);
                x = self.binary(Opcode::Add, low, high);
            }
            (_, Type::V128) => {
                let word = self.cast(x, Type::I64, extension);
                return self.emit(Node::vector(Opcode::VSplat, Type::I64, 0, &[word]));
            }
            _ => {}
        }
        let integer = |ty: Type| INTS.into_iter().find(|int| int.bits() == ty.bits()).expect("not void");
        for to in [integer(self.func.ty(x)), integer(ty), ty] {
            let from = self.func.ty(x);
            let op = match to.bits().cmp(&from.bits()) {
                _ if from == to || from == ty => continue,
                std::cmp::Ordering::Less => Opcode::Trunc,
                std::cmp::Ordering::Equal => Opcode::Bitcast,
                std::cmp::Ordering::Greater => extension,
            };
            x = self.emit(Node::unary(op, to, x));
        }
        x
    }

    /// Data of type `ty` that takes no instruction: something in scope, or a constant.
    pub fn existing(&mut self, c: &Choices, ty: Type) -> Value {
        let known = self.in_scope(c, ty).filter(|_| !c.one_in(5));
        known.unwrap_or_else(|| self.constant(ty, constant_bits(c, ty)))
    }

    /// Data of type `ty`, seldom a constant.
    pub fn data(&mut self, c: &Choices, ty: Type) -> Value {
        match (c.below(12), self.in_scope(c, ty)) {
            (0..=7, Some(known)) => known,
            (0 | 8, _) => self.literal(c, ty),
            (way, _)
                if matches!(way, 1..=3 | 9) && !self.scope.data.is_empty()
                    || self.environment.memory.is_none() =>
            {
                let other = c.pick(&self.scope.data);
                self.cast(other, ty, c.pick(&[Opcode::ZExt, Opcode::SExt]))
            }
            _ => self.simple_load(c, ty),
        }
    }

    /// Data of type `ty`, often a constant.
    pub fn data_or_constant(&mut self, c: &Choices, ty: Type) -> Value {
        if c.one_in(3) { self.literal(c, ty) } else { self.data(c, ty) }
    }

    /// Offers `value` to later instructions.
    pub fn offer(&mut self, value: Value) {
        self.scope.data.push(value);
    }

    /// Offers `value` now and then, so that a pattern's inner values sometimes have other uses.
    pub fn leak(&mut self, c: &Choices, value: Value) -> Value {
        if c.one_in(6) {
            self.offer(value);
        }
        value
    }

    /// Whether to take the chance of a trap here.
    pub fn dares(&self, c: &Choices) -> bool {
        c.one_in(6) && self.environment.risky
    }

    /// A variable that starts as zero. The entry block must be the current one.
    pub fn variable(&mut self, ty: Type) -> Variable {
        let size = ty.bytes().max(8);
        let slot = self.func.slots.push(SlotData { size, align: 8 });
        self.variables.push(slot);
        let args = [
            self.emit(Node::slot_addr(slot)),
            self.constant(Type::I8, 0),
            self.constant(Type::I64, size.into()),
        ];
        self.emit(Node::ternary(Opcode::MemFill, Type::Void, args));
        Variable { address: args[0], ty }
    }

    pub fn get(&mut self, variable: Variable) -> Value {
        self.emit(Node::load(variable.ty, Access::of(variable.ty), variable.address, 0))
    }

    pub fn set(&mut self, variable: Variable, value: Value) {
        self.emit(Node::store(Access::of(variable.ty), variable.address, 0, value));
    }

    fn literal(&mut self, c: &Choices, ty: Type) -> Value {
        if ty == Type::V128 {
            self.vector_constant(vector_bits(c, Type::Void))
        } else {
            self.constant(ty, constant_bits(c, ty))
        }
    }

    fn in_scope(&self, c: &Choices, ty: Type) -> Option<Value> {
        c.recent(self.scope.data.iter().copied().filter(|&value| self.func.ty(value) == ty))
    }
}
