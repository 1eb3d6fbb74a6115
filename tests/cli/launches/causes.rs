//! A refusal names what a person must fix, whichever filter came last.

use super::volumes::{disk, mounting, reaching};
use super::*;

#[track_caller]
fn refusal(manifests: String) -> (String, String) {
    let plan = plan_with(manifests, FEW_GPUS, "");
    (plan.codes()[0].to_owned(), plan.sorted("unschedulable", "reason")[0].to_owned())
}

fn general_and(name: &str, template: &str) -> String {
    node_pool("general", &requiring(&rule(TYPE, "In", "small")))
        + &node_pool(name, &format!("template: {{{template}}}"))
}

#[test]
fn a_pool_that_lacks_only_a_toleration_leads() {
    let tainted = |types| {
        format!("spec: {{requirements: [{}], taints: [{{key: special, effect: NoSchedule}}]}}", rule(TYPE, "In", types))
    };
    let code =
        |types, requests, spec| refusal(general_and("own", &tainted(types)) + &deployment("job", 1, requests, spec)).0;
    let large = format!("nodeSelector: {{{TYPE}: large}}");
    assert_eq!(code("gpu", "nvidia.com/gpu: 1", ""), "UntoleratedTaint");
    assert_eq!(code("large", "cpu: 1", &large), "UntoleratedTaint");
    assert_eq!(code("small", "cpu: 1", "nodeSelector: {karpenter.sh/nodepool: own}"), "UntoleratedTaint");
    assert_eq!(code("gpu", "cpu: 4", ""), "InsufficientResources");
    assert_eq!(code("large", "cpu: 40", ""), "InsufficientResources");
}

#[test]
fn the_pool_that_the_pod_asks_for_leads() {
    let template =
        format!("metadata: {{labels: {{team: data}}}}, spec: {{requirements: [{}]}}", rule(TYPE, "In", "retired"));
    let (code, reason) =
        refusal(general_and("data", &template) + &deployment("job", 1, "cpu: 1", "nodeSelector: {team: data}"));
    assert_eq!(code, "NoInstanceType");
    assert!(reason.starts_with("NodePool data"), "{reason}");
}

#[test]
fn what_keeps_a_pod_from_the_types_that_hold_it_is_named() {
    let gpu_job = |spec: &str| any_pool() + &deployment("job", 1, "nvidia.com/gpu: 1", spec);
    let (code, reason) = refusal(gpu_job(&mounting(&["weights"])) + &disk("weights", "", &reaching(ZONE, "zone-c")));
    assert_eq!(code, "VolumeTopology");
    assert_contains(&reason, &format!("claim weights needs {ZONE} In [zone-c]"));
    let (_, reason) = refusal(gpu_job(&format!("nodeSelector: {{{ZONE}: zone-c}}")));
    assert_contains(&reason, "[zone-c], and it offers zone-a, zone-b");
    assert!(!reason.contains("DaemonSets"), "{reason}");
}

#[test]
fn the_requirement_that_keeps_a_pool_from_the_types_that_hold_the_pod_is_named() {
    let reason = |key, values, requests| {
        refusal(node_pool("default", &requiring(&rule(key, "In", values))) + &deployment("job", 1, requests, "")).1
    };
    assert_contains(&reason(ZONE, "zone-c", "nvidia.com/gpu: 1"), &format!("its requirement {ZONE} In [zone-c]"));
    assert_contains(&reason(TYPE, "small", "cpu: 4"), &format!("its requirement {TYPE} In [small]"));
    assert!(!reason(TYPE, "small", "cpu: 400").contains("requirement"));
}

#[test]
fn disks_in_two_zones_are_both_named() {
    let disks = disk("log", "", &reaching(ZONE, "zone-a")) + &disk("data", "", &reaching(ZONE, "zone-c"));
    let (_, reason) = refusal(any_pool() + &disks + &deployment("db", 1, "cpu: 1", &mounting(&["log", "data"])));
    for part in ["no change to a pool will help", "claim log", "zone-a", "claim data", "zone-c"] {
        assert_contains(&reason, part);
    }
}

#[test]
fn a_limit_that_holds_back_a_spread_leads() {
    let pool = |zone, limits| node_pool(zone, &format!("{}, limits: {{{limits}}}", requiring(&rule(ZONE, "In", zone))));
    let pools = pool("zone-a", "") + &pool("zone-b", "") + &pool("zone-c", "cpu: 2");
    let (code, reason) = refusal(pools + &deployment("web", 9, "cpu: 2", &spread("web", ZONE, "")));
    assert_eq!(code, "LimitReached");
    assert!(reason.starts_with("NodePool zone-c"), "{reason}");
}

#[test]
fn a_spread_that_no_launch_can_meet_names_its_field() {
    let reason = |key, more| refusal(any_pool() + &deployment("web", 5, "cpu: 1", &spread("web", key, more))).1;
    assert_contains(&reason("rack", ""), "its nodes have no label rack");
    assert_contains(&reason(ZONE, "minDomains: 5"), "its minDomains is 5 and there are only 3");
}

#[test]
fn partners_that_no_type_holds_together_are_told_so() {
    let (code, reason) =
        refusal(any_pool() + &deployment("web", 3, "cpu: 3", &pod_rule("podAffinity", "web", HOST, "")));
    assert_eq!(code, "PodAffinity");
    assert_contains(&reason, "allow a larger type");
}

#[test]
fn a_limit_says_how_much_the_node_needs() {
    let (_, reason) = refusal(node_pool("default", "limits: {cpu: 1}") + &deployment("web", 1, "cpu: 1", ""));
    assert_contains(&reason, "leaves 1, and the pod's node needs 2");
}
