//! Remembers what each address last held, and decides whether it still does.
//!
//! Every write and every merge of differing states is an event, and the state of memory is the latest
//! event for each group of alias classes. An access is recorded under its address, with that event. When
//! the address comes up again, a bounded search goes back from the present event to the recorded one: past
//! stores to other places, through merges, and round loops that do not write the class. So an address that
//! is used once, as most are, costs one insertion.

use crate::numbering::PROBES;
use davit_ir_core::*;
use davit_ir_ssa::{Body, Flow};
use davit_pass_support::{Chains, LoopWrites};

/// Alias classes share this many counters, so that the state of a block is small and quick to merge.
const GROUPS: usize = 7;
/// How many events one search looks at.
const STEPS: usize = 32;
const NONE: u32 = u32::MAX;

/// The latest event of all, and then the latest for each group of classes.
type State = [u32; GROUPS + 1];

#[inline]
fn group(class: AliasClass) -> usize {
    match usize::from(class.0) % (GROUPS + 1) {
        0 if class != AliasClass::ANY => GROUPS,
        group => group,
    }
}

#[derive(Clone, Copy)]
enum Event {
    /// Anything may have changed.
    Opaque,
    /// A store, with the event before it among all and in its own group.
    Store(Value, [u32; 2]),
    Merge(Block),
}

/// A value whose low bytes are in memory.
#[derive(Clone, Copy)]
pub struct Held {
    pub value: Value,
    /// For a loaded value, whether its other bytes repeat the sign or are zero.
    pub signed: Option<bool>,
}

/// The bytes that an access touches.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Place {
    /// The operands of the address if it is a `ptr_add`, and else the address twice.
    address: [Value; 2],
    offset: i32,
    /// Without flags.
    access: Access,
}

impl Place {
    #[inline(always)]
    fn of(func: &Function, node: &Node) -> Self {
        let address = match func[node.args[0]] {
            Node { op: Opcode::PtrAdd, args: [base, index, _], .. } => [base, index],
            _ => [node.args[0]; 2],
        };
        Self { address, offset: node.offset(), access: node.access().without(MemFlags::all()) }
    }

    fn is_apart_from(self, other: Self, func: &Function) -> bool {
        let end = |place: Self| i64::from(place.offset) + i64::from(place.access.bytes());
        if self.address == other.address {
            return end(self) <= other.offset.into() || end(other) <= self.offset.into();
        }
        let (a, b) = (&func[self.address[0]], &func[other.address[0]]);
        a.op == Opcode::SlotAddr && b.op == Opcode::SlotAddr && a.slot() != b.slot()
            || !self.access.class().may_overlap(other.access.class())
    }
}

#[derive(Clone, Copy)]
struct Record {
    place: Place,
    held: Held,
    is_invariant: bool,
    block: Block,
    event: u32,
}

#[derive(Default)]
pub struct Memory {
    now: State,
    /// By block: the state that it leaves.
    left: Vec<State>,
    events: Vec<Event>,
    /// Hashed by place.
    records: Chains<Record>,
    loops: LoopWrites,
    pending: Vec<u32>,
}

impl Memory {
    pub fn reset(&mut self, func: &Function) {
        self.left.resize(func.blocks.len(), State::default());
        self.events.clear();
        self.records.reset(func.order.len());
        self.loops.clear();
        self.write(AliasClass::ANY, None);
    }

    #[inline(always)]
    pub fn enter(&mut self, flow: &Flow, block: Block) {
        match *flow.preds(block) {
            [] => {}
            [pred] => self.now = self.left[pred.index()],
            ref preds => {
                let merge = self.events.len() as u32;
                self.events.push(Event::Merge(block));
                let left = |&pred: &Block| match flow.rank(pred) < flow.rank(block) {
                    true => self.left[pred.index()],
                    false => [merge; _],
                };
                let meet =
                    |a: State, b: State| std::array::from_fn(|i| if a[i] == b[i] { a[i] } else { merge });
                self.now = preds[1..].iter().map(left).fold(left(&preds[0]), meet);
            }
        }
    }

    #[inline]
    pub fn leave(&mut self, block: Block) {
        self.left[block.index()] = self.now;
    }

    /// Notes a write to `class`, which is just that of `store` if one is given.
    #[inline]
    pub fn write(&mut self, class: AliasClass, store: Option<Value>) {
        let (event, own) = (self.events.len() as u32, group(class));
        let before = [self.now[0], if own == 0 { NONE } else { self.now[own] }];
        self.events.push(store.map_or(Event::Opaque, |store| Event::Store(store, before)));
        if own == 0 {
            self.now = [event; _];
        } else {
            (self.now[0], self.now[own]) = (event, event);
        }
    }

    /// Records the load `inst`, and gives what it reads if that is known.
    #[inline(always)]
    pub fn load(&mut self, body: &Body, here: Block, inst: Value, node: &Node) -> Option<Held> {
        let (place, access) = (Place::of(body.func(), node), node.access());
        let earlier = self.find(body.flow(), here, place);
        self.record(here, place, access, Held { value: inst, signed: Some(access.has(MemFlags::SIGNED)) });
        let earlier = earlier?;
        let is_invariant = earlier.is_invariant && access.has(MemFlags::INVARIANT);
        (is_invariant || self.is_unchanged(body, place, earlier.event)).then_some(earlier.held)
    }

    /// Records the store `inst`, and says whether it writes what is already there.
    #[inline(always)]
    pub fn store(&mut self, body: &Body, here: Block, inst: Value, node: &Node) -> bool {
        let (place, value, access) = (Place::of(body.func(), node), node.args[1], node.access());
        // A collection may have changed a reference or interior pointer, but not a copy that it does not trace.
        let may_move = matches!(body.func().ty(value), Type::Ref | Type::Ptr);
        // Memory that could be read may still fault when it is written.
        let is_redundant = self.find(body.flow(), here, place).is_some_and(|earlier| {
            earlier.held.value == value
                && !may_move
                && (earlier.held.signed.is_none() || !access.has(MemFlags::TRAPS))
                && self.is_unchanged(body, place, earlier.event)
        });
        if !is_redundant {
            self.write(access.class(), Some(inst));
            self.record(here, place, access, Held { value, signed: None });
        }
        is_redundant
    }

    #[inline(always)]
    fn list_of(&self, place: Place) -> usize {
        let [base, index] = place.address.map(|value| u64::from(value.as_u32()));
        self.records.list_for(base << 40 ^ index << 20 ^ place.offset as u64)
    }

    /// The newest record of `place` that dominates.
    #[inline(always)]
    fn find(&self, flow: &Flow, here: Block, place: Place) -> Option<Record> {
        let is_usable = |record: &Record| record.place == place && flow.dominates(record.block, here);
        self.records.find(self.list_of(place), PROBES, is_usable).copied()
    }

    #[inline(always)]
    fn record(&mut self, block: Block, place: Place, access: Access, held: Held) {
        let (event, is_invariant) = (self.now[group(access.class())], access.has(MemFlags::INVARIANT));
        self.records.push(self.list_of(place), Record { place, held, is_invariant, block, event });
    }

    /// Whether nothing since the event `since` may have written `place`.
    fn is_unchanged(&mut self, body: &Body, place: Place, since: u32) -> bool {
        let (func, flow, class) = (body.func(), body.flow(), place.access.class());
        let own = group(class);
        self.pending.clear();
        self.pending.push(self.now[own]);
        for _ in 0..STEPS {
            let Some(event) = self.pending.pop() else { return true };
            match *self.events.get(event as usize).unwrap_or(&Event::Opaque) {
                _ if event == since => {}
                Event::Store(store, before) if place.is_apart_from(Place::of(func, &func[store]), func) => {
                    self.pending.push(before[usize::from(own != 0)]);
                }
                Event::Merge(block) if flow.preds(block).len() <= STEPS => {
                    for &pred in flow.preds(block) {
                        if flow.rank(pred) < flow.rank(block) {
                            let event = self.left[pred.index()][own];
                            self.pending.extend((self.pending.last() != Some(&event)).then_some(event));
                        } else if !flow.dominates(block, pred)
                            || self.loops.of(body, block).may_overlap(class)
                        {
                            return false;
                        }
                    }
                }
                _ => return false,
            }
        }
        false
    }
}
