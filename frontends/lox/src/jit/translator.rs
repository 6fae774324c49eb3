//! The state of a translation from bytecode to IR, and what all its parts use: values, snapshots and calls.
//!
//! A register holds an SSA value whose type says what is known of it: an `f64` is a number, an `i32` is a
//! boolean, and a `ref` is anything. Values are boxed only where they are stored, passed or merged with others.
//! A failed guard repeats its instruction in the interpreter, which also raises every error that a guard finds.

use super::COMPILED_DEPTH;
use super::exits::{self, EXPECTED, INVALIDATED, MISSPECULATED};
use super::helpers::{self, Helper};
use super::objects::HEAP;
use crate::bytecode::*;
use crate::generators;
use crate::shapes::{Shape, ShapeId};
use crate::value::{Header, NUMBERS, Word};
use crate::vm::Vm;
use davit_generators::FrameSpec;
use davit_jit_runtime::Type::{F64, I32, Ptr, Ref};
use davit_jit_runtime::*;
use foldhash::{HashMap, HashMapExt};

/// The instructions that may be inlined in one piece of code.
const INLINING_BUDGET: usize = 400;
/// After so many discards, an instruction that has never run is compiled in its general form and not as an exit.
const MOST_GAMBLES: u32 = 4;

pub struct Translator<'v, 'p> {
    pub vm: &'v Vm<'p>,
    pub b: Draft,
    pub entry: (&'p Function, Op),
    pub depth: Value,
    pub nil: Value,
    /// The frame being translated, and the functions of those that it is inlined in.
    pub frame: Frame<'p>,
    pub callers: Vec<FunctionId>,
    pub budget: usize,
    /// Whether code that has never run is left to the interpreter.
    pub gambles: bool,
    /// The values that are objects wherever they are defined, with the shapes that cannot change.
    pub objects: HashMap<Value, Option<ShapeId>>,
    /// The words that numbers were unboxed from.
    pub boxes: HashMap<Value, Value>,
    embedded: HashMap<Word, Value>,
    pub barrier: WriteBarrier,
    /// The first failure to make something that the code needs.
    error: Option<Error>,
}

pub struct Frame<'p> {
    pub function: &'p Function,
    pub pc: usize,
    pub registers: Vec<Value>,
    /// The snapshot of the frame that it is inlined in.
    pub caller: Option<Value>,
    /// The latest snapshot before an instruction, which the block's other guards for it share.
    pub latest: Option<((Block, usize), Value)>,
}

/// Builds the code for the entry at `pc`, and says how to split it if it is a generator.
pub fn translate(
    vm: &Vm,
    function: &Function,
    pc: usize,
    discards: u32,
) -> Result<(Draft, Option<FrameSpec>), Error> {
    let (function, op) = (vm.function(function.id), function.code[pc]);
    let signature = match op {
        Op::Enter => helpers::signature(function.arity),
        Op::Loop { .. } => Signature::new([I32, Ptr], [Ref]),
        _ => Signature::new([I32, Ref], [Ref]),
    };
    let mut b = vm.compiler.jit.draft(vm.function_name(function), signature);
    b.on_exit(exits::handler(function.id, pc, discards));
    let offset = std::mem::offset_of!(Header, is_watched) as i32;
    let test = BarrierTest::Flag { base: Base::Object, offset, mask: 1, when_set: true };
    let remember = b.import(vm.compiler.helper(Helper::Remember)?);
    let nil = b.constant(Ref, Word::NIL.0);
    let mut t = Translator {
        vm,
        entry: (function, op),
        depth: b.param(0),
        nil,
        frame: Frame { function, pc, registers: vec![nil; function.registers], caller: None, latest: None },
        callers: Vec::new(),
        budget: INLINING_BUDGET,
        gambles: vm.config.threshold > Some(0) && discards < MOST_GAMBLES,
        objects: HashMap::new(),
        boxes: HashMap::new(),
        embedded: HashMap::new(),
        barrier: WriteBarrier { class: HEAP, ..WriteBarrier::new(test, Some(remember)) },
        error: None,
        b,
    };
    t.b.set_position(SourcePos(function.lines[pc]));
    t.prologue();
    t.body();
    let offset = 8 * generators::FRAME as i32;
    let spec = t.can_yield().then_some(FrameSpec { context: 1, offset, tag: None, barrier: Some(t.barrier) });
    t.error.map_or(Ok((t.b, spec)), Err)
}

impl Translator<'_, '_> {
    /// Fills the registers from the parameters.
    fn prologue(&mut self) {
        let (Frame { function, pc, .. }, source) = (&self.frame, self.b.param(1));
        let (function, pc) = (*function, *pc);
        match self.entry.1 {
            Op::Enter => {
                (0..function.inputs()).for_each(|reg| self.frame.registers[reg] = self.b.param(1 + reg));
                self.objects.extend(function.is_method.then(|| (self.b.param(2), None)));
                if !function.is_generator {
                    self.check_depth(0);
                }
            }
            Op::Loop { .. } => {
                for reg in self.vm.program.live(function, pc) {
                    self.frame.registers[reg] = self.b.load(Ref, source, 8 * reg as i32);
                }
            }
            _ => {
                for reg in self.vm.program.live(function, pc + 1) {
                    self.frame.registers[reg] =
                        self.b.load(Ref, source, 8 * (generators::VALUES + reg) as i32);
                }
                self.set(function.generator(), source);
                self.first_yield(source);
                self.frame.pc += 1;
            }
        }
    }

    /// Whether the code is a generator. That for a loop in one is not: it exits at a yield.
    pub fn can_yield(&self) -> bool {
        self.entry.0.is_generator && !matches!(self.entry.1, Op::Loop { .. })
    }

    pub fn check_depth(&mut self, pc: usize) {
        let (limit, snapshot) = (self.int(COMPILED_DEPTH), self.snapshot(pc));
        let has_room = self.b.icmp(IntCond::Ult, self.depth, limit);
        self.b.guard(has_room, snapshot, EXPECTED);
    }

    pub fn int(&mut self, value: u32) -> Value {
        self.b.constant(I32, value.into())
    }

    /// The depth of the current frame, plus `more`.
    pub fn depth_plus(&mut self, more: u32) -> Value {
        let levels = self.int(self.callers.len() as u32 + more);
        self.b.add(self.depth, levels)
    }

    pub fn op(&self) -> Op {
        self.frame.function.code[self.frame.pc]
    }

    pub fn get(&mut self, operand: Operand) -> Value {
        match operand {
            0.. => self.frame.registers[operand as usize],
            _ => self.constant(self.vm.constants[!operand as usize].get()),
        }
    }

    pub fn set(&mut self, reg: Reg, value: Value) {
        self.frame.registers[reg as usize] = value;
    }

    pub fn constant(&mut self, word: Word) -> Value {
        match (word.as_number(), word.as_object()) {
            (Some(number), _) => self.b.f64const(number),
            (_, Some(object)) => *self.embedded.entry(word).or_insert_with(|| {
                let value = self.b.embed(&self.vm.compiler.jit.root(word.0));
                let can_change =
                    matches!(self.vm.shapes.borrow().get(object.shape()), Shape::Instance { .. });
                self.objects.insert(value, (!can_change).then(|| object.shape()));
                value
            }),
            _ if word == Word::NIL => self.nil,
            _ => self.int(word.is_truthy().into()),
        }
    }

    pub fn boxed(&mut self, value: Value) -> Value {
        match self.b.type_of(value) {
            F64 => self.boxes.get(&value).copied().unwrap_or_else(|| self.b.box_float(NUMBERS, value)),
            I32 => {
                let [yes, no] = [Word::TRUE, Word::FALSE].map(|word| self.b.constant(Ref, word.0));
                self.b.select(value, yes, no)
            }
            _ => value,
        }
    }

    /// Guards that `operand` is a number, which its register then holds unboxed.
    pub fn number(&mut self, operand: Operand) -> Value {
        let value = self.get(operand);
        if self.b.type_of(value) == F64 {
            return value;
        }
        let word = self.boxed(value);
        let is_number = self.b.is_float(NUMBERS, word);
        self.guard(is_number);
        let number = self.b.unbox_float(NUMBERS, word);
        if self.b.func()[number].op == Opcode::UnboxFloat && self.b.func()[number].args[0] == word {
            self.boxes.insert(number, word);
        }
        self.frame.registers.iter_mut().filter(|held| **held == value).for_each(|held| *held = number);
        number
    }

    pub fn truth(&mut self, value: Value) -> Value {
        match self.b.type_of(value) {
            I32 => value,
            ty if ty == F64 || self.objects.contains_key(&value) => self.int(1),
            _ => {
                let greatest_falsey = self.b.constant(Ref, Word::FALSE.0);
                self.b.icmp(IntCond::Ugt, value, greatest_falsey)
            }
        }
    }

    /// The frames, for going on at `pc` of the current one.
    pub fn snapshot(&mut self, pc: usize) -> Value {
        let Frame { function, caller, ref registers, .. } = self.frame;
        let live = self.vm.program.live(function, pc).map(|reg| registers[reg]);
        let values: Vec<_> = live.chain(caller.is_none().then_some(self.depth)).collect();
        self.b.snapshot_in(caller, Resume { function: function.id, position: pc as u32 }, &values)
    }

    /// The frames as they were before the current instruction.
    pub fn before(&mut self) -> Value {
        let place = (self.b.current_block(), self.frame.pc);
        match self.frame.latest {
            Some((latest, snapshot)) if latest == place => snapshot,
            _ => {
                let snapshot = self.snapshot(place.1);
                self.frame.latest.insert((place, snapshot)).1
            }
        }
    }

    pub fn guard(&mut self, condition: Value) {
        let snapshot = self.before();
        self.b.guard(condition, snapshot, MISSPECULATED);
    }

    /// Leaves the current instruction to the interpreter, and ends the block.
    pub fn exit<T>(&mut self, reason: Reason) -> Option<T> {
        let snapshot = self.before();
        self.b.exit(snapshot, reason);
        None
    }

    /// Where the frames are during the current instruction, which is all that a trace needs.
    pub fn position(&mut self) -> Value {
        let resume = Resume { function: self.frame.function.id, position: self.frame.pc as u32 + 1 };
        self.b.snapshot_in(self.frame.caller, resume, &[])
    }

    /// Ends an instruction that may have invalidated the code, and whose result is `value`.
    pub fn after_call(&mut self, value: Value) -> Value {
        let dst = self.frame.function.written(self.frame.pc).map(|dst| dst as usize);
        let old = dst.map(|dst| std::mem::replace(&mut self.frame.registers[dst], value));
        let snapshot = self.snapshot(self.frame.pc + 1);
        self.b.patch_point(snapshot, INVALIDATED);
        dst.zip(old).into_iter().for_each(|(dst, old)| self.frame.registers[dst] = old);
        value
    }

    pub fn import(&mut self, func: Result<&Func, Error>) -> FuncId {
        func.map(|func| self.b.import(func)).unwrap_or_else(|error| {
            self.error.get_or_insert(error);
            self.b.func().id
        })
    }

    pub fn helper(&mut self, helper: Helper) -> FuncId {
        self.import(self.vm.compiler.helper(helper))
    }

    /// Has the runtime do the current instruction.
    pub fn step(&mut self) -> Value {
        let operands = self.vm.program.operands(self.op());
        let operands: Vec<_> = operands.into_iter().map(|operand| self.boxed_operand(operand)).collect();
        let leading = [self.depth_plus(0), self.int(self.frame.function.id), self.int(self.frame.pc as u32)];
        let (step, position) = (self.helper(Helper::Step), self.position());
        self.b.during_call(position);
        let result = self.b.call_vector(step, &leading, &operands)[0];
        match self.op() {
            Op::Call { .. } | Op::Invoke { .. } | Op::InvokeSuper { .. } | Op::SetGlobal { .. } => {
                self.after_call(result)
            }
            _ => result,
        }
    }

    pub fn boxed_operand(&mut self, operand: Operand) -> Value {
        let value = self.get(operand);
        self.boxed(value)
    }
}
