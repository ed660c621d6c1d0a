//! The part of a statement's context that is needed to read and write files.

use delta_error::Notices;
use delta_storage::cloud::Storage;

use crate::formats::inference::SchemaCache;

/// The stores and settings of the statement that reads or writes files.
#[derive(Debug, Clone)]
pub struct FileContext {
    /// Opens paths and URLs with the session's credentials and the statement's progress.
    pub storage: Storage,
    /// Receives messages for the user about how files were read and what was skipped.
    pub notices: Notices,
    /// How many threads decode the chunks of one file.
    pub threads: usize,
    /// The time zone of timestamps that have no offset.
    pub time_zone: String,
    /// The schemas that earlier statements of the session have inferred.
    pub schemas: SchemaCache,
    /// When only planning, infer the schema from the start of at most this many files.
    pub max_sample_files: Option<usize>,
}
