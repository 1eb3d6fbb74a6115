//! A cost that no packing can beat.
//!
//! Give each item a price such that no bin's contents are ever worth more than the bin. Then all items together are
//! worth no more than any packing costs. The prices may come from anywhere; what makes the bound true is that they
//! are scaled by a proven ceiling on every shape's knapsack, not by the best contents that a heuristic found.

use super::problem::{Bin, Item, Problem, Shape, Stock, dot, fits};
use super::{Effort, knapsack, relaxation};

const ROUNDS: usize = 200;
const STEPS: usize = 60_000_000;
/// Exact search for each shape, beyond which its fractional optimum stands in.
const PROOF_STEPS: usize = 2000;
/// The multiples of a shape's price that the search tries to prove as its ceiling.
const MARKS: [f64; 4] = [1.0, 1.02, 1.05, 1.1];

/// The bound for the items that some shape holds. Quotas could only raise it, and are ignored.
pub fn lower_bound(problem: &Problem, effort: Effort) -> f64 {
    let alone = |item: usize| problem.cheapest_shape(&[(item, 1)], &[]).map(|shape| problem.shapes[shape].price);
    (0..problem.items.len())
        .filter_map(alone)
        .fold(total(problem, &least_prices(problem, effort, &mut Vec::new())), f64::max)
}

/// For each set of counts, a price for a unit of each item, such that no bins for any of those units cost less than their
/// prices' sum. Each search starts from the bins of the one before, so it is quick where the counts differ little.
pub fn least_prices_in_turn(mut problem: Problem, all_counts: impl Iterator<Item = Vec<u32>>) -> Vec<Vec<f64>> {
    let mut patterns = Vec::new();
    let prices = |counts: Vec<u32>| {
        for (item, count) in problem.items.iter_mut().zip(counts) {
            item.count = count;
        }
        least_prices(&problem, Effort::Quick, &mut patterns)
    };
    all_counts.map(prices).collect()
}

/// `patterns` are bins to start from, and become those that the relaxation has used.
fn least_prices(problem: &Problem, effort: Effort, patterns: &mut Vec<Bin>) -> Vec<f64> {
    let rates = relaxation::resource_rates(problem);
    let first = relaxation::values_at(problem, &rates);
    let by_resources = certified_at(problem, &rates);
    if problem.units() == 1 {
        return by_resources;
    }
    let mut values = vec![0.0; first.len()];
    let parts = relaxation::parts(problem);
    let share = parts.len().max(1) * if effort == Effort::Full { 1 } else { 10 };
    let known = std::mem::take(patterns);
    for part in &parts {
        let relaxed = relaxation::relax(problem, part, &mut known.clone(), &first, ROUNDS, &mut (STEPS / share));
        for (item, _) in &part.left {
            values[*item] = relaxed.values[*item];
        }
        patterns.extend(relaxed.bins.into_iter().map(|(bin, _)| bin));
    }
    let by_patterns = certified(problem, &values, |_| f64::MAX, &MARKS, PROOF_STEPS / share);
    if total(problem, &by_patterns) > total(problem, &by_resources) { by_patterns } else { by_resources }
}

/// The same from the resources alone, which is far quicker and often lower.
pub fn resource_prices(problem: &Problem) -> Vec<f64> {
    certified_at(problem, &relaxation::resource_rates(problem))
}

fn certified_at(problem: &Problem, rates: &[f64]) -> Vec<f64> {
    let filled_to_the_brim = |shape: &Shape| dot(&shape.capacity, rates) + 1e-12 * problem.units() as f64;
    certified(problem, &relaxation::values_at(problem, rates), filled_to_the_brim, &[0.0], 0)
}

fn total(problem: &Problem, prices: &[f64]) -> f64 {
    problem.items.iter().zip(prices).map(|(item, price)| price * f64::from(item.count)).sum()
}

/// Scales each value until it holds in every shape that the item could go in. No contents of a shape are worth more
/// than its `most`, which spares the search for a shape that is too dear to lower any scale.
fn certified(problem: &Problem, values: &[f64], most: impl Fn(&Shape) -> f64, marks: &[f64], steps: usize) -> Vec<f64> {
    let stock = Stock::whole(problem);
    let mut scales: Vec<Option<f64>> = vec![None; values.len()];
    let mut shapes: Vec<_> =
        problem.shapes.iter().enumerate().map(|(at, own)| (own.price / most(own), at, own)).collect();
    shapes.sort_by(|a, b| a.0.total_cmp(&b.0));
    for (least_scale, index, shape) in shapes {
        let holds = |item: &Item| shape.admits.contains(item.access) && fits(&item.demand, &shape.capacity);
        if problem
            .items
            .iter()
            .zip(&scales)
            .all(|(item, scale)| scale.is_some_and(|own| own <= least_scale) || !holds(item))
        {
            continue;
        }
        // A search that need only show that nothing beats a higher mark prunes more, and so may finish.
        let mut ceiling = f64::MAX;
        for (nth, mark) in marks.iter().map(|mark| mark * shape.price).enumerate() {
            if ceiling > mark * 1.001 {
                let fill = knapsack::fill(problem, index, &stock.left, values, mark, steps << nth);
                ceiling = ceiling.min(fill.ceiling);
            }
        }
        for (item, scale) in problem.items.iter().zip(&mut scales) {
            if ceiling > 0.0 && holds(item) {
                *scale = Some(scale.unwrap_or(f64::MAX).min(shape.price / ceiling));
            }
        }
    }
    values.iter().zip(scales).map(|(value, scale)| value * scale.unwrap_or(0.0)).collect()
}
