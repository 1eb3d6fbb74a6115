//! Logs, which go to standard error.

use std::io::IsTerminal;

use clap::{Args, ValueEnum};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;

#[derive(Args)]
#[command(next_help_heading = "Logging")]
pub struct LogArgs {
    /// The least that is logged. RUST_LOG, if set, takes its place
    #[arg(long, env = "LOG_LEVEL", value_name = "LEVEL", default_value = "info", ignore_case = true, global = true)]
    log_level: Level,
    /// [default: json for `run` unless it writes to a terminal, else text]
    #[arg(long, env = "LOG_FORMAT", value_name = "FORMAT", ignore_case = true, global = true)]
    log_format: Option<Format>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Level {
    Debug,
    Info,
    Warn,
    Error,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

impl LogArgs {
    /// A service's logs are read by a collector, and so are JSON by default.
    pub fn start(&self, is_service: bool) {
        let level = match self.log_level {
            Level::Debug => LevelFilter::DEBUG,
            Level::Info => LevelFilter::INFO,
            Level::Warn => LevelFilter::WARN,
            Level::Error => LevelFilter::ERROR,
        };
        // Other crates log every request at the lower levels.
        // kube also logs each failed request, which its caller reports better.
        let others = level.min(LevelFilter::WARN);
        let ours = |_| EnvFilter::new(format!("{others},kube_client::client=off,tenon={level}"));
        let colour = anstream::AutoStream::choice(&std::io::stderr()) != anstream::ColorChoice::Never;
        let logs = tracing_subscriber::fmt()
            .with_env_filter(EnvFilter::try_from_default_env().unwrap_or_else(ours))
            .with_writer(std::io::stderr)
            .with_target(false);
        let usual = if is_service && !std::io::stderr().is_terminal() { Format::Json } else { Format::Text };
        match self.log_format.unwrap_or(usual) {
            Format::Json => logs.json().flatten_event(true).init(),
            Format::Text => logs.with_ansi(colour).init(),
        }
    }
}
