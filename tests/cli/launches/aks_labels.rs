//! The labels that AKS puts on every node, and that no catalogue lists.

use super::*;

const AZURE: &str = "name,cpu,memory,price,spot_price,karpenter.azure.com/sku-family\nD2,2,8Gi,0.1,0.03,D\n";

fn selecting(app: &str, label: &str) -> String {
    deployment(app, 1, "cpu: 1", &format!("nodeSelector: {{kubernetes.azure.com/{label}}}"))
}

#[test]
fn a_priority_selects_the_capacity_type_of_an_azure_size() {
    let pool = node_pool("default", &requiring(&rule(CAPACITY, "In", "spot, on-demand")));
    for key in ["priority", "scalesetpriority"] {
        let pods = selecting("safe", &format!("{key}: regular")) + &selecting("cheap", &format!("{key}: spot"));
        let azure = plan_with(pool.clone() + &pods, AZURE, "");
        assert_eq!([azure.of("safe", "capacityType"), azure.of("cheap", "capacityType")], [["on-demand"], ["spot"]]);
        assert_eq!(plan(pool.clone() + &pods).types(), NONE, "another cloud's types have no such label");
    }
    let wary = deployment("web", 1, "cpu: 1", &node_rule("kubernetes.azure.com/scalesetpriority", "NotIn", "spot"));
    assert_eq!(plan_with(pool + &wary, AZURE, "").launched("capacityType"), ["on-demand"]);
}

#[test]
fn the_mode_is_user_unless_the_pool_says_otherwise() {
    let pods = selecting("web", "mode: user") + &selecting("dns", "mode: system");
    let silent = plan_with(any_pool() + &pods, AZURE, "");
    assert_eq!((silent.of("web", "nodePool"), silent.of("dns", "nodePool")), (vec!["default"], vec![]));
    let labelled = "template: {metadata: {labels: {kubernetes.azure.com/mode: system}}}".to_owned();
    for spec in [labelled, requiring(&rule("kubernetes.azure.com/mode", "In", "system"))] {
        let both = plan_with(any_pool() + &node_pool("system", &spec) + &pods, AZURE, "");
        assert_eq!([both.of("web", "nodePool"), both.of("dns", "nodePool")], [["default"], ["system"]]);
    }
}

#[test]
fn a_daemon_set_that_selects_the_mode_takes_room_on_a_new_node() {
    let agent = daemon_set("agent", "cpu: 1", "nodeSelector: {kubernetes.azure.com/mode: user}");
    assert_eq!(plan_with(any_pool() + &agent + &deployment("web", 2, "cpu: 1", ""), AZURE, "").types(), ["D2", "D2"]);
}
