//! Parses Azure connection strings, and resolves a URL to its account, container and endpoint.

use delta_error::{Error, ErrorClass, Result};
use object_store::azure::MicrosoftAzureBuilder;
use url::{Position, Url};

use super::options::{Cloud, Options};

pub(super) const CONNECTION_STRING: &str = "azure_storage_connection_string";
pub(super) const ENDPOINT_SUFFIX: &str = "azure_storage_endpoint_suffix";
const ACCOUNT: &str = "azure_storage_account_name";
const ENDPOINT: &str = "azure_storage_endpoint";

/// The options that determine which endpoint receives the requests.
pub(super) const ADDRESS_KEYS: [&str; 3] = [ACCOUNT, ENDPOINT, ENDPOINT_SUFFIX];

const PUBLIC_SUFFIX: &str = "core.windows.net";

/// Replaces a connection string with the individual options in it. Options that are already set
/// take precedence.
pub(super) fn expand_connection_string(options: &mut Options) {
    let Some(connection) = options.remove(CONNECTION_STRING) else { return };
    for (name, value) in connection.split(';').filter_map(|part| part.split_once('=')) {
        let key = match name.trim().to_lowercase().as_str() {
            "accountname" => ACCOUNT,
            "accountkey" => "azure_storage_account_key",
            "sharedaccesssignature" => "azure_storage_sas_token",
            "blobendpoint" => ENDPOINT,
            "endpointsuffix" => ENDPOINT_SUFFIX,
            "usedevelopmentstorage" => "azure_storage_use_emulator",
            _ => continue,
        };
        let key = Cloud::Azure.canonical(key).unwrap_or_default();
        options.entry(key).or_insert(value.trim().to_owned());
    }
}

/// Returns the account and the endpoint suffix of a host such as `account.dfs.core.windows.net`.
fn split_host(url: &Url) -> Option<(&str, &str)> {
    let (account, rest) = url.host_str()?.split_once('.')?;
    Some((account, rest.strip_prefix("dfs.").or(rest.strip_prefix("blob."))?))
}

/// The container, storage account and endpoint suffix that a URL refers to.
struct Address {
    container: String,
    account: Option<String>,
    suffix: String,
}

impl Address {
    /// Resolves `url`, which is `az://container` or `abfss://container@account.dfs.suffix`.
    fn new(url: &Url, options: &Options) -> Self {
        if let Some((account, suffix)) = split_host(url).filter(|_| !url.username().is_empty()) {
            let container = url.username().to_owned();
            return Self {
                container,
                account: Some(account.to_owned()),
                suffix: suffix.to_owned(),
            };
        }
        // A connection string with a SAS token may name the account only in its endpoint.
        let endpoint = options.get(ENDPOINT).and_then(|endpoint| Url::parse(endpoint).ok());
        let of_endpoint = endpoint.as_ref().and_then(split_host).map(|(account, _)| account);
        Self {
            container: url.authority().to_owned(),
            account: options.get(ACCOUNT).map(String::as_str).or(of_endpoint).map(str::to_owned),
            suffix: configured_suffix(options).to_owned(),
        }
    }
}

fn configured_suffix(options: &Options) -> &str {
    options.get(ENDPOINT_SUFFIX).map_or(PUBLIC_SUFFIX, |suffix| suffix.trim_matches(['.', '/']))
}

/// Sets the account, endpoint and container of `url` on a builder that is otherwise configured.
pub(super) fn with_address(
    mut builder: MicrosoftAzureBuilder,
    url: &Url,
    options: &Options,
) -> Result<MicrosoftAzureBuilder> {
    let Address { container, account, suffix } = Address::new(url, options);
    if let Some(account) = &account {
        builder = builder.with_account(account);
    }
    let configured = configured_suffix(options);
    if configured == PUBLIC_SUFFIX {
        return Ok(builder.with_url(&url[..Position::BeforePath]));
    }
    if suffix != configured {
        return Err(Error::new(
            ErrorClass::InvalidStorageConfiguration,
            format!(
                "the credentials are for the cloud `{configured}`, and the URL names `{suffix}`. Change one of them"
            ),
        ));
    }
    if let Some(account) = account.filter(|_| !options.contains_key(ENDPOINT)) {
        builder = builder.with_endpoint(format!("https://{account}.blob.{suffix}"));
    }
    Ok(builder.with_container_name(container))
}

/// Returns the `scheme://authority` aliases of the URL's container. The first is canonical: it is
/// the same for all equivalent URLs.
pub(super) fn origins(url: &Url, options: &Options) -> Vec<String> {
    let Address { container, account, suffix } = Address::new(url, options);
    let mut origins = Vec::new();
    if let Some(account) = &account {
        for service in ["dfs", "blob"] {
            let authority = format!("{container}@{account}.{service}.{suffix}");
            origins.extend(["abfss", "abfs", "az"].map(|scheme| format!("{scheme}://{authority}")));
        }
    }
    if url.username().is_empty() || account.as_ref() == options.get(ACCOUNT) {
        let schemes = ["az", "azure", "abfs", "abfss"];
        origins.extend(schemes.map(|scheme| format!("{scheme}://{container}")));
    }
    origins
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use object_store::signer::Signer;

    use super::super::options::choose;
    use super::*;

    const KEY: &str = "AccountName=own;AccountKey=ZHVtbXk=";

    fn connection(text: &str) -> Options {
        Options::from([(CONNECTION_STRING.to_owned(), text.to_owned())])
    }

    /// Returns the URL that a request for the blob `f` would go to. Signing a URL with an account
    /// key sends no request.
    async fn address(url: &str, settings: &Options, environment: &Options) -> Result<String> {
        let options = choose(Cloud::Azure, settings, environment)?;
        let builder = super::super::client::azure_builder(&Url::parse(url).unwrap(), &options)?;
        let store = builder.build().unwrap();
        let lifetime = Duration::from_secs(1);
        let signed = store.signed_url(hyper::Method::GET, &"f".into(), lifetime).await.unwrap();
        Ok(signed[..Position::AfterPath].to_owned())
    }

    #[tokio::test]
    async fn requests_go_to_the_cloud_of_the_connection_string() {
        for (url, more, expected) in [
            ("az://c", "", "https://own.blob.core.windows.net/c/f"),
            ("az://c", "EndpointSuffix=cloud.invalid", "https://own.blob.cloud.invalid/c/f"),
            (
                "abfss://c@other.dfs.cloud.invalid",
                "EndpointSuffix=cloud.invalid",
                "https://other.blob.cloud.invalid/c/f",
            ),
            (
                "abfss://c@other.dfs.core.windows.net",
                "EndpointSuffix=core.windows.net",
                "https://other.blob.core.windows.net/c/f",
            ),
            (
                "az://c",
                "EndpointSuffix=cloud.invalid;BlobEndpoint=https://own.invalid",
                "https://own.invalid/c/f",
            ),
        ] {
            let settings = connection(&format!("{KEY};{more}"));
            let environment = connection("AccountName=old;BlobEndpoint=https://old.invalid");
            assert_eq!(address(url, &settings, &environment).await.unwrap(), expected);
        }
    }

    #[tokio::test]
    async fn the_key_of_one_cloud_is_not_used_in_another() {
        let settings = connection(&format!("{KEY};EndpointSuffix=cloud.invalid"));
        let refusal =
            address("abfss://c@own.dfs.core.windows.net", &settings, &Options::new()).await;
        assert!(refusal.unwrap_err().to_string().contains("cloud.invalid"));
    }

    #[test]
    fn a_container_has_one_canonical_origin_in_each_account() {
        let options = Options::from([(ACCOUNT.to_owned(), "own".to_owned())]);
        let of = |url| origins(&Url::parse(url).unwrap(), &options);
        assert_eq!(of("azure://c"), of("abfs://c@own.blob.core.windows.net"));
        assert!(
            of("abfss://c@other.dfs.core.windows.net")
                .iter()
                .all(|other| !of("az://c").contains(other))
        );
    }
}
