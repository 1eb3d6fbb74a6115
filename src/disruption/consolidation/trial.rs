//! Step 3: buys a group's replacements on trial, and replays its evictions as kube-scheduler would place them.

use super::estimate::{Estimate, least_price};
use super::search_budget::REPLAY_STEPS;
use super::{Consolidator, Group, is_spot, weight};
use crate::disruption::candidates::Candidate;
use crate::disruption::obstacle::Obstacle;
use crate::disruption::placement::{Failures, Relocator, Split, Strategy};
use crate::model::{CapacityType, Launch, Price, keys};
use crate::provisioning::{Effort, Markup, Order};

/// The share of a move's gain that its replacements may use up by falling back to dearer types.
const FALLBACK_SHARE: f64 = 0.9;

/// How far a test goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Depth {
    /// Whether what the move must buy would pay and survive its replay. It gives no launches.
    Quote,
    /// If it passes, the layout keeps it, and the caller must start it.
    Commit,
}

impl Consolidator<'_, '_> {
    /// Commits the move, or the best of its independent parts, with as few nodes as gain the same. Returns those, and their replacements.
    pub(super) fn test_smallest(&mut self, estimate: &Estimate) -> Result<(Group, Vec<Launch>), Obstacle> {
        let mut failures = Failures::default();
        if estimate.group.len() > 1 {
            self.search.note_trial();
            // Shrinking is dear, and most groups fail.
            self.test_strategies(estimate, &mut failures, Depth::Quote)?;
            let parts = self.parts(estimate);
            // A part, too, may replace a node with its like.
            let wholes: Vec<&Estimate> = if parts.is_empty() { vec![estimate] } else { parts.iter().collect() };
            for whole in wholes {
                let shrunk = self.shrink(whole);
                for smaller in shrunk.iter().chain(Some(whole).filter(|_| !parts.is_empty())) {
                    if let Ok(replacements) = self.test_strategies(smaller, &mut Failures::default(), Depth::Commit) {
                        return Ok((smaller.group.clone(), replacements));
                    }
                }
            }
        }
        Ok((estimate.group.clone(), self.test_strategies(estimate, &mut failures, Depth::Commit)?))
    }

    /// Goes on to dearer strategies if the scheduler would strand a pod. The obstacle is that of the first.
    pub(super) fn test_strategies(
        &mut self,
        Estimate { group, order, joins, .. }: &Estimate,
        failures: &mut Failures,
        depth: Depth,
    ) -> Result<Vec<Launch>, Obstacle> {
        self.set_terms(group, *joins);
        let [cheapest, dearer @ ..] = Strategy::ALL;
        let first = self.test(group, cheapest, Some(order), failures, depth);
        if first.as_ref().is_err_and(Obstacle::is_of_replay) {
            for strategy in dearer {
                if let Ok(replacements) = self.test(group, strategy, Some(order), failures, depth) {
                    return Ok(replacements);
                }
            }
        }
        first
    }

    /// The replacements, if the move pays and survives its replay. With no `order`, nothing may be bought.
    pub(super) fn test(
        &mut self,
        group: &[usize],
        strategy: Strategy,
        order: Option<&Order>,
        failures: &mut Failures,
        depth: Depth,
    ) -> Result<Vec<Launch>, Obstacle> {
        let members = self.members(group);
        let Self { decisions, payback, floor, context, .. } = self;
        self.relocator.attempt(depth == Depth::Commit, |relocator| {
            if relocator.free_room.steps > REPLAY_STEPS {
                return Err(Obstacle::Deferred);
            }
            let joined_before = relocator.may_join.then(|| relocator.joined_wishes(group));
            let pods = relocator.vacate(group);
            let (placed, left) = relocator.fill_free_room(pods, strategy.split);
            if !left.is_empty() {
                if order.is_none() {
                    return Err(Obstacle::NoCheaperPlacement);
                }
                decisions.check_backoff(&members)?;
            }
            // The estimate has weighed the least price of filling all the room.
            if strategy.split != Split::FillAll {
                payback.gain(&members, least_price(floor, &relocator.layout, &members, &left))?;
            }
            let order = strategy.order(order.unwrap_or(&Order::new(Effort::Quick)));
            let buy_and_replay = |relocator: &mut Relocator<'_>, order: &Order| {
                let trial = relocator.buy(placed.clone(), &left, order)?;
                let joined =
                    joined_before.map_or(0, |before| relocator.joined_wishes(group).saturating_sub(before).max(1));
                let whole = payback.gain(&members, trial.purchase.price)?;
                let gain = whole - payback.premium() * joined as f64;
                if gain <= 0.0 {
                    return Err(Obstacle::KeptApart { savings: Price::hourly(whole) });
                }
                relocator.verify(&trial)?;
                Ok((trial, gain))
            };
            // Most tries fail, and choosing among offerings of one price is the larger part of a purchase.
            if !left.is_empty() {
                let quote = Order { is_quote: true, ..order.clone() };
                let trial = || {
                    let pools = relocator.attempt(false, |own| {
                        let (trial, _) = buy_and_replay(own, &quote)?;
                        Ok(weight::pools_of(own, &trial))
                    })?;
                    weight::check(relocator, &members, &left, pools)
                };
                failures.run_unless_known(strategy, &left, trial)?;
            }
            if depth == Depth::Quote {
                return Ok(Vec::new());
            }
            let (trial, gain) = buy_and_replay(relocator, &order)?;
            let markup = Price::hourly(FALLBACK_SHARE * gain / trial.purchase.nodes.len().max(1) as f64);
            let launches = relocator.launches(&trial, &order, Markup::UpTo(markup));
            decisions.check_floor(&members, &launches)?;
            if let Some(obstacle) = lacks_diversity(&members, &launches, context.settings.spot_diversity) {
                return Err(obstacle);
            }
            relocator.commit(trial);
            Ok(launches)
        })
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
