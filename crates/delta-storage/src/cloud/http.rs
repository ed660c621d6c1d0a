//! An HTTP layer for `object_store` that times out a transfer only when it stalls.
//!
//! `object_store` itself only limits the total time of a request, which fails on a slow link.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use http_body_util::{BodyExt, StreamBody};
use hyper::StatusCode;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse,
    HttpResponseBody, HttpService, ReqwestConnector,
};
use tokio::time::timeout;

use super::upload_client::{CHUNK_BYTES, UploadClient};

/// How many failed requests are retried while an endpoint has never answered. Such an endpoint is
/// more likely misconfigured than busy.
const MAX_FAILURES_BEFORE_AN_ANSWER: usize = 4;

#[derive(Debug)]
pub(super) struct Connector {
    pub stall_timeout: Duration,
    /// The region that requests to S3 are signed for.
    pub region: Option<String>,
}

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error(
        "the transfer timed out, since nothing moved for {} s. SET storage.stall_timeout waits longer",
        .0.as_secs_f32()
    )]
    Stalled(Duration),
    #[error(
        "the bucket is in the region {0}. SET storage.aws_region = '{0}', or export AWS_REGION={0}"
    )]
    OtherRegion(String),
    #[error("the endpoint does not answer ({0}). Check its address")]
    NoAnswer(String),
}

pub(super) fn stalled(waited: Duration) -> HttpError {
    HttpError::new(HttpErrorKind::Timeout, Problem::Stalled(waited))
}

/// Wraps a problem in an error of a kind that `object_store` does not retry.
fn fatal(problem: Problem) -> HttpError {
    HttpError::new(HttpErrorKind::Unknown, problem)
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Service {
            client: ReqwestConnector::default().connect(options)?,
            uploads: UploadClient::new(options.clone()),
            stall_timeout: self.stall_timeout,
            region: self.region.clone(),
            has_answered: AtomicBool::new(false),
            failures: AtomicUsize::new(0),
        }))
    }
}

#[derive(Debug)]
struct Service {
    client: HttpClient,
    uploads: UploadClient,
    stall_timeout: Duration,
    region: Option<String>,
    has_answered: AtomicBool,
    failures: AtomicUsize,
}

#[async_trait]
impl HttpService for Service {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let limit = self.stall_timeout;
        let response = if request.body().content_length() > CHUNK_BYTES {
            self.uploads.send(request, limit).await
        } else {
            timeout(limit, self.client.execute(request))
                .await
                .unwrap_or_else(|_| Err(stalled(limit)))
        };
        let response = response.map_err(|error| self.retry_or_give_up(error))?;
        self.has_answered.store(true, Ordering::Relaxed);
        if let Some(region) = self.other_region(&response) {
            return Err(fatal(Problem::OtherRegion(region.to_owned())));
        }
        Ok(response.map(|body| with_stall_timeout(body, limit)))
    }
}

impl Service {
    /// Returns `error` unchanged, so that it can be retried. If the endpoint has failed too often
    /// without ever answering, returns a fatal error instead.
    fn retry_or_give_up(&self, error: HttpError) -> HttpError {
        if self.has_answered.load(Ordering::Relaxed)
            || self.failures.fetch_add(1, Ordering::Relaxed) < MAX_FAILURES_BEFORE_AN_ANSWER
        {
            return error;
        }
        self.failures.store(0, Ordering::Relaxed);
        let mut cause: &dyn std::error::Error = &error;
        while let Some(source) = cause.source() {
            cause = source;
        }
        fatal(Problem::NoAnswer(cause.to_string()))
    }

    /// Returns the bucket's region, if S3 refused the request because it was signed for another
    /// region.
    fn other_region<'a>(&self, response: &'a HttpResponse) -> Option<&'a str> {
        let status = response.status();
        let is_refusal =
            status == StatusCode::MOVED_PERMANENTLY || status == StatusCode::BAD_REQUEST;
        let region = response.headers().get("x-amz-bucket-region")?.to_str().ok()?;
        (is_refusal && region != self.region.as_ref()?).then_some(region)
    }
}

/// Wraps a response body so that it fails if no data arrives within `limit`. The timer runs only
/// while the consumer is waiting, so a slow consumer does not count as a stall.
fn with_stall_timeout(body: HttpResponseBody, limit: Duration) -> HttpResponseBody {
    let frames = futures::stream::try_unfold(body, move |mut body| async move {
        let frame = timeout(limit, body.frame()).await.map_err(|_| stalled(limit))?;
        Ok::<_, HttpError>(frame.transpose()?.map(|frame| (frame, body)))
    });
    HttpResponseBody::new(StreamBody::new(frames))
}
