//! Turns faults in compiled code into traps, and passes on every other signal.
//!
//! A signal is ours if the processor raised it, at a trap site or by running off the stack, and only
//! compiled frames lie between it and the thread's innermost entry. The handler then changes the saved
//! context to continue at [`gates::leave`] and returns, so the kernel restores the signal mask and
//! switches stacks as usual. It allocates only once it has found that compiled code was interrupted.

use crate::activation::{Activation, Reason};
use crate::registry::Registry;
use crate::walk::{Cursor, Registers};
use crate::{gates, thread};
use davit_heap::ForkLock;
use davit_ir_core::TrapCode;
use libc::{REG_RDI, REG_RIP, REG_RSP, SIGBUS, SIGFPE, SIGILL, SIGSEGV, c_int, c_void, siginfo_t};
use std::sync::OnceLock;
use std::{mem, ptr};

const SIGNALS: [c_int; 4] = [SIGSEGV, SIGBUS, SIGILL, SIGFPE];

/// How far below the stack pointer, or below the end of the stack, an overflowing access can be.
const OVERFLOW_REACH: usize = 64 << 10;

/// The action that each of [`SIGNALS`] had before ours.
static PREVIOUS: OnceLock<[libc::sigaction; 4]> = OnceLock::new();

/// Installs the handler, once for the process.
pub(crate) fn install() {
    static INSTALLING: ForkLock<()> = ForkLock::new(());
    INSTALLING.with(|()| {
        // The old actions are in place before the handler can need them.
        if PREVIOUS.set(SIGNALS.map(|signal| exchange(signal, None))).is_ok() {
            for signal in SIGNALS {
                let flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_NODEFER | libc::SA_RESTART;
                exchange(signal, Some((handle as *const () as usize, flags)));
            }
        }
    });
}

/// Gives the action for `signal`, and replaces it if there is a `new` handler, with its flags.
fn exchange(signal: c_int, new: Option<(libc::sighandler_t, c_int)>) -> libc::sigaction {
    // SAFETY: all zeros are a valid action, with an empty mask. The handler is ours or the default, and
    // the call cannot fail for these signals.
    unsafe {
        let mut old = mem::zeroed();
        let new = new.map(|(sa_sigaction, sa_flags)| libc::sigaction { sa_sigaction, sa_flags, ..old });
        libc::sigaction(signal, new.as_ref().map_or(ptr::null(), ptr::from_ref), &mut old);
        old
    }
}

/// # Safety
///
/// The arguments must be the kernel's, for a signal to this thread.
unsafe extern "C" fn handle(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel's records are valid, and the context is the state of the interrupted frame. The
    // landing belongs to a call in progress, with only compiled frames inside it.
    unsafe {
        let errno = *libc::__errno_location();
        // A code above zero is the kernel's own; `kill` and its relatives give others.
        let is_fault = (*info).si_code > 0;
        let machine = &raw mut (*context.cast::<libc::ucontext_t>()).uc_mcontext;
        let registers = (*machine).gregs;
        let (pc, sp) = (registers[REG_RIP as usize] as usize, registers[REG_RSP as usize] as usize);
        let address = matches!(signal, SIGSEGV | SIGBUS).then(|| (*info).si_addr() as usize);
        let landing = Activation::with_innermost(|activation| {
            Fault { pc, sp, address, machine }.stop(activation.filter(|_| is_fault)?)
        });
        *libc::__errno_location() = errno;
        match landing {
            Some(landing) => {
                let registers = &mut (*machine).gregs;
                registers[REG_RIP as usize] = gates::leave as *const () as i64;
                registers[REG_RDI as usize] = landing as i64;
                registers[REG_RSP as usize] = landing as i64;
            }
            None => pass_on(signal, info, context),
        }
    }
}

struct Fault {
    pc: usize,
    sp: usize,
    /// What could not be accessed, if that is the matter.
    address: Option<usize>,
    machine: *mut libc::mcontext_t,
}

impl Fault {
    /// If this is a trap, records it in `activation` and gives the landing.
    ///
    /// # Safety
    ///
    /// This must be the state of the thread, and `activation` its innermost.
    unsafe fn stop(&self, activation: &Activation) -> Option<usize> {
        let probes = [gates::host as *const (), gates::exit as *const (), gates::overflow as *const ()];
        let at_gate = probes.contains(&(self.pc as _));
        Registry::read(|registry| {
            let (code, cursor) = if at_gate {
                // SAFETY: in these places the return address is on top of the stack.
                (TrapCode::STACK_OVERFLOW, unsafe { Cursor::returning_from(self.sp, 0) })
            } else {
                let code = self.classify(registry, activation.landing())?;
                (code, Cursor { pc: self.pc, sp: self.sp, in_call: false })
            };
            // SAFETY: the caller's promise.
            unsafe { activation.abandon(registry, (cursor, self.registers()), Reason::Fault(code)) }.ok()
        })
    }

    fn registers(&self) -> Registers {
        use libc::*;
        let general = [
            REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI, REG_R8, REG_R9, REG_R10,
            REG_R11, REG_R12, REG_R13, REG_R14, REG_R15,
        ];
        // SAFETY: the kernel's record is valid, and points to the state of the XMM registers.
        Registers(std::array::from_fn(|number| unsafe {
            match general.get(number) {
                Some(&index) => (&raw mut (*self.machine).gregs[index as usize]).cast(),
                None => (&raw mut (*(*self.machine).fpregs)._xmm[number - general.len()]).cast(),
            }
        }))
    }

    fn classify(&self, registry: &Registry, landing: usize) -> Option<TrapCode> {
        let place = registry.find(self.pc)?;
        match place.function.frames.site(place.offset).and_then(|site| site.trap) {
            // A client's guard region may border on the stack's, so an access that is expected to fault is
            // believed first. Any other site, such as a division, may have an operand on the stack.
            Some(TrapCode::MEMORY_FAULT) => Some(TrapCode::MEMORY_FAULT),
            _ if self.is_on_stack(landing) => Some(TrapCode::STACK_OVERFLOW),
            code => code,
        }
    }

    /// Whether the address is in the activation's part of the stack or just below. A probe may be far
    /// below the stack pointer, but goes a page at a time, and so faults near the end of the stack.
    fn is_on_stack(&self, landing: usize) -> bool {
        let limit = thread::stack_limit();
        self.address.is_some_and(|address| {
            (self.sp.saturating_sub(OVERFLOW_REACH)..landing).contains(&address)
                || limit != 0 && address < landing && address.abs_diff(limit) <= OVERFLOW_REACH
        })
    }
}

/// Does what would have happened without our handler.
///
/// # Safety
///
/// As for [`handle`].
unsafe fn pass_on(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    let index = SIGNALS.iter().position(|&ours| ours == signal);
    let Some(previous) = PREVIOUS.get().zip(index).map(|(actions, index)| &actions[index]) else { return };
    let restore_default = || exchange(signal, Some((libc::SIG_DFL, 0)));
    // SAFETY: the records are the kernel's, and the previous handler is called as its flags say that it
    // expects. Returning from ours undoes the change to the mask.
    unsafe {
        let was_sent = (*info).si_code <= 0;
        match previous.sa_sigaction {
            libc::SIG_IGN if was_sent => {}
            // The instruction faults again on return, which leaves the right state in a core dump.
            libc::SIG_DFL | libc::SIG_IGN => {
                restore_default();
                if was_sent {
                    libc::raise(signal);
                }
            }
            handler => {
                let mut mask = previous.sa_mask;
                if previous.sa_flags & libc::SA_NODEFER == 0 {
                    libc::sigaddset(&mut mask, signal);
                }
                libc::pthread_sigmask(libc::SIG_BLOCK, &mask, ptr::null_mut());
                if previous.sa_flags & libc::SA_RESETHAND != 0 {
                    restore_default();
                }
                // A handler of one parameter ignores the registers of the other two.
                let handler: extern "C" fn(c_int, *mut siginfo_t, *mut c_void) = mem::transmute(handler);
                handler(signal, info, context);
            }
        }
    }
}
