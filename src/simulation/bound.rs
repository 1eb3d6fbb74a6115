//! The time-integral of a lower bound on the price of nodes for the pods that ran.
//!
//! The provisioning planner can give each of a set of pods a price, such that no nodes for any subset cost less than
//! that subset's prices. So the run is cut into periods, each is priced once for the most pods of each class that it
//! ever has, and those prices hold at every moment in it. Shorter periods give a higher bound; all give a true one.

use std::collections::BTreeMap;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::Results;
use super::results::hours;
use crate::model::{Learned, Pod, PodClass, Settings, Shared, Snapshot, Span, Time};
use crate::provisioning::{Buyer, Need, prepare};
use crate::scheduling::NodeScope;

/// Each period takes a search, and a pass over its pods. These cap the number of searches, and the pods in all.
const MOST_PERIODS: usize = 4000;
const MOST_PRICED_PODS: usize = 1_000_000;
/// Beyond so many periods the bound rises by a thousandth or less, so only small clusters get more, for so many pods.
const USUAL_PERIODS: usize = 300;
const PRICED_PODS: usize = 100_000;
/// So many periods are priced one after another, each starting from the answer for the last.
const PERIODS_IN_TURN: usize = 16;
/// How many of one moment's changes are searched for the one that a change undoes.
const UNDONE_WITHIN: usize = 256;

/// How many pods of each class had a node, over time. What DaemonSets ask is part of a node's overhead instead.
#[derive(Default)]
pub(super) struct Occupancy {
    /// One pod for each class, with nothing that ties it to other pods or to volumes.
    samples: Vec<Pod>,
    places: FxHashMap<Shared<PodClass>, usize>,
    moments: Vec<Moment>,
}

/// A number of pods for each class, by its place.
type Crowd = BTreeMap<usize, i64>;

struct Moment {
    at: Span,
    /// A class by its place, and by how much its count changed.
    changes: Vec<(usize, i64)>,
}

impl Occupancy {
    pub fn note(&mut self, at: Span, pod: &Pod, change: i64) {
        if pod.belongs_to_node() {
            return;
        }
        let place = *self.places.entry(pod.class.clone()).or_insert_with(|| {
            self.samples.push(Pod { key: pod.key.clone(), class: pod.class.clone(), ..Pod::default() });
            self.samples.len() - 1
        });
        match self.moments.last_mut().filter(|last| last.at == at) {
            // An evicted pod's successor that has a node at once changes nothing.
            Some(last)
                if let Some(undone) =
                    last.changes.iter().rev().take(UNDONE_WITHIN).position(|own| *own == (place, -change)) =>
            {
                last.changes.swap_remove(last.changes.len() - 1 - undone);
                self.moments.pop_if(|last| last.changes.is_empty());
            }
            Some(last) => last.changes.push((place, change)),
            None => self.moments.push(Moment { at, changes: vec![(place, change)] }),
        }
    }

    /// Fills in the bound. `market` has the pools, the DaemonSets and the catalogue, and no nodes.
    pub fn integrate(&self, results: &mut Results, market: &Snapshot, settings: &Settings) {
        let peak = self.peak().max(1);
        let periods = (PRICED_PODS / peak).max(USUAL_PERIODS.min(MOST_PRICED_PODS / peak)).clamp(1, MOST_PERIODS);
        let per_period = self.moments.len().div_ceil(periods).max(1);
        let mut counts = vec![0; self.samples.len()];
        let crowd = |period: &[Moment]| {
            let mut most = vec![0; counts.len()];
            for moment in period {
                moment.apply(&mut counts);
                for (most, count) in most.iter_mut().zip(&counts) {
                    *most = (*most).max(*count);
                }
            }
            most.into_iter().enumerate().filter(|(_, count)| *count > 0).collect()
        };
        let crowds: Vec<Crowd> = self.moments.chunks(per_period).map(crowd).collect();
        let start = results.start;
        let prices: Vec<_> =
            crowds.par_chunks(PERIODS_IN_TURN).flat_map_iter(|own| self.prices(own, market, settings, start)).collect();

        counts.fill(0);
        for (index, moment) in self.moments.iter().enumerate() {
            moment.apply(&mut counts);
            let price: f64 = prices[index / per_period].iter().map(|(place, each)| counts[*place] as f64 * each).sum();
            let until = self.moments.get(index + 1).map_or(results.length, |next| next.at);
            results.lower_bound += price * hours(until - moment.at);
            results.spread((moment.at, until), |slice, share| slice.lower_bound += price * share);
        }
    }

    fn peak(&self) -> usize {
        let totals = self.moments.iter().scan(0, |total, moment| {
            *total += moment.changes.iter().map(|(_, change)| change).sum::<i64>();
            Some(*total)
        });
        totals.max().unwrap_or(0) as usize
    }

    /// For each crowd, the hourly price of one pod of each class in it.
    fn prices(&self, crowds: &[Crowd], market: &Snapshot, settings: &Settings, now: Time) -> Vec<BTreeMap<usize, f64>> {
        let mut all = Crowd::new();
        for (place, count) in crowds.iter().flatten() {
            all.entry(*place).and_modify(|most| *most = (*most).max(*count)).or_insert(*count);
        }
        let pods = all.iter().flat_map(|(place, count)| (0..*count).map(|_| (&self.samples[*place], Need::Trial)));
        let (mut layout, pending) = prepare(market, Learned::nothing(), settings, NodeScope::Cluster, pods.collect());
        let places: Vec<usize> = pending.iter().map(|own| self.places[&own.pod.class]).collect();
        let subset = |crowd: &Crowd| {
            let mut left = crowd.clone();
            let is_in = |place| {
                left.get_mut(place).is_some_and(|count| {
                    *count -= 1;
                    *count >= 0
                })
            };
            places.iter().map(is_in).collect()
        };
        let subsets: Vec<Vec<bool>> = crowds.iter().map(subset).collect();
        let prices = Buyer::new(&mut layout, &pending, settings, now).least_prices(&layout, &pending, &subsets);
        prices.into_iter().map(|by_pod| places.iter().copied().zip(by_pod).collect()).collect()
    }
}

impl Moment {
    fn apply(&self, counts: &mut [i64]) {
        for (place, change) in &self.changes {
            counts[*place] += change;
        }
    }
}
