//! The results of statements: rows, or a report of what was done.

use std::fmt;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use delta_error::secrets::without_signatures;
use delta_error::{Error, Notices, Result, counted};
use delta_log::{Progress, Protocol, Snapshot};
use delta_provider::WriteReport;
use delta_syntax::TableName;
use futures::TryStreamExt;
use tracing::{Instrument, Span, info_span};

use crate::interrupt::interruptible;

/// The outcome of a statement.
#[derive(Debug)]
#[non_exhaustive]
pub enum Output {
    /// The rows of a query, SHOW, DESCRIBE or EXPLAIN. A query runs as its rows are consumed.
    Rows(Rows),
    /// The report of a statement that returns no rows. The statement has finished.
    Done(Report),
}

impl Output {
    /// Attaches the statement's notices. A report gets all of them, but rows get only the notices
    /// that the session has not shown before.
    pub(crate) fn with_notices(self, notices: &Notices) -> Self {
        match self {
            Self::Rows(rows) => Self::Rows(Rows { notices: notices.take_new(), ..rows }),
            Self::Done(report) => Self::Done(
                notices.take().iter().fold(report, |report, notice| report.noting(notice)),
            ),
        }
    }

    /// Has `locate` point the errors of a running query at the statement's text.
    pub(crate) fn with_locator(
        self,
        locate: impl Fn(Error) -> Error + Send + Sync + 'static,
    ) -> Self {
        match self {
            Self::Rows(rows) => Self::Rows(Rows { locate: Box::new(locate), ..rows }),
            done @ Self::Done(_) => done,
        }
    }
}

/// A result set. Dropping it cancels the query.
pub struct Rows {
    schema: SchemaRef,
    batches: SendableRecordBatchStream,
    notices: Vec<String>,
    progress: Progress,
    locate: Box<dyn Fn(Error) -> Error + Send + Sync>,
    /// The tracing span of the execution, which ends when the rows are dropped.
    span: Span,
}

impl Rows {
    /// Wraps a running query. `schema` may differ from the stream's schema in its field names.
    pub(crate) fn new(
        schema: SchemaRef,
        batches: SendableRecordBatchStream,
        progress: Progress,
    ) -> Self {
        let locate = Box::new(|error| error);
        Self { schema, batches, notices: Vec::new(), progress, locate, span: info_span!("execute") }
    }

    pub(crate) fn of(batch: RecordBatch) -> Self {
        let schema = batch.schema();
        let batches =
            RecordBatchStreamAdapter::new(Arc::clone(&schema), futures::stream::iter([Ok(batch)]));
        Self::new(schema, Box::pin(batches), Progress::default())
    }

    /// Returns the schema of the result.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// Returns notices about what was detected or skipped in the files that the query reads.
    /// Notices that the session has already shown are left out.
    pub fn notices(&self) -> &[String] {
        &self.notices
    }

    /// Returns the next batch of rows, or `None` after the last.
    ///
    /// # Errors
    /// If the query fails while it runs, or is cancelled.
    pub async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let next = interruptible(&self.progress, async { Ok(self.batches.try_next().await?) });
        let next = next.instrument(self.span.clone()).await;
        let Some(batch) = next.map_err(&self.locate)? else { return Ok(None) };
        let (_, columns, rows) = batch.into_parts();
        let options =
            RecordBatchOptions::new().with_row_count(Some(rows)).with_match_field_names(false);
        Ok(Some(RecordBatch::try_new_with_options(Arc::clone(&self.schema), columns, &options)?))
    }

    /// Runs the query to its end and returns all remaining rows.
    ///
    /// # Errors
    /// If the query fails while it runs, or is cancelled.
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

/// A summary of what a statement did. It displays as a few sentences.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Report {
    /// The number of rows that the statement inserted, or that COPY TO exported. For DELETE,
    /// UPDATE, MERGE, TRUNCATE and ERASE, it also includes updated and deleted rows.
    pub rows: u64,
    /// The version that was committed, if any.
    pub version: Option<u64>,
    /// The RESTORE statement that undoes the change, if there is one.
    pub undo: Option<String>,
    message: String,
}

impl Report {
    pub(crate) fn new(message: String) -> Self {
        Self { rows: 0, version: None, undo: None, message }
    }

    pub(crate) fn of_commit(what: &str, rows: u64, version: Option<u64>) -> Self {
        let message = match version {
            Some(version) => format!("{what} (version {version})."),
            None => format!("{what} (no new version)."),
        };
        Self { rows, version, undo: None, message }
    }

    /// Creates the report for a commit without a row count, including any failure of the
    /// maintenance after the commit.
    pub(crate) fn of_committed(what: &str, committed: Option<delta_log::Committed>) -> Self {
        let report =
            Self::of_commit(what, 0, committed.as_ref().map(|committed| committed.version));
        report.noting_maintenance(
            committed.and_then(|committed| Some(committed.maintenance_error?.to_string())),
        )
    }

    /// Adds what a user should know of a commit to `table`, which was made on the version `base`.
    pub(crate) fn of_write(
        mut self,
        table: &TableName,
        base: Option<&Snapshot>,
        written: WriteReport,
    ) -> Self {
        if let Some((base, new)) = base.zip(written.new_protocol.as_ref()) {
            self = self.noting_protocol(base.protocol(), new);
        }
        if base.is_some_and(|base| !base.metadata().properties.is_append_only()) {
            self = self.undone_by_restoring(table);
        }
        if let Some(version) = written.compacted_in {
            self = self.noting(&format!("Packed its small files (version {version})."));
        }
        self.noting_maintenance(written.maintenance_error)
    }

    pub(crate) fn undone_by_restoring(self, table: &TableName) -> Self {
        let before = self.version.and_then(|version| version.checked_sub(1));
        Self {
            undo: before.map(|version| format!("RESTORE {table} TO VERSION AS OF {version}")),
            ..self
        }
    }

    pub(crate) fn noting(mut self, sentence: &str) -> Self {
        self.message = format!("{}\n{sentence}", self.message);
        self
    }

    /// If the commit raised the table's protocol, adds a sentence on which clients are locked out.
    pub(crate) fn noting_protocol(mut self, old: &Protocol, new: &Protocol) -> Self {
        if old == new || self.version.is_none() {
            return self;
        }
        let who = if new.locks_out_readers_of(old) { "readers and writers" } else { "writers" };
        let mut features = new.features();
        features.retain(|feature| !old.features().contains(feature));
        let features = if features.is_empty() {
            String::new()
        } else {
            format!(", adding {}", features.join(", "))
        };
        self.message += &format!(
            "\nThe table's protocol was raised to reader version {} and writer version {}{features}. Older {who} are now locked out.",
            new.min_reader_version, new.min_writer_version
        );
        self
    }

    pub(crate) fn noting_maintenance(mut self, failure: Option<String>) -> Self {
        if let Some(failure) = failure {
            self.message += &format!(
                "\nWarning: the commit stands, but maintenance after it failed: {}. CHECKPOINT or OPTIMIZE tries again.",
                without_signatures(&failure)
            );
        }
        self
    }
}

/// Formats a size for display, as in `12 bytes` or `1.5 MiB`.
pub(crate) fn in_bytes(bytes: u64) -> String {
    let power = (bytes.max(1).ilog(1024) as usize).min(4);
    match power {
        0 => counted(bytes, "byte"),
        _ => format!(
            "{:.1} {}",
            bytes as f64 / (1_u64 << (10 * power)) as f64,
            ["KiB", "MiB", "GiB", "TiB"][power - 1]
        ),
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}
