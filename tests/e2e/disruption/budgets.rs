//! Budgets and maintenance windows. A scenario sets the time of day by choosing a time zone.

use chrono::{Datelike, DurationRound, TimeDelta, Timelike, Utc};
use chrono_tz::Tz;

use super::scene::Scene;
use super::stage::Stage;
use crate::harness::*;

#[test]
fn budgets_and_windows_limit_how_many_nodes_go_and_when() {
    Stage::start(&[]).play(scenarios![
        the_default_is_a_tenth_rounded_up,
        the_lowest_active_budget_wins,
        a_budget_limits_only_its_reasons,
        nodes_that_are_not_ready_use_the_budget,
        working_hours_are_frozen,
        a_zero_budget_beside_a_weekend_blocks_always_and_a_window_does_not,
        a_gradual_rollout_speeds_up_with_the_hour,
        every_macro_and_compound_duration_freezes,
        a_window_opens_by_the_clock_alone,
    ]);
}

/// A zone in which the hour is now this one, and the day of the week there, Sunday being 0.
fn zone_at(hour: u32) -> (Tz, u32) {
    let now = Utc::now();
    let zones = (-11..=12).map(|behind: i32| format!("Etc/GMT{behind:+}").parse::<Tz>().unwrap());
    let local = zones.map(|zone| now.with_timezone(&zone)).find(|local| local.hour() == hour).unwrap();
    (local.timezone(), local.weekday().num_days_from_sunday())
}

fn the_default_is_a_tenth_rounded_up(scene: &Scene) {
    let nodes = scene.start_empty(11);
    scene.consolidate("");
    scene.wait_until_gone(&nodes);
    let findings = scene.findings();
    assert_eq!((findings.most_out(), findings.reasons()), (2, vec!["Empty"; 11]));
}

/// A fifth of 26 is six, so the cap of five holds first. The observer sees that the fifth holds later.
fn the_lowest_active_budget_wins(scene: &Scene) {
    let nodes = scene.start_empty(26);
    scene.consolidate(&format!(
        "consolidationPolicy: WhenEmptyOrUnderutilized, expireAfter: 720h, budgets: [{{nodes: 20%}}, {{nodes: '5'}}, \
         {{nodes: '0', schedule: '@daily', duration: 10m, timeZone: {}}}]",
        zone_at(12).0
    ));
    scene.wait_until_gone(&nodes);
    assert_eq!(scene.findings().most_out(), 5);
}

fn a_budget_limits_only_its_reasons(scene: &Scene) {
    scene.start_full(3, "");
    scene.scale("web", 1);
    scene.wait_for_pods(1);
    scene.drift("consolidateAfter: 0s, budgets: [{nodes: '3'}, {nodes: '0', reasons: [Drifted, Underutilized]}]");
    eventually_eq("the number of claims", 1, || scene.claims().len());
    scene.wait_for_obstacle("BudgetSpent", "allows no Drifted node");
    assert_eq!(scene.findings().reasons(), ["Empty", "Empty"]);
}

fn nodes_that_are_not_ready_use_the_budget(scene: &Scene) {
    let nodes = scene.start_empty(3);
    scene.fault(&format!("type: NotReady, node: {}", nodes[0]));
    scene.wait_for_obstacle("NotReady", "");
    scene.consolidate("budgets: [{nodes: '1'}]");
    scene.is_held_by("BudgetSpent", &format!("used up by {}", nodes[0]));
    scene.end_fault();
    scene.wait_until_gone(&nodes);
    assert_eq!(scene.findings().most_out(), 1);
}

fn working_hours_are_frozen(scene: &Scene) {
    let nodes = scene.start_empty(2);
    let (noon, today) = zone_at(12);
    let days = if (1..=5).contains(&today) { "1-5" } else { "0,6" };
    let freeze =
        |zone| format!("budgets: [{{nodes: '0', schedule: '0 9 * * {days}', duration: 8h, timeZone: {zone}}}]");
    scene.consolidate(&freeze(noon));
    scene.is_held_by("BudgetSpent", "it next allows one at");
    scene.policy(&freeze(zone_at(17).0));
    scene.wait_until_gone(&nodes);
    assert_eq!(scene.findings().most_out(), 2);
}

fn a_zero_budget_beside_a_weekend_blocks_always_and_a_window_does_not(scene: &Scene) {
    let nodes = scene.start_empty(4);
    let (zone, today) = zone_at(12);
    let weekend = |first: u32| format!("schedule: '0 0 * * {}', duration: 48h, timeZone: {zone}", first % 7);
    scene.consolidate(&format!("budgets: [{{nodes: 50%, {}}}, {{nodes: '0'}}]", weekend(today)));
    scene.is_held_by("BudgetSpent", "budgets[1]");
    scene.policy(&format!("budgets: [{{nodes: 50%}}], windows: [{{{}}}]", weekend(today + 1)));
    scene.is_held_by("OutsideWindow", "it next allows one at");
    scene.policy(&format!("windows: [{{{}}}]", weekend(today + 6)));
    scene.wait_until_gone(&nodes);
    assert_eq!(scene.findings().most_out(), 2);
}

fn a_gradual_rollout_speeds_up_with_the_hour(scene: &Scene) {
    let nodes = scene.start_full(5, "");
    let budgets = |(zone, _): (Tz, u32)| {
        format!(
            "budgets: [{{nodes: '1', schedule: '0 2 * * *', duration: 2h, timeZone: {zone}}}, \
             {{nodes: '3', schedule: '0 4 * * *', duration: 4h, timeZone: {zone}}}]"
        )
    };
    scene.fault("type: NeverJoins");
    scene.drift(&budgets(zone_at(2)));
    scene.wait_for_obstacle("BudgetSpent", "allows 1 at a time");
    eventually_eq("the number of tainted nodes", 1, || scene.fenced());
    scene.policy(&budgets(zone_at(5)));
    eventually_eq("the number of tainted nodes", 3, || scene.fenced());
    scene.end_fault();
    scene.wait_until_gone(&nodes);
    assert_eq!(scene.findings().most_out(), 3);
}

/// Each lasts at least until it fires again.
fn every_macro_and_compound_duration_freezes(scene: &Scene) {
    let periods = [
        ("yearly", "8784h"),
        ("annually", "8784h"),
        ("monthly", "744h"),
        ("weekly", "167h60m"),
        ("daily", "30m160h"),
        ("midnight", "24h"),
        ("hourly", "10h5m"),
    ];
    std::thread::scope(|scope| {
        for (period, duration) in periods {
            scope.spawn(move || {
                let scene = scene.sibling(period);
                scene.start_empty(1);
                scene.consolidate(&format!("budgets: [{{nodes: '0', schedule: '@{period}', duration: {duration}}}]"));
                scene.is_held_by("BudgetSpent", "budgets[0]");
            });
        }
    });
}

fn a_window_opens_by_the_clock_alone(scene: &Scene) {
    let nodes = scene.start_empty(1);
    let opens = (Utc::now() + TimeDelta::seconds(10)).duration_round_up(TimeDelta::minutes(1)).unwrap();
    let local = opens.with_timezone(&Tz::Asia__Kathmandu).format("%-M %-H * * *");
    scene.consolidate(&format!("windows: [{{schedule: '{local}', duration: 30m, timeZone: Asia/Kathmandu}}]"));
    scene.wait_until_gone(&nodes);
    assert!(scene.findings().departures[0].seen >= opens);
}
