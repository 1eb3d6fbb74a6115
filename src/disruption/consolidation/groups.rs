//! Step 1: which nodes to try, in what order, and with which others.

use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_pcg::Pcg64Mcg;

use super::payback::evictions;
use super::search_budget::{COMBINED, GROUP_SIZES, MOST_IN_TURN, PAIRINGS, PARTNERS};
use super::{Consolidator, Group};
use crate::model::Reason;

impl Consolidator<'_, '_> {
    /// The lightest pools first, and in each the most waste for each eviction. Pods are sent to the least wasteful nodes
    /// first, which will stay longest.
    pub(super) fn rank(&mut self, mut eligible: Vec<usize>) -> Vec<usize> {
        let mut scores = vec![f64::MIN; self.relocator.layout.hosts().len()];
        let origins = &self.relocator.origins;
        for &index in &eligible {
            let (candidate, (host, pods)) = (&self.candidates[index], &origins[index]);
            let needed: f64 = pods.iter().map(|pod| self.floor.by_pod[*pod]).sum();
            scores[*host] = (candidate.price.unwrap_or_default().as_f64() - needed) / (1.0 + evictions(candidate));
        }
        eligible.sort_by(|a, b| scores[origins[*b].0].total_cmp(&scores[origins[*a].0]));
        eligible.sort_by_key(|index| self.candidates[*index].pool.weight);
        self.relocator.free_room.order_by(|host| scores[host]);
        eligible
    }

    /// The node alone, first; then with the next most wasteful; then with some drawn at random, since one that is short
    /// of CPU suits one that is short of memory.
    pub(super) fn groups(&self, index: usize, later: &[usize]) -> Vec<Group> {
        let mut groups = vec![vec![index]];
        if !self.search.allows_another_group() {
            return groups;
        }
        let is_free = |other: &usize| !self.decisions.is_taken(*other) && self.obstacle(*other).is_none();
        let partners: Vec<usize> = later.iter().copied().filter(is_free).take(PARTNERS).collect();
        let sizes = GROUP_SIZES.into_iter().map(|size| size.min(partners.len() + 1)).filter(|size| *size > 1);
        groups.extend(sizes.map(|size| [&[index], &partners[..size - 1]].concat()));
        let mut random = Pcg64Mcg::seed_from_u64(self.context.settings.seed ^ index as u64);
        let drawn = partners.get(1..).unwrap_or_default().sample(&mut random, PAIRINGS);
        groups.extend(drawn.map(|other| vec![index, *other]));
        groups.dedup();
        groups
    }

    /// For a small fleet. A group's nodes are in the order of the candidates, in which a move in turn drains them.
    pub(super) fn all_groups(&self, ranked: &[usize]) -> Vec<Group> {
        let top = &ranked[..ranked.len().min(COMBINED)];
        let subset = |mask: usize| (0..top.len()).filter(|at| mask >> at & 1 == 1).map(|at| top[at]).collect();
        let mut groups: Vec<Group> = (1..1 << top.len()).map(subset).collect();
        groups.extend(ranked.iter().enumerate().flat_map(|(at, index)| self.groups(*index, &ranked[at + 1..])));
        groups.iter_mut().for_each(|group| group.sort_unstable());
        groups.sort();
        groups.dedup();
        groups
    }

    /// Whether the budgets would not let the group's nodes leave at once.
    pub(super) fn takes_turns(&self, group: &[usize]) -> bool {
        group.len() > 1 && !self.decisions.affords(&self.members(group), Reason::Underutilized)
    }

    /// A move in turn has its pools' budgets to itself.
    pub(super) fn may_start(&self, group: &[usize]) -> bool {
        let is_idle = |index: &usize| {
            self.decisions.usage.get(&self.candidates[*index].pool.name).is_some_and(|usage| usage.leaving.is_empty())
        };
        group.iter().all(|index| !self.decisions.is_taken(*index) && self.obstacle(*index).is_none())
            && (!self.takes_turns(group) || (group.len() <= MOST_IN_TURN && group.iter().all(is_idle)))
    }
}
