//! A revised simplex for small covering programs: minimise cost·x such that A·x ≥ needs and x ≥ 0.
//!
//! It is written here because column generation needs what the solver crates do not offer together: duals, and
//! adding columns to a solved basis.

const EPSILON: f64 = 1e-9;
/// Columns priced before the best so far is taken.
const WINDOW: usize = 150;

struct Column {
    cost: f64,
    entries: Vec<(usize, f64)>,
}

pub(super) struct Simplex {
    rows: usize,
    /// First a surplus column for each row, then one that buys each row out at its penalty, then the caller's.
    columns: Vec<Column>,
    basis: Vec<usize>,
    /// The basis's inverse, row by row.
    inverse: Vec<f64>,
    levels: Vec<f64>,
    duals: Vec<f64>,
    cursor: usize,
}

impl Simplex {
    /// Each row has a need, and a penalty for each unit of it that stays unmet. A cap is a row with its signs turned.
    pub fn new(rows: &[(f64, f64)]) -> Self {
        let count = rows.len();
        let surplus = (0..count).map(|row| Column { cost: 0.0, entries: vec![(row, -1.0)] });
        let unmet =
            rows.iter().enumerate().map(|(row, (_, penalty))| Column { cost: *penalty, entries: vec![(row, 1.0)] });
        let mut inverse = vec![0.0; count * count];
        let (mut basis, mut levels, mut duals) = (Vec::new(), Vec::new(), Vec::new());
        for (row, (need, penalty)) in rows.iter().enumerate() {
            let open = *need > 0.0;
            inverse[row * count + row] = if open { 1.0 } else { -1.0 };
            basis.push(if open { count + row } else { row });
            // Slightly different needs keep pivots from stalling on ties.
            levels.push(need.abs() + 1e-8 * (1.0 + (row * 37 % 101) as f64 / 101.0));
            duals.push(if open { *penalty } else { 0.0 });
        }
        Self { rows: count, columns: surplus.chain(unmet).collect(), basis, inverse, levels, duals, cursor: 0 }
    }

    /// Columns are numbered from 0 in the order in which they are added.
    pub fn add_column(&mut self, cost: f64, entries: Vec<(usize, f64)>) {
        self.columns.push(Column { cost, entries });
    }

    /// Pivots to the optimum, or until `steps` of arithmetic are spent. The solution is feasible either way.
    pub fn solve(&mut self, steps: &mut usize) {
        let mut direction = vec![0.0; self.rows];
        while *steps > 0
            && let Some((entering, reduced)) = self.entering()
        {
            *steps = steps.saturating_sub(self.rows * self.rows / 4 + 8 * WINDOW);
            for (slope, row) in direction.iter_mut().zip(self.inverse.chunks_exact(self.rows)) {
                *slope = self.columns[entering].entries.iter().map(|(at, entry)| row[*at] * entry).sum();
            }
            let ratios = direction.iter().zip(&self.levels).enumerate().filter(|(_, (slope, _))| **slope > 1e-7);
            let leaving =
                ratios.map(|(row, (slope, level))| (row, level.max(0.0) / slope)).min_by(|a, b| a.1.total_cmp(&b.1));
            let Some((leaving, level)) = leaving else { return };
            let pivot: Vec<f64> = self.inverse[leaving * self.rows..][..self.rows]
                .iter()
                .map(|entry| entry / direction[leaving])
                .collect();
            for (row, entries) in self.inverse.chunks_exact_mut(self.rows).enumerate() {
                if row == leaving {
                    entries.copy_from_slice(&pivot);
                } else if direction[row].abs() > 1e-13 {
                    super::problem::add(entries, &pivot, -direction[row]);
                    self.levels[row] -= level * direction[row];
                }
            }
            super::problem::add(&mut self.duals, &pivot, reduced);
            self.levels[leaving] = level;
            self.basis[leaving] = entering;
        }
    }

    fn entering(&mut self) -> Option<(usize, f64)> {
        let mut best: Option<(usize, f64)> = None;
        let mut steepest = 0.0;
        for seen in 1..=self.columns.len() {
            self.cursor = (self.cursor + 1) % self.columns.len();
            let column = &self.columns[self.cursor];
            let reduced = column.cost - column.entries.iter().map(|(row, entry)| self.duals[*row] * entry).sum::<f64>();
            if reduced < -EPSILON - 1e-7 * column.cost && reduced < steepest {
                (best, steepest) = (Some((self.cursor, reduced)), reduced);
            }
            if best.is_some() && seen >= WINDOW {
                break;
            }
        }
        best
    }

    pub fn duals(&self) -> impl Iterator<Item = f64> {
        self.duals.iter().map(|dual| dual.max(0.0))
    }

    pub fn objective(&self) -> f64 {
        self.basis.iter().zip(&self.levels).map(|(column, level)| self.columns[*column].cost * level).sum()
    }

    /// The caller's columns that are in use, with their levels.
    pub fn solution(&self) -> impl Iterator<Item = (usize, f64)> {
        let used = self.basis.iter().zip(&self.levels).filter(|(_, level)| **level > 1e-6);
        used.filter_map(|(column, level)| Some((column.checked_sub(2 * self.rows)?, *level)))
    }
}
