//! Declarations and statements. Between two of them, only locals hold registers.

use super::*;

impl<'s> Parser<'s> {
    pub(super) fn declaration(&mut self) {
        if self.accept("class") {
            self.class_declaration();
        } else if self.accept("fun") {
            let name = self.identifier("function name");
            let local = self.declare_early(name);
            let closure = self.function(FunctionKind::Function);
            self.define(name, local, closure);
        } else if self.accept("var") {
            self.var_declaration();
        } else {
            self.statement();
        }
        if self.is_recovering && self.nesting < MOST_NESTING {
            self.recover();
        }
    }

    fn recover(&mut self) {
        const STARTS: [&str; 8] = ["class", "fun", "var", "for", "if", "while", "print", "return"];
        self.is_recovering = false;
        while self.peek().kind != Kind::End
            && !self.last().is(";")
            && !STARTS.iter().any(|s| self.peek().is(s))
        {
            self.advance();
        }
    }

    /// Adds the variable that the last token names, unless it is a global.
    fn declare(&mut self, name: &'s str) -> Option<Local<'s>> {
        (self.scope().blocks > 0).then(|| self.add_local(name, self.previous))
    }

    /// Declares a function or class, which can name itself.
    fn declare_early(&mut self, name: &'s str) -> Option<Local<'s>> {
        let local = self.declare(name)?;
        self.newest_local().is_visible = true;
        if self.is_in_cell(local) {
            let src = self.word(Word::NIL);
            self.emit(Op::NewCell { dst: local.reg, src });
            self.newest_local().is_set = true;
        }
        self.claim(local.reg);
        Some(local)
    }

    /// Gives the newest variable its first value.
    fn define(&mut self, name: &'s str, local: Option<Local>, src: Operand) {
        let Some(local) = local else {
            let name = self.name(name);
            self.emit(Op::SetGlobal { name, src, defines: true });
            return self.free_temporaries();
        };
        match (self.is_in_cell(local), self.newest_local().is_set) {
            (true, true) => drop(self.emit(Op::SetCell { cell: local.reg, src })),
            (true, false) => drop(self.emit(Op::NewCell { dst: local.reg, src })),
            (false, _) => self.store(local.reg, src),
        }
        self.settle_local();
    }

    fn settle_local(&mut self) {
        let local = self.newest_local();
        (local.is_visible, local.is_set) = (true, true);
        self.free_temporaries();
    }

    fn free_temporaries(&mut self) {
        let (reg, function) = (self.newest_local().reg, &self.scope().function);
        let reserved =
            if function.is_generator && function.code.len() > 1 { function.generator() } else { 0 };
        self.claim(reg.max(reserved));
    }

    fn var_declaration(&mut self) {
        let name = self.identifier("variable name");
        let local = self.declare(name);
        let value = if self.accept("=") { self.expression() } else { self.word(Word::NIL) };
        self.expect(";", "after variable declaration");
        self.define(name, local, value);
    }

    /// Compiles the function that the last token names, and gives the register of its closure.
    fn function(&mut self, kind: FunctionKind) -> Reg {
        let name = self.name(self.last().text);
        self.begin_function(kind, Some(name));
        self.expect("(", "after function name");
        let mut arity = 0;
        while arity == 0 && !self.peek().is(")") || arity > 0 && self.accept(",") {
            arity += 1;
            if arity > 255 {
                self.error_at(self.peek(), "Can't have more than 255 parameters.");
            }
            let name = self.identifier("parameter name");
            self.declare(name);
            self.settle_local();
        }
        self.expect(")", "after parameters");
        self.expect("{", "before function body");
        self.scope().function.arity = arity;
        if self.scope().function.is_generator {
            self.emit(Op::Start);
            self.push();
        }
        for local in self.scope().locals.clone() {
            if self.is_in_cell(local) {
                self.emit(Op::NewCell { dst: local.reg, src: local.reg });
            }
        }
        self.block();
        let (function, dst) = (self.end_function(), self.push());
        self.emit(Op::Closure { dst, function });
        dst
    }

    fn class_declaration(&mut self) {
        let text = self.identifier("class name");
        let (name, local) = (self.name(text), self.declare_early(text));
        self.begin_block();
        let inherits = self.accept("<");
        let superclass = if inherits {
            let parent = self.identifier("superclass name");
            if parent == text {
                self.error("A class can't inherit from itself.");
            }
            let local = self.add_local("super", usize::MAX);
            let value = self.variable(parent, false);
            self.define("super", Some(local), value);
            local.reg
        } else {
            self.word(Word::NIL)
        };
        let (line, base) = (self.last().line, self.push());
        self.emit(Op::Move { dst: base, src: superclass });
        self.classes.push(ClassDeclaration { name, inherits, methods: Vec::new(), fields: Vec::new() });
        self.expect("{", "before class body");
        let mut methods = Vec::new();
        while !self.peek().is("}") && self.peek().kind != Kind::End {
            let text = self.identifier("method name");
            methods.push((self.name(text), self.program.functions.len() as FunctionId));
            self.function(if text == "init" { FunctionKind::Initializer } else { FunctionKind::Method });
        }
        self.expect("}", "after class body");
        let at = self.emit(Op::Class {
            base,
            count: methods.len() as u32,
            class: self.program.classes.len() as u32,
        });
        self.scope().function.lines[at] = line;
        let declaration = self.classes.pop().expect("the class is open");
        self.program.classes.push(ClassDeclaration { methods, ..declaration });
        self.end_block();
        self.define(text, local, base);
    }

    fn begin_block(&mut self) {
        self.scope().blocks += 1;
    }

    fn end_block(&mut self) {
        let Scope { locals, blocks, .. } = self.scope();
        *blocks -= 1;
        locals.retain(|local| local.block <= *blocks);
        self.free_temporaries();
    }

    fn block(&mut self) {
        while !self.peek().is("}") && self.peek().kind != Kind::End {
            self.nested(Self::declaration);
        }
        self.expect("}", "after block");
    }

    fn statement(&mut self) {
        if self.accept("print") {
            let src = self.expression();
            self.expect(";", "after value");
            self.emit(Op::Print { src });
        } else if self.accept("if") {
            self.if_statement();
        } else if self.accept("while") {
            let start = self.begin_loop();
            self.expect("(", "after 'while'");
            let exit = self.condition(")", "after condition");
            self.nested(Self::statement);
            self.end_loop(start);
            self.land(exit);
        } else if self.accept("for") {
            self.for_statement();
        } else if self.accept("return") {
            self.return_statement();
        } else if self.accept("{") {
            self.begin_block();
            self.block();
            self.end_block();
        } else {
            self.discarded(";", "after expression");
        }
        self.free_temporaries();
    }

    fn discarded(&mut self, closer: &str, place: &str) {
        self.expression();
        self.expect(closer, place);
        self.free_temporaries();
    }

    /// Gives the jump that is taken if the condition fails.
    fn condition(&mut self, closer: &str, place: &str) -> usize {
        let src = self.expression();
        self.expect(closer, place);
        self.free_temporaries();
        self.emit(Op::JumpIf { src, when: false, by: 0 })
    }

    fn if_statement(&mut self) {
        self.expect("(", "after 'if'");
        let mut jump = self.condition(")", "after condition");
        self.nested(Self::statement);
        if self.accept("else") {
            let over = self.emit(Op::Jump { by: 0 });
            self.land(std::mem::replace(&mut jump, over));
            self.nested(Self::statement);
        }
        self.land(jump);
    }

    fn for_statement(&mut self) {
        self.begin_block();
        self.expect("(", "after 'for'");
        if self.accept("var") {
            self.var_declaration();
        } else if !self.accept(";") {
            self.discarded(";", "after expression");
        }
        let start = self.begin_loop();
        let exit = (!self.accept(";")).then(|| self.condition(";", "after loop condition"));
        let here = self.here();
        if !self.accept(")") {
            self.discarded(")", "after for clauses");
        }
        // The increment moves behind the body.
        let function = &mut self.scope().function;
        let (code, lines) = (function.code.split_off(here), function.lines.split_off(here));
        self.nested(Self::statement);
        self.scope().function.code.extend(code);
        self.scope().function.lines.extend(lines);
        self.end_loop(start);
        exit.into_iter().for_each(|exit| self.land(exit));
        self.end_block();
    }

    fn return_statement(&mut self) {
        if self.scope().kind == FunctionKind::Script {
            self.error("Can't return from top-level code.");
        }
        if self.accept(";") {
            return self.emit_plain_return();
        }
        if self.scope().kind == FunctionKind::Initializer {
            self.error("Can't return a value from an initializer.");
        }
        let src = self.expression();
        self.expect(";", "after return value");
        self.emit(Op::Return { src });
    }
}
