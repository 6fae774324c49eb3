//! Prints a function, before or after allocation. What an opcode's row implies is left out.

use super::TYPES;
use crate::*;
use cranelift_entity::EntityRef;
use davit_ir_core::text::write_name;
use std::fmt::{self, Display, Formatter};

/// A function, with what is needed to print it.
#[derive(Clone, Copy)]
pub struct Listing<'a> {
    /// The function.
    pub func: &'a Function,
    /// Its registers.
    pub machine: &'a Machine,
    /// Its allocation, once it has one.
    pub allocation: Option<&'a Allocation>,
}

fn commas<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

fn type_name(class: RegClass, bytes: u8, traced: bool) -> &'static str {
    TYPES.iter().find(|entry| entry.1 == VRegData::new(class, bytes, traced)).map_or("?", |entry| entry.0)
}

/// Writes the name of each of `flags`, and `after` it.
fn words<F: bitflags::Flags>(f: &mut Formatter<'_>, before: &str, flags: F, after: &str) -> fmt::Result {
    flags.iter_names().try_for_each(|(name, _)| write!(f, "{before}{}{after}", name.to_lowercase()))
}

impl<'a> Listing<'a> {
    /// One instruction, on one line, without the blocks that it leads to.
    pub fn inst(self, inst: Inst) -> impl Display + 'a {
        fmt::from_fn(move |f| self.instruction(f, inst, Span::default()))
    }

    /// One move, on one line.
    pub fn copy(self, copy: Move) -> impl Display + 'a {
        let location = move |location| {
            fmt::from_fn(move |f| match location {
                Location::Reg(reg) => f.write_str(self.name(reg)),
                Location::Slot(offset) => write!(f, "spill+{offset}"),
                Location::Constant(vreg) => self.vreg(vreg, false).fmt(f),
            })
        };
        let (swap, ty) =
            (if copy.swap { "swap " } else { "" }, type_name(copy.class, copy.bytes.max(4), false));
        fmt::from_fn(move |f| write!(f, "{swap}{ty} {} = {}", location(copy.to), location(copy.from)))
    }

    fn name(self, reg: PReg) -> &'static str {
        self.machine.names.get(reg.index()).unwrap_or(&"?")
    }

    fn set(self, set: RegSet) -> String {
        commas(set.iter().filter_map(|reg| self.machine.names.get(reg.index())))
    }

    fn vreg(self, vreg: VReg, is_def: bool) -> impl Display + 'a {
        fmt::from_fn(move |f| {
            write!(f, "{vreg}")?;
            let Some(data) = self.func.vregs.get(vreg) else { return Ok(()) };
            if is_def || data.is_constant() {
                write!(f, ":{}", type_name(data.class, data.bytes, data.traced))?;
            }
            self.func.vector_constant_of(vreg).map_or(Ok(()), |bits| write!(f, "={bits:#x}"))
        })
    }

    fn instruction(self, f: &mut Formatter<'_>, inst: Inst, edges: Span) -> fmt::Result {
        let (func, data, row) = (self.func, self.func.insts[inst], self.func.descriptor(inst));
        words(f, "", func.marks(inst), " ")?;
        f.write_str(row.name)?;
        if data.size != 0 {
            write!(f, ".{}", u32::from(data.size) * 8)?;
        }
        let mut separator = " ";
        let mut separate = |f: &mut Formatter<'_>| f.write_str(std::mem::replace(&mut separator, ", "));
        let tests_variant = row.rules.is_some_and(Rules::tests_variant);
        if tests_variant {
            separate(f)?;
            self.operand(f, inst, Operand::new(OperandKind::Condition, data.variant.into()), None)?;
        }
        let (mut roles, mut edges) = (row.roles.iter(), (edges.start..edges.end).map(Edge::from_u32));
        for (_, operands) in func.positions(inst) {
            separate(f)?;
            let role = roles.next().filter(|role| !role.flags.contains(RegFlags::IMPLICIT));
            match operands[0].kind {
                OperandKind::Address => self.address(f, inst, Address::decode(operands).0)?,
                OperandKind::Block if let Some(edge) = edges.next() => self.edge(f, edge)?,
                _ => self.operand(f, inst, operands[0], role)?,
            }
        }
        edges.try_for_each(|edge| separate(f).and_then(|()| self.edge(f, edge)))?;

        if data.variant != 0 && !tests_variant {
            write!(f, " variant({})", data.variant)?;
        }
        if data.trap != InstData::NO_TRAP {
            write!(f, " trap({})", data.trap)?;
        }
        if let Some(Access { bytes, align, class, flags }) = func.access(inst) {
            write!(f, " access({bytes}, align {align}, class {}", class.0)?;
            words(f, ", ", flags, "")?;
            f.write_str(")")?;
        }
        if let Some(allocation) = self.allocation
            && let Some(Safepoint { live, traced, slots, .. }) = allocation.safepoint(inst)
        {
            let slots = commas(&allocation.traced_slots[slots.range()]);
            write!(f, " live({}) traced({}) slots({slots})", self.set(*live), self.set(*traced))?;
        }
        if data.origin == 0 { Ok(()) } else { write!(f, " @{}", data.origin) }
    }

    fn address(self, f: &mut Formatter<'_>, inst: Inst, address: Address) -> fmt::Result {
        f.write_str("[")?;
        self.operand(f, inst, address.base, None)?;
        if let Some((index, scale)) = address.index {
            f.write_str(" + ")?;
            self.operand(f, inst, index, None)?;
            write!(f, " * {scale}")?;
        }
        match address.displacement {
            0 => f.write_str("]"),
            by => write!(f, " {} {}]", if by < 0 { '-' } else { '+' }, by.unsigned_abs()),
        }
    }

    fn register(self, f: &mut Formatter<'_>, operand: Operand, role: Option<&Role>) -> fmt::Result {
        let (vreg, mut flags) = (VReg::from_u32(operand.payload), operand.flags - RegFlags::low(4));
        flags -= role.map_or(RegFlags::empty(), |role| role.flags) | RegFlags::DEBUG;
        flags.set(RegFlags::FIXED, flags.contains(RegFlags::FIXED) && self.allocation.is_some());
        words(f, "", flags, " ")?;
        operand.width().map_or(Ok(()), |bytes| write!(f, "low{} ", 8 * bytes))?;
        self.vreg(vreg, operand.has(RegFlags::DEF | RegFlags::UNDEF)).fmt(f)?;
        match (operand.place(), self.allocation) {
            (Place::Reg(reg), _) => write!(f, "@{}", self.name(reg)),
            (Place::Spilled, Some(allocation)) => write!(f, "@spill+{}", allocation.slot(vreg)),
            _ => Ok(()),
        }
    }

    fn operand(
        self,
        f: &mut Formatter<'_>,
        inst: Inst,
        operand: Operand,
        role: Option<&Role>,
    ) -> fmt::Result {
        let (func, payload, index) = (self.func, operand.payload, operand.payload as usize);
        match operand.kind {
            OperandKind::Virtual => self.register(f, operand, role),
            OperandKind::Physical => f.write_str(self.name(operand.reg())),
            OperandKind::Imm => write!(f, "{}", payload as i32),
            OperandKind::Wide => write!(f, "wide({:#x})", func.wide[index]),
            OperandKind::Float => match f64::from_bits(func.wide[index]) {
                value if value.is_finite() => write!(f, "{value:?}"),
                value => write!(f, "float({:#x})", value.to_bits()),
            },
            OperandKind::Slot if operand == Operand::OUTGOING => f.write_str("$outgoing"),
            OperandKind::Slot if operand == Operand::INCOMING => f.write_str("$incoming"),
            OperandKind::Slot => write!(f, "${payload}"),
            OperandKind::Pool => write!(f, "pool({:#x})", func.pool[index]),
            OperandKind::Table => {
                let JumpTable { cases, most } = func.tables[index];
                write!(f, "table(most {most:#x}")?;
                func.cases[cases.range()]
                    .iter()
                    .try_for_each(|(value, edge)| write!(f, ", {value}: {edge}"))?;
                f.write_str(")")
            }
            OperandKind::Symbol => write!(f, "&{payload}"),
            OperandKind::Block => write!(f, "L{payload}"),
            OperandKind::BlockAddress => write!(f, "address(L{payload})"),
            OperandKind::Clobbers => write!(f, "clobbers({})", self.set(RegSet(payload))),
            OperandKind::LiveOut => write!(f, "live_out({})", self.set(RegSet(payload))),
            OperandKind::Condition => {
                let condition = func.descriptor(inst).rules.and_then(|rules| rules.conditions.get(index));
                f.write_str(condition.map_or("?", |condition| condition.name))
            }
            OperandKind::Shuffle => write!(f, "shuffle({payload:#x})"),
            OperandKind::Unwind => write!(f, "unwind({})", payload as i32),
            OperandKind::Variable => write_name(f, func.variables.get(index).map_or("?", |name| name)),
            OperandKind::Snapshot => write!(f, "snapshot({payload})"),
            OperandKind::Address | OperandKind::None => f.write_str("none"),
        }
    }

    fn label(self, f: &mut Formatter<'_>, block: Block, vregs: &[VReg], are_defs: bool) -> fmt::Result {
        write!(f, "{block}")?;
        if vregs.is_empty() {
            Ok(())
        } else {
            write!(f, "({})", commas(vregs.iter().map(|&vreg| self.vreg(vreg, are_defs))))
        }
    }

    fn edge(self, f: &mut Formatter<'_>, edge: Edge) -> fmt::Result {
        let EdgeData { from, to, frequency, .. } = self.func.edges[edge];
        self.label(f, to, self.func.args(edge), false)?;
        if frequency != self.func.blocks[from].frequency / self.func.blocks[from].succs.len() as f32 {
            write!(f, " weight {frequency:?}")?;
        }
        match self.allocation.map_or(&[][..], |allocation| allocation.on_edge(edge)) {
            [] => Ok(()),
            moves => {
                f.write_str(" {\n")?;
                moves.iter().try_for_each(|&copy| writeln!(f, "        {}", self.copy(copy)))?;
                f.write_str("    }")
            }
        }
    }

    fn header(self, f: &mut Formatter<'_>) -> fmt::Result {
        let func = self.func;
        f.write_str("func ")?;
        write_name(f, &func.name)?;
        let allocated = if self.allocation.is_some() { " allocated" } else { "" };
        writeln!(f, "#{}{}{allocated} {{", func.symbol, func.signature)?;
        let traced: std::collections::HashSet<_> =
            func.traced_slots.iter().map(|slot| slot.index()).collect();
        for (number, SlotData { size, align }) in func.slots.iter().enumerate() {
            let traced = if traced.contains(&number) { " traced" } else { "" };
            writeln!(f, "    .slot ${number} size {size} align {align}{traced}")?;
        }
        if func.outgoing != 0 {
            writeln!(f, "    .outgoing {}", func.outgoing)?;
        }
        for (vreg, &class) in func.vregs.keys().filter_map(|vreg| Some((vreg, func.classes.get(&vreg)?))) {
            writeln!(f, "    .class {} ({})", self.vreg(vreg, true), self.set(class))?;
        }
        let Some(allocation) = self.allocation else { return Ok(()) };
        writeln!(
            f,
            "    .spills {}\n    .written ({})",
            allocation.spill_bytes,
            self.set(allocation.written)
        )?;
        let mut stored = func.vregs.keys().filter(|&vreg| allocation.is_always_stored(vreg));
        stored.try_for_each(|vreg| writeln!(f, "    .stored {vreg} spill+{}", allocation.slot(vreg)))
    }
}

impl Display for Listing<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.header(f)?;
        let mut moves = self.allocation.iter().flat_map(|allocation| &allocation.moves).peekable();
        for (block, data) in self.func.blocks.iter() {
            self.label(f, block, self.func.phis(block), true)?;
            writeln!(f, ": frequency {:?}{}", data.frequency, if data.cold { " cold" } else { "" })?;
            for inst in self.func.insts_of(block) {
                while let Some(&(_, copy)) = moves.next_if(|entry| entry.0 == inst) {
                    writeln!(f, "      {{ {} }}", self.copy(copy))?;
                }
                for &[variable, value] in self.func.debug_values(inst) {
                    let show = |operand| fmt::from_fn(move |f| self.operand(f, inst, operand, None));
                    writeln!(f, "    .debug {} = {}", show(variable), show(value))?;
                }
                f.write_str("    ")?;
                self.instruction(
                    f,
                    inst,
                    if inst.as_u32() + 1 == data.insts.end { data.succs } else { Span::default() },
                )?;
                f.write_str("\n")?;
            }
        }
        f.write_str("}\n")
    }
}
