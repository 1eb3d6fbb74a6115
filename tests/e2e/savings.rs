//! What `tenon savings` predicts, against what the controller then does.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::harness::*;

const CATALOG: &str = "\
name,cpu,memory,zones,price
small,2,8Gi,zone-a zone-b zone-c,0.10
medium,4,16Gi,zone-a zone-b zone-c,0.19
bargain,4,16Gi,zone-a zone-b zone-c,0.12
large,8,32Gi,zone-a zone-b zone-c,0.36
";

/// Each pool, the type that it is first filled with, and the code and object of its best advice.
const POOLS: [(&str, &str, &str, &str); 3] = [
    ("narrow", "medium", "NarrowPool", "narrow"),
    ("pinned", "large", "DoNotDisruptPod", "default/report"),
    ("spread", "small", "PodDisruptionBudgetNeverAllows", "default/ledger"),
];

fn pool(name: &str, instance_type: Option<&str>, consolidate_after: &str) -> String {
    let rule =
        instance_type.map(|own| format!("{{key: node.kubernetes.io/instance-type, operator: In, values: [{own}]}}"));
    let template = format!("template: {{spec: {{requirements: [{}]}}}}", rule.unwrap_or_default());
    node_pool(name, &format!("{template}, disruption: {{consolidateAfter: {consolidate_after}}}"))
}

/// Each Deployment with its replicas. The fillers make their pools buy more nodes than the rest need.
fn workloads() -> Vec<(&'static str, u32, String)> {
    let spread = "topologySpreadConstraints: [{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, \
                  whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: cart}}}]";
    let apps = [
        ("web", "narrow", 12, "700m", "", ""),
        ("filler-1", "narrow", 6, "2500m", "", ""),
        ("api", "pinned", 6, "1", "", ""),
        ("report", "pinned", 1, "500m", PROTECTED, ""),
        ("filler-2", "pinned", 3, "5", "", ""),
        ("cart", "spread", 6, "1800m", "", spread),
        ("ledger", "spread", 1, "300m", "", ""),
    ];
    let manifest = |(app, pool, replicas, cpu, metadata, spec): (_, &str, _, &str, &str, &str)| {
        let template = format!("spec: {{nodeSelector: {{{POOL}: {pool}}}, {spec}}}, {metadata}");
        (app, replicas, deployment(app, replicas, &format!("cpu: {cpu}"), &template))
    };
    apps.map(manifest).into()
}

/// The kubeconfig of a user who has the reader's role, less every verb but `list`.
pub fn lister(sandbox: &Sandbox) -> PathBuf {
    let role = include_str!("../../manifests/reader-rbac.yaml");
    sandbox.apply(&role.replace("[list, watch]", "[list]").replace("[get]", "[list]"));
    sandbox.kubectl("create serviceaccount lister");
    sandbox.kubectl("create clusterrolebinding lister --clusterrole tenon-reader --serviceaccount default:lister");
    let mut config: Value =
        serde_json::from_str(&sandbox.kubectl("config view --raw --flatten --minify -o json")).unwrap();
    config["users"][0]["user"] = json!({"token": sandbox.kubectl("create token lister").trim()});
    let path = sandbox.dir().join("lister.kubeconfig");
    std::fs::write(&path, config.to_string()).unwrap();
    path
}

fn ask(sandbox: &Sandbox, kubeconfig: &Path, words: &[&str]) -> Value {
    let output = sandbox.tenon(words).args(["-o", "json"]).env("KUBECONFIG", kubeconfig).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

/// What the cloud bills for each pool's machines, or `None` while any is starting or leaving.
fn bills(sandbox: &Sandbox) -> Option<[f64; 3]> {
    let claims = sandbox.list("nodeclaims");
    let is_steady = |claim: &Value| {
        is_true(claim, "Ready") && !is_deleted(claim) && claim["metadata"]["annotations"]["tenon.dev/move"].is_null()
    };
    let price = |claim: &Value| {
        let row =
            CATALOG.lines().find(|row| row.split(',').next() == Some(label(claim, "node.kubernetes.io/instance-type")));
        row.unwrap().rsplit(',').next().unwrap().parse::<f64>().unwrap()
    };
    let bill = |pool| claims.iter().filter(|claim| label(claim, POOL) == pool).map(price).sum();
    claims.iter().all(is_steady).then(|| POOLS.map(|(pool, ..)| bill(pool)))
}

/// Waits until each bill is within its tolerance of the figure, and stays there.
fn settles_at(sandbox: &Sandbox, figures: [f64; 3], tolerances: [f64; 3]) {
    let agrees = |bills: &Option<[f64; 3]>| {
        bills.is_some_and(|own| (0..3).all(|at| (own[at] - figures[at]).abs() <= tolerances[at]))
    };
    let bills_then = eventually_that(&format!("the pools cost {figures:?}"), || bills(sandbox), agrees);
    consistently("nothing more moves", 5, || bills(sandbox) == bills_then);
    println!("predicted {figures:.3?}, settled at {:.3?}", bills_then.unwrap());
}

#[test]
fn three_wasteful_fleets_settle_where_a_user_who_may_only_list_was_told_and_the_advice_pays() {
    let sandbox = Sandbox::builder().catalog(CATALOG).no_controller().start();
    let (workloads, kubeconfig) = (workloads(), lister(&sandbox));
    sandbox.apply(
        &(workloads.iter().map(|(.., manifest)| manifest.as_str()).collect::<String>()
            + &pdb("ledger", "maxUnavailable: 0")),
    );
    let pods = workloads.iter().map(|(_, replicas, _)| *replicas as usize).sum::<usize>();
    eventually_eq("the pending pods", pods, || {
        sandbox.list("pods").iter().filter(|pod| condition(pod, "PodScheduled")["status"] == "False").count()
    });
    sandbox.apply(&POOLS.map(|(name, instance_type, ..)| pool(name, Some(instance_type), "Never")).concat());
    let mut builder = sandbox.controller(&quick(&[]));
    for (app, replicas, _) in &workloads {
        sandbox.wait_for_pods(app, *replicas as usize);
    }
    eventually("the nodes are open", || !sandbox.list("nodes").iter().any(is_held));
    let before = wait_for("the fleets are steady", || bills(&sandbox));
    builder.process.terminate();
    sandbox.kubectl("delete deployment filler-1 filler-2 --cascade=foreground");
    sandbox.apply(&(pool("narrow", Some("medium"), "0s") + &pool("pinned", None, "0s") + &pool("spread", None, "0s")));

    let result = ask(&sandbox, &kubeconfig, &["savings", "--catalog", sandbox.catalog().to_str().unwrap()]);
    let of_pools = |field: &str| [0, 1, 2].map(|at| result["pools"][at][field].as_f64().unwrap());
    let (current, reachable) = (of_pools("current"), of_pools("reachable"));
    assert!((0..3).all(|at| (current[at] - before[at]).abs() < 1e-9 && reachable[at] < 0.8 * current[at]), "{result}");
    // With no catalogue, the prices are those that the controller left on its claims.
    assert_eq!(ask(&sandbox, &kubeconfig, &["status"])["cost"], result["current"]);

    // A pool with new nodes counts on a sixth of the payback time, so this stands for the 12 hours until it is all.
    let _controller = sandbox.controller(&quick(&["--consolidation-payback=24h"]));
    settles_at(&sandbox, reachable, reachable.map(|cost| 0.03 * cost));

    let advised = POOLS.map(|(_, _, code, object)| {
        let advice =
            result["advice"].as_array().unwrap().iter().find(|own| own["code"] == code && own["object"] == object);
        advice.unwrap_or_else(|| panic!("no {code} in {result}"))["savings"].as_f64().unwrap()
    });
    assert_eq!(result["advice"].as_array().unwrap().len(), POOLS.len(), "{result}");
    sandbox.apply(&(pool("narrow", None, "0s") + &pdb("ledger", "maxUnavailable: 1")));
    sandbox.kubectl("annotate pods -l app=report karpenter.sh/do-not-disrupt-");
    settles_at(&sandbox, [0, 1, 2].map(|at| reachable[at] - advised[at]), advised.map(|savings| 0.1 * savings));
}
