//! One cycle: a new pool is provisioned, drifted, consolidated, emptied and deleted, and comes to rest after each.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use serde_json::Value;

use super::{Run, replicas};
use crate::harness::*;
use crate::observer::Kind;

/// A step may sit out several troubles, and Kubernetes' own controllers back off for up to a minute after each
/// restart. An eviction that a restart cuts short holds its PDB for two minutes.
const STEP_PATIENCE: Duration = Duration::from_secs(720);

const VERSION: &str = "example.com/version";

pub struct Cycle<'a> {
    run: &'a Run,
    /// Of its pool, its Deployment and its PDB.
    name: String,
    /// A small node holds one, and a large node all.
    pods: usize,
    budget: &'static str,
}

impl<'a> Cycle<'a> {
    pub fn new(run: &'a Run, number: u64) -> Self {
        let mut random = Pcg64::seed_from_u64(run.seed << 32 | number);
        let (pods, budget) = (random.random_range(2..=4), ["1", "2", "50%"][random.random_range(0..3)]);
        Self { run, name: format!("cycle-{number}"), pods, budget }
    }

    pub fn play(&self) {
        let (name, pods) = (&self.name, self.pods);
        let depositions = replicas::depositions(&self.run.sandbox);
        let pdb = pdb(name, &format!("minAvailable: {}", pods - 1));
        self.apply(&(self.pool("old", "small", "Never") + &pdb + &self.deployment(pods)));
        self.rest("provisioned", pods, |_| true);
        self.check_purchases(depositions);

        self.apply(&self.pool("new", "small", "Never"));
        self.rest("replaced", pods, |nodes| nodes.iter().all(|node| label(node, VERSION) == "new"));

        self.apply(&self.pool("new", "small, large", "0s"));
        self.rest("consolidated", pods, |nodes| nodes.len() == 1);

        self.apply(&self.deployment(0));
        self.rest("emptied", 0, <[Value]>::is_empty);
        self.kubectl(&["delete", "nodepool,deployment,pdb", name, "--ignore-not-found", "--wait=false"], "");
        println!("{name} is done");
    }

    fn pool(&self, version: &str, types: &str, consolidate_after: &str) -> String {
        let rule = format!("{{key: node.kubernetes.io/instance-type, operator: In, values: [{types}]}}");
        let template = format!("metadata: {{labels: {{{VERSION}: {version}}}}}, spec: {{requirements: [{rule}]}}");
        let disruption = format!("consolidateAfter: {consolidate_after}, budgets: [{{nodes: '{}'}}]", self.budget);
        node_pool(&self.name, &format!("template: {{{template}}}, disruption: {{{disruption}}}"))
    }

    fn deployment(&self, replicas: usize) -> String {
        let tie = format!("spec: {{nodeSelector: {{{POOL}: {}}}}}", self.name);
        deployment(&self.name, replicas as u32, "cpu: 1500m", &tie)
    }

    fn apply(&self, manifests: &str) {
        self.kubectl(&["apply", "--server-side", "--validate=false", "-f", "-"], manifests);
    }

    /// Tries again while the API server is down.
    fn kubectl(&self, arguments: &[&str], input: &str) {
        self.wait("has had its kubectl", || self.run.sandbox.try_kubectl_with(arguments, input).map(drop));
    }

    #[track_caller]
    fn wait<E: Debug>(&self, what: &str, look: impl FnMut() -> Result<(), E>) {
        let over = |seen: &Result<(), E>| seen.is_ok() || self.run.has_failed();
        drop(eventually_within(STEP_PATIENCE, &format!("{} {what}", self.name), look, over));
        assert!(!self.run.has_failed(), "{} stops, since the run has failed", self.name);
    }

    /// Each pod needed one node. A lease cannot call back a request that is on its way, so a leader that was deposed
    /// alive may add its last creations to its successor's.
    fn check_purchases(&self, depositions: usize) {
        let claims = self.run.observer.history.revisions(Kind::Claim, |claim| self.owns(claim));
        let claims: BTreeSet<&str> = claims.iter().map(|revision| name(&revision.object)).collect();
        if claims.len() != self.pods {
            let what = format!("{} had {claims:?} for {} pods", self.name, self.pods);
            println!("{what}");
            assert!(claims.len() <= 2 * self.pods, "{what}");
            eventually(&format!("a deposed leader explains why {what}"), || {
                replicas::depositions(&self.run.sandbox) > depositions
            });
        }
    }

    fn owns(&self, object: &Value) -> bool {
        [label(object, POOL), label(object, "app"), text(&object["spec"]["labels"][POOL])].contains(&&*self.name)
    }

    /// Waits until the nodes are as wanted, so many pods are Ready, and nothing is left over or half done.
    #[track_caller]
    fn rest(&self, what: &str, ready: usize, wanted: impl Fn(&[Value]) -> bool) {
        self.wait(&format!("is {what}"), || {
            let [claims, nodes, machines, pods] = [Kind::Claim, Kind::Node, Kind::Machine, Kind::Pod]
                .map(|kind| self.run.observer.history.latest(kind, |object| self.owns(object)));
            // A kube-scheduler that has lost its watch may overfill a node, whose kubelet then rejects a pod for good.
            let pods: Vec<Value> = pods.into_iter().filter(|pod| pod["status"]["phase"] != "Failed").collect();
            let ids = |objects: &[Value], part: &str| {
                let mut ids: Vec<String> = objects.iter().map(|own| text(&own[part]["providerID"]).into()).collect();
                ids.sort();
                ids
            };
            let ids = [ids(&claims, "status"), ids(&nodes, "spec"), ids(&machines, "spec")];
            if let Some(object) = claims.iter().chain(&nodes).find(|object| is_unsettled(object)) {
                Err(format!("unsettled: {object}"))
            } else if ids[0] != ids[1] || ids[0] != ids[2] {
                Err(format!("the claims, nodes and machines differ: {ids:?}"))
            } else if pods.len() != ready || pods.iter().any(|pod| !is_true(pod, "Ready") || is_deleted(pod)) {
                Err(format!("the pods are {:?}", pods.iter().map(|pod| &pod["status"]).collect::<Vec<_>>()))
            } else if !wanted(&nodes) {
                let obstacles = claims.iter().map(|claim| (name(claim), condition(claim, "Disruptable").to_string()));
                Err(format!("the claims are {:?}", obstacles.collect::<Vec<_>>()))
            } else {
                Ok(())
            }
        });
    }
}

/// Whether a claim or a node is starting or going, or has any mark of a hold or a move.
fn is_unsettled(object: &Value) -> bool {
    let has = |record: &&str| !object["metadata"]["annotations"][*record].is_null();
    !is_true(object, "Ready")
        || is_deleted(object)
        || is_true(object, "DisruptionReason")
        || ["tenon.dev/hold", "tenon.dev/move", "tenon.dev/replaces"].iter().any(has)
        || object["spec"]["unschedulable"] == true
        || object["spec"]["taints"].as_array().is_some_and(|taints| !taints.is_empty())
}
