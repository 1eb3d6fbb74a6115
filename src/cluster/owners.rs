//! Reads the templates of StatefulSets, and of the controllers whose pods were resized in place.
//!
//! Each is read when its first such pod shows, and again at intervals. To watch every ReplicaSet, StatefulSet and Job
//! for the sake of those few would cost more memory than the pods do.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kube::{Api, Client};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use super::objects::Object;
use super::served::Served;
use super::timeout::{USUAL_REQUEST, within};
use super::{Document, Kind};
use crate::model::{Change, Clouds, ObjectKey, OwnerTemplate, Pod};

/// How soon an edit to a StatefulSet's template is seen. That of a Deployment's ReplicaSet or a Job does not change.
const REFRESH: Duration = Duration::from_secs(120);
const RETRY: Duration = Duration::from_secs(10);
/// A start in a cluster with thousands of such controllers must leave the API server room for other requests.
const READS_AT_ONCE: usize = 4;

/// The controller whose template the pod's successor gets its size from, if that may differ.
pub fn owner_of(pod: &Pod) -> Option<(Kind, ObjectKey)> {
    pod.resized_from().and_then(|_| controller_of(pod))
}

/// The controller that makes the pod's successor from a template.
pub fn controller_of(pod: &Pod) -> Option<(Kind, ObjectKey)> {
    let (kind, name) = pod.owner.with_template()?;
    let kind = Kind::FIXED.iter().copied().find(|own| own.name() == kind)?;
    Some((kind, ObjectKey::new(pod.key.namespace.clone(), name.clone())))
}

/// `None` if it does not exist.
pub async fn fetch(client: &Client, kind: Kind, key: &ObjectKey) -> kube::Result<Option<Document>> {
    let api = Api::<Served>::namespaced_with(client.clone(), &key.namespace, &kind.resource());
    Ok(within(USUAL_REQUEST, api.get_opt(&key.name)).await?.map(|served| served.into_document(kind)))
}

struct Owner {
    kind: Kind,
    key: ObjectKey,
    pods: usize,
    /// Its place in the queue, unless a read is under way.
    due: Instant,
}

/// The StatefulSets, and the controllers of resized pods, that a watch has shown. Each goes by its [`Pod::template_key`].
#[derive(Default)]
pub struct Owners {
    by_pod: BTreeMap<ObjectKey, ObjectKey>,
    owners: BTreeMap<ObjectKey, Owner>,
    queue: BTreeSet<(Instant, ObjectKey)>,
    reads: JoinSet<(ObjectKey, kube::Result<Option<Document>>)>,
}

impl Owners {
    /// Adds the templates' own changes to those of the pods. A resized pod is never seen before it is known that its
    /// template is awaited, or it would be moved at the size that it has now.
    pub fn follow(&mut self, changes: Vec<Change>) -> Vec<Change> {
        let mut all = Vec::with_capacity(changes.len());
        for change in changes {
            let mut released = None;
            if let Change::Pod(key, pod) = &change {
                let former = self.by_pod.remove(key);
                all.extend(pod.as_ref().and_then(|pod| self.add(pod)));
                released = former.and_then(|template| self.release(template));
            }
            all.push(change);
            all.extend(released);
        }
        all
    }

    fn add(&mut self, pod: &Pod) -> Option<Change> {
        let (template, (kind, key)) = pod.template_key().zip(owner_of(pod))?;
        self.by_pod.insert(pod.key.clone(), template.clone());
        let owner = self.owners.entry(template.clone()).or_insert(Owner { kind, key, pods: 0, due: Instant::now() });
        owner.pods += 1;
        if owner.pods > 1 {
            return None;
        }
        self.queue.insert((owner.due, template.clone()));
        Some(Change::OwnerTemplate(template, Some(OwnerTemplate::Unread)))
    }

    fn release(&mut self, template: ObjectKey) -> Option<Change> {
        let owner = self.owners.get_mut(&template)?;
        owner.pods -= 1;
        if owner.pods > 0 {
            return None;
        }
        self.queue.remove(&(owner.due, template.clone()));
        self.owners.remove(&template);
        Some(Change::OwnerTemplate(template, None))
    }

    /// Waits until a template has been read. Nothing is lost if the wait is dropped.
    pub async fn next(&mut self, client: &Client, clouds: Clouds) -> Change {
        loop {
            let due = self.queue.first().map(|(due, _)| *due).filter(|_| self.reads.len() < READS_AT_ONCE);
            tokio::select! {
                Some(read) = self.reads.join_next() => {
                    if let Some(change) = read.ok().and_then(|(template, answer)| self.record(template, answer, clouds)) {
                        return change;
                    }
                }
                () = async { sleep_until(due.unwrap_or_else(Instant::now)).await }, if due.is_some() => self.start_read(client),
                else => std::future::pending().await,
            }
        }
    }

    fn start_read(&mut self, client: &Client) {
        let Some((_, template)) = self.queue.pop_first() else { return };
        let Some(owner) = self.owners.get(&template) else { return };
        let (client, kind, key) = (client.clone(), owner.kind, owner.key.clone());
        self.reads.spawn(async move { (template, fetch(&client, kind, &key).await) });
    }

    /// A read that fails says nothing about the template, so what was known stays.
    fn record(
        &mut self,
        template: ObjectKey,
        answer: kube::Result<Option<Document>>,
        clouds: Clouds,
    ) -> Option<Change> {
        let owner = self.owners.get_mut(&template)?;
        self.queue.remove(&(owner.due, template.clone()));
        owner.due = Instant::now() + if answer.is_ok() { REFRESH } else { RETRY };
        self.queue.insert((owner.due, template.clone()));
        let read = match answer {
            Ok(document) => document.map(|document| owner.kind.parse(&document.json)),
            Err(error) => {
                tracing::warn!(kind = %owner.kind, object = %owner.key, %error, "cannot read a pod's controller");
                return None;
            }
        };
        match read {
            Some((Object::Workload(object), fault)) => Some(Change::OwnerTemplate(
                template,
                Some(object.owner_template(&owner.key.namespace, fault.is_none(), clouds)),
            )),
            _ => Some(Change::OwnerTemplate(template, None)),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::model;

    fn pod(name: &str, resized: Option<bool>) -> Change {
        let (key, owner) = (ObjectKey::new("default", name), model::Owner::ReplicaSet("web".into()));
        let pod = resized.map(|is| Pod { key: key.clone(), owner, resized: is.then(Box::default), ..Pod::default() });
        Change::Pod(key, pod.map(Arc::new))
    }

    #[test]
    fn a_template_is_awaited_before_its_first_resized_pod_and_dropped_after_its_last() {
        let mut owners = Owners::default();
        let (plain, resized, gone) = (Some(false), Some(true), None);
        let events = [("a", plain), ("a", resized), ("a", resized), ("b", resized), ("a", gone), ("b", plain)];
        let word = |change: &Change| match change {
            Change::OwnerTemplate(_, Some(OwnerTemplate::Unread)) => "awaited",
            Change::OwnerTemplate(_, None) => "dropped",
            _ => "pod",
        };
        let changes = owners.follow(events.map(|(name, state)| pod(name, state)).into());
        let words: Vec<_> = changes.iter().map(word).collect();
        assert_eq!(words, ["pod", "awaited", "pod", "pod", "pod", "pod", "pod", "dropped"]);
        assert!(owners.by_pod.is_empty() && owners.owners.is_empty() && owners.queue.is_empty());
    }
}
