//! Lowers a client's own instructions: turns their constraints into operands with roles.

use super::Lower;
use super::operands::is_ordinary;
use crate::Passed;
use crate::custom::{Def, Instruction, Temp, Wish};
use crate::opcodes::Op;
use crate::registers::FLOAT;
use cranelift_entity::EntityRef;
use davit_ir_core::{Effects, Linkage, Node, Opcode, Signature, Type, Value};
use davit_ir_lir::{Operand, RegClass, RegFlags, RegSet, Role, VReg};
use std::sync::Arc;

/// One use of an instruction. A number is an index into the operands that follow its own number.
pub(crate) struct Custom {
    pub instruction: Arc<Instruction>,
    pub inputs: Vec<Input>,
    pub temps: Vec<usize>,
    pub outputs: Vec<Option<usize>>,
}

#[derive(Clone, Copy)]
pub(crate) enum Input {
    Operand(usize),
    Constant(u128),
}

/// One use of an instruction while its operands are being listed.
struct Placing<'p> {
    instruction: &'p Instruction,
    /// Its outputs, with those of calls fixed.
    outputs: Vec<Def>,
    args: Vec<Value>,
    /// What it defines for each result. An `i32` is apart from the result, whose upper half must be zero.
    defs: Vec<VReg>,
    /// What it defines for the pairs among them.
    halves: Vec<[VReg; 2]>,
    operands: Operands,
}

#[derive(Default)]
struct Operands {
    list: Vec<(Role, VReg)>,
    fixed_defs: RegSet,
}

impl Operands {
    fn add(&mut self, role: Role, vreg: VReg) -> usize {
        if let Some(reg) = role.fixed.filter(|_| role.flags.contains(RegFlags::DEF)) {
            self.fixed_defs |= reg;
        }
        self.list.push((role, vreg));
        self.list.len() - 1
    }

    /// The n-th tied definition belongs to the n-th tied use, so each pair is added together.
    fn tie(&mut self, role: Role, def: VReg, source: VReg) -> usize {
        self.add(Role::USE.tied(), source);
        self.add(role.tied(), def)
    }
}

impl<'a> Lower<'a> {
    /// The instruction that stands for the callee of `node`, if it is a call and there is one.
    #[inline]
    pub fn custom_of(&self, node: &Node) -> Option<&'a Arc<Instruction>> {
        if node.op != Opcode::Call || self.target.instructions.is_empty() {
            return None;
        }
        let decl = &self.func.decls.functions[node.func()];
        self.target.instructions.get(&decl.name).filter(|_| decl.linkage == Linkage::Import)
    }

    /// Whether each use of `call` computes it. Taking no call's result keeps that from recursing.
    fn is_at_uses(&self, call: &Node, instruction: &Instruction) -> bool {
        let func = self.func;
        let is_settled = |&arg: &Value| func[arg].op != Opcode::Call && is_ordinary(func[arg].op);
        instruction.is_at_uses
            && func.result_count(call) == 1
            && func.operands(call).iter().all(|arg| is_settled(arg) || func[*arg].op.has(Effects::FLOATS))
    }

    /// A new register with the result of the call `value`, if that is emitted at its uses.
    #[inline(never)]
    pub fn custom_at_use(&mut self, value: Value) -> Option<VReg> {
        let node = self.func[value];
        let instruction = self.custom_of(&node).filter(|instruction| self.is_at_uses(&node, instruction))?;
        let result = self.temp(node.ty);
        self.place_custom(value, instruction, &[result], None);
        Some(result)
    }

    #[inline(never)]
    pub fn custom(&mut self, inst: Value, instruction: &Arc<Instruction>) {
        let wanted: Vec<_> =
            self.func.results(inst).map(|result| self.info[result.index()].vreg.expand()).collect();
        if instruction.is_pure && wanted.iter().all(Option::is_none) {
            return;
        }
        let types = &self.func.decls.signature_of(self.func[inst].func()).results;
        let results = wanted.iter().zip(types).map(|(vreg, &ty)| vreg.unwrap_or_else(|| self.temp(ty)));
        let results: Vec<_> = results.collect();
        let snapshot = self.during_call();
        self.place_custom(inst, instruction, &results, snapshot);
    }

    fn place_custom(
        &mut self,
        inst: Value,
        instruction: &Arc<Instruction>,
        results: &[VReg],
        snapshot: Option<u32>,
    ) {
        let (func, node) = (self.func, &self.func[inst]);
        let signature = func.decls.signature_of(node.func());
        let (outputs, clobbers) = match self.resolve_constraints(instruction, signature) {
            Ok(resolved) => resolved,
            Err(cause) => return self.error = Some((inst, cause)),
        };
        let defs = results.iter().zip(&signature.results);
        let mut placing = Placing {
            instruction,
            outputs,
            args: self.ordered_arguments(node, instruction),
            defs: defs.map(|(&result, &ty)| if ty == Type::I32 { self.temp(ty) } else { result }).collect(),
            halves: Vec::new(),
            operands: Operands::default(),
        };
        let inputs: Vec<_> =
            (0..placing.args.len()).map(|index| self.place_input(&mut placing, index)).collect();
        let temps = instruction.temps.iter().map(|&temp| self.place_temp(&mut placing, temp)).collect();
        let outputs =
            (0..results.len()).map(|index| self.place_output(&mut placing, index, &inputs)).collect();
        // As definitions, the stated clobbers are kept apart from the temporaries and outputs.
        for reg in ((instruction.clobbers & clobbers) - placing.operands.fixed_defs).iter() {
            placing.operands.add(Role::DEF.fixed(reg), self.whole_register(FLOAT.contains(reg)));
        }

        if instruction.calls.is_some() || !clobbers.is_empty() {
            self.out.clobber(clobbers);
        }
        let op = match instruction.calls {
            Some(_) if node.is_safepoint() => Op::CustomSafepoint,
            Some(_) => Op::CustomCall,
            None => Op::Custom,
        };
        let built = self.out.lir.build(op as u16, 1).imm(self.out.customs.len() as i32);
        let built = placing
            .operands
            .list
            .iter()
            .fold(built, |built, &(role, vreg)| built.operand_as(role, Operand::virt(vreg)));
        self.buffers.snapshot.attach(built.operand(Operand::clobbers(clobbers)), snapshot).finish();
        self.out.customs.push(Custom { instruction: instruction.clone(), inputs, temps, outputs });
        self.complete_outputs(&placing, results);
    }

    /// The arguments of `call`. If the first two commute, a constant goes second, and one that ends here first.
    fn ordered_arguments(&self, call: &Node, instruction: &Instruction) -> Vec<Value> {
        let mut args = self.func.operands(call).to_vec();
        let cost = |value: Value| {
            if self.func.wide_constant(value).is_some() {
                2
            } else {
                u8::from(self.info[value.index()].uses > 1)
            }
        };
        if instruction.commutes && cost(args[0]) > cost(args[1]) {
            args.swap(0, 1);
        }
        args
    }

    fn place_input(&mut self, placing: &mut Placing<'_>, index: usize) -> Input {
        let Placing { instruction, outputs, args, defs, operands, .. } = placing;
        let (input, arg, ty) = (instruction.inputs[index], args[index], self.func.ty(args[index]));
        let reused =
            outputs.iter().position(|&output| output == Def::Reuse(index)).map(|output| defs[output]);
        let takes_constant = match input.wish {
            Wish::Storable => ty != Type::V128 && self.imm(arg).is_some(),
            wish => matches!(wish, Wish::Anywhere | Wish::RegisterOrConstant),
        };
        if let Some(bits) = self.func.wide_constant(arg).filter(|_| takes_constant && reused.is_none()) {
            return Input::Constant(bits);
        }
        let kept = self.root_of(arg).filter(|_| input.wish == Wish::KeepAlive && reused.is_none());
        // One that may be found on the stack must have all its bytes there.
        let is_whole = matches!(input.wish, Wish::Anywhere | Wish::KeepAlive) && ty.bytes() == 8;
        let vreg = if is_whole { self.exact(kept.unwrap_or(arg)) } else { self.clean(arg) };
        if ty == Type::Ref && !input.is_at_start && instruction.calls.is_some() {
            operands.add(Role::KEEP.late(), vreg);
        }
        let timed = |role: Role| if input.is_at_start { role } else { role.late() };
        Input::Operand(match (input.wish, reused) {
            (Wish::Fixed(reg), Some(def)) => {
                operands.add(Role::USE.fixed(reg), vreg);
                operands.add(Role::DEF.fixed(reg), def)
            }
            (_, Some(def)) => operands.tie(Role::DEF, def, vreg),
            (Wish::Fixed(reg), None) => operands.add(timed(Role::USE.fixed(reg)), vreg),
            (Wish::Anywhere, None) => operands.add(timed(Role::ANY), vreg),
            (Wish::KeepAlive, None) => operands.add(timed(Role::KEEP), vreg),
            (_, None) => operands.add(timed(Role::USE), vreg),
        })
    }

    fn place_temp(&mut self, Placing { args, operands, .. }: &mut Placing<'_>, temp: Temp) -> usize {
        let early = Role::DEF.early();
        match temp {
            Temp::Fixed(reg) => operands.add(early.fixed(reg), self.whole_register(FLOAT.contains(reg))),
            Temp::CopyOf(input) => {
                let vreg = self.whole_register(self.func.ty(args[input]).is_float_or_vector());
                operands.tie(early, vreg, self.clean(args[input]))
            }
            Temp::General | Temp::Float => operands.add(early, self.whole_register(temp == Temp::Float)),
        }
    }

    /// Gives the operand that has the output's register, if there is one.
    fn place_output(&mut self, placing: &mut Placing<'_>, index: usize, inputs: &[Input]) -> Option<usize> {
        let Placing { outputs, defs, halves, operands, .. } = placing;
        match outputs[index] {
            Def::Free => Some(operands.add(Role::DEF, defs[index])),
            Def::Fixed(reg) => Some(operands.add(Role::DEF.fixed(reg), defs[index])),
            Def::Reuse(input) if let Input::Operand(operand) = inputs[input] => Some(operand),
            Def::Pair(low, high) => {
                let pair = *halves.push_mut([self.temp(Type::I64), self.temp(Type::I64)]);
                let operand = operands.add(Role::DEF.fixed(low), pair[0]);
                operands.add(Role::DEF.fixed(high), pair[1]);
                Some(operand)
            }
            _ => None,
        }
    }

    fn whole_register(&mut self, is_float: bool) -> VReg {
        self.temp(if is_float { Type::V128 } else { Type::I64 })
    }

    /// The outputs with those of calls fixed, and all that is clobbered, if the constraints can be met.
    fn resolve_constraints(
        &mut self,
        instruction: &Instruction,
        signature: &Signature,
    ) -> Result<(Vec<Def>, RegSet), &'static str> {
        let allocatable = self.allocatable();
        let (mut outputs, mut clobbers) = (instruction.outputs.clone(), instruction.clobbers & allocatable);
        if let Some(conv) = instruction.calls {
            let convention = self
                .target
                .convention(conv)
                .ok_or("the target has no calling convention with this number")?;
            let reliable = convention.reliable(true);
            if !(self.out.pinned - reliable).is_empty() {
                return Err(
                    "a custom instruction can call only functions that preserve our pinned registers",
                );
            }
            clobbers |= allocatable - reliable;
            let mut returned: Vec<_> = outputs
                .iter_mut()
                .zip(&signature.results)
                .filter(|pair| *pair.0 == Def::CallResult)
                .collect();
            let places = convention.places(&Signature::new([], returned.iter().map(|pair| *pair.1)));
            for ((output, _), place) in returned.iter_mut().zip(places.results) {
                if let Passed::Reg(reg) = place {
                    **output = Def::Fixed(reg);
                }
            }
            self.probe(convention.headroom);
        }
        instruction.check(signature, &outputs, allocatable, clobbers).map(|()| (outputs, clobbers))
    }

    /// Makes the `results` from what the instruction has left in registers and in the flags.
    fn complete_outputs(
        &mut self,
        Placing { outputs, args, defs, halves, .. }: &Placing<'_>,
        results: &[VReg],
    ) {
        for (output, &result) in outputs.iter().zip(results) {
            if let Def::Condition(cond) = *output {
                self.op(Op::Set, 4).variant(cond as u8).reg(result).finish();
            }
        }
        let mut halves = halves.iter();
        for ((&output, &def), &result) in outputs.iter().zip(defs).zip(results) {
            let data = self.out.lir.vregs[result];
            match output {
                Def::Condition(_) => {}
                Def::Rename(input) => {
                    let (op, source) = (
                        if data.class == RegClass::Int { Op::Mov } else { Op::FLoad },
                        self.clean(args[input]),
                    );
                    self.op(op, data.bytes).reg(result).reg(source).finish();
                }
                Def::Pair(..) if let Some(&[low, high]) = halves.next() => {
                    if data.class == RegClass::Float {
                        let low = self.unary(Op::ToXmm, 8, Type::V128, low);
                        self.op(Op::Pinsr, 8).reg(result).reg(low).reg(high).imm(1).finish();
                    } else {
                        let low = self.unary(Op::Movzx, 4, Type::I64, low);
                        let high = self.binary(Op::Shl, Type::I64, high, Operand::imm(32));
                        self.binary_into(Op::Or, 8, result, low, high);
                    }
                }
                _ if def != result => drop(self.op(Op::Movzx, 4).reg(result).reg(def).finish()),
                _ => {}
            }
        }
    }
}
