//! Runs Lox programs in every mode, and checks that they all do the same.

mod generated;
mod jit;
mod scripts;

use davit_lox::{Config, Stats};

/// What a program prints, followed by any error with its status.
fn transcript(source: &str, config: &Config) -> (String, Stats) {
    let mut output = Vec::new();
    let outcome = davit_lox::run(source, config, &mut output);
    let error = outcome.result.err().map(|error| format!("{error}\nexit {}\n", error.status().unwrap()));
    assert_eq!(outcome.stats.refusals, [""; 0], "in\n{source}");
    (String::from_utf8(output).unwrap() + &error.unwrap_or_default(), outcome.stats)
}

/// Compiles after little feedback, and at the same moments in every run.
fn early() -> Config {
    Config { threshold: Some(2), ..Config::eager() }
}

/// The interpreter's transcript, which every other mode must repeat.
fn in_all_modes(name: &str, source: &str) -> String {
    let expected = transcript(source, &Config::interpret()).0;
    let modes = [
        ("default", Config::default()),
        ("eager", Config::eager()),
        ("stress", Config::stress()),
        ("early", early()),
        ("early under stress", Config { stress: true, ..early() }),
    ];
    for (mode, config) in modes {
        assert_eq!(transcript(source, &config).0, expected, "{name} differs in the mode `{mode}`:\n{source}");
    }
    expected
}
