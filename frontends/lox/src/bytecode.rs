//! The register bytecode that the interpreter runs and the JIT translates.
//!
//! A frame's registers are its closure, its receiver, its parameters, then locals and temporaries. A call
//! lays out the first three from its `base` register on, where the callee's frame then starts and where it
//! leaves its result. A variable that is both captured and assigned lives in a cell; closures copy the others.

use crate::feedback::Site;
use std::cell::OnceCell;

/// A register of the frame.
pub type Reg = i32;
/// A register or, if negative, the complement of an index into [`Program::constants`].
pub type Operand = i32;
/// An index into [`Program::names`], which is also the number of the global of that name.
pub type Name = u32;
/// An index into [`Program::functions`].
pub type FunctionId = u32;

/// The names that the VM itself looks for, which every program numbers first.
pub const KNOWN_NAMES: [&str; 5] = ["init", "clock", "next", "send", "done"];
pub const INIT: Name = 0;
pub const CLOCK: Name = 1;
pub const NEXT: Name = 2;
pub const SEND: Name = 3;
pub const DONE: Name = 4;

/// One instruction. A jump goes `by` so many instructions from the next.
#[derive(Clone, Copy, Debug)]
#[rustfmt::skip]
pub enum Op {
    /// The first of every function.
    Enter,
    /// The first of a loop of `len` instructions, whose last is the only jump back to it.
    Loop { len: u32 },
    Move { dst: Reg, src: Operand },
    GetGlobal { dst: Reg, name: Name },
    SetGlobal { name: Name, src: Operand, defines: bool },
    GetCapture { dst: Reg, index: u32 },
    NewCell { dst: Reg, src: Operand },
    GetCell { dst: Reg, cell: Reg },
    SetCell { cell: Reg, src: Operand },
    Add { dst: Reg, a: Operand, b: Operand },
    Subtract { dst: Reg, a: Operand, b: Operand },
    Multiply { dst: Reg, a: Operand, b: Operand },
    Divide { dst: Reg, a: Operand, b: Operand },
    /// Whether the truth of `a < b` is `when`.
    Less { dst: Reg, a: Operand, b: Operand, when: bool },
    Equal { dst: Reg, a: Operand, b: Operand, when: bool },
    Negate { dst: Reg, src: Operand },
    Not { dst: Reg, src: Operand },
    Jump { by: i32 },
    JumpIf { src: Operand, when: bool, by: i32 },
    GetField { dst: Reg, object: Operand, name: Name },
    SetField { object: Operand, name: Name, src: Operand },
    /// Binds a method of the class in `base` to the receiver after it.
    GetSuper { base: Reg, name: Name },
    Call { base: Reg, count: u8 },
    Invoke { base: Reg, count: u8, name: Name },
    /// Calls a method of the class in `base`.
    InvokeSuper { base: Reg, count: u8, name: Name },
    Closure { dst: Reg, function: FunctionId },
    /// Makes a class from the superclass in `base` and the closures of `count` methods after it.
    Class { base: Reg, count: u32, class: u32 },
    Print { src: Operand },
    Return { src: Operand },
    /// Returns a new generator, which will go on from here.
    Start,
    Yield { dst: Reg, src: Operand },
}

impl Op {
    /// The register for the result, if any register will do.
    pub fn dst_mut(&mut self) -> Option<&mut Reg> {
        use Op::*;
        match self {
            Move { dst, .. } | GetGlobal { dst, .. } | GetCapture { dst, .. } | NewCell { dst, .. } => {
                Some(dst)
            }
            Add { dst, .. } | Subtract { dst, .. } | Multiply { dst, .. } | Divide { dst, .. } => Some(dst),
            Less { dst, .. } | Equal { dst, .. } | Negate { dst, .. } | Not { dst, .. } => Some(dst),
            GetCell { dst, .. } | GetField { dst, .. } | Closure { dst, .. } | Yield { dst, .. } => Some(dst),
            _ => None,
        }
    }
}

/// Where the jump `by` at `pc` goes.
pub fn target(pc: usize, by: i32) -> usize {
    (pc + 1).wrapping_add_signed(by as isize)
}

/// Where a new closure finds a variable, in the frame that makes it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Capture {
    Local(Reg),
    Outer(u32),
}

#[derive(Default)]
pub struct Function {
    pub id: FunctionId,
    /// The script has none.
    pub name: Option<Name>,
    pub arity: usize,
    pub registers: usize,
    pub is_method: bool,
    pub is_generator: bool,
    pub captures: Vec<Capture>,
    /// These three have an entry for each instruction.
    pub code: Vec<Op>,
    pub lines: Vec<u32>,
    pub sites: Vec<Site>,
    pub liveness: OnceCell<Vec<u64>>,
}

impl Function {
    /// The registers that a caller fills.
    pub fn inputs(&self) -> usize {
        self.arity + 2
    }

    /// Where a generator function keeps its generator.
    pub fn generator(&self) -> Reg {
        self.inputs() as Reg
    }

    /// The register that the instruction at `pc` sets.
    pub fn written(&self, pc: usize) -> Option<Reg> {
        match self.code[pc] {
            Op::GetSuper { base, .. } | Op::Call { base, .. } | Op::Class { base, .. } => Some(base),
            Op::Invoke { base, .. } | Op::InvokeSuper { base, .. } => Some(base),
            Op::Start => Some(self.generator()),
            mut op => op.dst_mut().copied(),
        }
    }
}

pub struct ClassDeclaration {
    pub name: Name,
    pub inherits: bool,
    pub methods: Vec<(Name, FunctionId)>,
    /// The fields that its methods set on `this`.
    pub fields: Vec<Name>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Constant {
    Word(u64),
    String(String),
}

/// A compiled script, which is the first of its functions.
#[derive(Default)]
pub struct Program {
    pub functions: Vec<Function>,
    pub classes: Vec<ClassDeclaration>,
    pub constants: Vec<Constant>,
    pub names: Vec<String>,
}

impl Program {
    /// What `op` reads, in order.
    pub fn operands(&self, op: Op) -> Vec<Operand> {
        use Op::*;
        match op {
            Enter | Loop { .. } | GetGlobal { .. } | Jump { .. } | Start => vec![],
            GetCapture { .. } => vec![0],
            Move { src, .. } | SetGlobal { src, .. } | NewCell { src, .. } | Negate { src, .. } => vec![src],
            Not { src, .. } | JumpIf { src, .. } | Print { src } | Return { src } | Yield { src, .. } => {
                vec![src]
            }
            GetCell { cell: src, .. } | GetField { object: src, .. } => vec![src],
            Add { a, b, .. } | Subtract { a, b, .. } | Multiply { a, b, .. } | Divide { a, b, .. } => {
                vec![a, b]
            }
            Less { a, b, .. } | Equal { a, b, .. } => vec![a, b],
            SetCell { cell: object, src } | SetField { object, src, .. } => vec![object, src],
            GetSuper { base, .. } => vec![base, base + 1],
            Call { base, count } => [base].into_iter().chain(base + 2..base + 2 + count as Reg).collect(),
            Invoke { base, count, .. } => (base + 1..base + 2 + count as Reg).collect(),
            InvokeSuper { base, count, .. } => (base..base + 2 + count as Reg).collect(),
            Class { base, count, .. } => (base..=base + count as Reg).collect(),
            Closure { function, .. } => {
                let source = |capture: &Capture| if let Capture::Local(reg) = *capture { reg } else { 0 };
                self.functions[function as usize].captures.iter().map(source).collect()
            }
        }
    }

    /// The registers that `function` may still read when it is about to run the instruction at `pc`, in order.
    pub fn live<'f>(&self, function: &'f Function, pc: usize) -> impl Iterator<Item = usize> + use<'f> {
        let words = function.registers.div_ceil(64);
        let set = &function.liveness.get_or_init(|| self.liveness(function, words))[pc * words..];
        (0..function.registers).filter(|reg| set[reg / 64] >> (reg % 64) & 1 != 0)
    }

    /// A bit set of `words` words for each instruction, found by going backwards until nothing changes.
    fn liveness(&self, function: &Function, words: usize) -> Vec<u64> {
        let (mut sets, mut changed) = (vec![0u64; function.code.len() * words], true);
        while std::mem::take(&mut changed) {
            for (pc, &op) in function.code.iter().enumerate().rev() {
                let successors = match op {
                    Op::Return { .. } => [None, None],
                    Op::Jump { by } => [Some(target(pc, by)), None],
                    Op::JumpIf { by, .. } => [Some(target(pc, by)), Some(pc + 1)],
                    _ => [Some(pc + 1), None],
                };
                let mut reads = self.operands(op);
                if function.is_generator && !matches!(op, Op::Enter | Op::Start) {
                    reads.push(function.generator());
                }
                for word in 0..words {
                    let bit =
                        |reg: Reg| if reg >= 0 && reg as usize / 64 == word { 1 << (reg % 64) } else { 0 };
                    let after =
                        successors.iter().flatten().fold(0, |set, next| set | sets[next * words + word]);
                    let kept = after & !function.written(pc).map_or(0, bit);
                    let before = reads.iter().fold(kept, |set, &reg| set | bit(reg));
                    changed |= std::mem::replace(&mut sets[pc * words + word], before) != before;
                }
            }
        }
        sets
    }
}
