//! Judges cases in a child process, since wrong machine code crashes or hangs as often as it miscomputes.
//!
//! The two sides exchange lines of JSON: an input one way and its verdict the other. A child that dies
//! or falls silent has given its verdict too, and the next input starts a new one.

use super::{Choices, Input, Target};
use serde::{Deserialize, Serialize};
use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, Write};
use std::panic;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, mpsc};
use std::time::Duration;

/// How a case failed.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
pub enum Fault {
    /// The judge disagrees with the compiler.
    #[error("{0}")]
    Wrong(String),
    /// Something panicked.
    #[error("{0}")]
    Panic(String),
    /// The process died.
    #[error("the process crashed: {0}")]
    Crash(String),
    /// There was no verdict in time.
    #[error("the case did not finish")]
    Hang,
}

/// What a case is made from.
#[derive(Serialize, Deserialize)]
pub enum Origin {
    /// Its target's generator, with these choices.
    Choices(Input),
    /// The text of its file.
    File(String),
}

/// The size of a case that passes, or its fault.
type Verdict = Result<u64, Fault>;

/// The child's side: answers the requests on standard input until it closes.
pub fn serve() -> io::Result<()> {
    static LAST_PANIC: Mutex<String> = Mutex::new(String::new());
    let last_panic = || LAST_PANIC.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    panic::set_hook(Box::new(move |info| *last_panic() = info.to_string()));
    for line in io::stdin().lines() {
        let (name, origin): (String, Origin) = serde_json::from_str(&line?)?;
        let target = Target::named(&name).ok_or_else(|| io::Error::other(format!("no target `{name}`")))?;
        let judge = || {
            let case = match origin {
                Origin::Choices(input) => Ok((target.generate)(&Choices::new(input))),
                Origin::File(text) => (target.read)(text.trim_start_matches('\u{feff}')),
            };
            let size = case.and_then(|case| case.judge().map(|()| case.size() as u64));
            size.map_err(|error| Fault::Wrong(format!("{error:#}")))
        };
        let verdict: Verdict =
            panic::catch_unwind(judge).unwrap_or_else(|_| Err(Fault::Panic(last_panic().clone())));
        writeln!(io::stdout(), "{}", serde_json::to_string(&verdict)?)?;
    }
    Ok(())
}

/// The parent's side.
pub struct Worker {
    command: Command,
    running: Option<Running>,
}

struct Running {
    child: Child,
    replies: mpsc::Receiver<io::Result<String>>,
}

impl Worker {
    /// A worker whose children are `program`, which must run [`serve`] if it is given `--worker`.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let mut command = Command::new(program);
        command.arg("--worker").stdin(Stdio::piped()).stdout(Stdio::piped());
        Self { command, running: None }
    }

    /// Judges the case that `target` makes from `origin`.
    pub fn judge(&mut self, target: &Target, origin: &Origin, patience: Duration) -> io::Result<Verdict> {
        let mut running = self.running.take().map_or_else(|| self.start(), Ok)?;
        let request = serde_json::to_string(&(target.name, origin))? + "\n";
        running.child.stdin.as_mut().expect("the input is piped").write_all(request.as_bytes())?;
        match running.replies.recv_timeout(patience) {
            Ok(reply) => {
                let verdict: Verdict = serde_json::from_str(&reply?)?;
                // A panic may have poisoned what the next case would use.
                self.running = (!matches!(verdict, Err(Fault::Panic(_)))).then_some(running);
                Ok(verdict)
            }
            Err(mpsc::RecvTimeoutError::Timeout) => Ok(Err(Fault::Hang)),
            Err(mpsc::RecvTimeoutError::Disconnected) => {
                Ok(Err(Fault::Crash(running.child.wait()?.to_string())))
            }
        }
    }

    fn start(&mut self) -> io::Result<Running> {
        let mut child = self.command.spawn()?;
        let output = BufReader::new(child.stdout.take().expect("the output is piped"));
        let (sender, replies) = mpsc::channel();
        std::thread::spawn(move || output.lines().try_for_each(|line| sender.send(line)));
        Ok(Running { child, replies })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // Either call fails only if the child is gone already.
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
