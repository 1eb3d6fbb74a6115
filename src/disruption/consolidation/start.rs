//! From a group that looks worth moving to a move: its passengers are left out, and it is bought for and replayed.

use super::{Consolidator, is_spot, least_price, members};
use crate::disruption::approach::{Approach, Failures, Way};
use crate::disruption::candidate::Candidate;
use crate::disruption::obstacle::Obstacle;
use crate::disruption::relocation::Relocator;
use crate::model::{CapacityType, Launch, Price, Reason, keys};
use crate::provisioning::{Effort, Markup, Order};

/// What one pass may spend on pricing the groups that it is about to move again, less one node at a time.
const SIFTED_PODS: usize = 20_000;
/// The steps of replay that one pass may spend.
const REPLAY_STEPS: usize = 100_000_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Run {
    /// Only to learn whether what it must buy would pay and survive its replay.
    Quote,
    /// Only to learn whether the move would start.
    Rehearsal,
    Real,
}

impl Consolidator<'_, '_> {
    /// Starts the group's move, without its passengers if it works without them.
    pub(super) fn start_lean(&mut self, group: &[usize], gain: f64, order: &Order) -> Result<(), Obstacle> {
        let mut failures = Failures::default();
        if group.len() > 1 {
            self.patience.note_group();
            // Finding passengers is dear, and most groups fail.
            self.try_approaches(group, order, &mut failures, Run::Quote)?;
            if let Some((lean, order)) = self.without_passengers(group, gain)
                && self.try_approaches(&lean, &order, &mut Failures::default(), Run::Real).is_ok()
            {
                return Ok(());
            }
        }
        self.try_approaches(group, order, &mut failures, Run::Real)
    }

    /// A passenger is a node without which the rest gain as much. Its pods would be evicted for nothing, such as to a
    /// new node just like it. `None` if there is none.
    fn without_passengers(&mut self, group: &[usize], mut gain: f64) -> Option<(Vec<usize>, Order)> {
        let (mut lean, mut terms) = (group.to_vec(), None);
        for suspect in group.iter().rev() {
            let rest: Vec<usize> = lean.iter().copied().filter(|other| other != suspect).collect();
            if rest.is_empty() || self.sifted_pods > SIFTED_PODS {
                break;
            }
            self.sifted_pods += self.pods_in(&rest);
            if let Some((own, order)) = self.estimate(&rest).ok().filter(|(own, _)| *own >= gain) {
                (gain, lean, terms) = (own, rest, Some(order));
            }
        }
        Some((lean, terms?))
    }

    /// Goes on to dearer approaches while the scheduler would strand a pod. The obstacle is that of the first.
    pub(super) fn try_approaches(
        &mut self,
        group: &[usize],
        order: &Order,
        failures: &mut Failures,
        run: Run,
    ) -> Result<(), Obstacle> {
        let [cheapest, dearer @ ..] = Approach::ALL;
        self.start(group, cheapest, Some(order), failures, run).or_else(|first| {
            let is_stranded = matches!(first, Obstacle::SchedulerWouldStrand(_));
            let mut works = |approach| self.start(group, approach, Some(order), failures, run).is_ok();
            if is_stranded && dearer.into_iter().any(&mut works) { Ok(()) } else { Err(first) }
        })
    }

    /// Starts the move if it pays and survives its replay. With no `order`, nothing may be bought.
    pub(super) fn start(
        &mut self,
        group: &[usize],
        approach: Approach,
        order: Option<&Order>,
        failures: &mut Failures,
        run: Run,
    ) -> Result<(), Obstacle> {
        let members = members(self.candidates, group);
        let (ledger, scales, settings) = (&*self.ledger, &self.scales, self.context.settings);
        let least_prices = &self.least_prices;
        let replacements = self.relocator.attempt(run == Run::Real, |relocator| {
            if relocator.holes.steps > REPLAY_STEPS {
                return Err(Obstacle::Deferred);
            }
            let pods = relocator.vacate(group);
            let (placed, left) = relocator.share(pods, approach.way);
            if !left.is_empty() {
                order.map_or(Some(Obstacle::NoCheaperPlacement), |_| ledger.backoff(&members)).map_or(Ok(()), Err)?;
            }
            // The tight way's least price was weighed when the group was chosen.
            if approach.way != Way::Tight {
                scales.gain(&members, least_price(least_prices, &left))?;
            }
            let order = approach.order(order.unwrap_or(&Order::new(Effort::Quick)));
            let try_out = |relocator: &mut Relocator<'_>, order: &Order| {
                let trial = relocator.buy(placed.clone(), &left, order)?;
                let gain = scales.gain(&members, trial.purchase.price)?;
                relocator.verify(&trial).map(|()| (trial, gain))
            };
            // Most tries fail, and choosing among offerings of one price is the larger part of a purchase.
            if !left.is_empty() {
                let quote = Order { is_quote: true, ..order.clone() };
                failures.spare(approach, &left, || relocator.attempt(false, |own| try_out(own, &quote)).map(drop))?;
            }
            if run == Run::Quote {
                return Ok(None);
            }
            let (trial, gain) = try_out(relocator, &order)?;
            // Even if every replacement falls back to its dearest type, the move still pays.
            let markup = Price::hourly(0.9 * gain / trial.purchase.nodes.len().max(1) as f64);
            let launches = relocator.launches(&trial, &order, Markup::UpTo(markup));
            ledger
                .floor(&members, &launches)
                .or_else(|| lacks_diversity(&members, &launches, settings.spot_diversity))
                .map_or(Ok(()), Err)?;
            if run == Run::Rehearsal {
                return Ok(None);
            }
            relocator.adopt(trial);
            Ok(Some(launches))
        })?;
        let Some(replacements) = replacements else { return Ok(()) };
        let why = if replacements.is_empty() { "its pods fit on other nodes" } else { "the same pods fit for less" };
        self.patience.note_move(&members[0].claim.name);
        self.ledger.start(self.candidates, group, Reason::Underutilized, replacements, why);
        Ok(())
    }
}

/// Swapping a spot node for a slightly cheaper one, with few to choose from, walks down to the type that is most often
/// interrupted. Halving the price is worth that risk.
fn lacks_diversity(group: &[&Candidate<'_>], launches: &[Launch], needed: u32) -> Option<Obstacle> {
    let ([old], [new]) = (group, launches) else { return None };
    let types = new.requirements.iter().find(|rule| rule.key == keys::INSTANCE_TYPE)?.values.len();
    let slight = new.price + new.price > old.price?;
    (is_spot(old) && new.offering.capacity_type == CapacityType::Spot && slight && types < needed as usize)
        .then_some(Obstacle::SpotDiversity { types, needed })
}
