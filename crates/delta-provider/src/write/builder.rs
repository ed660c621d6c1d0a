//! The [`DeltaWrite`] builder, which collects the options of a write and plans it.

use std::sync::{Arc, Mutex, PoisonError};

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::Partitioning;
use datafusion::physical_expr::expressions::col;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::stream::EmptyRecordBatchStream;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use delta_log::{
    ColumnPosition, Field, LoadRecord, Operation, Snapshot, TableChange, TableDefinition,
    TableState, TableStore, Transaction,
};
use serde_json::{Map, Value};

use super::basic_sql::BasicSql;
use super::codec::{Role, WriteSpec};
use super::columns::position_in;
use super::job::Job;
use super::new_rows::NewRows;
use super::removal::Removal;
use super::rules::{Rules, SqlCompiler};
use super::write_exec::WriteExec;
use super::{RowChange, WritePlan, WriteReport};
use crate::error::{Error, Result};
use crate::read_log::ReadLog;

/// Creates a table or writes rows to one, in one atomic commit.
///
/// Columns and struct fields are matched by name. A column that the input lacks gets its default,
/// its generated value or NULL.
///
/// ```no_run
/// # use datafusion::prelude::SessionContext;
/// # use delta_provider::DeltaWrite;
/// # use delta_provider::delta_log::{DataType, Field, TableDefinition, TableStore};
/// # async fn example(context: SessionContext) -> delta_provider::Result<()> {
/// let definition = TableDefinition::new(vec![Field::new("id", DataType::Long)]);
/// let rows = context.sql("SELECT value AS id FROM range(10)").await?.execute_stream().await?;
/// let write = DeltaWrite::create(TableStore::local("/data/numbers")?, definition)?;
/// let report = write.execute_stream(rows, context.task_ctx()).await?;
/// assert_eq!((report.version, report.rows_inserted), (Some(0), 10));
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
#[must_use]
pub struct DeltaWrite {
    pub(super) transaction: Transaction,
    mode: Mode,
    pub(super) compiler: Arc<dyn SqlCompiler>,
    pub(super) reads: ReadLog,
    /// Whether schema evolution is on, by the caller's request or by the table's property.
    pub(super) evolves: bool,
    /// Whether the caller itself has turned on schema evolution.
    pub(super) asks_for_evolution: bool,
    /// Whether [`Self::alter`] has changed the name or position of a column.
    moves_columns: bool,
    /// Whether a NULL in a generated column means that the value was omitted and must be computed.
    computes_nulls: bool,
    pub(super) user_metadata: Option<String>,
    operation_name: Option<String>,
}

#[derive(Debug)]
enum Mode {
    Create,
    Replace,
    Append,
    Overwrite,
    OverwritePartitions,
    /// The values of some partition columns, and the predicate that the history shows for them.
    ReplacePartition(Vec<(String, ScalarValue)>, String),
    ReplaceWhere(String),
    Truncate,
}

const ONLY_APPENDS_ARE_NAMED: &str =
    "only an append takes an operation name. Leave out with_operation_name";

const COLUMNS_MOVED: &str =
    "a write that selects old rows cannot also rename, drop or move columns. Alter the table first";

fn invalid<T>(message: &str) -> Result<T> {
    Err(Error::InvalidInput(message.to_owned()))
}

/// Returns whether a change renames, drops or moves a column. Such a change cannot be combined with
/// rewriting existing rows, which are read and copied by their old column names and positions.
fn moves_a_column(change: &TableChange) -> bool {
    match change {
        TableChange::AddColumn(_, _, position) => *position != ColumnPosition::Last,
        TableChange::RenameColumn(..)
        | TableChange::DropColumn(_)
        | TableChange::MoveColumn(..) => true,
        _ => false,
    }
}

impl DeltaWrite {
    fn new(transaction: Transaction, mode: Mode) -> Self {
        Self {
            evolves: matches!(mode, Mode::Append)
                && transaction.state().metadata().properties.evolves_schema(),
            transaction,
            mode,
            compiler: Arc::new(BasicSql),
            reads: ReadLog::default(),
            asks_for_evolution: false,
            moves_columns: false,
            computes_nulls: false,
            user_metadata: None,
            operation_name: None,
        }
    }

    /// Prepares to create a table. The commit fails if a table exists at the location by then, or
    /// if the folder holds other files.
    ///
    /// # Errors
    ///
    /// Fails if the table definition is invalid.
    pub fn create(table: TableStore, definition: TableDefinition) -> Result<Self> {
        Ok(Self::new(Transaction::create(table, definition)?, Mode::Create))
    }

    /// Prepares to replace a table's definition and rows. The table keeps its history.
    ///
    /// # Errors
    ///
    /// Fails if the definition is invalid, or the table is append-only or needs an unsupported
    /// writer feature.
    pub fn replace(snapshot: &Snapshot, definition: TableDefinition) -> Result<Self> {
        let transaction = Transaction::replace(snapshot, definition)?;
        transaction.check_removable()?;
        Ok(Self::new(transaction, Mode::Replace))
    }

    /// Prepares to add rows to a table.
    ///
    /// # Errors
    ///
    /// Fails if the table needs an unsupported writer feature.
    pub fn append(snapshot: &Snapshot) -> Result<Self> {
        Ok(Self::new(Transaction::new(snapshot)?, Mode::Append))
    }

    /// Prepares to remove all of a table's rows. Run it with [`Self::execute_empty`].
    ///
    /// # Errors
    ///
    /// Fails if the table is append-only or needs an unsupported writer feature.
    pub fn truncate(snapshot: &Snapshot) -> Result<Self> {
        Self::append(snapshot)?.removing(Mode::Truncate)
    }

    /// Changes an append into a write that removes rows.
    fn removing(self, mode: Mode) -> Result<Self> {
        let refusal = match self.mode {
            Mode::Append => {
                self.transaction.check_removable()?;
                return Ok(Self { mode, ..self });
            }
            Mode::Create => {
                "a new table has no rows to overwrite. To write to one that exists, start with DeltaWrite::append"
            }
            Mode::Replace => {
                "a new definition takes the place of all rows. To keep some, start with DeltaWrite::append"
            }
            Mode::Truncate => {
                "truncate removes all rows and writes none. To write some, start with DeltaWrite::append"
            }
            Mode::Overwrite
            | Mode::OverwritePartitions
            | Mode::ReplacePartition(..)
            | Mode::ReplaceWhere(_) => {
                "a write has one mode. Choose one of overwrite, overwrite_partitions and replace_where"
            }
        };
        invalid(refusal)
    }

    /// Makes the write replace all existing rows.
    ///
    /// # Errors
    ///
    /// Fails if the write is not a plain append, or the table is append-only.
    pub fn overwrite(self) -> Result<Self> {
        self.removing(Mode::Overwrite)
    }

    /// Makes the write replace the partitions that receive a new row. In an unpartitioned table,
    /// the write replaces all rows.
    ///
    /// # Errors
    ///
    /// Fails if the write is not a plain append, or the table is append-only.
    pub fn overwrite_partitions(self) -> Result<Self> {
        match self.state().schema().partition_columns() {
            [] => self.overwrite(),
            _ => self.removing(Mode::OverwritePartitions),
        }
    }

    /// Makes the write replace the partitions that have these `values`, as the engine's INSERT
    /// OVERWRITE with a PARTITION clause does. The caller must give all new rows the same values.
    /// `predicate` is only for the table's history.
    ///
    /// # Errors
    ///
    /// Fails if the write is not a plain append, or the table is append-only.
    #[doc(hidden)]
    pub fn replace_partition(
        self,
        values: Vec<(String, ScalarValue)>,
        predicate: String,
    ) -> Result<Self> {
        self.removing(Mode::ReplacePartition(values, predicate))
    }

    /// Makes the write replace the rows that match a predicate in Spark SQL. Every new row must
    /// also match the predicate.
    ///
    /// # Errors
    ///
    /// Fails if the write is not a plain append, or the table is append-only.
    pub fn replace_where(self, condition: impl Into<String>) -> Result<Self> {
        self.removing(Mode::ReplaceWhere(condition.into()))
    }

    /// Adds the columns and struct fields that the input has and the table lacks.
    pub fn with_schema_evolution(self) -> Self {
        Self { evolves: true, asks_for_evolution: true, ..self }
    }

    /// Makes the write happen at most once: the commit records `version` for `app_id`, and the
    /// write is skipped if the table already has that version or a later one for `app_id`.
    pub fn with_app_version(self, app_id: impl Into<String>, version: i64) -> Self {
        Self { transaction: self.transaction.with_app_version(app_id, version), ..self }
    }

    /// Records in the commit which source files or stream positions the write loads. See
    /// [`Snapshot::loads`].
    pub fn with_load(self, record: &LoadRecord) -> Self {
        Self { transaction: self.transaction.with_load(record), ..self }
    }

    /// Changes the table's definition in the same commit.
    ///
    /// # Errors
    ///
    /// Fails if a change is not valid for this table.
    pub fn alter(self, changes: impl IntoIterator<Item = TableChange>) -> Result<Self> {
        let changes: Vec<_> = changes.into_iter().collect();
        let moves_columns = self.moves_columns || changes.iter().any(moves_a_column);
        Ok(Self { transaction: self.transaction.alter(changes)?, moves_columns, ..self })
    }

    /// Sets the operation name that the table's history shows for an append, instead of `WRITE`.
    pub fn with_operation_name(self, name: impl Into<String>) -> Self {
        Self { operation_name: Some(name.into()), ..self }
    }

    /// Adds a note to the commit, which the table's history shows.
    pub fn with_user_metadata(self, note: impl Into<String>) -> Self {
        Self { user_metadata: Some(note.into()), ..self }
    }

    /// Sets the compiler for the Spark SQL in constraints, defaults and generated columns.
    pub fn with_compiler(self, compiler: Arc<dyn SqlCompiler>) -> Self {
        Self { compiler, ..self }
    }

    /// Includes the reads in `reads` in conflict detection, in addition to the scans in the input.
    pub fn with_read_log(self, reads: ReadLog) -> Self {
        Self { reads, ..self }
    }

    /// Returns the table's storage location.
    pub fn table(&self) -> &TableStore {
        self.transaction.table()
    }

    /// Returns the protocol, metadata and schema that the table will have after the commit.
    pub fn state(&self) -> &TableState {
        self.transaction.state()
    }

    /// Adds the columns and struct fields that the table lacks, if schema evolution is on.
    pub(super) fn evolve(mut self, columns: &arrow::datatypes::Schema) -> Result<Self> {
        if self.evolves {
            let columns = columns.fields().iter().map(|field| Field::from_arrow(field));
            let merge = TableChange::MergeColumns(columns.collect::<Result<_, _>>()?);
            let merged = self.transaction.clone().alter([merge])?;
            if merged.state().schema() != self.state().schema() {
                self.transaction = merged;
            }
        }
        Ok(self)
    }

    /// Turns the write into a DELETE, UPDATE or MERGE with the same options.
    ///
    /// # Errors
    ///
    /// Fails if the write is not a plain append, has an operation name, or renames, drops or moves
    /// a column.
    pub fn change_rows(self) -> Result<RowChange> {
        let compiler = Arc::clone(&self.compiler);
        self.change_rows_in(compiler.time_zone())
    }

    /// Like [`Self::change_rows`], with the table's TIMESTAMP columns labelled with `time_zone`.
    pub(crate) fn change_rows_in(self, time_zone: &str) -> Result<RowChange> {
        let (Mode::Append, Some(base)) = (&self.mode, self.transaction.base().cloned()) else {
            return invalid("rows are changed through a write that DeltaWrite::append has started");
        };
        if self.operation_name.is_some() {
            return invalid(ONLY_APPENDS_ARE_NAMED);
        }
        if self.moves_columns {
            return invalid(COLUMNS_MOVED);
        }
        Ok(RowChange::new(self, base, time_zone))
    }

    /// Commits without new rows.
    ///
    /// # Errors
    ///
    /// Fails if planning fails as in [`Self::plan_empty`], another commit conflicts, or the store
    /// fails.
    pub async fn execute_empty(self) -> Result<WriteReport> {
        self.plan_empty()?.commit(Arc::default()).await
    }

    /// Returns the plan that [`Self::execute_empty`] runs.
    ///
    /// # Errors
    ///
    /// Fails if the options contradict each other, or a SQL expression that the write needs cannot
    /// be compiled.
    pub fn plan_empty(self) -> Result<WritePlan> {
        self.build(Arc::new(EmptyExec::new(Arc::new(arrow::datatypes::Schema::empty()))), false)
    }

    /// Writes a stream's rows and commits. The context provides the memory pool.
    ///
    /// # Errors
    ///
    /// Fails if [`Self::plan_stream`] or [`WritePlan::commit`] fails.
    pub async fn execute_stream(
        self,
        rows: SendableRecordBatchStream,
        context: Arc<TaskContext>,
    ) -> Result<WriteReport> {
        self.plan_stream(rows)?.commit(context).await
    }

    /// Returns the plan that [`Self::execute_stream`] runs.
    ///
    /// # Errors
    ///
    /// Fails if the stream's columns do not fit the table, or the options contradict each other.
    pub fn plan_stream(self, rows: SendableRecordBatchStream) -> Result<WritePlan> {
        let schema = rows.schema();
        let source = Arc::new(Once { schema: Arc::clone(&schema), rows: Mutex::new(Some(rows)) });
        self.plan(Arc::new(StreamingTableExec::try_new(
            schema,
            vec![source],
            None,
            [],
            false,
            None,
        )?))
    }

    /// Writes a plan's rows and commits.
    ///
    /// # Errors
    ///
    /// Fails if [`Self::plan`] or [`WritePlan::commit`] fails.
    pub async fn execute(
        self,
        input: Arc<dyn ExecutionPlan>,
        context: Arc<TaskContext>,
    ) -> Result<WriteReport> {
        self.plan(input)?.commit(context).await
    }

    /// Returns the plan that [`Self::execute`] runs. The plan can run only once.
    ///
    /// # Errors
    ///
    /// Fails if the input's columns do not fit the table, the options contradict each other, or a
    /// constraint or generated column cannot be compiled.
    pub fn plan(self, input: Arc<dyn ExecutionPlan>) -> Result<WritePlan> {
        if matches!(self.mode, Mode::Truncate) {
            return invalid("truncate writes no rows. Use execute_empty, or append with overwrite");
        }
        self.state().check_storable()?;
        self.evolve(&input.schema())?.build(input, true)
    }

    /// Plans DataFusion's INSERT as a plan that commits and yields the number of inserted rows.
    /// DataFusion supplies every column, so a NULL in a generated column counts as omitted.
    pub(crate) fn plan_insert(
        self,
        input: Arc<dyn ExecutionPlan>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let plan = Self { computes_nulls: true, evolves: false, ..self }.plan(input)?;
        Ok(plan.into_committing(|report| report.rows_inserted))
    }

    fn build(self, input: Arc<dyn ExecutionPlan>, has_rows: bool) -> Result<WritePlan> {
        if self.operation_name.is_some() && !matches!(self.mode, Mode::Append) {
            return invalid(ONLY_APPENDS_ARE_NAMED);
        }
        let selects_rows = matches!(
            self.mode,
            Mode::OverwritePartitions | Mode::ReplacePartition(..) | Mode::ReplaceWhere(_)
        );
        if self.moves_columns && selects_rows {
            return invalid(COLUMNS_MOVED);
        }
        let (job, spec) = self.job(&input, has_rows)?;
        let writer = WriteExec::new(
            by_partition(input, job.transaction.state())?,
            Arc::clone(&job),
            Role::Local(spec.map(Box::new)),
        );
        Ok(WritePlan::new(Arc::new(writer), Arc::new(NewRows { job })))
    }

    /// Creates a write that only produces files, on a worker. Another process commits the files.
    pub(super) fn for_files(
        transaction: Transaction,
        replace_where: Option<String>,
        computes_nulls: bool,
    ) -> Self {
        Self {
            computes_nulls,
            ..Self::new(transaction, replace_where.map_or(Mode::Append, Mode::ReplaceWhere))
        }
    }

    /// Compiles the state that the write's operators share. Also returns the spec for running the
    /// writer on a worker, if that is possible.
    pub(super) fn job(
        self,
        input: &Arc<dyn ExecutionPlan>,
        has_rows: bool,
    ) -> Result<(Arc<Job>, Option<WriteSpec>)> {
        let operation = self.operation(has_rows);
        self.reads.record_scans(input);
        let Self { transaction, reads, mode, compiler, computes_nulls, .. } = self;
        let mut rules = Rules::new(transaction.state(), compiler.as_ref());
        if has_rows || matches!(mode, Mode::Create | Mode::Replace) {
            rules.compile(compiler.as_ref(), computes_nulls)?;
            rules.check_input(&input.schema())?;
        }
        let condition = if let Mode::ReplaceWhere(sql) = &mode { Some(sql.clone()) } else { None };
        let spec = WriteSpec::new(&transaction, condition, computes_nulls).filter(|_| has_rows);
        let removal = match mode {
            Mode::Create | Mode::Append => Removal::None,
            Mode::Replace | Mode::Overwrite | Mode::Truncate => Removal::All,
            Mode::OverwritePartitions => Removal::WrittenPartitions,
            Mode::ReplacePartition(values, _) => Removal::with_values(&values, rules.schema())?,
            Mode::ReplaceWhere(sql) => {
                let condition = compiler.compile(&sql, rules.schema(), &DataType::Boolean)?;
                rules.require_replaced(&sql, Arc::clone(&condition));
                Removal::matching(condition, transaction.state().schema())
            }
        };

        let job =
            Arc::new(Job { removal, reads, has_rows, ..Job::new(transaction, rules, operation) });
        Ok((job, spec))
    }

    /// Returns the operation for the table's history, with the names and parameters that Spark
    /// uses.
    fn operation(&self, has_rows: bool) -> Operation {
        let write = |mode| {
            Operation::new("WRITE").with_parameter("mode", mode).with_parameter("partitionBy", "[]")
        };
        let definition = |name: &str| {
            let schema = self.state().schema();
            let metadata = self.state().metadata();
            let properties: Map<_, _> = metadata
                .properties
                .iter()
                .map(|(key, value)| (key.to_owned(), value.into()))
                .collect();
            let keys = self.transaction.new_clustering_keys().into_iter().map(|key| key.join("."));
            let operation =
                Operation::new(format!("{name}{}", if has_rows { " AS SELECT" } else { "" }))
                    .with_parameter(
                        "partitionBy",
                        schema.partition_fields().map(Field::name).collect::<Value>().to_string(),
                    )
                    .with_parameter("clusterBy", keys.collect::<Value>().to_string())
                    .with_parameter("properties", Value::from(properties).to_string());
            metadata.description.iter().fold(operation, |operation, comment| {
                operation.with_parameter("description", comment)
            })
        };
        let operation = match &self.mode {
            Mode::Create => definition("CREATE TABLE"),
            Mode::Replace => definition("CREATE OR REPLACE TABLE"),
            Mode::Append => {
                self.operation_name.as_ref().map_or_else(|| write("Append"), Operation::new)
            }
            Mode::Overwrite | Mode::OverwritePartitions => write("Overwrite"),
            Mode::ReplacePartition(_, condition) | Mode::ReplaceWhere(condition) => {
                write("Overwrite").with_parameter("predicate", condition)
            }
            Mode::Truncate => Operation::new("TRUNCATE"),
        };
        self.user_metadata.iter().fold(operation, Operation::with_user_metadata)
    }
}

/// Repartitions the input by the table's partition columns, so that each table partition gets one
/// file instead of one per core. Sorted input is left as it is, because repartitioning would lose
/// its order.
fn by_partition(
    input: Arc<dyn ExecutionPlan>,
    table: &TableState,
) -> Result<Arc<dyn ExecutionPlan>> {
    let schema = input.schema();
    let writers = input.output_partitioning().partition_count();
    let given = table
        .schema()
        .partition_fields()
        .filter_map(|field| position_in(schema.fields(), field.name()));
    let keys = given
        .map(|index| col(schema.field(index).name(), &schema))
        .collect::<Result<Vec<_>, _>>()?;
    if keys.is_empty() || writers == 1 || input.output_ordering().is_some() {
        return Ok(input);
    }
    Ok(Arc::new(RepartitionExec::try_new(input, Partitioning::Hash(keys, writers))?))
}

/// Adapts a stream to the single partition of a plan. Only the first execution yields rows.
struct Once {
    schema: SchemaRef,
    rows: Mutex<Option<SendableRecordBatchStream>>,
}

impl std::fmt::Debug for Once {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("stream")
    }
}

impl PartitionStream for Once {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let rows = self.rows.lock().unwrap_or_else(PoisonError::into_inner).take();
        rows.unwrap_or_else(|| Box::pin(EmptyRecordBatchStream::new(Arc::clone(&self.schema))))
    }
}
