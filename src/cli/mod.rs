//! Arguments and rendering. Each command has a file of its own.

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Launches the cheapest nodes that pending pods fit on, and retires expired, drifted or wasteful ones.
#[derive(Parser)]
#[command(name = "tenon", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {}

/// Runs the `tenon` command with the process's arguments.
pub fn main() -> ExitCode {
    match Arguments::try_parse() {
        Ok(arguments) => match arguments.command {},
        Err(error) => error.exit(),
    }
}
