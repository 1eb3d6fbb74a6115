//! Pods that must stay on one node, by affinity or because they share a `ReadWriteOnce` disk or a ResourceClaim.

use std::collections::BTreeSet;

use super::Relocator;
use crate::disruption::obstacle::Obstacle;
use crate::model::{Owner, Pod, Resources};
use crate::provisioning::Placed;
use crate::scheduling::{HOST_KEY, HostId, HostState, Layout, SharedClaim};

/// How many hosts with room for a whole set are tried.
const HOSTS_TRIED: usize = 32;

/// The vacated pods that ran on one node and must again, in sets of two or more.
pub(super) fn sets(layout: &Layout<'_>, pods: &[Placed]) -> Vec<Vec<Placed>> {
    let ties = |pod: &Placed| {
        let rules = &layout.kind(pod.kind).rules;
        let is_on_host = |counts: &&usize| layout.topology().domain_counts[**counts].key == HOST_KEY;
        rules.affinity.iter().filter(is_on_host).chain(&rules.shared_claims)
    };
    if pods.iter().all(|pod| ties(pod).next().is_none()) {
        return Vec::new();
    }
    let follows =
        |a: &Placed, b: &Placed| a.host == b.host && ties(a).any(|own| layout.kind(b.kind).counted_in.contains(own));
    let mut sets: Vec<Vec<Placed>> = Vec::new();
    for pod in pods {
        let tied = sets.extract_if(.., |set| set.iter().any(|other| follows(pod, other) || follows(other, pod)));
        let joined = tied.flatten().chain([*pod]).collect();
        sets.push(joined);
    }
    sets.retain(|set| set.len() > 1);
    sets
}

/// One of the placed pods that would not fit on some host which another of them could get. It changes the layout.
fn first_parted(layout: &mut Layout<'_>, pods: &[Placed]) -> Option<Placed> {
    for pod in pods {
        layout.remove(pod.kind, pod.host);
    }
    let hosts: Vec<HostId> = {
        let filters: Vec<_> = pods.iter().map(|pod| layout.filter(pod.kind)).collect();
        let is_open =
            |host: &HostId| layout.hosts()[*host].state != HostState::Closed && !layout.hosts()[*host].is_virtual();
        (0..layout.hosts().len()).filter(is_open).filter(|host| filters.iter().any(|own| own.fits(*host))).collect()
    };
    for host in hosts {
        let lifted = layout.checkpoint();
        for pod in pods {
            if !layout.filter(pod.kind).fits(host) {
                return Some(*pod);
            }
            layout.place(pod.kind, host);
        }
        layout.rewind(lifted);
    }
    None
}

impl Relocator<'_> {
    /// Puts the whole set on the first running host that takes it.
    pub(super) fn place_together(&mut self, set: &[Placed]) -> Option<Vec<Placed>> {
        let size: Resources = set.iter().map(|pod| &self.layout.kind(pod.kind).class.requests).sum();
        let is_usable =
            |host: &HostId| !self.avoided.contains(*host) && self.layout.hosts()[*host].state == HostState::Open;
        let hosts: Vec<HostId> = self.free_room.with_room(&size, 0).filter(is_usable).take(HOSTS_TRIED).collect();
        for host in hosts {
            let (start, mut waiting, mut placed) = (self.layout.checkpoint(), set.to_vec(), Vec::new());
            while let Some(at) = waiting.iter().position(|pod| self.layout.filter(pod.kind).fits(host)) {
                let pod = Placed { host, ..waiting.remove(at) };
                self.layout.place(pod.kind, host);
                placed.push(pod);
            }
            if waiting.is_empty() {
                return Some(placed);
            }
            self.layout.rewind(start);
        }
        None
    }

    /// The obstacle for a pod that could end up away from a claim that it shares, if it shares one.
    pub(super) fn shared_claim(&self, pod: &Placed) -> Option<Obstacle> {
        let claim = self.layout.kind(pod.kind).shared.first()?;
        Some(Obstacle::Shared { pod: self.pending[pod.pod_id].pod.key.clone(), claim: claim.clone() })
    }

    /// Pods that need each other have no place elsewhere until the last has left, so a budget must let them all go.
    pub(super) fn check_partners_can_leave(&self, pods: &[Placed]) -> Result<(), Obstacle> {
        self.check_partners_come_back(pods)?;
        let (layout, mut seen) = (&self.layout, BTreeSet::new());
        for pod in pods {
            for &id in layout.kind(pod.kind).rules.affinity.iter().filter(|id| seen.insert(**id)) {
                let counts = &layout.topology().domain_counts[id];
                let partners = pods.iter().filter(|own| layout.kind(own.kind).counted_in.contains(&id));
                let need_each_other = partners.clone().all(|own| layout.kind(own.kind).rules.affinity.contains(&id));
                let domain = |host: HostId| layout.domain_of(host, counts.key);
                let all_leave = partners.clone().all(|own| self.home(own).map(domain) != Some(domain(own.host)));
                let partners: Vec<&Pod> = partners.map(|own| self.pending[own.pod_id].pod).collect();
                let pod = self.pending[pod.pod_id].pod;
                if need_each_other
                    && all_leave
                    && partners.len() >= (counts.total() as usize).max(2)
                    && !self.pdbs().allows_together(pod, &partners)
                {
                    let nodes = partners.iter().map(|own| &own.node).collect::<BTreeSet<_>>().len();
                    return Err(Obstacle::Partners { pod: pod.key.clone(), nodes });
                }
            }
        }
        Ok(())
    }

    /// A pod with no controller is given room in case something makes it again, but no affinity may count on that.
    fn check_partners_come_back(&self, pods: &[Placed]) -> Result<(), Obstacle> {
        let (layout, pod_of) = (&self.layout, |own: &Placed| self.pending[own.pod_id].pod);
        let (bare, owned): (Vec<&Placed>, Vec<&Placed>) = pods.iter().partition(|own| pod_of(own).owner == Owner::None);
        for pod in owned.into_iter().filter(|_| !bare.is_empty()) {
            let kind = layout.kind(pod.kind);
            for id in kind.rules.affinity.iter().filter(|id| !kind.counted_in.contains(id)) {
                let counts = &layout.topology().domain_counts[*id];
                let Some(domain) = layout.domain_of(pod.host, counts.key) else { continue };
                let is_partner = |own: &&&Placed| {
                    layout.kind(own.kind).counted_in.contains(id)
                        && layout.domain_of(own.host, counts.key) == Some(domain)
                };
                let lost: Vec<_> = bare.iter().filter(is_partner).collect();
                if let Some(partner) = lost.first().filter(|_| lost.len() >= counts.count(domain) as usize) {
                    return Err(Obstacle::BarePartner {
                        pod: pod_of(pod).key.clone(),
                        partner: pod_of(partner).key.clone(),
                    });
                }
            }
        }
        Ok(())
    }

    /// The first successor takes a ResourceClaim to its node, so each node that could have one must hold them all.
    pub(super) fn check_sharers_cannot_part(&mut self, pods: &[Placed]) -> Result<(), Obstacle> {
        let shared = pods.iter().flat_map(|pod| &self.layout.kind(pod.kind).shared);
        let claims: BTreeSet<SharedClaim> =
            shared.filter(|own| matches!(own, SharedClaim::Devices(_))).cloned().collect();
        for claim in claims {
            let users: Vec<Placed> =
                pods.iter().filter(|pod| self.layout.kind(pod.kind).shared.contains(&claim)).copied().collect();
            let start = self.layout.checkpoint();
            let parted = first_parted(&mut self.layout, &users);
            self.layout.rewind(start);
            if let Some(pod) = parted {
                return Err(Obstacle::Shared { pod: self.pending[pod.pod_id].pod.key.clone(), claim });
            }
        }
        Ok(())
    }

    /// No successor starts until the last user of its claim has left, so a budget must let them all go at once.
    pub(super) fn check_claims_are_freed(&self, pods: &[Placed]) -> Result<(), Obstacle> {
        let shared = |pod: &Placed| &self.layout.kind(pod.kind).shared;
        for pod in pods {
            let Some(obstacle) = self.shared_claim(pod) else { continue };
            let users = pods.iter().filter(|other| shared(other).iter().any(|claim| shared(pod).contains(claim)));
            let users: Vec<&Pod> = users.map(|other| self.pending[other.pod_id].pod).collect();
            if !self.pdbs().allows_together(self.pending[pod.pod_id].pod, &users) {
                return Err(obstacle);
            }
        }
        Ok(())
    }
}
