//! The contract that every provider keeps, run against each through NodeClaims made by hand.

use serde_json::Value;

use crate::azure::double::{Double, Refusal, Step};
use crate::harness::*;

const FLAGS: &[&str] = &["--disable-leader-election", "--garbage-collection-interval=2s"];

/// A cloud, seen from outside the controller.
trait Provider {
    fn controller(&self, sandbox: &Sandbox) -> Controller;
    /// How many machines it holds a record of, in any state.
    fn machines(&self, sandbox: &Sandbox) -> usize;
    /// While this is on, a launch makes its machine but does not finish.
    fn stall(&self, sandbox: &Sandbox, on: bool);
    /// Its cheapest type, which this sells out, and the next.
    fn sell_out_cheapest(&self, sandbox: &Sandbox) -> [&'static str; 2];
    /// Takes the VM of its one machine away, without notice.
    fn lose_machine(&self, sandbox: &Sandbox) {
        sandbox.kubectl("delete simulatedmachines --all");
    }
}

struct Simulated;

impl Provider for Simulated {
    fn controller(&self, sandbox: &Sandbox) -> Controller {
        sandbox.controller(FLAGS)
    }

    fn machines(&self, sandbox: &Sandbox) -> usize {
        sandbox.list("simulatedmachines").len()
    }

    fn stall(&self, sandbox: &Sandbox, on: bool) {
        sandbox.fault("slow", &format!("type: SlowLaunch, duration: {}", if on { "1h" } else { "0s" }));
    }

    fn sell_out_cheapest(&self, sandbox: &Sandbox) -> [&'static str; 2] {
        sandbox.fault("sold-out", "type: NoStock, instanceType: small");
        ["small", "medium"]
    }
}

impl Provider for Double {
    fn controller(&self, sandbox: &Sandbox) -> Controller {
        self.controller(sandbox, FLAGS).ready()
    }

    fn machines(&self, _: &Sandbox) -> usize {
        self.machines().len()
    }

    fn stall(&self, _: &Sandbox, on: bool) {
        self.azure().is_stalled = on;
    }

    fn sell_out_cheapest(&self, _: &Sandbox) -> [&'static str; 2] {
        let refusal = Refusal {
            of: &["Standard_D2s_v5"],
            code: "AllocationFailed",
            message: "No capacity.",
            step: Step::Allocation,
        };
        self.azure().refusals.push(refusal);
        ["Standard_D2s_v5", "Standard_E2s_v5"]
    }

    fn lose_machine(&self, sandbox: &Sandbox) {
        self.azure()
            .machines
            .values_mut()
            .for_each(|own| own.record["properties"]["status"]["vmState"] = "Deleted".into());
        sandbox.kubectl("delete simulatedmachines --all");
    }
}

fn claim(name: &str) -> String {
    let spec = "spec: {requirements: [], taints: [{key: team, value: a, effect: NoSchedule}]}";
    object("karpenter.sh/v1", "NodeClaim", name, &format!("metadata: {{labels: {{team: a}}}}, {spec}"))
}

fn ready(sandbox: &Sandbox, claim: &str) -> Value {
    eventually_that(
        "the claim is Ready",
        || sandbox.get(&format!("nodeclaim/{claim}")),
        |claim| is_true(claim, "Ready"),
    )
}

fn keeps_the_contract(sandbox: &Sandbox, provider: &impl Provider) {
    const TYPE: &str = "node.kubernetes.io/instance-type";
    const LONG_NAME: &str = "a.claim.whose.name.is.longer.than.any.cloud.or.label.would.take.for.a.machine";

    // A launch that is cut short is taken up again, and buys no second machine.
    let mut controller = provider.controller(sandbox);
    provider.stall(sandbox, true);
    sandbox.apply(&claim(LONG_NAME));
    eventually_eq("the number of machines", 1, || provider.machines(sandbox));
    controller.process.kill();
    provider.stall(sandbox, false);
    let mut controller = provider.controller(sandbox);
    let first = ready(sandbox, LONG_NAME);
    assert_eq!(provider.machines(sandbox), 1);

    // The claim describes its node.
    let node = sandbox.get(&format!("node/{}", text(&first["status"]["nodeName"])));
    assert_eq!(first["status"]["providerID"], node["spec"]["providerID"]);
    for key in [TYPE, "topology.kubernetes.io/zone", "karpenter.sh/capacity-type", "kubernetes.io/arch", "team"] {
        assert!(!label(&first, key).is_empty() && label(&first, key) == label(&node, key), "{key}");
    }
    assert!(has_taint(&node, "team") && !has_taint(&node, "karpenter.sh/unregistered"));
    assert!(first["status"]["imageID"].is_string() && first["status"]["capacity"]["cpu"] == "2");

    // What is sold out leaves nothing behind, and the next choice is bought.
    let [cheapest, next] = provider.sell_out_cheapest(sandbox);
    sandbox.apply(&claim("second"));
    assert_eq!([label(&first, TYPE), label(&ready(sandbox, "second"), TYPE)], [cheapest, next]);
    eventually_eq("the number of machines", 2, || provider.machines(sandbox));

    // A claim goes only after its machine, and takes no other with it.
    sandbox.kubectl(&format!("delete nodeclaim/{LONG_NAME} --timeout=180s"));
    assert_eq!(provider.machines(sandbox), 1);

    // A machine that has died is found, and its record and its claim are removed.
    controller.process.kill();
    provider.lose_machine(sandbox);
    eventually("its node is not Ready", || !is_true(&sandbox.list("nodes")[0], "Ready"));
    let _controller = provider.controller(sandbox);
    sandbox.wait_until_empty();
    assert_eq!(provider.machines(sandbox), 0);
}

#[test]
fn the_simulated_cloud_keeps_the_contract() {
    keeps_the_contract(&Sandbox::builder().no_controller().start(), &Simulated);
}

#[test]
fn azure_keeps_the_contract() {
    let sandbox = Sandbox::builder().no_controller().start();
    keeps_the_contract(&sandbox, &Double::start().serving(Some(&sandbox)));
}

#[test]
fn the_simulated_cloud_installs_its_crds_honours_quotas_and_reservations_and_refuses_a_real_cluster() {
    let catalog = "name,cpu,memory,price,reservation_price,reservation_count\nonly,2,8Gi,0.1,0.01,1\n";
    let sandbox = Sandbox::builder().catalog(catalog).no_controller().start();
    sandbox.kubectl("delete crd simulatedmachines.tenon.dev simulatedfaults.tenon.dev");
    sandbox
        .kubectl("create clusterrolebinding installer --clusterrole=cluster-admin --serviceaccount=kube-system:tenon");
    let mut controller = sandbox.controller(&[]);
    sandbox.fault("quota", "type: Quota, capacityType: on-demand, cores: 4");
    let any = "spec: {requirements: [{key: karpenter.sh/capacity-type, operator: Exists}]}";
    sandbox.apply(&["a", "b", "c", "d"].map(|name| object("karpenter.sh/v1", "NodeClaim", name, any)).concat());
    eventually("one claim finds no machine", || sandbox.list("nodeclaims").len() == 3);
    eventually_eq("what was bought", ["on-demand", "on-demand", "reserved"], || {
        let mut kinds: Vec<_> =
            sandbox.list("nodes").iter().map(|node| label(node, "karpenter.sh/capacity-type").to_owned()).collect();
        kinds.sort();
        kinds
    });

    controller.process.terminate();
    sandbox.apply(&claim("real"));
    sandbox.patch(
        "nodeclaim/real --subresource=status",
        serde_json::json!({"status": {"providerID": "aws:///us-east-1a/i-1"}}),
    );
    let mut controller = sandbox.spawn_controller(tenon().args(["run", "--provider", "simulated"]));
    assert_eq!(controller.process.wait().code(), Some(1));
    assert!(controller.process.log().contains("NodeClaim real has a real machine"));
}
