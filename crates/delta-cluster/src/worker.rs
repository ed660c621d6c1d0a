//! The process that runs a coordinator's tasks.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use datafusion::common::exec_datafusion_err;
use datafusion::error::Result as DataFusionResult;
use datafusion::execution::SessionState;
use datafusion_distributed::{DistributedExt, WorkerQueryContext};
use delta_engine::internal::StatementContext;
use delta_engine::{Progress, Session};
use delta_exec::builder_of;
use futures::FutureExt;
use tokio::net::{TcpListener, lookup_host};
use tokio::runtime::Handle;
use tonic::service::Routes;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tower::layer::layer_fn;
use tower::{BoxError, ServiceExt, service_fn};

use crate::codec::Codec;
use crate::connections::{Connections, PING_INTERVAL, TIMEOUT};
use crate::error::{Error, Result, root_cause};
use crate::functions::with_plan_functions;
use crate::lease::Lease;
use crate::network::Threads;
use crate::security::Security;

/// A worker that is listening, and not yet serving.
#[derive(Debug)]
pub struct Worker {
    listener: std::net::TcpListener,
    address: SocketAddr,
    server: Server,
    statement: Arc<StatementContext>,
    security: Security,
}

impl Worker {
    /// Binds a worker to `address`. The worker's tasks will use the memory limit and the storage
    /// credentials of `session`.
    ///
    /// # Errors
    /// Fails if the address cannot be resolved or bound, the token or certificate is malformed, or
    /// the address is not loopback and `security` lacks a token or the required TLS.
    pub async fn listen(address: &str, session: &Session, security: Security) -> Result<Self> {
        let refuse = |problem: String| Error::Listen { address: address.to_owned(), problem };
        let candidates: Vec<_> = lookup_host(address)
            .await
            .map_err(|error| refuse(format!("{error}. Give HOST:PORT")))?
            .collect();
        if candidates.iter().any(|candidate| !candidate.ip().is_loopback())
            && let Some(risk) = security.risk_of_listening()
        {
            return Err(refuse(risk.to_owned()));
        }
        security.token_header()?;
        let mut server = Server::builder()
            .http2_keepalive_interval(Some(PING_INTERVAL))
            .http2_keepalive_timeout(Some(TIMEOUT))
            .http2_adaptive_window(Some(true));
        if let Some(tls) = security.server_tls() {
            server = server.tls_config(tls).map_err(|error| {
                Error::Invalid(format!(
                    "the certificate or its key cannot be used: {}",
                    root_cause(&error)
                ))
            })?;
        }
        let listener = TcpListener::bind(&candidates[..])
            .await
            .and_then(TcpListener::into_std)
            .map_err(|error| refuse(error.to_string()))?;
        let bound = listener.local_addr().map_err(|error| refuse(error.to_string()))?;
        let statement = with_plan_functions(session.begin_statement(Progress::default()))
            .map_err(delta_engine::Error::from)?;
        Ok(Self { listener, address: bound, server, statement: Arc::new(statement), security })
    }

    /// Returns the address that the worker listens on. If port 0 was requested, the address has the
    /// port that the system chose.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Runs the tasks that coordinators send, until the returned future is dropped. The threads of
    /// the calling runtime need stacks of [`delta_engine::STACK_SIZE`].
    ///
    /// # Errors
    /// Fails if the network threads cannot start, or the server stops accepting connections.
    pub async fn serve(self) -> Result<()> {
        let runtime = Arc::clone(self.statement.state().runtime_env());
        let connections = Connections::new(self.security.clone())?;
        let statement = self.statement;
        let tasks = datafusion_distributed::Worker::from_session_builder(move |task| {
            std::future::ready(state_for(task, &statement, &connections))
        });
        let service = tasks
            .with_runtime_env(runtime)
            .with_version(crate::protocol::version())
            .into_worker_server();
        let service = InterceptedService::new(service, self.security.token_interceptor()?);
        let computing = Threads(Handle::current());
        let mut server = self.server.layer(layer_fn(move |routes: Routes| {
            let computing = computing.clone();
            service_fn(move |request| {
                let answer = Lease::during(request, |request| routes.clone().oneshot(request));
                computing.spawn(answer).map(|answer| {
                    answer
                        .map_err(BoxError::from)
                        .and_then(|answer: Result<_, Infallible>| Ok(answer?))
                })
            })
        }));
        let serving = Threads::for_network()?.spawn(async move {
            let incoming =
                TcpIncoming::from(TcpListener::from_std(self.listener)?).with_nodelay(Some(true));
            Ok::<_, BoxError>(server.add_service(service).serve_with_incoming(incoming).await?)
        });
        serving.await.map_err(BoxError::from).flatten().map_err(|error| Error::Listen {
            address: self.address.to_string(),
            problem: root_cause(error.as_ref()),
        })
    }
}

/// Builds the session state for one task, from the task settings in the request's headers.
fn state_for(
    mut task: WorkerQueryContext,
    statement: &StatementContext,
    connections: &Connections,
) -> DataFusionResult<SessionState> {
    let task_settings = task
        .headers
        .get(crate::protocol::TASK_SETTINGS)
        .and_then(|header| serde_json::from_slice(&hex::decode(header).ok()?).ok());
    let (task_settings, lease) = task_settings.zip(Lease::current()).ok_or_else(|| {
        exec_datafusion_err!("the task is not from delta-sql {}", crate::protocol::version())
    })?;
    let statement = Arc::new(statement.for_task(&task_settings)?);
    // Keep the extensions of the task's configuration, which identify the task, and take all other
    // options from the statement.
    let mut config = task.builder.config().take().unwrap_or_default();
    let extensions = config.options().extensions.clone();
    *config.options_mut() = statement.state().config_options().as_ref().clone();
    config.options_mut().extensions = extensions;
    Ok(builder_of(statement.state())
        .with_config(config)
        .with_distributed_channel_resolver(connections.clone())
        .with_distributed_user_codec(Codec::new(statement))
        .with_distributed_worker_plan_rewrite_handler(lease)
        .build())
}
