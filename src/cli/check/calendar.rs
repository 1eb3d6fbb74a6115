//! A pool's week: how many nodes may be disrupted at once, hour by hour.

use std::io::{self, Write};

use chrono::{NaiveDate, NaiveTime, TimeZone, Timelike};
use chrono_tz::Tz;
use serde::Serialize;

use crate::cli::output::{BAD, CAUTION, GOOD, HEADING, Plain, count};
use crate::disruption::budget::{self, Usage};
use crate::model::{Pool, Reason, Snapshot, Span, Symbol, Time};

pub const WEEK: Span = Span::days(7);
/// At this size a percentage reads as itself.
const NOMINAL_NODES: u32 = 100;
/// Every time zone's offset is a multiple of this.
const ZONE_STEP: Span = Span::minutes(15);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Calendar {
    pub node_pool: Symbol,
    /// The pool size that percentages are taken of.
    pub nodes: u32,
    #[serde(serialize_with = "zone_name")]
    pub time_zone: Tz,
    pub weeks: Vec<Week>,
}

/// The week of the reasons that share one.
#[derive(Serialize)]
pub struct Week {
    pub reasons: Vec<Reason>,
    pub spans: Vec<Stretch>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Stretch {
    pub start: Time,
    pub end: Time,
    /// `None` where no budget applies.
    pub allowed: Option<u32>,
}

fn zone_name<S: serde::Serializer>(zone: &Tz, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(zone.name())
}

pub fn of_pools(snapshot: &Snapshot, nodes: Option<u32>, now: Time) -> Vec<Calendar> {
    let usages = Usage::by_pool(snapshot);
    let of_pool = |pool: &Pool| {
        let present = usages.get(&pool.name).map(|usage| usage.total);
        let size = [nodes, pool.replicas, present].into_iter().flatten().find(|size| *size > 0);
        Calendar::of(pool, size.unwrap_or(NOMINAL_NODES), now)
    };
    snapshot.pools.values().filter(|pool| pool.fault.is_none()).map(|pool| of_pool(pool)).collect()
}

impl Calendar {
    fn of(pool: &Pool, nodes: u32, now: Time) -> Self {
        let policy = &pool.disruption;
        let periods =
            policy.budgets.iter().flat_map(|own| &own.period).chain(policy.windows.iter().flat_map(|own| &own.period));
        let zones: Vec<Tz> = periods.map(|period| period.zone).collect();
        let time_zone =
            zones.first().copied().filter(|first| zones.iter().all(|zone| zone == first)).unwrap_or(Tz::UTC);
        let midnight = now.with_timezone(&time_zone).date_naive().and_time(NaiveTime::MIN);
        // Some zones skip midnight when their clocks change.
        let first = [midnight, midnight + Span::hours(1)]
            .iter()
            .find_map(|wall| time_zone.from_local_datetime(wall).earliest());
        let start = first.map_or(now, |first| first.to_utc());
        let mut weeks: Vec<Week> = Vec::new();
        for reason in Reason::ALL {
            let spans = stretches(pool, nodes, reason, start);
            match weeks.iter_mut().find(|week| week.spans == spans) {
                Some(week) => week.reasons.push(reason),
                None => weeks.push(Week { reasons: vec![reason], spans }),
            }
        }
        Self { node_pool: pool.name.clone(), nodes, time_zone, weeks }
    }

    pub fn draw(&self, out: &mut dyn Write) -> io::Result<()> {
        let (name, size) = (Plain(&self.node_pool), count(self.nodes as usize, "node"));
        writeln!(out, "{HEADING}NodePool {name}{HEADING:#}: how many of {size} may be disrupted at once")?;
        for week in &self.weeks {
            let hours: String = (0..24).map(|hour| format!(" {hour:02}")).collect();
            writeln!(out, "\n  {} ({})\n  {:10}{hours}", names(&week.reasons), self.time_zone, "")?;
            for (date, cells) in week.days(self.time_zone) {
                write!(out, "  {}", date.format("%a %d %b"))?;
                for cell in cells {
                    let (style, text) = match cell {
                        None => (GOOD, String::new()),
                        Some(u64::MAX) => (CAUTION, "*".to_owned()),
                        Some(0) => (BAD, "0".to_owned()),
                        Some(100..) => (GOOD, "++".to_owned()),
                        Some(allowed) => (GOOD, allowed.to_string()),
                    };
                    write!(out, " {style}{text:>2}{style:#}")?;
                }
                writeln!(out)?;
            }
        }
        writeln!(out, "\n  Each cell is the lowest figure in its hour. * no limit   ++ 100 or more\n")
    }
}

impl Week {
    /// The lowest allowance in each local hour, `u64::MAX` for no limit. An hour that the clocks skip has none.
    fn days(&self, zone: Tz) -> Vec<(NaiveDate, [Option<u64>; 24])> {
        let mut days: Vec<(NaiveDate, [Option<u64>; 24])> = Vec::new();
        for span in &self.spans {
            let steps = std::iter::successors(Some(span.start), |time| Some(*time + ZONE_STEP));
            for time in steps.take_while(|time| *time < span.end).chain([span.end - Span::seconds(1)]) {
                let local = time.with_timezone(&zone);
                if days.last().is_none_or(|(date, _)| *date < local.date_naive()) {
                    days.push((local.date_naive(), [None; 24]));
                }
                let allowed = span.allowed.map_or(u64::MAX, u64::from);
                if let Some((_, cells)) = days.iter_mut().rfind(|(date, _)| *date == local.date_naive()) {
                    let cell = &mut cells[local.hour() as usize];
                    *cell = Some(cell.map_or(allowed, |lowest| lowest.min(allowed)));
                }
            }
        }
        // A week in which an hour is skipped runs into an eighth day.
        days.truncate(7);
        days
    }
}

fn stretches(pool: &Pool, nodes: u32, reason: Reason, start: Time) -> Vec<Stretch> {
    let (usage, end) = (Usage { total: nodes, ..Usage::default() }, start + WEEK);
    let mut spans: Vec<Stretch> = Vec::new();
    for (time, allowance) in budget::timeline(pool, &usage, reason, start).take_while(|(time, _)| *time < end) {
        let allowed = allowance.map(|allowance| allowance.cap);
        match spans.last_mut() {
            Some(last) if last.allowed == allowed => continue,
            Some(last) => last.end = time,
            None => {}
        }
        spans.push(Stretch { start: time, end, allowed });
    }
    spans
}

pub fn names(reasons: &[Reason]) -> String {
    reasons.iter().map(Reason::to_string).collect::<Vec<_>>().join(", ")
}
