//! Where a client keeps the frames of its generators.

use crate::header;
use davit_ir_core::*;
use davit_ir_ssa::Builder;

/// Where frames are, and what each resumption passes. One value serves all of a client's generators.
#[derive(Clone, Copy, Debug, Default)]
pub struct FrameSpec {
    /// How many of the generator's first parameters each resumption passes again, so that they need no saving.
    pub context: usize,
    /// The offset of the frame in its holder.
    pub offset: i32,
    /// The tag to take off a holder that is a `ref`, to get its address.
    pub tag: Option<Tag>,
    /// The barrier for storing references into a holder. It may use only the context parameters.
    pub barrier: Option<WriteBarrier>,
}

impl FrameSpec {
    /// The signature that resumes a generator of `value`s, but for its convention, which is the generator's.
    pub fn resume_signature(context: &[Type], holder: Type, value: Type) -> Signature {
        Signature::new(context.iter().copied().chain([holder, value, Type::I32]), [value, Type::I32])
    }

    /// Builds code that resumes whichever compiled generator `holder` has, and gives its value and [`Status`].
    /// `sig` is the [signature](Self::resume_signature) for `args`: the context, the holder, a value and whether
    /// that is an error. `during` describes the caller's frames meanwhile.
    pub fn resume(
        &self,
        b: &mut Builder,
        sig: SigId,
        args: &[Value],
        during: Option<Value>,
    ) -> (Value, Value) {
        let [holder, sent] = [0, 1].map(|i| args.get(self.context + i).copied().unwrap_or(Value::MISSING));
        let (base, null) = (self.base(b, holder), b.null(Type::Ptr));
        let code = b.load(Type::Ptr, base, self.offset_of(header::RESUME));
        let (value, status, done) = (b.variable(b.type_of(sent)), b.variable(Type::I32), b.block());
        let (nothing, finished) = (b.null(b.type_of(sent)), b.iconst(Type::I32, Status::Finished as i64));
        b.set(value, nothing);
        b.set(status, finished);
        let is_closed = b.icmp(IntCond::Eq, code, null);
        b.jump_when(is_closed, true, done, Hint::Unlikely);
        during.into_iter().for_each(|snapshot| b.during_call(snapshot));
        let results = b.call_indirect(sig, code, args);
        for (index, variable) in [value, status].into_iter().enumerate() {
            b.set(variable, results.get(index).copied().unwrap_or(Value::MISSING));
        }
        b.jump(done);
        b.switch_to(done);
        (b.get(value), b.get(status))
    }

    /// The address to which [`Self::offset_of`] is relative.
    pub(crate) fn base(&self, b: &mut Builder, holder: Value) -> Value {
        self.tag.map_or(holder, |tag| b.untag(tag, holder))
    }

    pub(crate) fn offset_of(&self, word: usize) -> i32 {
        self.offset.wrapping_add(8 * word as i32)
    }
}
