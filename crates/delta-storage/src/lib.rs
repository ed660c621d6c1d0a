//! Files on disk and in clouds: durable writes, conditional puts, ranged reads and listings.
//!
//! ```text
//! TableStore ── file(path) ──▶ FileLocation ──▶ RangeReader, FileSink, Replacement
//! folder, client,
//! clock, Progress
//! ```
//!
//! The `cloud` feature adds clients for S3, Azure and GCS. Async functions must run inside a Tokio
//! runtime.

#[cfg(feature = "cloud")]
pub mod cloud;
mod environment;
mod error;
mod progress;
mod store;
pub mod tasks;
pub mod uri;

pub use environment::Environment;
pub use error::{Cause, Error, ErrorKind, Result};
pub use progress::{Committing, Progress, Status};
pub use store::{
    Created, DetachedReader, FileLocation, FileSink, FileStatus, FolderEntry, Inventory,
    RangeReader, Replacement, TableStore, has_unfinished_uploads,
};
