//! Packs, checks the result with the scheduler's filters, and goes round again for the pods that failed.
//!
//! A node that is bought for one pod may add an empty domain to another pod's spread. All the nodes start together, so
//! every pod must fit beside all of them.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::assignment::Assignments;
use super::domains::Unplaced;
use super::unit::is_on_host;
use super::{Buyer, Order, PlannedNode, Purchase, host_spreads};
use crate::provisioning::pending::PendingPod;
use crate::provisioning::room::{Placed, Room};
use crate::scheduling::{Departure, FilterFailure, HostId, HostState, Layout};

const ROUNDS: usize = 3;
/// A limit that runs out ends its round for all later pods, also those of other pools. So it earns a further one.
const ROUNDS_AT_LIMITS: usize = 64;
/// How many workloads are tried alone, where together they get nowhere.
const MOST_RIVALS: usize = 8;

struct Round {
    /// In an order that the filters admit.
    placed: Vec<Placed>,
    unassigned: Vec<(usize, Unplaced)>,
    /// By the filters, on the host that they were given.
    refused: Vec<(usize, Unplaced)>,
    /// The quotas left no node for these.
    without_node: Vec<(usize, Unplaced)>,
}

impl Round {
    fn failed(self) -> Vec<(usize, Unplaced)> {
        [self.unassigned, self.refused, self.without_node].concat()
    }
}

impl<'a> Buyer<'a> {
    /// Pods that are spread over hosts may be dealt evenly over a number of nodes.
    pub(super) fn buy_in_rounds(
        &mut self,
        layout: &mut Layout<'a>,
        pending: &[PendingPod<'_>],
        mut open: Vec<usize>,
        room: &mut Room,
        order: &Order,
        dealt_over: Option<usize>,
    ) -> Purchase {
        let (mut purchase, mut placed, mut has_later_nodes) = (Purchase::default(), Vec::new(), false);
        for number in 1..=ROUNDS_AT_LIMITS {
            let (nodes_before, mut buy) = (purchase.nodes.len(), |layout: &mut Layout<'a>, open: &[usize]| {
                self.buy_round(layout, pending, open, room, (order, dealt_over), &mut purchase)
            });
            let mut round = buy(layout, &open);
            let rivals = if round.placed.is_empty() { rivals(layout, pending, &round.refused) } else { Vec::new() };
            for rival in rivals {
                let mut alone = buy(layout, &rival);
                if !alone.placed.is_empty() {
                    round.placed = std::mem::take(&mut alone.placed);
                    round.refused.retain(|(pod_id, _)| !rival.contains(pod_id));
                    round.refused.extend(alone.failed());
                    break;
                }
            }
            // Shares of partitioned or shared devices do not always add up as the packer has it.
            let lacks_devices =
                round.refused.iter().any(|(_, why)| matches!(why, Unplaced::Topology(FilterFailure::Devices)));
            let may_gain =
                !round.without_node.is_empty() || lacks_devices || (!round.refused.is_empty() && number < ROUNDS);
            let again = may_gain && !round.placed.is_empty();
            has_later_nodes |= !placed.is_empty() && purchase.nodes.len() > nodes_before;
            placed.append(&mut round.placed);
            purchase.failed = round.failed();
            purchase.failed.sort_by_key(|(pod_id, _)| *pod_id);
            open = purchase.failed.iter().map(|(pod_id, _)| *pod_id).collect();
            if !again {
                break;
            }
        }
        self.trim(layout, &mut purchase);
        let is_spread =
            |pod: &Placed| layout.kind(pod.kind).rules.spreads.iter().any(|rule| !is_on_host(layout, rule.counts));
        if has_later_nodes && placed.iter().any(is_spread) {
            commit_again(layout, placed, &mut purchase);
            self.trim(layout, &mut purchase);
        }
        purchase
    }

    /// A round that places no pod changes nothing.
    fn buy_round(
        &mut self,
        layout: &mut Layout<'a>,
        pending: &[PendingPod<'_>],
        open: &[usize],
        room: &mut Room,
        (order, dealt_over): (&Order, Option<usize>),
        purchase: &mut Purchase,
    ) -> Round {
        let (start, quotas, first_node) = (layout.checkpoint(), self.quotas.clone(), purchase.nodes.len());
        let Assignments { sequence, mut units, failed } = self.assign(layout, pending, open, room, order);
        if let Some(nodes) = dealt_over {
            units = host_spreads::deal(layout, units, nodes);
        }
        let mut packed_nodes = self.pack_evenly(layout, pending, &units, order);
        if let ([node], true) = (&mut packed_nodes[..], order.buys_ahead) {
            self.buy_ahead(layout, &units, node);
        }
        let choices = if order.is_quote {
            packed_nodes.iter().map(|packed_node| packed_node.choice).collect()
        } else {
            self.choose(layout, &units, &packed_nodes)
        };
        let mut hosts = FxHashMap::default();
        for (packed_node, choice) in packed_nodes.iter().zip(choices) {
            let host = self.add_host(layout, choice);
            hosts.extend(
                packed_node.units.iter().flat_map(|unit| &units[*unit].members).map(|(pod_id, _)| (*pod_id, host)),
            );
            purchase.nodes.push(PlannedNode { host, choice, members: Vec::new() });
        }
        let (mut waiting, mut without_node) = (Vec::new(), Vec::new());
        for (pod_id, kind, host) in sequence {
            match host.or(hosts.get(&pod_id).copied()) {
                Some(host) => waiting.push(Placed { pod_id, kind, host }),
                None => without_node.push((pod_id, Unplaced::NoNode)),
            }
        }
        let (placed, refused) = commit(layout, waiting, purchase);
        if placed.is_empty() {
            layout.rewind(start);
            self.quotas = quotas;
            purchase.nodes.truncate(first_node);
        }
        for node in &purchase.nodes[first_node..] {
            room.add(node.host);
        }
        Round { placed, unassigned: failed, refused, without_node }
    }

    /// Drops the nodes that ended up with no pod, and totals the rest.
    fn trim(&mut self, layout: &mut Layout<'a>, purchase: &mut Purchase) {
        for node in purchase.nodes.extract_if(.., |node| node.members.is_empty()) {
            self.quotas.spend(&self.available.templates[node.choice.template], node.choice.offering, -1);
            layout.set_state(node.host, HostState::Closed);
            layout.depart(node.host, Departure::Imminent);
        }
        purchase.price = purchase.nodes.iter().map(|node| self.available.price(node.choice)).sum();
    }
}

/// The refused pods of each spread, if the nodes for other pods may be what refused them.
fn rivals(layout: &Layout<'_>, pending: &[PendingPod<'_>], refused: &[(usize, Unplaced)]) -> Vec<Vec<usize>> {
    let mut by_spread = BTreeMap::<_, Vec<usize>>::new();
    for (pod_id, _) in refused {
        let spread = layout.kind(pending[*pod_id].plain()).rules.spreads.first();
        by_spread.entry(spread.map(|rule| rule.counts)).or_default().push(*pod_id);
    }
    if by_spread.len() < 2 {
        return Vec::new();
    }
    by_spread.remove(&None);
    by_spread.into_values().take(MOST_RIVALS).collect()
}

/// Places each pod on its host if the scheduler's filters agree. Returns those that it placed, in order, and the others.
fn commit(
    layout: &mut Layout<'_>,
    mut waiting: Vec<Placed>,
    purchase: &mut Purchase,
) -> (Vec<Placed>, Vec<(usize, Unplaced)>) {
    let planned: FxHashMap<HostId, usize> =
        purchase.nodes.iter().enumerate().map(|(index, node)| (node.host, index)).collect();
    let (mut in_order, mut before) = (Vec::new(), usize::MAX);
    while waiting.len() < before {
        before = waiting.len();
        waiting.retain(|placed| {
            let filter = layout.filter(placed.kind);
            if !filter.fits(placed.host) || filter.volume_fault().is_some() {
                return true;
            }
            layout.place(placed.kind, placed.host);
            in_order.push(*placed);
            match planned.get(&placed.host) {
                Some(node) => purchase.nodes[*node].members.push((placed.pod_id, placed.kind)),
                None => purchase.placed.push(*placed),
            }
            false
        });
    }
    let refusal = |placed: Placed| {
        (placed.pod_id, layout.filter(placed.kind).failure(placed.host).map_or(Unplaced::NoNode, Unplaced::Topology))
    };
    (in_order, waiting.into_iter().map(refusal).collect())
}

/// Checks the pods of all rounds beside the nodes of all rounds.
fn commit_again(layout: &mut Layout<'_>, placed: Vec<Placed>, purchase: &mut Purchase) {
    for pod in placed.iter().rev() {
        layout.remove(pod.kind, pod.host);
    }
    purchase.placed.clear();
    purchase.nodes.iter_mut().for_each(|node| node.members.clear());
    let (_, refused) = commit(layout, placed, purchase);
    purchase.failed.extend(refused);
    purchase.failed.sort_by_key(|(pod_id, _)| *pod_id);
}
