//! What files can reach outside themselves: a page of memory, and C functions to import.

use davit_interp::Interpreter;
use davit_jit_runtime::{Declarations, Imports};
use rustix::mm::{MapFlags, MprotectFlags, ProtFlags, mmap_anonymous, mprotect, munmap};
use std::ffi::c_void;
use std::ops::Range;

const SIZE: usize = 4096;

/// One page, between two that cannot be touched.
pub struct Page(*mut c_void);

impl Page {
    pub fn new() -> rustix::io::Result<Self> {
        // SAFETY: the kernel chooses the address, and only the middle of the new mapping is changed.
        unsafe {
            let page =
                Self(mmap_anonymous(std::ptr::null_mut(), 3 * SIZE, ProtFlags::empty(), MapFlags::PRIVATE)?);
            mprotect(page.0.byte_add(SIZE), SIZE, MprotectFlags::READ | MprotectFlags::WRITE)?;
            Ok(page)
        }
    }

    pub fn addresses(&self) -> Range<usize> {
        let start = self.0.expose_provenance() + SIZE;
        start..start + SIZE
    }

    /// Gives the contents, and fills the page with the low byte of each address, so that it ends in `ff`.
    pub fn reset(&mut self) -> [u8; SIZE] {
        const PATTERN: [u8; SIZE] = {
            let (mut bytes, mut index) = ([0; SIZE], 0);
            while index < SIZE {
                bytes[index] = index as u8;
                index += 1;
            }
            bytes
        };
        // SAFETY: the middle page is mapped and writable, and no code that could touch it is running.
        unsafe { self.0.byte_add(SIZE).cast::<[u8; SIZE]>().replace(PATTERN) }
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, which nothing uses any more.
        unsafe { munmap(self.0, 3 * SIZE) }.unwrap();
    }
}

/// Returned in `rax` and `xmm0`.
#[repr(C)]
struct Sums(u64, f64);

/// Returned through a pointer.
#[repr(C)]
struct Three(u64, u64, u64);

/// Has arguments of both classes on the stack, and gives each a weight of its own.
#[rustfmt::skip]
extern "C" fn weigh(
    a: u8, p: f32, b: u16, q: f64, c: u32, r: f64, d: u64, s: f64, e: u64, t: f64, f: u64, u: f64,
    g: u8, v: f64, w: f64, x: f32, h: u32, y: f64,
) -> Sums {
    let integers = [a.into(), b.into(), c.into(), d, e, f, g.into(), h.into()];
    let floats = [p.into(), q, r, s, t, u, v, w, x.into(), y];
    Sums(
        integers.into_iter().fold(0, |sum, n| sum.wrapping_mul(10).wrapping_add(n)),
        floats.into_iter().fold(0.0, |sum, n| sum * 10.0 + n),
    )
}

extern "C" fn count_from(n: u64) -> Three {
    Three(n, n.wrapping_add(1), n.wrapping_add(2))
}

/// How far the caller's stack was from 16-byte alignment.
#[unsafe(naked)]
extern "C" fn misalignment() -> u64 {
    std::arch::naked_asm!("lea rax, [rsp + 8]", "and eax, 15", "ret")
}

type Model = fn(&[u64]) -> Vec<u64>;

/// Each import's name, address, signature and meaning for the interpreter.
fn natives() -> [(&'static str, *const (), &'static str, Model); 3] {
    let weigh_model: Model = |args| {
        let [a, p, b, q, c, r, d, s, e, t, f, u, g, v, w, x, h, y] = args.try_into().unwrap();
        let [q, r, s, t, u, v, w, y] = [q, r, s, t, u, v, w, y].map(f64::from_bits);
        let [p, x] = [p, x].map(|bits| f32::from_bits(bits as u32));
        let sums = weigh(a as _, p, b as _, q, c as _, r, d, s, e, t, f, u, g as _, v, w, x, h as _, y);
        vec![sums.0, sums.1.to_bits()]
    };
    let count_model: Model = |args| {
        let Three(a, b, c) = count_from(args[0]);
        vec![a, b, c]
    };
    let weigh_signature = "(i8, f32, i16, f64, i32, f64, i64, f64, i64, f64, i64, f64, i8, f64, f64, f32, i32, f64) \
        -> (i64, f64) conv c";
    [
        ("weigh", weigh as _, weigh_signature, weigh_model),
        ("count_from", count_from as _, "(i64) -> (i64, i64, i64) conv c", count_model),
        ("misalignment", misalignment as _, "() -> i64 conv c", |_| vec![0]),
    ]
}

pub fn imports(decls: &Declarations) -> Imports {
    let mut imports = Imports::new();
    for (name, address, signature, _) in natives() {
        if let Some(id) = decls.find(name) {
            assert_eq!(decls.signature_of(id).to_string(), signature);
            // SAFETY: the signature is the function's own, and it needs next to no stack.
            unsafe { imports.address(id, address.addr()) };
        }
    }
    imports
}

pub fn link(interpreter: &mut Interpreter, decls: &Declarations) {
    for (name, _, _, model) in natives() {
        if let Some(id) = decls.find(name) {
            interpreter.import(id, move |args| Ok(model(args)));
        }
    }
}
