//! What the API server makes of one request.

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::lifecycle::Outcome;

/// An object or a Status. It stays text until it is read into the model, and most of it never is.
pub struct Answer {
    pub json: String,
    pub is_deleted: bool,
    pub has_finalizers: bool,
}

impl TryFrom<String> for Answer {
    type Error = Miss;

    fn try_from(json: String) -> Result<Self, Miss> {
        #[derive(Deserialize)]
        struct Outline {
            metadata: Metadata,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Metadata {
            deletion_timestamp: Option<IgnoredAny>,
            finalizers: Option<Vec<IgnoredAny>>,
        }
        let Outline { metadata } = serde_json::from_str(&json)
            .map_err(|error| Miss::NoAnswer(format!("the answer is no Kubernetes object: {error}")))?;
        let has_finalizers = metadata.finalizers.is_some_and(|finalizers| !finalizers.is_empty());
        Ok(Self { json, is_deleted: metadata.deletion_timestamp.is_some(), has_finalizers })
    }
}

/// A request that brought no object.
pub enum Miss {
    Status(u16, String),
    NoAnswer(String),
}

impl From<kube::Error> for Miss {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => {
                let causes = status.details.iter().flat_map(|details| &details.causes).map(|cause| &cause.message);
                let news = causes.filter(|cause| !status.message.contains(*cause));
                Self::Status(status.code, news.fold(status.message.clone(), |all, cause| format!("{all} {cause}")))
            }
            other => Self::NoAnswer(other.to_string()),
        }
    }
}

impl From<Miss> for Outcome {
    fn from(miss: Miss) -> Self {
        match miss {
            Miss::Status(400 | 403 | 404 | 413 | 422, message) => Self::Refused(message),
            Miss::Status(_, message) | Miss::NoAnswer(message) => Self::Failed(message),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_a_held_object_from_one_that_is_gone_and_takes_no_other_text_for_an_answer() {
        let read = |json: &str| Answer::try_from(json.to_owned()).ok().map(|own| (own.is_deleted, own.has_finalizers));
        assert_eq!(read(r#"{"metadata": {"deletionTimestamp": "t", "finalizers": ["f"]}}"#), Some((true, true)));
        assert_eq!(read(r#"{"metadata": {"deletionTimestamp": "t", "finalizers": []}}"#), Some((true, false)));
        assert_eq!(read(r#"{"metadata": {"deletionTimestamp": null, "finalizers": null}}"#), Some((false, false)));
        assert_eq!(read(r#"{"kind": "Status", "metadata": {}}"#), Some((false, false)));
        assert_eq!([read("<html>"), read("{}"), read(r#"{"metadata": {}"#)], [None; 3]);
    }
}
