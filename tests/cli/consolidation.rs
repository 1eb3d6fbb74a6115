//! What `tenon plan` would consolidate, and what it says of the nodes that stay.

use serde_json::{Value, json};

use crate::harness::*;

const ANY_BUDGET: &str = "budgets: [{nodes: '100%'}]";

fn pool(disruption: &str) -> String {
    node_pool("default", &format!("disruption: {{{disruption}}}"))
}

/// A node with `count` pods of `cpu` each, all of one service.
fn loaded(name: &str, instance_type: &str, labels: &str, count: usize, cpu: &str) -> String {
    let pods = (0..count).map(|nth| pod_on(name, &format!("{name}-{nth}"), &format!("cpu: {cpu}"), "", ""));
    node(name, "default", instance_type, labels, "") + &pods.collect::<String>()
}

/// Each move as its reason, its nodes and its replacements' types.
pub fn moves(plan: &Value) -> Vec<String> {
    let words = |list: Vec<&Value>| {
        let mut words: Vec<&str> = list.into_iter().map(|word| word.as_str().unwrap()).collect();
        words.sort_unstable();
        words.join(" ")
    };
    let line = |own: &Value| {
        let (nodes, types) =
            (own["nodes"].as_array().unwrap().iter().collect(), column(&own["replacements"], "instanceType"));
        format!("{}: {} > {}", own["reason"].as_str().unwrap(), words(nodes), words(types)).trim_end().to_string()
    };
    plan["disrupt"].as_array().unwrap().iter().map(line).collect()
}

#[track_caller]
pub fn blocked<'p>(plan: &'p Value, node: &str) -> (&'p str, &'p str) {
    let entry = plan["blocked"].as_array().unwrap().iter().find(|entry| entry["node"] == node);
    let entry = entry.unwrap_or_else(|| panic!("{node} is not blocked in {plan:#}"));
    (entry["code"].as_str().unwrap(), entry["reason"].as_str().unwrap())
}

fn removed(plan: &Value) -> usize {
    column(&plan["disrupt"], "nodes").iter().map(|nodes| nodes.as_array().unwrap().len()).sum()
}

#[test]
fn empty_nodes_go_together_up_to_the_budget() {
    for (budget, expected) in [("100%", 7), ("20%", 2), ("3", 3), ("0", 0)] {
        let nodes: String = (0..7).map(|nth| loaded(&format!("n{nth}"), "small", "", 0, "1")).collect();
        let plan = Scenario::new(
            pool(&format!("budgets: [{{nodes: '{budget}'}}]")) + &nodes + &daemon_set("agent", "cpu: 100m", ""),
        )
        .plan();
        assert_eq!((removed(&plan), plan["budgets"][0]["allowed"]["Empty"].clone()), (expected, json!(expected)));
        assert!(moves(&plan).iter().all(|line| line.starts_with("Empty")));
        assert_eq!(column(&plan["blocked"], "code"), vec!["BudgetSpent"; 7 - expected]);
    }
}

#[test]
fn one_node_is_replaced_by_a_cheaper_one_and_several_by_one() {
    let plan = Scenario::new(pool(ANY_BUDGET) + &loaded("a", "large", "", 3, "1")).plan();
    assert_eq!(
        (moves(&plan), &plan["disrupt"][0]["savings"]),
        (vec!["Underutilized: a > medium".into()], &json!(0.17))
    );

    let four: String = ["a", "b", "c", "d"].map(|name| loaded(name, "small", "", 1, "1100m")).concat();
    let cheap_large = "name,cpu,memory,price,zones\nsmall,2,8Gi,0.10,zone-a\nlarge,8,32Gi,0.31,zone-a\n";
    let plan = Scenario::new(pool(ANY_BUDGET) + &four).file("catalog.csv", cheap_large).plan();
    assert_eq!(moves(&plan), ["Underutilized: a b c d > large"]);
}

#[test]
fn a_node_that_adds_nothing_to_a_move_is_left_out_of_it() {
    let catalog =
        "name,cpu,memory,price,zones\nsmall,2,8Gi,0.10,zone-a\nmedium,4,16Gi,0.19,zone-a\nfive,5,20Gi,0.22,zone-a\n";
    let tied = |node: &str, name: &str, cpu: u32, pool: &str| {
        pod_on(node, name, &format!("cpu: {cpu}m"), "", &format!("nodeSelector: {{karpenter.sh/nodepool: {pool}}}"))
    };
    // Only all three together are cheaper on other types. Its waste puts the bystander before, among or after them.
    let three = [("a", 1400), ("b", 1500), ("c", 1600)].map(|(name, cpu)| {
        let pods = ["0", "1"].map(|nth| tied(name, &format!("{name}-{nth}"), cpu, "default"));
        node(name, "default", "medium", "", "") + &pods.concat()
    });
    let pools = pool(ANY_BUDGET) + &node_pool("other", &format!("disruption: {{{ANY_BUDGET}}}"));
    for cpu in (100..2000).step_by(200) {
        let bystander = node("bystander", "other", "small", "", "") + &tied("bystander", "lone", cpu, "other");
        let plan = Scenario::new(pools.clone() + &three.concat() + &bystander).file("catalog.csv", catalog).plan();
        assert_eq!(moves(&plan), ["Underutilized: a b c > five five"], "beside a pod of {cpu}m");
        assert_eq!(blocked(&plan, "bystander").0, "NoCheaperPlacement");
    }
}

#[test]
fn a_large_node_is_split_where_small_ones_cost_less() {
    let catalog =
        "name,cpu,memory,price,spot_price,zones\nbig,8,32Gi,0.36,0.36,zone-a\nlittle,4,16Gi,0.14,0.14,zone-a\n";
    for (kind, flags) in [("on-demand", ""), ("spot", "--feature-gates SpotToSpotConsolidation=true")] {
        let rule = format!(
            "template: {{spec: {{requirements: [{{key: karpenter.sh/capacity-type, operator: In, values: [{kind}]}}]}}}}"
        );
        let cluster =
            node_pool("default", &rule) + &loaded("a", "big", &format!("karpenter.sh/capacity-type: {kind}"), 2, "3");
        let plan = Scenario::new(cluster).file("catalog.csv", catalog).ask(&format!("plan -o json {flags}")).json();
        assert_eq!(
            (moves(&plan), &plan["disrupt"][0]["savings"]),
            (vec!["Underutilized: a > little little".into()], &json!(0.08))
        );
    }
}

#[test]
fn nodes_merge_by_what_their_type_really_offers() {
    let catalog = "name,cpu,memory,reserved_memory,price,zones\nbig,32,256Gi,20Gi,2.0,zone-a\n";
    let member = |name: &str, real: &str| {
        let status = format!(
            "status: {{allocatable: {{cpu: 32, memory: {real}, pods: 110}}, conditions: [{{type: Ready, status: 'True'}}]}}"
        );
        let labels = format!(
            "creationTimestamp: '{CREATED}', labels: {{karpenter.sh/nodepool: default, node.kubernetes.io/instance-type: big}}"
        );
        object("v1", "Node", name, &labels, &status)
            + &[0, 1].map(|nth| pod_on(name, &format!("{name}-{nth}"), "memory: 60Gi", "", "")).concat()
    };
    for (real, expected) in [("248Gi", 1), ("236Gi", 0)] {
        let plan = Scenario::new(pool(ANY_BUDGET) + &member("a", real) + &member("b", real))
            .file("catalog.csv", catalog)
            .plan();
        assert_eq!(removed(&plan), expected, "{real}");
    }
}

#[test]
fn soft_spread_keeps_nodes_only_where_preferences_are_paid_for() {
    let soft = "topologySpreadConstraints: [{maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: web}}}]";
    let member = |nth| {
        node(&format!("n{nth}"), "default", "small", &format!("kubernetes.io/hostname: n{nth}"), "")
            + &pod_on(&format!("n{nth}"), &format!("web-{nth}"), "cpu: 500m", "", soft)
    };
    let scenario = Scenario::new(pool(ANY_BUDGET) + &(0..12).map(member).collect::<String>());
    let plan = scenario.plan();
    let savings: f64 = column(&plan["disrupt"], "savings").iter().filter_map(|own| own.as_f64()).sum();
    assert!(savings > 0.9 - 1e-9, "{plan}");
    assert_eq!(removed(&scenario.ask("plan -o json --preference-policy Respect").json()), 0);
}

#[test]
fn a_saving_must_outweigh_the_evictions_and_the_overlap() {
    let plan = |price: &str, flags: &str| {
        let catalog = format!("name,cpu,memory,price,zones\nold,8,32Gi,0.400,zone-a\nnew,8,32Gi,{price},zone-a\n");
        Scenario::new(pool(ANY_BUDGET) + &loaded("a", "old", "", 30, "240m"))
            .file("catalog.csv", catalog)
            .ask(&format!("plan -o json {flags}"))
            .json()
    };
    assert_eq!(blocked(&plan("0.400", ""), "a").0, "NoCheaperPlacement");
    assert_eq!(blocked(&plan("0.396", ""), "a").0, "SmallSaving");
    assert_eq!(moves(&plan("0.300", "")), ["Underutilized: a > new"]);
    assert_eq!(moves(&plan("0.396", "--consolidation-payback 720h")), ["Underutilized: a > new"]);
}

#[test]
fn balanced_passes_over_a_saving_that_is_small_beside_the_pods_it_disturbs() {
    let plan = |policy: &str, price: &str| {
        let catalog = format!("name,cpu,memory,price,zones\nold,8,32Gi,1.0,zone-a\nnew,8,32Gi,{price},zone-a\n");
        Scenario::new(pool(&format!("consolidationPolicy: {policy}")) + &loaded("a", "old", "", 4, "2"))
            .file("catalog.csv", catalog)
            .plan()
    };
    assert_eq!(blocked(&plan("Balanced", "0.6"), "a").0, "BalancedScore");
    assert_eq!(blocked(&plan("WhenEmpty", "0.1"), "a").0, "NotEmpty");
    for (policy, price) in
        [("Balanced", "0.5"), ("WhenEmptyOrUnderutilized", "0.6"), ("WhenEmptyOrUnderUtilized", "0.6")]
    {
        assert_eq!(moves(&plan(policy, price)), ["Underutilized: a > new"], "{policy}");
    }
}

#[test]
fn consolidate_after_counts_from_the_last_pod_and_can_ignore_jobs() {
    let job = |phase: &str| {
        let fields = format!(
            "spec: {{nodeName: a, containers: [{{name: main}}]}}, status: {{phase: {phase}, startTime: '2026-06-10T11:55:00Z'}}"
        );
        object(
            "v1",
            "Pod",
            "cron-1",
            "creationTimestamp: '2026-06-10T11:55:00Z', ownerReferences: [{kind: Job, name: cron, controller: true}]",
            &fields,
        )
    };
    let plan = |settings: &str, phase: &str| {
        Scenario::new(pool(settings) + &loaded("a", "large", "", 1, "1") + &job(phase)).plan()
    };
    let waiting = plan("consolidateAfter: 30m", "Succeeded");
    assert_eq!(blocked(&waiting, "a").0, "ConsolidateAfter");
    assert_contains(blocked(&waiting, "a").1, "until 2026-06-10T12:25:00Z; if short Jobs");
    assert_eq!(blocked(&plan("consolidateAfter: Never", "Succeeded"), "a").0, "ConsolidationOff");
    assert_eq!(blocked(&plan("consolidateAfter: 30m, ignoreJobs: true", "Running"), "a").0, "RunningJob");
    for settings in ["consolidateAfter: 5m", "consolidateAfter: 30m, ignoreJobs: true"] {
        assert_eq!(moves(&plan(settings, "Succeeded")), ["Underutilized: a > small"], "{settings}");
    }
}

#[test]
fn a_spot_node_shrinks_on_few_alternatives_only_if_the_saving_is_large() {
    let plan = |price: f64, flags: &str| {
        let rows: String = (0..5).map(|nth| format!("s{nth},4,16Gi,9,{price},zone-a\n")).collect();
        let catalog = format!("name,cpu,memory,price,spot_price,zones\nbig,16,64Gi,9,1.0,zone-a\n{rows}");
        let spot = node_pool(
            "default",
            "template: {spec: {requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot]}]}}",
        );
        Scenario::new(spot + &loaded("a", "big", "karpenter.sh/capacity-type: spot", 3, "1"))
            .file("catalog.csv", catalog)
            .ask(&format!("plan -o json {flags}"))
            .json()
    };
    let gate = "--feature-gates SpotToSpotConsolidation=true";
    assert_eq!(blocked(&plan(0.25, ""), "a").0, "SpotToSpotOff");
    assert_eq!(removed(&plan(0.25, gate)), 1);
    assert_eq!(blocked(&plan(0.8, gate), "a").0, "SpotDiversity");
    assert_eq!(removed(&plan(0.8, &format!("{gate} --spot-diversity 5"))), 1);
}

#[test]
fn every_removable_node_of_many_pools_is_found_in_one_pass_wherever_it_sorts() {
    let mut cluster = String::new();
    for pool in (0..20).map(|nth| format!("p{nth}")) {
        let own = format!("nodeSelector: {{karpenter.sh/nodepool: {pool}}}");
        cluster += &node_pool(&pool, "");
        for nth in 0..15 {
            let (name, cpu) = (format!("{pool}x{nth:02}"), if nth < 13 { "7900m" } else { "4" });
            cluster += &(node(&name, &pool, "large", "", "")
                + &pod_on(&name, &format!("{name}-0"), &format!("cpu: {cpu}"), "", &own));
        }
    }
    let plan = Scenario::new(cluster).plan();
    assert_eq!((removed(&plan), plan["blocked"].as_array().unwrap().len()), (20, 280));
    assert!(moves(&plan).iter().all(|line| line.ends_with("x13 >") || line.ends_with("x14 >")), "{:?}", moves(&plan));
}

#[test]
fn of_ten_nodes_whose_pods_fit_on_four_six_go_and_the_rest_say_why_they_stay() {
    let nodes: String = (0..10).map(|nth| loaded(&format!("n{nth}"), "large", "", 4, "800m")).collect();
    let plan = Scenario::new(pool(ANY_BUDGET) + &nodes).plan();
    assert_eq!(removed(&plan), 6);
    assert!(moves(&plan).iter().all(|line| line.ends_with('>')));
    assert_eq!(column(&plan["blocked"], "code"), vec!["Receiving"; 4]);
}

#[test]
fn a_move_that_fits_only_if_the_scheduler_packs_well_is_not_made() {
    // The 1-CPU pod goes to the emptier node, and then the 3-CPU pod fits nowhere.
    let kept = |name: &str, cpu: &str| {
        node(name, "default", "medium", "", "annotations: {karpenter.sh/do-not-disrupt: 'true'}")
            + &pod_on(name, &format!("{name}-0"), &format!("cpu: {cpu}"), "", "")
    };
    let leaving = node("c", "default", "medium", "", "")
        + &pod_on("c", "big-0", "cpu: 3", "", "")
        + &pod_on("c", "little-0", "cpu: 1", "", "");
    let only_medium = "name,cpu,memory,price,zones\nmedium,4,16Gi,0.19,zone-a\n";
    let plan = |free: &str| {
        Scenario::new(pool(ANY_BUDGET) + &kept("a", free) + &kept("b", "3") + &leaving)
            .file("catalog.csv", only_medium)
            .plan()
    };
    assert_eq!(blocked(&plan("1"), "c").0, "SchedulerWouldStrand");
    assert_eq!(moves(&plan("0")), ["Underutilized: c >"]);
}

#[test]
fn pending_pods_have_the_first_call_on_free_room() {
    let cluster = pool(ANY_BUDGET) + &loaded("a", "large", "", 0, "1") + &deployment("web", 1, "cpu: 6", "");
    let plan = Scenario::new(cluster).plan();
    assert_eq!((blocked(&plan, "a").0, removed(&plan)), ("Nominated", 0));
}

#[test]
fn a_merge_under_a_small_budget_drains_its_nodes_in_turn() {
    let catalog = "name,cpu,memory,price,zones\nsmall,2,8Gi,0.10,zone-a\nmedium,4,16Gi,0.20,zone-a\n";
    let nodes: String = ["a", "b", "c"].map(|name| loaded(name, "small", "", 1, "1100m")).concat();
    let plan = |disruption| Scenario::new(pool(disruption) + &nodes).file("catalog.csv", catalog).plan();
    assert_eq!(moves(&plan(ANY_BUDGET)), ["Underutilized: a b c > medium"]);
    assert_eq!(moves(&plan("")), ["Underutilized: a b c > medium"]);
    assert_contains(plan("")["disrupt"][0]["summary"].as_str().unwrap(), ", in turn");
    assert_eq!(column(&plan("budgets: [{nodes: '0'}]")["blocked"], "code"), ["BudgetSpent"; 3]);

    let at_its_minimum =
        Scenario::new(node_pool("default", "minNodes: 3, disruption: {consolidateAfter: 0s}") + &nodes);
    assert_eq!(
        column(&at_its_minimum.file("catalog.csv", catalog).plan()["blocked"], "code"),
        ["NoCheaperPlacement"; 3]
    );
}

#[test]
fn any_value_of_do_not_disrupt_but_false_keeps_a_node() {
    for (value, kept) in [("true", 1), ("2h", 1), ("yes", 1), ("", 1), ("False", 0)] {
        let annotation = format!("annotations: {{karpenter.sh/do-not-disrupt: '{value}'}}");
        let plan = Scenario::new(pool(ANY_BUDGET) + &node("a", "default", "small", "", &annotation)).plan();
        assert_eq!(column(&plan["blocked"], "code"), vec!["DoNotDisruptNode"; kept], "{value}");
    }
}

#[test]
fn a_surge_stands_in_for_a_spare_replica_only_where_its_successor_can_run() {
    for (topology, moved) in [("kubernetes.io/hostname", 1), ("topology.kubernetes.io/zone", 0)] {
        let term = format!("{{labelSelector: {{matchLabels: {{app: web}}}}, topologyKey: {topology}}}");
        let apart =
            format!("affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}");
        let pod = pod_on("a", "web-0", "cpu: 1", "annotations: {tenon.dev/surge: 'true'}", &apart);
        let cluster = pool(ANY_BUDGET) + &node("a", "default", "large", "", "") + &pod + &pdb("web", "minAvailable: 1");
        let scenario = Scenario::new(cluster);
        assert_eq!(removed(&scenario.plan()), moved, "{topology}");
        assert_eq!(scenario.ask("check").stdout.contains("can never allow"), moved == 0, "{topology}");
    }
}

#[test]
fn a_move_names_the_node_that_has_room_for_its_pods() {
    let cluster = pool("") + &loaded("a", "small", "", 1, "500m") + &loaded("b", "large", "", 7, "1");
    let plan = Scenario::new(cluster).plan();
    assert_eq!(moves(&plan), ["Underutilized: a >"]);
    assert_eq!(plan["disrupt"][0]["existing"], json!([{"node": "b", "pods": ["default/a-0"]}]));
}

#[test]
fn a_small_saving_waits_until_the_pool_has_stopped_growing() {
    let catalog = "name,cpu,memory,price,zones\nsmall,2,8Gi,0.10,zone-a\nmedium,4,16Gi,0.17,zone-a\n";
    let nodes: String = ["a", "b"].map(|name| loaded(name, "small", "", 2, "900m")).concat();
    let scenario = Scenario::new(pool("") + &nodes).file("catalog.csv", catalog);
    let young = scenario.ask("plan -o json --now 2026-06-09T12:30:00Z").json();
    assert_eq!(blocked(&young, "a").0, "PoolGrowing");
    assert_contains(blocked(&young, "a").1, "weighed again at 2026-06-09T12:40:00Z");
    assert_eq!(moves(&scenario.plan()), ["Underutilized: a b > medium"]);
}

#[test]
fn until_a_pool_has_settled_a_replacement_must_save_more_than_a_removal() {
    let catalog =
        "name,cpu,memory,price,zones\nsmall,2,8Gi,0.10,zone-a\nlean,2,4Gi,0.088,zone-a\ntiny,1,2Gi,0.012,zone-a\n";
    let at = |nodes: &str, time: &str| {
        Scenario::new(pool("") + nodes).file("catalog.csv", catalog).ask(&format!("plan -o json --now {time}")).json()
    };
    let (young, settled) = ("2026-06-09T21:00:00Z", "2026-06-10T00:00:00Z");
    let lone = loaded("a", "small", "", 1, "1500m");
    assert_eq!(blocked(&at(&lone, young), "a").0, "PoolGrowing");
    assert_eq!(moves(&at(&lone, settled)), ["Underutilized: a > lean"]);
    assert_eq!(moves(&at(&(lone + &loaded("b", "tiny", "", 1, "100m")), young)), ["Underutilized: b >"]);
}

#[test]
fn a_few_nodes_with_hundreds_of_pods_are_emptied_into_each_other_before_any_is_replaced() {
    let catalog = "name,cpu,memory,price,zones\nlarge,8,32Gi,0.80,zone-a\nhuge,32,128Gi,1.00,zone-a\n";
    let nodes: String = (0..8).map(|nth| loaded(&format!("n{nth}"), "large", "", 60, "60m")).collect();
    let plan = Scenario::new(node_pool("default", "") + &nodes).file("catalog.csv", catalog).plan();
    assert_eq!(moves(&plan), ["Underutilized: n0 >"]);
}

#[test]
fn moves_that_need_nothing_of_each_other_are_not_made_one() {
    let in_pool = |name: &str| {
        let spec = format!("nodeSelector: {{karpenter.sh/nodepool: {name}}}");
        node_pool(name, "")
            + &node(name, name, "large", "", "")
            + &pod_on(name, &format!("{name}-0"), "cpu: 1", "", &spec)
    };
    let plan = Scenario::new(in_pool("a") + &in_pool("b")).plan();
    assert_eq!(moves(&plan), ["Underutilized: a > small", "Underutilized: b > small"]);
}
