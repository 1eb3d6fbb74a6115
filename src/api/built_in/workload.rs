//! Workloads, and the budgets and priorities that go with them.

use serde_json::Value;

use super::field::Field;
use super::pod;
use crate::api::admission::Admission;

/// Higher priorities are kept for the classes whose names start with `system-`.
const HIGHEST_PRIORITY: i64 = 1_000_000_000;

/// The rules on a whole object.
pub fn check_object(kind: &str, object: &Field<'_>, found: &mut Admission) {
    let spec = object.get("spec");
    match kind {
        "Pod"
        | "Deployment"
        | "ReplicaSet"
        | "StatefulSet"
        | "DaemonSet"
        | "Job"
        | "CronJob"
        | "PersistentVolume"
        | "PersistentVolumeClaim"
            if !spec.is_set() =>
        {
            spec.omit("is required", found);
        }
        "Pod" => pod::check_mounts(&spec, &[], found),
        "PodTemplate" => check_template(&object.get("template"), &[], found),
        "PriorityClass" => {
            let is_system = object.get("metadata").get("name").text().is_some_and(|name| name.starts_with("system-"));
            if !is_system && object.value["value"].as_i64() > Some(HIGHEST_PRIORITY) {
                object.get("value").refuse(format_args!("is too high; the most is {HIGHEST_PRIORITY}"), found);
            }
        }
        _ => {}
    }
}

fn check_template(template: &Field<'_>, claim_templates: &[Field<'_>], found: &mut Admission) {
    let spec = template.get("spec");
    if template.value.is_object() && !spec.is_set() {
        spec.omit("is required", found);
    }
    pod::check_mounts(&spec, claim_templates, found);
}

/// The spec of a workload whose pods run until they are stopped.
pub fn check_service(spec: &Field<'_>, found: &mut Admission) {
    let template = spec.get("template");
    check_template(&template, &spec.get("volumeClaimTemplates").items(), found);
    check_selector(&spec.get("selector"), &template, found);
    let [restart, deadline] = ["restartPolicy", "activeDeadlineSeconds"].map(|name| template.get("spec").get(name));
    if matches!(restart.text(), Some("OnFailure" | "Never")) {
        restart.refuse("must be Always in this kind; use a Job for pods that end", found);
    }
    if deadline.is_set() {
        deadline.refuse("only a Job's pods or a bare pod may have it; remove it", found);
    }
}

fn check_selector(selector: &Field<'_>, template: &Field<'_>, found: &mut Admission) {
    let (pairs, rules) = (selector.get("matchLabels").entries(), selector.get("matchExpressions").items());
    if selector.value.is_object() && pairs.is_empty() && rules.is_empty() {
        return selector.omit("needs matchLabels or matchExpressions", found);
    }
    let labels = template.get("metadata").get("labels");
    let unequal = pairs.iter().filter(|(key, value)| labels.value[key] != *value.value).map(|(key, _)| *key);
    let unmet = rules.iter().filter_map(|rule| {
        let key = rule.get("key").text()?;
        let value = &labels.value[key];
        let is_listed = rule.value["values"].as_array().is_some_and(|values| values.contains(value));
        let is_met = match rule.get("operator").text()? {
            "In" => is_listed,
            "NotIn" => !is_listed,
            "Exists" => !value.is_null(),
            "DoesNotExist" => value.is_null(),
            _ => true,
        };
        (!is_met).then_some(key)
    });
    if let Some(key) = unequal.chain(unmet).next().filter(|_| template.is_set()) {
        labels.refuse(format_args!("they do not match the selector in {key}; make the two agree"), found);
    }
}

pub fn check_strategy(strategy: &Field<'_>, found: &mut Admission) {
    let rolling = strategy.get("rollingUpdate");
    if let Some(name @ ("Recreate" | "OnDelete")) = strategy.get("type").text()
        && rolling.is_set()
    {
        rolling.refuse(format_args!("it does not go with the type {name}; remove it"), found);
    }
}

pub fn check_rolling_update(update: &Field<'_>, found: &mut Admission) {
    let [surge, unavailable] = ["maxSurge", "maxUnavailable"].map(|name| update.get(name));
    check_share(&surge, u32::MAX, found);
    check_share(&unavailable, 100, found);
    if [&surge, &unavailable].iter().all(|share| *share.value == 0 || *share.value == "0%") {
        unavailable.refuse("it cannot be 0 when maxSurge is 0; raise one", found);
    }
}

/// A count of pods or a percentage.
fn check_share(share: &Field<'_>, most_percent: u32, found: &mut Admission) {
    let is_valid = match share.value {
        Value::String(text) => {
            let percent = text.strip_suffix('%').and_then(|digits| digits.parse::<u32>().ok());
            percent.is_some_and(|percent| percent <= most_percent)
        }
        other => other.as_i64().is_none_or(|count| count >= 0),
    };
    if !is_valid {
        let fix = "write a count without quotes, or a percentage such as 25%";
        share.refuse(format_args!("{} is not valid; {fix}", share.value), found);
    }
}

pub fn check_job(spec: &Field<'_>, found: &mut Admission) {
    let template = spec.get("template");
    check_template(&template, &[], found);
    let restart = template.get("spec").get("restartPolicy");
    if restart.text() == Some("Always") {
        restart.refuse("must be Never or OnFailure in a Job", found);
    } else if !restart.is_set() && template.get("spec").is_set() {
        restart.omit("is required in a Job; write Never or OnFailure", found);
    }
}

pub fn check_schedule(schedule: &Field<'_>, found: &mut Admission) {
    if schedule.text().is_some_and(|text| !text.starts_with('@') && text.split_whitespace().count() != 5) {
        schedule.refuse("write five fields, such as \"0 9 * * 1-5\"; a time zone goes in timeZone", found);
    }
}

pub fn check_disruption_budget(spec: &Field<'_>, found: &mut Admission) {
    let shares = ["minAvailable", "maxUnavailable"].map(|name| spec.get(name));
    if shares.iter().all(Field::is_set) {
        spec.refuse("has minAvailable and maxUnavailable; keep one", found);
    }
    for share in &shares {
        check_share(share, 100, found);
    }
}
