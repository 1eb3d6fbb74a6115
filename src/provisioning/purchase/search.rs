//! Makes one purchase in several ways, and keeps the best.

use std::collections::{BTreeMap, BTreeSet};

use super::domains::{DomainOrder, Unplaced};
use super::floor::{MOST_AT_ONCE, size_of_pool};
use super::unit::is_on_host;
use super::{Buyer, Order, PlannedNode, Purchase};
use crate::model::{Pool, Price, Resources, Snapshot};
use crate::provisioning::packing::Effort;
use crate::provisioning::pending::{Need, PendingPod};
use crate::provisioning::room::Room;
use crate::scheduling::{HostState, Layout, Rules};

/// Up to this many pods, a batch with zone rules is tried from each of this many zones, as many as a region has.
const SMALL_BATCH: usize = 300;
const ROTATIONS: usize = 3;
/// How often a purchase is made again for the sake of `minNodes`. Each time takes a whole search.
const MINIMUM_LAPS: usize = 8;

pub fn pools_with_minimums(snapshot: &Snapshot) -> impl Iterator<Item = &Pool> {
    snapshot.pools.values().map(|pool| &**pool).filter(|pool| pool.replicas.is_none() && pool.min_nodes > 0)
}

/// Nodes that are bought for pods count towards `minNodes`. Those that a pool lacks even so would stand empty beside
/// them, so they are added to `nodes` first, and the purchase is made again for the pods that they do not hold. That
/// purchase may have more nodes than the first, so the number that is added is searched for.
pub fn purchase_beyond_minimums<'a>(
    buyer: &mut Buyer<'a>,
    layout: &mut Layout<'a>,
    pending: &[PendingPod<'_>],
    open: Vec<usize>,
    nodes: &mut Vec<PlannedNode>,
) -> Purchase {
    let pools: Vec<&Pool> = pools_with_minimums(layout.snapshot).collect();
    let purchase_after = |buyer: &mut Buyer<'a>, layout: &mut Layout<'a>, counts: &[usize]| {
        let mut added = Vec::new();
        for (pool, count) in pools.iter().zip(counts) {
            added.extend((0..*count).map_while(|_| buyer.buy_one(layout, pool, &Resources::default())));
        }
        let room = Room::new(layout, |host| host.state != HostState::Closed);
        (added, cheapest_purchase(buyer, layout, pending, open.clone(), &room))
    };
    // A buffer's chunks have yet to be bought for, and may make up the number.
    let has_chunks = pending.iter().any(|own| own.need == Need::Headroom);
    let (mut counts, mut tried) = (vec![0; pools.len()], BTreeMap::new());
    loop {
        let (start, quotas) = (layout.checkpoint(), buyer.quotas.clone());
        let (added, purchase) = purchase_after(buyer, layout, &counts);
        let sizes = pools.iter().map(|pool| (size_of_pool(layout, pool), pool.min_nodes as usize));
        let next: Vec<usize> = sizes
            .zip(&counts)
            .map(|((size, least), count)| (count + least).saturating_sub(size).min(MOST_AT_ONCE))
            .collect();
        if next == counts || has_chunks || (tried.is_empty() && purchase.nodes.is_empty()) {
            nodes.extend(added);
            return purchase;
        }
        let lacking: Vec<_> = pools.iter().flat_map(|pool| buyer.top_up(layout, pool, pool.min_nodes)).collect();
        let empty: Price = added.iter().chain(&lacking).map(|node| buyer.available.price(node.choice)).sum();
        tried.insert(counts, (purchase.failed.len(), purchase.price + empty, lacking.len()));
        layout.rewind(start);
        buyer.quotas = quotas;
        if tried.contains_key(&next) || tried.len() >= MINIMUM_LAPS {
            let best = tried.into_iter().min_by_key(|(_, outcome)| *outcome).map_or(next, |(counts, _)| counts);
            let (added, purchase) = purchase_after(buyer, layout, &best);
            nodes.extend(added);
            return purchase;
        }
        counts = next;
    }
}

/// Zones are given out one pod at a time, so an early choice may cost a node or shut a later pod out. A small batch
/// with zone rules is therefore tried in several ways, and the one that places most, and then costs least, is taken.
fn cheapest_purchase<'a>(
    buyer: &mut Buyer<'a>,
    layout: &mut Layout<'a>,
    pending: &[PendingPod<'_>],
    open: Vec<usize>,
    room: &Room,
) -> Purchase {
    let mut order = Order { buys_ahead: true, ..Order::new(Effort::Full) };
    let has_choice = |pod_id: &usize| {
        let kind = layout.kind(pending[*pod_id].kinds[0]);
        let Rules { affinity, anti_affinity, spreads, .. } = &kind.rules;
        spreads.iter().any(|rule| rule.max_skew > 1)
            || affinity.iter().chain(anti_affinity).any(|counts| !is_on_host(layout, *counts))
    };
    if open.len() <= SMALL_BATCH && open.iter().any(has_choice) {
        let (start, quotas) = (layout.checkpoint(), buyer.quotas.clone());
        let outcome = |domain_order: &DomainOrder| {
            let trial = Order { domain_order: *domain_order, is_quote: true, ..Order::new(Effort::Quick) };
            let purchase = buyer.buy(layout, pending, open.clone(), &mut room.clone(), &trial);
            layout.rewind(start);
            buyer.quotas = quotas.clone();
            (purchase.failed.len(), purchase.price)
        };
        let domain_orders =
            (0..ROTATIONS).flat_map(|rotation| [false, true].map(|gather| DomainOrder { gather, rotation }));
        order.domain_order = domain_orders.min_by_key(outcome).unwrap_or_default();
    }
    let (start, quotas) = (layout.checkpoint(), buyer.quotas.clone());
    let mut buy = |open: &[usize]| {
        layout.rewind(start);
        buyer.quotas = quotas.clone();
        buyer.buy(layout, pending, open.to_vec(), &mut room.clone(), &order)
    };
    let first = buy(&open);
    if first.nodes.is_empty() || first.failed.iter().all(|(_, why)| matches!(why, Unplaced::NoNode)) {
        return first;
    }
    // A node that was sized for a pod which the filters then refused, such as for its GPU, is too dear for the rest.
    let failed: BTreeSet<usize> = first.failed.iter().map(|(pod_id, _)| *pod_id).collect();
    let rest = buy(&open.iter().copied().filter(|pod_id| !failed.contains(pod_id)).collect::<Vec<_>>());
    if rest.failed.is_empty() && rest.price <= first.price {
        Purchase { failed: first.failed, ..rest }
    } else {
        buy(&open)
    }
}
