//! Measures `tenon plan` on a burst into an empty cluster: its cost, its bound, its time and its memory.
//!
//! `cargo bench --bench plan -- --catalog F --pools F --workload F [--copies 1,10]`
//! `cargo bench --bench plan -- --yardsticks F`

#[allow(dead_code, reason = "the other benchmarks read the CPU time")]
#[path = "sandbox/usage.rs"]
mod usage;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use clap::Parser;
use serde::Deserialize;
use serde_json::{Value, json};

use usage::Usage;

#[derive(Parser)]
struct Arguments {
    #[arg(long, value_name = "FILE", requires_all = ["pools", "workload"])]
    catalog: Option<PathBuf>,
    #[arg(long, value_name = "FILE")]
    pools: Option<PathBuf>,
    #[arg(long, value_name = "FILE")]
    workload: Option<PathBuf>,
    /// Plan the workload this many times over, each copy in a namespace of its own
    #[arg(long, value_delimiter = ',', default_value = "1")]
    copies: Vec<usize>,
    /// A CSV of catalog, pool, workload, placeable, bound and known, beside the folders catalogs, nodepools and workloads
    #[arg(long, value_name = "FILE")]
    yardsticks: Option<PathBuf>,
    /// A program that is given each plan, its catalogue and its manifests, and fails if the plan is not valid
    #[arg(long, value_name = "PROGRAM", value_delimiter = ' ')]
    checker: Vec<String>,
    /// The median of this many runs is reported
    #[arg(long, default_value_t = 3)]
    runs: usize,
    /// Passed by cargo
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Deserialize)]
struct Yardstick {
    catalog: String,
    pool: String,
    workload: String,
    placeable: usize,
    bound: f64,
    known: f64,
}

struct Measured {
    pods: usize,
    cost: f64,
    bound: f64,
    /// The table's cells from the node count on.
    rest: String,
}

fn main() -> anyhow::Result<()> {
    let (arguments, scratch) = (Arguments::parse(), tempfile::tempdir()?);
    let plan = scratch.path().join("plan.json");
    if let Some(path) = &arguments.yardsticks {
        println!(
            "| Catalogue | Workload | Placed | Cost | Over known | Bound over theirs | Nodes | Wall | Memory | Checked |"
        );
        println!("|{}", "---|".repeat(10));
        for row in csv::Reader::from_path(path)?.deserialize() {
            let Yardstick { catalog, pool, workload, placeable, bound, known } = row?;
            let files = [
                format!("catalogs/{catalog}.csv"),
                format!("nodepools/{pool}.yaml"),
                format!("workloads/{workload}.yaml"),
            ];
            let Measured { pods, cost, bound: own, rest } =
                measure(&arguments, &files.map(|file| path.with_file_name(file)), &plan)?;
            println!(
                "| {catalog} | {workload} | {pods} of {placeable} | {cost:.2} | {:.3} | {:.3} | {rest} |",
                cost / known,
                own / bound
            );
        }
    }
    if let (Some(catalog), Some(pools), Some(workload)) = (&arguments.catalog, &arguments.pools, &arguments.workload) {
        println!(
            "| Copies | Placed | Cost | Over its bound | Nodes | Wall | Memory | Checked |\n|{}",
            "---|".repeat(8)
        );
        for copies in &arguments.copies {
            let copied = scratch.path().join("workload.yaml");
            fs::write(&copied, copy(workload, *copies)?)?;
            let Measured { pods, cost, bound, rest } =
                measure(&arguments, &[catalog.clone(), pools.clone(), copied], &plan)?;
            println!("| {copies} | {pods} | {cost:.2} | {:.3} | {rest} |", cost / bound);
        }
    }
    Ok(())
}

/// DaemonSets stand once, since more of them would change the nodes and not the load.
fn copy(workload: &Path, copies: usize) -> anyhow::Result<String> {
    let objects: Vec<Value> = serde_saphyr::from_multiple(&fs::read_to_string(workload)?)?;
    let mut text = String::new();
    for nth in 0..copies {
        for mut object in objects.iter().filter(|object| nth == 0 || object["kind"] != "DaemonSet").cloned() {
            let namespace = object["metadata"]["namespace"].as_str().unwrap_or("default");
            object["metadata"]["namespace"] = json!(format!("{namespace}-{nth}"));
            text += &format!("---\n{}", serde_saphyr::to_string(&object)?);
        }
    }
    Ok(text)
}

fn measure(arguments: &Arguments, files: &[PathBuf; 3], plan: &Path) -> anyhow::Result<Measured> {
    let [catalog, pools, workload] = files;
    let mut runs = Vec::new();
    for _ in 0..arguments.runs.max(1) {
        let mut command =
            Command::new(std::env::var_os("TENON_BIN").unwrap_or_else(|| env!("CARGO_BIN_EXE_tenon").into()));
        command.args(["plan", "-o", "json", "--catalog"]).arg(catalog).arg("-f").arg(pools).arg("-f").arg(workload);
        runs.push(Usage::of_run(command.stdout(File::create(plan)?))?);
    }
    runs.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (wall, usage) = &runs[runs.len() / 2];
    let verdict = match arguments.checker.split_first() {
        Some((program, words))
            if Command::new(program).args(words).arg(plan).args(files).output()?.status.success() =>
        {
            "valid"
        }
        Some(_) => "INVALID",
        None => "no",
    };
    let plan: Value = serde_json::from_str(&fs::read_to_string(plan)?)?;
    let launches = plan["launch"].as_array().map_or(&[][..], Vec::as_slice);
    Ok(Measured {
        pods: launches.iter().filter_map(|launch| Some(launch["pods"].as_array()?.len())).sum(),
        cost: plan["cost"]["launch"].as_f64().unwrap_or(f64::NAN),
        bound: plan["cost"]["lowerBound"].as_f64().unwrap_or(f64::NAN),
        rest: format!("{} | {wall:.2} s | {} MiB | {verdict}", launches.len(), usage.peak_mebibytes),
    })
}
