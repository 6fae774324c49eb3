//! Turns one function's syntax into nodes, in three walks.
//!
//! The first gives every result its id, so that any name can be used before its definition. The second
//! finds result types: an instruction none of whose operands has a type yet waits on each of them, and
//! takes the first that gets one, so cycles through phis cost nothing extra. The third fills in operands.

use super::diagnostic::{Fault, Parsed, fail};
use super::inference::{OperandRule, ResultRule, listed_types, operand_rule, result_rule};
use super::names::Globals;
use super::syntax::*;
use crate::*;
use foldhash::HashMap;
use std::sync::Arc;

pub(super) fn resolve(
    decls: &Arc<Declarations>,
    globals: &Globals,
    body: &Body,
    check: &mut impl FnMut(&Function) -> Result<(), IrError>,
) -> Parsed<Function> {
    let mut resolver = Resolver {
        func: Function::new(decls.clone(), body.id),
        globals,
        body,
        values: Scope::new("value"),
        blocks: Scope::new("block"),
        ids: Vec::new(),
        constants: HashMap::default(),
    };
    resolver.number()?;
    resolver.infer_types()?;
    for (index, inst) in body.insts.iter().enumerate() {
        resolver.fill(inst, resolver.ids[index])?;
    }
    check(&resolver.func).map_err(|error| resolver.place(&error))?;
    Ok(resolver.func)
}

struct Scope<'a, T> {
    what: &'static str,
    entries: HashMap<&'a str, T>,
}

impl<'a, T: Copy> Scope<'a, T> {
    fn new(what: &'static str) -> Self {
        Self { what, entries: HashMap::default() }
    }

    fn define(&mut self, name: &'a Name, id: T) -> Parsed<()> {
        if name.text != UNUSED && self.entries.insert(&name.text, id).is_some() {
            return fail(name.at, format!("the {} `{}` is defined twice", self.what, name.text));
        }
        Ok(())
    }

    fn find(&self, name: &Name) -> Parsed<T> {
        match self.entries.get(&*name.text) {
            Some(&id) => Ok(id),
            None => fail(name.at, format!("the {} `{}` is not defined", self.what, name.text)),
        }
    }
}

struct Resolver<'a> {
    func: Function,
    globals: &'a Globals<'a>,
    body: &'a Body<'a>,
    values: Scope<'a, Value>,
    blocks: Scope<'a, Block>,
    /// The node of each of the body's instructions.
    ids: Vec<Value>,
    constants: HashMap<Node, Value>,
}

impl Resolver<'_> {
    fn number(&mut self) -> Parsed<()> {
        let body = self.body;
        for (index, name) in body.params.iter().enumerate() {
            self.values.define(name, Value::new(index))?;
        }
        let has_positions = body.insts.iter().any(|inst| inst.position.is_some());
        for inst in &body.insts {
            let node = self.outline(inst)?;
            let count = self
                .func
                .result_count(&node)
                .max(usize::from(is_inferred(inst) || inst.op.has(Effects::DESCRIBES)));
            if count != inst.results.len() {
                let (op, named) = (inst.op.name(), inst.results.len());
                let plural = if count == 1 { "" } else { "s" };
                return fail(inst.at, format!("this `{op}` has {count} result{plural}, but names {named}"));
            }
            let position =
                if has_positions { inst.position.unwrap_or_default() } else { SourcePos(inst.line) };
            let id = self.func.push_with_results(node, position);
            for (index, name) in inst.results.iter().enumerate() {
                self.values.define(name, Value::new(id.index() + index))?;
            }
            self.ids.push(id);
        }
        for (index, (label, first)) in body.blocks.iter().enumerate() {
            let end = body.blocks.get(index + 1).map_or(body.insts.len(), |next| next.1);
            let Function { order, nodes, blocks, layout, .. } = &mut self.func;
            let start = order.len() as u32;
            order.extend(self.ids[*first..end].iter().filter(|&&id| !nodes[id].op.has(Effects::FLOATS)));
            if order.len() as u32 == start {
                return fail(label.at, format!("the block `{}` has no instructions", label.text));
            }
            let block = blocks.push(BlockData { start, end: order.len() as u32 });
            layout.push(block);
            self.blocks.define(label, block)?;
        }
        Ok(())
    }

    /// The node of `inst` without its operands, and with the type void if that is still to be inferred.
    fn outline(&mut self, inst: &Inst) -> Parsed<Node> {
        let immediate = match &inst.detail {
            Detail::None | Detail::Cases(_) | Detail::Snapshot(..) | Detail::Object(..) => 0,
            Detail::Exit(id) => id.0,
            Detail::Reference(name) => self.globals.references.find(name)?,
            Detail::Function(name) | Detail::Release(name, _) => self.globals.functions.find(name)?,
            Detail::Data(name) => self.globals.data.find(name)?,
            Detail::Slot(slot, traced) => self.func.push_slot(*slot, *traced).0,
            Detail::Signature(sig, _) => sig.0,
            Detail::Memory(offset, _) => *offset as u32,
        };
        let node = Node::raw(inst.op, Type::Void, inst.aux, [0, 0, immediate]);
        let ty = match (inst.ty, result_rule(inst.op)) {
            (Some(ty), _) | (None, ResultRule::Is(ty)) => ty,
            _ if is_inferred(inst) => Type::Void,
            (None, ResultRule::Lanes) => Node::vector(inst.op, node.lane(), 0, &[]).ty,
            (None, ResultRule::Yielded) => self.func.yielded_type(),
            (None, ResultRule::Callee) => self
                .func
                .call_signature(&node)
                .and_then(|sig| sig.results.first().copied())
                .unwrap_or_default(),
            _ => return needs_type(inst),
        };
        Ok(Node { ty, ..node })
    }

    fn infer_types(&mut self) -> Parsed<()> {
        let mut waiting = HashMap::<Value, Vec<Value>>::default();
        let mut settled = Vec::new();
        let inferred = || self.body.insts.iter().zip(&self.ids).filter(|(inst, _)| is_inferred(inst));
        for (inst, &id) in inferred() {
            for (index, operand) in inst.operands.iter().enumerate() {
                if operand_rule(inst.op, index, &[]) != OperandRule::Result {
                    continue;
                } else if let Some(ty) = self.shown_type(operand)? {
                    settled.push((id, ty));
                    break;
                } else if let Operand::Named(name) = operand {
                    waiting.entry(self.values.find(name)?).or_default().push(id);
                }
            }
            while let Some((id, ty)) = settled.pop() {
                if self.func.ty(id) == Type::Void {
                    self.func.nodes[id].ty = ty;
                    let has_two_halves = self.func[id].op.shape() == Shape::Widening;
                    settled.extend(has_two_halves.then_some((Value::new(id.index() + 1), ty)));
                    settled.extend(waiting.remove(&id).into_iter().flatten().map(|user| (user, ty)));
                }
            }
        }
        inferred()
            .find(|&(_, &id)| self.func.ty(id) == Type::Void)
            .map_or(Ok(()), |(inst, _)| needs_type(inst))
    }

    /// The type that `operand` has by itself, if it is known yet.
    fn shown_type(&self, operand: &Operand) -> Parsed<Option<Type>> {
        Ok(match operand {
            Operand::Named(name) => {
                Some(self.func.ty(self.values.find(name)?)).filter(|&ty| ty != Type::Void)
            }
            Operand::Literal(literal) => literal.suffix,
            Operand::Volatile(_) | Operand::Data(_) => Some(Type::Ptr),
            Operand::Reference(_) => Some(Type::Ref),
        })
    }

    fn operand(&mut self, inst: &Inst, outline: &Node, index: usize) -> Parsed<Value> {
        let node = match &inst.operands[index] {
            Operand::Named(name) => return self.values.find(name),
            Operand::Volatile(address) => Node::volatile_pointer(*address),
            Operand::Data(name) => Node::data_addr(DataId(self.globals.data.find(name)?)),
            Operand::Reference(name) => Node::embedded(RefId(self.globals.references.find(name)?)),
            Operand::Literal(literal) => {
                let peer = inst.operands.get(index ^ 1).map_or(Ok(None), |peer| self.shown_type(peer))?;
                let rule = operand_rule(inst.op, index, listed_types(&self.func, outline));
                let Some(ty) = literal.suffix.or(rule.implied(outline.ty, peer)) else {
                    let cause = "nothing here gives this constant a type; add one, as in `0:i32`";
                    return fail(literal.at, cause);
                };
                if literal.text == MISSING {
                    let itself = self.func.nodes.next_key();
                    return Ok(self.func.push(Node::unary(Opcode::Alias, ty, itself), SourcePos::NONE));
                }
                Node::constant(ty, literal.bits(ty)?)
            }
        };
        Ok(*self.constants.entry(node).or_insert_with(|| self.func.push(node, SourcePos::NONE)))
    }

    fn fill(&mut self, inst: &Inst, id: Value) -> Parsed<()> {
        let mut node = self.func[id];
        if let (Opcode::Const, [Operand::Literal(literal)]) = (inst.op, &inst.operands[..]) {
            self.func.nodes[id] = Node::constant(node.ty, literal.bits(node.ty)?);
            return Ok(());
        }
        let operands = (0..inst.operands.len()).map(|index| self.operand(inst, &node, index));
        let operands = operands.collect::<Parsed<Vec<_>>>()?;
        let blocks =
            inst.blocks.iter().map(|(name, _)| self.blocks.find(name)).collect::<Parsed<Vec<_>>>()?;
        let func = &mut self.func;
        node.args = match (inst.op, &inst.detail) {
            (Opcode::Phi, _) => {
                func.phi_node(node.ty, &blocks.into_iter().zip(operands).collect::<Vec<_>>()).args
            }
            (Opcode::CallMethod, &Detail::Signature(sig, offsets)) => {
                func.call_method_node(sig, offsets, &operands).args
            }
            (_, &Detail::Release(_, counter)) => Node::release(operands[0], counter, node.func()).args,
            (_, Detail::Snapshot(resume, notes)) => {
                let (caller, values) = operands.split_at(node.aux.into());
                let values = values.iter().copied().zip(notes.iter().copied());
                func.snapshot_node(caller.first().copied(), *resume, values).args
            }
            (_, Detail::Object(shape, notes)) => {
                func.object_node(*shape, operands.into_iter().zip(notes.iter().copied())).args
            }
            (Opcode::Jump, _) => Node::jump(blocks[0]).args,
            (Opcode::Branch, _) => Node::branch(operands[0], blocks[0], blocks[1], Hint::None).args,
            (_, Detail::Cases(values)) => {
                let edges: Vec<_> = blocks.into_iter().zip(inst.blocks.iter().map(|edge| edge.1)).collect();
                let cases = switch(func.ty(operands[0]), values, &edges)?;
                Node::switch(operands[0], func.switches.push(cases)).args
            }
            _ if node.list().is_some() => func.list_node(inst.op, node.args[2].0, operands.into_iter()).args,
            _ => std::array::from_fn(|index| operands.get(index).copied().unwrap_or(node.args[index])),
        };
        if let Detail::Memory(_, bytes) = inst.detail {
            let ty = if inst.op == Opcode::Store { func.ty(node.args[1]) } else { node.ty };
            node = node.with_access(node.access().resized(bytes.unwrap_or(ty.bytes())));
        }
        func.nodes[id] = node;
        Ok(())
    }

    /// Puts a checker's `error` at its instruction, and gives values and blocks their names in it.
    fn place(&self, error: &IrError) -> Fault {
        let index = error.value.and_then(|value| self.ids.binary_search(&value).ok());
        let values = self.values.entries.iter().map(|(&name, id)| (id.to_string(), name));
        let blocks = self.blocks.entries.iter().map(|(&name, id)| (id.to_string(), name));
        let mut names: HashMap<_, _> =
            values.chain(blocks).map(|(id, name)| (id, format!("`{name}`"))).collect();
        names.entry(Block::new(0).to_string()).or_insert_with(|| "the entry block".into());
        let renamed = error.cause.split_inclusive([' ', ',']).flat_map(|piece| {
            let (word, separator) = piece.split_at(piece.trim_end_matches([' ', ',']).len());
            [names.get(word).map_or(word, String::as_str), separator]
        });
        Fault { at: index.map_or(self.body.at, |index| self.body.insts[index].at), cause: renamed.collect() }
    }
}

fn is_inferred(inst: &Inst) -> bool {
    inst.ty.is_none() && (inst.op == Opcode::Const || result_rule(inst.op) == ResultRule::Operands)
}

fn needs_type<T>(inst: &Inst) -> Parsed<T> {
    fail(inst.at, format!("nothing here gives the result a type; add one, as in `{}.i32`", inst.op.name()))
}

/// A switch on a `ty`, whose first edge is the default and whose others are taken for `values`.
fn switch(ty: Type, values: &[Option<Literal>], edges: &[(Block, Hint)]) -> Parsed<Switch> {
    let (mut cases, mut idle) = (Vec::new(), Vec::new());
    for (value, &(block, hint)) in values.iter().zip(&edges[1..]) {
        match value {
            Some(literal) => cases.push((literal.bits(ty)?, block, hint)),
            None => idle.push((block, hint)),
        }
    }
    let mut switch = Switch::new(edges[0], cases);
    switch.targets.extend(idle);
    Ok(switch)
}
