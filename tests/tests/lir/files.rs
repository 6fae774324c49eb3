//! The `.lir` files. `; run: f(1, 2) == 3` and `; run: f(0) traps [in CALLER]` make calls, and
//! `; error: CAUSE` marks the line on which its function is refused.

use crate::*;
use davit_ir_core::text::Constant;

fn run(module: &Module, call: &str) {
    let ((name, rest), whole) = (call.split_once('(').unwrap(), call);
    let ((args, outcome), func) = (rest.split_once(')').unwrap(), module.find(name).unwrap());
    let bits = |ty, text: &str| Constant::parse(ty, text.trim()).unwrap().bits;
    let signature = func.signature();
    let mut words: Vec<_> =
        signature.params.iter().zip(args.split(',')).map(|(&ty, arg)| bits(ty, arg)).collect();
    words.resize(words.len().max(1), 0);
    // SAFETY: the files touch only their own frames and code.
    match (unsafe { func.call(&mut words) }, outcome.trim().strip_prefix("traps")) {
        (Ok(()), None) => assert_eq!(words[0], bits(signature.results[0], &outcome[3..]), "{whole}"),
        (Err(trap), Some(place)) => {
            assert!(format!("{trap:#}").contains(place.trim_start_matches(" in ")), "{whole}")
        }
        (result, _) => panic!("{whole} gave {result:?}"),
    }
}

#[test]
fn they_run_however_they_are_saved() {
    let mut calls = 0;
    for (path, clean) in sources("lir").into_iter().filter(|file| !file.1.contains("; error:")) {
        let foreign = format!("\u{feff}{}", clean.trim_end().replace('\n', "\r\n").replace("    ", "\t"));
        for (source, cpu) in cpus().flat_map(|cpu| [(&clean, cpu), (&foreign, cpu)]) {
            let items = parse(source, cpu).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
            items.iter().for_each(|item| _ = generate(source, item, &Target::new(cpu)).unwrap());
            let module = link(&items, cpu);
            calls += source
                .lines()
                .filter_map(|line| line.strip_prefix("; run: "))
                .map(|call| run(&module, call))
                .count();
        }
    }
    assert!(calls >= 30);
}

#[test]
fn errors_point_at_their_lines() {
    let mut wrong = Vec::new();
    for source in include_str!("../../files/lir/errors.lir").split("\n\n").skip(1) {
        let marked =
            source.lines().zip(1..).find_map(|(text, line)| Some((line, text.split_once("; error: ")?.1)));
        let outcome = parse(source, Cpu::V2)
            .map_err(Into::into)
            .and_then(|items| generate(source, &items[0], &Target::new(Cpu::V2)));
        let ((line, cause), error) =
            (marked.unwrap(), outcome.err().and_then(|error| error.downcast::<text::ParseError>().ok()));
        if !error.as_ref().is_some_and(|error| error.line == line && error.cause.contains(cause)) {
            wrong.push(format!("{source}\ngave {error:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

#[test]
fn the_caret_is_under_the_operand() {
    let source = "func f() {\n    store.64 [none], 1.5\n    ret\n}";
    let error = generate(source, &parse(source, Cpu::V2).unwrap()[0], &Target::new(Cpu::V2)).unwrap_err();
    assert!(
        error.to_string().ends_with("2 |     store.64 [none], 1.5\n  |                      ^"),
        "{error}"
    );
}

/// `count` variables are bound to the parameter, and as many instructions follow.
fn with_variables(count: usize) -> anyhow::Result<Code> {
    let debug: String = (0..count).map(|number| format!(".debug v{number} = %x\n")).collect();
    let source = format!("func f(i64) {{\n entry def %x:i64@rdi\n{debug}{}ret\n}}", "nop\n".repeat(count));
    generate(&source, &parse(&source, Cpu::V2)?[0], &Target::new(Cpu::V2))
}

#[test]
fn variables_have_a_limit() {
    assert_eq!(with_variables(300).unwrap().variables.len(), 300);
    assert!(with_variables(6000).unwrap_err().to_string().contains("too many debug values"));
}

/// The slot and the arguments are each within their own limit.
#[test]
fn the_frame_has_a_limit() {
    let with_arguments = |bytes: u32| {
        let source = format!("func f() {{\n.slot $s size {}\n.outgoing {bytes}\nret\n}}", 1 << 30);
        generate(&source, &parse(&source, Cpu::V2)?[0], &Target::new(Cpu::V2))
    };
    with_arguments(1 << 28).unwrap();
    let error = with_arguments((1 << 28) + 16).unwrap_err().to_string();
    assert!(error.contains("its stack frame is over 1.25 GB"), "{error}");
}

/// Whatever a slip of the pen makes of a file is compiled or refused, and nothing panics.
#[test]
fn mistakes_are_errors() {
    let example = include_str!("../../../examples/hand-built-lir/src/machine.lir").to_owned();
    let texts: Vec<_> = sources("lir").into_iter().map(|file| file.1).chain([example]).collect();
    let functions: Vec<_> =
        texts.iter().flat_map(|text| text.split("\n\n")).filter(|text| !text.contains("; error")).collect();
    let word = regex_lite::Regex::new(r"[%$&]?\w+|(?s:.)").unwrap();
    let split = |text| word.find_iter(text).map(|found| found.as_str()).collect::<Vec<_>>();
    let all: Vec<_> = texts.iter().flat_map(|text| split(text)).filter(|word| word.len() > 1).collect();
    let (mut rng, mut compiled) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..6000 {
        let mut words = split(functions[rng.usize(..functions.len())]);
        let places: Vec<_> = (0..words.len()).filter(|&at| words[at] != " ").collect();
        let [at, other] = [(); 2].map(|()| places[rng.usize(..places.len())]);
        words[at] = [words[other], all[rng.usize(..all.len())], "", "4294967295", "-1", "0"][rng.usize(..6)];
        let source = words.concat();
        let outcome = std::panic::catch_unwind(|| {
            let items = parse(&source, Cpu::V3).unwrap_or_default();
            items.iter().filter(|item| generate(&source, item, &Target::new(Cpu::V3)).is_ok()).count()
        });
        compiled += outcome.unwrap_or_else(|_| panic!("on\n{source}"));
    }
    assert!(compiled > 500, "{compiled}");
}
