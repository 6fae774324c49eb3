//! Follows the variables of debug values through an allocated function, and tabulates them by address.
//!
//! A debug value binds a variable to a virtual register, and has no effect on allocation. So where that
//! register's value lies is worked out afterwards, forwards: a definition puts it in a register, a move
//! copies it, and any other write destroys it. At a merge, only what holds on every edge is kept, where a
//! phi lies wherever its argument does. A value stays visible after its last use, until it is overwritten.

use crate::*;
use cranelift_entity::{EntityRef, SecondaryMap};
use foldhash::fast::FixedState;
use std::collections::{BTreeSet, HashMap};

/// The steps that following one function's variables may take, besides [`STEPS_EACH`] for each instruction.
const STEPS: usize = 1 << 24;
const STEPS_EACH: usize = 256;

/// What the code at some address does, as a target tells [`locate_variables`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Point {
    /// Starts this block, or a copy of it.
    Block(Block),
    /// Starts the moves of this edge.
    Edge(Edge),
    /// The next move of that block or edge.
    Move(Move),
    /// The next instruction of that block.
    Inst(Inst),
    /// Anything else, in which no variable is known. The last point is one.
    Other,
}

/// Where a variable is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    /// In a register.
    Reg(PReg),
    /// In a spill slot.
    Slot(u32),
    /// Nowhere: it has these bits.
    Constant(u128),
}

/// Where one variable is while the next instruction to run is in some range of addresses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VariableRange {
    /// Its index in [`Function::variables`].
    pub variable: u32,
    /// The addresses.
    pub range: std::ops::Range<u32>,
    /// The place.
    pub home: Home,
    /// The class of its value.
    pub class: RegClass,
    /// The bytes of its value.
    pub bytes: u8,
}

/// The variables of a function would take too long to follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", Self::CAUSE)]
pub struct TooManyVariables;

impl TooManyVariables {
    /// Its message.
    pub const CAUSE: &str = "it has too many debug values for its size";
}

#[derive(Clone, Default, PartialEq)]
struct State {
    /// By variable.
    bound: HashMap<u32, Operand, FixedState>,
    /// Where the followed values lie. Each place is there in both orders.
    facts: BTreeSet<Fact>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fact {
    Holds(Location, VReg),
    LiesIn(VReg, Location),
}

const FIRST: Location = Location::Reg(PReg(0));

impl State {
    fn held_in(&self, location: Location) -> Vec<VReg> {
        let held = self.facts.range(Fact::Holds(location, VReg::new(0))..).map_while(|&fact| match fact {
            Fact::Holds(other, vreg) if other == location => Some(vreg),
            _ => None,
        });
        held.collect()
    }

    fn places_of(&self, vreg: VReg) -> impl Iterator<Item = Location> {
        self.facts.range(Fact::LiesIn(vreg, FIRST)..).map_while(move |&fact| match fact {
            Fact::LiesIn(other, location) if other == vreg => Some(location),
            _ => None,
        })
    }

    fn put(&mut self, location: Location, vreg: VReg) {
        self.facts.extend([Fact::Holds(location, vreg), Fact::LiesIn(vreg, location)]);
    }

    fn wipe(&mut self, location: Location, doomed: impl Fn(VReg) -> bool) {
        for vreg in self.held_in(location).into_iter().filter(|&vreg| doomed(vreg)) {
            self.facts.remove(&Fact::Holds(location, vreg));
            self.facts.remove(&Fact::LiesIn(vreg, location));
        }
    }

    fn retain(&mut self, keep: &dyn Fn(Location, VReg) -> bool) {
        self.facts
            .retain(|&(Fact::Holds(location, vreg) | Fact::LiesIn(vreg, location))| keep(location, vreg));
    }

    fn size(&self) -> usize {
        self.bound.len() + self.facts.len() / 2
    }
}

struct Tracker<'a> {
    func: &'a Function,
    allocation: &'a Allocation,
    is_followed: SecondaryMap<VReg, bool>,
    steps: usize,
    ranges: Vec<VariableRange>,
    /// By variable: its latest range.
    latest: Vec<Option<usize>>,
}

/// Where the variables of `func` are in its code, which `points` describe in the order of their addresses.
/// The ranges are sorted by variable and then by address, and name slots by their offsets in the spill area.
///
/// Past the first byte of a point's code, only places that it leaves alone are given. So the table holds
/// within a sequence of several machine instructions too, and at one less than a return address.
pub fn locate_variables(
    func: &Function,
    allocation: &Allocation,
    points: &[(u32, Point)],
) -> Result<Vec<VariableRange>, TooManyVariables> {
    let mut tracker = Tracker {
        func,
        allocation,
        is_followed: followed(func),
        steps: STEPS + STEPS_EACH * func.insts.len(),
        ranges: Vec::new(),
        latest: vec![None; func.variables.len()],
    };
    let (entries, exits) = tracker.solve()?;
    let mut state = State::default();
    for (&(start, point), &(end, _)) in points.iter().zip(points.iter().skip(1)) {
        match point {
            Point::Block(block) => state.clone_from(&entries[block]),
            Point::Edge(edge) => state.clone_from(&exits[func.edges[edge].from]),
            Point::Inst(inst) => tracker.bind(&mut state, inst),
            Point::Other => state = State::default(),
            Point::Move(_) => {}
        }
        let second = end.min(start + 1);
        tracker.record(&state, start..second, true);
        match point {
            Point::Move(copy) => {
                let copied = tracker.lift(&mut state, copy);
                tracker.record(&state, second..end, true);
                copied.into_iter().for_each(|(location, vreg)| state.put(location, vreg));
            }
            Point::Inst(inst) => {
                tracker.destroy(&mut state, inst)?;
                tracker.record(&state, second..end, !func.descriptor(inst).has(Traits::SAVES));
                tracker.define(&mut state, inst);
            }
            _ => tracker.record(&state, second..end, true),
        }
    }
    tracker.ranges.sort_by_key(|range| range.variable);
    Ok(tracker.ranges)
}

/// The registers that debug values name, and those that reach them through phis.
fn followed(func: &Function) -> SecondaryMap<VReg, bool> {
    let (chains, mut is_followed) = (Chains::new(func), SecondaryMap::new());
    let values = func.notes.values().flat_map(|notes| &notes.debug);
    let mut open: Vec<_> = values.filter_map(|value| value[1].vreg()).collect();
    while let Some(vreg) = open.pop() {
        if !std::mem::replace(&mut is_followed[vreg], true)
            && let Some(Def::Phi(block, position)) = chains.def(vreg)
        {
            open.extend(func.preds(block).iter().map(|&edge| func.args(edge)[position]));
        }
    }
    is_followed
}

type States = SecondaryMap<Block, State>;

impl Tracker<'_> {
    /// What holds at the start and at the end of each block.
    fn solve(&mut self) -> Result<(States, States), TooManyVariables> {
        let (func, mut entries, mut exits) = (self.func, States::new(), States::new());
        for round in 0.. {
            let (mut moves, mut changed) = (self.allocation.moves.iter().peekable(), false);
            for block in func.blocks.keys() {
                let mut merged: Option<State> = None;
                // At first, nothing is known to go wrong on the edges that lead backwards.
                for &edge in
                    func.preds(block).iter().filter(|&&edge| round > 0 || func.edges[edge].from < block)
                {
                    let arriving = self.cross(exits[func.edges[edge].from].clone(), edge)?;
                    let Some(merged) = &mut merged else {
                        merged = Some(arriving);
                        continue;
                    };
                    merged.bound.retain(|variable, value| arriving.bound.get(variable) == Some(value));
                    merged.retain(&|location, vreg| arriving.facts.contains(&Fact::Holds(location, vreg)));
                }
                let mut state = merged.unwrap_or_default();
                changed |= entries[block] != state;
                entries[block].clone_from(&state);
                self.spend(func.blocks[block].insts.len())?;
                for inst in func.insts_of(block) {
                    while let Some(&(_, copy)) = moves.next_if(|entry| entry.0 == inst) {
                        self.copy(&mut state, copy);
                    }
                    self.bind(&mut state, inst);
                    // The table costs this much later, and a refusal should not wait for that.
                    self.spend(if round == 0 { state.bound.len() } else { 0 })?;
                    self.destroy(&mut state, inst)?;
                    self.define(&mut state, inst);
                }
                exits[block] = state;
            }
            if !changed && round > 0 {
                break;
            }
        }
        Ok((entries, exits))
    }

    fn cross(&mut self, mut state: State, edge: Edge) -> Result<State, TooManyVariables> {
        self.spend(4 * state.size())?;
        self.allocation.on_edge(edge).iter().for_each(|&copy| self.copy(&mut state, copy));
        let pairs = self.func.phis(self.func.edges[edge].to).iter().zip(self.func.args(edge));
        let (mut stale, mut fresh) = (Vec::new(), Vec::new());
        for (&phi, &arg) in pairs.filter(|pair| self.is_followed[*pair.0]) {
            stale.extend(state.places_of(phi).map(|location| (location, phi)));
            fresh.extend(state.places_of(arg).map(|location| (location, phi)));
        }
        stale.into_iter().for_each(|(location, phi)| state.wipe(location, |held| held == phi));
        fresh.into_iter().for_each(|(location, phi)| state.put(location, phi));
        Ok(state)
    }

    fn copy(&self, state: &mut State, copy: Move) {
        self.lift(state, copy).into_iter().for_each(|(location, vreg)| state.put(location, vreg));
    }

    /// Forgets what `copy` overwrites, and gives what it puts there.
    fn lift(&self, state: &mut State, Move { from, to, bytes, swap, .. }: Move) -> Vec<(Location, VReg)> {
        let size = |vreg: VReg| self.func.vregs[vreg].bytes;
        let values = match from {
            Location::Constant(vreg) => Vec::from_iter(self.is_followed[vreg].then_some(vreg)),
            _ => state.held_in(from),
        };
        let mut copied: Vec<_> =
            values.into_iter().filter(|&vreg| swap || size(vreg) <= bytes).map(|vreg| (to, vreg)).collect();
        if swap {
            copied.extend(state.held_in(to).into_iter().map(|vreg| (from, vreg)));
            state.wipe(from, |_| true);
        }
        match to {
            Location::Slot(offset) => {
                (offset.saturating_sub(12)..offset + u32::from(bytes)).step_by(4).for_each(|other| {
                    state.wipe(Location::Slot(other), |held| other + u32::from(size(held)) > offset)
                })
            }
            _ => state.wipe(to, |_| true),
        }
        copied
    }

    fn bind(&self, state: &mut State, inst: Inst) {
        for &[variable, value] in self.func.debug_values(inst) {
            match value.kind {
                OperandKind::None => state.bound.remove(&variable.payload),
                _ => state.bound.insert(variable.payload, value),
            };
        }
    }

    /// Forgets what `inst` overwrites, and the references that a collector would not update.
    fn destroy(&mut self, state: &mut State, inst: Inst) -> Result<(), TooManyVariables> {
        let (func, row, safepoint) = (self.func, self.func.descriptor(inst), self.allocation.safepoint(inst));
        let mut destroyed = func.written_registers(inst);
        for set in func.operands(inst).iter().filter(|operand| operand.kind == OperandKind::LiveOut) {
            destroyed |= RegSet(!set.payload);
        }
        if row.has(Traits::SAVES) {
            destroyed |= RegSet::ALL - safepoint.map_or(RegSet::EMPTY, |safepoint| safepoint.live);
        }
        destroyed.iter().for_each(|reg| state.wipe(Location::Reg(reg), |_| true));
        if row.has(Traits::SAFEPOINT | Traits::SAVES) {
            self.spend(state.size())?;
            let is_reported = |location, safepoint: &Safepoint| match location {
                Location::Reg(reg) => safepoint.traced.contains(reg),
                Location::Slot(offset) => {
                    self.allocation.traced_slots[safepoint.slots.range()].contains(&offset)
                }
                Location::Constant(_) => true,
            };
            state.retain(&|location, vreg| {
                !func.vregs[vreg].traced || safepoint.is_some_and(|s| is_reported(location, s))
            });
        }
        // The code that leaves a function takes its frame apart.
        let ends_before = |block: &BlockData| block.insts.end <= inst.as_u32();
        let blocks = func.blocks.as_values_slice();
        if row.has(Traits::ENDS) && blocks[blocks.partition_point(ends_before)].succs.is_empty() {
            *state = State::default();
        }
        Ok(())
    }

    fn define(&self, state: &mut State, inst: Inst) {
        for def in self.func.operands(inst).iter().filter(|operand| operand.has(RegFlags::DEF)) {
            def.vreg()
                .filter(|&vreg| self.is_followed[vreg])
                .inspect(|&vreg| state.put(Location::Reg(def.reg()), vreg));
        }
    }

    fn record(&mut self, state: &State, range: std::ops::Range<u32>, in_registers: bool) {
        for (&variable, value) in state.bound.iter().filter(|_| !range.is_empty()) {
            let (VRegData { class, bytes, .. }, bits) = match value.vreg() {
                Some(vreg) => (self.func.vregs[vreg], self.func.vector_constant_of(vreg)),
                None => {
                    (VRegData::new(RegClass::Int, 8, false), Some(u128::from(value.payload as i32 as u64)))
                }
            };
            let homes = || {
                let places = value.vreg().into_iter().flat_map(|vreg| state.places_of(vreg));
                bits.map(Home::Constant).into_iter().chain(places.filter_map(|location| match location {
                    Location::Reg(reg) => in_registers.then_some(Home::Reg(reg)),
                    Location::Slot(offset) => Some(Home::Slot(offset)),
                    Location::Constant(_) => None,
                }))
            };
            let latest = &mut self.latest[variable as usize];
            if let Some(last) = latest.map(|index| &mut self.ranges[index])
                && (last.range.end, last.class, last.bytes) == (range.start, class, bytes)
                && homes().any(|home| home == last.home)
            {
                last.range.end = range.end;
            } else if let Some(home) = homes().next() {
                *latest = Some(self.ranges.len());
                self.ranges.push(VariableRange { variable, range: range.clone(), home, class, bytes });
            }
        }
    }

    fn spend(&mut self, steps: usize) -> Result<(), TooManyVariables> {
        self.steps = self.steps.checked_sub(steps).ok_or(TooManyVariables)?;
        Ok(())
    }
}
