//! The metadata and the conditions that all kinds share.

use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::fields::{Text, TextMap, Timestamp, time};
use super::slim;
use crate::model::{Condition, Status, Symbol, Time, Version};

slim! {
    pub struct Metadata {
        pub uid: Option<Symbol>,
        pub resource_version: Option<Text>,
        pub generation: Option<i64>,
        pub creation_timestamp: Option<Timestamp>,
        pub deletion_timestamp: Option<Timestamp>,
        pub labels: TextMap,
        pub annotations: TextMap,
        pub finalizers: Vec<Symbol>,
        pub owner_references: Vec<OwnerReference>,
        #[serde(deserialize_with = "those_with_node_name")]
        managed_fields: Vec<ManagedFields>,
    }

    struct ManagedFields {
        manager: Symbol,
        fields_v1: ManagedObject,
    }

    struct ManagedObject {
        #[serde(rename = "f:spec")]
        spec: ManagedSpec,
    }

    struct ManagedSpec {
        #[serde(rename = "f:nodeName")]
        node_name: Option<Map<String, Value>>,
    }

    pub struct OwnerReference {
        pub api_version: Option<Symbol>,
        pub kind: Symbol,
        pub name: Symbol,
        pub controller: Option<bool>,
    }

    pub struct ConditionField {
        pub r#type: Symbol,
        pub status: Text,
        pub reason: Option<Symbol>,
        /// Free text from anywhere, so it stays out of snapshots.
        #[serde(skip_serializing)]
        pub message: String,
        pub last_transition_time: Option<Timestamp>,
    }
}

fn those_with_node_name<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<ManagedFields>, D::Error> {
    let all = Option::<Vec<ManagedFields>>::deserialize(deserializer)?;
    let names_node =
        |own: &ManagedFields| own.manager == "kube-controller-manager" && own.fields_v1.spec.node_name.is_some();
    Ok(all.into_iter().flatten().filter(names_node).collect())
}

impl Metadata {
    /// Whether its controller wrote `spec.nodeName`. A binding leaves that field without a manager.
    pub fn was_made_with_node_name(&self) -> bool {
        !self.managed_fields.is_empty()
    }

    pub fn version(&self) -> Version {
        Version(self.resource_version.as_ref().and_then(|text| text.0.parse().ok()).unwrap_or(0))
    }

    pub fn created(&self) -> Time {
        time(self.creation_timestamp).unwrap_or_default()
    }

    /// The controlling owner. People who write one by hand seldom mark it, so an unmarked one serves otherwise.
    pub fn owner(&self) -> Option<&OwnerReference> {
        let marked = |mark| self.owner_references.iter().find(|owner| owner.controller == mark);
        marked(Some(true)).or_else(|| marked(None))
    }
}

impl ConditionField {
    pub fn is_true(&self) -> bool {
        self.status.0.eq_ignore_ascii_case("true")
    }

    /// `otherwise` stands in for a missing transition time.
    pub fn condition(&self, otherwise: Time) -> Condition {
        let status = match &self.status.0 {
            _ if self.is_true() => Status::True,
            text if text.eq_ignore_ascii_case("false") => Status::False,
            _ => Status::Unknown,
        };
        Condition {
            kind: self.r#type.clone(),
            status,
            reason: self.reason.clone().unwrap_or_default(),
            message: (&self.message).into(),
            since: time(self.last_transition_time).unwrap_or(otherwise),
        }
    }
}
