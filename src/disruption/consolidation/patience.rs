//! Thins out a search that its own moves have jammed.
//!
//! A move's pods are in every later replay of its pass, where they may take the room of any replacement. In a large
//! fleet thousands of groups can then fail in a row. The move brings another pass, which is rid of those pods.

use sha2::{Digest, Sha256};

use crate::model::Symbol;

/// In a replay of a fleet of thousands of nodes, most of the groups that worked did so within this many tries
/// of the move before.
const TRIES: usize = 150;
/// After that one node in so many is still tried with others, or a cluster that has a move in every pass would never
/// get to the later ones.
const SAMPLE: u8 = 16;

#[derive(Default)]
pub struct Patience {
    /// A claim of the latest move. It chooses the sample, which thus differs from pass to pass.
    moved: Option<Symbol>,
    groups_since: usize,
}

impl Patience {
    pub fn note_move(&mut self, claim: &Symbol) {
        *self = Self { moved: Some(claim.clone()), groups_since: 0 };
    }

    pub fn note_group(&mut self) {
        self.groups_since += 1;
    }

    /// Whether the claim is to be tried in groups.
    pub fn lasts_for(&self, claim: &str) -> bool {
        let is_sampled = |moved: &Symbol| Sha256::digest(format!("{moved} {claim}"))[0].is_multiple_of(SAMPLE);
        self.groups_since <= TRIES || self.moved.as_ref().is_none_or(is_sampled)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// Those of a hundred claims that are tried after so many groups have failed.
    fn tried(moved: Option<usize>, groups: usize) -> BTreeSet<usize> {
        let mut patience = Patience::default();
        moved.into_iter().for_each(|number| patience.note_move(&format!("gone-{number}").into()));
        (0..groups).for_each(|_| patience.note_group());
        (0..100).filter(|number| patience.lasts_for(&format!("node-{number}"))).collect()
    }

    #[test]
    fn only_a_pass_with_a_move_loses_patience_and_every_node_has_its_turn_in_some_pass() {
        assert_eq!((tried(None, 10 * TRIES).len(), tried(Some(0), TRIES).len()), (100, 100));
        assert!(tried(Some(0), TRIES + 1).len() < 20);
        assert_eq!((0..200).flat_map(|pass| tried(Some(pass), TRIES + 1)).collect::<BTreeSet<_>>().len(), 100);
    }
}
