//! What a container may be told about its own pod.

use super::field::Field;
use super::resources;
use crate::api::admission::Admission;
use crate::api::names;

const VARIABLE_SOURCES: [&str; 5] = ["fieldRef", "resourceFieldRef", "configMapKeyRef", "secretKeyRef", "fileKeyRef"];
const NAMES: [&str; 3] = ["metadata.name", "metadata.namespace", "metadata.uid"];
/// A variable takes one entry of these, and a file one or all.
const MAPS: [&str; 2] = ["metadata.labels", "metadata.annotations"];
const ONLY_IN_VARIABLES: [&str; 6] =
    ["spec.nodeName", "spec.serviceAccountName", "status.hostIP", "status.hostIPs", "status.podIP", "status.podIPs"];

pub fn check_variable_source(source: &Field<'_>, found: &mut Admission) {
    source.needs_one_of(&VARIABLE_SOURCES, found);
    // The API server still takes the first name of `spec.nodeName`.
    if source.get("fieldRef").get("fieldPath").text() != Some("spec.host") {
        check_path(source, &ONLY_IN_VARIABLES, found);
    }
}

pub fn check_file(file: &Field<'_>, found: &mut Admission) {
    file.needs_one_of(&["fieldRef", "resourceFieldRef"], found);
    check_path(file, &MAPS, found);
    let resource = file.get("resourceFieldRef");
    if resource.is_set() && !resource.get("containerName").is_set() {
        resource.get("containerName").omit("is required in a volume", found);
    }
}

fn check_path(source: &Field<'_>, more: &[&str], found: &mut Admission) {
    let (path, known) = (source.get("fieldRef").get("fieldPath"), [&NAMES, more].concat());
    let is_entry = |text: &str| {
        let entry = text.strip_suffix("']").and_then(|rest| rest.split_once("['"));
        entry.is_some_and(|(map, key)| MAPS.contains(&map) && names::check_key(&key.to_lowercase()).is_ok())
    };
    if let Some(text) = path.text().filter(|text| !known.contains(text) && !is_entry(text)) {
        let fix = format!("write one of {}, or an entry such as metadata.labels['app']", known.join(", "));
        path.refuse(format_args!("{text:?} is not valid; {fix}"), found);
    }
}

pub fn check_resource(selector: &Field<'_>, found: &mut Admission) {
    let resource = selector.get("resource");
    let is_known = |(side, name): (&str, &str)| {
        ["requests", "limits"].contains(&side)
            && (["cpu", "memory", "ephemeral-storage"].contains(&name) || name.starts_with("hugepages-"))
    };
    if let Some(text) = resource.text().filter(|text| !text.split_once('.').is_some_and(is_known)) {
        resource.refuse(format_args!("{text:?} is not valid; write one such as requests.cpu or limits.memory"), found);
    }
    let divisor = selector.get("divisor");
    let is_cpu = resource.text().is_some_and(|text| text.ends_with(".cpu"));
    if is_cpu && resources::thousandths(&divisor).is_some_and(|own| ![0, 1, 1000].contains(&own)) {
        divisor.refuse("write 1 or 1m for a CPU", found);
    }
}
