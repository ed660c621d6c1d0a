//! Resolves the options of a cloud client from the settings, the environment and AWS profiles.
//!
//! Without credentials, `object_store` queries the instance metadata service and waits for it. So a
//! client is built only if an authentication method is configured or the user asks for instance
//! credentials.

use std::collections::BTreeMap;

use delta_error::{Error, ErrorClass, Result, suggestion};
use object_store::aws::AmazonS3ConfigKey;
use object_store::azure::AzureConfigKey;
use object_store::gcp::GoogleConfigKey;

use super::aws_profile::{self, PROFILE};
use super::azure::{self, CONNECTION_STRING, ENDPOINT_SUFFIX};

/// A map from lower-case option names to their values.
pub(super) type Options = BTreeMap<String, String>;

const INSTANCE_CREDENTIALS: &str = "instance_credentials";
const INSTANCE_VARIABLE: &str = "delta_sql_instance_credentials";
pub(super) const STALL_TIMEOUT: &str = "stall_timeout";

/// The option names that are suggested for a misspelled option.
const COMMON_KEYS: [&str; 20] = [
    "aws_access_key_id",
    "aws_secret_access_key",
    "aws_session_token",
    "aws_region",
    "aws_endpoint",
    "aws_skip_signature",
    "azure_storage_account_name",
    "azure_storage_account_key",
    "azure_storage_sas_token",
    "azure_storage_endpoint",
    "azure_skip_signature",
    "google_service_account",
    "google_service_account_key",
    "google_application_credentials",
    "google_skip_signature",
    CONNECTION_STRING,
    ENDPOINT_SUFFIX,
    INSTANCE_CREDENTIALS,
    PROFILE,
    STALL_TIMEOUT,
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Cloud {
    S3,
    Azure,
    Google,
}

impl Cloud {
    pub(super) fn of_scheme(scheme: &str) -> Option<Self> {
        match scheme {
            "s3" | "s3a" => Some(Self::S3),
            "az" | "azure" | "abfs" | "abfss" => Some(Self::Azure),
            "gs" => Some(Self::Google),
            _ => None,
        }
    }

    fn prefix(self) -> &'static str {
        match self {
            Self::S3 => "aws_",
            Self::Azure => "azure_",
            Self::Google => "google_",
        }
    }

    /// Returns the canonical name of an option, or `None` if this cloud does not know the option.
    pub(super) fn canonical(self, key: &str) -> Option<String> {
        match (self, key) {
            (Self::Azure, CONNECTION_STRING | ENDPOINT_SUFFIX)
            | (Self::S3, PROFILE)
            | (_, STALL_TIMEOUT) => Some(key.to_owned()),
            // Accept the names that Azure's own tools use for the account and its key.
            (Self::Azure, "azure_storage_account") => self.canonical("azure_storage_account_name"),
            (Self::Azure, "azure_storage_key") => self.canonical("azure_storage_account_key"),
            (Self::S3, _) => {
                key.parse::<AmazonS3ConfigKey>().ok().map(|key| key.as_ref().to_owned())
            }
            (Self::Azure, _) => {
                key.parse::<AzureConfigKey>().ok().map(|key| key.as_ref().to_owned())
            }
            (Self::Google, _) => {
                key.parse::<GoogleConfigKey>().ok().map(|key| key.as_ref().to_owned())
            }
        }
    }

    /// Returns the authentication methods, each as the list of options that it requires.
    fn auth_methods(self) -> &'static [&'static [&'static str]] {
        match self {
            Self::S3 => &[
                &["aws_access_key_id", "aws_secret_access_key"],
                &["aws_web_identity_token_file", "aws_role_arn"],
            ],
            Self::Azure => &[
                &["azure_storage_account_key"],
                &["azure_storage_sas_token"],
                &["azure_storage_token"],
                &["azure_client_id", "azure_tenant_id", "azure_client_secret"],
                &["azure_client_id", "azure_tenant_id", "azure_federated_token_file"],
            ],
            Self::Google => &[
                &["google_service_account"],
                &["google_service_account_key"],
                &["google_application_credentials"],
            ],
        }
    }

    /// Returns the boolean options that, when true, make credentials unnecessary. They sign in
    /// through Azure's CLI, select Azure's emulator, or turn request signing off.
    fn auth_flags(self) -> &'static [&'static str] {
        match self {
            Self::S3 => &["aws_skip_signature"],
            Self::Azure => {
                &["azure_use_azure_cli", "azure_storage_use_emulator", "azure_skip_signature"]
            }
            Self::Google => &["google_skip_signature"],
        }
    }

    /// Returns whether an option, given by its canonical name, is part of the user's credentials.
    fn is_identity(self, key: &str) -> bool {
        let keys = self
            .auth_methods()
            .iter()
            .copied()
            .flatten()
            .chain(self.auth_flags())
            .chain(&["aws_session_token", PROFILE]);
        keys.filter_map(|known| self.canonical(known)).any(|known| known == key)
    }

    /// Returns whether `options` fully configures an authentication method or turns authentication
    /// off.
    fn can_authenticate(self, options: &Options) -> bool {
        let value = |key: &&str| options.get(&self.canonical(key)?);
        self.auth_methods().iter().any(|keys| keys.iter().all(|key| value(key).is_some()))
            || self.auth_flags().iter().any(|key| is_true(value(key)))
            || options.contains_key(aws_profile::PROCESS)
    }
}

/// Checks that `key` is a storage option of at least one cloud.
pub(super) fn check_key(key: &str) -> Result<()> {
    if key == INSTANCE_CREDENTIALS
        || [Cloud::S3, Cloud::Azure, Cloud::Google]
            .iter()
            .any(|cloud| cloud.canonical(key).is_some())
    {
        return Ok(());
    }
    Err(Error::new(
        ErrorClass::SqlConfNotFound,
        format!("there is no storage option `{key}`{}", suggestion(key, COMMON_KEYS)),
    )
    .about(key))
}

/// Returns whether an option's value is a secret that must never be shown.
pub(super) fn is_secret(key: &str, value: &str) -> bool {
    let has_password = value.contains("://") && value.contains(['@', '?']);
    has_password
        || ["key", "secret", "token", "connection_string", "process"]
            .iter()
            .any(|word| key.contains(word))
}

pub(super) fn is_true(value: Option<&String>) -> bool {
    value.is_some_and(|value| {
        ["true", "1", "on", "yes", "y"].contains(&value.to_lowercase().as_str())
    })
}

/// Resolves the options for a client. `settings` take precedence over `environment`, whose names
/// must be in lower case.
pub(super) fn choose(cloud: Cloud, settings: &Options, environment: &Options) -> Result<Options> {
    let mut options = merged(cloud, settings, environment);
    let uses_machine_role =
        is_true(settings.get(INSTANCE_CREDENTIALS).or(environment.get(INSTANCE_VARIABLE)));
    if cloud == Cloud::S3 {
        // A key id without a secret, or the reverse, counts as credentials here. The mistake is
        // then reported, rather than hidden by falling back to a profile's credentials.
        let has_identity = cloud.can_authenticate(&options)
            || options.contains_key("aws_access_key_id")
            || options.contains_key("aws_secret_access_key")
            || (uses_machine_role && !options.contains_key(PROFILE));
        aws_profile::apply(&mut options, environment, has_identity)?;
    }
    if !cloud.can_authenticate(&options) && !uses_machine_role {
        let auth_methods =
            cloud.auth_methods().iter().map(|keys| format!("\n  {}", keys.join(" and ")));
        let auth_flags = cloud.auth_flags().iter().map(|key| format!("\n  {key} = true"));
        let profile = (cloud == Cloud::S3)
            .then(|| format!("\n  {PROFILE}, the name of a profile that has credentials"));
        return Err(Error::new(
            ErrorClass::InvalidStorageConfiguration,
            format!(
                "no credentials are configured. Give one of these with SET storage.<option> = '..', or as \
             environment variables in upper case:{}\nTo use the machine's own role, SET \
             storage.{INSTANCE_CREDENTIALS} = true, or export {}=true",
                auth_methods.chain(profile).chain(auth_flags).collect::<String>(),
                INSTANCE_VARIABLE.to_uppercase()
            ),
        ));
    }
    Ok(allowing_http(options))
}

/// Like [`choose`], for a client that gets its credentials from a catalog. The result only says how
/// to reach the store, and has none of the user's own credentials.
pub(super) fn choose_address(
    cloud: Cloud,
    settings: &Options,
    environment: &Options,
) -> Result<Options> {
    let mut options = merged(cloud, settings, environment);
    if cloud == Cloud::S3 {
        aws_profile::apply(&mut options, environment, true)?;
    }
    options.retain(|key, _| !cloud.is_identity(key));
    Ok(allowing_http(options))
}

fn merged(cloud: Cloud, settings: &Options, environment: &Options) -> Options {
    let given = known_options(cloud, settings.iter());
    let mut options = known_options(
        cloud,
        environment.iter().filter(|(name, _)| name.starts_with(cloud.prefix())),
    );
    // Never mix credentials from the settings with credentials from the environment.
    if given.keys().any(|key| cloud.is_identity(key)) {
        options.retain(|key, _| !cloud.is_identity(key));
    }
    if given.contains_key("aws_endpoint") {
        options.remove("aws_endpoint_url_s3");
    }
    // Do not send the key from the settings' connection string to the endpoint from the
    // environment's connection string.
    if settings.contains_key(CONNECTION_STRING) && environment.contains_key(CONNECTION_STRING) {
        options.retain(|key, _| !azure::ADDRESS_KEYS.contains(&key.as_str()));
    }
    options.extend(given);
    options
}

/// Configuring an `http://` endpoint implies permission to use plain HTTP.
fn allowing_http(mut options: Options) -> Options {
    if options.iter().any(|(key, value)| {
        (key.contains("endpoint") || key.contains("base_url")) && value.starts_with("http://")
    }) {
        options.entry("allow_http".to_owned()).or_insert("true".to_owned());
    }
    options
}

/// Returns the non-empty options that `cloud` knows, under their canonical names, with any Azure
/// connection string expanded.
fn known_options<'a>(
    cloud: Cloud,
    entries: impl Iterator<Item = (&'a String, &'a String)>,
) -> Options {
    let entries = entries.filter(|(_, value)| !value.is_empty());
    let mut options: Options =
        entries.filter_map(|(key, value)| Some((cloud.canonical(key)?, value.clone()))).collect();
    azure::expand_connection_string(&mut options);
    options
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub(in crate::cloud) fn options(text: &str) -> Options {
        let pairs = text.split_whitespace().filter_map(|pair| pair.split_once('='));
        pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
    }

    fn chosen(cloud: Cloud, settings: &str, environment: &str) -> Result<Options> {
        choose(cloud, &options(settings), &options(environment))
    }

    #[test]
    fn whatever_would_reach_a_metadata_address_is_refused() {
        for (cloud, environment) in [
            (Cloud::S3, ""),
            (
                Cloud::S3,
                "aws_region=x aws_skip_signature=false aws_access_key_id=a aws_secret_access_key=",
            ),
            (Cloud::S3, "aws_container_credentials_relative_uri=/x aws_role_arn=r"),
            (Cloud::S3, "access_key_id=a secret_access_key=b"),
            (Cloud::Azure, "azure_storage_account_name=a azure_client_id=c azure_tenant_id=t"),
            (Cloud::Azure, "aws_access_key_id=a aws_secret_access_key=b"),
            (Cloud::Google, "google_bucket=b"),
        ] {
            let message = chosen(cloud, "", environment).unwrap_err().to_string();
            assert!(
                message.contains("skip_signature")
                    && message.contains("storage.instance_credentials"),
                "{message}"
            );
        }
    }

    #[test]
    fn the_machines_role_is_an_explicit_choice() {
        assert!(chosen(Cloud::S3, "instance_credentials=true", "").is_ok());
        assert!(chosen(Cloud::Google, "", "delta_sql_instance_credentials=1").is_ok());
        assert!(
            chosen(
                Cloud::Azure,
                "instance_credentials=false",
                "delta_sql_instance_credentials=true"
            )
            .is_err()
        );
    }

    #[test]
    fn an_identity_in_the_settings_replaces_that_of_the_environment() {
        let environment =
            "aws_access_key_id=a aws_secret_access_key=b aws_session_token=c aws_region=r";
        assert_eq!(
            chosen(
                Cloud::S3,
                "access_key_id=x aws_secret_access_key=y aws_endpoint_url=http://h",
                environment
            )
            .unwrap(),
            options(
                "aws_access_key_id=x aws_secret_access_key=y aws_region=r aws_endpoint=http://h allow_http=true"
            )
        );
        assert!(chosen(Cloud::S3, "aws_access_key_id=x", environment).is_err());
    }

    #[test]
    fn vended_credentials_leave_only_the_address_of_the_users_options() {
        let settings = options("aws_skip_signature=true aws_endpoint=http://h");
        let environment = options("aws_access_key_id=a aws_secret_access_key=b aws_region=r");
        assert_eq!(
            choose_address(Cloud::S3, &settings, &environment).unwrap(),
            options("aws_region=r aws_endpoint=http://h allow_http=true")
        );
    }

    #[test]
    fn a_connection_string_is_expanded() {
        assert_eq!(
            chosen(
                Cloud::Azure,
                "",
                "azure_storage_connection_string=AccountName=n;AccountKey=k==;EndpointSuffix=s"
            )
            .unwrap(),
            options(
                "azure_storage_account_name=n azure_storage_account_key=k== azure_storage_endpoint_suffix=s"
            )
        );
    }
}
