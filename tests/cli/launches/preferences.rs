//! Soft rules, under each `--preference-policy`.

use super::*;

fn under(policy: &str, manifests: &str) -> Plan {
    plan_with(manifests, CATALOG, &format!("--preference-policy {policy}"))
}

fn preferring(terms: &[(u32, &str, &str)]) -> String {
    let term = |(weight, key, value): &(u32, &str, &str)| {
        format!("{{weight: {weight}, preference: {{matchExpressions: [{}]}}}}", rule(key, "In", value))
    };
    let terms: Vec<String> = terms.iter().map(term).collect();
    format!("affinity: {{nodeAffinity: {{preferredDuringSchedulingIgnoredDuringExecution: [{}]}}}}", terms.join(", "))
}

fn soft_pod_rule(side: &str, app: &str, key: &str) -> String {
    let term = format!("{{labelSelector: {{matchLabels: {{app: {app}}}}}, topologyKey: {key}}}");
    format!(
        "affinity: {{{side}: {{preferredDuringSchedulingIgnoredDuringExecution: [{{weight: 9, podAffinityTerm: {term}}}]}}}}"
    )
}

#[test]
fn a_soft_rule_between_replicas_buys_nodes_only_when_asked_to() {
    let soft_spread = |key| spread("web", key, "").replace("DoNotSchedule", "ScheduleAnyway");
    for (spec, respected) in [
        (soft_spread(HOST), 12),
        (soft_pod_rule("podAntiAffinity", "web", HOST), 12),
        (soft_spread(ZONE), 3),
        (soft_pod_rule("podAntiAffinity", "web", ZONE), 3),
    ] {
        let manifests =
            node_pool("default", &requiring(&rule(TYPE, "In", "medium"))) + &deployment("web", 12, "cpu: 500m", &spec);
        let plans = ["WhenFree", "Ignore", "Respect"].map(|policy| under(policy, &manifests));
        assert_eq!(plans.each_ref().map(|plan| plan.types().len()), [2, 2, respected], "{spec}");
        assert!(plans.iter().all(|plan| plan.codes().is_empty()));
    }
}

#[test]
fn the_heaviest_node_preference_that_is_free_is_honoured() {
    let spec = preferring(&[(10, ZONE, "zone-b"), (90, ZONE, "zone-z"), (50, ZONE, "zone-c")]);
    let manifests = any_pool() + &deployment("web", 1, "", &spec);
    for (policy, zone) in [("WhenFree", "zone-c"), ("Respect", "zone-c"), ("Ignore", "zone-a")] {
        assert_eq!(under(policy, &manifests).launched("zone"), [zone], "{policy}");
        assert_eq!(under(policy, &(zonal_nodes([1; 3]) + &manifests)).nodes_of("web"), [&zone[5..]], "{policy}");
    }
}

#[test]
fn a_node_preference_that_costs_is_paid_for_only_when_asked_to() {
    let manifests = any_pool() + &deployment("web", 1, "", &preferring(&[(1, TYPE, "large")]));
    for (policy, expected) in [("WhenFree", "small"), ("Ignore", "small"), ("Respect", "large")] {
        assert_eq!(under(policy, &manifests).types(), [expected], "{policy}");
    }
}

#[test]
fn a_preference_for_other_pods_picks_the_zone() {
    let cluster = any_pool() + &zonal_nodes([1; 3]) + &pod_on("c", "db-1", "", "", "");
    let manifests = cluster + &deployment("web", 1, "cpu: 2", &soft_pod_rule("podAffinity", "db", ZONE));
    for policy in ["WhenFree", "Respect"] {
        assert_eq!(under(policy, &manifests).launched("zone"), ["zone-c"], "{policy}");
    }
}

#[test]
fn a_prefer_no_schedule_taint_is_avoided_where_that_is_free_or_asked_for() {
    let taints = "taints: [{key: spare, effect: PreferNoSchedule}]";
    let spare = node_pool("a-spare", &format!("template: {{spec: {{{taints}}}}}")) + &deployment("web", 1, "", "");
    let other = |name| spare.clone() + &node_pool("other", &requiring(&rule(TYPE, "In", name)));
    assert_eq!(under("WhenFree", &other("small")).launched("nodePool"), ["other"]);
    assert_eq!(under("WhenFree", &other("large")).launched("nodePool"), ["a-spare"]);
    assert_eq!(under("Respect", &other("large")).launched("nodePool"), ["other"]);
    assert_eq!(under("Respect", &spare).launched("nodePool"), ["a-spare"]);
}

#[test]
fn one_pods_preference_never_leaves_another_without_a_node() {
    let in_one_zone = node_pool("default", &requiring(&rule(ZONE, "In", "zone-a")));
    let pods =
        deployment("web", 1, "cpu: 1", &soft_pod_rule("podAntiAffinity", "db", ZONE)) + &deployment("db", 1, "", "");
    assert_eq!(under("Respect", &(in_one_zone + &pods)).codes(), NONE);
}
