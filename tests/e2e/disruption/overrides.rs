//! What goes ahead in spite of a rule. Each scenario names the rules that are broken; the observer holds the others.

use chrono::{SecondsFormat, TimeDelta, Utc};
use serde_json::json;

use super::scene::{ALL_AT_ONCE, NONE_AT_ALL, Scene};
use super::stage::Stage;
use crate::harness::*;
use crate::observer::{Kind, Rule};

#[test]
fn each_override_breaks_only_the_rules_that_it_may() {
    Stage::start(&["--feature-gates=NodeRepair=true", "--repair-drain-timeout=5s"]).play(scenarios![
        deleting_a_node_keeps_only_pdbs,
        deleting_a_claim_keeps_only_pdbs,
        deleting_a_pool_keeps_only_pdbs,
        the_grace_period_ends_a_drift_on_time,
        the_grace_period_cuts_a_pods_own_short,
        consolidation_never_leans_on_the_grace_period,
        a_protected_node_outlasts_the_grace_period,
        a_spot_notice_is_met_in_time,
        an_unhealthy_node_is_replaced,
        repair_waits_while_many_are_unhealthy,
    ]);
}

/// Three pods with this grace period: one plain, one protected, and one whose PDB allows nothing.
fn mixed(scene: &Scene, grace: u32, stop_after: &str) -> String {
    let template = |more: &str| {
        let annotations = format!("annotations: {{tenon.dev/simulated-stop-after: {stop_after}, {more}}}");
        format!("metadata: {{{annotations}}}, spec: {{terminationGracePeriodSeconds: {grace}}}")
    };
    scene.deployment("web", 1, "300m", &template(""))
        + &scene.deployment("job", 1, "300m", &template("karpenter.sh/do-not-disrupt: 'true'"))
        + &scene.deployment("db", 1, "300m", &template(""))
        + &pdb("db", "minAvailable: 1")
}

fn deletes_by_hand(scene: &Scene, target: impl FnOnce(&str) -> String, broken: &[Rule]) {
    let nodes = scene.start(&scene.pool("small", ""), &mixed(scene, 30, "0s"), 3);
    scene.policy(NONE_AT_ALL);
    scene.kubectl(&format!("annotate node/{} karpenter.sh/do-not-disrupt=true", nodes[0]));
    scene.kubectl(&format!("delete {} --wait=false", target(&nodes[0])));
    eventually_eq("what is left", ["db", "job"], || scene.apps_on(&nodes[0]));
    scene.wait_for_obstacle("PodDisruptionBudgetNeverAllows", "/db");
    scene.kubectl("delete pdb/db");
    scene.wait_until_gone(&nodes);
    assert_eq!(scene.findings().apps(), ["web", "db", "job"]);
    scene.expect_breaches(&[broken, &[Rule::ProtectedNode, Rule::ProtectedPod]].concat());
}

fn deleting_a_node_keeps_only_pdbs(scene: &Scene) {
    deletes_by_hand(scene, |node| format!("node {node}"), &[Rule::Budget]);
}

fn deleting_a_claim_keeps_only_pdbs(scene: &Scene) {
    deletes_by_hand(scene, |_| format!("nodeclaims -l {POOL}={}", scene.name), &[Rule::Budget]);
}

/// Its budgets go with it.
fn deleting_a_pool_keeps_only_pdbs(scene: &Scene) {
    deletes_by_hand(scene, |_| format!("nodepool {}", scene.name), &[]);
}

fn the_grace_period_ends_a_drift_on_time(scene: &Scene) {
    let nodes = scene.start(&scene.pool("small", "terminationGracePeriod: 30s"), &mixed(scene, 2, "0s"), 3);
    scene.drift("");
    scene.wait_until_gone(&nodes);
    let deleted = scene.stage.observer.history.revisions(Kind::Claim, |claim| scene.owns(claim) && is_deleted(claim));
    let last_moment = time(&deleted[0].object["metadata"]["deletionTimestamp"]) + TimeDelta::seconds(30 - 2);
    let removals = scene.findings().removals;
    assert!(removals[0].app == "web" && removals[1..].iter().all(|late| late.seen >= last_moment), "{removals:#?}");
    scene.expect_breaches(&[Rule::Pdb, Rule::ProtectedPod]);
}

fn the_grace_period_cuts_a_pods_own_short(scene: &Scene) {
    let nodes = scene.start(&scene.pool("small", "terminationGracePeriod: 10s"), &mixed(scene, 3600, "1h"), 3);
    scene.kubectl(&format!("delete nodes -l {POOL}={} --wait=false", scene.name));
    scene.wait_until_gone(&nodes);
    scene.expect_breaches(&[Rule::Pdb, Rule::ProtectedPod]);
}

fn consolidation_never_leans_on_the_grace_period(scene: &Scene) {
    scene.start(&scene.pool("large", "terminationGracePeriod: 1s"), &mixed(scene, 2, "0s"), 3);
    scene.allow("large, small");
    scene.consolidate("");
    scene.stays_calm();
    scene.kubectl("annotate pods -l app=job karpenter.sh/do-not-disrupt-");
    scene.stays_calm();
    scene.is_held_by("PodDisruptionBudgetNeverAllows", "/db");
}

fn a_protected_node_outlasts_the_grace_period(scene: &Scene) {
    let nodes = scene.start(&scene.pool("small", "terminationGracePeriod: 1s"), &mixed(scene, 2, "0s"), 3);
    scene.kubectl(&format!("annotate node/{} karpenter.sh/do-not-disrupt=true", nodes[0]));
    scene.wait_for_obstacle("DoNotDisruptNode", "");
    scene.drift("expireAfter: 1s");
    scene.stays_calm();
    scene.is_held_by("DoNotDisruptNode", "");
}

fn a_spot_notice_is_met_in_time(scene: &Scene) {
    let nodes = scene.start(&scene.pool("spot small", ""), &mixed(scene, 30, "10s"), 3);
    scene.policy(NONE_AT_ALL);
    scene.fault("type: SpotEviction, duration: 25s");
    scene.wait_until_gone(&nodes);
    scene.wait_for_pods(3);
    scene.expect_breaches(&[Rule::Budget, Rule::Pdb, Rule::ProtectedPod]);

    let history = &scene.stage.observer.history;
    let died = history.revisions(Kind::Machine, |machine| name(machine) == nodes[0]).pop().unwrap().number;
    let stopping = history.revisions(Kind::Pod, |pod| pod["spec"]["nodeName"] == *nodes[0] && is_deleted(pod));
    let graces = stopping.iter().filter(|pod| pod.number < died).filter_map(|pod| {
        let grace = pod.object["metadata"]["deletionGracePeriodSeconds"].as_u64()?;
        (1..=25).contains(&grace).then(|| label(&pod.object, "app"))
    });
    assert_eq!(graces.collect::<std::collections::BTreeSet<_>>(), ["db", "job", "web"].into());
    let launched = history.revisions(Kind::Claim, |claim| scene.owns(claim) && claim["status"].is_null());
    assert!(scene.launches() == 2 && launched.iter().all(|claim| claim.number < died));
}

/// Sets a condition that has stood for an hour. The simulated kubelet leaves it standing.
fn report(scene: &Scene, node: &str, kind: &str, status: &str) {
    let since = (Utc::now() - TimeDelta::hours(1)).to_rfc3339_opts(SecondsFormat::Secs, true);
    let condition = json!({"type": kind, "status": status, "reason": "Reported", "lastTransitionTime": since});
    let patch = json!({"status": {"conditions": [condition]}}).to_string();
    scene.run(&["patch", "node", node, "--subresource=status", "-p", &patch], "");
}

const HEALTHY: &str = "kubernetes.azure.com/NodeHealthy";

/// Within the budgets, and not while a pod is protected. The drain's time limit overrides the PDB.
fn an_unhealthy_node_is_replaced(scene: &Scene) {
    let nodes = scene.start(&scene.pool("small", ""), &mixed(scene, 1, "0s"), 3);
    report(scene, &nodes[0], HEALTHY, "False");
    scene.stays_calm();
    scene.policy("budgets: [{nodes: '0', reasons: [Unhealthy]}]");
    scene.kubectl("annotate pods -l app=job karpenter.sh/do-not-disrupt-");
    scene.stays_calm();
    assert_eq!(scene.findings().reasons(), [""; 0]);
    scene.policy(ALL_AT_ONCE);
    scene.wait_until_gone(&nodes);
    assert_eq!(scene.findings().reasons(), ["Unhealthy"]);
    scene.expect_breaches(&[Rule::Pdb]);
}

/// A node that is not Ready is given ten minutes, and yet it counts towards the breaker at once.
fn repair_waits_while_many_are_unhealthy(scene: &Scene) {
    let nodes = scene.start_full(3, "");
    scene.fault(&format!("type: NotReady, node: {}", nodes[0]));
    scene.wait_for_obstacle("RepairNotDue", "unless it recovers");
    report(scene, &nodes[1], HEALTHY, "False");
    scene.is_held_by("RepairBreaker", "2 of the pool's 3 nodes");
    scene.end_fault();
    scene.wait_until_gone(&nodes[1..2]);
    assert_eq!(scene.findings().departures.iter().map(|gone| &gone.node).collect::<Vec<_>>(), [&nodes[1]]);
}

#[test]
#[should_panic(expected = "the observer saw")]
fn the_observer_fails_a_test_that_breaks_the_rules() {
    let stage = Stage::on(Sandbox::builder().no_controller());
    let controller = stage.sandbox.controller(&quick(&[]));
    let (scene, unexpected) = (Scene::new(&stage, "rogue"), Scene::new(&stage, "unexpected"));
    let nodes = scene.start(&scene.pool("small", ""), &mixed(&scene, 30, "0s"), 3);
    let more = unexpected.start_empty(2);
    drop(controller);
    let broken = || scene.findings().breaches.iter().map(|breach| breach.rule).collect::<Vec<_>>();
    assert_eq!(broken(), []);

    let job = scene.pods().into_iter().find(|pod| label(pod, "app") == "job").unwrap();
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name(&job)}});
    let path = format!("/api/v1/namespaces/rogue/pods/{}/eviction", name(&job));
    stage.sandbox.try_kubectl_with(&["create", "--raw", &path, "-f", "-"], &eviction.to_string()).unwrap();
    assert_eq!(broken(), [Rule::Order, Rule::ProtectedPod]);
    scene.kubectl(&format!("delete simulatedmachine/{} --wait=false", nodes[0]));
    scene.expect_breaches(&[Rule::Order, Rule::ProtectedPod, Rule::Pdb]);

    // The default budget allows one of the two. That the second taint is soon lifted does not hide it.
    for (node, change, breaches) in [(0, "", 0), (1, "", 1), (1, "-", 1)] {
        unexpected.kubectl(&format!("taint node {} {FENCE}:NoSchedule{change}", more[node]));
        assert_eq!(unexpected.findings().breaches.len(), breaches);
    }
}
