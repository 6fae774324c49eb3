//! Reads tokens into the syntax tree. The grammar does not nest, so nothing here recurses.

mod cursor;
mod instruction;
mod snapshot;

use super::ParseError;
use super::diagnostic::Parsed;
use super::lexer::Kind;
use super::syntax::*;
use crate::*;
pub use cursor::Cursor;

struct Parser<'a> {
    input: Cursor<'a>,
    file: File<'a>,
    /// The name of the function being read.
    function: Option<String>,
    /// The id of its next exit, unless that states one.
    next_exit: u32,
}

pub(super) fn parse_file(source: &str) -> Result<File<'_>, ParseError> {
    let file = File { decls: Declarations::default(), bodies: Vec::new() };
    let mut parser = Parser { input: Cursor::new(source), file, function: None, next_exit: 0 };
    match parser.items() {
        Ok(()) => Ok(parser.file),
        Err(fault) => Err(fault.locate(source, parser.function.as_deref())),
    }
}

impl<'a> Parser<'a> {
    fn items(&mut self) -> Parsed<()> {
        while self.input.skip_lines() != Kind::End {
            (self.function, self.next_exit) = (None, 0);
            if self.input.eat("data") {
                self.data()?;
            } else if self.input.eat("reference") {
                let name = self.input.name("a name")?;
                self.file.decls.reference(name.text, RootCell::default());
            } else if self.input.eat("func") {
                self.definition()?;
            } else {
                let imported = self.input.eat("import");
                if !imported && !self.input.eat("declare") {
                    return self.input.expected("`func`, `import`, `declare`, `data` or `reference`");
                }
                let (name, signature) = (self.function_name()?, self.input.signature()?);
                let declare = if imported { Declarations::import } else { Declarations::function };
                declare(&mut self.file.decls, name, signature);
            }
            self.input.end_of_line()?;
        }
        Ok(())
    }

    fn data(&mut self) -> Parsed<()> {
        let (name, mut bytes) = (self.input.name("a name")?, Vec::new());
        self.input.expect("=")?;
        self.input.separated(|input| {
            if input.peek().kind == Kind::Quoted {
                bytes.extend(input.next().unquote()?);
            } else {
                let literal = input.literal()?;
                let ty = literal.suffix.unwrap_or(Type::I8);
                bytes.extend(&u128::from(literal.bits(ty)?).to_le_bytes()[..ty.bytes() as usize]);
            }
            Ok(())
        })?;
        self.file.decls.constant(name.text, bytes);
        Ok(())
    }

    fn function_name(&mut self) -> Parsed<String> {
        let name = self.input.name("the function's name")?.text.into_owned();
        Ok(self.function.insert(name).clone())
    }

    fn definition(&mut self) -> Parsed<()> {
        let (at, name) = (self.input.peek().at, self.function_name()?);
        let params = self.input.parenthesized(|input| {
            let name = input.value_name()?;
            input.expect(":")?;
            Ok((name, input.ty()?))
        })?;
        let (params, types): (_, Vec<_>) = params.into_iter().unzip();
        let signature = self.input.signature_after(types)?;
        let id = self.file.decls.function(name, signature);
        let mut body = Body { id, at, params, blocks: Vec::new(), insts: Vec::new() };
        self.input.skip_lines();
        self.input.expect("{")?;
        loop {
            self.input.skip_lines();
            if self.input.eat("}") {
                self.file.bodies.push(body);
                return Ok(());
            } else if self.input.peek_second().text == ":" {
                body.blocks.push((self.input.name("a label")?, body.insts.len()));
                self.input.next();
                continue;
            }
            let inst = self.instruction()?;
            if body.blocks.is_empty() && !inst.op.has(Effects::FLOATS) {
                body.blocks.push((Name { text: UNUSED.into(), at: inst.at }, body.insts.len()));
            }
            body.insts.push(inst);
            if self.input.peek().text != "}" {
                self.input.end_of_line()?;
            }
        }
    }
}
