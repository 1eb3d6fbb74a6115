//! From pending pods to nodes: launches, their fallbacks and their failures.

use serde_json::{Value, json};

use crate::harness::*;

const TYPE: &str = "node.kubernetes.io/instance-type";

/// Only small nodes, which stay until the test removes them.
pub fn small_pool(name: &str, more: &str) -> String {
    let requirements = format!("requirements: [{{key: {TYPE}, operator: In, values: [small]}}]");
    node_pool(name, &format!("template: {{spec: {{{requirements}}}}}, disruption: {{consolidateAfter: Never}}, {more}"))
}

fn labels(objects: &[Value], key: &str) -> Vec<String> {
    let mut values: Vec<String> = objects.iter().map(|object| label(object, key).to_owned()).collect();
    values.sort();
    values
}

fn reason(object: &Value, kind: &str) -> String {
    text(&condition(object, kind)["reason"]).to_owned()
}

#[test]
fn pods_get_nodes_and_deleting_them_leaves_nothing() {
    let sandbox = Sandbox::builder().controller_flags(&quick(&[])).start();
    let template = "template: {metadata: {labels: {team: a}, annotations: {note: kept}}, \
                    spec: {taints: [{key: team, value: a, effect: NoSchedule}]}}";
    let tolerant = "spec: {tolerations: [{key: team, operator: Exists}]}";
    sandbox.apply(&node_pool("default", &format!("{template}, disruption: {{budgets: [{{nodes: 100%}}]}}")));
    sandbox.apply(&(deployment("web", 6, "cpu: 1500m", tolerant) + &pod("giant", "cpu: 64", tolerant)));
    sandbox.wait_for_pods("web", 6);

    let claims = eventually_that(
        "the claims are Ready",
        || sandbox.list("nodeclaims"),
        |claims| claims.iter().all(|claim| is_true(claim, "Ready")),
    );
    for claim in &claims {
        let node = sandbox.get(&format!("node/{}", text(&claim["status"]["nodeName"])));
        assert_eq!(claim["metadata"]["ownerReferences"][0]["name"], "default");
        assert_eq!(node["metadata"]["ownerReferences"][0]["uid"], claim["metadata"]["uid"]);
        assert_eq!(node["metadata"]["finalizers"], json!(["karpenter.sh/termination"]));
        assert_eq!((label(&node, "team"), label(&node, "karpenter.sh/registered")), ("a", "true"));
        assert_eq!(node["metadata"]["annotations"]["note"], "kept");
        assert!(has_taint(&node, "team") && !has_taint(&node, "karpenter.sh/unregistered"));
    }
    eventually_eq("the pool's node count", json!(claims.len()), || {
        sandbox.get("nodepool/default")["status"]["nodes"].take()
    });
    let pool = sandbox.get("nodepool/default");
    assert!(is_true(&pool, "Ready") && is_true(&pool, "NodeRegistrationHealthy"), "{pool:#}");
    eventually("the pod that fits nowhere is told why", || {
        sandbox
            .events("FailedScheduling")
            .iter()
            .any(|event| event.starts_with("giant: Failed") && event.contains("cpu"))
    });

    let old = sandbox.names("nodes");
    sandbox.kubectl("delete nodes -l karpenter.sh/nodepool=default");
    sandbox.wait_for_pods("web", 6);
    assert!(sandbox.names("nodes").iter().all(|node| !old.contains(node)));
    assert!(sandbox.events("Evicted").len() >= 6);

    sandbox.kubectl("delete deployment/web");
    sandbox.wait_until_empty();
    eventually_eq("the pool's CPU", "0", || sandbox.get("nodepool/default")["status"]["resources"]["cpu"].take());
}

#[test]
fn a_limit_is_never_passed_and_a_pool_whose_nodes_never_join_backs_off() {
    let flags = quick(&["--registration-timeout=4s", "--failure-backoff=1h"]);
    let sandbox = Sandbox::builder().controller_flags(&flags).start();
    sandbox.fault("lost", "type: NeverJoins");
    sandbox.apply(&(small_pool("default", "limits: {cpu: 8}") + &deployment("web", 10, "cpu: 1500m", "")));
    let within_limit = || {
        let machines = sandbox.names("simulatedmachines").len();
        assert!(machines <= 4, "{machines} machines of 2 CPUs");
        machines
    };
    eventually("the pool has paused and its machines are gone", || {
        let paused = reason(&sandbox.get("nodepool/default"), "NodeRegistrationHealthy") == "RegistrationFailed";
        (within_limit(), paused) == (0, true)
    });
    sandbox.kubectl("delete pods --all --wait=false");
    consistently("nothing is launched", 3, || within_limit() == 0);
    assert_eq!(sandbox.events("Launched").len(), 4);

    sandbox.kubectl("delete simulatedfault/lost");
    sandbox.kubectl("annotate nodepool/default tenon.dev/launch-backoff-");
    sandbox.wait_for_pods("web", 4);
    consistently("the limit holds", 2, || within_limit() == 4);
    eventually("the other pods are told of the limit", || {
        sandbox.events("FailedScheduling").iter().any(|event| event.contains("Failed to") && event.contains("limit"))
    });
}

#[test]
fn killing_the_controller_during_a_launch_buys_no_second_machine() {
    let sandbox = Sandbox::builder().no_controller().start();
    let flags = quick(&["--disable-leader-election"]);
    sandbox.fault("slow", "type: SlowLaunch, duration: 1h");
    sandbox.apply(&(small_pool("default", "") + &deployment("web", 1, "cpu: 1", "")));
    let mut first = sandbox.controller(&flags);
    let bought = eventually_that("a machine exists", || sandbox.names("simulatedmachines"), |names| !names.is_empty());
    first.process.kill();
    assert!(sandbox.list("nodeclaims")[0]["status"]["providerID"].is_null());

    let _second = sandbox.controller(&flags);
    sandbox.wait_for_pods("web", 1);
    assert_eq!((sandbox.names("simulatedmachines"), sandbox.names("nodeclaims").len()), (bought, 1));
}

#[test]
fn a_launch_falls_back_to_what_is_in_stock_and_the_refusal_is_remembered() {
    let sandbox = Sandbox::builder().controller_flags(&quick(&[])).start();
    let either = "requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}]";
    sandbox.fault("quota", "type: Quota, capacityType: spot, cores: 12, duration: 1h");
    sandbox.apply(&node_pool(
        "default",
        &format!("template: {{spec: {{{either}}}}}, disruption: {{consolidateAfter: Never}}"),
    ));
    sandbox.apply(&deployment("train", 4, "nvidia.com/gpu: 1", ""));
    sandbox.wait_for_pods("train", 4);
    assert_eq!(labels(&sandbox.list("nodes"), "karpenter.sh/capacity-type"), ["on-demand", "spot", "spot", "spot"]);

    sandbox.kubectl("delete simulatedfault/quota");
    sandbox.kubectl("scale deployment/train --replicas=5");
    sandbox.wait_for_pods("train", 5);
    assert_eq!(sandbox.names("nodes -l karpenter.sh/capacity-type=spot").len(), 3);

    sandbox.fault("sold-out", "type: NoStock, duration: 5s");
    sandbox.apply(&deployment("web", 1, "cpu: 7", ""));
    eventually("a claim fails for lack of stock", || !sandbox.events("InsufficientCapacityError").is_empty());
    sandbox.kubectl("delete simulatedfault/sold-out");
    sandbox.wait_for_pods("web", 1);
    eventually_eq("the number of claims", 6, || sandbox.names("nodeclaims").len());
}

#[test]
fn a_node_is_initialized_only_once_its_startup_taint_is_gone() {
    let sandbox = Sandbox::builder().controller_flags(&quick(&["--hold-duration=6s"])).start();
    let template = "template: {spec: {startupTaints: [{key: network, effect: NoSchedule}]}}";
    sandbox.apply(&(node_pool("default", template) + &deployment("web", 1, "cpu: 1", "")));
    let waiting = || sandbox.list("nodeclaims").iter().map(|claim| reason(claim, "Initialized")).collect::<Vec<_>>();
    eventually_eq("what the claim waits for", ["StartupTaintsExist"], waiting);
    let hold = || sandbox.list("nodes")[0]["metadata"]["annotations"]["tenon.dev/hold"].clone();
    let first = hold();
    eventually_that("the hold is renewed", hold, |now| now.is_string() && *now != first);
    assert_eq!(waiting(), ["StartupTaintsExist"]);
    sandbox.kubectl("taint nodes --all network-");
    sandbox.wait_for_pods("web", 1);
    assert_eq!(sandbox.names("simulatedmachines").len(), 1);
}

#[test]
fn machines_and_claims_that_lose_each_other_are_collected() {
    let sandbox = Sandbox::builder().controller_flags(&quick(&["--garbage-collection-interval=2s"])).start();
    sandbox.apply(&(small_pool("default", "") + &deployment("web", 2, "cpu: 1500m", "")));
    sandbox.wait_for_pods("web", 2);
    let claims = sandbox.list("nodeclaims");
    let old = sandbox.names("simulatedmachines");
    let foreign = plain_node(
        "theirs",
        "cpu: 1",
        "spec: {providerID: 'other:///1'}, metadata: {labels: {karpenter.sh/nodepool: default}}",
    );
    let class = "nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}";
    let their_claim = object("karpenter.sh/v1", "NodeClaim", "theirs", &format!("spec: {{{class}}}"));
    sandbox.apply(&(foreign + &their_claim + &node_pool("theirs", &format!("template: {{spec: {{{class}}}}}"))));

    sandbox.kubectl(&format!("delete simulatedmachine/{}", text(&claims[0]["status"]["nodeName"])));
    // A PodDisruptionBudget keeps the claim from finishing by itself, so that it goes before its machine.
    sandbox.apply(&pdb("web", "maxUnavailable: 0"));
    let stripped = format!("nodeclaim/{}", name(&claims[1]));
    sandbox.kubectl(&format!("delete {stripped} --wait=false"));
    sandbox.patch(&stripped, json!({"metadata": {"finalizers": null}}));
    sandbox.kubectl("delete pdb/web");

    eventually("both are gone with their nodes", || {
        let left = sandbox.kubectl("get nodes,nodeclaims,simulatedmachines -o name");
        old.iter().map(String::as_str).chain(claims.iter().map(name)).all(|name| !left.contains(name))
    });
    eventually_eq("the Ready pods on new nodes", 2, || {
        sandbox.ready_pods("web").iter().filter(|pod| !old.iter().any(|node| pod["spec"]["nodeName"] == **node)).count()
    });
    for theirs in ["node/theirs", "nodeclaim/theirs", "nodepool/theirs"].map(|target| sandbox.get(target)) {
        assert!(theirs["metadata"]["finalizers"].is_null() && theirs["metadata"]["deletionTimestamp"].is_null());
        assert!(theirs["kind"] == "Node" || theirs["status"]["conditions"].is_null(), "{theirs:#}");
    }
}

#[test]
fn a_pool_waits_for_its_class_which_stays_while_it_is_in_use() {
    let sandbox = Sandbox::builder().controller_flags(&quick(&[])).start();
    let class = "nodeClassRef: {group: karpenter.azure.com, kind: AKSNodeClass, name: linux}";
    sandbox.apply(
        &(node_pool("default", &format!("template: {{spec: {{{class}}}}}")) + &deployment("web", 1, "cpu: 1", "")),
    );
    eventually_eq("why the pool is not Ready", "NodeClassNotFound", || {
        reason(&sandbox.get("nodepool/default"), "Ready")
    });
    assert_eq!(sandbox.names("nodeclaims"), [""; 0]);

    sandbox.apply(&object("karpenter.azure.com/v1beta1", "AKSNodeClass", "linux", "spec: {maxPods: 20}"));
    sandbox.kubectl("wait --for=condition=Ready aksnodeclass/linux nodepool/default --timeout=180s");
    sandbox.wait_for_pods("web", 1);
    assert_eq!(sandbox.list("nodes")[0]["status"]["capacity"]["pods"], "20");

    sandbox.kubectl("delete aksnodeclass/linux --wait=false");
    eventually_eq("why the pool is not Ready", "NodeClassNotReady", || {
        reason(&sandbox.get("nodepool/default"), "Ready")
    });
    assert_eq!(sandbox.names("aksnodeclasses"), ["linux"]);
    sandbox.kubectl("delete nodepool/default");
    sandbox.wait_until_empty();
    eventually_eq("the classes", [""; 0], || sandbox.names("aksnodeclasses"));
    eventually_eq("the evictions", 1, || sandbox.events("Evicted").len());
}

#[test]
fn a_claim_made_by_hand_is_launched_and_outlasts_an_outage() {
    let sandbox = Sandbox::builder().controller_flags(&quick(&[])).start();
    sandbox.fault("down", "type: Outage");
    let spec = "spec: {resources: {requests: {cpu: 3}}, requirements: [{key: tier, operator: In, values: [gold]}]}";
    sandbox.apply(&object("karpenter.sh/v1", "NodeClaim", "own", spec));
    eventually_eq("Launched", "LaunchFailed", || reason(&sandbox.get("nodeclaim/own"), "Launched"));
    sandbox.kubectl("delete simulatedfault/down");
    sandbox.kubectl("wait --for=condition=Ready nodeclaim/own --timeout=180s");
    let nodes = sandbox.list("nodes");
    let bought = [TYPE, "karpenter.sh/capacity-type", "tier"].map(|key| labels(&nodes, key).concat());
    assert_eq!(bought, ["medium", "on-demand", "gold"]);
    sandbox.kubectl("delete nodeclaim/own");
    sandbox.wait_until_empty();
}
