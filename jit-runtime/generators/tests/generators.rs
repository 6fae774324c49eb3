//! Generators as machine code, with their frames in the objects of a small moving heap.

use davit_generators::{Frame, FrameSpec, Generator, ResumeError, State, Step};
use davit_jit_runtime::Type::{I32, I64, Ptr, Ref};
use davit_jit_runtime::ir::{Status, text};
use davit_jit_runtime::*;
use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// A reference is an object's address with this tag. An object is its size in words, a flag that asks for the
/// write barrier, and then a number or a frame.
const TAG: Tag = Tag::low(3, 1);
const NUMBER_WORDS: u64 = 3;
const POISON: u64 = 0xdead_dead_dead_dea9;

#[derive(Default)]
struct Heap {
    /// Every object there has been. Old copies stay, poisoned.
    objects: Vec<Box<[u64]>>,
    remembered: Vec<u64>,
}

thread_local! {
    static HEAP: RefCell<Heap> = RefCell::default();
}

fn fields(object: u64) -> *mut u64 {
    std::ptr::with_exposed_provenance_mut((object & !TAG.mask) as usize)
}

fn frame(object: u64) -> Frame {
    // SAFETY: the tests pass the current address of a generator's object, and use the view at once.
    unsafe { Frame::at(fields(object).add(2)) }
}

fn place(words: Vec<u64>) -> u64 {
    HEAP.with_borrow_mut(|heap| {
        heap.objects.push_mut(words.into()).as_mut_ptr().expose_provenance() as u64 | TAG.bits
    })
}

fn number(value: u64) -> u64 {
    place(vec![NUMBER_WORDS, 0, value])
}

fn value_of(object: u64) -> u64 {
    // SAFETY: no object is ever freed, and each has three words.
    unsafe { fields(object).add(2).read() }
}

/// Moves every object that the roots reach. An old copy has size 0, and then its new address.
fn collect(jit: &Jit) {
    let pending = RefCell::new(Vec::new());
    let forward = |word: &mut u64| {
        if TAG.matches(*word) {
            // SAFETY: a word with the tag is an object, which starts with its size.
            unsafe {
                let old = std::slice::from_raw_parts_mut(fields(*word), fields(*word).read() as usize);
                if !old.is_empty() {
                    let new = place(old.to_vec());
                    pending.borrow_mut().extend((old[0] > NUMBER_WORDS).then_some(new));
                    old.fill(POISON);
                    old[..2].copy_from_slice(&[0, new]);
                }
                *word = fields(*word).add(1).read();
            }
        }
    };
    // SAFETY: every call that is under way is a safepoint.
    unsafe { jit.stop_the_world().visit_roots(&forward) }.unwrap();
    for generator in std::iter::from_fn(|| pending.borrow_mut().pop()) {
        frame(generator).roots().iter_mut().for_each(&forward);
    }
}

/// An engine, and what the generators here import.
struct Machine {
    jit: Jit,
    imports: Imports,
}

impl Machine {
    fn new(opt_level: OptLevel) -> Self {
        let jit = Jit::with_options(Options { opt_level, verify: true, ..Options::default() }).unwrap();
        let mut imports = Imports::new();
        let mut host = |name, params: &[Type], results: &[Type], run: fn(&HostCall)| {
            let signature = Signature::new(params.iter().copied(), results.iter().copied());
            // SAFETY: each closure below gives what its signature says.
            let func = unsafe {
                jit.managed_host_function(name, signature, move |call| {
                    run(call);
                    Ok(())
                })
            };
            imports.func(name, &func.unwrap());
        };
        host("new_generator", &[I64], &[Ref], |call| {
            collect(call.jit());
            let mut words = vec![0; 2 + call.arg(0) as usize / 8];
            (words[0], words[1]) = (words.len() as u64, 1);
            call.set_result(0, place(words));
        });
        host("new_number", &[I64], &[Ref], |call| {
            collect(call.jit());
            call.set_result(0, number(call.arg(0)));
        });
        host("try_to_resume", &[Ref], &[I32], |call| {
            call.set_result(0, matches!(resume(call.arg(0), Ok(0)), Err(ResumeError::Running)).into());
        });
        let remember = |args: &mut [u64]| {
            HEAP.with_borrow_mut(|heap| heap.remembered.push(args[0]));
            Ok(())
        };
        // SAFETY: the closure gives no results.
        let remember = unsafe { jit.host_function("remember", Signature::new([Ref], []), remember) };
        imports.func("remember", &remember.unwrap());

        let mut b = Builder::new("send", FrameSpec::resume_signature(&[], Ref, I64));
        let (sig, args) = (
            b.declare().signature(FrameSpec::resume_signature(&[], Ref, I64)),
            [0, 1, 2].map(|i| b.param(i)),
        );
        let (value, status) = spec().resume(&mut b, sig, &args, None);
        b.ret(&[value, status]);
        imports.func("send", &jit.compile(&mut b).unwrap());
        Self { jit, imports }
    }

    fn compile(&self, source: &str) -> Generator {
        let imports = "import remember(ref)\nimport new_generator(i64) -> ref\nimport new_number(i64) -> ref\n\
            import try_to_resume(ref) -> i32\nimport send(ref, i64, i32) -> (i64, i32)\n";
        let mut b = Builder::default();
        b.adopt(&text::parse(&format!("{imports}{source}")).unwrap().functions[0]);
        Generator::compile(&self.jit, &mut b, &spec(), &self.imports).unwrap()
    }

    /// Starts `generator`, and makes the result a root.
    fn start(&self, generator: &Generator, argument: u64) -> RootCell {
        let mut words = [argument];
        // SAFETY: the generators here allocate their own frames, and touch only objects.
        unsafe { generator.start().call(&mut words) }.unwrap();
        self.jit.root(words[0])
    }

    /// Moves everything, and then resumes.
    fn step(&self, generator: &RootCell, sent: Result<u64, u64>) -> Result<Step, ResumeError> {
        collect(&self.jit);
        resume(generator.load(Relaxed), sent)
    }
}

fn spec() -> FrameSpec {
    let test = BarrierTest::Flag { base: Base::Object, offset: 8, mask: 1, when_set: true };
    FrameSpec {
        context: 0,
        offset: 16,
        tag: Some(TAG),
        barrier: Some(WriteBarrier {
            object_tag: Some(TAG),
            ..WriteBarrier::new(test, Some(FuncId::new(0)))
        }),
    }
}

fn resume(object: u64, sent: Result<u64, u64>) -> Result<Step, ResumeError> {
    // SAFETY: the object holds the frame.
    unsafe { frame(object).resume(&[object], sent) }
}

/// Yields the running total of what it is sent, which it keeps in an object, through an interior pointer.
const TOTALS: &str = "func totals(first: ref) -> i64 {
    entry:
        size = frame_size
        self = call new_generator(size)
        fresh = snapshot [0, 0](first owned)
        _, _ = initial_yield self, fresh
        jump head
    head:
        total = phi entry: first, more: next
        fields = untag total, -8
        field = ptr_add fields, 16
        before = load.i64 [field]
        waiting = snapshot [0, 1](total owned, before, self)
        sent, is_error = yield before, waiting
        resumed = snapshot [0, 2](self, total, sent)
        patch_point resumed
        branch is_error, done, more
    more:
        old = load.i64 [field]
        sum, overflow = sadd_over old, sent
        guard_zero overflow, resumed
        next = call new_number(sum)
        jump head
    done:
        ret sent
    }";

#[test]
fn a_generator_survives_being_moved_while_suspended_and_while_running() {
    for &level in OptLevel::ALL {
        let machine = Machine::new(level);
        let totals = machine.start(&machine.compile(TOTALS), number(5));
        for (sent, expected) in [(0, 5), (2, 7), (30, 37)] {
            HEAP.with_borrow_mut(|heap| heap.remembered.clear());
            assert_eq!(machine.step(&totals, Ok(sent)).unwrap(), Step::Yielded(expected));
            assert_eq!(HEAP.with_borrow(|heap| heap.remembered.clone()), [totals.load(Relaxed)]);
        }
        assert_eq!(machine.step(&totals, Err(9)).unwrap(), Step::Returned(9));
        assert!(matches!(machine.step(&totals, Ok(0)), Err(ResumeError::Finished)));
        frame(totals.load(Relaxed)).close(|_| panic!("a finished frame owns nothing"));
    }
}

#[test]
fn a_suspended_frame_is_deoptimized_or_dropped() {
    let machine = Machine::new(OptLevel::Full);
    let code = machine.compile(TOTALS);
    let [started, fresh] = [1, 2].map(|first| machine.start(&code, number(first)));
    for sent in [0, 10] {
        machine.step(&started, Ok(sent)).unwrap();
    }
    collect(&machine.jit);
    let deopt = frame(started.load(Relaxed)).deoptimize().unwrap();
    let bits: Vec<_> = machine.jit.with_state(deopt.clone(), |state| {
        collect(&machine.jit);
        state.innermost().values().map(|value| value.bits()).collect()
    });
    assert_eq!(
        (deopt.frames[0].resume.position, value_of(bits[0]), &bits[1..]),
        (1, 11, &[11, started.load(Relaxed)][..])
    );
    assert!(matches!(frame(started.load(Relaxed)).deoptimize(), Err(ResumeError::Finished)));

    let mut released = Vec::new();
    for _ in 0..2 {
        frame(fresh.load(Relaxed)).close(|object| released.push(value_of(object)));
    }
    assert_eq!((released, frame(fresh.load(Relaxed)).state()), (vec![2], State::Finished));
}

#[test]
fn a_running_generator_exits_at_a_guard_and_after_invalidation() {
    let (mut machine, assumption) = (Machine::new(OptLevel::Full), Assumption::new());
    // SAFETY: the handler gives a value and a status, and closes a frame whose code has exited.
    let handler = unsafe {
        ExitHandler::new(|exit| {
            collect(exit.jit());
            let [generator, total, _] = [0, 1, 2].map(|index| exit.innermost().value(index).bits());
            frame(generator).close(|_| panic!("a running frame owns nothing"));
            Ok(vec![100 * value_of(total) + u64::from(exit.id().0), Status::Returned as u64])
        })
    };
    machine.imports.on_exit(handler).assume(&assumption);
    let code = machine.compile(TOTALS);
    let [a, b] = [1, 2].map(|first| machine.start(&code, number(first)));
    drop(code);
    for generator in [&a, &b] {
        machine.step(generator, Ok(0)).unwrap();
    }
    assert_eq!(machine.step(&a, Ok(i64::MAX as u64)).unwrap(), Step::Returned(101));
    assumption.invalidate().unwrap();
    assert_eq!(machine.step(&b, Ok(1)).unwrap(), Step::Returned(200));
}

#[test]
fn delegation_passes_values_and_errors_on() {
    let machine = Machine::new(OptLevel::Full);
    let relay = machine.compile(
        "func relay(inner: ref) -> i64 {
            size = frame_size
            self = call new_generator(size)
            state = snapshot [0, 0]()
            _, _ = initial_yield self, state
            result, _ = yield_from send(inner), 0, state
            _, status = yield_then_from send(inner), result, state
            wide = zext.i64 status
            ret wide
        }",
    );
    let inner = machine.start(&machine.compile(TOTALS), number(5));
    let outer = machine.start(&relay, inner.load(Relaxed));
    for (sent, expected) in [(Ok(0), 5), (Ok(3), 8), (Err(77), 77)] {
        assert_eq!(machine.step(&outer, sent).unwrap(), Step::Yielded(expected));
    }
    frame(inner.load(Relaxed)).close(drop);
    assert_eq!(machine.step(&outer, Ok(0)).unwrap(), Step::Returned(Status::Finished as u64));
    frame(outer.load(Relaxed)).close(drop);
}

#[test]
fn a_running_generator_cannot_be_resumed() {
    let machine = Machine::new(OptLevel::Full);
    let code = machine.compile(
        "func selfish(unused: i64) -> i64 {
            size = frame_size
            self = call new_generator(size)
            state = snapshot [0, 0]()
            _, _ = initial_yield self, state
            from_rust = call try_to_resume(self)
            _, from_code = call send(self, 0, 0)
            both = mul from_rust, from_code
            wide = zext.i64 both
            _, _ = yield wide, state
            trap user3
        }",
    );
    let generator = machine.start(&code, 0);
    assert_eq!(machine.step(&generator, Ok(0)).unwrap(), Step::Yielded(Status::Running as u64));
    let Err(ResumeError::Trap(trap)) = machine.step(&generator, Ok(0)) else { panic!("it did not trap") };
    assert_eq!(
        (trap.code(), frame(generator.load(Relaxed)).state()),
        (Some(TrapCode::user(3)), State::Running)
    );
    frame(generator.load(Relaxed)).close(drop);
}

#[test]
fn a_frame_keeps_its_code_alive_until_it_is_closed() {
    let (jit, witness) = (Jit::new().unwrap(), Arc::new(()));
    let held = witness.clone();
    // SAFETY: the closure gives one integer.
    let count = unsafe {
        jit.typed_host_function("count", CallConv::FAST, move |(): ()| Ok(Arc::strong_count(&held) as i64))
    };
    let mut draft = jit.draft("g", Signature::new([Ptr], [I64]));
    let (state, holder) = (draft.snapshot(Resume::default(), &[]), draft.param(0));
    draft.initial_yield(holder, state);
    let results = draft.call_func(&count.unwrap(), &[]);
    draft.ret(&results);
    let code = Generator::from_draft(&jit, draft, &FrameSpec::default()).unwrap();
    let mut memory = vec![0; code.frame_words()];
    let address = memory.as_mut_ptr();
    // SAFETY: the code touches only its frame.
    unsafe {
        code.start().call(&mut [address as u64]).unwrap();
        drop(code);
        jit.reclaim();
        let error = Frame::at(address).resume(&[], Ok(0)).unwrap_err();
        assert!(error.to_string().contains("1 leading words"), "{error}");
        assert_eq!(Frame::at(address).resume(&[address as u64], Ok(0)).unwrap(), Step::Returned(2));
        Frame::at(address).close(drop);
    }
    jit.reclaim();
    assert_eq!(Arc::strong_count(&witness), 1);
}

#[test]
fn an_unsplit_generator_is_refused() {
    let mut b = Builder::new("g", Signature::new([Ptr], [I64]));
    let state = b.snapshot(Resume::default(), &[]);
    let (sent, _) = b.initial_yield(b.param(0), state);
    b.ret(&[sent]);
    let error = Jit::new().unwrap().compile(&mut b).unwrap_err();
    assert!(error.to_string().contains("split"), "{error}");
}
