//! Pods whose successor is Ready before they stop.

use serde_json::Value;

use super::scene::{ALL_AT_ONCE, Scene};
use super::stage::Stage;
use crate::harness::*;

const SLOW: &str = "metadata: {annotations: {tenon.dev/simulated-ready-after: 4s}}";
const SURGING: &str = "metadata: {annotations: {tenon.dev/simulated-ready-after: 4s, tenon.dev/surge: 'true'}}";

#[test]
fn a_surge_keeps_a_service_up_while_its_node_goes() {
    Stage::start(&[]).play(scenarios![
        without_surge_the_only_replica_is_down,
        the_only_replica_outlives_a_drift,
        a_pdb_with_no_spare_replica_is_met,
        several_replicas_never_fall_short,
        a_deletion_by_hand_surges_too,
        the_example_rolls_without_a_gap,
    ]);
}

/// Returns how many pods were Ready after each eviction, once it is seen that the Deployment was left alone.
fn replace(scene: &Scene, nodes: &[String], disrupt: impl FnOnce()) -> Vec<usize> {
    let generation = || scene.kubectl("get deployment/web -o jsonpath={.metadata.generation}");
    let (before, pods) = (generation(), scene.pods().len());
    disrupt();
    scene.wait_until_gone(nodes);
    scene.wait_for_pods(pods);
    assert_eq!((generation(), scene.launches()), (before, nodes.len() * 2));
    assert!(scene.pods().iter().all(is_owned));
    scene.findings().removals.iter().map(|removal| removal.ready).collect()
}

fn is_owned(pod: &Value) -> bool {
    pod["metadata"]["ownerReferences"][0]["kind"] == "ReplicaSet"
}

fn without_surge_the_only_replica_is_down(scene: &Scene) {
    assert_eq!(replace(scene, &scene.start_full(1, SLOW), || scene.drift("")), [0]);
}

fn the_only_replica_outlives_a_drift(scene: &Scene) {
    assert_eq!(replace(scene, &scene.start_full(1, SURGING), || scene.drift("")), [1]);
}

fn a_pdb_with_no_spare_replica_is_met(scene: &Scene) {
    let nodes = scene.start(&scene.pool("large", ""), &scene.deployment("web", 1, "1", SURGING), 1);
    scene.apply(&pdb("web", "minAvailable: 1"));
    scene.allow("large, small");
    assert_eq!(replace(scene, &nodes, || scene.consolidate("")), [1]);
}

fn several_replicas_never_fall_short(scene: &Scene) {
    let nodes = scene.start(&scene.pool("small", ""), &scene.deployment("web", 4, "900m", SURGING), 4);
    scene.apply(&pdb("web", "minAvailable: 4"));
    let ready = replace(scene, &nodes, || scene.drift(ALL_AT_ONCE));
    assert!(ready.len() == 4 && ready.iter().all(|ready| *ready >= 4), "{ready:?}");
}

fn a_deletion_by_hand_surges_too(scene: &Scene) {
    let nodes = scene.start_full(1, SURGING);
    assert_eq!(replace(scene, &nodes, || drop(scene.kubectl(&format!("delete node/{} --wait=false", nodes[0])))), [1]);
}

/// The example names its own pool, and the other scenarios' pods select theirs.
fn the_example_rolls_without_a_gap(scene: &Scene) {
    let example = Scene::new(scene.stage, "surge");
    example.apply(include_str!("../../../examples/surge.yaml"));
    example.wait_for_pods(1);
    assert_eq!(replace(&example, &example.node_names(), || example.drift("")), [1]);
}

#[test]
fn a_surge_ends_after_a_crash_and_also_when_no_successor_comes() {
    let stage = Stage::on(Sandbox::builder().no_controller());
    let run = |timeout| stage.sandbox.controller(&quick(&["--disable-leader-election", timeout]));
    let first = run("--surge-timeout=1h");
    // A quota keeps each successor from being made.
    let [resumed, late] = ["resumed", "late"].map(|title| {
        let scene = Scene::new(&stage, title);
        let nodes = scene.start_full(1, SURGING);
        scene.kubectl("create quota one --hard=pods=1");
        eventually_eq("the quota's use", "1", || scene.kubectl("get quota/one -o jsonpath={.status.used.pods}"));
        scene.drift("");
        (scene, nodes)
    });
    eventually("both pods are released", || [&resumed, &late].iter().all(|(scene, _)| !is_owned(&scene.pods()[0])));
    drop(first);

    let second = run("--surge-timeout=1h");
    assert_eq!(replace(&resumed.0, &resumed.1, || drop(resumed.0.kubectl("delete quota/one"))), [1]);
    assert_eq!(late.0.findings().apps(), [""; 0]);
    drop(second);

    let _third = run("--surge-timeout=1s");
    late.0.wait_until_gone(&late.1);
    assert_eq!((late.0.findings().apps(), stage.sandbox.events("SurgeTimedOut").len()), (vec!["web"], 1));
}
