//! The controller takes over a full cluster, and then has nothing to do.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use chrono::{SecondsFormat, Utc};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{ListParams, Patch};
use kube::{Api, ResourceExt};
use serde_json::json;

use crate::fleet::{Fleet, Sink, TEAMS};
use crate::harness::{Controller, eventually_within, http_get, metric};
use crate::stage::Stage;
use crate::usage::Usage;

/// A common interval for Prometheus.
const SCRAPE: Duration = Duration::from_secs(30);
/// How often a kubelet reports a status that has not changed.
const HEARTBEAT: Duration = Duration::from_secs(300);
const PATIENCE: Duration = Duration::from_secs(3600);

struct Run<'a> {
    stage: &'a Stage,
    controller: Controller,
    nodes: usize,
    heartbeats: usize,
    /// When the present phase began, with the CPU seconds used by then.
    mark: (Instant, f64),
}

pub fn measure(stage: &Stage, nodes: usize, phase: Duration) -> anyhow::Result<()> {
    let began = Instant::now();
    stage.load(|etcd| {
        for name in (0..TEAMS).map(|team| format!("team-{team}")) {
            let metadata = json!({"name": name, "uid": format!("uid-of-{name}")});
            etcd.write(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))?;
        }
        Fleet::Full.write(nodes, 1, etcd)
    })?;
    eprintln!("Loaded in {:.0?}. Logs are in {}.", began.elapsed(), stage.sandbox.dir().join("logs").display());
    let mut run = Run { stage, controller: stage.controller(), nodes, heartbeats: 0, mark: (Instant::now(), 0.0) };
    let port = run.controller.health_port;
    eventually_within(PATIENCE, "the controller has read the cluster", || http_get(port, "/readyz"), Option::is_some);
    let log = run.controller.process.log();
    eprintln!("{}", log.lines().find(|line| line.contains("read the cluster")).context("it is not the leader")?);
    println!("| Phase | Wall | CPU | Of a core | Peak memory so far |\n|{}", "---|".repeat(5));
    run.report("Reading the cluster")?;

    let (mut last, mut writes) = (None, Some(0.0));
    while last != writes {
        ensure!(began.elapsed() < PATIENCE, "the controller does not stop writing");
        last = writes.replace(run.interval(&[])?);
    }
    run.report(&format!("Taking it over, in {} writes", writes.unwrap_or_default()))?;

    let intervals = phase.as_secs().div_ceil(SCRAPE.as_secs());
    (0..intervals).try_for_each(|_| run.interval(&[]).map(drop))?;
    run.report("Idle")?;

    let some = ListParams::default().limit(SCRAPE.as_secs() as u32 / 2);
    let pods = stage.runtime.block_on(Api::<Pod>::namespaced(stage.client.clone(), "team-0").list(&some))?.items;
    (0..intervals).try_for_each(|_| run.interval(&pods).map(drop))?;
    run.report("A pod changes each second")?;
    let deleted = metric(&run.controller.metrics(), "karpenter_nodeclaims_disrupted_total");
    ensure!(deleted == 0.0, "{deleted} nodes were disrupted, so the cluster was not at rest");
    Ok(())
}

impl Run<'_> {
    /// From one scrape to the next. Each of `pods` fails its readiness probe for a second. Returns how many writes
    /// the controller has made since it started.
    fn interval(&mut self, pods: &[Pod]) -> anyhow::Result<f64> {
        let began = Instant::now();
        let beats = self.nodes * SCRAPE.as_secs() as usize / HEARTBEAT.as_secs() as usize;
        for second in 0..SCRAPE.as_secs() as usize {
            if let Some(pod) = pods.get(second / 2) {
                self.set_ready(pod, second % 2 == 1)?;
            }
            (second..beats).step_by(SCRAPE.as_secs() as usize).try_for_each(|_| self.beat())?;
            std::thread::sleep(Duration::from_secs(second as u64 + 1).saturating_sub(began.elapsed()));
        }
        let metrics = self.controller.metrics();
        let nodes = metric(&metrics, "karpenter_cluster_state_node_count");
        ensure!(nodes == self.nodes as f64, "the controller knows {nodes} nodes");
        let requests = |verb| metric(&metrics, &format!("tenon_requests_total{{request=\"{verb}"));
        Ok(["create", "update", "delete", "evict", "launch"].map(requests).iter().sum())
    }

    fn beat(&mut self) -> kube::Result<()> {
        let name = format!("aks-default-{:05}", self.heartbeats % self.nodes);
        self.heartbeats += 1;
        let now = Utc::now().to_rfc3339_opts(SecondsFormat::Secs, true);
        let patch = Patch::Strategic(json!({"status": {"conditions": [{"type": "Ready", "lastHeartbeatTime": now}]}}));
        let nodes = Api::<Node>::all(self.stage.client.clone());
        self.stage.runtime.block_on(nodes.patch_status(&name, &Default::default(), &patch)).map(drop)
    }

    fn set_ready(&self, pod: &Pod, ready: bool) -> kube::Result<()> {
        let status = if ready { "True" } else { "False" };
        let patch = Patch::Strategic(json!({"status": {"conditions": [{"type": "Ready", "status": status}]}}));
        let pods = Api::<Pod>::namespaced(self.stage.client.clone(), &pod.namespace().unwrap_or_default());
        self.stage.runtime.block_on(pods.patch_status(&pod.name_any(), &Default::default(), &patch)).map(drop)
    }

    fn report(&mut self, phase: &str) -> anyhow::Result<()> {
        let usage = Usage::of(self.controller.process.id()).context("the controller has stopped")?;
        let (began, used) = std::mem::replace(&mut self.mark, (Instant::now(), usage.cpu_seconds));
        let (wall, cpu) = (began.elapsed().as_secs_f64(), usage.cpu_seconds - used);
        println!("| {phase} | {wall:.0} s | {cpu:.1} s | {:.1}% | {} MiB |", 100.0 * cpu / wall, usage.peak_mebibytes);
        Ok(())
    }
}
