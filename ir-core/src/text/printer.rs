//! Writes functions and modules.
//!
//! Values and blocks are numbered in the order in which they are written, so equal functions print
//! alike whatever their ids. Aliases print as what they stand for. A function's positions are left out
//! if it has none, or if each is the line that the parser would give it anyway.

use super::inference::{OperandRule, ResultRule, listed_types, operand_rule, result_rule};
use super::lexer::{write_name, write_quoted};
use super::names::Globals;
use super::syntax::{MISSING, UNUSED};
use super::{Constant, Module};
use crate::*;
use cranelift_entity::SecondaryMap;
use std::cell::LazyCell;
use std::fmt::{self, Display, Write};

impl Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let globals = Globals::new(&self.decls);
        for data in self.decls.data.values() {
            f.write_str("data ")?;
            write_name(f, &data.name)?;
            f.write_str(" = ")?;
            write_quoted(f, &data.bytes)?;
            f.write_char('\n')?;
        }
        let mut bodies = SecondaryMap::new();
        self.functions.iter().for_each(|func| bodies[func.id] = Some(func));
        let (mut lines, mut follows_body) = (self.decls.data.len(), false);
        for (id, decl) in &self.decls.functions {
            if lines > 0 && (follows_body || bodies[id].is_some()) {
                f.write_char('\n')?;
                lines += 1;
            }
            follows_body = bodies[id].is_some();
            if let Some(func) = bodies[id] {
                lines += Printer::new(func, &|| &globals).write(f, lines)?;
            } else {
                f.write_str(if decl.linkage == Linkage::Import { "import " } else { "declare " })?;
                write_name(f, &decl.name)?;
                writeln!(f, "{}", self.decls.get_signature(decl.sig).unwrap_or(&Signature::default()))?;
                lines += 1;
            }
        }
        Ok(())
    }
}

impl Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let globals = LazyCell::new(|| Globals::new(&self.decls));
        Printer::new(self, &|| &globals).write(f, 0).map(drop)
    }
}

impl Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({})", commas(&self.params))?;
        write_results(f, self)
    }
}

fn commas<T: Display>(items: impl IntoIterator<Item = T> + Clone) -> impl Display {
    fmt::from_fn(move |f| {
        let mut items = items.clone().into_iter().enumerate();
        items.try_for_each(|(index, item)| write!(f, "{}{item}", if index == 0 { "" } else { ", " }))
    })
}

/// Writes what follows a signature's parameters.
fn write_results(out: &mut impl Write, signature: &Signature) -> fmt::Result {
    match &signature.results[..] {
        [] => {}
        [only] => write!(out, " -> {only}")?,
        several => write!(out, " -> ({})", commas(several))?,
    }
    match signature.conv {
        CallConv::FAST => Ok(()),
        CallConv::C => out.write_str(" conv c"),
        CallConv(number) => write!(out, " conv {number}"),
    }
}

struct Printer<'a> {
    func: &'a Function,
    globals: &'a dyn Fn() -> &'a Globals<'a>,
    /// The instructions that are written, block by block.
    blocks: Vec<Vec<Value>>,
    block_numbers: SecondaryMap<Block, Option<usize>>,
    numbers: SecondaryMap<Value, Option<usize>>,
    /// What each alias stands for in the end: another alias if that is nothing.
    originals: SecondaryMap<Value, Option<Value>>,
}

impl<'a> Printer<'a> {
    fn new(func: &'a Function, globals: &'a dyn Fn() -> &'a Globals<'a>) -> Self {
        let is = |value: Value, op: Opcode| func.nodes.get(value).is_some_and(|node| node.op == op);
        let (mut numbers, mut block_numbers) = (SecondaryMap::new(), SecondaryMap::new());
        let mut counter = 0..;
        func.nodes.keys().take_while(|&v| is(v, Opcode::Param)).for_each(|v| numbers[v] = counter.next());
        let mut blocks = Vec::new();
        for &block in &func.layout {
            let Some(data) = func.blocks.get(block) else { continue };
            let mut insts = func.order.get(data.range()).unwrap_or(&[]).to_vec();
            insts.retain(|&inst| func.nodes.is_valid(inst) && !is(inst, Opcode::Alias));
            insts.iter().flat_map(|&inst| func.results(inst)).for_each(|v| numbers[v] = counter.next());
            block_numbers[block] = Some(blocks.len());
            blocks.push(insts);
        }

        let (mut originals, mut path) = (SecondaryMap::<Value, Option<Value>>::new(), Vec::new());
        for mut value in func.nodes.keys() {
            while is(value, Opcode::Alias) && originals[value].is_none() {
                originals[value] = Some(value);
                path.push(value);
                value = func[value].args[0];
            }
            let original = originals[value].or(Some(value));
            path.drain(..).for_each(|alias| originals[alias] = original);
        }
        Self { func, globals, blocks, block_numbers, numbers, originals }
    }

    /// Writes the function after `lines_before` other lines, and says how many it took.
    fn write(&self, out: &mut impl Write, lines_before: usize) -> Result<usize, fmt::Error> {
        let (func, blank) = (self.func, Signature::default());
        let signature = func.decls.functions.get(func.id).and_then(|decl| func.decls.get_signature(decl.sig));
        let signature = signature.unwrap_or(&blank);
        out.write_str("func ")?;
        write_name(out, func.name())?;
        let params = signature.params.iter().enumerate();
        write!(out, "({})", commas(params.map(|(i, ty)| fmt::from_fn(move |f| write!(f, "v{i}: {ty}")))))?;
        write_results(out, signature)?;
        out.write_str(" {\n")?;
        for (slot, SlotData { size, align }) in &func.slots {
            writeln!(out, "    {slot} = {} {size}, align {align}", Opcode::SlotAddr.name())?;
        }

        let is_entry = |edge: (Block, Value)| self.block_numbers[edge.0] == Some(0);
        let names_entry =
            |&inst: &Value| func[inst].op == Opcode::Phi && func.incoming(&func[inst]).any(is_entry);
        let labelled = self.blocks.len() > 1 || self.blocks.iter().flatten().any(names_entry);
        let position =
            |inst: Value| func.positions.get(inst.index()).map_or(0, |position| position.0 as usize);
        let (mut line, mut none, mut implied) = (lines_before + 1 + func.slots.len(), true, true);
        for insts in &self.blocks {
            line += usize::from(labelled);
            for &inst in insts {
                line += 1;
                none &= position(inst) == 0;
                implied &= position(inst) == line;
            }
        }
        for (number, insts) in self.blocks.iter().enumerate() {
            if labelled {
                writeln!(out, "b{number}:")?;
            }
            for &inst in insts {
                out.write_str("    ")?;
                self.instruction(out, inst)?;
                if !none && !implied && position(inst) != 0 {
                    write!(out, " @{}", position(inst))?;
                }
                out.write_char('\n')?;
            }
        }
        out.write_str("}\n")?;
        Ok(line + 1 - lines_before)
    }

    fn instruction(&self, out: &mut impl Write, inst: Value) -> fmt::Result {
        use Opcode::*;
        let (func, node) = (self.func, &self.func[inst]);
        let results = func.results(inst).filter_map(|value| self.numbers[value]);
        if func.result_count(node) > 0 {
            write!(out, "{} = ", commas(results.map(|n| fmt::from_fn(move |f| write!(f, "v{n}")))))?;
        }
        out.write_str(node.op.name())?;
        if !self.is_type_implied(inst) {
            write!(out, ".{}", node.ty)?;
        }
        let count = func.operands(node).len();
        let operand = |index: usize| fmt::from_fn(move |f| self.operand(f, node, index));
        let operands = |first: usize| commas((first..count).map(operand));
        let callee = || fmt::from_fn(|f| (self.globals)().functions.write(f, node.func().index()));
        match node.op {
            Icmp => write!(out, " {} {}", node.int_cond().name(), operands(0))?,
            Fcmp => write!(out, " {} {}", node.float_cond().name(), operands(0))?,
            Load | Store => self.access(out, node)?,
            FuncAddr => write!(out, " {}", callee())?,
            Call => write!(out, " {}({})", callee(), operands(0))?,
            CallIndirect if count > 0 => write!(out, " {}({})", operand(0), operands(1))?,
            CallMethod => {
                let (table, entry) = func.method_offsets(node);
                write!(out, " [{table}, {entry}]({})", operands(0))?;
            }
            Phi => {
                let preds = func.incoming(node).map(|(block, _)| self.block_numbers[block]);
                let mut preds: Vec<_> = preds.zip(0..).filter_map(|(pred, i)| Some((pred?, i))).collect();
                preds.sort_unstable();
                for (place, &(pred, index)) in preds.iter().enumerate() {
                    write!(out, "{} b{pred}: {}", if place == 0 { "" } else { "," }, operand(index))?;
                }
            }
            Trap => write!(out, " {}", node.trap_code())?,
            TrapIf => write!(out, " {}, {}", operand(0), node.trap_code())?,
            Jump => write!(out, " {}", self.edge((node.target(0), Hint::None)))?,
            Branch => {
                let (yes, no) = ((node.target(0), node.hint()), (node.target(1), Hint::None));
                write!(out, " {}, {}, {}", operand(0), self.edge(yes), self.edge(no))?;
            }
            Switch => {
                write!(out, " {}", operand(0))?;
                self.cases(out, node)?;
            }
            _ if count > 0 => write!(out, " {}", operands(0))?,
            _ => {}
        }
        match func.call_signature(node) {
            Some(signature) if node.op != Call => write!(out, " as {signature}"),
            _ => Ok(()),
        }
    }

    /// Whether the parser finds the result's type from what is written before it.
    fn is_type_implied(&self, inst: Value) -> bool {
        let node = &self.func[inst];
        match result_rule(node.op) {
            ResultRule::Is(ty) => ty == node.ty,
            ResultRule::Callee => true,
            ResultRule::Stated => false,
            ResultRule::Operands => node.inline_operands().iter().enumerate().any(|(index, &value)| {
                let value = self.original(value);
                operand_rule(node.op, index, &[]) == OperandRule::Result
                    && self.numbers[value].is_some_and(|number| Some(number) < self.numbers[inst])
                    && self.node(value).ty == node.ty
            }),
        }
    }

    fn original(&self, value: Value) -> Value {
        self.originals[value].unwrap_or(value)
    }

    fn node(&self, value: Value) -> Node {
        self.func.nodes.get(value).copied().unwrap_or(Node::nullary(Opcode::Alias))
    }

    fn operand(&self, out: &mut impl Write, user: &Node, index: usize) -> fmt::Result {
        let operands = self.func.operands(user);
        let value = self.original(operands[index]);
        let node = self.node(value);
        match (self.numbers[value], node.op, node.as_const()) {
            (_, _, Some(bits)) if node.is_volatile_pointer() && node.ty == Type::Ptr => {
                return write!(out, "volatile({bits:#x})");
            }
            (_, _, Some(bits)) => write!(out, "{}", Constant { ty: node.ty, bits })?,
            (Some(number), ..) => return write!(out, "v{number}"),
            (_, Opcode::SlotAddr, _) => return write!(out, "{}", node.slot()),
            (_, Opcode::DataAddr, _) => {
                out.write_char('&')?;
                return (self.globals)().data.write(out, node.data().index());
            }
            _ => out.write_str(MISSING)?,
        }
        let peer = operands.get(index ^ 1).map(|&peer| self.original(peer));
        let peer =
            peer.filter(|&peer| index == 1 || self.numbers[peer].is_some()).map(|peer| self.node(peer).ty);
        let rule = operand_rule(user.op, index, listed_types(self.func, user));
        if rule.implied(user.ty, peer) == Some(node.ty) { Ok(()) } else { write!(out, ":{}", node.ty) }
    }

    fn access(&self, out: &mut impl Write, node: &Node) -> fmt::Result {
        out.write_str(" [")?;
        self.operand(out, node, 0)?;
        match node.offset() {
            0 => out.write_char(']')?,
            offset => write!(out, " {} {}]", if offset < 0 { '-' } else { '+' }, offset.unsigned_abs())?,
        }
        let (access, mut ty) = (node.access(), node.ty);
        if node.op == Opcode::Store {
            ty = self.node(node.args[1]).ty;
            out.write_str(", ")?;
            self.operand(out, node, 1)?;
        }
        if access.bytes() != ty.bytes() {
            write!(out, ", bytes {}", access.bytes())?;
        }
        for (name, _) in access.flags().iter_names() {
            write!(out, ", {}", name.to_ascii_lowercase())?;
        }
        if access.class() == AliasClass::ANY { Ok(()) } else { write!(out, ", class {}", access.class().0) }
    }

    fn edge(&self, (block, hint): (Block, Hint)) -> impl Display {
        let hint = match hint {
            Hint::None => "",
            Hint::Likely => " likely",
            Hint::Unlikely => " unlikely",
        };
        fmt::from_fn(move |f| match self.block_numbers[block] {
            Some(number) => write!(f, "b{number}{hint}"),
            None => write!(f, "{MISSING}{hint}"),
        })
    }

    fn cases(&self, out: &mut impl Write, node: &Node) -> fmt::Result {
        let Some(Switch { targets, cases }) = self.func.switches.get(node.cases()) else { return Ok(()) };
        let (ty, mut unwritten) = (self.node(node.args[0]).ty, vec![true; targets.len()]);
        let mut write = |label: &dyn Display, index: usize, again: bool| match unwritten.get_mut(index) {
            Some(unwritten) if again || *unwritten => {
                *unwritten = false;
                write!(out, ", {label}: {}", self.edge(targets[index]))
            }
            _ => Ok(()),
        };
        write(&"default", 0, true)?;
        cases.iter().try_for_each(|&(bits, index)| write(&Constant { ty, bits }, index as usize, true))?;
        (0..targets.len()).try_for_each(|index| write(&UNUSED, index, false))
    }
}
