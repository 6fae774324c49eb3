//! What the imports of a program do, written once for both engines.
//!
//! Each does all that the effects of its calls allow, so that code which assumes more goes wrong.

use super::heap::{self, COUNT, DATA, FIELDS, FLAGS, Roots};
use super::world::{FAILED, Outcome, World};
use davit_ir_core::Type::Ref;
use davit_ir_core::*;

/// The alias classes of the words of [`DATA`], of [`FIELDS`], and of flags and cards.
pub const DATA_CLASSES: [AliasClass; 2] = [AliasClass(1), AliasClass(2)];
pub const FIELD_CLASS: AliasClass = AliasClass(3);
pub const FLAG_CLASS: AliasClass = AliasClass(4);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Host {
    /// Gives a new object that holds its argument.
    Allocate,
    /// Takes what a function does, and reads and writes its object.
    Touch { effects: CallEffects, may_fail: bool, may_invalidate: bool },
    /// Says whether the object with a number survives a collection.
    IsAlive,
    /// Takes the object, the value and the word.
    Barrier,
    /// Gives its object a new count.
    Destroy { collects: bool },
    /// Takes an array of objects.
    ReleaseAll,
    /// Takes an array of references, and gives one.
    Apply,
    /// Plays a generator that is delegated to.
    Send,
    /// Calls this function of the subject. The engines provide it.
    Through(FuncId),
    /// Tells the model whether to leave at a moment.
    Probe,
}

/// One call of a host function.
pub struct Call<'a> {
    pub signature: &'a Signature,
    pub args: Vec<u64>,
    pub roots: Roots<'a>,
    /// Is set to have the code invalidated.
    pub invalidates: bool,
}

impl Host {
    pub fn collects(self) -> bool {
        match self {
            Self::Touch { effects, .. } => !effects.flags.contains(CallFlags::NO_COLLECT),
            Self::Destroy { collects } => collects,
            Self::Barrier | Self::Probe => false,
            _ => true,
        }
    }

    pub fn run(self, world: &mut World, call: &mut Call<'_>) -> Outcome {
        let Signature { params, results, .. } = call.signature;
        if self.collects() {
            world.collect(call.roots, &mut call.args, params);
        }
        let args = &call.args;
        match self {
            Self::Allocate => {
                let hash = world.note(format!("allocate({})", world.show(args, params, true)))?;
                let object = world.heap.allocate(0, hash);
                world.heap.word(object, FIELDS[1]).set(args[0]);
                Ok(vec![object])
            }
            Self::Touch { effects, may_fail, may_invalidate } => {
                let hash = touch(world, effects, args, params)?;
                call.invalidates = may_invalidate && hash % 5 == 0;
                if may_fail && hash % 4 == 0 { Err(FAILED) } else { Ok(world.invent(results, hash)) }
            }
            Self::IsAlive => {
                world.note(format!("#{} is alive: {}", args[0], world.heap.has(args[0]))).map(|_| vec![])
            }
            Self::Barrier => {
                let held = world.heap.name(world.heap.word(args[2], 0).get());
                let hash = world.note(format!("barrier({}) over {held}", world.show(args, params, false)))?;
                set_byte(world, args[0], FLAGS, hash as u8);
                set_byte(world, world.heap.control(), heap::CARD, hash as u8 % 2);
                Ok(vec![])
            }
            Self::Destroy { .. } => destroy(world, args[0]).map(|()| vec![]),
            Self::ReleaseAll => {
                for object in array(args) {
                    let count = world.heap.word(object, COUNT);
                    count.set(count.get().wrapping_sub(1));
                    if count.get() as u32 == 0 {
                        destroy(world, object)?;
                    }
                }
                Ok(vec![])
            }
            Self::Apply => {
                let values = array(args);
                let hash =
                    world.note(format!("apply({})", world.show(&values, &vec![Ref; values.len()], true)))?;
                Ok(vec![values.get(hash as usize % 8).copied().unwrap_or(0)])
            }
            Self::Send => {
                let hash = world.note(format!("send({})", world.show(args, params, true)))?;
                let status = if hash % 2 == 0 { Status::Yielded } else { Status::Returned };
                Ok(vec![args[(hash >> 8) as usize % 2], status as u64])
            }
            Self::Probe => {
                let departure = world.script.departures.get(&(args[0] as u32, args[1]));
                Ok(vec![departure.is_some_and(|departure| departure.is_forced).into()])
            }
            Self::Through(_) => unreachable!("the model calls directly, and the subject's engine forwards"),
        }
    }
}

fn touch(world: &mut World, effects: CallEffects, args: &[u64], params: &[Type]) -> Result<u64, TrapCode> {
    let covered = |region: Option<AliasClass>| {
        let covers = move |&(_, class): &(i32, AliasClass)| region.is_some_and(|it| it.may_overlap(class));
        DATA.into_iter().zip(DATA_CLASSES).filter(covers).map(|(offset, _)| offset)
    };
    let (object, reads_all) = (args[1], effects.reads() == Some(AliasClass::ANY));
    let data: Vec<_> = covered(effects.reads()).map(|offset| world.heap.word(object, offset).get()).collect();
    let hash = world.note(format!("touch({}) reads {data:x?}", world.show(args, params, reads_all)))?;
    covered(effects.writes()).for_each(|offset| world.heap.word(object, offset).set(hash >> offset));
    if effects.writes() == Some(AliasClass::ANY) {
        world.heap.word(object, FIELDS[hash as usize % 2]).set(world.invent(&[Ref], hash)[0]);
        set_byte(world, world.heap.control(), heap::POLL, (hash >> 8) as u8 % 3);
        set_byte(world, world.heap.control(), FLAGS, (hash >> 16) as u8);
    }
    Ok(hash)
}

fn destroy(world: &mut World, object: u64) -> Result<(), TrapCode> {
    let hash = world.note(format!("destroy({})", world.show(&[object], &[Ref], true)))?;
    set_byte(world, object, COUNT, 1 + hash as u8 % 2);
    Ok(())
}

fn set_byte(world: &World, base: u64, offset: i32, byte: u8) {
    let word = world.heap.word(base, offset);
    let mut bytes = word.get().to_le_bytes();
    bytes[offset as usize % 8] = byte;
    word.set(u64::from_le_bytes(bytes));
}

/// The words of the array that `args` give by its address and length.
fn array(args: &[u64]) -> Vec<u64> {
    // SAFETY: generated code passes an array in its own frame, which waits for this call.
    unsafe {
        std::slice::from_raw_parts(std::ptr::with_exposed_provenance(args[0] as usize), args[1] as usize)
    }
    .to_vec()
}
