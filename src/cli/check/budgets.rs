//! Warnings about budgets and windows that do not do what they seem to.

use std::collections::BTreeMap;

use super::calendar::{Calendar, names};
use super::finding::{Code, Findings};
use super::review::{self, Review};
use crate::cluster::Document;
use crate::disruption::budget::{self, Usage};
use crate::model::{Budget, Consolidation, NodeLimit, Pool, Reason, Span, Time, Wait};

const BUDGETS: &str = "spec.disruption.budgets";
/// A year holds every firing of nearly every schedule; the count bounds those that fire each minute.
const SEARCHED: (Span, usize) = (Span::days(366), 25_000);

pub fn check(review: &mut Review, calendars: &[Calendar]) {
    for (pool, document) in review::pools(&review.snapshot, &review.documents) {
        let policy = &pool.disruption;
        let budgets = policy.budgets.iter().enumerate().map(|(index, own)| ("budgets", index, own.period.as_ref()));
        let windows =
            policy.windows.iter().enumerate().map(|(index, own)| ("windows", index, own.period.as_ref().ok()));
        for (list, index, _) in budgets.chain(windows).filter(|(.., own)| own.is_some_and(|own| own.duration.is_zero()))
        {
            let field = format_args!("spec.disruption.{list}[{index}].duration");
            review.findings.add(
                Code::NeverActive,
                document,
                field,
                "it lasts no time, so it is never active; lengthen it",
            );
        }
        // One that cannot be read blocks everything, and has been reported as an error.
        if policy.budgets.iter().all(|own| own.fault.is_none()) && policy.windows.iter().all(|own| own.period.is_ok()) {
            check_blocked(pool, document, review.now, &mut review.findings);
        }
        if let Some(calendar) = calendars.iter().find(|calendar| calendar.node_pool == pool.name) {
            check_unlimited(pool, document, calendar, &mut review.findings);
        }
    }
}

/// Whether the pool's nodes can come to be disrupted for the reason. Repair is off unless its gate is set.
fn can_arise(pool: &Pool, reason: Reason) -> bool {
    let policy = &pool.disruption;
    let consolidates = pool.replicas.is_none() && policy.consolidate_after != Wait::Never;
    match reason {
        Reason::Empty => consolidates,
        Reason::Underutilized => consolidates && policy.consolidation != Consolidation::WhenEmpty,
        Reason::Drifted => true,
        // A template's deadline is beyond the budgets.
        Reason::Expired => {
            policy.expire_after.map_or(pool.template.spec.expire_after.is_none(), |age| age != Wait::Never)
        }
        Reason::Unhealthy => false,
    }
}

fn is_zero(budget: &Budget) -> bool {
    matches!(budget.nodes, NodeLimit::Count(0) | NodeLimit::Percent(0))
}

fn check_blocked(pool: &Pool, document: &Document, now: Time, findings: &mut Findings) {
    let budgets = &pool.disruption.budgets;
    let usage = Usage { total: 1, ..Usage::default() };
    // By the budget that is always 0, where one is to blame.
    let mut blocked = BTreeMap::<Option<usize>, Vec<Reason>>::new();
    for reason in Reason::ALL.into_iter().filter(|reason| can_arise(pool, *reason)) {
        let standing = budgets
            .iter()
            .position(|own| is_zero(own) && own.period.is_none() && budget::applies(&own.reasons, reason));
        let mut ahead = budget::timeline(pool, &usage, reason, now)
            .take(SEARCHED.1)
            .take_while(|(time, _)| *time < now + SEARCHED.0);
        if standing.is_some() || ahead.all(|(_, allowance)| allowance.is_some_and(|allowance| allowance.cap == 0)) {
            blocked.entry(standing).or_default().push(reason);
        }
    }
    for (standing, reasons) in blocked {
        let overruled = budgets.iter().position(|own| {
            !is_zero(own) && own.period.is_some() && reasons.iter().any(|reason| budget::applies(&own.reasons, *reason))
        });
        let cause = match (standing, overruled) {
            (Some(_), Some(index)) => format!(
                "the lowest active budget wins, so this 0 also holds during budgets[{index}]. To disrupt only in those \
                 hours, remove this budget and put that schedule in spec.disruption.windows"
            ),
            (Some(_), None) => {
                "this budget is 0 and has no schedule. Unless that is meant, give it one or raise it".to_owned()
            }
            (None, _) => "no hour is both in a window, if there are any, and free of a budget of 0".to_owned(),
        };
        let field = standing.map_or("spec.disruption".to_owned(), |index| format!("{BUDGETS}[{index}]"));
        let message = format_args!("disruption is always blocked for {}: {cause}", names(&reasons));
        findings.add(Code::AlwaysBlocked, document, field, message);
    }
}

fn check_unlimited(pool: &Pool, document: &Document, calendar: &Calendar, findings: &mut Findings) {
    for week in &calendar.weeks {
        let reasons: Vec<Reason> = week.reasons.iter().copied().filter(|reason| can_arise(pool, *reason)).collect();
        let open: Span =
            week.spans.iter().filter(|span| span.allowed.is_none()).map(|span| span.end - span.start).sum();
        if reasons.is_empty() || open.is_zero() {
            continue;
        }
        let minutes = Some(open.num_minutes() % 60).filter(|minutes| *minutes > 0);
        let length =
            format!("{} h{}", open.num_hours(), minutes.map_or(String::new(), |minutes| format!(" {minutes} min")));
        let message = format_args!(
            "{length} a week have no limit for {}, so every node may go at once: a budget limits only its own reasons, \
             and only while it is active. Add one with no schedule, and use spec.disruption.windows for the hours in \
             which disruption is allowed",
            names(&reasons)
        );
        findings.add(Code::NoLimit, document, BUDGETS, message);
    }
}
