//! How long it takes from a lone pod being marked unschedulable until its NodeClaim exists, as two watches see it.
//!
//! `cargo bench --bench latency -- --pools 1,200 [--catalog F] [--samples N] [-- controller flags]`

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/e2e/harness/mod.rs"]
mod harness;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Instant;

use clap::Parser;
use futures::StreamExt;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::runtime::WatchStreamExt;
use kube::{Api, Client};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use harness::{CATALOG, PATIENCE, Sandbox, condition, eventually_eq, is_true, name, node_pool, pod_template};

#[derive(Parser)]
struct Arguments {
    /// Each number is a run of its own. Every pool could serve every pod
    #[arg(long, value_delimiter = ',', required = true)]
    pools: Vec<usize>,
    #[arg(long, value_name = "FILE")]
    catalog: Option<PathBuf>,
    #[arg(long, default_value = "100")]
    samples: std::num::NonZeroUsize,
    #[arg(last = true)]
    controller_flags: Vec<String>,
}

fn main() {
    let words: Vec<String> = std::env::args().filter(|word| word != "--bench").collect();
    if words.len() == 1 {
        return eprintln!("The latency benchmark needs a number of pools: cargo bench --bench latency -- --help");
    }
    let arguments = Arguments::parse_from(words);
    for pools in &arguments.pools {
        let mut seconds = measure(&arguments, *pools);
        seconds.sort_by(f64::total_cmp);
        let [p50, p99, most] = [50, 99, 100].map(|percent| seconds[(seconds.len() * percent).div_ceil(100) - 1]);
        println!(
            "{}",
            json!({"pools": pools, "samples": seconds.len(), "seconds": {"p50": p50, "p99": p99, "max": most}})
        );
    }
}

fn api(client: &Client, group: &str, kind: &str) -> Api<DynamicObject> {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind));
    if kind == "Pod" {
        Api::default_namespaced_with(client.clone(), &resource)
    } else {
        Api::all_with(client.clone(), &resource)
    }
}

/// Each state of each object, with when it was seen.
fn watch(runtime: &Runtime, api: Api<DynamicObject>) -> mpsc::Receiver<(Instant, Value)> {
    let (sender, receiver) = mpsc::channel();
    let objects = kube::runtime::watcher(api, Default::default()).applied_objects();
    runtime.spawn(objects.for_each(move |object| {
        let _ = sender.send((Instant::now(), json!(object.unwrap())));
        async {}
    }));
    receiver
}

fn first(states: &mpsc::Receiver<(Instant, Value)>, mut is_it: impl FnMut(&Value) -> bool) -> Instant {
    std::iter::repeat_with(|| states.recv_timeout(PATIENCE).unwrap()).find(|(_, object)| is_it(object)).unwrap().0
}

fn measure(arguments: &Arguments, pools: usize) -> Vec<f64> {
    let catalog = arguments.catalog.as_ref().map_or(CATALOG.into(), |path| std::fs::read_to_string(path).unwrap());
    let flags: Vec<&str> = arguments.controller_flags.iter().map(String::as_str).collect();
    let sandbox = Sandbox::builder().catalog(&catalog).boot_time("200ms").controller_flags(&flags).start();
    let pool = |n| node_pool(&format!("pool-{n}"), &format!("template: {{metadata: {{labels: {{team: team-{n}}}}}}}"));
    sandbox.apply(&(0..pools).map(pool).collect::<String>());
    eventually_eq("the Ready pools", pools, || {
        sandbox.list("nodepools").iter().filter(|own| is_true(own, "Ready")).count()
    });

    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let client = runtime.block_on(sandbox.client());
    let (pods, claims) =
        (watch(&runtime, api(&client, "", "Pod")), watch(&runtime, api(&client, "karpenter.sh", "NodeClaim")));
    let mut known = BTreeSet::new();
    let sample = |number| {
        // The host port gives each pod a node of its own.
        let mut pod =
            pod_template("lone", "cpu: 1", &format!("apiVersion: v1, kind: Pod, metadata: {{name: lone-{number}}}"));
        pod["spec"]["containers"][0]["ports"] = json!([{"containerPort": 80, "hostPort": 80}]);
        runtime
            .block_on(
                api(&client, "", "Pod").create(&Default::default(), &serde_json::from_value(pod.clone()).unwrap()),
            )
            .unwrap();
        let marked =
            first(&pods, |own| name(own) == name(&pod) && condition(own, "PodScheduled")["reason"] == "Unschedulable");
        let claimed = first(&claims, |claim| known.insert(name(claim).to_owned()));
        first(&pods, |own| name(own) == name(&pod) && is_true(own, "Ready"));
        assert!(marked < claimed, "a claim was made for no pod");
        (claimed - marked).as_secs_f64()
    };
    (0..arguments.samples.get()).map(sample).collect()
}
