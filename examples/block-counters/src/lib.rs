//! Profile-guided layout as a pass crate: [`Count`] makes a function count how often each block runs, and
//! [`Weigh`] turns those counts into weights on its branches when it is compiled again.
//!
//! Both passes go right after `build`, where the same function has the same blocks in each compile.
//!
//! ```
//! use davit_example_block_counters::{Count, Profile, Weigh};
//! use davit_jit_runtime::{Builder, Jit, OptLevel, Options, Signature, Type::I32};
//!
//! let profile = Profile::default();
//! let (mut first, mut second) = (Options::default(), Options::default());
//! let (count, weigh) = (Count(profile.clone()), Weigh(profile.clone()));
//! first.pipeline.insert_after("build", OptLevel::ALL, move || count.clone())?;
//! second.pipeline.insert_after("build", OptLevel::ALL, move || weigh.clone())?;
//!
//! let mut b = Builder::new("same", Signature::new([I32], [I32]));
//! b.ret(&[b.param(0)]);
//! // SAFETY: the function touches only its counters, which the engine's pipeline keeps alive.
//! let same = unsafe { Jit::with_options(first)?.compile(&mut b)?.typed::<i32, i32>()? };
//! assert_eq!(same.call(1)? + same.call(2)?, 3);
//! assert_eq!(profile.counts(b.func()), Some(vec![2]));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![forbid(unsafe_code)]

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use davit_ir_core::{Access, AliasClass, Block, EntityRef, Function, Hint, Node, Opcode, Type};
use davit_ir_ssa::{Body, Flow, Pass, Source};

/// An edge is unlikely if at most one in so many runs of its block leave by it.
const RARE: u64 = 32;

/// The counters of any number of functions, which live as long as any clone. A function is known by its name and
/// its number of blocks: mistaking one for another can give poor hints, but never wrong code.
#[derive(Clone, Default)]
pub struct Profile(Arc<Mutex<HashMap<Key, Box<[AtomicU64]>>>>);

type Key = (String, usize);

fn key(func: &Function) -> Key {
    (func.name().into(), func.blocks.len())
}

impl Profile {
    /// How often each block of `func` has run, if it was compiled with [`Count`]. Threads that run a block at
    /// the same moment may count as one.
    pub fn counts(&self, func: &Function) -> Option<Vec<u64>> {
        Some(self.0.lock().unwrap().get(&key(func))?.iter().map(|count| count.load(Relaxed)).collect())
    }

    fn address(&self, func: &Function) -> u64 {
        let zeros = || func.blocks.keys().map(|_| AtomicU64::new(0)).collect();
        self.0.lock().unwrap().entry(key(func)).or_insert_with(zeros).as_ptr() as u64
    }
}

/// Adds an increment to the start of every block.
#[derive(Clone)]
pub struct Count(pub Profile);

impl Pass for Count {
    fn name(&self) -> &'static str {
        "count"
    }

    fn run(&mut self, body: &mut Body, _: &dyn Source) {
        // Nothing else touches the counters, so a class of their own keeps them out of other passes' way.
        let access = Access::of(Type::I64).in_class(AliasClass(u8::MAX));
        let counters = body.constant(Type::Ptr, self.0.address(body.func()));
        let one = body.constant(Type::I64, 1);
        for block in body.flow().order().to_vec() {
            let first = body.func().insts(block)[body.func().phis(block).len()];
            let offset = 8 * block.index() as i32;
            let old = body.insert_before(first, Node::load(Type::I64, access, counters, offset));
            let new = body.insert_before(first, Node::binary(Opcode::Add, Type::I64, old, one));
            body.insert_before(first, Node::store(access, counters, offset, new));
        }
    }
}

/// Replaces the hints of every branch and switch that has run: each edge gets its weight, which tells the
/// register allocator where moves and spills are cheap. A rare one becomes unlikely, and what only it reaches cold.
#[derive(Clone)]
pub struct Weigh(pub Profile);

impl Pass for Weigh {
    fn name(&self) -> &'static str {
        "weigh"
    }

    fn run(&mut self, body: &mut Body, _: &dyn Source) {
        let Some(counts) = self.0.counts(body.func()) else { return };
        let ran = body.flow().order().iter().copied().filter(|block| counts[block.index()] > 0);
        let hinted: Vec<_> =
            ran.map(|block| (block, hints(body.func(), body.flow(), &counts, block))).collect();
        for (block, hints) in hinted {
            let inst = body.func().terminator(block);
            let node = body.func()[inst];
            match node.op {
                Opcode::Branch => {
                    let hint = if hints[1] == Hint::Unlikely { Hint::Likely } else { hints[0] };
                    body.set(inst, Node::branch(node.args[0], node.target(0), node.target(1), hint));
                }
                Opcode::Switch => {
                    let targets = &mut body.func_mut().switches[node.cases()].targets;
                    targets.iter_mut().zip(hints).for_each(|(target, hint)| target.1 = hint);
                }
                _ => {}
            }
        }
    }
}

/// A hint for each edge from `block`. An edge to a block with no other predecessor was taken as often as that
/// block ran. Any other was taken at most that often, and at most as often as the former kind leave room for.
///
/// A long loop is left rarely, yet what follows it is not cold, so its exits are unlikely only if never taken.
fn hints(func: &Function, flow: &Flow, counts: &[u64], block: Block) -> Vec<Hint> {
    let targets = func.edges(&func[func.terminator(block)]).map(|edge| edge.0);
    let (count, is_exact) = (|block: Block| counts[block.index()], |target| flow.preds(target).len() == 1);
    let rest =
        count(block).saturating_sub(targets.clone().filter(|&target| is_exact(target)).map(count).sum());
    let hint = |target| {
        let taken = if is_exact(target) { count(target) } else { count(target).min(rest) };
        let is_exit =
            flow.loop_header(block).is_some_and(|head| !flow.loop_ranks(head).contains(&flow.rank(target)));
        let few = if is_exit { 0 } else { count(block) / RARE };
        if taken <= few { Hint::Unlikely } else { Hint::Weight((100 * taken / count(block)).min(100) as u8) }
    };
    targets.map(hint).collect()
}
