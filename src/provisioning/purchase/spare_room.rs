//! Buys for the load, and not only for the pods in hand.
//!
//! In a pool that is growing a few pods at a time, the next pods will use a new node's spare room, if that has CPU and
//! memory in the proportion that the pool's pods ask. A type that costs a little more may then save a whole launch.

use super::unit::Unit;
use super::{Buyer, PackedNode};
use crate::model::{Resources, Snapshot, Span, Symbol, Time};
use crate::provisioning::offerings::Choice;
use crate::scheduling::Layout;

/// A pool grows for this long after a launch.
const GROWS_FOR: Span = Span::hours(2);
/// Spare room counts for this share of the least that as much room costs. So a larger type is bought only where it spreads
/// a node's reservation and DaemonSets over more room, or fits the load better.
const WORTH: f64 = 0.97;
/// It counts only up to the load of one of the pool's nodes, and this share of the whole.
const MOST_SPARE: f64 = 0.25;

impl Buyer<'_> {
    /// Gives a lone new node the offering whose price, less the worth of its spare room, is lowest.
    pub(super) fn buy_ahead(&mut self, layout: &Layout<'_>, units: &[Unit], node: &mut PackedNode) {
        let members = || node.units.iter().map(|unit| &units[*unit]);
        let load: Resources = members().map(|unit| &unit.demand).sum();
        let offers = members().map(|unit| unit.offers).reduce(|one, other| self.available.both(one, other));
        let template = &self.available.templates[node.choice.template];
        let (Some(offers), Some((nodes, requested))) =
            (offers, growing(layout.snapshot, &template.pool.name, self.now))
        else {
            return;
        };
        let mut classes = members().flat_map(|unit| &unit.members).map(|(_, kind)| &layout.kind(*kind).class);
        // An idle GPU costs more than a launch, and a larger type may not be one that the pods prefer.
        if load.extended().next().is_some() || classes.any(|class| !class.preferred_nodes.is_empty()) {
            return;
        }
        let (first, price) = (node.choice.offering, |offering: usize| template.offering(offering).price.as_f64());
        let share = |room: &Resources| {
            let share = |own: i64, all: i64| own as f64 / all.max(1) as f64;
            share(room.cpu, requested.cpu).min(share(room.memory, requested.memory))
        };
        self.quotas.spend(template, first, -1);
        let capacity_type = |offering: usize| template.offering(offering).key.capacity_type;
        let holding = self.available.holding(offers, node.choice.template, &load);
        let all: Vec<usize> =
            [first].into_iter().chain(holding.filter(|own| capacity_type(*own) == capacity_type(first))).collect();
        let rates = all.iter().map(|own| price(*own) / share(template.room(*own))).filter(|rate| rate.is_finite());
        let rate = rates.reduce(f64::min).unwrap_or(0.0);
        let most = MOST_SPARE.min(1.0 / nodes as f64);
        let net_price = |own: &usize| price(*own) - WORTH * rate * share(&template.room(*own).minus(&load)).min(most);
        let affordable = all.into_iter().filter(|own| self.quotas.passed_by(template, *own).is_none());
        let offering = affordable.min_by(|a, b| net_price(a).total_cmp(&net_price(b))).unwrap_or(first);
        self.quotas.spend(template, offering, 1);
        node.choice = Choice { offering, ..node.choice };
    }
}

/// How many nodes the pool has and what their pods request, if it is growing.
fn growing(snapshot: &Snapshot, pool: &Symbol, now: Time) -> Option<(usize, Resources)> {
    let claims = || snapshot.claims().values().filter(|claim| claim.pool() == Some(pool) && !claim.is_leaving());
    claims().find(|claim| now - claim.created < GROWS_FOR)?;
    let rooms = claims().filter_map(|claim| snapshot.node_usage().by_node().get(&snapshot.node_of(claim)?.name));
    let loads: Vec<Resources> = rooms.map(|room| room.node.allocatable.minus(&room.free)).collect();
    let requested: Resources = loads.iter().sum();
    (requested.cpu > 0 || requested.memory > 0).then_some((loads.len(), requested))
}
