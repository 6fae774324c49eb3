//! Rust's own backtraces.

use crate::*;
use davit_debug::Unwinder;
use std::backtrace::Backtrace;
use std::ffi::c_void;
use std::hint::black_box;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

const FORWARD: &str =
    "import callee(i64) -> i64\nfunc forward(x: i64) -> i64 {\n y = call callee(x)\n z = add y, 1\n ret z\n}";

#[inline(never)]
fn landmark(func: &Func) -> u64 {
    black_box(call(func, &[0]).unwrap())
}

/// Whether a backtrace from a host function, two activations deep, reaches the outermost caller.
fn crosses(options: Options) -> bool {
    let jit = Jit::with_options(options).unwrap();
    let look = host(&jit, 1, |words| {
        words[0] = Backtrace::force_capture().to_string().contains("landmark").into();
        Ok(())
    });
    let inner = compile(&jit, FORWARD, Some(&look)).find("forward").unwrap();
    let back = host(&jit, 1, move |words| call(&inner, words).map(|result| words[0] = result));
    landmark(&compile(&jit, FORWARD, Some(&back)).find("forward").unwrap()) == 3
}

#[test]
fn a_backtrace_crosses_compiled_frames_on_request() {
    assert!(crosses(options(Unwinder)));
    assert!(!crosses(Options::default()));
}

#[test]
fn a_panic_still_leaves_by_the_gate() {
    let jit = Jit::with_options(options(Unwinder)).unwrap();
    let fail = host(&jit, 1, |_| resume_unwind(Box::new(7)));
    let func = compile(&jit, FORWARD, Some(&fail)).find("forward").unwrap();
    assert_eq!(catch_unwind(AssertUnwindSafe(|| call(&func, &[0]))).unwrap_err().downcast_ref(), Some(&7));
}

#[test]
fn tables_go_with_their_code() {
    unsafe extern "C" {
        fn _Unwind_Find_FDE(pc: usize, bases: &mut [usize; 3]) -> *const c_void;
    }
    // SAFETY: libgcc only looks the address up, and fills three words.
    let is_known = |address| unsafe { !_Unwind_Find_FDE(address, &mut [0; 3]).is_null() };
    // The engine keeps the address from other tests.
    let jit = Jit::with_options(options(Unwinder)).unwrap();
    let [_neighbor, func] = [(); 2].map(|()| host(&jit, 1, |_| Ok(())));
    let address = func.address();
    assert!(is_known(address));
    drop(func);
    assert!(!is_known(address));
}

#[test]
fn a_listener_that_fails_leaves_nothing_behind() {
    struct Keeps(Arc<()>);
    impl Listener for Keeps {
        fn installed(&self, functions: &[Installed<'_>]) -> std::io::Result<Receipt> {
            assert_eq!((functions[0].name, functions[0].linked), ("empty", &[0xc3][..]));
            match Arc::strong_count(&self.0) {
                ..4 => Ok(Box::new(self.0.clone())),
                _ => Err(std::io::Error::other("enough")),
            }
        }
    }
    let token = Arc::new(());
    let listener: Arc<dyn Listener> = Arc::new(Keeps(token.clone()));
    let jit = Jit::with_options(Options { listeners: vec![listener; 3], ..Options::default() }).unwrap();
    let mut f = jit.draft("empty", Signature::default());
    f.ret(&[]);
    assert_eq!(f.compile().unwrap_err().to_string(), "cannot describe new code to a listener: enough");
    assert_eq!((Arc::strong_count(&token), jit.code_in_use()), (2, 0));
}
