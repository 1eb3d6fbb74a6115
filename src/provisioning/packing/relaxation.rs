//! The linear relaxation: how many bins of each pattern, with fractions allowed, found by generating patterns.

use rustc_hash::FxHashSet;

use super::knapsack;
use super::problem::{Bin, Problem, Stock, dot};
use super::simplex::Simplex;

/// The most items in one linear program. A pivot costs the square of this.
const MOST_ROWS: usize = 160;
/// A pattern must beat its price by this share to be worth adding.
const GAIN: f64 = 2e-4;
/// How much of the running average of the duals each round keeps.
const STEADINESS: f64 = 0.9;
const SEARCH_STEPS: usize = 120;
/// What one knapsack call is charged for each item in stock.
const STEPS_PER_ITEM: usize = 250;

pub(super) struct Relaxed {
    /// Each pattern in use, with how many bins of it.
    pub bins: Vec<(Bin, f64)>,
    /// What one more unit of each item would cost; 0 for items that are not in stock.
    pub values: Vec<f64>,
    /// What one more unit of each quota would save.
    pub surcharges: Vec<f64>,
    pub cost: f64,
}

/// Splits the items into parts that are small enough to solve, each a cross-section of the whole.
pub(super) fn parts(problem: &Problem) -> Vec<Stock> {
    let whole = Stock::whole(problem);
    let count = whole.left.len().div_ceil(MOST_ROWS);
    // An even number keeps two cores busy. It must not depend on the machine, or plans would.
    let count = if count > 1 && problem.quotas.is_empty() { count.next_multiple_of(2) } else { count };
    let mut dealt = whole.left.clone();
    let mut parts = vec![Stock { left: Vec::new(), quotas: whole.quotas }; count];
    let bulk = |(item, count): &(usize, u32)| problem.alone[*item].unwrap_or(0.0) * f64::from(*count);
    dealt.sort_by(|a, b| problem.items[b.0].rank.cmp(&problem.items[a.0].rank).then(bulk(b).total_cmp(&bulk(a))));
    for (place, entry) in dealt.into_iter().enumerate() {
        // Parts that share a quota are solved in turn, so the higher ranks go in the first ones.
        parts[if problem.quotas.is_empty() { place % count } else { place / MOST_ROWS }].left.push(entry);
    }
    for part in &mut parts {
        part.left.sort_unstable();
    }
    parts
}

/// A first price for each item, from what its resources cost if bins could be cut to measure.
pub(super) fn resource_values(problem: &Problem) -> Vec<f64> {
    values_at(problem, &resource_rates(problem))
}

pub(super) fn values_at(problem: &Problem, rates: &[f64]) -> Vec<f64> {
    problem.items.iter().map(|item| dot(&item.demand, rates).max(1e-12)).collect()
}

/// What a unit of each dimension costs in such bins.
pub(super) fn resource_rates(problem: &Problem) -> Vec<f64> {
    let total = problem.load(&Stock::whole(problem).left);
    let rows: Vec<(f64, f64)> = total.iter().map(|total| (f64::from(*total > 0.0), 1e7)).collect();
    let mut program = Simplex::new(&rows);
    for shape in &problem.shapes {
        let shares = shape.capacity.iter().zip(&total).map(|(capacity, total)| (capacity / total.max(1.0)).min(1.0));
        program.add_column(shape.cost(), shares.enumerate().collect());
    }
    program.solve(&mut 1_000_000);
    // A resource that is in surplus is not quite free, or an item that asks for nothing else would be worthless.
    let floor = 1e-3 * program.duals().sum::<f64>();
    program.duals().zip(&total).map(|(dual, total)| dual.max(floor) / total.max(1.0)).collect()
}

/// Solves the relaxation for the stock, starting from `patterns` and adding to them. `guess` is what the items are
/// thought to be worth.
pub(super) fn relax(
    problem: &Problem,
    stock: &Stock,
    patterns: &mut Vec<Bin>,
    guess: &[f64],
    rounds: usize,
    steps: &mut usize,
) -> Relaxed {
    let needs = stock.left.iter().map(|(item, count)| (f64::from(*count), problem.penalty(*item)));
    // Each quota is scaled to 1.
    let rows: Vec<(f64, f64)> = needs.chain(stock.quotas.iter().map(|_| (-1.0, f64::MAX / 4.0))).collect();
    let mut program = Simplex::new(&rows);
    let mut known = FxHashSet::default();
    let mut fresh: Vec<Bin> =
        singles(problem, stock).chain(patterns.drain(..).filter_map(|bin| stock.clip(problem, &bin))).collect();
    let mut values = vec![0.0; problem.items.len()];
    let mut steady = guess.to_vec();
    let mut surcharges = Vec::new();
    for round in 0..=rounds {
        for bin in fresh.drain(..).filter(|bin| known.insert(bin.clone())) {
            let row = |item: usize| stock.left.partition_point(|(own, _)| *own < item);
            let covered = bin.contents.iter().map(|(item, count)| (row(*item), f64::from(*count)));
            let charges = problem.shapes[bin.shape]
                .charges
                .iter()
                .zip(&stock.quotas)
                .map(|(charge, left)| -charge / left.max(1.0));
            program.add_column(
                problem.shapes[bin.shape].cost(),
                covered.chain((stock.left.len()..).zip(charges)).collect(),
            );
            patterns.push(bin);
        }
        // The first solve always finishes, so that there is something to round.
        let mut grace = 40 * rows.len().pow(2) * rows.len().max(30);
        program.solve(if round == 0 { &mut grace } else { steps });
        let mut duals = program.duals();
        for ((item, _), dual) in stock.left.iter().zip(duals.by_ref()) {
            values[*item] = dual;
        }
        surcharges = duals.zip(&stock.quotas).map(|(dual, left)| dual / left.max(1.0)).collect();
        if round == rounds || *steps == 0 {
            break;
        }
        // The duals of a young program swing wildly, and patterns made for them are of no use to the next. So patterns
        // are made for a running average first, and for the duals themselves only when that finds none.
        for (item, _) in &stock.left {
            steady[*item] += (1.0 - STEADINESS) * (values[*item] - steady[*item]);
        }
        for guide in [&steady, &values] {
            for (index, shape) in problem.shapes.iter().enumerate().filter(|(_, shape)| shape.within(&stock.quotas)) {
                let price = shape.cost() + dot(&shape.charges, &surcharges);
                let fill = knapsack::fill(problem, index, &stock.left, guide, price * (1.0 + GAIN), SEARCH_STEPS);
                *steps = steps.saturating_sub(
                    stock.left.len() * if fill.contents.is_empty() { STEPS_PER_ITEM / 8 } else { STEPS_PER_ITEM },
                );
                let bin = Bin { shape: index, contents: fill.contents };
                if bin.value(&values) > price * (1.0 + GAIN) && !known.contains(&bin) {
                    fresh.push(bin);
                }
            }
            if !fresh.is_empty() {
                break;
            }
        }
        if fresh.is_empty() {
            break;
        }
    }
    let bins = program.solution().map(|(pattern, level)| (patterns[pattern].clone(), level)).collect();
    Relaxed { bins, values, surcharges, cost: program.objective() }
}

/// For each item, the bin of it alone that costs least per unit.
fn singles(problem: &Problem, stock: &Stock) -> impl Iterator<Item = Bin> {
    stock.left.iter().filter_map(|&(item, count)| {
        let own = &problem.items[item];
        let usable = problem
            .shapes
            .iter()
            .enumerate()
            .filter(|(_, shape)| shape.admits.contains(own.access) && shape.within(&stock.quotas));
        let filled = usable.map(|(index, shape)| {
            (index, count.min(problem.caps[item]).min(super::problem::times(&own.demand, &shape.capacity)))
        });
        let unit_cost = |(shape, units): &(usize, u32)| problem.shapes[*shape].cost() / f64::from(*units);
        let (shape, units) =
            filled.filter(|(_, units)| *units > 0).min_by(|a, b| unit_cost(a).total_cmp(&unit_cost(b)))?;
        Some(Bin { shape, contents: vec![(item, units)] })
    })
}
