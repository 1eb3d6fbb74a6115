//! Follows a cluster as one stream of changes.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::Client;
use kube::runtime::utils::Backoff;
use kube::runtime::watcher::{self, DefaultBackoff, Event};
use rustc_hash::FxHashSet;
use tokio::sync::{Mutex, mpsc};
use tokio::task::JoinSet;
use tokio::time::MissedTickBehavior;

use super::Kind;
use super::buffers::{self, Resolver};
use super::served::{PAGE_SIZE, Served, is_absent, is_withheld};
use crate::model::{Change, ObjectKey};

/// A few pages. When the receiver is busy the watchers wait, and memory stays bounded.
const QUEUE: usize = 4 * PAGE_SIZE as usize;
/// A watch that fails this often in a row starts over. kube's watcher would retry for ever from a version that a
/// restored etcd has never heard of, and its objects would pass for current all the while.
const FAILURES_BEFORE_RELIST: u32 = 3;
/// How often to look whether an optional CRD has been installed.
const ABSENT_RETRY: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub enum Update {
    Change(Change),
    /// True once the changes so far hold a whole list of every kind; false while some kind is listed anew.
    Synced(bool),
}

/// Starts a watcher for each kind. They stop when the receiver is dropped.
pub fn watch(client: Client) -> mpsc::Receiver<Update> {
    let (updates, receiver) = mpsc::channel(QUEUE);
    let feed = Feed { updates, listing: Arc::new(Mutex::new(Kind::WATCHED.iter().copied().collect())) };
    tokio::spawn(async move {
        let mut watchers: JoinSet<_> =
            Kind::WATCHED.iter().map(|&kind| follow(client.clone(), kind, feed.clone())).collect();
        // Should one watcher end, all do. The receiver then sees the end, and does not act on a kind that is frozen.
        tokio::select! {
            _ = watchers.join_next() => {}
            () = feed.updates.closed() => {}
        }
    });
    receiver
}

#[derive(Clone)]
struct Feed {
    updates: mpsc::Sender<Update>,
    /// The kinds that have no whole list at present.
    listing: Arc<Mutex<BTreeSet<Kind>>>,
}

impl Feed {
    /// `None` once nobody listens.
    async fn send(&self, changes: impl IntoIterator<Item = Change>) -> Option<()> {
        for change in changes {
            self.updates.send(Update::Change(change)).await.ok()?;
        }
        Some(())
    }

    async fn set_listed(&self, kind: Kind, listed: bool) -> Option<()> {
        // Held across the send, or two kinds' signals could arrive in the wrong order.
        let mut listing = self.listing.lock().await;
        let was_synced = listing.is_empty();
        if listed {
            listing.remove(&kind);
        } else {
            listing.insert(kind);
        }
        if listing.is_empty() != was_synced {
            self.updates.send(Update::Synced(listing.is_empty())).await.ok()?;
        }
        Some(())
    }
}

async fn follow(client: Client, kind: Kind, feed: Feed) -> Option<()> {
    let start =
        || watcher::watcher(Served::api(&client, kind), watcher::Config::default().page_size(PAGE_SIZE)).boxed();
    let (mut events, mut known, mut backoff) = (start(), Known::new(kind), DefaultBackoff::default());
    let (mut failures, mut absent) = (0, false);
    let mut resolver = Resolver::default();
    let mut refresh = tokio::time::interval(buffers::REFRESH);
    refresh.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let next = tokio::select! {
            next = events.next() => next?,
            _ = refresh.tick(), if !resolver.is_empty() => {
                feed.send(resolver.complete(&client, resolver.known()).await).await?;
                continue;
            }
        };
        match next {
            Ok(event) => {
                let (begins, ends) = (matches!(event, Event::Init), matches!(event, Event::InitDone));
                if !begins {
                    (failures, absent) = (0, false);
                } else if !absent {
                    feed.set_listed(kind, false).await?;
                }
                feed.send(resolver.complete(&client, known.changes(event)).await).await?;
                if ends {
                    feed.set_listed(kind, true).await?;
                }
            }
            Err(watcher::Error::InitialListFailed(error))
                if kind.is_optional() && (is_absent(&error) || is_withheld(kind, &error)) =>
            {
                absent = true;
                // An API server that is starting refuses everyone. To forget the buffers then would free their nodes.
                if is_absent(&error) {
                    feed.send(resolver.complete(&client, known.changes(Event::InitDone)).await).await?;
                }
                feed.set_listed(kind, true).await?;
                tokio::time::sleep(ABSENT_RETRY).await;
            }
            Err(error) => {
                tracing::warn!(%kind, %error, "a watch failed and will be retried");
                failures += 1;
                let expired = matches!(&error, watcher::Error::WatchError(status) if status.code == 410);
                if expired || failures >= FAILURES_BEFORE_RELIST {
                    (events, failures) = (start(), 0);
                    feed.set_listed(kind, absent).await?;
                }
                // The server is back, and nothing is decided until the new list is whole.
                if expired {
                    backoff.reset();
                }
                tokio::time::sleep(backoff.next().unwrap_or(ABSENT_RETRY)).await;
            }
        }
    }
}

/// The objects of one kind that the receiver has been told of.
struct Known {
    kind: Kind,
    present: FxHashSet<ObjectKey>,
    /// Known from before the list that is under way, and not seen in it so far. They are removed only when the list
    /// is whole: to drop them sooner would make nodes look empty.
    unconfirmed: FxHashSet<ObjectKey>,
}

impl Known {
    fn new(kind: Kind) -> Self {
        Self { kind, present: FxHashSet::default(), unconfirmed: FxHashSet::default() }
    }

    fn changes(&mut self, event: Event<Served>) -> Vec<Change> {
        match event {
            Event::Init => {
                self.unconfirmed.extend(self.present.drain());
                Vec::new()
            }
            Event::Apply(object) | Event::InitApply(object) => {
                let key = object.key();
                self.unconfirmed.remove(&key);
                self.present.insert(key);
                object.change(self.kind).into_iter().collect()
            }
            Event::Delete(object) => {
                let key = object.key();
                self.present.remove(&key);
                self.kind.removal(key).into_iter().collect()
            }
            Event::InitDone => {
                std::mem::take(&mut self.unconfirmed).into_iter().filter_map(|key| self.kind.removal(key)).collect()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Snapshot;

    fn pod(name: &str, spec: &str) -> Served {
        let json =
            format!(r#"{{"metadata": {{"name": "{name}", "namespace": "a"}}, "spec": {{"nodeName": "n"{spec}}}}}"#);
        serde_json::from_str(&json).unwrap()
    }

    /// The names on the node after each event.
    fn replay(events: Vec<Event<Served>>) -> Vec<String> {
        let (mut known, mut snapshot) = (Known::new(Kind::Pod), Snapshot::default());
        let step = |event| {
            for change in known.changes(event) {
                snapshot.apply(change);
            }
            snapshot.pods_on("n").iter().map(|pod| pod.key.name.as_str()).collect()
        };
        events.into_iter().map(step).collect()
    }

    #[test]
    fn a_relist_removes_what_vanished_only_once_it_is_whole() {
        let seen = replay(vec![
            Event::Apply(pod("a", "")),
            Event::Apply(pod("b", "")),
            Event::Init,
            Event::InitApply(pod("c", "")),
            Event::Init,
            Event::InitApply(pod("b", "")),
            Event::InitDone,
            Event::Delete(pod("b", "")),
        ]);
        assert_eq!(seen, ["a", "ab", "ab", "abc", "abc", "abc", "b", ""]);
    }

    #[test]
    fn a_pod_that_cannot_be_read_stays_on_its_node() {
        assert_eq!(replay(vec![Event::Apply(pod("a", r#", "containers": 7"#))]), ["a"]);
    }
}
