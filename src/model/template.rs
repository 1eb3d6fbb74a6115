//! What a pod's controller would make in its place, where that is not a copy of the pod.

use super::{
    CPU, MEMORY, NamedRequests, NodeTerm, ObjectKey, Owner, Pod, PodClass, PodRequests, Requirement, Shared, Snapshot,
    Symbol, VolumeClaim,
};

/// The requests of a pod or of a pod template, container by container.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sizes {
    /// In the order of `requests.containers`.
    pub names: Vec<Symbol>,
    pub requests: PodRequests,
    /// They are a pod's, and no resize has changed them.
    pub is_original: bool,
}

/// The pod template of a controller. Only those of StatefulSets, and of pods that were resized in place, are kept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OwnerTemplate {
    /// It has been asked for, and has not been read.
    Unread,
    Read(Box<Sizes>, Option<Revision>),
}

/// The revision at which a StatefulSet makes its pods, from this ordinal up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Revision {
    pub name: Symbol,
    pub partition: u32,
    pub class: Shared<PodClass>,
}

impl Revision {
    /// The label by which a pod names its own.
    pub const LABEL: &str = "controller-revision-hash";

    fn outdates(&self, pod: &Pod) -> bool {
        let ordinal = pod.key.name.rsplit('-').next().and_then(|text| text.parse::<u32>().ok());
        pod.labels.get(Self::LABEL).is_some_and(|own| *own != self.name)
            && ordinal.is_none_or(|own| own >= self.partition)
    }
}

/// A generic ephemeral volume. Its claim is named after its pod, and is deleted with it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct EphemeralVolume {
    pub name: Symbol,
    pub template: VolumeClaim,
    /// The class is that of a successor, whose claim is yet to be made.
    pub is_new: bool,
}

impl EphemeralVolume {
    pub fn claim_name(&self, pod: &Pod) -> Symbol {
        format!("{}-{}", pod.key.name, self.name).into()
    }
}

impl Owner {
    /// The kind and the name of a controller that makes the successor from a pod template.
    pub fn with_template(&self) -> Option<(&'static str, &Symbol)> {
        match self {
            Self::ReplicaSet(name) => Some(("ReplicaSet", name)),
            Self::StatefulSet(name) => Some(("StatefulSet", name)),
            Self::Job(name) => Some(("Job", name)),
            _ => None,
        }
    }
}

impl Pod {
    /// The controller whose template may give the successor another size than this pod's.
    pub fn resized_from(&self) -> Option<(&'static str, &Symbol)> {
        self.owner.with_template().filter(|_| self.resized.is_some() && !self.is_finished())
    }

    /// Where that template is in [`Snapshot::owner_templates`].
    pub fn template_key(&self) -> Option<ObjectKey> {
        let (kind, name) = self.resized_from()?;
        Some(ObjectKey::new(self.key.namespace.clone(), format!("{kind}/{name}")))
    }
}

impl Sizes {
    /// What the pod asked for when it was made. Only CPU and memory can be resized. What admission added to the
    /// template, such as a sidecar or an overhead, it will add again.
    fn before_resize(&self, template: &Sizes, defaults: &NamedRequests) -> PodRequests {
        let mut requests = PodRequests { pod_level: template.requests.pod_level.clone(), ..self.requests.clone() };
        for (name, (_, asked)) in self.names.iter().zip(&mut requests.containers) {
            let mut written = template.names.iter().zip(&template.requests.containers);
            let Some((_, (_, written))) = written.find(|(own, _)| *own == name) else { continue };
            for resource in [CPU, MEMORY] {
                if let Some(amount) = written.get(resource).or(defaults.get(resource)) {
                    asked.insert(resource.into(), *amount);
                }
            }
        }
        requests
    }

    /// A new revision may also change other resources, and add containers.
    fn revise(&self, template: &Sizes, requests: &mut PodRequests) {
        for (name, written) in template.names.iter().zip(&template.requests.containers) {
            match self.names.iter().position(|own| own == name) {
                Some(place) => requests.containers[place].1.extend(written.1.clone()),
                None => requests.containers.push(written.clone()),
            }
        }
    }
}

impl PodClass {
    /// For a template with a `nodeName`, whose pods go there whatever their affinity says.
    pub fn tied_to(&self, node: &Symbol) -> Self {
        let names = vec![Requirement::equals("metadata.name", node.clone())];
        Self { node_affinity: [NodeTerm { labels: Vec::new(), names }].into(), ..self.clone() }
    }

    /// Takes a new revision's rules on nodes. The old ones hold for other labels, since admission may have added them.
    fn revise(&mut self, new: &PodClass) {
        self.node_selector.retain(|old| new.node_selector.iter().all(|rule| rule.key != old.key));
        self.node_selector.extend_from_slice(&new.node_selector);
        if !new.node_affinity.is_empty() {
            self.node_affinity.clone_from(&new.node_affinity);
        }
        let added: Vec<_> = new.tolerations.iter().filter(|own| !self.tolerations.contains(own)).cloned().collect();
        self.tolerations.extend(added);
    }
}

impl Snapshot {
    pub fn owner_template(&self, pod: &Pod) -> Option<&OwnerTemplate> {
        self.owner_templates.get(&pod.template_key()?)
    }

    /// The class to find room for: the pod's own while it has no node, and else its successor's.
    pub fn class_to_place(&self, pod: &Pod) -> Shared<PodClass> {
        let template = pod.resized.as_ref().zip(self.owner_template(pod)).and_then(|(sizes, template)| {
            let OwnerTemplate::Read(template, revision) = template else { return None };
            let revision = revision.as_ref().filter(|revision| revision.outdates(pod));
            (!sizes.is_original || revision.is_some()).then_some((sizes, template, revision))
        });
        if pod.node.is_none() || (template.is_none() && pod.class.ephemeral_volumes.is_empty()) {
            return pod.class.clone();
        }
        let mut class = PodClass::clone(&pod.class);
        for volume in &mut class.ephemeral_volumes {
            volume.is_new = true;
        }
        if let Some((sizes, template, revision)) = template {
            let mut requests = sizes.before_resize(template, &self.default_requests(&pod.key.namespace));
            if let Some(revision) = revision {
                sizes.revise(template, &mut requests);
                class.revise(&revision.class);
            }
            class.requests = requests.total(&NamedRequests::new());
            class.scored_requests = requests.scored_total(&NamedRequests::new());
        }
        Shared::new(class)
    }

    /// A copy of a bound pod that asks for what its successor will.
    pub fn successor_of(&self, pod: &Pod) -> Pod {
        let mut successor =
            Pod { class: self.class_to_place(pod), resized: None, generated_claims: Vec::new(), ..pod.clone() };
        for volume in successor.class.ephemeral_volumes.iter().filter(|volume| volume.is_new) {
            successor.volume_claims.retain(|name| *name != volume.claim_name(pod));
        }
        successor
    }

    /// What the namespace's LimitRanges give to a container that names no request.
    fn default_requests(&self, namespace: &Symbol) -> NamedRequests {
        let mut defaults = NamedRequests::new();
        let ranges = self.limit_ranges.range(ObjectKey::new(namespace.clone(), "")..);
        for (_, range) in ranges.take_while(|(key, _)| key.namespace == *namespace) {
            for (name, amount) in &range.default_requests {
                defaults.entry(name.clone()).or_insert(*amount);
            }
        }
        defaults
    }
}
