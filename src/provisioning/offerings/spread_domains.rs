//! The domains without a node that a pod's hard spreads count: those in which one could be launched for it.
//!
//! Such a domain is empty, so it caps all the others. If the pod's other rules keep it out of that domain, the pod would
//! wait for ever although kube-scheduler, which does not count it, would bind the pod.

use std::cmp::Reverse;
use std::rc::Rc;

use super::{Offerings, Offers, load, nothing};
use crate::provisioning::purchase::unit::keys_to_assign;
use crate::scheduling::{DomainId, HOST_KEY, KeyId, Layout, PodKindId};

/// A domain, or none, for each topology key that concerns the pod.
type Place = Vec<(KeyId, Option<DomainId>)>;

/// No more places than this are compared.
const MOST_PLACES: usize = 64;

impl Offerings<'_> {
    /// `dynamic` is what the pools that launch for pods offer.
    pub(super) fn widen_spreads(&mut self, layout: &mut Layout<'_>, kind: PodKindId, dynamic: Offers) {
        let counts: Vec<_> = layout.kind(kind).rules.spreads.iter().map(|rule| rule.counts).collect();
        if counts.is_empty() {
            return;
        }
        let keys: Vec<KeyId> = counts.iter().map(|id| layout.topology().domain_counts[*id].key).collect();
        let usable = self.usable(layout, kind, dynamic);
        let launchable: Vec<_> = keys.iter().map(|key| self.launchable(layout, *key, usable)).collect();
        let count_only = |layout: &mut Layout<'_>, is_kept: &dyn Fn(usize, DomainId) -> bool| {
            for (rule, domains) in launchable.iter().enumerate() {
                let kept = domains.iter().copied().filter(|domain| keys[rule] == HOST_KEY || is_kept(rule, *domain));
                layout.widen_spread(kind, rule, kept.collect());
            }
        };
        count_only(layout, &|_, _| true);

        let lacking_nodes = |rule: usize| {
            let has_node = |domain: &DomainId| layout.topology().has_domain(counts[rule], keys[rule], *domain);
            launchable[rule].iter().copied().filter(|domain| keys[rule] != HOST_KEY && !has_node(domain)).collect()
        };
        let new: Vec<Vec<DomainId>> = (0..keys.len()).map(lacking_nodes).collect();
        if new.iter().all(Vec::is_empty) || !self.allowed_places(layout, kind, usable).is_empty() {
            return;
        }

        // Of the places that kube-scheduler would allow, the one that spreads the pods furthest.
        count_only(layout, &|rule, domain| !new[rule].contains(&domain));
        let opens = |place: &Place, rule: usize| new[rule].iter().any(|own| place.contains(&(keys[rule], Some(*own))));
        let opened = |place: &Place| (0..keys.len()).filter(|rule| opens(place, *rule)).count();
        let Some(place) = self.allowed_places(layout, kind, usable).into_iter().min_by_key(|own| Reverse(opened(own)))
        else {
            return count_only(layout, &|_, _| true);
        };
        let is_counted =
            |rule: usize, domain| !new[rule].contains(&domain) || place.contains(&(keys[rule], Some(domain)));
        count_only(layout, &is_counted);

        // A launch in a domain that is left out would make kube-scheduler count it.
        let mut offers = usable;
        for (rule, key) in keys.iter().enumerate().filter(|(_, key)| **key != HOST_KEY) {
            let mut sets: Vec<_> = self.templates.iter().map(nothing).collect();
            for (domain, there) in self.domains(layout, *key).iter() {
                if domain.is_some_and(|domain| is_counted(rule, domain)) {
                    sets.iter_mut().zip(self.sets(*there)).for_each(|(set, more)| set.union_with(more));
                }
            }
            let counted = self.number(sets);
            offers = self.both(offers, counted);
        }
        self.in_counted_domains.insert(kind, offers);
    }

    /// Makes the kind's spreads count only the new domains of the `safe` offers, if that leaves each enough to spread over.
    /// A third zone for one workload is not worth another's pods staying pending.
    pub(super) fn narrow_spreads(&mut self, layout: &mut Layout<'_>, kind: PodKindId, safe: Offers) {
        if layout.kind(kind).rules.spreads.is_empty() {
            return;
        }
        let usable = self.usable(layout, kind, safe);
        let mut narrows = false;
        for rule in layout.kind(kind).rules.spreads.clone() {
            let key = layout.topology().domain_counts[rule.counts].key;
            let left = self.launchable(layout, key, usable).len();
            if left < rule.launchable.len() && !rule.is_cap() {
                if left < rule.min_domains.max(2) as usize {
                    return;
                }
                narrows = true;
            }
        }
        if narrows {
            self.in_counted_domains.remove(&kind);
            self.widen_spreads(layout, kind, safe);
        }
    }

    fn usable(&mut self, layout: &mut Layout<'_>, kind: PodKindId, offers: Offers) -> Offers {
        let selected = self.for_kind(layout, kind);
        let selected = self.both(selected, offers);
        self.that_hold(selected, &load([layout.kind(kind)]))
    }

    /// Those of the offers that are in domains which the kind's spreads count.
    pub fn counted_by_spreads(&mut self, kind: PodKindId, offers: Offers) -> Offers {
        self.in_counted_domains.get(&kind).copied().map_or(offers, |counted| self.both(offers, counted))
    }

    fn launchable(&mut self, layout: &mut Layout<'_>, key: KeyId, usable: Offers) -> Vec<DomainId> {
        // Every launch is a host of its own, which no number of a real one can stand for.
        let domains =
            if key == HOST_KEY { Rc::from([(Some(DomainId::MAX), usable)]) } else { self.domains(layout, key) };
        domains.iter().filter(|(_, offers)| self.overlap(usable, *offers)).filter_map(|(domain, _)| *domain).collect()
    }

    /// Where one of the offers is, and the rules between pods would let the next pod of the kind go.
    fn allowed_places(&mut self, layout: &mut Layout<'_>, kind: PodKindId, offers: Offers) -> Vec<Place> {
        let mut places = vec![(Place::new(), offers)];
        for key in keys_to_assign(layout, layout.kind(kind)).into_keys() {
            let domains = self.domains(layout, key);
            let filter = layout.filter(kind);
            for (place, offers) in std::mem::take(&mut places) {
                for &(domain, there) in domains.iter() {
                    if self.overlap(offers, there) && filter.domain_failure(key, domain).is_none() {
                        places.push(([&place[..], &[(key, domain)]].concat(), self.both(offers, there)));
                    }
                }
            }
            places.truncate(MOST_PLACES);
        }
        places.into_iter().map(|(place, _)| place).collect()
    }
}
