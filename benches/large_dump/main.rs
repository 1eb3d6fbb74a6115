//! Writes a seeded dump of a large cluster as `kubectl get` would, and measures `tenon plan` on it.
//!
//! `cargo bench --bench large_dump -- [--nodes N] [--fleet half-empty,full,mixed] [--format yaml,json]`

mod fleet;
mod objects;
#[path = "../sandbox/usage.rs"]
mod usage;
mod writer;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Context;
use clap::Parser;
use serde_json::Value;

use fleet::Fleet;
use usage::Usage;
use writer::{Format, Writer};

#[derive(Parser)]
struct Arguments {
    /// Each has 30 pods
    #[arg(long, default_value_t = 5000)]
    nodes: usize,
    #[arg(long, value_delimiter = ',', default_value = "half-empty,full,mixed")]
    fleet: Vec<Fleet>,
    #[arg(long, value_delimiter = ',', default_value = "yaml,json")]
    format: Vec<Format>,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Leave the dumps and their plans in this folder
    #[arg(long, value_name = "FOLDER")]
    keep: Option<PathBuf>,
    /// Passed by cargo
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> anyhow::Result<()> {
    let (arguments, scratch) = (Arguments::parse(), tempfile::tempdir()?);
    let folder = arguments.keep.as_deref().unwrap_or(scratch.path());
    fs::create_dir_all(folder)?;
    println!(
        "| Fleet | Format | File | Nodes | Pods | Wall | CPU | Reading | Planning | Peak memory | Nodes removed |"
    );
    println!("|{}", "---|".repeat(11));
    for (fleet, format) in arguments.fleet.iter().flat_map(|fleet| arguments.format.iter().map(move |own| (fleet, own)))
    {
        let path = folder.join(format!("{fleet:?}.{format:?}").to_lowercase());
        let mut writer = Writer::create(&path, *format)?;
        fleet.write(arguments.nodes, arguments.seed, &mut writer)?;
        writer.finish()?;
        println!("| {fleet:?} | {format:?} | {} MiB | {} |", fs::metadata(&path)?.len() >> 20, measure(&path)?);
        if arguments.keep.is_none() {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

fn measure(dump: &Path) -> anyhow::Result<String> {
    let (plan, log) = (dump.with_added_extension("plan"), dump.with_added_extension("log"));
    let mut command = Command::new(std::env::var_os("TENON_BIN").unwrap_or_else(|| env!("CARGO_BIN_EXE_tenon").into()));
    command.args(["plan", "-o", "json", "--log-level", "debug", "--log-format", "json", "--now", objects::NOW, "-f"]);
    command.arg(dump).env_clear().stdout(File::create(&plan)?).stderr(File::create(&log)?);
    let (ran, log) = (Usage::of_run(&mut command), fs::read_to_string(log)?);
    let (wall, usage) = ran.with_context(|| log.clone())?;
    let lines: Vec<Value> = log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    let phases = |verb: &'static str| {
        lines.iter().filter(move |line| line["message"].as_str().is_some_and(|text| text.starts_with(verb)))
    };
    let seconds = |verb| phases(verb).filter_map(|line| line["seconds"].as_f64()).sum::<f64>();
    let read = phases("read").next().unwrap_or(&Value::Null);
    let plan: Value = serde_json::from_str(&fs::read_to_string(plan)?)?;
    let moves = plan["disrupt"].as_array().into_iter().flatten();
    let removed: usize = moves.filter_map(|planned| Some(planned["nodes"].as_array()?.len())).sum();
    Ok(format!(
        "{} | {} | {wall:.1} s | {:.1} s | {:.1} s | {:.2} s | {} MiB | {removed}",
        read["nodes"],
        read["pods"],
        usage.cpu_seconds,
        seconds("read"),
        seconds("planned"),
        usage.peak_mebibytes
    ))
}
