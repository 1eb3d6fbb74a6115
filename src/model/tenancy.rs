//! What the pods on each node add up to, so that a few pods can be planned for without a look at every pod.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Node, Owner, Pod, Resources, Symbol, keys};

#[derive(Clone, Debug, Default)]
pub struct Tenancy {
    vacancies: FxHashMap<Symbol, Vacancy>,
    /// By namespace and controller: how many active pods it has on each node.
    replicas: FxHashMap<(Symbol, Owner), BTreeMap<Symbol, u32>>,
}

#[derive(Clone, Debug)]
pub struct Vacancy {
    pub node: Arc<Node>,
    /// Its allocatable, less what its unfinished pods request.
    pub free: Resources,
    /// One of those pods draws others or keeps them away, perhaps beyond this node.
    pub has_pod_terms: bool,
    /// Copies from the node. A look at thousands of vacancies is several times as fast if it need not fetch their nodes.
    pub is_held: bool,
    zone: Option<Symbol>,
}

impl Vacancy {
    pub fn label(&self, key: &str) -> Option<&Symbol> {
        if key == keys::ZONE { self.zone.as_ref() } else { self.node.labels.get(key) }
    }
}

impl Tenancy {
    /// One for each node, by name and in no order.
    pub fn vacancies(&self) -> &FxHashMap<Symbol, Vacancy> {
        &self.vacancies
    }

    /// Each node that has active pods of the controller, and how many.
    pub fn replicas(&self, namespace: &Symbol, owner: &Owner) -> impl Iterator<Item = (&Symbol, &u32)> + use<'_> {
        self.replicas.get(&(namespace.clone(), owner.clone())).into_iter().flatten()
    }

    /// Sums afresh: amounts saturate, so taking a pod's away would not always undo adding them.
    pub(super) fn survey(&mut self, name: &Symbol, node: Option<&Arc<Node>>, pods: &[Arc<Pod>]) {
        let Some(node) = node else { return drop(self.vacancies.remove(name)) };
        let mut vacancy = Vacancy {
            node: node.clone(),
            free: node.allocatable.clone(),
            has_pod_terms: false,
            is_held: node.is_held(),
            zone: node.labels.get(keys::ZONE).cloned(),
        };
        for class in pods.iter().filter(|pod| !pod.is_finished()).map(|pod| &pod.class) {
            vacancy.free -= &class.requests;
            vacancy.has_pod_terms |= class.has_pod_terms();
        }
        self.vacancies.insert(name.clone(), vacancy);
    }

    pub(super) fn count(&mut self, pod: &Pod, change: i32) {
        let Some(node) = pod.node.as_ref().filter(|_| pod.is_active() && pod.owner.is_spread()) else { return };
        let key = (pod.key.namespace.clone(), pod.owner.clone());
        let nodes = self.replicas.entry(key.clone()).or_default();
        match nodes.get(node).unwrap_or(&0).saturating_add_signed(change) {
            0 => nodes.remove(node),
            count => nodes.insert(node.clone(), count),
        };
        if nodes.is_empty() {
            self.replicas.remove(&key);
        }
    }
}
