//! Structured control flow.
//!
//! A construct gets a label, which is a block and a variable for each value that branches carry, only when
//! something first branches to it. One that nothing branches to leaves its results on the operand stack
//! and costs no IR. A branch assigns the label's variables even if it is not taken, which is harmless:
//! they are read only at the start of the label's block, and every edge to it assigns them.

use davit_jit_runtime::{Block, Hint, TrapCode};
use wasmparser::{BlockType, BrTable};

use super::Translator;
use crate::types::ValType;

/// An open `block`, `loop`, `if` or function body.
#[derive(Clone, Copy)]
pub(super) struct Frame {
    ty: BlockType,
    is_loop: bool,
    /// The height of the operand stack without the construct's parameters.
    height: usize,
    /// Where an `if` goes on a false condition, until its `else` is met. Meanwhile the operand stack has a
    /// second copy of the parameters, so that the first one survives for the other arm.
    otherwise: Option<Block>,
    label: Option<Label>,
    /// The position of the last branch that assigned the label's variables.
    assigned_at: u32,
}

#[derive(Clone, Copy)]
struct Label {
    block: Block,
    /// A range of `label_variables`.
    first: u32,
    count: u32,
}

impl Frame {
    /// The frame of a function of type `type_index`.
    pub fn body(type_index: u32) -> Self {
        Self::new(BlockType::FuncType(type_index), 0)
    }

    fn new(ty: BlockType, height: usize) -> Self {
        Self { ty, is_loop: false, height, otherwise: None, label: None, assigned_at: 0 }
    }
}

impl Label {
    fn variables(self) -> std::ops::Range<usize> {
        self.first as usize..(self.first + self.count) as usize
    }
}

impl<'a> Translator<'a> {
    pub(super) fn visit_nop(&mut self) {}

    pub(super) fn visit_unreachable(&mut self) {
        self.b.trap(TrapCode::UNREACHABLE);
        self.reachable = false;
    }

    pub(super) fn visit_block(&mut self, ty: BlockType) {
        self.open(ty);
    }

    pub(super) fn visit_loop(&mut self, ty: BlockType) {
        if let Some(frame) = self.open(ty) {
            frame.is_loop = true;
            self.continue_at_label();
        }
    }

    pub(super) fn visit_if(&mut self, ty: BlockType) {
        if !self.reachable {
            return self.visit_block(ty);
        }
        let (condition, otherwise) = (self.pop(), self.b.block());
        self.b.jump_unless(condition, otherwise);
        if let Some(frame) = self.open(ty) {
            frame.otherwise = Some(otherwise);
            let height = frame.height;
            self.work.stack.extend_from_within(height..);
        }
    }

    pub(super) fn visit_else(&mut self) {
        if self.dead_constructs > 0 {
            return;
        }
        self.fall_into_label();
        let frame = self.innermost();
        let (ty, height, otherwise) = (frame.ty, frame.height, frame.otherwise.take());
        self.work.stack.truncate(height + self.params(ty).len());
        self.resume(otherwise.expect("a valid `else` follows an `if`"));
    }

    pub(super) fn visit_end(&mut self) {
        if self.dead_constructs > 0 {
            self.dead_constructs -= 1;
            return;
        }
        let frame = self.innermost();
        match frame.otherwise {
            // With nothing to pass on, the missing `else` arm can itself be the label.
            Some(block) if frame.label.is_none() && frame.ty == BlockType::Empty => {
                frame.label = Some(Label { block, first: 0, count: 0 });
            }
            Some(_) => self.visit_else(),
            None => {}
        }
        let frame = self.innermost();
        if !frame.is_loop && frame.label.is_some() {
            self.continue_at_label();
        }
        if self.work.frames.len() == 1 && self.reachable {
            self.visit_return();
        }
        self.work.frames.pop();
    }

    pub(super) fn visit_br(&mut self, depth: u32) {
        if depth as usize + 1 == self.work.frames.len() {
            return self.visit_return();
        }
        let target = self.prepare_branch(depth);
        self.b.jump(target);
        self.reachable = false;
    }

    pub(super) fn visit_br_if(&mut self, depth: u32) {
        let condition = self.pop();
        let target = self.prepare_branch(depth);
        self.b.jump_if(condition, target);
    }

    pub(super) fn visit_br_table(&mut self, table: BrTable) {
        let index = self.pop();
        let default = self.prepare_branch(table.default());
        self.work.cases.clear();
        for depth in table.targets() {
            let target = self.prepare_branch(depth.expect("the validator has read the targets"));
            self.work.cases.push(target);
            // Each target can assign a thousand variables. The function will be refused.
            if self.b.check_size().is_err() {
                break;
            }
        }
        let cases = (0..).zip(&self.work.cases).map(|(case, &target)| (case, target, Hint::None));
        self.b.switch(index, (default, Hint::None), cases);
        self.reachable = false;
    }

    pub(super) fn visit_return(&mut self) {
        let count = self.results(self.work.frames[0].ty).len();
        self.b.ret(&self.work.stack[self.work.stack.len() - count..]);
        self.reachable = false;
    }

    /// Opens a construct, and gives its frame unless it is unreachable.
    #[inline]
    fn open(&mut self, ty: BlockType) -> Option<&mut Frame> {
        if !self.reachable {
            self.dead_constructs += 1;
            return None;
        }
        self.work.frames.push(Frame::new(ty, self.work.stack.len() - self.params(ty).len()));
        self.work.frames.last_mut()
    }

    #[inline]
    fn innermost(&mut self) -> &mut Frame {
        self.work.frames.last_mut().expect("valid code is inside a construct")
    }

    /// Passes the operands that a branch carries to the label `depth` constructs out, and gives its block.
    #[inline]
    fn prepare_branch(&mut self, depth: u32) -> Block {
        let index = self.work.frames.len() - 1 - depth as usize;
        let label = self.work.frames[index].label.unwrap_or_else(|| self.create_label(index));
        if label.count > 0 {
            self.assign(index, label);
        }
        label.block
    }

    fn create_label(&mut self, index: usize) -> Label {
        let Frame { ty, is_loop, .. } = self.work.frames[index];
        let types = if is_loop { self.params(ty) } else { self.results(ty) };
        let first = self.work.label_variables.len() as u32;
        self.work.label_variables.extend(types.iter().map(|ty| self.b.variable(ty.ir())));
        *self.work.frames[index].label.insert(Label {
            block: self.b.block(),
            first,
            count: types.len() as u32,
        })
    }

    /// A `br_table` may name one label thousands of times, and assigns its variables only once.
    fn assign(&mut self, index: usize, label: Label) {
        if std::mem::replace(&mut self.work.frames[index].assigned_at, self.position.0) != self.position.0 {
            let values = &self.work.stack[self.work.stack.len() - label.count as usize..];
            for (&variable, &value) in self.work.label_variables[label.variables()].iter().zip(values) {
                self.b.set(variable, value);
            }
        }
    }

    /// Ends the current block, if there is one, with a jump to the innermost label.
    fn fall_into_label(&mut self) {
        if self.reachable {
            // Both arms of an `if` without `else` arrive at the position of its `end`.
            self.innermost().assigned_at = 0;
            let target = self.prepare_branch(0);
            self.b.jump(target);
        }
    }

    /// Goes on in the block of the innermost label, with its variables as the construct's operands.
    fn continue_at_label(&mut self) {
        self.fall_into_label();
        let Frame { height, label, .. } = *self.innermost();
        let label = label.expect("the construct has been branched to");
        self.resume(label.block);
        self.work.stack.truncate(height);
        let variables = &self.work.label_variables[label.variables()];
        self.work.stack.extend(variables.iter().map(|&variable| self.b.get(variable)));
    }

    fn resume(&mut self, block: Block) {
        self.b.switch_to(block);
        (self.reachable, self.separate_base) = (true, None);
    }

    #[inline]
    fn params(&self, ty: BlockType) -> &'a [ValType] {
        match ty {
            BlockType::FuncType(index) => self.module.info.types[index as usize].params(),
            BlockType::Empty | BlockType::Type(_) => &[],
        }
    }

    #[inline]
    fn results(&self, ty: BlockType) -> &'a [ValType] {
        match ty {
            BlockType::Empty => &[],
            BlockType::Type(ty) => ValType::decoded(ty).alone(),
            BlockType::FuncType(index) => self.module.info.types[index as usize].results(),
        }
    }
}
