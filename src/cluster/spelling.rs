//! Finds the misspelt fields of Kubernetes' own kinds, which the readers would pass over.

use std::sync::OnceLock;

use k8s_openapi::api::{apps, batch, core, policy};
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::Value;

use super::Kind;
use crate::api::FieldError;
use crate::api::admission::nearest;

/// The kinds whose fields decide a plan and that people write by hand.
struct Schemas {
    kinds: Vec<(Kind, Value)>,
    /// What their references point into.
    root: Value,
}

impl Schemas {
    fn new() -> Self {
        fn of<T: JsonSchema>(generator: &mut SchemaGenerator) -> Value {
            generator.subschema_for::<T>().to_value()
        }
        let generator = &mut SchemaGenerator::default();
        let kinds = vec![
            (Kind::Pod, of::<core::v1::Pod>(generator)),
            (Kind::PodTemplate, of::<core::v1::PodTemplate>(generator)),
            (Kind::LimitRange, of::<core::v1::LimitRange>(generator)),
            (Kind::Deployment, of::<apps::v1::Deployment>(generator)),
            (Kind::ReplicaSet, of::<apps::v1::ReplicaSet>(generator)),
            (Kind::StatefulSet, of::<apps::v1::StatefulSet>(generator)),
            (Kind::DaemonSet, of::<apps::v1::DaemonSet>(generator)),
            (Kind::Job, of::<batch::v1::Job>(generator)),
            (Kind::Pdb, of::<policy::v1::PodDisruptionBudget>(generator)),
        ];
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
    static SCHEMAS: OnceLock<Schemas> = OnceLock::new();
    let (schemas, mut slips) = (SCHEMAS.get_or_init(Schemas::new), Vec::new());
    if let Some((_, schema)) = schemas.kinds.iter().find(|(own, _)| *own == kind) {
        schemas.visit(schema, &object(), "", &mut slips);
    }
    slips
}
