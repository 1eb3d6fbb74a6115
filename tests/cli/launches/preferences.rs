//! Soft rules, under each `--preference-policy`.

use super::*;
use crate::consolidation::{blocked, moves};

fn under(policy: &str, manifests: &str) -> Plan {
    plan_with(manifests, CATALOG, &format!("--preference-policy {policy}"))
}

pub(super) fn preferring(terms: &[(u32, &str, &str)]) -> String {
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

/// Two nodes cost 2% more than one of twice the size.
const NEARLY_FLAT: &str = "name,cpu,memory,price,zones\n\
    small,2,8Gi,0.104,zone-a zone-b zone-c\nmedium,4,16Gi,0.204,zone-a zone-b zone-c\nlarge,8,32Gi,0.4,zone-a zone-b zone-c\n";

fn wishes(app: &str) -> [(String, &'static str); 4] {
    let soft_spread = |key| spread(app, key, "").replace("DoNotSchedule", "ScheduleAnyway");
    let shunning = |key| soft_pod_rule("podAntiAffinity", app, key);
    [(soft_spread(HOST), "name"), (shunning(HOST), "name"), (soft_spread(ZONE), "zone"), (shunning(ZONE), "zone")]
}

fn distinct(mut values: Vec<&str>) -> usize {
    values.dedup();
    values.len()
}

#[test]
fn replicas_that_wish_to_be_apart_are_parted_within_the_premium() {
    for (wish, domain) in wishes("web") {
        let manifests = any_pool() + &deployment("web", 4, "cpu: 2", &wish);
        let parted = plan_with(&manifests, NEARLY_FLAT, "");
        assert_eq!((distinct(parted.of("web", domain)), parted.types()), (2, vec!["medium"; 2]), "{wish}");
        assert!(parted.rows("droppedPreferences").is_empty());
        for flags in ["--apart-premium 1%", "--preference-policy WhenFree"] {
            let together = plan_with(&manifests, NEARLY_FLAT, flags);
            assert_eq!((together.types(), together.rows("droppedPreferences").len()), (vec!["large"], 1), "{wish}");
        }
    }
}

#[test]
fn the_premium_is_a_share_of_the_whole_fleet() {
    let tainted = node_pool("batch", "template: {spec: {taints: [{key: batch, effect: NoSchedule}]}}");
    let full = |nth| {
        node(&format!("n{nth}"), "batch", "large", "", "")
            + &pod_on(&format!("n{nth}"), &format!("job-{nth}"), "cpu: 8", "", "")
    };
    for (nodes, hosts) in [(0, 1), (8, 2)] {
        let others = tainted.clone() + &(0..nodes).map(full).collect::<String>();
        let plan = plan(any_pool() + &others + &deployment("web", 2, "cpu: 200m", &wishes("web")[0].0));
        assert_eq!(distinct(plan.of("web", "name")), hosts);
    }
}

#[test]
fn each_workload_that_a_move_joins_costs_the_premium() {
    let pair = |app: &str| {
        let replica = |nth, instance_type| {
            let name = format!("{app}-{nth}");
            node(&name, "default", instance_type, "", "")
                + &pod_on(
                    &name,
                    &name,
                    "cpu: 900m",
                    "",
                    &format!("{}, nodeSelector: {{{TYPE}: small, team: {app}}}", wishes(app)[1].0),
                )
        };
        (replica(0, "small") + &replica(1, "small")).replace("zone: zone-a,", &format!("zone: zone-a, team: {app},"))
    };
    let manifests =
        node_pool("default", "disruption: {budgets: [{nodes: 100%}]}") + &["a", "b", "c"].map(pair).concat();
    let removed = |premium| moves(&plan_with(&manifests, CATALOG, &format!("--apart-premium {premium}")).0).len();
    assert_eq!(removed("25%"), 0);
    assert!(removed("10%") > 0);
}

#[test]
fn a_wish_that_is_too_dear_is_named_and_costs_no_other_its_own() {
    let catalog =
        format!("{}gpu,2,8Gi,1.0,zone-a,2\n", NEARLY_FLAT.replace("zones\n", "zones,gpu\n").replace("-c\n", "-c,0\n"));
    let pods = deployment("web", 4, "cpu: 2", &wishes("web")[0].0)
        + &deployment("infer", 2, "cpu: 1, nvidia.com/gpu: 1", &wishes("infer")[0].0);
    let plan = plan_with(any_pool() + &pods, &catalog, "");
    assert_eq!((distinct(plan.of("web", "name")), distinct(plan.of("infer", "name"))), (2, 1));
    assert_eq!(plan.homes("droppedPreferences", "infer", "topologyKey"), [HOST; 2]);
}

#[test]
fn consolidation_joins_replicas_only_for_more_than_the_premium() {
    for (wish, _) in wishes("web") {
        let member = |zone, name: &str| {
            node_in(zone, name, "medium") + &pod_on(name, &format!("web-{name}"), "cpu: 4", "", &wish)
        };
        let fleet = any_pool() + &member("zone-a", "a") + &member("zone-b", "b");
        let plan =
            |flags| plan_with(&fleet, NEARLY_FLAT, &format!("--eviction-cost 0 --consolidation-overlap 0s {flags}")).0;
        assert_eq!(blocked(&plan(""), "a").0, "KeptApart", "{wish}");
        for flags in ["--apart-premium 1%", "--preference-policy WhenFree"] {
            assert_eq!(moves(&plan(flags)), ["Underutilized: a b > large"], "{wish}");
        }
    }
}

#[test]
fn a_scale_down_leaves_replicas_on_two_nodes_and_drift_is_not_held_by_a_wish() {
    let wish = &wishes("web")[3].0;
    let fleet = |requests: &str| {
        let member = |(zone, name): (&str, &str)| {
            node_in(zone, name, "large") + &pod_on(name, &format!("web-{name}"), requests, "", wish)
        };
        [("zone-a", "a"), ("zone-b", "b")].map(member).concat()
    };
    let plan = plan_with(any_pool() + &fleet("cpu: 4"), NEARLY_FLAT, "").0;
    assert_eq!(moves(&plan), ["Underutilized: a > medium"]);
    assert_ne!(plan["disrupt"][0]["replacements"][0]["zone"], "zone-b");

    let one_zone = node_pool("default", &requiring(&rule(ZONE, "In", "zone-b")));
    assert_eq!(moves(&plan_with(one_zone + &fleet("cpu: 8"), NEARLY_FLAT, "").0), ["Drifted: a > large"]);
}
