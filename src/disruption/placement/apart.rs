//! Keeps a move from putting together replicas that wish to be apart, and are.
//!
//! A move buys as if the wish were a hard rule. Its replay leaves the wish to kube-scheduler's scoring, and then looks.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::Relocator;
use crate::disruption::obstacle::Obstacle;
use crate::model::{Pod, PreferencePolicy, Settings, Snapshot};
use crate::provisioning::{Parting, Placed, wishes};

/// For each running pod with such a wish: not all of its replicas in one domain.
pub(super) fn partings<'a>(snapshot: &'a Snapshot, settings: &Settings) -> impl FnMut(&'a Pod) -> Option<Parting> {
    let (is_on, mut known) = (settings.preferences == PreferencePolicy::Apart, FxHashMap::default());
    move |pod| {
        let (selector, _) = wishes(pod).next().filter(|_| is_on && pod.node.is_some())?;
        let namespace = &pod.key.namespace;
        let replicas: u32 = *known.entry((namespace, &pod.owner, selector)).or_insert_with(|| {
            match snapshot.node_usage().replicas(namespace, &pod.owner).map(|(_, count)| count).sum() {
                counted @ 2.. => counted,
                // Its replicas may have other controllers, as an operator's have.
                _ => {
                    let running = snapshot.pods().values().filter(|own| own.node.is_some() && own.is_active());
                    running.filter(|own| own.key.namespace == *namespace && selector.matches(&own.labels)).count()
                        as u32
                }
            }
        });
        (replicas > 1).then(|| Parting { most_together: replicas - 1, hosts_only: false })
    }
}

impl Relocator<'_> {
    fn keeps_apart(&self) -> bool {
        self.buyer.settings.preferences == PreferencePolicy::Apart
    }

    /// Whether some of the group's pods wish to be apart from replicas that they have.
    pub fn has_wishes(&self, group: &[usize]) -> bool {
        let mut pod_ids = group.iter().flat_map(|candidate| &self.origins[*candidate].1);
        self.keeps_apart() && pod_ids.any(|pod_id| self.pending[*pod_id].kinds.len() > 1)
    }

    /// How many of the wishes of the group's pods have their replicas in one domain, as the layout stands.
    pub fn joined_wishes(&self, group: &[usize]) -> usize {
        let pod_ids = group.iter().flat_map(|candidate| &self.origins[*candidate].1);
        let wishes = pod_ids.filter_map(|pod_id| self.layout.wishes(self.pending[*pod_id].plain()).next());
        wishes.filter(|id| self.layout.topology().domain_counts[*id].are_together()).collect::<BTreeSet<_>>().len()
    }

    pub(super) fn as_scheduled(&self, pod: &Placed) -> Placed {
        if self.keeps_apart() { Placed { kind: self.pending[pod.pod_id].plain(), ..*pod } } else { *pod }
    }

    pub(super) fn check_still_apart(&self, pods: &[Placed]) -> Result<(), Obstacle> {
        let broken = |pod: &Placed| {
            let key = self.layout.broken_wish(pod.kind).filter(|_| self.keeps_apart())?.clone();
            Some(Obstacle::SchedulerWouldJoin { pod: self.pending[pod.pod_id].pod.key.clone(), key })
        };
        pods.iter().find_map(broken).map_or(Ok(()), Err)
    }
}
