//! Kubernetes quantities, such as `100m`, `1.5Gi` and `1e3`, as integers.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use crate::model::{Amount, CPU, Resources, Symbol};

/// Why a text is not a usable amount.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum QuantityError {
    #[error("{0:?} is not a quantity; write a number with an optional suffix, such as 500m, 2 or 4Gi")]
    Malformed(String),
    #[error("{0:?} is negative; write 0 or more")]
    Negative(String),
}

/// A quantity that cannot be read, with the resource that it is an amount of.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{resource}: {cause}")]
pub struct ResourceError {
    pub resource: String,
    pub cause: QuantityError,
}

/// The amount of the named resource: millicores for `cpu`, whole units for the rest. As in kube-scheduler, it is
/// rounded up. One too large to count becomes `i64::MAX`, which fits nowhere and limits nothing.
pub fn parse(resource: &str, text: &str) -> Result<i64, QuantityError> {
    let malformed = || QuantityError::Malformed(text.to_owned());
    let signed = text.trim();
    let unsigned = signed.strip_prefix(['+', '-']).unwrap_or(signed);
    let number_end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
    let (number, suffix) = unsigned.split_at(number_end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if fraction.contains('.') || whole.len() + fraction.len() == 0 {
        return Err(malformed());
    }
    let (power_of_two, power_of_ten) = powers(suffix).ok_or_else(malformed)?;
    let point = whole.len() as i64 + i64::from(power_of_ten) + if resource == CPU { 3 } else { 0 };
    let amount = round_up(whole, fraction, point, 1 << power_of_two);
    if amount > 0 && signed.starts_with('-') { Err(QuantityError::Negative(text.to_owned())) } else { Ok(amount) }
}

/// The powers of two and of ten that a suffix multiplies by.
fn powers(suffix: &str) -> Option<(u32, i32)> {
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    if let Some(place) = DECIMAL.iter().position(|known| *known == suffix) {
        Some((0, place as i32 * 3 - 9))
    } else if let Some(place) = BINARY.iter().position(|known| *known == suffix) {
        Some((place as u32 * 10 + 10, 0))
    } else {
        Some((0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?))
    }
}

/// The digits of both parts, with the decimal point after `point` of them, times `factor`. Exact at any length.
fn round_up(whole: &str, fraction: &str, point: i64, factor: u128) -> i64 {
    /// More zeros than this take any amount out of the range of an `i64`, in either direction.
    const ZEROS: i64 = 40;
    let digits = || whole.bytes().chain(fraction.bytes()).map(|digit| u128::from(digit - b'0'));
    let zeros = |count: i64| std::iter::repeat_n(0, count.clamp(0, ZEROS) as usize);
    let count = (whole.len() + fraction.len()) as i64;
    let before_point = point.clamp(0, count);
    let integer = (digits().take(before_point as usize).chain(zeros(point - count)))
        .fold(0u128, |sum, digit| sum.saturating_mul(10).saturating_add(digit));
    let rest = (digits().rev().take((count - before_point) as usize).chain(zeros(-point)))
        .fold(0u128, |carry, digit| (digit * factor + carry).div_ceil(10));
    i64::try_from(integer.saturating_mul(factor).saturating_add(rest)).unwrap_or(i64::MAX)
}

/// Each named amount, zeros included.
pub fn amounts<'a>(
    quantities: impl IntoIterator<Item = (&'a String, &'a Quantity)>,
) -> Result<BTreeMap<Symbol, i64>, ResourceError> {
    let read = |(name, quantity): (&String, &Quantity)| match parse(name, &quantity.0) {
        Ok(amount) => Ok((Symbol::new(name), amount)),
        Err(cause) => Err(ResourceError { resource: name.clone(), cause }),
    };
    quantities.into_iter().map(read).collect()
}

pub fn resources<'a>(
    quantities: impl IntoIterator<Item = (&'a String, &'a Quantity)>,
) -> Result<Resources, ResourceError> {
    amounts(quantities).map(Resources::from)
}

/// The amounts that are not zero, as a Kubernetes resource list.
pub fn quantities(resources: &Resources) -> BTreeMap<String, Quantity> {
    resources.iter().map(|(name, amount)| (name.to_owned(), Quantity(Amount(name, amount).to_string()))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::MEMORY;

    #[test]
    fn reads_every_suffix_and_rounds_up() {
        for (resource, text, amount) in [
            (CPU, "100m", 100),
            (CPU, "0.1", 100),
            (CPU, ".5", 500),
            (CPU, "+2.", 2000),
            (CPU, "1n", 1),
            (CPU, "1500u", 2),
            (CPU, "1e-3", 1),
            (CPU, "-0", 0),
            (MEMORY, "1.5Gi", 3 << 29),
            (MEMORY, "0.1Ki", 103),
            (MEMORY, "129e6", 129_000_000),
            (MEMORY, "1E", 1_000_000_000_000_000_000),
            (MEMORY, "1E+3", 1000),
            (MEMORY, "1Ei", 1 << 60),
            (MEMORY, "400m", 1),
            (MEMORY, "1.000000000000000000000000000000000000000000001", 2),
            (MEMORY, "1e-2000000000", 1),
            (MEMORY, "0e2000000000", 0),
        ] {
            assert_eq!(parse(resource, text), Ok(amount), "{text}");
        }
    }

    #[test]
    fn saturates_amounts_too_large_to_count() {
        for text in ["8Ei", "1e19", "1e2000000000", &"9".repeat(100)] {
            assert_eq!(parse(MEMORY, text), Ok(i64::MAX), "{text}");
        }
        assert_eq!(parse(CPU, "1E"), Ok(i64::MAX));
    }

    #[test]
    fn refuses_what_is_not_an_amount() {
        for text in ["", ".", "Gi", "1.2.3", "1GB", "1K", "1 Gi", "1e", "1e1.5", "--1", "１"] {
            assert_eq!(parse(MEMORY, text), Err(QuantityError::Malformed(text.into())));
        }
        assert_eq!(parse(MEMORY, "-1m"), Err(QuantityError::Negative("-1m".into())));
    }

    #[test]
    fn reads_back_what_it_writes() {
        let written: Resources = [(CPU, 1500), (MEMORY, 3 << 29), ("nvidia.com/gpu", 2)].into_iter().collect();
        assert_eq!(resources(&quantities(&written)), Ok(written));
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn fuzzed_numbers_agree_with_plain_fractions(
            digits in 0..1_000_000_000_000u128,
            decimals in 0..9usize,
            suffix in 0..8usize,
        ) {
            let suffixes = [("n", 1, 1_000_000_000), ("m", 1, 1000), ("", 1, 1), ("e2", 100, 1), ("G", 1_000_000_000, 1)];
            let binary = [("Ki", 1 << 10, 1), ("Gi", 1 << 30, 1), ("Ei", 1 << 60, 1)];
            let (suffix, times, over) = [&suffixes[..], &binary].concat()[suffix];
            let mut text = format!("{digits:09}");
            text.insert(text.len() - decimals, '.');
            for (resource, scale) in [(CPU, 1000), (MEMORY, 1)] {
                let exact = (digits * times * scale).div_ceil(over * 10u128.pow(decimals as u32));
                assert_eq!(parse(resource, &format!("{text}{suffix}")), Ok(exact.try_into().unwrap_or(i64::MAX)));
            }
        }

        #[test]
        fn fuzzed_text_is_refused_or_reads_back(text in "[-+ ]?[0-9.]{0,30}([eE][-+]?[0-9]{0,12}|[numkKMGTPEié ]{0,2})") {
            for resource in [CPU, MEMORY] {
                if let Ok(amount) = parse(resource, &text) {
                    assert!(amount >= 0);
                    assert_eq!(parse(resource, &Amount(resource, amount).to_string()), Ok(amount));
                }
            }
        }
    }
}
