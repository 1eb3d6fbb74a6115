//! Status conditions as the custom resources store them.

use super::schema::condition as schema;
use super::time;
use crate::model::{Condition, Conditions, Status};

pub fn read<'a>(stored: impl IntoIterator<Item = &'a schema::Condition>) -> Conditions {
    let read_one = |stored: &schema::Condition| Condition {
        kind: (&stored.r#type).into(),
        status: match stored.status.as_str() {
            "True" => Status::True,
            "False" => Status::False,
            _ => Status::Unknown,
        },
        reason: stored.reason.as_deref().unwrap_or_default().into(),
        message: stored.message.as_deref().unwrap_or_default().into(),
        since: stored.last_transition_time.as_ref().map(time::from_k8s).unwrap_or_default(),
    };
    Conditions(stored.into_iter().map(read_one).collect())
}

/// `generation` is that of the spec which the conditions are about.
pub fn write(conditions: &Conditions, generation: Option<i64>) -> Vec<schema::Condition> {
    let write_one = |condition: &Condition| schema::Condition {
        r#type: condition.kind.to_string(),
        status: format!("{:?}", condition.status),
        // Karpenter's CRDs refuse an empty reason.
        reason: Some(if condition.reason.is_empty() { &condition.kind } else { &condition.reason }.to_string()),
        message: Some(condition.message.chars().take(schema::LONGEST_MESSAGE).collect()),
        last_transition_time: Some(time::to_k8s(condition.since)),
        observed_generation: generation,
    };
    conditions.0.iter().map(write_one).collect()
}
