//! Runs one instruction after another, on a stack of activations that is a plain vector.

use crate::activation::{Activation, footprint};
use crate::memory::Memory;
use crate::program::Program;
use crate::{Host, Interpreter, Stop, function_address};
use davit_ir_core::*;
use std::collections::HashMap;
use std::ops::Range;

const STACK_BYTES: usize = 256 << 20;

pub(crate) fn run(
    state: &mut Interpreter,
    memory: &Memory,
    id: FuncId,
    args: &[u64],
) -> Result<Vec<u64>, Stop> {
    let Interpreter { program, hosts, accessible, fuel, max_depth } = state;
    let Some(code) = program.at(function_address(id)) else {
        return Err(Stop::BadCall(format!("{id} has no body")));
    };
    let (name, signature) = (code.func.name(), code.func.signature());
    if args.len() != signature.params.len() {
        let (wanted, given) = (signature.params.len(), args.len());
        return Err(Stop::BadCall(format!("`{name}` has {wanted} parameters, but is given {given}")));
    }
    let args: Vec<_> = args.iter().zip(&signature.params).map(|(bits, ty)| bits & ty.mask()).collect();
    let stack = Vec::new();
    let mut run = Run { program, hosts, accessible, memory, max_depth: *max_depth, stack, stack_bytes: 0 };
    let outcome = run.call(function_address(id), signature, &args).and_then(|()| {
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
    hosts: &'a mut HashMap<u64, Host<'h>>,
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
        let args = self.top().operands(node);
        let [a, b, c] = std::array::from_fn(|index| args.get(index).copied().unwrap_or(0));
        match node.op {
            Jump => self.top().go_to(node.target(0)),
            Branch => self.top().go_to(node.target(if a != 0 { 0 } else { 1 })),
            Switch => self.top().go_to(func.switches[node.cases()].target_of(a)),
            Return => {
                self.stack.pop();
                self.stack_bytes -= footprint(func);
                match self.stack.last_mut() {
                    Some(caller) => caller.finish(&args),
                    None => return Ok(Some(args)),
                }
            }
            Call => self.call(function_address(node.func()), func.decls.signature_of(node.func()), &args)?,
            CallIndirect => self.call(a, &func.decls[node.sig()], &args[1..])?,
            CallMethod => {
                let word =
                    |base: u64, offset: i32| self.memory.load(displaced(base, offset), Type::Ptr.bytes());
                let (table, entry) = func.method_offsets(node);
                self.call(word(word(a, table), entry), &func.decls[node.sig()], &args)?;
            }
            _ => {
                let results = self.compute(func, node, [a, b, c])?;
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
            Load => {
                let bits = self.memory.load(self.address(func, node, a)?, node.access().bytes());
                return Ok([node.access().extend(node.ty, bits), 0]);
            }
            Store => self.memory.store(self.address(func, node, a)?, node.access().bytes(), b),
            MemCopy => self.memory.copy(a, b, c),
            MemFill => self.memory.fill(a, b as u8, c),
            Nop | Breakpoint => {}
            TrapIf if a == 0 => {}
            Trap | TrapIf => return Err(node.trap_code()),
            _ => return eval(node, func.ty(node.args[0]), [a, b, c]),
        }
        Ok([0, 0])
    }

    /// The address that the load or store `node` touches, unless it faults.
    fn address(&self, func: &Function, node: &Node, base: u64) -> Result<u64, TrapCode> {
        let (address, access) = (displaced(base, node.offset()), node.access());
        let is_accessible = |byte: usize| {
            let mut slots = self.stack.iter().rev().flat_map(|activation| &activation.slots);
            let mut data = func.decls.data.values().map(|data| data.bytes.as_ptr_range());
            self.accessible.iter().any(|range| range.contains(&byte))
                || slots.any(|slot| slot.addresses().contains(&byte))
                || node.op == Opcode::Load
                    && data.any(|data| (data.start.addr()..data.end.addr()).contains(&byte))
        };
        let mut bytes = (0..access.bytes()).map(|index| address.wrapping_add(index.into()) as usize);
        if access.has(MemFlags::TRAPS) && !bytes.all(is_accessible) {
            return Err(TrapCode::MEMORY_FAULT);
        }
        Ok(address)
    }

    /// Enters the function at `address`, or runs the client's closure for it.
    fn call(&mut self, address: u64, signature: &Signature, args: &[u64]) -> Result<(), Stop> {
        if let Some(code) = self.program.at(address) {
            if code.func.signature() != signature {
                let (name, own) = (code.func.name(), code.func.signature());
                return Err(self.bad_call(&format!("calls `{name}{own}` as {signature}")));
            }
            self.stack_bytes += footprint(code.func);
            if self.stack.len() >= self.max_depth || self.stack_bytes > STACK_BYTES {
                return Err(TrapCode::STACK_OVERFLOW.into());
            }
            self.stack.push(Activation::new(code, args));
        } else if let Some(host) = self.hosts.get_mut(&address) {
            let results = host(args)?;
            if results.len() != signature.results.len() {
                return Err(self.bad_call(&format!("gets {} results for {signature}", results.len())));
            }
            self.top().finish(&results);
        } else {
            let decls = &self.top().func.decls;
            let callee = decls.functions.iter().find(|&(id, _)| function_address(id) == address);
            let callee = callee.map_or(format!("{address:#x}"), |(_, decl)| format!("`{}`", decl.name));
            return Err(self.bad_call(&format!("calls {callee}, which has neither a body nor a closure")));
        }
        Ok(())
    }

    fn bad_call(&mut self, cause: &str) -> Stop {
        let (name, position) = (self.top().func.name(), self.top().frame().position.0);
        Stop::BadCall(format!("function `{name}`, at source position {position}, {cause}"))
    }
}

fn displaced(base: u64, offset: i32) -> u64 {
    base.wrapping_add_signed(offset.into())
}
