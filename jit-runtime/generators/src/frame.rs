//! What a client does with the frame of a generator.

use crate::code::Code;
use crate::{State, header};
use davit_jit_runtime::ir::{Deopt, Status};
use davit_jit_runtime::{Func, Trap};
use smallvec::SmallVec;
use std::sync::Arc;

/// How a resumed generator stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// It yielded this value.
    Yielded(u64),
    /// It returned this value.
    Returned(u64),
}

/// Why a generator gave no value.
#[derive(Debug, thiserror::Error)]
pub enum ResumeError {
    /// It is running.
    #[error("the generator is already running")]
    Running,
    /// It is finished.
    #[error("the generator is finished")]
    Finished,
    /// It trapped, and counts as running until it is closed.
    #[error(transparent)]
    Trap(#[from] Trap),
}

/// A view of the frame of a generator, in the client's memory. Copying the words moves the frame.
///
/// From its initial yield until it is [closed](Self::close) or [deoptimized](Self::deoptimize), a frame keeps
/// its code alive, even once it is finished.
#[derive(Debug)]
pub struct Frame(*mut u64);

impl Frame {
    /// The frame whose first word is at `address`.
    ///
    /// # Safety
    ///
    /// There must be a frame that a [start function](crate::Generator::start) has filled, or else a header of
    /// zeros. While the view lasts, nothing else may use or move it; and of a frame that has been copied,
    /// only one copy may be used. A running frame may be closed only if its code has exited or trapped.
    pub unsafe fn at(address: *mut u64) -> Self {
        Self(address)
    }

    /// What the generator is doing.
    pub fn state(&self) -> State {
        State::from_word(self.header()[header::STATE])
    }

    /// The live references, as words that a collector may change. Only a suspended frame has any.
    pub fn roots(&mut self) -> &mut [u64] {
        let Some(Code { layout, .. }) = self.code() else { return &mut [] };
        // SAFETY: the frame has as many words as its layout says, and this view alone uses them.
        layout.roots(unsafe { std::slice::from_raw_parts_mut(self.0, layout.words()) })
    }

    /// The snapshot of the yield at which the generator is suspended, if it is, with its values.
    pub fn decode(&self) -> Option<Deopt> {
        let layout = &self.code()?.layout;
        // SAFETY: as in `roots`.
        layout.decode(unsafe { std::slice::from_raw_parts(self.0, layout.words()) })
    }

    /// The function that resumes the generator, unless the frame is closed.
    pub fn resumer(&self) -> Option<&Func> {
        self.code().map(|code| &code.resume)
    }

    /// Runs the generator up to its next yield, sending it a value or an error. `leading` is the context, and
    /// then the holder. If the code exits, its handler's results are the value and the [`Status`].
    ///
    /// # Safety
    ///
    /// As for [`Func::call`]; and the holder must be that of this frame.
    pub unsafe fn resume(self, leading: &[u64], sent: Result<u64, u64>) -> Result<Step, ResumeError> {
        let resume = self.suspended()?.resume.clone();
        let mut words = SmallVec::<[u64; 8]>::from_slice(leading);
        words.extend([sent.unwrap_or_else(|error| error), sent.is_err().into()]);
        if words.len() != resume.signature().param_words() {
            let wanted = resume.signature().param_words() - 2;
            let cause = format!("resuming takes {wanted} leading words, but {} are given", leading.len());
            return Err(Trap::host(cause).into());
        }
        // SAFETY: the contract is the caller's.
        unsafe { resume.call(&mut words) }?;
        Ok(if words[1] == Status::Yielded as u64 {
            Step::Yielded(words[0])
        } else {
            Step::Returned(words[0])
        })
    }

    /// Closes a suspended generator, and gives its snapshot for the client's interpreter to go on from.
    /// The owned values pass to the caller. To allocate while reading it, pass it to
    /// [`Jit::with_state`](davit_jit_runtime::Jit::with_state).
    pub fn deoptimize(self) -> Result<Deopt, ResumeError> {
        self.suspended()?;
        self.take().ok_or(ResumeError::Finished)
    }

    /// Makes the generator finished, and lets go of its code. If it is suspended, `release` gets each value
    /// that its snapshot owns. Closing it again does nothing.
    pub fn close(self, release: impl FnMut(u64)) {
        let deopt = self.take().unwrap_or_default();
        deopt.values().filter(|(_, note)| note.owned).filter_map(|(datum, _)| datum.bits()).for_each(release);
    }

    fn take(self) -> Option<Deopt> {
        let (deopt, code) = (self.decode(), self.owner());
        // SAFETY: this view alone uses the header, whose share in the code came from `Arc::into_raw`, and which
        // no longer names it.
        unsafe {
            self.0.write_bytes(0, header::WORDS);
            if !code.is_null() {
                drop(Arc::from_raw(code));
            }
        }
        deopt
    }

    fn suspended(&self) -> Result<&Code, ResumeError> {
        match self.state() {
            State::Running => Err(ResumeError::Running),
            State::Finished => Err(ResumeError::Finished),
            State::Suspended(_) => self.code().ok_or(ResumeError::Finished),
        }
    }

    fn code(&self) -> Option<&Code> {
        // SAFETY: the frame's share keeps the code alive, and only `take`, which ends the view, gives it up.
        unsafe { self.owner().as_ref() }
    }

    fn owner(&self) -> *const Code {
        std::ptr::with_exposed_provenance(self.header()[header::OWNER] as usize)
    }

    fn header(&self) -> [u64; header::WORDS] {
        // SAFETY: every frame has a header.
        unsafe { self.0.cast::<[u64; header::WORDS]>().read() }
    }
}
