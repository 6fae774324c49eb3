//! Prints a function, before or after allocation.

use crate::*;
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

impl<'a> Listing<'a> {
    /// One instruction, on one line.
    pub fn inst(self, inst: Inst) -> impl Display + 'a {
        fmt::from_fn(move |f| {
            let data = &self.func.insts[inst];
            write!(f, "{}.{}", self.func.descriptor(inst).name, u32::from(data.size) * 8)?;
            if data.variant != 0 {
                write!(f, "/{}", data.variant)?;
            }
            let (mut rest, mut separator) = (self.func.operands(inst), " ");
            while let Some(&operand) = rest.first() {
                f.write_str(std::mem::replace(&mut separator, ", "))?;
                if operand.kind == OperandKind::Address {
                    let address;
                    (address, rest) = Address::decode(rest);
                    self.address(f, address)?;
                } else {
                    self.operand(f, operand)?;
                    rest = &rest[1..];
                }
            }
            Ok(())
        })
    }

    /// One move, on one line.
    pub fn copy(self, copy: Move) -> impl Display + 'a {
        let location = move |location| {
            fmt::from_fn(move |f| match location {
                Location::Reg(reg) => f.write_str(self.name(reg)),
                Location::Slot(offset) => write!(f, "spill+{offset}"),
                Location::Constant(vreg) => {
                    write!(f, "{:#x}", self.func.vector_constant_of(vreg).unwrap_or(0))
                }
            })
        };
        let arrow = if copy.swap { "<->" } else { "<-" };
        fmt::from_fn(move |f| write!(f, "{} {arrow} {}", location(copy.to), location(copy.from)))
    }

    fn name(self, reg: PReg) -> &'static str {
        self.machine.names.get(reg.index()).unwrap_or(&"?")
    }

    fn vreg(self, vreg: VReg) -> impl Display + 'a {
        fmt::from_fn(move |f| match self.func.vector_constant_of(vreg) {
            Some(bits) => write!(f, "{vreg}={bits:#x}"),
            None => write!(f, "{vreg}"),
        })
    }

    fn address(self, f: &mut Formatter<'_>, address: Address) -> fmt::Result {
        f.write_str("[")?;
        self.operand(f, address.base)?;
        if let Some((index, scale)) = address.index {
            f.write_str(" + ")?;
            self.operand(f, index)?;
            write!(f, " * {scale}")?;
        }
        write!(f, " + {}]", address.displacement)
    }

    fn operand(self, f: &mut Formatter<'_>, operand: Operand) -> fmt::Result {
        let payload = operand.payload;
        match operand.kind {
            OperandKind::Virtual => {
                for (name, _) in operand.flags.iter_names() {
                    write!(f, "{} ", name.to_lowercase())?;
                }
                let vreg = VReg::from_u32(payload);
                self.vreg(vreg).fmt(f)?;
                match (operand.place(), self.allocation) {
                    (Place::Reg(reg), _) => write!(f, ":{}", self.name(reg)),
                    (Place::Spilled, Some(allocation)) => write!(f, ":spill+{}", allocation.slot(vreg)),
                    _ => Ok(()),
                }
            }
            OperandKind::Physical => f.write_str(self.name(operand.reg())),
            OperandKind::Imm => write!(f, "{}", payload as i32),
            OperandKind::Wide => write!(f, "{:#x}", self.func.wide[payload as usize]),
            OperandKind::Slot => write!(f, "slot{}", payload as i32),
            OperandKind::Pool => write!(f, "pool({:#x})", self.func.pool[payload as usize]),
            OperandKind::Table => write!(f, "table{payload}"),
            OperandKind::Symbol => write!(f, "symbol{}", payload as i32),
            OperandKind::Clobbers => write!(f, "clobbers({payload:#x})"),
            OperandKind::Shuffle => write!(f, "shuffle({payload:#x})"),
            OperandKind::Address | OperandKind::None => f.write_str("0"),
        }
    }

    fn list(self, vregs: &[VReg]) -> String {
        let names: Vec<_> = vregs.iter().map(|&vreg| self.vreg(vreg).to_string()).collect();
        if names.is_empty() { String::new() } else { format!("({})", names.join(", ")) }
    }
}

impl Display for Listing<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut moves = self.allocation.iter().flat_map(|allocation| &allocation.moves).peekable();
        for (block, data) in self.func.blocks.iter() {
            let cold = if data.cold { ", cold" } else { "" };
            writeln!(
                f,
                "{block}{}:  ; frequency {:.3}{cold}",
                self.list(self.func.phis(block)),
                data.frequency
            )?;
            for inst in self.func.insts_of(block) {
                while let Some(&(_, copy)) = moves.next_if(|entry| entry.0 == inst) {
                    writeln!(f, "      {}", self.copy(copy))?;
                }
                writeln!(f, "    {}", self.inst(inst))?;
            }
            for edge in self.func.succs(block) {
                writeln!(f, "    -> {}{}", self.func.edges[edge].to, self.list(self.func.args(edge)))?;
                for &copy in self.allocation.iter().flat_map(|allocation| allocation.on_edge(edge)) {
                    writeln!(f, "      {}", self.copy(copy))?;
                }
            }
        }
        Ok(())
    }
}
