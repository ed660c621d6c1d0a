//! What a statement returns.

use std::fmt;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use delta_provider::WriteReport;
use futures::TryStreamExt;

use crate::error::Result;

/// The outcome of a statement.
#[derive(Debug)]
#[non_exhaustive]
pub enum Output {
    /// A query, SHOW, DESCRIBE or EXPLAIN. A query runs as its rows are taken.
    Rows(Rows),
    /// Any other statement. It is complete.
    Done(Report),
}

/// A result set. Dropping it cancels the query.
pub struct Rows {
    schema: SchemaRef,
    batches: SendableRecordBatchStream,
}

impl Rows {
    /// `schema` may differ from the stream's in its names.
    pub(crate) fn new(schema: SchemaRef, batches: SendableRecordBatchStream) -> Self {
        Self { schema, batches }
    }

    pub(crate) fn of(batch: RecordBatch) -> Self {
        let schema = batch.schema();
        let batches =
            RecordBatchStreamAdapter::new(Arc::clone(&schema), futures::stream::iter([Ok(batch)]));
        Self::new(schema, Box::pin(batches))
    }

    /// The columns.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// The next rows, or `None` after the last.
    pub async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let Some(batch) = self.batches.try_next().await? else { return Ok(None) };
        let (_, columns, rows) = batch.into_parts();
        let options =
            RecordBatchOptions::new().with_row_count(Some(rows)).with_match_field_names(false);
        Ok(Some(RecordBatch::try_new_with_options(Arc::clone(&self.schema), columns, &options)?))
    }

    /// All remaining rows.
    pub async fn collect(mut self) -> Result<Vec<RecordBatch>> {
        let mut batches = Vec::new();
        while let Some(batch) = self.next_batch().await? {
            batches.push(batch);
        }
        Ok(batches)
    }
}

impl fmt::Debug for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows").field("schema", &self.schema).finish_non_exhaustive()
    }
}

/// What a statement did. It displays as a sentence.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Report {
    /// How many rows were written.
    pub rows: u64,
    /// The version that was committed, if any.
    pub version: Option<u64>,
    message: String,
}

impl Report {
    pub(crate) fn unchanged(message: String) -> Self {
        Self { rows: 0, version: None, message }
    }

    /// `describe` is given the number of rows in words.
    pub(crate) fn of_write(write: WriteReport, describe: impl FnOnce(String) -> String) -> Self {
        let WriteReport { rows, version, .. } = write;
        let what = describe(format!("{rows} row{}", if rows == 1 { "" } else { "s" }));
        let message = match version {
            Some(version) => format!("{what} (version {version})."),
            None => format!("{what} (no new version)."),
        };
        Self { rows, version, message }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}
