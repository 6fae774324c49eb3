//! `bench`: measures Davit against its peers.

/// The options of `bench`.
#[derive(clap::Args)]
pub struct Args {
    /// `programs`, `large`, or a folder of modules
    suites: Vec<String>,
}

/// Runs the suites.
pub fn run(args: Args) -> anyhow::Result<()> {
    anyhow::bail!("no such suite: {}", args.suites.join(" "))
}
