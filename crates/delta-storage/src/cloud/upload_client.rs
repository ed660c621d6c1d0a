//! Sends a large request body in chunks in order to detect a stalled upload. `object_store`'s own
//! client does not expose upload progress.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use http_body_util::BodyExt;
use hyper::header::CONTENT_LENGTH;
use object_store::client::{HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpResponseBody};
use object_store::{ClientConfigKey, ClientOptions};
use reqwest::{Certificate, Client, NoProxy, Proxy};
use tokio::sync::{Notify, OnceCell};

use super::http::stalled;
use super::options::is_true;

pub(super) const CHUNK_BYTES: usize = 64 * 1024;

/// The operating system may buffer this many bytes of an upload, without reporting how fast it
/// sends them.
const SOCKET_BUFFER_BYTES: usize = 4 * 1024 * 1024;

/// The slowest upload that is not a stall sends this many bytes per stall timeout. Progress is
/// invisible while the socket's buffer drains, so `send` waits one extra timeout for each such
/// amount that may be buffered.
const MIN_DRAINED_BYTES: usize = 512 * 1024;

#[derive(Debug)]
pub(super) struct UploadClient {
    options: ClientOptions,
    /// Built at the first upload, since loading the system's certificates takes time.
    client: OnceCell<Client>,
}

impl UploadClient {
    pub(super) fn new(options: ClientOptions) -> Self {
        Self { options, client: OnceCell::new() }
    }

    pub(super) async fn send(
        &self,
        request: HttpRequest,
        stall_timeout: Duration,
    ) -> Result<HttpResponse, HttpError> {
        let client =
            self.client.get_or_try_init(|| async { self.build() }).await.map_err(failed)?;
        let (mut head, body) = request.into_parts();
        let size = body.content_length();
        head.headers.insert(CONTENT_LENGTH, size.into());

        let blocks: Vec<Bytes> = body.into_data_stream().try_collect().await?;
        let moved = Arc::new(Notify::new());
        let signal = Arc::clone(&moved);
        let chunks = futures::stream::iter(blocks.into_iter().flat_map(chunks)).map(move |chunk| {
            signal.notify_one();
            Ok::<_, Infallible>(chunk)
        });
        let request = client.request(head.method, head.uri.to_string()).headers(head.headers);
        let mut sent = pin!(request.body(reqwest::Body::wrap_stream(chunks)).send());

        let buffered = size.min(SOCKET_BUFFER_BYTES) / MIN_DRAINED_BYTES;
        let limit = stall_timeout.saturating_mul(1 + buffered as u32);
        let response = loop {
            tokio::select! {
                biased;
                response = &mut sent => break response.map_err(failed)?,
                () = moved.notified() => {}
                () = tokio::time::sleep(limit) => return Err(stalled(limit)),
            }
        };
        let response = hyper::Response::<reqwest::Body>::from(response);
        Ok(response.map(|body| HttpResponseBody::new(body.map_err(failed))))
    }

    /// Builds the HTTP client with the TLS, proxy, protocol and timeout options of `object_store`.
    fn build(&self) -> reqwest::Result<Client> {
        use ClientConfigKey as Key;
        let text = |key| self.options.get_config_value(&key);
        let is_on = |key| is_true(text(key).as_ref());
        let time = |key| humantime::parse_duration(&text(key)?).ok();

        let mut builder = Client::builder()
            .user_agent(text(Key::UserAgent).unwrap_or_else(|| "delta-sql".to_owned()))
            .https_only(!is_on(Key::AllowHttp))
            .danger_accept_invalid_certs(is_on(Key::AllowInvalidCertificates));
        if is_on(Key::Http2Only) {
            builder = builder.http2_prior_knowledge();
        } else if is_on(Key::Http1Only) {
            builder = builder.http1_only();
        }
        if let Some(url) = text(Key::ProxyUrl) {
            let excluded = text(Key::ProxyExcludes).and_then(|hosts| NoProxy::from_string(&hosts));
            builder = builder.proxy(Proxy::all(url)?.no_proxy(excluded));
            if let Some(pem) = text(Key::ProxyCaCertificate) {
                builder = builder.add_root_certificate(Certificate::from_pem(pem.as_bytes())?);
            }
        }
        if let Some(limit) = time(Key::Timeout) {
            builder = builder.timeout(limit);
        }
        if let Some(limit) = time(Key::ConnectTimeout) {
            builder = builder.connect_timeout(limit);
        }
        builder.build()
    }
}

fn chunks(mut block: Bytes) -> impl Iterator<Item = Bytes> {
    std::iter::from_fn(move || {
        (!block.is_empty()).then(|| block.split_to(CHUNK_BYTES.min(block.len())))
    })
}

/// Converts a `reqwest` error to an error whose kind tells `object_store` whether to retry.
/// Retrying a put is safe, because the put is conditional or writes the same bytes.
fn failed(error: reqwest::Error) -> HttpError {
    let kind = if error.is_timeout() {
        HttpErrorKind::Timeout
    } else if error.is_builder() {
        HttpErrorKind::Unknown
    } else {
        HttpErrorKind::Request
    };
    HttpError::new(kind, error.without_url())
}
