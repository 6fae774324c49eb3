//! `run`: compiles a file and calls one of its functions.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, bail, ensure};
use davit_jit_runtime::ir::text::Constant;
use davit_jit_runtime::{self as jit, Type};
use davit_wasm::{Engine, Error, Imports, Module, Store, Val, ValType, Wasi};

use crate::debugging::Debugging;
use crate::lox;
use crate::program::{Input, Program};
use crate::stats::millis;

/// The entry point of a WASI command.
const START: &str = "_start";
/// What a WASI library wants called before any other of its exports.
const INITIALIZE: &str = "_initialize";

/// The arguments of `run`.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    debugging: Debugging,
    #[command(flatten)]
    mode: lox::Mode,
    /// The function to call [default: _start if there is one, else main]
    #[arg(long, value_name = "NAME")]
    invoke: Option<String>,
    /// An environment variable for a WASI program, which inherits none
    #[arg(long, value_name = "NAME=VALUE", value_parser = variable)]
    env: Vec<(String, String)>,
    /// The function's arguments, or a WASI program's
    #[arg(last = true)]
    args: Vec<OsString>,
}

/// The status other than 0 with which a program ended itself, and with which this process should.
#[derive(Debug, thiserror::Error)]
#[error("the program exited with status {0}")]
pub struct ExitStatus(pub u8);

/// Runs the command.
pub fn run(args: Args) -> Result<()> {
    if args.input.is_lox() {
        let is_plain = args.invoke.is_none() && args.env.is_empty() && args.args.is_empty();
        ensure!(is_plain, "a Lox script takes no --invoke, --env or arguments");
        return lox::run(&args.input, args.debugging.options(&args.input)?, &args.mode);
    }
    ensure!(args.mode.is_default(), "--interpret, --eager and --stress are for .lox files");
    let (program, mut stats) = args.input.compile(args.debugging.options(&args.input)?)?;
    let start = Instant::now();
    let outcome = match &program {
        Program::Wasm(engine, module) => run_wasm(&args, engine, module),
        Program::Ir(module) => run_ir(&args, module),
    };
    stats.run_ms = Some(millis(start.elapsed()));
    let (results, status) = match outcome {
        Ok(results) => (results, 0),
        Err(error) => match error.downcast_ref() {
            Some(&Error::Exit(status)) => (Vec::new(), status),
            _ => return Err(error),
        },
    };
    let mut out = std::io::stdout().lock();
    results.iter().try_for_each(|result| writeln!(out, "{result}"))?;
    if args.input.stats {
        stats.print()?;
    }
    // A status that does not fit must not be taken for success.
    ensure!(status == 0, ExitStatus(status.try_into().unwrap_or(u8::MAX)));
    Ok(())
}

fn run_wasm(args: &Args, engine: &Engine, module: &Module) -> Result<Vec<String>> {
    let exports = |wanted| module.exports().any(|(name, _)| name == wanted);
    let name = match &args.invoke {
        Some(name) => name,
        None if exports(START) => START,
        None if exports("main") => "main",
        None => bail!("the module exports neither `{START}` nor `main`; name a function with --invoke"),
    };
    let (program_args, function_args) = args.args.split_at(if name == START { args.args.len() } else { 0 });

    let wasi = Wasi::default().inherit_streams().args([args.input.file.as_os_str().as_bytes()]);
    let wasi = wasi.args(program_args.iter().map(|arg| arg.as_bytes()));
    let wasi = args.env.iter().fold(wasi, |wasi, (name, value)| wasi.env(name, value));
    let (mut store, mut imports) = (Store::new(engine), Imports::default());
    if !module.imports().is_empty() {
        wasi.define(&mut store, &mut imports)?;
    }
    let instance = store.instantiate(module, &imports)?;

    let func = store.exported_func(instance, name)?;
    let values = parse_args(name, store.func_type(func).params(), function_args, parse_value)?;
    if name != INITIALIZE && exports(INITIALIZE) {
        store.invoke(instance, INITIALIZE, &[])?;
    }
    Ok(store.call(func, &values)?.into_iter().map(show_value).collect())
}

fn run_ir(args: &Args, module: &jit::Module) -> Result<Vec<String>> {
    ensure!(args.env.is_empty(), "--env is for WASI programs");
    let name = args.invoke.as_deref().unwrap_or("main");
    let func = module.find(name).with_context(|| format!("the file defines no function `{name}`"))?;
    let signature = func.signature();
    let mut words = parse_args(name, &signature.params, &args.args, parse_words)?.concat();
    words.resize(words.len().max(signature.result_words()), 0);
    // SAFETY: IR has raw pointers, so whoever asks to run a file vouches for it, as for any native program.
    unsafe { func.call(&mut words) }.map_err(|trap| anyhow!("{trap:#}"))?;
    let mut words = words.into_iter().map(u128::from);
    let show = |&ty| match (ty, words.next().unwrap_or(0)) {
        (Type::V128, low) => Val::V128(low | words.next().unwrap_or(0) << 64).to_string(),
        (_, bits) => Constant { ty, bits: bits as u64 }.to_string(),
    };
    Ok(signature.results.iter().map(show).collect())
}

/// Reads `args` as the parameters of `function`, which have the `types`.
fn parse_args<T: Copy, V>(
    function: &str,
    types: &[T],
    args: &[OsString],
    parse: fn(T, &str) -> Result<V>,
) -> Result<Vec<V>> {
    let (wanted, given) = (types.len(), args.len());
    let plural = if wanted == 1 { "" } else { "s" };
    ensure!(wanted == given, "`{function}` takes {wanted} argument{plural} after `--`, but got {given}");
    types.iter().zip(args).map(|(&ty, arg)| parse(ty, &arg.to_string_lossy())).collect()
}

fn parse_bits(ty: Type, text: &str) -> Result<u64> {
    Ok(Constant::parse(ty, text).map_err(anyhow::Error::msg)?.bits)
}

fn parse_words(ty: Type, text: &str) -> Result<Vec<u64>> {
    match ty {
        Type::V128 => parse_vector(text).map(|bits| vec![bits as u64, (bits >> 64) as u64]),
        _ => Ok(vec![parse_bits(ty, text)?]),
    }
}

/// A vector is one hexadecimal number, with lane 0 in its lowest bits.
fn parse_vector(text: &str) -> Result<u128> {
    let bits = text.strip_prefix("0x").and_then(|digits| u128::from_str_radix(digits, 16).ok());
    bits.with_context(|| format!("`{text}` is not a v128, which is `0x` and up to 32 hexadecimal digits"))
}

fn parse_value(ty: ValType, text: &str) -> Result<Val> {
    Ok(match (ty, text) {
        (ValType::I32, _) => Val::I32(parse_bits(Type::I32, text)? as i32),
        (ValType::I64, _) => Val::I64(parse_bits(Type::I64, text)? as i64),
        (ValType::F32, _) => Val::F32(f32::from_bits(parse_bits(Type::F32, text)? as u32)),
        (ValType::F64, _) => Val::F64(f64::from_bits(parse_bits(Type::F64, text)?)),
        (ValType::V128, _) => Val::V128(parse_vector(text)?),
        (ValType::FuncRef, "null") => Val::FuncRef(None),
        (ValType::FuncRef, _) => bail!("the only funcref that can be written is `null`"),
        (ValType::ExternRef, "null") => Val::ExternRef(None),
        (ValType::ExternRef, _) => Val::ExternRef(Some(parse_bits(Type::I32, text)? as u32)),
    })
}

/// Floats are written as arguments are, with the payload of a NaN.
fn show_value(value: Val) -> String {
    match value {
        Val::F32(_) => Constant { ty: Type::F32, bits: value.bits() }.to_string(),
        Val::F64(_) => Constant { ty: Type::F64, bits: value.bits() }.to_string(),
        _ => value.to_string(),
    }
}

fn variable(text: &str) -> Result<(String, String)> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).context("it has no `=`")
}
