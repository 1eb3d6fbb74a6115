//! Moves that lower the bill: removals of nodes whose pods fit elsewhere, and replacements of one node or several.
//!
//! 1. `groups` chooses the candidates: it ranks the nodes by waste, and puts them in groups.
//! 2. `estimate` finds a placement for a group's pods, and `payback` says whether it saves enough for as
//!    long as the `outlook` expects that to last.
//! 3. `trial` tests it: it buys the replacements, and replays the evictions as kube-scheduler would place them.
//!    `weight` refuses replacements in too light a pool.
//! 4. [`Consolidator::start`] records the move.
//!
//! `search_budget` holds every limit on how much of this one pass does.

mod estimate;
mod groups;
mod outlook;
mod payback;
mod search_budget;
mod trial;
mod weight;

use std::collections::BTreeMap;

use self::estimate::Estimate;
use self::payback::Payback;
use self::search_budget::{MOST_EXPLAINED, SMALL_FLEET, SMALL_FLEET_PODS, SearchBudget};
use self::trial::Depth;
use super::candidates::{Candidate, Context};
use super::decisions::Decisions;
use super::obstacle::Obstacle;
use super::placement::{Failures, Relocator, Strategy};
use crate::model::{CapacityType, Launch, Reason, Resources, Time};
use crate::provisioning::PriceFloor;
use crate::scheduling::HostState;

/// Candidates that would go in one move.
type Group = Vec<usize>;

struct Consolidator<'p, 'a> {
    context: &'p Context<'a>,
    candidates: &'p [Candidate<'a>],
    relocator: &'p mut Relocator<'a>,
    decisions: &'p mut Decisions<'a>,
    payback: Payback<'a>,
    floor: PriceFloor,
    /// The free room on all nodes.
    free: Resources,
    /// By candidate: its pods' requests and its own free room.
    sizes: Vec<Resources>,
    search: SearchBudget,
}

/// `eligible` are the candidates that nothing but their placement and the budgets can keep. Returns when a move that
/// does not pay yet may come to.
pub fn consolidate<'a>(
    context: &Context<'a>,
    candidates: &[Candidate<'a>],
    relocator: &mut Relocator<'a>,
    decisions: &mut Decisions<'a>,
    eligible: Vec<usize>,
) -> Option<Time> {
    relocator.free_room.steps = 0;
    let (layout, none) = (&relocator.layout, Resources::default());
    let rooms = layout.hosts().iter().map(|host| {
        if host.state == HostState::Open && !host.is_virtual() { host.free().excess_over(&none) } else { none.clone() }
    });
    let rooms: Vec<Resources> = rooms.collect();
    let size = |(host, pods): &(usize, Vec<usize>)| {
        pods.iter()
            .map(|pod| &layout.kind(relocator.pending[*pod].plain()).class.requests)
            .chain(rooms.get(*host))
            .sum()
    };
    let mut consolidator = Consolidator {
        context,
        candidates,
        payback: Payback::new(context, candidates),
        sizes: relocator.origins.iter().map(size).collect(),
        free: rooms.iter().sum(),
        floor: relocator.buyer.price_floor(layout, &relocator.pending),
        search: SearchBudget::new(relocator.pending.len()),
        relocator,
        decisions,
    };
    let ranked = consolidator.rank(eligible);
    if ranked.len() <= SMALL_FLEET && consolidator.pods_in(&ranked) <= SMALL_FLEET_PODS {
        consolidator.start_best_first(&ranked);
    } else {
        consolidator.start_node_by_node(&ranked);
    }
    consolidator.payback.next_change.get()
}

/// A move that may gain so much.
enum Prospect {
    Unpriced(Group),
    Priced(Estimate),
}

impl Prospect {
    fn group(&self) -> &Group {
        let (Self::Unpriced(group) | Self::Priced(Estimate { group, .. })) = self;
        group
    }
}

impl<'p, 'a> Consolidator<'p, 'a> {
    /// A group is priced only once no other could gain more.
    fn start_best_first(&mut self, ranked: &[usize]) {
        let (mut queue, mut put_off, mut obstacles) = (Vec::new(), Vec::new(), BTreeMap::new());
        for group in self.all_groups(ranked).into_iter().filter(|group| self.may_start(group)) {
            match self.most_gain(&group) {
                Ok(gain) => queue.push((gain, Prospect::Unpriced(group))),
                // These two are priced only for their obstacles.
                Err(_) if group.len() == 1 => queue.push((0.0, Prospect::Unpriced(group))),
                Err(Obstacle::Growing { .. }) => put_off.push(group),
                Err(_) => {}
            }
        }
        put_off.sort_by_key(Vec::len);
        queue.extend(put_off.into_iter().take(MOST_EXPLAINED).map(|group| (0.0, Prospect::Unpriced(group))));
        // Lighter pools give up their nodes first. Of equal gains, that of the most wasteful node is taken first.
        let candidates = self.candidates;
        let weight = |own: &Prospect| own.group().iter().map(|index| candidates[*index].pool.weight).max();
        let place = |own: &Prospect| (own.group().len(), ranked.iter().position(|index| own.group().contains(index)));
        let order = |(a_gain, a): &(f64, Prospect), (b_gain, b): &(f64, Prospect)| {
            weight(b).cmp(&weight(a)).then(a_gain.total_cmp(b_gain)).then_with(|| place(b).cmp(&place(a)))
        };
        queue.sort_by(order);
        while let Some((_, prospect)) = queue.pop() {
            match prospect {
                Prospect::Unpriced(group) if self.may_start(&group) => {
                    if group.len() > 1 && !self.search.allows_packing_a_group() {
                        continue;
                    }
                    self.search.spend_on_group(self.pods_in(&group));
                    for estimate in self.estimates(group.clone()) {
                        match estimate {
                            Ok(estimate) => {
                                let entry = (estimate.gain, Prospect::Priced(estimate));
                                queue.insert(queue.partition_point(|other| order(other, &entry).is_le()), entry);
                            }
                            Err(why) => note(&mut obstacles, &group, why),
                        }
                    }
                }
                Prospect::Priced(estimate) if self.may_start(&estimate.group) => match self.test_smallest(&estimate) {
                    Ok((group, replacements)) => self.start(&group, replacements),
                    Err(why) => note(&mut obstacles, &estimate.group, why),
                },
                _ => {}
            }
        }
        for &index in ranked {
            let obstacle = self.obstacle(index).or(obstacles.remove(&index));
            self.decisions.block(index, [obstacle.unwrap_or(Obstacle::NoCheaperPlacement)]);
        }
    }

    /// First the nodes whose pods fit elsewhere, then each node's best replacement.
    fn start_node_by_node(&mut self, ranked: &[usize]) {
        for &index in ranked {
            self.set_terms(&[index], false);
            if self.obstacle(index).is_none()
                && self.largest_pod_fits_elsewhere(index)
                && self.test(&[index], Strategy::CHEAPEST, None, &mut Failures::default(), Depth::Commit).is_ok()
            {
                self.start(&[index], Vec::new());
            }
        }
        for (place, &index) in ranked.iter().enumerate() {
            if !self.decisions.is_taken(index) {
                let obstacle = self.obstacle(index).unwrap_or_else(|| self.replace(index, &ranked[place + 1..]));
                self.decisions.block(index, [obstacle]);
            }
        }
    }

    /// Starts the best move that takes this node, alone or with some of the `later` ones. Returns what keeps the node if
    /// none does.
    fn replace(&mut self, index: usize, later: &[usize]) -> Obstacle {
        let may_merge = self.search.allows_groups_for(&self.candidates[index].claim.name);
        let (mut estimates, mut obstacles) = (Vec::new(), BTreeMap::new());
        for mut group in self.groups(index, if may_merge { later } else { &[] }) {
            group.sort_unstable();
            if group.len() > 1 {
                if !self.may_start(&group) || self.most_gain(&group).is_err() {
                    continue;
                }
                self.search.spend_on_group(self.pods_in(&group));
            }
            for estimate in self.estimates(group.clone()) {
                match estimate {
                    Ok(estimate) => estimates.push(estimate),
                    Err(why) => note(&mut obstacles, &group, why),
                }
            }
        }
        estimates.sort_by(|a, b| b.gain_for_each_node().total_cmp(&a.gain_for_each_node()));
        for estimate in estimates {
            match self.test_smallest(&estimate) {
                Ok((group, replacements)) => {
                    self.start(&group, replacements);
                    break;
                }
                Err(why) => note(&mut obstacles, &estimate.group, why),
            }
        }
        obstacles.remove(&index).unwrap_or(if may_merge { Obstacle::NoCheaperPlacement } else { Obstacle::Deferred })
    }

    fn start(&mut self, group: &[usize], replacements: Vec<Launch>) {
        let why = if replacements.is_empty() { "its pods fit on other nodes" } else { "the same pods fit for less" };
        self.search.note_move(&self.candidates[group[0]].claim.name);
        self.decisions.start(self.candidates, group, Reason::Underutilized, replacements, why);
    }

    /// What this pass's own moves have put in the way.
    fn obstacle(&self, index: usize) -> Option<Obstacle> {
        if self.relocator.is_receiving(index) {
            return Some(Obstacle::Receiving);
        }
        self.decisions.budget_obstacle(&self.candidates[index], Reason::Underutilized)
    }

    fn members(&self, group: &[usize]) -> Vec<&'p Candidate<'a>> {
        group.iter().map(|index| &self.candidates[*index]).collect()
    }

    fn pods_in(&self, group: &[usize]) -> usize {
        group.iter().map(|index| self.candidates[*index].pods.len()).sum()
    }
}

/// A node shows what keeps it alone. Failing anything to tell of that, it shows what puts off a group that it is in.
fn note(obstacles: &mut BTreeMap<usize, Obstacle>, group: &[usize], why: Obstacle) {
    match (group, &why) {
        (_, Obstacle::NoCheaperPlacement) => {}
        ([node], _) => drop(obstacles.insert(*node, why)),
        (_, Obstacle::Deferred | Obstacle::Growing { .. } | Obstacle::KeptApart { .. } | Obstacle::Partners { .. }) => {
            for node in group {
                obstacles.entry(*node).or_insert_with(|| why.clone());
            }
        }
        _ => {}
    }
}

fn is_spot(candidate: &Candidate<'_>) -> bool {
    candidate.claim.offering().is_some_and(|offering| offering.capacity_type == CapacityType::Spot)
}
