//! A position in the tokens, and the smallest phrases: names, types, numbers and operands.

use crate::text::constant::magnitude;
use crate::text::diagnostic::{Parsed, fail};
use crate::text::lexer::{Kind, Token, tokens};
use crate::text::syntax::*;
use crate::{CallConv, Signature, Type};

/// Reads the tokens of a text, for this crate's parser and for those of other IRs.
pub struct Cursor<'a> {
    source: &'a str,
    tokens: Vec<Token<'a>>,
    next: usize,
}

impl<'a> Cursor<'a> {
    /// A cursor at the start of `source`.
    pub fn new(source: &'a str) -> Self {
        Self { source, tokens: tokens(source), next: 0 }
    }

    /// The next token.
    pub fn peek(&self) -> Token<'a> {
        self.tokens[self.next]
    }

    /// The token after the next.
    pub fn peek_second(&self) -> Token<'a> {
        self.tokens[(self.next + 1).min(self.tokens.len() - 1)]
    }

    /// Takes a token. The end is never passed.
    #[expect(clippy::should_implement_trait)]
    pub fn next(&mut self) -> Token<'a> {
        let token = self.peek();
        self.next += usize::from(token.kind != Kind::End);
        token
    }

    /// Takes the next token if it is `text`.
    pub fn eat(&mut self, text: &str) -> bool {
        let found = self.peek().text == text;
        self.next += usize::from(found);
        found
    }

    /// Takes the next token, which must be `text`.
    pub fn expect(&mut self, text: &str) -> Parsed<()> {
        if self.eat(text) { Ok(()) } else { self.expected(&format!("`{text}`")) }
    }

    /// The error that the next token is not `what`.
    pub fn expected<T>(&self, what: &str) -> Parsed<T> {
        fail(self.peek().at, format!("expected {what}, but found {}", self.peek().describe()))
    }

    /// Passes line breaks, and says what follows them.
    pub fn skip_lines(&mut self) -> Kind {
        while self.eat("\n") {}
        self.peek().kind
    }

    /// Takes the end of a line or of the text.
    pub fn end_of_line(&mut self) -> Parsed<()> {
        if self.eat("\n") || self.peek().kind == Kind::End {
            Ok(())
        } else {
            self.expected("the end of the line")
        }
    }

    /// One or more items, with commas between them.
    pub(super) fn separated<T>(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub(super) fn parenthesized<T>(&mut self, item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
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

    pub(super) fn ty(&mut self) -> Parsed<Type> {
        self.word("a type", |word| Type::ALL.into_iter().find(|ty| ty.name() == word))
    }

    /// An integer, perhaps with a sign, that fits `T`.
    pub fn integer<T: TryFrom<i128>>(&mut self, what: &str) -> Parsed<T> {
        let sign = if self.eat("-") { -1 } else { 1 };
        self.word(what, |text| T::try_from(sign * i128::from(magnitude(text)?)).ok())
    }

    pub(super) fn name(&mut self, what: &str) -> Parsed<Name<'a>> {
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

    pub(super) fn value_name(&mut self) -> Parsed<Name<'a>> {
        let Token { text, at, .. } = self.peek();
        if RESERVED.contains(&text) {
            return fail(at, format!("`{text}` needs quotes to be the name of a value"));
        }
        self.name("a value")
    }

    pub(super) fn global(&mut self, what: &str) -> Parsed<Global<'a>> {
        let name = self.name(what)?;
        Ok(Global { name, ordinal: self.eat("#").then(|| self.integer("a number")).transpose()? })
    }

    /// A constant without its suffix.
    pub(super) fn bare_literal(&mut self) -> Parsed<Literal<'a>> {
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

    pub(super) fn literal(&mut self) -> Parsed<Literal<'a>> {
        let literal = self.bare_literal()?;
        Ok(Literal { suffix: self.eat(":").then(|| self.ty()).transpose()?, ..literal })
    }

    pub(super) fn operand(&mut self) -> Parsed<Operand<'a>> {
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

    /// A word, or any name in quotes.
    pub fn string(&mut self, what: &str) -> Parsed<String> {
        Ok(self.name(what)?.text.into_owned())
    }

    /// Types in parentheses, the results and the convention.
    pub fn signature(&mut self) -> Parsed<Signature> {
        let params = self.parenthesized(Cursor::ty)?;
        self.signature_after(params)
    }

    /// Reads the results and the convention.
    pub(super) fn signature_after(&mut self, params: Vec<Type>) -> Parsed<Signature> {
        let results = match self.eat("->") {
            true if self.peek().text == "(" => self.parenthesized(Cursor::ty)?,
            true => vec![self.ty()?],
            false => Vec::new(),
        };
        let conv = if !self.eat("conv") || self.eat("fast") {
            CallConv::FAST
        } else if self.eat("c") {
            CallConv::C
        } else {
            CallConv(self.integer("`fast`, `c` or a convention's number up to 255")?)
        };
        let variadic = self.eat("variadic");
        if self.peek().text == "," {
            return fail(self.peek().at, "several results need parentheses");
        }
        Ok(Signature { conv, variadic, ..Signature::new(params, results) })
    }
}
