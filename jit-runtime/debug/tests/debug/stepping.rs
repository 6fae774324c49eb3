//! Unwinds from every instruction that a call executes, as a sampling profiler might.
//!
//! The trap flag raises a signal after each instruction. Its handler has libgcc unwind to [`traced`], and
//! compares the registers that it finds there with those that the call started with.

use crate::*;
use davit_debug::Unwinder;
use davit_jit_runtime::registers::*;
use std::arch::naked_asm;
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::Mutex;

type Visit = extern "C" fn(*mut c_void, &mut Found) -> c_int;

unsafe extern "C" {
    fn _Unwind_Backtrace(visit: Visit, found: &mut Found) -> c_int;
    fn _Unwind_GetRegionStart(context: *mut c_void) -> usize;
    fn _Unwind_GetGR(context: *mut c_void, register: c_int) -> u64;
    fn _Unwind_Find_FDE(pc: usize, bases: &mut [usize; 3]) -> *const c_void;
}

/// DWARF's numbers for the preserved registers. [`traced`] puts each number in its register.
const PRESERVED: [c_int; 6] = [3, 6, 12, 13, 14, 15];

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
enum Found {
    Nothing,
    WrongRegisters,
    Start,
}

thread_local! {
    /// Each instruction's address, and what unwinding from it found. There is room for them all.
    static STEPS: RefCell<Vec<(usize, Found)>> = const { RefCell::new(Vec::new()) };
}

/// Calls `work(argument)` with the trap flag set.
#[unsafe(naked)]
extern "sysv64" fn traced(argument: &mut &mut dyn FnMut(), work: extern "sysv64" fn(&mut &mut dyn FnMut())) {
    naked_asm!(
        ".cfi_startproc; .cfi_undefined rip",
        "push rbx; push rbp; push r12; push r13; push r14; push r15; push rax",
        "mov ebx, 3; mov ebp, 6; mov r12d, 12; mov r13d, 13; mov r14d, 14; mov r15d, 15",
        "pushfq; or dword ptr [rsp], 0x100; popfq",
        "call rsi",
        "pushfq; and dword ptr [rsp], ~0x100; popfq",
        "pop rax; pop r15; pop r14; pop r13; pop r12; pop rbp; pop rbx; ret",
        ".cfi_endproc",
    )
}

extern "C" fn visit(context: *mut c_void, found: &mut Found) -> c_int {
    // SAFETY: the context is libgcc's, and the signal's frame gives it every register.
    unsafe {
        if *found == Found::Nothing && _Unwind_GetRegionStart(context) == traced as *const () as usize {
            let are_right = PRESERVED.iter().all(|&reg| _Unwind_GetGR(context, reg) == reg as u64);
            *found = if are_right { Found::Start } else { Found::WrongRegisters };
        }
    }
    0
}

extern "C" fn on_step(_: c_int, _: *mut libc::siginfo_t, context: &libc::ucontext_t) {
    let (pc, mut found) = (context.uc_mcontext.gregs[libc::REG_RIP as usize] as usize, Found::Nothing);
    // SAFETY: the traced code never holds libgcc's lock.
    unsafe { _Unwind_Backtrace(visit, &mut found) };
    STEPS.with_borrow_mut(|steps| steps.extend((steps.len() < steps.capacity()).then_some((pc, found))));
}

/// Knows the name and the instructions of every function.
#[derive(Default)]
struct Map(Mutex<Vec<Known>>);

/// A function's name, its addresses, and the offsets at which backtraces end.
type Known = (String, Range<usize>, Vec<Range<u32>>);

impl Listener for Map {
    fn installed(&self, functions: &[Installed<'_>]) -> std::io::Result<Receipt> {
        self.0.lock().unwrap().extend(functions.iter().map(|function| {
            let (start, code) = (function.address(), function.code);
            (function.name.into(), start..start + code.text_len as usize, code.unsettled.clone())
        }));
        Ok(Box::new(()))
    }
}

impl Map {
    /// Checks every step of `work`, and gives the names of the compiled functions that it went through.
    fn check(&self, mut work: impl FnMut()) -> BTreeSet<String> {
        extern "sysv64" fn run(work: &mut &mut dyn FnMut()) {
            work();
        }
        // The first call of a function compiles its trampoline, and registers that.
        work();
        STEPS.set(Vec::with_capacity(1 << 20));
        traced(&mut (&mut work as &mut dyn FnMut()), run);

        let (functions, mut names) = (self.0.lock().unwrap(), BTreeSet::new());
        for (pc, found) in STEPS.take() {
            if let Some((name, range, unsettled)) = functions.iter().rev().find(|entry| entry.1.contains(&pc))
            {
                let offset = (pc - range.start) as u32;
                let ends_here = unsettled.iter().any(|range| range.contains(&offset));
                let expected = if ends_here { Found::Nothing } else { Found::Start };
                assert_eq!(found, expected, "in `{name}` at {offset:#x}");
                names.insert(name.clone());
            // SAFETY: libgcc only looks the address up, and fills three words.
            } else if unsafe { !_Unwind_Find_FDE(pc, &mut [0; 3]).is_null() } {
                // That leaves out the veneers, which have no tables.
                assert_eq!(found, Found::Start, "in Rust or a gate, at {pc:#x}");
            }
        }
        names
    }
}

/// Calls `callee` with the parameters, and keeps those alive across the call.
fn call_and_sum(f: &mut Draft, values: &[Value], callee: &Func) -> Value {
    let result = f.call_func(callee, &values[..callee.signature().params.len()])[0];
    values.iter().fold(result, |sum, &value| f.add(sum, value))
}

fn check_convention(jit: &Jit, map: &Map, conv: CallConv) {
    const WORDS: usize = 12;
    let start = |name| {
        let f = jit.draft(name, Signature::new([I64; WORDS], [I64]).with_conv(conv));
        let params: Vec<_> = (0..WORDS).map(|index| f.param(index)).collect();
        (f, params)
    };
    let leaf = host(jit, WORDS, |words| if words[0] == 0 { Err(Trap::host("zero")) } else { Ok(()) });

    let (mut f, params) = start("exiting");
    f.stack_slot(10_000, 16);
    let sum = call_and_sum(&mut f, &params, &leaf);
    let values: Vec<_> = params.iter().map(|&param| f.xor(param, sum)).collect();
    let snapshot = f.snapshot(Resume::default(), &[&params[..], &values].concat());
    f.exit(snapshot, Reason(0));
    // SAFETY: the handler needs little stack, and gives the one integer.
    f.on_exit(unsafe { ExitHandler::new(|_| Ok(vec![0])) });
    let exiting = f.compile().unwrap();
    let replaceable = jit.replaceable(&exiting).unwrap();

    // Tail calls that pass as many stack arguments as they were given, then fewer, and then more.
    let counts = if conv == CallConv::C { &[WORDS][..] } else { &[2, WORDS, WORDS] };
    let tail = counts.iter().fold(replaceable.func().clone(), |callee, &count| {
        let mut f = jit.draft("tail", Signature::new(vec![I64; count], [I64]).with_conv(conv));
        let mut args: Vec<_> =
            (0..callee.signature().params.len()).map(|index| f.param(index % count)).collect();
        let id = f.import(&callee);
        args[1] = call_and_sum(&mut f, &args.repeat(WORDS), &leaf);
        f.tail_call(id, &args);
        f.compile().unwrap()
    });

    let (mut f, params) = start("outer");
    let sum = call_and_sum(&mut f, &params, &tail);
    f.ret(&[sum]);
    let outer = f.compile().unwrap();

    let check = |word, expected: &[&str]| {
        let names = map.check(|| assert_eq!(call(&outer, &[word; WORDS]).is_ok(), word != 0));
        assert!(names.iter().eq(expected), "{conv:?}: {names:?}");
    };
    // The ways out by a trap and by an exit's handler are the same for all, and take many steps of Rust.
    if conv == CallConv::FAST && !jit.target().frame_pointers {
        check(0, &["host", "outer", "tail", "trampoline"]);
        check(1, &["exiting", "host", "outer", "tail", "trampoline"]);
    }

    // Continuations that take more and then fewer stack arguments than the function that they continue.
    let (mut f, resumed) = exiting.exits().next().unwrap().continuation();
    let values = &resumed.frames[0].values;
    let sum = call_and_sum(&mut f, values, &leaf);
    let snapshot = f.snapshot(Resume::default(), &[sum]);
    f.exit(snapshot, Reason(0));
    let (mut f, resumed) = f.attach().unwrap().func().exits().next().unwrap().continuation();
    let sum = call_and_sum(&mut f, &[resumed.frames[0].values[0]; WORDS], &leaf);
    f.ret(&[sum]);
    f.attach().unwrap();
    check(1, &["bridge", "exiting", "host", "outer", "tail", "trampoline"]);
}

#[test]
fn every_instruction_unwinds_to_the_right_caller_and_registers() {
    // SAFETY: the handler has the type that the flag states, and nothing else raises this signal.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (on_step as *const () as usize, libc::SA_SIGINFO);
        libc::sigaction(libc::SIGTRAP, &action, std::ptr::null_mut());
    }
    for frame_pointers in [false, true] {
        let (map, mut options) = (Arc::new(Map::default()), options(Unwinder));
        options.listeners.push(map.clone());
        options.target.frame_pointers = frame_pointers;
        let pinned = options.target.add_convention(Convention::fast().with_pinned(&[RBX])).unwrap();
        let jit = Jit::with_options(options).unwrap();
        [CallConv::FAST, CallConv::C, pinned].into_iter().for_each(|conv| check_convention(&jit, &map, conv));
    }
}
