//! A Pod.

use serde::{Deserialize, Serialize};

use super::fields::{Quantities, Text, Timestamp, named, time};
use super::metadata::{ConditionField, Metadata};
use super::pod_spec::{ClaimEntry, PodSpec};
use super::slim;
use crate::api::duration;
use crate::model::{
    Clouds, GeneratedClaim, LONGEST_SPAN, NamedRequests, ObjectKey, Operator, Owner, Phase, Pod, PodClass, Protection,
    Revision, Shared, Sizes, Span, Symbol, Time, keys,
};

const COSTS: [&str; 2] = ["karpenter.sh/disruption-cost", "controller.kubernetes.io/pod-deletion-cost"];
const SURGE: &str = "tenon.dev/surge";
const MIRROR: &str = "kubernetes.io/config.mirror";
/// Kubernetes' default `terminationGracePeriodSeconds`.
const DEFAULT_GRACE: i64 = 30;

slim! {
    pub struct PodObject {
        pub metadata: Metadata,
        pub spec: PodSpec,
        status: PodStatus,
    }

    struct PodStatus {
        phase: Option<PodPhase>,
        conditions: Vec<ConditionField>,
        start_time: Option<Timestamp>,
        nominated_node_name: Option<Symbol>,
        init_container_statuses: Vec<ContainerStatus>,
        container_statuses: Vec<ContainerStatus>,
        allocated_resources: Quantities,
        resources: Option<InEffect>,
        resource_claim_statuses: Vec<ClaimEntry>,
        extended_resource_claim_status: Option<ClaimEntry>,
    }

    struct ContainerStatus {
        name: Text,
        allocated_resources: Quantities,
        resources: Option<InEffect>,
    }

    struct InEffect {
        requests: Quantities,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum PodPhase {
    Pending,
    Running,
    Succeeded,
    Failed,
    Unknown,
}

impl PodObject {
    /// The two priority classes that Kubernetes has built in, with their values.
    pub const CRITICAL: [(&str, i32); 2] =
        [("system-cluster-critical", 2_000_000_000), ("system-node-critical", 2_000_001_000)];

    /// The annotation that a VerticalPodAutoscaler's admission controller leaves on its pods.
    pub const SIZED_BY_VPA: &str = "vpaObservedContainers";

    /// The pod as the controller sees it. `fault` names a field that could not be read.
    pub fn into_pod(mut self, key: ObjectKey, fault: Option<&str>, clouds: Clouds) -> Pod {
        let is_original = !self.may_be_resized();
        let resized =
            (!is_original || self.may_be_outdated()).then(|| Box::new(Sizes { is_original, ..self.spec.sizes() }));
        self.count_container_resizes();
        self.count_pod_resize();
        let Self { metadata, spec, status } = &self;
        let (labels, owner) = (metadata.labels.labels(), self.owner());
        let mut class = spec.class(&key.namespace, &labels, fault, clouds);
        let made_for = if matches!(owner, Owner::DaemonSet(_)) { untie(&mut class) } else { None };
        if let Some(node) =
            named(&spec.node_name).filter(|_| metadata.was_made_with_node_name() && owner.with_template().is_some())
        {
            class = class.tied_to(&node);
        }
        let scheduled = self.condition("PodScheduled").filter(|condition| condition.is_true());
        let started = time(scheduled.and_then(|condition| condition.last_transition_time).or(status.start_time));
        let annotation = |key| metadata.annotations.get(key).map(|value| value.trim());
        let flag = |text: &str| text.to_ascii_lowercase().parse::<bool>().ok();
        let grace = spec.termination_grace_period_seconds.unwrap_or(DEFAULT_GRACE);
        let phase = self.phase();
        Pod {
            uid: metadata.uid.clone().unwrap_or_default(),
            version: metadata.version(),
            class: Shared::new(class),
            workload: self.workload(&key, &owner),
            nominated_node: named(&status.nominated_node_name).filter(|_| phase == Phase::Preempting),
            node: named(&spec.node_name).or(made_for),
            phase,
            ready: self.condition("Ready").is_some_and(ConditionField::is_true),
            created: metadata.created(),
            started,
            deleted: time(metadata.deletion_timestamp),
            grace_period: Span::seconds(grace.clamp(0, LONGEST_SPAN.num_seconds())),
            protection: protection(annotation(keys::DO_NOT_DISRUPT), time(status.start_time).or(started)),
            safe_to_evict: annotation(keys::SAFE_TO_EVICT).and_then(flag),
            disruption_cost: COSTS.into_iter().find_map(|key| annotation(key)?.parse().ok()).unwrap_or(0),
            critical: Self::CRITICAL.iter().any(|(name, _)| spec.priority_class_name.as_deref() == Some(name)),
            surge: annotation(SURGE).or(labels.get(SURGE).map(Symbol::as_str)).and_then(flag).unwrap_or(false),
            volume_claims: spec.volumes.iter().filter_map(|volume| volume.claim_name(&key.name)).collect(),
            generated_claims: self.generated_claims(),
            resized,
            key,
            labels,
            owner,
        }
    }

    /// The pod as a read-only command sees it. Nothing waits for the scheduler's verdict, and a bound pod whose
    /// status was left out is taken to run.
    pub fn into_listed_pod(self, key: ObjectKey, fault: Option<&str>, clouds: Clouds) -> Pod {
        let (gated, bound) = (!self.spec.scheduling_gates.is_empty(), named(&self.spec.node_name).is_some());
        let (phase, says_ready) = (self.status.phase, self.condition("Ready").is_some());
        let mut pod = self.into_pod(key, fault, clouds);
        if bound && matches!(phase, None | Some(PodPhase::Running)) {
            pod.phase = Phase::Running;
            pod.ready |= !says_ready;
        } else if pod.phase == Phase::Queued && !gated {
            pod.phase = Phase::Unschedulable;
        }
        pod
    }

    fn generated_claims(&self) -> Vec<GeneratedClaim> {
        let all = self.status.resource_claim_statuses.iter().chain(&self.status.extended_resource_claim_status);
        let claim = |own: &ClaimEntry| {
            Some(GeneratedClaim { entry: named(&Some(own.name.clone())), name: named(&own.resource_claim_name)? })
        };
        all.filter_map(claim).collect()
    }

    fn condition(&self, kind: &str) -> Option<&ConditionField> {
        self.status.conditions.iter().find(|condition| condition.r#type == kind)
    }

    fn has_reason(&self, kind: &str, reason: &str) -> bool {
        self.condition(kind).is_some_and(|condition| condition.reason.as_deref() == Some(reason))
    }

    fn phase(&self) -> Phase {
        let bound = named(&self.spec.node_name).is_some();
        match self.status.phase {
            Some(PodPhase::Succeeded | PodPhase::Failed) => Phase::Finished,
            Some(PodPhase::Running | PodPhase::Unknown) if bound => Phase::Running,
            _ if bound => Phase::Starting,
            _ if !self.spec.scheduling_gates.is_empty() => Phase::Queued,
            _ if named(&self.status.nominated_node_name).is_some() => Phase::Preempting,
            _ if self.has_reason("PodScheduled", "Unschedulable") => Phase::Unschedulable,
            _ => Phase::Queued,
        }
    }

    /// Each change to a pod's spec raises its generation, and so does its deletion. A VerticalPodAutoscaler gives the
    /// successor the size that it has given this pod, whatever the template says.
    fn may_be_resized(&self) -> bool {
        let untouched = 1 + i64::from(self.metadata.deletion_timestamp.is_some());
        let is_resizing = ["PodResizePending", "PodResizeInProgress"].iter().any(|kind| self.condition(kind).is_some());
        (self.metadata.generation > Some(untouched) || is_resizing)
            && self.metadata.annotations.get(Self::SIZED_BY_VPA).is_none()
    }

    /// A StatefulSet's pod may outlive its template, as under `OnDelete`.
    fn may_be_outdated(&self) -> bool {
        self.metadata.labels.get(Revision::LABEL).is_some()
            && matches!(self.owner(), Owner::StatefulSet(_))
            && self.metadata.annotations.get(Self::SIZED_BY_VPA).is_none()
    }

    /// During an in-place resize the scheduler counts the larger of what is asked and what is in effect, unless the
    /// kubelet has refused the resize for good.
    fn count_container_resizes(&mut self) {
        let refused = self.has_reason("PodResizePending", "Infeasible");
        let statuses = || self.status.init_container_statuses.iter().chain(&self.status.container_statuses);
        for container in self.spec.containers_mut() {
            if let Some(status) = statuses().find(|status| status.name.0 == container.name.0)
                && let Some(in_effect) = &status.resources
            {
                let mut counted = if refused { Quantities::default() } else { container.resources.asked() };
                counted.raise_to(&in_effect.requests);
                counted.raise_to(&status.allocated_resources);
                container.resources.requests = counted.or(&container.resources.requests);
            }
        }
    }

    /// Likewise for the pod as a whole. Its status includes the overhead, which the sum adds again.
    fn count_pod_resize(&mut self) {
        let mut in_effect = self.status.allocated_resources.clone();
        if let Some(resources) = &self.status.resources {
            in_effect.raise_to(&resources.requests);
        }
        if in_effect.0.is_empty() {
            return;
        }
        let (refused, requests) = (self.has_reason("PodResizePending", "Infeasible"), self.spec.requests());
        let asked = requests.total(&NamedRequests::new());
        for (name, amount) in in_effect.0 {
            let counted = if refused { amount } else { amount.max(asked.get(&name)) };
            if counted != asked.get(&name) {
                let overhead = requests.overhead.get(&name);
                self.spec.resources.requests.0.insert(name, counted.saturating_sub(overhead).max(0));
            }
        }
    }

    fn owner(&self) -> Owner {
        if self.metadata.annotations.get(MIRROR).is_some() {
            return Owner::Node;
        }
        let Some(owner) = self.metadata.owner() else { return Owner::None };
        let built_in = owner.api_version.as_ref().is_none_or(|api_version| !api_version.contains('.'));
        match owner.kind.as_str() {
            // Any project's DaemonSet makes pods that belong to their node.
            "DaemonSet" => Owner::DaemonSet(owner.name.clone()),
            "ReplicaSet" if built_in => Owner::ReplicaSet(owner.name.clone()),
            "StatefulSet" if built_in => Owner::StatefulSet(owner.name.clone()),
            "Job" if built_in => Owner::Job(owner.name.clone()),
            "Node" if built_in => Owner::Node,
            // A mere owner, such as a ConfigMap that the pod is to be collected with, recreates nothing.
            _ if owner.controller.is_none() => Owner::None,
            _ => Owner::Other,
        }
    }

    fn workload(&self, key: &ObjectKey, owner: &Owner) -> Symbol {
        let renames = self.metadata.owner().filter(|_| !matches!(owner, Owner::StatefulSet(_) | Owner::Node));
        let (kind, name) = renames.map_or(("Pod", &key.name), |owner| (&owner.kind, &owner.name));
        format!("{}/{kind}/{name}", key.namespace).into()
    }
}

/// Takes out the rule by which the DaemonSet controller ties a pod to one node, and returns that node.
fn untie(class: &mut PodClass) -> Option<Symbol> {
    let rule = class.node_affinity.first()?.names.first().filter(|rule| rule.operator == Operator::In)?;
    let node = rule.values.first()?.clone();
    for term in &mut class.node_affinity {
        term.names.clear();
    }
    class.node_affinity.retain(|term| !term.is_empty());
    Some(node)
}

fn protection(annotation: Option<&str>, started: Option<Time>) -> Protection {
    match annotation {
        None => Protection::None,
        Some(text) if text.eq_ignore_ascii_case("false") => Protection::None,
        // A pod that has not started has all of its time still before it.
        Some(text) => (duration::parse(text).ok().zip(started))
            .and_then(|(span, start)| start.checked_add_signed(span))
            .map_or(Protection::Always, Protection::Until),
    }
}
