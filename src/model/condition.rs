//! Status conditions.

use super::{Symbol, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    True,
    False,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Condition {
    pub kind: Symbol,
    pub status: Status,
    pub reason: Symbol,
    pub message: Symbol,
    /// The last transition.
    pub since: Time,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Conditions(pub Vec<Condition>);

impl Conditions {
    pub const READY: &str = "Ready";

    pub fn get(&self, kind: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.kind == kind)
    }

    /// When the condition became True, if it is.
    pub fn true_since(&self, kind: &str) -> Option<Time> {
        self.get(kind).filter(|condition| condition.status == Status::True).map(|condition| condition.since)
    }

    pub fn is_true(&self, kind: &str) -> bool {
        self.true_since(kind).is_some()
    }

    /// Sets a condition. Its time moves only when its status does.
    pub fn set(&mut self, kind: &str, status: Status, reason: &str, message: &str, now: Time) {
        let since = self.get(kind).filter(|old| old.status == status).map_or(now, |old| old.since);
        let condition = Condition { kind: kind.into(), status, reason: reason.into(), message: message.into(), since };
        match self.0.iter_mut().find(|old| old.kind == kind) {
            Some(old) => *old = condition,
            None => self.0.push(condition),
        }
    }

    pub fn remove(&mut self, kind: &str) {
        self.0.retain(|condition| condition.kind != kind);
    }
}
