//! Scheduler profiles in files.

use crate::harness::*;

const EXAMPLE: &str = include_str!("../../examples/scheduler-profiles/profiles.yaml");
const SPREAD: &str = "topologySpreadConstraints: [{topologyKey: topology.kubernetes.io/zone, maxSkew: 1, \
                      whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}}]";

fn web(scheduler: &str) -> String {
    node_pool("default", "") + &deployment("web", 3, "cpu: 100m", &format!("schedulerName: {scheduler}, {SPREAD}"))
}

fn scheduler_file(profile: &str) -> String {
    format!(
        "{{apiVersion: kubescheduler.config.k8s.io/v1, kind: KubeSchedulerConfiguration, profiles: [{{{profile}}}]}}\n"
    )
}

#[test]
fn no_node_is_bought_for_a_spread_that_the_pods_profile_ignores() {
    let launches = |manifests: String| Scenario::new(manifests).plan()["launch"].as_array().unwrap().len();
    assert_eq!(launches(EXAMPLE.to_owned() + &web("default-scheduler")), 3);
    assert_eq!(launches(EXAMPLE.to_owned() + &web("fullest")), 1);
    let file = scheduler_file("plugins: {multiPoint: {disabled: [{name: PodTopologySpread}]}}");
    assert_eq!(launches(file + &web("default-scheduler")), 1);
}

#[test]
fn check_warns_that_hard_spread_is_off_unless_only_the_score_is() {
    let text = Scenario::new(EXAMPLE.to_owned() + &web("fullest")).ask("check").text();
    assert_contains(&text, "profile fullest disables PodTopologySpread");
    assert_contains(&text, "such as pod default/web-0's");
    let score_only = scheduler_file("plugins: {score: {disabled: [{name: PodTopologySpread}]}}");
    Scenario::new(score_only).ask("check --strict").text();
}

#[test]
fn a_profile_named_aks_system_is_refused() {
    let scenario = Scenario::new(EXAMPLE.replace("schedulerName: fullest\n", "schedulerName: aks-system\n"));
    let expected = "spec.rawConfig.profiles[1].schedulerName: aks-system is reserved";
    assert_contains(&scenario.ask("plan").error(), expected);
    let check = scenario.ask("check");
    assert_eq!(check.code, Some(1));
    assert_contains(&check.stdout, expected);
}
