//! A schema, and its parser.

use std::collections::{HashMap, HashSet};

use regex_lite::{Match, Regex};

use crate::{Error, value};

/// How deep containers may nest in one type.
const MAX_NESTING: u32 = 8;

pub type Schema = Vec<Struct>;

pub struct Struct {
    pub name: String,
    pub fields: Vec<Field>,
}

pub struct Field {
    pub id: i16,
    pub name: String,
    pub required: bool,
    pub ty: Type,
}

pub enum Type {
    /// With its code on the wire and its size. A `bool` counts as one.
    Number(u8, u8),
    String,
    Binary,
    /// With the type of its items.
    List(Vec<Type>),
    /// With the types of its keys and values.
    Map(Vec<Type>),
    /// By its place in the schema.
    Struct(usize),
}

pub const BOOL: u8 = 2;

impl Type {
    /// The type's code on the wire, and the fewest bytes that a value takes there.
    pub fn wire(&self) -> (u8, u8) {
        match *self {
            Self::Number(code, size) => (code, size),
            Self::String | Self::Binary => (11, 4),
            Self::Struct(_) => (12, 1),
            Self::Map(_) => (13, 6),
            Self::List(_) => (15, 5),
        }
    }

    /// The tag of a [`crate::Value`] of this type.
    pub fn tag(&self) -> u8 {
        match self {
            Self::Binary => value::BINARY,
            Self::List(types) if let [Self::Number(code, _)] = types[..] => value::NUMBERS + code,
            _ => self.wire().0,
        }
    }
}

impl Field {
    /// The three bytes that come before the field's value, as a little-endian number.
    pub fn header(&self) -> i64 {
        i64::from(self.ty.wire().0) | i64::from(self.id.cast_unsigned().swap_bytes()) << 8
    }
}

pub fn parse(text: &str) -> Result<Schema, Error> {
    let token =
        Regex::new(r"(?s)(?:#|//)[^\r\n]*|/\*.*?\*/|(/\*.*|[\w-]+|[^\s\x{feff}])").expect("it is valid");
    let tokens: Vec<_> = token.captures_iter(text).filter_map(|found| found.get(1)).collect();
    let names = tokens.windows(2).filter(|pair| pair[0].as_str() == "struct").map(|pair| pair[1].as_str());
    let mut parser = Parser { text, tokens: &tokens, next: 0, structs: names.zip(0..).collect() };
    let mut schema = Vec::new();
    while parser.next < tokens.len() {
        schema.push(parser.definition(schema.len())?);
    }
    Ok(schema)
}

struct Parser<'a> {
    text: &'a str,
    tokens: &'a [Match<'a>],
    next: usize,
    structs: HashMap<&'a str, usize>,
}

impl<'a> Parser<'a> {
    fn definition(&mut self, index: usize) -> Result<Struct, Error> {
        self.expect("struct")?;
        let name = self.name(|parser, name| parser.structs.get(name) == Some(&index))?;
        self.expect("{")?;
        let (mut fields, mut ids, mut names) = (Vec::new(), HashSet::new(), HashSet::new());
        while !self.eat("}") {
            let id = self.take().parse().ok().filter(|&id| ids.insert(id));
            let id = id.ok_or_else(|| self.expected("`}` or an unused 16-bit field id"))?;
            self.expect(":")?;
            let required = !self.eat("optional") && self.eat("required");
            let ty = self.ty(0)?;
            fields.push(Field { id, required, ty, name: self.name(|_, name| names.insert(name))? });
            let _ = self.eat(",") || self.eat(";");
        }
        Ok(Struct { name, fields })
    }

    fn ty(&mut self, depth: u32) -> Result<Type, Error> {
        Ok(match self.take() {
            "bool" => Type::Number(BOOL, 1),
            "byte" | "i8" => Type::Number(3, 1),
            "i16" => Type::Number(6, 2),
            "i32" => Type::Number(8, 4),
            "i64" => Type::Number(10, 8),
            "double" => Type::Number(4, 8),
            "string" => Type::String,
            "binary" => Type::Binary,
            "list" | "map" if depth == MAX_NESTING => {
                return Err(self.expected(&format!("at most {MAX_NESTING} nested containers")));
            }
            container @ ("list" | "map") => {
                self.expect("<")?;
                let first = self.ty(depth + 1)?;
                let ty = match first {
                    _ if container == "list" => Type::List([first].into()),
                    Type::Number(3 | 6 | 8 | 10, _) | Type::String | Type::Binary => {
                        self.expect(",")?;
                        Type::Map([first, self.ty(depth + 1)?].into())
                    }
                    _ => return Err(self.expected("an integer, string or binary key")),
                };
                self.expect(">")?;
                ty
            }
            name => Type::Struct(*self.structs.get(name).ok_or_else(|| self.expected("a supported type"))?),
        })
    }

    fn name(&mut self, is_unique: impl FnOnce(&Self, &'a str) -> bool) -> Result<String, Error> {
        let name = self.take();
        let is_valid = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') && name != "struct";
        (is_valid && is_unique(self, name)).then(|| name.into()).ok_or_else(|| self.expected("a unique name"))
    }

    fn take(&mut self) -> &'a str {
        self.next += 1;
        self.tokens.get(self.next - 1).map_or("", Match::as_str)
    }

    fn eat(&mut self, word: &str) -> bool {
        let found = self.take() == word;
        self.next -= usize::from(!found);
        found
    }

    fn expect(&mut self, word: &str) -> Result<(), Error> {
        if self.take() == word { Ok(()) } else { Err(self.expected(&format!("`{word}`"))) }
    }

    /// An error about the token that was taken last.
    fn expected(&self, what: &str) -> Error {
        let token = self.tokens.get(self.next - 1);
        let before = token.map_or(self.text.trim_end(), |token| &self.text[..token.end()]);
        let found = token.map_or("the end".into(), |token| format!("`{:.40}`", token.as_str()));
        Error::Schema { line: before.lines().count(), cause: format!("expected {what}, but found {found}") }
    }
}
