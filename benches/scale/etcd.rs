//! Puts objects straight into a sandbox's etcd, as a restored backup would. Through the API server each pod would
//! take two requests, and the whole cluster ten times as long.

use std::path::Path;

use anyhow::Context;
use chrono::{SecondsFormat, TimeDelta, Utc};
use k8s_openapi::ByteString;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::fleet::Sink;
use crate::objects::{CREATED, PROVIDER_ID};

/// etcd takes 128 writes and 1.5 MiB in one transaction.
const BATCH: usize = 100;

pub struct Etcd<'a> {
    runtime: &'a Runtime,
    client: reqwest::Client,
    batch: Vec<Value>,
    /// Two days ago, so that no node has expired.
    created: String,
}

impl<'a> Etcd<'a> {
    pub fn connect(runtime: &'a Runtime, sandbox: &Path) -> anyhow::Result<Self> {
        let client = reqwest::Client::builder().unix_socket(sandbox.join("state/etcd-clients:0")).build()?;
        let created = (Utc::now() - TimeDelta::days(2)).to_rfc3339_opts(SecondsFormat::Secs, true);
        Ok(Self { runtime, client, batch: Vec::new(), created })
    }

    pub fn flush(&mut self) -> anyhow::Result<()> {
        let request = self.client.post("http://localhost/v3/kv/txn").json(&json!({"success": self.batch}));
        self.batch.clear();
        self.runtime.block_on(async {
            let answer = request.send().await?;
            anyhow::ensure!(answer.status().is_success(), "etcd answered {}", answer.text().await?);
            Ok(())
        })
    }
}

impl Sink for Etcd<'_> {
    /// A line for the key and one for the value. A claim brings its simulated machine.
    fn render(&self, object: &Value) -> anyhow::Result<String> {
        let (mut object, mut text) = (object.clone(), String::new());
        if object["kind"] == "NodeClaim" {
            object["status"]["imageID"] = json!("simulated-image");
            text = self.render(&machine_of(&object))?;
        }
        if object["kind"] == "PodDisruptionBudget" {
            object["status"]["observedGeneration"] = json!(1);
        }
        object["metadata"]["resourceVersion"] = json!("");
        object["metadata"]["generation"] = json!(1);
        text += &format!("{}\n{object}\n", key(&object).context("an object has no kind or no name")?);
        Ok(text.replace(PROVIDER_ID, "simulated:///@NODE@").replace(CREATED, &self.created))
    }

    fn put(&mut self, text: &str) -> anyhow::Result<()> {
        let mut lines = text.lines().map(|line| ByteString(line.into()));
        while let Some((key, value)) = lines.next().zip(lines.next()) {
            self.batch.push(json!({"request_put": {"key": key, "value": value}}));
        }
        if self.batch.len() >= BATCH { self.flush() } else { Ok(()) }
    }
}

fn key(object: &Value) -> Option<String> {
    let (kind, metadata) = (object["kind"].as_str()?.to_lowercase(), &object["metadata"]);
    let plural = match kind.as_str() {
        "node" => "minions".to_owned(),
        class if class.ends_with('s') => format!("{class}es"),
        other => format!("{other}s"),
    };
    // Only custom resources are filed under their group.
    let group = object["apiVersion"].as_str()?.split('/').next().filter(|group| group.contains('.'));
    let parts = [Some("/registry"), group, Some(&plural), metadata["namespace"].as_str(), metadata["name"].as_str()];
    Some(parts.into_iter().flatten().collect::<Vec<_>>().join("/"))
}

fn machine_of(claim: &Value) -> Value {
    let (metadata, status) = (&claim["metadata"], &claim["status"]);
    json!({
        "apiVersion": "tenon.dev/v1alpha1",
        "kind": "SimulatedMachine",
        "metadata": {"name": metadata["name"], "uid": "m@UID@", "creationTimestamp": CREATED},
        "spec": {
            "nodeClaim": metadata["name"], "nodeClaimUID": metadata["uid"], "providerID": status["providerID"],
            "image": status["imageID"], "labels": metadata["labels"],
            "capacity": status["capacity"], "allocatable": status["allocatable"],
        },
    })
}
