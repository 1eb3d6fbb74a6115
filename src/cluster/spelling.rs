//! Finds the misspelt fields of Kubernetes' own kinds, which the readers would pass over.

use std::sync::LazyLock;

use k8s_openapi::api::{apps, batch, core, policy};
use schemars::{Schema, SchemaGenerator};
use serde_json::Value;

use super::Kind;
use crate::api::FieldError;
use crate::api::admission::nearest;

type Describe = fn(&mut SchemaGenerator) -> Schema;

/// The kinds whose fields decide a plan and that people write by hand.
const KINDS: [(Kind, Describe); 9] = [
    (Kind::Pod, SchemaGenerator::subschema_for::<core::v1::Pod>),
    (Kind::PodTemplate, SchemaGenerator::subschema_for::<core::v1::PodTemplate>),
    (Kind::LimitRange, SchemaGenerator::subschema_for::<core::v1::LimitRange>),
    (Kind::Deployment, SchemaGenerator::subschema_for::<apps::v1::Deployment>),
    (Kind::ReplicaSet, SchemaGenerator::subschema_for::<apps::v1::ReplicaSet>),
    (Kind::StatefulSet, SchemaGenerator::subschema_for::<apps::v1::StatefulSet>),
    (Kind::DaemonSet, SchemaGenerator::subschema_for::<apps::v1::DaemonSet>),
    (Kind::Job, SchemaGenerator::subschema_for::<batch::v1::Job>),
    (Kind::Pdb, SchemaGenerator::subschema_for::<policy::v1::PodDisruptionBudget>),
];

struct Schemas {
    /// In the order of [`KINDS`].
    kinds: [Value; KINDS.len()],
    /// What their references point into.
    root: Value,
}

impl Schemas {
    fn new() -> Self {
        let generator = &mut SchemaGenerator::default();
        let kinds = KINDS.map(|(_, describe)| describe(generator).to_value());
        Self { kinds, root: serde_json::json!({"$defs": generator.take_definitions(false)}) }
    }

    fn visit(&self, schema: &Value, value: &Value, path: &str, slips: &mut Vec<FieldError>) {
        let target = schema["$ref"].as_str().and_then(|link| self.root.pointer(link.trim_start_matches('#')));
        let schema = target.unwrap_or(schema);
        match (value, schema["properties"].as_object()) {
            (Value::Array(items), None) if schema["items"].is_object() => {
                for (index, item) in items.iter().enumerate() {
                    self.visit(&schema["items"], item, &format!("{path}[{index}]"), slips);
                }
            }
            (Value::Object(fields), Some(known)) => {
                for (name, field) in fields {
                    let path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
                    if let Some(schema) = known.get(name) {
                        self.visit(schema, field, &path, slips);
                    } else if let Some(meant) = nearest(name, known.keys().map(String::as_str)) {
                        slips.push(FieldError::new(path, format_args!("unknown field; did you mean {meant}?")));
                    }
                }
            }
            _ => {}
        }
    }
}

/// Only fields that are close to a known one count: any other may be of a newer Kubernetes.
pub fn slips(kind: Kind, object: impl FnOnce() -> Value) -> Vec<FieldError> {
    static SCHEMAS: LazyLock<Schemas> = LazyLock::new(Schemas::new);
    let mut slips = Vec::new();
    if let Some(place) = KINDS.iter().position(|(own, _)| *own == kind) {
        SCHEMAS.visit(&SCHEMAS.kinds[place], &object(), "", &mut slips);
    }
    slips
}
