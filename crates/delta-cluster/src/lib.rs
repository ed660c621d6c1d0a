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
//! let security = Security::default().with_token("secret");
//! let cluster = Cluster::new(["10.0.0.1:7070", "10.0.0.2:7070"], security)?;
//! let session = cluster.attach(Session::builder("s3://lake")).build()?;
//! # Ok(())
//! # }
//! ```

mod codec;
mod connections;
mod coordinator;
mod error;
mod functions;
mod lease;
mod network;
mod on_workers;
mod operators;
mod pacing;
mod protocol;
mod security;
mod worker;

pub use coordinator::Cluster;
pub use error::{Error, Result};
pub use security::Security;
pub use worker::Worker;
