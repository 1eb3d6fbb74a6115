//! How many nodes a NodePool lets be out at once, read from its manifest with a cron library that Tenon does not use.

use chrono::{DateTime, SubsecRound, TimeDelta, Utc};
use serde_json::Value;

use crate::harness::text;

/// A revision is seen some time after it was decided, so a limit that has only just begun is not held against it.
const DELAY: TimeDelta = TimeDelta::seconds(15);

/// `None` where there is no limit. A `reason` that is empty meets only the rules that name none.
pub fn cap(pool: &Value, reason: &str, total: usize, seen: DateTime<Utc>) -> Option<usize> {
    let covering = |field: &str| -> Vec<&Value> {
        let rules = pool["spec"]["disruption"][field].as_array().into_iter().flatten();
        rules.filter(|rule| rule["reasons"].as_array().is_none_or(|all| all.iter().any(|own| own == reason))).collect()
    };
    let windows = covering("windows");
    let at = |time: DateTime<Utc>| {
        if !windows.is_empty() && !windows.iter().any(|window| is_active(window, time)) {
            return Some(0);
        }
        if pool["spec"]["disruption"]["budgets"].is_null() {
            return Some(nodes("10%", total));
        }
        let active = covering("budgets").into_iter().filter(|budget| is_active(budget, time));
        active.map(|budget| nodes(text(&budget["nodes"]), total)).min()
    };
    Some(at(seen)?.max(at(seen - DELAY)?))
}

fn nodes(limit: &str, total: usize) -> usize {
    match limit.strip_suffix('%') {
        Some(percent) => (total * percent.parse::<usize>().unwrap()).div_ceil(100),
        None => limit.parse().unwrap(),
    }
}

fn is_active(rule: &Value, time: DateTime<Utc>) -> bool {
    let Some(schedule) = rule["schedule"].as_str() else { return true };
    let zone: chrono_tz::Tz = rule["timeZone"].as_str().unwrap_or("UTC").parse().unwrap();
    let cron: croner::Cron = schedule.replace("@midnight", "@daily").parse().unwrap();
    let fired = cron.find_previous_occurrence(&time.trunc_subsecs(0).with_timezone(&zone), true).unwrap();
    time < fired + humantime::parse_duration(text(&rule["duration"])).unwrap()
}
