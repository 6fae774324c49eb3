//! Generates a program's conventions, imports and signatures, and then its functions.

use super::hosts::{DATA_CLASSES, Host};
use super::world::GLOBALS;
use super::writer::{Callee, Environment, Kind};
use super::{Form, Program, control};
use crate::fuzz::{Choices, conventions};
use davit_ir_core::Type::*;
use davit_ir_core::*;
use davit_jit_runtime::registers::{R14, R15};
use davit_jit_runtime::{Builder, Convention};
use std::sync::Arc;

/// The fast convention with the control block and an object pinned.
const PINNED: CallConv = CallConv(2);

pub fn generate(c: &Choices, form: Form) -> Result<Program, IrError> {
    let [custom, touches, functions] = c.split();
    let (seed, frame_pointers, is_generator) = (c.bits(), c.one_in(6), c.one_in(4));
    let mut conventions = vec![Convention::fast().with_pinned(&[R15, R14])];
    for convention in custom.parts(2).iter().map(|c| conventions::generate(c, frame_pointers)) {
        if !conventions.contains(&convention) {
            conventions.push(convention);
        }
    }
    let mut declarer =
        Declarer { decls: Declarations::default(), hosts: Vec::new(), conventions: &conventions };
    for index in 0..GLOBALS {
        declarer.decls.reference(format!("global{index}"), RootCell::default());
    }
    declarer.services(c);
    let (may_fail, may_invalidate) = (c.one_in(3), c.one_in(5));
    let touches = touches.parts(6);
    let mut callees: Vec<_> = touches.iter().map(|c| declarer.touch(c, may_fail, may_invalidate)).collect();

    let mut functions = functions.parts(c.pick(&[1, 2, 4]));
    if functions.is_empty() {
        functions.push(Choices::new(crate::fuzz::Input::Record(vec![Default::default()])));
    }
    let last = functions.len() - 1;
    let declare = |(index, c)| declarer.function(c, index, is_generator && index == last, form);
    let locals: Vec<_> = functions.iter().enumerate().map(declare).collect();

    let Declarer { decls, hosts, .. } = declarer;
    let (decls, mut builder, mut built) = (Arc::new(decls), Builder::default(), Vec::new());
    let mut positions = 0;
    for (index, (c, local)) in functions.iter().zip(locals).enumerate() {
        let is_generator = is_generator && index == last;
        let environment = Environment { decls: &decls, hosts: &hosts, callees: &callees, form, is_generator };
        builder.begin(&decls, local.id);
        control::function(c, &mut builder, environment, &local, &mut positions);
        built.push(builder.finish()?.func().clone());
        callees.push(local);
    }
    let (main, module) = (built[last].id, text::Module { decls, functions: built });
    Ok(Program {
        module,
        hosts,
        conventions,
        frame_pointers,
        batches_releases: c.one_in(2),
        main,
        is_generator,
        seed,
    })
}

struct Declarer<'a> {
    decls: Declarations,
    hosts: Vec<(FuncId, Host)>,
    conventions: &'a [Convention],
}

impl Declarer<'_> {
    fn host(&mut self, name: &str, host: Host, signature: Signature) -> FuncId {
        let id = self.decls.import(name, signature);
        self.hosts.push((id, host));
        id
    }

    /// The imports that every program has.
    fn services(&mut self, c: &Choices) {
        let services: [(_, _, &[Type], &[Type]); _] = [
            ("allocate", Host::Allocate, &[Ref], &[Ref]),
            ("is_alive", Host::IsAlive, &[I64], &[]),
            ("barrier", Host::Barrier, &[Ref, Ref, Ptr], &[]),
            ("destroy", Host::Destroy { collects: true }, &[Ref], &[]),
            ("destroy_in_place", Host::Destroy { collects: false }, &[Ref], &[]),
            ("release_all", Host::ReleaseAll, &[Ptr, I64], &[]),
            ("apply", Host::Apply, &[Ptr, I64], &[Ref]),
            ("send", Host::Send, &[Ref, Ref, I32], &[Ref, I32]),
            ("probe", Host::Probe, &[I64, I64], &[I32]),
        ];
        for (name, host, params, results) in services {
            let signature = Signature::new(params.iter().copied(), results.iter().copied());
            self.host(name, host, signature.with_conv(c.pick(&[CallConv::FAST, CallConv::C])));
        }
    }

    fn touch(&mut self, c: &Choices, may_fail: bool, may_invalidate: bool) -> Callee {
        let none = CallFlags::empty();
        let flags = c.pick(&[none, none, CallFlags::NO_COLLECT])
            | c.pick(&[none, none, CallFlags::NO_READS, CallFlags::READS_CLASS])
            | c.pick(&[none, none, CallFlags::NO_WRITES, CallFlags::WRITES_CLASS]);
        let effects = CallEffects { flags, class: c.pick(&DATA_CLASSES) };
        let (host, is_small) =
            (Host::Touch { effects, may_fail, may_invalidate: may_invalidate && flags == none }, c.one_in(2));
        let (mut callee, conv) = self.callee(c, is_small);
        if !host.collects() {
            callee.params.push(Kind::Interior);
        }
        let id = self.host(&format!("touch{}", self.hosts.len()), host, signature(&callee, conv));
        Callee { id, through: id, effects, ..callee }
    }

    fn function(&mut self, c: &Choices, index: usize, is_generator: bool, form: Form) -> Callee {
        let (mut callee, mut conv) = self.callee(c, false);
        if is_generator {
            (callee.results, conv) = (vec![Kind::Any], c.pick(&[CallConv::FAST, CallConv::C]));
        }
        let id = self.decls.function(format!("f{index}"), signature(&callee, conv));
        let through = self.host(&format!("through{index}"), Host::Through(id), signature(&callee, conv));
        Callee { id, through: if form == Form::Subject { through } else { id }, ..callee }
    }

    /// Parameters, results and a convention. If `is_small`, it can be called out of line.
    fn callee(&self, c: &Choices, is_small: bool) -> (Callee, CallConv) {
        let conv = match is_small {
            true => c.pick(&[CallConv::FAST, CallConv::C, PINNED]),
            false => CallConv(c.below(2 + self.conventions.len()) as u8),
        };
        let pinned =
            usize::from(conv.0).checked_sub(2).map_or(0, |index| self.conventions[index].pinned.len());
        let kinds = |counts: &[usize]| (0..c.pick(counts)).map(|_| c.pick(&Kind::PASSED)).collect::<Vec<_>>();
        let mut params: Vec<_> = (3..pinned).map(|_| Kind::Plain(I64)).collect();
        params.extend(kinds(if is_small { &[0, 1, 2] } else { &[0, 1, 2, 4, 9, 16] }));
        let results = kinds(if is_small { &[0] } else { &[0, 1, 1, 1, 2, 3, 9] });
        let id = FuncId::new(0);
        (Callee { id, through: id, params, results, effects: CallEffects::default(), is_small }, conv)
    }
}

fn signature(callee: &Callee, conv: CallConv) -> Signature {
    let params = [Ptr, Ref, I64].into_iter().chain(callee.params.iter().map(|kind| kind.ty()));
    Signature::new(params, callee.results.iter().map(|kind| kind.ty())).with_conv(conv)
}
