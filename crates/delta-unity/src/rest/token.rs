//! The bearer token, and where a new one comes from.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use delta_error::{Error, ErrorClass, Result};
use tokio::sync::Mutex;

/// Supplies the tokens with which a client signs in to Unity Catalog.
///
/// The source is asked before the first request, and again whenever the server rejects the token,
/// as it does once the token has expired.
#[async_trait]
pub trait TokenSource: Send + Sync {
    /// Returns a token that is valid now.
    ///
    /// # Errors
    ///
    /// An error fails the request, and its message is shown to the user.
    async fn token(&self) -> Result<String, Box<dyn std::error::Error + Send + Sync>>;
}

pub(crate) struct FixedToken(pub String);

#[async_trait]
impl TokenSource for FixedToken {
    async fn token(&self) -> Result<String, Box<dyn std::error::Error + Send + Sync>> {
        Ok(self.0.clone())
    }
}

/// A token source, and its last token.
pub(crate) struct Tokens {
    source: Arc<dyn TokenSource>,
    current: Mutex<Option<String>>,
}

impl fmt::Debug for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("***")
    }
}

impl Tokens {
    pub(crate) fn new(source: Arc<dyn TokenSource>) -> Self {
        Self { source, current: Mutex::default() }
    }

    /// Returns the current token. The source is asked only if there is none or it is `rejected`, so
    /// that parallel requests share one renewal.
    pub(super) async fn get(&self, rejected: Option<&str>) -> Result<String> {
        let mut current = self.current.lock().await;
        if let Some(token) = current.as_deref().filter(|token| Some(*token) != rejected) {
            return Ok(token.to_owned());
        }
        let failed = |problem| Error::new(ErrorClass::CatalogAuthenticationFailed, problem);
        let token = self.source.token().await;
        let token = token.map_err(|error| failed(format!("the token source failed: {error}")))?;
        let token = token.trim();
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(failed(
                "the token is empty, or has a space or another character that no token has. \
                 Give only the token itself"
                    .to_owned(),
            ));
        }
        Ok(current.insert(token.to_owned()).clone())
    }
}
