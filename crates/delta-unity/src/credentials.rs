//! Asks Unity Catalog for the storage credentials of one table.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use delta_catalog::Name;
use delta_error::{Error, ErrorClass, Result};
use delta_storage::Progress;
use delta_storage::cloud::{Access, Secret, Vended, VendedCredentials, Vendor};
use percent_encoding::percent_decode_str;
use serde_json::json;

use crate::rest::model::{Credentials, GeneralCredentials};
use crate::rest::{Api, Request};

/// What the credentials are for.
pub(crate) enum Subject {
    /// A table, which is only staged until `is_created` is set.
    Table { name: Name, id: String, is_created: Arc<AtomicBool> },
    /// The folder of an external table that is about to be registered.
    Path,
}

struct TableVendor {
    api: Api,
    location: String,
    subject: Subject,
}

/// Returns the credentials for `subject`, which lies at `location`. No request is sent yet.
pub(crate) fn of(api: &Api, location: &str, subject: Subject) -> Arc<VendedCredentials> {
    // The credentials outlive the statement, so its cancellation must not stop their renewal.
    let api = api.with_progress(&Progress::default());
    let vendor = TableVendor { api, location: location.to_owned(), subject };
    Arc::new(VendedCredentials::new(Arc::new(vendor)))
}

#[async_trait]
impl Vendor for TableVendor {
    async fn vend(&self, access: Access) -> Result<Option<Vended>> {
        let operation = match access {
            Access::Read => "READ",
            Access::ReadWrite => "READ_WRITE",
        };
        if let Some(request) = self.delta_request(operation).filter(|_| self.api.has_delta_api()) {
            match self.api.send(request).await {
                Err(failure) if failure.is_not_served() => {}
                answer => return self.choose(answer?),
            }
        }
        let GeneralCredentials { expiration_time, clouds } =
            self.api.send(self.general_request(operation).repeatable()).await?;
        let text = |cloud: &str, key: &str| Some(clouds.get(cloud)?[key].as_str()?.to_owned());
        let aws = |key| text("aws_temp_credentials", key);
        let secret = secret_of(
            [aws("access_key_id"), aws("secret_access_key"), aws("session_token")],
            text("azure_user_delegation_sas", "sas_token"),
            text("gcp_oauth_token", "oauth_token"),
        );
        self.vended(secret, clouds.values().any(|cloud| cloud.is_object()), expiration_time)
    }
}

impl TableVendor {
    /// Returns `None` for a path, whose endpoint the open-source server names but does not have.
    fn delta_request(&self, operation: &str) -> Option<Request> {
        let Subject::Table { name, id, is_created } = &self.subject else { return None };
        if !is_created.load(Ordering::Acquire) {
            return Some(Request::get(Api::staging_credentials_path(id)));
        }
        let path = format!("{}/credentials", self.api.delta_table_path(name));
        Some(Request::get(path).with_query("operation", operation))
    }

    fn general_request(&self, operation: &str) -> Request {
        match &self.subject {
            Subject::Table { id, .. } => Request::post(
                "temporary-table-credentials".to_owned(),
                &json!({"table_id": id, "operation": operation}),
            ),
            // This needs the privilege to create a table there, and not that to read any file.
            Subject::Path => Request::post(
                "temporary-path-credentials".to_owned(),
                &json!({"url": self.location, "operation": "PATH_CREATE_TABLE"}),
            ),
        }
    }

    /// Chooses the credential with the longest prefix of the table's location.
    fn choose(&self, answer: Credentials) -> Result<Option<Vended>> {
        let all = answer.storage_credentials;
        let has_any = all.iter().any(|one| one.config.values().any(Option::is_some));
        let location = as_folder(&self.location);
        let covering = all.into_iter().filter(|one| location.starts_with(&as_folder(&one.prefix)));
        let Some(best) = covering.max_by_key(|one| one.prefix.len()) else {
            return self.vended(None, has_any, None);
        };
        let text = |key: &str| best.config.get(key).cloned().flatten();
        let secret = secret_of(
            ["s3.access-key-id", "s3.secret-access-key", "s3.session-token"].map(text),
            text("azure.sas-token"),
            text("gcs.oauth-token"),
        );
        self.vended(secret, has_any, best.expiration_time_ms)
    }

    /// Fails if the catalog has vended something that is of no use, so that the user's own
    /// credentials do not silently take its place.
    fn vended(
        &self,
        secret: Option<Secret>,
        has_any: bool,
        expires_at: Option<i64>,
    ) -> Result<Option<Vended>> {
        if secret.is_none() && has_any {
            let problem = format!(
                "the credentials that Unity Catalog has given are not for `{}`, or are not S3 \
                 keys, an Azure SAS or a GCS token. Ask the catalog's administrator",
                self.location
            );
            return Err(Error::new(ErrorClass::InvalidStorageConfiguration, problem));
        }
        Ok(secret.map(|secret| Vended { secret, expires_at }))
    }
}

fn secret_of(
    [key_id, secret_key, session_token]: [Option<String>; 3],
    azure: Option<String>,
    google: Option<String>,
) -> Option<Secret> {
    let session_token = session_token.filter(|token| !token.is_empty());
    let aws = key_id.zip(secret_key);
    aws.map(|(key_id, secret_key)| Secret::Aws { key_id, secret_key, session_token })
        .or(azure.map(Secret::AzureSas))
        .or(google.map(Secret::GoogleToken))
}

/// Returns a URL in the form in which prefixes are compared: decoded, and ending in a slash.
fn as_folder(url: &str) -> String {
    let url = percent_decode_str(url).decode_utf8_lossy().replacen("s3a://", "s3://", 1);
    format!("{}/", url.trim_end_matches('/'))
}
