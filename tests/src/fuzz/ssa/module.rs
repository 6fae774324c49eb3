//! Generates a module: its conventions, imports and functions, and the calls that try them.

use super::vectors::vector_bits;
use super::writer::{Callee, Environment, constant_bits};
use super::{Program, arena, control, custom, native};
use crate::fuzz::{Choices, conventions};
use davit_ir_core::{CallConv, Declarations, Signature, Type, text};
use davit_jit_runtime::Convention;
use std::sync::Arc;

pub(super) fn generate(c: &Choices) -> Program {
    let [conventions, hosts, functions, customs] = c.split();
    let (base, contents, frame_pointers) = (c.pick(&arena::BASES), c.bits(), c.one_in(6));
    let mut conventions: Vec<_> =
        conventions.parts(2).iter().map(|c| conventions::generate(c, frame_pointers)).collect();
    conventions.dedup();

    let mut decls = Declarations::default();
    let mut bytes = vec![0; arena::REGION as usize];
    fastrand::Rng::with_seed(!contents).fill(&mut bytes);
    let data = decls.constant("table", bytes);
    let mut imports = Vec::new();
    for native in native::all().into_iter().filter(|_| c.one_in(2)) {
        imports.push(Callee { id: decls.import(native.name, native.signature), pointers: false, cost: 9 });
    }
    let mut last = Signature::default();
    let mut signature = |c: &Choices| {
        last = signature(c, &conventions, &last);
        last.clone()
    };
    for (index, c) in hosts.parts(2).iter().enumerate() {
        let id = decls.import(format!("host{index}"), signature(c));
        imports.push(Callee { id, pointers: true, cost: 9 });
    }
    let has_room = conventions.iter().all(|convention| convention.pinned.len() <= custom::MOST_PINNED);
    let customs = customs.parts(if has_room { c.pick(&[0, 0, 4]) } else { 0 });
    let customs =
        Vec::from_iter((0..).zip(&customs).map(|(index, c)| custom::generate(c, format!("custom{index}"))));
    for custom in &customs {
        imports.push(Callee { id: decls.import(&custom.name, custom.signature()), pointers: false, cost: 9 });
    }
    let functions = functions.parts(c.pick(&[2, 4, 6]));
    let declare = |(index, c)| decls.function(format!("f{index}"), signature(c));
    let ids: Vec<_> = functions.iter().enumerate().map(declare).collect();

    let decls = Arc::new(decls);
    let mut environment = Environment {
        decls: decls.clone(),
        memory: Some((data, base)),
        callees: imports,
        conventions: [&[Convention::fast(), Convention::system_v()], &conventions[..]].concat(),
        risky: c.one_in(4),
    };
    let plain = text::Module { decls, functions: Vec::new() };
    let mut program = Program {
        plain,
        variables: Vec::new(),
        conventions,
        customs,
        frame_pointers,
        base,
        contents,
        calls: Vec::new(),
    };
    for (c, id) in functions.iter().zip(ids) {
        let [body, calls] = c.split();
        let written = control::function(&body, &environment, id);
        for c in calls.parts(4) {
            let data = written.func.signature().params[2..].iter().flat_map(|&ty| match ty {
                Type::V128 => {
                    let bits = vector_bits(&c, Type::Void);
                    vec![bits as u64, (bits >> 64) as u64]
                }
                _ => vec![constant_bits(&c, ty)],
            });
            program.calls.push((id, [base, base].into_iter().chain(data).collect()));
        }
        environment.callees.push(Callee { id, pointers: true, cost: written.cost });
        program.plain.functions.push(written.func);
        program.variables.push(written.variables);
    }
    program
}

/// It often has the convention and results of the `last` one, which a tail call needs.
fn signature(c: &Choices, conventions: &[Convention], last: &Signature) -> Signature {
    let is_alike = c.one_in(3);
    let conv = if is_alike { last.conv.0.into() } else { c.below(2 + conventions.len()) };
    let pinned = conv.checked_sub(2).map_or(0, |index| conventions[index].pinned.len());
    let types = |counts: &[usize]| {
        let all = &Type::ALL;
        let from =
            c.pick(&[&all[..], &all[..4], &all[2..6], &all[4..6], &[Type::V128, Type::F32, Type::I64]]);
        (0..c.pick(counts)).map(|_| c.pick(from)).collect::<Vec<_>>()
    };
    let params = [Type::Ptr; 2].into_iter().chain((2..pinned).map(|_| Type::I64));
    let results = if is_alike { last.results.to_vec() } else { types(&[0, 1, 1, 1, 2, 2, 3, 12]) };
    Signature::new(params.chain(types(&[0, 1, 2, 3, 4, 6, 11, 22])), results).with_conv(CallConv(conv as u8))
}
