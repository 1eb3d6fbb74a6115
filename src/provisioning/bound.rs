//! The least that any set of nodes for some pods could cost.

use super::demand::{Need, prepare};
use super::market::Market;
use super::packing::{self, Effort};
use super::quota::Quotas;
use super::shelf;
use super::unit::Unit;
use crate::model::{Pod, Price, Settings, Snapshot, Time};

/// A true lower bound on the hourly price of new nodes for all those of the pods that fit some offering. It holds
/// for any pool's offerings, whatever the weights, the limits, the stock and the rules between pods.
pub fn fleet_bound<'a>(
    snapshot: &'a Snapshot,
    settings: &Settings,
    now: Time,
    pods: impl IntoIterator<Item = &'a Pod>,
    effort: Effort,
) -> Price {
    let (mut layout, wants) = prepare(snapshot, settings, pods.into_iter().map(|pod| (pod, Need::Trial)).collect());
    let mut market = Market::new(&mut layout, &wants, settings, now);
    let unit = |kind| Unit {
        members: Vec::new(),
        offers: market.for_kind(&layout, kind),
        demand: market.demand(layout.kind(kind)),
    };
    let units: Vec<Unit> = wants.iter().map(|want| want.plain()).map(unit).collect();
    let bound = packing::lower_bound(&shelf::stock(&market, None, &units, &Quotas::default()).problem, effort);
    // Rounded down, so that rounding cannot lift it above a plan that meets it exactly.
    Price::hourly((bound * 1e6 + 1e-4).floor() / 1e6)
}
