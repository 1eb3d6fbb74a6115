//! The pods that a workload stands for when the input has none of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::admission::Admission;
use crate::cluster::objects::WorkloadObject;
use crate::cluster::{Kind, Origin, Problem, owners};
use crate::model::{Change, Labels, ObjectKey, Owner, Pod, Selector, Shared, Snapshot, Symbol};

/// Over six times the pods that Kubernetes supports in one cluster.
const MAX_PODS: u64 = 1_000_000;

type WorkloadKey = (Kind, ObjectKey);

pub struct Workload {
    pub object: Box<WorkloadObject>,
    pub fault: Option<String>,
    pub origin: Origin,
    /// It edits a workload that runs, and stands for the replicas that it adds.
    pub tops_up: bool,
}

#[derive(Default)]
pub struct StandIns {
    workloads: BTreeMap<WorkloadKey, Workload>,
    made: Vec<Arc<Pod>>,
    /// Workloads that only lend their template, and stand for no pods.
    lent: BTreeSet<WorkloadKey>,
}

impl StandIns {
    pub fn add(&mut self, kind: Kind, key: ObjectKey, workload: Workload) {
        self.workloads.insert((kind, key), workload);
    }

    pub fn get(&self, kind: Kind, key: &ObjectKey) -> Option<&Workload> {
        self.workloads.get(&(kind, key.clone()))
    }

    /// The pod's controller. An input may hold a Deployment without its ReplicaSets, which have a hash after its name.
    pub fn controller_of(&self, pod: &Pod) -> Option<&Workload> {
        let (kind, key) = owners::controller_of(pod)?;
        let deployment = |name: &str| self.get(Kind::Deployment, &ObjectKey::new(key.namespace.clone(), name));
        let without_hash = || deployment(key.name.rsplit_once('-')?.0);
        match self.get(kind, &key) {
            None if kind == Kind::ReplicaSet => without_hash().or_else(|| deployment(&key.name)),
            owner => owner,
        }
    }

    /// Ties to their node the pods whose controller's template has a `nodeName`. Most dumps lack the `managedFields`
    /// by which a pod shows that itself.
    fn tie_pods_to_named_nodes(&self, snapshot: &mut Snapshot) {
        if self.workloads.values().all(|own| own.node_name().is_none()) {
            return;
        }
        let tied = |pod: &Arc<Pod>| {
            let class = pod.class.tied_to(self.controller_of(pod)?.node_name()?);
            (class != *pod.class).then(|| Pod { class: Shared::new(class), ..Pod::clone(pod) })
        };
        for pod in snapshot.pods().values().filter_map(tied).collect::<Vec<_>>() {
            snapshot.apply(Change::Pod(pod.key.clone(), Some(Arc::new(pod))));
        }
    }

    /// One pod of each workload that has one of the names, under the workload's key.
    pub fn lend(&mut self, names: &BTreeSet<Symbol>, snapshot: &Snapshot, admission: &Admission) -> Vec<Pod> {
        let named = self.workloads.iter().filter(|((_, key), _)| names.contains(&key.name));
        self.lent = named.clone().map(|(key, _)| key.clone()).collect();
        let pod = |((kind, key), workload): (&WorkloadKey, &Workload)| {
            let mut template = workload.object.pod(*kind, &key.name);
            admission.admit_pod(&mut template.spec, &key.namespace, snapshot);
            template.into_listed_pod(key.clone(), workload.fault.as_deref(), snapshot.clouds)
        };
        named.map(pod).collect()
    }

    /// Puts the pods into the snapshot, in place of those from an earlier call.
    pub fn make(&mut self, snapshot: &mut Snapshot, admission: &Admission) -> Result<(), Problem> {
        for pod in std::mem::take(&mut self.made) {
            if snapshot.pods().get(&pod.key).is_some_and(|current| Arc::ptr_eq(current, &pod)) {
                snapshot.apply(Change::Pod(pod.key.clone(), None));
            }
        }
        self.tie_pods_to_named_nodes(snapshot);
        let mut wanted = self.wanted(snapshot)?;
        // A StatefulSet's pods have these names for real, so they get them first.
        wanted.sort_by_key(|((kind, _), _)| *kind != Kind::StatefulSet);
        for ((kind, key), ordinals) in wanted {
            let workload = &self.workloads[&(kind, key.clone())];
            self.made.extend(workload.make(kind, &key, ordinals, snapshot, admission));
        }
        Ok(())
    }

    fn wanted(&self, snapshot: &Snapshot) -> Result<Vec<(WorkloadKey, Range<u64>)>, Problem> {
        if self.workloads.is_empty() {
            return Ok(Vec::new());
        }
        let (present, rolled_out) = (PresentPods::of(snapshot), self.deployments_with_replica_sets());
        let (mut wanted, mut total) = (Vec::new(), 0);
        for ((kind, key), workload) in self.workloads.iter().filter(|(key, _)| !self.lent.contains(key)) {
            let mut ordinals = workload.object.ordinals(*kind);
            if ordinals.is_empty() || (*kind == Kind::Deployment && !workload.tops_up && rolled_out.contains(key)) {
                continue;
            }
            match present.active(*kind, key, &workload.object.selector()) {
                Some(active) if workload.tops_up => ordinals.start = ordinals.end.min(ordinals.start + active),
                Some(_) => continue,
                None => {}
            }
            total += ordinals.end - ordinals.start;
            if total > MAX_PODS {
                let cause = format!("{kind} {key}: its replicas take the input past the limit of {MAX_PODS} pods");
                return Err(workload.origin.problem(cause));
            }
            wanted.push(((*kind, key.clone()), ordinals));
        }
        Ok(wanted)
    }

    fn deployments_with_replica_sets(&self) -> BTreeSet<ObjectKey> {
        let replica_sets = self.workloads.iter().filter(|((kind, _), _)| *kind == Kind::ReplicaSet);
        let deployment = |((_, key), workload): (&WorkloadKey, &Workload)| {
            let owner = workload.object.metadata.owner().filter(|owner| owner.kind == "Deployment")?;
            Some(ObjectKey::new(key.namespace.clone(), owner.name.clone()))
        };
        replica_sets.filter_map(deployment).collect()
    }
}

impl Workload {
    fn node_name(&self) -> Option<&Symbol> {
        self.object.spec.template.spec.node_name.as_ref().filter(|name| !name.is_empty())
    }

    fn make(
        &self,
        kind: Kind,
        key: &ObjectKey,
        ordinals: Range<u64>,
        snapshot: &mut Snapshot,
        admission: &Admission,
    ) -> Vec<Arc<Pod>> {
        let mut template = self.object.pod(kind, &key.name);
        admission.admit_pod(&mut template.spec, &key.namespace, snapshot);
        let volumes = template.spec.volumes.clone();
        let mut model = template.into_listed_pod(key.clone(), self.fault.as_deref(), snapshot.clouds);
        if let Some(node) = self.node_name() {
            model.class = Shared::new(model.class.tied_to(node));
        }
        if kind == Kind::Deployment {
            model.workload = format!("{}/{kind}/{}", key.namespace, key.name).into();
        }
        let in_namespace = |name: Symbol| ObjectKey::new(key.namespace.clone(), name);
        let claim_templates = &self.object.spec.volume_claim_templates;
        let make = |ordinal| {
            let (mut pod, mut prefix) = (model.clone(), key.name.to_string());
            // Workloads of two kinds may share a name, and neither may lose its pods.
            while {
                pod.key = in_namespace(format!("{prefix}-{ordinal}").into());
                snapshot.pods().contains_key(&pod.key)
            } {
                prefix = format!("{prefix}-{}", kind.name().to_lowercase());
            }
            if kind == Kind::StatefulSet {
                pod.workload = format!("{}/Pod/{}", key.namespace, pod.key.name).into();
            }
            let own = claim_templates.iter().map(|template| {
                (Some(format!("{}-{}", template.metadata.name, pod.key.name).into()), Some(template.spec.claim()))
            });
            // A claim template takes the place of a volume of its name.
            let others = (volumes.iter())
                .filter(|volume| claim_templates.iter().all(|template| template.metadata.name != volume.name.0))
                .map(|volume| (volume.claim_name(&pod.key.name), volume.ephemeral_claim()));
            pod.volume_claims.clear();
            for (name, claim) in own.chain(others).filter_map(|(name, claim)| Some((name?, claim))) {
                if let Some(claim) = claim {
                    snapshot.volume_claims.entry(in_namespace(name.clone())).or_insert(claim);
                }
                pod.volume_claims.push(name);
            }
            let pod = Arc::new(pod);
            snapshot.apply(Change::Pod(pod.key.clone(), Some(pod.clone())));
            pod
        };
        ordinals.map(make).collect()
    }
}

/// How many active pods have each label set.
type Tally<'a> = FxHashMap<&'a Labels, u64>;

/// The input's own pods, by what may own them.
#[derive(Default)]
struct PresentPods<'a> {
    by_owner: FxHashMap<(Kind, &'a str, &'a str), Tally<'a>>,
    /// Bound pods with no owner, by namespace. People who write a cluster by hand leave owners out.
    unowned: FxHashMap<&'a str, Tally<'a>>,
}

impl<'a> PresentPods<'a> {
    fn of(snapshot: &'a Snapshot) -> Self {
        let mut present = Self::default();
        for pod in snapshot.pods().values() {
            let namespace = pod.key.namespace.as_str();
            let count = |tally: &mut Tally<'a>| *tally.entry(&pod.labels).or_default() += u64::from(pod.is_active());
            let mut owned = |kind, name: &'a str| count(present.by_owner.entry((kind, namespace, name)).or_default());
            match &pod.owner {
                Owner::ReplicaSet(name) => {
                    owned(Kind::ReplicaSet, name);
                    // A Deployment names its ReplicaSets with a hash after its own name.
                    owned(Kind::Deployment, name);
                    if let Some((deployment, _)) = name.rsplit_once('-') {
                        owned(Kind::Deployment, deployment);
                    }
                }
                Owner::StatefulSet(name) => owned(Kind::StatefulSet, name),
                Owner::Job(name) => owned(Kind::Job, name),
                Owner::None | Owner::Other if pod.node.is_some() => {
                    count(present.unowned.entry(namespace).or_default())
                }
                _ => {}
            }
        }
        present
    }

    /// How many of the workload's pods are active, or `None` if the input has none at all.
    fn active(&self, kind: Kind, key: &ObjectKey, selector: &Selector) -> Option<u64> {
        let is_certain = kind != Kind::Deployment || *selector == Selector::Nothing;
        let owned = self.by_owner.get(&(kind, &key.namespace, &key.name)).into_iter().flatten();
        let owned = owned.filter(|(labels, _)| is_certain || selector.matches(labels));
        let unowned = self.unowned.get(key.namespace.as_str()).into_iter().flatten();
        let pods = owned.chain(unowned.filter(|(labels, _)| selector.matches(labels)));
        pods.map(|(_, active)| *active).reduce(|sum, active| sum + active)
    }
}
