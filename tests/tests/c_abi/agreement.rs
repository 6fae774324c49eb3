//! Generated prototypes, with the system's C compiler on one side of each call and Davit on the other.
//!
//! Every value starts on a page of its own and must arrive on another. `DAVIT_C_SEEDS=N` tries more seeds.

use crate::generate::{Generator, MAX_PARAMS, Named, Prototype};
use crate::pages::Page;
use davit_jit_runtime::c_abi::{CError, CType};
use davit_jit_runtime::{Builder, Jit, Signature, Type, Value};
use libloading::Library;
use std::process::Command;

const PROTOTYPES: usize = 300;

#[test]
#[ignore = "needs cc"]
fn generated_prototypes_agree_with_the_c_compiler() {
    let engines: Vec<_> = crate::engines().collect();
    let mut pages: Vec<_> = (0..=MAX_PARAMS).map(|_| [Page::new(), Page::new()]).collect();
    for seed in 0..std::env::var("DAVIT_C_SEEDS").map_or(2, |seeds| seeds.parse().unwrap()) {
        let mut generator = Generator::new(seed);
        let prototypes: Vec<_> = (0..PROTOTYPES).map(|number| generator.prototype(number)).collect();
        let path = format!("{}/c_abi_{seed}.c", env!("CARGO_TARGET_TMPDIR"));
        let library = compile(&path, &generator.source);
        // SAFETY: only the symbol's address is used.
        let address = |name: &str| *unsafe { library.get::<usize>(name.as_bytes()) }.unwrap();
        for (number, prototype) in prototypes.iter().enumerate() {
            let mut trial = Trial { prototype, path: &path, pages: &mut pages, table: address("values") };
            for jit in &engines {
                trial.call_c(jit, address(&format!("callee_{number}")));
                trial.be_called(jit, address(&format!("caller_{number}")));
            }
        }
    }
}

fn compile(path: &str, source: &str) -> Library {
    std::fs::write(path, source).unwrap();
    let object = format!("{path}.so");
    let flags = ["-shared", "-fPIC", "-w", "-Wno-psabi", "-o", &object, path];
    assert!(Command::new("cc").args(flags).status().expect("cannot run cc").success());
    // SAFETY: the library has no initializers.
    unsafe { Library::new(object) }.unwrap()
}

struct Trial<'a> {
    prototype: &'a Prototype,
    path: &'a str,
    pages: &'a mut [[Page; 2]],
    /// The address of the C file's `values`.
    table: usize,
}

const FROM: usize = 0;
const TO: usize = 1;

impl Trial<'_> {
    fn call_c(&mut self, jit: &Jit, callee: usize) {
        let Prototype { params, result, signature, .. } = self.prototype;
        let mut b = Builder::new("caller", Signature::default());
        let args: Vec<_> = params.iter().zip(1..).map(|(param, n)| self.read(&mut b, n, &param.ty)).collect();
        let sig = b.declare().signature(signature.signature().clone());
        let into = result.iter().find(|result| is_record(&result.ty)).map(|_| self.address(&mut b, 0, TO));
        match signature.call_with(&mut b, &args, into, |b, args| b.call_native(sig, callee, args)) {
            Ok(Some(value)) if into.is_none() => self.write(&mut b, 0, &result.as_ref().unwrap().ty, value),
            Ok(_) => {}
            Err(error) => {
                let align = params.iter().map(|param| param.ty.align()).find(|&align| align > 16);
                return assert_eq!(Some(error), align.map(CError::OverAligned));
            }
        }
        b.ret(&[]);
        let func = jit.compile(&mut b).unwrap();
        // SAFETY: the function and its callee touch only the values that `check` prepares.
        self.check("Davit calls C", || unsafe { func.call(&mut []) }.unwrap());
    }

    fn be_called(&mut self, jit: &Jit, caller: usize) {
        let Prototype { params, result, signature, .. } = self.prototype;
        let mut b = Builder::new("callee", signature.signature().clone());
        for ((value, param), n) in signature.receive(&mut b).unwrap().into_iter().zip(params).zip(1..) {
            self.write(&mut b, n, &param.ty, value);
        }
        let result = result.as_ref().map(|result| self.read(&mut b, 0, &result.ty));
        signature.ret(&mut b, result).unwrap();
        let func = jit.compile(&mut b).unwrap();
        // SAFETY: the caller takes a pointer to a function of this prototype.
        let caller: extern "C" fn(usize) = unsafe { std::mem::transmute(caller) };
        self.check("C calls Davit", || caller(func.address()));
    }

    /// Makes the `call` with each value at the start of its page, and then at the end.
    fn check(&mut self, direction: &str, call: impl Fn()) {
        let Prototype { params, result, text, .. } = self.prototype;
        let values: Vec<_> = result.iter().zip(0..).chain(params.iter().zip(1..)).collect();
        let mut rng = fastrand::Rng::with_seed(text.len() as u64);
        for at_end in [false, true] {
            for &(Named { used, .. }, n) in &values {
                let [from, to] = self.pages[n].each_mut().map(|page| page.place(used.len(), at_end));
                // With this bit clear no float is a NaN, which promotion might change.
                from.fill_with(|| rng.u8(..) & !0x10);
                // SAFETY: the table has room for `MAX_PARAMS`, and this is the only thread that uses it.
                unsafe {
                    (self.table as *mut [*mut u8; 2]).add(n).write([from.as_mut_ptr(), to.as_mut_ptr()])
                };
            }
            call();
            for &(Named { used, .. }, n) in &values {
                let [sent, arrived] = self.pages[n].each_mut().map(|page| {
                    let bytes = page.inspect(used.len(), at_end)?.iter().zip(used);
                    Some(bytes.map(|(&byte, &used)| if used { byte } else { 0 }).collect::<Vec<_>>())
                });
                assert!(
                    sent.is_some() && sent == arrived,
                    "{direction}: value {n} of `{text}` in {} went from {sent:x?} to {arrived:x?}",
                    self.path
                );
            }
        }
    }

    fn address(&self, b: &mut Builder, n: usize, side: usize) -> Value {
        let entry = b.pointer(self.table + 16 * n + 8 * side);
        b.load(Type::Ptr, entry, 0)
    }

    fn read(&self, b: &mut Builder, n: usize, ty: &CType) -> Value {
        let address = self.address(b, n, FROM);
        if is_record(ty) { address } else { b.load(ty.ir(), address, 0) }
    }

    fn write(&self, b: &mut Builder, n: usize, ty: &CType, value: Value) {
        let (address, size) = (self.address(b, n, TO), b.iconst(Type::I64, ty.size().into()));
        if is_record(ty) { b.mem_copy(address, value, size) } else { b.store(address, 0, value) }
    }
}

fn is_record(ty: &CType) -> bool {
    !ty.offsets().is_empty()
}
