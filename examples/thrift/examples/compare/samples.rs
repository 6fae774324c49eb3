//! Seeded messages of each shape.

use std::ops::Range;

use fastrand::Rng;

use crate::messages::*;

pub fn reading(rng: &mut Rng) -> Reading {
    Reading {
        time: rng.i64(..),
        sensor: rng.i32(..),
        value: rng.f64().into(),
        calibrated: rng.bool(),
        quality: rng.bool().then(|| rng.i16(..)),
        channel: rng.bool().then(|| rng.i8(..)),
    }
}

pub fn request(rng: &mut Rng) -> Request {
    Request {
        id: rng.i64(..),
        method: word(rng, 4..16),
        path: word(rng, 10..60),
        timeout: rng.bool().then(|| rng.i32(..)),
        headers: several(rng, 2..7, |rng| (word(rng, 4..16), word(rng, 4..40))),
        body: rng.bool().then(|| several(rng, 16..200, |rng| rng.u8(..))),
    }
}

pub fn batch(rng: &mut Rng) -> Batch {
    let tag = |rng: &mut Rng| {
        let kind = rng.u8(..4);
        Tag {
            key: word(rng, 4..20),
            text: (kind < 2).then(|| word(rng, 2..40)),
            number: (kind == 2).then(|| rng.i64(..)),
            flag: (kind == 3).then(|| rng.bool()),
        }
    };
    let span = |rng: &mut Rng| Span {
        trace: rng.i64(..),
        id: rng.i64(..),
        parent: (rng.u8(..8) != 0).then(|| rng.i64(..)),
        operation: word(rng, 6..30),
        start: rng.i64(..),
        duration: rng.i32(..),
        tags: several(rng, 0..8, tag),
    };
    Batch { service: word(rng, 6..20), spans: several(rng, 150..250, span) }
}

pub fn series(rng: &mut Rng) -> Series {
    Series {
        name: word(rng, 10..30),
        times: several(rng, 900..1000, |rng| rng.i64(..)),
        values: several(rng, 900..1000, |rng| rng.f64().into()),
        histogram: several(rng, 20..60, |rng| (rng.i32(..), rng.i64(..))),
    }
}

pub fn article(rng: &mut Rng) -> Article {
    let paragraph = |rng: &mut Rng| {
        let letters = if rng.u8(..3) == 0 { 'а'..='я' } else { 'a'..='z' };
        several(rng, 100..600, |rng| if rng.u8(..6) == 0 { ' ' } else { rng.char(letters.clone()) })
    };
    Article { id: rng.i64(..), title: word(rng, 20..80), paragraphs: several(rng, 20..40, paragraph) }
}

fn word(rng: &mut Rng, len: Range<usize>) -> String {
    several(rng, len, Rng::alphanumeric)
}

fn several<T, C: FromIterator<T>>(rng: &mut Rng, count: Range<usize>, one: impl Fn(&mut Rng) -> T) -> C {
    (0..rng.usize(count)).map(|_| one(rng)).collect()
}
