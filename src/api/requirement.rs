//! Label requirements as Kubernetes writes them.

use k8s_openapi::api::core::v1::NodeSelectorRequirement;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use crate::model::{Operator, Requirement, Selector, keys};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not an operator; write In, NotIn, Exists, DoesNotExist, Gt or Lt")]
pub struct OperatorError(String);

pub fn operator(text: &str) -> Result<Operator, OperatorError> {
    match text {
        "In" => Ok(Operator::In),
        "NotIn" => Ok(Operator::NotIn),
        "Exists" => Ok(Operator::Exists),
        "DoesNotExist" => Ok(Operator::DoesNotExist),
        "Gt" => Ok(Operator::Gt),
        "Lt" => Ok(Operator::Lt),
        "Gte" => Ok(Operator::Gte),
        "Lte" => Ok(Operator::Lte),
        _ => Err(OperatorError(text.to_owned())),
    }
}

/// A rule on a node's labels, under the canonical form of its key.
pub fn from_k8s(rule: &NodeSelectorRequirement) -> Result<Requirement, OperatorError> {
    Ok(Requirement::new(keys::canonical(&rule.key), operator(&rule.operator)?, rule.values.iter().flatten()))
}

/// A selector of pods or namespaces.
pub fn selector(selector: Option<&LabelSelector>) -> Result<Selector, OperatorError> {
    let Some(selector) = selector else { return Ok(Selector::Nothing) };
    let labels = selector.match_labels.iter().flatten().map(|(key, value)| Ok(Requirement::equals(key, value)));
    let expressions = (selector.match_expressions.iter().flatten())
        .map(|rule| Ok(Requirement::new(&rule.key, operator(&rule.operator)?, rule.values.iter().flatten())));
    labels.chain(expressions).collect::<Result<_, _>>().map(Selector::All)
}
