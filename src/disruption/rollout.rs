//! Replaces nodes that must go whatever the price: the unhealthy, the expired and the drifted.

use super::approach::Approach;
use super::candidate::Candidate;
use super::ledger::Ledger;
use super::obstacle::Obstacle;
use super::relocation::Relocator;
use crate::model::{Launch, Reason, Time};
use crate::provisioning::{Effort, Markup, Order};

/// Replay steps for all of a pass's rollouts. Moves beyond them start unreplayed.
const STEPS: usize = 100_000_000;

/// A node that is due.
#[derive(Clone, Debug)]
pub struct Due {
    pub candidate: usize,
    pub reason: Reason,
    pub since: Time,
    pub why: String,
}

/// Starts the move if its pods have somewhere to go. The budgets are the caller's to check.
pub fn replace<'a>(relocator: &mut Relocator<'a>, ledger: &mut Ledger, candidates: &[Candidate<'a>], due: &Due) {
    let candidate = &candidates[due.candidate];
    // Left to `minNodes`, a replacement that is born drifted would belong to no move, and be replaced without end.
    let is_spare = candidate.pods.is_empty() && ledger.floor(&[candidate], &[]).is_some();
    let result = if candidate.pool.replicas.is_some() || is_spare {
        replace_static(relocator, ledger, candidate, due)
    } else {
        relocate(relocator, ledger, candidate, due)
    };
    match result {
        Ok(replacements) => ledger.start(candidates, &[due.candidate], due.reason, replacements, &due.why),
        Err(obstacle) => drop(ledger.block(due.candidate, [obstacle])),
    }
}

/// If no approach survives its replay the cheapest stands: the node has to go, and a stranded pod gets a node of its own.
fn relocate(
    relocator: &mut Relocator<'_>,
    ledger: &Ledger,
    candidate: &Candidate<'_>,
    due: &Due,
) -> Result<Vec<Launch>, Obstacle> {
    let mut attempt = |approach: Approach, replayed: bool| {
        relocator.attempt(true, |relocator| {
            if replayed && relocator.holes.steps > STEPS {
                return Err(Obstacle::Deferred);
            }
            let order = approach.order(&Order::new(Effort::Quick));
            let pods = relocator.vacate(&[due.candidate]);
            let (placed, left) = relocator.share(pods, approach.way);
            if let Some(backoff) = ledger.backoff(&[candidate]).filter(|_| !left.is_empty()) {
                return Err(backoff);
            }
            let trial = relocator.buy(placed, &left, &order)?;
            if replayed {
                relocator.verify(&trial)?;
            }
            let launches = relocator.launches(&trial, &order, Markup::Any);
            relocator.adopt(trial);
            Ok(launches)
        })
    };
    let verified = Approach::ALL
        .into_iter()
        .map(|approach| attempt(approach, true))
        .find(|result| !matches!(result, Err(Obstacle::SchedulerWouldStrand(_))));
    verified.and_then(Result::ok).map_or_else(|| attempt(Approach::CHEAPEST, false), Ok)
}

/// A static pool swaps one node for one, and so does a pool at its minimum.
fn replace_static<'a>(
    relocator: &mut Relocator<'a>,
    ledger: &Ledger,
    candidate: &Candidate<'a>,
    due: &Due,
) -> Result<Vec<Launch>, Obstacle> {
    ledger.backoff(&[candidate]).map_or(Ok(()), Err)?;
    relocator.attempt(true, |relocator| {
        relocator.vacate(&[due.candidate]);
        let order = Order { pool: Some(candidate.pool.name.clone()), ..Order::new(Effort::Quick) };
        relocator.buy_static(candidate, &order).map(|launch| vec![launch]).ok_or(Obstacle::NoReplacement)
    })
}
