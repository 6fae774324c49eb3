//! Compiles source text to bytecode, without a syntax tree.
//!
//! Some code depends on what comes later: whether a variable needs a cell, or a function is a generator. So the
//! parser runs twice. The first run finds the errors and collects [`Fact`]s, and the second knows them in time.

mod expressions;
mod scanner;
mod statements;

use crate::bytecode::*;
use crate::value::Word;
use davit_jit_runtime::ir::text::ParseError;
use scanner::{Kind, Token};
use std::collections::{HashMap, HashSet};

/// The most locals, and the most captures, of a function.
const MOST_VARIABLES: usize = 256;
/// These two keep every object but a string within the size that a header can state.
const MOST_NAMES: usize = 30_000;
const MOST_REGISTERS: Reg = 30_000;
/// Bounds the parser's recursion.
const MOST_NESTING: usize = 2_000;
/// The most mistakes that are reported.
const MOST_ERRORS: usize = 100;

/// The program, or its mistakes.
pub fn compile(source: &str) -> Result<Program, Vec<ParseError>> {
    let source = source.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let tokens = scanner::scan(&source);
    let mut parser = Parser::parse(&tokens, HashSet::new());
    if parser.errors.is_empty() {
        parser = Parser::parse(&tokens, parser.facts);
    }
    let locate = |(at, message)| ParseError::new(&source, at, message);
    if parser.errors.is_empty() {
        Ok(parser.program)
    } else {
        Err(parser.errors.into_iter().map(locate).collect())
    }
}

/// Something about the token with this index.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Fact {
    /// The variable that it declares is used by an inner function.
    Captured(usize),
    /// That variable is set after its declaration, or after it is captured.
    Assigned(usize),
    /// The function that it names yields.
    Yields(usize),
    /// The expression after it assigns to a local, which may be an operand that is waiting.
    Clobbers(usize),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum FunctionKind {
    Script,
    Function,
    Method,
    Initializer,
}

#[derive(Clone, Copy)]
struct Local<'s> {
    name: &'s str,
    token: usize,
    reg: Reg,
    block: usize,
    /// Whether it may be named, and whether it has its value. A function or class is the first before the second.
    is_visible: bool,
    is_set: bool,
}

/// A function that is being compiled.
struct Scope<'s> {
    function: Function,
    kind: FunctionKind,
    token: usize,
    locals: Vec<Local<'s>>,
    /// How many blocks are open.
    blocks: usize,
    /// The first free register.
    top: Reg,
    /// The latest target of a jump.
    label: usize,
}

struct Parser<'s> {
    tokens: &'s [Token<'s>],
    /// The indices of the next token, and of the one before it.
    current: usize,
    previous: usize,
    /// Each with its offset in the source.
    errors: Vec<(usize, String)>,
    /// Whether errors are ignored until the next statement.
    is_recovering: bool,
    nesting: usize,
    facts: HashSet<Fact>,
    /// The assignments to locals so far.
    assignments: usize,
    /// The names that are declared outside any braces.
    globals: HashSet<&'s str>,
    scopes: Vec<Scope<'s>>,
    classes: Vec<ClassDeclaration>,
    program: Program,
    names: HashMap<&'s str, Name>,
    constants: HashMap<Constant, Operand>,
}

impl<'s> Parser<'s> {
    fn parse(tokens: &'s [Token<'s>], facts: HashSet<Fact>) -> Self {
        let (mut globals, mut braces) = (HashSet::new(), 0);
        for pair in tokens.windows(2) {
            braces += i32::from(pair[0].is("{")) - i32::from(pair[0].is("}"));
            if braces == 0 && ["var", "fun", "class"].iter().any(|word| pair[0].is(word)) {
                globals.insert(pair[1].text);
            }
        }
        let mut parser = Self {
            tokens,
            current: 0,
            previous: 0,
            errors: Vec::new(),
            is_recovering: false,
            nesting: 0,
            facts,
            assignments: 0,
            globals,
            scopes: Vec::new(),
            classes: Vec::new(),
            program: Program::default(),
            names: HashMap::new(),
            constants: HashMap::new(),
        };
        for name in KNOWN_NAMES {
            parser.name(name);
        }
        parser.skip_errors();
        parser.begin_function(FunctionKind::Script, None);
        while parser.peek().kind != Kind::End {
            parser.declaration();
        }
        parser.advance();
        parser.end_function();
        parser
    }

    fn peek(&self) -> Token<'s> {
        self.tokens[self.current]
    }

    fn last(&self) -> Token<'s> {
        self.tokens[self.previous]
    }

    fn advance(&mut self) -> Token<'s> {
        self.previous = self.current;
        self.current = (self.current + 1).min(self.tokens.len() - 1);
        self.skip_errors();
        self.last()
    }

    fn skip_errors(&mut self) {
        while self.peek().kind == Kind::Error {
            self.error_at(self.peek(), self.peek().text);
            self.current += 1;
        }
    }

    fn accept(&mut self, symbol: &str) -> bool {
        self.peek().is(symbol) && self.advance().is(symbol)
    }

    fn expect(&mut self, symbol: &str, place: &str) {
        if !self.accept(symbol) {
            self.error_at(self.peek(), &format!("Expect '{symbol}' {place}."));
        }
    }

    fn identifier(&mut self, what: &str) -> &'s str {
        if self.peek().kind == Kind::Identifier {
            self.advance();
        } else {
            self.error_at(self.peek(), &format!("Expect {what}."));
        }
        self.last().text
    }

    fn error(&mut self, message: &str) {
        self.error_at(self.last(), message);
    }

    fn error_at(&mut self, token: Token, message: &str) {
        let place = match token.kind {
            Kind::End => " at end".into(),
            Kind::Error => String::new(),
            _ => format!(" at '{}'", token.text),
        };
        if !std::mem::replace(&mut self.is_recovering, true) && self.errors.len() < MOST_ERRORS {
            self.errors.push((token.at, format!("[line {}] Error{place}: {message}", token.line)));
        }
    }

    /// Runs `parse`, unless the input is nested too deeply, in which case the rest of it is skipped.
    fn nested<T: Default>(&mut self, parse: impl FnOnce(&mut Self) -> T) -> T {
        if self.nesting >= MOST_NESTING {
            self.error_at(self.peek(), "Too much nesting.");
            self.current = self.tokens.len() - 1;
            return T::default();
        }
        self.nesting += 1;
        let result = parse(self);
        // After too much nesting the count stays at its limit, so that no outer level recovers and reports again.
        self.nesting -= usize::from(self.nesting < MOST_NESTING || self.peek().kind != Kind::End);
        result
    }

    fn name(&mut self, text: &'s str) -> Name {
        if self.names.len() == MOST_NAMES && !self.names.contains_key(text) {
            self.error("Too many different names.");
        }
        *self.names.entry(text).or_insert_with(|| {
            self.program.names.push(text.into());
            self.program.names.len() as Name - 1
        })
    }

    fn constant(&mut self, constant: Constant) -> Operand {
        *self.constants.entry(constant).or_insert_with_key(|constant| {
            self.program.constants.push(constant.clone());
            -(self.program.constants.len() as Operand)
        })
    }

    fn word(&mut self, word: Word) -> Operand {
        self.constant(Constant::Word(word.0))
    }

    fn scope(&mut self) -> &mut Scope<'s> {
        self.scopes.last_mut().expect("the script is always open")
    }

    fn here(&mut self) -> usize {
        self.scope().function.code.len()
    }

    /// Appends `op`, and gives its position.
    fn emit(&mut self, op: Op) -> usize {
        let line = self.last().line;
        self.scope().function.lines.push(line);
        self.scope().function.code.push(op);
        self.here() - 1
    }

    /// Makes the jump at `jump` go to the next instruction.
    fn land(&mut self, jump: usize) {
        let here = self.here();
        self.scope().label = here;
        if let Op::Jump { by } | Op::JumpIf { by, .. } = &mut self.scope().function.code[jump] {
            *by = (here - jump - 1) as i32;
        }
    }

    fn begin_loop(&mut self) -> usize {
        self.emit(Op::Loop { len: 0 })
    }

    fn end_loop(&mut self, start: usize) {
        let len = self.here() + 1 - start;
        self.emit(Op::Jump { by: -(len as i32) });
        self.scope().function.code[start] = Op::Loop { len: len as u32 };
    }

    /// Takes the register `reg`, and frees all above it.
    fn claim(&mut self, reg: Reg) -> Reg {
        if reg == MOST_REGISTERS {
            self.error("Too many temporary values in function.");
        }
        let scope = self.scope();
        scope.top = reg + 1;
        scope.function.registers = scope.function.registers.max(scope.top as usize);
        reg
    }

    fn push(&mut self) -> Reg {
        let top = self.scope().top;
        self.claim(top)
    }

    fn is_temporary(&mut self, operand: Operand) -> bool {
        self.scope().locals.iter().rev().find(|local| local.is_set).is_none_or(|local| operand > local.reg)
    }

    /// Moves `src` to `dst`, if possible by having the last instruction put it there.
    fn store(&mut self, dst: Reg, src: Operand) {
        let is_movable = self.is_temporary(src) && self.scope().label != self.here();
        match self.scope().function.code.last_mut().and_then(Op::dst_mut) {
            _ if dst == src => {}
            Some(last) if is_movable && *last == src => *last = dst,
            _ => drop(self.emit(Op::Move { dst, src })),
        }
    }

    /// Puts `src` in the register `reg`, and frees all above it.
    fn place(&mut self, reg: Reg, src: Operand) -> Reg {
        self.store(reg, src);
        self.claim(reg)
    }

    fn begin_function(&mut self, kind: FunctionKind, name: Option<Name>) {
        let (id, token) = (self.program.functions.len() as FunctionId, self.previous);
        self.program.functions.push(Function::default());
        let is_method = matches!(kind, FunctionKind::Method | FunctionKind::Initializer);
        let is_generator = self.facts.contains(&Fact::Yields(token));
        let function = Function { id, name, is_method, is_generator, registers: 2, ..Function::default() };
        let name = if is_method { "this" } else { "" };
        let receiver = Local { name, token: usize::MAX, reg: 1, block: 0, is_visible: true, is_set: true };
        let blocks = usize::from(kind != FunctionKind::Script);
        self.scopes.push(Scope { function, kind, token, locals: vec![receiver], blocks, top: 2, label: 0 });
        self.emit(Op::Enter);
    }

    fn emit_plain_return(&mut self) {
        let src = if self.scope().kind == FunctionKind::Initializer { 1 } else { self.word(Word::NIL) };
        self.emit(Op::Return { src });
    }

    fn end_function(&mut self) -> FunctionId {
        self.emit_plain_return();
        let mut function = self.scopes.pop().expect("a function is open").function;
        thread_jumps(&mut function.code);
        function.sites.resize_with(function.code.len(), Default::default);
        let id = function.id;
        self.program.functions[id as usize] = function;
        id
    }

    /// Adds a local in the next register. Its value is still to come.
    fn add_local(&mut self, name: &'s str, token: usize) -> Local<'s> {
        let Scope { blocks: block, top: reg, ref locals, .. } = *self.scope();
        let is_full = locals.len() == MOST_VARIABLES;
        if locals.iter().any(|local| local.block == block && local.name == name) {
            self.error("Already a variable with this name in this scope.");
        } else if is_full {
            self.error("Too many local variables in function.");
        }
        // Names are looked up by a search, so the list must stay short even once the program is refused.
        self.scope().locals.truncate(MOST_VARIABLES - 1);
        *self.scope().locals.push_mut(Local { name, token, reg, block, is_visible: false, is_set: false })
    }

    fn newest_local(&mut self) -> &mut Local<'s> {
        self.scope().locals.last_mut().expect("the receiver is a local")
    }

    fn is_in_cell(&self, local: Local) -> bool {
        self.facts.contains(&Fact::Captured(local.token)) && self.facts.contains(&Fact::Assigned(local.token))
    }

    /// The innermost local called `name`, with the index of its scope.
    fn find_local(&self, name: &str) -> Option<(usize, Local<'s>)> {
        let find = |scope: &Scope<'s>| scope.locals.iter().rfind(|local| local.name == name).copied();
        self.scopes.iter().enumerate().rev().find_map(|(index, scope)| Some((index, find(scope)?)))
    }

    /// Passes `local` of the scope `owner` down to the current function, and says where that finds it.
    fn capture(&mut self, owner: usize, local: Local) -> Capture {
        let mut source = Capture::Local(local.reg);
        for scope in owner + 1..self.scopes.len() {
            self.facts.insert(Fact::Captured(local.token));
            self.facts.extend((!local.is_set).then_some(Fact::Assigned(local.token)));
            let captures = &mut self.scopes[scope].function.captures;
            let index = captures.iter().position(|&known| known == source).unwrap_or_else(|| {
                captures.push(source);
                captures.len() - 1
            });
            if index == MOST_VARIABLES {
                self.error("Too many closure variables in function.");
            }
            source = Capture::Outer(index as u32);
        }
        source
    }
}

/// Lets a conditional jump that lands on another test of the same register go where that one would.
fn thread_jumps(code: &mut [Op]) {
    for pc in (0..code.len()).rev() {
        if let Op::JumpIf { src, when, by } = code[pc]
            && let Op::JumpIf { src: same, when: then, by: further } = code[target(pc, by)]
            && src == same
        {
            code[pc] = Op::JumpIf { src, when, by: by + 1 + if when == then { further } else { 0 } };
        }
    }
}
