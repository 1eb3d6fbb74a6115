//! The most valuable contents for one bin.

use super::fractional::{self, Fractional};
use super::problem::{Contents, Problem, add, dot, fits, times};

/// The most exchanges of one item for another.
const EXCHANGES: usize = 12;
const SLACK: f64 = 1e-9;

#[derive(Clone, Debug, Default)]
pub(super) struct Fill {
    pub contents: Contents,
    pub value: f64,
    /// No contents are worth more than this, or than the floor that the search was given.
    pub ceiling: f64,
}

struct Candidate<'p> {
    item: usize,
    demand: &'p [f64],
    value: f64,
    most: u32,
    /// What one unit weighs.
    bulk: f64,
    density: f64,
}

struct Knapsack<'p> {
    problem: &'p Problem,
    capacity: &'p [f64],
    candidates: Vec<Candidate<'p>>,
    /// What a unit of each dimension weighs.
    weights: Vec<f64>,
    best: Contents,
    best_value: f64,
    floor: f64,
    steps: usize,
}

/// Fills one bin from what is `left`, taking at most `steps` of exact search. It gives up once it knows that nothing
/// is worth more than `floor`.
pub(super) fn fill(
    problem: &Problem,
    shape: usize,
    left: &[(usize, u32)],
    values: &[f64],
    floor: f64,
    steps: usize,
) -> Fill {
    let shape = &problem.shapes[shape];
    let mut candidates = Vec::with_capacity(left.len());
    for &(item, count) in left {
        let demand = &problem.items[item].demand;
        if values[item] > 0.0 && shape.admits.contains(problem.items[item].access) && fits(demand, &shape.capacity) {
            let most = count.min(problem.caps[item]).min(times(demand, &shape.capacity));
            candidates.push(Candidate { item, demand, value: values[item], most, bulk: 0.0, density: 0.0 });
        }
    }
    let all: f64 = candidates.iter().map(|candidate| candidate.value * f64::from(candidate.most)).sum();
    if all <= floor {
        return Fill { ceiling: all, ..Fill::default() };
    }
    let capacity = &shape.capacity;
    let offers: Vec<_> = candidates.iter().map(|own| (own.demand, own.value, f64::from(own.most))).collect();
    let Fractional { rates, units, mut ceiling } = fractional::solve(&offers, capacity, floor);
    if ceiling <= floor {
        return Fill { ceiling, ..Fill::default() };
    }
    let rounded = candidates.iter().zip(units).map(|(own, units)| (own.item, own.most.min((units + 1e-6) as u32)));
    let rounded: Contents = rounded.filter(|(_, units)| *units > 0).collect();
    let mut knapsack = Knapsack {
        problem,
        capacity,
        candidates,
        weights: Vec::new(),
        best: Vec::new(),
        best_value: 0.0,
        floor,
        steps,
    };
    knapsack.weigh(&rates);
    knapsack.complete(Vec::new(), values);
    if !rounded.is_empty() && fits(&problem.load(&rounded), capacity) && problem.counters_allow(&rounded) {
        knapsack.complete(rounded, values);
    }
    if knapsack.search(0, &mut capacity.clone(), &mut Vec::new(), 0.0) {
        ceiling = knapsack.best_value.max(floor) * (1.0 + SLACK);
    } else {
        knapsack.exchange();
    }
    knapsack.best.retain(|(_, count)| *count > 0);
    knapsack.best.sort_unstable();
    Fill { contents: knapsack.best, value: knapsack.best_value, ceiling }
}

impl Knapsack<'_> {
    /// Makes the dimensions act as one, at the fractional optimum's rates. None is quite weightless.
    fn weigh(&mut self, rates: &[f64]) {
        let least = 1e-3 * dot(rates, self.capacity).max(1e-9);
        self.weights =
            rates.iter().zip(self.capacity).map(|(rate, capacity)| rate + least / capacity.max(1.0)).collect();
        for candidate in &mut self.candidates {
            candidate.bulk = dot(candidate.demand, &self.weights).max(1e-18);
            candidate.density = candidate.value / candidate.bulk;
        }
        self.candidates.sort_by(|a, b| b.density.total_cmp(&a.density));
    }

    /// Adds a few units at a time of whatever is worth most for the room that is scarcest, so that CPU and memory
    /// run out together.
    fn complete(&mut self, mut contents: Contents, values: &[f64]) {
        let mut room = self.capacity.to_vec();
        add(&mut room, &self.problem.load(&contents), -1.0);
        let mut open: Vec<(usize, u32)> =
            self.candidates.iter().map(|own| own.most - count_of(&contents, own.item)).enumerate().collect();
        let mut scarcity = vec![0.0; room.len()];
        loop {
            open.retain(|(at, most)| *most > 0 && fits(self.candidates[*at].demand, &room));
            for (dimension, scarcity) in scarcity.iter_mut().enumerate() {
                *scarcity = self.weights[dimension] * self.capacity[dimension] / room[dimension].max(1.0);
            }
            let worth =
                |(at, _): &(usize, u32)| self.candidates[*at].value / dot(self.candidates[*at].demand, &scarcity);
            let Some((place, _)) = open.iter().map(worth).enumerate().max_by(|a, b| a.1.total_cmp(&b.1)) else { break };
            let (candidate, most) = (&self.candidates[open[place].0], &mut open[place].1);
            let units = times(candidate.demand, &room)
                .div_ceil(3)
                .min(*most)
                .min(self.problem.allowance(candidate.item, &contents));
            *most = if units == 0 { 0 } else { *most - units };
            add(&mut room, candidate.demand, -f64::from(units));
            put(&mut contents, candidate.item, units);
        }
        let value = contents.iter().map(|(item, count)| values[*item] * f64::from(*count)).sum();
        if value > self.best_value {
            (self.best, self.best_value) = (contents, value);
        }
    }

    /// Branch and bound over the candidates from `first` on. Says whether it looked everywhere.
    fn search(&mut self, first: usize, room: &mut [f64], chosen: &mut Contents, value: f64) -> bool {
        if value > self.best_value * (1.0 + SLACK) {
            self.best_value = value;
            self.best.clone_from(chosen);
        }
        for at in first..self.candidates.len() {
            let Candidate { item, demand, value: worth, most, .. } = self.candidates[at];
            if !fits(demand, room) {
                continue;
            }
            if value + self.promise(at, room) <= self.best_value.max(self.floor) * (1.0 + SLACK) {
                return true;
            }
            for units in (1..=most.min(times(demand, room)).min(self.problem.allowance(item, chosen))).rev() {
                let Some(steps) = self.steps.checked_sub(1) else { return false };
                self.steps = steps;
                add(room, demand, -f64::from(units));
                chosen.push((item, units));
                let complete = self.search(at + 1, room, chosen, value + worth * f64::from(units));
                chosen.pop();
                add(room, demand, f64::from(units));
                if !complete {
                    return false;
                }
            }
        }
        true
    }

    /// The most that the candidates from `first` on could add.
    fn promise(&self, first: usize, room: &[f64]) -> f64 {
        let (mut bulk, mut value) = (dot(room, &self.weights), 0.0);
        for candidate in self.candidates[first..].iter().filter(|candidate| fits(candidate.demand, room)) {
            let units = f64::from(candidate.most.min(times(candidate.demand, room)));
            if units * candidate.bulk >= bulk {
                return value + bulk * candidate.density;
            }
            bulk -= units * candidate.bulk;
            value += units * candidate.value;
        }
        value
    }

    /// Gives up a unit or two of one item for as many as fit of another, while that gains.
    fn exchange(&mut self) {
        let mut held: Vec<u32> = self.candidates.iter().map(|candidate| count_of(&self.best, candidate.item)).collect();
        let mut room = self.capacity.to_vec();
        add(&mut room, &self.problem.load(&self.best), -1.0);
        for _ in 0..EXCHANGES {
            let (mut gain, mut choice) = (self.best_value * 1e-6, None);
            let given =
                held.iter().enumerate().flat_map(|(out, count)| (1..=(*count).min(2)).map(move |units| (out, units)));
            for (out, units) in given.chain([(0, 0)]) {
                let leaving = &self.candidates[out];
                let loss = leaving.value * f64::from(units);
                add(&mut room, leaving.demand, f64::from(units));
                let bulk = dot(&room, &self.weights);
                for (at, entering) in self.candidates.iter().enumerate() {
                    if entering.density * bulk - loss <= gain {
                        break;
                    }
                    if (at != out || units == 0) && held[at] < entering.most && fits(entering.demand, &room) {
                        let taken = times(entering.demand, &room).min(entering.most - held[at]);
                        let net = entering.value * f64::from(taken) - loss;
                        if net > gain && taken <= self.problem.allowance(entering.item, &self.best) {
                            (gain, choice) = (net, Some((out, units, at, taken)));
                        }
                    }
                }
                add(&mut room, leaving.demand, -f64::from(units));
            }
            let Some((out, units, at, taken)) = choice else { return };
            held[out] -= units;
            held[at] += taken;
            add(&mut room, self.candidates[out].demand, f64::from(units));
            add(&mut room, self.candidates[at].demand, -f64::from(taken));
            self.best_value += gain;
            self.best = self
                .candidates
                .iter()
                .zip(&held)
                .filter(|(_, count)| **count > 0)
                .map(|(candidate, count)| (candidate.item, *count))
                .collect();
        }
    }
}

fn count_of(contents: &[(usize, u32)], item: usize) -> u32 {
    contents.iter().find(|(own, _)| *own == item).map_or(0, |(_, count)| *count)
}

pub(super) fn put(contents: &mut Contents, item: usize, units: u32) {
    match contents.iter_mut().find(|(own, _)| *own == item) {
        Some((_, count)) => *count += units,
        None => contents.push((item, units)),
    }
}
