//! Estimates how many registers a loop leaves free.

use davit_ir_core::*;
use davit_ir_ssa::Body;

/// The integer and float registers that values may occupy throughout a loop, leaving some for temporaries.
const REGISTERS: [usize; 2] = [10, 12];
/// How many instructions of a loop are looked at. A longer one is taken to need every register.
const REACH: usize = 256;

/// The index of the class of register that holds a `ty`.
pub fn class(ty: Type) -> usize {
    usize::from(ty.is_float_or_vector())
}

/// The free registers of each class in the loop of `header`: those that neither a variable nor a value from
/// outside takes. A call takes them all.
pub fn spare_registers(body: &Body, header: Block, is_outside: impl Fn(Value) -> bool) -> [usize; 2] {
    let (func, flow) = (body.func(), body.flow());
    let mut held = [[Value::MISSING; REGISTERS[1]]; 2];
    let mut spare = REGISTERS;
    let mut hold = |value: Value| {
        let class = class(func.ty(value));
        if spare[class] > 0 && func.ty(value) != Type::Void && !held[class].contains(&value) {
            spare[class] -= 1;
            held[class][spare[class]] = value;
        }
    };
    let insts = flow.order()[flow.loop_ranks(header)].iter().flat_map(|&block| func.insts(block));
    for (count, &inst) in insts.enumerate() {
        let node = &func[inst];
        let saves = CallFlags::PRESERVES | CallFlags::COLD;
        match node.op {
            _ if count == REACH => return [0; 2],
            Opcode::Call | Opcode::CallIndirect | Opcode::CallMethod
                if !node.call_effects().flags.intersects(saves) =>
            {
                return [0; 2];
            }
            Opcode::Phi | Opcode::Snapshot | Opcode::Object => {}
            _ => {
                let is_held = |&value: &Value| func[value].op != Opcode::Const && is_outside(value);
                func.operands(node).iter().copied().filter(is_held).for_each(&mut hold);
            }
        }
    }
    func.phis(header).iter().copied().for_each(hold);
    spare
}
