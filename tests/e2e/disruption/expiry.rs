//! Nodes that grow too old, gracefully or at a deadline.

use chrono::TimeDelta;

use super::scene::Scene;
use super::stage::Stage;
use crate::harness::*;
use crate::observer::Rule;

#[test]
fn nodes_expire_within_the_budgets_where_they_can_and_by_their_deadline_in_any_case() {
    Stage::start(&[]).play(scenarios![
        graceful_expiry_replaces_first_and_in_turn,
        nodes_that_share_a_deadline_start_early,
        the_deadline_overrides_budgets_and_waits_for_protected_pods,
        a_pdb_that_never_allows_costs_one_replacement,
    ]);
}

/// Starts nodes with a deadline, and takes it off the template so that their replacements last. The drift that this
/// causes is barred, and `budget` is for every reason.
fn start_doomed(scene: &Scene, pool: &str, workloads: &str, pods: usize, budget: &str) -> Vec<String> {
    let nodes = scene.start(pool, workloads, pods);
    let budgets = format!("budgets: [{{nodes: '{budget}'}}, {{nodes: '0', reasons: [Drifted]}}]");
    scene.edit(&format!("template: {{spec: {{expireAfter: Never}}}}, disruption: {{{budgets}}}"));
    nodes
}

fn graceful_expiry_replaces_first_and_in_turn(scene: &Scene) {
    let nodes = scene.start_full(3, "");
    scene.policy("expireAfter: 24h, budgets: [{nodes: '1'}]");
    scene.stays_calm();
    let born = scene.claims().iter().map(|claim| time(&claim["metadata"]["creationTimestamp"])).min().unwrap();
    scene.policy("expireAfter: 45s");
    scene.wait_until_gone(&nodes);
    scene.policy("expireAfter: Never");
    let findings = scene.findings();
    assert_eq!((findings.most_out(), &findings.reasons()[..3]), (1, &["Expired"; 3][..]));
    assert!(findings.departures[0].seen >= born + TimeDelta::seconds(45));
}

fn nodes_that_share_a_deadline_start_early(scene: &Scene) {
    let pool = scene.pool("small", "expireAfter: 150s");
    let nodes = start_doomed(scene, &pool, &scene.deployment("web", 6, "1500m", ""), 6, "2");
    let born = time(&scene.claims()[0]["metadata"]["creationTimestamp"]);
    eventually("the first node is chosen", || scene.launches() > 6);
    scene.wait_until_gone(&nodes);
    let findings = scene.findings();
    assert_eq!((findings.reasons(), scene.launches()), (vec!["Expired"; 6], 12));
    let life = born + TimeDelta::seconds(75)..born + TimeDelta::seconds(150);
    assert!(findings.departures.iter().all(|departure| life.contains(&departure.seen)), "{findings:#?}");
}

fn the_deadline_overrides_budgets_and_waits_for_protected_pods(scene: &Scene) {
    let workloads = scene.deployment("web", 1, "500m", "") + &scene.deployment("job", 1, "500m", PROTECTED);
    let nodes = start_doomed(scene, &scene.pool("small", "expireAfter: 60s"), &workloads, 2, "0");
    eventually_eq("what is left", ["job"], || scene.apps_on(&nodes[0]));
    scene.wait_for_obstacle("DoNotDisruptPod", "/job-");
    scene.kubectl("annotate pods -l app=job karpenter.sh/do-not-disrupt-");
    scene.wait_until_gone(&nodes);
    scene.expect_breaches(&[Rule::Budget]);
}

/// No room is bought for the database until it can be evicted, since that may be never.
fn a_pdb_that_never_allows_costs_one_replacement(scene: &Scene) {
    let workloads = scene.deployment("web", 5, "300m", "")
        + &scene.deployment("db", 1, "1500m", "")
        + &pdb("db", "minAvailable: 1");
    let nodes = start_doomed(scene, &scene.pool("small, medium", "expireAfter: 60s"), &workloads, 6, "100%");
    scene.consolidate("");
    eventually_eq("what is left", ["db"], || scene.apps_on(&nodes[0]));
    scene.wait_for_pods(6);
    scene.stays_calm();
    let kept = scene.wait_for_obstacle("PodDisruptionBudgetNeverAllows", "can never allow an eviction");
    assert!(is_deleted(&kept));
    assert_eq!((scene.launches(), scene.findings().apps()), (2, vec!["web"; 5]));

    scene.kubectl("delete pdb/db");
    scene.wait_until_gone(&nodes);
    scene.wait_for_pods(6);
    assert_eq!(scene.launches(), 3);
}
