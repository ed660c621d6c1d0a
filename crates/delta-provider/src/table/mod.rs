//! [`DeltaTable`], the `TableProvider` for a Delta table.

mod builder;
mod metadata;
mod operations;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use chrono::{DateTime, Utc};
use datafusion::catalog::{Session, TableProvider};
use datafusion::datasource::TableType;
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown};
use datafusion::physical_plan::ExecutionPlan;
use delta_log::Snapshot;
use tokio::sync::Mutex;

pub use builder::DeltaTableBuilder;
pub use operations::{
    DeleteBuilder, MergeBuilder, OptimizeBuilder, UpdateBuilder, VacuumBuilder, WriteBuilder,
};

use crate::boxed::{PlanFuture, boxed_method, boxed_scan};
use crate::error::{Error, Result};
use crate::read_log::ReadLog;
use crate::scan::{self, Request};
use crate::write::{DeltaWrite, column_defaults};

/// How many recent statements a table remembers the snapshot of, so that all scans of a statement
/// read the same version.
const REMEMBERED_STATEMENTS: usize = 16;

/// A Delta table for DataFusion.
///
/// A table opened without a version or timestamp follows the log: each statement reads the newest
/// version, and all its scans read the same one. `INSERT INTO` and `INSERT OVERWRITE` are one
/// atomic commit each.
#[derive(Debug, Clone)]
pub struct DeltaTable {
    snapshot: Snapshot,
    schema: SchemaRef,
    time_zone: String,
    mode: Mode,
    reads: Option<ReadLog>,
    defaults: Arc<HashMap<String, Expr>>,
}

/// Recent statements, identified by their start times, with their snapshots. Newest last.
type Statements = VecDeque<(Option<DateTime<Utc>>, Snapshot)>;

/// Which version a table reads, and whether it can be written to.
#[derive(Debug, Clone)]
enum Mode {
    /// Each statement reads the newest version.
    Following(Arc<Mutex<Statements>>),
    /// Reads one snapshot, and allows writes.
    Pinned,
    /// Reads one snapshot, and refuses writes.
    Historic,
}

impl DeltaTable {
    /// Opens the table in a local folder.
    ///
    /// # Errors
    ///
    /// Fails if the folder has no Delta table, or its log is damaged or needs an unsupported
    /// feature.
    pub async fn open(path: impl Into<String>) -> Result<Self> {
        Self::builder(path).open().await
    }

    /// Returns a builder that opens the table at a path or URL.
    pub fn builder(location: impl Into<String>) -> DeltaTableBuilder {
        DeltaTableBuilder::new(location.into())
    }

    /// Creates a table that always reads `snapshot`.
    pub fn from_snapshot(snapshot: Snapshot) -> Self {
        Self {
            schema: Arc::new(snapshot.schema().to_arrow("UTC")),
            time_zone: "UTC".to_owned(),
            defaults: Arc::new(column_defaults(snapshot.schema())),
            snapshot,
            mode: Mode::Pinned,
            reads: None,
        }
    }

    pub(crate) fn following(snapshot: Snapshot) -> Self {
        Self { mode: Mode::Following(Arc::default()), ..Self::from_snapshot(snapshot) }
    }

    pub(crate) fn historic(snapshot: Snapshot) -> Self {
        Self { mode: Mode::Historic, ..Self::from_snapshot(snapshot) }
    }

    /// Sets the time zone of the Arrow type of TIMESTAMP columns. The default is UTC.
    ///
    /// The instants stay the same, but DataFusion displays them and derives dates in `zone`.
    /// Partition values that have no zone are also interpreted in `zone`.
    #[must_use]
    pub fn with_time_zone(mut self, zone: &str) -> Self {
        self.schema = Arc::new(self.snapshot.schema().to_arrow(zone));
        zone.clone_into(&mut self.time_zone);
        self
    }

    pub(crate) fn time_zone(&self) -> &str {
        &self.time_zone
    }

    /// Returns a read-only table with two more columns: each row's id, and the version that last
    /// changed the row.
    ///
    /// The result reads the version at which this table was opened. It is `None` if the table does
    /// not have row tracking.
    pub fn with_row_tracking(&self) -> Option<Self> {
        let snapshot = self.snapshot.with_row_tracking()?;
        let all = snapshot.schema().to_arrow("UTC");
        let fields = self.schema.fields().iter().chain(&all.fields()[self.schema.fields().len()..]);
        let schema = Arc::new(arrow::datatypes::Schema::new(fields.cloned().collect::<Vec<_>>()));
        Some(Self { snapshot, schema, mode: Mode::Historic, ..self.clone() })
    }

    /// Records the files of each scan in `reads`, for conflict detection.
    #[must_use]
    pub fn with_read_log(mut self, reads: ReadLog) -> Self {
        self.reads = Some(reads);
        self
    }

    /// Returns the snapshot at which the table was opened.
    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    /// Returns the snapshot that the session's current statement writes to.
    pub(crate) async fn writable(&self, session: &dyn Session) -> Result<Snapshot> {
        self.check_writable()?;
        self.snapshot_for(session).await
    }

    /// Returns the snapshot that an operation such as [`Self::delete`] works on: the newest
    /// version, even if the table is pinned. A preview of uncommitted writes is returned as it is.
    async fn newest(&self) -> Result<Snapshot> {
        self.check_writable()?;
        if self.snapshot.is_preview() {
            return Ok(self.snapshot.clone());
        }
        let Mode::Following(statements) = &self.mode else {
            return Ok(self.snapshot.refresh().await?);
        };
        let mut statements = statements.lock().await;
        let snapshot = statements.back().map_or(&self.snapshot, |(_, seen)| seen).refresh().await?;
        // Cache the snapshot for the next refresh. An entry without a start time belongs to no
        // statement.
        statements.pop_back_if(|(time, _)| time.is_none());
        statements.push_back((None, snapshot.clone()));
        Ok(snapshot)
    }

    fn check_writable(&self) -> Result<()> {
        if matches!(self.mode, Mode::Historic) {
            let refusal = "a table opened at a version or timestamp cannot be written to. Open it without one";
            return Err(Error::InvalidInput(refusal.to_owned()));
        }
        Ok(())
    }

    /// Returns the snapshot for the session's current statement. A table that follows the log
    /// refreshes once per statement, and fails if its schema has changed.
    async fn snapshot_for(&self, session: &dyn Session) -> Result<Snapshot> {
        let Mode::Following(statements) = &self.mode else { return Ok(self.snapshot.clone()) };
        let started = session.execution_props().query_execution_start_time;
        let mut statements = statements.lock().await;
        if let Some((_, snapshot)) =
            statements.iter().find(|(time, _)| time.is_some() && *time == started)
        {
            return Ok(snapshot.clone());
        }
        let snapshot =
            statements.back().map_or(&self.snapshot, |(_, newest)| newest).refresh().await?;
        if snapshot.schema() != self.snapshot.schema() {
            return Err(Error::InvalidInput(format!(
                "table `{}`: its schema has changed since it was opened. Open and register it again",
                snapshot.table()
            )));
        }
        while statements.len() >= REMEMBERED_STATEMENTS {
            statements.pop_front();
        }
        statements.push_back((started, snapshot.clone()));
        Ok(snapshot)
    }

    fn plan_scan<'a>(&'a self, request: Request<'a>) -> PlanFuture<'a> {
        Box::pin(async move {
            let snapshot = self.snapshot_for(request.session).await?;
            let (files, filters) = request.files_of(&snapshot, &self.schema).await?;
            if let Some(reads) = &self.reads {
                reads.record(&files.list);
            }
            Ok(request.scan(files, &filters)?)
        })
    }

    fn plan_insert<'a>(
        &'a self,
        session: &'a dyn Session,
        input: Arc<dyn ExecutionPlan>,
        operation: InsertOp,
    ) -> PlanFuture<'a> {
        Box::pin(async move {
            let write = DeltaWrite::append(&self.writable(session).await?)?;
            let write = match operation {
                InsertOp::Append => write,
                InsertOp::Overwrite => write.overwrite()?,
                InsertOp::Replace => {
                    let refusal = "a Delta table has no key to replace rows by. Use INSERT INTO or INSERT OVERWRITE";
                    return Err(Error::InvalidInput(refusal.to_owned()).into());
                }
            };
            Ok(write.plan_insert(input)?)
        })
    }
}

impl TableProvider for DeltaTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn get_column_default(&self, column: &str) -> Option<&Expr> {
        self.defaults.get(column)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> DataFusionResult<Vec<TableProviderFilterPushDown>> {
        Ok(scan::filter_support(filters, self.snapshot.schema()))
    }

    boxed_scan!(plan_scan);

    boxed_method! {
        fn insert_into<'a, 'b>(
            session: &'b dyn Session,
            input: Arc<dyn ExecutionPlan>,
            operation: InsertOp,
        ) -> DataFusionResult<Arc<dyn ExecutionPlan>> => plan_insert
    }
}
