//! CapacityBuffer.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::condition::Conditions;
use super::{ResourceList, rule};

pub const STRATEGY: &str = "buffer.x-k8s.io/active-capacity";

/// The shape of one chunk of free room, and how many are kept. The smallest count that is given holds.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    rule("has(self.podTemplateRef) != has(self.scalableRef)", "set one of podTemplateRef and scalableRef"),
    rule("!has(self.podTemplateRef) || has(self.replicas) || has(self.limits)", "podTemplateRef needs replicas or limits"),
]))]
pub struct Spec {
    /// A PodTemplate in the buffer's namespace.
    pub pod_template_ref: Option<TemplateRef>,
    pub scalable_ref: Option<ScalableRef>,
    /// A number of chunks.
    pub replicas: Option<u32>,
    /// A percentage of the replicas of `scalableRef`, rounded up.
    pub percentage: Option<u32>,
    /// The most that all chunks together may request.
    pub limits: Option<ResourceList>,
    /// Only `buffer.x-k8s.io/active-capacity`, which keeps running nodes, is supported.
    #[schemars(extend("default" = STRATEGY))]
    pub provisioning_strategy: Option<String>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
pub struct TemplateRef {
    #[schemars(length(min = 1))]
    pub name: String,
}

/// A Deployment, StatefulSet or ReplicaSet in the buffer's namespace, whose pod template gives a chunk's shape.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScalableRef {
    /// `apps`.
    pub api_group: Option<String>,
    #[schemars(length(min = 1))]
    pub kind: String,
    #[schemars(length(min = 1))]
    pub name: String,
}

/// What the spec has come to.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// How many chunks are kept.
    pub replicas: Option<u32>,
    /// The PodTemplate in use, if the spec names one.
    pub pod_template_ref: Option<TemplateRef>,
    /// The generation of the object that the chunks were made from.
    pub pod_template_generation: Option<i64>,
    pub provisioning_strategy: Option<String>,
    /// ReadyForProvisioning and Provisioning.
    pub conditions: Option<Conditions>,
}
