//! The values that single fields may have.

use self::Range::{Between, OneOf, Text};
use super::field::{Field, NameCheck};
use crate::api::admission::Admission;
use crate::api::names::{check_dns_label, check_key, check_object_name, check_port_name, check_value};

enum Range {
    OneOf(&'static [&'static str]),
    Between(i64, i64),
    Text(NameCheck),
}

const FROM_0: Range = Between(0, i64::MAX);
const FROM_1: Range = Between(1, i64::MAX);
const ID: Range = Between(0, i32::MAX as i64);
const FILE_MODE: Range = Between(0, 0o777);
const EFFECT: Range = OneOf(&["NoSchedule", "PreferNoSchedule", "NoExecute"]);
const PROTOCOL: Range = OneOf(&["TCP", "UDP", "SCTP"]);
const RESTART: Range = OneOf(&["Always", "OnFailure", "Never"]);
const PREEMPTION: Range = OneOf(&["PreemptLowerPriority", "Never"]);
const ACCESS_MODE: Range = OneOf(&["ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod"]);
const VOLUME_MODE: Range = OneOf(&["Filesystem", "Block"]);
const HOST_PATHS: [&str; 7] =
    ["DirectoryOrCreate", "Directory", "FileOrCreate", "File", "Socket", "CharDevice", "BlockDevice"];

/// By type and field. The range of a list holds for each item.
static RANGES: &[(&str, &[&str], Range)] = &[
    ("ConfigMapVolumeSource", &["defaultMode"], FILE_MODE),
    ("Container", &["name"], Text(check_dns_label)),
    ("Container", &["imagePullPolicy"], OneOf(&["Always", "IfNotPresent", "Never"])),
    ("Container", &["restartPolicy"], RESTART),
    ("Container", &["terminationMessagePolicy"], OneOf(&["File", "FallbackToLogsOnError"])),
    ("ContainerPort", &["containerPort"], Between(1, 65535)),
    ("ContainerPort", &["hostPort"], Between(0, 65535)),
    ("ContainerPort", &["name"], Text(check_port_name)),
    ("ContainerPort", &["protocol"], PROTOCOL),
    ("CronJobSpec", &["concurrencyPolicy"], OneOf(&["Allow", "Forbid", "Replace"])),
    ("CronJobSpec", &["startingDeadlineSeconds", "successfulJobsHistoryLimit", "failedJobsHistoryLimit"], FROM_0),
    ("DaemonSetSpec", &["minReadySeconds", "revisionHistoryLimit"], FROM_0),
    ("DaemonSetUpdateStrategy", &["type"], OneOf(&["RollingUpdate", "OnDelete"])),
    ("DeploymentSpec", &["replicas", "minReadySeconds", "revisionHistoryLimit"], FROM_0),
    ("DeploymentSpec", &["progressDeadlineSeconds"], FROM_1),
    ("DeploymentStrategy", &["type"], OneOf(&["RollingUpdate", "Recreate"])),
    ("HTTPGetAction", &["scheme"], OneOf(&["HTTP", "HTTPS"])),
    ("HostPathVolumeSource", &["type"], OneOf(&HOST_PATHS)),
    ("JobSpec", &["parallelism", "completions", "backoffLimit", "ttlSecondsAfterFinished"], FROM_0),
    ("JobSpec", &["activeDeadlineSeconds"], FROM_0),
    ("JobSpec", &["completionMode"], OneOf(&["NonIndexed", "Indexed"])),
    ("KeyToPath", &["mode"], FILE_MODE),
    ("LabelSelectorRequirement", &["key"], Text(check_key)),
    ("LabelSelectorRequirement", &["operator"], OneOf(&["In", "NotIn", "Exists", "DoesNotExist"])),
    ("LabelSelectorRequirement", &["values"], Text(check_value)),
    ("NodeSelectorRequirement", &["key"], Text(check_key)),
    ("NodeSelectorRequirement", &["operator"], OneOf(&["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"])),
    ("ObjectFieldSelector", &["apiVersion"], OneOf(&["v1"])),
    ("PersistentVolumeClaimSpec", &["accessModes"], ACCESS_MODE),
    ("PersistentVolumeClaimSpec", &["volumeMode"], VOLUME_MODE),
    ("PersistentVolumeSpec", &["accessModes"], ACCESS_MODE),
    ("PersistentVolumeSpec", &["persistentVolumeReclaimPolicy"], OneOf(&["Delete", "Recycle", "Retain"])),
    ("PersistentVolumeSpec", &["volumeMode"], VOLUME_MODE),
    ("PodAffinityTerm", &["topologyKey"], Text(check_key)),
    ("PodAffinityTerm", &["namespaces"], Text(check_dns_label)),
    ("PodDisruptionBudgetSpec", &["unhealthyPodEvictionPolicy"], OneOf(&["IfHealthyBudget", "AlwaysAllow"])),
    ("PodOS", &["name"], OneOf(&["linux", "windows"])),
    ("PodSecurityContext", &["runAsUser", "runAsGroup", "fsGroup", "supplementalGroups"], ID),
    ("PodSecurityContext", &["fsGroupChangePolicy"], OneOf(&["OnRootMismatch", "Always"])),
    ("PodSpec", &["activeDeadlineSeconds"], FROM_1),
    ("PodSpec", &["dnsPolicy"], OneOf(&["ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"])),
    ("PodSpec", &["hostname", "subdomain"], Text(check_dns_label)),
    ("PodSpec", &["nodeName", "priorityClassName", "runtimeClassName", "serviceAccountName"], Text(check_object_name)),
    ("PodSpec", &["preemptionPolicy"], PREEMPTION),
    ("PodSpec", &["restartPolicy"], RESTART),
    ("PreferredSchedulingTerm", &["weight"], Between(1, 100)),
    ("PriorityClass", &["preemptionPolicy"], PREEMPTION),
    ("Probe", &["initialDelaySeconds", "timeoutSeconds", "periodSeconds"], FROM_0),
    ("Probe", &["successThreshold", "failureThreshold"], FROM_0),
    ("ReplicaSetSpec", &["replicas", "minReadySeconds"], FROM_0),
    ("SeccompProfile", &["type"], OneOf(&["RuntimeDefault", "Localhost", "Unconfined"])),
    ("SecretVolumeSource", &["defaultMode"], FILE_MODE),
    ("SecurityContext", &["runAsUser", "runAsGroup"], ID),
    ("ServicePort", &["port"], Between(1, 65535)),
    ("ServicePort", &["protocol"], PROTOCOL),
    ("ServiceSpec", &["type"], OneOf(&["ClusterIP", "NodePort", "LoadBalancer", "ExternalName"])),
    ("StatefulSetSpec", &["replicas", "minReadySeconds"], FROM_0),
    ("StatefulSetSpec", &["podManagementPolicy"], OneOf(&["OrderedReady", "Parallel"])),
    ("StorageClass", &["reclaimPolicy"], OneOf(&["Delete", "Retain"])),
    ("StorageClass", &["volumeBindingMode"], OneOf(&["Immediate", "WaitForFirstConsumer"])),
    ("Taint", &["effect"], EFFECT),
    ("Taint", &["key"], Text(check_key)),
    ("Taint", &["value"], Text(check_value)),
    ("Toleration", &["effect"], EFFECT),
    ("Toleration", &["key"], Text(check_key)),
    ("Toleration", &["operator"], OneOf(&["Equal", "Exists"])),
    ("Toleration", &["value"], Text(check_value)),
    ("TopologySpreadConstraint", &["maxSkew", "minDomains"], FROM_1),
    ("TopologySpreadConstraint", &["nodeAffinityPolicy", "nodeTaintsPolicy"], OneOf(&["Honor", "Ignore"])),
    ("TopologySpreadConstraint", &["whenUnsatisfiable"], OneOf(&["DoNotSchedule", "ScheduleAnyway"])),
    ("Volume", &["name"], Text(check_dns_label)),
    ("VolumeMount", &["mountPropagation"], OneOf(&["None", "HostToContainer", "Bidirectional"])),
    ("WeightedPodAffinityTerm", &["weight"], Between(1, 100)),
];

pub fn check(type_name: &str, object: &Field<'_>, found: &mut Admission) {
    for (_, names, range) in RANGES.iter().filter(|(own, ..)| *own == type_name) {
        for field in names.iter().filter(|name| !object.value[name].is_null()).map(|name| object.get(name)) {
            for item in field.items().iter().chain([&field]) {
                range.check(item, found);
            }
        }
    }
}

impl Range {
    fn check(&self, field: &Field<'_>, found: &mut Admission) {
        match (self, field.text(), field.value.as_i64()) {
            (OneOf(known), Some(text), _) if !known.contains(&text) => {
                field.refuse(format_args!("{text:?} is not valid; write one of {}", known.join(", ")), found);
            }
            (Between(least, _), _, Some(number)) if number < *least => {
                field.refuse(format_args!("{number} is too low; the least is {least}"), found);
            }
            (Between(_, most), _, Some(number)) if number > *most => {
                field.refuse(format_args!("{number} is too high; the most is {most}"), found);
            }
            (Text(check), ..) => field.check_text(*check, found),
            _ => {}
        }
    }
}
