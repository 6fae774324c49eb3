//! Random C prototypes, each both as C source and as a [`CSignature`].

use davit_jit_runtime::c_abi::{CRecord, CSignature, CType};
use fastrand::Rng;

/// The most parameters of a prototype.
pub const MAX_PARAMS: usize = 20;

/// Each scalar's name, and that of what it is promoted to.
const SCALARS: [(CType, &str, &str); 12] = [
    (CType::I8, "signed char", "int"),
    (CType::U8, "unsigned char", "int"),
    (CType::I16, "short", "int"),
    (CType::U16, "unsigned short", "int"),
    (CType::I32, "int", "int"),
    (CType::U32, "unsigned", "unsigned"),
    (CType::I64, "long", "long"),
    (CType::U64, "unsigned long", "unsigned long"),
    (CType::PTR, "void *", "void *"),
    (CType::F32, "float", "double"),
    (CType::F64, "double", "double"),
    (CType::M128, "__m128", "__m128"),
];

/// Value 0 is the result, and the others are the parameters. Each is read from `from` and written to `to`.
const PRELUDE: &str = "#include <stdarg.h>\n#include <stddef.h>\n#include <xmmintrin.h>
struct { void *from, *to; } values[64];\n";

/// A type that the C source has declared.
#[derive(Clone)]
pub struct Named {
    pub ty: CType,
    name: String,
    promoted: String,
    /// Which of its bytes are not padding.
    pub used: Vec<bool>,
}

pub struct Prototype {
    pub params: Vec<Named>,
    pub result: Option<Named>,
    pub signature: CSignature,
    /// For messages.
    pub text: String,
}

/// Writes a C file, in which the compiler also checks each type's layout.
pub struct Generator {
    rng: Rng,
    pub source: String,
    names: usize,
    /// Indices of `SCALARS` that the current prototype favours, so that it runs out of one kind of register.
    palette: Vec<usize>,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed), source: PRELUDE.into(), names: 0, palette: Vec::new() }
    }

    /// Adds `callee_N`, which copies its parameters and its result, and `caller_N`, which calls its
    /// argument and does the same from the other side.
    pub fn prototype(&mut self, number: usize) -> Prototype {
        self.palette = match self.rng.usize(..4) {
            0 => vec![9, 9, 9, 10, 10, 11],
            1 => vec![0, 1, 2, 3, 4, 9, 9],
            2 => vec![4, 6, 9, 9, 10],
            _ => (0..SCALARS.len()).collect(),
        };
        let params: Vec<_> = (0..self.rng.usize(1..=MAX_PARAMS)).map(|_| self.value()).collect();
        let result = (!self.one_in(8)).then(|| self.value());
        let ellipsis = self.one_in(3).then(|| self.rng.usize(1..=params.len()));
        let types: Vec<_> = params.iter().map(|param| param.ty.clone()).collect();
        let result_type = result.as_ref().map(|result| &result.ty);
        let signature = match ellipsis {
            Some(fixed) => CSignature::variadic(&types[..fixed], &types[fixed..], result_type),
            None => CSignature::new(&types, result_type),
        };

        let fixed = ellipsis.unwrap_or(params.len());
        let numbered = || params.iter().zip(1..);
        let mut list: Vec<_> =
            numbered().take(fixed).map(|(param, n)| format!("{} a{n}", param.name)).collect();
        list.extend(ellipsis.map(|_| "...".into()));
        let (list, returns) = (list.join(", "), result.as_ref().map_or("void", |result| &result.name));
        let text = format!("{returns} callee_{number}({list})");
        let mut body =
            ellipsis.map_or(String::new(), |last| format!("va_list rest; va_start(rest, a{last});\n"));
        for (Named { name, promoted, .. }, n) in numbered() {
            let value = if n <= fixed { format!("a{n}") } else { format!("va_arg(rest, {promoted})") };
            body += &format!("*({name} *)values[{n}].to = {value};\n");
        }
        let args: Vec<_> =
            numbered().map(|(param, n)| format!("*({} *)values[{n}].from", param.name)).collect();
        let mut call = format!("f({});", args.join(", "));
        if result.is_some() {
            body += &format!("return *({returns} *)values[0].from;");
            call = format!("*({returns} *)values[0].to = {call}");
        }
        self.source +=
            &format!("{text} {{\n{body} }}\nvoid caller_{number}({returns} (*f)({list})) {{ {call} }}\n");
        Prototype { params, result, signature: signature.unwrap(), text }
    }

    /// The type of a parameter or result: most often an aggregate that may fit in registers.
    fn value(&mut self) -> Named {
        if self.one_in(3) {
            return self.scalar();
        }
        let limit = if self.one_in(6) { 300 } else { 16 };
        loop {
            let declared = self.source.len();
            let record = self.record(2);
            if record.used.len() <= limit {
                return record;
            }
            self.source.truncate(declared);
        }
    }

    fn scalar(&mut self) -> Named {
        let (ty, name, promoted) = SCALARS[self.palette[self.rng.usize(..self.palette.len())]].clone();
        Named { used: vec![true; ty.size() as usize], ty, name: name.into(), promoted: promoted.into() }
    }

    fn field(&mut self, depth: u32) -> Named {
        match self.rng.usize(..if depth == 0 { 1 } else { 5 }) {
            3 => self.record(depth - 1),
            4 => {
                let (element, length) = (self.field(depth - 1), self.rng.usize(1..8));
                let ty = element.ty.array(length as u64).unwrap();
                self.declare(ty, &element.name, &format!("[{length}]"), element.used.repeat(length))
            }
            _ => self.scalar(),
        }
    }

    fn record(&mut self, depth: u32) -> Named {
        let fields: Vec<_> = (0..self.rng.usize(1..5)).map(|_| self.field(depth)).collect();
        let (mut record, keyword) =
            if self.one_in(4) { (CRecord::union(), "union") } else { (CRecord::structure(), "struct") };
        let mut text = format!("{keyword} ");
        if self.one_in(4) {
            record = record.packed();
            text += "__attribute__((packed))";
        }
        if let Some(align) = self.alignment() {
            record = record.aligned(align);
            text += &format!("__attribute__((aligned({align})))");
        }
        text += "{ ";
        for (number, field) in fields.iter().enumerate() {
            let align = self.alignment();
            record = record.aligned_field(&field.ty, align.unwrap_or(1));
            let attribute =
                align.map_or(String::new(), |align| format!(" __attribute__((aligned({align})))"));
            text += &format!("{} f{number}{attribute}; ", field.name);
        }
        let ty = record.finish().unwrap();
        let mut used = vec![false; ty.size() as usize];
        for (field, &offset) in fields.iter().zip(ty.offsets()) {
            used[offset as usize..].iter_mut().zip(&field.used).for_each(|(ours, theirs)| *ours |= theirs);
        }
        self.declare(ty, &(text + "}"), "", used)
    }

    fn declare(&mut self, ty: CType, before: &str, after: &str, used: Vec<bool>) -> Named {
        self.names += 1;
        let name = format!("t{}", self.names);
        let mut layout = format!("sizeof({name}) == {} && _Alignof({name}) == {}", ty.size(), ty.align());
        for (number, offset) in ty.offsets().iter().enumerate() {
            layout += &format!(" && offsetof({name}, f{number}) == {offset}");
        }
        self.source += &format!("typedef {before} {name}{after};\n_Static_assert({layout}, \"layout\");\n");
        Named { ty, promoted: name.clone(), name, used }
    }

    fn alignment(&mut self) -> Option<u32> {
        let bits = if self.one_in(30) { 5..7 } else { 1..5 };
        self.one_in(10).then(|| 1 << self.rng.u32(bits))
    }

    fn one_in(&mut self, n: u32) -> bool {
        self.rng.u32(..n) == 0
    }
}
