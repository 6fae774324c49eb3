//! How control enters and leaves a function: calls, returns, exits, yields and the client's closures.

use super::Run;
use crate::activation::{Activation, footprint};
use crate::program::Code;
use crate::{Client, Context, Exit, Outcome, Stop, function_address};
use davit_ir_core::*;

const STACK_BYTES: usize = 256 << 20;

impl<'a> Run<'a, '_> {
    /// Enters the function at `address`, or runs the client's closure for it.
    pub(super) fn call(&mut self, address: u64, signature: &Signature, args: &[u64]) -> Result<(), Stop> {
        match self.body_at(address, signature)? {
            Some(code) => self.enter(code, args),
            None => self.call_host(address, signature, args).map(|results| self.returned(&results)),
        }
    }

    /// Like [`Run::call`], in the place of the running function.
    pub(super) fn tail_call(
        &mut self,
        address: u64,
        signature: &Signature,
        args: &[u64],
    ) -> Result<Option<Vec<u64>>, Stop> {
        if let Some(code) = self.body_at(address, signature)? {
            self.pop();
            return self.enter(code, args).map(|()| None);
        }
        self.top().has_exited = true;
        let results = self.call_host(address, signature, args)?;
        Ok(self.leave(results))
    }

    fn body_at(&mut self, address: u64, signature: &Signature) -> Result<Option<&'a Code<'a>>, Stop> {
        match self.program.at(address) {
            Some(Code { func, .. }) if func.signature() != signature => {
                Err(self.bad_call(&format!("calls `{}{}` as {signature}", func.name(), func.signature())))
            }
            code => Ok(code),
        }
    }

    fn enter(&mut self, code: &'a Code<'a>, args: &[u64]) -> Result<(), Stop> {
        self.stack_bytes += footprint(code.func);
        if self.stack.len() >= self.max_depth || self.stack_bytes > STACK_BYTES {
            return Err(TrapCode::STACK_OVERFLOW.into());
        }
        self.stack.push(Activation::new(code, args));
        Ok(())
    }

    fn pop(&mut self) {
        self.stack_bytes -= footprint(self.top().func);
        self.stack.pop();
    }

    fn call_host(&mut self, address: u64, signature: &Signature, args: &[u64]) -> Result<Vec<u64>, Stop> {
        if !self.client.hosts.contains_key(&address) {
            let decls = &self.top().func.decls;
            let callee = decls.functions.iter().find(|&(id, _)| function_address(id) == address);
            let callee = callee.map_or(format!("{address:#x}"), |(_, decl)| format!("`{}`", decl.name));
            return Err(self.bad_call(&format!("calls {callee}, which has neither a body nor a closure")));
        }
        self.ask(signature.result_words(), |client, mut context| {
            let host = client.hosts.get_mut(&address).expect("it was there just now");
            (host(&mut context, args), context.collected)
        })
    }

    pub(super) fn call_declared(&mut self, node: &Node, args: &[u64]) -> Result<(), Stop> {
        let func = self.top().func;
        self.call(function_address(node.func()), func.decls.signature_of(node.func()), args)
    }

    /// Gives the running instruction the results of the call that it made.
    fn returned(&mut self, results: &[u64]) {
        let top = self.top();
        if top.func[top.inst()].is_yield() && results[1] as u32 == Status::Yielded as u32 {
            top.relayed = Some(results[0] & top.func.yielded_type().mask());
        } else {
            top.finish(results);
        }
    }

    /// Returns from the running function. Gives the results back if it was the outermost.
    pub(super) fn leave(&mut self, results: Vec<u64>) -> Option<Vec<u64>> {
        let types = Type::words(&self.top().func.signature().results);
        self.pop();
        if self.stack.is_empty() {
            return Some(results.iter().zip(types).map(|(bits, ty)| bits & ty.mask()).collect());
        }
        self.returned(&results);
        None
    }

    /// Takes the exit of the running instruction.
    pub(super) fn exit(&mut self) -> Result<Option<Vec<u64>>, Stop> {
        let top = self.top();
        let (func, deopt) = (top.func, top.decode(top.inst()));
        top.has_exited = true;
        if self.client.on_exit.is_none() {
            return Err(Stop::Exit(deopt.into()));
        }
        let results = self.ask(func.signature().result_words(), |client, context| {
            let mut exit = Exit { function: func.id, deopt, context };
            (client.on_exit.as_mut().expect("it was there just now")(&mut exit), exit.context.collected)
        })?;
        Ok(self.leave(results))
    }

    /// Yields `value`, and gives what the generator is resumed with.
    pub(super) fn suspend(&mut self, value: u64) -> Result<Vec<u64>, Stop> {
        if self.client.on_yield.is_none() {
            return Err(self.bad_call("yields, but is not split, and nothing is there to resume it"));
        }
        self.top().reset_slots();
        self.ask(2, |client, mut context| {
            (
                client.on_yield.as_mut().expect("it was there just now")(&mut context, &[value]),
                context.collected,
            )
        })
    }

    /// Runs a closure of the client's, which must give `count` results. `run` says whether it collected.
    fn ask(
        &mut self,
        count: usize,
        run: impl FnOnce(&mut Client, Context<'_, 'a>) -> (Outcome, bool),
    ) -> Result<Vec<u64>, Stop> {
        let (program, memory) = (self.program, self.memory);
        let context =
            Context { stack: &mut self.stack, program, memory, invalid: self.invalid, collected: false };
        let (outcome, collected) = run(self.client, context);
        let is_unready = |frame: &Activation| !frame.has_exited && !frame.func[frame.inst()].is_safepoint();
        if collected && let Some(depth) = self.stack.iter().rposition(is_unready) {
            self.stack.truncate(depth + 1);
            return Err(self.bad_call("makes a call that promises not to collect, and it collects"));
        }
        match outcome? {
            results if results.len() == count => Ok(results),
            results => Err(self.bad_call(&format!("gets {} results instead of {count}", results.len()))),
        }
    }

    fn bad_call(&mut self, cause: &str) -> Stop {
        let (name, position) = (self.top().func.name(), self.top().frame().position.0);
        Stop::BadCall(format!("function `{name}`, at source position {position}, {cause}"))
    }
}
