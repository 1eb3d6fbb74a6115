//! Prometheus metrics: counts of what has happened, and gauges that are read off the engine at each scrape.

mod activity;
mod bound;
mod exposition;
mod fleet;
mod objects;
mod summary;

use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use prometheus_client::registry::Registry;

use self::activity::Activity;
use self::exposition::Gauges;
use crate::engine::{Engine, Fact};
use crate::lifecycle::{Action, Outcome};
use crate::model::{Settings, Time};

/// The series whose number grows with the cluster.
#[derive(Clone, Copy, Debug)]
pub struct Detail {
    pub nodes: bool,
    pub pods: bool,
}

/// What the leader knows.
pub struct State {
    pub engine: Engine,
    settings: Settings,
    /// `None` while the watches are whole.
    unsynced_since: Option<Time>,
    /// How many disruption passes there have been. One follows every change.
    pub passes: u64,
}

impl State {
    pub fn set_synced(&mut self, synced: bool, now: Time) {
        self.unsynced_since = (!synced).then(|| self.unsynced_since.unwrap_or(now));
    }

    pub fn is_synced(&self) -> bool {
        self.unsynced_since.is_none()
    }
}

pub type SharedState = Arc<tokio::sync::Mutex<State>>;

/// The present term's state, which goes with the term.
type Followed = Arc<Mutex<Weak<tokio::sync::Mutex<State>>>>;

pub struct Metrics {
    registry: Registry,
    activity: Activity,
    followed: Followed,
}

impl Metrics {
    pub fn new(detail: Detail) -> Self {
        let (mut registry, followed) = (Registry::default(), Followed::default());
        let activity = Activity::register(&mut registry);
        registry.register_collector(Box::new(Gauges { followed: followed.clone(), detail, bound: Arc::default() }));
        Self { registry, activity, followed }
    }

    /// Reports on the engine for as long as the answer lives.
    pub fn follow(&self, engine: Engine, settings: Settings) -> SharedState {
        let state = Arc::new(State { engine, settings, unsynced_since: Some(chrono::Utc::now()), passes: 0 }.into());
        *self.followed.lock().unwrap_or_else(PoisonError::into_inner) = Arc::downgrade(&state);
        state
    }

    /// `took` is the length of the step that reported the fact.
    pub fn record(&self, fact: &Fact, engine: &Engine, took: Duration, now: Time) {
        self.activity.record(fact, engine.snapshot(), took, now);
    }

    pub fn record_request(&self, action: &Action, outcome: &Outcome, took: Duration) {
        self.activity.record_request(action, outcome, took);
    }

    /// It waits for the engine, so it must not be called on the runtime's own threads.
    pub fn render(&self) -> Result<String, std::fmt::Error> {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)?;
        Ok(text)
    }
}
