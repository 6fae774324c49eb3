//! Times this crate beside the Apache `thrift` crate, for `cargo xtask bench thrift`.
//!
//! For each shape that is named as an argument, or for all, it prints a line: the name, the bytes of a message,
//! and the nanoseconds for a message to be encoded by Davit, encoded by `thrift`, decoded by Davit and decoded
//! by `thrift`. `-O0` and `--cpu=v2` set Davit's levels.

/// What `thrift --gen rs messages.thrift` writes, unchanged.
#[allow(missing_docs, clippy::all)]
mod messages;
mod samples;

use std::error::Error;
use std::hint::black_box;
use std::time::{Duration, Instant};

use davit_example_thrift::{Codec, Value};
use davit_jit_runtime::{Cpu, OptLevel, Options};
use fastrand::Rng;
use thrift::protocol::{TBinaryInputProtocol, TBinaryOutputProtocol, TSerializable};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The different messages of a shape, which take turns.
const MESSAGES: usize = 16;

/// Checks a shape, and times it in slices of some length. Gives the figures of its line.
type Shape = fn(&Options, Duration) -> Result<Vec<f64>>;

const SHAPES: [(&str, Shape); 5] = [
    ("reading", |options, slice| compare(options, slice, "Reading", samples::reading)),
    ("request", |options, slice| compare(options, slice, "Request", samples::request)),
    ("batch", |options, slice| compare(options, slice, "Batch", samples::batch)),
    ("series", |options, slice| compare(options, slice, "Series", samples::series)),
    ("article", |options, slice| compare(options, slice, "Article", samples::article)),
];

fn main() -> Result<()> {
    let (mut options, mut names) = (Options::default(), Vec::new());
    for argument in std::env::args().skip(1) {
        match argument.as_str() {
            "-O0" => options.opt_level = OptLevel::O0,
            "-O1" | "-O2" | "-O3" => options.opt_level = OptLevel::Full,
            "--cpu=v2" => options.target.cpu = Cpu::V2,
            "--cpu=v3" => options.target.cpu = Cpu::V3,
            _ if argument.starts_with('-') => return Err(format!("`{argument}` is not an option").into()),
            _ => names.push(argument),
        }
    }
    for (name, shape) in
        SHAPES.iter().filter(|shape| names.is_empty() || names.iter().any(|name| name == shape.0))
    {
        let figures: Vec<_> =
            shape(&options, Duration::from_millis(1))?.iter().map(|n| format!("{n:.1}")).collect();
        println!("{name} {}", figures.join(" "));
    }
    Ok(())
}

fn compare<T>(options: &Options, slice: Duration, root: &str, sample: fn(&mut Rng) -> T) -> Result<Vec<f64>>
where
    T: TSerializable + PartialEq,
{
    let codec = Codec::compile(options.clone(), include_str!("messages.thrift"), root)?;
    let write = |value: &T, out: &mut Vec<u8>| {
        value.write_to_out_protocol(&mut TBinaryOutputProtocol::new(out, true))
    };
    let read = |bytes: &[u8]| T::read_from_in_protocol(&mut TBinaryInputProtocol::new(bytes, true));

    let mut rng = Rng::with_seed(1);
    let mut cases: Vec<(T, Value, Vec<u8>)> = Vec::new();
    for _ in 0..MESSAGES {
        let (value, mut theirs, mut ours) = (sample(&mut rng), Vec::new(), Vec::new());
        write(&value, &mut theirs)?;
        let message = codec.decode(&theirs)?;
        codec.encode(&message, &mut ours)?;
        if ours != theirs || read(&ours)? != value {
            return Err(format!("the two sides disagree on a {root}").into());
        }
        cases.push((value, message, theirs));
    }

    // Both sides encode into a buffer that has room already, and drop what they decode.
    let [mut ours, mut theirs] = [Vec::new(), Vec::new()];
    type Job<'a, T> = &'a mut dyn FnMut(&(T, Value, Vec<u8>)) -> bool;
    let mut jobs: [Job<T>; 4] = [
        &mut |(_, message, _)| {
            ours.clear();
            codec.encode(message, black_box(&mut ours)).is_ok()
        },
        &mut |(value, _, _)| {
            theirs.clear();
            write(value, black_box(&mut theirs)).is_ok()
        },
        &mut |(_, _, bytes)| black_box(&codec.decode(bytes)).is_ok(),
        &mut |(_, _, bytes)| black_box(&read(bytes)).is_ok(),
    ];
    let bytes = cases.iter().map(|case| case.2.len()).sum::<usize>();
    // Enough messages between two looks at the clock for its cost to vanish.
    let repeats = 100_000usize.div_ceil(bytes);
    let mut best = [f64::INFINITY; 4];
    for _ in 0..if slice.is_zero() { 1 } else { 40 } {
        for (job, best) in jobs.iter_mut().zip(&mut best) {
            let (start, mut count) = (Instant::now(), 0);
            while count == 0 || start.elapsed() < slice {
                if !(0..repeats).all(|_| cases.iter().all(|case| job(black_box(case)))) {
                    return Err(format!("a {root} was refused").into());
                }
                count += repeats * MESSAGES;
            }
            *best = best.min(start.elapsed().as_nanos() as f64 / count as f64);
        }
    }
    Ok([bytes as f64 / MESSAGES as f64].into_iter().chain(best).collect())
}

#[test]
fn both_sides_agree_on_every_shape() -> Result<()> {
    SHAPES.iter().try_for_each(|(_, shape)| shape(&Options::default(), Duration::ZERO).map(drop))
}
