//! The `regalloc` target: allocates generated LIR on a made-up machine, and asks the checker.
//! The verifier must accept that LIR, and its text must read back, before allocation and after.

mod notes;
mod operands;

use super::graph::Graph;
use super::{Case, Choices, file};
use anyhow::{Context, anyhow, ensure};
use davit_ir_lir::*;
use davit_regalloc::{AllocError, Allocator, checker};
use operands::Operands;
use serde::{Deserialize, Serialize};
use std::cell::{Cell, RefCell};
use std::fmt;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Op {
    Plain,
    Call,
    Safepoint,
    Save,
    Copy,
    Commute,
    Untie,
    CommuteUntie,
    End,
}

/// In the order of [`Op`]. Every operand brings its own role.
static OPCODES: [Descriptor; 9] = [
    Descriptor::new("op", &[]).with(Traits::ESSENTIAL),
    Descriptor::new("call", &[]).with(Traits::ESSENTIAL.union(Traits::CALLS)),
    Descriptor::new("safepoint", &[]).with(Traits::ESSENTIAL.union(Traits::CALLS).union(Traits::SAFEPOINT)),
    Descriptor::new("save", &[]).with(Traits::ESSENTIAL.union(Traits::SAVES)),
    Descriptor::new("copy", &[]).with(Traits::COPIES),
    Descriptor::new("commute", &[]).with(Traits::COMMUTES),
    Descriptor::new("untie", &[]).with(Traits::UNTIES),
    Descriptor::new("commute_untie", &[]).with(Traits::COMMUTES.union(Traits::UNTIES)),
    Descriptor::new("end", &[]).with(Traits::ENDS),
];

static NAMES: [&str; PReg::COUNT] = [
    "r0", "r1", "r2", "r3", "r4", "r5", "r6", "r7", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15",
    "f0", "f1", "f2", "f3", "f4", "f5", "f6", "f7", "f8", "f9", "f10", "f11", "f12", "f13", "f14", "f15",
];

struct Problem {
    machine: Machine,
    func: Function,
    /// Whether to print and parse it, which takes several times as long as the rest.
    tries_text: bool,
    is_allocated: Cell<bool>,
}

impl Case for Problem {
    fn size(&self) -> usize {
        self.is_allocated.get().into()
    }

    fn judge(&self) -> anyhow::Result<()> {
        thread_local! {
            /// Reused from case to case, as a compiling thread reuses its own.
            static BUFFERS: RefCell<(Allocator, Allocation)> = RefCell::default();
        }
        let (machine, mut func) = (&self.machine, self.func.clone());
        BUFFERS.with_borrow_mut(|(allocator, allocation)| {
            self.read_back(Listing { func: &func, machine, allocation: None })?;
            match allocator.run(machine, &mut func, allocation) {
                Err(AllocError::Operands(_)) if notes::may_be_impossible(&self.func) => return Ok(()),
                outcome => outcome?,
            }
            self.is_allocated.set(true);
            let listing = Listing { func: &func, machine, allocation: Some(allocation) };
            let checked = checker::check(machine, &self.func, &func, allocation).map_err(anyhow::Error::from);
            checked
                .and_then(|()| self.read_back(listing))
                .and_then(|()| notes::judge_variables(&func, allocation))
                .map_err(|error| anyhow!("{listing}\n{error}"))
        })
    }
}

/// What costs many times as much as allocation is done only for such functions.
fn is_small(func: &Function) -> bool {
    func.operands.len() + func.phi_args.len() < 600
}

impl Problem {
    fn read_back(&self, listing: Listing) -> anyhow::Result<()> {
        if !is_small(listing.func) {
            return Ok(());
        }
        let verify = if listing.allocation.is_some() { verify_allocated } else { verify };
        verify(listing.func, listing.machine)?;
        if self.tries_text { reparse(listing) } else { Ok(()) }
    }
}

fn reparse(listing: Listing) -> anyhow::Result<()> {
    let read = |text: &str| text::parse(text, &OPCODES, &NAMES).map(|mut module| module.functions.remove(0));
    let (first, machine) = (listing.to_string(), listing.machine);
    let item = read(&first)?;
    item.verify(machine)?;
    item.allocation
        .iter()
        .try_for_each(|allocation| checker::check(machine, &item.func, &item.func, allocation))?;
    let second = item.listing(machine).to_string();
    // Registers get new numbers, and instructions their lines as origins.
    let shape = |text: &str| -> Vec<String> {
        let line = |line: &str| {
            line.split(" @")
                .next()
                .unwrap_or(line)
                .split('%')
                .map(|part| part.trim_start_matches(char::is_numeric))
                .collect()
        };
        let mut lines: Vec<_> = text.lines().map(line).collect();
        lines.sort();
        lines
    };
    ensure!(shape(&first) == shape(&second), "the text reads back as\n{second}");
    Ok(())
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { machine, func, .. } = self;
        let names = |set: RegSet| set.iter().map(|reg| NAMES[reg.index()].into()).collect();
        let setup = Setup {
            allocatable: names(machine.all_allocatable()),
            callee_saved: names(machine.callee_saved),
        };
        file::write(f, Listing { func, machine, allocation: None }, setup)
    }
}

#[derive(Serialize, Deserialize)]
struct Setup {
    allocatable: Vec<String>,
    callee_saved: Vec<String>,
}

pub(super) fn read(text: &str) -> anyhow::Result<Box<dyn Case>> {
    let (listing, Setup { allocatable, callee_saved }) = file::read(text)?;
    let set = |names: Vec<String>| -> anyhow::Result<RegSet> {
        let number = |name: &String| {
            NAMES.iter().position(|known| known == name).with_context(|| format!("`{name}` is no register"))
        };
        names.iter().map(|name| Ok(PReg(number(name)? as u8))).collect()
    };
    let all = set(allocatable)?;
    let machine = Machine {
        names: &NAMES,
        allocatable: [0, 16].map(|first| all & RegSet(0xffff << first)),
        callee_saved: set(callee_saved)?,
    };
    let func =
        text::parse(listing, &OPCODES, &NAMES)?.functions.pop().context("the file has no function")?.func;
    Ok(Box::new(Problem { machine, func, tries_text: true, is_allocated: false.into() }))
}

pub(super) fn generate(c: &Choices) -> Box<dyn Case> {
    let [c, additions] = &c.split();
    let machine = machine(c);
    let graph = Graph::generate(c, c.pick(&[4, 12, 30, 90]));
    let (func, has_traced) = (Function::new(&OPCODES), c.one_in(2));
    let mut values = Values { func, has_traced, available: Vec::new(), constants: Vec::new() };
    // Hundreds of phis a block keep more values alive than exact liveness has room for.
    let phis = c.weighted(&[(30, 0), (30, 2), (30, 6), (30, 20), (1, 300)]);
    let (length, erratic) = (c.pick(&[3, 8, 20]), c.one_in(4));
    let mut at_end = Vec::<Vec<VReg>>::new();
    let mut arguments = Vec::new();
    for (index, node) in graph.nodes.iter().enumerate() {
        let c = &node.choices;
        let [phi_list, body, end, args] = c.split();
        let (first_inst, first_phi) = (values.func.insts.len(), values.func.phis.len());
        values.available = at_end.get(node.dominator).cloned().unwrap_or_default();
        for c in phi_list.parts(if index == 0 { 0 } else { phis }) {
            let phi = values.fresh(&c, class(&c));
            values.func.phis.push(phi);
            values.available.push(phi);
        }
        for c in body.parts(length) {
            let ops = [
                Op::Plain,
                Op::Call,
                Op::Safepoint,
                Op::Save,
                Op::Copy,
                Op::Commute,
                Op::Untie,
                Op::CommuteUntie,
            ];
            let op = if c.one_in(2) { c.pick(&ops) } else { Op::Plain };
            Operands::new(&machine, &mut values).instruction(&c, op);
        }
        Operands::new(&machine, &mut values).instruction(&end, Op::End);

        let func = &mut values.func;
        let cold = index != 0 && c.one_in(8);
        let frequency = match c.below(8) {
            _ if cold => 0.001,
            power if erratic => 0.01 * 5f32.powi(power as i32),
            _ => 8f32.powi(node.depth as i32),
        };
        let from = func.blocks.push(BlockData {
            insts: Span::new(first_inst..func.insts.len()),
            phis: Span::new(first_phi..func.phis.len()),
            succs: Span::new(func.edges.len()..func.edges.len() + node.succs.len()),
            preds: Span::default(),
            frequency,
            cold,
        });
        for &to in &node.succs {
            func.edges.push(EdgeData {
                from,
                to: Block::from_u32(to as u32),
                args: 0,
                frequency: func.blocks[from].frequency / node.succs.len() as f32,
            });
        }
        at_end.push(std::mem::take(&mut values.available));
        arguments.push(args);
    }
    for ((block, available), c) in values.func.blocks.keys().zip(at_end).zip(arguments) {
        values.available = available;
        values.func.succs(block).for_each(|edge| values.pass_arguments(&c, edge));
    }
    values.func.link_preds();
    if is_small(&values.func) && additions.one_in(2) {
        notes::add(additions, &mut values.func, &machine);
    }
    Box::new(Problem { machine, func: values.func, tries_text: c.below(8) == 0, is_allocated: false.into() })
}

fn machine(c: &Choices) -> Machine {
    let allocatable = [0, 16].map(|first| {
        let mut free = RegSet(0xffff << first);
        let count = c.pick(&[4, 4, 5, 6, 8, 11, 15, 16]);
        (0..count).filter_map(|_| c.any(free.iter()).inspect(|&reg| free -= reg)).collect::<RegSet>()
    });
    let classes = c.pick(&[RegSet::EMPTY, allocatable[0], allocatable[0] | allocatable[1]]);
    Machine { names: &NAMES, allocatable, callee_saved: classes & RegSet(c.bits() as u32) }
}

fn class(c: &Choices) -> RegClass {
    if c.one_in(3) { RegClass::Float } else { RegClass::Int }
}

/// The function so far, and the values that its next instruction may use.
struct Values {
    func: Function,
    has_traced: bool,
    available: Vec<VReg>,
    constants: Vec<VReg>,
}

impl Values {
    fn size(c: &Choices, class: RegClass) -> u8 {
        c.pick(if class == RegClass::Int { &[8, 4][..] } else { &[8, 4, 16] })
    }

    fn fresh(&mut self, c: &Choices, class: RegClass) -> VReg {
        let vreg = self.func.vreg(class, Self::size(c, class));
        let data = &mut self.func.vregs[vreg];
        data.traced = self.has_traced && (class, data.bytes) == (RegClass::Int, 8) && !c.one_in(3);
        vreg
    }

    /// A value to use, fit to be an argument of `phi` if that is given.
    fn existing(&mut self, c: &Choices, class: RegClass, phi: Option<VRegData>) -> VReg {
        let vregs = &self.func.vregs;
        let fits = |&vreg: &VReg| {
            let data = vregs[vreg];
            let suits =
                |phi: VRegData| phi.bytes == data.bytes && (phi.traced == data.traced || data.is_constant());
            data.class == class && phi.is_none_or(suits)
        };
        let pool = if c.one_in(8) { &self.constants } else { &self.available };
        c.recent(pool.iter().copied().filter(fits)).filter(|_| !c.one_in(30)).unwrap_or_else(|| {
            let bytes = phi.map_or_else(|| Self::size(c, class), |phi| phi.bytes);
            self.constants.push(self.func.constant(class, bytes, c.below(3) as u64));
            self.constants[self.constants.len() - 1]
        })
    }

    fn pass_arguments(&mut self, c: &Choices, edge: Edge) {
        let phis = self.func.phis(self.func.edges[edge].to).to_vec();
        self.func.edges[edge].args = self.func.phi_args.len() as u32;
        // Passing a loop's phis to each other makes cycles of moves.
        let permute = phis.first().is_some_and(|phi| self.available.contains(phi)) && c.one_in(2);
        for &phi in &phis {
            let data = self.func.vregs[phi];
            let sibling = c.any(phis.iter().copied().filter(|&other| self.func.vregs[other] == data));
            let arg = sibling.filter(|_| permute).unwrap_or_else(|| self.existing(c, data.class, Some(data)));
            self.func.phi_args.push(arg);
        }
    }
}
