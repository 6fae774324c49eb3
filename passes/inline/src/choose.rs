//! Decides which calls to inline.

use crate::addresses;
use crate::splice::{Site, Splicer};
use davit_ir_core::*;
use davit_ir_ssa::{Body, Builder, Frequencies, Pass, Source};
use std::sync::Arc;

/// The largest callee for a call outside loops: about the size of the call itself.
const TINY: usize = 12;
/// The largest callee for a call that is expected to run at least [`OFTEN`] times per run of its caller.
const SMALL: usize = 60;
const OFTEN: f32 = 2.0;
/// A function may grow by half its own size, plus this many instructions.
const GROWTH: usize = 200;
/// The most bytes of stack slots that a callee may bring.
const MOST_SLOT_BYTES: u64 = 256;

/// The pass `inline`.
#[derive(Default)]
pub struct Inline {
    frequencies: Frequencies,
    /// Each with its frequency and its callee's size.
    candidates: Vec<(Site, f32, usize)>,
    sites: Vec<Site>,
    builder: Builder,
    /// The bodies that the sites name, and after them spare ones.
    callees: Vec<Function>,
    splicer: Splicer,
}

impl Pass for Inline {
    fn name(&self) -> &'static str {
        "inline"
    }

    fn run(&mut self, body: &mut Body, source: &dyn Source) {
        self.find_candidates(body, source);
        if !self.candidates.is_empty() {
            self.keep_the_best(body);
            self.build_callees(body, source);
        }
        if !self.sites.is_empty() {
            self.splicer.splice_all(body, &self.sites, &self.callees);
            self.sites.clear();
        }
    }
}

impl Inline {
    fn find_candidates(&mut self, body: &Body, source: &dyn Source) {
        let func = body.func();
        self.candidates.clear();
        for &block in &func.layout {
            let mut during_call = None;
            for index in func.blocks[block].range() {
                let (inst, node) = (func.order[index], &func[func.order[index]]);
                if node.op == Opcode::Call
                    && node.func() != func.id
                    && func.decls.functions[node.func()].linkage == Linkage::Local
                    && let Some(size) = source.size_hint(node.func()).filter(|&size| size <= SMALL)
                {
                    self.candidates.push((Site { block, index, during_call, callee: 0 }, 0.0, size));
                }
                if node.op.has(Effects::TRAPS) {
                    during_call = (node.op == Opcode::DuringCall).then_some(inst);
                }
            }
        }
    }

    fn keep_the_best(&mut self, body: &Body) {
        self.frequencies.compute(body.func(), body.flow());
        self.candidates.retain_mut(|(site, frequency, size)| {
            *frequency = self.frequencies.of(site.block);
            !self.frequencies.is_cold(site.block)
                && !body.func()[body.func().order[site.index]].call_effects().flags.contains(CallFlags::COLD)
                && (*size <= TINY || *frequency >= OFTEN)
        });
        let worth = |&(_, frequency, size): &(Site, f32, usize)| frequency / (size + 1) as f32;
        // Floats that are not negative are in the order of their bits.
        self.candidates.sort_by_cached_key(|candidate| !worth(candidate).to_bits());
        let mut room = GROWTH + body.func().order.len() / 2;
        self.candidates.retain(|&(_, _, size)| room.checked_sub(size).map(|left| room = left).is_some());
    }

    /// Builds each callee once. One that cannot be built is left to report its own error.
    fn build_callees(&mut self, body: &Body, source: &dyn Source) {
        let func = body.func();
        let call = |site: &Site| &func[func.order[site.index]];
        self.candidates.sort_by_cached_key(|candidate| call(&candidate.0).func().as_u32());
        let mut built = 0;
        for group in self.candidates.chunk_by(|a, b| call(&a.0).func() == call(&b.0).func()) {
            let id = call(&group[0].0).func();
            self.builder.begin(source.declarations(), id);
            let Some(callee) =
                source.build(id, &mut self.builder).ok().and_then(|()| self.builder.finish().ok())
            else {
                continue;
            };
            let callee = callee.func_mut();
            let slot_bytes: u64 = callee.slots.values().map(|slot| u64::from(slot.size)).sum();
            // A hint may be far off. Traced slots would have to be cleared at each entry.
            if callee.id != id
                || !Arc::ptr_eq(&callee.decls, &func.decls)
                || callee.order.len() > 4 * SMALL
                || slot_bytes > MOST_SLOT_BYTES
                || !callee.traced_slots.is_empty()
            {
                continue;
            }
            let suited = group.iter().map(|candidate| candidate.0).filter(|site| suits(func, site, callee));
            self.sites.extend(suited.map(|site| Site { callee: built, ..site }));
            if built == self.callees.len() {
                self.callees.push(Function::new(func.decls.clone(), id));
            }
            std::mem::swap(&mut self.callees[built], callee);
            built += 1;
        }
        addresses::keep_hidden(body, &mut self.sites, &self.callees[..built]);
        self.sites.sort_by_cached_key(|site| site.index as u32);
    }
}

/// Whether exits, traps and collections in `callee` would see at `site` what they see through the call.
fn suits(func: &Function, site: &Site, callee: &Function) -> bool {
    let innermost = site.during_call.and_then(|inst| func[inst].snapshot());
    let mut frames = std::iter::successors(innermost, |&frame| func.caller_snapshot(&func[frame]));
    let may_own = |(value, note): (Value, Note)| note.owned || func[value].op == Opcode::Object;
    let owns = frames.any(|frame| func.noted_values(&func[frame]).any(may_own));
    let may_collect = func[func.order[site.index]].is_safepoint();
    callee.order.iter().map(|&inst| &callee[inst]).all(|node| match node.op {
        // Invalidating the callee would not reach a copy of its patch points.
        op if op == Opcode::PatchPoint || op.has(Effects::GENERATOR) => false,
        // A tail call would become a call that needs stack.
        op if op.is_tail_call() => false,
        op if op.has(Effects::RESUMES) => innermost.is_some(),
        op if op.has(Effects::CALLS) => may_collect || !node.is_safepoint(),
        // Only a call has a description of the frames that a trap abandons.
        _ => !owns || !node.effects().contains(Effects::TRAPS),
    })
}
