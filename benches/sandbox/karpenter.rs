//! Starts Karpenter's KWOK provider in a sandbox, with the catalogue, pools and boot time that Tenon gets.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Controller, Process, Sandbox, eventually, free_port, is_true, name, text};
use crate::{Arguments, prices};

const GROUP: &str = "karpenter.kwok.sh";
/// What the provider takes off every type's resources: millicores, and bytes.
const OVERHEAD: (f64, f64) = (100.0, 10.0 * 1024.0 * 1024.0);
/// It spends the least with these, and may use every core for planning.
const FLAGS: [&str; 3] = ["--disable-leader-election", "--disable-cluster-state-observability", "--log-level=error"];

pub fn start(sandbox: &Sandbox, catalog: &str, arguments: &Arguments) -> Controller {
    let pools = sandbox.list("nodepools");
    let requirements = pools.iter().filter_map(|pool| pool["spec"]["template"]["spec"]["requirements"].as_array());
    let keys: BTreeSet<&str> = requirements.flatten().map(|requirement| text(&requirement["key"])).collect();
    let types: Vec<Value> = prices::rows(catalog).iter().map(|row| instance_type(row, &keys)).collect();
    let types_file = sandbox.dir().join("instance-types.json");
    std::fs::write(&types_file, Value::from(types).to_string()).unwrap();

    install_class(sandbox, &arguments.boot_time);
    for pool in &pools {
        let class = json!({"group": GROUP, "kind": "KWOKNodeClass", "name": "default"});
        // A pool's class cannot change its kind.
        let mut spec = pool["spec"].clone();
        spec["template"]["spec"]["nodeClassRef"] = class;
        sandbox.kubectl(&format!("delete nodepool {}", name(pool)));
        let pool = json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name(pool)}, "spec": spec});
        sandbox.apply(&pool.to_string());
    }

    let (metrics_port, health_port) = (free_port(), free_port());
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let mut command = Command::new(arguments.karpenter.as_ref().expect("--karpenter names the binary"));
    command.env_clear().env("KUBECONFIG", sandbox.kubeconfig()).args(FLAGS).arg(format!("--cpu-requests={cores}000"));
    command.arg(format!("--metrics-port={metrics_port}")).arg(format!("--health-probe-port={health_port}"));
    command.arg("--instance-types-file-path").arg(types_file).args(&arguments.karpenter_flag);
    let process = Process::start(&mut command, &sandbox.dir().join("logs/controller-karpenter.log"));
    let controller = Controller { process, metrics_port, health_port }.ready();
    eventually("Karpenter finds the pools ready", || {
        sandbox.list("nodepools").iter().all(|pool| is_true(pool, "Ready"))
    });
    controller
}

/// The binary brings no CRDs. Tenon's serve for pools and claims, and this one takes any field.
fn install_class(sandbox: &Sandbox, boot_time: &str) {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("kwoknodeclasses.{GROUP}")},
        "spec": {
            "group": GROUP,
            "scope": "Cluster",
            "names": {"kind": "KWOKNodeClass", "plural": "kwoknodeclasses"},
            "versions": [{"name": "v1alpha1", "served": true, "storage": true, "schema": schema}],
        },
    });
    sandbox.apply(&definition.to_string());
    let ready = json!({
        "type": "Ready", "status": "True", "reason": "Ready", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z",
    });
    let class = json!({
        "apiVersion": format!("{GROUP}/v1alpha1"),
        "kind": "KWOKNodeClass",
        "metadata": {"name": "default"},
        "spec": {"nodeRegistrationDelay": boot_time},
        "status": {"conditions": [ready]},
    });
    eventually("the class is taken", || sandbox.try_kubectl_with(&["apply", "-f", "-"], &class.to_string()).is_ok());
}

/// The provider takes labels only on offerings, where each costs it time, so it gets just those that a pool names.
fn instance_type(row: &BTreeMap<String, String>, keys: &BTreeSet<&str>) -> Value {
    let cell = |column: &str, default: &'static str| row.get(column).map_or(default, String::as_str);
    let is = |key: &str, value: &str| json!({"key": key, "operator": "In", "values": [value]});
    let labels = || row.iter().filter(|(key, _)| keys.contains(key.as_str())).map(|(key, value)| is(key, value));
    let mut offerings = Vec::new();
    for (column, kind) in [("price", "on-demand"), ("spot_price", "spot")] {
        let Some(price) = row.get(column).map(|price| price.parse::<f64>().unwrap()) else { continue };
        for zone in cell("zones", "none").split_whitespace() {
            let place = [is("karpenter.sh/capacity-type", kind), is("topology.kubernetes.io/zone", zone)];
            offerings
                .push(json!({"Price": price, "Requirements": place.into_iter().chain(labels()).collect::<Vec<_>>()}));
        }
    }
    let left = |column: &str| amount(&row[column]) - amount(cell(&format!("reserved_{column}"), "0"));
    let mut resources = json!({
        "cpu": format!("{:.0}m", left("cpu") * 1000.0 + OVERHEAD.0),
        "memory": format!("{:.0}", left("memory") + OVERHEAD.1),
        "pods": cell("pods", "110"),
    });
    for (column, resource) in [("gpu", "nvidia.com/gpu"), ("ephemeral_storage", "ephemeral-storage")] {
        if cell(column, "0") != "0" {
            resources[resource] = row[column].as_str().into();
        }
    }
    json!({
        "name": row["name"],
        "architecture": cell("arch", "amd64"),
        "operatingSystems": ["linux"],
        "resources": resources,
        "offerings": offerings,
    })
}

/// A Kubernetes quantity, in cores or bytes.
fn amount(quantity: &str) -> f64 {
    let number = quantity.trim_end_matches(char::is_alphabetic);
    let suffix = &quantity[number.len()..];
    let base: f64 = if suffix.ends_with('i') { 1024.0 } else { 1000.0 };
    let power = match suffix.trim_end_matches('i') {
        "m" => -1,
        "" => 0,
        "k" | "K" => 1,
        "M" => 2,
        "G" => 3,
        "T" => 4,
        _ => panic!("{quantity} has a suffix that this benchmark does not know"),
    };
    number.parse::<f64>().unwrap() * base.powi(power)
}
