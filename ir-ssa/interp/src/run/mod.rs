//! Runs one instruction after another, on a stack of activations that is a plain vector.

mod calls;

use crate::activation::{Activation, halves};
use crate::memory::Memory;
use crate::program::Program;
use crate::{Client, Interpreter, Stop, function_address};
use davit_ir_core::*;
use std::collections::HashSet;
use std::ops::Range;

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
}

fn displaced(base: u64, offset: i32) -> u64 {
    base.wrapping_add_signed(offset.into())
}
