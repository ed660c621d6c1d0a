//! Connections to workers. A connection that fails does so within seconds, with an error that names
//! the worker.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::error::{DataFusionError, Result as DataFusionResult};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion_distributed::grpc::{BoxCloneSyncChannel, create_worker_client};
use datafusion_distributed::{
    ChannelResolver, CoordinatorToWorkerMsg, ExecuteTaskRequest, GetWorkerInfoRequest,
    GetWorkerInfoResponse, SetPlanRequest, WorkerChannel, WorkerToCoordinatorMsg,
};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use tonic::codegen::http::{HeaderMap, HeaderValue, Request};
use tonic::transport::Channel;
use tower::ServiceExt;
use url::{Position, Url};

use crate::error::{Result, root_cause};
use crate::network::Threads;
use crate::security::{Security, TOKEN_HEADER};

/// How often a connection is pinged. A process that dies closes its connections at once, so pings
/// are only needed to detect a machine that stops responding.
pub(crate) const PING_INTERVAL: Duration = Duration::from_secs(2);
/// How long to wait for a connection, or for another process to answer a ping or a short request.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(6);

/// A cache of gRPC channels, one for each worker.
#[derive(Debug, Clone)]
pub(crate) struct Connections {
    security: Security,
    token: Option<HeaderValue>,
    network: Threads,
    channels: Arc<Mutex<HashMap<Url, Channel>>>,
}

pub(crate) fn address_of(url: &Url) -> String {
    format!(
        "{}:{}",
        &url[Position::BeforeHost..Position::AfterHost],
        url.port_or_known_default().unwrap_or(0)
    )
}

fn failure(url: &Url, problem: impl std::fmt::Display) -> DataFusionError {
    DataFusionError::Execution(format!("the worker {} {problem}", address_of(url)))
}

/// Replaces a gRPC error by an error that names the worker. Errors of the statement itself are
/// returned unchanged.
fn with_worker_address(url: &Url, error: DataFusionError) -> DataFusionError {
    let status = match error.find_root() {
        DataFusionError::External(inner) => inner.downcast_ref::<tonic::Status>(),
        _ => None,
    };
    match status {
        Some(status) if status.code() == tonic::Code::Unauthenticated => failure(
            url,
            "refuses the token, or needs one. Give every process the same DELTA_SQL_CLUSTER_TOKEN",
        ),
        Some(status) => {
            let cause =
                std::error::Error::source(status).map_or(status.message().to_owned(), root_cause);
            failure(
                url,
                format!(
                    "does not answer ({cause}). Nothing was committed. Start it, check that both sides use TLS or neither, or leave it out of --workers"
                ),
            )
        }
        None => error,
    }
}

impl Connections {
    pub(crate) fn new(security: Security) -> Result<Self> {
        Ok(Self {
            token: security.token_header()?,
            security,
            network: Threads::for_network()?,
            channels: Arc::default(),
        })
    }

    /// Returns the channel to a worker. The channel connects on first use, and reconnects after a
    /// failure.
    fn channel(&self, url: &Url) -> DataFusionResult<Channel> {
        let mut channels = self.channels.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(channel) = channels.get(url) {
            return Ok(channel.clone());
        }
        let mut endpoint = Channel::from_shared(url.to_string())
            .map_err(|error| failure(url, format!("has no valid address ({error})")))?;
        if url.scheme() == "https" {
            endpoint = endpoint.tls_config(self.security.client_tls()).map_err(|error| {
                failure(url, format!("cannot be checked ({})", root_cause(&error)))
            })?;
        }
        let endpoint = endpoint
            .executor(self.network.clone())
            .connect_timeout(TIMEOUT)
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(TIMEOUT);
        Ok(channels
            .entry(url.clone())
            .or_insert(endpoint.http2_adaptive_window(true).connect_lazy())
            .clone())
    }

    /// Fails unless the worker is reachable, accepts the token, and runs the same version as this
    /// process.
    pub(crate) async fn check(&self, url: &Url) -> DataFusionResult<()> {
        let mut client = self.get_worker_client_for_url(url).await?;
        let answer =
            tokio::time::timeout(TIMEOUT, client.get_worker_info(GetWorkerInfoRequest {})).await;
        match answer
            .map_err(|_| failure(url, "does not answer. Start it, or leave it out of --workers"))??
            .version
        {
            version if version == crate::protocol::version() => Ok(()),
            version => Err(failure(
                url,
                format!(
                    "has the version {version:?}, and this is {}. Run one release everywhere",
                    crate::protocol::version()
                ),
            )),
        }
    }
}

#[async_trait]
impl ChannelResolver for Connections {
    async fn get_worker_client_for_url(
        &self,
        url: &Url,
    ) -> DataFusionResult<Box<dyn WorkerChannel>> {
        let token = self.token.clone();
        let channel =
            self.channel(url)?.map_request(move |mut request: Request<tonic::body::Body>| {
                request.headers_mut().extend(token.clone().map(|token| {
                    (tonic::codegen::http::HeaderName::from_static(TOKEN_HEADER), token)
                }));
                request
            });
        Ok(Box::new(Client {
            url: url.clone(),
            inner: create_worker_client(BoxCloneSyncChannel::new(channel)),
        }))
    }
}

/// A worker client that adds the worker's address to connection errors.
struct Client {
    url: Url,
    inner: Box<dyn WorkerChannel>,
}

impl Client {
    fn with_address_in_errors<T: 'static>(
        &self,
        stream: BoxStream<'static, DataFusionResult<T>>,
    ) -> BoxStream<'static, DataFusionResult<T>> {
        let url = self.url.clone();
        stream.map_err(move |error| with_worker_address(&url, error)).boxed()
    }
}

#[async_trait]
impl WorkerChannel for Client {
    async fn coordinator_channel(
        &mut self,
        headers: HeaderMap,
        request: SetPlanRequest,
        messages: BoxStream<'static, CoordinatorToWorkerMsg>,
        metrics: ExecutionPlanMetricsSet,
        context: &Arc<TaskContext>,
    ) -> DataFusionResult<BoxStream<'static, DataFusionResult<WorkerToCoordinatorMsg>>> {
        let answers =
            self.inner.coordinator_channel(headers, request, messages, metrics, context).await;
        Ok(self.with_address_in_errors(
            answers.map_err(|error| with_worker_address(&self.url, error))?,
        ))
    }

    async fn execute_task(
        &mut self,
        headers: HeaderMap,
        request: ExecuteTaskRequest,
        metrics: ExecutionPlanMetricsSet,
        context: &Arc<TaskContext>,
    ) -> DataFusionResult<Vec<BoxStream<'static, DataFusionResult<RecordBatch>>>> {
        let partitions = self.inner.execute_task(headers, request, metrics, context).await;
        Ok(partitions
            .map_err(|error| with_worker_address(&self.url, error))?
            .into_iter()
            .map(|rows| self.with_address_in_errors(rows))
            .collect())
    }

    async fn get_worker_info(
        &mut self,
        request: GetWorkerInfoRequest,
    ) -> DataFusionResult<GetWorkerInfoResponse> {
        self.inner
            .get_worker_info(request)
            .await
            .map_err(|error| with_worker_address(&self.url, error))
    }
}
