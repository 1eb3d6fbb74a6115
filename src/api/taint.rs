//! Taints as Kubernetes writes them.

use k8s_openapi::api::core::v1 as core;

use crate::model::{Effect, Taint};

pub fn effect(text: &str) -> Option<Effect> {
    match text {
        "NoSchedule" => Some(Effect::NoSchedule),
        "PreferNoSchedule" => Some(Effect::PreferNoSchedule),
        "NoExecute" => Some(Effect::NoExecute),
        _ => None,
    }
}

pub fn to_k8s(taint: &Taint) -> core::Taint {
    core::Taint {
        key: taint.key.to_string(),
        value: (!taint.value.is_empty()).then(|| taint.value.to_string()),
        effect: format!("{:?}", taint.effect),
        time_added: None,
    }
}
