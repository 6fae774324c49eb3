//! Reads one instruction. An opcode without a form of its own takes as many operands as its shape says.

use super::{Cursor, Parser, snapshot};
use crate::opcode::LIST;
use crate::text::diagnostic::{Parsed, fail};
use crate::text::lexer::Kind;
use crate::text::syntax::*;
use crate::text::vectors;
use crate::*;

impl<'a> Parser<'a> {
    pub(super) fn instruction(&mut self) -> Parsed<Inst<'a>> {
        let input = &mut self.input;
        let mut results = Vec::new();
        if matches!(input.peek_second().text, "=" | ",") {
            results = input.separated(Cursor::value_name)?;
            input.expect("=")?;
        }
        let first = input.peek();
        let what = if results.is_empty() { "an instruction, a label or `}`" } else { "an opcode" };
        let op = input.word(what, |word| Opcode::ALL.iter().copied().find(|op| op.name() == word))?;
        let mut inst = Inst {
            at: first.at,
            line: first.line,
            results,
            op,
            ty: input.eat(".").then(|| input.ty()).transpose()?,
            aux: 0,
            operands: Vec::new(),
            blocks: Vec::new(),
            detail: Detail::None,
            position: None,
        };
        match op {
            Opcode::Snapshot | Opcode::Object => snapshot::description(input, &mut inst),
            Opcode::YieldFrom | Opcode::YieldThenFrom => delegation(input, &mut inst),
            _ if op.has(Effects::CALLS) || op.is_tail_call() => self.call(&mut inst),
            _ => arguments(input, &mut inst),
        }?;
        if op.has(Effects::EXITS) {
            snapshot::exit(&mut self.input, &mut inst, &mut self.next_exit)?;
        }
        if self.input.eat("@") {
            inst.position = Some(SourcePos(self.input.integer("a source position")?));
        }
        Ok(inst)
    }

    fn call(&mut self, inst: &mut Inst<'a>) -> Parsed<()> {
        let (input, mut offsets) = (&mut self.input, (0, 0));
        match inst.op {
            Opcode::CallIndirect | Opcode::TailCallIndirect => inst.operands.push(input.operand()?),
            Opcode::CallMethod => {
                input.expect("[")?;
                offsets.0 = input.integer("the 32-bit offset of the table")?;
                input.expect(",")?;
                offsets.1 = input.integer("the 32-bit offset of the entry")?;
                input.expect("]")?;
            }
            Opcode::Release => {
                release(input, inst)?;
                return call_effects(input, inst);
            }
            _ => {
                if inst.op == Opcode::CallIf {
                    inst.operands.push(input.operand()?);
                    input.expect(",")?;
                }
                inst.detail = Detail::Function(input.global("a function")?);
            }
        }
        inst.operands.extend(input.parenthesized(Cursor::operand)?);
        if let Detail::None = inst.detail {
            input.expect("as")?;
            let signature = self.input.signature()?;
            inst.detail = Detail::Signature(self.file.decls.signature(signature), offsets);
        }
        if inst.op.is_tail_call() { Ok(()) } else { call_effects(&mut self.input, inst) }
    }
}

fn call_effects(input: &mut Cursor, inst: &mut Inst) -> Parsed<()> {
    let mut effects = CallEffects::default();
    while input.peek().kind == Kind::Word {
        if input.eat("class") {
            effects.class = alias_class(input)?;
        } else {
            let flag = |word: &str| CallFlags::from_name(&word.to_ascii_uppercase());
            effects.flags |= input.word("`class`, a call's effect or the end of the line", flag)?;
        }
    }
    inst.aux = Node::nullary(inst.op).with_call_effects(effects).aux;
    Ok(())
}

fn release<'a>(input: &mut Cursor<'a>, inst: &mut Inst<'a>) -> Parsed<()> {
    let offset = address(input, inst, "a signed 16-bit offset")?;
    input.expect(",")?;
    input.expect("bytes")?;
    let bytes = size(input)?;
    input.expect(",")?;
    inst.detail = Detail::Release(input.global("a destructor")?, (offset, bytes));
    Ok(())
}

fn delegation<'a>(input: &mut Cursor<'a>, inst: &mut Inst<'a>) -> Parsed<()> {
    inst.detail = Detail::Function(input.global("a function")?);
    inst.operands = input.parenthesized(Cursor::operand)?;
    for _ in ["value", "snapshot"] {
        input.expect(",")?;
        inst.operands.push(input.operand()?);
    }
    Ok(())
}

fn arguments<'a>(input: &mut Cursor<'a>, inst: &mut Inst<'a>) -> Parsed<()> {
    use Opcode::*;
    let is_over = matches!(input.peek().text, "\n" | "}" | "@") || input.peek().kind == Kind::End;
    match inst.op {
        Param | Proj | Alias => {
            return fail(inst.at, format!("`{}` is never written: use the value's name", inst.op.name()));
        }
        Const => {
            inst.operands.push(Operand::Literal(input.literal()?));
            return Ok(());
        }
        Load | Store => return access(input, inst),
        FuncAddr => inst.detail = Detail::Function(input.global("a function")?),
        DataAddr => inst.detail = Detail::Data(input.global("the name of data")?),
        Embedded => inst.detail = Detail::Reference(input.global("the name of a reference")?),
        SlotAddr => {
            let size = input.integer("the slot's size")?;
            input.expect(",")?;
            input.expect("align")?;
            let slot = SlotData { size, align: input.integer("an alignment")? };
            let traced = input.eat(",").then(|| input.expect("traced")).transpose()?;
            inst.detail = Detail::Slot(slot, traced.is_some());
        }
        Icmp | Fcmp => inst.aux = condition(input, inst.op)?.into(),
        op if let Shape::Vector(form, lanes) = op.shape() => inst.aux = vector(input, op, form, lanes)?,
        Phi if !is_over => {
            let pairs = input.separated(|input| {
                let block = input.name("a predecessor")?;
                input.expect(":")?;
                Ok(((block, Hint::None), input.operand()?))
            })?;
            (inst.blocks, inst.operands) = pairs.into_iter().unzip();
            return Ok(());
        }
        _ => {}
    }

    let arity = inst.op.arity();
    if arity == LIST && !is_over {
        inst.operands = input.separated(Cursor::operand)?;
    }
    for index in 0..if arity == LIST { 0 } else { arity } {
        if index > 0 {
            input.expect(",")?;
        }
        inst.operands.push(input.operand()?);
    }

    if matches!(inst.op, TrapIf | Branch | Switch) {
        input.expect(",")?;
    }
    match inst.op {
        Trap | TrapIf => inst.aux = input.word("a trap code", trap_code)?.0,
        Jump => inst.blocks.push((input.name("a block")?, Hint::None)),
        Branch => branch_targets(input, inst)?,
        Switch => cases(input, inst)?,
        op if matches!(op.shape(), Shape::Atomic(_)) && input.eat(",") => {
            input.expect("traps")?;
            inst.aux = MemFlags::TRAPS.bits().into();
        }
        _ => {}
    }
    Ok(())
}

fn condition(input: &mut Cursor, op: Opcode) -> Parsed<u8> {
    let names = vectors::conditions(op);
    match names.iter().position(|name| input.eat(name)) {
        Some(number) => Ok(number as u8),
        None => input.expected(&format!("a condition ({})", names.join(", "))),
    }
}

/// Reads the lanes of a vector operation and its index or condition, and gives its `aux`.
fn vector(input: &mut Cursor, op: Opcode, form: VectorForm, lanes: Lanes) -> Parsed<u16> {
    let Some(lane) = lanes.iter().find(|&lane| lane == Type::Void || input.eat(&vectors::name(lane))) else {
        return input
            .expected(&format!("lanes ({})", Vec::from_iter(lanes.iter().map(vectors::name)).join(", ")));
    };
    let detail = match form {
        VectorForm::Compare => condition(input, op)?,
        VectorForm::Extract | VectorForm::Insert => {
            input.expect("[")?;
            let index = input.integer("the index of a lane")?;
            input.expect("]")?;
            index
        }
        _ => 0,
    };
    Ok(Node::vector(op, lane, detail, &[]).aux)
}

fn trap_code(word: &str) -> Option<TrapCode> {
    match word.strip_prefix("user") {
        Some(number) => number.parse().ok().map(TrapCode::user),
        None => TrapCode::NAMES.iter().position(|&name| name == word).map(|code| TrapCode(code as u16)),
    }
}

fn edge<'a>(input: &mut Cursor<'a>) -> Parsed<(Name<'a>, Hint)> {
    let block = input.name("a block")?;
    if input.eat("weight") {
        return Ok((block, Hint::Weight(input.integer("a percentage")?)));
    }
    let hint = [("likely", Hint::Likely), ("unlikely", Hint::Unlikely)].into_iter().find(|h| input.eat(h.0));
    Ok((block, hint.map_or(Hint::None, |hint| hint.1)))
}

fn branch_targets<'a>(input: &mut Cursor<'a>, inst: &mut Inst<'a>) -> Parsed<()> {
    let yes = edge(input)?;
    input.expect(",")?;
    let no = edge(input)?;
    if yes.1 != Hint::None && no.1 != Hint::None && no.1 != yes.1.opposite() {
        return fail(no.0.at, "the two edges of a branch cannot have the same hint, or others that disagree");
    }
    inst.aux = if yes.1 == Hint::None { no.1.opposite() } else { yes.1 }.bits();
    inst.blocks = vec![yes, no];
    Ok(())
}

fn cases<'a>(input: &mut Cursor<'a>, inst: &mut Inst<'a>) -> Parsed<()> {
    input.expect("default")?;
    input.expect(":")?;
    inst.blocks.push(edge(input)?);
    let mut values = Vec::new();
    while input.eat(",") {
        values.push(if input.eat(UNUSED) { None } else { Some(input.bare_literal()?) });
        input.expect(":")?;
        inst.blocks.push(edge(input)?);
    }
    inst.detail = Detail::Cases(values);
    Ok(())
}

/// Reads `[base + offset]`, adds the base to the operands, and gives the offset.
fn address<'a, T>(input: &mut Cursor<'a>, inst: &mut Inst<'a>, what: &str) -> Parsed<T>
where
    T: TryFrom<i128> + Default,
{
    input.expect("[")?;
    inst.operands.push(input.operand()?);
    let has_offset = input.eat("+") || input.peek().text == "-";
    let offset = if has_offset { input.integer(what)? } else { T::default() };
    input.expect("]")?;
    Ok(offset)
}

fn size(input: &mut Cursor) -> Parsed<u8> {
    input.word("1, 2, 4 or 8", |word| word.parse().ok().filter(|n| matches!(n, 1 | 2 | 4 | 8)))
}

fn alias_class(input: &mut Cursor) -> Parsed<AliasClass> {
    input.integer("an alias class up to 255").map(AliasClass)
}

fn access<'a>(input: &mut Cursor<'a>, inst: &mut Inst<'a>) -> Parsed<()> {
    let offset = address(input, inst, "a signed 32-bit offset")?;
    if inst.op == Opcode::Store {
        input.expect(",")?;
        inst.operands.push(input.operand()?);
    }
    let (mut access, mut bytes) = (Access::of(Type::I8), None);
    while input.eat(",") {
        if input.eat("bytes") {
            bytes = Some(size(input)?.into());
        } else if input.eat("class") {
            access = access.in_class(alias_class(input)?);
        } else {
            let flag = |word: &str| MemFlags::from_name(&word.to_ascii_uppercase());
            access = access.with(input.word("`bytes`, `class` or a memory flag", flag)?);
        }
    }
    (inst.aux, inst.detail) = (access.0, Detail::Memory(offset, bytes));
    Ok(())
}
