//! A pool's status, and the pauses that it takes after failures.

use super::{Policy, Setback};
use crate::model::{
    Claim, Conditions, LaunchBackoff, MoveBackoff, Pool, PoolStatus, Resources, Snapshot, Span, Status, Time,
};

const REGISTRATION_HEALTHY: &str = "NodeRegistrationHealthy";

/// A pause doubles this many times at most: from one minute to about half an hour.
const DOUBLINGS: u32 = 5;

/// Replacements that are born drifted will go on being so until someone acts, and each try buys a machine.
const BORN_DRIFTED_FACTOR: i32 = 60;

/// The summed capacity and the number of a pool's claims.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub resources: Resources,
    pub nodes: u32,
}

impl Usage {
    pub fn add(&mut self, claim: &Claim) {
        self.resources += &claim.status.capacity;
        self.nodes += u32::from(claim.is_launched());
    }

    pub fn remove(&mut self, claim: &Claim) {
        self.resources -= &claim.status.capacity;
        self.nodes = self.nodes.saturating_sub(u32::from(claim.is_launched()));
    }
}

/// `joined` says that one of the pool's nodes has come up since its last failure.
pub fn pool_status(snapshot: &Snapshot, pool: &Pool, usage: &Usage, joined: bool, now: Time) -> PoolStatus {
    let spec = &pool.template.spec;
    let class = snapshot.class_of(spec);
    let mut conditions = pool.status.conditions.clone();
    let mut set = |kind: &str, fault: Option<&(&str, String)>| match fault {
        Some((reason, message)) => conditions.set(kind, Status::False, reason, message, now),
        None => conditions.set(kind, Status::True, kind, "", now),
    };
    let invalid = pool.fault.clone().map(|fault| ("NodePoolValidationFailed", fault));
    let unready = match class {
        Some(class) => class.fault.clone().map(|fault| ("NodeClassNotReady", fault)),
        None => {
            spec.class.as_ref().map(|class| ("NodeClassNotFound", format!("No AKSNodeClass is named {}", class.name)))
        }
    };
    set("ValidationSucceeded", invalid.as_ref());
    set("NodeClassReady", unready.as_ref());
    set(Conditions::READY, invalid.as_ref().or(unready.as_ref()));
    set("DisruptionHealthy", disruption_fault(pool).as_ref());

    let class_generation = class.map_or(0, |class| class.generation);
    let unproven =
        class_generation != pool.status.class_generation || !pool.status.conditions.is_true(REGISTRATION_HEALTHY);
    match pool.annotations.read::<LaunchBackoff>() {
        Some(pause) => {
            let message = format!("{}; the pool launches nothing until {}", pause.cause, clock(pause.until));
            set(REGISTRATION_HEALTHY, Some(&("RegistrationFailed", message)));
        }
        None if joined => set(REGISTRATION_HEALTHY, None),
        None if unproven => {
            conditions.set(
                REGISTRATION_HEALTHY,
                Status::Unknown,
                "AwaitingReconciliation",
                "No node has joined yet",
                now,
            );
        }
        None => {}
    }
    PoolStatus { resources: usage.resources.clone(), nodes: usage.nodes, conditions, class_generation }
}

fn disruption_fault(pool: &Pool) -> Option<(&'static str, String)> {
    let budgets = pool.disruption.budgets.iter().filter_map(|budget| budget.fault.clone());
    let windows = pool.disruption.windows.iter().filter_map(|window| window.period.clone().err());
    budgets.chain(windows).next().map(|fault| ("ScheduleInvalid", fault)).or_else(|| {
        let pause = pool.annotations.read::<MoveBackoff>()?;
        Some(("MoveFailed", format!("{}; no node is replaced until {}", pause.cause, clock(pause.until))))
    })
}

fn clock(time: Time) -> String {
    time.to_rfc3339_opts(chrono::SecondsFormat::Secs, true)
}

/// Failures during a pause belong to the round that caused it: four claims that time out together count once.
fn lengthen(previous: Option<(u32, Time)>, first: Span, now: Time) -> (u32, Time) {
    let failures = match previous {
        Some((failures, until)) if now < until => failures.max(1),
        Some((failures, _)) => failures.saturating_add(1),
        None => 1,
    };
    let until = now + first * (1 << (failures - 1).min(DOUBLINGS));
    (failures, previous.map_or(until, |(_, earlier)| until.max(earlier)))
}

pub fn next_launch_backoff(pool: &Pool, cause: String, policy: &Policy, now: Time) -> LaunchBackoff {
    let previous = pool.annotations.read::<LaunchBackoff>().map(|pause| (pause.failures, pause.until));
    let (failures, until) = lengthen(previous, policy.failure_backoff, now);
    LaunchBackoff { failures, until, cause }
}

pub fn next_move_backoff(pool: &Pool, setback: &Setback, policy: &Policy, now: Time) -> MoveBackoff {
    let previous = pool.annotations.read::<MoveBackoff>().map(|pause| (pause.failures, pause.until));
    let factor = if matches!(setback, Setback::BornDrifted { .. }) { BORN_DRIFTED_FACTOR } else { 1 };
    let (failures, until) = lengthen(previous, policy.failure_backoff * factor, now);
    MoveBackoff { failures, until, cause: setback.to_string() }
}
