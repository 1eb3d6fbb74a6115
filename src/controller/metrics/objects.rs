//! Karpenter's gauges for each node and each pod.

use std::fmt;

use super::exposition::{Page, Tags, amount, label, seconds, tags};
use crate::model::{Labels, Node, Phase, Pod, Resources, Snapshot, Time, keys};

fn placement(labels: &Labels) -> Tags {
    let named = [
        ("nodepool", keys::NODE_POOL),
        ("zone", keys::ZONE),
        ("arch", keys::ARCH),
        ("capacity_type", keys::CAPACITY_TYPE),
        ("instance_type", keys::INSTANCE_TYPE),
    ];
    tags(named.map(|(name, key)| (name, label(labels, key))))
}

pub fn write_nodes(page: &mut Page, snapshot: &Snapshot, now: Time) -> fmt::Result {
    let row = |node: &Node| {
        let managed = snapshot.claim_of(node).is_some().to_string();
        let (os, region) = (label(&node.labels, keys::OS), label(&node.labels, keys::REGION));
        let own = tags([("node_name", &node.name), ("managed", &managed), ("os", os), ("region", region)]);
        [own, placement(&node.labels)].concat()
    };
    let asked = |node: &Node, counts: fn(&Pod) -> bool| -> Resources {
        let pods = snapshot.pods_on(&node.name).iter().filter(|pod| !pod.is_finished() && counts(pod));
        pods.map(|pod| &pod.class.requests).sum()
    };
    let mut family = |name, help, of: &dyn Fn(&Node) -> Resources| {
        let rows = snapshot.nodes().values().flat_map(|node| {
            let row = row(node);
            of(node).iter().map(|(name, value)| amount(row.clone(), name, value)).collect::<Vec<_>>()
        });
        page.gauges(name, help, rows)
    };
    family("karpenter_nodes_allocatable", "What a node offers to pods.", &|node| node.allocatable.clone())?;
    family("karpenter_nodes_total_pod_requests", "What its pods ask.", &|node| asked(node, |_| true))?;
    family("karpenter_nodes_total_daemon_requests", "What its DaemonSets ask.", &|node| {
        asked(node, Pod::belongs_to_node)
    })?;
    family("karpenter_nodes_system_overhead", "What it keeps back.", &|node| node.capacity.minus(&node.allocatable))?;
    let ages = snapshot.nodes().values().map(|node| (row(node), seconds(node.created, now)));
    page.gauges("karpenter_nodes_current_lifetime_seconds", "A node's age.", ages)
}

pub fn write_pods(page: &mut Page, snapshot: &Snapshot, now: Time) -> fmt::Result {
    let named = |pod: &Pod| tags([("name", &pod.key.name), ("namespace", &pod.key.namespace)]);
    let unplaced = Labels::default();
    let states = snapshot.pods().values().map(|pod| {
        let node = pod.node.as_ref().and_then(|name| snapshot.nodes().get(name));
        let phase = match pod.phase {
            Phase::Running => "Running",
            Phase::Finished => "Finished",
            Phase::Queued | Phase::Unschedulable | Phase::Preempting | Phase::Starting => "Pending",
        };
        let own = tags([
            ("owner", &pod.workload),
            ("node", pod.node.as_deref().unwrap_or_default()),
            ("scheduled", &pod.node.is_some().to_string()),
            ("phase", phase),
            ("ready", &pod.ready.to_string()),
            ("managed", &node.is_some_and(|node| snapshot.claim_of(node).is_some()).to_string()),
        ]);
        ([named(pod), own, placement(node.map_or(&unplaced, |node| &node.labels))].concat(), 1.0)
    });
    page.gauges("karpenter_pods_state", "1 for each pod, with its state as labels.", states)?;
    let waits =
        snapshot.unbound_pods().filter(|pod| pod.is_active()).map(|pod| (named(pod), seconds(pod.created, now)));
    page.gauges("karpenter_pods_unbound_time_seconds", "How long a pod has been without a node.", waits)
}
