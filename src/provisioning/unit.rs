//! What the packer takes as one thing: a pod, or a few that must share a node.

use std::collections::BTreeMap;

use super::market::Offers;
use crate::model::{Disk, HostPort, Resources};
use crate::scheduling::{HOST_KEY, KeyId, Kind, KindId, Layout, TallyId};

/// Something of which a node may hold only so many.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Counter {
    Tally(TallyId),
    Port(HostPort),
    Disk(Disk),
}

#[derive(Clone, Debug)]
pub struct Unit {
    /// Each pod's place among the wants, with the kind that it goes under.
    pub members: Vec<(usize, KindId)>,
    pub offers: Offers,
    pub demand: Resources,
}

/// The counters that a pod adds to.
pub fn marks<'k>(layout: &'k Layout<'_>, kind: &'k Kind<'_>) -> impl Iterator<Item = Counter> + 'k {
    let ports = kind.class.host_ports.iter().cloned().map(Counter::Port);
    let tallies = kind.counted_in.iter().filter(|id| layout.topology().tallies[**id].hard && is_on_host(layout, **id));
    tallies.map(|id| Counter::Tally(*id)).chain(ports).chain(kind.class.disks.iter().cloned().map(Counter::Disk))
}

/// The most that a counter may reach on the pod's node, the pod's own mark included.
pub fn limit(layout: &Layout<'_>, kind: &Kind<'_>, counter: &Counter) -> Option<u32> {
    let own = || marks(layout, kind).filter(|mark| mark == counter).count() as u32;
    match counter {
        Counter::Tally(id) if kind.rules.anti_affinity.contains(id) => Some(own()),
        Counter::Tally(id) => {
            kind.rules.spreads.iter().filter(|rule| rule.tally == *id).map(|rule| rule.max_skew).min()
        }
        Counter::Port(port) => kind.class.host_ports.iter().any(|own| own.conflicts_with(port)).then(own),
        Counter::Disk(disk) => kind.class.disks.iter().any(|own| own.conflicts_with(disk)).then(own),
    }
}

/// Whether the kinds' own rules let them all share one node.
pub fn can_share(layout: &Layout<'_>, kinds: &[KindId]) -> bool {
    let all: Vec<Counter> = kinds.iter().flat_map(|kind| marks(layout, layout.kind(*kind))).collect();
    let count = |counter: &Counter| all.iter().filter(|mark| *mark == counter).count() as u32;
    all.iter().all(|counter| {
        kinds.iter().all(|kind| limit(layout, layout.kind(*kind), counter).is_none_or(|most| count(counter) <= most))
    })
}

pub fn is_on_host(layout: &Layout<'_>, tally: TallyId) -> bool {
    layout.topology().tallies[tally].key == HOST_KEY
}

/// The topology keys above the host in which it matters to some hard rule where the pod goes, each with the tallies
/// that count the pod there.
pub fn pinned_keys(layout: &Layout<'_>, kind: &Kind<'_>) -> BTreeMap<KeyId, Vec<TallyId>> {
    let tallies = &layout.topology().tallies;
    let mut keys: BTreeMap<KeyId, Vec<TallyId>> = kind.hard_tallies().map(|id| (tallies[id].key, Vec::new())).collect();
    for &id in kind.counted_in.iter().filter(|id| tallies[**id].hard) {
        keys.entry(tallies[id].key).or_default().push(id);
    }
    keys.remove(&HOST_KEY);
    keys
}
