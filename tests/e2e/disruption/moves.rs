//! The order of a move, from the outside.

use serde_json::{Value, json};

use super::scene::Scene;
use super::stage::Stage;
use crate::harness::*;
use crate::observer::Kind;

fn drift(sandbox: &Sandbox, version: &str) {
    sandbox.patch("nodepool/default", json!({"spec": {"template": {"metadata": {"labels": {"version": version}}}}}));
}

#[test]
fn a_move_is_rolled_back_when_its_replacement_fails_and_resumed_after_a_crash() {
    let Stage { sandbox, .. } = &Stage::on(Sandbox::builder().no_controller());
    let mut first = sandbox.controller(&quick(&["--disable-leader-election", "--registration-timeout=4s"]));
    sandbox.apply(&(node_pool("default", "") + &deployment("web", 1, "cpu: 1500m", "")));
    sandbox.wait_for_pods("web", 1);
    let (pod, node) = (sandbox.names("pods"), format!("node/{}", sandbox.names("nodes").concat()));

    sandbox.fault("lost", "type: NeverJoins");
    drift(sandbox, "2");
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
    drift(sandbox, "3");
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
fn a_move_takes_its_steps_in_order_and_is_given_up_with_its_reason() {
    Stage::start(&[]).play(scenarios![
        each_step_waits_for_the_one_before,
        undoing_a_drift_ends_its_move,
        a_freeze_stops_a_move_that_has_evicted_nothing,
    ]);
}

fn each_step_waits_for_the_one_before(scene: &Scene) {
    let nodes = scene.start_full(1, "");
    let old = name(&scene.claims()[0]).to_owned();
    scene.drift("");
    scene.wait_until_gone(&nodes);
    let history = scene.stage.observer.history.complete();
    let first = |kind: Kind, holds: &dyn Fn(&Value) -> bool| {
        history.iter().find(|own| own.kind == kind && scene.owns(&own.object) && holds(&own.object)).unwrap().number
    };
    let last = |kind: Kind, wanted: &str| {
        history.iter().find(|own| own.kind == kind && own.gone && name(&own.object) == wanted).unwrap().number
    };
    let steps = [
        first(Kind::Claim, &|claim| claim["metadata"]["annotations"]["tenon.dev/move"].is_string()),
        first(Kind::Node, &|node| has_taint(node, FENCE)),
        first(Kind::Claim, &|claim| name(claim) != old),
        first(Kind::Claim, &|claim| name(claim) != old && is_true(claim, "Initialized")),
        first(Kind::Claim, &is_deleted),
        first(Kind::Pod, &|pod| is_true(pod, "DisruptionTarget")),
        last(Kind::Machine, &nodes[0]),
        last(Kind::Node, &nodes[0]),
        last(Kind::Claim, &old),
    ];
    assert!(steps.is_sorted(), "{steps:?}");
}

/// Starts a move whose replacement does not join until the fault ends, and returns the old node.
fn start_stalled(scene: &Scene) -> String {
    let nodes = scene.start_full(1, "");
    scene.fault("type: NeverJoins");
    scene.drift("");
    eventually_eq("the number of claims", 2, || scene.claims().len());
    nodes.concat()
}

fn undoing_a_drift_ends_its_move(scene: &Scene) {
    let node = start_stalled(scene);
    scene.edit("template: {metadata: {labels: null}}");
    eventually("the replacement and the taint are gone", || scene.claims().len() == 1 && scene.fenced() == 0);
    assert_eq!(scene.apps_on(&node), ["web"]);
}

fn a_freeze_stops_a_move_that_has_evicted_nothing(scene: &Scene) {
    let node = start_stalled(scene);
    scene.policy("budgets: [{nodes: '0'}]");
    scene.end_fault();
    scene.wait_for_event("DisruptionAbandoned", "allows no Drifted node");
    eventually_eq("the number of tainted nodes", 0, || scene.fenced());
    assert_eq!(scene.apps_on(&node), ["web"]);
}
