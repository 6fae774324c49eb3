//! Reads an instruction, and gives its operands what the opcode's row implies.
//!
//! Several rows may have one name, as the forms of one mnemonic do. The first that takes the operands is meant.

use super::Parser;
use super::operand::Piece;
use crate::*;
use davit_ir_core::text::{Kind, Parsed, fail};

/// The words that may follow the operands, each before parentheses.
const SUFFIXES: [&str; 4] = ["variant", "trap", "access", "live"];

impl Parser<'_, '_> {
    pub fn instruction(&mut self) -> Parsed<()> {
        let (marks, token, inst) =
            (self.flags::<Marks>(), self.input.peek(), self.item.func.insts.next_key());
        let (known, rows) = (self.opcodes, self.item.func.descriptors);
        let opcodes = self.input.word("an opcode of this target", |word| known.get(word))?;
        let bytes = |word: &str| {
            word.parse::<u16>().ok().filter(|bits| bits % 8 == 0).and_then(|bits| (bits / 8).try_into().ok())
        };
        let size = if self.input.eat(".") { self.input.word("a size in bits", bytes)? } else { 0 };
        let rules = |opcode: &u16| rows[usize::from(*opcode)].rules;

        let (next, mut pieces, mut has_condition) = (self.input.peek(), Vec::new(), false);
        let is_suffix = SUFFIXES.contains(&next.text) && self.input.peek_second().text == "(";
        let mut has_more =
            !(is_suffix || matches!(next.kind, Kind::Newline | Kind::End) || matches!(next.text, "@" | "}"));
        while has_more {
            let mut conditions = opcodes.iter().filter_map(rules).flat_map(|rules| rules.conditions);
            let (at, word) = (self.input.peek().at, self.input.peek().text);
            let is_condition = !has_condition && conditions.any(|condition| condition.name == word);
            has_condition |= is_condition;
            pieces.push((at, self.piece(size, |_| is_condition)?));
            has_more = self.input.eat(",");
        }
        let fitting = opcodes.iter().find(|opcode| rules(opcode).is_some_and(|rules| takes(rules, &pieces)));
        let opcode = *fitting.unwrap_or(&opcodes[0]);
        if let Some(rules) = rules(&opcode).filter(|rules| !rules.conditions.is_empty() && !has_condition) {
            let names: Vec<_> = rules.conditions.iter().map(|condition| condition.name).collect();
            return fail(
                next.at,
                format!("`{}` needs one of the conditions {}", token.text, names.join(", ")),
            );
        }

        let first = self.item.func.operands.len();
        let mut data = InstData {
            opcode,
            size,
            variant: 0,
            trap: InstData::NO_TRAP,
            count: 0,
            first: first as u32,
            origin: 0,
        };
        self.operands(inst, &mut data, pieces)?;
        let access = self.suffixes(inst, &mut data)?;
        let (block, func) = (self.block(), &mut self.item.func);
        data.count = u16::try_from(func.operands.len() - first)
            .or_else(|_| fail(token.at, "an instruction has at most 65,535 operands"))?;
        if !func.blocks[block].succs.is_empty() && !rows[usize::from(opcode)].has(Traits::ENDS) {
            let label = &self.labels[self.targets[self.targets.len() - 1].0];
            let (at, cause) = if label.at > token.at {
                (label.at, format!("`{}` is no register, and only a terminator takes labels", label.name))
            } else {
                (token.at, "a new block needs a label".into())
            };
            return fail(at, cause);
        }
        let notes = Notes { marks, access, debug: std::mem::take(&mut self.debug) };
        if notes != Notes::default() || func.operands[first..].iter().any(|operand| operand.needs_notes()) {
            func.notes.insert(inst, notes);
        }
        func.insts.push(data);
        func.blocks[block].insts.end += 1;
        self.item.offsets.insert(Site::Inst(inst), token.at);
        self.lines.push(token.line);
        Ok(())
    }

    fn operands(&mut self, inst: Inst, data: &mut InstData, pieces: Vec<(usize, Piece)>) -> Parsed<()> {
        let (row, mut position) = (&self.item.func.descriptors[usize::from(data.opcode)], 0);
        let is_implicit = |role: &&Role| role.flags.contains(RegFlags::IMPLICIT);
        for (at, piece) in pieces {
            let role =
                row.roles.get(position).filter(|role| !is_implicit(role)).copied().unwrap_or(Role::USE);
            let accepts = row.rules.map_or(Accepts::empty(), |rules| rules.accepts(position));
            let start = self.item.func.operands.len();
            let operand = match piece {
                Piece::Single(operand) => Some(self.complete(operand, role, accepts, row, data.size)),
                Piece::Address(address) => {
                    address.encode(&mut self.item.func.operands);
                    let registers = self.item.func.operands[start..]
                        .iter_mut()
                        .filter(|operand| operand.vreg().is_some());
                    registers.for_each(|register| register.flags |= role.flags & RegFlags::LATE);
                    None
                }
                Piece::Condition(name) => {
                    let find =
                        |rules: &Rules| rules.conditions.iter().position(|condition| condition.name == name);
                    let Some(condition) = row.rules.and_then(find) else {
                        return fail(at, "this form of the opcode cannot test that condition");
                    };
                    if row.rules.is_some_and(Rules::tests_variant) {
                        data.variant = condition as u8;
                        continue;
                    }
                    Some(Operand::new(OperandKind::Condition, condition as u32))
                }
                Piece::Edge(label) if accepts.contains(Accepts::BLOCK) => {
                    Some(Operand::new(OperandKind::Block, label as u32))
                }
                Piece::Edge(_) => continue,
            };
            self.item.func.operands.extend(operand);
            let indices = start - data.first as usize..self.item.func.operands.len() - data.first as usize;
            self.item.offsets.extend(indices.map(|index| (Site::Operand(inst, index), at)));
            position += 1;
        }
        let func = &mut self.item.func;
        if !func.operands[data.first as usize..].iter().any(|operand| operand.has(RegFlags::IMPLICIT)) {
            for &role in row.roles.iter().filter(is_implicit) {
                self.untyped.push(None);
                let temp = func.vreg(role.class, 8);
                func.operands.push(Operand::virt(temp).in_role(role));
            }
        }
        Ok(())
    }

    /// Adds `role` to what the text says of `operand`, and the type that the row gives a definition.
    fn complete(
        &mut self,
        mut operand: Operand,
        role: Role,
        accepts: Accepts,
        row: &Descriptor,
        size: u8,
    ) -> Operand {
        let Some(vreg) = operand.vreg() else { return operand };
        operand.flags |= role.flags;
        if let (Some(reg), Place::Unassigned) = (role.fixed, operand.place()) {
            operand.set_place(Place::Reg(reg));
        }
        let class = [RegClass::Int, RegClass::Float]
            .into_iter()
            .find(|&class| accepts & Accepts::REGISTER == Accepts::class(class));
        let bytes = row.rules.and_then(|rules| rules.result_bytes).unwrap_or(size);
        if let Some(class) = class.filter(|_| bytes != 0 && operand.has(RegFlags::DEF | RegFlags::UNDEF))
            && self.untyped[vreg].take().is_some()
        {
            self.item.func.vregs[vreg] = VRegData::new(class, bytes.max(4), false);
        }
        operand
    }

    fn suffixes(&mut self, inst: Inst, data: &mut InstData) -> Parsed<Option<Access>> {
        let mut access = None;
        loop {
            if self.input.eat("variant") {
                data.variant = self.enclosed(|parser| parser.input.integer("a variant up to 255"))?;
            } else if self.input.eat("trap") {
                data.trap = self.enclosed(|parser| parser.input.integer("the number of a trap"))?;
            } else if self.input.eat("access") {
                let access = access.insert(Access::new(data.size));
                self.list(|parser| parser.access_part(access))?;
            } else if self.input.eat("@") {
                data.origin = self.input.integer("an origin")?;
            } else if !self.safepoint(inst)? {
                return Ok(access);
            }
        }
    }

    fn access_part(&mut self, access: &mut Access) -> Parsed<()> {
        match self.flags::<AccessFlags>() {
            flags if !flags.is_empty() => access.flags |= flags,
            _ if self.input.eat("align") => access.align = self.input.integer("an alignment up to 128")?,
            _ if self.input.eat("class") => {
                access.class = AliasClass(self.input.integer("a class up to 255")?)
            }
            _ => {
                access.bytes = self
                    .input
                    .integer("a size, `align`, `class`, `volatile`, `invariant` or `non_temporal`")?
            }
        }
        Ok(())
    }
}

/// Whether each of `pieces` is of a kind that `rules` allow in its position.
fn takes(rules: &Rules, pieces: &[(usize, Piece)]) -> bool {
    let kinds = pieces.iter().filter_map(|(_, piece)| match piece {
        Piece::Single(operand) => (!operand.has(RegFlags::IMPLICIT)).then_some(Accepts::kind(operand.kind)),
        Piece::Address(_) => Some(Accepts::ADDRESS),
        Piece::Condition(_) => (!rules.tests_variant()).then_some(Accepts::CONDITION),
        Piece::Edge(_) => None,
    });
    kinds.enumerate().all(|(position, kind)| rules.accepts(position).intersects(kind))
}
