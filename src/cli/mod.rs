//! Arguments and rendering. Each command has a file of its own.

mod crds;
mod demo;
mod forwarded;
mod logging;
mod output;
mod provider;
mod sandbox;
mod settings;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Launches the cheapest nodes that pending pods fit on, and retires expired, drifted or wasteful ones.
#[derive(Parser)]
#[command(name = "tenon", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    logging: logging::LogArgs,
}

#[derive(Subcommand)]
enum Command {
    Sandbox(sandbox::SandboxArgs),
    Crds(crds::CrdsArgs),
}

/// Runs the `tenon` command with the process's arguments.
pub fn main() -> ExitCode {
    // Several crates here use rustls, and none of them chooses its cryptography.
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but it is what kube is built with")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let Arguments { command, logging } = Arguments::parse();
    logging.start(false);
    let outcome = match command {
        Command::Sandbox(arguments) => block_on(arguments.run()),
        Command::Crds(arguments) => arguments.run(),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::error(&error);
            ExitCode::FAILURE
        }
    }
}

fn block_on(command: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    tokio::runtime::Runtime::new()?.block_on(command)
}
