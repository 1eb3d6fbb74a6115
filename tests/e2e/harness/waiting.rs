//! Waiting on conditions.

use std::fmt::Debug;
use std::time::{Duration, Instant};

/// Only a failing test waits this long. It allows for a computer that is very busy.
pub const PATIENCE: Duration = Duration::from_secs(180);
/// Each look costs a run of kubectl, so looks thin out from the first pause to the longest.
const PAUSES: (Duration, Duration) = (Duration::from_millis(50), Duration::from_millis(700));

/// Looks until `accept` is content, and returns what it saw.
#[track_caller]
pub fn eventually_that<T: Debug>(what: &str, look: impl FnMut() -> T, accept: impl Fn(&T) -> bool) -> T {
    eventually_within(PATIENCE, what, look, accept)
}

#[track_caller]
pub fn eventually_within<T: Debug>(
    patience: Duration,
    what: &str,
    mut look: impl FnMut() -> T,
    accept: impl Fn(&T) -> bool,
) -> T {
    let began = Instant::now();
    loop {
        let seen = look();
        if accept(&seen) {
            return seen;
        }
        assert!(began.elapsed() < patience, "waited {patience:?} in vain until {what}; last saw {seen:#?}");
        std::thread::sleep((began.elapsed() / 5).clamp(PAUSES.0, PAUSES.1));
    }
}

#[track_caller]
pub fn eventually(what: &str, holds: impl FnMut() -> bool) {
    eventually_that(what, holds, |holds| *holds);
}

#[track_caller]
pub fn eventually_eq<T: Debug + PartialEq<E>, E: Debug>(what: &str, expected: E, look: impl FnMut() -> T) {
    eventually_that(&format!("{what} is {expected:?}"), look, |seen| *seen == expected);
}

#[track_caller]
pub fn wait_for<T: Debug>(what: &str, look: impl FnMut() -> Option<T>) -> T {
    eventually_that(what, look, Option::is_some).unwrap()
}

/// Asserts that something holds now, after `seconds`, and at each look between.
#[track_caller]
pub fn consistently(what: &str, seconds: u64, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    loop {
        let elapsed = began.elapsed();
        assert!(holds(), "after {elapsed:.1?} it no longer held that {what}");
        if elapsed.as_secs() >= seconds {
            return;
        }
        std::thread::sleep(PAUSES.1);
    }
}
