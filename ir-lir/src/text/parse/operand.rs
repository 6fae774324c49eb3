//! Reads registers, addresses and the other operands.

use super::{Mention, Parser};
use crate::text::TYPES;
use crate::*;
use davit_ir_core::text::{Constant, Kind, Parsed, fail};

/// One position of an instruction, before its opcode's row is known.
pub enum Piece {
    Single(Operand),
    Address(Address),
    /// The name of a condition.
    Condition(String),
    /// An edge, by the index of its label.
    Edge(usize),
}

impl Parser<'_, '_> {
    pub fn ty(&mut self) -> Parsed<VRegData> {
        let find = |word: &str| TYPES.iter().find(|entry| entry.0 == word).map(|entry| entry.1);
        self.input.word("`i32`, `i64`, `ref`, `f32`, `f64` or `v128`", find)
    }

    /// `%name`, perhaps with its type, and then with its value if it is a constant.
    pub fn vreg(&mut self) -> Parsed<VReg> {
        let at = self.input.peek().at;
        self.input.expect("%")?;
        let name = self.mention("the name of a register")?.name;
        let vreg = *self.vregs.entry(name).or_insert_with_key(|name| {
            self.untyped.push(Some(Mention { name: name.clone(), at }));
            self.item.func.vreg(RegClass::Int, 8)
        });
        if !self.input.eat(":") {
            return Ok(vreg);
        }
        let ty = self.ty()?;
        let bits = if self.input.eat("=") { Some(self.bits(ty)?) } else { None };
        let func = &mut self.item.func;
        if self.untyped[vreg].take().is_some() {
            func.vregs[vreg] = ty;
            bits.inspect(|&bits| func.make_constant(vreg, bits));
        }
        let known = func.vregs[vreg];
        if (VRegData::new(known.class, known.bytes, known.traced), func.vector_constant_of(vreg))
            != (ty, bits)
        {
            return fail(at, "the register has another type or value earlier");
        }
        Ok(vreg)
    }

    /// A constant of type `ty`; in hexadecimal, its bits.
    fn bits(&mut self, ty: VRegData) -> Parsed<u128> {
        let (at, sign) = (self.input.peek().at, if self.input.eat("-") { "-" } else { "" });
        let text = self.input.next().text;
        if let Some(digits) = text.strip_prefix("0x").filter(|_| sign.is_empty()) {
            let bits = u128::from_str_radix(&digits.replace('_', ""), 16).ok();
            let fits = |bits: &u128| bits.leading_zeros() >= 128 - 8 * u32::from(ty.bytes);
            return bits
                .filter(fits)
                .map_or_else(|| fail(at, format!("`{text}` is no number of {} bytes", ty.bytes)), Ok);
        }
        let ty = match (ty.class, ty.bytes) {
            (RegClass::Int, 4) => Type::I32,
            (RegClass::Float, 4) => Type::F32,
            (RegClass::Float, 8) => Type::F64,
            _ => Type::I64,
        };
        Constant::parse(ty, &format!("{sign}{text}"))
            .map(|constant| constant.bits.into())
            .or_else(|cause| fail(at, cause))
    }

    pub fn preg(&mut self) -> Parsed<PReg> {
        self.input.word("a register", |word| named(self.names, word))
    }

    pub fn set(&mut self) -> Parsed<RegSet> {
        Ok(self.list(Self::preg)?.into_iter().collect())
    }

    /// A virtual register with its flags and its place.
    fn register(&mut self) -> Parsed<Operand> {
        let mut flags = self.flags::<RegFlags>();
        if self.input.eat("low32") {
            flags |= RegFlags::low(4) | self.flags::<RegFlags>();
        }
        let vreg = self.vreg()?;
        let mut operand = Operand::virt(vreg).in_role(Role::USE.with(flags));
        let is_allocated = self.item.allocation.is_some();
        if self.input.peek().text == "@" && self.input.peek_second().kind == Kind::Word {
            self.input.next();
            operand.set_place(match self.input.peek().text {
                "spill" if is_allocated => self.spilled(vreg).map(|()| Place::Spilled)?,
                _ => Place::Reg(self.preg()?),
            });
            operand.flags |= if is_allocated { RegFlags::empty() } else { RegFlags::FIXED };
        } else if is_allocated && self.item.func.vregs[vreg].is_constant() {
            operand.set_place(Place::Constant);
        }
        Ok(operand)
    }

    /// An integer or a float. `size` is that of the instruction, for which an unsigned immediate may do.
    fn number(&mut self, size: u8) -> Parsed<Operand> {
        let (at, sign) = (self.input.peek().at, if self.input.eat("-") { "-" } else { "" });
        let text = format!("{sign}{}", self.input.next().text);
        match (Constant::parse(Type::I64, &text), Constant::parse(Type::F64, &text)) {
            (Ok(Constant { bits, .. }), _) => Ok(match i32::try_from(bits as i64) {
                Ok(value) => Operand::imm(value),
                Err(_) if size == 4 && bits >> 32 == 0 => Operand::imm(bits as i32),
                Err(_) => self.item.func.wide_imm(bits),
            }),
            (_, Ok(float)) if text.contains(['.', 'e']) => {
                Ok(self.item.func.float_imm(f64::from_bits(float.bits)))
            }
            (Err(cause), _) => fail(at, cause),
        }
    }

    /// What an address can be made of.
    fn term(&mut self) -> Parsed<Operand> {
        if self.input.eat("$") {
            let Mention { name, at } = self.mention("the name of a slot")?;
            self.slots
                .get(&name)
                .copied()
                .map_or_else(|| fail(at, format!("no `.slot ${name}` comes before this")), Ok)
        } else if self.input.eat("&") {
            if self.input.peek().kind == Kind::Number {
                return Ok(Operand::symbol(self.input.integer("the number of a symbol")?));
            }
            let (mention, mut symbol) =
                (self.mention("a symbol")?, Operand::symbol(self.symbols.len() as u32));
            self.symbols.push(mention);
            symbol.flags = RegFlags::UNDEF;
            Ok(symbol)
        } else if named(self.names, self.input.peek().text).is_some() {
            self.preg().map(Operand::physical)
        } else if self.input.eat("none") {
            Ok(Operand::NONE)
        } else {
            self.register()
        }
    }

    fn address(&mut self) -> Parsed<Address> {
        let mut address = Address::at(self.term()?, 0);
        if self.input.peek().text == "+" && self.input.peek_second().kind != Kind::Number {
            self.input.next();
            let index = self.term()?;
            let scale = |word: &str| word.parse().ok().filter(|scale| matches!(scale, 1 | 2 | 4 | 8));
            address.index =
                Some((index, if self.input.eat("*") { self.input.word("1, 2, 4 or 8", scale)? } else { 1 }));
        }
        if self.input.eat("+") || self.input.peek().text == "-" {
            address.displacement = self.input.integer("a displacement of 32 bits")?;
        }
        self.input.expect("]")?;
        Ok(address)
    }

    /// The index of a label, whose block is found later.
    pub fn label_use(&mut self) -> Parsed<usize> {
        let mention = self.mention("a label")?;
        self.labels.push(mention);
        Ok(self.labels.len() - 1)
    }

    fn table(&mut self, size: u8) -> Parsed<Operand> {
        let mut most = u64::MAX >> (64 - 8 * size.clamp(1, 8));
        let cases = self.list(|parser| {
            if parser.input.eat("most") {
                most = parser.input.integer("the greatest value")?;
                return Ok(None);
            }
            let value = parser.input.integer("`most` or a value")?;
            parser.input.expect(":")?;
            Ok(Some((value, parser.input.integer("the position of an edge")?)))
        })?;
        Ok(self.item.func.jump_table(cases.into_iter().flatten(), most))
    }

    /// An operand that is written as a word and parentheses, if the next word is such.
    fn applied(&mut self, size: u8) -> Parsed<Option<Operand>> {
        use OperandKind as K;
        let unsigned =
            |parser: &mut Self| parser.enclosed(|parser| parser.input.integer("a number of 32 bits"));
        let bits = |parser: &mut Self, class, bytes| {
            parser.enclosed(|parser| parser.bits(VRegData::new(class, bytes, false)))
        };
        Ok(Some(match () {
            _ if self.input.peek_second().text != "(" => return Ok(None),
            _ if self.input.eat("wide") => {
                bits(self, RegClass::Int, 8).map(|bits| self.item.func.wide_imm(bits as u64))?
            }
            _ if self.input.eat("float") => bits(self, RegClass::Float, 8)
                .map(|bits| self.item.func.float_imm(f64::from_bits(bits as u64)))?,
            _ if self.input.eat("pool") => {
                bits(self, RegClass::Float, 16).map(|bits| self.item.func.pooled(bits))?
            }
            _ if self.input.eat("table") => self.table(size)?,
            _ if self.input.eat("address") => {
                Operand::new(K::BlockAddress, self.enclosed(Self::label_use)? as u32)
            }
            _ if self.input.eat("clobbers") => Operand::clobbers(self.set()?),
            _ if self.input.eat("live_out") => Operand::new(K::LiveOut, self.set()?.0),
            _ if self.input.eat("shuffle") => Operand::shuffle(unsigned(self)?),
            _ if self.input.eat("snapshot") => Operand::new(K::Snapshot, unsigned(self)?),
            _ if self.input.eat("unwind") => {
                Operand::unwind(self.enclosed(|parser| parser.input.integer("a number of bytes"))?)
            }
            _ => return Ok(None),
        }))
    }

    /// The next position of an instruction of `size` bytes. `is_condition` knows the words that can be its condition.
    pub fn piece(&mut self, size: u8, is_condition: impl Fn(&str) -> bool) -> Parsed<Piece> {
        let (token, second) = (self.input.peek(), self.input.peek_second());
        let is_flag = RegFlags::from_name(&token.text.to_uppercase()).is_some() || token.text == "low32";
        let is_flag = is_flag && (second.text == "%" || second.kind == Kind::Word && second.text != "weight");
        Ok(match token.kind {
            _ if self.input.eat("[") => Piece::Address(self.address()?),
            _ if token.kind == Kind::Number || token.text == "-" => Piece::Single(self.number(size)?),
            _ if is_flag || matches!(token.text, "%" | "$" | "&") => Piece::Single(self.term()?),
            Kind::Word if is_condition(token.text) => Piece::Condition(self.input.next().text.into()),
            Kind::Word if named(self.names, token.text).is_some() => Piece::Single(self.term()?),
            Kind::Word => match self.applied(size)? {
                Some(operand) => Piece::Single(operand),
                None => Piece::Edge(self.edge()?),
            },
            _ => return self.input.expected("an operand"),
        })
    }

    /// Adds an edge to the present block, and gives the index of its label.
    fn edge(&mut self) -> Parsed<usize> {
        let (label, from) = (self.label_use()?, self.block());
        let args = if self.input.peek().text == "(" { self.list(Self::vreg)? } else { Vec::new() };
        let frequency = if self.input.eat("weight") { self.frequency()? } else { -1.0 };
        let func = &mut self.item.func;
        let edge = func.edges.push(EdgeData { from, to: from, args: func.phi_args.len() as u32, frequency });
        func.blocks[from].succs.end += 1;
        func.phi_args.extend(&args);
        self.targets.push((label, args.len()));
        self.item.offsets.insert(Site::Edge(edge), self.labels[label].at);
        self.edge_moves()?;
        Ok(label)
    }
}

fn named(names: &[&str], word: &str) -> Option<PReg> {
    names.iter().position(|&name| name == word).map(|number| PReg(number as u8))
}
