//! Writes functions and modules.
//!
//! Values and blocks are numbered in the order in which they are written, so equal functions print
//! alike whatever their ids. Aliases print as what they stand for. A function's positions are left out
//! if it has none, or if each is the line that the parser would give it anyway.
//!
//! With `{:#}`, a function's values and blocks keep their ids, as in the verifier's errors, and every
//! position is written.

use super::inference::{OperandRule, ResultRule, listed_types, operand_rule, result_rule};
use super::lexer::{write_name, write_quoted};
use super::names::Ordinals;
use super::syntax::{MISSING, UNUSED};
use super::{Constant, Module, vectors};
use crate::*;
use cranelift_entity::SecondaryMap;
use std::fmt::{self, Display, Write};

impl Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ordinals = Ordinals::new(&self.decls);
        for data in self.decls.data.values() {
            f.write_str("data ")?;
            write_name(f, &data.name)?;
            f.write_str(" = ")?;
            write_quoted(f, &data.bytes)?;
            f.write_char('\n')?;
        }
        for reference in self.decls.references.values() {
            f.write_str("reference ")?;
            write_name(f, &reference.name)?;
            f.write_char('\n')?;
        }
        let mut bodies = SecondaryMap::new();
        self.functions.iter().for_each(|func| bodies[func.id] = Some(func));
        let (mut lines, mut follows_body) = (self.decls.data.len() + self.decls.references.len(), false);
        for (id, decl) in &self.decls.functions {
            if lines > 0 && (follows_body || bodies[id].is_some()) {
                f.write_char('\n')?;
                lines += 1;
            }
            follows_body = bodies[id].is_some();
            if let Some(func) = bodies[id] {
                lines += Printer::new(func, &ordinals).write(f, lines)?;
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
        let ordinals = self.decls.ordinals.get_or_init(|| Ordinals::new(&self.decls));
        let printer = Printer::new(self, ordinals);
        if f.alternate() { printer.with_ids() } else { printer }.write(f, 0).map(drop)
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
        CallConv::FAST => {}
        CallConv::C => out.write_str(" conv c")?,
        CallConv(number) => write!(out, " conv {number}")?,
    }
    out.write_str(if signature.variadic { " variadic" } else { "" })
}

fn write_call_effects(out: &mut impl Write, CallEffects { flags, class }: CallEffects) -> fmt::Result {
    flags.iter_names().try_for_each(|(name, _)| write!(out, " {}", name.to_ascii_lowercase()))?;
    if class == AliasClass::ANY { Ok(()) } else { write!(out, " class {}", class.0) }
}

/// Writes the reason of an exit unless it is zero, and its id unless that is `next`.
fn write_exit(out: &mut impl Write, node: &Node, next: &mut u32) -> fmt::Result {
    let (Reason(reason), ExitId(id)) = (node.reason(), node.exit_id());
    if reason != 0 {
        write!(out, ", reason {reason}")?;
    }
    if std::mem::replace(next, id.wrapping_add(1)) == id { Ok(()) } else { write!(out, ", id {id}") }
}

/// What `inst` gives names to: its results, or itself if it is a snapshot or object.
fn named(func: &Function, inst: Value) -> impl Iterator<Item = Value> + Clone + use<> {
    func.results(inst).chain(func[inst].op.has(Effects::DESCRIBES).then_some(inst))
}

struct Printer<'a> {
    func: &'a Function,
    ordinals: &'a Ordinals,
    /// The instructions that are written, block by block.
    blocks: Vec<Vec<Value>>,
    block_numbers: SecondaryMap<Block, Option<usize>>,
    numbers: SecondaryMap<Value, Option<usize>>,
    /// What each alias stands for in the end: another alias if that is nothing.
    originals: SecondaryMap<Value, Option<Value>>,
    keeps_ids: bool,
}

impl<'a> Printer<'a> {
    fn new(func: &'a Function, ordinals: &'a Ordinals) -> Self {
        let is = |value: Value, op: Opcode| func.nodes.get(value).is_some_and(|node| node.op == op);
        let (mut numbers, mut block_numbers) = (SecondaryMap::new(), SecondaryMap::new());
        let mut counter = 0..;
        func.nodes.keys().take_while(|&v| is(v, Opcode::Param)).for_each(|v| numbers[v] = counter.next());
        let mut blocks = Vec::new();
        for &block in &func.layout {
            let Some(data) = func.blocks.get(block) else { continue };
            let mut insts = func.order.get(data.range()).unwrap_or(&[]).to_vec();
            insts.retain(|&inst| func.nodes.is_valid(inst) && !is(inst, Opcode::Alias));
            insts.iter().flat_map(|&inst| named(func, inst)).for_each(|v| numbers[v] = counter.next());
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
        Self { func, ordinals, blocks, block_numbers, numbers, originals, keeps_ids: false }
    }

    fn with_ids(mut self) -> Self {
        self.numbers.iter_mut().for_each(|(value, number)| *number = number.and(Some(value.index())));
        self.block_numbers.iter_mut().for_each(|(block, number)| *number = number.and(Some(block.index())));
        Self { keeps_ids: true, ..self }
    }

    /// Writes the function after `lines_before` other lines, and says how many it took.
    fn write(&self, out: &mut impl Write, lines_before: usize) -> Result<usize, fmt::Error> {
        let (func, signature) = (self.func, self.func.signature());
        out.write_str("func ")?;
        write_name(out, func.name())?;
        let params = signature.params.iter().enumerate();
        write!(out, "({})", commas(params.map(|(i, ty)| fmt::from_fn(move |f| write!(f, "v{i}: {ty}")))))?;
        write_results(out, signature)?;
        out.write_str(" {\n")?;
        let traced: foldhash::HashSet<_> = func.traced_slots.iter().collect();
        for (slot, SlotData { size, align }) in &func.slots {
            let traced = if traced.contains(&slot) { ", traced" } else { "" };
            writeln!(out, "    {slot} = {} {size}, align {align}{traced}", Opcode::SlotAddr.name())?;
        }

        let is_entry = |edge: (Block, Value)| self.block_numbers[edge.0] == Some(0);
        let names_entry =
            |&inst: &Value| func[inst].op == Opcode::Phi && func.incoming(&func[inst]).any(is_entry);
        let labelled = self.blocks.len() > 1 || self.blocks.iter().flatten().any(names_entry);
        let position =
            |inst: Value| func.positions.get(inst.index()).map_or(0, |position| position.0 as usize);
        let (mut line, mut none, mut implied) = (lines_before + 1 + func.slots.len(), true, !self.keeps_ids);
        for insts in &self.blocks {
            line += usize::from(labelled);
            for &inst in insts {
                line += 1;
                none &= position(inst) == 0;
                implied &= position(inst) == line;
            }
        }
        let mut next_exit = 0;
        for (number, insts) in
            func.layout.iter().filter_map(|&block| self.block_numbers[block]).zip(&self.blocks)
        {
            if labelled {
                writeln!(out, "b{number}:")?;
            }
            for &inst in insts {
                out.write_str("    ")?;
                self.instruction(out, inst)?;
                if func[inst].op.has(Effects::EXITS) {
                    write_exit(out, &func[inst], &mut next_exit)?;
                }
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
        let results = named(func, inst).filter_map(|value| self.numbers[value]);
        if named(func, inst).next().is_some() {
            write!(out, "{} = ", commas(results.map(|n| fmt::from_fn(move |f| write!(f, "v{n}")))))?;
        }
        out.write_str(node.op.name())?;
        if !self.is_type_implied(inst) {
            write!(out, ".{}", node.ty)?;
        }
        let count = func.operands(node).len();
        let operand = |index: usize| fmt::from_fn(move |f| self.operand(f, node, index));
        let operands = |first: usize| commas((first..count).map(operand));
        let callee = || fmt::from_fn(|f| self.ordinals.write(f, &func.decls, node));
        match node.op {
            Icmp => write!(out, " {} {}", node.int_cond().name(), operands(0))?,
            Fcmp => write!(out, " {} {}", node.float_cond().name(), operands(0))?,
            Load | Store => self.access(out, node)?,
            FuncAddr => write!(out, " {}", callee())?,
            Call | TailCall => write!(out, " {}({})", callee(), operands(0))?,
            CallIndirect | TailCallIndirect if count > 0 => write!(out, " {}({})", operand(0), operands(1))?,
            CallIf if count > 0 => write!(out, " {}, {}({})", operand(0), callee(), operands(1))?,
            Release => {
                self.address(out, node, node.counter().0.into())?;
                write!(out, ", bytes {}, {}", node.counter().1, callee())?;
            }
            YieldFrom | YieldThenFrom if count > 1 => {
                write!(
                    out,
                    " {}({}), {}",
                    callee(),
                    commas((0..count - 2).map(operand)),
                    operands(count - 2)
                )?;
            }
            Snapshot | Object => self.description(out, node)?,
            CallMethod => {
                let (table, entry) = func.method_offsets(node);
                write!(out, " [{table}, {entry}]({})", operands(0))?;
            }
            Phi => {
                let preds = func.incoming(node).map(|(block, _)| self.block_numbers[block]);
                let mut preds: Vec<_> = preds.zip(0..).filter_map(|(pred, i)| Some((pred?, i))).collect();
                preds.sort_by_cached_key(|pred| pred.0);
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
            op if op.is_vector() => write!(out, "{} {}", vectors::lanes_of(node), operands(0))?,
            op if matches!(op.shape(), Shape::Atomic(_)) => {
                let traps = if node.access().has(MemFlags::TRAPS) { ", traps" } else { "" };
                write!(out, " {}{traps}", operands(0))?;
            }
            _ if count > 0 => write!(out, " {}", operands(0))?,
            _ => {}
        }
        if let (CallIndirect | CallMethod | TailCallIndirect, Some(signature)) =
            (node.op, func.call_signature(node))
        {
            write!(out, " as {signature}")?;
        }
        if node.op.has(Effects::CALLS) { write_call_effects(out, node.call_effects()) } else { Ok(()) }
    }

    fn description(&self, out: &mut impl Write, node: &Node) -> fmt::Result {
        if node.op == Opcode::Snapshot {
            let Resume { function, position } = self.func.resume(node);
            write!(out, " [{function}, {position}]")?;
        } else {
            write!(out, " {}", node.object_shape())?;
        }
        let has_caller = self.func.caller_snapshot(node).is_some();
        let values =
            (usize::from(has_caller)..).zip(self.func.noted_values(node)).map(|(index, (_, note))| {
                fmt::from_fn(move |f| {
                    self.operand(f, node, index)?;
                    f.write_str(if note.owned { " owned" } else { "" })?;
                    if note.tag == 0 { Ok(()) } else { write!(f, " tag {}", note.tag) }
                })
            });
        write!(out, "({})", commas(values))?;
        if has_caller { write!(out, " in {}", fmt::from_fn(|f| self.operand(f, node, 0))) } else { Ok(()) }
    }

    /// Whether the parser finds the result's type from what is written before it.
    fn is_type_implied(&self, inst: Value) -> bool {
        let node = &self.func[inst];
        match result_rule(node.op) {
            ResultRule::Is(ty) => ty == node.ty,
            ResultRule::Callee => true,
            ResultRule::Lanes => node.ty == Node::vector(node.op, node.lane(), 0, &[]).ty,
            ResultRule::Yielded => node.ty == self.func.yielded_type(),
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
            (_, Opcode::DataAddr | Opcode::Embedded, _) => {
                out.write_char(if node.op == Opcode::DataAddr { '&' } else { '$' })?;
                return self.ordinals.write(out, &self.func.decls, &node);
            }
            _ if node.ty == Type::Void => return write!(out, "{MISSING}:{}", Type::Ref),
            _ => out.write_str(MISSING)?,
        }
        let peer = operands.get(index ^ 1).map(|&peer| self.original(peer));
        let peer =
            peer.filter(|&peer| index == 1 || self.numbers[peer].is_some()).map(|peer| self.node(peer).ty);
        let rule = operand_rule(user.op, index, listed_types(self.func, user));
        if rule.implied(user.ty, peer) == Some(node.ty) { Ok(()) } else { write!(out, ":{}", node.ty) }
    }

    fn address(&self, out: &mut impl Write, node: &Node, offset: i32) -> fmt::Result {
        out.write_str(" [")?;
        self.operand(out, node, 0)?;
        match offset {
            0 => out.write_char(']'),
            _ => write!(out, " {} {}]", if offset < 0 { '-' } else { '+' }, offset.unsigned_abs()),
        }
    }

    fn access(&self, out: &mut impl Write, node: &Node) -> fmt::Result {
        self.address(out, node, node.offset())?;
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
        let hint = fmt::from_fn(move |f| match hint {
            Hint::None => Ok(()),
            Hint::Likely => f.write_str(" likely"),
            Hint::Unlikely => f.write_str(" unlikely"),
            Hint::Weight(percent) => write!(f, " weight {percent}"),
        });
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
