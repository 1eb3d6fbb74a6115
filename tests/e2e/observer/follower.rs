//! Follows one kind without a gap, also through a restart of the API server.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::TryStreamExt;
use kube::api::{DynamicObject, ListParams, VersionMatch, WatchEvent, WatchParams};
use kube::{Api, ResourceExt};
use serde_json::Value;

use super::history::{Kind, Record, number};

const GONE: u16 = 410;
const RETRY: Duration = Duration::from_millis(300);

pub struct Follower {
    pub api: Api<DynamicObject>,
    pub kind: Kind,
    /// The record is whole up to here.
    pub version: u64,
    pub record: Arc<Mutex<Record>>,
}

impl Follower {
    /// The server ends a watch from time to time, and the next one starts where it stopped.
    pub async fn run(mut self) {
        loop {
            let outcome = match self.watch().await {
                Err(kube::Error::Api(status)) if status.code == GONE => self.catch_up().await,
                outcome => outcome,
            };
            match outcome {
                Ok(()) => {}
                Err(kube::Error::Api(status)) if status.code == GONE => {
                    let failure = format!("etcd has forgotten revisions of each {:?}: {status:?}", self.kind);
                    return self.record.lock().unwrap().failure = Some(failure);
                }
                Err(_) => tokio::time::sleep(RETRY).await,
            }
        }
    }

    async fn watch(&mut self) -> kube::Result<()> {
        let (api, version) = (self.api.clone(), self.version.to_string());
        let options = WatchParams::default().fields(self.kind.fields());
        let mut events = std::pin::pin!(api.watch(&options, &version).await?);
        while let Some(event) = events.try_next().await? {
            let mut record = self.record.lock().unwrap();
            self.version = match event {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => record.add(self.kind, object, false),
                WatchEvent::Deleted(object) => record.add(self.kind, object, true),
                WatchEvent::Bookmark(mark) => mark.metadata.resource_version.parse().unwrap(),
                WatchEvent::Error(status) => return Err(kube::Error::Api(status)),
            };
        }
        Ok(())
    }

    /// A new API server has no watch from before its start, but etcd can list the objects as of any recent revision.
    /// Halving the gap finds each revision that changed them.
    async fn catch_up(&mut self) -> kube::Result<()> {
        let options = ListParams::default().fields(self.kind.fields());
        let present = self.api.list_metadata(&options).await?.metadata.resource_version;
        let mut ends: Vec<u64> = vec![present.unwrap().parse().unwrap()];
        while let Some(&end) = ends.last() {
            let options = options.clone().at(&end.to_string()).matching(VersionMatch::Exact);
            let listed = self.api.list_metadata(&options).await?;
            let listed: BTreeSet<u64> = listed.iter().map(version_of).collect();
            let known: BTreeSet<u64> = self.record.lock().unwrap().latest.all(self.kind).map(number).collect();
            if listed != known {
                if end > self.version + 1 {
                    ends.push(self.version.midpoint(end));
                    continue;
                }
                let objects = self.api.list(&options).await?.items;
                self.record_revision(objects, end);
            }
            self.version = end;
            ends.pop();
        }
        Ok(())
    }

    /// One revision writes or deletes one object.
    fn record_revision(&self, objects: Vec<DynamicObject>, revision: u64) {
        let mut record = self.record.lock().unwrap();
        if let Some(written) = objects.iter().find(|object| version_of(*object) == revision) {
            record.add(self.kind, written.clone(), false);
            return;
        }
        let is_gone = |known: &&Value| objects.iter().all(|object| version_of(object) != number(known));
        let mut gone = record.latest.all(self.kind).find(is_gone).unwrap().clone();
        gone["metadata"]["resourceVersion"] = revision.to_string().into();
        record.add(self.kind, serde_json::from_value(gone).unwrap(), true);
    }
}

fn version_of(object: &impl ResourceExt) -> u64 {
    object.resource_version().unwrap().parse().unwrap()
}
