//! What the readers of one partition of a scan share.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;

use super::metrics::ScanMetrics;
use super::source::ScanFiles;

pub(super) struct ScanContext {
    pub files: Arc<ScanFiles>,
    /// The paths of all columns and struct fields that the projection and the filters read.
    pub paths: Vec<Vec<String>>,
    /// The columns that the filters read, as positions in [`ScanFiles::schema`].
    pub tested: Vec<usize>,
    /// The columns that only the projection reads.
    pub rest: Vec<usize>,
    /// The columns that the projection reads: those of [`Self::kept`], and then [`Self::rest`].
    pub output: SchemaRef,
    /// The positions in [`Self::tested`] of the columns that the projection reads.
    pub kept: Vec<usize>,
    pub batch_rows: usize,
    /// The size to which a batch of wide rows is limited.
    pub batch_bytes: usize,
    pub metrics: ScanMetrics,
}
