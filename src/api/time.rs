//! Kubernetes timestamps.

use chrono::SecondsFormat;
use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
use k8s_openapi::jiff::Timestamp;

use crate::model::Time;

pub fn from_k8s(time: &meta::Time) -> Time {
    // Every year that a `Timestamp` holds is within chrono's range.
    Time::from_timestamp(time.0.as_second(), 0).unwrap_or_default()
}

/// Kubernetes stores whole seconds.
pub fn to_k8s(time: Time) -> meta::Time {
    let nearest = if time.timestamp() < 0 { Timestamp::MIN } else { Timestamp::MAX };
    meta::Time(Timestamp::from_second(time.timestamp()).unwrap_or(nearest))
}

/// RFC 3339 in whole seconds, as Kubernetes writes it.
pub fn format(time: Time) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}
