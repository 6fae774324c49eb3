//! A debugger in a few lines: compiled code calls [`inspect`], which reads its caller's variables.

use davit_codegen_x64::Code;
use davit_codegen_x64::registers::{R12, R13, R14, R15, RBP, RBX};
use davit_ir_lir::{Home, PReg};
use std::cell::RefCell;

/// The registers that a C function preserves, in the order in which [`inspect`] leaves them on the stack.
const SAVED: [PReg; 6] = [R15, R14, R13, R12, RBP, RBX];

/// The variables that could be found at one call.
pub type View = Vec<(String, i64)>;

thread_local! {
    /// The code that is running, its address, and what has been seen of it.
    static WATCHED: RefCell<(Code, usize, Vec<View>)> = RefCell::default();
}

/// Does `run`, which calls `code` at `address`, and gives what each call of [`inspect`] from there saw.
pub fn watch<T>(code: &Code, address: usize, run: impl FnOnce() -> T) -> (T, Vec<View>) {
    WATCHED.set((code.clone(), address, Vec::new()));
    (run(), WATCHED.take().2)
}

/// Records the variables of its caller, which must be the code that is being watched.
#[unsafe(naked)]
pub unsafe extern "C" fn inspect() {
    std::arch::naked_asm!(
        "push rbx; push rbp; push r12; push r13; push r14; push r15",
        "mov rdi, rsp; push rax; call {look}; add rsp, 56; ret",
        look = sym look,
    )
}

/// `stack` points to the [`SAVED`] registers, the return address and the caller's frame.
unsafe extern "C" fn look(stack: *const i64) {
    WATCHED.with_borrow_mut(|(code, address, views)| {
        // SAFETY: `inspect` has pushed the words up to the return address, and slots lie in the frame above.
        let word = |bytes: usize| unsafe { stack.byte_add(bytes).read() };
        let within_call = (word(48) as usize - *address - 1) as u32;
        let callers_return = 56 + code.frames.depth(within_call) as usize;
        let value = |home| match home {
            Home::Reg(reg) => {
                word(8 * SAVED.iter().position(|&saved| saved == reg).expect("it survives the call"))
            }
            Home::Slot(distance) => word(callers_return - distance as usize),
            Home::Constant(bits) => bits as i64,
        };
        let here = code.variables.iter().filter(|entry| entry.range.contains(&within_call));
        views.push(
            here.map(|entry| (code.variable_names[entry.variable as usize].clone(), value(entry.home)))
                .collect(),
        );
    });
}
