//! The life of the process: checks, ports, and one term after another as leader.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, bail};
use kube::api::DynamicObject;
use kube::{Api, Client};

use super::endpoints::{self, Health};
use super::executor::Executor;
use super::leadership::{Election, Elector, Mandate};
use super::limiter::Limiter;
use super::metrics::{Detail, Metrics};
use super::term::Term;
use crate::cloud::Cloud;
use crate::model::{Change, Claim};
use crate::{api, engine};

/// A claim lists hundreds of instance types, so a page of them is large.
const CLAIMS_PER_PAGE: u32 = 100;

pub struct Options {
    pub engine: engine::Options,
    /// `None` to act without a lease.
    pub election: Option<Election>,
    pub requests_per_second: u32,
    pub request_burst: u32,
    pub metrics_address: SocketAddr,
    pub health_address: SocketAddr,
    pub detail: Detail,
    /// What no watch shows: a scheduler's profiles from a file.
    pub given: Vec<Change>,
}

/// Runs the controller until `stop` resolves. It needs a multi-threaded runtime.
///
/// The client must not retry by itself: a retry would pass the check that this replica still leads.
pub async fn run(
    client: Client,
    cloud: Arc<dyn Cloud>,
    options: Options,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let (metrics, health) = (Arc::new(Metrics::new(options.detail)), Arc::new(Health::default()));
    let _servers = endpoints::serve(options.metrics_address, options.health_address, &metrics, &health).await?;
    // A dry run takes no lease, so that it can shadow whoever holds it.
    let election = options.election.clone().filter(|_| !options.engine.dry_run);
    let elector = election.map(|election| Arc::new(Elector::new(client.clone(), election)));
    let mut mandate = None;
    let serving = async {
        cloud.check(&stored_claims(&client).await?).await?;
        loop {
            let current = mandate.insert(match &elector {
                Some(elector) => elector.acquire(|| health.set_ready()).await,
                None => Mandate::unlimited(),
            });
            if !options.engine.dry_run {
                cloud.prepare().await?;
            }
            let limiter = Limiter::new(options.requests_per_second, options.request_burst);
            let executor = Executor::new(client.clone(), cloud.clone(), limiter, current.fence(), metrics.clone());
            let term = Term::new(options.engine.clone(), cloud.clone(), executor, &metrics);
            tokio::select! {
                error = term.serve(client.clone(), &options.given, &health) => return Err(error),
                () = current.lost() => tracing::warn!("another replica has the lease, so this one stands by"),
            }
        }
    };
    let outcome = tokio::select! {
        outcome = serving => outcome,
        () = stop => Ok(()),
    };
    if let Some(mandate) = mandate {
        mandate.resign().await;
    }
    outcome
}

async fn stored_claims(client: &Client) -> anyhow::Result<Vec<Arc<Claim>>> {
    let api: Api<DynamicObject> = Api::all_with(client.clone(), &api::claim::resource());
    let (mut claims, mut pages) = (Vec::new(), api::Pages::new(api, CLAIMS_PER_PAGE));
    while let Some(page) = match pages.next().await {
        Err(kube::Error::Api(status)) if status.code == 404 => {
            bail!("the cluster has no NodeClaim CRD; install the CRDs with `tenon crds | kubectl apply -f -`")
        }
        page => page.context("cannot list the cluster's NodeClaims")?,
    } {
        for object in &page {
            claims.push(Arc::new(api::claim::read(&serde_json::to_value(object)?)));
        }
    }
    Ok(claims)
}
