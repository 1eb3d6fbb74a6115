//! Recurring periods: a five-field cron schedule, a duration and a time zone.

use super::{Span, Time};

/// Active from each firing of its schedule, inclusive, for its duration, exclusive.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Period {
    pub schedule: String,
    pub duration: Span,
}

impl Period {
    pub fn is_active(&self, _now: Time) -> bool {
        unimplemented!()
    }
}
