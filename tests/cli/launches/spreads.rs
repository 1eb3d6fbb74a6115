//! Which domains a hard spread counts, in launches and in moves.

use super::volumes::{claim, disk, mounting, reaching, storage_class};
use super::*;
use crate::consolidation::{blocked, moves};

const HONOR: &str = "nodeTaintsPolicy: Honor";

fn counts(values: Vec<&str>) -> Vec<usize> {
    values.chunk_by(|a, b| a == b).map(<[_]>::len).collect()
}

/// So many replicas of `web` on each node.
fn replicas(nodes: &[(&str, &str, usize)], instance_type: &str, requests: &str, spec: &str) -> String {
    let mut all = String::new();
    for (name, zone, count) in nodes {
        all += &node_in(zone, name, instance_type);
        all.extend((0..*count).map(|nth| pod_on(name, &format!("web-{name}{nth}"), requests, "", spec)));
    }
    all
}

fn two_spreads(capacity_skew: u32) -> String {
    let one = |key, skew| {
        format!(
            "{{maxSkew: {skew}, whenUnsatisfiable: DoNotSchedule, topologyKey: {key}, labelSelector: {{matchLabels: {{app: web}}}}}}"
        )
    };
    format!("topologySpreadConstraints: [{}, {}]", one(ZONE, 1), one(CAPACITY, capacity_skew))
}

#[test]
fn a_zone_that_the_pod_can_never_use_is_a_domain_only_if_it_has_a_node() {
    let gpus = any_pool() + &deployment("infer", 6, "nvidia.com/gpu: 1", &spread("infer", ZONE, ""));
    assert_eq!(counts(plan_with(&gpus, FEW_GPUS, "").of("infer", "zone")), [3, 3]);
    let with_node = plan_with(gpus + &own_node("c", 2, &format!("{ZONE}: zone-c"), ""), FEW_GPUS, "");
    assert_eq!(with_node.codes(), ["TopologySpread"; 4]);
    assert_contains(with_node.sorted("unschedulable", "reason")[0], "only to zone-c, where no pool has a node for it");

    let zones = format!("allowedTopologies: [{{matchLabelExpressions: [{{key: {ZONE}, values: [zone-b, zone-c]}}]}}]");
    let mut manifests = any_pool() + &storage_class(&format!("volumeBindingMode: WaitForFirstConsumer, {zones}"));
    for name in ["d0", "d1", "d2", "d3", "d4"] {
        let spec = format!("{}, {}", mounting(&[name]), spread("db", ZONE, ""));
        manifests += &(claim(name, "") + &bare_pod(&format!("db-{name}"), "labels: {app: db}", &spec));
    }
    assert_eq!(plan(manifests).of("db", "zone").len(), 5);
}

#[test]
fn a_zone_that_no_disk_is_in_does_not_block_drift() {
    let mut manifests = node_pool("default", &format!("template: {{{NEW_LABEL}}}"));
    for (name, zone) in [("a0", "zone-a"), ("a1", "zone-a"), ("b0", "zone-b"), ("b1", "zone-b")] {
        let spec = format!("{}, {}", mounting(&[name]), spread("db", ZONE, ""));
        manifests += &(node_in(zone, name, "small") + &disk(name, "", &reaching(ZONE, zone)));
        manifests += &pod_on(name, &format!("db-{name}"), "cpu: 1500m", "", &spec);
    }
    let plan = plan(manifests).0;
    assert_eq!(moves(&plan), ["Drifted: a0 > small"]);
    assert_eq!(plan["disrupt"][0]["replacements"][0]["zone"], "zone-a");
}

#[test]
fn a_zone_that_is_taken_out_of_the_pool_is_emptied_unless_a_budget_would_hold_the_drain_for_ever() {
    let pool = |budget| {
        let zones = requiring(&rule(ZONE, "In", "zone-a, zone-b"));
        node_pool("default", &format!("{zones}, disruption: {{budgets: [{{nodes: '{budget}'}}]}}"))
    };
    let nodes = [("a", "zone-a", 2), ("b", "zone-b", 2), ("c", "zone-c", 2)];
    let fleet = |policy| pool(1) + &replicas(&nodes, "small", "cpu: 1", &spread("web", ZONE, policy));
    let one_at_a_time = pdb("web", "maxUnavailable: 1");
    assert_eq!(moves(&plan(fleet("")).0), ["Drifted: c > small small"]);
    assert_eq!(moves(&plan(fleet(HONOR) + &one_at_a_time).0), ["Drifted: c > small small"]);
    let held = plan(fleet("") + &one_at_a_time).0;
    assert_eq!(blocked(&held, "c").0, "NoRoom");
    assert_contains(blocked(&held, "c").1, "give the spread nodeTaintsPolicy: Honor");

    let nodes = [("a", "zone-a", 2), ("b", "zone-b", 2), ("c", "zone-c", 1), ("d", "zone-c", 1)];
    let fleet = replicas(&nodes, "small", "cpu: 1", &spread("web", ZONE, HONOR));
    for (budget, in_turn) in [(2, false), (1, true)] {
        let plan = plan(pool(budget) + &fleet).0;
        assert_eq!(moves(&plan), ["Drifted: c d > small small"]);
        assert_eq!(plan.to_string().contains("in turn"), in_turn);
    }
}

#[test]
fn several_spreads_are_met_together_on_the_fewest_nodes() {
    let both = node_pool("default", &requiring(&rule(CAPACITY, "In", "spot, on-demand")));
    for (pods, capacity_skew, most) in [(6, 1, 0.26), (18, 1, 0.26), (18, 6, 0.16), (9, 9, 0.09)] {
        let plan = plan(both.clone() + &deployment("web", pods, "cpu: 100m", &two_spreads(capacity_skew)));
        assert_eq!(counts(plan.of("web", "zone")), [pods as usize / 3; 3]);
        let spot = plan.of("web", "capacityType").iter().filter(|own| **own == "spot").count() as u32;
        assert!(spot.abs_diff(pods - spot) <= capacity_skew && plan.cost() < most + 1e-6, "{plan:?}");
    }

    let pool = |kind, zones| {
        node_pool(kind, &requiring(&format!("{}, {}", rule(CAPACITY, "In", kind), rule(ZONE, "In", zones))))
    };
    let pools = pool("spot", "zone-a, zone-c") + &pool("on-demand", "zone-b, zone-c");
    let plan = plan(pools + &deployment("web", 12, "cpu: 100m", &two_spreads(1)));
    assert_eq!((counts(plan.of("web", "zone")), counts(plan.of("web", "capacityType"))), (vec![4; 3], vec![6; 2]));
}

#[test]
fn a_spread_over_hosts_buys_a_node_for_each_pod_only_beside_a_host_that_can_have_none() {
    let web = |count| any_pool() + &deployment("web", count, "cpu: 100m", &spread("web", HOST, ""));
    assert_eq!(counts(plan(web(11)).of("web", "name")).iter().max(), Some(&6));
    let tainted = own_node("system", 2, "", "taints: [{key: CriticalAddonsOnly, effect: NoSchedule}]");
    assert_eq!(plan(web(5) + &tainted).types().len(), 5);
    let beside = plan(web(9) + &zonal_nodes([2, 2, 2]));
    assert_eq!((counts(beside.nodes_of("web")), beside.types()), (vec![3; 3], vec![]));
}

#[test]
fn a_spread_over_hosts_shrinks_to_two_nodes_and_drifts_one_for_one() {
    let small = format!("spec: {{requirements: [{}]}}", rule(TYPE, "In", "small"));
    let plan_of = |template: &str, nodes: &[(&str, &str, usize)], policy, more: &str| {
        let fleet = replicas(nodes, "small", "cpu: 100m", &spread("web", HOST, policy));
        plan(node_pool("default", &format!("template: {{{small}, {template}}}")) + &fleet + more).0
    };
    let nodes = [("a", "zone-a", 3), ("b", "zone-a", 3), ("c", "zone-a", 3)];
    for policy in ["", HONOR] {
        assert_eq!(moves(&plan_of("", &nodes, policy, "")), ["Underutilized: a >"]);
        assert_eq!(moves(&plan_of("", &nodes[..2], policy, "")), NONE);
        assert_eq!(moves(&plan_of(NEW_LABEL, &nodes, policy, "")), ["Drifted: a > small"]);
    }
    // The first successor would wait for the Node to go, and the budget for that successor.
    let one_at_a_time = pdb("web", "maxUnavailable: 1");
    assert_eq!(moves(&plan_of("", &nodes, "", &one_at_a_time)), NONE);
    // The draining node has a replica until the last eviction, so a new one may have two.
    let crowded = [("a", "zone-a", 6), ("b", "zone-a", 6)];
    assert_eq!(moves(&plan_of(NEW_LABEL, &crowded, "", &one_at_a_time)), ["Drifted: a > small small small"]);
}

#[test]
fn a_zone_without_nodes_that_the_pods_other_rules_exclude_does_not_leave_it_pending() {
    let full = own_node("c", 1, &format!("{ZONE}: zone-c, {CAPACITY}: spot"), "");
    let running = full + &pod_on("c", "web-a", "cpu: 500m", "", "") + &pod_on("c", "db-a", "cpu: 500m", "", "");
    let pending = |count, rules: &str| -> String {
        let spec = format!("containers: [{{name: main, resources: {{requests: {{cpu: 1}}}}}}], {rules}");
        (0..count).map(|nth| bare_pod(&format!("web-{nth}"), "labels: {app: web}", &spec)).collect()
    };

    let pool = |name, zones, capacity| {
        node_pool(name, &requiring(&format!("{}, {}", rule(ZONE, "In", zones), rule(CAPACITY, "In", capacity))))
    };
    let pools = pool("spot", "zone-a", "spot") + &pool("steady", "zone-c", "on-demand");
    let crossed = plan(pools + &running + &pending(1, &two_spreads(1)));
    assert_eq!(crossed.of("web", "zone").len(), 1, "{crossed:?}");

    let rules = format!("{}, {}", spread("web", ZONE, ""), pod_rule("podAffinity", "db", ZONE, ""));
    let beside_db = plan(any_pool() + &running + &pending(3, &rules));
    assert_eq!(beside_db.of("web", "zone"), ["zone-c"; 3]);
}

#[test]
fn spreads_that_reach_their_pools_limits_hold_up_no_other_pod() {
    let only_in = |pool| format!("nodeSelector: {{karpenter.sh/nodepool: {pool}}}");
    let mut manifests = any_pool() + &deployment("web", 2, "cpu: 100m", &only_in("default"));
    for team in ["a", "b", "c", "d", "e"] {
        manifests += &node_pool(team, "limits: {nodes: 1}");
        manifests += &deployment(team, 3, "cpu: 1", &format!("{}, {}", only_in(team), spread(team, ZONE, "")));
    }
    let plan = plan(manifests);
    assert_eq!(plan.launched("nodePool"), ["a", "b", "c", "d", "default", "e"]);
    assert_eq!(plan.codes(), ["LimitReached"; 10]);
}

#[test]
fn a_zone_that_other_pods_get_after_a_limit_has_run_out_counts_too() {
    let only_in = |pool, more| format!("nodeSelector: {{karpenter.sh/nodepool: {pool}{more}}}");
    let mut manifests = any_pool() + &deployment("infer", 6, "cpu: 4, nvidia.com/gpu: 1", &spread("infer", ZONE, ""));
    manifests += &node_pool("team", &format!("limits: {{nodes: 1}}, {}", requiring(&rule(TYPE, "In", "small"))));
    let in_two_zones = format!("{}, {}", node_rule(ZONE, "NotIn", "zone-c"), spread("team", ZONE, ""));
    manifests += &deployment("team", 2, "cpu: 1", &format!("{}, {in_two_zones}", only_in("team", String::new())));
    manifests += &deployment("web", 1, "cpu: 100m", &only_in("default", format!(", {ZONE}: zone-c")));
    let plan = plan_with(manifests, FEW_GPUS, "");
    assert_eq!((plan.of("web", "zone"), plan.of("infer", "zone")), (vec!["zone-c"], vec!["zone-a", "zone-b"]));
    assert_eq!(plan.types(), ["gpu", "gpu", "small", "small"]);
}

#[test]
fn of_two_pods_whose_nodes_would_break_each_others_spreads_one_gets_its_node() {
    let mut manifests = own_node("a", 1, &format!("{ZONE}: zone-a, {CAPACITY}: spot"), "");
    for (app, zone, capacity, key) in [("web", "zone-b", "spot", CAPACITY), ("db", "zone-a", "on-demand", ZONE)] {
        let rules = format!("requirements: [{}, {}]", rule(ZONE, "In", zone), rule(CAPACITY, "In", capacity));
        manifests +=
            &node_pool(app, &format!("template: {{spec: {{{rules}, taints: [{{key: {app}, effect: NoSchedule}}]}}}}"));
        manifests += &pod_on("a", &format!("{app}-a"), "cpu: 500m", "", "");
        let containers = "containers: [{name: main, resources: {requests: {cpu: 1}}}]";
        let spec = format!("{containers}, tolerations: [{{key: {app}, operator: Exists}}], {}", spread(app, key, ""));
        manifests += &bare_pod(&format!("{app}-0"), &format!("labels: {{app: {app}}}"), &spec);
    }
    let plan = plan(manifests);
    assert_eq!((plan.types(), plan.codes()), (vec!["small"], vec!["TopologySpread"]));
}

#[test]
fn other_pods_open_no_zone_that_a_spread_cannot_use() {
    let (others, spread) = (any_pool() + &deployment("job", 6, "cpu: 7", ""), spread("web", ZONE, ""));
    let together = plan_with(others.clone() + &deployment("web", 4, "nvidia.com/gpu: 1", &spread), FEW_GPUS, "");
    assert_eq!((counts(together.of("web", "zone")), together.codes()), (vec![2, 2], vec![]));

    let running = |spec| replicas(&[("a", "zone-a", 1), ("b", "zone-b", 1)], "gpu", "cpu: 4, nvidia.com/gpu: 1", spec);
    assert!(!plan_with(others.clone() + &running(&spread), FEW_GPUS, "").launched("zone").contains(&"zone-c"));
    assert!(plan_with(others + &running(""), FEW_GPUS, "").launched("zone").contains(&"zone-c"));
}

#[test]
fn a_spread_does_without_a_third_zone_where_that_would_strand_another() {
    let plan = |gpus, more: &str| {
        let web = deployment("web", 6, "cpu: 1", &spread("web", ZONE, more));
        let infer = deployment("infer", gpus, "nvidia.com/gpu: 1", &spread("infer", ZONE, ""));
        let plan = plan_with(any_pool() + &web + &infer, FEW_GPUS, "");
        (counts(plan.of("web", "zone")), plan.codes().len())
    };
    assert_eq!(plan(4, ""), (vec![3, 3], 0));
    assert_eq!(plan(2, ""), (vec![2, 2, 2], 0));
    assert_eq!(plan(4, "minDomains: 3"), (vec![2, 2, 2], 2));

    let nodes = [("a", "zone-a", 1), ("b", "zone-b", 1), ("c", "zone-a", 1), ("d", "zone-b", 1)];
    let running = replicas(&nodes, "gpu", "cpu: 8, nvidia.com/gpu: 1", &spread("web", ZONE, ""));
    let api = deployment("api", 6, "cpu: 1", &spread("api", ZONE, ""));
    assert_eq!(counts(plan_with(any_pool() + &running + &api, FEW_GPUS, "").of("api", "zone")), [3, 3]);
}

#[test]
fn a_node_that_was_meant_for_a_refused_pod_is_not_bought_for_the_others() {
    let pods = deployment("infer", 4, "cpu: 1, nvidia.com/gpu: 1", &spread("infer", ZONE, ""))
        + &deployment("pinned", 1, "cpu: 1", &format!("nodeSelector: {{{ZONE}: zone-c}}"))
        + &deployment("web", 6, "cpu: 1", &spread("web", ZONE, ""));
    let plan = plan_with(any_pool() + &pods, FEW_GPUS, "");
    assert_eq!(plan.codes(), ["TopologySpread"; 2]);
    assert_eq!(plan.types().iter().filter(|name| **name == "gpu").count(), 2);
}

#[test]
fn a_replacement_is_one_more_host_for_a_spread_whose_pod_had_found_free_room() {
    let spread = spread("web", HOST, HONOR);
    let mut manifests =
        node_pool("default", &format!("template: {{{NEW_LABEL}}}")) + &node_in("zone-a", "old", "large");
    manifests += &(pod_on("old", "web-old", "cpu: 500m", "", &spread) + &pod_on("old", "job-0", "cpu: 2", "", ""));
    for name in ["x", "y"] {
        manifests += &(own_node(name, 1, "", "") + &pod_on(name, &format!("web-{name}"), "cpu: 500m", "", &spread));
    }
    let plan = plan(manifests).0;
    let (existing, replacements) = (&plan["disrupt"][0]["existing"], &plan["disrupt"][0]["replacements"]);
    assert!(replacements.to_string().contains("web-old") && !existing.to_string().contains("web-old"), "{plan}");
}

/// Three replicas that disks tie to their zones: one on `leaving`, and two on nodes that stay.
fn spread_with_disks(leaving: &str) -> String {
    let mut manifests = String::new();
    for (name, node, zone) in [("d0", leaving, "zone-a"), ("d1", "a", "zone-a"), ("d2", "c", "zone-c")] {
        let spec = format!("{}, {}", mounting(&[name]), spread("db", ZONE, ""));
        manifests +=
            &(disk(name, "", &reaching(ZONE, zone)) + &pod_on(node, &format!("db-{name}"), "cpu: 500m", "", &spec));
    }
    for name in ["a", "c"] {
        manifests += &own_node(name, 1, &format!("{ZONE}: zone-{name}"), "");
    }
    manifests
}

#[test]
fn a_replacement_that_opens_a_zone_must_leave_a_place_for_a_pod_whose_disk_is_elsewhere() {
    let plan_of = |web_zone: &str| {
        let mut manifests =
            node_pool("default", &format!("template: {{{NEW_LABEL}}}")) + &node_in("zone-a", "old", "large");
        manifests += &pod_on("old", "web-0", "cpu: 1", "", &format!("nodeSelector: {{{ZONE}: {web_zone}}}"));
        plan(manifests + &spread_with_disks("old")).0
    };
    assert_eq!(moves(&plan_of("zone-a")), ["Drifted: old > small"]);
    assert_eq!(blocked(&plan_of("zone-b"), "old").0, "NoRoom");
}

#[test]
fn a_replacement_that_opens_a_zone_waits_for_an_earlier_move_whose_pod_it_would_strand() {
    let plan_of = |web_zone: &str| {
        let mut manifests =
            node_pool("default", &format!("template: {{{NEW_LABEL}}}, disruption: {{budgets: [{{nodes: '2'}}]}}"))
                + &node_in("zone-a", "first", "small")
                + &node_in("zone-a", "second", "small");
        for name in ["web-0", "web-1"] {
            manifests += &pod_on("second", name, "cpu: 1", "", &format!("nodeSelector: {{{ZONE}: {web_zone}}}"));
        }
        plan(manifests + &spread_with_disks("first")).0
    };
    assert_eq!(moves(&plan_of("zone-a")), ["Drifted: first >", "Drifted: second > medium"]);
    let plan = plan_of("zone-b");
    assert_eq!(moves(&plan), ["Drifted: first >"]);
    assert_contains(blocked(&plan, "second").1, "default/db-d0");
}
