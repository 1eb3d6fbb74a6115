//! What one pass has decided so far: the moves, the budget that they use, and why each other node stays.

use std::collections::BTreeMap;

use super::budget::{Restraint, Usage, allowance};
use super::candidate::Candidate;
use super::obstacle::Obstacle;
use crate::model::{Claim, Launch, Move, MoveBackoff, Price, Reason, Replaces, Snapshot, Symbol, Time};

pub struct Ledger {
    pub moves: Vec<Move>,
    /// By candidate: its obstacles, the first being the one to show, or `None` once a move has it.
    pub obstacles: Vec<Option<Vec<Obstacle>>>,
    pub usage: BTreeMap<Symbol, Usage>,
    /// How many nodes each pool has that are not leaving. They are counted only if some pool has a minimum.
    staying: BTreeMap<Symbol, usize>,
    /// Restraints take a search of the schedules, and change only when a move is added.
    restraints: BTreeMap<(Symbol, Reason), Option<Restraint>>,
    now: Time,
}

impl Ledger {
    pub fn new(snapshot: &Snapshot, candidates: usize, now: Time) -> Self {
        let mut staying = BTreeMap::new();
        // A replacement that is not up yet is withdrawn if its move fails, and so holds no pool at its minimum.
        let stays =
            |claim: &Claim| !claim.is_leaving() && (claim.is_initialized() || !claim.annotations.has::<Replaces>());
        if snapshot.pools.values().any(|pool| pool.min_nodes > 0) {
            for pool in snapshot.claims().values().filter(|claim| stays(claim)).filter_map(|claim| claim.pool()) {
                *staying.entry(pool.clone()).or_default() += 1;
            }
        }
        let obstacles = vec![Some(Vec::new()); candidates];
        Self {
            moves: Vec::new(),
            obstacles,
            usage: Usage::by_pool(snapshot),
            staying,
            restraints: BTreeMap::new(),
            now,
        }
    }

    pub fn is_taken(&self, candidate: usize) -> bool {
        self.obstacles[candidate].is_none()
    }

    /// Says whether there was any.
    pub fn block(&mut self, candidate: usize, obstacles: impl IntoIterator<Item = Obstacle>) -> bool {
        let mut any = false;
        for obstacle in obstacles {
            any = true;
            if let Some(known) = self.obstacles[candidate].as_mut().filter(|known| !known.contains(&obstacle)) {
                known.push(obstacle);
            }
        }
        any
    }

    pub fn restraint(&mut self, candidate: &Candidate<'_>, reason: Reason) -> Option<Obstacle> {
        let pool = candidate.pool;
        let find = || Restraint::of(pool, self.usage.get(&pool.name)?, reason, self.now);
        self.restraints.entry((pool.name.clone(), reason)).or_insert_with(find).clone().map(Obstacle::Budget)
    }

    /// Whether the budgets let the whole group start together.
    pub fn affords(&self, group: &[&Candidate<'_>], reason: Reason) -> bool {
        group.iter().all(|Candidate { pool, .. }| {
            let left = self.usage.get(&pool.name).and_then(|usage| allowance(pool, usage, reason, self.now));
            left.is_none_or(|left| {
                left.left as usize >= group.iter().filter(|other| other.pool.name == pool.name).count()
            })
        })
    }

    /// The minimum that a pool would fall below.
    pub fn floor(&self, group: &[&Candidate<'_>], replacements: &[Launch]) -> Option<Obstacle> {
        group.iter().map(|candidate| candidate.pool).find_map(|pool| {
            let removed = group.iter().filter(|candidate| candidate.pool.name == pool.name).count();
            let added = replacements.iter().filter(|launch| launch.pool == pool.name).count();
            let after = (self.staying.get(&pool.name).copied().unwrap_or(0) + added).saturating_sub(removed);
            (removed > added && after < pool.min_nodes as usize).then_some(Obstacle::MinNodes(pool.min_nodes))
        })
    }

    pub fn backoff(&self, group: &[&Candidate<'_>]) -> Option<Obstacle> {
        let active = |candidate: &&Candidate<'_>| {
            candidate.pool.annotations.read::<MoveBackoff>().filter(|backoff| self.now < backoff.until)
        };
        group.iter().find_map(active).map(Obstacle::Backoff)
    }

    /// Adds a move. `why` completes the sentence "Remove these nodes: …".
    pub fn start(
        &mut self,
        candidates: &[Candidate<'_>],
        group: &[usize],
        reason: Reason,
        replacements: Vec<Launch>,
        why: &str,
    ) {
        let members = || group.iter().map(|index| &candidates[*index]);
        for (index, Candidate { pool, node, .. }) in group.iter().zip(members()) {
            self.obstacles[*index] = None;
            self.staying.entry(pool.name.clone()).and_modify(|count| *count = count.saturating_sub(1));
            self.restraints.retain(|(own, _), _| *own != pool.name);
            let usage = self.usage.entry(pool.name.clone()).or_default();
            usage.not_ready.retain(|name| *name != node.name);
            usage.leaving.push(node.name.clone());
        }
        replacements.iter().for_each(|launch| *self.staying.entry(launch.pool.clone()).or_default() += 1);

        let nodes: Vec<Symbol> = members().map(|candidate| candidate.node.name.clone()).collect();
        let names = nodes.iter().map(Symbol::as_str).collect::<Vec<_>>().join(", ");
        let bought = replacements.iter().map(|launch| launch.offering.to_string()).collect::<Vec<_>>().join(", ");
        let action =
            if replacements.is_empty() { format!("Remove {names}") } else { format!("Replace {names} with {bought}") };
        self.moves.push(Move {
            reason,
            claims: members().map(|candidate| candidate.claim.name.clone()).collect(),
            nodes,
            pods: members().flat_map(|candidate| &candidate.pods).map(|pod| pod.key.clone()).collect(),
            savings: members().filter_map(|candidate| candidate.price).sum::<Price>()
                - replacements.iter().map(|launch| launch.price).sum(),
            replacements,
            summary: format!("{action}: {}.", why.trim_end_matches('.')),
        });
    }
}
