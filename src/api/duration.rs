//! Durations as Go and Karpenter write them: `90s`, `1.5h`, `30m160h` and `Never`.

use crate::model::{LONGEST_SPAN, Span, Wait};

pub const NEVER: &str = "Never";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a duration; write numbers with the units h, m and s, such as 90s or 1h30m (a day is 24h)")]
pub struct DurationError(String);

const SECOND: u128 = 1_000_000_000;
/// Go's units, in nanoseconds.
const UNITS: [(&str, u128); 8] = [
    ("h", 3600 * SECOND),
    ("m", 60 * SECOND),
    ("s", SECOND),
    ("ms", 1_000_000),
    ("us", 1000),
    ("µs", 1000),
    ("μs", 1000),
    ("ns", 1),
];

/// Any Go duration that is not negative, capped at [`LONGEST_SPAN`]. Units may repeat and come in any order.
pub fn parse(text: &str) -> Result<Span, DurationError> {
    let nanoseconds = nanoseconds(text.trim()).ok_or_else(|| DurationError(text.to_owned()))?;
    Ok(i64::try_from(nanoseconds).map_or(LONGEST_SPAN, Span::nanoseconds).min(LONGEST_SPAN))
}

fn nanoseconds(text: &str) -> Option<u128> {
    let in_number = |c: char| c.is_ascii_digit() || c == '.';
    let mut rest = text.strip_prefix('+').unwrap_or(text);
    if rest == "0" {
        return Some(0);
    }
    let mut total = 0u128;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !in_number(c))?);
        let (unit, tail) = tail.split_at(tail.find(in_number).unwrap_or(tail.len()));
        let (_, scale) = UNITS.into_iter().find(|(known, _)| *known == unit)?;
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if fraction.contains('.') || whole.len() + fraction.len() == 0 {
            return None;
        }
        let value = |digit: u8| u128::from(digit - b'0');
        let whole = whole.bytes().fold(0u128, |sum, digit| sum.saturating_mul(10).saturating_add(value(digit)));
        let fraction = fraction.bytes().rev().fold(0, |carry, digit| (value(digit) * scale + carry) / 10);
        total = total.saturating_add(whole.saturating_mul(scale)).saturating_add(fraction);
        if tail.is_empty() {
            return Some(total);
        }
        rest = tail;
    }
}

/// A duration, or `Never`.
pub fn parse_wait(text: &str) -> Result<Wait, DurationError> {
    if text.trim() == NEVER { Ok(Wait::Never) } else { parse(text).map(Wait::For) }
}

/// The shortest text in whole hours, minutes and seconds, which is all that the CRDs accept.
pub fn format(span: Span) -> String {
    let seconds = span.num_seconds().max(0);
    let parts = [(seconds / 3600, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
    let text: String =
        parts.iter().filter(|(count, _)| *count > 0).map(|(count, unit)| format!("{count}{unit}")).collect();
    if text.is_empty() { "0s".to_owned() } else { text }
}

pub fn format_wait(wait: Wait) -> String {
    match wait {
        Wait::For(span) => format(span),
        Wait::Never => NEVER.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_units_in_any_order() {
        for (text, milliseconds) in
            [("0", 0), ("0s", 0), ("90s", 90_000), ("1.5h", 5_400_000), ("30m160h", 577_800_000), ("1s1s250ms", 2250)]
        {
            assert_eq!(parse(text), Ok(Span::milliseconds(milliseconds)), "{text}");
        }
        assert_eq!(parse_wait("Never"), Ok(Wait::Never));
    }

    #[test]
    fn caps_what_would_overflow() {
        for text in ["900000h".to_owned(), format!("{}h1s", "9".repeat(60))] {
            assert_eq!(parse(&text), Ok(LONGEST_SPAN));
        }
    }

    #[test]
    fn refuses_days_signs_and_bare_numbers() {
        for text in ["", "30", "30d", "h", ".s", "-1h", "1h30", "1h 30m", "1..5h", "never"] {
            assert!(parse_wait(text).is_err(), "{text}");
        }
    }

    #[test]
    fn writes_the_shortest_text() {
        let written = ["43200m", "3661s", "0h"].map(|text| format(parse(text).unwrap()));
        assert_eq!(written, ["720h", "1h1m1s", "0s"]);
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn fuzzed_parts_add_up_as_plain_fractions(
            parts in proptest::collection::vec((0..1_000_000_000u128, 0..9usize, 0..UNITS.len()), 1..5),
        ) {
            let (mut text, mut exact) = (String::new(), 0);
            for (digits, decimals, unit) in parts {
                let (unit, scale) = UNITS[unit];
                text += &format!("{digits:09}");
                text.insert(text.len() - decimals, '.');
                text += unit;
                exact += digits * scale / 10u128.pow(decimals as u32);
            }
            let longest = LONGEST_SPAN.num_nanoseconds().unwrap() as u128;
            assert_eq!(parse(&text), Ok(Span::nanoseconds(exact.min(longest) as i64)), "{text}");
        }

        #[test]
        fn fuzzed_text_is_refused_or_reads_back_to_the_second(
            text in crate::seeded::damaged("160h30m1.5s250ms", "[-+. 0-9hmsunµμd]{0,3}|9{10,45}|Never|\\PC"),
        ) {
            if let Ok(span) = parse(&text) {
                assert!((Span::zero()..=LONGEST_SPAN).contains(&span));
                assert_eq!(parse(&format(span)), Ok(Span::seconds(span.num_seconds())));
            }
        }
    }
}
