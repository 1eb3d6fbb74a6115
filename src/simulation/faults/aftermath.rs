//! What must be true of a cluster that has settled.

use super::mishaps::People;
use super::observer::{Promise, Verdict, require};
use crate::model::{Claim, Hold, Intent, Owner, Replaces, keys};
use crate::simulation::world::World;

pub fn every_machine_is_claimed(world: &World) -> Verdict {
    let objects = world.objects();
    for machine in world.machines() {
        let is_claimed = objects.claims().values().any(|claim| claim.status.provider_id == machine.id.provider_id);
        require(is_claimed, Promise::NoLeak, || format!("the machine of {} has no claim", machine.id.claim))?;
    }
    Ok(())
}

pub fn inspect(world: &World, people: &People) -> Verdict {
    let objects = world.objects();
    every_machine_is_claimed(world)?;
    for (name, claim) in objects.claims() {
        require(claim.deleted.is_none(), Promise::NoStrayMark, || format!("claim {name} is held by its finalizer"))?;
        require(objects.nodes().contains_key(name), Promise::NoLeak, || format!("claim {name} has no node"))?;
        let is_marked = claim.annotations.has::<Intent>()
            || claim.annotations.has::<Replaces>()
            || claim.status.conditions.is_true(Claim::DISRUPTION_REASON);
        require(!is_marked, Promise::NoStrayMark, || format!("claim {name} still bears a move's marks"))?;
    }
    for (name, node) in objects.nodes() {
        let is_backed = world.machine_of(name).is_some() && objects.claims().contains_key(name);
        require(is_backed, Promise::NoLeak, || format!("node {name} has lost its machine or its claim"))?;
        let is_clean = node.taints.is_empty() && node.deleted.is_none() && !node.annotations.has::<Hold>();
        require(is_clean, Promise::NoStrayMark, || format!("node {name} has {:?}, a hold or a deletion", node.taints))?;
        let cordon_is_right = node.cordoned == people.cordoned.contains(name);
        require(cordon_is_right, Promise::NoStrayMark, || format!("node {name} has cordoned: {}", node.cordoned))?;
    }
    for (key, pod) in objects.pods() {
        require(pod.ready && pod.deleted.is_none(), Promise::PodsRun, || format!("pod {key} is not running"))?;
        require(pod.labels.get(keys::SURGED_FROM).is_none(), Promise::NoStrayMark, || format!("pod {key} is surged"))?;
    }
    for (name, node) in objects.nodes() {
        let is_used = objects.pods_on(name).iter().any(|pod| !matches!(pod.owner, Owner::DaemonSet(_)));
        require(is_used, Promise::NoLeak, || format!("node {name} is empty"))?;
        let template = &objects.pools[node.pool().unwrap()].template;
        let is_current = node.labels.get("revision") == template.labels.get("revision");
        require(is_current, Promise::Settle, || format!("node {name} was never rolled"))?;
    }
    Ok(())
}
