//! The names of a module's functions and data. They need not differ: `name#2` is the third `name`.

use super::diagnostic::{Parsed, fail};
use super::lexer::write_name;
use super::syntax::Global;
use crate::Declarations;
use foldhash::HashMap;
use std::fmt::{self, Write};

pub(super) struct Globals<'a> {
    pub functions: Namespace<'a>,
    pub data: Namespace<'a>,
}

impl<'a> Globals<'a> {
    pub fn new(decls: &'a Declarations) -> Self {
        Self {
            functions: Namespace::new("function", decls.functions.values().map(|decl| &*decl.name)),
            data: Namespace::new("data", decls.data.values().map(|data| &*data.name)),
        }
    }
}

pub(super) struct Namespace<'a> {
    what: &'static str,
    /// By id: the name, and how many earlier ids have it too.
    names: Vec<(&'a str, usize)>,
    ids: HashMap<&'a str, smallvec::SmallVec<[u32; 2]>>,
}

impl<'a> Namespace<'a> {
    fn new(what: &'static str, names: impl Iterator<Item = &'a str>) -> Self {
        let mut space = Self { what, names: Vec::new(), ids: HashMap::default() };
        for (id, name) in (0..).zip(names) {
            let namesakes = space.ids.entry(name).or_default();
            space.names.push((name, namesakes.len()));
            namesakes.push(id);
        }
        space
    }

    pub fn find(&self, Global { name, ordinal }: &Global) -> Parsed<u32> {
        let (what, text) = (self.what, &*name.text);
        match (self.ids.get(text).map_or(&[][..], |ids| ids), *ordinal) {
            ([], _) => fail(name.at, format!("no {what} is called `{text}`")),
            (&[id], None) => Ok(id),
            (ids, Some(ordinal)) if ordinal < ids.len() => Ok(ids[ordinal]),
            (ids, _) => fail(
                name.at,
                format!("say which {what} `{text}` is meant, from `#0` to `#{}`", ids.len() - 1),
            ),
        }
    }

    pub fn write(&self, out: &mut impl Write, id: usize) -> fmt::Result {
        let Some(&(name, ordinal)) = self.names.get(id) else { return write!(out, "undeclared#{id}") };
        write_name(out, name)?;
        if self.ids[name].len() > 1 { write!(out, "#{ordinal}") } else { Ok(()) }
    }
}
