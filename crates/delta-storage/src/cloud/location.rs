//! Parses a location string into a cloud URL or a local path.

use std::path::{Path, PathBuf, is_separator};

use delta_error::{Error, Result};
use url::Url;

use super::options::Cloud;

/// Returns the lower-case scheme of `scheme:/..` or `scheme://..`. A single letter is a Windows
/// drive, not a scheme.
fn scheme_of(location: &str) -> Option<String> {
    let (scheme, _) = location.split_once(":/")?;
    let is_scheme = scheme.len() > 1
        && scheme.starts_with(|first: char| first.is_ascii_alphabetic())
        && scheme.chars().all(|next| next.is_ascii_alphanumeric() || "+-.:".contains(next));
    is_scheme.then(|| scheme.to_lowercase())
}

/// Parses a location as a cloud URL. Returns `None` if the location is local.
///
/// # Errors
///
/// Fails for an unknown scheme, or a URL that has more than a bucket and a path.
pub fn cloud_url(location: &str) -> Result<Option<Url>> {
    let Some(scheme) = scheme_of(location).filter(|scheme| scheme != "file") else {
        // Refuse `://` without a valid scheme before it. Otherwise a URL with a typo at its start,
        // such as a space, would be taken for a local folder.
        if location.split_once("://").is_some_and(|(start, _)| !start.eq_ignore_ascii_case("file"))
        {
            return Err(Error::invalid("a URL must start with its scheme, as in s3://bucket/path"));
        }
        return Ok(None);
    };
    if Cloud::of_scheme(&scheme).is_none() {
        return Err(Error::unsupported(format!("the URL scheme `{scheme}://`"))
            .with_advice("Use a local path, s3://, az://, abfss:// or gs://"));
    }
    let url = Url::parse(location).ok().filter(|url| url.has_host() && url.password().is_none());
    // The message omits the URL, since the invalid part may be a credential.
    url.filter(|url| url.query().is_none() && url.fragment().is_none()).map(Some).ok_or_else(|| {
        Error::invalid(format!(
            "a URL must have the form {scheme}://bucket/path, with ? and # written as %3F and %23. Give \
             credentials with SET storage.<option>"
        ))
    })
}

/// Parses a local location, which may be a path, a `file:` URL, or a path that starts with `~`.
///
/// # Errors
///
/// Fails if the location is not a path on this machine, or is ambiguous.
pub fn local_path(location: &str) -> Result<PathBuf> {
    let invalid = |problem: &str| Error::invalid(format!("the location `{location}` {problem}"));
    if scheme_of(location).is_some() {
        let url = Url::parse(location).ok().filter(|url| url.scheme() == "file");
        return url
            .and_then(|url| url.to_file_path().ok())
            .ok_or_else(|| invalid("is not a local path"));
    }
    let has_drive = matches!(location.as_bytes(), [letter, b':', b'/' | b'\\', ..] if letter.is_ascii_alphabetic());
    if has_drive && !cfg!(windows) {
        return Err(invalid("is a Windows path. Give a path on this machine"));
    }
    let (first, rest) = location.split_once(is_separator).unwrap_or((location, ""));
    if first != "~" {
        let is_other_home = first.starts_with('~') && first.len() < location.len();
        if is_other_home && !Path::new(first).exists() {
            return Err(invalid("names another user's home. Give the full path"));
        }
        return Ok(location.into());
    }
    // If the current folder has a subfolder named `~`, the location is ambiguous. Expanding `~` to
    // the home folder would hide the tables in that subfolder.
    if Path::new(first).is_dir() {
        return Err(invalid(
            "may mean your home or the folder `~` that is here. Give the full path, or start it with `./`",
        ));
    }
    let home = std::env::home_dir().filter(|home| home.is_absolute());
    let home =
        home.ok_or_else(|| invalid("starts with `~`, but HOME is not set. Give the full path"))?;
    Ok(home.join(rest.trim_start_matches(is_separator)))
}
