//! The kinds of object that Tenon reads.

use std::fmt;

use kube::api::ApiResource;

use crate::api::admission::nearest;
use crate::model::{Change, ObjectKey};

/// No other kind in the groups that Tenon reads is within this many letters of one of its own.
const SLIP: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Pool,
    NodeClass,
    Claim,
    Node,
    Pod,
    DaemonSet,
    LimitRange,
    Pdb,
    Namespace,
    Service,
    VolumeClaim,
    Volume,
    StorageClass,
    CsiNode,
    Attachment,
    Overlay,
    Buffer,
    PodTemplate,
    SchedulerConfiguration,
    /// kube-scheduler's own configuration file.
    SchedulerFile,
    Deployment,
    ReplicaSet,
    StatefulSet,
    Job,
    PriorityClass,
    RuntimeClass,
    /// The first item of what `tenon snapshot` writes.
    SnapshotInfo,
}

impl Kind {
    /// What the controller follows.
    pub const WATCHED: &[Self] = &[
        Self::Pool,
        Self::NodeClass,
        Self::Claim,
        Self::Node,
        Self::Pod,
        Self::DaemonSet,
        Self::LimitRange,
        Self::Pdb,
        Self::Namespace,
        Self::Service,
        Self::VolumeClaim,
        Self::Volume,
        Self::StorageClass,
        Self::CsiNode,
        Self::Attachment,
        Self::Overlay,
        Self::Buffer,
        Self::SchedulerConfiguration,
    ];
    /// What admission applies to a pod that is made from a file's template.
    pub const ADMISSION: &[Self] = &[Self::PriorityClass, Self::RuntimeClass];
    const FILES_ONLY: &[Self] = &[
        Self::PodTemplate,
        Self::Deployment,
        Self::ReplicaSet,
        Self::StatefulSet,
        Self::Job,
        Self::SchedulerFile,
        Self::SnapshotInfo,
    ];

    pub fn all() -> impl Iterator<Item = Self> {
        Self::WATCHED.iter().chain(Self::ADMISSION).chain(Self::FILES_ONLY).copied()
    }

    /// Its `apiVersion`, its `kind` and the name of its resource, if it is one.
    fn names(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Pool => ("karpenter.sh/v1", "NodePool", "nodepools"),
            Self::NodeClass => ("karpenter.azure.com/v1beta1", "AKSNodeClass", "aksnodeclasses"),
            Self::Claim => ("karpenter.sh/v1", "NodeClaim", "nodeclaims"),
            Self::Node => ("v1", "Node", "nodes"),
            Self::Pod => ("v1", "Pod", "pods"),
            Self::DaemonSet => ("apps/v1", "DaemonSet", "daemonsets"),
            Self::LimitRange => ("v1", "LimitRange", "limitranges"),
            Self::Pdb => ("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets"),
            Self::Namespace => ("v1", "Namespace", "namespaces"),
            Self::Service => ("v1", "Service", "services"),
            Self::VolumeClaim => ("v1", "PersistentVolumeClaim", "persistentvolumeclaims"),
            Self::Volume => ("v1", "PersistentVolume", "persistentvolumes"),
            Self::StorageClass => ("storage.k8s.io/v1", "StorageClass", "storageclasses"),
            Self::CsiNode => ("storage.k8s.io/v1", "CSINode", "csinodes"),
            Self::Attachment => ("storage.k8s.io/v1", "VolumeAttachment", "volumeattachments"),
            Self::Overlay => ("karpenter.sh/v1alpha1", "NodeOverlay", "nodeoverlays"),
            Self::Buffer => ("autoscaling.x-k8s.io/v1beta1", "CapacityBuffer", "capacitybuffers"),
            Self::PodTemplate => ("v1", "PodTemplate", "podtemplates"),
            Self::SchedulerConfiguration => {
                ("aks.azure.com/v1alpha1", "SchedulerConfiguration", "schedulerconfigurations")
            }
            Self::SchedulerFile => ("kubescheduler.config.k8s.io/v1", "KubeSchedulerConfiguration", ""),
            Self::Deployment => ("apps/v1", "Deployment", "deployments"),
            Self::ReplicaSet => ("apps/v1", "ReplicaSet", "replicasets"),
            Self::StatefulSet => ("apps/v1", "StatefulSet", "statefulsets"),
            Self::Job => ("batch/v1", "Job", "jobs"),
            Self::PriorityClass => ("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses"),
            Self::RuntimeClass => ("node.k8s.io/v1", "RuntimeClass", "runtimeclasses"),
            Self::SnapshotInfo => ("tenon.dev/v1", "SnapshotInfo", ""),
        }
    }

    pub fn api_version(self) -> &'static str {
        self.names().0
    }

    pub fn name(self) -> &'static str {
        self.names().1
    }

    pub fn resource(self) -> ApiResource {
        let (api_version, kind, plural) = self.names();
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        ApiResource {
            group: group.into(),
            version: version.into(),
            api_version: api_version.into(),
            kind: kind.into(),
            plural: plural.into(),
        }
    }

    pub fn is_namespaced(self) -> bool {
        use Kind::*;
        matches!(self, Pod | DaemonSet | LimitRange | Pdb | Service | VolumeClaim)
            || matches!(self, Buffer | PodTemplate | Deployment | ReplicaSet | StatefulSet | Job)
    }

    pub fn is_named(self) -> bool {
        !matches!(self, Self::SchedulerFile | Self::SnapshotInfo)
    }

    /// Whether a cluster may lack the kind's CRD and still be served.
    pub fn is_optional(self) -> bool {
        matches!(self, Self::NodeClass | Self::Overlay | Self::Buffer | Self::SchedulerConfiguration)
    }

    /// The kind that a manifest names, or `None` for one that Tenon has no use for. One of Tenon's kinds with a slip
    /// in its name or version is an error: skipping it would lose the object without a word.
    pub fn of(api_version: &str, name: &str) -> Result<Option<Self>, String> {
        let group = |api_version: &'_ str| api_version.split_once('/').map_or("", |(group, _)| group).to_lowercase();
        let given = group(api_version);
        let is_slip = |kind: &Self| {
            kind.name().len().abs_diff(name.len()) <= SLIP
                && strsim::osa_distance(kind.name(), name) <= SLIP
                && group(kind.api_version()) == given
        };
        let named = Self::all().find(|kind| kind.name().eq_ignore_ascii_case(name));
        let Some(kind) =
            named.or_else(|| Self::all().filter(is_slip).min_by_key(|kind| strsim::osa_distance(kind.name(), name)))
        else {
            let is_word = name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '-');
            return if is_word { Ok(None) } else { Err(format!("kind: {name:?} is not a kind; use plain letters")) };
        };
        let own = group(kind.api_version());
        // Only a group with a dot in it can be somebody's CRD of the same name, such as Knative's Service.
        if given != own && given.contains('.') {
            let is_near = nearest(&given, [own.as_str()]).is_some() && name == kind.name();
            if is_near {
                Err(format!("apiVersion: no such group; did you mean {}?", kind.api_version()))
            } else {
                Ok(None)
            }
        } else if name != kind.name() {
            Err(format!("kind: {name:?} is not a kind; did you mean {kind}?"))
        } else if api_version == kind.api_version() || (given == own && kind == Self::NodeClass) {
            Ok(Some(kind))
        } else {
            Err(format!("apiVersion: a {kind} needs {}, not {api_version:?}", kind.api_version()))
        }
    }

    /// The change that says that an object is gone.
    pub fn removal(self, key: ObjectKey) -> Option<Change> {
        Some(match self {
            Self::Pool => Change::Pool(key.name, None),
            Self::NodeClass => Change::NodeClass(key.name, None),
            Self::Claim => Change::Claim(key.name, None),
            Self::Node => Change::Node(key.name, None),
            Self::Pod => Change::Pod(key, None),
            Self::DaemonSet => Change::DaemonSet(key, None),
            Self::LimitRange => Change::LimitRange(key, None),
            Self::Pdb => Change::Pdb(key, None),
            Self::Namespace => Change::Namespace(key.name, None),
            Self::Service => Change::Service(key, None),
            Self::VolumeClaim => Change::VolumeClaim(key, None),
            Self::Volume => Change::Volume(key.name, None),
            Self::StorageClass => Change::StorageClass(key.name, None),
            Self::CsiNode => Change::CsiNode(key.name, None),
            Self::Attachment => Change::Attachment(key.name, None),
            Self::SchedulerConfiguration | Self::SchedulerFile => Change::SchedulerConfiguration(key.name, None),
            Self::Overlay => Change::Overlay(key.name, None),
            Self::Buffer => Change::Buffer(key, None),
            Self::PodTemplate | Self::Deployment | Self::ReplicaSet | Self::StatefulSet | Self::Job => return None,
            Self::PriorityClass | Self::RuntimeClass | Self::SnapshotInfo => return None,
        })
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name().fmt(f)
    }
}
