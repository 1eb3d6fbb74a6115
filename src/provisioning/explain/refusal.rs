//! Why a pod gets no node.

use std::fmt;

use crate::model::{Amount, DeviceFault, ObjectKey, Requirement, Symbol, Taint, Time, shown};
use crate::provisioning::offerings::quota::Quota;
use crate::scheduling::{FilterFailure, VolumeFault};

/// How many pools one sentence names.
const POOLS_NAMED: usize = 3;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// With a sentence that names the field.
    Unreadable(Symbol),
    Volume(VolumeFault),
    Devices(DeviceFault),
    BelowPriorityCutoff {
        priority: i32,
        cutoff: i32,
    },
    NoPool,
    /// Each pool's reason, the pool that came nearest first.
    Pools(Vec<(Symbol, PoolRefusal)>),
}

/// The rule that removed a pool's last candidate, in the order in which the rules are applied.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PoolRefusal {
    NotReady(String),
    Static,
    /// One of the pool's own requirements.
    NoOffering(Option<Requirement>),
    /// A rule, the pool's or the pod's, on a provider's label of which the catalogue says nothing.
    UnknownLabel(Requirement),
    Taint(Taint),
    /// One of the pod's node rules, with some of the values that were still on offer.
    NodeRule {
        rule: Option<Requirement>,
        offered: Vec<Symbol>,
    },
    /// All that is left lies outside what a launch is by default.
    Default {
        key: &'static str,
        value: &'static str,
    },
    /// Each claim that ties the pod down, with where to.
    VolumePlace {
        claims: Vec<(Symbol, Option<Requirement>)>,
        cause: VolumeReach,
    },
    Daemon(ObjectKey),
    Devices(DeviceCause),
    TooLarge {
        resource: Symbol,
        asked: i64,
        nearest: Symbol,
        offers: i64,
        /// Some of the resource goes to DaemonSets.
        has_overhead: bool,
        /// The rule, the pod's or the pool's, that keeps it from the types that are large enough.
        barred_by: Option<Box<Self>>,
    },
    /// No node that it could launch lies in a domain that the pod's spread or affinity allows.
    Domain {
        failure: FilterFailure,
        cause: DomainCause,
    },
    MinValues {
        key: Symbol,
        wanted: u32,
        found: u32,
    },
    /// Its nodes have been seen to get this taint, which its template does not have.
    UnexpectedTaint(Taint),
    /// The pod's workload did not get to run on the nodes that were launched for it.
    LaunchesFailed {
        until: Time,
        cause: String,
        by_scheduler: bool,
    },
    BackingOff {
        until: Time,
        cause: String,
    },
    OutOfStock,
    /// With what the cheapest node for the pod would take of it.
    Limit(Quota, i64),
    Topology(FilterFailure),
    /// The pods that it must share a node with exist, and their node is full.
    Crowded(FilterFailure),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DomainCause {
    /// The pool's nodes lack the rule's topology key.
    NoLabel(Symbol),
    MinDomains {
        wanted: u32,
        found: usize,
    },
    /// The domains that the rule allows. `counted` if a spread counts them only because they have nodes.
    Elsewhere {
        allowed: Vec<Symbol>,
        counted: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DeviceCause {
    /// None of the types has a declaration, or a running node that shows its devices.
    Unknown,
    Selector {
        instance_type: Symbol,
        cause: Symbol,
    },
    TooFew,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VolumeReach {
    /// The pool launches nothing there.
    OutsidePool,
    /// It does, and nothing that holds the pod.
    TooSmall,
    /// The volumes lie apart.
    Nowhere,
}

impl PoolRefusal {
    /// The stage of a pool that stops early, but is plainly the one for the pod.
    pub(super) const ONE_FIX_AWAY: u8 = 9;
    pub(super) const PAST_POD_RULES: u8 = 6;

    pub fn code(&self) -> &'static str {
        self.stage().1
    }

    /// How far the pool got, and the stable word for where it stopped.
    pub(in crate::provisioning) fn stage(&self) -> (u8, &'static str) {
        match self {
            Self::Static => (0, "StaticPool"),
            Self::NotReady(_) => (1, "PoolNotReady"),
            Self::NoOffering(_) | Self::UnknownLabel(_) => (2, "NoInstanceType"),
            Self::Taint(_) => (3, "UntoleratedTaint"),
            Self::NodeRule { .. } | Self::Default { .. } => (4, "NodeAffinity"),
            Self::VolumePlace { cause: VolumeReach::OutsidePool, .. } => (5, "VolumeTopology"),
            Self::Daemon(_) => (6, "DaemonSetConflict"),
            Self::Devices(DeviceCause::Unknown) => (6, "DevicesUnknown"),
            Self::Devices(DeviceCause::TooFew) => (7, "InsufficientDevices"),
            Self::Devices(DeviceCause::Selector { .. }) => (8, "DeviceSelectorFails"),
            Self::TooLarge { barred_by: Some(rule), .. } if !matches!(**rule, Self::NoOffering(_)) => {
                (8, "InsufficientResources")
            }
            Self::TooLarge { .. } => (7, "InsufficientResources"),
            Self::VolumePlace { cause: VolumeReach::TooSmall, .. } => (8, "VolumeTopology"),
            Self::Domain { failure, .. } => (Self::ONE_FIX_AWAY + 1, topology_code(failure)),
            Self::MinValues { .. } => (11, "MinValues"),
            Self::UnexpectedTaint(_) => (11, "UnexpectedTaint"),
            Self::LaunchesFailed { by_scheduler: true, .. } => (12, "RejectedByScheduler"),
            Self::LaunchesFailed { .. } => (12, "LaunchesFailed"),
            Self::BackingOff { .. } => (12, "LaunchBackoff"),
            Self::OutOfStock => (13, "OutOfStock"),
            Self::Limit(..) => (14, "LimitReached"),
            Self::Topology(failure) | Self::Crowded(failure) => (15, topology_code(failure)),
            Self::VolumePlace { cause: VolumeReach::Nowhere, .. } => (16, "VolumeTopology"),
        }
    }
}

fn topology_code(failure: &FilterFailure) -> &'static str {
    match failure {
        FilterFailure::Spread(_) => "TopologySpread",
        FilterFailure::Affinity(_) => "PodAffinity",
        FilterFailure::AntiAffinity(_) => "PodAntiAffinity",
        _ => "PodConflict",
    }
}

impl fmt::Display for PoolRefusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotReady(cause) => write!(f, "it is not ready: {cause}"),
            Self::Static => write!(f, "it is static, and launches only to keep its replicas"),
            Self::NoOffering(Some(rule)) => write!(f, "no instance type is left after its requirement {rule}"),
            Self::NoOffering(None) => write!(f, "the catalogue has no instance type"),
            Self::UnknownLabel(rule) => {
                write!(f, "no type is known to meet {rule}, since the catalogue has no column for that label")
            }
            Self::Taint(taint) => write!(f, "the pod does not tolerate its taint {taint}"),
            Self::NodeRule { rule: None, .. } => {
                write!(
                    f,
                    "the pod's node affinity or its template's nodeName names nodes, or matches none, so no new node would do"
                )
            }
            Self::NodeRule { rule: Some(rule), offered } if offered.is_empty() => {
                write!(f, "the pod requires {rule}, and its nodes have no such label")
            }
            Self::NodeRule { rule: Some(rule), offered } => {
                write!(
                    f,
                    "the pod requires {rule}, and it offers {}",
                    offered.iter().map(Symbol::as_str).collect::<Vec<_>>().join(", ")
                )
            }
            Self::Default { key, value } => write!(
                f,
                "launches have {key}={value} unless the pool or the pod names that label, and no such type would do"
            ),
            Self::VolumePlace { claims, cause } => {
                let place = |(claim, rule): &(Symbol, Option<Requirement>)| match rule {
                    Some(rule) => format!("claim {claim} needs {rule}"),
                    None => format!("claim {claim} needs a node by name"),
                };
                let cause = match cause {
                    VolumeReach::OutsidePool => {
                        "the pod's volumes cannot be reached from any node that it could launch"
                    }
                    VolumeReach::TooSmall => "it has no type that holds the pod where the pod's volumes are",
                    VolumeReach::Nowhere => {
                        "no node can reach all of the pod's volumes, so no change to a pool will help"
                    }
                };
                write!(f, "{cause}: {}", claims.iter().map(place).collect::<Vec<_>>().join(", and "))
            }
            Self::Domain { failure, cause } => write!(f, "on every node that it could launch, {failure}{cause}"),
            Self::Daemon(daemon) => write!(
                f,
                "the pod cannot share a node with DaemonSet {daemon}, by a host port, a disk or anti-affinity"
            ),
            Self::Devices(DeviceCause::Unknown) => write!(
                f,
                "the pod has resource claims, and no NodeOverlay, catalogue or running node says what devices its types have"
            ),
            Self::Devices(DeviceCause::Selector { instance_type, cause }) => {
                write!(f, "a selector of the pod's claims fails on the devices expected of {instance_type}: {cause}")
            }
            Self::Devices(DeviceCause::TooFew) => {
                write!(f, "none of the types whose devices are known has those that the pod's claims ask for")
            }
            Self::TooLarge { resource, asked, nearest, offers, has_overhead, barred_by } => {
                let (asked, offers) = (Amount(resource, *asked), Amount(resource, *offers));
                let left = if *has_overhead { " left after DaemonSets" } else { "" };
                write!(f, "the pod requests {asked} {resource}, and the nearest type, {nearest}, has {offers}{left}")?;
                match barred_by {
                    Some(rule) if matches!(**rule, Self::NoOffering(_)) => {
                        write!(f, "; among the types that are large enough, {rule}")
                    }
                    Some(rule) => write!(f, "; among its types that are large enough, {rule}"),
                    None => Ok(()),
                }
            }
            Self::MinValues { key, wanted, found } => {
                write!(f, "it wants {wanted} values of {key} (minValues), and the types that fit have {found}")
            }
            Self::UnexpectedTaint(taint) => {
                write!(
                    f,
                    "its latest nodes got the taint {taint}, which its template lacks and the pod does not tolerate"
                )
            }
            Self::LaunchesFailed { until, cause, .. } => {
                write!(f, "it launches nothing for the pod until {}: {cause}", shown(*until))
            }
            Self::BackingOff { until, cause } => {
                write!(f, "it launches nothing until {}: {cause}", shown(*until))
            }
            Self::OutOfStock => write!(f, "every offering that fits is out of stock or quota"),
            Self::Limit(quota, needed) => write!(f, "{quota}, and the pod's node needs {}", quota.amount(*needed)),
            Self::Crowded(failure) => {
                let tie = match failure {
                    FilterFailure::Shared(claim) => format!("{claim}, which ties it"),
                    _ => "its affinity ties it".to_owned(),
                };
                write!(
                    f,
                    "{tie} to the node of other pods, which cannot hold it too; allow a larger type, or lower their requests"
                )
            }
            Self::Topology(failure) => write!(f, "on every node that it could launch, {failure}"),
        }
    }
}

impl fmt::Display for DomainCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoLabel(key) => {
                write!(
                    f,
                    ", because its nodes have no label {key}; correct the topologyKey, or give the pool that label"
                )
            }
            Self::MinDomains { wanted, found } => {
                write!(f, ", because its minDomains is {wanted} and there are only {found}; lower minDomains")
            }
            Self::Elsewhere { allowed, .. } if allowed.is_empty() => Ok(()),
            Self::Elsewhere { allowed, counted } => {
                let allowed = allowed.iter().map(Symbol::as_str).collect::<Vec<_>>().join(" or ");
                write!(f, "; the pod can go only to {allowed}")?;
                if *counted {
                    write!(
                        f,
                        ", where no pool has a node for it. The spread counts that domain for the nodes of other pods; give the pod a node affinity that leaves it out"
                    )?;
                }
                Ok(())
            }
        }
    }
}

impl Refusal {
    pub fn code(&self) -> &'static str {
        match self {
            Self::Unreadable(_) | Self::Devices(DeviceFault::Unmodelled(_)) => "Unmodelled",
            Self::Devices(DeviceFault::Selector { .. }) => "DeviceSelectorFails",
            Self::Devices(_) => "ClaimUnusable",
            Self::Volume(_) => "VolumeUnusable",
            Self::BelowPriorityCutoff { .. } => "BelowPriorityCutoff",
            Self::NoPool => "NoNodePool",
            Self::Pools(pools) => pools.first().map_or("NoNodePool", |(_, refusal)| refusal.code()),
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Devices(fault) => write!(f, "No node is launched for the pod: {fault}."),
            Self::Unreadable(cause) => {
                write!(f, "The pod cannot be read whole, so no node is launched for it: {cause}.")
            }
            Self::Volume(fault) => write!(f, "No node would help the pod: {fault}."),
            Self::BelowPriorityCutoff { priority, cutoff } => write!(
                f,
                "The pod's priority, {priority}, is below the cut-off of {cutoff}, so no node is launched for it."
            ),
            Self::NoPool => write!(f, "There is no NodePool; apply one."),
            Self::Pools(pools) => {
                let named: Vec<String> = pools
                    .iter()
                    .take(POOLS_NAMED)
                    .map(|(pool, refusal)| format!("NodePool {pool}: {refusal}."))
                    .collect();
                write!(f, "{}", named.join(" "))?;
                match pools.len().saturating_sub(POOLS_NAMED) {
                    0 => Ok(()),
                    more => write!(f, " {more} more came no nearer."),
                }
            }
        }
    }
}
