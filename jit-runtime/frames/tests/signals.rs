//! Which signals are traps, on hand-assembled code. A case that may end the process runs in a child.

use davit_codegen_x64::{FrameTable, Site};
use davit_frames::{FunctionInfo, HostFunction, Registration, Trap, enter};
use davit_heap::{Allocation, Heap, Piece};
use davit_ir_core::{FuncId, SourcePos, TrapCode};
use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Output};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

const UD2: &[u8] = &[0x0f, 0x0b];
/// `mov eax, [rdi]; ret`
const LOAD: &[u8] = &[0x8b, 0x07, 0xc3];
/// `div edi; ret`
const DIVIDE: &[u8] = &[0xf7, 0xf7, 0xc3];

struct Code {
    _registration: Registration,
    memory: Allocation,
}

impl Code {
    fn new(name: &str, bytes: &[u8], frames: FrameTable) -> Self {
        let (memory, _) = Heap::default().install([Piece { bytes, align: 16, fixups: [] }]).unwrap();
        let (id, len) = (FuncId::from_u32(0), bytes.len() as u32);
        let info = FunctionInfo {
            offset: 0,
            len,
            id,
            name: name.into(),
            visible: true,
            frames,
            pinned: Default::default(),
        };
        // SAFETY: each table in this file describes its code.
        Self { _registration: unsafe { Registration::new(memory.address(), [info].into()) }, memory }
    }

    /// Code without a frame, whose first instruction is a site if there is a `trap`.
    fn leaf(bytes: &[u8], trap: Option<TrapCode>) -> Self {
        let sites = trap.map(|_| Site { offset: 0, position: SourcePos(1), trap });
        Self::new("leaf", bytes, FrameTable { sites: sites.into_iter().collect(), ..FrameTable::default() })
    }

    /// Calls its first argument, passing on its second.
    fn caller() -> Self {
        // `push rax; mov rax, rdi; mov rdi, rsi; call rax; pop rcx; ret`
        let bytes = [0x50, 0x48, 0x89, 0xf8, 0x48, 0x89, 0xf7, 0xff, 0xd0, 0x59, 0xc3];
        let sites = vec![Site { offset: 8, position: SourcePos(2), trap: None }];
        Self::new(
            "caller",
            &bytes,
            FrameTable { steps: vec![(1, 8), (10, 0)], sites, ..FrameTable::default() },
        )
    }

    fn run(&self, first: usize, second: usize) -> Result<(), Trap> {
        // SAFETY: the code either faults or is given what it needs.
        unsafe { enter(self.memory.address(), first, second as *mut u64) }
    }
}

/// In the test's own process, runs that test again as a child and gives the outcome. In the child, runs
/// `case`.
fn in_child(case: impl FnOnce()) -> Output {
    if std::env::var_os("DAVIT_TEST_CHILD").is_some() {
        // SAFETY: this only lowers a limit, so that the expected crash leaves no core file.
        unsafe { libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 }) };
        case();
        std::process::exit(0);
    }
    let test = std::thread::current().name().unwrap().to_owned();
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args(["--exact", &test, "--nocapture"]).env("DAVIT_TEST_CHILD", "1").output().unwrap()
}

fn take_a_trap() {
    let trap = Code::leaf(UD2, Some(TrapCode::UNREACHABLE)).run(0, 0).unwrap_err();
    assert_eq!(trap.code(), Some(TrapCode::UNREACHABLE));
}

fn set_handler(signal: i32, handler: usize, flags: i32) {
    // SAFETY: all zeros are a valid action, and each handler in this file suits its flags.
    unsafe {
        let action = libc::sigaction { sa_sigaction: handler, sa_flags: flags, ..std::mem::zeroed() };
        assert_eq!(libc::sigaction(signal, &action, std::ptr::null_mut()), 0);
    }
}

#[test]
fn faults_at_sites_are_traps() {
    // SAFETY: maps a page of a new, empty file, which raises `SIGBUS` when it is read.
    let past_the_end = unsafe {
        let file = libc::memfd_create(c"empty".as_ptr(), libc::MFD_CLOEXEC);
        libc::mmap(std::ptr::null_mut(), 4096, libc::PROT_READ, libc::MAP_SHARED, file, 0) as usize
    };
    let cases = [
        (UD2, 0, TrapCode::user(3)),
        (DIVIDE, 0, TrapCode::DIVISION_BY_ZERO),
        (LOAD, 0, TrapCode::MEMORY_FAULT),
        (LOAD, 1 << 63, TrapCode::MEMORY_FAULT),
        (LOAD, past_the_end, TrapCode::MEMORY_FAULT),
    ];
    for (bytes, argument, code) in cases {
        let leaf = Code::leaf(bytes, Some(code));
        let trap = Code::caller().run(leaf.memory.address(), argument).unwrap_err();
        assert_eq!(format!("{trap:#}"), format!("trap: {code}\n   0: leaf at 1\n   1: caller at 2"));
    }
}

#[test]
fn a_thread_that_rust_did_not_start_can_overflow() {
    extern "C" fn start(_: *mut libc::c_void) -> *mut libc::c_void {
        // `call` to itself.
        let trap = Code::leaf(&[0xe8, 0xfb, 0xff, 0xff, 0xff], None).run(0, 0).unwrap_err();
        usize::from(trap.code() == Some(TrapCode::STACK_OVERFLOW) && trap.backtrace().truncated) as _
    }
    let (mut thread, mut trapped) = (0, std::ptr::null_mut());
    // SAFETY: the thread is started with default attributes, and joined once.
    unsafe {
        assert_eq!(libc::pthread_create(&mut thread, std::ptr::null(), start, std::ptr::null_mut()), 0);
        assert_eq!(libc::pthread_join(thread, &mut trapped), 0);
    }
    assert_eq!(trapped as usize, 1);
}

#[test]
fn a_fault_that_is_no_site_is_fatal() {
    let child = in_child(|| drop(Code::leaf(LOAD, None).run(0, 0)));
    assert_eq!(child.status.signal(), Some(SIGSEGV));
}

#[test]
fn a_fault_outside_any_entry_gets_the_default_action() {
    let child = in_child(|| {
        take_a_trap();
        let code = Code::leaf(UD2, Some(TrapCode::UNREACHABLE));
        // SAFETY: the code faults at once.
        unsafe { std::mem::transmute::<usize, extern "C" fn()>(code.memory.address())() };
    });
    assert_eq!(child.status.signal(), Some(SIGILL));
}

extern "C" fn rust_frame(code: extern "C" fn()) -> u8 {
    code();
    std::hint::black_box(0)
}

#[test]
fn a_trap_never_skips_a_rust_frame() {
    let child = in_child(|| {
        let leaf = Code::leaf(UD2, Some(TrapCode::UNREACHABLE));
        drop(Code::caller().run(rust_frame as *const () as usize, leaf.memory.address()));
    });
    assert_eq!(child.status.signal(), Some(SIGILL));
}

#[test]
fn a_host_error_with_no_entry_to_return_from_aborts() {
    let child = in_child(|| {
        let host = HostFunction::new(0, 0, |_| Err(TrapCode::UNREACHABLE.into()));
        // SAFETY: the gate is a C function of a host function and its words.
        let gate: extern "C" fn(usize, *mut u64) = unsafe { std::mem::transmute(HostFunction::gate()) };
        gate(host.address(), &mut 0);
    });
    assert_eq!(child.status.signal(), Some(SIGABRT));
    assert!(String::from_utf8_lossy(&child.stderr).contains("a host function failed"));
}

#[test]
fn a_sent_signal_gets_the_default_action() {
    let child = in_child(|| {
        take_a_trap();
        // SAFETY: only sends a signal to this thread.
        unsafe { libc::raise(SIGFPE) };
    });
    assert_eq!(child.status.signal(), Some(SIGFPE));
}

#[test]
fn earlier_handlers_get_what_is_not_ours() {
    static SEEN: AtomicI32 = AtomicI32::new(0);
    extern "C" fn note(signal: i32) {
        SEEN.store(signal, Relaxed);
    }
    extern "C" fn skip(signal: i32, _: *mut libc::siginfo_t, context: *mut libc::ucontext_t) {
        note(signal);
        // SAFETY: the context is the kernel's, and the faulting instruction is two bytes long.
        unsafe { (*context).uc_mcontext.gregs[libc::REG_RIP as usize] += 2 };
    }
    let child = in_child(|| {
        set_handler(SIGSEGV, skip as *const () as usize, libc::SA_SIGINFO);
        set_handler(SIGBUS, note as *const () as usize, 0);
        set_handler(SIGILL, libc::SIG_IGN, 0);
        assert!(Code::leaf(LOAD, Some(TrapCode::MEMORY_FAULT)).run(0, 0).is_err());
        assert_eq!(SEEN.load(Relaxed), 0);

        Code::leaf(LOAD, None).run(0, 0).unwrap();
        assert_eq!(SEEN.load(Relaxed), SIGSEGV);
        // SAFETY: only sends signals to this thread.
        unsafe { assert_eq!((libc::raise(SIGBUS), libc::raise(SIGILL)), (0, 0)) };
        assert_eq!(SEEN.load(Relaxed), SIGBUS);
        take_a_trap();
    });
    assert!(child.status.success(), "{child:?}");
}

#[test]
fn rust_still_reports_its_own_overflow() {
    fn recurse(depth: u64) -> u64 {
        if depth == u64::MAX { 0 } else { std::hint::black_box(recurse(std::hint::black_box(depth + 1))) + 1 }
    }
    let child = in_child(|| {
        take_a_trap();
        recurse(0);
    });
    assert!(String::from_utf8_lossy(&child.stderr).contains("has overflowed its stack"), "{child:?}");
}
