//! Pools that could launch nothing for any pod, because no offering meets their own requirements.

use std::collections::{BTreeMap, BTreeSet};

use super::line::{Line, Mentions};
use super::refusal::PoolRefusal;
use crate::model::{Settings, Snapshot, Symbol, Time};
use crate::scheduling::{Layout, Reach};

/// Each such pool, with the rule that removed its last offering.
pub fn barren_pools(snapshot: &Snapshot, settings: &Settings, now: Time) -> BTreeMap<Symbol, PoolRefusal> {
    let (layout, _) = Layout::new(snapshot, Reach::Vicinity, []);
    let mut barren = BTreeMap::new();
    for (name, pool) in &snapshot.pools {
        let lines = Line::all_of(pool, &layout, &Mentions::new(), &BTreeSet::new(), settings, now);
        barren.extend(lines.first().and_then(|line| last_rule(line, settings)).map(|refusal| (name.clone(), refusal)));
    }
    barren
}

fn last_rule(line: &Line<'_>, settings: &Settings) -> Option<PoolRefusal> {
    let mut left = line.catalog.everything();
    for rule in line.pool_rules(settings) {
        left.intersect_with(&line.meeting([&rule]));
        if left.is_clear() {
            return Some(PoolRefusal::NoOffering(Some(rule)));
        }
    }
    let (rule, found) = line.lacking_values(&left)?;
    Some(PoolRefusal::MinValues { key: rule.key.clone(), wanted: rule.min_values?, found })
}
