//! Compiles the two halves of a generator.
//!
//! The start function imports a host function that owns the resume function and the layout, and gives each
//! new frame a share in them. So either half lives for as long as something can still run it.

use crate::{FrameSpec, header};
use davit_jit_runtime::{Builder, Draft, Error, Func, Imports, Jit};
use davit_pass_generators::{Layout, Split, split};
use std::sync::Arc;

/// What a frame's [`header::OWNER`] has a share in.
pub(crate) struct Code {
    pub resume: Func,
    pub layout: Layout,
}

/// A compiled generator function.
#[derive(Clone, Debug)]
pub struct Generator {
    start: Func,
    frame_words: usize,
}

impl Generator {
    /// Finishes, splits and compiles the generator in `builder`, like [`Jit::compile_with`].
    pub fn compile(
        jit: &Jit,
        builder: &mut Builder,
        spec: &FrameSpec,
        imports: &Imports,
    ) -> Result<Self, Error> {
        let Split { start, resume, attach, layout } = split(builder.finish()?.func(), spec)?;
        let (mut half, frame_words) = (Builder::default(), layout.words());
        half.adopt(&resume);
        let code = Arc::new(Code { resume: jit.compile_with(&mut half, imports)?, layout });

        let fill_header = move |args: &mut [u64]| {
            let frame = std::ptr::with_exposed_provenance_mut::<u64>(args[0] as usize);
            // SAFETY: only the start function calls this, with the frame that it is about to fill. Whoever
            // runs that function vouches for its holder.
            unsafe {
                frame.add(header::RESUME).write(code.resume.address() as u64);
                frame.add(header::OWNER).write(Arc::into_raw(code.clone()).expose_provenance() as u64);
            }
            Ok(())
        };
        let (name, signature) = (&start.decls.functions[attach].name, start.decls.signature_of(attach));
        // SAFETY: the closure gives no results, and needs little stack.
        let host = unsafe { jit.host_function(name, signature.clone(), fill_header) }?;
        half.adopt(&start);
        Ok(Self { start: jit.compile_with(&mut half, imports.clone().func(attach, &host))?, frame_words })
    }

    /// Like [`Generator::compile`], with the imports, assumptions and exit handler of `draft`.
    pub fn from_draft(jit: &Jit, mut draft: Draft, spec: &FrameSpec) -> Result<Self, Error> {
        let imports = std::mem::take(draft.imports());
        Self::compile(jit, &mut draft, spec, &imports)
    }

    /// The function that makes a generator. It takes the generator's parameters, runs up to the initial
    /// yield, and returns the holder of the suspended frame.
    ///
    /// The frame must be 8-byte aligned and [large enough](Self::frame_words), and its header zero.
    pub fn start(&self) -> &Func {
        &self.start
    }

    /// The size of a frame in 8-byte words. The `frame_size` instruction gives the same in bytes.
    pub fn frame_words(&self) -> usize {
        self.frame_words
    }
}
