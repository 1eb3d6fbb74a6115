//! `tenon snapshot`.

use crate::harness::*;

/// `hunter2` stands wherever a secret may.
fn cluster() -> String {
    let applied =
        "annotations: {kubectl.kubernetes.io/last-applied-configuration: hunter2, karpenter.sh/do-not-disrupt: 'true'}";
    let secrets = "initContainers: [{name: i, command: [hunter2], args: [hunter2], env: [{name: A, value: hunter2}]}]";
    let apart = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: \
                 [{labelSelector: {}, topologyKey: kubernetes.io/hostname}]}}";
    object("karpenter.sh/v1", "NodePool", "default", applied, "spec: {limits: {cpu: 100}}")
        + &object("v1", "Secret", "s", "", "stringData: {a: hunter2}")
        + &node("n1", "default", "large", "", "")
        + &pod_on("n1", "db-1", "cpu: 1", applied, secrets)
        + &pod_on("n1", "odd-1", "cpu: 1", "uid: u, resourceVersion: '1'", "tolerations: [{operator: Gt}]")
        + &pod_on(
            "n1",
            "cache-1",
            "cpu: 1",
            "",
            &format!("volumes: [{{name: v, ephemeral: {{volumeClaimTemplate: {{metadata: {{{applied}}}}}}}}}]"),
        )
        + &pdb("db", "maxUnavailable: 10%")
        + &daemon_set("agent", "cpu: 100m", secrets).replace("name: agent,", "name: agent, namespace: system,")
        + &deployment("web", 3, "cpu: 500m, memory: 1.5Gi", &format!("{secrets}, {apart}"))
}

#[test]
fn a_snapshot_holds_no_secret_and_gives_the_same_plan() {
    let expected = Scenario::new(cluster()).plan();
    assert_eq!(expected["launch"].as_array().unwrap().len(), 3);
    for format in ["json", "yaml"] {
        let saved = Scenario::new(cluster()).run(&format!("snapshot -f cluster.yaml -o {format}")).text();
        assert!(!saved.contains("hunter2"), "{saved}");
        let reread = Scenario::new(&saved).ask("plan -o json");
        assert_contains(&reread.stderr, "Pod default/odd-1: spec.tolerations[0].operator");
        assert_eq!(reread.json(), expected, "{saved}");
    }
}

#[test]
fn a_snapshot_that_is_cut_short_or_too_new_is_refused() {
    let saved = Scenario::new(cluster()).run("snapshot -f cluster.yaml -o yaml").text();
    let half = &saved[..saved.rfind("\n- ").unwrap()];
    assert_contains(&Scenario::new(half).ask("plan").error(), "cut short");
    let newer = saved.replace("formatVersion: 1", "formatVersion: 2");
    assert_contains(&Scenario::new(newer).ask("plan").error(), "this release reads version 1, not 2");
}
