//! Seeded problems, judged by plain loops and, where they are small enough, by trying every packing.

use fixedbitset::FixedBitSet;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::spread::Load;
use super::*;

fn random_problem(seed: u64, most_units: u32, with_quota: bool) -> Problem {
    let mut random = Pcg64Mcg::seed_from_u64(seed);
    let mut shapes: Vec<Shape> = (0..random.random_range(2..7))
        .map(|_| {
            let (cpu, memory) = (f64::from(random.random_range(4..20)), f64::from(random.random_range(4..40)));
            Shape {
                price: (cpu * 0.03 + memory * 0.005) * random.random_range(0.8..1.3),
                capacity: vec![cpu, memory, 6.0],
                admits: (0..2).filter(|access| *access == 0 || random.random_bool(0.6)).collect::<FixedBitSet>(),
                charges: if with_quota { vec![cpu] } else { Vec::new() },
            }
        })
        .collect();
    shapes.sort_by(|a, b| a.price.total_cmp(&b.price));
    let items = (0..random.random_range(1..4))
        .map(|_| {
            let counter = random.random_range(0..6);
            Item {
                demand: vec![f64::from(random.random_range(1..7)), f64::from(random.random_range(1..12)), 1.0],
                count: random.random_range(1..=most_units),
                access: random.random_range(0..2),
                marks: if counter < 2 { vec![(counter, 1)] } else { Vec::new() },
                limits: if counter < 2 && random.random_bool(0.7) {
                    vec![(counter, random.random_range(1..3))]
                } else {
                    Vec::new()
                },
                rank: 0,
            }
        })
        .collect();
    Problem::new(items, shapes, if with_quota { vec![f64::from(random.random_range(10..60))] } else { Vec::new() })
}

fn is_valid(problem: &Problem, shape: &Shape, units: &[usize]) -> bool {
    let items = || units.iter().map(|item| &problem.items[*item]);
    let counted = |counter: usize| {
        items().flat_map(|item| &item.marks).filter(|mark| mark.0 == counter).map(|mark| mark.1).sum::<u32>()
    };
    (0..3).all(|dimension| items().map(|item| item.demand[dimension]).sum::<f64>() <= shape.capacity[dimension])
        && items().all(|item| {
            shape.admits.contains(item.access) && item.limits.iter().all(|(counter, most)| counted(*counter) <= *most)
        })
}

/// The cheapest cost over every partition of the units that some shape holds.
fn optimum(problem: &Problem) -> f64 {
    let all =
        problem.items.iter().enumerate().flat_map(|(index, item)| std::iter::repeat_n(index, item.count as usize));
    let units: Vec<usize> =
        all.filter(|item| problem.shapes.iter().any(|shape| is_valid(problem, shape, &[*item]))).collect();
    let one_bin = |set: usize| {
        let chosen: Vec<usize> = (0..units.len()).filter(|bit| set >> bit & 1 == 1).map(|bit| units[bit]).collect();
        problem.shapes.iter().find(|shape| is_valid(problem, shape, &chosen)).map_or(f64::MAX, |shape| shape.price)
    };
    let mut best: Vec<f64> = (0..1 << units.len()).map(one_bin).collect();
    best[0] = 0.0;
    for set in 1..best.len() {
        for part in (1..set).filter(|part| part & set == *part) {
            best[set] = best[set].min(best[part] + best[set ^ part]);
        }
    }
    best[best.len() - 1]
}

fn solve(problem: &Problem) -> Vec<Load> {
    let services: Vec<Vec<usize>> =
        problem.items.iter().enumerate().map(|(index, item)| vec![index; item.count as usize]).collect();
    spread(problem, &pack(problem, Effort::Full, 0), &services)
}

fn price(problem: &Problem, loads: &[Load]) -> f64 {
    loads.iter().map(|load| problem.shapes[load.shape].price).sum()
}

#[test]
fn every_bin_is_valid_and_no_quota_is_passed() {
    for seed in 0..120 {
        let problem = random_problem(seed, 12, seed % 2 == 0);
        let loads = solve(&problem);
        for load in &loads {
            let units: Vec<usize> = load.units.iter().map(|unit| unit.0).collect();
            assert!(!units.is_empty() && is_valid(&problem, &problem.shapes[load.shape], &units), "seed {seed}");
        }
        let mut units: Vec<_> = loads.iter().flat_map(|load| load.units.clone()).collect();
        let placed = units.len();
        units.sort_unstable();
        units.dedup();
        assert_eq!(units.len(), placed, "seed {seed}: a unit is in two bins");
        match problem.quotas.first() {
            Some(quota) => assert!(
                loads.iter().map(|load| problem.shapes[load.shape].charges[0]).sum::<f64>() <= *quota,
                "seed {seed}"
            ),
            None => {
                let placeable = problem.items.iter().zip(&problem.alone).filter(|(_, alone)| alone.is_some());
                assert_eq!(placed, placeable.map(|(item, _)| item.count as usize).sum::<usize>(), "seed {seed}");
            }
        }
    }
}

#[test]
fn the_bound_never_passes_the_true_optimum_and_the_packing_nearly_always_meets_it() {
    let mut missed = 0;
    for seed in 0..150 {
        let problem = random_problem(seed, 3, false);
        let (best, found) = (optimum(&problem), price(&problem, &solve(&problem)));
        for effort in [Effort::Quick, Effort::Full] {
            assert!(lower_bound(&problem, effort) <= best + 1e-9, "seed {seed}");
        }
        assert!(found >= best - 1e-9, "seed {seed}");
        missed += usize::from(found > best * 1.002);
    }
    assert!(missed <= 3, "{missed} of 150 packings were dearer than the optimum");
}
