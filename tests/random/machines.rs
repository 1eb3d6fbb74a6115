//! A random cluster's nodes, pools and DaemonSets, and the nodes that its pools launch.

use serde_json::{Value, json};

use super::rules::rule;
use super::{
    ALIASES, ARCH, CAPACITY, CLUSTER, DRIVER, GENERATION, GPU, HOST, RandomCluster, TYPE, ZONE, ZONES, object,
};

pub const CATALOG: &str = "\
name,cpu,memory,reserved_cpu,ephemeral_storage,gpu,pods,max_volumes,arch,example.com/generation,zones,price,spot_price
tiny,2000m,4096Mi,100m,10240Mi,0,4,1,amd64,3,zone-a zone-b zone-c,0.08,0.03
nowhere,2000m,8192Mi,0m,10240Mi,0,8,2,amd64,3,,0.09,
arm,4000m,16384Mi,100m,20480Mi,0,12,2,arm64,5,zone-a zone-b,0.15,0.05
cores,8000m,8192Mi,200m,10240Mi,0,12,2,amd64,4,zone-b zone-c,0.25,
even,4000m,16384Mi,100m,20480Mi,0,12,3,amd64,5,zone-a zone-b zone-c,0.19,0.06
wide,8000m,32768Mi,200m,40960Mi,0,30,4,amd64,4,zone-a zone-b zone-c,0.38,0.13
gpu,8000m,32768Mi,200m,40960Mi,2,30,4,amd64,4,zone-a zone-c,1.20,0.40
";

/// The label that only launched nodes have. DaemonSets select it, since the other nodes may have no room for them.
const LAUNCHED: &str = "example.com/launched";

#[derive(Clone, Debug)]
pub struct Offering {
    pub labels: Value,
    pub allocatable: Value,
    pub max_volumes: usize,
}

/// All that [`CATALOG`] sells.
pub fn offerings() -> Vec<Offering> {
    let mut offerings = Vec::new();
    for row in CATALOG.lines().skip(1).map(|line| line.split(',').collect::<Vec<_>>()) {
        let [cpu, reserved] = [row[1], row[3]].map(|amount| amount.trim_end_matches('m').parse::<i64>().unwrap());
        let cpu_left = format!("{}m", cpu - reserved);
        let allocatable =
            json!({"cpu": cpu_left, "memory": row[2], "ephemeral-storage": row[4], GPU: row[5], "pods": row[6]});
        for zone in row[10].split(' ') {
            for capacity in ["on-demand", "spot"].into_iter().take(if row[12].is_empty() { 1 } else { 2 }) {
                let mut labels = json!({TYPE: row[0], ARCH: row[8], GENERATION: row[9], CAPACITY: capacity});
                if !zone.is_empty() {
                    labels[ZONE] = zone.into();
                }
                let (allocatable, max_volumes) = (allocatable.clone(), row[7].parse().unwrap());
                offerings.push(Offering { labels, allocatable, max_volumes });
            }
        }
    }
    offerings
}

fn node(name: &str, mut labels: Value, spec: Value, allocatable: &Value) -> Value {
    (labels[HOST], labels["kubernetes.io/os"]) = (name.into(), "linux".into());
    for (alias, key) in ALIASES {
        if let Some(value) = labels.get(key).cloned() {
            labels[alias] = value;
        }
    }
    let metadata = json!({"name": name, "labels": labels, "annotations": {"tenon.dev/simulated-kubelet": "true"}});
    let status = json!({"capacity": allocatable, "allocatable": allocatable, "conditions": [{"type": "Ready", "status": "True"}]});
    object("v1", "Node", metadata, json!({"spec": spec, "status": status}))
}

/// The node that a pool would get for an offering. `labels` are the pool's.
pub fn launched_node(name: &str, pool: &Value, labels: &Value, offering: &Offering) -> Value {
    let mut labels = labels.clone();
    labels.as_object_mut().unwrap().extend(offering.labels.as_object().unwrap().clone());
    node(name, labels, json!({"taints": pool["spec"]["template"]["spec"]["taints"]}), &offering.allocatable)
}

pub fn csi_node(name: &str, limit: usize) -> Value {
    let driver = json!({"name": DRIVER, "nodeID": name, "allocatable": {"count": limit}});
    object("storage.k8s.io/v1", "CSINode", json!({"name": name}), json!({"spec": {"drivers": [driver]}}))
}

impl RandomCluster {
    fn taints(&mut self) -> Value {
        let effect = self.pick(&["NoSchedule", "NoSchedule", "NoExecute", "PreferNoSchedule"]);
        let taint = json!({"key": "team", "value": self.pick(&["", "red", "red", "blue"]), "effect": effect});
        if self.chance(25) { json!([taint]) } else { json!([]) }
    }

    pub(super) fn add_node(&mut self) {
        let name = self.fresh("node");
        let mut labels = json!({CLUSTER: self.name, ARCH: self.pick(&["amd64", "amd64", "arm64"])});
        for (key, values) in
            [(ZONE, &ZONES[..]), (&self.rack(), &["one", "two"]), (GENERATION, &["3", "4", "5", "new"])]
        {
            if self.chance(88) {
                labels[key] = self.pick(values).into();
            }
        }
        let (cores, gibibytes) = (self.pick(&[2, 4, 8, 16]), self.pick(&[4, 8, 32]));
        let allocatable = json!({
            "cpu": format!("{}m", cores * 1000),
            "memory": format!("{}Mi", gibibytes * 1024),
            "ephemeral-storage": "10240Mi",
            "pods": self.pick(&["3", "20", "20", "20"]),
            GPU: self.pick(&["0", "1", "2"]),
        });
        let spec = json!({"taints": self.taints(), "unschedulable": self.chance(10)});
        self.objects.push(node(&name, labels, spec, &allocatable));
        if self.chance(75) {
            let limit = self.between(0, 3);
            self.objects.push(csi_node(&name, limit));
        }
        self.nodes.push(name);
    }

    /// Each of its labels is fixed by its template or by the offering.
    pub fn pool(&mut self) -> Value {
        let mut labels = json!({CLUSTER: self.name, LAUNCHED: "true"});
        if self.chance(70) {
            labels[self.rack()] = self.pick(&["one", "two", "three"]).into();
        }
        let rules = [
            rule(ZONE, self.pick(&["In", "NotIn"]), &self.some(&ZONES)),
            rule(CAPACITY, "In", &self.some(&["spot", "on-demand"])),
            rule(ARCH, "In", &["amd64", "arm64"]),
            rule(GENERATION, "Gt", &["3"]),
            rule(TYPE, "NotIn", &self.some(&["tiny", "even", "wide"])),
        ];
        let rules: Vec<Value> = rules.into_iter().filter(|_| self.chance(25)).collect();
        let template =
            json!({"metadata": {"labels": labels}, "spec": {"requirements": rules, "taints": self.taints()}});
        let mut spec = json!({"template": template});
        if self.chance(30) {
            spec["weight"] = 10.into();
        }
        if self.chance(25) {
            spec["limits"] = self.pick(&[json!({"cpu": 12}), json!({"cpu": 24}), json!({"nodes": 2})]);
        }
        object("karpenter.sh/v1", "NodePool", json!({"name": self.fresh("pool")}), json!({"spec": spec}))
    }

    /// Up to two DaemonSets, which may take their requests from a LimitRange in a namespace of their own.
    pub fn add_daemon_sets(&mut self) {
        let namespace = self.fresh("system");
        self.objects.push(object("v1", "Namespace", json!({"name": namespace}), json!({})));
        let limits = json!({"spec": {"limits": [{"type": "Container", "defaultRequest": {"cpu": "400m"}}]}});
        self.objects.push(object("v1", "LimitRange", json!({"name": "defaults", "namespace": namespace}), limits));
        for n in 0..self.between(0, 2) {
            let labels = json!({CLUSTER: self.name, "app": self.fresh("agent")});
            let requests = self.pick(&[json!({}), json!({"cpu": "250m"}), json!({"cpu": "0m", "memory": "1024Mi"})]);
            let ports = (n == 0 && self.chance(30)).then(|| [self.host_port(8000)]);
            let mut spec = json!({
                "containers": [{"name": "agent", "image": "pause", "resources": {"requests": requests}, "ports": ports}],
                "nodeSelector": {CLUSTER: self.name, LAUNCHED: "true"},
            });
            self.add_node_rules(&mut spec);
            let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}});
            let metadata = json!({"name": labels["app"], "namespace": namespace});
            self.objects.push(object("apps/v1", "DaemonSet", metadata, json!({"spec": spec})));
        }
    }
}
