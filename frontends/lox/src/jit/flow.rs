//! Translates the control flow of one frame.
//!
//! Edges wait until the lowest position that any leads to is translated, so a merge knows all its inputs and
//! keeps a register unboxed if they all agree. The top of a loop cannot know its back edge: it goes by what the
//! interpreter has seen there, and the back edge guards that. Code that starts inside a loop reaches that loop's
//! top as if by a forward edge, which peels the rest of the first trip and keeps the graph reducible.

use super::exits::EXPECTED;
use super::translator::Translator;
use crate::bytecode::*;
use davit_jit_runtime::Type::{F64, Ref};
use davit_jit_runtime::{Block, Hint, SourcePos, Value, Variable};
use std::collections::{BTreeMap, HashMap, HashSet};

/// An empty block that is still to be continued, with the values that it passes on.
pub type Edge = (Block, Vec<Value>);

/// The top of a loop: the registers that are numbers there, and the variables of those that the loop sets.
struct Header {
    block: Block,
    variables: Vec<(Reg, Variable, bool)>,
}

impl Translator<'_, '_> {
    /// Translates the current frame from its position on. If it is inlined, gives its result, unless it has none.
    pub fn body(&mut self) -> Option<Value> {
        let function = self.frame.function;
        let mut waiting = BTreeMap::<usize, Vec<Edge>>::new();
        let (mut headers, mut returns) = (HashMap::new(), Vec::new());
        loop {
            let pc = self.frame.pc;
            self.b.set_position(SourcePos(function.lines[pc]));
            let mut next = match function.code[pc] {
                Op::Loop { len } => {
                    headers.insert(pc, self.open_loop(len as usize));
                    Some(pc + 1)
                }
                Op::Jump { by } => match headers.get(&target(pc, by)) {
                    Some(header) if by < 0 => self.close_loop(header, target(pc, by)),
                    _ => Some(target(pc, by)),
                },
                Op::JumpIf { src, when, by } => {
                    let value = self.get(src);
                    let truth = self.truth(value);
                    match self.b.func().constant(truth) {
                        Some(known) if (known != 0) == when => Some(target(pc, by)),
                        Some(_) => Some(pc + 1),
                        None => {
                            let taken = self.b.block();
                            self.b.jump_when(truth, when, taken, Hint::None);
                            waiting
                                .entry(target(pc, by))
                                .or_default()
                                .push((taken, self.live_values(target(pc, by))));
                            Some(pc + 1)
                        }
                    }
                }
                Op::Return { src } if self.frame.caller.is_some() => {
                    let result = self.get(src);
                    returns.push(self.leave(vec![result]));
                    None
                }
                Op::Return { .. } if function.is_generator && !self.can_yield() => self.exit(EXPECTED),
                Op::Return { src } => {
                    let result = self.boxed_operand(src);
                    self.b.ret(&[result]);
                    None
                }
                op => self.instruction(op).map(|()| pc + 1),
            };
            if let Some(pc) = next.take_if(|next| waiting.keys().next().is_some_and(|first| first <= next)) {
                let values = self.live_values(pc);
                waiting.entry(pc).or_default().push(self.leave(values));
            }
            self.frame.pc = match next {
                Some(pc) => pc,
                None => {
                    let Some((pc, edges)) = waiting.pop_first() else { return self.merge_results(returns) };
                    let values = self.merge(edges);
                    self.frame.registers.fill(self.nil);
                    self.vm
                        .program
                        .live(function, pc)
                        .zip(values)
                        .for_each(|(reg, value)| self.set(reg as Reg, value));
                    pc
                }
            };
        }
    }

    fn live_values(&self, pc: usize) -> Vec<Value> {
        self.vm.program.live(self.frame.function, pc).map(|reg| self.frame.registers[reg]).collect()
    }

    /// Ends the block with an edge.
    pub fn leave(&mut self, values: Vec<Value>) -> Edge {
        let block = self.b.block();
        self.b.jump(block);
        (block, values)
    }

    /// Joins `edges`, of which there is at least one, and gives their values.
    fn merge(&mut self, mut edges: Vec<Edge>) -> Vec<Value> {
        let mut values = edges[0].1.clone();
        if edges.len() == 1 {
            self.b.switch_to(edges.remove(0).0);
            return values;
        }
        let (joined, mut variables) = (self.b.block(), Vec::new());
        for (index, &first) in values.iter().enumerate() {
            if edges.iter().any(|edge| edge.1[index] != first) {
                let agree = edges.iter().all(|edge| self.b.type_of(edge.1[index]) == self.b.type_of(first));
                let ty = if agree { self.b.type_of(first) } else { Ref };
                variables.push((index, self.b.variable(ty), agree));
            }
        }
        for (block, incoming) in edges {
            self.b.switch_to(block);
            for &(index, variable, agree) in &variables {
                let value = if agree { incoming[index] } else { self.boxed(incoming[index]) };
                self.b.set(variable, value);
            }
            self.b.jump(joined);
        }
        self.b.switch_to(joined);
        variables.into_iter().for_each(|(index, variable, _)| values[index] = self.b.get(variable));
        values
    }

    /// Joins any edges that pass one value each.
    pub fn merge_results(&mut self, edges: Vec<Edge>) -> Option<Value> {
        (!edges.is_empty()).then(|| self.merge(edges)[0])
    }

    fn open_loop(&mut self, len: usize) -> Header {
        let (function, pc) = (self.frame.function, self.frame.pc);
        let written: HashSet<_> = (pc..pc + len).filter_map(|pc| function.written(pc)).collect();
        let tier = function.sites[pc].tier.borrow();
        let mut header = Header { block: self.b.block(), variables: Vec::new() };
        for reg in self.vm.program.live(function, pc) {
            let is_number = match tier.as_ref().and_then(|tier| tier.mixed.get(reg)) {
                Some(&is_mixed) => !is_mixed,
                None => self.b.type_of(self.frame.registers[reg]) == F64,
            };
            if written.contains(&(reg as Reg)) {
                header.variables.push((
                    reg as Reg,
                    self.b.variable(if is_number { F64 } else { Ref }),
                    is_number,
                ));
            } else if is_number {
                self.number(reg as Reg);
            }
        }
        self.close_loop(&header, pc);
        self.b.switch_to(header.block);
        for &(reg, variable, _) in &header.variables {
            self.frame.registers[reg as usize] = self.b.get(variable);
        }
        if self.can_yield() {
            // The loop may yield, and a suspended frame has no room for both forms of a number.
            self.boxes.clear();
        }
        header
    }

    /// Ends the block by going to the top of the loop at `pc`.
    fn close_loop(&mut self, header: &Header, pc: usize) -> Option<usize> {
        (self.frame.pc, self.frame.latest) = (pc, None);
        for &(reg, variable, is_number) in &header.variables {
            let value = if is_number { self.number(reg) } else { self.boxed_operand(reg) };
            self.b.set(variable, value);
        }
        if self.frame.function.is_generator {
            // A generator that dies lets go of its code.
            let generator = self.get(self.frame.function.generator());
            self.b.keep_alive(generator);
        }
        self.b.jump(header.block);
        None
    }
}
