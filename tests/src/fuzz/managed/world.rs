//! The state of one run, in either engine: the heap, and the list of all that the program was seen to do.

use super::heap::{self, Heap, Roots};
use anyhow::{Result, bail};
use davit_ir_core::*;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::atomic::Ordering::Relaxed;

/// After this many events, host functions trap.
const MOST_EVENTS: usize = 200;
/// How often a generator is resumed.
const RESUMPTIONS: usize = 12;
/// The `function` of the frames that a program says are inlined. Every other frame is a call's outermost.
pub const INLINED: u32 = 100;
/// Marks the reason of an exit that takes the snapshot of an earlier one.
pub const SHARING: u16 = 1 << 15;
/// The number of embedded references.
pub const GLOBALS: usize = 3;

pub const TOO_LONG: TrapCode = TrapCode::user(0);
pub const FAILED: TrapCode = TrapCode::user(1);
/// Ends a run at an exit from several calls at once, which the interpreter cannot go on from.
pub const LEFT_INLINED: TrapCode = TrapCode::user(2);

pub type Outcome = Result<Vec<u64>, TrapCode>;

/// The position of a snapshot, and the time.
pub type Moment = (u32, u64);

/// An exit that the subject took.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Departure {
    pub id: ExitId,
    pub reason: Reason,
    /// How many calls it left, which is more than one if the compiler has inlined.
    pub calls: usize,
    /// Whether the model is made to take it, as opposed to having to by itself.
    pub is_forced: bool,
}

/// What the model must know of the subject's run in order to repeat it.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Script {
    pub departures: BTreeMap<Moment, Departure>,
    /// The number of events before the first at which the code was seen to be invalid.
    pub invalid_from: Option<usize>,
}

pub struct World {
    pub heap: Heap,
    /// The objects that code embeds, and last the one that `main` is given.
    pub globals: [u64; GLOBALS + 1],
    pub events: Vec<String>,
    /// What abandoned frames owned.
    pub abandoned: Vec<String>,
    pub script: Script,
    resumptions: usize,
}

/// Runs `work` on this thread's world. Its address is the same in every run.
pub fn with<T>(work: impl FnOnce(&mut World) -> T) -> T {
    thread_local! {
        static WORLD: RefCell<World> = RefCell::new(World {
            heap: Heap::new(),
            globals: [0; _],
            events: Vec::new(),
            abandoned: Vec::new(),
            script: Script::default(),
            resumptions: 0,
        });
    }
    WORLD.with_borrow_mut(work)
}

/// The moment of an exit.
pub fn moment(deopt: &Deopt) -> Moment {
    let frame = deopt.frames.last().expect("an exit has a frame");
    (frame.resume.position, frame.values.first().and_then(|time| time.0.bits()).unwrap_or(0))
}

impl World {
    /// Starts a run of `main`, and gives its arguments. Its object has room for a frame of `frame_words`.
    pub fn start(&mut self, decls: &Declarations, main: FuncId, frame_words: usize, seed: u64) -> Vec<u64> {
        self.heap.clear();
        (self.events, self.abandoned, self.script, self.resumptions) = Default::default();
        let words = |index| if index == GLOBALS { frame_words } else { 0 };
        self.globals = std::array::from_fn(|index| self.heap.allocate(words(index), seed >> index));
        for (index, (reference, &object)) in decls.references.values().zip(&self.globals).enumerate() {
            reference.cell.store(object, Relaxed);
            self.heap.word(object, heap::FIELDS[0]).set(self.globals[index + 1]);
        }
        let rest = self.invent(&decls.signature_of(main).params[3..], seed);
        [self.heap.control(), self.globals[GLOBALS], 0].into_iter().chain(rest).collect()
    }

    /// Ends the run, and gives its events. The last are the outcome and the objects that can be reached.
    pub fn finish(&mut self, outcome: Outcome, types: &[Type]) -> Result<Vec<String>> {
        let mut reached = self.globals.to_vec();
        reached.extend(
            outcome.iter().flatten().zip(Type::words(types)).filter(|x| x.1 == Type::Ref).map(|x| *x.0),
        );
        self.abandoned.sort();
        self.events.push(match outcome {
            Ok(results) => format!("returns {}", self.show(&results, types, false)),
            Err(code) => format!("traps with {code}, and abandons {:?}", self.abandoned),
        });
        self.events.push(format!("control {}", self.heap.contents(self.heap.control())));
        let mut seen = std::collections::HashSet::new();
        while let Some(object) = reached.pop() {
            if self.heap.is_object(object) && seen.insert(object) {
                self.events.push(self.show(&[object], &[Type::Ref], true));
                reached.extend(heap::FIELDS.map(|offset| self.heap.word(object, offset).get()));
            }
        }
        match self.heap.fault.take() {
            Some(fault) => bail!("{fault}; the events were:\n{}", self.events.join("\n")),
            None => Ok(std::mem::take(&mut self.events)),
        }
    }

    /// Moves every object. `words` are roots where their type is `ref`.
    pub fn collect(&mut self, roots: Roots<'_>, words: &mut [u64], types: &[Type]) {
        self.heap.collect(&mut |visit| {
            roots(visit);
            let own = words.iter_mut().zip(Type::words(types)).filter(|x| x.1 == Type::Ref).map(|x| x.0);
            own.chain(&mut self.globals).for_each(visit);
        });
    }

    /// Records an event, and gives a number that depends on all of it.
    pub fn note(&mut self, event: String) -> Result<u64, TrapCode> {
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one((&event, self.events.len()));
        self.events.push(event);
        if self.events.len() < MOST_EVENTS { Ok(hash) } else { Err(TOO_LONG) }
    }

    /// Values of `types` that depend on `seed`. References are objects.
    pub fn invent(&self, types: &[Type], seed: u64) -> Vec<u64> {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut value = |ty: Type| match ty {
            Type::Ref => self.globals[random.usize(..GLOBALS)],
            _ => (random.u64(..) >> random.choice([0, 0, 40, 61]).unwrap_or(0)) & ty.mask(),
        };
        Type::words(types).map(&mut value).collect()
    }

    /// `words` as text, and if `in_full`, with what their objects hold.
    pub fn show(&self, words: &[u64], types: &[Type], in_full: bool) -> String {
        let show = |(&word, ty): (&u64, Type)| match ty {
            Type::Ref if in_full && self.heap.is_object(word) => {
                self.heap.name(word) + &self.heap.contents(word)
            }
            Type::Ref => self.heap.name(word),
            Type::Ptr => self.heap.name_pointer(word),
            _ => format!("{word:x}:{ty}"),
        };
        words.iter().zip(Type::words(types)).map(show).collect::<Vec<_>>().join(", ")
    }

    /// The frames of `deopt` as text. Objects are spelled out, so that their numbering does not matter.
    pub fn show_frames(&self, deopt: &Deopt) -> String {
        let list = |values: &[(Datum, Note)], objects: &[String]| {
            let show = |&(datum, note): &(Datum, Note)| {
                let value = match datum {
                    Datum::Word(ty, bits) => self.show(&[bits], &[ty], true),
                    Datum::Interior { base, offset } => self.heap.name_pointer(base.wrapping_add(offset)),
                    Datum::Vector(halves) => format!("{halves:x?}"),
                    Datum::Object(index) => objects[index].clone(),
                };
                format!("{value}/{}", note.bits())
            };
            values.iter().map(show).collect::<Vec<_>>().join(", ")
        };
        let mut objects = Vec::new();
        for object in &deopt.objects {
            objects.push(format!("object {}({})", object.shape, list(&object.fields, &objects)));
        }
        let frames = deopt.frames.iter().map(|ExitFrame { resume, values }| {
            format!("[{}, {}]({}) ", resume.function, resume.position, list(values, &objects))
        });
        frames.collect()
    }

    /// Handles an exit from `calls`, outermost first, and gives its `results`.
    pub fn leave(&mut self, departure: Departure, calls: &[Deopt], results: &[Type]) -> Outcome {
        let frames: String = calls.iter().map(|deopt| self.show_frames(deopt)).collect();
        let objects: usize = calls.iter().map(|deopt| deopt.objects.len()).sum();
        let Departure { id, reason, calls, .. } = departure;
        let hash = self.note(format!("exit {} for {} with {objects} objects: {frames}", id.0, reason.0))?;
        if calls == 1 { Ok(self.invent(results, hash)) } else { Err(LEFT_INLINED) }
    }

    /// Is given what the generator has yielded, and gives what to resume it with and whether that is an error.
    pub fn resume(&mut self, value: u64, frames: &Deopt) -> Result<(u64, bool), TrapCode> {
        let hash = self.note(format!("yields {} at {}", self.heap.name(value), self.show_frames(frames)))?;
        self.resumptions += 1;
        let sent = (self.invent(&[Type::Ref], hash)[0], hash % 3 == 0);
        if self.resumptions <= RESUMPTIONS { Ok(sent) } else { Err(TOO_LONG) }
    }
}
