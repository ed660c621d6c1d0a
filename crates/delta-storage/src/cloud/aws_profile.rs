//! Reads the profiles in AWS's shared `credentials` and `config` files.
//!
//! <https://docs.aws.amazon.com/sdkref/latest/guide/file-format.html>

use std::collections::BTreeMap;
use std::io::ErrorKind;

use delta_error::{Error, ErrorClass, Result};

use super::location::local_path;
use super::options::{Options, is_true};

/// The option that names a profile.
pub(super) const PROFILE: &str = "aws_profile";

/// The option that holds a command which prints credentials. Only a profile can set it, so that SQL
/// cannot run a command.
pub(super) const PROCESS: &str = "credential_process";

/// For each AWS file: the environment variable that overrides its path, and its default name in
/// `~/.aws`.
pub(super) const FILES: [(&str, &str); 2] =
    [("aws_config_file", "config"), ("aws_shared_credentials_file", "credentials")];

/// Profile settings for authentication methods that are not implemented here. A profile with one of
/// them is refused, except for `role_arn` together with `web_identity_token_file`.
const UNSUPPORTED: [&str; 4] = ["role_arn", "sso_session", "sso_start_url", "login_session"];

/// The settings in each section of an INI file, keyed by section header. A nested setting has the
/// key `outer.inner`.
type Sections = BTreeMap<String, Options>;

/// Adds the profile's region and endpoint to `options` where they are missing. Also adds the
/// profile's credentials, unless `has_identity` says that `options` already has credentials.
pub(super) fn apply(
    options: &mut Options,
    environment: &Options,
    has_identity: bool,
) -> Result<()> {
    let named = options.remove(PROFILE);
    let name = named.as_deref().unwrap_or("default");
    // Ignore unreadable files if no profile is named and credentials were given another way, since
    // such a user may have no access to the home folder.
    let is_needed = named.is_some() || !has_identity;
    let [config, credentials] = FILES.map(|(variable, _)| {
        read(environment.get(variable))
            .or_else(|error| if is_needed { Err(error) } else { Ok(Sections::new()) })
    });
    let config = config?;
    let credentials = credentials?;
    let sections = [
        config.get("default").filter(|_| name == "default"),
        config.get(&format!("profile {name}")),
        credentials.get(name),
    ];
    if named.is_some() && sections.iter().all(Option::is_none) && name != "default" {
        return Err(Error::new(
            ErrorClass::InvalidStorageConfiguration,
            format!(
                "there is no AWS profile `{name}`. Create it with `aws configure`, or change AWS_PROFILE or storage.{PROFILE}"
            ),
        ));
    }
    let profile: Options = sections.into_iter().flatten().flat_map(Options::clone).collect();

    if let Some(region) = profile.get("region") {
        options.entry("aws_default_region".to_owned()).or_insert(region.clone());
    }
    let ignores_endpoints = environment
        .get("aws_ignore_configured_endpoint_urls")
        .or(profile.get("ignore_configured_endpoint_urls"));
    if let Some(endpoint) = endpoint(&profile, &config).filter(|_| !is_true(ignores_endpoints)) {
        options.entry("aws_endpoint".to_owned()).or_insert(endpoint.clone());
    }
    if !has_identity {
        options.remove("aws_session_token");
        options.extend(identity(name, &profile)?);
    }
    Ok(())
}

fn endpoint<'a>(profile: &'a Options, config: &'a Sections) -> Option<&'a String> {
    let services = profile.get("services").and_then(|name| config.get(&format!("services {name}")));
    let of_s3 = services.into_iter().chain([profile]).find_map(|own| own.get("s3.endpoint_url"));
    of_s3.or(profile.get("endpoint_url"))
}

/// Returns the authentication options of a profile, which are empty if it has no credentials.
fn identity(name: &str, profile: &Options) -> Result<Options> {
    let has = |key: &str| profile.contains_key(key);
    let keys: &[&str] = if has("role_arn") && has("web_identity_token_file") {
        &["role_arn", "web_identity_token_file", "role_session_name"]
    } else if let Some(setting) = UNSUPPORTED.into_iter().find(|key| has(key)) {
        return Err(Error::new(
            ErrorClass::InvalidStorageConfiguration,
            format!(
                "the AWS profile `{name}` signs in with `{setting}`, which is not supported. Use a profile whose \
             credential_process is `aws configure export-credentials --profile {name}`"
            ),
        ));
    } else if has("aws_access_key_id") != has("aws_secret_access_key") {
        return Err(Error::new(
            ErrorClass::InvalidStorageConfiguration,
            format!(
                "the AWS profile `{name}` needs both aws_access_key_id and aws_secret_access_key"
            ),
        ));
    } else if has("aws_access_key_id") {
        &["aws_access_key_id", "aws_secret_access_key", "aws_session_token"]
    } else {
        &[PROCESS]
    };
    let option = |key: &str| {
        if key == PROCESS || key.starts_with("aws_") {
            key.to_owned()
        } else {
            format!("aws_{key}")
        }
    };
    Ok(keys.iter().filter_map(|key| Some((option(key), profile.get(*key)?.clone()))).collect())
}

/// Reads and parses an AWS configuration file. A file that does not exist has no sections.
fn read(file: Option<&String>) -> Result<Sections> {
    let Some(file) = file else { return Ok(Sections::new()) };
    match std::fs::read_to_string(local_path(file)?) {
        Ok(text) => Ok(parse(&text)),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(Sections::new())
        }
        Err(error) => Err(Error::new(
            ErrorClass::InvalidStorageConfiguration,
            format!("cannot read `{file}`: {error}"),
        )),
    }
}

/// Parses AWS's INI format, in which indented lines below a setting without a value are nested in
/// that setting.
fn parse(text: &str) -> Sections {
    let mut sections = Sections::new();
    let mut header = String::new();
    let mut outer: Option<(String, usize)> = None;
    for line in text.trim_start_matches('\u{feff}').lines() {
        let indent = line.len() - line.trim_start().len();
        let line = without_comment(line).trim();
        if let Some((inside, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            header = inside.replace('"', "").split_whitespace().collect::<Vec<_>>().join(" ");
            sections.entry(header.clone()).or_default();
            outer = None;
        } else if let Some((key, value)) = line.split_once('=') {
            let key = key.trim().to_lowercase();
            let value = value.trim();
            outer.take_if(|(_, outer_indent)| indent <= *outer_indent);
            let key = outer.as_ref().map_or(key.clone(), |(outer, _)| format!("{outer}.{key}"));
            if value.is_empty() {
                outer.get_or_insert((key, indent));
            } else {
                sections.entry(header.clone()).or_default().insert(key, value.to_owned());
            }
        }
    }
    sections
}

/// Strips a comment, which starts with `#` or `;` at the start of a line or after white space.
fn without_comment(line: &str) -> &str {
    let mut starts = line.match_indices(['#', ';']).map(|(at, _)| &line[..at]);
    starts.find(|before| before.is_empty() || before.ends_with([' ', '\t'])).unwrap_or(line)
}

#[cfg(test)]
mod tests {
    use super::super::options::tests::options;
    use super::super::options::{Cloud, choose};
    use super::*;

    const CONFIG: &str = "
[default]
region = r0 # near
[profile work]
services = own
region=r1
endpoint_url = https://all.invalid
[services own]
s3 =
  endpoint_url = https://s3.invalid
  region = nested
[profile  tool] ; prints keys
credential_process = print --json
[profile federated]
role_arn = arn
web_identity_token_file = /token
[profile role]
role_arn = arn
source_profile = default
[profile sso]
sso_session = company
[profile bare]
";

    const CREDENTIALS: &str = "[default]\r\naws_access_key_id = a\r\naws_secret_access_key = b#=\r\n\
        [work]\n  AWS_ACCESS_KEY_ID = c\n  aws_secret_access_key = d\n  aws_session_token = e\n\
        [role]\naws_access_key_id = f\naws_secret_access_key = g\n[half]\naws_access_key_id = h\n";

    fn chosen(settings: &str, environment: &str) -> Result<Options> {
        let folder = tempfile::tempdir().unwrap();
        let mut environment = options(environment);
        for ((variable, name), text) in FILES.into_iter().zip([CONFIG, CREDENTIALS]) {
            let file = folder.path().join(name);
            std::fs::write(&file, text).unwrap();
            environment.insert(variable.to_owned(), file.display().to_string());
        }
        choose(Cloud::S3, &options(settings), &environment)
    }

    #[test]
    fn a_profile_gives_what_the_settings_and_the_environment_lack() {
        let keys = "aws_access_key_id=x aws_secret_access_key=y";
        let place = "aws_default_region=r1 aws_endpoint=https://s3.invalid";
        let work =
            format!("aws_access_key_id=c aws_secret_access_key=d aws_session_token=e {place}");
        for (settings, environment, expected) in [
            (
                "",
                "aws_session_token=stale",
                "aws_access_key_id=a aws_secret_access_key=b#= aws_default_region=r0",
            ),
            ("", "aws_profile=work", &work),
            ("aws_profile=work", keys, &work),
            ("", &format!("aws_profile=work {keys}"), &format!("{keys} {place}")),
            ("", "aws_profile=federated", "aws_role_arn=arn aws_web_identity_token_file=/token"),
            ("instance_credentials=true", "", "aws_default_region=r0"),
        ] {
            assert_eq!(chosen(settings, environment).unwrap(), options(expected), "{environment}");
        }
        assert_eq!(chosen("", "aws_profile=tool").unwrap()[PROCESS], "print --json");
    }

    #[test]
    fn a_profile_that_cannot_sign_in_never_falls_through() {
        for (name, reason) in [
            ("role", "`role_arn`, which is not supported"),
            ("sso", "export-credentials --profile sso"),
            ("half", "needs both"),
            ("absent", "no AWS profile `absent`"),
        ] {
            let refusal = chosen("instance_credentials=true", &format!("aws_profile={name}"));
            assert!(refusal.unwrap_err().to_string().contains(reason), "{name}");
        }
        for environment in ["aws_profile=bare", "aws_access_key_id=x"] {
            assert!(chosen("", environment).unwrap_err().to_string().contains("no credentials"));
        }
    }
}
