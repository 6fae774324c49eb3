//! Runs an allocated function with six registers and nothing else: it never looks at a virtual register's
//! value, only at its place. What the machine may destroy, it does.

use crate::machine::{BUILT_IN, POINTERS};
use davit_ir_lir::*;
use std::collections::HashMap;

const GARBAGE: u64 = 0xdead_dead_dead_dead;

/// A function laid out with one instruction or move at each address.
pub struct Program<'a> {
    func: &'a Function,
    allocation: &'a Allocation,
    code: Vec<(u32, Point)>,
    starts: HashMap<Block, usize>,
    variables: Vec<VariableRange>,
}

/// What a run gives.
pub struct Outcome {
    pub result: u64,
    /// At each `yield`: each variable that a debugger can find, with its value.
    pub views: Vec<Vec<(String, u64)>>,
}

#[derive(Default)]
struct State {
    registers: [u64; 6],
    spills: HashMap<u32, u64>,
    memory: HashMap<u64, u64>,
    latch: Option<u64>,
}

impl<'a> Program<'a> {
    pub fn new(func: &'a Function, allocation: &'a Allocation) -> Result<Self, TooManyVariables> {
        let (mut code, mut starts, mut moves) =
            (Vec::new(), HashMap::new(), allocation.moves.iter().peekable());
        for block in func.blocks.keys() {
            starts.insert(block, code.len());
            code.push(Point::Block(block));
            for inst in func.insts_of(block) {
                code.extend(
                    std::iter::from_fn(|| moves.next_if(|entry| entry.0 == inst))
                        .map(|entry| Point::Move(entry.1)),
                );
                code.push(Point::Inst(inst));
            }
        }
        let code: Vec<_> = (0..).zip(code.into_iter().chain([Point::Other])).collect();
        Ok(Self { variables: locate_variables(func, allocation, &code)?, func, allocation, code, starts })
    }

    pub fn run(&self, args: [u64; 2]) -> Outcome {
        let mut state =
            State { registers: [args[0], args[1], GARBAGE, GARBAGE, GARBAGE, GARBAGE], ..State::default() };
        let (mut address, mut block, mut views) = (0, Block::from_u32(0), Vec::new());
        loop {
            match self.code[address].1 {
                Point::Move(copy) => self.copy(&mut state, copy),
                Point::Inst(inst) => match self.func.descriptor(inst).name {
                    "return" => return Outcome { result: state.registers[0], views },
                    "jump" | "branch" => {
                        let edge =
                            self.func.succs(block).nth(self.choose(&state, inst)).expect("it has the edge");
                        self.allocation.on_edge(edge).iter().for_each(|&copy| self.copy(&mut state, copy));
                        block = self.func.edges[edge].to;
                        address = self.starts[&block];
                    }
                    name => {
                        views.extend((name == "yield").then(|| self.view(&state, address as u32)));
                        self.execute(&mut state, inst);
                    }
                },
                _ => {}
            }
            address += 1;
        }
    }

    fn execute(&self, state: &mut State, inst: Inst) {
        let (operands, latch) = (self.func.operands(inst), state.latch.take());
        let (row, def) = (self.func.descriptor(inst), || operands[0].reg().index());
        let dividend = state.registers[0];
        if row.inputs_live_across() {
            state.registers[def()] = GARBAGE;
        }
        // A tied operand has no field of its own: it is whatever the result's register holds.
        let read = |index: usize| match operands[index].has(RegFlags::TIED) {
            true => state.registers[def()],
            false => self.read(state, operands[index]),
        };
        let result = match row.name {
            "args" => return,
            "add" => read(1).wrapping_add(read(2)),
            "sub" => read(1).wrapping_sub(read(2)),
            "mul" => {
                let product = u128::from(read(1)) * u128::from(read(2));
                state.latch = Some((product >> 64) as u64);
                product as u64
            }
            "high" => latch.expect("nothing stands between `mul` and `high`"),
            "divide" => {
                state.registers[1] = dividend % self.read(state, operands[3]);
                dividend / self.read(state, operands[3])
            }
            "permute" => {
                let bytes = read(1).to_le_bytes();
                u64::from_le_bytes(std::array::from_fn(|at| {
                    bytes[operands[2].payload as usize >> (4 * at) & 7]
                }))
            }
            "insert" => read(1) & !0xff | read(2) & 0xff,
            "frame" => 4096 * (1 + u64::from(operands[1].payload)),
            "copy" => read(1),
            "load" => state.memory[&address(state, &operands[1..]).0],
            "store" => {
                let (address, rest) = address(state, operands);
                state.memory.insert(address, self.read(state, rest[0]));
                return;
            }
            "yield" => {
                let lost = RegSet(0b11_1111) - RegSet(operands[0].payload);
                return lost.iter().for_each(|reg| state.registers[reg.index()] = GARBAGE);
            }
            name => unreachable!("`{name}` ends a block"),
        };
        state.registers[def()] = result;
    }

    /// The position of the edge that a terminator takes.
    fn choose(&self, state: &State, inst: Inst) -> usize {
        let Some(condition) = self.func.condition(inst) else { return 0 };
        assert!(condition < BUILT_IN, "the machine has no such condition");
        let [left, right] = [1, 2].map(|index| self.read(state, self.func.operands(inst)[index]));
        usize::from(![left == right, left != right, left < right, left >= right][usize::from(condition)])
    }

    fn read(&self, state: &State, operand: Operand) -> u64 {
        let value = match (operand.vreg(), operand.place()) {
            (Some(_), Place::Reg(reg)) => state.registers[reg.index()],
            (Some(vreg), Place::Spilled) => state.spills[&self.allocation.slot(vreg)],
            (Some(vreg), _) => self.fetch(state, Location::Constant(vreg)),
            (None, _) if operand.kind == OperandKind::Wide => self.func.wide[operand.payload as usize],
            (None, _) => operand.payload as i32 as u64,
        };
        value & u64::MAX >> (64 - 8 * operand.width().unwrap_or(8))
    }

    fn fetch(&self, state: &State, location: Location) -> u64 {
        match location {
            Location::Reg(reg) => state.registers[reg.index()],
            Location::Slot(offset) => state.spills[&offset],
            Location::Constant(vreg) => self.func.constant_of(vreg).expect("it is a constant"),
        }
    }

    fn copy(&self, state: &mut State, Move { from, to, swap, .. }: Move) {
        state.latch = None;
        match (from, to) {
            (Location::Reg(a), Location::Reg(b)) if swap => state.registers.swap(a.index(), b.index()),
            (_, Location::Reg(reg)) => state.registers[reg.index()] = self.fetch(state, from),
            (_, Location::Slot(offset)) => _ = state.spills.insert(offset, self.fetch(state, from)),
            (_, Location::Constant(_)) => unreachable!("a constant is never a destination"),
        }
    }

    fn view(&self, state: &State, address: u32) -> Vec<(String, u64)> {
        let value = |home| match home {
            Home::Reg(reg) => self.fetch(state, Location::Reg(reg)),
            Home::Slot(offset) => self.fetch(state, Location::Slot(offset)),
            Home::Constant(bits) => bits as u64,
        };
        let here = self.variables.iter().filter(|entry| entry.range.contains(&address));
        here.map(|entry| (self.func.variables[entry.variable as usize].clone(), value(entry.home))).collect()
    }
}

/// The address with which `operands` starts, and the operands after it.
fn address<'o>(state: &State, operands: &'o [Operand]) -> (u64, &'o [Operand]) {
    let (Address { base, displacement, .. }, rest) = Address::decode(operands);
    assert!(POINTERS.contains(base.reg()), "the register cannot hold an address");
    (state.registers[base.reg().index()].wrapping_add_signed(displacement.into()), rest)
}
