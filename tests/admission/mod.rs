//! Manifests of Kubernetes' own kinds, each with the field for which it is refused, or with none.
//!
//! The tests of `tenon check` hold it to this table, and the end-to-end tests hold the real API server to it.

pub struct Case {
    pub name: String,
    pub manifest: String,
    /// The end of the field's path. Empty for a manifest that is accepted.
    pub field: &'static str,
}

/// Further fields of a container.
const CONTAINERS: &[(&str, &str)] = &[
    ("resources: {requests: {cpu: 0.5, memory: 1e9}, limits: {cpu: .5, memory: 1Gi, nvidia.com/gpu: 1}}", ""),
    ("imagePullPolicy: '', stdin: yes, tty: off, args: ['1', ''], env: [{name: a.b-c, value: ''}]", ""),
    ("ports: [{containerPort: 0x50, name: http, protocol: ''}], readinessProbe: {httpGet: {port: http}}", ""),
    ("resources: {limits: {hugepages-2Mi: 4Mi, memory: 1Gi}}, env: null", ""),
    ("resources: null, requests: {cpu: 1}", "containers[0].requests"),
    ("nodeSelector: {a: b}", "containers[0].nodeSelector"),
    ("resources: {cpu: 1}", "resources.cpu"),
    ("resources: {requests: {cpu: 1, limits: {cpu: 2}}}", "requests.limits"),
    ("resources: {requests: {memory: 1025Mi}, limits: {memory: 1Gi}}", "requests.memory"),
    ("resources: {requests: {cpu: 1001m}, limits: {cpu: 1}}", "requests.cpu"),
    ("resources: {requests: {memory: 1GB}}", "requests.memory"),
    ("resources: {requests: {cpu: -1}}", "requests.cpu"),
    ("resources: {requests: {gpu: 1}}", "requests.gpu"),
    ("resources: {requests: {nvidia.com/gpu: 1}}", "limits.nvidia.com/gpu"),
    ("resources: {requests: {nvidia.com/gpu: 1}, limits: {nvidia.com/gpu: 2}}", "requests.nvidia.com/gpu"),
    ("resources: {limits: {nvidia.com/gpu: 0.5}}", "limits.nvidia.com/gpu"),
    ("resources: {limits: {hugepages-2Mi: 4Mi}}", "resources"),
    ("env: [{name: PORT, value: 8080}]", "env[0].value"),
    ("env: [{name: DEBUG, value: on}]", "env[0].value"),
    ("env: [{name: UMASK, value: 0022}]", "env[0].value"),
    ("env: {DEBUG: '1'}", "env"),
    ("env: [{name: a=b}]", "env[0].name"),
    ("env: [{name: a, value: b, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]", "env[0]"),
    ("envFrom: [{prefix: a}]", "envFrom[0]"),
    ("args: [--port, 80]", "args[1]"),
    ("stdin: 'true'", "stdin"),
    ("imagePullPolicy: always", "imagePullPolicy"),
    ("ports: [{containerPort: '80'}]", "containerPort"),
    ("ports: [{containerPort: 0}]", "containerPort"),
    ("ports: [{containerPort: 80, protocol: tcp}]", "protocol"),
    ("ports: [{containerPort: 80, name: metrics-endpoint}]", "ports[0].name"),
    ("ports: [{containerPort: 80, hostPort: 80}, {containerPort: 81, hostPort: 80}]", "ports[1].hostPort"),
    ("livenessProbe: {periodSeconds: 5}", "livenessProbe"),
    ("livenessProbe: {tcpSocket: {port: '80'}}", "tcpSocket.port"),
    ("livenessProbe: {tcpSocket: {port: 80}, successThreshold: 2}", "successThreshold"),
    ("volumeMounts: [{name: data, mountPath: /data}]", "volumeMounts[0].name"),
    ("env: [{name: A, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]", ""),
    ("env: [{name: A, valueFrom: {fieldRef: {fieldPath: spec.host}}}]", ""),
    ("env: [{name: A, valueFrom: {fieldRef: {fieldPath: \"metadata.labels['app']\"}}}]", ""),
    ("env: [{name: A, valueFrom: {fieldRef: {fieldPath: spec.node}}}]", "fieldPath"),
    ("env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.labels}}}]", "fieldPath"),
    ("env: [{name: A, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}]", ""),
    ("env: [{name: A, valueFrom: {resourceFieldRef: {resource: limit.cpu}}}]", "resource"),
    ("env: [{name: A, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: '0'}}}]", ""),
    ("env: [{name: A, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: 1Mi}}}]", "divisor"),
    ("env: [{name: A, valueFrom: {fieldRef: {fieldPath: \"metadata.labels['a b']\"}}}]", "fieldPath"),
    ("env: [{name: A, valueFrom: {fieldRef: {apiVersion: v2, fieldPath: metadata.name}}}]", "apiVersion"),
    ("securityContext: {privileged: true, allowPrivilegeEscalation: false}", "allowPrivilegeEscalation"),
];

/// Further fields of a pod's spec.
const PODS: &[(&str, &str)] = &[
    ("hostNetwork: no, imagePullSecrets: [{}], nodeSelector: {a: 'N', b: '', c: 1.2.3}", ""),
    ("volumes: [{name: a, configMap: {name: a, defaultMode: 0644}}, {name: b}]", ""),
    ("tolerations: [{operator: Exists}, {key: a, value: b, effect: ''}, {key: a}]", ""),
    ("initContainers: [{name: b, image: b, restartPolicy: Always, startupProbe: {exec: {command: [a]}}}]", ""),
    ("resources: {requests: {cpu: 1}}", ""),
    ("replicas: 2", "template.spec.replicas"),
    ("nodeAffinity: {}", "spec.nodeAffinity"),
    ("nodeSelector: {gpu: true}", "nodeSelector.gpu"),
    ("nodeSelector: {family: N}", "nodeSelector.family"),
    ("nodeSelector: {cores: 4}", "nodeSelector.cores"),
    ("nodeSelector: {team: data science}", "nodeSelector.team"),
    ("nodeSelector: {a: b, tolerations: [{operator: Exists}]}", "nodeSelector.tolerations"),
    ("restartPolicy: Never", "restartPolicy"),
    ("activeDeadlineSeconds: 5", "activeDeadlineSeconds"),
    ("priorityClassName: High", "priorityClassName"),
    ("dnsPolicy: None", "dnsConfig"),
    ("resources: {limits: {nvidia.com/gpu: 1}}", "limits.nvidia.com/gpu"),
    ("initContainers: [{name: main, image: b}]", "initContainers[0].name"),
    ("initContainers: [{name: b}]", "initContainers[0].image"),
    ("initContainers: [{name: b, image: b, readinessProbe: {exec: {command: [a]}}}]", "readinessProbe"),
    ("volumes: [{name: a, configMap: {name: a, defaultMode: 644}}]", "defaultMode"),
    ("volumes: [{name: a, emptyDir: {}, hostPath: {path: /a}}]", "volumes[0]"),
    ("volumes: [{name: a}, {name: a}]", "volumes[1].name"),
    ("schedulingGates: [{name: a}, {name: a}]", "schedulingGates[1].name"),
    ("tolerations: [{effect: NoSchedule}]", "tolerations[0].operator"),
    ("tolerations: [{key: a, operator: Exists, value: b}]", "tolerations[0].value"),
    ("tolerations: [{key: a, operator: Equals, value: b}]", "tolerations[0].operator"),
    ("tolerations: [{key: a, value: yes}]", "tolerations[0].value"),
    ("tolerations: [{key: a, effect: NoSchedule, tolerationSeconds: 5}]", "tolerationSeconds"),
    ("affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: []}}}", "Terms"),
    (
        "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: ''}]}}",
        "topologyKey",
    ),
    ("affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 101}]}}", "weight"),
];

/// A term of a required node affinity.
const NODE_TERMS: &[(&str, &str)] = &[
    ("matchExpressions: [{key: a, operator: Gt, values: ['1']}, {key: b, operator: Exists, values: []}]", ""),
    ("matchExpressions: [{key: a, operator: In}]", "values"),
    ("matchExpressions: [{key: a, operator: Exists, values: [b]}]", "values"),
    ("matchExpressions: [{key: a, operator: Gt, values: [1]}]", "values[0]"),
    ("matchExpressions: [{key: a, operator: In, values: [D, N]}]", "values[1]"),
    ("matchExpressions: [{key: a, operator: In, values: ['b,c']}]", "values[0]"),
    ("matchExpressions: [{key: a, operator: Gte, values: ['1']}]", "operator"),
    ("matchFields: [{key: a, operator: In, values: [b]}]", "matchFields[0]"),
];

/// Further fields of a spread constraint.
const SPREADS: &[(&str, &str)] = &[
    ("maxSkew: 1, whenUnsatisfiable: DoNotSchedule, minDomains: 2", ""),
    ("maxSkew: 0, whenUnsatisfiable: DoNotSchedule", "maxSkew"),
    ("maxSkew: 1", "whenUnsatisfiable"),
    ("maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, minDomains: 2", "minDomains"),
    ("maxSkew: 1, whenUnsatisfiable: DoNotSchedule, matchLabels: {a: b}", "matchLabels"),
    ("maxSkew: 1, whenUnsatisfiable: DoNotSchedule, matchLabelKeys: [a]", "matchLabelKeys"),
];

/// A kind and its `spec`. `POD` stands for a pod's containers, and `APP` for a selector and a template that agree.
const OBJECTS: &[(&str, &str, &str)] = &[
    ("Deployment", "APP, strategy: {rollingUpdate: {maxSurge: 200%, maxUnavailable: 0}}", ""),
    ("Deployment", "APP, replicas: '2'", "spec.replicas"),
    ("Deployment", "APP, replicas: -1", "spec.replicas"),
    ("Deployment", "APP, tolerations: []", "spec.tolerations"),
    ("Deployment", "APP, strategy: {type: Recreate, rollingUpdate: {maxSurge: 1}}", "rollingUpdate"),
    ("Deployment", "APP, strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 0}}", "maxUnavailable"),
    ("Deployment", "template: {spec: {POD}}", "spec.selector"),
    ("Deployment", "selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: c}}, spec: {POD}}", "labels"),
    ("DaemonSet", "APP, replicas: 1", "spec.replicas"),
    ("DaemonSet", "selector: {}, template: {spec: {POD}}", "spec.selector"),
    ("StatefulSet", "APP, volumeClaimTemplates: [{metadata: {name: a}, spec: {CLAIM}}]", ""),
    ("StatefulSet", "APP, podManagementPolicy: parallel", "podManagementPolicy"),
    ("Job", "template: {spec: {POD, restartPolicy: Never}}, suspend: no", ""),
    ("Job", "template: {spec: {POD}}", "restartPolicy"),
    ("CronJob", "schedule: '@daily', jobTemplate: {spec: {template: {spec: {POD, restartPolicy: Never}}}}", ""),
    (
        "CronJob",
        "schedule: '0 0 * * * *', jobTemplate: {spec: {template: {spec: {POD, restartPolicy: Never}}}}",
        "schedule",
    ),
    ("Pod", "containers: []", "containers"),
    ("Pod", "containers: [{name: Main, image: a}]", "containers[0].name"),
    ("Pod", "POD, volumes: [{name: a, downwardAPI: {items: [{path: a, fieldRef: {fieldPath: metadata.labels}}]}}]", ""),
    (
        "Pod",
        "POD, volumes: [{name: a, downwardAPI: {items: [{path: a, fieldRef: {fieldPath: spec.nodeName}}]}}]",
        "fieldPath",
    ),
    ("PersistentVolume", "accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /a}", ""),
    ("PersistentVolume", "accessModes: [ReadWriteOnce], hostPath: {path: /a}", "storage"),
    ("PersistentVolume", "accessModes: [RWO], capacity: {storage: 1Gi}, hostPath: {path: /a}", "accessModes[0]"),
    ("PersistentVolume", "accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}", "spec"),
    ("PersistentVolume", "accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, local: {path: /a}", "nodeAffinity"),
    (
        "PersistentVolumeClaim",
        "accessModes: [ReadWriteOnce, ReadWriteOncePod], resources: {requests: {storage: 1Gi}}",
        "accessModes",
    ),
    (
        "Pod",
        "POD, volumes: [{name: a, downwardAPI: {items: [{path: a, resourceFieldRef: {resource: limits.cpu}}]}}]",
        "containerName",
    ),
    ("PersistentVolume", "accessModes: [ReadWriteOnce], capacity: {storage: 0}, hostPath: {path: /a}", "storage"),
    (
        "PersistentVolume",
        "accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /a}, nodeAffinity: {}",
        "required",
    ),
    (
        "VolumeAttachment",
        "attacher: a.io, nodeName: a, source: {inlineVolumeSpec: {accessModes: [ReadWriteOnce], csi: {driver: a.io, volumeHandle: a}}}",
        "",
    ),
    ("PodDisruptionBudget", "minAvailable: 50%, selector: {}", ""),
    ("PodDisruptionBudget", "minAvailable: 1, maxUnavailable: 1", "spec"),
    ("PodDisruptionBudget", "minAvailable: '1'", "minAvailable"),
    ("PodDisruptionBudget", "minAvailable: 1, selector: {app: a}", "selector.app"),
    ("LimitRange", "limits: [{type: Container, min: {cpu: 1}, default: {cpu: 1}, max: {cpu: 2}}]", ""),
    ("LimitRange", "limits: [{type: Container, defaultRequest: {cpu: 2}, default: {cpu: 1}}]", "defaultRequest.cpu"),
    ("LimitRange", "limits: [{type: Container, min: {memory: 2Gi}, max: {memory: 1Gi}}]", "min.memory"),
    ("PersistentVolumeClaim", "CLAIM", ""),
    ("PersistentVolumeClaim", "accessModes: [ReadWriteOnce]", "storage"),
];

/// Further fields of a Pod's metadata.
const METADATA: &[(&str, &str)] = &[
    ("creationTimestamp: null, annotations: {Example.com/a: 'any text', b: 2026-01-31}", ""),
    ("annotations: {karpenter.sh/do-not-disrupt: true}", "karpenter.sh/do-not-disrupt"),
    ("labels: {version: 1.10}", "labels.version"),
    ("labels: {a/b/c: d}", "labels.a/b/c"),
    ("label: {a: b}", "metadata.label"),
];

const POD: &str = "containers: [{name: main, image: pause}]";
const CLAIM: &str = "accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}";

fn app(pod: &str) -> String {
    format!("selector: {{matchLabels: {{app: a}}}}, template: {{metadata: {{labels: {{app: a}}}}, spec: {{{pod}}}}}")
}

pub fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    let mut add = |kind: &str, metadata: &str, spec: &str, field| {
        let version = match kind {
            "Job" | "CronJob" => "batch/v1",
            "PodDisruptionBudget" => "policy/v1",
            "VolumeAttachment" => "storage.k8s.io/v1",
            "Pod" | "PersistentVolume" | "PersistentVolumeClaim" | "LimitRange" => "v1",
            _ => "apps/v1",
        };
        let name = format!("case-{}", cases.len());
        let manifest = format!(
            "---\n{{apiVersion: {version}, kind: {kind}, metadata: {{name: {name}, {metadata}}}, spec: {{{spec}}}}}\n"
        );
        cases.push(Case { name, manifest, field });
    };
    for (more, field) in CONTAINERS {
        add("Deployment", "", &app(&format!("containers: [{{name: main, image: pause, {more}}}]")), *field);
    }
    for (more, field) in PODS {
        add("Deployment", "", &app(&format!("{POD}, {more}")), field);
    }
    for (term, field) in NODE_TERMS {
        let required = format!("requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: [{{{term}}}]}}");
        add("DaemonSet", "", &app(&format!("{POD}, affinity: {{nodeAffinity: {{{required}}}}}")), field);
    }
    for (more, field) in SPREADS {
        add("Pod", "", &format!("{POD}, topologySpreadConstraints: [{{topologyKey: a, {more}}}]"), field);
    }
    for (kind, spec, field) in OBJECTS {
        add(kind, "", &spec.replace("APP", &app(POD)).replace("POD", POD).replace("CLAIM", CLAIM), field);
    }
    for (more, field) in METADATA {
        add("Pod", more, POD, field);
    }
    cases
}
