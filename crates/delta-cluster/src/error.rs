//! Errors from setting up a cluster or running a worker.

/// The result of setting up a coordinator or a worker.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure outside of any statement.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An address, token or certificate is not acceptable.
    #[error("{0}")]
    Invalid(String),
    /// A worker cannot listen on its address, or has stopped listening.
    #[error("cannot listen on {address}: {problem}")]
    #[non_exhaustive]
    Listen {
        /// The address that the worker was to listen on.
        address: String,
        /// Why listening failed.
        problem: String,
    },
    /// The session cannot be used.
    #[error(transparent)]
    Engine(#[from] delta_engine::Error),
}

/// Returns the message of the innermost source of `error`. The outer messages of transport errors
/// say little.
pub(crate) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
