//! Reads a text in one pass, straight into functions.
//!
//! A register exists from its first mention. Blocks and symbols may be named before they are defined, so
//! such operands are filled in when the function, or the text, has ended. Nothing recurses.

mod allocation;
mod instruction;
mod operand;

use super::{Import, Item, Module, ParseError};
use crate::*;
use cranelift_entity::{EntityRef, PrimaryMap};
use davit_ir_core::Slot;
use davit_ir_core::text::{Cursor, Kind, Parsed, fail};
use std::collections::{HashMap, HashSet};

/// A name, and where it is in the text.
#[derive(Clone)]
struct Mention {
    name: String,
    at: usize,
}

/// The state of reading one function.
struct Parser<'a, 's> {
    input: &'a mut Cursor<'s>,
    names: &'static [&'static str],
    /// The opcodes of each name.
    opcodes: &'a HashMap<&'static str, Vec<u16>>,
    item: Item,
    vregs: HashMap<String, VReg>,
    /// By register: its first mention, until its type is known.
    untyped: PrimaryMap<VReg, Option<Mention>>,
    blocks: HashMap<String, Block>,
    slots: HashMap<String, Operand>,
    variables: HashMap<String, Operand>,
    /// The labels that operands name. Until the function ends, their payloads are indices of this.
    labels: Vec<Mention>,
    /// By edge: its label and the number of its arguments.
    targets: Vec<(usize, usize)>,
    /// The symbols that are given by name. Until the text ends, each operand has an index of this, and the flag `UNDEF`.
    symbols: &'a mut Vec<Mention>,
    /// The debug values for the next instruction.
    debug: Vec<[Operand; 2]>,
    /// By instruction.
    lines: Vec<u32>,
}

pub(super) fn module(
    source: &str,
    descriptors: &'static [Descriptor],
    names: &'static [&'static str],
) -> Result<Module, ParseError> {
    let mut function = None;
    items(&mut Cursor::new(source), descriptors, names, &mut function)
        .map_err(|fault| fault.locate(source, function.as_deref()))
}

fn items(
    input: &mut Cursor<'_>,
    descriptors: &'static [Descriptor],
    names: &'static [&'static str],
    function: &mut Option<String>,
) -> Parsed<Module> {
    let mut opcodes = HashMap::<_, Vec<_>>::new();
    descriptors.iter().zip(0..).for_each(|(row, opcode)| opcodes.entry(row.name).or_default().push(opcode));
    let (mut module, mut symbols) = (Module::default(), Vec::new());
    // A name that several items have stands for none of them.
    let (mut numbers, mut taken) = (HashMap::<String, Option<u32>>::new(), HashSet::new());
    while input.skip_lines() != Kind::End {
        *function = None;
        let is_import =
            input.word("`func` or `import`", |word| ["func", "import"].iter().position(|&w| w == word))? == 1;
        let (at, name) = (input.peek().at, input.string("a name")?);
        *function = Some(name.clone());
        let symbol =
            if input.eat("#") { input.integer("the number of a symbol")? } else { taken.len() as u32 };
        if !taken.insert(symbol) {
            return fail(at, format!("an earlier function or import is symbol {symbol} too"));
        }
        numbers.entry(name.clone()).and_modify(|number| *number = None).or_insert(Some(symbol));
        let signature = input.signature()?;
        if is_import {
            module.imports.push(Import { name, symbol, signature });
        } else {
            let func = Function { name, symbol, signature, ..Function::new(descriptors) };
            let allocation = input.eat("allocated").then(Allocation::default);
            let mut parser = Parser {
                item: Item { func, allocation, offsets: [(Site::Function, at)].into() },
                input,
                names,
                opcodes: &opcodes,
                vregs: HashMap::new(),
                untyped: PrimaryMap::new(),
                blocks: HashMap::new(),
                slots: [("outgoing".into(), Operand::OUTGOING), ("incoming".into(), Operand::INCOMING)]
                    .into(),
                variables: HashMap::new(),
                labels: Vec::new(),
                targets: Vec::new(),
                symbols: &mut symbols,
                debug: Vec::new(),
                lines: Vec::new(),
            };
            parser.body()?;
            module.functions.push(parser.item);
        }
        input.end_of_line()?;
    }
    for Item { func, .. } in &mut module.functions {
        *function = Some(func.name.clone());
        for operand in
            func.operands.iter_mut().filter(|o| o.kind == OperandKind::Symbol && o.has(RegFlags::UNDEF))
        {
            let Mention { name, at } = &symbols[operand.payload as usize];
            *operand = match numbers.get(name) {
                Some(&Some(number)) => Operand::symbol(number),
                Some(None) => return fail(*at, format!("several symbols are called `{name}`")),
                None => return fail(*at, format!("there is no function or import `{name}`")),
            };
        }
    }
    Ok(module)
}

impl Parser<'_, '_> {
    fn body(&mut self) -> Parsed<()> {
        self.input.skip_lines();
        self.input.expect("{")?;
        loop {
            self.input.skip_lines();
            let (first, second) = (self.input.peek(), self.input.peek_second().text);
            let is_label = first.kind == Kind::Word && matches!(second, ":" | "(");
            if (is_label || first.text == "}") && (!self.debug.is_empty() || self.has_waiting_moves()) {
                return fail(first.at, "moves and debug values come before an instruction of their block");
            }
            match first.text {
                "}" => break,
                "." => self.directive()?,
                "{" => self.moves_before()?,
                _ if is_label => self.label()?,
                _ => {
                    if self.item.func.blocks.is_empty() {
                        self.open_block(first.at, Span::default());
                    }
                    self.instruction()?;
                }
            }
            if self.input.peek().text != "}" {
                self.input.end_of_line()?;
            }
        }
        self.input.next();
        self.finish()
    }

    fn open_block(&mut self, at: usize, phis: Span) -> Block {
        let func = &mut self.item.func;
        let (insts, succs) = (func.insts.len(), func.edges.len());
        let data = BlockData {
            insts: Span::new(insts..insts),
            succs: Span::new(succs..succs),
            phis,
            ..Default::default()
        };
        let block = func.blocks.push(data);
        self.item.offsets.insert(Site::Block(block), at);
        block
    }

    fn label(&mut self) -> Parsed<()> {
        let (Mention { name, at }, first) = (self.mention("a label")?, self.item.func.phis.len());
        if self.input.peek().text == "(" {
            let phis = self.list(Self::vreg)?;
            self.item.func.phis.extend(phis);
        }
        self.input.expect(":")?;
        let block = self.open_block(at, Span::new(first..self.item.func.phis.len()));
        if self.blocks.insert(name, block).is_some() {
            return fail(at, "an earlier block has this label too");
        }
        if self.input.eat("frequency") {
            self.item.func.blocks[block].frequency = self.frequency()?;
        }
        self.item.func.blocks[block].cold = self.input.eat("cold");
        Ok(())
    }

    fn directive(&mut self) -> Parsed<()> {
        self.input.next();
        if self.input.eat("slot") {
            self.input.expect("$")?;
            let Mention { name, at } = self.mention("the name of a slot")?;
            self.input.expect("size")?;
            let size = self.input.integer("a size")?;
            let align = if self.input.eat("align") { self.input.integer("an alignment")? } else { 8 };
            let slot = self.item.func.slot(size, align);
            self.item
                .func
                .traced_slots
                .extend(self.input.eat("traced").then(|| Slot::from_u32(slot.payload)));
            if self.slots.insert(name, slot).is_some() {
                return fail(at, "there is a slot of this name already");
            }
        } else if self.input.eat("outgoing") {
            self.item.func.outgoing = self.input.integer("a size")?;
        } else if self.input.eat("class") {
            let (vreg, class) = (self.vreg()?, self.set()?);
            self.item.func.classes.insert(vreg, class);
        } else if self.input.eat("debug") {
            let name = self.input.string("the name of a variable")?;
            let variable =
                *self.variables.entry(name).or_insert_with_key(|name| self.item.func.variable(name));
            self.input.expect("=")?;
            let value = match self.input.peek().text {
                "%" => Operand::virt(self.vreg()?).in_role(Role::USE.with(RegFlags::DEBUG)),
                _ if self.input.eat("none") => Operand::NONE,
                _ => Operand::imm(self.input.integer("a register, an integer of 32 bits or `none`")?),
            };
            self.debug.push([variable, value]);
        } else if !self.allocation_directive()? {
            return self.input.expected("`slot`, `outgoing`, `class` or `debug`");
        }
        Ok(())
    }

    /// Fills in what was named before it was defined, and what the text may leave out.
    fn finish(&mut self) -> Parsed<()> {
        if let Some(Mention { name, at }) = self.untyped.values().flatten().next() {
            return fail(*at, format!("`%{name}` is never defined with a type, as in `%{name}:i64`"));
        }
        let find = |Mention { name, at }: &Mention| {
            self.blocks
                .get(name)
                .copied()
                .map_or_else(|| fail(*at, format!("there is no block `{name}`")), Ok)
        };
        let (blocks, func) = (self.labels.iter().map(find).collect::<Parsed<Vec<_>>>()?, &mut self.item.func);
        for operand in func
            .operands
            .iter_mut()
            .filter(|o| matches!(o.kind, OperandKind::Block | OperandKind::BlockAddress))
        {
            operand.payload = blocks[operand.payload as usize].as_u32();
        }
        for (edge, &(label, args)) in func.edges.values_mut().zip(&self.targets) {
            edge.to = blocks[label];
            let phis = func.blocks[edge.to].phis.len();
            if args != phis {
                return fail(self.labels[label].at, format!("the block takes {phis} arguments, not {args}"));
            }
        }
        func.link_preds();
        func.link_bundles();
        let dominators = Dominators::new(func);
        for (block, data) in func.blocks.iter_mut().filter(|(_, data)| data.frequency == 0.0) {
            data.frequency = if data.cold { 0.001 } else { dominators.guess_frequency(block) };
        }
        for edge in func.edges.values_mut().filter(|edge| edge.frequency < 0.0) {
            edge.frequency = func.blocks[edge.from].frequency / func.blocks[edge.from].succs.len() as f32;
        }
        if func.insts.values().all(|inst| inst.origin == 0) {
            func.insts.values_mut().zip(&self.lines).for_each(|(inst, &line)| inst.origin = line);
        }
        self.finish_allocation()
    }

    fn block(&self) -> Block {
        Block::new(self.item.func.blocks.len() - 1)
    }

    /// A name or a number.
    fn mention(&mut self, what: &str) -> Parsed<Mention> {
        let token = self.input.peek();
        let name = if token.kind == Kind::Number {
            self.input.next().text.into()
        } else {
            self.input.string(what)?
        };
        Ok(Mention { name, at: token.at })
    }

    fn frequency(&mut self) -> Parsed<f32> {
        self.input.word("a frequency", |text| text.parse().ok())
    }

    /// Items in parentheses, with commas between them.
    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        self.input.expect("(")?;
        let mut items = Vec::new();
        while self.input.peek().text != ")" && (items.is_empty() || self.input.eat(",")) {
            items.push(item(self)?);
        }
        self.input.expect(")")?;
        Ok(items)
    }

    /// One item in parentheses.
    fn enclosed<T>(&mut self, item: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.input.expect("(")?;
        let item = item(self)?;
        self.input.expect(")")?;
        Ok(item)
    }

    /// Takes the words that name flags, in lower case.
    fn flags<F: bitflags::Flags>(&mut self) -> F {
        let mut flags = F::empty();
        let is_named =
            |word: &str, name: &str| word.bytes().eq(name.bytes().map(|byte| byte.to_ascii_lowercase()));
        while let Some(flag) = F::FLAGS.iter().find(|flag| is_named(self.input.peek().text, flag.name())) {
            flags.insert(F::from_bits_retain(flag.value().bits()));
            self.input.next();
        }
        flags
    }
}
