//! Gathers documents into a snapshot.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::admission::Admission;
use super::stand_ins::{StandIns, Workload};
use super::{catalogs, machines};
use crate::api::Registry;
use crate::cluster::objects::{DaemonSetObject, NamespaceObject, Object, PodObject, SnapshotInfo};
use crate::cluster::{Document, Patches, Problem, buffers};
use crate::model::{
    Catalog, Change, Conditions, ObjectKey, Pool, PriceTable, Resolution, Snapshot, StorageClass, Symbol, Time, keys,
};

/// Several times what a cluster of 5,000 nodes and 150,000 pods holds.
const MAX_OBJECTS: usize = 2_000_000;

type ChoosePrices = Box<dyn Fn(&Snapshot) -> Option<PriceTable>>;

pub struct Inventory {
    registry: Registry,
    snapshot: Snapshot,
    /// Stands in for a missing creation time, so that nothing expires for lack of one.
    now: Time,
    /// Documents are now edits to what came before.
    is_overlay: bool,
    taken_at: Option<Time>,
    admission: Admission,
    /// These wait for the end of the input, where the LimitRange or PriorityClass that applies may yet stand.
    unadmitted: BTreeMap<ObjectKey, Box<PodObject>>,
    daemon_sets: BTreeMap<ObjectKey, Box<DaemonSetObject>>,
    stand_ins: StandIns,
    written_claims: BTreeSet<Symbol>,
    patches: Patches,
    choose_prices: Option<ChoosePrices>,
    /// The written Nodes that wait for the prices to be chosen, which say what their types are like.
    incomplete_nodes: BTreeMap<Symbol, Document>,
    objects: usize,
    warnings: Vec<String>,
}

impl Inventory {
    pub fn new(registry: Registry, catalog: Arc<Catalog>, now: Time) -> Self {
        let mut snapshot = Snapshot::new(registry.clouds);
        snapshot.catalog = catalog;
        Self {
            registry,
            snapshot,
            now,
            is_overlay: false,
            taken_at: None,
            admission: Admission::default(),
            unadmitted: BTreeMap::new(),
            daemon_sets: BTreeMap::new(),
            stand_ins: StandIns::default(),
            written_claims: BTreeSet::new(),
            patches: Patches::default(),
            choose_prices: None,
            incomplete_nodes: BTreeMap::new(),
            objects: 0,
            warnings: Vec::new(),
        }
    }

    /// Once the cluster has been read, `choose` may give prices for it in place of the catalogue.
    pub fn with_prices(self, choose: impl Fn(&Snapshot) -> Option<PriceTable> + 'static) -> Self {
        Self { choose_prices: Some(Box::new(choose)), ..self }
    }

    /// Says that the documents come from a live cluster.
    pub fn mark_complete(&mut self) {
        self.snapshot.is_complete = true;
    }

    /// When the snapshot in the input was taken, if there is one.
    pub fn taken_at(&self) -> Option<Time> {
        self.taken_at
    }

    /// Adds an object, in place of any earlier one of its name. A bad field is an error in an object that somebody
    /// wrote. In one that a cluster holds it is a warning, and the object is kept as the controller would keep it.
    pub fn add(&mut self, document: &Document) -> Result<(), Problem> {
        self.add_reviewed(document)?;
        let of_patches = self.patches.check(document)?;
        self.warnings.extend(document.warnings(&self.registry).iter().chain(&of_patches).map(Problem::to_string));
        Ok(())
    }

    /// The same, for a caller that validates the document itself.
    pub fn add_reviewed(&mut self, document: &Document) -> Result<(), Problem> {
        let Some(kind) = document.known_kind()? else {
            self.warnings
                .extend(document.ignored_edit(&self.registry).filter(|_| self.is_overlay).map(|note| note.to_string()));
            return Ok(());
        };
        self.objects += 1;
        if self.objects > MAX_OBJECTS {
            return Err(document.origin.problem(format_args!("the input is past the limit of {MAX_OBJECTS} objects")));
        }
        let (object, fault) = kind.parse(&document.json);
        let fault = fault.or_else(|| document.unreadable.clone());
        self.report(document, fault.as_deref())?;
        let key = document.key.clone();
        match object {
            Object::Pod(pod) if !document.stored && Admission::would_change(&pod.spec) => {
                self.unadmitted.insert(key, pod);
            }
            Object::Pod(pod) => {
                self.unadmitted.remove(&key);
                self.add_pod(key, *pod, fault.as_deref());
            }
            Object::DaemonSet(object) if fault.is_none() => drop(self.daemon_sets.insert(key, object)),
            Object::Workload(object) => {
                let workload = Workload { object, fault, origin: document.origin.clone(), tops_up: self.is_overlay };
                self.stand_ins.add(kind, key, workload);
            }
            Object::PriorityClass(class) => drop(self.admission.priorities.insert(key.name, class)),
            Object::RuntimeClass(class) => drop(self.admission.runtimes.insert(key.name, class)),
            Object::SnapshotInfo(info) => self.add_info(document, &info)?,
            object => object
                .into_change(kind, key, fault, &self.registry)
                .map_or(Ok(()), |change| self.add_change(document, change))?,
        }
        Ok(())
    }

    fn report(&mut self, document: &Document, fault: Option<&str>) -> Result<(), Problem> {
        match fault {
            Some(fault) if !document.stored => return Err(document.problem(fault)),
            Some(fault) => self.warnings.push(document.problem(fault).to_string()),
            None => {}
        }
        Ok(())
    }

    fn add_pod(&mut self, key: ObjectKey, pod: PodObject, fault: Option<&str>) {
        self.snapshot
            .apply(Change::Pod(key.clone(), Some(Arc::new(pod.into_listed_pod(key, fault, self.registry.clouds)))));
    }

    fn add_info(&mut self, document: &Document, info: &SnapshotInfo) -> Result<(), Problem> {
        let (given, known) = (info.format_version, SnapshotInfo::FORMAT_VERSION);
        if given != known {
            let cause = format!("formatVersion: this release reads version {known}, not {given}; upgrade Tenon");
            return Err(document.problem(cause));
        }
        self.taken_at = info.taken_at.map(|time| time.0);
        self.snapshot.is_complete |= info.complete;
        Ok(())
    }

    fn add_change(&mut self, document: &Document, mut change: Change) -> Result<(), Problem> {
        match &mut change {
            Change::Pool(name, Some(pool)) => {
                self.report(document, pool.fault.as_deref())?;
                self.warn_of_schedules(document, pool);
                if let Some(old) = self.snapshot.pools.get(name).filter(|_| !document.stored) {
                    // As with kubectl apply, an edit leaves what the controller has written.
                    let pool = Arc::make_mut(pool);
                    let annotations = old.annotations.iter().chain(pool.annotations.iter());
                    pool.annotations = annotations.map(|(key, value)| (key.clone(), value.clone())).collect();
                    (pool.uid, pool.status) = (old.uid.clone(), old.status.clone());
                }
            }
            Change::NodeClass(name, Some(class)) => {
                match &class.fault {
                    // The cloud's verdict is no fault of the file's.
                    Some(fault) if class.conditions.get(Conditions::READY).is_some() => {
                        self.warnings.push(document.problem(fault).to_string());
                    }
                    fault => self.report(document, fault.as_deref())?,
                }
                if let Some(old) = self.snapshot.classes.get(name).filter(|_| !document.stored) {
                    let class = Arc::make_mut(class);
                    (class.images, class.kubernetes_version) = (old.images.clone(), old.kubernetes_version.clone());
                    class.details = old.details.clone();
                }
            }
            Change::Claim(name, Some(claim)) => {
                self.report(document, claim.fault.as_deref())?;
                if !document.stored {
                    self.written_claims.insert(name.clone());
                }
            }
            Change::Overlay(_, Some(overlay)) => self.report(document, overlay.spec.fault.as_deref())?,
            Change::Buffer(_, Some(buffer)) => self.report(document, buffer.spec.fault.as_deref())?,
            Change::SchedulerConfiguration(_, Some(configuration)) => {
                self.report(document, configuration.fault.as_deref())?;
            }
            Change::Node(name, Some(node))
                if !document.stored
                    && self.choose_prices.is_some()
                    && node.labels.get(keys::INSTANCE_TYPE).is_some() =>
            {
                self.incomplete_nodes.insert(name.clone(), document.clone());
            }
            Change::Node(_, Some(node)) if !document.stored => {
                machines::complete_node(Arc::make_mut(node), &self.snapshot.catalog, self.now)
                    .map_err(|cause| document.problem(cause))?;
            }
            _ => {}
        }
        self.snapshot.apply(change);
        Ok(())
    }

    /// The pool still launches nodes, so the plan goes on and shows what the fault blocks.
    fn warn_of_schedules(&mut self, document: &Document, pool: &Pool) {
        let budgets = pool.disruption.budgets.iter().filter_map(|budget| budget.fault.as_ref());
        let windows =
            pool.disruption.windows.iter().filter_map(|window| window.period.as_ref().err()).map(|fault| &fault.0);
        self.warnings.extend(budgets.chain(windows).map(|fault| document.problem(fault).to_string()));
    }

    /// Says that the documents added from now on are meant to replace earlier ones.
    pub fn expect_edits(&mut self) {
        self.patches.expects_edits = true;
    }

    /// The cluster so far. Documents added from now on are edits to it, and may drift its nodes.
    pub fn begin_overlay(&mut self) -> Result<Snapshot, Problem> {
        self.settle()?;
        machines::stamp_unstamped(&mut self.snapshot);
        self.is_overlay = true;
        self.expect_edits();
        Ok(self.snapshot.clone())
    }

    /// One pod of each workload that has one of the names. Those workloads then stand for no pods.
    pub fn lend_templates(&mut self, names: &BTreeSet<Symbol>) -> Vec<crate::model::Pod> {
        self.stand_ins.lend(names, &self.snapshot, &self.admission)
    }

    /// The cluster, and the warnings that have not been taken.
    pub fn finish(mut self) -> Result<(Snapshot, Vec<String>), Problem> {
        self.settle()?;
        Ok((self.snapshot, self.warnings))
    }

    fn settle_catalog(&mut self) -> Result<(), Problem> {
        let table = self.choose_prices.as_ref().and_then(|choose| choose(&self.snapshot));
        let catalog = table.as_ref().map_or(&*self.snapshot.catalog, |table| &table.catalog);
        let mut completed = Vec::new();
        for (name, document) in std::mem::take(&mut self.incomplete_nodes) {
            let Some(mut node) = self.snapshot.nodes().get(&name).cloned() else { continue };
            machines::complete_node(Arc::make_mut(&mut node), catalog, self.now)
                .map_err(|cause| document.problem(cause))?;
            completed.push(Change::Node(name, Some(node)));
        }
        for change in completed {
            self.snapshot.apply(change);
        }
        catalogs::complete(&mut self.snapshot, table);
        Ok(())
    }

    fn settle(&mut self) -> Result<(), Problem> {
        self.settle_catalog()?;
        for (key, mut pod) in std::mem::take(&mut self.unadmitted) {
            self.admission.admit_pod(&mut pod.spec, &key.namespace, &self.snapshot);
            self.add_pod(key, *pod, None);
        }
        for (key, mut object) in std::mem::take(&mut self.daemon_sets) {
            // Planners count a LimitRange's defaults for DaemonSets themselves.
            self.admission.apply_classes(&mut object.spec.template.spec);
            self.snapshot
                .apply(Change::DaemonSet(key.clone(), object.daemon_set(&key.namespace, None, self.registry.clouds)));
        }
        self.stand_ins.make(&mut self.snapshot, &self.admission)?;
        self.resolve_buffers();
        self.find_owner_templates();
        self.assume_namespaces();
        if !self.snapshot.is_complete {
            self.assume_storage_classes();
            machines::link_claims(&mut self.snapshot, &std::mem::take(&mut self.written_claims), self.now);
            machines::assume_claims(&mut self.snapshot);
        }
        Ok(())
    }

    fn resolve_buffers(&mut self) {
        for (key, buffer) in &mut self.snapshot.buffers {
            let Some((kind, name)) = buffers::source_of(buffer) else { continue };
            let resolution = self.stand_ins.get(kind, &name).map_or(Resolution::NotFound, |source| {
                buffers::resolve(buffer, kind, &source.object, source.fault.as_deref(), self.registry.clouds)
            });
            let cause = match &resolution {
                Resolution::NotFound => Some(format!("the input has no {kind} {name}")),
                Resolution::Failed(cause) => Some(cause.clone()),
                Resolution::Resolved { .. } => None,
            };
            self.warnings.extend(cause.map(|cause| format!("CapacityBuffer {key} keeps no room: {cause}")));
            Arc::make_mut(buffer).resolution = resolution;
        }
    }

    fn find_owner_templates(&mut self) {
        let mut found = BTreeMap::new();
        for pod in self.snapshot.pods().values() {
            if let Some((key, owner)) =
                pod.template_key().and_then(|key| Some((key, self.stand_ins.controller_of(pod)?)))
            {
                let (namespace, clouds) = (&pod.key.namespace, self.snapshot.clouds);
                found.insert(key, owner.object.owner_template(namespace, owner.fault.is_none(), clouds));
            }
        }
        self.snapshot.owner_templates = found;
    }

    fn assume_namespaces(&mut self) {
        let used: BTreeSet<&Symbol> = self.snapshot.pods().keys().map(|key| &key.namespace).collect();
        for name in used.into_iter().cloned().collect::<Vec<_>>() {
            self.snapshot.namespaces.entry(name).or_insert_with_key(|name| NamespaceObject::default().labels(name));
        }
    }

    /// An application's manifests name StorageClasses but seldom hold them.
    fn assume_storage_classes(&mut self) {
        let unbound = self.snapshot.volume_claims.values().filter(|claim| claim.volume.is_none());
        let ephemeral = self.snapshot.pods().values().flat_map(|pod| &pod.class.ephemeral_volumes);
        let new = unbound.chain(ephemeral.map(|volume| &volume.template));
        let named: BTreeSet<Option<Symbol>> = new.map(|claim| claim.storage_class.clone()).collect();
        if named.is_empty() || !self.snapshot.storage_classes.is_empty() {
            return;
        }
        self.warnings.push("the input has no StorageClass, so new volumes are taken to follow their pods".into());
        for name in named {
            let (provisioner, is_default) = ("tenon.dev/assumed".into(), name.is_none());
            let class = StorageClass { provisioner, waits_for_pod: true, nodes: Vec::new(), is_default };
            self.snapshot.storage_classes.insert(name.unwrap_or_else(|| "(default)".into()), class);
        }
    }
}
