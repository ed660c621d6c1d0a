//! Credentials from the command that a profile names in `credential_process`.
//!
//! <https://docs.aws.amazon.com/sdkref/latest/guide/feature-process-credentials.html>

use std::fmt;
use std::process::{Command, Stdio};
use std::sync::Arc;

use async_trait::async_trait;
use chrono::{DateTime, TimeDelta, Utc};
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use serde::Deserialize;
use tokio::sync::Mutex;

/// Credentials are renewed this long before they expire, or after half of their lifetime if that is
/// later.
const RENEWAL_MARGIN: TimeDelta = TimeDelta::minutes(5);

/// A credential provider that runs a command, and caches its result until renewal is due.
pub(super) struct ProcessCredentials {
    command: String,
    current: Mutex<Option<Issued>>,
}

struct Issued {
    credential: Arc<AwsCredential>,
    renew_at: Option<DateTime<Utc>>,
}

/// The JSON that the command prints.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ProcessOutput {
    version: u32,
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
    expiration: Option<String>,
}

/// Why the command gave no credentials. No variant quotes the command or its output, since either
/// may hold a secret.
#[derive(Debug, thiserror::Error)]
enum ProcessError {
    #[error("the profile's credential_process has a quote that is not closed")]
    Quotes,
    #[error("the profile's credential_process cannot be started: {0}")]
    Start(#[from] std::io::Error),
    #[error("the profile's credential_process has failed ({0})")]
    Exit(std::process::ExitStatus),
    #[error(
        "the profile's credential_process must print JSON with Version 1, AccessKeyId, SecretAccessKey \
         and any Expiration in RFC 3339"
    )]
    Output,
}

impl ProcessCredentials {
    pub(super) fn new(command: &str) -> Self {
        Self { command: command.to_owned(), current: Mutex::default() }
    }

    async fn issue(&self) -> Result<Issued, ProcessError> {
        let words = shell_words::split(&self.command).map_err(|_| ProcessError::Quotes)?;
        let mut command = Command::new(words.first().map_or("", String::as_str));
        // Our stdin may hold the SQL script, so the command must not read it. Its stderr is shown
        // to the user.
        command.args(words.iter().skip(1)).stdin(Stdio::null()).stderr(Stdio::inherit());
        let output = tokio::task::spawn_blocking(move || command.output()).await;
        let output = output.map_err(std::io::Error::from)??;
        if !output.status.success() {
            return Err(ProcessError::Exit(output.status));
        }
        let printed = serde_json::from_slice::<ProcessOutput>(&output.stdout).ok();
        let printed = printed.filter(|printed| printed.version == 1).ok_or(ProcessError::Output)?;
        let expiration = printed.expiration.map(|text| text.parse::<DateTime<Utc>>());
        let expiration = expiration.transpose().map_err(|_| ProcessError::Output)?;
        Ok(Issued {
            renew_at: expiration.map(|end| end - RENEWAL_MARGIN.min((end - Utc::now()) / 2)),
            credential: Arc::new(AwsCredential {
                key_id: printed.access_key_id,
                secret_key: printed.secret_access_key,
                token: printed.session_token,
            }),
        })
    }
}

impl fmt::Debug for ProcessCredentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProcessCredentials").finish_non_exhaustive()
    }
}

#[async_trait]
impl CredentialProvider for ProcessCredentials {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut current = self.current.lock().await;
        current.take_if(|issued| issued.renew_at.is_some_and(|time| time <= Utc::now()));
        let issued = match current.take() {
            Some(issued) => issued,
            None => self.issue().await.map_err(|error| object_store::Error::Generic {
                store: "S3",
                source: error.into(),
            })?,
        };
        Ok(Arc::clone(&current.insert(issued).credential))
    }
}
