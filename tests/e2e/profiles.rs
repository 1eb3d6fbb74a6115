//! Scheduler profiles: the sandbox's real scheduler runs them, and the controller plans by them.

use serde_json::json;

use crate::harness::*;

const EXAMPLE: &str = include_str!("../../examples/scheduler-profiles/profiles.yaml");

/// Three small pods that must be in three zones, unless their scheduler ignores that.
fn spread(app: &str, scheduler: &str) -> String {
    let rule = json!({"topologyKey": "topology.kubernetes.io/zone", "maxSkew": 1, "minDomains": 3,
                      "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": {"app": app}}});
    deployment(
        app,
        3,
        "cpu: 500m",
        &format!("spec: {{schedulerName: {scheduler}, topologySpreadConstraints: [{rule}]}}"),
    )
}

#[test]
fn profiles_decide_launches_and_the_last_good_ones_outlive_a_bad_edit_and_a_restart() {
    let sandbox = Sandbox::builder().no_controller().start();
    let flags = ["--disable-leader-election", "--batch-idle-duration", "300ms"];
    let mut controller = sandbox.controller(&flags);
    sandbox.apply(&(EXAMPLE.to_owned() + &node_pool("default", "disruption: {consolidateAfter: Never}")));
    let upstream = || sandbox.get("schedulerconfiguration/upstream");
    eventually("the good text is recorded", || {
        upstream()["metadata"]["annotations"]["tenon.dev/last-good-config"].is_string()
    });

    sandbox.apply(&EXAMPLE.replace("schedulerName: fullest\n", "schedulerName: aks-system\n"));
    let fault = "spec.rawConfig.profiles[1].schedulerName: aks-system is reserved";
    eventually("the condition names the field", || text(&condition(&upstream(), "Ready")["message"]).contains(fault));
    eventually("an Event names the field", || sandbox.events("InvalidSchedulerConfiguration").concat().contains(fault));
    controller.process.kill();
    let _controller = sandbox.controller(&flags);

    sandbox.apply(&spread("packed", "fullest"));
    sandbox.wait_for_pods("packed", 3);
    assert_eq!(sandbox.names("nodeclaims").len(), 1);
    sandbox.apply(&spread("plain", "default-scheduler"));
    sandbox.wait_for_pods("plain", 3);
    assert_eq!(sandbox.names("nodeclaims").len(), 3);

    // Tenon does not look at this extension point, so only the real scheduler can object.
    sandbox.apply(&EXAMPLE.replace("multiPoint:", "permit:"));
    let refusal = || text(&condition(&upstream(), "Ready")["message"]).to_owned();
    eventually_that("kube-scheduler's objection shows", refusal, |message| {
        message.contains("kube-scheduler refuses it")
    });
    sandbox.apply(&pod("late", "cpu: 100m", "spec: {schedulerName: headroom}"));
    sandbox.wait_for_pods("late", 1);
}

#[test]
fn a_file_of_profiles_decides_launches_too() {
    let sandbox = Sandbox::builder().no_controller().start();
    let file = sandbox.dir().join("profiles.yaml");
    let profile = "{schedulerName: default-scheduler, plugins: {multiPoint: {disabled: [{name: PodTopologySpread}]}}}";
    let kind = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration";
    std::fs::write(&file, format!("{kind}\nprofiles: [{profile}]\n")).unwrap();
    sandbox.apply(&(spread("web", "default-scheduler") + &node_pool("default", "")));
    let refused = |pod: &&serde_json::Value| condition(pod, "PodScheduled")["status"] == "False";
    eventually_eq("the number of pending pods", 3, || sandbox.list("pods").iter().filter(refused).count());

    // The sandbox's scheduler knows nothing of the file, so what counts is the plan.
    let controller = sandbox.controller(&["--dry-run", "--scheduler-profiles", file.to_str().unwrap()]);
    eventually_eq("the planned launches", 1.0, || metric(&controller.metrics(), "tenon_planned_launches"));
    let controller = sandbox.controller(&["--dry-run"]);
    eventually_eq("the planned launches", 3.0, || metric(&controller.metrics(), "tenon_planned_launches"));
}
