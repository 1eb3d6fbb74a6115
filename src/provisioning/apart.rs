//! Plans again with replicas parted, where the cheapest plan puts together all of some that wish to be apart.

use std::collections::{BTreeMap, BTreeSet};

use super::pending::{Parting, PendingPod};
use super::purchase::PlannedNode;
use super::report::{Provisioning, Wish};
use crate::model::{ObjectKey, Price, Settings, Snapshot};
use crate::scheduling::{CountsId, HostId, Layout};

/// Up to this many pods, further plans are tried: an even split, and this many wishes one at a time.
const SMALL_BATCH: usize = 300;
const MOST_TRIED_ALONE: usize = 6;
/// The share of the premium that may go to an even split, as against one replica apart from the others.
const EVEN_SHARE: f64 = 0.2;

pub type Partings = BTreeMap<ObjectKey, Parting>;

/// The wishes of the pods that the nodes are launched for, where there are several replicas.
pub fn wishes(layout: &Layout<'_>, pending: &[PendingPod<'_>], nodes: &[PlannedNode]) -> Vec<Wish> {
    let mut members = BTreeMap::<CountsId, (Vec<ObjectKey>, BTreeSet<HostId>)>::new();
    for node in nodes {
        for own in node.members.iter().map(|(pod_id, _)| &pending[*pod_id]) {
            for counts in layout.wishes(own.plain()) {
                let (pods, hosts) = members.entry(counts).or_default();
                pods.push(own.pod.key.clone());
                hosts.insert(node.host);
            }
        }
    }
    let wish = |(counts, (mut pods, hosts)): (CountsId, (Vec<ObjectKey>, BTreeSet<HostId>))| {
        let counts = &layout.topology().domain_counts[counts];
        pods.sort();
        pods.dedup();
        Wish {
            topology_key: layout.topology().key_name(counts.key).clone(),
            replicas: counts.total(),
            is_dropped: counts.are_together(),
            share_a_node: hosts.len() == 1 && pods.len() >= counts.total() as usize,
            pods,
        }
    };
    members.into_iter().map(wish).filter(|wish| wish.replicas > 1).collect()
}

/// The plan that drops the fewest wishes within the premium.
pub fn part_replicas(
    cheapest: Provisioning,
    snapshot: &Snapshot,
    settings: &Settings,
    plan: impl Fn(&Partings) -> Provisioning,
) -> Provisioning {
    if harm(&cheapest) == 0 {
        return cheapest;
    }
    let running: Price = snapshot.priced_claims().map(|(_, price)| price).sum();
    let premium = settings.apart_premium * (price(&cheapest) + running.as_f64());
    let (most, refused) = (price(&cheapest) + premium + 1e-9, cheapest.unschedulable.len());
    let within = |partings: &Partings, most: f64| {
        Some(plan(partings)).filter(|own| price(own) <= most && own.unschedulable.len() <= refused)
    };
    let is_small = cheapest.launches.iter().map(|launch| launch.pods.len()).sum::<usize>() <= SMALL_BATCH;
    let (wishes, mut best, mut kept) = (cheapest.wishes.clone(), cheapest, Partings::new());

    let all_but_one = |replicas: u32| replicas - 1;
    for hosts_only in [false, true] {
        let all = with(&kept, &wishes, all_but_one, hosts_only);
        let Some(parted) = within(&all, most).filter(|own| harm(own) < harm(&best)) else { continue };
        let even = with(&kept, &wishes, |replicas| replicas.div_ceil(2), hosts_only);
        let most = most.min(price(&parted) + EVEN_SHARE * premium);
        let evenly = (is_small && even != all).then(|| within(&even, most)).flatten();
        (best, kept) = (evenly.filter(|own| harm(own) <= harm(&parted)).unwrap_or(parted), all);
        if !hosts_only {
            return best;
        }
    }
    // One wish that is dear must not cost the others theirs.
    for wish in wishes.iter().filter(|wish| wish.is_dropped && is_small).take(MOST_TRIED_ALONE) {
        for hosts_only in [false, true].into_iter().filter(|_| wishes.len() > 1) {
            let more = with(&kept, std::slice::from_ref(wish), all_but_one, hosts_only);
            let tried = (more != kept).then(|| within(&more, most)).flatten();
            if let Some(parted) = tried.filter(|own| harm(own) < harm(&best)) {
                (best, kept) = (parted, more);
                break;
            }
        }
    }
    best
}

fn with(kept: &Partings, wishes: &[Wish], most_together: impl Fn(u32) -> u32, hosts_only: bool) -> Partings {
    let mut all = kept.clone();
    for wish in wishes {
        let parting = Parting { most_together: most_together(wish.replicas), hosts_only };
        all.extend(wish.pods.iter().map(|pod| (pod.clone(), parting)));
    }
    all
}

fn price(plan: &Provisioning) -> f64 {
    plan.price().as_f64()
}

/// Sharing a node is worse than sharing a zone.
fn harm(plan: &Provisioning) -> usize {
    plan.wishes.iter().filter(|wish| wish.is_dropped).map(|wish| 1 + usize::from(wish.share_a_node)).sum()
}
