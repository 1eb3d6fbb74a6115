//! When the pools' budgets and maintenance windows are shut.

use super::{Closure, Results};
use crate::disruption::budget::{self, Usage};
use crate::model::{Pool, Reason, Snapshot, Time};

pub(super) fn mark(results: &mut Results, objects: &Snapshot) {
    results.pools = objects.pools.len();
    for index in 0..results.slices.len() {
        let (from, to) = results.extent(index);
        for pool in objects.pools.values() {
            let shut = |reason: &Reason| is_shut(pool, *reason, results.start + from, results.start + to);
            let reasons: Vec<Reason> = Reason::ALL.into_iter().filter(shut).collect();
            if !reasons.is_empty() {
                results.slices[index].closures.push(Closure { pool: pool.name.clone(), reasons });
            }
        }
    }
}

/// A percentage rounds up, so a pool of one node shows whether any size of pool could move.
fn is_shut(pool: &Pool, reason: Reason, from: Time, to: Time) -> bool {
    let usage = Usage { total: 1, ..Usage::default() };
    let mut during = budget::timeline(pool, &usage, reason, from).take_while(|(time, _)| *time < to);
    during.all(|(_, allowance)| allowance.is_some_and(|allowance| allowance.cap == 0))
}
