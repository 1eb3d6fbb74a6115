//! Round places for the marks on an axis, and their labels.

use crate::model::{Span, Time};

/// Marks from zero to the first one at or above `highest`, a whole number apart if `whole`.
pub fn levels(highest: f64, whole: bool) -> Vec<(f64, String)> {
    let rough = (highest / 4.0).max(if whole || highest <= 0.0 { 1.0 } else { 1e-6 });
    let power = 10_f64.powf(rough.log10().floor());
    let gap =
        [1.0, 2.0, 5.0].into_iter().map(|factor| factor * power).find(|gap| *gap >= rough).unwrap_or(10.0 * power);
    let units = [(1e9, "G"), (1e6, "M"), (1e3, "k")];
    let (unit, suffix) = units.into_iter().find(|(unit, _)| gap >= *unit).unwrap_or((1.0, ""));
    let decimals = (-(gap / unit).log10().floor()).max(0.0) as usize;
    let label = |level: f64| if level == 0.0 { "0".to_owned() } else { format!("{:.decimals$}{suffix}", level / unit) };
    let count = (highest / gap - 1e-9).ceil().max(1.0) as u32;
    (0..=count).map(|mark| f64::from(mark) * gap).map(|level| (level, label(level))).collect()
}

/// Up to ten round times in the run, each by its distance from the start.
pub fn times(start: Time, length: Span) -> Vec<(Span, String)> {
    const HOUR: i64 = 3600;
    const DAY: i64 = 24 * HOUR;
    const GAPS: [i64; 15] =
        [1, 5, 15, 60, 120, 300, 900, 1800, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY, 2 * DAY, 7 * DAY];
    let least = length.num_seconds() / 9;
    let gap = GAPS.into_iter().find(|gap| *gap >= least).unwrap_or((least / (7 * DAY) + 1) * 7 * DAY);
    let format = match gap {
        ..60 => "%T",
        _ if length <= Span::days(1) => "%R",
        60..DAY => "%a %R",
        _ if length <= Span::days(366) => "%a %-d %b",
        _ => "%b %Y",
    };
    let first = (-start.timestamp()).rem_euclid(gap.min(DAY));
    let offsets = (0..).map(|mark| Span::seconds(first + mark * gap)).take_while(|offset| *offset <= length);
    offsets.map(|offset| (offset, (start + offset).format(format).to_string())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels<T>(marks: Vec<(T, String)>) -> String {
        marks.into_iter().map(|(_, label)| label).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn levels_are_round_and_reach_the_highest_value() {
        assert_eq!(labels(levels(0.36, false)), "0, 0.1, 0.2, 0.3, 0.4");
        assert_eq!(labels(levels(26_000.0, false)), "0, 10k, 20k, 30k");
        assert_eq!(labels(levels(2.0, true)), "0, 1, 2");
        assert_eq!(labels(levels(0.0, false)), "0, 1");
    }

    #[test]
    fn times_fall_on_the_clock() {
        let start = "2026-01-05T10:20:00Z".parse().unwrap();
        assert_eq!(labels(times(start, Span::hours(12))), "12:00, 15:00, 18:00, 21:00");
        assert_eq!(labels(times(start, Span::days(20))), "Tue 6 Jan, Tue 13 Jan, Tue 20 Jan");
    }
}
