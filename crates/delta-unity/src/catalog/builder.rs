//! The options with which a catalog is connected to.

use std::sync::Arc;
use std::time::Duration;

use delta_error::Result;
use delta_storage::cloud::Storage;

use super::UnityCatalog;
use crate::rest::{Api, Client, FixedToken, TokenSource, Tokens};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// Options for connecting to Unity Catalog. Made by [`UnityCatalog::builder`].
#[must_use]
pub struct UnityBuilder {
    url: String,
    catalog: String,
    tokens: Option<Tokens>,
    timeout: Duration,
    storage: Storage,
    storage_options: Vec<(String, String)>,
}

impl std::fmt::Debug for UnityBuilder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("UnityBuilder").field("catalog", &self.catalog).finish_non_exhaustive()
    }
}

impl UnityBuilder {
    pub(super) fn new(url: String, catalog: String) -> Self {
        Self {
            url,
            catalog,
            tokens: None,
            timeout: DEFAULT_TIMEOUT,
            storage: Storage::default(),
            storage_options: Vec::new(),
        }
    }

    /// Signs in with one token. Once it expires, requests fail.
    pub fn with_token(self, token: impl Into<String>) -> Self {
        self.with_token_source(Arc::new(FixedToken(token.into())))
    }

    /// Signs in with the tokens of `source`, which is asked again when a token has expired.
    pub fn with_token_source(self, source: Arc<dyn TokenSource>) -> Self {
        Self { tokens: Some(Tokens::new(source)), ..self }
    }

    /// Sets how long one request may take, in place of 30 seconds. A request that is throttled is
    /// repeated for up to twice as long.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Sets an option of the object stores, such as `aws_region` or `aws_endpoint`.
    pub fn with_storage_option(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.storage_options.push((key.into(), value.into()));
        self
    }

    /// Uses the options of `storage`, and stops connecting when its progress is cancelled.
    pub fn with_storage(self, storage: Storage) -> Self {
        Self { storage, ..self }
    }

    /// Checks that the server has the catalog, and returns it.
    ///
    /// # Errors
    ///
    /// Fails if the URL or an option is not valid, if a token would be sent over plain HTTP to
    /// another machine, or if the server does not answer, rejects the token or lacks the catalog.
    pub async fn connect(self) -> Result<UnityCatalog> {
        let Self { url, catalog, tokens, timeout, mut storage, storage_options } = self;
        for (key, value) in storage_options {
            storage.set(&key, Some(&value))?;
        }
        let client = Client::new(&url, tokens, timeout)?;
        let api = Api::connect(client, &catalog, storage.progress().clone()).await?;
        Ok(UnityCatalog::new(api, storage))
    }
}
