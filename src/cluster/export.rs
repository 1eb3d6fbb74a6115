//! Objects as `tenon snapshot` saves them: what planning reads, and nothing else.

use serde_json::{Map, Value, json};

use super::objects::{PodObject, SnapshotInfo};
use super::{Document, Kind, Problem};
use crate::api::{Registry, time};
use crate::model::{Clouds, Time};

/// Kept beside the providers'. Any other annotation may hold anything, and kubectl's holds the whole object with its environment.
const ANNOTATIONS: [&str; 8] = [
    "tenon.dev/",
    "karpenter.sh/",
    "cluster-autoscaler.kubernetes.io/",
    "controller.kubernetes.io/pod-deletion-cost",
    "kubernetes.io/config.mirror",
    PodObject::SIZED_BY_VPA,
    "storageclass.",
    "volume.beta.kubernetes.io/storage-class",
];

/// The item that heads a snapshot. `complete` says that the items are those of a live cluster.
pub fn heading(taken_at: Time, complete: bool) -> Value {
    json!({
        "apiVersion": Kind::SnapshotInfo.api_version(),
        "kind": Kind::SnapshotInfo.name(),
        "formatVersion": SnapshotInfo::FORMAT_VERSION,
        "takenAt": time::format(taken_at),
        "complete": complete,
    })
}

/// The object cut down, or `None` for one that planning does not read.
pub fn item(document: &Document, registry: &Registry) -> Result<Option<Value>, Problem> {
    let Some(kind) = document.known_kind()? else { return Ok(None) };
    let (object, fault) = kind.parse(&document.json);
    if let Some(fault) = fault.as_ref().filter(|_| !document.stored) {
        return Err(document.problem(fault));
    }
    let Ok(Value::Object(mut fields)) = serde_json::to_value(object) else {
        return Err(document.problem("it is nested too deeply to be saved"));
    };
    if kind == Kind::SchedulerFile {
        // An extender's entry may hold a client key.
        let extenders = fields.get_mut("extenders").and_then(Value::as_array_mut);
        for extender in extenders.into_iter().flatten() {
            *extender = json!({});
        }
    } else if kind.is_custom_resource() {
        fields.retain(|name, _| ["metadata", "spec", "status"].contains(&name.as_str()));
        if let Some(Value::Object(spec)) = fields.get_mut("spec")
            && let Some(class) = registry.class(kind.group(), kind.name())
        {
            for name in class.private_fields {
                let path = format!("spec.{name}");
                let hashed = spec.remove(*name).filter(|_| !class.hash.ignored.contains(&path.as_str()));
                if let Some(Value::String(text)) = hashed {
                    spec.insert((*name).into(), (class.hash.canonical_text)(&path, &text).into());
                }
            }
        }
    } else {
        drop_empty(&mut fields, registry.clouds);
    }
    if let Value::Object(metadata) = fields.entry("metadata").or_insert_with(|| json!({})) {
        cut_metadata(metadata, registry.clouds);
        let names = [("name", &document.key.name), ("namespace", &document.key.namespace)];
        metadata.extend(
            names.iter().filter(|(_, name)| !name.is_empty()).map(|(field, name)| ((*field).into(), json!(name))),
        );
    }
    fields.extend([("apiVersion".into(), json!(document.api_version)), ("kind".into(), json!(kind.name()))]);
    fields.extend(
        fault.or_else(|| document.unreadable.clone()).map(|fault| ("tenon.dev/unreadable".into(), json!(fault))),
    );
    Ok(Some(fields.into()))
}

fn cut_metadata(metadata: &mut Map<String, Value>, clouds: Clouds) {
    if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
        annotations
            .retain(|key, _| clouds.is_provider_label(key) || ANNOTATIONS.iter().any(|start| key.starts_with(start)));
    }
}

/// Removes fields that say nothing, and cuts every template's metadata.
/// An empty selector selects everything, and a volume's source tells by being there.
fn drop_empty(fields: &mut Map<String, Value>, clouds: Clouds) {
    const TELLING: [&str; 8] = [
        "selector",
        "deviceSelector",
        "labelSelector",
        "namespaceSelector",
        "required",
        "requiredDuringSchedulingIgnoredDuringExecution",
        "ephemeral",
        "f:nodeName",
    ];
    fields.retain(|name, value| match value {
        Value::Null => false,
        Value::Array(items) => {
            for item in items.iter_mut().filter_map(Value::as_object_mut) {
                drop_empty(item, clouds);
            }
            !items.is_empty()
        }
        Value::Object(inner) => {
            if name == "metadata" {
                cut_metadata(inner, clouds);
            }
            drop_empty(inner, clouds);
            !inner.is_empty() || TELLING.contains(&name.as_str()) || clouds.in_tree_volume(name).is_some()
        }
        _ => true,
    });
}
