//! The choice of types and of who shares a node.

use super::*;

#[test]
fn a_batch_costs_no_more_than_its_pods_would_one_by_one() {
    for (large_price, pods, cost) in
        [(5.5, 2, 2.0), (5.5, 4, 4.0), (5.5, 9, 9.0), (3.5, 3, 3.0), (3.5, 4, 3.5), (3.5, 9, 8.0)]
    {
        for resource in ["nvidia.com/gpu: 1", "cpu: 4", "memory: 16Gi"] {
            let catalog = format!("name,cpu,memory,gpu,price\none,4,16Gi,1,1\nfour,16,64Gi,4,{large_price}\n");
            let plan = plan_with(any_pool() + &deployment("train", pods, resource, ""), &catalog, "");
            assert_eq!(plan.cost(), cost, "{pods} of {resource} at {large_price}");
        }
    }
}

#[test]
fn pods_of_opposite_shapes_share_a_node_only_where_that_is_cheaper() {
    let pods = any_pool()
        + &deployment("cores", 2, "cpu: 3, memory: 2Gi", "")
        + &deployment("cache", 2, "cpu: 1, memory: 14Gi", "");
    for (price, types) in [(0.2, &["general"; 2][..]), (0.3, &["compute", "compute", "memory"])] {
        let catalog = format!("name,cpu,memory,price\ncompute,4,4Gi,0.15\nmemory,2,32Gi,0.2\ngeneral,4,16Gi,{price}\n");
        assert_eq!(plan_with(&pods, &catalog, "").types(), types);
    }
}

#[test]
fn finds_a_perfect_fit_that_first_fit_misses() {
    let sizes = [("a", 6, 5100), ("b", 6, 2700), ("c", 6, 2600), ("d", 12, 2300)];
    let pods: String =
        sizes.iter().map(|(app, count, cpu)| deployment(app, *count, &format!("cpu: {cpu}m"), "")).collect();
    let plan = plan_with(any_pool() + &pods, "name,cpu,memory,price\nten,10,8Gi,1\n", "");
    assert_eq!(plan.cost(), 9.0);
    assert!(plan.0["cost"]["lowerBound"].as_f64() > Some(8.999));
}

#[test]
fn room_that_is_paid_for_comes_before_any_launch() {
    let plan = plan(any_pool() + &zonal_nodes([3, 2, 1]) + &deployment("web", 4, "cpu: 2", ""));
    assert_eq!((plan.nodes_of("web"), plan.types()), (vec!["a", "b"], vec!["medium"]));
}

#[test]
fn a_service_is_spread_over_nodes_and_zones_where_that_costs_nothing() {
    let pods = any_pool() + &deployment("web", 3, "cpu: 2", "");
    let priced = |price| format!("name,cpu,memory,price,zones\ntwo,2,8Gi,0.1,a b c\nsix,6,24Gi,{price},a b c\n");
    assert_eq!(plan_with(&pods, &priced(0.3), "").of("web", "zone"), ["a", "b", "c"]);
    assert_eq!(plan_with(&pods, &priced(0.29), "").types(), ["six"]);
}

#[test]
fn services_that_fill_the_same_nodes_are_mixed_rather_than_stacked() {
    let pods: String = ["api", "db", "web"].iter().map(|app| deployment(app, 3, "cpu: 1", "")).collect();
    let plan = plan_with(any_pool() + &pods, "name,cpu,memory,price,zones\nthree,3,8Gi,1,a b c\n", "");
    for app in ["api", "db", "web"] {
        assert_eq!(plan.of(app, "zone"), ["a", "b", "c"], "{app}");
    }
}

#[test]
fn the_same_objects_give_the_same_bytes_in_any_order() {
    let mut objects =
        vec![node_pool("one", "limits: {cpu: 40}"), node_pool("two", ""), daemon_set("agent", "cpu: 100m", "")];
    objects.push(zonal_nodes([1, 2, 3]));
    for n in 0..24 {
        let app = format!("app{n}");
        let rules = [String::new(), spread(&app, ZONE, ""), pod_rule("podAntiAffinity", &app, HOST, "")];
        let requests = format!("cpu: {}m, memory: {}Mi", 150 + n * 137 % 2000, 200 + n * 911 % 7000);
        objects.push(deployment(&app, 1 + n % 5, &requests, &rules[n as usize % 3]));
    }
    let printed = |objects: &[String]| Scenario::new(objects.concat()).ask("plan -o json").text();
    let first = printed(&objects);
    assert_eq!(printed(&objects), first);
    objects.reverse();
    assert_eq!(printed(&objects), first);
    objects.rotate_left(11);
    assert_eq!(printed(&objects), first);
}

#[test]
fn a_growing_pool_buys_a_larger_node_only_for_the_overhead_that_it_saves() {
    let catalog = "name,cpu,memory,price,reserved_cpu,zones,gpu
        small,2,8Gi,0.10,500m,zone-a,0
        medium,4,16Gi,0.19,500m,zone-a,0
        large,8,32Gi,0.38,500m,zone-a,0
        gpu,2,8Gi,1.00,500m,zone-a,1
        gpus,4,16Gi,1.10,500m,zone-a,2";
    let bought = |created: &str, requests: &str, spec: &str| {
        let full =
            |name| node(name, "default", "large", "", "") + &pod_on(name, &format!("{name}-0"), "cpu: 7500m", "", "");
        let nodes = ["a", "b", "c"].map(full).concat().replace(CREATED, created);
        plan_with(any_pool() + &nodes + &deployment("web", 1, requests, spec), catalog, "").types().concat()
    };
    assert_eq!([bought(NOW, "cpu: 1", ""), bought(CREATED, "cpu: 1", "")], ["medium", "small"]);
    assert_eq!(bought(NOW, "cpu: 1, nvidia.com/gpu: 1", ""), "gpu");
    assert_eq!(bought(NOW, "cpu: 1", &super::preferences::preferring(&[(1, TYPE, "small")])), "small");
}
