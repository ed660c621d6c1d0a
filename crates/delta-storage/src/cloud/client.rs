//! Builds the client of a cloud store from the options that were chosen for it.

use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use delta_error::{Error, ErrorClass, Result};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::{BackoffConfig, ClientOptions, ObjectStore, RetryConfig};
use url::{Position, Url};

use super::aws_process::ProcessCredentials;
use super::aws_profile::PROCESS;
use super::azure;
use super::http::Connector;
use super::options::{Cloud, Options, STALL_TIMEOUT};
use super::vended::{self, Access, Provider, VendedCredentials};

const DEFAULT_STALL_TIMEOUT: Duration = Duration::from_secs(30);

/// The retry policy for requests. A store that throttles requests needs time to scale up, so
/// `max_retries` is high enough that `retry_timeout` is what ends the retries.
const RETRY: RetryConfig = RetryConfig {
    max_retries: 600,
    retry_timeout: Duration::from_secs(60),
    backoff: BackoffConfig {
        init_backoff: Duration::from_millis(100),
        max_backoff: Duration::from_secs(5),
        base: 3.0,
    },
};

/// Creates a builder with our retry policy and the given options. This is a macro because the S3,
/// Azure and GCS builders share these methods but no trait.
macro_rules! configured {
    ($builder:ty, $options:expr) => {{
        // The connector aborts stalled transfers, so requests need no overall timeout.
        let client = ClientOptions::new().with_timeout_disabled();
        let builder = <$builder>::new().with_retry(RETRY).with_client_options(client);
        known($options).fold(builder, |builder, (key, value)| builder.with_config(key, value))
    }};
}

/// Returns the options that `object_store` recognizes, skipping those specific to delta-sql.
fn known<Key: FromStr>(options: &Options) -> impl Iterator<Item = (Key, &String)> {
    options.iter().filter_map(|(key, value)| Some((key.parse().ok()?, value)))
}

/// Builds a client. With `vended`, it signs its requests with those credentials and no others.
pub(super) fn build(
    cloud: Cloud,
    url: &Url,
    options: &Options,
    vended: Option<(&Arc<VendedCredentials>, Access)>,
) -> Result<Arc<dyn ObjectStore>> {
    let origin = &url[..Position::BeforePath];
    let mut connector = Connector { stall_timeout: stall_timeout(options)?, region: None };
    Ok(match cloud {
        Cloud::S3 => {
            let mut builder = configured!(AmazonS3Builder, options).with_url(origin);
            if let Some(vended) = vended {
                builder = builder.with_credentials(Provider::new(vended, vended::for_s3));
            } else if let Some(command) = options.get(PROCESS) {
                builder = builder.with_credentials(Arc::new(ProcessCredentials::new(command)));
            }
            let region = builder.get_config_value(&AmazonS3ConfigKey::Region);
            connector.region = Some(region.unwrap_or_else(|| "us-east-1".to_owned()));
            Arc::new(builder.with_http_connector(connector).build().map_err(Error::invalid)?)
        }
        Cloud::Azure => {
            let mut builder = azure_builder(url, options)?;
            if let Some(vended) = vended {
                builder = builder.with_credentials(Provider::new(vended, vended::for_azure));
            }
            Arc::new(builder.with_http_connector(connector).build().map_err(Error::invalid)?)
        }
        Cloud::Google => {
            let mut builder = configured!(GoogleCloudStorageBuilder, options).with_url(origin);
            if let Some(vended) = vended {
                builder = builder.with_credentials(Provider::new(vended, vended::for_google));
            }
            Arc::new(builder.with_http_connector(connector).build().map_err(Error::invalid)?)
        }
    })
}

pub(super) fn azure_builder(url: &Url, options: &Options) -> Result<MicrosoftAzureBuilder> {
    azure::with_address(configured!(MicrosoftAzureBuilder, options), url, options)
}

fn stall_timeout(options: &Options) -> Result<Duration> {
    let Some(text) = options.get(STALL_TIMEOUT) else { return Ok(DEFAULT_STALL_TIMEOUT) };
    humantime::parse_duration(text).ok().filter(|time| !time.is_zero()).ok_or_else(|| {
        Error::new(
            ErrorClass::InvalidConfValue,
            format!("storage.{STALL_TIMEOUT} must be a time such as '30s', not '{text}'"),
        )
    })
}
