//! Checks a PodDisruptionBudget's status against the pods, before an eviction relies on it.
//!
//! The Eviction API goes by the status alone. That lags the pods, and counts one whose machine has gone as Ready until
//! Kubernetes collects it, which takes up to a minute.

use std::sync::Arc;

use crate::model::{Claim, ObjectKey, Pdb, Pod, Snapshot};

/// A budget whose status would let the pod be evicted on the strength of pods that do not serve.
pub fn overstated_budget<'a>(snapshot: &'a Snapshot, pod: &Pod) -> Option<&'a ObjectKey> {
    let namespace = &pod.key.namespace;
    let start = ObjectKey::new(namespace.clone(), "");
    let is_overstated = |pdb: &Pdb| {
        let Some((required, allowed)) = pdb.required.zip(pdb.allowed.filter(|allowed| *allowed > 0)) else {
            return false;
        };
        let counted = required.saturating_add(allowed) as usize;
        let counts = |other: &&Arc<Pod>| {
            other.key.namespace == *namespace && pdb.selector.matches(&other.labels) && serves(snapshot, other)
        };
        // Its own controller's pods are nearly always enough, and spare a sweep of the namespace.
        let near = snapshot.tenancy().replicas(namespace, &pod.owner).flat_map(|(node, _)| snapshot.pods_on(node));
        let all = snapshot.pods().range(&start..).map(|(_, other)| other);
        near.filter(counts).count() < counted
            && all.take_while(|other| other.key.namespace == *namespace).filter(counts).count() < counted
    };
    let mut pdbs = snapshot.pdbs.range(&start..).take_while(|(key, _)| pod.ready && key.namespace == *namespace);
    pdbs.find(|(_, pdb)| pdb.selector.matches(&pod.labels) && is_overstated(pdb)).map(|(key, _)| key)
}

fn serves(snapshot: &Snapshot, pod: &Pod) -> bool {
    let Some(node) = pod.node.as_ref().and_then(|name| snapshot.nodes().get(name)) else { return false };
    let is_stopping = |claim: &Arc<Claim>| claim.status.conditions.is_true(Claim::INSTANCE_TERMINATING);
    pod.ready && pod.is_active() && !snapshot.claim_of(node).is_some_and(is_stopping)
}
