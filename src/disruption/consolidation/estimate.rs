//! Step 2: where a group's pods would go if kube-scheduler packed as tightly as Tenon, and what that would gain.

use super::{Consolidator, Group, is_spot};
use crate::disruption::candidates::Candidate;
use crate::disruption::obstacle::Obstacle;
use crate::disruption::placement::Split;
use crate::model::{Price, Reason, Resources};
use crate::provisioning::{Effort, Order, Placed, PriceFloor};
use crate::scheduling::Layout;

pub(super) struct Estimate {
    pub group: Group,
    /// Each hour, once the move is paid for.
    pub gain: f64,
    /// It may put together replicas that wish to be apart, and has paid the premium for that.
    pub joins: bool,
    /// The terms to buy its replacements on.
    pub order: Order,
}

impl Estimate {
    pub fn gain_for_each_node(&self) -> f64 {
        self.gain / self.group.len() as f64
    }
}

impl Consolidator<'_, '_> {
    /// It settles, for most nodes, whether they could go without a replacement.
    pub(super) fn largest_pod_fits_elsewhere(&mut self, index: usize) -> bool {
        let fits = self.relocator.attempt(false, |relocator| {
            let pods = relocator.vacate(&[index]);
            Ok(pods
                .first()
                .is_some_and(|pod| relocator.free_room.first(&relocator.layout, pod.kind, |_| true).is_some()))
        });
        fits == Ok(true)
    }

    /// The most that the group could gain, if its pods could use all the free room and fill new nodes to the brim.
    pub(super) fn most_gain(&self, group: &[usize]) -> Result<f64, Obstacle> {
        let members = self.members(group);
        let demand: Resources = group.iter().map(|index| &self.sizes[*index]).sum();
        let demand = demand.excess_over(&self.free);
        self.payback.gain(&members, self.floor.estimate(&demand))?;
        self.payback.gain(&members, self.floor.least(&demand, price_of(&members)))
    }

    /// Tells the relocator the terms of the trials that follow.
    pub(super) fn set_terms(&mut self, group: &[usize], joins: bool) {
        (self.relocator.in_turn, self.relocator.may_join) = (self.takes_turns(group), joins);
    }

    /// One that keeps replicas apart, and one that does not if that makes a difference.
    pub(super) fn estimates(&mut self, group: Group) -> Vec<Result<Estimate, Obstacle>> {
        let joined = self.relocator.has_wishes(&group).then(|| self.estimate(group.clone(), true));
        [self.estimate(group, false)].into_iter().chain(joined).collect()
    }

    fn estimate(&mut self, group: Group, joins: bool) -> Result<Estimate, Obstacle> {
        let (members, is_alone) = (self.members(&group), group.len() == 1);
        self.decisions.check_tolerating_pods(&members, Reason::Underutilized)?;
        let allow_spot = self.context.settings.gates.spot_to_spot || !members.iter().any(|member| is_spot(member));
        let mut order = Order { allow_spot, ..Order::new(Effort::Quick) };
        order.domain_order.gather = self.relocator.has_wishes(&group);
        self.set_terms(&group, joins);
        let mut gain = self.relocator.attempt(false, |relocator| {
            let pods = relocator.vacate(&group);
            let (_, left) = relocator.fill_free_room(pods, Split::FillAll);
            // A lone node's obstacle is shown, so a saving that is merely small is worth pricing.
            if let Err(obstacle) =
                self.payback.gain(&members, least_price(&self.floor, &relocator.layout, &members, &left))
                && (!is_alone || obstacle == Obstacle::NoCheaperPlacement)
            {
                return Err(obstacle);
            }
            if is_alone {
                self.search.spend_on_lone_node(left.len());
            } else {
                self.search.note_packed_group();
            }
            let skips_packer = is_alone && !left.is_empty() && !self.search.allows_packing_a_lone_node();
            let mut gain_on = |order: &Order| {
                let kinds = left.iter().map(|pod| pod.kind);
                let one_node =
                    if skips_packer { relocator.buyer.single_price(&relocator.layout, kinds, order) } else { None };
                let price = match one_node {
                    Some(price) => price,
                    None => relocator.quote(&left, order)?,
                };
                self.payback.gain(&members, price)
            };
            let gain = gain_on(&order);
            if gain.is_err() && is_alone && !allow_spot && gain_on(&Order { allow_spot: true, ..order.clone() }).is_ok()
            {
                return Err(Obstacle::SpotToSpot);
            }
            gain
        })?;
        if joins {
            let savings = Price::hourly(gain);
            gain -= self.payback.premium();
            if gain <= 0.0 {
                return Err(Obstacle::KeptApart { savings });
            }
        }
        Ok(Estimate { group, gain, joins, order })
    }

    /// The moves that the group falls into if no replacement takes pods from two of them, the best first. In one move
    /// they would wait for each other, and fail together. Empty if it is one whole.
    pub(super) fn parts(&mut self, whole: &Estimate) -> Vec<Estimate> {
        self.set_terms(&whole.group, whole.joins);
        let trial = self.relocator.attempt(false, |relocator| {
            let pods = relocator.vacate(&whole.group);
            let (placed, left) = relocator.fill_free_room(pods, Split::FillAll);
            relocator.buy(placed, &left, &Order { is_quote: true, ..whole.order.clone() })
        });
        // Nodes that go for nothing share the free room. One by one, the first would claim nodes that could have gone too.
        if trial.as_ref().is_ok_and(|trial| trial.purchase.nodes.is_empty()) {
            return Vec::new();
        }
        let mut parts: Vec<Group> = whole.group.iter().map(|node| vec![*node]).collect();
        for replacement in trial.iter().flat_map(|trial| &trial.purchase.nodes) {
            let sends_pods = |node: &usize| {
                replacement.members.iter().any(|(pod_id, _)| self.relocator.origins[*node].1.contains(pod_id))
            };
            let mut joined: Group = parts.extract_if(.., |part| part.iter().any(sends_pods)).flatten().collect();
            joined.sort_unstable();
            parts.push(joined);
        }
        parts.retain(|part| !part.is_empty() && part.len() < whole.group.len());
        let mut parts: Vec<_> = parts.into_iter().filter_map(|part| self.estimate(part, whole.joins).ok()).collect();
        parts.sort_by(|a, b| b.gain.total_cmp(&a.gain));
        parts
    }

    /// Leaves out each node without which the rest gain as much. Its pods would be evicted for nothing, such as to a
    /// new node just like it. `None` if there is no such node.
    pub(super) fn shrink(&mut self, whole: &Estimate) -> Option<Estimate> {
        let mut smaller: Option<Estimate> = None;
        for node in whole.group.iter().rev() {
            let Estimate { group, gain, .. } = smaller.as_ref().unwrap_or(whole);
            let rest: Group = group.iter().copied().filter(|other| other != node).collect();
            if rest.is_empty() || !self.search.allows_shrinking() {
                break;
            }
            self.search.spend_on_shrinking(self.pods_in(&rest));
            if self.most_gain(&rest).is_ok_and(|most| most >= *gain)
                && let Ok(estimate) = self.estimate(rest, whole.joins)
                && estimate.gain >= *gain
            {
                smaller = Some(estimate);
            }
        }
        smaller
    }
}

/// No new nodes for the pods cost less.
pub(super) fn least_price(floor: &PriceFloor, layout: &Layout<'_>, group: &[&Candidate<'_>], pods: &[Placed]) -> Price {
    let demand: Resources = pods.iter().map(|pod| &layout.kind(pod.kind).class.requests).sum();
    floor.least(&demand, price_of(group)).max(Price::hourly(pods.iter().map(|pod| floor.by_pod[pod.pod_id]).sum()))
}

fn price_of(group: &[&Candidate<'_>]) -> Price {
    group.iter().filter_map(|own| own.price).sum()
}
