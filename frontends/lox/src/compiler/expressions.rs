//! Expressions, by precedence climbing.
//!
//! Each gives its value as a constant, a local's own register, or the register that was the first free one.

use super::*;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Precedence {
    Assignment,
    Or,
    And,
    Equality,
    Comparison,
    Term,
    Factor,
    Unary,
    Call,
}

/// The precedence of an infix operator, and of its right operand.
fn precedences(token: Token) -> Option<(Precedence, Precedence)> {
    use Precedence::*;
    Some(match token.text {
        _ if token.kind != Kind::Symbol => return None,
        "or" => (Or, And),
        "and" => (And, Equality),
        "==" | "!=" => (Equality, Comparison),
        "<" | "<=" | ">" | ">=" => (Comparison, Term),
        "+" | "-" => (Term, Factor),
        "*" | "/" => (Factor, Unary),
        "(" | "." => (Call, Call),
        _ => return None,
    })
}

impl<'s> Parser<'s> {
    pub(super) fn expression(&mut self) -> Operand {
        self.operand(Precedence::Assignment)
    }

    fn operand(&mut self, least: Precedence) -> Operand {
        self.nested(|p| {
            let (dst, can_assign) = (p.scope().top, least == Precedence::Assignment);
            let Some(mut left) = p.prefix(dst, can_assign) else {
                p.error("Expect expression.");
                return p.claim(dst);
            };
            while let Some((_, right)) = precedences(p.peek()).filter(|&(own, _)| own >= least) {
                left = match p.advance().text {
                    "(" => p.call(dst, left),
                    "." => p.property(dst, left, can_assign),
                    word @ ("and" | "or") => p.logical(dst, left, word == "or", right),
                    operator => p.binary(dst, left, operator, right),
                };
            }
            if can_assign && p.accept("=") {
                p.error("Invalid assignment target.");
            }
            left
        })
    }

    fn prefix(&mut self, dst: Reg, can_assign: bool) -> Option<Operand> {
        let token = self.advance();
        Some(match (token.kind, token.text) {
            (Kind::Number, text) => self.word(Word::number(text.parse().ok()?)),
            (Kind::String, text) => self.constant(Constant::String(text[1..text.len() - 1].into())),
            (Kind::Identifier, "yield") if self.is_yield() => self.yield_expression(dst),
            (Kind::Identifier, name) => self.variable(name, can_assign),
            (_, "nil") => self.word(Word::NIL),
            (_, word @ ("true" | "false")) => self.word(Word::bool(word == "true")),
            (_, "this") if self.classes.is_empty() => {
                self.error("Can't use 'this' outside of a class.");
                self.claim(dst)
            }
            (_, "this") => self.variable("this", false),
            (_, "super") => self.super_expression(dst),
            (_, "(") => {
                let inner = self.expression();
                self.expect(")", "after expression");
                inner
            }
            (_, operator @ ("-" | "!")) => {
                let src = self.operand(Precedence::Unary);
                self.emit(if operator == "-" { Op::Negate { dst, src } } else { Op::Not { dst, src } });
                self.claim(dst)
            }
            _ => return None,
        })
    }

    pub(super) fn variable(&mut self, name: &'s str, can_assign: bool) -> Operand {
        let (dst, found) = (self.scope().top, self.find_local(name));
        if found.is_some_and(|(_, local)| !local.is_visible) {
            self.error("Can't read local variable in its own initializer.");
        }
        let found = found.map(|(owner, local)| (local, self.capture(owner, local)));
        let value = (can_assign && self.accept("=")).then(|| self.expression());
        let Some((local, source)) = found else {
            let name = self.name(name);
            self.emit(value.map_or(Op::GetGlobal { dst, name }, |src| Op::SetGlobal {
                name,
                src,
                defines: false,
            }));
            return value.unwrap_or_else(|| self.claim(dst));
        };
        let top = self.scope().top;
        let reg = match source {
            Capture::Local(reg) => reg,
            Capture::Outer(index) => {
                self.emit(Op::GetCapture { dst: top, index });
                self.claim(top)
            }
        };
        let Some(src) = value else {
            if !self.is_in_cell(local) {
                return reg;
            }
            self.emit(Op::GetCell { dst, cell: reg });
            return self.claim(dst);
        };
        self.facts.insert(Fact::Assigned(local.token));
        self.assignments += 1;
        if self.is_in_cell(local) {
            self.emit(Op::SetCell { cell: reg, src });
            self.scope().top = top;
            src
        } else {
            self.store(reg, src);
            self.scope().top = dst;
            reg
        }
    }

    /// Compiles a second operand, and gives both. The first is copied to `dst` if the second may change it.
    fn second_operand(&mut self, dst: Reg, first: Operand, least: Precedence) -> (Operand, Operand) {
        let (fact, assignments) = (Fact::Clobbers(self.previous), self.assignments);
        let first = if self.facts.contains(&fact) { self.place(dst, first) } else { first };
        let second = self.operand(least);
        self.facts.extend((assignments != self.assignments).then_some(fact));
        (first, second)
    }

    fn binary(&mut self, dst: Reg, left: Operand, operator: &str, right: Precedence) -> Operand {
        let (a, b) = self.second_operand(dst, left, right);
        self.emit(match operator {
            "+" => Op::Add { dst, a, b },
            "-" => Op::Subtract { dst, a, b },
            "*" => Op::Multiply { dst, a, b },
            "/" => Op::Divide { dst, a, b },
            "==" | "!=" => Op::Equal { dst, a, b, when: operator == "==" },
            "<" | ">=" => Op::Less { dst, a, b, when: operator == "<" },
            _ => Op::Less { dst, a: b, b: a, when: operator == ">" },
        });
        self.claim(dst)
    }

    fn logical(&mut self, dst: Reg, left: Operand, when: bool, right: Precedence) -> Operand {
        self.place(dst, left);
        let jump = self.emit(Op::JumpIf { src: dst, when, by: 0 });
        self.scope().top = dst;
        let right = self.operand(right);
        self.place(dst, right);
        self.land(jump);
        dst
    }

    fn call(&mut self, base: Reg, callee: Operand) -> Operand {
        self.place(base, callee);
        self.push();
        let count = self.arguments();
        self.emit(Op::Call { base, count });
        self.claim(base)
    }

    fn arguments(&mut self) -> u8 {
        let mut count = 0;
        while count == 0 && !self.peek().is(")") || count > 0 && self.accept(",") {
            let (reg, argument) = (self.scope().top, self.expression());
            self.place(reg, argument);
            if count == 255 {
                self.error("Can't have more than 255 arguments.");
            }
            count += 1;
        }
        self.expect(")", "after arguments");
        count as u8
    }

    fn property(&mut self, dst: Reg, object: Operand, can_assign: bool) -> Operand {
        let name = self.identifier("property name after '.'");
        let is_own = self.tokens[self.previous.saturating_sub(2)].is("this");
        let name = self.name(name);
        if can_assign && self.accept("=") {
            if let Some(class) =
                self.classes.last_mut().filter(|class| is_own && !class.fields.contains(&name))
            {
                class.fields.push(name);
            }
            let (object, src) = self.second_operand(dst, object, Precedence::Assignment);
            self.emit(Op::SetField { object, name, src });
            if src < dst {
                self.scope().top = dst;
                return src;
            }
            self.store(dst, src);
        } else if self.accept("(") {
            self.place(dst + 1, object);
            let count = self.arguments();
            self.emit(Op::Invoke { base: dst, count, name });
        } else {
            self.emit(Op::GetField { dst, object, name });
        }
        self.claim(dst)
    }

    fn super_expression(&mut self, base: Reg) -> Operand {
        match self.classes.last() {
            None => self.error("Can't use 'super' outside of a class."),
            Some(class) if !class.inherits => self.error("Can't use 'super' in a class with no superclass."),
            Some(_) => {}
        }
        self.expect(".", "after 'super'");
        let name = self.identifier("superclass method name");
        let name = self.name(name);
        for (reg, variable) in [(base, "super"), (base + 1, "this")] {
            let value = self.variable(variable, false);
            self.place(reg, value);
        }
        let count = self.accept("(").then(|| self.arguments());
        self.emit(count.map_or(Op::GetSuper { base, name }, |count| Op::InvokeSuper { base, count, name }));
        self.claim(base)
    }

    /// Whether `word`, which comes before the token `next`, has an operand. Where the two also make sense
    /// as a call or a subtraction, it has none if the program has a variable of that name.
    fn takes_operand(&self, word: &str, next: Token) -> bool {
        matches!(next.kind, Kind::Identifier | Kind::Number | Kind::String)
            || ["!", "nil", "true", "false", "this", "super"].iter().any(|symbol| next.is(symbol))
            || (next.is("(") || next.is("-")) && !self.is_declared(word)
    }

    fn is_declared(&self, name: &str) -> bool {
        self.globals.contains(name) || self.find_local(name).is_some()
    }

    fn is_yield(&self) -> bool {
        let is_bare = (self.peek().is(";") || self.peek().is(")")) && !self.is_declared("yield");
        self.scopes.len() > 1 && (is_bare || self.takes_operand("yield", self.peek()))
    }

    fn yield_expression(&mut self, dst: Reg) -> Operand {
        if self.scope().kind == FunctionKind::Initializer {
            self.error("Can't yield from an initializer.");
        }
        let function = self.scope().token;
        self.facts.insert(Fact::Yields(function));
        if self.peek().text == "from" && self.takes_operand("from", self.tokens[self.current + 1]) {
            self.advance();
            return self.delegate(dst);
        }
        let has_value = self.takes_operand("yield", self.peek());
        let src = if has_value { self.expression() } else { self.word(Word::NIL) };
        self.emit(Op::Yield { dst, src });
        self.claim(dst)
    }

    /// `yield from inner` is `value = nil; loop { value = inner.send(value); if (inner.done) break;
    /// value = yield value; }`.
    fn delegate(&mut self, inner: Reg) -> Operand {
        let (generator, nil) = (self.expression(), self.word(Word::NIL));
        self.place(inner, generator);
        let [value, receiver, sent] = [(); 3].map(|()| self.push());
        self.emit(Op::Move { dst: sent, src: nil });
        let start = self.begin_loop();
        self.emit(Op::Move { dst: receiver, src: inner });
        self.emit(Op::Invoke { base: value, count: 1, name: SEND });
        self.emit(Op::GetField { dst: receiver, object: inner, name: DONE });
        let done = self.emit(Op::JumpIf { src: receiver, when: true, by: 0 });
        self.emit(Op::Yield { dst: sent, src: value });
        self.end_loop(start);
        self.land(done);
        self.place(inner, value)
    }
}
