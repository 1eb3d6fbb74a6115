//! Rounds the relaxation: keep the bins that it is surest of, and solve again for the rest.

use super::problem::{Bin, Problem, Stock};
use super::{greedy, relaxation};

/// Rounds of pattern generation at first, and after each rounding.
const FIRST_ROUNDS: usize = 150;
const LATER_ROUNDS: usize = 8;

pub(super) struct Solved {
    pub bins: Vec<Bin>,
    /// The relaxation's price for each item.
    pub values: Vec<(usize, f64)>,
    /// The relaxation's cost: a packing that reaches it is not worth improving.
    pub floor: f64,
}

/// The first relaxation may spend `budget` steps of arithmetic, and all the later ones together as many.
pub(super) fn solve(problem: &Problem, stock: &mut Stock, first_values: &[f64], budget: usize) -> Solved {
    let mut rest = stock.clone();
    let simple = greedy::fill_all(problem, &mut rest, first_values, &[]);
    let simple_cost = problem.cost(&simple) + rest.penalty(problem);

    let mut patterns = simple.clone();
    let first = relaxation::relax(problem, stock, &mut patterns, first_values, FIRST_ROUNDS, &mut { budget });
    // An item that rides free in the relaxation must still be worth picking up.
    let values: Vec<f64> = first.values.iter().zip(first_values).map(|(dual, first)| dual + 0.02 * first).collect();
    let priced = stock.left.iter().map(|(item, _)| (*item, values[*item])).collect();

    let (mut bins, mut fractions, mut steps) = (Vec::new(), first.bins, budget);
    while round(problem, stock, fractions, &mut bins) && !stock.left.is_empty() && steps > 0 {
        fractions = relaxation::relax(problem, stock, &mut patterns, &first.values, LATER_ROUNDS, &mut steps).bins;
    }
    bins.extend(greedy::fill_all(problem, stock, &values, &first.surcharges));
    if simple_cost < problem.cost(&bins) + stock.penalty(problem) {
        bins = simple;
    }
    Solved { bins, values: priced, floor: first.cost }
}

/// Keeps the whole bins or, where there are none, the fullest fractions. Says whether it kept any.
fn round(problem: &Problem, stock: &mut Stock, mut fractions: Vec<(Bin, f64)>, bins: &mut Vec<Bin>) -> bool {
    let before = bins.len();
    fractions.sort_by(|a, b| b.1.total_cmp(&a.1));
    let any_whole = fractions.first().is_some_and(|(_, level)| *level >= 1.0 - 1e-6);
    let wanted = (fractions.iter().map(|(_, level)| level).sum::<f64>() / 6.0).ceil() as usize;
    for (bin, level) in &fractions {
        let copies = if any_whole { (level + 1e-6) as usize } else { usize::from(bins.len() - before < wanted) };
        for _ in 0..copies {
            if stock.covers(problem, bin) {
                stock.take(problem, bin);
                bins.push(bin.clone());
            }
        }
    }
    bins.len() > before
}
