//! Streams the rows of a Delta table that a flow has not read yet.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::datasource::MemTable;
use datafusion::logical_expr::LogicalPlan;
use delta_error::{Error, ErrorClass, Result};
use delta_files::{flag, known_option};
use delta_log::{ColumnMapping, DataType, Field, Snapshot};
use delta_provider::DeltaStream;
use delta_syntax::TableName;

use crate::column_changes::SourceColumn;
use crate::flow::{FlowState, REFRESH};
use crate::scan::scan_stream;
use crate::unread::Unread;
use crate::warehouse::Warehouse;

/// The options of `STREAM table WITH (..)`.
#[derive(Debug, Default)]
pub struct StreamOptions {
    skips_changes: bool,
    is_feed: bool,
    first_version: Option<u64>,
}

impl StreamOptions {
    /// Parses the options from key-value pairs.
    ///
    /// # Errors
    /// If an option is unknown, has an invalid value, or contradicts another option.
    pub fn parse(pairs: &[(String, String)]) -> Result<Self> {
        let mut options = Self::default();
        // A run reads all new commits, so a limit on one step of Spark's has no effect.
        let limits = ["maxBytesPerTrigger", "maxFilesPerTrigger"];
        for (key, value) in pairs.iter().filter(|(key, _)| known_option(key, &limits).is_err()) {
            match known_option(key, &["readChangeFeed", "skipChangeCommits", "startingVersion"])? {
                "readChangeFeed" => options.is_feed = flag(key, value)?,
                "skipChangeCommits" => options.skips_changes = flag(key, value)?,
                _ => {
                    let wrong = |_| {
                        Error::new(
                            ErrorClass::InvalidOptions,
                            format!("a stream starts at a version, and '{value}' is none"),
                        )
                    };
                    options.first_version = Some(value.parse().map_err(wrong)?);
                }
            }
        }
        if options.is_feed && options.skips_changes {
            return Err(Error::new(
                ErrorClass::InvalidOptions,
                "skipChangeCommits does not apply to a change feed",
            ));
        }
        Ok(options)
    }

    /// Returns an empty stream with the given columns, for planning a query over a table of which
    /// only the schema is known.
    ///
    /// # Errors
    /// If `columns` contains a name that the change feed also adds.
    pub fn without_rows(&self, columns: &Schema, zone: &str) -> Result<LogicalPlan> {
        let feed = [
            ("_change_type", DataType::String),
            ("_commit_version", DataType::Long),
            ("_commit_timestamp", DataType::Timestamp),
        ];
        let feed = feed
            .into_iter()
            .filter(|_| self.is_feed)
            .map(|(name, kind)| Arc::new(Field::new(name, kind).to_arrow(zone)));
        let fields: Vec<_> = columns.fields().iter().cloned().chain(feed).collect();
        scan_stream(Arc::new(MemTable::try_new(Arc::new(Schema::new(fields)), vec![Vec::new()])?))
    }
}

/// Returns a plan for the rows added to `snapshot` since the flow's offset, and records the new
/// offset in `flow`.
///
/// # Errors
/// If a commit after the offset updated or deleted rows and `options` do not allow that, or if the
/// log no longer has the needed commits.
pub async fn stream_table(
    flow: &mut FlowState,
    warehouse: Warehouse<'_>,
    name: &TableName,
    snapshot: Snapshot,
    options: &StreamOptions,
) -> Result<LogicalPlan> {
    let zone = warehouse.time_zone;
    let position = flow.position_in(&snapshot)?;
    let mut unread = None;
    if let Some(position) = position {
        unread = Unread::find(warehouse, &snapshot, position, options.is_feed).await?;
    }
    let next = position.map(|version| version + 1).or(options.first_version);
    let next = unread.as_ref().map(|unread| unread.next).or(next);
    let mut stream =
        next.map_or_else(DeltaStream::new, DeltaStream::starting_at).with_time_zone(zone);
    stream = if options.is_feed { stream.of_changes() } else { stream };
    stream = if options.skips_changes { stream.skipping_change_commits() } else { stream };
    let stopped = |change: &str| {
        Error::new(
            ErrorClass::DeltaSourceTableIgnoreChanges,
            format!(
                "in {name}, {change}. To pass over such commits, write STREAM {name} WITH (skipChangeCommits). To get the changes \
                 as rows, write STREAM table_changes({}), which needs delta.enableChangeDataFeed. To start over, run with --full-refresh",
                delta_syntax::quote_text(&name.to_string())
            ),
        )
    };
    if let Some(change) =
        unread.as_ref().filter(|_| !options.skips_changes).and_then(Unread::change)
    {
        return Err(stopped(change));
    }
    let increment = stream.read(&snapshot).await.map_err(|error| match error {
        delta_provider::Error::NotAnAppend { .. } => stopped(&error.to_string()),
        error => Error::from(error).with_advice(&format!(
            "If the stream cannot go on: {REFRESH}, which needs pipelines.reset.allowed"
        )),
    })?;
    if let Some(unread) = &unread {
        flow.note_renamed_columns(&unread.columns_at_position()?, &snapshot);
    } else if let Some(position) = position.filter(|_| increment.is_redefined)
        && snapshot.schema().mapping() != ColumnMapping::None
    {
        flow.note_renamed_columns(&SourceColumn::all_at(&snapshot, position).await?, &snapshot);
    }
    flow.has_new_input |= increment.is_new || unread.is_some();
    flow.positions.insert(snapshot.metadata().id.clone(), increment.version);
    let rows = scan_stream(increment.rows)?;
    let Some(unread) = unread else { return Ok(rows) };
    flow.takes_unread_rows = true;
    unread.followed_by(rows, warehouse)
}
