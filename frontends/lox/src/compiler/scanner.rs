//! Splits source text into tokens.

/// What a token is. Punctuation and reserved words are told apart by their text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Symbol,
    Identifier,
    Number,
    String,
    /// The text is a message.
    Error,
    End,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'s> {
    pub kind: Kind,
    pub text: &'s str,
    /// The line of its end, and the offset of its start.
    pub line: u32,
    pub at: usize,
}

impl Token<'_> {
    pub fn is(self, symbol: &str) -> bool {
        self.kind == Kind::Symbol && self.text == symbol
    }
}

const RESERVED: [&str; 16] = [
    "and", "class", "else", "false", "for", "fun", "if", "nil", "or", "print", "return", "super", "this",
    "true", "var", "while",
];

fn is_name_char(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// All the tokens of `source`, the last of which is the end.
pub fn scan(source: &str) -> Vec<Token<'_>> {
    let (bytes, mut tokens, mut at, mut line) = (source.as_bytes(), Vec::new(), 0, 1);
    let skip =
        |from: usize, wanted: fn(&u8) -> bool| from + bytes[from..].iter().take_while(|b| wanted(b)).count();
    while at < bytes.len() {
        let start = at;
        at += 1;
        let kind = match bytes[start..] {
            [b' ' | b'\t' | b'\r' | b'\n', ..] => {
                line += u32::from(bytes[start] == b'\n');
                continue;
            }
            [b'/', b'/', ..] => {
                at = skip(at, |&b| b != b'\n');
                continue;
            }
            [b'!' | b'=' | b'<' | b'>', b'=', ..] => {
                at += 1;
                Ok(Kind::Symbol)
            }
            [byte, ..] if b"(){};,.-+/*!=<>".contains(&byte) => Ok(Kind::Symbol),
            [b'"', ..] => {
                at = skip(at, |&b| b != b'"') + 1;
                line += bytes[start..at - 1].iter().filter(|&&b| b == b'\n').count() as u32;
                if at > bytes.len() { Err("Unterminated string.") } else { Ok(Kind::String) }
            }
            [b'0'..=b'9', ..] => {
                at = skip(at, u8::is_ascii_digit);
                if let [b'.', b'0'..=b'9', ..] = bytes[at..] {
                    at = skip(at + 1, u8::is_ascii_digit);
                }
                Ok(Kind::Number)
            }
            _ if source[start..].starts_with(is_name_char) => {
                at = source[start..].find(|c| !is_name_char(c)).map_or(source.len(), |len| start + len);
                Ok(if RESERVED.contains(&&source[start..at]) { Kind::Symbol } else { Kind::Identifier })
            }
            _ => {
                at = source.ceil_char_boundary(at);
                Err("Unexpected character.")
            }
        };
        tokens.push(match kind {
            Ok(kind) => Token { kind, text: &source[start..at], line, at: start },
            Err(text) => Token { kind: Kind::Error, text, line, at: start },
        });
    }
    tokens.push(Token { kind: Kind::End, text: "", line, at: source.trim_end().len() });
    tokens
}
