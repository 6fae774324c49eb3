//! Reads one instruction. An opcode without a form of its own takes as many operands as its shape says.

use super::{Cursor, Parser};
use crate::opcode::LIST;
use crate::text::diagnostic::{Parsed, fail};
use crate::text::lexer::Kind;
use crate::text::syntax::*;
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
        if op.has(Effects::CALLS) { self.call(&mut inst) } else { arguments(input, &mut inst) }?;
        if self.input.eat("@") {
            inst.position = Some(SourcePos(self.input.integer("a source position")?));
        }
        Ok(inst)
    }

    fn call(&mut self, inst: &mut Inst<'a>) -> Parsed<()> {
        let (input, mut offsets) = (&mut self.input, (0, 0));
        match inst.op {
            Opcode::CallIndirect => inst.operands.push(input.operand()?),
            Opcode::CallMethod => {
                input.expect("[")?;
                offsets.0 = input.integer("the 32-bit offset of the table")?;
                input.expect(",")?;
                offsets.1 = input.integer("the 32-bit offset of the entry")?;
                input.expect("]")?;
            }
            _ => inst.detail = Detail::Function(input.global("a function")?),
        }
        inst.operands.extend(input.parenthesized(Cursor::operand)?);
        if let Detail::None = inst.detail {
            input.expect("as")?;
            let signature = self.signature()?;
            inst.detail = Detail::Signature(self.file.decls.signature(signature), offsets);
        }
        Ok(())
    }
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
        SlotAddr => {
            let size = input.integer("the slot's size")?;
            input.expect(",")?;
            input.expect("align")?;
            inst.detail = Detail::Slot(SlotData { size, align: input.integer("an alignment")? });
        }
        Icmp => inst.aux = condition(input, IntCond::ALL.iter().map(|cond| cond.name()))?,
        Fcmp => inst.aux = condition(input, FloatCond::ALL.iter().map(|cond| cond.name()))?,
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
        _ => {}
    }
    Ok(())
}

fn condition(input: &mut Cursor, names: impl Iterator<Item = &'static str> + Clone) -> Parsed<u16> {
    match names.clone().position(|name| input.eat(name)) {
        Some(number) => Ok(number as u16),
        None => input.expected(&format!("a condition ({})", names.collect::<Vec<_>>().join(", "))),
    }
}

fn trap_code(word: &str) -> Option<TrapCode> {
    match word.strip_prefix("user") {
        Some(number) => number.parse().ok().map(TrapCode::user),
        None => TrapCode::NAMES.iter().position(|&name| name == word).map(|code| TrapCode(code as u16)),
    }
}

fn edge<'a>(input: &mut Cursor<'a>) -> Parsed<(Name<'a>, Hint)> {
    let block = input.name("a block")?;
    let hint = [("likely", Hint::Likely), ("unlikely", Hint::Unlikely)].into_iter().find(|h| input.eat(h.0));
    Ok((block, hint.map_or(Hint::None, |hint| hint.1)))
}

fn branch_targets<'a>(input: &mut Cursor<'a>, inst: &mut Inst<'a>) -> Parsed<()> {
    let yes = edge(input)?;
    input.expect(",")?;
    let no = edge(input)?;
    if yes.1 == no.1 && no.1 != Hint::None {
        return fail(no.0.at, "the two edges of a branch cannot have the same hint");
    }
    inst.aux = if yes.1 == Hint::None { no.1.opposite() } else { yes.1 } as u16;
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

fn access<'a>(input: &mut Cursor<'a>, inst: &mut Inst<'a>) -> Parsed<()> {
    input.expect("[")?;
    inst.operands.push(input.operand()?);
    let has_offset = input.eat("+") || input.peek().text == "-";
    let offset = if has_offset { input.integer("a signed 32-bit offset")? } else { 0 };
    input.expect("]")?;
    if inst.op == Opcode::Store {
        input.expect(",")?;
        inst.operands.push(input.operand()?);
    }
    let (mut access, mut bytes) = (Access::of(Type::I8), None);
    while input.eat(",") {
        if input.eat("bytes") {
            let size = |word: &str| word.parse().ok().filter(|n| matches!(n, 1 | 2 | 4 | 8));
            bytes = Some(input.word("1, 2, 4 or 8", size)?);
        } else if input.eat("class") {
            access = access.in_class(AliasClass(input.integer("an alias class up to 255")?));
        } else {
            let flag = |word: &str| MemFlags::from_name(&word.to_ascii_uppercase());
            access = access.with(input.word("`bytes`, `class` or a memory flag", flag)?);
        }
    }
    (inst.aux, inst.detail) = (access.0, Detail::Memory(offset, bytes));
    Ok(())
}
