//! What a node that does not exist yet will offer: the catalogue's word, corrected by nodes that have registered.

use std::collections::BTreeMap;

use crate::model::{InstanceType, Measurement, NodeSpec, Resources, Snapshot, Symbol};

/// Estimates for the nodes of one NodeClass.
#[derive(Clone, Debug, Default)]
pub struct Estimates<'a> {
    measured: BTreeMap<&'a Symbol, &'a Measurement>,
    max_pods: Option<u32>,
    os_disk_gb: Option<u32>,
}

impl<'a> Estimates<'a> {
    pub fn new(snapshot: &'a Snapshot, spec: &NodeSpec) -> Self {
        let class = snapshot.class_of(spec);
        let hash = class.map(|class| class.fingerprint.clone()).unwrap_or_default().hash();
        let mut measured = BTreeMap::<&Symbol, &Measurement>::new();
        for ((pool, instance_type), measurement) in &snapshot.measurements {
            let same_class =
                snapshot.pools.get(pool).is_some_and(|pool| pool.template.spec.class_name() == spec.class_name());
            // A node made before the class changed, say its `maxPods`, tells nothing about the next one.
            let current = measurement.class_hash.is_none_or(|measured| measured == hash);
            let newest = measured.get(instance_type).is_none_or(|known| known.node_created < measurement.node_created);
            if same_class && current && newest {
                measured.insert(instance_type, measurement);
            }
        }
        // A provider's own catalogue for the class has already taken its settings into account.
        let class = class.filter(|class| !snapshot.class_catalogs.contains_key(&class.name));
        Self {
            measured,
            max_pods: class.and_then(|class| class.max_pods),
            os_disk_gb: class.and_then(|class| class.os_disk_gb),
        }
    }

    pub fn allocatable(&self, kind: &InstanceType) -> Resources {
        let mut room = kind.allocatable.clone();
        room.pods = self.max_pods.map_or(room.pods, i64::from);
        room.storage = self.os_disk_gb.map_or(room.storage, |gb| i64::from(gb) * 1_000_000_000);
        // Extended resources are left alone: device plugins publish them some time after the node registers.
        if let Some(Measurement { allocatable: real, .. }) = self.measured.get(&kind.name) {
            let pairs = [
                (&mut room.cpu, real.cpu),
                (&mut room.memory, real.memory),
                (&mut room.pods, real.pods),
                (&mut room.storage, real.storage),
            ];
            pairs.into_iter().filter(|(_, real)| *real > 0).for_each(|(estimate, real)| *estimate = real);
        }
        room
    }
}
