//! Kubernetes' own kinds: their schemas, and the API server's rules that no schema holds.
//!
//! [`Admission`] walks an object with its schema, and calls [`check`] on each value of a named type. So a rule is
//! written once for a type such as `LabelSelector`, and holds wherever that type stands.

mod container;
mod downward;
mod field;
mod metadata;
mod placement;
mod pod;
mod ranges;
mod resources;
mod schemas;
mod storage;
mod workload;

use serde_json::Value;

use self::field::Field;
pub use self::schemas::{metadata_schema, resolve, schema};
use super::admission::Admission;

/// Applies the rules of the type, such as `PodSpec`, to the value at `path`.
pub(super) fn check(type_name: &str, value: &Value, path: &str, found: &mut Admission) {
    let field = &Field::new(value, path);
    ranges::check(type_name, field, found);
    if path.is_empty() {
        metadata::check_name(type_name, field, found);
        workload::check_object(type_name, field, found);
    }
    match type_name {
        "ObjectMeta" => metadata::check(field, found),
        "Quantity" => resources::check_quantity(field, found),
        "ResourceRequirements" => resources::check(field, found),
        "LimitRangeItem" => resources::check_limit_range(field, found),
        "PodSpec" => pod::check(field, found),
        "Volume" => pod::check_volume(field, found),
        "Container" => container::check(field, found),
        "EnvVar" => container::check_variable(field, found),
        "EnvVarSource" => downward::check_variable_source(field, found),
        "DownwardAPIVolumeFile" => downward::check_file(field, found),
        "ResourceFieldSelector" => downward::check_resource(field, found),
        "EnvFromSource" => field.needs_one_of(&["configMapRef", "secretRef"], found),
        "Probe" => field.needs_one_of(&["exec", "httpGet", "tcpSocket", "grpc"], found),
        "LifecycleHandler" => field.needs_one_of(&["exec", "httpGet", "tcpSocket", "sleep"], found),
        "HTTPGetAction" | "TCPSocketAction" => container::check_port(&field.get("port"), found),
        "SecurityContext" => container::check_privileges(field, found),
        "LabelSelector" => metadata::check_labels(&field.get("matchLabels"), found),
        "LabelSelectorRequirement" => placement::check_requirement(field, found),
        "NodeSelector" => placement::check_node_selector(field, found),
        "NodeSelectorTerm" => placement::check_node_term(field, found),
        "PodAffinityTerm" => placement::check_label_keys(field, found),
        "TopologySpreadConstraint" => placement::check_spread(field, found),
        "Toleration" => placement::check_toleration(field, found),
        "DeploymentSpec" | "ReplicaSetSpec" | "StatefulSetSpec" | "DaemonSetSpec" => {
            workload::check_service(field, found);
        }
        "DeploymentStrategy" | "StatefulSetUpdateStrategy" => workload::check_strategy(field, found),
        "RollingUpdateDeployment" => workload::check_rolling_update(field, found),
        "JobSpec" => workload::check_job(field, found),
        "CronJobSpec" => workload::check_schedule(&field.get("schedule"), found),
        "PodDisruptionBudgetSpec" => workload::check_disruption_budget(field, found),
        "PersistentVolumeClaimSpec" => storage::check_claim(field, found),
        // A VolumeAttachment's inline volume has this type too, under other rules.
        "PersistentVolumeSpec" if path == "spec" => storage::check_volume(field, found),
        _ => {}
    }
}

pub(super) fn check_custom_name(object: &Value, found: &mut Admission) {
    metadata::check_name("", &Field::new(object, ""), found);
}
