//! Implements the `--workers` option and the `delta-sql worker` subcommand.

use std::path::{Path, PathBuf};

use delta_cluster::{Cluster, Security, Worker};
use delta_engine::SessionBuilder;
#[cfg(unix)]
use tokio::signal::unix::{SignalKind, signal};

use crate::execution::Executor;
use crate::failure::Failure;

/// The environment variable that holds the token. An argument would show in the process list.
const TOKEN_VARIABLE: &str = "DELTA_SQL_CLUSTER_TOKEN";

#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// Run large queries and loads on these workers. Their token comes from DELTA_SQL_CLUSTER_TOKEN
    #[arg(long, value_name = "HOST:PORT,...", value_delimiter = ',', global = true)]
    pub workers: Vec<String>,

    /// Read the workers' token from this file instead
    #[arg(long, value_name = "FILE", global = true)]
    token_file: Option<PathBuf>,

    /// Reach workers by TLS, and trust the certificates that this one has signed
    #[arg(long, value_name = "FILE", global = true)]
    tls_ca: Option<PathBuf>,

    /// Let the token and the rows cross the network unencrypted
    #[arg(long, global = true)]
    allow_plaintext: bool,
}

#[derive(Debug, clap::Args)]
pub(crate) struct WorkerOptions {
    /// Any address but loopback needs TLS, and a token from DELTA_SQL_CLUSTER_TOKEN or --token-file
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:7070")]
    listen: String,

    /// Accept only TLS, with this certificate
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,

    /// The certificate's private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

fn usage(error: impl ToString) -> Failure {
    Failure::Usage(error.to_string())
}

fn read(file: &Path) -> Result<String, Failure> {
    std::fs::read_to_string(file)
        .map_err(|error| usage(format!("cannot read `{}`: {error}", file.display())))
}

fn security(options: &Options) -> Result<Security, Failure> {
    let token = options
        .token_file
        .as_deref()
        .map(read)
        .transpose()?
        .or_else(|| std::env::var(TOKEN_VARIABLE).ok());
    let security =
        token.iter().fold(Security::default(), |security, token| security.with_token(token.trim()));
    let security = security.with_plaintext_allowed(options.allow_plaintext);
    Ok(options
        .tls_ca
        .as_deref()
        .map(read)
        .transpose()?
        .into_iter()
        .fold(security, Security::with_authority))
}

/// Makes the session use the workers in `--workers`, if there are any.
pub(crate) fn attach(
    options: &Options,
    session: SessionBuilder,
) -> Result<SessionBuilder, Failure> {
    if options.workers.is_empty() {
        return Ok(session);
    }
    Ok(Cluster::new(&options.workers, security(options)?).map_err(usage)?.attach(session))
}

/// Runs a worker until Ctrl-C, or until the system asks the process to terminate.
pub(crate) fn serve(
    executor: &Executor,
    cluster: &Options,
    options: &WorkerOptions,
    is_quiet: bool,
) -> Result<(), Failure> {
    let mut security = security(cluster)?;
    if let Some((certificate, key)) = options.tls_cert.as_ref().zip(options.tls_key.as_ref()) {
        security = security.with_identity(read(certificate)?, read(key)?);
    }
    executor.block_on(async {
        let worker =
            Worker::listen(&options.listen, &executor.session, security).await.map_err(usage)?;
        #[cfg(windows)]
        let mut termination = tokio::signal::windows::ctrl_shutdown().map_err(Failure::Start)?;
        #[cfg(unix)]
        let mut termination = signal(SignalKind::terminate()).map_err(Failure::Start)?;
        if !is_quiet {
            eprintln!("Listening on {}", worker.address());
        }
        tokio::select! {
            served = worker.serve() => served.map_err(|error| Failure::Command(error.to_string())),
            _ = tokio::signal::ctrl_c() => Ok(()),
            _ = termination.recv() => Ok(()),
        }
    })
}
