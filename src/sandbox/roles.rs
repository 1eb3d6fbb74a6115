//! Gives the controller the roles that the chart gives it and no more, so that every run tests them.

use anyhow::Context;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, Client};

const MANIFESTS: [&str; 2] =
    [include_str!("../../manifests/plain/rbac.yaml"), include_str!("../../manifests/simulated-rbac.yaml")];

pub async fn grant(client: &Client) -> anyhow::Result<()> {
    for role in serde_saphyr::from_multiple::<DynamicObject>(&MANIFESTS.concat())? {
        let kind = GroupVersionKind::try_from(role.types.as_ref().context("a role has no kind")?)?;
        let resource = ApiResource::from_gvk(&kind);
        let api: Api<DynamicObject> = match &role.metadata.namespace {
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
            None => Api::all_with(client.clone(), &resource),
        };
        api.create(&Default::default(), &role).await.with_context(|| format!("cannot create a {}", kind.kind))?;
    }
    Ok(())
}
