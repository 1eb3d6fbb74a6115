//! Reads a long list from the API server a page at a time.

use std::fmt::Debug;

use kube::api::{Api, ListParams};
use serde::de::DeserializeOwned;

pub struct Pages<K> {
    api: Api<K>,
    /// `None` after the last page.
    request: Option<ListParams>,
}

impl<K: Clone + DeserializeOwned + Debug> Pages<K> {
    pub fn new(api: Api<K>, size: u32) -> Self {
        Self { api, request: Some(ListParams::default().limit(size)) }
    }

    /// The next page's objects, or `None` once there are no more.
    pub async fn next(&mut self) -> kube::Result<Option<Vec<K>>> {
        let Some(request) = &self.request else { return Ok(None) };
        let list = self.api.list(request).await?;
        let token = list.metadata.continue_.filter(|token| !token.is_empty());
        self.request = token.map(|token| request.clone().continue_token(&token));
        Ok(Some(list.items))
    }
}
