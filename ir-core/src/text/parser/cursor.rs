//! A position in the tokens, and the smallest phrases: names, types, numbers and operands.

use crate::Type;
use crate::text::constant::magnitude;
use crate::text::diagnostic::{Parsed, fail};
use crate::text::lexer::{Kind, Token, tokens};
use crate::text::syntax::*;

pub(super) struct Cursor<'a> {
    source: &'a str,
    tokens: Vec<Token<'a>>,
    next: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(source: &'a str) -> Self {
        Self { source, tokens: tokens(source), next: 0 }
    }

    pub fn peek(&self) -> Token<'a> {
        self.tokens[self.next]
    }

    pub fn peek_second(&self) -> Token<'a> {
        self.tokens[(self.next + 1).min(self.tokens.len() - 1)]
    }

    /// Takes a token. The end is never passed.
    pub fn next(&mut self) -> Token<'a> {
        let token = self.peek();
        self.next += usize::from(token.kind != Kind::End);
        token
    }

    pub fn eat(&mut self, text: &str) -> bool {
        let found = self.peek().text == text;
        self.next += usize::from(found);
        found
    }

    pub fn expect(&mut self, text: &str) -> Parsed<()> {
        if self.eat(text) { Ok(()) } else { self.expected(&format!("`{text}`")) }
    }

    pub fn expected<T>(&self, what: &str) -> Parsed<T> {
        fail(self.peek().at, format!("expected {what}, but found {}", self.peek().describe()))
    }

    /// Passes line breaks, and says what follows them.
    pub fn skip_lines(&mut self) -> Kind {
        while self.eat("\n") {}
        self.peek().kind
    }

    pub fn end_of_line(&mut self) -> Parsed<()> {
        if self.eat("\n") || self.peek().kind == Kind::End {
            Ok(())
        } else {
            self.expected("the end of the line")
        }
    }

    /// One or more items, with commas between them.
    pub fn separated<T>(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn parenthesized<T>(&mut self, item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        self.expect("(")?;
        let items = if self.peek().text == ")" { Vec::new() } else { self.separated(item)? };
        self.expect(")")?;
        Ok(items)
    }

    /// Takes the next token if `meaning` knows it.
    pub fn word<T>(&mut self, what: &str, meaning: impl FnOnce(&str) -> Option<T>) -> Parsed<T> {
        let Some(found) = meaning(self.peek().text) else { return self.expected(what) };
        self.next();
        Ok(found)
    }

    pub fn ty(&mut self) -> Parsed<Type> {
        self.word("a type", |word| Type::ALL.into_iter().find(|ty| ty.name() == word))
    }

    pub fn integer<T: TryFrom<i128>>(&mut self, what: &str) -> Parsed<T> {
        let sign = if self.eat("-") { -1 } else { 1 };
        self.word(what, |text| T::try_from(sign * i128::from(magnitude(text)?)).ok())
    }

    pub fn name(&mut self, what: &str) -> Parsed<Name<'a>> {
        let token = self.peek();
        let text = match token.kind {
            Kind::Word => token.text.into(),
            Kind::Quoted => match String::from_utf8(token.unquote()?) {
                Ok(text) => text.into(),
                Err(_) => return fail(token.at, "a name must be UTF-8"),
            },
            _ => return self.expected(what),
        };
        self.next();
        Ok(Name { text, at: token.at })
    }

    pub fn value_name(&mut self) -> Parsed<Name<'a>> {
        let Token { text, at, .. } = self.peek();
        if RESERVED.contains(&text) {
            return fail(at, format!("`{text}` needs quotes to be the name of a value"));
        }
        self.name("a value")
    }

    pub fn global(&mut self, what: &str) -> Parsed<Global<'a>> {
        let name = self.name(what)?;
        Ok(Global { name, ordinal: self.eat("#").then(|| self.integer("a number")).transpose()? })
    }

    /// A constant without its suffix.
    pub fn bare_literal(&mut self) -> Parsed<Literal<'a>> {
        let (at, negative) = (self.peek().at, self.eat("-"));
        let first = self.peek();
        if first.kind != Kind::Number && !RESERVED.contains(&first.text) {
            return self.expected("a constant");
        }
        let mut text = self.next().text;
        if text == "nan" && self.eat("(") {
            self.integer::<u64>("a payload")?;
            let last = self.peek().at;
            self.expect(")")?;
            text = &self.source[first.at..=last];
        }
        Ok(Literal { negative, text, suffix: None, at })
    }

    pub fn literal(&mut self) -> Parsed<Literal<'a>> {
        let literal = self.bare_literal()?;
        Ok(Literal { suffix: self.eat(":").then(|| self.ty()).transpose()?, ..literal })
    }

    pub fn operand(&mut self) -> Parsed<Operand<'a>> {
        let token = self.peek();
        Ok(if self.eat("&") {
            Operand::Data(self.global("the name of data")?)
        } else if self.eat("$") {
            Operand::Reference(self.global("the name of a reference")?)
        } else if self.eat("volatile") {
            self.expect("(")?;
            let address = self.integer("an address")?;
            self.expect(")")?;
            Operand::Volatile(address)
        } else if token.kind == Kind::Number || token.text == "-" || RESERVED.contains(&token.text) {
            Operand::Literal(self.literal()?)
        } else {
            Operand::Named(self.name("an operand")?)
        })
    }
}
