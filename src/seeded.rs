//! Settings and inputs for property tests. `PROPTEST_CASES` makes a run longer, and `TENON_TEST_SEED` another.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// The same cases on every run.
pub fn config() -> ProptestConfig {
    let seed = std::env::var("TENON_TEST_SEED").map_or(1, |text| text.parse().expect("TENON_TEST_SEED is a number"));
    ProptestConfig { rng_seed: RngSeed::Fixed(seed), failure_persistence: None, ..ProptestConfig::default() }
}

/// The text with a few short stretches replaced by matches of a regular expression.
pub fn damaged(text: &'static str, noise: &'static str) -> impl Strategy<Value = String> {
    prop::collection::vec((0..text.len(), 0..3usize, noise), 1..5).prop_map(move |edits| {
        let mut letters: Vec<char> = text.chars().collect();
        for (at, removed, inserted) in edits {
            letters.splice(at.min(letters.len())..(at + removed).min(letters.len()), inserted.chars());
        }
        letters.into_iter().collect()
    })
}
