//! The least that any set of nodes for some pods could cost.

use std::collections::BTreeMap;

use super::offerings::Offerings;
use super::offerings::quota::Quotas;
use super::packing::{self, Effort};
use super::pending::{Need, PendingPod, prepare};
use super::purchase::packing_input::{self, PackingInput};
use super::purchase::unit::Unit;
use super::purchase::{Buyer, Order};
use crate::model::{Launch, Learned, ObjectKey, Pod, Price, Resources, Settings, Snapshot, Time};
use crate::scheduling::{Layout, NodeScope, PodKindId};

/// A true lower bound on the hourly price of new nodes for all those of the pods that fit some offering. It holds
/// for any pool's offerings, whatever the weights, the limits, the stock and the rules between pods.
pub fn fleet_bound<'a>(
    snapshot: &'a Snapshot,
    learned: &'a Learned,
    settings: &Settings,
    now: Time,
    pods: impl IntoIterator<Item = &'a Pod>,
    effort: Effort,
) -> Price {
    let (mut layout, pending) = prepare(
        snapshot,
        learned,
        settings,
        NodeScope::Cluster,
        pods.into_iter().map(|pod| (pod, Need::Trial)).collect(),
    );
    let (mut available, no_quotas) = (Offerings::new(&mut layout, &pending, settings, now), Quotas::default());
    let units = loosest_units(&mut available, &layout, &pending);
    let of_set = |set: Vec<usize>| {
        let own: Vec<Unit> = set.into_iter().map(|unit| units[unit].clone()).collect();
        packing::lower_bound(&packing_input::build(&available, None, &own, &no_quotas).problem, effort)
    };
    let bound: f64 = packing_input::independent_sets(&available, &units, &no_quotas).into_iter().map(of_set).sum();
    // Rounded down, so that rounding cannot lift it above a plan that meets it exactly.
    Price::hourly((bound * 1e6 + 1e-4).floor() / 1e6)
}

impl Buyer<'_> {
    /// The price of the cheapest single node with room for pods of these kinds, whatever their rules about each other.
    pub fn single_price(
        &mut self,
        layout: &Layout<'_>,
        kinds: impl Iterator<Item = PodKindId>,
        order: &Order,
    ) -> Option<Price> {
        let (mut offers, mut load) = (self.on_sale(order), Resources::default());
        for kind in kinds {
            let own = self.available.for_kind(layout, kind);
            offers = self.available.both(offers, own);
            load += &self.available.demand(layout.kind(kind));
        }
        self.available.cheapest(offers, &load, &self.quotas).map(|choice| self.available.price(choice))
    }

    /// What pods of these kinds ask of a new node, their devices included.
    pub fn load(&self, layout: &Layout<'_>, kinds: &[PodKindId]) -> Resources {
        self.available.load(layout, kinds)
    }

    /// For each subset of the pods, a price for each pod, such that no new nodes for any in that subset cost less than
    /// their prices' sum.
    pub fn least_prices(
        &mut self,
        layout: &Layout<'_>,
        pending: &[PendingPod<'_>],
        subsets: &[Vec<bool>],
    ) -> Vec<Vec<f64>> {
        let input = loosest_input(&mut self.available, layout, pending);
        let counts = |subset: &Vec<bool>| {
            input.units.iter().map(|pods| pods.iter().filter(|pod| subset[**pod]).count() as u32).collect()
        };
        let prices = packing::least_prices_in_turn(input.problem.clone(), subsets.iter().map(counts));
        prices.into_iter().map(|by_item| input.by_unit(by_item, pending.len())).collect()
    }
}

pub(super) fn loosest_input(
    available: &mut Offerings<'_>,
    layout: &Layout<'_>,
    pending: &[PendingPod<'_>],
) -> PackingInput {
    let units = loosest_units(available, layout, pending);
    packing_input::build(available, None, &units, &Quotas::default())
}

fn loosest_units(available: &mut Offerings<'_>, layout: &Layout<'_>, pending: &[PendingPod<'_>]) -> Vec<Unit> {
    let unit = |kind| Unit {
        members: Vec::new(),
        offers: available.for_kind(layout, kind),
        demand: available.least_demand(layout.kind(kind)),
    };
    pending.iter().map(PendingPod::plain).map(unit).collect()
}

/// A true lower bound on what any launches for the same pods would cost. It takes a search of its own.
pub fn lower_bound(
    snapshot: &Snapshot,
    learned: &Learned,
    settings: &Settings,
    now: Time,
    launches: &[Launch],
) -> Price {
    let chunks: BTreeMap<&ObjectKey, &Pod> = snapshot.chunks().map(|chunk| (&chunk.key, chunk)).collect();
    let find = |key: &ObjectKey| snapshot.pods().get(key).map(|pod| &**pod).or_else(|| chunks.get(key).copied());
    let pods = launches.iter().flat_map(|launch| &launch.pods).filter_map(find);
    let price = launches.iter().map(|launch| launch.price).sum();
    if launches.is_empty() { price } else { fleet_bound(snapshot, learned, settings, now, pods, Effort::Full) }
}
