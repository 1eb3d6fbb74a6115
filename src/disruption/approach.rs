//! The ways in which a move may be tried, from the cheapest to the one that kube-scheduler can hardly spoil.

use super::obstacle::Obstacle;
use crate::provisioning::{Order, Placed};

/// How to share the pods between the room that there is and new nodes. Later ways cost more and survive more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    /// Fill every hole.
    Tight,
    /// Buy for the pods that the scheduler strands when nothing is bought.
    Replayed,
    /// Buy for all of them.
    Afresh,
}

/// One try at a move.
#[derive(Clone, Copy, Debug)]
pub struct Approach {
    pub way: Way,
    /// The scheduler cannot pack one node badly, and seldom a few large ones.
    fewest: bool,
    padding: i64,
}

impl Approach {
    pub const CHEAPEST: Self = Self { way: Way::Tight, fewest: false, padding: 0 };
    /// Roughly in order of price.
    pub const ALL: [Self; 7] = [
        Self::CHEAPEST,
        Self { way: Way::Replayed, fewest: false, padding: 0 },
        Self { way: Way::Tight, fewest: true, padding: 0 },
        Self { way: Way::Replayed, fewest: true, padding: 0 },
        Self { way: Way::Replayed, fewest: true, padding: 10 },
        Self { way: Way::Afresh, fewest: true, padding: 0 },
        Self { way: Way::Afresh, fewest: true, padding: 15 },
    ];

    pub fn order(self, terms: &Order) -> Order {
        Order { fewest: self.fewest, padding: self.padding, ..terms.clone() }
    }
}

/// The approaches that have failed for one group of nodes, each with the pods that it had to buy for.
#[derive(Default)]
pub struct Failures(Vec<(Approach, Vec<usize>, Obstacle)>);

impl Failures {
    /// Runs the trial unless an earlier one says how it ends: one that bought for the same pods on the same terms, or
    /// was too dear with less padding. In a tight cluster every way leaves the same pods.
    pub fn spare(
        &mut self,
        approach: Approach,
        left: &[Placed],
        trial: impl FnOnce() -> Result<(), Obstacle>,
    ) -> Result<(), Obstacle> {
        let mut wants: Vec<usize> = left.iter().map(|pod| pod.want).collect();
        wants.sort_unstable();
        let foretells = |(earlier, own, obstacle): &&(Approach, Vec<usize>, Obstacle)| {
            let was_too_dear = !matches!(obstacle, Obstacle::SchedulerWouldStrand(_));
            *own == wants
                && earlier.fewest == approach.fewest
                && (earlier.padding == approach.padding || earlier.padding < approach.padding && was_too_dear)
        };
        if let Some((.., obstacle)) = self.0.iter().find(foretells) {
            return Err(obstacle.clone());
        }
        trial().inspect_err(|obstacle| self.0.push((approach, wants, obstacle.clone())))
    }
}
