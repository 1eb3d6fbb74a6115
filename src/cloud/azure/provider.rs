//! Azure's side of the provider contract.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use async_trait::async_trait;
use chrono::Utc;
use futures::StreamExt;
use serde_json::Value;

use super::arm::Service;
use super::catalog::{self, AKS_LABELS, Setup};
use super::class::Design;
use super::cluster::{Cluster, Evidence};
use super::failure::{Failure, SUBNET_FULL};
use super::market::Market;
use super::pool::{AgentPool, Listing};
use super::record::{self, Record};
use super::{Settings, images};
use crate::api::node_class::{IMAGES_READY, KUBERNETES_VERSION_READY};
use crate::cloud::Cloud;
use crate::model::{
    CapacityType, Catalog, Claim, ClassReport, CloudError, Deletion, LaunchRequest, Machine, MachineRef, MachineState,
    NodeClass, OfferingKey, Status, keys,
};

const NETWORK_API_VERSION: &str = "2024-05-01";
/// A machine takes about a minute and a half. After this the caller decides whether to go on waiting.
const LONGEST_LAUNCH: Duration = Duration::from_secs(900);
/// How long nothing is launched into a subnet that was full.
const SUBNET_REST: Duration = Duration::from_secs(180);
/// For each look at a class, so that a change of tags leaves Azure's write allowance of 200 to launches.
const RETAGS_AT_ONCE: usize = 50;

/// Why a condition is False: a reason and a message.
type Unmet = Option<(&'static str, String)>;

pub struct AzureCloud {
    settings: Settings,
    kubernetes: kube::Client,
    management: Arc<Service>,
    pool: AgentPool,
    market: Arc<Market>,
    memory: Mutex<Memory>,
    /// False in a dry run.
    may_write: AtomicBool,
}

struct Memory {
    cluster: Cluster,
    /// Since when, and in Azure's words. The cluster's own subnet is `None`.
    full_subnets: BTreeMap<Option<String>, (Instant, String)>,
    /// When each machine was first seen, for those whose creation time AKS leaves out.
    first_seen: BTreeMap<String, crate::model::Time>,
}

impl AzureCloud {
    pub async fn connect(settings: Settings, kubernetes: kube::Client) -> anyhow::Result<Self> {
        let management = Arc::new(Service::management(&settings.access)?);
        let cluster = Cluster::find(&management, &settings.access, &settings.cluster).await?;
        if let Some(conflict) = cluster.conflict() {
            bail!(conflict);
        }
        Ok(Self {
            market: Market::open(management.clone(), &settings.access, &cluster.location, settings.catalog_refresh)
                .await?,
            pool: AgentPool::new(management.clone(), settings.clone()),
            memory: Mutex::new(Memory { cluster, full_subnets: BTreeMap::new(), first_seen: BTreeMap::new() }),
            may_write: AtomicBool::new(false),
            settings,
            kubernetes,
            management,
        })
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn cluster(&self) -> Cluster {
        self.memory().cluster.clone()
    }

    async fn read_cluster(&self) -> Result<Cluster, CloudError> {
        let found = Cluster::find(&self.management, &self.settings.access, &self.settings.cluster).await;
        let cluster = found.map_err(|error| CloudError::transient(format!("{error:#}")))?;
        self.memory().cluster = cluster.clone();
        Ok(cluster)
    }

    fn describe(&self, record: &Record, setup: &Setup) -> Machine {
        let (cluster, offers) = (self.cluster(), self.market.offers());
        let mut offering = record.offering(&cluster.location);
        let size = offers.sizes.iter().find(|size| size.name.eq_ignore_ascii_case(&offering.instance_type));
        offering.instance_type = size.map_or(offering.instance_type, |size| size.name.clone());
        let kind = size.map(|size| catalog::instance_type(size, &offers, &cluster, setup)).unwrap_or_default();
        let priority = if offering.capacity_type == CapacityType::Spot { "spot" } else { "regular" };
        let own = [
            (keys::INSTANCE_TYPE.to_owned(), Some(offering.instance_type.as_str())),
            (keys::CAPACITY_TYPE.to_owned(), Some(offering.capacity_type.as_str())),
            (keys::ZONE.to_owned(), offering.zone.as_deref()),
            (format!("{AKS_LABELS}priority"), Some(priority)),
            (format!("{AKS_LABELS}scalesetpriority"), Some(priority)),
        ];
        let first_seen = || *self.memory().first_seen.entry(record.name.clone()).or_insert_with(Utc::now);
        Machine {
            id: record.id(),
            node_name: record.properties.kubernetes.node_name.as_ref().map(Into::into),
            labels: kind.labels.merged(&own.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()),
            offering,
            capacity: kind.capacity,
            allocatable: kind.allocatable,
            image_id: record.properties.node_image_version.as_ref().map(Into::into),
            created: record.properties.status.creation_timestamp.unwrap_or_else(first_seen),
            state: record.state(),
        }
    }

    fn judge(&self, failure: Failure, tried: &OfferingKey, design: &Design) -> CloudError {
        let error = failure.of_launch(tried, &self.market.offers().sizes, Utc::now());
        if let CloudError::Refused { reason, message } = &error
            && reason == SUBNET_FULL
        {
            self.memory()
                .full_subnets
                .insert(design.subnet().map(str::to_lowercase), (Instant::now(), message.clone()));
        }
        error
    }

    fn full_subnet(&self, design: &Design) -> Option<String> {
        let mut memory = self.memory();
        memory.full_subnets.retain(|_, (since, _)| since.elapsed() < SUBNET_REST);
        memory.full_subnets.get(&design.subnet().map(str::to_lowercase)).map(|(_, message)| message.clone())
    }

    /// Asks for a new machine, and returns where its operation reports.
    async fn order(&self, name: &str, request: &LaunchRequest, design: &Design) -> Result<Option<String>, CloudError> {
        let cluster = self.cluster();
        if let Some(conflict) = cluster.conflict() {
            return Err(CloudError::Refused { reason: "NodeAutoProvisioning".into(), message: conflict.to_owned() });
        } else if let Some(message) = self.full_subnet(design) {
            return Err(CloudError::Refused { reason: SUBNET_FULL.into(), message });
        }
        let has_gpu = self
            .market
            .offers()
            .sizes
            .iter()
            .any(|size| size.name == request.offering.instance_type && size.gpus.is_some());
        let order = record::order(request, design, has_gpu, &self.settings.cluster.name, cluster.kubernetes_version());
        match self.pool.put_new(name, &order).await {
            Ok(reply) => Ok(reply.operation),
            Err(failure) => {
                let error = self.judge(failure, &request.offering, design);
                if !matches!(error, CloudError::Transient { .. }) {
                    self.discard(self.pool.get(name).await?).await?;
                }
                Err(error)
            }
        }
    }

    /// Waits until AKS has done with a new machine. `None` if it has vanished.
    async fn settle(&self, name: &str) -> Result<Option<Record>, CloudError> {
        let deadline = Instant::now() + LONGEST_LAUNCH;
        loop {
            match self.pool.watch(name).await {
                Ok(Some(record)) if !is_settled(&record) => {}
                Ok(outcome) => return Ok(outcome),
                Err(failure) => tracing::debug!(%failure, "a poll failed"),
            }
            if Instant::now() > deadline {
                return Err(CloudError::transient(format!("AKS is still creating the machine {name}")));
            }
        }
    }

    /// Deletes a machine that failed and waits until it has gone: it holds addresses and quota, and its name is needed.
    async fn discard(&self, mut machine: Option<Record>) -> Result<(), CloudError> {
        let deadline = Instant::now() + LONGEST_LAUNCH;
        while let Some(record) = machine.filter(Record::is_ours) {
            if Instant::now() > deadline {
                return Err(CloudError::transient(format!("AKS is still deleting the failed machine {}", record.name)));
            } else if record.state() != MachineState::Deleting {
                self.pool.start_deleting(&record).await?;
            }
            machine = self.pool.watch(&record.name).await?;
        }
        Ok(())
    }

    async fn published_images(&self, region: &str) -> Result<Vec<String>, Failure> {
        let access = &self.settings.access;
        let path = [
            "subscriptions",
            &access.subscription,
            "providers",
            "Microsoft.ContainerService",
            "locations",
            region,
            "nodeImageVersions",
        ];
        let mut names = Vec::new();
        let take =
            |image: Result<Value, _>| image.map(|image| names.extend(image["fullName"].as_str().map(str::to_owned)));
        self.management.list(self.management.url(path, &access.api_version), take).await?;
        Ok(names)
    }

    async fn subnet_problem(&self, design: &Design) -> Result<Unmet, Failure> {
        if let Some(message) = self.full_subnet(design) {
            return Ok(Some((SUBNET_FULL, message)));
        }
        let Some(id) = design.subnet() else { return Ok(None) };
        let url = self.management.url(id.split('/').filter(|part| !part.is_empty()), NETWORK_API_VERSION);
        match self.management.get::<Value>(url).await {
            Ok(None) => Ok(Some(("SubnetNotFound", format!("spec.vnetSubnetID: there is no subnet {id}")))),
            // It is the cluster's identity that joins the subnet, so Tenon's may well not be allowed to read it.
            Err(failure) if failure.status != 403 => Err(failure),
            _ => Ok(None),
        }
    }

    async fn update_tags(&self, class: &NodeClass, design: &Design, machines: &Listing) {
        let is_stale = |record: &&Record| {
            record.class_name() == Some(&class.name) && record.has_succeeded() && record.retagged(design).is_some()
        };
        let stale: Vec<String> =
            machines.values().filter(is_stale).take(RETAGS_AT_ONCE).map(|record| record.name.clone()).collect();
        let update = |name: String| async move {
            if let Err(failure) = self.pool.retag(&name, design).await {
                tracing::warn!("the tags of the machine {name} will be updated later: {failure}");
            }
        };
        futures::stream::iter(stale).for_each_concurrent(8, update).await;
    }
}

/// Whether a launch has come to an end, good or bad. A state that Tenon does not know counts as under way.
fn is_settled(record: &Record) -> bool {
    record.has_succeeded() || record.has_failed() || record.state() == MachineState::Deleting
}

#[async_trait]
impl Cloud for AzureCloud {
    /// Only this pool's VMs. Karpenter's plain VMs are Azure's too, but the Machines API could not delete them.
    fn owns(&self, provider_id: &str) -> bool {
        let id = provider_id.to_lowercase();
        let subscription = format!("azure:///subscriptions/{}/", self.settings.access.subscription.to_lowercase());
        let Some((_, vm)) = id.strip_prefix(&subscription).and_then(|rest| rest.split_once("/virtualmachines/")) else {
            return false;
        };
        let is_its = |record: &Record| {
            record.properties.kubernetes.node_name.as_ref().is_some_and(|node| node.eq_ignore_ascii_case(vm))
                || record.id().provider_id.is_some_and(|own| own.eq_ignore_ascii_case(&id))
        };
        vm.starts_with(&format!("aks-{}-", self.settings.pool)) || self.pool.known().values().any(is_its)
    }

    async fn check(&self, claims: &[Arc<Claim>]) -> anyhow::Result<()> {
        self.pool.exists().await?;
        let machines = self.pool.list().await.context("cannot list the machines")?;
        // With the wrong kubeconfig no machine would have a NodeClaim, and all would be deleted as leaks.
        let is_claimed = |record: &Record| claims.iter().any(|claim| record.id().is_same(&MachineRef::of(claim)));
        let is_same = match self.cluster().compare(&self.kubernetes).await.context("cannot list Nodes")? {
            Evidence::Same => true,
            Evidence::Different => false,
            Evidence::None => machines.values().all(is_claimed),
        };
        ensure!(
            is_same,
            "the Kubernetes cluster in use has no node of the AKS cluster {}; check KUBECONFIG and --cluster-name",
            self.settings.cluster.name
        );
        for claim in claims.iter().filter(|claim| claim.status.provider_id.as_ref().is_some_and(|id| !self.owns(id))) {
            tracing::warn!(
                "NodeClaim {} is left alone: its machine is not in the agent pool {}",
                claim.name,
                self.settings.pool
            );
        }
        Ok(())
    }

    async fn prepare(&self) -> anyhow::Result<()> {
        if !self.pool.exists().await? {
            tracing::info!("creating the agent pool {}", self.settings.pool);
            self.pool.create().await.with_context(|| {
                format!(
                    "cannot create the agent pool {} (the subscription must have registered the feature \
                     Microsoft.ContainerService/PutMachinePreview)",
                    self.settings.pool
                )
            })?;
        }
        self.may_write.store(true, Ordering::Relaxed);
        Ok(())
    }

    async fn catalog(&self) -> Result<Arc<Catalog>, CloudError> {
        self.market.keep_fresh(self.settings.catalog_refresh);
        // For pools with no class, whose new nodes must still follow an upgrade.
        let cluster = self.read_cluster().await.unwrap_or_else(|_| self.cluster());
        Ok(Arc::new(catalog::build(&self.market.offers(), &cluster, &Setup::default())))
    }

    async fn inspect(&self, class: &NodeClass) -> Result<ClassReport, CloudError> {
        let mut report = ClassReport::default();
        let mut set = |kind: &str, unmet: Unmet| match unmet {
            None => report.conditions.set(kind, Status::True, kind, "", Utc::now()),
            Some((reason, message)) => report.conditions.set(kind, Status::False, reason, &message, Utc::now()),
        };
        let design = match Design::of(Some(class)) {
            Ok(design) => design,
            Err(refusal) => {
                set("ValidationSucceeded", Some(("ValidationFailed", refusal)));
                return Ok(report);
            }
        };
        let cluster = self.read_cluster().await?;
        let (published, machines) = (self.published_images(&cluster.location).await?, self.pool.list().await?);
        let own = machines.values().filter(|record| record.class_name() == Some(&class.name));
        let images = images::current(
            design.os_sku(),
            &published,
            own.filter_map(|record| record.properties.node_image_version.as_deref()),
        );
        let version = cluster.kubernetes_version();

        set("ValidationSucceeded", cluster.conflict().map(|conflict| ("NodeAutoProvisioning", conflict.to_owned())));
        set("SubnetsReady", self.subnet_problem(&design).await?);
        set(
            IMAGES_READY,
            images
                .is_empty()
                .then(|| ("ImagesNotFound", format!("AKS lists no {} image in {}", design.os_sku(), cluster.location))),
        );
        set(
            KUBERNETES_VERSION_READY,
            version.is_none().then(|| ("VersionNotFound", "AKS reports no version".to_owned())),
        );
        if self.may_write.load(Ordering::Relaxed) && cluster.conflict().is_none() {
            self.update_tags(class, &design, &machines).await;
        }
        let catalog = Some(Arc::new(catalog::build(&self.market.offers(), &cluster, &design.setup)));
        Ok(ClassReport { images, kubernetes_version: version.map(Into::into), catalog, ..report })
    }

    async fn launch(&self, request: &LaunchRequest) -> Result<Machine, CloudError> {
        let refused = |reason: &str, message| CloudError::Refused { reason: reason.into(), message };
        let design = Design::of(request.class.as_deref()).map_err(|refusal| refused("ValidationFailed", refusal))?;
        let name = record::name_for(&request.claim, &request.claim_uid);
        let (found, mut operation) = (self.pool.get(&name).await?, None);
        let settled = match found {
            Some(record) if record.id().claim_uid.as_ref() != Some(&request.claim_uid) => {
                return Err(refused(
                    "NameTaken",
                    format!("the agent pool has a machine {name} that is not this claim's"),
                ));
            }
            Some(record) if is_settled(&record) => Some(record),
            Some(_) => self.settle(&name).await?,
            None => {
                operation = self.order(&name, request, &design).await?;
                self.settle(&name).await?
            }
        };
        if let Some(record) =
            settled.as_ref().filter(|record| record.has_succeeded() && record.state() == MachineState::Live)
        {
            return Ok(self.describe(record, &design.setup));
        }
        let mut failure = settled.as_ref().and_then(Record::error);
        if let (None, Some(operation)) = (&failure, operation) {
            failure = self.management.outcome(&operation).await.ok().flatten().and_then(Result::err);
        }
        let failure =
            failure.unwrap_or_else(|| Failure::local(format!("the machine {name} failed, and AKS gave no reason")));
        // An earlier controller may have asked for another offering than this request does.
        let tried =
            settled.as_ref().map_or(request.offering.clone(), |record| self.describe(record, &design.setup).offering);
        self.discard(settled).await?;
        Err(self.judge(failure, &tried, &design))
    }

    async fn list(&self) -> Result<Vec<Machine>, CloudError> {
        let machines = self.pool.list().await?;
        self.memory().first_seen.retain(|name, _| machines.contains_key(name));
        Ok(machines.values().map(|record| self.describe(record, &Setup::default())).collect())
    }

    async fn delete(&self, machine: &MachineRef) -> Result<Deletion, CloudError> {
        let mut found: Vec<Record> =
            self.pool.list().await?.values().filter(|record| record.id().is_same(machine)).cloned().collect();
        if let Some(uid) = machine.claim_uid.as_ref().filter(|_| found.is_empty()) {
            // It may be too new for the list.
            let named = self.pool.get(&record::name_for(&machine.claim, uid)).await?;
            found.extend(named.filter(|record| record.is_ours() && record.id().is_same(machine)));
        }
        for record in found.iter().filter(|record| record.state() != MachineState::Deleting) {
            self.pool.start_deleting(record).await?;
        }
        Ok(if found.is_empty() { Deletion::Gone } else { Deletion::UnderWay })
    }
}
