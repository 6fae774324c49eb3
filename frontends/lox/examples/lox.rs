//! Runs a Lox script: `lox FILE [--interpret | --eager | --stress] [--stats]`.

use davit_lox::Config;
use std::process::ExitCode;

fn main() -> Result<ExitCode, Box<dyn std::error::Error>> {
    let (mut config, mut file, mut stats) = (Config::default(), None, false);
    for arg in std::env::args().skip(1) {
        match arg.as_str() {
            "--interpret" => config = Config::interpret(),
            "--eager" => config = Config::eager(),
            "--stress" => config = Config::stress(),
            "--stats" => stats = true,
            _ => file = Some(arg),
        }
    }
    let source = std::fs::read_to_string(file.ok_or("name a script")?)?;
    let outcome = davit_lox::run(&source, &config, &mut std::io::stdout());
    if stats {
        eprintln!("{:?}", outcome.stats);
    }
    let Err(error) = outcome.result else { return Ok(ExitCode::SUCCESS) };
    eprintln!("{error}");
    Ok(error.status().unwrap_or(1).into())
}
