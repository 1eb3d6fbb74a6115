//! How long a saving in a pool is likely to last.
//!
//! A pool that has just got a node may soon need another, or lose the pods that it was bought for, and either undoes a
//! repacking. So the horizon starts short, and grows with the time for which the pool has had the nodes that it has.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::disruption::candidates::Context;
use crate::model::{Claim, ClusterLoad, Span, Symbol, Time};

/// The ages, in minutes, at which the horizon grows. At the last it is the whole payback time.
const AGES: [i64; 11] = [0, 20, 40, 60, 90, 120, 180, 240, 360, 480, 720];
/// The share of the payback time that it starts at.
const SHORTEST: f64 = 1.0 / 6.0;
/// A pool is as old as its youngest nodes that make up this share of its price.
const YOUNGEST: f64 = 0.03;
/// A cluster that has this share or less of the load that it lately bought nodes for has stopped growing.
const SHRUNK: f64 = 0.75;
/// A new pool's launches within this time of its first are one batch, and no sign of growth.
const FIRST_BATCH: Span = Span::seconds(20);

pub struct Outlook {
    pub price: f64,
    /// The share of the payback time for which a saving is counted.
    pub share: f64,
    /// When the pool is looked at again, until it has settled.
    pub until: Option<Time>,
}

pub fn by_pool<'a>(context: &Context<'a>) -> BTreeMap<&'a Symbol, Outlook> {
    let (snapshot, mut nodes) = (context.snapshot, BTreeMap::<_, Vec<(&Claim, f64)>>::new());
    for claim in snapshot.claims().values().filter(|claim| !claim.is_leaving()) {
        if let Some(pool) = claim.pool() {
            nodes.entry(pool).or_default().push((claim, snapshot.price_of(claim).unwrap_or_default().as_f64()));
        }
    }
    let has_shrunk = has_shrunk(context);
    let outlook = |mut nodes: Vec<(&Claim, f64)>| {
        nodes.sort_by_key(|(claim, _)| Reverse(claim.created));
        let (price, mut sum) = (nodes.iter().map(|(_, price)| price).sum(), 0.0);
        let youngest = nodes.iter().find(|(_, own)| {
            sum += own;
            sum >= YOUNGEST * price
        });
        let first = nodes.last().map_or(context.now, |(claim, _)| claim.created);
        let is_growth = |claim: &Claim| claim.created - first > FIRST_BATCH && claim.annotations.has::<ClusterLoad>();
        let is_new = context.now - first < Span::minutes(AGES[1]) && !nodes.iter().any(|(claim, _)| is_growth(claim));
        let since = youngest.map_or(context.now, |(claim, _)| claim.created);
        let reached = AGES.partition_point(|age| since + Span::minutes(*age) <= context.now).max(1);
        let Some(next) = AGES.get(reached).filter(|_| !is_new) else {
            return Outlook { price, share: 1.0, until: None };
        };
        let grown = if has_shrunk { 1.0 } else { AGES[reached - 1] as f64 / AGES[AGES.len() - 1] as f64 };
        Outlook { price, share: SHORTEST + (1.0 - SHORTEST) * grown, until: Some(since + Span::minutes(*next)) }
    };
    nodes.into_iter().map(|(pool, nodes)| (pool, outlook(nodes))).collect()
}

fn has_shrunk(&Context { snapshot, now, .. }: &Context<'_>) -> bool {
    let recent = snapshot.claims().values().filter(|claim| now - claim.created < Span::minutes(AGES[AGES.len() - 1]));
    let peak = recent.filter_map(|claim| claim.annotations.read::<ClusterLoad>()).max();
    peak.is_some_and(|peak| ClusterLoad::of(snapshot).0 as f64 <= SHRUNK * peak.0 as f64)
}
