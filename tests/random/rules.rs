//! What a random pod asks of its node and of other pods.

use serde_json::{Value, json};

use super::{ALIASES, APPS, ARCH, CLUSTER, GENERATION, HOST, RandomCluster, ZONE, ZONES};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

pub fn rule(key: &str, operator: &str, values: &[&str]) -> Value {
    json!({"key": key, "operator": operator, "values": values})
}

impl RandomCluster {
    pub(super) fn node_rule(&mut self) -> Value {
        let (zone, arch) = (self.pick(&[ZONE, ZONE, ALIASES[0].0]), self.pick(&[ARCH, ALIASES[1].0]));
        let (membership, rack) = (self.pick(&["In", "In", "NotIn"]), self.rack());
        match self.between(0, 6) {
            0 | 1 => rule(zone, membership, &self.some(&ZONES)),
            2 => rule(&rack, membership, &self.some(&["one", "two"])),
            3 => rule(self.pick(&[&rack, GENERATION]), self.pick(&["Exists", "Exists", "DoesNotExist"]), &[]),
            4 => rule(GENERATION, "Gt", &[self.pick(&["2", "3", "4"])]),
            5 => rule(GENERATION, "Lt", &[self.pick(&["4", "5", "10"])]),
            _ => rule(arch, membership, &self.some(&["amd64", "arm64"])),
        }
    }

    fn node_term(&mut self) -> Value {
        let (node, membership) = (self.any_node(), self.pick(&["In", "NotIn", "NotIn"]));
        match self.between(0, 11) {
            0 => json!({}),
            1 => json!({"matchFields": [rule("metadata.name", membership, &[&node])]}),
            2 => {
                json!({"matchFields": [rule("metadata.name", "NotIn", &[&node])], "matchExpressions": [self.node_rule()]})
            }
            3 => json!({"matchExpressions": [rule(HOST, membership, &[&node])]}),
            4 | 5 => json!({"matchExpressions": [self.node_rule(), self.node_rule()]}),
            _ => json!({"matchExpressions": [self.node_rule()]}),
        }
    }

    pub(super) fn add_node_rules(&mut self, spec: &mut Value) {
        if self.chance(8) {
            spec["nodeSelector"][self.pick(&[ZONE, ALIASES[0].0])] = self.pick(&ZONES).into();
        }
        if self.chance(30) {
            let terms: Vec<Value> = (0..self.between(1, 3)).map(|_| self.node_term()).collect();
            spec["affinity"]["nodeAffinity"][REQUIRED] = json!({"nodeSelectorTerms": terms});
        }
        if self.chance(8) {
            let preference = json!({"matchExpressions": [self.node_rule()]});
            spec["affinity"]["nodeAffinity"][PREFERRED] = json!([{"weight": 50, "preference": preference}]);
        }
        spec["tolerations"] = (0..self.between(0, 2)).map(|_| self.toleration()).collect();
    }

    fn toleration(&mut self) -> Value {
        let effect = self.pick(&["", "", "NoSchedule", "NoExecute", "PreferNoSchedule"]);
        match self.between(0, 5) {
            0 => json!({"operator": "Exists", "effect": effect}),
            1 => json!({"key": "node.kubernetes.io/unschedulable", "operator": "Exists", "effect": effect}),
            2 | 3 => json!({"key": "team", "operator": "Exists", "effect": effect}),
            _ => json!({"key": "team", "value": self.pick(&["", "red", "red", "blue"]), "effect": effect}),
        }
    }

    fn topology_key(&mut self) -> String {
        let rack = self.rack();
        self.pick(&[HOST, HOST, ZONE, ZONE, ALIASES[0].0, &rack]).to_owned()
    }

    fn pod_selector(&mut self) -> Value {
        let apps = self.some(&APPS);
        match self.between(0, 9) {
            0 => json!({"matchLabels": {CLUSTER: self.name}}),
            1 | 2 => json!({"matchExpressions": [rule("app", "In", &apps), rule(CLUSTER, "In", &[&self.name])]}),
            3 => json!({"matchLabels": {CLUSTER: self.name}, "matchExpressions": [rule("app", "NotIn", &apps)]}),
            _ => json!({"matchLabels": {CLUSTER: self.name, "app": apps[0]}}),
        }
    }

    fn pod_term(&mut self, selector: Value) -> Value {
        let mut term = json!({"labelSelector": selector, "topologyKey": self.topology_key()});
        match self.between(0, 9) {
            0 => term["matchLabelKeys"] = json!(["revision"]),
            1 => term["mismatchLabelKeys"] = json!(["revision", "absent"]),
            _ => {}
        }
        if self.chance(20) {
            term["namespaces"] = json!([self.namespace()]);
        }
        if self.chance(25) {
            let tier = json!({"matchLabels": {"tier": self.pick(&["front", "back"])}});
            term["namespaceSelector"] = self.pick(&[json!({}), tier]);
        }
        term
    }

    fn spread(&mut self, key: String, selector: Value) -> Value {
        let policies = [None, Some("Honor"), Some("Ignore")];
        let hard = self.chance(85);
        json!({
            "topologyKey": key,
            "matchLabelKeys": (!selector.is_null() && self.chance(25)).then_some(["revision"]),
            "labelSelector": selector,
            "maxSkew": self.pick(&[1, 1, 1, 2]),
            "whenUnsatisfiable": if hard { "DoNotSchedule" } else { "ScheduleAnyway" },
            "minDomains": (hard && self.chance(20)).then(|| self.between(2, 4)),
            "nodeAffinityPolicy": self.pick(&policies),
            "nodeTaintsPolicy": self.pick(&policies),
        })
    }

    /// With `own_app`, the pod's spreads count that app alone, and its affinity is to that app or to running ones.
    pub(super) fn add_pod_rules(&mut self, pod: &mut Value, own_app: Option<&str>) {
        let own = json!({"matchLabels": {CLUSTER: self.name, "app": pod["metadata"]["labels"]["app"]}});
        let spec = &mut pod["spec"];
        if self.chance(20) {
            let other = json!({"matchLabels": {CLUSTER: self.name, "app": self.pick(&APPS)}});
            let selector = if own_app.is_some() || self.chance(40) {
                self.pick(&[own.clone(), other])
            } else {
                self.pod_selector()
            };
            let terms: Vec<Value> = (0..self.pick(&[1, 1, 2])).map(|_| self.pod_term(selector.clone())).collect();
            spec["affinity"]["podAffinity"][REQUIRED] = terms.into();
        }
        if self.chance(25) {
            let selector = if self.chance(50) { own.clone() } else { self.pod_selector() };
            let term = self.pod_term(selector);
            let (field, term) = if self.chance(85) {
                (REQUIRED, term)
            } else {
                (PREFERRED, json!({"weight": 9, "podAffinityTerm": term}))
            };
            spec["affinity"]["podAntiAffinity"][field] = json!([term]);
        }
        let mut keys: Vec<String> = (0..self.pick(&[0, 0, 0, 1, 1, 2])).map(|_| self.topology_key()).collect();
        keys.dedup();
        let spread = |key| {
            let others = [self.pod_selector(), self.pod_selector(), json!({}), Value::Null];
            let selector = if own_app.is_some() || self.chance(50) { own.clone() } else { self.pick(&others) };
            self.spread(key, selector)
        };
        spec["topologySpreadConstraints"] = keys.into_iter().map(spread).collect();
    }
}
