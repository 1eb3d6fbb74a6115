//! Nodes follow what scales pods: the real HPA controller and KEDA's patterns. Virtual nodes take bursts too.

use std::collections::BTreeSet;

use crate::harness::*;
use crate::node_groups::{obstacles, wait_for_refusal};

/// A node holds two of the examples' pods.
const TWO_CORES: &str = "name,cpu,memory,price\nonly,2,8Gi,0.1\n";

fn start(example: &str) -> Sandbox {
    let sandbox = Sandbox::builder().catalog(TWO_CORES).controller_flags(&quick(&[])).start();
    sandbox.apply(example);
    sandbox
}

/// Waits for so many Ready pods on so many claims, and adds each claim that it sees on the way.
#[track_caller]
fn follow(sandbox: &Sandbox, app: &str, pods_and_claims: (usize, usize), seen: &mut BTreeSet<String>) {
    eventually_eq("the pods and the claims", pods_and_claims, || {
        let claims = sandbox.names("nodeclaims");
        seen.extend(claims.clone());
        (sandbox.ready_pods(app).len(), claims.len())
    });
}

#[test]
fn nodes_follow_the_horizontal_pod_autoscaler_up_and_down_without_flapping() {
    let sandbox = start(include_str!("../../examples/hpa.yaml"));
    let load = |cpu| sandbox.kubectl(&format!("annotate hpa web --overwrite tenon.dev/simulated-cpu-load={cpu}"));
    let mut seen = BTreeSet::new();
    follow(&sandbox, "web", (1, 1), &mut seen);
    load("3");
    follow(&sandbox, "web", (6, 3), &mut seen);

    // The autoscaler follows a dip that is shorter than `consolidateAfter`, and the nodes sit it out.
    sandbox.patch("nodepool/default", serde_json::json!({"spec": {"disruption": {"consolidateAfter": "10m"}}}));
    load("1");
    follow(&sandbox, "web", (2, 3), &mut seen);
    load("3");
    follow(&sandbox, "web", (6, 3), &mut seen);
    assert_eq!(sandbox.events("Evicted"), [""; 0]);

    sandbox.patch("nodepool/default", serde_json::json!({"spec": {"disruption": {"consolidateAfter": "2s"}}}));
    load("1");
    follow(&sandbox, "web", (2, 1), &mut seen);
    let last = sandbox.names("nodeclaims");
    consistently("the fleet rests", 5, || sandbox.names("nodeclaims") == last);
    assert_eq!(seen.len(), 3, "{seen:?}");
}

#[test]
fn a_deployment_and_jobs_go_from_no_node_to_many_and_back() {
    let sandbox = start(include_str!("../../examples/scale-to-zero.yaml"));
    let mut seen = BTreeSet::new();
    // KEDA wakes a Deployment with one replica, and its autoscaler adds the rest.
    for (replicas, claims) in [(1, 1), (6, 3), (0, 0)] {
        sandbox.kubectl(&format!("scale deployment consumer --replicas {replicas}"));
        follow(&sandbox, "consumer", (replicas, claims), &mut seen);
    }
    sandbox.wait_until_empty();
    assert_eq!(seen.len(), 3, "{seen:?}");

    for number in 0..5 {
        sandbox.kubectl(&format!("create job task-{number} --from cronjob/task"));
    }
    eventually("the Jobs are complete", || sandbox.list("jobs").iter().all(|job| is_true(job, "Complete")));
    sandbox.wait_until_empty();
    assert!(sandbox.list("jobs").iter().all(|job| job["status"]["failed"].is_null()));
    assert_eq!(sandbox.events("Evicted"), [""; 0]);
}

#[test]
fn a_virtual_node_takes_bursts_and_is_neither_disrupted_nor_room_for_consolidation() {
    const VIRTUAL: &str = "virtual-node-aci-linux";
    let sandbox = start(include_str!("../../examples/virtual-node.yaml"));
    sandbox.wait_for_pods("serverless", 1);
    sandbox.kubectl("scale deployment burst --replicas 10");
    sandbox.wait_for_pods("burst", 10);
    assert_eq!(sandbox.names("nodeclaims"), [""; 0]);

    sandbox.kubectl(&format!("cordon {VIRTUAL}"));
    sandbox.kubectl("scale deployment serverless --replicas 2");
    wait_for_refusal(&sandbox, "serverless", "type In [virtual-kubelet]");
    assert_eq!(sandbox.names("nodeclaims"), [""; 0]);
    sandbox.kubectl("scale deployment burst --replicas 11");
    sandbox.wait_for_pods("burst", 11);

    sandbox.kubectl(&format!("uncordon {VIRTUAL}"));
    sandbox.wait_for_pods("serverless", 2);
    let stays = || obstacles(&sandbox).get("burst").is_some_and(|reason| reason == "NoCheaperPlacement");
    eventually("the node is kept for its pod", stays);
    consistently("the node is kept for its pod", 3, stays);

    sandbox.kubectl("delete deployments --all");
    eventually_eq("the nodes", [VIRTUAL], || sandbox.names("nodes"));
    consistently("the empty virtual node stays", 2, || {
        !sandbox.get(&format!("node/{VIRTUAL}")).to_string().contains("karpenter.sh")
    });
    assert_eq!(sandbox.names("nodes"), [VIRTUAL]);
}
