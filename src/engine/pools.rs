//! Keeps each pool's status and pauses.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Engine;
use super::agenda::Task;
use crate::lifecycle::{Action, Edit, Effects, Retry, Usage, next_launch_backoff, pool_status};
use crate::model::{
    Annotations, Change, Claim, Fingerprint, LaunchBackoff, MoveBackoff, Pool, PoolStatus, Stored, Symbol, Time, keys,
};

#[derive(Debug, Default)]
pub(super) struct PoolState {
    stored: Arc<Pool>,
    /// Records to set or erase that are not stored yet. The snapshot has them, so that the very next plan obeys them.
    unsaved: BTreeMap<&'static str, Option<Symbol>>,
    pub writes: Retry,
    /// When the newest claim was created that has come up since the pool or its class last changed.
    last_success: Option<Time>,
}

impl PoolState {
    fn overlaid(&self) -> Pool {
        let mut pool = Pool::clone(&self.stored);
        for (key, value) in &self.unsaved {
            match value {
                Some(value) => pool.annotations.set(*key, value.clone()),
                None => pool.annotations.remove(key),
            }
        }
        pool
    }
}

impl Engine {
    pub(super) fn take_pool(&mut self, name: Symbol, pool: Option<Arc<Pool>>, now: Time) {
        let Some(pool) = pool else {
            self.pools.remove(&name);
            return self.publish_pool(&name, now);
        };
        let state = self.pools.entry(name.clone()).or_default();
        let old = std::mem::replace(&mut state.stored, pool.clone());
        if old.uid != pool.uid {
            *state = PoolState { stored: pool, writes: std::mem::take(&mut state.writes), ..PoolState::default() };
        } else if old.generation != pool.generation && self.started {
            self.forgive(&name, now);
        }
        self.publish_pool(&name, now);
    }

    fn publish_pool(&mut self, name: &Symbol, now: Time) {
        let new = self.pools.get(name).map(|state| Arc::new(state.overlaid()));
        let old = self.snapshot.pools.get(name).cloned();
        self.snapshot.apply(Change::Pool(name.clone(), new.clone()));
        if !self.started {
            return;
        }
        self.agenda.now(Task::Pool(name.clone()));
        let bare =
            |pool: Arc<Pool>| Pool { version: Default::default(), status: PoolStatus::default(), ..Pool::clone(&pool) };
        if old.map(bare) != new.map(bare) {
            self.revisit_claims(|claim| claim.pool() == Some(name));
            self.provision_soon(now);
            self.plans_are_stale(now);
        }
    }

    pub(super) fn set_pool_record<T: Stored>(&mut self, name: &Symbol, record: Option<&T>, now: Time) {
        let mut written = Annotations::default();
        record.into_iter().for_each(|record| written.write(record));
        let value = written.get(T::KEY).cloned();
        let differs = self.snapshot.pools.get(name).is_some_and(|pool| pool.annotations.get(T::KEY) != value.as_ref());
        if let Some(state) = self.pools.get_mut(name).filter(|_| differs && !self.options.dry_run) {
            state.unsaved.insert(T::KEY, value);
            self.publish_pool(name, now);
        }
    }

    /// Ends the pool's pauses, because an edit to it or to its class may have mended their cause.
    pub(super) fn forgive(&mut self, name: &Symbol, now: Time) {
        self.pools.get_mut(name).into_iter().for_each(|state| state.last_success = None);
        self.set_pool_record::<LaunchBackoff>(name, None, now);
        self.set_pool_record::<MoveBackoff>(name, None, now);
    }

    pub(super) fn launch_succeeded(&mut self, claim: &Claim, now: Time) {
        let Some((name, state)) = claim.pool().and_then(|name| Some((name, self.pools.get_mut(name)?))) else { return };
        state.last_success = state.last_success.max(Some(claim.created));
        self.agenda.now(Task::Pool(name.clone()));
        self.set_pool_record::<LaunchBackoff>(name, None, now);
    }

    /// One bad machine does not pause a pool whose later ones have come up.
    pub(super) fn launch_failed(&mut self, claim: &Claim, cause: &str, now: Time) {
        let Some(pool) = self.snapshot.pool_of(claim).cloned() else { return };
        if self.pools.get(&pool.name).is_some_and(|state| state.last_success <= Some(claim.created)) {
            let detail = self.progress.get(&claim.name).and_then(|progress| progress.launch_error());
            let detail = detail.map(|error| format!(" ({error})")).unwrap_or_default();
            let cause = format!("NodeClaim {} failed: {cause}{detail}", claim.name);
            let pause = next_launch_backoff(&pool, cause, &self.options.policy, now);
            self.set_pool_record(&pool.name, Some(&pause), now);
        }
    }

    pub(super) fn count_usage(&mut self, old: Option<&Claim>, new: Option<&Claim>) {
        let share = |claim: &Claim| {
            claim.is_launched().then(|| (claim.pool().cloned(), claim.status.capacity.clone(), awaits_stamp(claim)))
        };
        if old.and_then(share) == new.and_then(share) {
            return;
        }
        for (claim, count) in [(old, Usage::remove as fn(&mut Usage, &Claim)), (new, Usage::add)] {
            if let Some((claim, pool)) = claim.filter(|claim| claim.is_launched()).and_then(|c| Some((c, c.pool()?))) {
                count(self.usage.entry(pool.clone()).or_default(), claim);
                self.agenda.now(Task::Pool(pool.clone()));
            }
        }
    }

    /// The summed capacity and the number of a pool's machines.
    pub fn usage(&self, pool: &str) -> Usage {
        self.usage.get(pool).cloned().unwrap_or_default()
    }

    pub(super) fn tend_pool(&mut self, name: &Symbol, now: Time) {
        let (usage, mut effects) = (self.usage(name), Effects::default());
        let Some(state) = self.pools.get_mut(name).filter(|state| state.stored.template.spec.is_served()) else {
            return;
        };
        if state.writes.is_due(now, &mut effects) {
            let mut pool = state.overlaid();
            // Karpenter's hash stays until each of its claims has been compared with it.
            let unstamped = |claim: &Arc<Claim>| claim.pool() == Some(name) && awaits_stamp(claim);
            if !has_foreign_hash(&pool.annotations) || !self.snapshot.claims().values().any(unstamped) {
                pool.annotations.set(keys::POOL_HASH, pool.fingerprint.hash().to_string());
                pool.annotations.set(keys::POOL_HASH_VERSION, Fingerprint::HASH_VERSION);
            }
            if pool != *state.stored {
                state.writes.send(Action::UpdatePool(Edit::new(&state.stored, pool)), now, &mut effects);
            } else {
                state.unsaved.clear();
                let status = pool_status(&self.snapshot, &pool, &usage, state.last_success.is_some(), now);
                let rested = state.writes.last_attempt().map_or(now, |last| last + self.options.pacing.pool_status);
                if status != pool.status
                    && (status.conditions != pool.status.conditions || effects.reached(rested, now))
                {
                    let edit = Edit::new(&state.stored, Pool { status, ..pool });
                    state.writes.send(Action::UpdatePoolStatus(edit), now, &mut effects);
                }
            }
        }
        self.carry_out(Task::Pool(name.clone()), effects, now);
    }
}

fn has_foreign_hash(annotations: &Annotations) -> bool {
    annotations.get(keys::POOL_HASH_VERSION).is_some_and(|version| version != Fingerprint::HASH_VERSION)
}

fn awaits_stamp(claim: &Claim) -> bool {
    has_foreign_hash(&claim.annotations) && claim.deleted.is_none() && claim.fault.is_none()
}
