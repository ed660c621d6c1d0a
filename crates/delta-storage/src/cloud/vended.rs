//! Short-lived credentials that a catalog vends for one table, and their renewal.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use chrono::Utc;
use delta_error::{Error, ErrorClass, Result};
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use object_store::azure::AzureCredential;
use object_store::gcp::GcpCredential;
use percent_encoding::percent_decode_str;
use tokio::sync::Mutex;

/// Credentials are renewed this long before they expire, or after half of their lifetime if that is
/// later. A request that is retried keeps its signature, so this exceeds the time for retries.
const RENEWAL_MARGIN_MILLIS: i64 = 5 * 60 * 1000;

/// The least time between two renewals. It bounds the requests to a catalog that fails, or that
/// vends credentials which this machine's clock takes for expired.
const MIN_RENEWAL_MILLIS: i64 = 500;

/// What credentials must allow.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Reading and listing files.
    Read,
    /// Also creating and deleting files.
    ReadWrite,
}

/// The secret of one cloud. It has no `Debug`, so that it cannot end up in a message.
#[derive(Clone)]
#[non_exhaustive]
pub enum Secret {
    /// Temporary keys for S3.
    Aws {
        /// The access key's id.
        key_id: String,
        /// The secret access key.
        secret_key: String,
        /// The session token.
        session_token: Option<String>,
    },
    /// A shared access signature for Azure, as a URL's query.
    AzureSas(String),
    /// An OAuth token for GCS.
    GoogleToken(String),
}

/// A secret, and when it stops working.
#[derive(Clone)]
pub struct Vended {
    /// The secret.
    pub secret: Secret,
    /// The time of expiry in milliseconds since 1970, if there is one.
    pub expires_at: Option<i64>,
}

/// Vends the credentials for one table.
#[async_trait]
pub trait Vendor: Send + Sync {
    /// Asks for new credentials. Returns `None` if the catalog has none for the table.
    ///
    /// # Errors
    ///
    /// Fails if the catalog refuses, or cannot be asked.
    async fn vend(&self, access: Access) -> Result<Option<Vended>>;
}

/// The credentials of one table, which are kept in memory and renewed before they expire.
/// Credentials for writing are asked for only when a file is written.
pub struct VendedCredentials {
    /// Identifies these credentials in a cache of clients.
    pub(super) id: String,
    vendor: Arc<dyn Vendor>,
    reading: Mutex<Option<Current>>,
    writing: Mutex<Option<Current>>,
}

struct Current {
    vended: Vended,
    renew_at: i64,
}

impl Current {
    fn new(vended: Vended) -> Self {
        let now = Utc::now().timestamp_millis();
        let renew_at = vended.expires_at.map_or(i64::MAX, |expiry| {
            let lifetime = expiry.saturating_sub(now);
            let kept = (lifetime / 2).max(lifetime.saturating_sub(RENEWAL_MARGIN_MILLIS));
            now.saturating_add(kept.max(MIN_RENEWAL_MILLIS))
        });
        Self { vended, renew_at }
    }

    fn has_expired(&self) -> bool {
        self.vended.expires_at.is_some_and(|expiry| expiry <= Utc::now().timestamp_millis())
    }
}

impl fmt::Debug for VendedCredentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("VendedCredentials")
    }
}

impl VendedCredentials {
    /// Creates credentials that `vendor` is asked for when they are first needed.
    pub fn new(vendor: Arc<dyn Vendor>) -> Self {
        let id = format!("vended:{}", uuid::Uuid::new_v4());
        Self { id, vendor, reading: Mutex::default(), writing: Mutex::default() }
    }

    /// Returns a secret that has not expired, or `None` if the vendor has never had one.
    pub(super) async fn secret(&self, access: Access) -> Result<Option<Secret>> {
        // The lock is held during a renewal, so that parallel requests share one.
        let mut current = match access {
            Access::Read => self.reading.lock().await,
            Access::ReadWrite => self.writing.lock().await,
        };
        let now = Utc::now().timestamp_millis();
        if current.as_ref().is_none_or(|current| current.renew_at <= now) {
            *current = match (self.vendor.vend(access).await, current.as_ref()) {
                (Ok(Some(vended)), _) => Some(Current::new(vended)),
                (Ok(None), None) => None,
                (Ok(None), Some(_)) => return Err(none_vended()),
                // A catalog that is down for a moment does not stop a statement whose credentials
                // still work. One that has withdrawn access does.
                (Err(error), Some(old))
                    if error.class() == ErrorClass::CatalogRequestFailed && !old.has_expired() =>
                {
                    Some(Current::new(old.vended.clone()))
                }
                (Err(error), _) => return Err(error),
            };
        }
        Ok(current.as_ref().map(|current| current.vended.secret.clone()))
    }

    pub(super) async fn required_secret(&self, access: Access) -> Result<Secret> {
        self.secret(access).await?.ok_or_else(none_vended)
    }
}

fn none_vended() -> Error {
    Error::new(
        ErrorClass::CatalogAccessDenied,
        "the catalog has given no credentials for the table's store. Ask its administrator",
    )
}

/// Gives the client of a cloud the credentials for one kind of access.
pub(super) struct Provider<Credential> {
    credentials: Arc<VendedCredentials>,
    access: Access,
    convert: fn(Secret) -> Option<Credential>,
}

impl<Credential> fmt::Debug for Provider<Credential> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.credentials.fmt(f)
    }
}

impl<Credential> Provider<Credential> {
    pub(super) fn new(
        (credentials, access): (&Arc<VendedCredentials>, Access),
        convert: fn(Secret) -> Option<Credential>,
    ) -> Arc<Self> {
        Arc::new(Self { credentials: Arc::clone(credentials), access, convert })
    }
}

#[async_trait]
impl<Credential> CredentialProvider for Provider<Credential> {
    type Credential = Credential;

    async fn get_credential(&self) -> object_store::Result<Arc<Credential>> {
        let secret = self.credentials.required_secret(self.access).await;
        let credential = secret.and_then(|secret| (self.convert)(secret).ok_or_else(none_vended));
        credential.map(Arc::new).map_err(|error| object_store::Error::Generic {
            store: "catalog",
            source: Box::new(error),
        })
    }
}

pub(super) fn for_s3(secret: Secret) -> Option<AwsCredential> {
    let Secret::Aws { key_id, secret_key, session_token } = secret else { return None };
    Some(AwsCredential { key_id, secret_key, token: session_token })
}

pub(super) fn for_azure(secret: Secret) -> Option<AzureCredential> {
    let Secret::AzureSas(query) = secret else { return None };
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let pairs = query.trim_start_matches('?').split('&').filter_map(|pair| pair.split_once('='));
    Some(AzureCredential::SASToken(
        pairs.map(|(key, value)| (decode(key), decode(value))).collect(),
    ))
}

pub(super) fn for_google(secret: Secret) -> Option<GcpCredential> {
    let Secret::GoogleToken(bearer) = secret else { return None };
    Some(GcpCredential { bearer })
}
