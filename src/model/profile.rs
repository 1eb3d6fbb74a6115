//! A kube-scheduler profile: which filters run, and how nodes are scored.

use std::collections::{BTreeMap, BTreeSet};

use super::{CPU, MEMORY, Symbol};

/// The in-tree plugins that Tenon models.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Plugin {
    TaintToleration,
    NodeAffinity,
    NodePorts,
    NodeResourcesFit,
    VolumeRestrictions,
    NodeVolumeLimits,
    VolumeBinding,
    PodTopologySpread,
    InterPodAffinity,
    NodeResourcesBalancedAllocation,
    ImageLocality,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FitStrategy {
    LeastAllocated,
    MostAllocated,
    /// Points of (utilization from 0 to 100, score from 0 to 10), by utilization.
    RequestedToCapacityRatio(Vec<(i64, i64)>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Profile {
    pub disabled_filters: BTreeSet<Plugin>,
    /// The weight of each plugin that scores.
    pub score_weights: BTreeMap<Plugin, i64>,
    pub fit_strategy: FitStrategy,
    /// The resources that `NodeResourcesFit` scores, with their weights.
    pub fit_resources: Vec<(Symbol, i64)>,
    pub balanced_resources: Vec<Symbol>,
    pub hard_pod_affinity_weight: i64,
}

impl Profile {
    pub const DEFAULT_NAME: &str = "default-scheduler";

    pub fn filters(&self, plugin: Plugin) -> bool {
        !self.disabled_filters.contains(&plugin)
    }

    pub fn weight(&self, plugin: Plugin) -> i64 {
        self.score_weights.get(&plugin).copied().unwrap_or(0)
    }
}

/// kube-scheduler's own defaults.
impl Default for Profile {
    fn default() -> Self {
        Self {
            disabled_filters: BTreeSet::new(),
            score_weights: BTreeMap::from([
                (Plugin::TaintToleration, 3),
                (Plugin::NodeAffinity, 2),
                (Plugin::NodeResourcesFit, 1),
                (Plugin::PodTopologySpread, 2),
                (Plugin::InterPodAffinity, 2),
                (Plugin::NodeResourcesBalancedAllocation, 1),
                (Plugin::ImageLocality, 1),
            ]),
            fit_strategy: FitStrategy::LeastAllocated,
            fit_resources: vec![(CPU.into(), 1), (MEMORY.into(), 1)],
            balanced_resources: vec![CPU.into(), MEMORY.into()],
            hard_pod_affinity_weight: 1,
        }
    }
}
