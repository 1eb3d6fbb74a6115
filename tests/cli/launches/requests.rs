//! How much room a pod takes.

use super::*;

fn container(requests: &str, more: &str) -> String {
    format!("{{name: c, resources: {{requests: {{{requests}}}}}, {more}}}")
}

#[test]
fn a_pod_asks_what_the_scheduler_sums_for_it() {
    let cpu = |amount: &str| container(&format!("cpu: {amount}"), "");
    let sidecar = |amount: &str| container(&format!("cpu: {amount}"), "restartPolicy: Always");
    // Each comes to exactly four cores.
    let specs = [
        format!("containers: [{}, {}]", cpu("1500m"), cpu("2.5")),
        format!("initContainers: [{}, {}], containers: [{}]", cpu("4"), cpu("3"), cpu("2")),
        format!("initContainers: [{}], containers: [{}]", sidecar("1"), cpu("3")),
        format!("initContainers: [{}, {}], containers: [{}]", sidecar("1"), cpu("3"), cpu("1")),
        format!("initContainers: [{}, {}], containers: [{}]", cpu("4"), sidecar("1"), cpu("1")),
        format!("resources: {{requests: {{cpu: 4}}}}, containers: [{}]", cpu("1")),
        "resources: {requests: {cpu: 4}}, containers: [{name: c}]".to_owned(),
        "resources: {limits: {cpu: 4}}, containers: [{name: c}]".to_owned(),
        "containers: [{name: c, resources: {limits: {cpu: 4}}}]".to_owned(),
    ];
    for spec in specs {
        let nearly = own_node("nearly", 4, "", "") + &pod_on("nearly", "old-1", "cpu: 1m", "", "");
        let with = |more: &str| plan(any_pool() + &nearly + &bare_pod("web", "", &format!("{spec}, {more}")));
        assert_eq!(with("").types(), ["medium"], "{spec}");
        assert_eq!(with("overhead: {cpu: 1m}").types(), ["large"], "{spec}");
    }
}

#[test]
fn every_resource_can_decide_the_type() {
    let catalog = "name,cpu,memory,gpu,pods,ephemeral_storage,reserved_cpu,reserved_memory,price\n\
        base,2,4Gi,0,3,10Gi,100m,1Gi,1\ncores,4,4Gi,0,3,10Gi,0,1Gi,1.1\nmemory,2,8Gi,0,3,10Gi,100m,0,1.2\n\
        disk,2,4Gi,0,3,99Gi,100m,1Gi,1.3\ndense,2,4Gi,0,9,10Gi,100m,1Gi,1.4\ngpu,2,4Gi,1,3,10Gi,100m,1Gi,1.5\n";
    for (replicas, requests, expected) in [
        (1, "cpu: 1900m, memory: 3Gi", "base"),
        (3, "", "base"),
        (1, "cpu: 1901m", "cores"),
        (1, "memory: 3073Mi", "memory"),
        (1, "ephemeral-storage: 11Gi", "disk"),
        (4, "", "dense"),
        (1, "nvidia.com/gpu: 1", "gpu"),
    ] {
        let plan = plan_with(any_pool() + &deployment("web", replicas, requests, ""), catalog, "");
        assert_eq!(plan.types(), [expected], "{requests}");
    }
}

#[test]
fn an_extended_resource_that_only_a_node_has_is_used_up_and_launches_nothing() {
    let node = object("v1", "Node", "own", "", "status: {capacity: {cpu: 8, example.com/dongle: 2}}");
    let plan = plan(any_pool() + &node + &deployment("web", 3, "example.com/dongle: 1", ""));
    assert_eq!(plan.nodes_of("web"), ["own", "own"]);
    assert_eq!((plan.codes(), plan.cost()), (vec!["InsufficientResources"], 0.0));
}

#[test]
fn bound_and_terminating_pods_take_room_and_finished_ones_do_not() {
    let resident = |metadata: &str, phase: &str| {
        let spec = format!("spec: {{nodeName: own, containers: [{}]}}", container("cpu: 2", ""));
        object("v1", "Pod", "old", metadata, &format!("{spec}, status: {{phase: {phase}}}"))
    };
    let leaving = format!("deletionTimestamp: '{NOW}'");
    for (metadata, phase, launches) in
        [("", "Running", 1), ("", "Pending", 1), (&leaving, "Running", 1), ("", "Succeeded", 0), ("", "Failed", 0)]
    {
        let cluster = any_pool() + &own_node("own", 2, "", "") + &resident(metadata, phase);
        assert_eq!(plan(cluster + &deployment("web", 1, "cpu: 1", "")).types().len(), launches, "{metadata} {phase}");
    }
}

#[test]
fn pods_that_no_node_would_help_yet_launch_nothing() {
    let waiting =
        "status: {nominatedNodeName: own, conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]}";
    let plan = plan(
        any_pool()
            + &bare_pod("gated", "", "schedulingGates: [{name: quota}]")
            + &bare_pod("named", "", "nodeName: absent")
            + &bare_pod("leaving", &format!("deletionTimestamp: '{NOW}'"), "")
            + &object("v1", "Pod", "preempting", "", waiting),
    );
    assert_eq!((plan.types(), plan.codes()), (vec![], vec![]));
}

#[test]
fn absurd_quantities_are_refused_and_hold_up_nobody() {
    for requests in ["cpu: 9e15", "memory: 7Ei", "memory: 9223372036854775807", "nvidia.com/gpu: 9e18", "cpu: 1P"] {
        let hogs = pod_on("own", "hog-1", requests, "", "") + &pod_on("own", "hog-2", requests, "", "");
        let pending = deployment("big", 3, requests, "") + &deployment("web", 1, "cpu: 3", "");
        let pool = node_pool("default", "limits: {cpu: 9e15, memory: 7Ei}");
        let plan = plan(pool + &own_node("own", 1, "", "") + &hogs + &pending);
        assert_eq!((plan.types(), plan.codes()), (vec!["medium"], vec!["InsufficientResources"; 3]), "{requests}");
    }
}

#[test]
fn absurd_types_are_packed_like_any_other() {
    let catalog = "name,cpu,memory,price\nvast,1e9,2Pi,1000\nfree,1,1Gi,0\n";
    let pods = deployment("big", 3, "memory: 1Pi", "") + &deployment("web", 2, "cpu: 1m, memory: 1", "");
    let plan = plan_with(any_pool() + &pods, catalog, "");
    assert_eq!((plan.of("big", "instanceType").len(), plan.codes(), plan.cost()), (3, vec![], 2000.0));
}
