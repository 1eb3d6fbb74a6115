//! An object of any kind that Tenon reads.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::fields::Timestamp;
use super::policy::{LimitRangeObject, NamespaceObject, PdbObject, ServiceObject};
use super::storage::{AttachmentObject, CsiNodeObject, StorageClassObject, VolumeObject};
use super::{
    DaemonSetObject, NodeObject, PodObject, PriorityClassObject, RuntimeClassObject, VolumeClaimObject, WorkloadObject,
    salvage, slim, value_of,
};
use crate::api;
use crate::cluster::Kind;
use crate::model::{Change, ObjectKey};

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Object {
    Pool(Value),
    NodeClass(Value),
    Claim(Value),
    Overlay(Value),
    Buffer(Value),
    SchedulerConfiguration(Value),
    SchedulerFile(Value),
    Node(Box<NodeObject>),
    Pod(Box<PodObject>),
    DaemonSet(Box<DaemonSetObject>),
    LimitRange(LimitRangeObject),
    Pdb(PdbObject),
    Namespace(NamespaceObject),
    Service(ServiceObject),
    VolumeClaim(VolumeClaimObject),
    Volume(VolumeObject),
    StorageClass(StorageClassObject),
    CsiNode(CsiNodeObject),
    Attachment(AttachmentObject),
    Workload(Box<WorkloadObject>),
    PriorityClass(PriorityClassObject),
    RuntimeClass(RuntimeClassObject),
    SnapshotInfo(SnapshotInfo),
}

slim! {
    /// Heads a snapshot.
    pub struct SnapshotInfo {
        pub format_version: u32,
        pub taken_at: Option<Timestamp>,
        /// Taken from a cluster, so an object that it lacks does not exist.
        pub complete: bool,
    }
}

impl SnapshotInfo {
    pub const FORMAT_VERSION: u32 = 1;
}

impl Object {
    /// As much of the object as can be read, and a sentence that names the first field that cannot.
    pub fn parse(kind: Kind, json: &str) -> (Self, Option<String>) {
        fn read<T: DeserializeOwned + Default>(json: &str, wrap: fn(T) -> Object) -> (Object, Option<String>) {
            let (object, fault) = salvage::parse(json);
            (wrap(object), fault)
        }
        match kind {
            Kind::Pool => (Self::Pool(value_of(json)), None),
            Kind::NodeClass => (Self::NodeClass(value_of(json)), None),
            Kind::Claim => (Self::Claim(value_of(json)), None),
            Kind::Overlay => (Self::Overlay(value_of(json)), None),
            Kind::Buffer => (Self::Buffer(value_of(json)), None),
            Kind::SchedulerConfiguration => (Self::SchedulerConfiguration(value_of(json)), None),
            Kind::SchedulerFile => (Self::SchedulerFile(value_of(json)), None),
            Kind::Node => read(json, Self::Node),
            Kind::Pod => read(json, Self::Pod),
            Kind::DaemonSet => read(json, Self::DaemonSet),
            Kind::LimitRange => read(json, Self::LimitRange),
            Kind::Pdb => read(json, Self::Pdb),
            Kind::Namespace => read(json, Self::Namespace),
            Kind::Service => read(json, Self::Service),
            Kind::VolumeClaim => read(json, Self::VolumeClaim),
            Kind::Volume => read(json, Self::Volume),
            Kind::StorageClass => read(json, Self::StorageClass),
            Kind::CsiNode => read(json, Self::CsiNode),
            Kind::Attachment => read(json, Self::Attachment),
            Kind::PodTemplate | Kind::Deployment | Kind::ReplicaSet | Kind::StatefulSet | Kind::Job => {
                read(json, Self::Workload)
            }
            Kind::PriorityClass => read(json, Self::PriorityClass),
            Kind::RuntimeClass => read(json, Self::RuntimeClass),
            Kind::SnapshotInfo => read(json, Self::SnapshotInfo),
        }
    }

    /// The object in the model, erring on the safe side where it has a fault. `None` for a kind that has no place there.
    pub fn into_change(self, key: ObjectKey, fault: Option<String>) -> Option<Change> {
        let (name, fault, is_whole) = (key.name.clone(), fault.as_deref(), fault.is_none());
        Some(match self {
            Self::Pool(value) => Change::Pool(name, Some(Arc::new(api::pool::read(&value)))),
            Self::NodeClass(value) => Change::NodeClass(name, Some(Arc::new(api::node_class::read(&value)))),
            Self::Claim(value) => Change::Claim(name, Some(Arc::new(api::claim::read(&value)))),
            Self::Overlay(value) => Change::Overlay(name, Some(Arc::new(api::overlay::read(&value)))),
            Self::Buffer(value) => Change::Buffer(key.clone(), Some(Arc::new(api::buffer::read(key, &value)))),
            Self::SchedulerConfiguration(value) => {
                Change::SchedulerConfiguration(name, Some(api::scheduler::read(&value)))
            }
            Self::SchedulerFile(value) => {
                Change::SchedulerConfiguration("".into(), Some(api::scheduler::read_file(&value)))
            }
            Self::Node(node) => Change::Node(name, Some(Arc::new(node.into_node(key.name, is_whole)))),
            Self::Pod(pod) => Change::Pod(key.clone(), Some(Arc::new(pod.into_pod(key, fault)))),
            Self::DaemonSet(object) => Change::DaemonSet(key.clone(), object.daemon_set(&key.namespace, fault)),
            Self::LimitRange(object) => Change::LimitRange(key, Some(object.limit_range())),
            Self::Pdb(object) => Change::Pdb(key, Some(object.pdb(is_whole))),
            Self::Namespace(object) => Change::Namespace(name, Some(object.labels(&key.name))),
            Self::Service(object) => Change::Service(key, object.selector()),
            Self::VolumeClaim(object) => Change::VolumeClaim(key, Some(object.claim())),
            Self::Volume(object) => Change::Volume(name, Some(object.volume(is_whole))),
            Self::StorageClass(object) => Change::StorageClass(name, Some(object.storage_class(is_whole))),
            Self::CsiNode(object) => Change::CsiNode(name, Some(object.csi_node())),
            Self::Attachment(object) => Change::Attachment(name, Some(object.attachment())),
            Self::Workload(_) | Self::PriorityClass(_) | Self::RuntimeClass(_) | Self::SnapshotInfo(_) => return None,
        })
    }
}

/// The change that the object's JSON stands for, whether a watch or the answer to a write brought it.
pub fn change(kind: Kind, key: ObjectKey, json: &str) -> Option<Change> {
    let (object, fault) = Object::parse(kind, json);
    if let Some(fault) = &fault {
        tracing::warn!(%kind, object = %key, %fault, "an object cannot be read whole");
    }
    object.into_change(key, fault)
}
