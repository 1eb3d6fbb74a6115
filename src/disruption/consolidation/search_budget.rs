//! How much searching one pass may do. It is counted in pods and steps, never in time, so that a plan is repeatable.

use sha2::{Digest, Sha256};

use crate::model::Symbol;

/// How many nodes go together, taken from the most wasteful down.
pub const GROUP_SIZES: [usize; 9] = [2, 3, 4, 5, 6, 8, 12, 20, 40];
/// How many partners a node is paired with at random, and from how many of the next most wasteful nodes.
pub const PAIRINGS: usize = 6;
pub const PARTNERS: usize = 100;
/// Up to this many nodes, the best of all moves starts first. In a larger fleet each node's own best does.
pub const SMALL_FLEET: usize = 64;
/// And up to this many pods. With more, the best move is a merge that restarts hundreds, and the next restarts them again.
pub const SMALL_FLEET_PODS: usize = 400;
/// In a small fleet, every group of this many of the most wasteful nodes is tried.
pub const COMBINED: usize = 6;
/// How many groups are looked at only to say that they wait for their pool to stop growing.
pub const MOST_EXPLAINED: usize = 4;
/// The most nodes that are drained in turn, during which their pool starts no other move.
pub const MOST_IN_TURN: usize = 12;
pub const REPLAY_STEPS: usize = 100_000_000;

/// In a small fleet: how many groups may go through the packer without a move, times the fleet's pods, and at least.
const PACKED_GROUPS_TIMES_PODS: usize = 3200;
const FEWEST_PACKED_GROUPS: usize = 12;
/// Pods in the groups that are priced.
const GROUPED_PODS: usize = 40_000;
/// Pods of lone nodes that go through the packer. Later nodes are priced against one replacement only.
const PACKED_PODS: usize = 8_000;
/// Pods in the groups that are priced again, less one node at a time.
const SHRUNK_PODS: usize = 20_000;
/// In a replay of a fleet of thousands of nodes, most of the groups that worked did so within this many trials of the
/// move before.
const TRIALS: usize = 150;
/// After that one node in so many is still tried with others, or a cluster that has a move in every pass would never
/// get to the later ones.
const SAMPLE: u8 = 16;

#[derive(Default)]
pub struct SearchBudget {
    grouped_pods: usize,
    /// How many groups the packer may price in a row, and how many it has.
    most_packed_groups: usize,
    packed_groups: usize,
    packed_pods: usize,
    shrunk_pods: usize,
    /// A claim of the latest move. It chooses the sample, which thus differs from pass to pass.
    moved: Option<Symbol>,
    trials_since: usize,
}

impl SearchBudget {
    /// Looking at all the pods of a large fleet takes its share of the pass.
    pub fn new(pods: usize) -> Self {
        let most_packed_groups = (PACKED_GROUPS_TIMES_PODS / pods.max(1)).max(FEWEST_PACKED_GROUPS);
        Self { grouped_pods: (pods / 5).min(GROUPED_PODS * 3 / 4), most_packed_groups, ..Self::default() }
    }

    pub fn spend_on_group(&mut self, pods: usize) {
        self.grouped_pods += pods;
    }

    pub fn allows_another_group(&self) -> bool {
        self.grouped_pods <= GROUPED_PODS
    }

    pub fn note_packed_group(&mut self) {
        self.packed_groups += 1;
    }

    /// For a search that takes the most promising groups first.
    pub fn allows_packing_a_group(&self) -> bool {
        self.allows_another_group() && self.packed_groups < self.most_packed_groups
    }

    pub fn spend_on_lone_node(&mut self, pods: usize) {
        self.packed_pods += pods;
    }

    pub fn allows_packing_a_lone_node(&self) -> bool {
        self.packed_pods <= PACKED_PODS
    }

    pub fn spend_on_shrinking(&mut self, pods: usize) {
        self.shrunk_pods += pods;
    }

    pub fn allows_shrinking(&self) -> bool {
        self.shrunk_pods <= SHRUNK_PODS
    }

    pub fn note_move(&mut self, claim: &Symbol) {
        (self.moved, self.trials_since, self.packed_groups) = (Some(claim.clone()), 0, 0);
    }

    pub fn note_trial(&mut self) {
        self.trials_since += 1;
    }

    /// A move's pods are in every later replay of its pass, where they may take the room of any replacement. In a large
    /// fleet thousands of groups can then fail in a row, so only a sample is tried. The move brings another pass, which
    /// is rid of those pods.
    pub fn allows_groups_for(&self, claim: &str) -> bool {
        let is_sampled = |moved: &Symbol| Sha256::digest(format!("{moved} {claim}"))[0].is_multiple_of(SAMPLE);
        self.trials_since <= TRIALS || self.moved.as_ref().is_none_or(is_sampled)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// Those of a hundred claims that are tried after so many groups have failed.
    fn tried(moved: Option<usize>, groups: usize) -> BTreeSet<usize> {
        let mut search = SearchBudget::default();
        if let Some(number) = moved {
            search.note_move(&format!("gone-{number}").into());
        }
        for _ in 0..groups {
            search.note_trial();
        }
        (0..100).filter(|number| search.allows_groups_for(&format!("node-{number}"))).collect()
    }

    #[test]
    fn only_a_pass_with_a_move_samples_and_every_node_has_its_turn_in_some_pass() {
        assert_eq!((tried(None, 10 * TRIALS).len(), tried(Some(0), TRIALS).len()), (100, 100));
        assert!(tried(Some(0), TRIALS + 1).len() < 20);
        assert_eq!((0..200).flat_map(|pass| tried(Some(pass), TRIALS + 1)).collect::<BTreeSet<_>>().len(), 100);
    }
}
