//! AKSNodeClasses, to and from the model.

use std::sync::{LazyLock, OnceLock};

use serde_json::{Value, json};

use super::admission::Admission;
use super::definition::{AGE, READY};
use super::field::typed;
use super::metadata::Metadata;
use super::schema::node_class::{Image, Spec, Status};
use super::{Definition, condition, fingerprint, schema};
use crate::model::{self, ClassRef, Conditions, NodeClass, Symbol};

pub static DEFINITION: Definition = Definition {
    group: ClassRef::GROUP,
    version: "v1beta1",
    kind: ClassRef::KIND,
    plural: "aksnodeclasses",
    namespaced: false,
    short_names: &["aksnc", "aksncs"],
    categories: &["karpenter", "nap"],
    columns: &[READY, AGE],
    wide_columns: &[("ImageFamily", ".spec.imageFamily")],
    scale: None,
    schema: LazyLock::new(|| {
        schema::of_object::<Spec, Status>("How the machines of the pools that name it are set up.")
    }),
    rules: OnceLock::new(),
};

pub const IMAGES_READY: &str = "ImagesReady";
pub const KUBERNETES_VERSION_READY: &str = "KubernetesVersionReady";

pub fn read(object: &Value) -> NodeClass {
    let metadata = Metadata::of(object);
    let spec = &Admission::defaulted(&DEFINITION, object)["spec"];
    let count = |field: &str| spec[field].as_u64().and_then(|count| count.try_into().ok());
    let status: Status = typed(&object["status"], "status").unwrap_or_default();
    let stored = status.conditions.unwrap_or_default().0;
    let conditions = condition::read(
        stored.iter().filter(|own| own.observed_generation.is_none_or(|seen| seen >= metadata.generation())),
    );
    // What was resolved for an earlier spec would drift the nodes made from this one.
    let is_resolved = |kind: &str| conditions.is_true(kind) || stored.iter().all(|own| own.r#type != kind);
    let images = status.images.filter(|_| is_resolved(IMAGES_READY)).unwrap_or_default();
    let version =
        status.kubernetes_version.filter(|version| !version.is_empty() && is_resolved(KUBERNETES_VERSION_READY));
    let not_ready = conditions.get(Conditions::READY).filter(|ready| ready.status == model::Status::False);
    let refused = Admission::errors_unless_stored(&DEFINITION, object).first().map(ToString::to_string);
    NodeClass {
        name: metadata.text("name"),
        version: metadata.version(),
        generation: metadata.generation(),
        deleting: metadata.is_deleting(),
        finalizers: metadata.finalizers(),
        fingerprint: fingerprint::of_class(&DEFINITION.schema["properties"]["spec"], spec),
        spec: spec.to_string().into(),
        max_pods: count("maxPods"),
        os_disk_gb: count("osDiskSizeGB"),
        fault: refused.or_else(|| not_ready.map(|ready| format!("Ready is False: {}", ready.message))),
        images: images.iter().map(|image| Symbol::new(&image.id)).collect(),
        kubernetes_version: version.map(Symbol::from),
        conditions,
    }
}

/// The value of `status` in a merge patch, with the conditions marked as being about the class's generation.
pub fn status(class: &NodeClass) -> Value {
    let images = class.images.iter().map(|id| Image { id: id.to_string(), requirements: Some(Vec::new()) });
    json!(Status {
        images: Some(images.collect()),
        kubernetes_version: class.kubernetes_version.as_ref().map(Symbol::to_string),
        conditions: Some(schema::condition::Conditions(condition::write(&class.conditions, Some(class.generation)))),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_about_an_earlier_spec_is_not_used() {
        let mut object = json!({"metadata": {"name": "c", "generation": 2}});
        let mut class = read(&object);
        assert_eq!((&class.fault, class.os_disk_gb), (&None, Some(128)));
        class.images = vec!["image-1".into()];
        class.conditions.set(IMAGES_READY, model::Status::True, "", "", <_>::default());
        class.conditions.set(Conditions::READY, model::Status::False, "", "the subnet is full", <_>::default());
        object["status"] = status(&class);
        let current = read(&object);
        assert_eq!((current.images, current.fault), (class.images, Some("Ready is False: the subnet is full".into())));
        object["metadata"]["generation"] = json!(3);
        let edited = read(&object);
        assert_eq!((edited.images, edited.fault), (vec![], None));
    }

    #[test]
    fn a_class_that_the_api_server_would_refuse_has_a_fault() {
        let class = read(&json!({"spec": {"maxPods": 5}}));
        assert_eq!(class.fault.as_deref(), Some("spec.maxPods: 5 is too low; the least is 10"));
    }
}
