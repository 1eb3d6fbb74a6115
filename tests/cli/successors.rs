//! A move finds room for the pods that their controllers will make, not for copies of those that run.

use serde_json::{Value, json};

use crate::consolidation::{blocked, moves};
use crate::harness::*;

const ONLY_LARGE: &str =
    "template: {spec: {requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [large]}]}}";

/// The plan for a pool with one medium node, `a`.
fn plan(pool: &str, rest: &str) -> Value {
    Scenario::new(node_pool("default", pool) + &node("a", "default", "medium", "", "") + rest).plan()
}

fn containers(sizes: &[(&str, &str)]) -> String {
    let container =
        |(name, requests): &(&str, &str)| format!("{{name: {name}, resources: {{requests: {{{requests}}}}}}}");
    format!("containers: [{}]", sizes.iter().map(container).collect::<Vec<_>>().join(", "))
}

fn controller(kind: &str, name: &str, requests: &str) -> String {
    let template = format!("{{metadata: {{labels: {{app: jvm}}}}, spec: {{{}}}}}", containers(&[("main", requests)]));
    let spec = format!("spec: {{selector: {{matchLabels: {{app: jvm}}}}, template: {template}}}");
    object(if kind == "Job" { "batch/v1" } else { "apps/v1" }, kind, name, "", &spec)
}

fn jvm(kind: &str, metadata: &str, sizes: &[(&str, &str)]) -> String {
    let metadata = format!("labels: {{app: jvm}}, ownerReferences: [{{kind: {kind}, name: jvm-5d8f}}], {metadata}");
    object("v1", "Pod", "jvm-5d8f-0", &metadata, &format!("spec: {{nodeName: a, {}}}", containers(sizes)))
}

const RESIZED: &str = "generation: 2";
const SHRUNK: &[(&str, &str)] = &[("main", "cpu: 1, memory: 1Gi")];

#[test]
fn a_resized_pod_comes_back_at_its_templates_size() {
    for (owner, kind, name, requests) in [
        ("ReplicaSet", "ReplicaSet", "jvm-5d8f", "cpu: 3"),
        ("ReplicaSet", "Deployment", "jvm", "memory: 12Gi"),
        ("StatefulSet", "StatefulSet", "jvm-5d8f", "cpu: 3"),
        ("Job", "Job", "jvm-5d8f", "cpu: 3"),
    ] {
        let plan = plan("", &(controller(kind, name, requests) + &jvm(owner, RESIZED, SHRUNK)));
        assert_eq!(blocked(&plan, "a").0, "NoCheaperPlacement", "{kind}");
    }
    let grown = controller("ReplicaSet", "jvm-5d8f", "cpu: 1") + &jvm("ReplicaSet", RESIZED, &[("main", "cpu: 3")]);
    assert_eq!(moves(&plan("", &grown)), ["Underutilized: a > small"]);
}

#[test]
fn drift_buys_for_the_template_and_for_what_admission_adds_to_it() {
    let pool = "template: {metadata: {labels: {version: next}}}";
    let set = |requests| controller("ReplicaSet", "jvm-5d8f", requests);
    let with_sidecar = jvm("ReplicaSet", RESIZED, &[("proxy", "cpu: 1500m"), ("main", "cpu: 100m")]);
    assert_eq!(moves(&plan(pool, &(set("cpu: 3") + &with_sidecar))), ["Drifted: a > large"]);
    let range = object("v1", "LimitRange", "all", "", "spec: {limits: [{type: Container, defaultRequest: {cpu: 3}}]}");
    let shrunk = set("memory: 1Gi") + &jvm("ReplicaSet", RESIZED, SHRUNK);
    assert_eq!(moves(&plan(pool, &shrunk)), ["Drifted: a > small"]);
    assert_eq!(moves(&plan(pool, &(range + &shrunk))), ["Drifted: a > medium"]);
}

#[test]
fn a_pod_that_admission_has_sized_comes_back_as_it_is() {
    for metadata in ["generation: 1", "generation: 4, annotations: {vpaObservedContainers: main}"] {
        let cluster = controller("ReplicaSet", "jvm-5d8f", "cpu: 3") + &jvm("ReplicaSet", metadata, SHRUNK);
        assert_eq!(moves(&plan("", &cluster)), ["Underutilized: a > small"], "{metadata}");
    }
}

#[test]
fn a_pod_whose_template_names_its_node_keeps_that_node() {
    let written = |field| {
        format!("managedFields: [{{manager: kube-controller-manager, fieldsV1: {{'f:spec': {{'f:{field}': {{}}}}}}}}]")
    };
    let named = controller("Deployment", "jvm", "cpu: 1").replace("containers:", "nodeName: a, containers:");
    for (pool, code) in [("", "NoCheaperPlacement"), ("template: {metadata: {labels: {version: next}}}", "NoRoom")] {
        for cluster in
            [named.clone(), named.clone() + &jvm("ReplicaSet", "", SHRUNK), jvm("Job", &written("nodeName"), SHRUNK)]
        {
            let scenario =
                Scenario::new(node_pool("default", pool) + &node("a", "default", "medium", "", "") + &cluster);
            let saved = Scenario::new(scenario.run("snapshot -f cluster.yaml -o yaml").text());
            assert_eq!([blocked(&scenario.plan(), "a").0, blocked(&saved.plan(), "a").0], [code; 2], "{cluster}");
        }
        assert_eq!(moves(&plan(pool, &jvm("Job", &written("containers"), SHRUNK))).len(), 1);
    }
}

const WAITS: &str = "volumeBindingMode: WaitForFirstConsumer";
const IN_ZONE_A: &str = "{key: topology.kubernetes.io/zone, operator: In, values: [zone-a]}";
const ON_NODE_A: &str = "{key: kubernetes.io/hostname, operator: In, values: [a]}";

/// A pod on `a` with a volume, the claim that it has now, and that claim's volume, which `place` ties down.
fn with_volume(source: &str, class: &str, place: &str) -> String {
    let affinity = format!("nodeAffinity: {{required: {{nodeSelectorTerms: [{{matchExpressions: [{place}]}}]}}}}");
    let volume = format!("spec: {{csi: {{driver: disks}}, {}}}", if place.is_empty() { "" } else { &affinity });
    pod_on("a", "web-0", "cpu: 3", "", &format!("volumes: [{{name: tmp, {source}}}]"))
        + &object("v1", "PersistentVolumeClaim", "web-0-tmp", "", "spec: {storageClassName: fast, volumeName: old}")
        + &object("v1", "PersistentVolume", "old", "", &volume)
        + &object("storage.k8s.io/v1", "StorageClass", "fast", "", &format!("provisioner: disks, {class}"))
}

const EPHEMERAL: &str = "ephemeral: {volumeClaimTemplate: {spec: {storageClassName: fast}}}";

fn allowing(zone: &str) -> String {
    format!("allowedTopologies: [{{matchLabelExpressions: [{{key: topology.kubernetes.io/zone, values: [{zone}]}}]}}]")
}

#[test]
fn an_ephemeral_volume_is_made_anew_wherever_its_class_allows() {
    let spare = node("b", "default", "large", "", "annotations: {karpenter.sh/do-not-disrupt: 'true'}");
    let goes = |pod: String| moves(&plan("", &(pod + &spare.replace("zone-a", "zone-b")))) == ["Underutilized: a >"];
    assert!(goes(with_volume(EPHEMERAL, WAITS, IN_ZONE_A)));
    assert!(goes(with_volume("ephemeral: {volumeClaimTemplate: {spec: {}}}", WAITS, ON_NODE_A)));
    assert!(!goes(with_volume(EPHEMERAL, &format!("{WAITS}, {}", allowing("zone-a")), IN_ZONE_A)));
    assert!(!goes(with_volume("persistentVolumeClaim: {claimName: web-0-tmp}", WAITS, IN_ZONE_A)));

    let drifted = plan(ONLY_LARGE, &with_volume(EPHEMERAL, &format!("{WAITS}, {}", allowing("zone-c")), ON_NODE_A));
    assert_eq!(column(&drifted["disrupt"][0]["replacements"], "zone"), [&json!("zone-c")]);
}

#[test]
fn an_ephemeral_volume_that_binds_at_once_moves_only_if_its_place_is_known() {
    let zonal = plan(ONLY_LARGE, &with_volume(EPHEMERAL, "", IN_ZONE_A));
    assert_contains(blocked(&zonal, "a").1, "WaitForFirstConsumer");
    assert_eq!(moves(&plan(ONLY_LARGE, &with_volume(EPHEMERAL, "", ""))), ["Drifted: a > large"]);
    assert_eq!(
        moves(&plan(ONLY_LARGE, &with_volume(EPHEMERAL, &allowing("zone-a"), IN_ZONE_A))),
        ["Drifted: a > large"]
    );
}

#[test]
fn an_outdated_pod_of_a_stateful_set_comes_back_as_its_new_revision() {
    let cluster = |revision: &str, edit: (&str, &str)| {
        let set = controller("StatefulSet", "jvm-5d8f", "cpu: 3").replacen(edit.0, edit.1, 1);
        let labels = format!("labels: {{controller-revision-hash: {revision}, ");
        let pod = jvm("StatefulSet", "", SHRUNK).replacen("labels: {", &labels, 1);
        plan("", &(with_fields(&set, "status: {updateRevision: new}") + &pod))
    };
    let held_back = ("selector:", "updateStrategy: {rollingUpdate: {partition: 1}}, selector:");
    for (revision, edit) in [("new", ("", "")), ("old", held_back)] {
        assert_eq!(moves(&cluster(revision, edit)), ["Underutilized: a > small"], "{revision}");
    }
    assert_eq!(blocked(&cluster("old", ("", "")), "a").0, "NoCheaperPlacement");
    let nowhere = ("cpu: 3}}}]", "cpu: 1}}}], nodeSelector: {disk: none}");
    assert_eq!(moves(&cluster("old", nowhere)), [""; 0]);
}

const DRIFTED: &str = "template: {metadata: {labels: {version: next}}}";

fn needing(app: &str, key: &str) -> String {
    let term = format!("{{labelSelector: {{matchLabels: {{app: {app}}}}}, topologyKey: {key}}}");
    format!("affinity: {{podAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}")
}

#[test]
fn no_affinity_counts_on_a_pod_that_nothing_recreates() {
    let db = pod_on("a", "db-0", "cpu: 1", "", "");
    let web = pod_on("a", "web-0", "cpu: 500m", "", &needing("db", "kubernetes.io/hostname"));
    assert_eq!(moves(&plan(DRIFTED, &(db.clone() + &web))), ["Drifted: a > small"]);
    let plan = plan(
        DRIFTED,
        &(db.replace("ownerReferences", "finalizers")
            .replace("[{apiVersion: apps/v1, kind: ReplicaSet, name: db, uid: uid-db}]", "[]")
            + &web),
    );
    assert_contains(blocked(&plan, "a").1, "needs pod default/db-0, which has no controller");
}

#[test]
fn the_last_partner_of_a_pod_that_stays_is_replaced_in_its_zone() {
    let zone_for = |zone: &str, pool: &str| {
        let nodes = node("a", "default", "medium", "", "") + &node("b", "other", "small", "", "");
        let pods = pod_on("a", "cache-0", "cpu: 1", "", "")
            + &pod_on("b", "web-0", "cpu: 1800m", "", &needing("cache", "topology.kubernetes.io/zone"));
        let plan = Scenario::new(node_pool("default", pool) + &nodes.replace("zone-a", zone) + &pods).plan();
        plan["disrupt"][0]["replacements"][0]["zone"].clone()
    };
    for zone in ["zone-a", "zone-b", "zone-c"] {
        assert_eq!([zone_for(zone, ""), zone_for(zone, DRIFTED)], [json!(zone), json!(zone)]);
    }
    let only_zone_a = format!("template: {{spec: {{requirements: [{IN_ZONE_A}]}}}}");
    assert_eq!(zone_for("zone-c", &only_zone_a), "zone-a");
}
