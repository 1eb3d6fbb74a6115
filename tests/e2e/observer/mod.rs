//! Records every revision of the objects that disruption touches, and holds each one to the rules.
//!
//! It knows the rules from the manual alone, and no override: a test of an override says which rule it sees broken.

mod budgets;
mod follower;
mod history;
mod judge;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

pub use history::{History, Kind};
pub use judge::{Findings, Rule};

use crate::harness::{Sandbox, eventually_that};

/// When it is dropped, it fails the test for every breach that was not expected.
pub struct Observer {
    pub history: History,
    expected: Mutex<BTreeMap<String, BTreeSet<Rule>>>,
}

impl Observer {
    pub fn start(sandbox: &Sandbox) -> Self {
        Self { history: History::record(sandbox), expected: Mutex::default() }
    }

    /// What has happened up to this call.
    pub fn findings(&self) -> Findings {
        judge::replay(&self.history.complete())
    }

    /// Waits until exactly these rules have been broken in the pool, and allows them there.
    #[track_caller]
    pub fn expect_breaches(&self, pool: &str, rules: &[Rule]) {
        let rules: BTreeSet<Rule> = rules.iter().copied().collect();
        self.expected.lock().unwrap().insert(pool.to_owned(), rules.clone());
        let seen = eventually_that(
            &format!("{rules:?} are broken in {pool}"),
            || self.findings().of_pool(pool).breaches,
            |breaches| rules.iter().all(|rule| breaches.iter().any(|breach| breach.rule == *rule)),
        );
        assert!(seen.iter().all(|breach| rules.contains(&breach.rule)), "{seen:#?}");
    }
}

impl Drop for Observer {
    fn drop(&mut self) {
        let expected = std::mem::take(self.expected.get_mut().unwrap());
        if !std::thread::panicking() {
            let mut breaches = self.findings().breaches;
            breaches.retain(|breach| !expected.get(&breach.pool).is_some_and(|rules| rules.contains(&breach.rule)));
            assert!(breaches.is_empty(), "the observer saw {breaches:#?}");
        }
    }
}
