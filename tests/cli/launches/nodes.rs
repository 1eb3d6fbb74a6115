//! Rules between a pod and a node: selectors, node affinity, taints and host ports.

use super::*;

const LABELLED: &str = "name,cpu,memory,arch,price,zones,example.com/generation,example.com/local-disk\n\
    old,2,8Gi,amd64,0.1,zone-a,3,\nmiddle,2,8Gi,amd64,0.2,zone-a zone-b,4,\nnew,2,8Gi,amd64,0.3,zone-c,5,yes\n\
    arm,2,8Gi,arm64,0.05,zone-a,4,\n";

#[test]
fn each_operator_picks_the_cheapest_type_that_it_allows_for_pod_and_pool_alike() {
    let (generation, disk) = ("example.com/generation", "example.com/local-disk");
    for (key, operator, values, expected) in [
        (generation, "In", "'5', '4'", "middle"),
        (generation, "NotIn", "'3', '4'", "new"),
        (disk, "NotIn", "'yes'", "old"),
        (disk, "Exists", "", "new"),
        (disk, "DoesNotExist", "", "old"),
        (generation, "Gt", "'3'", "middle"),
        (generation, "Lt", "'4'", "old"),
        (ZONE, "In", "zone-b", "middle"),
        (TYPE, "In", "arm", "arm"),
        ("kubernetes.io/arch", "Exists", "", "arm"),
    ] {
        let by_pod = any_pool() + &deployment("web", 1, "", &node_rule(key, operator, values));
        let by_pool = node_pool("default", &requiring(&rule(key, operator, values))) + &deployment("web", 1, "", "");
        for manifests in [by_pod, by_pool] {
            assert_eq!(plan_with(&manifests, LABELLED, "").types(), [expected], "{manifests}");
        }
    }
    for (operator, bound, expected) in [("Gte", "'5'", "new"), ("Lte", "'3'", "old")] {
        let pool = node_pool("default", &requiring(&rule(generation, operator, bound)));
        assert_eq!(plan_with(pool + &deployment("web", 1, "", ""), LABELLED, "").types(), [expected]);
    }
}

#[test]
fn the_cheapest_of_several_terms_wins_wherever_it_stands() {
    let term = |name: &str| format!("{{matchExpressions: [{}]}}", rule(TYPE, "In", name));
    for names in [["large", "medium", "absent"], ["absent", "medium", "large"]] {
        let spec = node_terms(&format!("{{}}, {}", names.map(term).join(", ")));
        assert_eq!(plan(any_pool() + &deployment("web", 1, "", &spec)).types(), ["medium"]);
        let with_selector = format!("{spec}, nodeSelector: {{{TYPE}: large}}");
        assert_eq!(plan(any_pool() + &deployment("web", 1, "", &with_selector)).types(), ["large"]);
    }
}

#[test]
fn a_pod_that_names_nodes_goes_only_there_and_one_that_shuns_them_may_launch() {
    let by_field = |operator| node_terms(&format!("{{matchFields: [{}]}}", rule("metadata.name", operator, "b")));
    for (spec, homes, launches, refused) in [
        (by_field("In"), vec!["b"], 0, 2),
        (node_rule(HOST, "In", "b"), vec!["b"], 0, 2),
        (by_field("NotIn"), vec!["a", "c"], 1, 0),
        (node_rule(HOST, "NotIn", "b"), vec!["a", "c"], 1, 0),
    ] {
        let plan = plan(any_pool() + &zonal_nodes([1; 3]) + &deployment("web", 3, "cpu: 1", &spec));
        assert_eq!(
            (plan.nodes_of("web"), plan.types().len(), plan.codes().len()),
            (homes, launches, refused),
            "{spec}"
        );
    }
}

#[test]
fn an_alias_selects_what_its_label_does() {
    for (alias, value, expected) in [
        ("failure-domain.beta.kubernetes.io/zone", "zone-c", "new"),
        ("topology.disk.csi.azure.com/zone", "zone-b", "middle"),
        ("beta.kubernetes.io/arch", "arm64", "arm"),
        ("beta.kubernetes.io/os", "linux", "old"),
        ("beta.kubernetes.io/instance-type", "new", "new"),
    ] {
        let by_pod = any_pool() + &deployment("web", 1, "", &format!("nodeSelector: {{{alias}: {value}}}"));
        let by_pool = node_pool("default", &requiring(&rule(alias, "In", value))) + &deployment("web", 1, "", "");
        for manifests in [by_pod, by_pool] {
            assert_eq!(plan_with(&manifests, LABELLED, "").types(), [expected], "{manifests}");
        }
    }
}

#[test]
fn each_form_of_toleration_admits_a_pod_to_nodes_and_pools_alike() {
    for (effect, toleration, admitted) in [
        ("NoSchedule", "", false),
        ("NoExecute", "", false),
        ("PreferNoSchedule", "", true),
        ("NoSchedule", "{key: team, value: red}", true),
        ("NoSchedule", "{key: team, operator: Equal, value: blue}", false),
        ("NoSchedule", "{key: team}", false),
        ("NoExecute", "{key: team, operator: Exists}", true),
        ("NoExecute", "{key: team, operator: Exists, effect: NoSchedule}", false),
        ("NoExecute", "{key: team, value: red, effect: NoExecute, tolerationSeconds: 60}", true),
        ("NoSchedule", "{key: other, operator: Exists}", false),
        ("NoSchedule", "{operator: Exists}", true),
        ("NoSchedule", "{operator: Exists, effect: NoExecute}", false),
    ] {
        let taints = format!("taints: [{{key: team, value: red, effect: {effect}}}]");
        let plan = plan(
            node_pool("default", &format!("template: {{spec: {{{taints}}}}}"))
                + &own_node("own", 1, "", &taints)
                + &deployment("web", 2, "cpu: 1", &format!("tolerations: [{toleration}]")),
        );
        let each = usize::from(admitted);
        assert_eq!((plan.nodes_of("web").len(), plan.types().len()), (each, each), "{effect} {toleration}");
    }
}

#[test]
fn a_startup_taint_needs_no_toleration() {
    let pool = node_pool("default", "template: {spec: {startupTaints: [{key: agent, effect: NoSchedule}]}}");
    assert_eq!(plan(pool + &deployment("web", 1, "", "")).types(), ["small"]);
}

#[test]
fn a_cordoned_or_failed_node_is_no_room() {
    let tolerant = "tolerations: [{key: node.kubernetes.io/unschedulable, operator: Exists}]";
    let cordoned = own_node("own", 4, "", "unschedulable: true");
    let failed =
        object("v1", "Node", "own", "", "status: {capacity: {cpu: 4}, conditions: [{type: Ready, status: 'False'}]}");
    for (node, spec, launches) in [(&cordoned, "", 1), (&cordoned, tolerant, 0), (&failed, "", 1)] {
        assert_eq!(plan(any_pool() + node + &deployment("web", 1, "", spec)).types().len(), launches, "{node}");
    }
}

#[test]
fn pods_share_a_node_unless_their_host_ports_or_disks_clash() {
    let port = |fields: &str| format!("containers: [{{name: c, ports: [{{containerPort: 80, {fields}}}]}}]");
    let disk = |source: &str| format!("volumes: [{{name: v, {source}}}]");
    let reader = disk("gcePersistentDisk: {pdName: d, readOnly: true}");
    let ebs = disk("awsElasticBlockStore: {volumeID: d, readOnly: true}");
    for (one, other, nodes) in [
        (port(""), port(""), 1),
        (port("hostPort: 80"), port("hostPort: 80"), 2),
        (port("hostPort: 80"), port("hostPort: 81"), 1),
        (port("hostPort: 80"), port("hostPort: 80, protocol: UDP"), 1),
        (port("hostPort: 80, hostIP: 10.0.0.1"), port("hostPort: 80, hostIP: 10.0.0.2"), 1),
        (port("hostPort: 80, hostIP: 10.0.0.1"), port("hostPort: 80, hostIP: 0.0.0.0"), 2),
        (port("hostPort: 80"), port("") + ", hostNetwork: true", 2),
        (reader.clone(), reader.clone(), 1),
        (reader, disk("gcePersistentDisk: {pdName: d}"), 2),
        (ebs.clone(), ebs, 2),
    ] {
        let both_new = plan(any_pool() + &bare_pod("one", "", &one) + &bare_pod("other", "", &other));
        assert_eq!(both_new.types().len(), nodes, "{one} {other}");
        let running = own_node("own", 1, "", "") + &bare_pod("one", "", &format!("nodeName: own, {one}"));
        assert_eq!(plan(any_pool() + &running + &bare_pod("other", "", &other)).types().len(), nodes - 1, "{other}");
    }
}
