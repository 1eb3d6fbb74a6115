//! Every revision of the watched objects. One etcd holds them all, so resource versions put them in one order.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use chrono::{DateTime, Utc};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::{Api, Client};
use serde_json::Value;
use tokio::runtime::Runtime;

use super::follower::Follower;
use crate::harness::{Sandbox, eventually, name, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Pool,
    Claim,
    Node,
    Machine,
    Pod,
    Pdb,
    Event,
}

impl Kind {
    /// Selects the objects that are recorded.
    pub fn fields(self) -> &'static str {
        if self == Self::Event { "reportingComponent=tenon" } else { "" }
    }
}

const WATCHED: [(Kind, &str, &str, &str); 7] = [
    (Kind::Pool, "karpenter.sh", "v1", "NodePool"),
    (Kind::Claim, "karpenter.sh", "v1", "NodeClaim"),
    (Kind::Node, "", "v1", "Node"),
    (Kind::Machine, "tenon.dev", "v1alpha1", "SimulatedMachine"),
    (Kind::Pod, "", "v1", "Pod"),
    (Kind::Pdb, "policy", "v1", "PodDisruptionBudget"),
    (Kind::Event, "", "v1", "Event"),
];

#[derive(Clone, Debug)]
pub struct Revision {
    pub number: u64,
    /// When the watch delivered it, which is never before it was written.
    pub seen: DateTime<Utc>,
    pub kind: Kind,
    pub object: Arc<Value>,
    pub gone: bool,
}

/// The objects that exist at one revision, by kind, name and namespace.
#[derive(Default)]
pub struct State(BTreeMap<Kind, BTreeMap<(String, String), Arc<Value>>>);

impl State {
    /// Returns what the object was before.
    pub fn apply(&mut self, revision: &Revision) -> Option<Arc<Value>> {
        let (objects, key) = (self.0.entry(revision.kind).or_default(), key(&revision.object));
        if revision.gone { objects.remove(&key) } else { objects.insert(key, revision.object.clone()) }
    }

    pub fn all(&self, kind: Kind) -> impl Iterator<Item = &Value> {
        self.0.get(&kind).into_iter().flat_map(BTreeMap::values).map(AsRef::as_ref)
    }

    /// A cluster-wide object, or null.
    pub fn named(&self, kind: Kind, name: &str) -> &Value {
        let found = self.0.get(&kind).and_then(|objects| objects.get(&(name.to_owned(), String::new())));
        found.map_or(&Value::Null, AsRef::as_ref)
    }
}

fn key(object: &Value) -> (String, String) {
    (name(object).to_owned(), text(&object["metadata"]["namespace"]).to_owned())
}

pub fn number(object: &Value) -> u64 {
    text(&object["metadata"]["resourceVersion"]).parse().unwrap()
}

#[derive(Default)]
pub struct Record {
    revisions: Vec<Revision>,
    pub latest: State,
    /// Why a watch could not go on without a gap.
    pub failure: Option<String>,
}

impl Record {
    pub fn add(&mut self, kind: Kind, mut object: DynamicObject, gone: bool) -> u64 {
        object.metadata.managed_fields = None;
        let object = Arc::new(serde_json::to_value(object).unwrap());
        let revision = Revision { number: number(&object), seen: Utc::now(), kind, object, gone };
        self.latest.apply(&revision);
        self.revisions.push(revision);
        self.revisions[self.revisions.len() - 1].number
    }
}

pub struct History {
    record: Arc<Mutex<Record>>,
    client: Client,
    runtime: Runtime,
}

impl History {
    pub fn record(sandbox: &Sandbox) -> Self {
        #[allow(deprecated, reason = "ring is what kube is built with")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let history = Self { record: Arc::default(), client: runtime.block_on(sandbox.client()), runtime };
        for (kind, api) in history.apis() {
            let list = history.runtime.block_on(api.list(&ListParams::default().fields(kind.fields()))).unwrap();
            let version = list.metadata.resource_version.unwrap().parse().unwrap();
            for object in list.items {
                history.record.lock().unwrap().add(kind, object, false);
            }
            history.runtime.spawn(Follower { api, kind, version, record: history.record.clone() }.run());
        }
        history
    }

    fn apis(&self) -> [(Kind, Api<DynamicObject>); 7] {
        let _context = self.runtime.enter();
        WATCHED.map(|(kind, group, version, name)| {
            let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, name));
            (kind, Api::all_with(self.client.clone(), &resource))
        })
    }

    /// The version of a fresh list, and of each object in it.
    fn versions(&self, api: &Api<DynamicObject>) -> (u64, Vec<u64>) {
        let list = self.runtime.block_on(api.list_metadata(&Default::default())).unwrap();
        let parse = |version: Option<String>| version.unwrap().parse().unwrap();
        let each = list.items.into_iter().map(|object| parse(object.metadata.resource_version)).collect();
        (parse(list.metadata.resource_version), each)
    }

    fn read<T>(&self, question: impl FnOnce(&Record) -> T) -> T {
        let record = self.record.lock().unwrap();
        let (failure, answer) = (record.failure.clone(), question(&record));
        drop(record);
        assert_eq!(failure, None);
        answer
    }

    /// How many revisions have arrived.
    pub fn len(&self) -> usize {
        self.read(|record| record.revisions.len())
    }

    /// The chosen objects as the watches last showed them. Looking costs no request.
    pub fn latest(&self, kind: Kind, chosen: impl Fn(&Value) -> bool) -> Vec<Value> {
        self.read(|record| record.latest.all(kind).filter(|object| chosen(object)).cloned().collect())
    }

    /// The chosen revisions that have arrived so far, oldest first.
    pub fn revisions(&self, kind: Kind, chosen: impl Fn(&Value) -> bool) -> Vec<Revision> {
        self.read(|record| record.revisions.iter().filter(|r| r.kind == kind && chosen(&r.object)).cloned().collect())
    }

    /// All revisions up to this call, in order, but for Events. It waits until each watch has caught up with a fresh list.
    pub fn complete(&self) -> Vec<Revision> {
        let mut end = u64::MAX;
        for (kind, api) in self.apis().into_iter().filter(|(kind, _)| *kind != Kind::Event) {
            let (version, listed) = self.versions(&api);
            end = end.min(version);
            eventually("the watch has caught up", || {
                self.read(|record| {
                    let newest = record.revisions.iter().filter(|own| own.kind == kind).map(|own| own.number).max();
                    let is_current = |object: &Value| number(object) > version || listed.contains(&number(object));
                    newest >= listed.iter().copied().max() && record.latest.all(kind).all(is_current)
                })
            });
        }
        let mut revisions = self.read(|record| record.revisions.clone());
        revisions.retain(|revision| revision.kind != Kind::Event && revision.number <= end);
        revisions.sort_by_key(|revision| revision.number);
        revisions
    }
}
