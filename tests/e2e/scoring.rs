//! Under each profile, the node that the real kube-scheduler picks is one that `tenon explain pod` scores highest.
//!
//! `TENON_TEST_PLACEMENTS` sets how many pods each profile places, and `TENON_TEST_SEED` the clusters.

use std::time::Duration;

use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, Patch};
use kube::{Api, ResourceExt};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use serde_json::{Value, json};

use crate::harness::*;

const EXAMPLE: &str = include_str!("../../examples/scheduler-profiles/profiles.yaml");
/// Goes on from the example's list, with the settings that it does not use.
const TUNED: &str = "    - schedulerName: tuned
      plugins:
        multiPoint: {enabled: [{name: TaintToleration}, {name: ImageLocality, weight: 4}]}
        score: {enabled: [{name: NodeResourcesFit, weight: 5}], disabled: [{name: NodeAffinity}]}
      pluginConfig:
      - {name: InterPodAffinity, args: {hardPodAffinityWeight: 40, ignorePreferredTermsOfExistingPods: true}}
      - name: PodTopologySpread
        args:
          defaultingType: List
          defaultConstraints: [{topologyKey: rack, maxSkew: 2, whenUnsatisfiable: ScheduleAnyway}]
      - name: NodeResourcesFit
        args: {scoringStrategy: {type: MostAllocated, resources: [{name: memory, weight: 3}, {name: ephemeral-storage}]}}
      - {name: NodeResourcesBalancedAllocation, args: {resources: [{name: cpu}, {name: memory}, {name: ephemeral-storage}]}}
";
const PROFILES: [&str; 5] = ["default-scheduler", "headroom", "fullest", "fullest-balanced", "tuned"];
const PLACEMENTS_PER_CLUSTER: usize = 40;
const APPS: usize = 10;
const KEYS: [&str; 3] = ["kubernetes.io/hostname", "topology.kubernetes.io/zone", "rack"];
const IMAGES: [(&str, u64); 3] = [("tiny:1", 30), ("mid:latest", 400), ("huge:1", 1500)];

fn random_node(random: &mut Pcg64, name: &str) -> String {
    let cores = 2 << random.random_range(0..4);
    let (gibibytes, disk) = (cores << random.random_range(1..4), random.random_range(20..100));
    let mut labels =
        json!({KEYS[1]: format!("z{}", random.random_range(0..3)), "tier": format!("t{}", random.random_range(0..3))});
    if random.random_ratio(4, 5) {
        labels["rack"] = json!(format!("r{}", random.random_range(0..4)));
    }
    let taints = ["old", "slow"].into_iter().filter(|_| random.random_ratio(1, 6));
    let taints: Value = taints.map(|key| json!({"key": key, "effect": "PreferNoSchedule"})).collect();
    let images = IMAGES.into_iter().filter(|_| random.random_ratio(2, 5));
    let images: Value = images.map(|(name, size)| json!({"names": [name], "sizeBytes": size << 20})).collect();
    let fields = format!("metadata: {{labels: {labels}}}, spec: {{taints: {taints}}}, status: {{images: {images}}}");
    plain_node(name, &format!("cpu: {cores}, memory: {gibibytes}Gi, ephemeral-storage: {disk}Gi"), &fields)
}

fn random_container(random: &mut Pcg64, name: &str) -> Value {
    let mut requests = json!({});
    for (resource, unit, most) in [("cpu", "m", 1500), ("memory", "Mi", 4000), ("ephemeral-storage", "Mi", 6000)] {
        if random.random_ratio(4, 5) {
            requests[resource] = json!(format!("{}{unit}", random.random_range(1..most)));
        }
    }
    json!({"name": name, "image": (["tiny:1", "mid", "huge:1", "other:1"].choose(random)), "resources": {"requests": requests}})
}

fn random_template(random: &mut Pcg64, app: usize, scheduler: &str) -> Value {
    let mut spec = json!({"schedulerName": scheduler, "containers": [random_container(random, "main")]});
    let selecting = |app: usize| json!({"matchLabels": {"app": format!("a{app}")}});
    let term = |random: &mut Pcg64, app| json!({"labelSelector": selecting(app), "topologyKey": KEYS.choose(random)});
    if random.random_ratio(1, 4) {
        spec["initContainers"] = json!([random_container(random, "setup")]);
    }
    if random.random_ratio(1, 4) {
        spec["tolerations"] = json!([{"key": "old", "operator": "Exists"}]);
    }
    if random.random_ratio(1, 3) {
        let prefer = |tier| {
            let rule = json!({"key": "tier", "operator": "In", "values": [format!("t{tier}")]});
            json!({"weight": random.random_range(1..=100), "preference": {"matchExpressions": [rule]}})
        };
        spec["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"] =
            (0..2).map(prefer).collect();
    }
    for side in ["podAffinity", "podAntiAffinity"] {
        if random.random_ratio(1, 4) {
            let (other, weight) = (random.random_range(0..APPS), random.random_range(1..=100));
            let preferred = json!([{"weight": weight, "podAffinityTerm": term(random, other)}]);
            spec["affinity"][side]["preferredDuringSchedulingIgnoredDuringExecution"] = preferred;
        } else if random.random_ratio(1, 8) {
            spec["affinity"][side]["requiredDuringSchedulingIgnoredDuringExecution"] = json!([term(random, app)]);
        }
    }
    let spread = |key| {
        let when = ["ScheduleAnyway", "ScheduleAnyway", "DoNotSchedule"].choose(random);
        let rule = json!({"topologyKey": key, "maxSkew": random.random_range(1..4), "whenUnsatisfiable": when, "labelSelector": selecting(app)});
        random.random_ratio(1, 6).then_some(rule)
    };
    spec["topologySpreadConstraints"] = KEYS.into_iter().filter_map(spread).collect();
    json!({"metadata": {"labels": {"app": format!("a{app}")}}, "spec": spec})
}

/// One seeded cluster. The first half of its apps are ReplicaSets and the rest bare pods, and some have a Service:
/// kube-scheduler's default spread differs between those.
struct Cluster<'a> {
    sandbox: &'a Sandbox,
    pods: Api<Pod>,
    sets: Api<ReplicaSet>,
    templates: Vec<Value>,
    /// Everything but the pods, as the API server holds it.
    surroundings: String,
}

impl<'a> Cluster<'a> {
    async fn create(sandbox: &'a Sandbox, random: &mut Pcg64, scheduler: &str, round: usize) -> Self {
        let templates: Vec<Value> = (0..APPS).map(|app| random_template(random, app, scheduler)).collect();
        let mut manifests = String::new();
        for (app, template) in templates.iter().enumerate() {
            let (name, labels) = (format!("a{app}"), &template["metadata"]["labels"]);
            if app < APPS / 2 {
                let spec = json!({"replicas": 0, "selector": {"matchLabels": labels}, "template": template});
                manifests += &object("apps/v1", "ReplicaSet", &name, &format!("spec: {spec}"));
            }
            if random.random_ratio(1, 3) {
                let service = format!("metadata: {{labels: {labels}}}, spec: {{clusterIP: None, selector: {labels}}}");
                manifests += &object("v1", "Service", &name, &service);
            }
        }
        let names: Vec<String> = (0..random.random_range(5..12)).map(|node| format!("n{round}-{node}")).collect();
        sandbox.apply(&(manifests + &names.iter().map(|name| random_node(random, name)).collect::<String>()));
        let is_open = |node: &Value| is_true(node, "Ready") && !has_taint(node, "node.kubernetes.io/not-ready");
        eventually("the nodes are Ready", || sandbox.list("nodes").iter().all(is_open));
        // The scheduler sees nodes' changes in order, so once it has seen this label it has seen them all.
        sandbox.kubectl(&format!("label node {} last=r{round}", names[0]));
        sandbox.apply(&pod(
            "canary",
            "",
            &format!("spec: {{schedulerName: {scheduler}, nodeSelector: {{last: r{round}}}}}"),
        ));
        sandbox.wait_for_pods("canary", 1);
        let client = sandbox.client().await;
        let surroundings = sandbox.kubectl("get nodes,services,schedulerconfigurations -o json");
        Self {
            sandbox,
            pods: Api::default_namespaced(client.clone()),
            sets: Api::default_namespaced(client),
            templates,
            surroundings,
        }
    }

    async fn wait_until<T>(&self, found: impl Fn(Vec<Pod>) -> Option<T>) -> T {
        let looking = async {
            loop {
                if let Some(found) = found(self.pods.list(&Default::default()).await.unwrap().items) {
                    return found;
                }
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::time::timeout(PATIENCE, looking).await.expect("the scheduler judges the pod")
    }

    /// Adds a pod of the app. Gives it once the scheduler has judged it, with the pods that were there before.
    async fn add_pod(&self, app: usize) -> (Pod, Vec<Pod>) {
        let (before, name) = (self.wait_until(Some).await, format!("a{app}"));
        if app < APPS / 2 {
            let replicas = before.iter().filter(|pod| pod.labels()["app"] == name).count() + 1;
            self.sets
                .patch(&name, &Default::default(), &Patch::Merge(json!({"spec": {"replicas": replicas}})))
                .await
                .unwrap();
        } else {
            let mut pod: Pod = serde_json::from_value(self.templates[app].clone()).unwrap();
            pod.metadata.generate_name = Some(name + "-");
            self.pods.create(&Default::default(), &pod).await.unwrap();
        }
        let is_judged = |pod: &Pod| !condition(&json!(pod), "PodScheduled").is_null();
        let is_new = |pod: &Pod| before.iter().all(|old| old.uid() != pod.uid());
        (self.wait_until(|pods| pods.into_iter().find(|pod| is_new(pod) && is_judged(pod))).await, before)
    }

    /// A pod that stayed pending could be bound at any later moment.
    async fn withdraw(&self, app: usize, pod: &Pod, replicas: usize) {
        if app < APPS / 2 {
            let patch = Patch::Merge(json!({"spec": {"replicas": replicas}}));
            self.sets.patch(&format!("a{app}"), &Default::default(), &patch).await.unwrap();
        } else {
            self.pods.delete(&pod.name_any(), &Default::default()).await.unwrap();
        }
        self.wait_until(|pods| pods.iter().all(|other| other.uid() != pod.uid()).then_some(())).await;
    }

    /// The nodes that Tenon lets the pod have, with their scores, the highest first.
    fn scores(&self, pod: &Pod, others: &[Pod]) -> Vec<(String, i64)> {
        let mut pending = Pod { status: None, ..pod.clone() };
        pending.spec.as_mut().unwrap().node_name = None;
        let pods = json!({"kind": "List", "items": others.iter().chain([&pending]).collect::<Vec<_>>()});
        let path = self.sandbox.dir().join("placement.json");
        std::fs::write(&path, format!("{}{pods}", self.surroundings)).unwrap();
        let output = tenon().args(["explain", "pod", &pod.name_any(), "-o", "json", "-f"]).arg(path).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let answer: Value = serde_json::from_slice(&output.stdout).unwrap();
        let nodes = answer["nodes"].as_array().unwrap().iter();
        nodes.filter_map(|row| Some((text(&row["node"]).to_owned(), row["score"].as_i64()?))).collect()
    }

    async fn remove(self) {
        self.sandbox.kubectl("delete replicasets --all --wait=false");
        self.sandbox.kubectl("delete services -l app");
        self.pods.delete_collection(&DeleteParams::default().grace_period(0), &Default::default()).await.unwrap();
        self.wait_until(|pods| pods.is_empty().then_some(())).await;
        self.sandbox.kubectl("delete nodes --all");
    }
}

#[derive(Debug, Default)]
struct Tally {
    placed: usize,
    agreed: usize,
    /// Placements in which some node that fitted had a lower score, so that agreeing was no given.
    contested: usize,
    refused_by_both: usize,
}

#[tokio::test]
async fn the_real_scheduler_picks_a_node_that_tenon_scores_highest() {
    let (placements, seed) = (setting("TENON_TEST_PLACEMENTS", 20), setting("TENON_TEST_SEED", 1));
    let sandbox = Sandbox::builder().no_controller().start();
    sandbox.apply(&format!("{EXAMPLE}{TUNED}"));
    eventually("the profiles run", || is_true(&sandbox.get("schedulerconfiguration/upstream"), "Ready"));
    let (random, mut round, mut tallies) = (&mut Pcg64::seed_from_u64(seed), 0, Vec::new());
    for profile in PROFILES {
        let mut tally = Tally::default();
        while tally.placed < placements {
            round += 1;
            let cluster = Cluster::create(&sandbox, random, profile, round).await;
            for _ in 0..PLACEMENTS_PER_CLUSTER.min(placements - tally.placed) {
                let app = random.random_range(0..APPS);
                let (pod, others) = cluster.add_pod(app).await;
                let scores = cluster.scores(&pod, &others);
                let Some(node) = pod.spec.as_ref().and_then(|spec| spec.node_name.clone()) else {
                    assert_eq!(scores, [], "{profile} refuses {}", json!(pod));
                    tally.refused_by_both += 1;
                    let siblings = others.iter().filter(|other| other.labels()["app"] == pod.labels()["app"]);
                    cluster.withdraw(app, &pod, siblings.count()).await;
                    continue;
                };
                let best = scores.first().map(|(_, score)| *score).expect("Tenon accepts what the scheduler binds");
                tally.placed += 1;
                tally.contested += usize::from(scores.iter().any(|(_, score)| *score < best));
                if scores.contains(&(node.clone(), best)) {
                    tally.agreed += 1;
                } else {
                    println!("{profile} picked {node} of {scores:?} for {}", json!(pod.spec));
                }
            }
            cluster.remove().await;
        }
        println!("{profile}: {tally:?}");
        tallies.push(tally);
    }
    assert!(tallies.iter().all(|tally| tally.agreed * 100 >= tally.placed * 99), "{tallies:#?}");
    assert!(tallies.iter().all(|tally| tally.contested * 2 > tally.placed), "{tallies:#?}");
}
