//! Records what a front end does with its variables.
//!
//! A read that follows a write or another read in the same run costs one array lookup. Any other read
//! makes a placeholder, which phi placement later turns into an alias.

use super::{Builder, Phase};
use cranelift_entity::{PrimaryMap, entity_impl};
use davit_ir_core::*;

/// A mutable local of the function being built.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Variable(u32);
entity_impl!(Variable, "var");

pub(super) const END: u32 = u32::MAX;

/// A variable's value at the end of a block that writes it, or its placeholder at the start of a run.
#[derive(Clone, Copy)]
pub(super) struct Event {
    pub block: Block,
    pub value: Value,
    /// The same variable's previous event of this kind.
    pub previous: u32,
}

pub(super) struct State {
    pub ty: Type,
    /// The current value, which holds only within the run that starts at `run`.
    value: Value,
    run: u32,
    pub last_write: u32,
    pub last_read: u32,
}

#[derive(Default)]
pub(super) struct Variables {
    pub states: PrimaryMap<Variable, State>,
    pub events: Vec<Event>,
}

impl Variables {
    pub fn clear(&mut self) {
        self.states.clear();
        self.events.clear();
    }

    /// The events that are linked from `last`, latest first.
    pub fn chain(&self, last: u32) -> impl Iterator<Item = Event> {
        let at = |index: u32| self.events.get(index as usize).copied();
        std::iter::successors(at(last), move |event| at(event.previous))
    }
}

impl Builder {
    /// A new variable, which holds zero from the function's entry until it is set.
    #[inline]
    pub fn variable(&mut self, ty: Type) -> Variable {
        if ty == Type::Void {
            self.fail("a variable cannot be void");
            return Variable(END - 1);
        }
        self.variables.states.push(State {
            ty,
            value: Value::MISSING,
            run: END,
            last_write: END,
            last_read: END,
        })
    }

    /// The current value of `variable`.
    #[inline]
    pub fn get(&mut self, variable: Variable) -> Value {
        match self.variables.states.get(variable) {
            Some(state) if state.run == self.run.0.as_u32() && self.phase == Phase::InBlock => state.value,
            _ => self.first_read(variable),
        }
    }

    /// Assigns `value` to `variable`.
    #[inline]
    pub fn set(&mut self, variable: Variable, value: Value) {
        let ty = self.type_of(value);
        let Variables { states, events } = &mut self.variables;
        let Some(state) =
            states.get_mut(variable).filter(|state| state.ty == ty && self.phase == Phase::InBlock)
        else {
            self.misuse(variable, Some(ty));
            return;
        };
        (state.value, state.run) = (value, self.run.0.as_u32());
        match events.get_mut(state.last_write as usize) {
            Some(event) if event.block == self.current => event.value = value,
            _ => {
                let previous = std::mem::replace(&mut state.last_write, events.len() as u32);
                events.push(Event { block: self.current, value, previous });
            }
        }
        self.note_use(value);
    }

    fn first_read(&mut self, variable: Variable) -> Value {
        let Variables { states, events } = &mut self.variables;
        let Some(state) = states.get_mut(variable).filter(|_| self.phase == Phase::InBlock) else {
            return self.misuse(variable, None);
        };
        let block = self.run.0;
        state.run = block.as_u32();
        if block.index() == 0 {
            state.value = self.body.constant(state.ty, 0);
        } else {
            let itself = self.body.func.nodes.next_key();
            state.value = self.body.func.push(Node::unary(Opcode::Alias, state.ty, itself), self.position);
            let previous = std::mem::replace(&mut state.last_read, events.len() as u32);
            events.push(Event { block, value: state.value, previous });
        }
        state.value
    }

    #[cold]
    fn misuse(&mut self, variable: Variable, assigned: Option<Type>) -> Value {
        self.fail(match (self.variables.states.get(variable), assigned) {
            (None, _) => format!("{variable} is no variable of this function"),
            (Some(state), Some(ty)) if ty != state.ty => {
                format!("{variable} has type {}, but is given {ty}", state.ty)
            }
            _ => format!("{variable} is used after the end of the block; switch to another one first"),
        })
    }
}
