//! A kube-scheduler profile: which filters run, and how nodes are scored.

use std::collections::{BTreeMap, BTreeSet};

use super::{CPU, MEMORY, Spread, Symbol, Version};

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
    /// Running pods' affinities draw only a pod that has preferred ones of its own.
    pub ignores_others_preferences: bool,
    /// The soft spreads for pods that name none, without their selectors; `None` for kube-scheduler's own.
    pub default_spreads: Option<Vec<Spread>>,
    /// A setting that changes where pods may go and that Tenon does not model. It binds no pod of such a profile.
    pub unmodelled: Option<&'static str>,
}

/// A SchedulerConfiguration, or a KubeSchedulerConfiguration file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SchedulerConfiguration {
    pub uid: Symbol,
    pub version: Version,
    /// By name. With a fault they are the last good ones, where those are known.
    pub profiles: Option<BTreeMap<Symbol, Profile>>,
    /// Why it cannot be read, naming the field.
    pub fault: Option<String>,
    /// Its text, while that is good and not yet recorded on the object as the last good one.
    pub unrecorded: Option<Symbol>,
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
            ignores_others_preferences: false,
            default_spreads: None,
            unmodelled: None,
        }
    }
}
