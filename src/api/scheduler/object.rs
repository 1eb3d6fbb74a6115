//! The SchedulerConfiguration object, and the file that it wraps.

use std::sync::{LazyLock, OnceLock};

use schemars::JsonSchema;
use serde_json::Value;

use super::config;
use crate::api::definition::{AGE, READY};
use crate::api::metadata::Metadata;
use crate::api::schema::condition::Conditions;
use crate::api::{Definition, FieldError, schema};
use crate::model::SchedulerConfiguration;

/// The only name under which AKS applies one.
pub const NAME: &str = "upstream";
/// The last `rawConfig` that could be read. It stays in force while a later one cannot, also across a restart.
pub const LAST_GOOD: &str = "tenon.dev/last-good-config";
const RAW_CONFIG: &str = "spec.rawConfig";

/// AKS installs its own, so this one is for the sandbox and is not in `crds/`.
pub static DEFINITION: Definition = Definition {
    group: "aks.azure.com",
    version: "v1alpha1",
    kind: "SchedulerConfiguration",
    plural: "schedulerconfigurations",
    namespaced: false,
    short_names: &[],
    categories: &[],
    columns: &[READY, AGE],
    wide_columns: &[],
    scale: None,
    schema: LazyLock::new(|| schema::of_object::<Spec, Status>("The profiles that kube-scheduler runs.")),
    rules: OnceLock::new(),
};

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
#[expect(dead_code, reason = "only the schema is made from it")]
struct Spec {
    /// A KubeSchedulerConfiguration, as YAML.
    raw_config: String,
}

#[derive(JsonSchema)]
#[expect(dead_code, reason = "only the schema is made from it")]
struct Status {
    conditions: Option<Conditions>,
}

fn parse(raw: &Value) -> Result<Value, FieldError> {
    let text = raw.as_str().ok_or_else(|| FieldError::new(RAW_CONFIG, "write a KubeSchedulerConfiguration as text"))?;
    serde_saphyr::from_str(text).map_err(|error: serde_saphyr::Error| {
        FieldError::new(RAW_CONFIG, format_args!("it is not valid YAML: {}", error.without_snippet()))
    })
}

/// The KubeSchedulerConfiguration in the object, unchecked.
pub fn config_of(object: &Value) -> Result<Value, FieldError> {
    if Metadata::of(object).text("name") != NAME {
        return Err(FieldError::new("metadata.name", format_args!("only the one named {NAME} is applied; rename it")));
    }
    parse(&object["spec"]["rawConfig"])
}

pub fn read(object: &Value) -> SchedulerConfiguration {
    let (raw, last_good) = (&object["spec"]["rawConfig"], &object["metadata"]["annotations"][LAST_GOOD]);
    let profiles = |config: Value| config::profiles(&config, &format!("{RAW_CONFIG}."));
    let (profiles, fault) = match config_of(object).and_then(profiles) {
        Ok(profiles) => (Some(profiles), None),
        Err(fault) => (parse(last_good).and_then(profiles).ok(), Some(fault.to_string())),
    };
    let unrecorded = raw.as_str().filter(|_| fault.is_none() && raw != last_good).map(Into::into);
    let metadata = Metadata::of(object);
    SchedulerConfiguration { uid: metadata.text("uid"), version: metadata.version(), profiles, fault, unrecorded }
}

/// A KubeSchedulerConfiguration on its own.
pub fn read_file(config: &Value) -> SchedulerConfiguration {
    let profiles = config::profiles(config, "");
    let fault = profiles.as_ref().err().map(ToString::to_string);
    SchedulerConfiguration { profiles: profiles.ok(), fault, ..SchedulerConfiguration::default() }
}
