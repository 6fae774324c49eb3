//! What an exit hands to the client, whether compiled code or the reference interpreter took it.

use crate::*;
use foldhash::HashMap;

/// One value of a decoded frame or object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Datum {
    /// A value of this type, with these bits, extended with zeros.
    Word(Type, u64),
    /// A `v128`: its low and its high half.
    Vector([u64; 2]),
    /// A `ptr` into the object of a reference, which it follows.
    Interior {
        /// The word of the reference.
        base: u64,
        /// The address minus that word, wrapping.
        offset: u64,
    },
    /// An object that was never allocated, by its index in [`Deopt::objects`].
    Object(usize),
}

impl Datum {
    /// The bits of the value, unless it is a vector, or an object that is still to be allocated.
    pub fn bits(self) -> Option<u64> {
        match self {
            Self::Word(_, bits) => Some(bits),
            Self::Interior { base, offset } => Some(base.wrapping_add(offset)),
            Self::Vector(_) | Self::Object(_) => None,
        }
    }

    /// The word that a collector must see, if there is one.
    pub fn root(&mut self) -> Option<&mut u64> {
        match self {
            Self::Word(Type::Ref, word) | Self::Interior { base: word, .. } => Some(word),
            _ => None,
        }
    }
}

/// One frame for the client's interpreter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExitFrame {
    /// Where it resumes.
    pub resume: Resume,
    /// Its values, in the order of the snapshot.
    pub values: Vec<(Datum, Note)>,
}

/// An object that the code never allocated. Its fields refer only to earlier objects.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VirtualObject {
    /// The client's number for its kind.
    pub shape: u32,
    /// Its fields.
    pub fields: Vec<(Datum, Note)>,
}

/// A snapshot with the values that it had when the code left.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Deopt {
    /// The id of the exit; 0 for a call or a yield.
    pub id: ExitId,
    /// The reason of the exit; 0 for a call or a yield.
    pub reason: Reason,
    /// The source position of the instruction.
    pub position: SourcePos,
    /// The frames, outermost first.
    pub frames: Vec<ExitFrame>,
    /// The objects to allocate. Each is here once, however often it is referred to.
    pub objects: Vec<VirtualObject>,
}

impl Deopt {
    /// The values of all frames, and the fields of all objects.
    pub fn values(&self) -> impl Iterator<Item = (Datum, Note)> {
        let fields = self.objects.iter().flat_map(|object| &object.fields);
        self.frames.iter().flat_map(|frame| &frame.values).chain(fields).copied()
    }

    /// The same values, to change.
    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Datum> {
        let fields = self.objects.iter_mut().flat_map(|object| &mut object.fields);
        self.frames.iter_mut().flat_map(|frame| &mut frame.values).chain(fields).map(|value| &mut value.0)
    }

    /// Gives `visit` each reference as a word that it may change.
    pub fn visit_roots(&mut self, visit: impl FnMut(&mut u64)) {
        self.values_mut().filter_map(Datum::root).for_each(visit);
    }
}

impl Function {
    /// The frames of `inst`, which takes a snapshot. `datum` gives each value that is not an object.
    ///
    /// Objects are numbered as they are completed, going through the frames from the outermost.
    pub fn decode(&self, inst: Value, mut datum: impl FnMut(Value) -> Datum) -> Deopt {
        let node = &self[inst];
        let mut deopt = Deopt { position: self.positions[inst.index()], ..Deopt::default() };
        if node.op.has(Effects::EXITS) {
            (deopt.id, deopt.reason) = (node.exit_id(), node.reason());
        }
        let frames =
            std::iter::successors(self.snapshot_of(node), |&inner| self.caller_snapshot(&self[inner]));
        let mut pending: Vec<_> = frames.map(|snapshot| (snapshot, false)).collect();
        let mut numbers = HashMap::default();
        while let Some((value, expanded)) = pending.pop() {
            let node = &self[value];
            if numbers.contains_key(&value) {
                continue;
            } else if !expanded {
                let objects = self.operands(node).iter().filter(|&&part| self[part].op == Opcode::Object);
                pending.push((value, true));
                pending.extend(objects.rev().map(|&object| (object, false)));
                continue;
            }
            let values = self.noted_values(node).map(|(part, note)| {
                (numbers.get(&part).map_or_else(|| datum(part), |&number| Datum::Object(number)), note)
            });
            let values = values.collect();
            if node.op == Opcode::Object {
                numbers.insert(value, deopt.objects.len());
                deopt.objects.push(VirtualObject { shape: node.object_shape(), fields: values });
            } else {
                deopt.frames.push(ExitFrame { resume: self.resume(node), values });
            }
        }
        deopt
    }
}
