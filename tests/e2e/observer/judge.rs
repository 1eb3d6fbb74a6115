//! Replays a history, and checks the rules at each revision that takes a node or a pod away.

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};
use serde_json::Value;

use super::budgets;
use super::history::{Kind, Revision, State};
use crate::harness::{FENCE, POOL, condition, has_taint, is_deleted, is_true, label, name, text, time};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    /// A pool's budgets and windows.
    Budget,
    Pdb,
    ProtectedPod,
    ProtectedNode,
    /// A move deletes no node before its replacements are initialized, and evicts from none that lacks the taint.
    Order,
}

#[derive(Clone, Debug)]
pub struct Breach {
    pub pool: String,
    pub rule: Rule,
    #[expect(dead_code, reason = "it is printed when a test fails")]
    detail: String,
}

/// A node has begun to go.
#[derive(Clone, Debug)]
pub struct Departure {
    pub pool: String,
    pub node: String,
    /// Empty if no move chose it.
    pub reason: String,
    /// How many of the pool's nodes were then on their way out, this one included.
    pub out: usize,
    pub seen: DateTime<Utc>,
}

/// A pod was evicted, deleted from a node that is going, or lost with its machine.
#[derive(Clone, Debug)]
pub struct Removal {
    pub pool: String,
    pub app: String,
    /// How many pods of its app were still Ready.
    pub ready: usize,
    pub seen: DateTime<Utc>,
}

#[derive(Clone, Debug, Default)]
pub struct Findings {
    pub breaches: Vec<Breach>,
    pub departures: Vec<Departure>,
    pub removals: Vec<Removal>,
}

impl Findings {
    pub fn of_pool(mut self, pool: &str) -> Self {
        self.breaches.retain(|own| own.pool == pool);
        self.departures.retain(|own| own.pool == pool);
        self.removals.retain(|own| own.pool == pool);
        self
    }

    pub fn most_out(&self) -> usize {
        self.departures.iter().map(|departure| departure.out).max().unwrap_or(0)
    }

    pub fn reasons(&self) -> Vec<&str> {
        self.departures.iter().map(|departure| departure.reason.as_str()).collect()
    }

    /// In the order in which they went.
    pub fn apps(&self) -> Vec<&str> {
        self.removals.iter().map(|removal| removal.app.as_str()).collect()
    }
}

#[derive(Default)]
struct Judge {
    state: State,
    /// The claims that are on their way out.
    out: BTreeSet<String>,
    /// The UIDs of the pods that have been removed.
    removed: BTreeSet<String>,
    findings: Findings,
}

pub fn replay(revisions: &[Revision]) -> Findings {
    let mut judge = Judge::default();
    for revision in revisions {
        let old = judge.state.apply(revision);
        let (old, new) = (old.as_deref().unwrap_or(&Value::Null), &*revision.object);
        let ends = !old.is_null() && !is_deleted(old) && (revision.gone || is_deleted(new));
        match revision.kind {
            Kind::Claim if revision.gone => drop(judge.out.remove(name(new))),
            Kind::Claim => {
                judge.follow(new, revision.seen);
                if ends {
                    judge.check_replacements(new);
                }
            }
            Kind::Node => {
                if let Some(claim) = judge.claim_on(name(new)).cloned() {
                    judge.follow(&claim, revision.seen);
                }
            }
            Kind::Machine if ends => judge.lose_pods(name(new), revision.seen),
            Kind::Pod if ends => judge.pod_ends(old, revision.seen),
            _ => {}
        }
    }
    judge.findings
}

impl Judge {
    fn breach(&mut self, pool: &str, rule: Rule, detail: String) {
        self.findings.breaches.push(Breach { pool: pool.to_owned(), rule, detail });
    }

    fn node_of(&self, claim: &Value) -> &Value {
        self.state.named(Kind::Node, text(&claim["status"]["nodeName"]))
    }

    fn claim_on(&self, node: &str) -> Option<&Value> {
        self.state.all(Kind::Claim).find(|claim| claim["status"]["nodeName"] == node)
    }

    fn follow(&mut self, claim: &Value, seen: DateTime<Utc>) {
        let node = self.node_of(claim);
        let marked = is_true(claim, "DisruptionReason") || has_taint(node, FENCE);
        if !(marked || is_deleted(claim) || is_deleted(node)) {
            self.out.remove(name(claim));
        } else if is_true(claim, "Initialized") && self.out.insert(name(claim).to_owned()) {
            self.depart(claim, seen);
        }
    }

    fn depart(&mut self, claim: &Value, seen: DateTime<Utc>) {
        let (pool, reason) = (label(claim, POOL), text(&condition(claim, "DisruptionReason")["reason"]));
        let members = self.state.all(Kind::Claim).filter(|own| label(own, POOL) == pool && is_true(own, "Initialized"));
        let (out, rest): (Vec<&Value>, Vec<&Value>) = members.partition(|own| self.out.contains(name(own)));
        // Otherwise an unhealthy node would use up the budget for its own repair.
        let not_ready = rest.iter().filter(|own| reason != "Unhealthy" && !is_true(self.node_of(own), "Ready")).count();
        let manifest = Some(self.state.named(Kind::Pool, pool)).filter(|manifest| !manifest.is_null());
        let cap = manifest.and_then(|manifest| budgets::cap(manifest, reason, out.len() + rest.len(), seen));
        let (out, protected) = (out.len(), is_protected(self.node_of(claim), seen));
        let node = text(&claim["status"]["nodeName"]).to_owned();
        if let Some(cap) = cap.filter(|cap| out + not_ready > *cap) {
            let detail = format!("with {node} ({reason}), {out} are out and {not_ready} not Ready; {cap} may be");
            self.breach(pool, Rule::Budget, detail);
        }
        if protected {
            self.breach(pool, Rule::ProtectedNode, node.clone());
        }
        self.findings.departures.push(Departure { pool: pool.to_owned(), node, reason: reason.to_owned(), out, seen });
    }

    fn check_replacements(&mut self, claim: &Value) {
        let record = text(&claim["metadata"]["annotations"]["tenon.dev/move"]);
        let Ok(record) = serde_json::from_str::<Value>(record) else { return };
        for replacement in record["replacements"].as_array().into_iter().flatten().map(text) {
            if !is_true(self.state.named(Kind::Claim, replacement), "Initialized") {
                self.breach(label(claim, POOL), Rule::Order, format!("{} went before {replacement} came", name(claim)));
            }
        }
    }

    fn lose_pods(&mut self, node: &str, seen: DateTime<Utc>) {
        let running = |pod: &&Value| pod["spec"]["nodeName"] == node && !is_deleted(pod) && !is_agent(pod);
        for pod in self.state.all(Kind::Pod).filter(running).cloned().collect::<Vec<_>>() {
            self.remove(&pod, seen);
        }
    }

    /// The API server gives a pod a condition before it deletes it for an eviction. A pod that is plainly deleted
    /// from a node that is staying was deleted by its owner or by the test.
    fn pod_ends(&mut self, pod: &Value, seen: DateTime<Utc>) {
        let node = self.state.named(Kind::Node, text(&pod["spec"]["nodeName"]));
        let evicted = condition(pod, "DisruptionTarget")["reason"] == "EvictionByEvictionAPI";
        if evicted && !has_taint(node, FENCE) {
            let pool = label(node, POOL).to_owned();
            self.breach(&pool, Rule::Order, format!("{} was evicted from a node with no taint", name(pod)));
        }
        if evicted || self.claim_on(text(&pod["spec"]["nodeName"])).is_some_and(is_deleted) {
            self.remove(pod, seen);
        }
    }

    fn remove(&mut self, pod: &Value, seen: DateTime<Utc>) {
        let finished = matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed");
        if finished || !self.removed.insert(text(&pod["metadata"]["uid"]).to_owned()) {
            return;
        }
        let pool = label(self.state.named(Kind::Node, text(&pod["spec"]["nodeName"])), POOL).to_owned();
        if is_protected(pod, seen) {
            self.breach(&pool, Rule::ProtectedPod, name(pod).to_owned());
        }
        let broken = self.state.all(Kind::Pdb).filter(|pdb| covers(pdb, pod) && is_true(pod, "Ready")).find(|pdb| {
            let least = pdb["spec"]["minAvailable"].as_u64().or(pdb["status"]["desiredHealthy"].as_u64());
            (self.ready(|other| covers(pdb, other)) as u64) < least.unwrap_or(0)
        });
        if let Some(pdb) = broken {
            let detail = format!("{} left too few for {} at {seen}: {}", name(pod), name(pdb), pdb["status"]);
            self.breach(&pool, Rule::Pdb, detail);
        }
        let app = label(pod, "app").to_owned();
        let ready = self.ready(|other| are_neighbours(pod, other) && label(other, "app") == app);
        self.findings.removals.push(Removal { pool, app, ready, seen });
    }

    fn ready(&self, chosen: impl Fn(&Value) -> bool) -> usize {
        let serves = |pod: &Value| is_true(pod, "Ready") && !is_deleted(pod);
        let pods = self.state.all(Kind::Pod).filter(|pod| chosen(pod) && serves(pod));
        pods.filter(|pod| !self.removed.contains(text(&pod["metadata"]["uid"]))).count()
    }
}

fn is_agent(pod: &Value) -> bool {
    pod["metadata"]["ownerReferences"][0]["kind"] == "DaemonSet"
}

fn are_neighbours(one: &Value, other: &Value) -> bool {
    one["metadata"]["namespace"] == other["metadata"]["namespace"]
}

fn covers(pdb: &Value, pod: &Value) -> bool {
    let mut wanted = pdb["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten();
    are_neighbours(pdb, pod) && wanted.all(|(key, value)| value == label(pod, key))
}

fn is_protected(object: &Value, now: DateTime<Utc>) -> bool {
    match object["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"].as_str() {
        None | Some("false") => false,
        Some("true") => true,
        Some(span) => now < time(&object["status"]["startTime"]) + humantime::parse_duration(span).unwrap(),
    }
}
