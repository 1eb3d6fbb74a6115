//! What a template said when a node was made from it, field by field.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Stored, Symbol};

/// Field paths with their values as text. A field that is unset or at its default is left out, so that a release
/// that adds a field drifts no node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint(pub BTreeMap<Symbol, Symbol>);

impl Fingerprint {
    /// Stored beside the hash. Karpenter's is `v3`, and hashes of different versions are never compared.
    pub const HASH_VERSION: &str = "tenon-v1";

    /// 64-bit FNV-1a over the sorted fields. It is stored, so it may never change.
    pub fn hash(&self) -> u64 {
        let bytes = self.0.iter().flat_map(|(path, value)| [path, value]).flat_map(|text| text.bytes().chain([0]));
        bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3))
    }

    /// Each field that differs, with its value here and in `other`.
    pub fn differences<'a>(
        &'a self,
        other: &'a Self,
    ) -> impl Iterator<Item = (&'a Symbol, Option<&'a Symbol>, Option<&'a Symbol>)> {
        let paths = self.0.keys().chain(other.0.keys().filter(|path| !self.0.contains_key(*path)));
        paths.map(|path| (path, self.0.get(path), other.0.get(path))).filter(|(_, old, new)| old != new)
    }
}

/// On a NodeClaim: the pool's template and the NodeClass that it was made from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub pool: Fingerprint,
    pub class: Fingerprint,
}

impl Stored for Stamp {
    const KEY: &'static str = "tenon.dev/template";
}
