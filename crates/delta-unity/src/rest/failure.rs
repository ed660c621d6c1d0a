//! Why a request failed, and whether it may have taken effect nevertheless.

use delta_error::{Error, ErrorClass};
use reqwest::StatusCode;
use serde_json::Value;

/// How many characters of a server's message are shown.
const MAX_MESSAGE_CHARACTERS: usize = 500;

#[derive(Debug)]
pub(crate) struct Failure {
    pub error: Error,
    /// The HTTP status, if the server has answered.
    pub status: Option<u16>,
    /// The server's name for the error, or an empty string.
    pub code: String,
    /// Whether this request, or an earlier try of it, may have changed the catalog.
    pub is_in_doubt: bool,
}

impl Failure {
    pub(crate) fn other(problem: String) -> Self {
        Error::new(ErrorClass::CatalogRequestFailed, problem).into()
    }

    /// Reads the error that `server` has answered `request` with. A body that is not one of the
    /// API's errors is not quoted, since a proxy's error page may repeat the request's headers.
    pub(super) fn of_answer(
        (server, request): (&str, &str),
        status: StatusCode,
        body: &[u8],
        token: Option<&str>,
    ) -> Self {
        let body: Value = serde_json::from_slice(body).unwrap_or_default();
        // The Delta API and the general API have different shapes of error.
        let text = |delta: &str, general: &str| {
            body["error"][delta].as_str().or(body[general].as_str()).unwrap_or_default()
        };
        let mut message = text("message", "message").to_owned();
        if let Some(token) = token {
            message = message.replace(token, "***");
        }
        let message: String = message.chars().take(MAX_MESSAGE_CHARACTERS).collect();
        let said = match message.trim_end_matches('.') {
            "" => format!("{status}, for {request}"),
            message => message.to_owned(),
        };
        let code = text("type", "error_code").to_owned();
        let (class, problem) = match status.as_u16() {
            401 if token.is_some() => (
                ErrorClass::CatalogAuthenticationFailed,
                format!(
                    "rejects the token, which is wrong or has expired ({said}). ATTACH the catalog again with a new token"
                ),
            ),
            401 => (
                ErrorClass::CatalogAuthenticationFailed,
                format!(
                    "needs a token ({said}). Give one with the option TOKEN of ATTACH, or in the variable UNITY_TOKEN"
                ),
            ),
            403 => (
                ErrorClass::CatalogAccessDenied,
                format!("denies access ({said}). Ask the owner for the privilege"),
            ),
            300..=399 => (
                ErrorClass::CatalogRequestFailed,
                format!(
                    "redirects the request ({said}), and a token does not follow redirects. Give the server's final URL"
                ),
            ),
            429 | 503 => (
                ErrorClass::CatalogRequestFailed,
                format!("stays too busy ({said}). Try again later"),
            ),
            _ => (ErrorClass::CatalogRequestFailed, format!("has refused the request: {said}")),
        };
        let error = Error::new(class, format!("Unity Catalog at `{server}` {problem}"));
        Self { error, status: Some(status.as_u16()), code, is_in_doubt: false }
    }

    pub(crate) fn is_not_found(&self) -> bool {
        self.status == Some(404)
    }

    pub(crate) fn is_name_taken(&self) -> bool {
        self.code == "AlreadyExistsException" || self.code.ends_with("ALREADY_EXISTS")
    }

    pub(crate) fn is_backlog(&self) -> bool {
        self.code == "ResourceExhaustedException"
    }

    /// Returns whether the Delta API does not serve the table or the path, so that the general API
    /// must be asked.
    pub(crate) fn is_not_served(&self) -> bool {
        self.code == "UnsupportedTableFormatException"
            || self.status == Some(501)
            || (self.is_not_found() && self.code.is_empty())
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, status: None, code: String::new(), is_in_doubt: false }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        if failure.is_in_doubt {
            failure
                .error
                .with_advice("The request may have taken effect, so check before repeating it")
        } else {
            failure.error
        }
    }
}

impl From<Failure> for delta_log::Error {
    fn from(failure: Failure) -> Self {
        Self::of_catalog(&failure.error)
    }
}
