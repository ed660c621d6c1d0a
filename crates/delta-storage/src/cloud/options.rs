//! Decides how to reach a cloud store, from the settings, the environment and AWS profiles.
//!
//! Given no credentials, object_store asks the machine's metadata address and waits. So a client is
//! built only from options in which this module has found a way to sign in.

use std::collections::BTreeMap;

use delta_error::{Error, ErrorClass, Result, suggestion};
use object_store::aws::AmazonS3ConfigKey;
use object_store::azure::AzureConfigKey;
use object_store::gcp::GoogleConfigKey;

use super::aws_profile::{self, PROFILE};
use super::azure::{self, CONNECTION_STRING, ENDPOINT_SUFFIX};

/// Lower-case keys with their values.
pub(super) type Options = BTreeMap<String, String>;

const INSTANCE_CREDENTIALS: &str = "instance_credentials";
const INSTANCE_VARIABLE: &str = "delta_sql_instance_credentials";
pub(super) const STALL_TIMEOUT: &str = "stall_timeout";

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

    /// The one spelling of a key that this cloud knows.
    pub(super) fn canonical(self, key: &str) -> Option<String> {
        match (self, key) {
            (Self::Azure, CONNECTION_STRING | ENDPOINT_SUFFIX)
            | (Self::S3, PROFILE)
            | (_, STALL_TIMEOUT) => Some(key.to_owned()),
            // Azure's own tools use these two.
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

    /// Each way to sign in, as the keys that it needs.
    fn ways(self) -> &'static [&'static [&'static str]] {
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

    /// The switches that sign in without more, or do without.
    fn switches(self) -> &'static [&'static str] {
        match self {
            Self::S3 => &["aws_skip_signature"],
            Self::Azure => {
                &["azure_use_azure_cli", "azure_storage_use_emulator", "azure_skip_signature"]
            }
            Self::Google => &["google_skip_signature"],
        }
    }

    /// Whether a key, in its one spelling, says who the user is.
    fn is_identity(self, key: &str) -> bool {
        let keys = self
            .ways()
            .iter()
            .copied()
            .flatten()
            .chain(self.switches())
            .chain(&["aws_session_token", PROFILE]);
        keys.filter_map(|known| self.canonical(known)).any(|known| known == key)
    }

    /// Whether the options have all keys of one way to sign in, or a switch that is on.
    fn can_sign_in(self, options: &Options) -> bool {
        let value = |key: &&str| options.get(&self.canonical(key)?);
        self.ways().iter().any(|keys| keys.iter().all(|key| value(key).is_some()))
            || self.switches().iter().any(|key| is_true(value(key)))
            || options.contains_key(aws_profile::PROCESS)
    }
}

/// Fails for a key that no cloud knows.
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

/// Whether a value must never be shown.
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

/// The options for a client. `settings` win over the `environment`, whose names are in lower case.
pub(super) fn choose(cloud: Cloud, settings: &Options, environment: &Options) -> Result<Options> {
    let given = known_options(cloud, settings.iter());
    let mut options = known_options(
        cloud,
        environment.iter().filter(|(name, _)| name.starts_with(cloud.prefix())),
    );
    // Half of one identity with half of another would be neither.
    if given.keys().any(|key| cloud.is_identity(key)) {
        options.retain(|key, _| !cloud.is_identity(key));
    }
    if given.contains_key("aws_endpoint") {
        options.remove("aws_endpoint_url_s3");
    }
    // The key of one connection string must not go to the address of another.
    if settings.contains_key(CONNECTION_STRING) && environment.contains_key(CONNECTION_STRING) {
        options.retain(|key, _| !azure::ADDRESS_KEYS.contains(&key.as_str()));
    }
    options.extend(given);

    let uses_machine_role =
        is_true(settings.get(INSTANCE_CREDENTIALS).or(environment.get(INSTANCE_VARIABLE)));
    if cloud == Cloud::S3 {
        // Half a pair of keys is a mistake, which a profile's credentials should not cover up.
        let has_identity = cloud.can_sign_in(&options)
            || options.contains_key("aws_access_key_id")
            || options.contains_key("aws_secret_access_key")
            || (uses_machine_role && !options.contains_key(PROFILE));
        aws_profile::apply(&mut options, environment, has_identity)?;
    }
    if !cloud.can_sign_in(&options) && !uses_machine_role {
        let ways = cloud.ways().iter().map(|keys| format!("\n  {}", keys.join(" and ")));
        let switches = cloud.switches().iter().map(|key| format!("\n  {key} = true"));
        let profile = (cloud == Cloud::S3)
            .then(|| format!("\n  {PROFILE}, the name of a profile that has credentials"));
        return Err(Error::new(
            ErrorClass::InvalidStorageConfiguration,
            format!(
                "no credentials are configured. Give one of these with SET storage.<option> = '..', or as \
             environment variables in upper case:{}\nTo use the machine's own role, SET \
             storage.{INSTANCE_CREDENTIALS} = true, or export {}=true",
                ways.chain(profile).chain(switches).collect::<String>(),
                INSTANCE_VARIABLE.to_uppercase()
            ),
        ));
    }
    // Whoever names a plain http endpoint has chosen it.
    if options.iter().any(|(key, value)| {
        (key.contains("endpoint") || key.contains("base_url")) && value.starts_with("http://")
    }) {
        options.entry("allow_http".to_owned()).or_insert("true".to_owned());
    }
    Ok(options)
}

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
    fn a_connection_string_is_taken_apart() {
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
