//! NodeOverlays: the resources and prices that they set, their conflicts, and what a bad edit does.

use serde_json::json;

use crate::harness::*;

const FLAGS: &[&str] = &["--disable-leader-election", "--batch-idle-duration", "200ms", "--disruption-interval", "1s"];

fn pricing(name: &str, instance_type: &str, price: &str) -> String {
    let rule = format!("{{key: node.kubernetes.io/instance-type, operator: In, values: ['{instance_type}']}}");
    object(
        "karpenter.sh/v1alpha1",
        "NodeOverlay",
        name,
        &format!("spec: {{weight: 5, price: '{price}', requirements: [{rule}]}}"),
    )
}

fn wait_for_verdict(sandbox: &Sandbox, overlay: &str, reason: &str, words: &str) {
    let verdict = || condition(&sandbox.get(&format!("nodeoverlay/{overlay}")), "Ready").clone();
    eventually_that(overlay, verdict, |ready| ready["reason"] == reason && text(&ready["message"]).contains(words));
}

#[test]
fn overlays_set_resources_and_prices_and_the_last_good_one_outlives_a_restart() {
    let sandbox = Sandbox::builder().no_controller().start();
    let mut controller = sandbox.controller(FLAGS);
    let types = || {
        let nodes = sandbox.list("nodes");
        nodes.iter().map(|node| label(node, "node.kubernetes.io/instance-type").to_owned()).collect::<Vec<_>>()
    };
    sandbox.apply(include_str!("../../examples/overlays.yaml"));
    sandbox.wait_for_pods("mounter", 3);
    assert_eq!(types(), ["small", "small"], "each node has two of the three devices that are wanted");
    wait_for_verdict(&sandbox, "fuse", "Ready", "");

    sandbox.kubectl("delete deployment mounter");
    sandbox.apply(&(pricing("a", "large", "0.01") + &pricing("b", "large", "9")));
    wait_for_verdict(&sandbox, "a", "Ready", "");
    wait_for_verdict(&sandbox, "b", "Conflict", "NodeOverlay a");
    sandbox.kubectl("delete nodeoverlay b");
    let refusal =
        sandbox.try_kubectl(&["patch", "nodeoverlay", "a", "--type=merge", "-p", r#"{"spec": {"price": "free"}}"#]);
    assert!(refusal.unwrap_err().contains("spec.price"));
    sandbox.patch("nodeoverlay/a", json!({"spec": {"price": "5", "capacity": {"dongle": 1}}}));
    wait_for_verdict(&sandbox, "a", "RuntimeValidation", "spec.capacity.dongle");
    sandbox.wait_until_empty();

    controller.process.kill();
    let _successor = sandbox.controller(FLAGS);
    sandbox.apply(&deployment("web", 1, "cpu: 1", ""));
    sandbox.wait_for_pods("web", 1);
    assert_eq!(types(), ["large"]);
}

#[test]
fn a_role_that_knows_nothing_of_overlays_or_buffers_still_launches_nodes() {
    let sandbox = Sandbox::builder().no_controller().start();
    let groups =
        "'', apps, policy, storage.k8s.io, coordination.k8s.io, apiextensions.k8s.io, karpenter.azure.com, tenon.dev";
    let rules = format!(
        "rules: [{{verbs: ['*'], apiGroups: [{groups}], resources: ['*']}}, {{verbs: ['*'], apiGroups: [karpenter.sh], \
         resources: [nodepools, nodepools/status, nodeclaims, nodeclaims/status, nodepools/finalizers, nodeclaims/finalizers]}}]"
    );
    sandbox.apply(&object("rbac.authorization.k8s.io/v1", "ClusterRole", "older", &rules));
    sandbox.kubectl("delete clusterrolebinding tenon");
    sandbox.kubectl("create clusterrolebinding older --clusterrole older --serviceaccount kube-system:tenon");
    let controller = sandbox.controller(FLAGS);
    sandbox.apply(&(node_pool("default", "") + &deployment("web", 1, "cpu: 1", "")));
    sandbox.wait_for_pods("web", 1);
    assert!(controller.process.log().contains("going on without capacitybuffers"));
}
