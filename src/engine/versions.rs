//! Orders what the watches show against the answers to the engine's own writes, which overtake them.

use std::collections::BTreeMap;

use crate::model::{Change, ObjectKey, Snapshot, Span, Symbol, Time, Version};

/// Longer than a watch can lag before it is made to list again.
const TOMBSTONE_LIFE: Span = Span::minutes(30);

/// An object of a kind that the engine writes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Object {
    Pool(Symbol),
    Class(Symbol),
    Claim(Symbol),
    Node(Symbol),
    Pod(ObjectKey),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Revision {
    /// `None` for a kind whose model keeps none.
    pub uid: Option<Symbol>,
    pub version: Version,
}

impl Revision {
    pub fn new(uid: &Symbol, version: Version) -> Self {
        Self { uid: Some(uid.clone()), version }
    }

    pub fn anonymous(version: Version) -> Self {
        Self { uid: None, version }
    }
}

/// The object that a change is about, and its revision unless it is gone.
pub(super) fn identify(change: &Change) -> Option<(Object, Option<Revision>)> {
    Some(match change {
        Change::Pool(name, new) => (Object::Pool(name.clone()), new.as_ref().map(|o| Revision::new(&o.uid, o.version))),
        Change::Claim(name, new) => {
            (Object::Claim(name.clone()), new.as_ref().map(|o| Revision::new(&o.uid, o.version)))
        }
        Change::Node(name, new) => (Object::Node(name.clone()), new.as_ref().map(|o| Revision::new(&o.uid, o.version))),
        Change::Pod(key, new) => (Object::Pod(key.clone()), new.as_ref().map(|o| Revision::new(&o.uid, o.version))),
        Change::NodeClass(name, new) => {
            (Object::Class(name.clone()), new.as_ref().map(|o| Revision::anonymous(o.version)))
        }
        _ => return None,
    })
}

fn cached(snapshot: &Snapshot, object: &Object) -> Option<Revision> {
    match object {
        Object::Pool(name) => snapshot.pools.get(name).map(|o| Revision::new(&o.uid, o.version)),
        Object::Claim(name) => snapshot.claims().get(name).map(|o| Revision::new(&o.uid, o.version)),
        Object::Node(name) => snapshot.nodes().get(name).map(|o| Revision::new(&o.uid, o.version)),
        Object::Pod(key) => snapshot.pods().get(key).map(|o| Revision::new(&o.uid, o.version)),
        Object::Class(name) => snapshot.classes.get(name).map(|o| Revision::anonymous(o.version)),
    }
}

/// Objects that an answer has shown gone and their watch has not.
#[derive(Debug, Default)]
pub(super) struct Tombstones(BTreeMap<Object, (Symbol, Time)>);

impl Tombstones {
    /// Whether a watch's change is news. One that lags must neither undo a write nor bring an object back.
    pub fn admits_watched(&mut self, snapshot: &Snapshot, change: &Change) -> bool {
        let Some((object, revision)) = identify(change) else { return true };
        let Some(revision) = revision else {
            self.0.remove(&object);
            return true;
        };
        self.0.get(&object).is_none_or(|(uid, _)| revision.uid.as_ref() != Some(uid))
            && cached(snapshot, &object).is_none_or(|cached| cached.version <= revision.version)
    }

    /// Whether the answer to a request about the object with this UID is news. An answer never adds an object: one
    /// that the cache lacks has been seen to go since.
    pub fn admits_answer(&mut self, snapshot: &Snapshot, change: &Change, uid: Option<&Symbol>, now: Time) -> bool {
        let Some((object, revision)) = identify(change) else { return false };
        let Some(cached) = cached(snapshot, &object) else { return false };
        match (revision, cached.uid) {
            (Some(revision), _) => cached.version < revision.version,
            (None, None) => true,
            (None, Some(own)) if Some(&own) != uid => false,
            (None, Some(own)) => {
                self.0.insert(object, (own, now));
                true
            }
        }
    }

    /// A watch that listed again may never say that an object went.
    pub fn prune(&mut self, now: Time) {
        self.0.retain(|_, (_, since)| now < *since + TOMBSTONE_LIFE);
    }
}
