//! Nodes that no longer match their pool or class, and the rollouts that replace them.

use super::scene::{ALL_AT_ONCE, NONE_AT_ALL, Scene};
use super::stage::Stage;
use crate::harness::*;
use crate::observer::Kind;

const CLASS: &str = "karpenter.azure.com/v1beta1";

#[test]
fn drifted_nodes_are_named_and_rolled_without_loops() {
    let stage = Stage::start(&["--failure-backoff=1h", "--garbage-collection-interval=5s"]);
    // Only a class says which image is current.
    stage.sandbox.apply(&object(CLASS, "AKSNodeClass", "default", "spec: {}"));
    stage.play(scenarios![
        each_change_is_named_and_can_be_undone,
        only_narrower_requirements_drift,
        a_rollout_moves_each_pod_once,
        a_rollout_halts_when_replacements_are_born_drifted,
        spare_nodes_are_not_rolled_without_end,
        a_failing_pool_starves_no_other,
    ]);
}

/// Starts one node of a class of the scenario's own, and lets nothing go.
fn start_with_class(scene: &Scene) -> Vec<String> {
    let class = format!("nodeClassRef: {{group: karpenter.azure.com, kind: AKSNodeClass, name: {}}}", scene.name);
    let pool = object(CLASS, "AKSNodeClass", &scene.name, "spec: {}") + &scene.pool("small", &class);
    let nodes = scene.start(&pool, &scene.deployment("web", 1, "1", ""), 1);
    scene.policy(NONE_AT_ALL);
    nodes
}

#[track_caller]
fn wait_until_current(scene: &Scene) {
    eventually("no claim is drifted", || scene.claims().iter().all(|claim| condition(claim, "Drifted").is_null()));
}

fn was_ever_drifted(scene: &Scene) -> bool {
    let drifted = |claim: &serde_json::Value| scene.owns(claim) && is_true(claim, "Drifted");
    !scene.stage.observer.history.revisions(Kind::Claim, drifted).is_empty()
}

fn each_change_is_named_and_can_be_undone(scene: &Scene) {
    let nodes = start_with_class(scene);
    let edit_class = |fields: &str| {
        scene.patch(&format!("aksnodeclass/{}", scene.name), &format!("spec: {{{fields}}}"));
    };
    edit_class("tags: {team: a}");
    scene.edit("weight: 5, limits: {cpu: 100}");
    scene.stays_calm();
    assert!(!was_ever_drifted(scene));

    for (field, part, value) in [
        ("labels", "metadata", "{team: a}"),
        ("taints", "spec", "[{key: team, effect: NoSchedule}]"),
        ("terminationGracePeriod", "spec", "30s"),
    ] {
        scene.edit(&format!("template: {{{part}: {{{field}: {value}}}}}"));
        scene.wait_for_condition("Drifted", "NodePoolDrifted", &format!("spec.template.{part}.{field}"));
        scene.edit(&format!("template: {{{part}: {{{field}: null}}}}"));
        wait_until_current(scene);
    }
    let subnet = "/subscriptions/s/resourceGroups/g/providers/Microsoft.Network/virtualNetworks/v/subnets/other";
    for (field, value) in [("vnetSubnetID", subnet), ("osDiskSizeGB", "64"), ("maxPods", "30")] {
        edit_class(&format!("{field}: {value}"));
        scene.wait_for_condition("Drifted", "NodeClassDrift", field);
        edit_class(&format!("{field}: null"));
        wait_until_current(scene);
    }

    edit_class("imageFamily: AzureLinux");
    scene.wait_for_condition("Drifted", "NodeClassDrift", "imageFamily changed from its default to \"AzureLinux\"");
    scene.is_held_by("BudgetSpent", "Drifted");
    scene.policy(ALL_AT_ONCE);
    scene.wait_until_gone(&nodes);
    wait_until_current(scene);
    assert_eq!((scene.findings().reasons(), scene.launches()), (vec!["Drifted"], 2));
}

fn only_narrower_requirements_drift(scene: &Scene) {
    scene.start(&scene.pool("Standard_D2s_v3", ""), &scene.deployment("web", 1, "1", ""), 1);
    scene.allow("Standard_D2s_v3, Standard_D4s_v3");
    scene.stays_calm();
    assert!(!was_ever_drifted(scene));
    scene.policy(NONE_AT_ALL);
    scene.allow("Standard_D4s_v3");
    scene.wait_for_condition("Drifted", "RequirementsDrifted", "the node has Standard_D2s_v3");
    scene.policy(ALL_AT_ONCE);
    eventually_eq("the instance types", ["Standard_D4s_v3"], || scene.types());
}

/// Each old node has room for another pod, and would be the scheduler's choice as often as a new one.
fn a_rollout_moves_each_pod_once(scene: &Scene) {
    let nodes = scene.start_full(4, "");
    scene.apply(&scene.deployment("api", 4, "400m", ""));
    scene.wait_for_pods(8);
    scene.scale("web", 0);
    scene.wait_for_pods(4);
    scene.drift("budgets: [{nodes: '1'}]");
    scene.wait_until_gone(&nodes);
    scene.wait_for_pods(4);
    assert_eq!(scene.findings().apps(), ["api"; 4]);
    eventually("no taint is left", || !scene.nodes().iter().any(|node| has_taint(node, "tenon.dev/retiring")));
}

#[track_caller]
fn halts(scene: &Scene, nodes: &[String]) {
    scene.wait_for_event("RolloutHalted", "born drifted");
    scene.wait_for_obstacle("MoveBackoff", "born drifted");
    eventually_eq("the number of claims", nodes.len(), || scene.claims().len());
    scene.stays_calm();
    // The replacement's machine may have registered a Node as it was deleted, which is left to garbage collection.
    eventually_eq("the nodes", nodes.to_vec(), || scene.node_names());
    assert_eq!(scene.launches(), nodes.len() + 1);
}

fn a_rollout_halts_when_replacements_are_born_drifted(scene: &Scene) {
    let nodes = scene.start_full(3, "");
    scene.fault("type: BornDrifted");
    scene.drift("budgets: [{nodes: '1'}]");
    halts(scene, &nodes);
    scene.end_fault();
    scene.kubectl(&format!("annotate nodepool/{} tenon.dev/move-backoff-", scene.name));
    scene.wait_until_gone(&nodes);
    assert_eq!(scene.findings().apps(), ["web"; 3]);
}

/// These nodes hold no pod, so no pod calls for a replacement, and yet their pool would launch one.
fn spare_nodes_are_not_rolled_without_end(scene: &Scene) {
    for (suffix, size) in [("least", "minNodes: 1"), ("static", "replicas: 1")] {
        let scene = scene.sibling(suffix);
        scene.apply(&node_pool(&scene.name, size));
        eventually("the node is up", || scene.claims().iter().any(|claim| is_true(claim, "Initialized")));
        let nodes = wait_for("the node is seen", || Some(scene.node_names()).filter(|nodes| !nodes.is_empty()));
        scene.fault("type: BornDrifted");
        scene.drift("");
        halts(&scene, &nodes);
    }
}

fn a_failing_pool_starves_no_other(scene: &Scene) {
    let (sold_out, stuck) = (scene.sibling("sold-out"), scene.sibling("stuck"));
    let kept = sold_out.start(&sold_out.pool("scarce", ""), &sold_out.deployment("web", 2, "1500m", ""), 2);
    stuck.start_full(1, "");
    let nodes = scene.start_full(2, "");
    sold_out.fault("type: NoStock, duration: 1s");
    stuck.fault("type: NeverJoins");
    sold_out.drift("");
    stuck.drift("");
    sold_out.wait_for_obstacle("MoveBackoff", "failed");
    eventually_eq("the number of tainted nodes", 1, || stuck.fenced());
    scene.drift("");
    scene.wait_until_gone(&nodes);
    assert_eq!((sold_out.node_names(), sold_out.launches(), sold_out.fenced()), (kept, 3, 0));
    assert_eq!((sold_out.findings().removals.len(), stuck.findings().removals.len()), (0, 0));
}

#[test]
fn a_change_of_controller_drifts_nothing_and_the_gate_hides_real_drift() {
    let stage = Stage::on(Sandbox::builder().no_controller());
    let run = |flag| stage.sandbox.controller(&quick(&["--disable-leader-election", flag]));
    let (own, inherited) = (Scene::new(&stage, "own"), Scene::new(&stage, "inherited"));
    let first = run("--seed=1");
    start_with_class(&own);
    own.policy(ALL_AT_ONCE);
    inherited.start_full(3, "");
    drop(first);

    let karpenters = "--overwrite karpenter.sh/nodepool-hash=1234 karpenter.sh/nodepool-hash-version=v3";
    inherited.kubectl(&format!("annotate nodeclaims -l {POOL}=inherited {karpenters} tenon.dev/template-"));
    inherited.kubectl(&format!("annotate nodepool/inherited {karpenters}"));
    let second = run("--cloud-refresh-interval=1s");
    eventually("the claims are stamped anew", || {
        let claims = stage.sandbox.list("nodeclaims");
        claims.iter().all(|claim| claim["metadata"]["annotations"]["tenon.dev/template"].is_string())
    });
    inherited.stays_calm();
    assert!(!was_ever_drifted(&own) && !was_ever_drifted(&inherited));

    own.policy(NONE_AT_ALL);
    inherited.drift(NONE_AT_ALL);
    stage.sandbox.fault("image", "type: NewImage");
    own.wait_for_condition("Drifted", "ImageDrift", "simulated-image");
    inherited.wait_for_condition("Drifted", "NodePoolDrifted", "labels.version");
    drop(second);

    let _third = run("--feature-gates=Drift=false");
    for scene in [&own, &inherited] {
        scene.policy(ALL_AT_ONCE);
        wait_until_current(scene);
    }
    own.stays_calm();
    assert_eq!(stage.observer.findings().reasons(), [""; 0]);
}
