//! Plays one short trace in the sandbox, in real time, and compares its cost with what `tenon simulate` predicts.
//!
//! `cargo bench --bench agreement` takes five minutes, and fails if the two differ by more than 5%.

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/e2e/harness/mod.rs"]
mod harness;

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use harness::{Sandbox, deployment, node_pool};

const TOLERANCE: f64 = 0.05;
const BOOT_TIME: &str = "15s";
const LENGTH: u64 = 300;

/// Each app's name, replicas, start and end in seconds, and millicores. It grows in three waves, and then loses enough
/// that one node empties and others are consolidated.
const APPS: [(&str, u32, u64, u64, u32); 5] = [
    ("web", 4, 0, LENGTH, 700),
    ("batch", 3, 0, 110, 3000),
    ("api", 2, 40, LENGTH, 1500),
    ("train", 1, 70, 200, 7500),
    ("cache", 3, 230, LENGTH, 1200),
];

fn main() {
    let sandbox = Sandbox::builder().boot_time(BOOT_TIME).start();
    let pool = node_pool("default", "disruption: {budgets: [{nodes: '100%'}]}");
    sandbox.apply(&pool);
    let predicted = simulate(&sandbox, &pool);
    let (cost, launches) = play(&sandbox);
    let difference = predicted["cost"].as_f64().unwrap() / cost - 1.0;
    let sandbox = json!({"cost": cost, "launches": launches});
    println!("{:#}", json!({"simulate": predicted, "sandbox": sandbox, "difference": difference}));
    assert!(difference.abs() <= TOLERANCE, "the costs differ by more than {TOLERANCE}");
}

fn simulate(sandbox: &Sandbox, pool: &str) -> Value {
    let mut trace = "name,app,start,end,cpu,memory\n".to_owned();
    for (app, replicas, start, end, cpu) in APPS {
        trace.extend((0..replicas).map(|pod| format!("{app}-{pod},{app},{start},{end},{cpu}m,1Gi\n")));
    }
    std::fs::write(sandbox.dir().join("trace.csv"), trace).unwrap();
    std::fs::write(sandbox.dir().join("pool.yaml"), pool).unwrap();
    let words = ["simulate", "-f", "pool.yaml", "--trace", "trace.csv", "--boot-time", BOOT_TIME, "-o", "json"];
    let output =
        sandbox.tenon(&words).arg("--catalog").arg(sandbox.catalog()).current_dir(sandbox.dir()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice::<Value>(&output.stdout).unwrap()["runs"][0].take()
}

/// What the machines cost from when a watch saw each come until it saw it go, and how many there were.
fn play(sandbox: &Sandbox) -> (f64, usize) {
    let format = r#"jsonpath={.type} {.object.metadata.uid} {.object.spec.price}{"\n"}"#;
    let mut watch =
        sandbox.kubectl_command(&["get", "simulatedmachines", "--watch", "--output-watch-events", "-o", format]);
    let mut watch = watch.stdout(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(watch.stdout.take().unwrap()).lines();
    let reader = std::thread::spawn(|| lines.map(|line| (Instant::now(), line.unwrap())).collect::<Vec<_>>());

    let mut steps = BTreeMap::<u64, String>::new();
    for (app, replicas, start, end, cpu) in APPS {
        for (time, replicas) in [(start, replicas), (end, 0)].into_iter().filter(|(time, _)| *time < LENGTH) {
            *steps.entry(time).or_default() += &deployment(app, replicas, &format!("cpu: {cpu}m, memory: 1Gi"), "");
        }
    }
    let began = Instant::now();
    let wait_until = |seconds| std::thread::sleep(Duration::from_secs(seconds).saturating_sub(began.elapsed()));
    for (time, manifests) in steps {
        wait_until(time);
        sandbox.apply(&manifests);
    }
    wait_until(LENGTH);
    watch.kill().and_then(|()| watch.wait()).unwrap();

    let (mut cost, mut launches, end) = (0.0, 0, began + Duration::from_secs(LENGTH));
    for (time, line) in reader.join().unwrap() {
        let [event, _, price] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("kubectl printed {line:?}") };
        let until_the_end = price.parse::<f64>().unwrap() * end.saturating_duration_since(time).as_secs_f64() / 3600.0;
        match event {
            "ADDED" => (cost, launches) = (cost + until_the_end, launches + 1),
            "DELETED" => cost -= until_the_end,
            _ => {}
        }
    }
    (cost, launches)
}
