//! Warnings about containers' requests and limits whose unit is likely a slip.

use serde_json::Value;

use super::finding::Code;
use super::review::Review;
use crate::api::quantity;
use crate::model::{MEMORY, STORAGE};

/// Where the kinds that hold a pod's spec keep it.
const POD_SPECS: [&str; 3] = ["spec", "spec.template.spec", "template.spec"];
/// No container starts in less. `512m` is half a byte, and `512` is 512 bytes.
const LEAST_BYTES: i64 = 1 << 20;

pub fn check(review: &mut Review) {
    for document in review.documents.values() {
        let object = document.value();
        for (path, container) in containers(&object) {
            for (list, name) in ["requests", "limits"].into_iter().flat_map(|list| [(list, MEMORY), (list, STORAGE)]) {
                let amount = &container["resources"][list][name];
                let text = amount.as_str().map_or_else(|| amount.to_string(), str::to_owned);
                if quantity::parse(name, &text).is_ok_and(|bytes| (1..LEAST_BYTES).contains(&bytes)) {
                    let field = format_args!("{path}.resources.{list}.{name}");
                    let message = format_args!("{text} is less than one mebibyte; write a unit such as Mi or Gi");
                    review.findings.add(Code::SuspectRequest, document, field, message);
                }
            }
        }
    }
}

/// Each container of the object, with its path.
fn containers(object: &Value) -> impl Iterator<Item = (String, &Value)> {
    let paths =
        POD_SPECS.into_iter().flat_map(|spec| ["containers", "initContainers"].map(|list| format!("{spec}.{list}")));
    paths.flat_map(move |path| {
        let list = path.split('.').fold(object, |value, field| &value[field]).as_array().into_iter().flatten();
        list.enumerate().map(move |(index, container)| (format!("{path}[{index}]"), container))
    })
}
