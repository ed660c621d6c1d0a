//! Runs the plans of `delta-engine` on several machines, with `datafusion-distributed`.
//!
//! ```text
//! coordinator   pins snapshots, prunes, plans ──▶ stages ──▶ last stage ──▶ result, or one commit
//! workers                                           └──▶ scan, join, aggregate, write files
//! ```
//!
//! ```no_run
//! use delta_cluster::{Cluster, Security};
//! use delta_engine::Session;
//!
//! # fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let cluster = Cluster::new(["10.0.0.1:7070", "10.0.0.2:7070"], Security::default().with_token("secret"))?;
//! let session = cluster.attach(Session::builder("s3://lake")).build()?;
//! # Ok(())
//! # }
//! ```

mod codec;
mod connections;
mod coordinator;
mod error;
mod lease;
mod network;
mod on_workers;
mod pacing;
mod security;
mod worker;

pub use coordinator::Cluster;
pub use error::{Error, Result};
pub use security::Security;
pub use worker::Worker;

/// Plans are not a stored format, so all processes of a cluster must agree in this.
fn version() -> String {
    format!("{} on DataFusion {}", env!("CARGO_PKG_VERSION"), datafusion::DATAFUSION_VERSION)
}

/// The header that carries a statement's [`delta_engine::cluster::TaskSettings`].
const TASK_SETTINGS: &str = "delta-sql-task_settings";
