//! Zones in which a node for other pods would leave a spread's pods without a place.
//!
//! kube-scheduler counts every zone that has a node. One that the spread's pods can never use, because their GPU is not
//! sold there or their storage class excludes it, stays empty and caps all the others.

use std::collections::{BTreeMap, BTreeSet};

use super::{Offerings, Offers, nothing};
use crate::model::{Pod, PodClass, Spread, Symbol, keys};
use crate::provisioning::pending::PendingPod;
use crate::scheduling::{CountsId, HOST_KEY, Layout, PodKindId};

impl Offerings<'_> {
    /// Sets `harmless`, once the spreads of the kinds in hand have been widened. Returns the offers that would leave none of
    /// the replicas that there are now without a place, if some might.
    pub(super) fn avoid_unusable_domains(
        &mut self,
        layout: &mut Layout<'_>,
        kinds: &BTreeSet<PodKindId>,
        pending: &[PendingPod<'_>],
    ) -> Option<Offers> {
        let (mut harmful, mut stranding) = self.harmful_to_running_pods(layout);
        let mut unbound = BTreeMap::<CountsId, u32>::new();
        for own in pending.iter().filter(|own| own.pod.node.is_none()) {
            for rule in &layout.kind(own.plain()).rules.spreads {
                *unbound.entry(rule.counts).or_default() += 1;
            }
        }
        for &kind in kinds {
            let (class, rules) = (layout.kind(kind).class.clone(), layout.kind(kind).rules.spreads.clone());
            for (rule, spread) in rules.iter().zip(class.spreads.iter().filter(|spread| spread.hard)) {
                let key = layout.topology().domain_counts[rule.counts].key;
                if key == HOST_KEY || rule.launchable.is_empty() || rule.is_cap() {
                    continue;
                }
                let replicas =
                    layout.topology().domain_counts[rule.counts].total() + unbound.get(&rule.counts).unwrap_or(&0);
                let would_strand = replicas as usize > rule.max_skew as usize * layout.count_spread_domains(rule);
                for &(domain, there) in self.domains(layout, key).iter() {
                    let is_new = |own| !layout.topology().has_domain(rule.counts, key, own);
                    if domain.is_some_and(|own| !rule.launchable.contains(&own) && is_new(own)) {
                        let counted = self.counted_by(&class, spread, there);
                        harmful.push(counted);
                        stranding.extend(would_strand.then_some(counted));
                    }
                }
            }
        }
        self.harmless = self.all_but(harmful);
        self.all_but(stranding)
    }

    fn all_but(&mut self, offers: Vec<Offers>) -> Option<Offers> {
        let any = offers.into_iter().reduce(|one, other| self.either(one, other))?;
        let rest = self.templates.iter().zip(self.sets(any)).map(|(own, set)| &own.catalog.everything() ^ set);
        Some(self.number(rest.collect()))
    }

    /// Those of the offers that would strand no spread, if some might.
    pub fn harmless(&mut self, offers: Offers) -> Option<Offers> {
        Some(self.both(offers, self.harmless?))
    }

    /// Pods that run need their zones again when they scale up or move. Disks tie replicas to the zones that they have.
    /// The second list has the offers beside which not even today's replicas could move.
    fn harmful_to_running_pods(&mut self, layout: &Layout<'_>) -> (Vec<Offers>, Vec<Offers>) {
        let (snapshot, key) = (layout.snapshot, Symbol::from(keys::ZONE));
        let offered = self.templates.iter().flat_map(|template| template.domains(&key));
        let mut new: BTreeSet<Symbol> = offered.filter_map(|(zone, set)| zone.filter(|_| !set.is_clear())).collect();
        let mut with_nodes = BTreeSet::new();
        for zone in snapshot.nodes().values().filter_map(|node| node.labels.get(keys::ZONE)) {
            if with_nodes.insert(zone) && new.remove(zone) && new.is_empty() {
                break;
            }
        }
        if new.is_empty() || with_nodes.is_empty() {
            return Default::default();
        }
        let has_disks = |pod: &Pod| !pod.volume_claims.is_empty() && with_nodes.len() > 1;
        let (mut harmful, mut stranding, mut seen) = (Vec::new(), Vec::new(), rustc_hash::FxHashSet::default());
        for pod in snapshot.pods().values().filter(|pod| pod.node.is_some() && pod.is_movable()) {
            let Some(spread) = pod.class.spreads.iter().find(|own| own.hard && own.topology_key == key) else {
                continue;
            };
            if !seen.insert(&pod.class) {
                continue;
            }
            let selected = self.selected_by(&pod.class);
            let usable = self.that_hold(selected, &pod.class.requests);
            let replicas: u32 =
                snapshot.node_usage().replicas(&pod.key.namespace, &pod.owner).map(|(_, count)| count).sum();
            for zone in &new {
                let there = self.offers(|template| {
                    let own = template.domains(&key).into_iter().find(|(own, _)| own.as_ref() == Some(zone));
                    own.map_or_else(|| nothing(template), |(_, set)| set)
                });
                let is_unusable = !self.overlap(usable, there);
                if has_disks(pod) || is_unusable {
                    let counted = self.counted_by(&pod.class, spread, there);
                    harmful.push(counted);
                    if is_unusable && replicas as usize > spread.max_skew as usize * with_nodes.len() {
                        stranding.push(counted);
                    }
                }
            }
        }
        (harmful, stranding)
    }

    /// Those of the offers whose nodes the spread would count.
    fn counted_by(&mut self, class: &PodClass, spread: &Spread, offers: Offers) -> Offers {
        let counted = self.offers(|template| {
            if spread.honors_taints && class.barring_taint(&template.pool.template.spec.taints).is_some() {
                nothing(template)
            } else if spread.honors_node_affinity {
                template.selected_by(class, false)
            } else {
                template.catalog.everything()
            }
        });
        self.both(offers, counted)
    }
}
