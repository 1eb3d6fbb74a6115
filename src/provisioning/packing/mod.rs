//! Variable-sized vector bin packing, in plain numbers.
//!
//! A linear relaxation over generated patterns prices each item; diving rounds it to whole bins; local search then
//! repacks a few bins at a time. docs/packing.md explains why. Every loop is bounded in steps, not in time.

mod bound;
mod dive;
mod fractional;
mod greedy;
mod improve;
mod knapsack;
mod problem;
mod relaxation;
mod simplex;
mod spread;
#[cfg(test)]
mod tests;
mod unstack;

use rayon::prelude::*;

pub use bound::{least_prices_in_turn, lower_bound, resource_prices};
use problem::{Bin, Stock};
pub use problem::{Item, Problem, Shape};
pub use spread::{Load, spread};

/// The arithmetic that the relaxations of all parts share, so that a huge burst takes little longer than a large one.
const STEPS: usize = 160_000_000;

/// How hard to search.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    /// For one of thousands of trials.
    Quick,
    Full,
}

/// Packs what the quotas allow as cheaply as it can. Items that no bin holds are left out.
pub fn pack(problem: &Problem, effort: Effort, seed: u64) -> Vec<Bin> {
    let mut values = relaxation::resource_values(problem);
    let mut stock = Stock::whole(problem);
    let mut bins = Vec::new();
    let mut floor = 0.0;
    if effort == Effort::Quick && problem.quotas.is_empty() || problem.units() == 1 {
        bins = greedy::fill_all(problem, &mut stock, &values, &[]);
    } else {
        let parts = relaxation::parts(problem);
        let budget = if effort == Effort::Full { STEPS / parts.len().max(2) } else { STEPS / 200 };
        let solve = |mut part: Stock| dive::solve(problem, &mut part, &values, budget);
        let solved: Vec<dive::Solved> = if problem.quotas.is_empty() && parts.len() > 1 {
            parts.into_par_iter().map(solve).collect()
        } else {
            let in_turn = |part: Stock| {
                let solved = solve(Stock { quotas: stock.quotas.clone(), ..part });
                for bin in &solved.bins {
                    problem.charge(bin.shape, &mut stock.quotas, 1.0);
                }
                solved
            };
            parts.into_iter().map(in_turn).collect()
        };
        stock = Stock::whole(problem);
        for part in solved {
            for (item, value) in part.values {
                values[item] = value;
            }
            for bin in &part.bins {
                stock.take(problem, bin);
            }
            bins.extend(part.bins);
            floor += part.floor;
        }
    }
    improve::improve(problem, bins, stock, &values, floor, effort, seed)
}
