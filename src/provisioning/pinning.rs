//! Settles what pods require of each other before they are packed: the zone, or other domain, of each pod that a rule
//! counts, and which pods share a node. What is left is a packing problem.

use rustc_hash::{FxHashMap, FxHashSet};

use super::market::{Market, Offers, Pick};
use super::quota::Quotas;
use super::unit::{Unit, can_share, is_on_host, pinned_keys};
use crate::model::{ObjectKey, Resources};
use crate::scheduling::{DomainId, KeyId, KindId, Layout, Misfit, TallyId};

/// How many units a pod with affinity to a host tries to join.
const JOIN_TRIES: usize = 32;

type Pins = Vec<(KeyId, Option<DomainId>)>;

/// Why a pod could not be made ready for packing.
#[derive(Clone, Debug)]
pub enum Snag {
    /// No node that it may use holds it.
    NoNode,
    Topology(Misfit),
}

/// How to choose among domains that are equally good.
#[derive(Clone, Copy, Debug, Default)]
pub struct Lean {
    /// Keep pods in as few as their rules allow, rather than as many.
    pub gather: bool,
    /// How many to pass over before the first that is tried.
    pub turn: usize,
}

pub struct Pinner<'q> {
    pub units: Vec<Unit>,
    pins: Vec<Pins>,
    quotas: &'q Quotas,
    lean: Lean,
    cheapest: FxHashMap<(Offers, Resources), Option<Pick>>,
    /// The units that hold a pod counted by each of the tallies on hosts.
    holders: FxHashMap<TallyId, Vec<usize>>,
    /// The `ReadWriteOncePod` claims of the units' pods.
    taken: FxHashSet<ObjectKey>,
}

impl<'q> Pinner<'q> {
    pub fn new(quotas: &'q Quotas, lean: Lean) -> Self {
        Self {
            units: Vec::new(),
            pins: Vec::new(),
            quotas,
            lean,
            cheapest: FxHashMap::default(),
            holders: FxHashMap::default(),
            taken: FxHashSet::default(),
        }
    }

    fn cheapest(&mut self, market: &Market<'_>, offers: Offers, demand: &Resources) -> Option<Pick> {
        *self.cheapest.entry((offers, demand.clone())).or_insert_with(|| market.cheapest(offers, demand, self.quotas))
    }

    /// Makes a unit of the pod, or adds it to one, and counts it in the layout. It may use only what is `on_sale`.
    pub fn add(
        &mut self,
        layout: &mut Layout<'_>,
        market: &mut Market<'_>,
        want: usize,
        kind: KindId,
        on_sale: Offers,
    ) -> Result<(), Snag> {
        let exclusive = layout.kind(kind).volumes.exclusive.clone();
        let is_taken =
            || layout.probe(kind).volume_fault().is_some() || exclusive.iter().any(|own| self.taken.contains(own));
        if !exclusive.is_empty() && is_taken() {
            return Err(Snag::NoNode);
        }
        let offers = market.for_kind(layout, kind);
        let mut unit = Unit {
            members: vec![(want, kind)],
            offers: market.both(offers, on_sale),
            demand: market.demand(layout.kind(kind)),
        };
        self.cheapest(market, unit.offers, &unit.demand).ok_or(Snag::NoNode)?;
        let mut pins = Pins::new();
        let mut index = self.units.len();
        let on_host: Vec<TallyId> =
            layout.kind(kind).rules.affinity.iter().copied().filter(|id| is_on_host(layout, *id)).collect();
        if let Some(&tally) = on_host.first() {
            let alone =
                Snag::Topology(Misfit::Affinity(layout.topology().key_name(crate::scheduling::HOST_KEY).clone()));
            let with_daemon = market.with_daemon(layout, tally);
            let with_daemon = market.both(unit.offers, with_daemon);
            if self.cheapest(market, with_daemon, &unit.demand).is_some() {
                unit.offers = with_daemon;
            } else if self.holders.contains_key(&tally) || !layout.probe(kind).founds_group() {
                (index, unit) = self.join(layout, market, tally, &unit).ok_or(alone)?;
                pins.clone_from(&self.pins[index]);
            }
        }
        for (key, tallies) in pinned_keys(layout, layout.kind(kind)) {
            let (domain, offers) = self.choose(layout, market, kind, (key, &tallies), &unit)?;
            unit.offers = offers;
            pins.retain(|(own, _)| *own != key);
            pins.push((key, domain));
        }
        layout.pin(kind, &pins);
        self.taken.extend(exclusive);
        for &tally in layout
            .kind(kind)
            .counted_in
            .iter()
            .filter(|id| layout.topology().tallies[**id].hard && is_on_host(layout, **id))
        {
            let holders = self.holders.entry(tally).or_default();
            holders.extend((index == self.units.len() || !holders.contains(&index)).then_some(index));
        }
        if index == self.units.len() {
            self.units.push(unit);
            self.pins.push(pins);
        } else {
            (self.units[index], self.pins[index]) = (unit, pins);
        }
        Ok(())
    }

    /// The smallest unit that has a pod of the tally and can take one more, as it would then be.
    fn join(
        &mut self,
        layout: &Layout<'_>,
        market: &mut Market<'_>,
        tally: TallyId,
        newcomer: &Unit,
    ) -> Option<(usize, Unit)> {
        let mut holders = self.holders.get(&tally)?.clone();
        holders.sort_by_key(|index| self.units[*index].members.len());
        holders.into_iter().take(JOIN_TRIES).find_map(|index| {
            let mut unit = self.units[index].clone();
            unit.members.extend_from_slice(&newcomer.members);
            unit.offers = market.both(unit.offers, newcomer.offers);
            unit.demand += &newcomer.demand;
            let kinds: Vec<KindId> = unit.members.iter().map(|(_, kind)| *kind).collect();
            let probe = layout.probe(newcomer.members[0].1);
            let allowed = self.pins[index].iter().all(|(key, domain)| probe.domain_misfit(*key, *domain).is_none())
                && can_share(layout, &kinds);
            (allowed && self.cheapest(market, unit.offers, &unit.demand).is_some()).then_some((index, unit))
        })
    }

    /// Of the domains that the rules allow: the heaviest pool's, then the cheapest, then the emptiest.
    fn choose(
        &mut self,
        layout: &mut Layout<'_>,
        market: &mut Market<'_>,
        kind: KindId,
        (key, tallies): (KeyId, &[TallyId]),
        unit: &Unit,
    ) -> Result<(Option<DomainId>, Offers), Snag> {
        let domains = market.domains(layout, key);
        let probe = layout.probe(kind);
        let (mut best, mut snag) = (None, Snag::NoNode);
        for &(domain, offers) in domains.iter().cycle().skip(self.lean.turn).take(domains.len()) {
            let mut offers = market.both(unit.offers, offers);
            let Some(mut pick) = self.cheapest(market, offers, &unit.demand) else { continue };
            if let Some(misfit) = probe.domain_misfit(key, domain) {
                // The node may bring the company that the pod lacks.
                let is_lonely = matches!(misfit, Misfit::Affinity(_)) && domain.is_some();
                let accompanied = layout.kind(kind).rules.affinity.first().filter(|_| is_lonely).and_then(|tally| {
                    let with_daemon = market.with_daemon(layout, *tally);
                    let offers = market.both(offers, with_daemon);
                    Some((offers, self.cheapest(market, offers, &unit.demand)?))
                });
                snag = Snag::Topology(misfit);
                let Some(accompanied) = accompanied else { continue };
                (offers, pick) = accompanied;
            }
            let counts =
                tallies.iter().map(|id| domain.map_or(0, |domain| layout.topology().tallies[*id].count(domain)));
            let rank = (market.rank(pick), if self.lean.gather { 0 } else { counts.sum::<u32>() });
            if best.as_ref().is_none_or(|(lowest, _)| rank < *lowest) {
                best = Some((rank, (domain, offers)));
            }
        }
        best.map(|(_, choice)| choice).ok_or(snag)
    }
}
