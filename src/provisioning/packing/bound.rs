//! A cost that no packing can beat.
//!
//! Give each item a price such that no bin's contents are ever worth more than the bin. Then all items together are
//! worth no more than any packing costs. The prices may come from anywhere; what makes the bound true is that they
//! are scaled by a proven ceiling on every shape's knapsack, not by the best contents that a heuristic found.

use super::problem::{Problem, Stock, fits};
use super::{Effort, greedy, knapsack, relaxation};

const ROUNDS: usize = 200;
const STEPS: usize = 60_000_000;
/// Exact search for each shape, beyond which its fractional optimum stands in.
const PROOF_STEPS: usize = 4000;

/// The bound for the items that some shape holds. Quotas could only raise it, and are ignored.
pub fn lower_bound(problem: &Problem, effort: Effort) -> f64 {
    let first = relaxation::resource_values(problem);
    let alone = |item: usize| problem.cheapest_shape(&[(item, 1)], &[]).map(|shape| problem.shapes[shape].price);
    let one_unit = (0..problem.items.len()).filter_map(alone).fold(0.0, f64::max);
    let by_resources = certified(problem, &first, 0).max(one_unit);
    if effort == Effort::Quick || problem.units() == 1 {
        return by_resources;
    }
    let mut values = vec![0.0; first.len()];
    let parts = relaxation::parts(problem);
    for part in &parts {
        let mut patterns = greedy::fill_all(problem, &mut part.clone(), &first, &[]);
        let relaxed = relaxation::relax(problem, part, &mut patterns, ROUNDS, &mut (STEPS / parts.len()));
        part.left.iter().for_each(|(item, _)| values[*item] = relaxed.values[*item]);
    }
    by_resources.max(certified(problem, &values, PROOF_STEPS / parts.len().max(1)))
}

fn certified(problem: &Problem, values: &[f64], steps: usize) -> f64 {
    let stock = Stock::whole(problem);
    let mut scales = vec![f64::MAX; values.len()];
    for (index, shape) in problem.shapes.iter().enumerate() {
        let ceiling = knapsack::fill(problem, index, &stock.left, values, shape.price / 2.0, steps).ceiling;
        for (item, scale) in problem.items.iter().zip(&mut scales) {
            if ceiling > 0.0 && shape.admits.contains(item.access) && fits(&item.demand, &shape.capacity) {
                *scale = scale.min(shape.price / ceiling);
            }
        }
    }
    let worth = stock.left.iter().filter(|(item, _)| values[*item] > 0.0);
    worth.map(|(item, count)| values[*item] * scales[*item] * f64::from(*count)).sum()
}
