//! The operators of label requirements.

use crate::model::Operator;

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
