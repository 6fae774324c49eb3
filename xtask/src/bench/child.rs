//! Runs a command as a child process, and reads its `--stats` line.
//!
//! A fresh process per sample means that nothing is cached or warm, that peak memory is the sample's
//! own, and that a compiler can be cut off.

use std::io::{Read, Seek};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use wait_timeout::ChildExt;

use crate::stats::{Stats, millis};

/// What a process that ended with status 0 left behind.
pub struct Finished {
    /// Its standard output.
    pub output: Vec<u8>,
    /// Its standard error.
    pub errors: String,
    /// From its start to its end.
    pub wall_ms: f64,
}

/// The error for a process that was stopped at its time limit.
#[derive(Debug, thiserror::Error)]
#[error("cut off after {0:?}")]
pub struct CutOff(pub Duration);

/// Runs `command` to its end, or for `limit`. Any exit status but 0 is an error.
pub fn run(command: &mut Command, limit: Option<Duration>) -> Result<Finished> {
    // Unlike pipes, files need no reader while we wait.
    let files = [tempfile::tempfile()?, tempfile::tempfile()?];
    command.stdin(Stdio::null()).stdout(files[0].try_clone()?).stderr(files[1].try_clone()?);
    let start = Instant::now();
    let mut child = command.spawn().with_context(|| format!("cannot start {command:?}"))?;
    if let Some(limit) = limit
        && child.wait_timeout(limit)?.is_none()
    {
        child.kill()?;
        child.wait()?;
        bail!(CutOff(limit));
    }
    let status = child.wait()?;
    let wall_ms = millis(start.elapsed());

    let [mut output, mut errors] = [Vec::new(), Vec::new()];
    for (mut file, bytes) in files.into_iter().zip([&mut output, &mut errors]) {
        file.rewind()?;
        file.read_to_end(bytes)?;
    }
    let errors = String::from_utf8_lossy(&errors).into_owned();
    ensure!(status.success(), "{command:?} failed ({status})\n{}", errors.trim_end());
    Ok(Finished { output, errors, wall_ms })
}

/// The first line that `program --version` prints, if the program is installed.
pub fn version(program: &str) -> Option<String> {
    let output = run(Command::new(program).arg("--version"), None).ok()?.output;
    String::from_utf8_lossy(&output).lines().next().map(String::from)
}

impl Finished {
    /// The statistics come last, but the program may have left a line of its own unfinished.
    pub fn stats(&self) -> Result<Stats> {
        let line = self.errors.lines().last().unwrap_or_default();
        let stats = line.match_indices('{').find_map(|(start, _)| serde_json::from_str(&line[start..]).ok());
        stats.with_context(|| format!("no statistics were printed:\n{}", self.errors))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statistics_are_found_after_the_programs_own_errors() {
        let found = |errors: String| Finished { output: Vec::new(), errors, wall_ms: 0.0 }.stats().ok();
        let mut stats = Stats { compile_ms: 1.5, run_ms: Some(2.0), code_bytes: 3, ..Stats::default() };
        stats.stages.insert("emit".into(), 0.5.into());
        let line = serde_json::to_string(&stats).unwrap();
        for noise in ["", "a warning\n", "unfinished {\"line\": "] {
            assert_eq!(found(format!("{noise}{line}\n")).as_ref(), Some(&stats));
        }
        assert_eq!(found("a warning\n{}\n".into()), None);
    }

    #[test]
    fn only_a_process_that_outlasts_its_limit_is_cut_off() {
        let error = run(Command::new("sleep").arg("1000"), Some(Duration::ZERO)).err().unwrap();
        assert!(error.is::<CutOff>());
        let limit = Some(Duration::from_secs(1000));
        assert_eq!(run(Command::new("echo").arg("done"), limit).unwrap().output, b"done\n");
        assert!(!run(&mut Command::new("false"), limit).err().unwrap().is::<CutOff>());
    }
}
