//! Splits a text into tokens, and writes names and strings so that they read back.
//!
//! A line break is a token, except after `,` and `(`. What is no token becomes one of kind [`Kind::Bad`],
//! so that the parser, which knows the function, is the one to report it.

use super::diagnostic::{Parsed, fail};
use std::fmt::{self, Write};

/// What a token is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A name.
    Word,
    /// What starts with a digit.
    Number,
    /// A quotation.
    Quoted,
    /// Punctuation.
    Symbol,
    /// The end of a line.
    Newline,
    /// Nothing that a text may hold.
    Bad,
    /// The end of the text.
    End,
}

/// A piece of a text.
#[derive(Clone, Copy)]
pub struct Token<'a> {
    /// What it is.
    pub kind: Kind,
    /// Its characters.
    pub text: &'a str,
    /// Its offset in bytes.
    pub at: usize,
    /// Its line, from 1.
    pub line: u32,
}

fn is_word_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || !(c.is_ascii() || c.is_whitespace() || c.is_control())
}

/// The tokens of `source`, of which the last is the end.
pub(super) fn tokens(source: &str) -> Vec<Token<'_>> {
    let (mut tokens, mut at, mut line) = (Vec::<Token>::new(), 0, 1u32);
    while let Some(first) = source[at..].chars().next() {
        let rest = &source[at..];
        let until = |stop: fn(char) -> bool| rest.find(stop).unwrap_or(rest.len());
        let (kind, len) = match first {
            '\n' => (
                tokens.last().is_some_and(|last| !matches!(last.text, "," | "(")).then_some(Kind::Newline),
                1,
            ),
            ';' => (None, until(|c| c == '\n')),
            '"' => quoted_len(rest).map_or((Some(Kind::Bad), 1), |len| (Some(Kind::Quoted), len)),
            '0'..='9' => (Some(Kind::Number), number_len(rest)),
            '-' if rest.starts_with("->") => (Some(Kind::Symbol), 2),
            _ if "(){}[],:=.+-@#&$%*".contains(first) => (Some(Kind::Symbol), 1),
            _ if first.is_whitespace() => (None, first.len_utf8()),
            _ if is_word_char(first) => (Some(Kind::Word), until(|c| !is_word_char(c))),
            _ => (Some(Kind::Bad), first.len_utf8()),
        };
        tokens.extend(kind.map(|kind| Token { kind, text: &rest[..len], at, line }));
        if kind == Some(Kind::Bad) {
            break;
        }
        at += len;
        line = line.saturating_add(u32::from(first == '\n'));
    }
    tokens.push(Token { kind: Kind::End, text: "", at: source.trim_end().len(), line });
    // The end of a line is where its text ends, whether a carriage return follows or not.
    for token in tokens.iter_mut().filter(|token| token.kind == Kind::Newline) {
        token.at -= usize::from(source[..token.at].ends_with('\r'));
    }
    tokens
}

fn number_len(text: &str) -> usize {
    let (bytes, hex) = (text.as_bytes(), text.starts_with("0x"));
    let belongs = |i: usize| match bytes[i] {
        b'+' | b'-' => !hex && bytes[i - 1].eq_ignore_ascii_case(&b'e'),
        byte => byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.'),
    };
    (1..bytes.len()).find(|&i| !belongs(i)).unwrap_or(bytes.len())
}

fn quoted_len(text: &str) -> Option<usize> {
    let mut escaped = false;
    for (i, byte) in text.bytes().enumerate().skip(1).take_while(|&(_, byte)| byte != b'\n') {
        if byte == b'"' && !escaped {
            return Some(i + 1);
        }
        escaped = byte == b'\\' && !escaped;
    }
    None
}

impl Token<'_> {
    /// The bytes that a quoted token stands for.
    pub fn unquote(&self) -> Parsed<Vec<u8>> {
        let (mut rest, mut bytes) = (&self.text.as_bytes()[1..self.text.len() - 1], Vec::new());
        let digit = |byte: u8| char::from(byte).to_digit(16).map(|digit| digit as u8);
        loop {
            let (byte, len) = match *rest {
                [] => return Ok(bytes),
                [b'\\', byte @ (b'\\' | b'"'), ..] => (byte, 2),
                [b'\\', b'n', ..] => (b'\n', 2),
                [b'\\', b't', ..] => (b'\t', 2),
                [b'\\', b'x', high, low, ..] if let (Some(high), Some(low)) = (digit(high), digit(low)) => {
                    (high << 4 | low, 4)
                }
                [b'\\', ..] => {
                    let at = self.at + self.text.len() - 1 - rest.len();
                    return fail(at, r#"the escapes are \\, \", \n, \t and \x with two hex digits"#);
                }
                [byte, ..] => (byte, 1),
            };
            bytes.push(byte);
            rest = &rest[len..];
        }
    }

    /// The token as an error names it.
    pub fn describe(&self) -> String {
        match self.kind {
            Kind::Newline => "the end of the line".into(),
            Kind::End => "the end of the file".into(),
            Kind::Bad if self.text == "\"" => "a quotation that is not closed on its line".into(),
            Kind::Bad => format!("the character `{}`", self.text.escape_debug()),
            _ => format!("`{}`", self.text),
        }
    }
}

/// Writes `name`, in quotes unless it is a word.
pub fn write_name(out: &mut impl Write, name: &str) -> fmt::Result {
    if name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(is_word_char) {
        out.write_str(name)
    } else {
        write_quoted(out, name.as_bytes())
    }
}

/// Writes `bytes` in quotes, with escapes for all but printable ASCII.
pub(super) fn write_quoted(out: &mut impl Write, bytes: &[u8]) -> fmt::Result {
    out.write_char('"')?;
    for &byte in bytes {
        match byte {
            b'"' | b'\\' => write!(out, "\\{}", char::from(byte))?,
            b' '..=b'~' => out.write_char(byte.into())?,
            _ => write!(out, "\\x{byte:02x}")?,
        }
    }
    out.write_char('"')
}
