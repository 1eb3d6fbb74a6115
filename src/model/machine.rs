//! Machines as a cloud reports them, requests for one, and the ways in which a cloud refuses.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    Catalog, Claim, Conditions, Labels, NodeClass, OfferingKey, Resources, Shortage, Stored, Symbol, Taint, Time,
};

/// Names a machine to its cloud. Each field is a way to find it: Karpenter's machines carry no claim UID, and one
/// whose launch was cut short has no provider ID on its claim.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct MachineRef {
    /// The name of the NodeClaim that it was bought for.
    pub claim: Symbol,
    pub claim_uid: Option<Symbol>,
    pub provider_id: Option<Symbol>,
}

impl MachineRef {
    pub fn of(claim: &Claim) -> Self {
        Self {
            claim: claim.name.clone(),
            claim_uid: Some(claim.uid.clone()),
            provider_id: claim.status.provider_id.clone(),
        }
    }

    /// Whether both name one machine. A later claim of the same name is another claim.
    pub fn is_same(&self, other: &Self) -> bool {
        match (&self.claim_uid, &other.claim_uid, &self.provider_id, &other.provider_id) {
            (_, _, Some(one), Some(another)) => one.eq_ignore_ascii_case(another),
            (Some(one), Some(another), _, _) => one == another,
            _ => self.claim == other.claim,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MachineState {
    /// Being built, booting or running.
    #[default]
    Live,
    /// On its way out at Tenon's request.
    Deleting,
    /// Something failed, and the cloud does not say whether it runs. Only its node can tell.
    Failed,
    /// It was taken away, and will never run again. Only its record is left, which must still be deleted.
    Dead,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Machine {
    pub id: MachineRef,
    /// The name under which its kubelet registers. Where the cloud gives no provider ID, that Node's is taken.
    pub node_name: Option<Symbol>,
    pub offering: OfferingKey,
    /// The offering's labels, and any that the provider adds.
    pub labels: Labels,
    pub capacity: Resources,
    pub allocatable: Resources,
    pub image_id: Option<Symbol>,
    pub created: Time,
    pub state: MachineState,
}

/// On a claim whose machine the cloud itself wants replaced. The provider writes and removes it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CloudDrift {
    /// In the cloud's words.
    pub reason: String,
}

impl Stored for CloudDrift {
    const KEY: &'static str = "tenon.dev/cloud-drift";
}

/// Asks for one machine of one offering. The caller goes through a claim's offerings until one is in stock.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LaunchRequest {
    pub claim: Symbol,
    /// While a live machine exists for this UID, asking again returns it, whatever the offering.
    pub claim_uid: Symbol,
    pub pool: Option<Symbol>,
    pub offering: OfferingKey,
    /// The extended resources that plans expect of it, a NodeOverlay's included. The simulated cloud publishes them,
    /// as a device plugin would.
    pub extended: Resources,
    /// `None` for the provider's defaults.
    pub class: Option<Arc<NodeClass>>,
    /// The labels that the kubelet registers with: the claim's and the offering's.
    pub labels: Labels,
    /// The taints that it registers with: the claim's, its startup taints and `karpenter.sh/unregistered`.
    pub taints: Vec<Taint>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CloudError {
    /// No stock or no quota. Another offering may be tried at once: the provider removes what is left of this one.
    #[error("{message}")]
    Unavailable { shortages: Vec<Shortage>, message: String },
    /// No offering would do better, as with a full subnet or a field that the cloud rejects.
    #[error("{message}")]
    Refused { reason: Symbol, message: String },
    /// Throttling, a timeout or a server's error. The call may or may not have taken effect, and is repeated as it was.
    #[error("{message}")]
    Transient { retry_at: Option<Time>, message: String },
}

impl CloudError {
    pub fn transient(cause: impl ToString) -> Self {
        Self::Transient { retry_at: None, message: cause.to_string() }
    }
}

/// How far the deletion of a machine has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deletion {
    /// Ask again later.
    UnderWay,
    Gone,
}

/// What a provider makes of one NodeClass.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClassReport {
    /// The provider's own conditions, such as `ImagesReady`. The class is Ready when all of them are True.
    pub conditions: Conditions,
    pub images: Vec<Symbol>,
    pub kubernetes_version: Option<Symbol>,
    /// The catalogue as the class changes it, where it does.
    pub catalog: Option<Arc<Catalog>>,
}
