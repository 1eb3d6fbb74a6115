//! One Node.

use serde::{Deserialize, Serialize};

use super::{Annotations, Conditions, Labels, Resources, Stored, Symbol, Taint, Time, Version, keys};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Node {
    pub name: Symbol,
    pub uid: Symbol,
    pub version: Version,
    pub created: Time,
    pub deleted: Option<Time>,
    pub finalizers: Vec<Symbol>,
    pub provider_id: Option<Symbol>,
    /// As stored, plus the canonical form of any alias that stands alone.
    pub labels: Labels,
    pub annotations: Annotations,
    pub taints: Vec<Taint>,
    pub cordoned: bool,
    pub capacity: Resources,
    pub allocatable: Resources,
    /// Without heartbeat times, so that a heartbeat changes nothing here.
    pub conditions: Conditions,
    pub kubelet_version: Symbol,
    /// Each name of each image that the node holds, with its size in bytes.
    pub images: Vec<(Symbol, i64)>,
}

impl Node {
    pub fn is_ready(&self) -> bool {
        self.conditions.is_true(Conditions::READY)
    }

    pub fn has_taint(&self, key: &str) -> bool {
        self.taints.iter().any(|taint| taint.key == key)
    }

    /// Whether the cordon on it is Tenon's own.
    pub fn is_held(&self) -> bool {
        self.cordoned && self.annotations.has::<Hold>()
    }

    /// A virtual kubelet, such as the one for Azure Container Instances.
    pub fn is_virtual(&self) -> bool {
        self.has_taint("virtual-kubelet.io/provider")
            || self.labels.get("type").is_some_and(|kind| kind == "virtual-kubelet")
    }

    pub fn pool(&self) -> Option<&Symbol> {
        self.labels.get(keys::NODE_POOL)
    }
}

/// Marks a node's cordon as Tenon's hold on a new node, which lasts until its planned pods are bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    pub until: Time,
}

impl Stored for Hold {
    const KEY: &'static str = "tenon.dev/hold";
}
