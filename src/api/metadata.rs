//! An object's `metadata`, read leniently: a fault elsewhere must not hide which object it is.

use serde_json::Value;

use crate::model::{Symbol, Time, Version};

#[derive(Clone, Copy)]
pub struct Metadata<'a>(&'a Value);

impl<'a> Metadata<'a> {
    pub fn of(object: &'a Value) -> Self {
        Self(&object["metadata"])
    }

    pub fn text(self, field: &str) -> Symbol {
        text(&self.0[field])
    }

    pub fn version(self) -> Version {
        Version(self.0["resourceVersion"].as_str().and_then(|text| text.parse().ok()).unwrap_or_default())
    }

    pub fn generation(self) -> i64 {
        self.0["generation"].as_i64().unwrap_or_default()
    }

    pub fn time(self, field: &str) -> Option<Time> {
        self.0[field].as_str()?.parse().ok()
    }

    pub fn is_deleting(self) -> bool {
        !self.0["deletionTimestamp"].is_null()
    }

    /// `labels` or `annotations`.
    pub fn pairs(self, field: &str) -> impl Iterator<Item = (Symbol, Symbol)> + use<'a> {
        self.0[field].as_object().into_iter().flatten().map(|(key, value)| (key.into(), text(value)))
    }

    pub fn finalizers(self) -> Vec<Symbol> {
        self.0["finalizers"].as_array().into_iter().flatten().map(text).collect()
    }
}

/// An unquoted `true` or number in a file stands for its text, so that such a protection still protects.
fn text(value: &Value) -> Symbol {
    match value {
        Value::String(text) => text.into(),
        Value::Null => Symbol::default(),
        other => other.to_string().into(),
    }
}
