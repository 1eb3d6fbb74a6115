//! Requests and limits.

use serde_json::Value;

use super::field::Field;
use crate::api::admission::{Admission, nearest};
use crate::api::{names, quantity};
use crate::model::{CPU, MEMORY, STORAGE, keys};

const NATIVE: [&str; 3] = [CPU, MEMORY, STORAGE];
const HUGE_PAGES: &str = "hugepages-";

fn written(amount: &Field<'_>) -> String {
    amount.value.as_str().map_or_else(|| amount.value.to_string(), str::to_owned)
}

/// In thousandths, to which the API server rounds every resource.
pub fn thousandths(amount: &Field<'_>) -> Option<i64> {
    quantity::parse(CPU, &written(amount)).ok()
}

pub fn check_quantity(amount: &Field<'_>, found: &mut Admission) {
    if matches!(amount.value, Value::Array(_) | Value::Object(_)) {
        amount.refuse("must be a quantity, such as 500m, 2 or 4Gi", found);
    } else if let Err(cause) = quantity::parse(CPU, &written(amount)) {
        amount.refuse(cause, found);
    }
}

pub fn check(resources: &Field<'_>, found: &mut Admission) {
    let (requests, limits) = (resources.get("requests"), resources.get("limits"));
    let all: Vec<_> = requests.entries().into_iter().chain(limits.entries()).collect();
    for (name, amount) in &all {
        let Some(number) = thousandths(amount) else { continue };
        if let Err(cause) = check_name(name) {
            amount.refuse(cause, found);
        } else if is_extended(name) && number % 1000 != 0 && number < i64::MAX {
            amount.refuse(format_args!("{} is not a whole number, as it must be for {name}", written(amount)), found);
        }
    }
    for (name, request) in requests.entries() {
        let limit = limits.get(name);
        let is_exact = is_extended(name) || name.starts_with(HUGE_PAGES);
        match (thousandths(&request), thousandths(&limit)) {
            (Some(asked), Some(most)) if asked > most => {
                let (asked, most) = (written(&request), written(&limit));
                request
                    .refuse(format_args!("{asked} is above its limit of {most}; lower it or raise the limit"), found);
            }
            (Some(asked), Some(most)) if asked < most && is_exact => {
                let most = written(&limit);
                request.refuse(format_args!("it must equal its limit of {most}, as {name} cannot be shared"), found);
            }
            (Some(_), _) if is_exact && !limit.is_set() => {
                limit.omit("is required, and must equal the request", found);
            }
            _ => {}
        }
    }
    if all.iter().any(|(name, _)| name.starts_with(HUGE_PAGES))
        && all.iter().all(|(name, _)| ![CPU, MEMORY].contains(name))
    {
        resources.omit("huge pages need a request or a limit for cpu or memory too", found);
    }
}

/// The rules between a pod's own `resources` and its containers'.
pub fn check_pod_level(spec: &Field<'_>, found: &mut Admission) {
    let (resources, containers) = (spec.get("resources"), spec.get("containers").items());
    let (requests, limits) = (resources.get("requests").entries(), resources.get("limits").entries());
    let is_allowed = |name: &str| [CPU, MEMORY].contains(&name) || name.starts_with(HUGE_PAGES);
    for (name, amount) in requests.iter().chain(&limits) {
        if !is_allowed(name) && check_name(name).is_ok() {
            amount.refuse("a pod's own resources are cpu, memory and huge pages; move it to a container", found);
        }
    }
    for (name, request) in requests.iter().filter(|(name, _)| [CPU, MEMORY].contains(name)) {
        let asked = |container: &Field<'_>| thousandths(&container.get("resources").get("requests").get(name));
        let sum = containers.iter().filter_map(asked).fold(0, i64::saturating_add);
        if thousandths(request).is_some_and(|own| own < sum) {
            request.refuse("it is less than its containers request together; raise it", found);
        }
    }
}

/// Each of these may be no more than any that follows it.
pub fn check_limit_range(item: &Field<'_>, found: &mut Admission) {
    let bounds = ["min", "defaultRequest", "default", "max"];
    for (place, lower) in bounds.iter().enumerate() {
        for (name, amount) in item.get(lower).entries() {
            let is_exceeded = |upper: &&&str| {
                thousandths(&item.get(upper).get(name)).is_some_and(|most| thousandths(&amount) > Some(most))
            };
            if let Some(upper) = bounds[place + 1..].iter().find(is_exceeded) {
                amount.refuse(format_args!("{} is above {upper}; lower it or raise that", written(&amount)), found);
            }
        }
    }
}

fn is_extended(name: &str) -> bool {
    name.contains('/') && !name.contains("kubernetes.io/")
}

#[derive(Debug, thiserror::Error)]
enum ResourceNameError {
    #[error(transparent)]
    Malformed(#[from] names::NameError),
    #[error("no container has this resource; did you mean {0}?")]
    Misspelt(&'static str),
    #[error("no container has this resource; write cpu, memory, ephemeral-storage, or one such as nvidia.com/gpu")]
    Unknown,
}

fn check_name(name: &str) -> Result<(), ResourceNameError> {
    if name.contains('/') || name.starts_with(HUGE_PAGES) || NATIVE.contains(&name) {
        return Ok(names::check_key(name)?);
    }
    let meant = if name.eq_ignore_ascii_case("gpu") { Some(keys::GPU) } else { nearest(name, NATIVE) };
    Err(meant.map_or(ResourceNameError::Unknown, ResourceNameError::Misspelt))
}
