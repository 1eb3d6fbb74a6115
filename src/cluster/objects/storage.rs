//! Volumes, their claims and their classes.

use serde::{Deserialize, Serialize};

use super::fields::{Text, named};
use super::metadata::Metadata;
use super::selector::{NodeSelector, on_node};
use super::slim;
use crate::model::{
    Attachment, CsiNode, Disk, NodeTerm, Operator, Requirement, StorageClass, Symbol, Volume, VolumeClaim, keys,
};

const AZURE_DISK: &str = "disk.csi.azure.com";
const AZURE_FILE: &str = "file.csi.azure.com";
const AWS_DISK: &str = "ebs.csi.aws.com";
const GCE_DISK: &str = "pd.csi.storage.gke.io";

slim! {
    pub struct PodVolume {
        pub name: Text,
        persistent_volume_claim: Option<ClaimSource>,
        ephemeral: Option<Ephemeral>,
        gce_persistent_disk: Option<InlineDisk>,
        aws_elastic_block_store: Option<InlineDisk>,
        iscsi: Option<InlineDisk>,
        rbd: Option<InlineDisk>,
    }

    struct ClaimSource {
        claim_name: Symbol,
    }

    struct Ephemeral {
        volume_claim_template: VolumeClaimObject,
    }

    /// The fields that identify a disk, of all four kinds.
    struct InlineDisk {
        pd_name: Option<Symbol>,
        #[serde(rename = "volumeID")]
        volume_id: Option<Symbol>,
        iqn: Option<Symbol>,
        monitors: Vec<Symbol>,
        pool: Option<Symbol>,
        image: Option<Symbol>,
        read_only: Option<bool>,
    }

    pub struct VolumeClaimObject {
        metadata: Metadata,
        pub spec: VolumeClaimSpec,
    }

    pub struct VolumeClaimSpec {
        volume_name: Option<Symbol>,
        storage_class_name: Option<Symbol>,
        access_modes: Vec<Symbol>,
    }

    pub struct VolumeObject {
        metadata: Metadata,
        spec: VolumeSpec,
    }

    struct VolumeSpec {
        node_affinity: VolumeAffinity,
        csi: Option<CsiSource>,
        azure_disk: Option<Present>,
        azure_file: Option<Present>,
        aws_elastic_block_store: Option<Present>,
        gce_persistent_disk: Option<Present>,
    }

    struct VolumeAffinity {
        required: Option<NodeSelector>,
    }

    struct CsiSource {
        driver: Symbol,
    }

    struct Present {}

    pub struct StorageClassObject {
        metadata: Metadata,
        provisioner: Symbol,
        volume_binding_mode: Option<BindingMode>,
        allowed_topologies: Vec<Topology>,
    }

    struct Topology {
        match_label_expressions: Vec<TopologyRule>,
    }

    struct TopologyRule {
        key: Symbol,
        values: Vec<Text>,
    }

    pub struct CsiNodeObject {
        spec: CsiNodeSpec,
    }

    struct CsiNodeSpec {
        drivers: Vec<Driver>,
    }

    struct Driver {
        name: Symbol,
        allocatable: Allocatable,
    }

    struct Allocatable {
        count: Option<u32>,
    }

    pub struct AttachmentObject {
        spec: AttachmentSpec,
    }

    struct AttachmentSpec {
        node_name: Symbol,
        source: AttachmentSource,
    }

    struct AttachmentSource {
        persistent_volume_name: Option<Symbol>,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum BindingMode {
    Immediate,
    WaitForFirstConsumer,
}

impl PodVolume {
    /// The PersistentVolumeClaim behind it. An ephemeral volume's is named after the pod.
    pub fn claim_name(&self, pod: &str) -> Option<Symbol> {
        let ephemeral = || self.ephemeral.as_ref().map(|_| format!("{pod}-{}", self.name.0).into());
        self.persistent_volume_claim.as_ref().map(|source| source.claim_name.clone()).or_else(ephemeral)
    }

    /// The claim that Kubernetes makes for an ephemeral volume.
    pub fn ephemeral_claim(&self) -> Option<VolumeClaim> {
        self.ephemeral.as_ref().map(|ephemeral| ephemeral.volume_claim_template.claim())
    }

    /// An RBD image counts once for each monitor, since any monitor in common makes two pods clash.
    pub fn disks(&self) -> Vec<Disk> {
        let text = |field: &Option<Symbol>| field.clone().unwrap_or_default();
        let disk = |id: String, read_only: Option<bool>| Disk { id: id.into(), shareable: read_only == Some(true) };
        let mut disks = Vec::new();
        disks.extend(
            self.gce_persistent_disk.iter().map(|own| disk(format!("gce/{}", text(&own.pd_name)), own.read_only)),
        );
        disks
            .extend(self.aws_elastic_block_store.iter().map(|own| disk(format!("ebs/{}", text(&own.volume_id)), None)));
        disks.extend(self.iscsi.iter().map(|own| disk(format!("iscsi/{}", text(&own.iqn)), own.read_only)));
        if let Some(own) = &self.rbd {
            let (pool, image) = (own.pool.as_deref().unwrap_or("rbd"), text(&own.image));
            disks.extend(
                own.monitors.iter().map(|monitor| disk(format!("rbd/{monitor}/{pool}/{image}"), own.read_only)),
            );
        }
        disks
    }
}

impl VolumeClaimSpec {
    pub fn claim(&self) -> VolumeClaim {
        VolumeClaim {
            volume: named(&self.volume_name),
            storage_class: self.storage_class_name.clone(),
            deleting: false,
            single_pod: self.access_modes.iter().any(|mode| mode == "ReadWriteOncePod"),
        }
    }
}

impl VolumeClaimObject {
    pub fn claim(&self) -> VolumeClaim {
        let claim = self.spec.claim();
        let annotated = self.metadata.annotations.get("volume.beta.kubernetes.io/storage-class").cloned();
        let deleting = self.metadata.deletion_timestamp.is_some();
        VolumeClaim { storage_class: annotated.or(claim.storage_class), deleting, ..claim }
    }
}

/// Where a volume's reach cannot be read, no node is taken to reach it, so that its pod is never moved.
fn reach(terms: Vec<NodeTerm>, is_whole: bool) -> Vec<NodeTerm> {
    if is_whole { terms } else { vec![NodeTerm::default()] }
}

impl VolumeObject {
    pub fn volume(&self, is_whole: bool) -> Volume {
        let spec = &self.spec;
        let in_tree = [
            (&spec.azure_disk, AZURE_DISK),
            (&spec.azure_file, AZURE_FILE),
            (&spec.aws_elastic_block_store, AWS_DISK),
            (&spec.gce_persistent_disk, GCE_DISK),
        ];
        let migrated = in_tree.into_iter().find(|(source, _)| source.is_some()).map(|(_, driver)| driver.into());
        let places: Vec<_> = (self.metadata.labels.pairs())
            .filter(|(key, _)| [keys::ZONE, keys::REGION].contains(&keys::canonical(key)))
            .map(|(key, zones)| on_node(Requirement::new(key, Operator::In, zones.split("__"))))
            .collect();
        let nodes = match &spec.node_affinity.required {
            None if places.is_empty() => Vec::new(),
            None => vec![NodeTerm { labels: places, names: Vec::new() }],
            Some(required) => {
                let mut terms = required.terms();
                terms.iter_mut().filter(|term| !term.is_empty()).for_each(|term| term.labels.extend(places.clone()));
                terms
            }
        };
        Volume { driver: spec.csi.as_ref().map(|csi| csi.driver.clone()).or(migrated), nodes: reach(nodes, is_whole) }
    }
}

impl StorageClassObject {
    pub fn storage_class(&self, is_whole: bool) -> StorageClass {
        let rule = |rule: &TopologyRule| {
            on_node(Requirement::new(rule.key.clone(), Operator::In, rule.values.iter().map(|value| value.0.clone())))
        };
        let term = |topology: &Topology| NodeTerm {
            labels: topology.match_label_expressions.iter().map(rule).collect(),
            names: Vec::new(),
        };
        let provisioner = match self.provisioner.as_str() {
            "kubernetes.io/azure-disk" => AZURE_DISK,
            "kubernetes.io/azure-file" => AZURE_FILE,
            "kubernetes.io/aws-ebs" => AWS_DISK,
            "kubernetes.io/gce-pd" => GCE_DISK,
            other => other,
        };
        let marks = ["storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class"];
        StorageClass {
            provisioner: provisioner.into(),
            waits_for_pod: self.volume_binding_mode == Some(BindingMode::WaitForFirstConsumer),
            nodes: reach(self.allowed_topologies.iter().map(term).collect(), is_whole),
            is_default: marks
                .iter()
                .any(|mark| self.metadata.annotations.get(mark).is_some_and(|value| value == "true")),
        }
    }
}

impl CsiNodeObject {
    pub fn csi_node(&self) -> CsiNode {
        CsiNode {
            limits: self.spec.drivers.iter().map(|driver| (driver.name.clone(), driver.allocatable.count)).collect(),
        }
    }
}

impl AttachmentObject {
    pub fn attachment(&self) -> Attachment {
        Attachment { node: self.spec.node_name.clone(), volume: named(&self.spec.source.persistent_volume_name) }
    }
}
