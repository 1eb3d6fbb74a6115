//! Persistent volumes and their claims.

use super::field::Field;
use super::resources;
use crate::api::admission::Admission;

/// The fields of a volume's spec that are not its source.
const SETTINGS: [&str; 9] = [
    "accessModes",
    "capacity",
    "claimRef",
    "mountOptions",
    "nodeAffinity",
    "persistentVolumeReclaimPolicy",
    "storageClassName",
    "volumeAttributesClassName",
    "volumeMode",
];

pub fn check_claim(spec: &Field<'_>, found: &mut Admission) {
    check_modes_and_size(spec, &spec.get("resources").get("requests"), found);
}

pub fn check_volume(spec: &Field<'_>, found: &mut Admission) {
    check_modes_and_size(spec, &spec.get("capacity"), found);
    let sources: Vec<&str> =
        spec.entries().into_iter().map(|(key, _)| key).filter(|key| !SETTINGS.contains(key)).collect();
    spec.needs_one_of(if sources.is_empty() { &["csi", "local", "nfs"] } else { &sources }, found);
    let affinity = spec.get("nodeAffinity");
    if affinity.is_set() && !affinity.get("required").is_set() {
        affinity.get("required").omit("is required; give it nodeSelectorTerms", found);
    } else if spec.get("local").is_set() && !affinity.is_set() {
        affinity.omit("is required of a local volume", found);
    }
}

fn check_modes_and_size(spec: &Field<'_>, sizes: &Field<'_>, found: &mut Admission) {
    let (modes, size) = (spec.get("accessModes"), sizes.get("storage"));
    if modes.is_empty_list() {
        modes.omit("is required; write one such as ReadWriteOnce", found);
    } else if modes.items().iter().any(|own| *own.value == "ReadWriteOncePod")
        && modes.items().iter().any(|own| *own.value != "ReadWriteOncePod")
    {
        modes.refuse("ReadWriteOncePod goes with no other mode; keep one", found);
    }
    if !size.is_set() {
        size.omit("is required", found);
    } else if resources::thousandths(&size) == Some(0) {
        size.refuse("must be above 0", found);
    }
}
