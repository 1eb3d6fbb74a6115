//! The order of a move, from the outside.

use serde_json::json;

use crate::harness::*;

const FENCE: &str = "karpenter.sh/disrupted";

fn drift(sandbox: &Sandbox, version: &str) {
    sandbox.patch("nodepool/default", json!({"spec": {"template": {"metadata": {"labels": {"version": version}}}}}));
}

#[test]
fn a_move_is_rolled_back_when_its_replacement_fails_and_resumed_after_a_crash() {
    let sandbox = Sandbox::builder().no_controller().start();
    let mut first = sandbox.controller(&quick(&["--disable-leader-election", "--registration-timeout=4s"]));
    sandbox.apply(&(node_pool("default", "") + &deployment("web", 1, "cpu: 1500m", "")));
    sandbox.wait_for_pods("web", 1);
    let (pod, node) = (sandbox.names("pods"), format!("node/{}", sandbox.names("nodes").concat()));

    sandbox.fault("lost", "type: NeverJoins");
    drift(&sandbox, "2");
    eventually("the move is given up", || !sandbox.events("DisruptionAbandoned").is_empty());
    eventually("its marks and its replacement are gone", || {
        let claims = sandbox.list("nodeclaims");
        claims.len() == 1
            && condition(&claims[0], "DisruptionReason").is_null()
            && !has_taint(&sandbox.get(&node), FENCE)
    });
    assert_eq!(condition(&sandbox.get("nodepool/default"), "DisruptionHealthy")["reason"], "MoveFailed");
    first.process.kill();

    let flags = quick(&["--disable-leader-election"]);
    let mut second = sandbox.controller(&flags);
    drift(&sandbox, "3");
    let machines =
        eventually_that("a replacement is bought", || sandbox.names("simulatedmachines"), |all| all.len() == 2);
    second.process.kill();
    assert!(has_taint(&sandbox.get(&node), FENCE));
    assert_eq!(sandbox.names("pods"), pod);

    sandbox.kubectl("delete simulatedfault/lost");
    let _third = sandbox.controller(&flags);
    eventually("the old node is gone", || sandbox.get(&node).is_null());
    sandbox.wait_for_pods("web", 1);
    let left = sandbox.names("simulatedmachines");
    assert!(left.len() == 1 && machines.contains(&left[0]), "{left:?} of {machines:?}");
}

#[test]
fn a_surged_pod_stops_only_once_its_successor_is_ready() {
    let sandbox = Sandbox::builder().controller_flags(&quick(&[])).start();
    let slow = "metadata: {annotations: {tenon.dev/surge: 'true', tenon.dev/simulated-ready-after: 4s}}";
    sandbox.apply(&(node_pool("default", "") + &deployment("web", 1, "cpu: 1", slow) + &pdb("web", "minAvailable: 1")));
    sandbox.wait_for_pods("web", 1);
    let (old, generation) = (sandbox.names("pods"), sandbox.get("deployment/web")["metadata"]["generation"].take());
    drift(&sandbox, "2");
    eventually("only the successor is left", || {
        assert!(!sandbox.ready_pods("web").is_empty(), "no pod is Ready");
        let pods = sandbox.names("pods");
        pods.len() == 1 && pods != old
    });
    assert_eq!(sandbox.events("Surged").len(), 1);
    assert_eq!(sandbox.get("deployment/web")["metadata"]["generation"], generation);
    eventually_eq("the number of machines", 1, || sandbox.names("simulatedmachines").len());
}
