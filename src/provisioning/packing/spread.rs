//! Deals the units into the packed bins so that no service has its replicas together where that saves nothing.

use rustc_hash::FxHashMap;

use super::knapsack::put;
use super::problem::{Bin, Contents, Problem, add, fits};

/// How many exchanges may be looked at in all, and for one unit.
const LOOKS: usize = 3_000_000;
const LOOKS_PER_UNIT: usize = 600;

/// One unit: its item, and its place among that item's units.
pub type Unit = (usize, usize);

#[derive(Clone, Debug)]
pub struct Load {
    pub shape: usize,
    pub units: Vec<Unit>,
}

impl Load {
    fn contents(&self) -> Contents {
        contents_of(&self.units)
    }
}

fn contents_of(units: &[Unit]) -> Contents {
    let mut contents = Contents::new();
    units.iter().for_each(|(item, _)| put(&mut contents, *item, 1));
    contents
}

/// `services` numbers the service of each unit of each item; units of one service should be next to each other.
pub fn spread(problem: &Problem, bins: &[Bin], services: &[Vec<usize>]) -> Vec<Load> {
    let mut loads = deal(problem, bins);
    let mut quotas = problem.quotas.clone();
    bins.iter().for_each(|bin| problem.charge(bin.shape, &mut quotas, 1.0));
    let service = |(item, place): Unit| services[item][place];
    let mut at = 0;
    while at < loads.len() {
        match split(problem, &loads[at], &mut quotas, &service) {
            Some(parts) => drop(loads.splice(at..=at, parts)),
            None => at += 1,
        }
    }
    unstack(problem, &mut loads, &service);
    loads
}

/// Interleaves each item's places in the bins, so that neighbouring units land in different ones.
fn deal(problem: &Problem, bins: &[Bin]) -> Vec<Load> {
    let mut places: Vec<Vec<(f64, usize)>> = vec![Vec::new(); problem.items.len()];
    for (index, bin) in bins.iter().enumerate() {
        for (item, count) in &bin.contents {
            places[*item].extend((0..*count).map(|nth| ((f64::from(nth) + 0.5) / f64::from(*count), index)));
        }
    }
    let mut loads: Vec<Load> = bins.iter().map(|bin| Load { shape: bin.shape, units: Vec::new() }).collect();
    for (item, places) in places.iter_mut().enumerate() {
        places.sort_by(|a, b| a.0.total_cmp(&b.0));
        places.iter().enumerate().for_each(|(unit, (_, bin))| loads[*bin].units.push((item, unit)));
    }
    loads
}

/// Several smaller bins in place of one that holds a service twice, if they cost no more.
fn split(problem: &Problem, load: &Load, quotas: &mut Vec<f64>, service: &impl Fn(Unit) -> usize) -> Option<Vec<Load>> {
    let mut units = load.units.clone();
    units.sort_by_key(|unit| service(*unit));
    if units.windows(2).all(|pair| service(pair[0]) != service(pair[1])) {
        return None;
    }
    [2, 3, 4, units.len()].into_iter().filter(|count| *count <= units.len()).find_map(|count| {
        let (mut left, mut money) = (quotas.clone(), problem.shapes[load.shape].price + 1e-10);
        problem.charge(load.shape, &mut left, -1.0);
        let part = |first: usize| {
            let units: Vec<Unit> = units.iter().copied().skip(first).step_by(count).collect();
            let shape = problem.cheapest_shape(&contents_of(&units), &left)?;
            problem.charge(shape, &mut left, 1.0);
            money -= problem.shapes[shape].price;
            (money >= 0.0).then_some(Load { shape, units })
        };
        let parts = (0..count).map(part).collect::<Option<Vec<Load>>>()?;
        *quotas = left;
        Some(parts)
    })
}

/// Moves or exchanges single units while some bin has more than half of a service.
fn unstack(problem: &Problem, loads: &mut [Load], service: &impl Fn(Unit) -> usize) {
    let (mut totals, mut counts) = (FxHashMap::<usize, u32>::default(), FxHashMap::<(usize, usize), u32>::default());
    let mut rooms = Vec::new();
    for (bin, load) in loads.iter().enumerate() {
        for unit in &load.units {
            *totals.entry(service(*unit)).or_default() += 1;
            *counts.entry((service(*unit), bin)).or_default() += 1;
        }
        rooms.push(problem.shapes[load.shape].capacity.clone());
        add(&mut rooms[bin], &problem.load(&load.contents()), -1.0);
    }
    let demand = |unit: Unit| &problem.items[unit.0].demand;
    let (mut looks, mut needed) = (LOOKS, vec![0.0; problem.dimensions()]);
    for from in 0..loads.len() {
        for place in (0..loads[from].units.len()).rev() {
            let unit = loads[from].units[place];
            let count = |unit: Unit, bin: usize| counts.get(&(service(unit), bin)).copied().unwrap_or(0);
            if count(unit, from) <= totals[&service(unit)].div_ceil(2) {
                continue;
            }
            // Whether the bin can take one unit for another, or for none.
            let mut takes = |bin: usize, coming: Option<Unit>, going: Option<Unit>| {
                needed.fill(0.0);
                coming.into_iter().for_each(|unit| add(&mut needed, demand(unit), 1.0));
                going.into_iter().for_each(|unit| add(&mut needed, demand(unit), -1.0));
                let admitted = |unit: Unit| {
                    problem.shapes[loads[bin].shape].admits.contains(problem.items[unit.0].access)
                        && problem.allowance(unit.0, &loads[bin].contents()) > 0
                };
                fits(&needed, &rooms[bin]) && coming.is_none_or(admitted)
            };
            let others = (1..loads.len())
                .map(|step| (from + step) % loads.len())
                .filter(|to| count(unit, *to) + 1 < count(unit, from));
            let offers = others.flat_map(|to| {
                [None]
                    .into_iter()
                    .chain(loads[to].units.iter().copied().enumerate().map(Some))
                    .map(move |other| (to, other))
            });
            let found = offers.take(LOOKS_PER_UNIT.min(looks)).inspect(|_| looks -= 1).find(|(to, other)| {
                let other = other.map(|(_, other)| other);
                takes(*to, Some(unit), other)
                    && takes(from, other, Some(unit))
                    && other
                        .is_none_or(|other| service(other) != service(unit) && count(other, from) < count(other, *to))
            });
            let Some((to, other)) = found else { continue };
            loads[from].units.swap_remove(place);
            let other = other.map(|(place, _)| (loads[to].units.swap_remove(place), to, from));
            for (unit, from, to) in [(unit, from, to)].into_iter().chain(other) {
                loads[to].units.push(unit);
                add(&mut rooms[from], demand(unit), 1.0);
                add(&mut rooms[to], demand(unit), -1.0);
                *counts.entry((service(unit), from)).or_default() -= 1;
                *counts.entry((service(unit), to)).or_default() += 1;
            }
        }
    }
}
