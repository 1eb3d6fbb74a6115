//! Measures the controller's memory and CPU time on a large cluster in a real API server.
//!
//! `GOGC=50 cargo bench --bench scale -- [--nodes N | --burst PODS]`

mod burst;
mod etcd;
#[path = "../large_dump/fleet.rs"]
mod fleet;
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/e2e/harness/mod.rs"]
mod harness;
#[allow(dead_code, reason = "the dump benchmark uses the rest")]
#[path = "../large_dump/objects.rs"]
mod objects;
mod stage;
#[path = "../sandbox/usage.rs"]
mod usage;
mod watching;

use std::time::Duration;

use clap::Parser;

use stage::Stage;

#[derive(Parser)]
struct Arguments {
    /// Each has 30 pods
    #[arg(long, default_value_t = 5000)]
    nodes: usize,
    /// How long each phase after the start-up lasts
    #[arg(long, default_value = "4m", value_parser = humantime::parse_duration)]
    phase: Duration,
    /// Start instead with no node and so many pending pods, and kill the controller halfway through its launches
    #[arg(long, value_name = "PODS", conflicts_with_all = ["nodes", "phase"])]
    burst: Option<usize>,
    /// Passed by cargo
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> anyhow::Result<()> {
    let (arguments, stage) = (Arguments::parse(), Stage::start()?);
    match arguments.burst {
        Some(pods) => burst::measure(&stage, pods),
        None => watching::measure(&stage, arguments.nodes, arguments.phase),
    }
}
