//! Objects with all the fields that a running cluster's have. `@NODE@`, `@ZONE@`, `@UID@` and `@ID@` are filled in later.

use serde_json::{Value, json};

pub const NOW: &str = "2026-06-10T12:00:00Z";
pub const CREATED: &str = "2026-06-08T12:00:00Z";
pub const PROVIDER_ID: &str = "azure:///subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/mc_fleet_eastus\
                           /providers/Microsoft.Compute/virtualMachines/@NODE@";
const DIGEST: &str = "sha256:9f2c1d7e5b3a48c6d0e1f2a3b4c5d6e7f8091a2b3c4d5e6f708192a3b4c5d6e7";

fn object(api_version: &str, kind: &str, mut metadata: Value, spec: Value, status: Value) -> Value {
    metadata["creationTimestamp"] = json!(CREATED);
    metadata["resourceVersion"] = json!("182736455");
    if metadata["uid"].is_null() {
        metadata["uid"] = json!("u@UID@");
    }
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec, "status": status})
}

fn conditions(status: &str, kinds: &[&str]) -> Vec<Value> {
    let condition =
        |kind| json!({"type": kind, "status": status, "reason": kind, "message": "", "lastTransitionTime": CREATED});
    kinds.iter().map(condition).collect()
}

fn node_spec() -> Value {
    json!({
        "nodeClassRef": {"group": "karpenter.azure.com", "kind": "AKSNodeClass", "name": "default"},
        "requirements": [{"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]}],
    })
}

pub fn node_pool() -> Value {
    object(
        "karpenter.sh/v1",
        "NodePool",
        json!({"name": "default"}),
        json!({"template": {"spec": node_spec()}}),
        json!({}),
    )
}

pub struct Size {
    pub name: &'static str,
    pub cores: u32,
    pub reserved_millicores: u32,
}

impl Size {
    pub fn allocatable_millicores(&self) -> u32 {
        self.cores * 1000 - self.reserved_millicores
    }

    fn metadata(&self) -> Value {
        json!({"name": "@NODE@", "finalizers": ["karpenter.sh/termination"], "labels": {
            "karpenter.sh/nodepool": "default",
            "karpenter.sh/capacity-type": "on-demand",
            "karpenter.sh/registered": "true",
            "karpenter.sh/initialized": "true",
            "karpenter.azure.com/sku-family": "D",
            "karpenter.azure.com/sku-name": self.name,
            "karpenter.azure.com/sku-cpu": self.cores.to_string(),
            "kubernetes.io/arch": "amd64",
            "kubernetes.io/os": "linux",
            "kubernetes.io/hostname": "@NODE@",
            "node.kubernetes.io/instance-type": self.name,
            "topology.kubernetes.io/region": "eastus",
            "topology.kubernetes.io/zone": "eastus-@ZONE@",
        }})
    }

    fn status(&self, conditions: Vec<Value>) -> Value {
        let amounts = |millicores: u32, mebibytes: u32| json!({"cpu": format!("{millicores}m"), "memory": format!("{mebibytes}Mi"), "pods": "110", "ephemeral-storage": "128G"});
        json!({
            "capacity": amounts(self.cores * 1000, self.cores * 4096),
            "allocatable": amounts(self.allocatable_millicores(), self.cores * 4096 - 2350),
            "conditions": conditions,
        })
    }

    pub fn claim(&self) -> Value {
        let mut status = self.status(conditions("True", &["Launched", "Registered", "Initialized", "Ready"]));
        status["nodeName"] = json!("@NODE@");
        status["providerID"] = json!(PROVIDER_ID);
        object("karpenter.sh/v1", "NodeClaim", self.metadata(), node_spec(), status)
    }

    pub fn node(&self) -> Value {
        let pressures = conditions("False", &["MemoryPressure", "DiskPressure", "PIDPressure"]);
        let mut status = self.status([pressures, conditions("True", &["Ready"])].concat());
        let image = |number| {
            let names = [
                format!("registry.example.com/base-{number}/{DIGEST}"),
                format!("registry.example.com/base-{number}:1"),
            ];
            json!({"names": names, "sizeBytes": 90_000_000})
        };
        status["images"] = (0..30).map(image).collect();
        status["nodeInfo"] = json!({"kubeletVersion": "v1.34.3", "bootID": "u@UID@", "osImage": "Ubuntu 24.04.3 LTS"});
        object("v1", "Node", self.metadata(), json!({"providerID": PROVIDER_ID}), status)
    }
}

#[derive(Default)]
pub struct App {
    pub name: String,
    pub namespace: String,
    pub millicores: u32,
    pub mebibytes: u32,
    pub spreads_over_zones: bool,
    pub avoids_itself: bool,
}

impl App {
    fn metadata(&self) -> Value {
        json!({"name": self.name, "namespace": self.namespace, "uid": format!("uid-of-{}", self.name), "labels": {
            "app": self.name, "app.kubernetes.io/part-of": self.namespace, "app.kubernetes.io/version": "1.42.0",
        }})
    }

    fn selector(&self) -> Value {
        json!({"matchLabels": {"app": self.name}})
    }

    fn image(&self) -> String {
        format!("registry.example.com/{}/{}:1.42.0", self.namespace, self.name)
    }

    fn resources(&self) -> Value {
        let memory = format!("{}Mi", self.mebibytes);
        json!({"requests": {"cpu": format!("{}m", self.millicores), "memory": memory}, "limits": {"memory": memory}})
    }

    fn pod_spec(&self) -> Value {
        let probe = json!({
            "httpGet": {"path": "/healthz", "port": 8080, "scheme": "HTTP"},
            "failureThreshold": 3, "periodSeconds": 10, "successThreshold": 1, "timeoutSeconds": 1,
        });
        let variable = |number| json!({"name": format!("UPSTREAM_{number}_URL"), "value": format!("http://upstream-{number}.svc.cluster.local:8080")});
        let tolerate =
            |key: &str| json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
        let mut spec = json!({
            "containers": [{
                "name": "main", "image": self.image(), "imagePullPolicy": "IfNotPresent",
                "args": ["--listen=:8080", "--log-format=json", "--config=/etc/app/config.yaml"],
                "env": (0..12).map(variable).collect::<Vec<_>>(),
                "ports": [{"containerPort": 8080, "name": "http", "protocol": "TCP"}],
                "resources": self.resources(), "livenessProbe": probe, "readinessProbe": probe,
                "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
                "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File",
                "volumeMounts": mounts(),
            }],
            "dnsPolicy": "ClusterFirst", "enableServiceLinks": true, "preemptionPolicy": "PreemptLowerPriority",
            "priority": 0, "restartPolicy": "Always", "schedulerName": "default-scheduler",
            "serviceAccount": "default", "serviceAccountName": "default", "terminationGracePeriodSeconds": 30,
            "tolerations": [tolerate("node.kubernetes.io/not-ready"), tolerate("node.kubernetes.io/unreachable")],
            "volumes": [
                {"name": "config", "configMap": {"name": self.name, "defaultMode": 420}},
                {"name": "kube-api-access", "projected": {"defaultMode": 420, "sources": [
                    {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
                    {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
                    {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": {"fieldPath": "metadata.namespace"}}]}},
                ]}},
            ],
        });
        if self.spreads_over_zones {
            spec["topologySpreadConstraints"] = json!([{
                "topologyKey": "topology.kubernetes.io/zone", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule",
                "labelSelector": self.selector(),
            }]);
        }
        if self.avoids_itself {
            let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": self.selector()});
            spec["affinity"] = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
        }
        spec
    }

    pub fn pod(&self, owner_kind: &str) -> Value {
        let (mut metadata, mut spec) = (self.metadata(), self.pod_spec());
        let owner = if owner_kind == "ReplicaSet" { format!("{}-6d4cf56db6", self.name) } else { self.name.clone() };
        metadata["name"] = json!(format!("{owner}-@ID@"));
        metadata["generateName"] = json!(format!("{owner}-"));
        metadata["annotations"] = json!({"checksum/config": DIGEST, "prometheus.io/scrape": "true"});
        metadata["ownerReferences"] = json!([{"apiVersion": "apps/v1", "kind": owner_kind, "name": owner, "controller": true, "uid": metadata["uid"].take()}]);
        spec["nodeName"] = json!("@NODE@");
        let reached = ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"];
        let status = json!({
            "phase": "Running", "qosClass": "Burstable", "startTime": CREATED, "conditions": conditions("True", &reached),
            "hostIP": "10.224.0.4", "hostIPs": [{"ip": "10.224.0.4"}], "podIP": "10.244.1.7", "podIPs": [{"ip": "10.244.1.7"}],
            "containerStatuses": [{
                "name": "main", "image": self.image(), "imageID": DIGEST, "containerID": "containerd://@UID@@UID@",
                "ready": true, "started": true, "restartCount": 0, "state": {"running": {"startedAt": CREATED}},
                "allocatedResources": self.resources()["requests"], "resources": self.resources(), "volumeMounts": mounts(),
            }],
        });
        object("v1", "Pod", metadata, spec, status)
    }

    pub fn workload(&self, kind: &str, replicas: u32) -> Value {
        let template = json!({"metadata": {"labels": self.metadata()["labels"]}, "spec": self.pod_spec()});
        let spec = json!({"replicas": replicas, "selector": self.selector(), "template": template});
        object("apps/v1", kind, self.metadata(), spec, json!({"readyReplicas": replicas}))
    }

    pub fn budget(&self, replicas: u32) -> Value {
        let status =
            json!({"disruptionsAllowed": replicas.div_ceil(4), "expectedPods": replicas, "currentHealthy": replicas});
        let spec = json!({"selector": self.selector(), "maxUnavailable": "25%"});
        object("policy/v1", "PodDisruptionBudget", self.metadata(), spec, status)
    }
}

fn mounts() -> Value {
    json!([
        {"name": "config", "mountPath": "/etc/app", "readOnly": true},
        {"name": "kube-api-access", "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount", "readOnly": true},
    ])
}
