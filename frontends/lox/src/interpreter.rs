//! The bytecode interpreter. It does the common cases itself, and leaves the others to [`crate::operations`].

use crate::bytecode::*;
use crate::generators;
use crate::jit::Entered;
use crate::operations::Callee;
use crate::shapes::{self, Action, Place};
use crate::value::Word;
use crate::vm::{Frame, Vm, fail};
use davit_jit_runtime::Trap;
use std::cell::Cell;

impl Vm<'_> {
    /// Runs the innermost `count` frames, and gives what the outermost of them returns or yields.
    pub fn interpret(&self, count: usize) -> Result<Word, Trap> {
        let floor = self.frames.borrow().len() - count;
        let constants = self.constants.as_ptr();
        'frames: loop {
            let Frame { function, pc, depth, base } =
                *self.frames.borrow().last().expect("a frame is running");
            let (code, sites, mut pc) = (&function.code[..], &function.sites[..], pc as usize);
            let registers = &self.stack[base..];
            // SAFETY: the compiler names only constants that exist and registers of the frame, which `push`
            // has found room for.
            let slot = |operand: Operand| unsafe {
                match operand {
                    0.. => registers.get_unchecked(operand as usize),
                    _ => &*constants.add(!operand as usize),
                }
            };
            let get = |operand| slot(operand).get();
            // SAFETY: likewise.
            let set = |reg: Reg, value| unsafe { registers.get_unchecked(reg as usize).set(value) };
            let numbers = |a, b| get(a).as_number().zip(get(b).as_number());

            /// Evaluates something that may fail or call, and so must know where this frame is.
            macro_rules! slow {
                ($work:expr) => {{
                    self.frames.borrow_mut().last_mut().expect("a frame is running").pc = pc as u32;
                    self.depth.set(depth);
                    $work
                }};
            }
            macro_rules! with_numbers {
                ($a:expr, $b:expr) => {
                    match numbers($a, $b) {
                        Some(both) => both,
                        None => return slow!(fail("Operands must be numbers.")),
                    }
                };
            }
            /// Sets the result of a test, and saves a dispatch if the next instruction jumps on it.
            macro_rules! decide {
                ($dst:expr, $truth:expr) => {{
                    let truth = $truth;
                    set($dst, Word::bool(truth));
                    if let Op::JumpIf { src, when, by } = code[pc]
                        && src == $dst
                    {
                        pc = if truth == when { target(pc, by) } else { std::hint::black_box(pc + 1) };
                    }
                }};
            }

            let result = loop {
                // SAFETY: jumps stay within the code, which ends with a return, and each instruction has a site.
                let (op, site) = unsafe { (code.get_unchecked(pc), sites.get_unchecked(pc)) };
                pc += 1;
                match *op {
                    Op::Enter | Op::Loop { .. } => {
                        if site.is_due() {
                            match slow!(self.enter_compiled())? {
                                Entered::No => {}
                                Entered::Returned(result) => break result,
                                Entered::Exited => continue 'frames,
                            }
                        }
                    }
                    Op::Move { dst, src } => set(dst, get(src)),
                    Op::GetGlobal { dst, name } => match self.globals[name as usize].get() {
                        Word::UNDEFINED => return slow!(self.undefined("variable", name)),
                        value => set(dst, value),
                    },
                    Op::SetGlobal { name, src, defines } => {
                        if self.unchanged[name as usize].holds() {
                            slow!(self.set_global(name, get(src), defines))?;
                        } else {
                            self.globals[name as usize].set(get(src));
                        }
                    }
                    Op::GetCapture { dst, index } => set(dst, get(0).object().get(1 + index as usize)),
                    Op::NewCell { dst, src } => {
                        self.make_room(0)?;
                        set(dst, self.heap.object(shapes::CELL, [get(src)]));
                    }
                    Op::GetCell { dst, cell } => set(dst, get(cell).object().get(1)),
                    Op::SetCell { cell, src } => self.heap.store(get(cell).object(), 1, get(src)),
                    Op::Add { dst, a, b } => match numbers(a, b) {
                        Some((a, b)) => set(dst, Word::number(a + b)),
                        None => {
                            site.is_mixed.set(true);
                            set(dst, slow!(self.concatenate(get(a), get(b)))?);
                        }
                    },
                    Op::Subtract { dst, a, b } => {
                        let (a, b) = with_numbers!(a, b);
                        set(dst, Word::number(a - b));
                    }
                    Op::Multiply { dst, a, b } => {
                        let (a, b) = with_numbers!(a, b);
                        set(dst, Word::number(a * b));
                    }
                    Op::Divide { dst, a, b } => {
                        let (a, b) = with_numbers!(a, b);
                        set(dst, Word::number(a / b));
                    }
                    Op::Less { dst, a, b, when } => {
                        let (a, b) = with_numbers!(a, b);
                        decide!(dst, (a < b) == when);
                    }
                    Op::Equal { dst, a, b, when } => {
                        if numbers(a, b).is_none() {
                            site.is_mixed.set(true);
                        }
                        decide!(dst, get(a).equals(get(b)) == when);
                    }
                    Op::Negate { dst, src } => match get(src).as_number() {
                        Some(number) => set(dst, Word::number(-number)),
                        None => return slow!(fail("Operand must be a number.")),
                    },
                    Op::Not { dst, src } => decide!(dst, !get(src).is_truthy()),
                    Op::Jump { by } => pc = target(pc - 1, by),
                    Op::JumpIf { src, when, by } => {
                        if get(src).is_truthy() == when {
                            pc = std::hint::black_box(target(pc - 1, by));
                        }
                    }
                    Op::GetField { dst, object, .. } => {
                        match get(object).as_object().and_then(|object| site.find(object.shape())) {
                            Some(Action::Field(Place { word, is_spilled: false })) => {
                                set(dst, get(object).object().get(word.into()));
                            }
                            _ => {
                                self.make_room(0)?;
                                set(dst, slow!(self.get_property(*op, site, get(object), get(object)))?);
                            }
                        }
                    }
                    Op::SetField { object, src, .. } => {
                        match get(object).as_object().and_then(|object| site.find(object.shape())) {
                            Some(Action::Field(Place { word, is_spilled: false })) => {
                                self.heap.store(get(object).object(), word.into(), get(src));
                            }
                            _ => {
                                self.make_room(0)?;
                                slow!(self.set_property(*op, site, get(object), get(src)))?;
                            }
                        }
                    }
                    Op::GetSuper { base, .. } => {
                        self.make_room(0)?;
                        set(base, slow!(self.get_property(*op, site, get(base), get(base + 1)))?);
                    }
                    Op::Call { base: at, count }
                    | Op::Invoke { base: at, count, .. }
                    | Op::InvokeSuper { base: at, count, .. } => {
                        self.make_room(0)?;
                        match slow!(self.prepare_call(op, site, &registers[at as usize..], count))? {
                            Callee::Finished(result) => set(at, result),
                            Callee::Function(function) => {
                                self.push(Frame {
                                    function,
                                    pc: 0,
                                    depth: depth + 1,
                                    base: base + at as usize,
                                })?;
                                continue 'frames;
                            }
                        }
                    }
                    Op::Closure { dst, function } => {
                        self.make_room(0)?;
                        let captures =
                            self.function(function).captures.iter().map(|capture| match *capture {
                                Capture::Local(reg) => get(reg),
                                Capture::Outer(index) => get(0).object().get(1 + index as usize),
                            });
                        set(dst, self.heap.object(shapes::CLOSURES + function, captures));
                    }
                    Op::Class { base, class, .. } => {
                        self.make_room(0)?;
                        let parts = registers[base as usize..].iter().map(Cell::get);
                        set(base, slow!(self.new_class(class, parts))?);
                    }
                    Op::Print { src } => slow!(self.print(get(src)))?,
                    Op::Return { src } => {
                        if function.is_generator {
                            generators::close(get(function.generator()).object());
                        }
                        break get(src);
                    }
                    Op::Start => {
                        self.make_room(0)?;
                        let generator = self.new_generator(function);
                        set(function.generator(), generator.word());
                        slow!(self.suspend(function, pc, registers))?;
                        break generator.word();
                    }
                    Op::Yield { src, .. } => {
                        slow!(self.suspend(function, pc, registers))?;
                        break get(src);
                    }
                }
            };
            let mut frames = self.frames.borrow_mut();
            frames.pop();
            if frames.len() == floor {
                return Ok(result);
            }
            set(0, result);
        }
    }
}
