//! NodeClaim.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::condition::Conditions;
use super::node_spec::NodeSpec;
use super::{ResourceList, rule};

/// What the node must be. It cannot change.
#[derive(Serialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [rule("self == oldSelf", "spec cannot change")]))]
pub struct Spec {
    #[serde(flatten)]
    pub node: NodeSpec,
    pub resources: Option<Needs>,
}

/// The room that the node must have.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
pub struct Needs {
    /// What the pods planned for the node ask, DaemonSets included.
    pub requests: Option<ResourceList>,
}

/// What has become of the claim.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// The Node, once it has registered.
    pub node_name: Option<String>,
    /// The machine, once it is launched.
    #[serde(rename = "providerID")]
    pub provider_id: Option<String>,
    /// The image that the machine runs.
    #[serde(rename = "imageID")]
    pub image_id: Option<String>,
    /// All that the machine has.
    pub capacity: Option<ResourceList>,
    /// What is left of it for pods.
    pub allocatable: Option<ResourceList>,
    /// When a pod last came or went. `consolidateAfter` counts from here.
    pub last_pod_event_time: Option<Time>,
    /// Launched, Registered, Initialized and Ready, then the steps of disruption and termination.
    pub conditions: Option<Conditions>,
}
