//! A move finds room for what a pod's controller will make in its place.

use super::scene::Scene;
use super::stage::Stage;
use crate::harness::*;

#[test]
fn a_successor_follows_its_template() {
    Stage::start(&[]).play(scenarios![a_shrunk_pod_gets_room_for_its_template, a_template_that_names_a_node_keeps_it]);
}

fn a_shrunk_pod_gets_room_for_its_template(scene: &Scene) {
    let nodes = scene.start(&scene.pool("large", ""), &scene.deployment("jvm", 1, "3", ""), 1);
    let pod = scene.pods().remove(0);
    assert_eq!(pod["metadata"]["generation"], 1, "binding and starting a pod are no resize");
    let shrink = r#"[{"op": "replace", "path": "/spec/containers/0/resources/requests/cpu", "value": "1"}]"#;
    scene.run(&["patch", "pod", name(&pod), "--subresource=resize", "--type=json", "-p", shrink], "");
    scene.allow("small, medium, large");
    scene.consolidate("");
    scene.wait_until_gone(&nodes);
    scene.wait_for_pods(1);
    eventually_eq("the types", vec!["medium".to_owned()], || scene.types());
    assert_eq!(scene.launches(), 2);
}

fn a_template_that_names_a_node_keeps_it(scene: &Scene) {
    let nodes = scene.start(&scene.pool("large", ""), &scene.deployment("web", 1, "1", ""), 1);
    scene.apply(&scene.deployment("tied", 1, "100m", &format!("spec: {{nodeName: {}}}", nodes[0])));
    scene.wait_for_pods(2);
    scene.allow("small, medium, large");
    scene.consolidate("");
    scene.is_held_by("NoRoom", "tied");
    scene.scale("tied", 0);
    scene.wait_until_gone(&nodes);
}
