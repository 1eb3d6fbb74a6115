//! Annotations, and the typed records that Tenon keeps in them.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Symbol;

/// A record kept as JSON in one annotation. Its form is a stored format: add optional fields, never rename one.
pub trait Stored: Serialize + DeserializeOwned {
    const KEY: &'static str;
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Annotations(BTreeMap<Symbol, Symbol>);

impl Annotations {
    pub fn get(&self, key: &str) -> Option<&Symbol> {
        self.0.get(key)
    }

    /// Any letter case counts: a protection that is misspelt so slightly must still protect.
    pub fn is_true(&self, key: &str) -> bool {
        self.get(key).is_some_and(|value| value.trim().eq_ignore_ascii_case("true"))
    }

    /// Any value but `false` counts: whoever wrote a duration or `yes` there meant to keep the node.
    pub fn protects(&self, key: &str) -> bool {
        self.get(key).is_some_and(|value| !value.trim().eq_ignore_ascii_case("false"))
    }

    pub fn set(&mut self, key: impl Into<Symbol>, value: impl Into<Symbol>) {
        self.0.insert(key.into(), value.into());
    }

    pub fn remove(&mut self, key: &str) {
        self.0.remove(key);
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Symbol, &Symbol)> {
        self.0.iter()
    }

    /// Whether the record is there, readable or not.
    pub fn has<T: Stored>(&self) -> bool {
        self.0.contains_key(T::KEY)
    }

    /// The record, unless it is absent or has been edited into something else.
    pub fn read<T: Stored>(&self) -> Option<T> {
        serde_json::from_str(self.get(T::KEY)?).ok()
    }

    pub fn write<T: Stored>(&mut self, record: &T) {
        if let Ok(json) = serde_json::to_string(record) {
            self.set(T::KEY, json);
        }
    }

    pub fn erase<T: Stored>(&mut self) {
        self.remove(T::KEY);
    }
}

impl<K: Into<Symbol>, V: Into<Symbol>> FromIterator<(K, V)> for Annotations {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
    }
}
