//! Consolidation buys in no lighter pool than pending pods would be given.

use serde_json::Value;

use crate::consolidation::{blocked, moves};
use crate::harness::*;

fn pool(name: &str, types: &str, spec: &str) -> String {
    let rule = format!("{{key: node.kubernetes.io/instance-type, operator: In, values: [{types}]}}");
    node_pool(
        name,
        &format!("template: {{spec: {{requirements: [{rule}]}}}}, disruption: {{budgets: [{{nodes: 100%}}]}}, {spec}"),
    )
}

fn loaded(name: &str, pool: &str, instance_type: &str, cpu: &str) -> String {
    node(name, pool, instance_type, "", "") + &pod_on(name, &format!("{name}-0"), &format!("cpu: {cpu}"), "", "")
}

/// `prepaid` sells large nodes, and `overflow` the others.
fn plan(prepaid: &str, nodes: &str) -> Value {
    Scenario::new(pool("prepaid", "large", prepaid) + &pool("overflow", "small, medium", "weight: 10") + nodes).plan()
}

#[test]
fn a_heavy_pool_that_its_own_node_fills_keeps_its_pods() {
    for limit in ["limits: {cpu: 8}", "limits: {memory: 40Gi}", "limits: {nodes: 1}", "hourlyCostLimit: 0.4"] {
        let plan = plan(&format!("weight: 50, {limit}"), &loaded("a", "prepaid", "large", "1"));
        let (code, reason) = blocked(&plan, "a");
        assert_eq!(code, "LighterPool", "{limit}");
        assert_contains(reason, "less in NodePool overflow, but NodePool prepaid has more weight");
    }
}

#[test]
fn a_merge_does_not_empty_the_heavy_pool_either() {
    let nodes = loaded("a", "prepaid", "large", "4") + &loaded("b", "prepaid", "large", "4100m");
    let catalog = format!("{CATALOG}huge,12,48Gi,0,0.40,,zone-a\n");
    let pools = |weight| {
        pool("prepaid", "large", &format!("weight: {weight}, limits: {{cpu: 16}}"))
            + &pool("overflow", "huge", "weight: 10")
    };
    let planned = |weight: u32| moves(&Scenario::new(pools(weight) + &nodes).file("catalog.csv", &catalog).plan());
    assert_eq!(planned(10), ["Underutilized: a b > huge"]);
    assert_eq!(planned(50), [""; 0]);
}

#[test]
fn a_lighter_pool_serves_where_pending_pods_would_go_there_too() {
    let node = loaded("a", "prepaid", "large", "1");
    for prepaid in ["weight: 10, limits: {cpu: 8}", "weight: 50, limits: {cpu: 4}"] {
        assert_eq!(moves(&plan(prepaid, &node)), ["Underutilized: a > small"], "{prepaid}");
    }
    let beside_a_full_pool = loaded("a", "prepaid", "large", "7500m") + &loaded("b", "overflow", "medium", "1");
    assert_eq!(moves(&plan("weight: 50, limits: {cpu: 8}", &beside_a_full_pool)), ["Underutilized: b > small"]);
}

#[test]
fn where_either_node_could_go_that_of_the_lighter_pool_does() {
    let nodes = loaded("a", "prepaid", "large", "1") + &loaded("b", "overflow", "medium", "2500m");
    assert_eq!(moves(&plan("weight: 10, limits: {cpu: 8}", &nodes)), ["Underutilized: a >"]);
    assert_eq!(moves(&plan("weight: 50, limits: {cpu: 8}", &nodes)), ["Underutilized: b >"]);
}
