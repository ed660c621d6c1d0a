//! Sends requests: with the token, within time limits, and again after throttling.

use std::fmt;
use std::time::{Duration, Instant};

use bytes::Bytes;
use chrono::{DateTime, Utc};
use delta_error::{Error, ErrorClass, Result};
use delta_storage::Progress;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::redirect::Policy;
use reqwest::{Method, Response};
use serde_json::Value;
use url::{Host, Url};

use super::failure::Failure;
use super::token::Tokens;

const API_PATH: &str = "/api/2.1/unity-catalog";

/// How often a request is tried after a failure that is not throttling.
const MAX_RETRIES: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const MAX_PAUSE: Duration = Duration::from_secs(5);

#[derive(Debug, Clone)]
pub(crate) struct Request {
    method: Method,
    /// The escaped path below the API's root.
    path: String,
    query: Vec<(&'static str, String)>,
    body: Option<Bytes>,
    /// Whether it does no harm if the request takes effect twice, or without the client knowing.
    pub is_repeatable: bool,
    is_optional: bool,
}

impl Request {
    pub(crate) fn new(method: Method, path: String) -> Self {
        let is_repeatable = method == Method::GET;
        Self { method, path, query: Vec::new(), body: None, is_repeatable, is_optional: false }
    }

    pub(crate) fn get(path: String) -> Self {
        Self::new(Method::GET, path)
    }

    pub(crate) fn post(path: String, body: &Value) -> Self {
        Self::new(Method::POST, path).with_body(body)
    }

    pub(crate) fn with_body(self, body: &Value) -> Self {
        Self { body: Some(body.to_string().into()), ..self }
    }

    pub(crate) fn with_query(mut self, key: &'static str, value: &str) -> Self {
        self.query.push((key, value.to_owned()));
        self
    }

    pub(crate) fn repeatable(self) -> Self {
        Self { is_repeatable: true, ..self }
    }

    /// Marks a request that is not worth waiting for, so that it is tried only once.
    pub(crate) fn optional(self) -> Self {
        Self { is_optional: true, ..self }
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.method, self.path)
    }
}

#[derive(Debug)]
pub(crate) struct Client {
    http: reqwest::Client,
    /// The API's root, without a slash at its end.
    root: String,
    tokens: Option<Tokens>,
    timeout: Duration,
}

/// A failed try of a request.
struct Miss {
    failure: Failure,
    retry_after: Option<Duration>,
}

impl Client {
    pub(crate) fn new(url: &str, tokens: Option<Tokens>, timeout: Duration) -> Result<Self> {
        let invalid = |problem| Error::new(ErrorClass::InvalidOptions, problem);
        // The message omits the URL, since the invalid part may be a credential.
        let url = Url::parse(url).ok().filter(is_server).ok_or_else(|| {
            invalid(
                "the URL of Unity Catalog must have the form https://host[:port], without a user \
                 or a query"
                    .to_owned(),
            )
        })?;
        if tokens.is_some() && url.scheme() == "http" && !is_loopback(&url) {
            return Err(invalid(format!(
                "a token is not sent to `{url}`, since anyone on the way could read it. Use https"
            )));
        }
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("delta-sql/", env!("CARGO_PKG_VERSION")))
            .redirect(Policy::none())
            .timeout(timeout);
        if is_loopback(&url) {
            // A proxy would see the token, and could not reach this machine's loopback anyway.
            builder = builder.no_proxy();
        }
        let http = builder.build().map_err(|error| Failure::other(root_cause(&error)))?;
        let base = url.as_str().trim_end_matches('/').trim_end_matches(API_PATH);
        Ok(Self { http, root: format!("{base}{API_PATH}"), tokens, timeout })
    }

    pub(super) fn server(&self) -> String {
        self.root.trim_end_matches(API_PATH).to_owned()
    }

    /// Returns the body of the answer to `request`. Retries end after twice the timeout.
    #[tracing::instrument(name = "unity_request", level = "debug", skip_all, fields(%request))]
    pub(super) async fn send(
        &self,
        request: &Request,
        progress: &Progress,
    ) -> Result<Bytes, Failure> {
        let started = Instant::now();
        let mut token = self.token(None).await?;
        let mut has_renewed = false;
        let mut is_in_doubt = false;
        let mut retries = 0;
        loop {
            let attempt = self.attempt(request, token.as_deref());
            // A change is not abandoned on its way, so that its outcome stays known.
            let outcome = if request.is_repeatable {
                unless_cancelled(progress, attempt).await?
            } else {
                attempt.await
            };
            let Miss { mut failure, retry_after } = match outcome {
                Ok(body) => return Ok(body),
                Err(miss) => miss,
            };
            let may_have_arrived = failure.is_in_doubt;
            is_in_doubt |= may_have_arrived && !request.is_repeatable;
            failure.is_in_doubt = is_in_doubt;
            let with_doubt = |error: Error| Failure { is_in_doubt, ..error.into() };

            if failure.status == Some(401) && !has_renewed {
                let new = self.token(token.as_deref()).await.map_err(with_doubt)?;
                if new != token {
                    (token, has_renewed) = (new, true);
                    continue;
                }
            }
            let is_worth_retrying = match failure.status {
                Some(429 | 503) => !failure.is_backlog(),
                None | Some(500 | 502 | 504) => {
                    retries < MAX_RETRIES && (request.is_repeatable || !may_have_arrived)
                }
                Some(_) => false,
            };
            let limit = FIRST_PAUSE.saturating_mul(1 << retries.min(8)).min(MAX_PAUSE);
            let pause =
                limit.mul_f64(0.5 + fastrand::f64() / 2.0).max(retry_after.unwrap_or_default());
            let is_in_time =
                started.elapsed().saturating_add(pause) <= self.timeout.saturating_mul(2);
            if request.is_optional || !is_worth_retrying || !is_in_time {
                return Err(failure);
            }
            unless_cancelled(progress, tokio::time::sleep(pause)).await.map_err(with_doubt)?;
            retries += 1;
        }
    }

    async fn token(&self, rejected: Option<&str>) -> Result<Option<String>> {
        match &self.tokens {
            Some(tokens) => tokens.get(rejected).await.map(Some),
            None => Ok(None),
        }
    }

    async fn attempt(&self, request: &Request, token: Option<&str>) -> Result<Bytes, Miss> {
        let url = format!("{}/{}", self.root, request.path);
        let mut builder = self.http.request(request.method.clone(), url).query(&request.query);
        if let Some(token) = token {
            builder = builder.bearer_auth(token);
        }
        if let Some(body) = &request.body {
            builder = builder.header(CONTENT_TYPE, "application/json").body(body.clone());
        }
        let response = builder.send().await.map_err(|error| self.no_answer(&error))?;
        let status = response.status();
        let retry_after = retry_after(&response);
        let body = response.bytes().await.map_err(|error| self.no_answer(&error))?;
        if status.is_success() {
            return Ok(body);
        }
        let failure =
            Failure::of_answer((&self.server(), &request.to_string()), status, &body, token);
        // A gateway may answer 5xx or 408 for a request that it has passed on.
        let is_in_doubt = matches!(status.as_u16(), 408 | 500 | 502..);
        Err(Miss { failure: Failure { is_in_doubt, ..failure }, retry_after })
    }

    fn no_answer(&self, error: &reqwest::Error) -> Miss {
        let cause = if error.is_timeout() {
            format!("it timed out after {} s", self.timeout.as_secs_f32())
        } else {
            root_cause(error)
        };
        let failure = Failure::other(format!(
            "Unity Catalog at `{}` does not answer ({cause}). Check the URL and the network",
            self.server()
        ));
        Miss { failure: Failure { is_in_doubt: !error.is_connect(), ..failure }, retry_after: None }
    }
}

async fn unless_cancelled<T>(progress: &Progress, work: impl Future<Output = T>) -> Result<T> {
    tokio::select! {
        biased;
        cancelled = progress.cancelled() => Err(cancelled.into()),
        done = work => Ok(done),
    }
}

fn is_server(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
        && url.username().is_empty()
        && url.password().is_none()
        && url.query().is_none()
        && url.fragment().is_none()
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// Reads `Retry-After`, which is a number of seconds or a date.
fn retry_after(response: &Response) -> Option<Duration> {
    let text = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    text.parse()
        .ok()
        .map(Duration::from_secs)
        .or_else(|| (DateTime::parse_from_rfc2822(text).ok()?.to_utc() - Utc::now()).to_std().ok())
}

fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::rest::FixedToken;

    /// Building a client sends no request.
    #[test]
    fn a_token_needs_https_or_loopback() {
        let root = |url| {
            let tokens = Tokens::new(Arc::new(FixedToken("dummy".to_owned())));
            Client::new(url, Some(tokens), Duration::from_secs(1)).map(|client| client.root)
        };
        for url in
            ["http://localhost:1", "http://127.0.0.1:1", "http://[::1]:1", "https://h.invalid/x"]
        {
            assert_eq!(root(url).unwrap(), format!("{url}{API_PATH}"));
        }
        let full = "https://h.invalid/api/2.1/unity-catalog/";
        assert_eq!(root(full).unwrap(), full.trim_end_matches('/'));
        for url in ["http://h.invalid", "http://localhost.invalid", "http://127.0.0.1.invalid"] {
            assert!(root(url).unwrap_err().to_string().contains("Use https"), "{url}");
        }
        for url in
            ["https://u:SECRET@h.invalid", "https://h.invalid?SECRET", "s3://SECRET", "SECRET"]
        {
            assert!(!root(url).unwrap_err().to_string().contains("SECRET"), "{url}");
        }
    }
}
