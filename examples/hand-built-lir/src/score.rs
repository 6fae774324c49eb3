//! Builds a function instruction by instruction, as naively as a simple compiler would.

use davit_codegen_x64::encode::Cond;
use davit_codegen_x64::registers::{RAX, RDI, RSI, xmm};
use davit_codegen_x64::{Op, Target, descriptors};
use davit_ir_lir::*;

/// The symbol of a table of four `i64`s, of which the function uses the last three.
pub const WEIGHTS: u32 = 1;
/// The symbol of a function that is called once for each record.
pub const INSPECT: u32 = 2;

/// The symbol of a byte that is set once an amount has been squared.
pub const HAS_SQUARED: u32 = 3;

/// The alias classes of all that the function reads, and of that byte.
const INPUT: AliasClass = AliasClass(1);
const STATUS: AliasClass = AliasClass(2);

/// A record: `kind` and `amount`, each an `i64`.
pub type Record = [i64; 2];

/// The function that [`build`] makes.
pub fn score(records: &[Record], weights: &[i64; 4]) -> f64 {
    let points = |&[kind, amount]: &Record| match kind {
        0 => amount,
        1 => amount * amount,
        2 => amount * weights[1],
        3 => weights[2] + weights[3],
        _ => 0,
    };
    (records.iter().map(points).sum::<i64>() as f64 * 0.25).abs()
}

/// Appends to one block.
struct Writer<'a, 'f> {
    editor: &'a mut Editor<'f>,
    block: Block,
}

impl Writer<'_, '_> {
    fn op(&mut self, op: Op, size: u8) -> InstBuilder<'_> {
        self.editor.insert(At::End(self.block), op as u16, size)
    }

    fn word(&mut self) -> VReg {
        self.editor.vreg(RegClass::Int, 8)
    }

    fn load(&mut self, base: Operand, offset: i32, flags: AccessFlags) -> VReg {
        let (value, access) = (self.word(), Access { align: 8, class: INPUT, ..Access::new(8).with(flags) });
        self.op(Op::Mov, 8).reg(value).address(Address::at(base, offset)).access(access).finish();
        value
    }

    fn binary(&mut self, op: Op, left: VReg, right: Operand) -> VReg {
        let result = self.word();
        self.op(op, 8).reg(result).reg(left).operand(right).finish();
        result
    }

    fn jump(&mut self, to: Block, args: &[VReg]) {
        self.op(Op::Jump, 0).finish();
        self.editor.add_edge(self.block, to, args);
    }
}

/// `extern "C" fn(records: *const Record, count: usize) -> f64`.
pub fn build(target: &Target) -> Function {
    let mut func = Function::new(descriptors(target.cpu));
    func.name = "score".into();
    func.signature = Signature::new([Type::Ptr, Type::I64], [Type::F64]).with_conv(CallConv::C);
    let machine = target.machine(CallConv::C).expect("every target has the C convention");
    let zero = func.constant(RegClass::Int, 8, 0);
    let [left_name, total_name] = ["left", "total"].map(|name| func.variable(name));
    let kinds = func.jump_table((0..4).map(|kind| (kind, kind as u32 + 1)), u64::MAX);
    let (quarter, magnitude) = (func.float_imm(0.25), func.pooled(i64::MAX as u128));

    let mut editor = Editor::new(&mut func, &machine);
    let [records, count, record, left, total, points] = [(); 6].map(|()| editor.vreg(RegClass::Int, 8));
    let [entry, head, done, body, next] =
        [&[][..], &[record, left, total], &[], &[], &[points]].map(|phis| editor.add_block(phis));
    let mut w = Writer { editor: &mut editor, block: entry };
    let arrival = w.op(Op::Entry, 0).operand_as(Role::DEF.fixed(RDI), Operand::virt(records));
    arrival.operand_as(Role::DEF.fixed(RSI), Operand::virt(count)).finish();
    w.jump(head, &[records, count, zero]);

    w.block = head;
    let test = w.op(Op::CmpImm, 8).reg(left).imm(0);
    test.debug_value(left_name, Operand::virt(left)).debug_value(total_name, Operand::virt(total)).finish();
    w.op(Op::Branch, 0).condition(Cond::E as u8).finish();
    [done, body].into_iter().for_each(|to| w.editor.add_edge(head, to, &[]));

    w.block = body;
    let ignored = w.word();
    let call = w.op(Op::Call, 8).operand(Operand::symbol(INSPECT)).imm(0);
    call.operand_as(Role::DEF.fixed(RAX), Operand::virt(ignored)).finish();
    let kind = w.load(Operand::virt(record), 0, AccessFlags::empty());
    w.op(Op::Switch, 8).reg(kind).operand(kinds).finish();
    w.editor.add_edge(body, next, &[zero]);
    for kind in 0..4 {
        w.block = w.editor.add_block(&[]);
        w.editor.add_edge(body, w.block, &[]);
        let value = case(&mut w, kind, record);
        w.jump(next, &[value]);
    }

    w.block = next;
    let steps = [(record, Operand::imm(16)), (left, Operand::imm(-1)), (total, Operand::virt(points))];
    let args = steps.map(|(value, step)| w.binary(Op::Add, value, step));
    w.jump(head, &args);

    w.block = done;
    let [whole, scaled, result] = [(); 3].map(|()| w.editor.vreg(RegClass::Float, 8));
    w.op(Op::SToF, 8).variant(8).reg(whole).reg(total).finish();
    w.op(Op::FMul, 8).reg(scaled).reg(whole).operand(quarter).finish();
    w.op(Op::FAnd, 8).reg(result).reg(scaled).operand(magnitude).finish();
    w.op(Op::Ret, 0).operand_as(Role::USE.fixed(xmm(0)), Operand::virt(result)).finish();
    editor.finish();
    func
}

/// The points for a `record` of `kind`. Each mention of the amount loads it, and it is loaded if unused too.
fn case(w: &mut Writer, kind: u32, record: VReg) -> VReg {
    let amount = |w: &mut Writer| w.load(Operand::virt(record), 8, AccessFlags::empty());
    let weight =
        |w: &mut Writer, index: i32| w.load(Operand::symbol(WEIGHTS), 8 * index, AccessFlags::INVARIANT);
    let first = amount(w);
    let (op, left, right) = match kind {
        0 => return first,
        // The store is in another class, so the two loads are still one.
        1 => {
            let (flag, access) =
                (Address::at(Operand::symbol(HAS_SQUARED), 0), Access { class: STATUS, ..Access::new(1) });
            w.op(Op::Store, 1).address(flag).imm(1).access(access).finish();
            (Op::Imul, first, amount(w))
        }
        2 => (Op::Imul, first, weight(w, 1)),
        _ => (Op::Add, weight(w, 2), weight(w, 3)),
    };
    w.binary(op, left, Operand::virt(right))
}
