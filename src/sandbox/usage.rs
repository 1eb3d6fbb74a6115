//! Stands in for metrics-server, so that the real HorizontalPodAutoscaler controller has figures to act on.
//!
//! Its API is served as a CRD of the same group and shape, which needs no further server.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Context;
use chrono::Utc;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::json;

use crate::api::{quantity, time};
use crate::model::{Amount, CPU};

/// On a HorizontalPodAutoscaler: the CPU that the Ready pods of its target use between them.
const LOAD: &str = "tenon.dev/simulated-cpu-load";
const INTERVAL: Duration = Duration::from_secs(1);
const GROUP: &str = "metrics.k8s.io";
const VERSION: &str = "v1beta1";
const KIND: &str = "PodMetrics";

pub fn crd() -> serde_json::Result<CustomResourceDefinition> {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    serde_json::from_value(json!({
        "metadata": {
            "name": format!("pods.{GROUP}"),
            "annotations": {"api-approved.kubernetes.io": "unapproved, a simulation"},
        },
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {"kind": KIND, "plural": "pods", "singular": "podmetrics"},
            "versions": [{"name": VERSION, "served": true, "storage": true, "schema": schema}],
        },
    }))
}

/// Runs until it is dropped.
pub async fn run(client: Client) {
    let mut complaints = BTreeMap::new();
    loop {
        tokio::time::sleep(INTERVAL).await;
        let Ok(scalers) = Api::<HorizontalPodAutoscaler>::all(client.clone()).list(&Default::default()).await else {
            continue;
        };
        for scaler in scalers {
            let Some(load) = scaler.annotations().get(LOAD) else { continue };
            let complaint = publish(&client, &scaler, load).await.err().map(|error| format!("{error:#}"));
            if complaints.insert(scaler.uid(), complaint.clone()).as_ref() != Some(&complaint)
                && let Some(complaint) = complaint
            {
                tracing::warn!("HorizontalPodAutoscaler {}: {complaint}", scaler.name_any());
            }
        }
    }
}

async fn publish(client: &Client, scaler: &HorizontalPodAutoscaler, load: &str) -> anyhow::Result<()> {
    let load = quantity::parse(CPU, load).map_err(|error| anyhow::anyhow!("annotation {LOAD}: {error}"))?;
    let (namespace, target) = (scaler.namespace().unwrap_or_default(), scaler.spec.as_ref().context("it has no spec")?);
    let api = |resource: &ApiResource| Api::<DynamicObject>::namespaced_with(client.clone(), &namespace, resource);

    let target = &target.scale_target_ref;
    let (group, version) =
        target.api_version.as_deref().and_then(|both| both.split_once('/')).unwrap_or(("apps", "v1"));
    let scale = api(&ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, &target.kind)))
        .get_scale(&target.name)
        .await?;
    let selector = scale.status.and_then(|status| status.selector).context("its target has no selector")?;
    let mut pods =
        Api::<Pod>::namespaced(client.clone(), &namespace).list(&ListParams::default().labels(&selector)).await?.items;
    pods.retain(|pod| pod.metadata.deletion_timestamp.is_none() && is_ready(pod));

    let metrics = api(&ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(GROUP, VERSION, KIND), "pods"));
    for pod in &pods {
        let containers = pod.spec.iter().flat_map(|spec| &spec.containers).enumerate().map(|(index, container)| {
            let cpu = if index == 0 { load / pods.len() as i64 } else { 0 };
            json!({"name": container.name, "usage": {"cpu": Amount(CPU, cpu).to_string(), "memory": "0"}})
        });
        let sample = json!({
            "apiVersion": format!("{GROUP}/{VERSION}"),
            "kind": KIND,
            "metadata": {"name": pod.name_any(), "labels": pod.labels(), "ownerReferences": [pod.owner_ref(&())]},
            "timestamp": time::format(Utc::now()),
            "window": "1s",
            "containers": containers.collect::<Vec<_>>(),
        });
        metrics.patch(&pod.name_any(), &PatchParams::apply("tenon-sandbox").force(), &Patch::Apply(sample)).await?;
    }
    Ok(())
}

fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}
