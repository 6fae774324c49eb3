//! A program gives the same result, with each effect once, under every stress mode.

use crate::*;

const LENGTH: u64 = 12;

/// Builds a list of the numbers below its parameter, and then adds them up.
struct Program {
    heap: Arc<Heap>,
    func: Func,
    allocations: Arc<AtomicU64>,
    exits: Arc<Mutex<Vec<ExitId>>>,
}

impl Program {
    fn new(mut stress: Stress, moves: bool) -> Self {
        let (heap, allocations, exits) =
            (Arc::new(Heap::new(4096)), Arc::new(AtomicU64::new(0)), Arc::<Mutex<Vec<_>>>::default());
        let own = heap.clone();
        stress.collect = moves.then(|| Arc::new(move |jit: &Jit| collect(jit, &own)) as Collect);
        let jit = Jit::with_options(Options { stress, ..options() }).unwrap();
        let (own, count) = (heap.clone(), allocations.clone());
        let link = move |number: u64, rest: u64| {
            count.fetch_add(1, SeqCst);
            let cell = own.allocate(0, 2).unwrap();
            own.set(cell, 0, int(number as i64));
            own.set(cell, 1, rest);
            cell
        };
        let for_host = link.clone();
        let cons = host(&jit, Signature::new([I64, Ref], [Ref]), move |call| {
            call.set_result(0, for_host(call.arg(0), call.arg(1)));
            Ok(())
        });

        let (mut f, params) = draft(&jit, Signature::new([I64], [I64]));
        let (left, list, sum) = (f.variable(I64), f.variable(Ref), f.variable(I64));
        let (building, adding, one) = (f.block(), f.block(), f.iconst(I64, 1));
        f.set(left, params[0]);
        f.jump(building);
        f.switch_to(building);
        let (count, rest, zero) = (f.get(left), f.get(list), f.get(sum));
        f.jump_unless(count, adding);
        let number = f.sub(count, one);
        let longer = f.call_func(&cons, &[number, rest])[0];
        let snapshot = f.snapshot(at(0), &[number, longer, zero]);
        f.patch_point(snapshot, Reason(0));
        f.set(left, number);
        f.set(list, longer);
        f.jump(building);
        f.switch_to(adding);
        f.safepoint();
        let (count, cell, old) = (f.get(left), f.get(list), f.get(sum));
        let (snapshot, term) = (f.snapshot(at(0), &[count, cell, old]), sum_of(&mut f, &[cell]));
        let (new, _) = f.checked_add(old, term, snapshot, Reason(0));
        let (rest, null) = (f.load(Ref, cell, field(1)), f.null(Ref));
        f.set(sum, new);
        f.set(list, rest);
        let more = f.icmp(IntCond::Ne, rest, null);
        f.jump_if(more, adding);
        f.ret(&[new]);

        let (own, taken) = (heap.clone(), exits.clone());
        f.on_exit(handler(move |exit| {
            taken.lock().unwrap().push(exit.id());
            let [left, list, sum] = [0, 1, 2].map(|index| exit.innermost().value(index).bits());
            let list = (0..left).rev().fold(list, |rest, number| link(number, rest));
            let cells =
                std::iter::successors(Some(list), |&cell| Some(own.get(cell, 1)).filter(|&rest| rest != 0));
            Ok(vec![sum + cells.map(|cell| own.get(cell, 0) >> 1).sum::<u64>()])
        }));
        Self { heap, func: f.compile().unwrap(), allocations, exits }
    }

    /// Checks one run, and gives the exits that it took.
    fn run(&self) -> Vec<ExitId> {
        assert_eq!(call(&self.func, &[LENGTH]).unwrap(), [LENGTH * (LENGTH - 1) / 2]);
        assert_eq!(self.allocations.swap(0, SeqCst), LENGTH);
        std::mem::take(&mut self.exits.lock().unwrap())
    }
}

#[test]
fn each_guard_fails_in_turn() {
    for moves in [false, true] {
        let countdown = Countdown::default();
        let program =
            Program::new(Stress { fail_guards: Some(countdown.clone()), ..Stress::default() }, moves);
        assert_eq!(program.run(), []);
        for turn in 1..=LENGTH + 1 {
            countdown.set(turn, 0);
            assert_eq!(
                (program.run(), countdown.is_pending()),
                if turn <= LENGTH { (vec![ExitId(1)], false) } else { (vec![], true) }
            );
        }
        countdown.set(3, 3);
        assert_eq!([program.run(), program.run()], [[ExitId(1)]; 2]);
    }
}

#[test]
fn everything_moves_at_every_call_and_poll() {
    let program = Program::new(Stress::default(), true);
    assert_eq!(program.run(), []);
    // Before each call, within it, and at each poll.
    assert_eq!(program.heap.collections() as u64, 3 * LENGTH);
}

#[test]
fn each_call_invalidates_in_turn() {
    for turn in 1..=LENGTH {
        let program = Program::new(
            Stress { invalidate: Some(Countdown::once(turn)), ..Stress::default() },
            turn % 2 == 0,
        );
        assert_eq!((program.run(), program.func.is_valid()), (vec![ExitId(0)], false));
    }
}

#[test]
fn a_modules_data_and_described_calls_survive_the_hook() {
    let calls = Arc::new(AtomicU64::new(0));
    let count = calls.clone();
    let stress =
        Stress { collect: Some(Arc::new(move |_| _ = count.fetch_add(1, SeqCst))), ..Stress::default() };
    let jit = Jit::with_options(Options { stress, ..options() }).unwrap();
    let (mut f, params) = draft(&jit, Signature::new([I64], [I8]));
    let (data, callee) =
        (f.declare().constant("table", vec![9; 1 << 16]), constant(&jit, Signature::new([], [I64]), 0));
    let (callee, snapshot) = (f.import(&callee.compile().unwrap()), f.snapshot(at(0), &params));
    f.call_with(CallFlags::NO_COLLECT, callee, &[]);
    f.during_call(snapshot);
    f.call(callee, &[]);
    let table = f.data_addr(data);
    let address = f.ptr_add(table, params[0]);
    let byte = f.load(I8, address, 0);
    f.ret(&[byte]);
    let func = f.compile().unwrap();
    drop(jit);
    assert_eq!((call(&func, &[3]).unwrap(), calls.load(SeqCst)), (vec![9], 1));
}
