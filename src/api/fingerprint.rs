//! The fingerprints of templates and classes. Claims store them, so a change here drifts running nodes.

use std::collections::BTreeSet;

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::duration;
use crate::model::{Fingerprint, Span, Template, Wait};

/// What Karpenter's CRD fills in for a template's `expireAfter`. Swapping CRDs must not drift the fleet.
const DEFAULT_EXPIRY: Wait = Wait::For(Span::hours(720));
/// Longer values are stored as a digest, since all of an object's annotations must fit in 256 KiB.
const LONGEST_VALUE: usize = 80;

pub fn of_template(template: &Template) -> Fingerprint {
    let spec = &template.spec;
    let mut fields = Fingerprint::default();
    template.labels.iter().for_each(|(key, value)| add(&mut fields, &format!("metadata.labels.{key}"), value));
    template
        .annotations
        .iter()
        .for_each(|(key, value)| add(&mut fields, &format!("metadata.annotations.{key}"), value));
    if let Some(class) = spec.class.as_ref().filter(|class| !spec.is_served() || class.name != "default") {
        add(&mut fields, "spec.nodeClassRef", &format!("{}/{}", class.kind, class.name));
    }
    for (path, taints) in [("spec.taints", &spec.taints), ("spec.startupTaints", &spec.startup_taints)] {
        add_set(&mut fields, path, taints.iter().map(ToString::to_string));
    }
    if let Some(wait) = spec.expire_after.filter(|wait| *wait != DEFAULT_EXPIRY) {
        add(&mut fields, "spec.expireAfter", &duration::format_wait(wait));
    }
    if let Some(span) = spec.termination_grace_period {
        add(&mut fields, "spec.terminationGracePeriod", &duration::format(span));
    }
    fields
}

/// Of the fields that `schema` knows. Tenon does nothing with any other, so no other can make a node differ.
pub fn of_class(schema: &Value, spec: &Value) -> Fingerprint {
    /// Tags are no part of a machine's setup; the rest say what leaving the field out says.
    const IGNORED: [(&str, Option<&str>); 5] = [
        ("spec.tags", None),
        ("spec.fipsMode", Some("Disabled")),
        ("spec.gpu.mode", Some("Driver")),
        ("spec.security.encryptionAtHost", Some("false")),
        ("spec.kubelet.podPidsLimit", Some("-1")),
    ];
    let mut fields = Fingerprint::default();
    flatten(schema, spec, "spec", &mut fields);
    fields.0.retain(|path, value| {
        !IGNORED.iter().any(|(ignored, usual)| path == ignored && usual.is_none_or(|usual| *value == usual))
    });
    fields
}

fn flatten(schema: &Value, value: &Value, path: &str, fields: &mut Fingerprint) {
    match (value, schema["properties"].as_object(), schema["x-kubernetes-list-map-keys"][0].as_str()) {
        (Value::Null, ..) => {}
        (Value::Object(_), Some(known), _) => {
            known.iter().for_each(|(name, field)| flatten(field, &value[name], &format!("{path}.{name}"), fields));
        }
        (Value::Array(items), _, Some(key)) => {
            for item in items {
                flatten(&schema["items"], item, &format!("{path}[{}]", canonical(path, &item[key])), fields);
            }
        }
        (Value::Array(items), ..) => add_set(fields, path, items.iter().map(|item| canonical(path, item))),
        _ if canonical(path, value) == canonical(path, &schema["default"]) => {}
        _ => add(fields, path, &canonical(path, value)),
    }
}

/// One text for all the spellings of a value.
fn canonical(path: &str, value: &Value) -> String {
    let Some(text) = value.as_str() else { return value.to_string() };
    match duration::parse(text) {
        Ok(span) if path.ends_with("Duration") => duration::format(span),
        Ok(span) if path.ends_with("Period") => format!("{}us", span.num_microseconds().unwrap_or(i64::MAX)),
        // Azure's resource IDs ignore letter case.
        _ if path.ends_with("ID") => text.to_lowercase(),
        _ => text.to_owned(),
    }
}

fn add_set(fields: &mut Fingerprint, path: &str, items: impl Iterator<Item = String>) {
    let sorted = Vec::from_iter(items.collect::<BTreeSet<_>>());
    if !sorted.is_empty() {
        add(fields, path, &sorted.join(", "));
    }
}

fn add(fields: &mut Fingerprint, path: &str, value: &str) {
    /// The end of a long value, such as a subnet's ID, is the part that tells people the most.
    const KEPT: usize = 40;
    let length = value.chars().count();
    let stored = if length <= LONGEST_VALUE {
        value.to_owned()
    } else {
        let digest: String = Sha256::digest(value).iter().take(8).map(|byte| format!("{byte:02x}")).collect();
        format!("…{} (sha256 {digest})", value.chars().skip(length - KEPT).collect::<String>())
    };
    fields.0.insert(path.into(), stored.into());
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::{node_class, pool};

    fn template(text: &str) -> Fingerprint {
        pool::read(&json!({"spec": {"template": serde_saphyr::from_str::<Value>(text).unwrap()}})).fingerprint
    }

    fn class(text: &str) -> Fingerprint {
        node_class::read(&json!({"spec": serde_saphyr::from_str::<Value>(text).unwrap()})).fingerprint
    }

    #[test]
    fn order_and_spelling_make_no_difference() {
        assert_eq!(
            template("spec: {expireAfter: 90m, taints: [{key: a, effect: NoSchedule}, {key: b, effect: NoExecute}]}"),
            template(
                "spec: {taints: [{effect: NoExecute, key: b}, {key: a, value: '', effect: NoSchedule}], expireAfter: 1h30m0s}"
            ),
        );
        assert_eq!(
            class("kubelet: {allowedUnsafeSysctls: [a, b], cpuCFSQuotaPeriod: 200ms}"),
            class("kubelet: {cpuCFSQuotaPeriod: 0.2s, allowedUnsafeSysctls: [b, a]}"),
        );
    }

    #[test]
    fn defaults_requirements_and_tags_are_left_out() {
        let defaults = "spec: {expireAfter: 720h, requirements: [{key: a, operator: Exists}], \
                        nodeClassRef: {group: karpenter.azure.com, kind: AKSNodeClass, name: default}}";
        assert_eq!(template(defaults), Fingerprint::default());
        let defaults =
            "{imageFamily: Ubuntu, osDiskSizeGB: 128, fipsMode: Disabled, kubelet: {}, tags: {a: b}, later: 1}";
        assert_eq!(class(defaults), Fingerprint::default());
    }

    #[test]
    fn long_values_are_short_yet_tell_apart() {
        let [one, other] =
            ["a", "b"].map(|first| template(&format!("metadata: {{annotations: {{k: {first}{}}}}}", "z".repeat(5000))));
        assert_ne!(one, other);
        assert!(one.0.values().all(|value| value.len() <= LONGEST_VALUE));
    }

    /// If this fails, the change would drift every node of every cluster that upgrades.
    #[test]
    fn the_stored_form_never_changes() {
        let pool = template(
            "{metadata: {labels: {team: a}, annotations: {note: b}}, spec: {expireAfter: 24h, terminationGracePeriod: 90s, \
             taints: [{key: t, value: v, effect: NoSchedule}], startupTaints: [{key: s, effect: NoExecute}], \
             nodeClassRef: {group: karpenter.azure.com, kind: AKSNodeClass, name: big}}}",
        );
        let stored = json!({
            "metadata.annotations.note": "b",
            "metadata.labels.team": "a",
            "spec.expireAfter": "24h",
            "spec.nodeClassRef": "AKSNodeClass/big",
            "spec.startupTaints": "s:NoExecute",
            "spec.taints": "t=v:NoSchedule",
            "spec.terminationGracePeriod": "1m30s",
        });
        assert_eq!((json!(pool), pool.hash()), (stored, 444_536_814_743_448_853));
        let class = class(
            "{imageFamily: AzureLinux, maxPods: 30, kubelet: {cpuCFSQuota: false}, \
             localDNS: {kubeDNSOverrides: [{zone: ., cacheDuration: 3600s}]}, vnetSubnetID: \
             /subscriptions/s/resourceGroups/G/providers/Microsoft.Network/virtualNetworks/v/subnets/nodes}",
        );
        let stored = json!({
            "spec.imageFamily": "AzureLinux",
            "spec.kubelet.cpuCFSQuota": "false",
            "spec.localDNS.kubeDNSOverrides[.].cacheDuration": "1h",
            "spec.localDNS.kubeDNSOverrides[.].zone": ".",
            "spec.maxPods": "30",
            "spec.vnetSubnetID": "….network/virtualnetworks/v/subnets/nodes (sha256 2262416332ec7677)",
        });
        assert_eq!(json!(class), stored);
    }
}
