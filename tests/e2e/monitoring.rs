//! The dashboard's and the alerts' queries, run by a real Prometheus that scrapes the controller.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::*;

const ALERTS: &str = "manifests/monitoring/alerts.yaml";

fn items<'a>(parent: &'a Value, field: &str) -> impl Iterator<Item = &'a Value> {
    parent[field].as_array().into_iter().flatten()
}

/// Each panel's queries, and each alert's without its threshold.
fn queries() -> Vec<String> {
    let dashboard: Value = serde_json::from_slice(&fs::read("manifests/monitoring/dashboard.json").unwrap()).unwrap();
    let alerts: Value = serde_saphyr::from_str(&fs::read_to_string(ALERTS).unwrap()).unwrap();
    let drawn = items(&dashboard, "panels").flat_map(|panel| items(panel, "targets")).map(|own| text(&own["expr"]));
    let rules = items(&alerts, "groups").flat_map(|group| items(group, "rules"));
    let measured = rules.map(|rule| text(&rule["expr"]).rsplit_once(['<', '>']).unwrap().0);
    drawn.chain(measured).map(str::to_owned).collect()
}

fn start_prometheus(sandbox: &Sandbox) -> (Process, u16) {
    let (port, config) = (free_port(), sandbox.dir().join("prometheus.json"));
    let target =
        json!({"job_name": "tenon", "static_configs": [{"targets": [format!("127.0.0.1:{}", sandbox.metrics_port)]}]});
    let rules = fs::canonicalize(ALERTS).unwrap();
    let settings = json!({"global": {"scrape_interval": "2s"}, "scrape_configs": [target], "rule_files": [rules]});
    fs::write(&config, settings.to_string()).unwrap();
    let mut command = Command::new(tool("prometheus", "prometheus"));
    command.env_clear().current_dir(sandbox.dir()).arg(format!("--web.listen-address=127.0.0.1:{port}"));
    let process = Process::start(command.arg("--config.file").arg(config), &sandbox.dir().join("logs/prometheus.log"));
    (process, port)
}

fn has_data(port: u16, query: &str) -> bool {
    let url = reqwest::Url::parse_with_params("http://localhost/", [("query", query)]).unwrap();
    let answer = http_get(port, &format!("/api/v1/query?{}", url.query().unwrap()));
    answer.is_some_and(|body| items(&serde_json::from_str::<Value>(&body).unwrap()["data"], "result").count() > 0)
}

#[test]
fn every_query_finds_data_and_every_metric_is_documented() {
    let sandbox = Sandbox::builder().controller_flags(&quick(&["--pod-metrics"])).start();
    let (mut prometheus, port) = start_prometheus(&sandbox);
    let lost = "template: {spec: {nodeClassRef: {group: karpenter.azure.com, kind: AKSNodeClass, name: lost}}}";
    sandbox.fault("sold-out", "type: NoStock, instanceType: medium, duration: 1s");
    sandbox.apply(&(node_pool("default", "limits: {cpu: 64}") + &node_pool("lost", lost)));
    sandbox.apply(&(deployment("web", 1, "cpu: 3", "") + &pod("giant", "cpu: 99", "")));
    sandbox.wait_for_pods("web", 1);
    sandbox.kubectl("delete simulatedfault/sold-out");
    eventually("the large node has made way for a medium one", || {
        let nodes = sandbox.list("nodes");
        nodes.len() == 1 && label(&nodes[0], "node.kubernetes.io/instance-type") == "medium"
    });

    let mut empty = queries();
    assert!(empty.len() > 20);
    eventually_eq("the queries without data", [""; 0], || {
        assert!(prometheus.exit_status().is_none(), "{}", prometheus.log());
        empty.retain(|query| !has_data(port, query));
        empty.clone()
    });
    let scrape = || http_get(sandbox.metrics_port, "/metrics").unwrap();
    eventually_eq("the cost and its bound", [0.19, 0.19], || {
        ["karpenter_nodepools_cost_total", "tenon_cost_lower_bound"].map(|name| metric(&scrape(), name))
    });
    let metrics = scrape();
    let replaced = r#"karpenter_voluntary_disruption_decisions_total{decision="replace",reason="underutilized""#;
    assert_eq!((metric(&metrics, replaced), metric(&metrics, "karpenter_pods_state")), (1.0, 2.0));
    assert_eq!(metric(&metrics, r#"karpenter_nodepools_usage{nodepool="default",resource_type="cpu"}"#), 4.0);

    let manual = fs::read_to_string("docs/metrics.md").unwrap();
    let families = metrics.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
    let names: BTreeSet<&str> = families.filter(|name| !name.contains("_seconds_")).collect();
    let missing: Vec<_> = names.iter().filter(|name| !manual.contains(name.trim_start_matches("karpenter_"))).collect();
    assert!(missing.is_empty(), "docs/metrics.md lacks {missing:?}");
}
