//! Whether a consolidation saves enough for the disturbance that it causes.

use std::cell::Cell;
use std::collections::BTreeMap;

use super::outlook::{self, Outlook};
use crate::disruption::candidates::{Candidate, Context};
use crate::disruption::obstacle::Obstacle;
use crate::model::{Consolidation, Pod, Price, Settings, Span, Symbol, Time};

/// The least share of a pool's price saved, for each share of its pods disturbed, under Karpenter's `Balanced`.
const BALANCED_SCORE: f64 = 0.5;
/// A saving of this share of a pool's price is more than growth would soon undo.
const LARGE_SAVING: f64 = 0.2;
/// While a pool's load still changes, a replacement is cut to fit pods that will not stay as they are, and tends to bring a
/// further launch. That costs as much as this many evictions.
const LAUNCH: f64 = 10.0;

/// How much a pod's eviction weighs, 1 being ordinary. The scales are Karpenter's, so annotations mean the same.
fn eviction_weight(pod: &Pod) -> f64 {
    (1.0 + f64::from(pod.disruption_cost) / 2_f64.powi(27) + f64::from(pod.class.priority) / 2_f64.powi(25))
        .clamp(0.0, 10.0)
}

pub fn evictions(candidate: &Candidate<'_>) -> f64 {
    candidate.pods.iter().map(|pod| eviction_weight(pod)).sum()
}

pub struct Payback<'a> {
    settings: &'a Settings,
    /// Each pool's hourly price, and the weight of disturbing all of it.
    pools: BTreeMap<&'a Symbol, (f64, f64)>,
    outlooks: BTreeMap<&'a Symbol, Outlook>,
    /// The first time at which a move that has been refused may pay.
    pub next_change: Cell<Option<Time>>,
}

impl<'a> Payback<'a> {
    pub fn new(context: &Context<'a>, candidates: &[Candidate<'a>]) -> Self {
        let mut pools = BTreeMap::<_, (f64, f64)>::new();
        for candidate in
            candidates.iter().filter(|candidate| candidate.pool.disruption.consolidation == Consolidation::Balanced)
        {
            let (price, weight) = pools.entry(&candidate.pool.name).or_default();
            *price += candidate.price.unwrap_or_default().as_f64();
            *weight += 1.0 + evictions(candidate);
        }
        let outlooks = outlook::by_pool(context);
        Self { settings: context.settings, pools, outlooks, next_change: Cell::default() }
    }

    fn outlooks_of(&self, group: &[&Candidate<'_>]) -> impl Iterator<Item = &Outlook> + Clone {
        let is_first =
            |(at, own): &(usize, &&Candidate<'_>)| group[..*at].iter().all(|other| other.pool.name != own.pool.name);
        group.iter().enumerate().filter(is_first).filter_map(|(_, own)| self.outlooks.get(&own.pool.name))
    }

    /// What it is worth, each hour, that replicas are apart.
    pub fn premium(&self) -> f64 {
        self.settings.apart_premium * self.outlooks.values().map(|own| own.price).sum::<f64>()
    }

    /// What the move gains each hour once its evictions and its overlap are paid for, spread over the time that it lasts.
    pub fn gain(&self, group: &[&Candidate<'_>], replacements: Price) -> Result<f64, Obstacle> {
        let price = |candidate: &&Candidate<'_>| candidate.price.unwrap_or_default();
        let removed: Price = group.iter().map(price).sum();
        let savings = removed - replacements;
        if savings <= Price::ZERO {
            return Err(Obstacle::NoCheaperPlacement);
        }
        let hours = |span: Span| span.as_seconds_f64() / 3600.0;
        let evicted: f64 = group.iter().map(|candidate| evictions(candidate)).sum();
        let outlay = evicted * self.settings.eviction_cost + replacements.as_f64() * hours(self.settings.overlap);
        let payback = hours(self.settings.payback).max(1e-6);
        let needed = outlay / payback;
        if savings.as_f64() <= needed {
            return Err(Obstacle::SmallSaving { savings, needed: Price::hourly(needed) });
        }
        for (pool, (pool_price, pool_weight)) in &self.pools {
            let own = || group.iter().filter(|candidate| candidate.pool.name == **pool);
            let saved = savings.as_f64() * own().map(price).sum::<Price>().as_f64() / removed.as_f64();
            let disturbed: f64 = own().map(|candidate| 1.0 + evictions(candidate)).sum();
            if saved / pool_price < BALANCED_SCORE * disturbed / pool_weight - 1e-12 {
                return Err(Obstacle::Unbalanced { savings });
            }
        }
        let outlooks = self.outlooks_of(group);
        let is_large = savings.as_f64() >= LARGE_SAVING * outlooks.clone().map(|own| own.price).sum::<f64>();
        let until = outlooks.clone().filter_map(|own| own.until).min();
        let share = outlooks.map(|own| own.share).reduce(f64::min).filter(|_| !is_large).unwrap_or(1.0);
        let launch =
            if until.is_some() && replacements > Price::ZERO { LAUNCH * self.settings.eviction_cost } else { 0.0 };
        let needed = (outlay + launch) / (payback * share);
        if let Some(until) = until.filter(|_| savings.as_f64() <= needed) {
            self.next_change.set(self.next_change.get().into_iter().chain([until]).min());
            return Err(Obstacle::Growing { savings, until });
        }
        Ok(savings.as_f64() - needed)
    }
}
