//! The names of a module's functions, data and references. They need not differ: `name#2` is the third `name`.

use super::diagnostic::{Parsed, fail};
use super::lexer::write_name;
use super::syntax::Global;
use crate::{Declarations, Node, Opcode};
use foldhash::HashMap;
use std::fmt::{self, Write};

pub(super) struct Globals<'a> {
    pub functions: Namespace<'a>,
    pub data: Namespace<'a>,
    pub references: Namespace<'a>,
}

impl<'a> Globals<'a> {
    pub fn new(decls: &'a Declarations) -> Self {
        Self {
            functions: Namespace::new("function", decls.functions.values().map(|decl| &*decl.name)),
            data: Namespace::new("data", decls.data.values().map(|data| &*data.name)),
            references: Namespace::new("reference", decls.references.values().map(|decl| &*decl.name)),
        }
    }
}

pub(super) struct Namespace<'a> {
    what: &'static str,
    ids: HashMap<&'a str, smallvec::SmallVec<[u32; 2]>>,
}

impl<'a> Namespace<'a> {
    fn new(what: &'static str, names: impl Iterator<Item = &'a str>) -> Self {
        let mut space = Self { what, ids: HashMap::default() };
        for (id, name) in (0..).zip(names) {
            space.ids.entry(name).or_default().push(id);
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

    fn ordinals(&self) -> HashMap<u32, usize> {
        let shared = self.ids.values().filter(|ids| ids.len() > 1);
        shared.flat_map(|ids| ids.iter().copied().zip(0..)).collect()
    }
}

/// For each function, piece of data and reference that shares its name: how many earlier ones have it.
#[derive(Clone, Debug)]
pub(crate) struct Ordinals([HashMap<u32, usize>; 3]);

impl Ordinals {
    pub(super) fn new(decls: &Declarations) -> Self {
        let Globals { functions, data, references } = Globals::new(decls);
        Self([functions, data, references].map(|space| space.ordinals()))
    }

    /// Writes the name of what `node` refers to.
    pub(super) fn write(&self, out: &mut impl Write, decls: &Declarations, node: &Node) -> fmt::Result {
        let (space, name) = match node.op {
            Opcode::DataAddr => (1, decls.data.get(node.data()).map(|decl| &decl.name)),
            Opcode::Embedded => (2, decls.references.get(node.reference()).map(|decl| &decl.name)),
            _ => (0, decls.functions.get(node.func()).map(|decl| &decl.name)),
        };
        let id = node.args[2].0;
        let Some(name) = name else { return write!(out, "undeclared#{id}") };
        write_name(out, name)?;
        self.0[space].get(&id).map_or(Ok(()), |ordinal| write!(out, "#{ordinal}"))
    }
}
