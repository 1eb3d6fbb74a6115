use serde_json::json;

use super::{MAX_OBJECT_BYTES, read_text};
use crate::cluster::{Document, Origin};

fn read(text: &str) -> Result<Vec<Document>, String> {
    let mut documents = Vec::new();
    let outcome = read_text(&Origin::file("f"), text, &mut |document| {
        document.known_kind()?;
        documents.push(document);
        Ok(())
    });
    outcome.map(|()| documents).map_err(|problem| problem.to_string())
}

fn titles(text: &str) -> Vec<String> {
    read(text).unwrap().iter().map(|document| format!("{} {}", document.origin, document.title())).collect()
}

const POD: &str = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: a\n";
const JSON_POD: &str = r#"{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a", "x": "}\"\\"}}"#;

#[test]
fn empty_documents_and_comments_are_passed_over() {
    assert_eq!(
        titles(&format!("---\n# Source: x\n---\n{POD}---\n\n---\n{POD}...\n")),
        ["f:4 Pod default/a", "f:11 Pod default/a"]
    );
    assert!(titles("").is_empty());
}

#[test]
fn lists_are_unpacked_in_every_form() {
    let yaml = "apiVersion: v1\nitems:\n- metadata: {name: a}\n- metadata: {name: b}\nkind: NodeList\n";
    assert_eq!(titles(yaml), ["f:3 Node a", "f:4 Node b"]);
    let list = format!("{{\"apiVersion\": \"v1\",\n\"items\": [\n{JSON_POD},\n{JSON_POD}\n], \"kind\": \"List\"}}");
    let nested = format!("{{\"kind\": \"List\", \"items\": [{list}]}}");
    for text in [list, nested, format!("[\n\n{JSON_POD},\n{JSON_POD}]"), format!("\n\n{JSON_POD}\n{JSON_POD}\n---\n")] {
        assert_eq!(titles(&text), ["f:3 Pod default/a", "f:4 Pod default/a"], "{text}");
    }
}

#[test]
fn anchors_and_merge_keys_are_expanded() {
    let text = format!("{POD}x: &base {{a: 1, b: no}}\ny:\n  <<: *base\n  a: 2\n  c:\n  d: !!str 3\n  a: 2\n");
    assert_eq!(read(&text).unwrap()[0].value()["y"], json!({"a": 2, "b": "no", "d": "3"}));
}

#[test]
fn a_field_is_found_on_its_line() {
    let yaml =
        format!("\n{POD}  labels:\n    a.b/c: x\nspec:\n  containers:\n  - name: one\n\n  - name: two\n    image: i\n");
    let document = &read(&yaml).unwrap()[0];
    let line = |path| document.origin_of(path).line.unwrap();
    assert_eq!((line("metadata.labels.a.b/c"), line("spec.containers[1].image: bad"), line("spec.absent")), (7, 13, 8));
}

#[test]
fn other_projects_kinds_are_not_mistaken_for_known_ones() {
    let text = "{apiVersion: serving.knative.dev/v1, kind: Service, metadata: {name: a}}";
    assert_eq!(read(text).unwrap()[0].kind, None);
}

#[test]
fn an_error_names_the_line_and_the_cause() {
    let cases = [
        (format!("{POD}{}", POD.replace("Pod", "Node")), "f:6: the key \"kind\" is also on line 2"),
        (POD.replace("Pod", "pod"), "f:2: pod a: kind: \"pod\" is not a kind; did you mean Pod?"),
        (POD.replace("Pod", "Deployment"), "f:1: Deployment a: apiVersion: a Deployment needs apps/v1"),
        (POD.replace("name: a", "nmae: a"), "f:3: Pod: metadata.name: it is missing"),
        (POD.replace("kind: Pod\n", ""), "f:1: the object has no kind"),
        (POD.replace(": a", ": {{ .Release.Name }}"), "f:4: this looks like a template"),
        (POD.replace("  name", "\u{a0}\u{a0}name"), "f:4: the text has non-breaking spaces"),
        (POD.replace(": ", ":\u{a0}").replace("metadata:\n", ""), "f:1: the text has non-breaking spaces"),
        (POD.replace("Pod", "Pods"), "f:2: Pods a: kind: \"Pods\" is not a kind; did you mean Pod?"),
        (POD.replace("Pod", "Ｐｏｄ"), "f:2: Ｐｏｄ a: kind: \"Ｐｏｄ\" is not a kind"),
        (format!("```yaml\n{POD}```\n"), "f:1: invalid YAML: remove Markdown's"),
        (format!("// pods\n{JSON_POD}"), "f:1: invalid JSON: expected a value, found a comment"),
        (format!("{POD}x: [\n"), "f:5: invalid YAML"),
        (format!("{POD}x: &x [*x]\n"), "f:5: an alias must come after"),
        (
            "apiVersion: v1\nitems:\n- {kind: Secret}\n".into(),
            "f:1: the list has no kind, so the file may have been cut",
        ),
        ("hello\n".into(), "f:1: this is not a Kubernetes object"),
        (format!("{{\"items\": [{JSON_POD},\n{{\"a\": [1"), "f:2: invalid JSON: the file ends inside"),
        (format!("{{\"items\": [{JSON_POD},\n]}}"), "f:2: invalid JSON: expected a value, found a closing bracket"),
        ("{\"a\":\n{\"b\":\n1,}}".into(), "f:3: invalid JSON: "),
    ];
    for (text, expected) in cases {
        let error = read(&text).unwrap_err();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn input_past_a_limit_is_refused() {
    let deep = "[".repeat(100_000);
    let levels: String = (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9))).collect();
    let cases = [
        (format!("{POD}x: {deep}"), "nesting is deeper than the limit"),
        (format!("{{\"x\": {deep}"), "nesting is deeper than the limit"),
        (format!("{POD}a0: &a0 lol\n{levels}"), "aliases expand past the limit"),
        (format!("{{\"x\": \"{}\"}}", "a".repeat(MAX_OBJECT_BYTES + 1)), "an object is larger than the limit"),
    ];
    for (text, expected) in cases {
        let error = read(&text).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}
