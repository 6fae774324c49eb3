//! Lowers a client's own instructions: turns their constraints into operands with roles.

use super::Lower;
use super::operands::{class, is_ordinary};
use crate::Passed;
use crate::custom::{Def, Instruction, Temp, Wish};
use crate::opcodes::Op;
use crate::registers::FLOAT;
use cranelift_entity::EntityRef;
use davit_ir_core::{Effects, Linkage, Node, Opcode, Signature, Type, Value};
use davit_ir_lir::{Operand, PReg, RegClass, RegFlags, RegSet, Role, VReg};
use std::sync::Arc;

/// One use of an instruction. A number is an index into the operands that follow its own number.
pub(crate) struct Custom {
    pub instruction: Arc<Instruction>,
    /// An operand, or else a constant.
    pub inputs: Vec<Result<usize, u128>>,
    pub temps: Vec<usize>,
    pub outputs: Vec<Option<usize>>,
}

/// The n-th tied definition belongs to the n-th tied use, so each pair is added together.
#[derive(Default)]
struct Operands {
    list: Vec<(Role, VReg)>,
    fixed_defs: RegSet,
}

impl Operands {
    fn add(&mut self, role: Role, vreg: VReg) -> usize {
        self.fixed_defs |=
            role.fixed.filter(|_| role.flags.contains(RegFlags::DEF)).into_iter().collect::<RegSet>();
        self.list.push((role, vreg));
        self.list.len() - 1
    }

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
        let mut args = func.operands(node).to_vec();
        let cost = |value: Value| {
            if func.wide_constant(value).is_some() { 2 } else { u8::from(self.info[value.index()].uses > 1) }
        };
        if instruction.commutes && cost(args[0]) > cost(args[1]) {
            args.swap(0, 1);
        }

        let mut operands = Operands::default();
        let mut custom = Custom {
            instruction: instruction.clone(),
            inputs: Vec::new(),
            temps: Vec::new(),
            outputs: Vec::new(),
        };
        // An `i32` is defined apart from its result, whose upper half must be zero.
        let defs = results.iter().zip(&signature.results);
        let defs: Vec<_> =
            defs.map(|(&result, &ty)| if ty == Type::I32 { self.temp(ty) } else { result }).collect();
        for (index, (input, &arg)) in instruction.inputs.iter().zip(&args).enumerate() {
            let reused =
                outputs.iter().position(|&output| output == Def::Reuse(index)).map(|output| defs[output]);
            let timed = |role: Role| if input.is_at_start { role } else { role.late() };
            let constant = func.wide_constant(arg).filter(|_| match input.wish {
                Wish::Storable => func.ty(arg) != Type::V128 && self.imm(arg).is_some(),
                wish => matches!(wish, Wish::Anywhere | Wish::RegisterOrConstant),
            });
            if let Some(bits) = constant.filter(|_| reused.is_none()) {
                custom.inputs.push(Err(bits));
                continue;
            }
            let kept = self.root_of(arg).filter(|_| input.wish == Wish::KeepAlive && reused.is_none());
            // One that may be found on the stack must have all its bytes there.
            let is_whole =
                matches!(input.wish, Wish::Anywhere | Wish::KeepAlive) && func.ty(arg).bytes() == 8;
            let vreg = if is_whole { self.exact(kept.unwrap_or(arg)) } else { self.clean(arg) };
            if func.ty(arg) == Type::Ref && !input.is_at_start && instruction.calls.is_some() {
                operands.add(Role::KEEP.late(), vreg);
            }
            custom.inputs.push(Ok(match (input.wish, reused) {
                (Wish::Fixed(reg), Some(def)) => {
                    operands.add(Role::USE.fixed(reg), vreg);
                    operands.add(Role::DEF.fixed(reg), def)
                }
                (_, Some(def)) => operands.tie(Role::DEF, def, vreg),
                (Wish::Fixed(reg), None) => operands.add(timed(Role::USE.fixed(reg)), vreg),
                (Wish::Anywhere, None) => operands.add(timed(Role::ANY), vreg),
                (Wish::KeepAlive, None) => operands.add(timed(Role::KEEP), vreg),
                (_, None) => operands.add(timed(Role::USE), vreg),
            }));
        }
        for &temp in &instruction.temps {
            let is_float = match temp {
                Temp::Fixed(reg) => FLOAT.contains(reg),
                Temp::CopyOf(input) => class(func.ty(args[input])) == RegClass::Float,
                _ => temp == Temp::Float,
            };
            let vreg = self.temp(if is_float { Type::V128 } else { Type::I64 });
            custom.temps.push(match temp {
                Temp::Fixed(reg) => operands.add(Role::DEF.early().fixed(reg), vreg),
                Temp::CopyOf(input) => operands.tie(Role::DEF.early(), vreg, self.clean(args[input])),
                _ => operands.add(Role::DEF.early(), vreg),
            });
        }
        let mut halves = Vec::new();
        for (&output, &def) in outputs.iter().zip(&defs) {
            custom.outputs.push(match output {
                Def::Free => Some(operands.add(Role::DEF, def)),
                Def::Fixed(reg) => Some(operands.add(Role::DEF.fixed(reg), def)),
                Def::Reuse(input) => custom.inputs[input].ok(),
                Def::Pair(low, high) => {
                    let fixed = |reg: PReg| {
                        operands.add(Role::DEF.fixed(reg), *halves.push_mut(self.temp(Type::I64)))
                    };
                    Some([low, high].map(fixed)[0])
                }
                _ => None,
            });
        }

        // As definitions, they are kept apart from the others.
        for reg in ((instruction.clobbers & clobbers) - operands.fixed_defs).iter() {
            operands.add(
                Role::DEF.fixed(reg),
                self.temp(if FLOAT.contains(reg) { Type::V128 } else { Type::I64 }),
            );
        }

        if instruction.calls.is_some() || !clobbers.is_empty() {
            self.out.clobbered = Some(self.out.clobbered.unwrap_or_default() | clobbers);
        }
        let op = match instruction.calls {
            Some(_) if node.is_safepoint() => Op::CustomSafepoint,
            Some(_) => Op::CustomCall,
            None => Op::Custom,
        };
        let built = self.out.lir.build(op as u16, 1).imm(self.out.customs.len() as i32);
        let built = operands
            .list
            .iter()
            .fold(built, |built, &(role, vreg)| built.operand_as(role, Operand::virt(vreg)));
        self.buffers.snapshot.attach(built.operand(Operand::clobbers(clobbers)), snapshot).finish();
        self.out.customs.push(custom);
        self.complete_outputs(&outputs, (&defs, results), &args, &halves);
    }

    /// The outputs with those of calls fixed, and all that is clobbered, if the constraints can be met.
    fn resolve_constraints(
        &mut self,
        instruction: &Instruction,
        signature: &Signature,
    ) -> Result<(Vec<Def>, RegSet), &'static str> {
        let allocatable = self.out.machine.allocatable[0] | FLOAT;
        let (mut outputs, mut clobbers) = (instruction.outputs.clone(), instruction.clobbers & allocatable);
        if let Some(conv) = instruction.calls {
            let convention = self
                .target
                .convention(conv)
                .ok_or("the target has no calling convention with this number")?;
            if !(self.out.pinned - convention.preserved).is_empty() {
                return Err(
                    "a custom instruction can call only functions that preserve our pinned registers",
                );
            }
            clobbers |= allocatable - convention.preserved;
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

    /// Makes the `results` from what the instruction has left: its `defs`, the `halves` of pairs, and the flags.
    fn complete_outputs(
        &mut self,
        outputs: &[Def],
        (defs, results): (&[VReg], &[VReg]),
        args: &[Value],
        halves: &[VReg],
    ) {
        for (output, &result) in outputs.iter().zip(results) {
            if let Def::Condition(cond) = *output {
                self.op(Op::Set, 4).variant(cond as u8).reg(result).finish();
            }
        }
        let mut halves = halves.as_chunks().0.iter();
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
