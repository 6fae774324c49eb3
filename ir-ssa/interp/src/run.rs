//! Runs one instruction after another, on a stack of activations that is a plain vector.

use crate::activation::{Activation, footprint, halves};
use crate::memory::Memory;
use crate::program::{Code, Program};
use crate::{Client, Context, Exit, Interpreter, Outcome, Stop, function_address};
use davit_ir_core::*;
use std::collections::HashSet;
use std::ops::Range;

const STACK_BYTES: usize = 256 << 20;

pub(crate) fn run(
    state: &mut Interpreter,
    memory: &Memory,
    id: FuncId,
    args: &[u64],
) -> Result<Vec<u64>, Stop> {
    let Interpreter { program, client, invalid, accessible, fuel, max_depth } = state;
    let Some(code) = program.at(function_address(id)) else {
        return Err(Stop::BadCall(format!("{id} has no body")));
    };
    let (name, signature) = (code.func.name(), code.func.signature());
    if args.len() != signature.param_words() {
        let (wanted, given) = (signature.param_words(), args.len());
        return Err(Stop::BadCall(format!("`{name}` has {wanted} parameters, but is given {given}")));
    }
    let stack = Vec::new();
    let mut run =
        Run { program, client, invalid, accessible, memory, max_depth: *max_depth, stack, stack_bytes: 0 };
    let outcome = run.call(function_address(id), signature, args).and_then(|()| {
        loop {
            if let Some(left) = fuel {
                *left = left.checked_sub(1).ok_or(Stop::OutOfFuel)?;
            }
            if let Some(results) = run.step()? {
                return Ok(results);
            }
        }
    });
    outcome.map_err(|mut stop| {
        if let Stop::Trap(trap) = &mut stop {
            trap.backtrace = run.stack.iter().rev().map(Activation::frame).collect();
        }
        stop
    })
}

struct Run<'a, 'h> {
    program: &'a Program<'a>,
    client: &'a mut Client<'h>,
    invalid: &'a mut HashSet<FuncId>,
    accessible: &'a [Range<usize>],
    memory: &'a Memory,
    max_depth: usize,
    stack: Vec<Activation<'a>>,
    stack_bytes: usize,
}

impl<'a> Run<'a, '_> {
    fn top(&mut self) -> &mut Activation<'a> {
        self.stack.last_mut().expect("a function is running")
    }

    /// Runs one instruction. Gives the results once the outermost function returns.
    fn step(&mut self) -> Result<Option<Vec<u64>>, Stop> {
        use Opcode::*;
        let (func, inst) = (self.top().func, self.top().inst());
        let node = &func[inst];
        let args = self.top().words(func.operands(node));
        let [a, b, c] = std::array::from_fn(|index| args.get(index).copied().unwrap_or(0));
        match node.op {
            Jump => self.top().go_to(node.target(0)),
            Branch => self.top().go_to(node.target(if a != 0 { 0 } else { 1 })),
            Switch => self.top().go_to(func.switches[node.cases()].target_of(a)),
            Return => return Ok(self.leave(args)),
            Guard | GuardZero | PatchPoint | Exit => {
                let passes = match node.op {
                    Guard => a != 0,
                    GuardZero => a == 0,
                    PatchPoint => !self.invalid.contains(&func.id),
                    _ => false,
                };
                if !passes
                    || self.client.force_exit.as_mut().is_some_and(|force| force(func.id, node.exit_id()))
                {
                    return self.exit();
                }
                self.top().finish(&[]);
            }
            // Its address is no root, and may be stale.
            Load if !self.top().code.needs(inst) => self.top().finish(&[]),
            CallIf if a == 0 => self.top().finish(&[]),
            CallIf => self.call_declared(node, &args[1..])?,
            Release => {
                let (address, bytes) = (displaced(a, node.counter().0.into()), node.counter().1.into());
                let count = self.memory.load(address, bytes);
                self.memory.store(address, bytes, count.wrapping_sub(1));
                if count == 1 { self.call_declared(node, &args)? } else { self.top().finish(&[]) }
            }
            InitialYield | Yield => {
                let resumed = self.suspend(a)?;
                self.top().finish(&resumed);
            }
            YieldFrom | YieldThenFrom => {
                let first = args[args.len() - 2];
                let sent = match self.top().relayed.take().or((node.op == YieldThenFrom).then_some(first)) {
                    Some(value) => self.suspend(value)?,
                    None => vec![first, 0],
                };
                let mut args = self.top().words(func.send_arguments(node));
                args.extend([sent[0] & node.ty.mask(), sent[1]]);
                self.call_declared(node, &args)?;
            }
            Call => self.call_declared(node, &args)?,
            CallIndirect => self.call(a, &func.decls[node.sig()], &args[1..])?,
            TailCall => {
                return self.tail_call(
                    function_address(node.func()),
                    func.decls.signature_of(node.func()),
                    &args,
                );
            }
            TailCallIndirect => return self.tail_call(a, &func.decls[node.sig()], &args[1..]),
            Select if node.ty == Type::V128 => self.top().finish(&args[if a != 0 { 1 } else { 3 }..]),
            op if op.is_vector() => {
                let mut operands = [0; 3];
                operands
                    .iter_mut()
                    .zip(node.inline_operands())
                    .for_each(|(bits, &value)| *bits = self.top().get_wide(value));
                self.top().finish(&halves(eval_vector(node, operands)));
            }
            CallMethod => {
                let word =
                    |base: u64, offset: i32| self.memory.load(displaced(base, offset), Type::Ptr.bytes());
                let (table, entry) = func.method_offsets(node);
                self.call(word(word(a, table), entry), &func.decls[node.sig()], &args)?;
            }
            _ => {
                let results = self.compute(func, node, [a, b, c])?;
                match node.op {
                    PtrAdd | Untag => self.top().derive(node.args[0]),
                    Select | SelectGuard => self.top().derive(node.args[if a != 0 { 1 } else { 2 }]),
                    _ => {}
                }
                self.top().finish(&results);
            }
        }
        Ok(None)
    }

    /// Runs an instruction after which control, if it goes on, goes to the next.
    fn compute(&self, func: &Function, node: &Node, [a, b, c]: [u64; 3]) -> Result<[u64; 2], TrapCode> {
        use Opcode::*;
        match node.op {
            FuncAddr => return Ok([function_address(node.func()), 0]),
            Load | Store => {
                let bytes = node.access().bytes();
                let address = self.address(func, node, displaced(a, node.offset()), bytes)?;
                let parts = [(address, bytes.min(8)), (address.wrapping_add(8), bytes.saturating_sub(8))];
                if node.op == Load {
                    let [low, high] = parts.map(|(address, bytes)| self.memory.load(address, bytes));
                    return Ok([node.access().extend(node.ty, low), high]);
                }
                parts
                    .into_iter()
                    .zip([b, c])
                    .for_each(|((address, bytes), bits)| self.memory.store(address, bytes, bits));
            }
            op if matches!(op.shape(), Shape::Atomic(_)) => {
                let bytes = if op == AtomicStore { func.ty(node.args[1]) } else { node.ty }.bytes();
                let old = self.memory.load(self.address(func, node, a, bytes)?, bytes);
                let new = match op {
                    AtomicLoad => return Ok([old, 0]),
                    AtomicCas => [old, c][usize::from(old == b)],
                    AtomicAdd => old.wrapping_add(b),
                    AtomicSub => old.wrapping_sub(b),
                    AtomicAnd => old & b,
                    AtomicOr => old | b,
                    AtomicXor => old ^ b,
                    _ => b,
                };
                self.memory.store(a, bytes, new);
                return Ok([old, 0]);
            }
            MemCopy => self.memory.copy(a, b, c),
            MemFill => self.memory.fill(a, b as u8, c),
            Nop | Fence | Breakpoint | Snapshot | Object | DuringCall | KeepAlive | FrameSize => {}
            TrapIf if a == 0 => {}
            Trap | TrapIf => return Err(node.trap_code()),
            _ => return eval(node, func.ty(node.args[0]), [a, b, c]),
        }
        Ok([0, 0])
    }

    /// Gives `address` back, unless the access `node` of so many `bytes` faults there.
    fn address(&self, func: &Function, node: &Node, address: u64, bytes: u32) -> Result<u64, TrapCode> {
        let is_accessible = |byte: usize| {
            let mut slots = self.stack.iter().rev().flat_map(|activation| &activation.slots);
            let mut data = func.decls.data.values().map(|data| data.bytes.as_ptr_range());
            self.accessible.iter().any(|range| range.contains(&byte))
                || slots.any(|slot| slot.addresses().contains(&byte))
                || matches!(node.op, Opcode::Load | Opcode::AtomicLoad)
                    && data.any(|data| (data.start.addr()..data.end.addr()).contains(&byte))
        };
        let mut bytes = (0..bytes).map(|index| address.wrapping_add(index.into()) as usize);
        if node.access().has(MemFlags::TRAPS) && !bytes.all(is_accessible) {
            return Err(TrapCode::MEMORY_FAULT);
        }
        Ok(address)
    }

    /// Enters the function at `address`, or runs the client's closure for it.
    fn call(&mut self, address: u64, signature: &Signature, args: &[u64]) -> Result<(), Stop> {
        match self.body_at(address, signature)? {
            Some(code) => self.enter(code, args),
            None => self.call_host(address, signature, args).map(|results| self.returned(&results)),
        }
    }

    /// Like [`Run::call`], in the place of the running function.
    fn tail_call(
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

    fn call_declared(&mut self, node: &Node, args: &[u64]) -> Result<(), Stop> {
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
    fn leave(&mut self, results: Vec<u64>) -> Option<Vec<u64>> {
        let types = Type::words(&self.top().func.signature().results);
        self.pop();
        if self.stack.is_empty() {
            return Some(results.iter().zip(types).map(|(bits, ty)| bits & ty.mask()).collect());
        }
        self.returned(&results);
        None
    }

    /// Takes the exit of the running instruction.
    fn exit(&mut self) -> Result<Option<Vec<u64>>, Stop> {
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
    fn suspend(&mut self, value: u64) -> Result<Vec<u64>, Stop> {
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

fn displaced(base: u64, offset: i32) -> u64 {
    base.wrapping_add_signed(offset.into())
}
