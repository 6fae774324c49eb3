//! Notes where frames are while they are on the stack, and names them once they are gone.

use crate::registry::{Place, Registry};
use crate::walk::Walked;
use crate::{Backtrace, Frame};
use davit_ir_core::SourcePos;

/// The sites of the innermost visible frames, in a form that a signal handler can fill.
pub(crate) struct Sites {
    /// Each with whether the frame is in a call. One more than a backtrace keeps, to tell if it is truncated.
    sites: [(usize, bool); Backtrace::LIMIT + 1],
    len: usize,
}

impl Sites {
    pub fn new() -> Self {
        Self { sites: [(0, false); _], len: 0 }
    }

    pub fn is_full(&self) -> bool {
        self.len == self.sites.len()
    }

    pub fn add(&mut self, frame: &Walked<'_>) {
        if frame.place.function.visible && !self.is_full() {
            self.sites[self.len] = (frame.cursor.site(), frame.cursor.in_call);
            self.len += 1;
        }
    }

    /// Names the frames, whose code must still be registered.
    pub fn resolve(&self, registry: &Registry) -> Backtrace {
        let kept = &self.sites[..self.len.min(Backtrace::LIMIT)];
        let frames = kept.iter().filter_map(|&(site, in_call)| Some(describe(registry.find(site)?, in_call)));
        Backtrace { frames: frames.collect(), truncated: self.is_full() }
    }
}

fn describe(place: Place<'_>, in_call: bool) -> Frame {
    let (function, tables) = (place.function, place.tables().filter(|_| in_call));
    let at_exit =
        || tables.and_then(|(tables, next)| Some(tables.exits.decode(tables.exit_returning_to(next)?)));
    let position = function.frames.site(place.offset).map(|site| site.position);
    let during = tables.and_then(|(tables, next)| tables.call_returning_to(next)).unwrap_or_default();
    Frame {
        name: function.name.to_string(),
        id: function.id,
        position: position.or_else(|| Some(at_exit()?.position)).unwrap_or(SourcePos::NONE),
        described: during.frames.iter().rev().map(|frame| frame.resume).collect(),
    }
}
