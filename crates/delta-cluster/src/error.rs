//! Why a cluster cannot be set up, or a worker not serve.

/// The result of setting up a coordinator or a worker.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure outside of any statement.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An address, token or certificate is not acceptable.
    #[error("{0}")]
    Invalid(String),
    /// A worker cannot listen, or has stopped to.
    #[error("cannot listen on {address}: {problem}")]
    #[non_exhaustive]
    Listen {
        /// As it was given.
        address: String,
        /// The reason.
        problem: String,
    },
    /// The session cannot be used.
    #[error(transparent)]
    Engine(#[from] delta_engine::Error),
}

/// Transport errors say little but in their last source.
pub(crate) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
