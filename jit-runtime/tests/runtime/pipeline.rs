//! A client's passes, the verifier, the observer and the timings.

use crate::*;
use Type::*;
use ir::Node;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

/// Does something to every addition.
struct EachAdd(fn(&mut Body, Value));

impl Pass for EachAdd {
    fn name(&self) -> &'static str {
        "each-add"
    }

    fn run(&mut self, body: &mut Body, _: &dyn Source) {
        let func = body.func();
        let adds: Vec<_> = func.order.iter().copied().filter(|&inst| func[inst].op == Opcode::Add).collect();
        adds.into_iter().for_each(|add| self.0(body, add));
    }
}

fn subtract(body: &mut Body, add: Value) {
    let new = body.insert_before(add, Node { op: Opcode::Sub, ..body.func()[add] });
    body.replace(add, new);
}

/// Does something to every multiplication of the machine IR.
struct EachMul(fn(&mut lir::Editor<'_>, lir::Inst));

impl lir::Pass for EachMul {
    fn name(&self) -> &'static str {
        "each-mul"
    }

    fn run(&mut self, editor: &mut lir::Editor<'_>) {
        let func = editor.func();
        let found: Vec<_> = func.insts.keys().filter(|&inst| func.descriptor(inst).name == "imul").collect();
        found.into_iter().for_each(|mul| self.0(editor, mul));
    }
}

fn square(editor: &mut lir::Editor<'_>, mul: lir::Inst) {
    let first = editor.func().operands(mul)[1];
    editor.set_operand(mul, 2, lir::Operand::virt(first.vreg().unwrap()));
}

fn with_lir_pass(edit: fn(&mut lir::Editor<'_>, lir::Inst)) -> Options {
    let mut options = with_pass(OptLevel::Full, subtract);
    options.pipeline.insert_after("lower", OptLevel::ALL, move || EachMul(edit)).unwrap();
    options
}

fn product() -> Builder {
    build("product", Signature::new([I64, I64], [I64]), |b, params| vec![b.mul(params[0], params[1])])
}

fn with_pass(opt_level: OptLevel, edit: fn(&mut Body, Value)) -> Options {
    let mut options = Options { opt_level, pipeline: Pipeline::empty(), ..options() };
    options.pipeline.push(&[OptLevel::Full], move || EachAdd(edit));
    options
}

fn sum() -> Builder {
    build("sum", Signature::new([I64, I64], [I64]), |b, params| vec![b.add(params[0], params[1])])
}

#[test]
fn a_pass_runs_at_its_levels_and_only_in_its_engine() {
    let engines = OptLevel::ALL.iter().map(|&level| Jit::with_options(with_pass(level, subtract)).unwrap());
    let engines: Vec<_> = engines.collect();
    let run = |jit: &Jit| call(&jit.compile(&mut sum()).unwrap(), &[4, 4]).unwrap()[0];
    assert_eq!(engines.iter().cycle().take(4).map(run).collect::<Vec<_>>(), [8, 0, 8, 0]);
}

#[test]
fn a_pass_joins_at_a_named_place() {
    let base = Pipeline::named(["simplify", "hoist", "simplify"]).unwrap();
    let names = |pipeline: &Pipeline| pipeline.names(OptLevel::O0).collect::<Vec<_>>().join(" ");
    let joined = |is_before, place| {
        let (mut pipeline, make) = (base.clone(), || EachAdd(subtract));
        let outcome = match is_before {
            true => pipeline.insert_before(place, OptLevel::ALL, make),
            false => pipeline.insert_after(place, OptLevel::ALL, make),
        };
        assert_eq!(pipeline.has_client_passes(), outcome.is_ok());
        outcome.map_or_else(|error| error.to_string(), |()| names(&pipeline))
    };
    for (is_before, place, expected) in [
        (false, "build", "each-add simplify hoist simplify"),
        (true, "simplify", "each-add simplify hoist simplify"),
        (true, "hoist", "simplify each-add hoist simplify"),
        (false, "simplify", "simplify hoist simplify each-add"),
        (true, "lower", "simplify hoist simplify each-add"),
        (true, "build", "the pass `each-add` must run after `build` and before `lower`"),
        (false, "lower", "the pass `each-add` must run after `build` and before `lower`"),
        (true, "absent", "there is no pass `absent`, only allocate, build, hoist, lower, simplify"),
    ] {
        assert_eq!(joined(is_before, place), expected, "{place}");
    }
    let error = Pipeline::named(["lower"]).err().unwrap().to_string();
    assert!(error.starts_with("there is no pass `lower`, only hoist, if-convert, "), "{error}");
}

#[test]
fn a_pass_over_machine_ir_joins_after_lowering() {
    let jit = Jit::with_options(with_lir_pass(square)).unwrap();
    assert!([9, 25].contains(&call(&jit.compile(&mut product()).unwrap(), &[3, 5]).unwrap()[0]));

    let mut pipeline = Pipeline::named(["hoist", "machine-dce"]).unwrap();
    pipeline.insert_before("machine-dce", OptLevel::ALL, || EachMul(square)).unwrap();
    pipeline.push(OptLevel::ALL, || passes::CommonSubexpressions);
    pipeline.push(OptLevel::ALL, || EachAdd(subtract));
    let [ssa, lir] = pipeline.names_by_kind(OptLevel::O0);
    assert_eq!(
        (&ssa[..], &lir[..]),
        (&["hoist", "each-add"][..], &["each-mul", "machine-dce", "machine-cse"][..])
    );
    for refused in [
        pipeline.insert_before("lower", &[], || EachMul(square)),
        pipeline.insert_after("allocate", &[], || EachMul(square)),
    ] {
        let expected = "the pass `each-mul` must run after `lower` and before `allocate`";
        assert_eq!(refused.unwrap_err().to_string(), expected);
    }
    assert!(matches!(
        Pipeline::named(["machine-dce", "hoist"]),
        Err(Error::MisplacedPass { pass: "hoist", .. })
    ));
}

#[test]
fn the_verifier_names_a_pass_that_broke_the_machine_ir() {
    let jit = Jit::with_options(with_lir_pass(|editor, mul| editor.remove(mul))).unwrap();
    let Err(Error::Pass(broken)) = jit.compile(&mut product()) else { panic!("a pass is at fault") };
    assert!(broken.to_string().starts_with("after the pass `each-mul`, in function `product`"), "{broken}");
    assert!(broken.error.place.contains("`ret ") && broken.before.contains("imul"), "{broken}");
    assert!(broken.after.contains("ret ") && !broken.after.contains("imul"), "{broken}");
    assert_eq!(call(&jit.compile(&mut sum()).unwrap(), &[5, 3]).unwrap(), [2]);
}

#[test]
fn a_symbol_that_a_pass_makes_up_is_an_error() {
    let jit = Jit::with_options(with_lir_pass(|editor, mul| {
        let product = editor.func().operands(mul)[0].vreg().unwrap();
        let symbol = editor.insert(lir::At::Before(mul), codegen::Op::Symbol as u16, 8);
        symbol.reg(product).operand(lir::Operand::symbol(7)).finish();
        editor.remove(mul);
    }));
    let error = jit.unwrap().compile(&mut product()).unwrap_err().to_string();
    assert!(error.contains("`product`") && error.contains("nothing is declared as symbol 7"), "{error}");
}

#[test]
fn the_verifier_names_the_pass_that_broke_a_rule_and_shows_what_it_did() {
    let mistype = |body: &mut Body, add| {
        // The gap that this leaves in the ids must show in the listing, as it does in the error.
        body.constant(I64, 5);
        let new = body.insert_before(add, Node { op: Opcode::FAdd, ..body.func()[add] });
        body.replace(add, new);
    };
    let error =
        Jit::with_options(with_pass(OptLevel::Full, mistype)).unwrap().compile(&mut sum()).unwrap_err();
    let (text, Error::Pass(broken)) = (error.to_string(), error) else { panic!("a pass is at fault") };
    assert!(text.starts_with("after the pass `each-add`, in function `sum`"), "{text}");
    assert!(text.contains(&broken.before) && text.ends_with(&broken.after), "{text}");
    assert!(broken.before.contains("v2 = add v0, v1"), "{text}");
    assert!(broken.after.contains(&format!("{} = fadd", broken.error.value.unwrap())), "{text}");
}

#[test]
fn bad_ir_and_a_panicking_pass_leave_the_engine_usable() {
    let jit = Jit::with_options(with_pass(OptLevel::Full, |_, _| panic!("no additions"))).unwrap();
    assert!(catch_unwind(AssertUnwindSafe(|| jit.compile(&mut sum()))).is_err());
    assert!(matches!(jit.compile(&mut Builder::new("unfinished", Signature::default())), Err(Error::Ir(_))));
    let mut b = build("identity", Signature::new([I64], [I64]), |_, params| params.to_vec());
    assert_eq!(call(&jit.compile(&mut b).unwrap(), &[1]).unwrap(), [1]);
}

#[test]
fn the_observer_sees_every_stage_in_order() {
    let log = Arc::new(Mutex::new(Vec::new()));
    let seen = log.clone();
    let observer: Observer = Arc::new(move |body, stage| {
        let (stage, has_content) = match stage {
            Stage::Built => ("built", true),
            Stage::Pass(name) => (name, true),
            Stage::Lowered(lir) => ("lowered", !lir.listing().to_string().is_empty()),
            Stage::Loaded(_) => ("loaded", false),
            Stage::LirPass(name, lir) => (name, lir.listing().to_string().contains("imul")),
            Stage::Allocated(lir) => ("allocated", !lir.listing().to_string().is_empty()),
            Stage::Emitted { code, annotations } => ("emitted", code.text_len > 0 && !annotations.is_empty()),
        };
        assert!(has_content, "{stage}");
        seen.lock().unwrap().push((body.func().id.index(), stage));
    });
    let options = Options { observer: Some(observer), threads: Threads::Count(2), ..with_lir_pass(square) };
    let mut decls = Declarations::default();
    (0..9).for_each(|_| _ = decls.function("square", Signature::new([I64], [I64])));
    let source = source(decls, |_, b| {
        let square = b.mul(b.param(0), b.param(0));
        b.ret(&[square]);
        Ok(())
    });
    Jit::with_options(options).unwrap().compile_module(&source).unwrap();
    let stages = ["built", "each-add", "lowered", "each-mul", "allocated", "emitted"];
    assert_eq!(*log.lock().unwrap(), Vec::from_iter((0..9).flat_map(|id| stages.map(|stage| (id, stage)))));
}

#[test]
fn stages_are_timed_on_request() {
    let stages = |time_stages| {
        let jit = Jit::with_options(Options { time_stages, ..with_lir_pass(square) }).unwrap();
        jit.compile(&mut sum()).unwrap();
        jit.stage_times().into_iter().map(|(name, _)| name).collect::<Vec<_>>()
    };
    assert_eq!(stages(true), ["build", "each-add", "lower", "each-mul", "allocate", "emit", "link"]);
    assert!(stages(false).is_empty());
}

#[test]
fn a_cpu_level_is_accepted_only_if_the_host_has_it() {
    for cpu in [Cpu::V2, Cpu::V3] {
        let jit = Jit::with_options(Options { target: Target::new(cpu), ..options() });
        assert_eq!(jit.is_ok(), Some(cpu) <= Cpu::host());
    }
}
