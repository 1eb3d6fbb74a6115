//! What the API server's admission plugins would add to a pod.

use std::collections::BTreeMap;

use crate::cluster::objects::{PodObject, PodSpec, PriorityClassObject, RuntimeClassObject};
use crate::model::{ObjectKey, Snapshot, Symbol};

#[derive(Default)]
pub struct Admission {
    pub priorities: BTreeMap<Symbol, PriorityClassObject>,
    pub runtimes: BTreeMap<Symbol, RuntimeClassObject>,
}

impl Admission {
    /// A bound pod has been admitted, unless it names a class and lacks what that class gives.
    pub fn would_change(spec: &PodSpec) -> bool {
        spec.node_name.is_none()
            || (spec.priority_class_name.is_some() && spec.priority.is_none())
            || (spec.runtime_class_name.is_some() && spec.overhead.0.is_empty())
    }

    pub fn admit_pod(&self, spec: &mut PodSpec, namespace: &Symbol, snapshot: &Snapshot) {
        self.apply_classes(spec);
        let ranges = snapshot.limit_ranges.range(ObjectKey::new(namespace.clone(), "")..);
        for (_, range) in ranges.take_while(|(key, _)| key.namespace == *namespace) {
            for resources in spec.containers_mut().map(|container| &mut container.resources) {
                // A container's own limit has become its request by the time that a LimitRange sees it.
                let unlimited =
                    range.default_requests.iter().filter(|(name, _)| !resources.limits.0.contains_key(*name));
                for (name, amount) in unlimited {
                    resources.requests.0.entry(name.clone()).or_insert(*amount);
                }
            }
        }
    }

    /// A class that is not in the input adds nothing.
    pub fn apply_classes(&self, spec: &mut PodSpec) {
        spec.priority = spec.priority.or_else(|| self.priority(spec.priority_class_name.as_deref()));
        if let Some(runtime) = spec.runtime_class_name.as_ref().and_then(|name| self.runtimes.get(name)) {
            runtime.admit(spec);
        }
    }

    fn priority(&self, class: Option<&str>) -> Option<i32> {
        let Some(name) = class.filter(|name| !name.is_empty()) else {
            let defaults = self.priorities.values().filter(|class| class.global_default == Some(true));
            return defaults.map(|class| class.value).min();
        };
        let built_in = PodObject::CRITICAL.into_iter().find(|(own, _)| *own == name).map(|(_, value)| value);
        built_in.or_else(|| Some(self.priorities.get(name)?.value))
    }
}
