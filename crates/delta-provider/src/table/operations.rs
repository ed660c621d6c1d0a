//! Builders for the operations on a [`DeltaTable`]: write, delete, update, merge, optimize and
//! vacuum.
//!
//! Each builder only collects its arguments. When it runs, it finds the table's newest version and
//! hands them to [`DeltaWrite`], [`RowChange`], [`DeltaOptimize`] or `Snapshot::plan_vacuum`.

use std::sync::Arc;
use std::time::Duration;

use datafusion::dataframe::DataFrame;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit};
use datafusion::prelude::SessionContext;
use delta_log::{LoadRecord, Vacuum, VacuumOptions};

use super::DeltaTable;
use crate::error::Result;
use crate::read_log::ReadLog;
use crate::write::{
    Assignment, Condition, DeltaOptimize, DeltaWrite, Merge, MergeAction, RowChange, SqlCompiler,
    StagedWrite, WriteReport,
};

/// The hidden first lines of an example: the table `table` with the rows (1, 10), (2, 20) and
/// (3, 30) in the columns `id` and `amount`, registered as `t` in `context`.
macro_rules! example_start {
    () => {
        r#"```
# use datafusion::prelude::*;
# use delta_provider::{Assignment, DeltaTable, DeltaWrite};
# use delta_provider::delta_log::{DataType, Field, TableDefinition, TableStore};
# #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
# let folder = tempfile::tempdir()?;
# let columns = vec![Field::new("id", DataType::Long), Field::new("amount", DataType::Long)];
# let definition = TableDefinition::new(columns);
# DeltaWrite::create(TableStore::local(folder.path())?, definition)?.execute_empty().await?;
# let table = DeltaTable::open(folder.path().display().to_string()).await?;
# let context = SessionContext::new();
# delta_provider::install(&context)?;
# context.register_table("t", std::sync::Arc::new(table.clone()))?;
# context.sql("INSERT INTO t VALUES (1, 10), (2, 20), (3, 30)").await?.collect().await?;
// The table has the rows (1, 10), (2, 20) and (3, 30) in the columns `id` and `amount`."#
    };
}

macro_rules! example_end {
    () => {
        "# Ok(())\n# }\n```"
    };
}

impl DeltaTable {
    /// Returns a builder that writes `rows`, by default as an append. Columns match by name.
    ///
    #[doc = example_start!()]
    /// let rows = context.sql("SELECT 4 AS id, 40 AS amount").await?;
    /// let report = table.write(rows).execute(&context).await?;
    /// assert_eq!((report.version, report.rows_inserted), (Some(2), 1));
    /// assert_eq!(context.table("t").await?.count().await?, 4);
    #[doc = example_end!()]
    pub fn write(&self, rows: DataFrame) -> WriteBuilder {
        WriteBuilder { deferred: Deferred::new(self), rows: rows.into_unoptimized_plan() }
    }

    /// Returns a builder that deletes rows. Without a filter, it deletes all rows.
    ///
    #[doc = example_start!()]
    /// let report = table.delete().filter(col("amount").gt(lit(15))).execute(&context).await?;
    /// assert_eq!(report.rows_deleted, 2);
    /// assert_eq!(context.table("t").await?.count().await?, 1);
    #[doc = example_end!()]
    pub fn delete(&self) -> DeleteBuilder {
        DeleteBuilder { deferred: Deferred::new(self), filters: Vec::new() }
    }

    /// Returns a builder that updates rows. Without a filter, it updates all rows.
    ///
    #[doc = example_start!()]
    /// let update = table.update().set("amount", col("amount") + lit(1));
    /// let report = update.filter(col("id").eq(lit(2))).execute(&context).await?;
    /// assert_eq!(report.rows_updated, 1);
    /// assert_eq!(context.sql("SELECT id FROM t WHERE amount = 21").await?.count().await?, 1);
    #[doc = example_end!()]
    pub fn update(&self) -> UpdateBuilder {
        UpdateBuilder { deferred: Deferred::new(self), filters: Vec::new(), set: Vec::new() }
    }

    /// Returns a builder that merges `source` into the table. Expressions refer to the two sides as
    /// `target` and `source`.
    ///
    #[doc = example_start!()]
    /// let news = context.sql("SELECT * FROM (VALUES (3, 33), (4, 44)) AS v (id, amount)").await?;
    /// let report = table
    ///     .merge(news, col("target.id").eq(col("source.id")))
    ///     .when_matched_update(None, vec![Assignment::new(["amount"], col("source.amount"))])
    ///     .when_not_matched_insert_all(None)
    ///     .execute(&context)
    ///     .await?;
    /// assert_eq!((report.rows_updated, report.rows_inserted), (1, 1));
    #[doc = example_end!()]
    pub fn merge(&self, source: DataFrame, on: Expr) -> MergeBuilder {
        let source = source.into_unoptimized_plan();
        MergeBuilder { deferred: Deferred::new(self), source, on, clauses: Vec::new() }
    }

    /// Returns a builder that rewrites files without changing rows. By default it compacts small
    /// files.
    ///
    #[doc = example_start!()]
    /// context.sql("INSERT INTO t VALUES (4, 40)").await?.collect().await?;
    /// let report = table.optimize().execute(&context).await?;
    /// assert_eq!((report.files_removed, report.files_added), (2, 1));
    #[doc = example_end!()]
    pub fn optimize(&self) -> OptimizeBuilder {
        OptimizeBuilder { deferred: Deferred::new(self) }
    }

    /// Returns a builder that deletes the files that no retained version needs.
    ///
    #[doc = example_start!()]
    /// table.delete().execute(&context).await?;
    /// assert!(table.vacuum().execute().await?.expired.is_empty());
    ///
    /// let at_once = table.vacuum().retain(std::time::Duration::ZERO).allow_short_retention();
    /// assert_eq!(at_once.execute().await?.expired.len(), 1);
    #[doc = example_end!()]
    pub fn vacuum(&self) -> VacuumBuilder {
        VacuumBuilder { table: self.clone(), options: VacuumOptions::default() }
    }
}

type Setter<T> = Box<dyn FnOnce(T) -> Result<T> + Send + Sync>;

/// A table, and the options to apply to a builder `T` once the newest version is known.
struct Deferred<T> {
    table: DeltaTable,
    setters: Vec<Setter<T>>,
}

impl<T> std::fmt::Debug for Deferred<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.table.snapshot().table().fmt(f)
    }
}

impl<T> Deferred<T> {
    fn new(table: &DeltaTable) -> Self {
        Self { table: table.clone(), setters: Vec::new() }
    }

    fn push(&mut self, setter: impl FnOnce(T) -> Result<T> + Send + Sync + 'static) {
        self.setters.push(Box::new(setter));
    }

    fn apply(self, builder: T) -> Result<T> {
        self.setters.into_iter().try_fold(builder, |builder, setter| setter(builder))
    }
}

impl Deferred<DeltaWrite> {
    async fn write(self) -> Result<DeltaWrite> {
        let write = DeltaWrite::append(&self.table.newest().await?)?;
        self.apply(write)
    }

    /// Prepares a DELETE, UPDATE or MERGE. It uses the table's time zone, so that it selects the
    /// same rows as a query would.
    async fn change(self) -> Result<RowChange> {
        let time_zone = self.table.time_zone().to_owned();
        self.write().await?.change_rows_in(&time_zone)
    }
}

/// Defines `with_user_metadata` and `execute`, which all builders with a `stage` have.
macro_rules! commit_methods {
    () => {
        /// Adds a note to the commit, which the table's history shows.
        pub fn with_user_metadata(mut self, note: impl Into<String>) -> Self {
            let note = note.into();
            self.deferred.push(|builder| Ok(builder.with_user_metadata(note)));
            self
        }

        /// Writes the files and commits.
        ///
        /// # Errors
        ///
        /// Fails where [`Self::stage`] or [`StagedWrite::commit`] does.
        pub async fn execute(self, context: &SessionContext) -> Result<WriteReport> {
            self.stage(context).await?.commit().await
        }
    };
}

/// Defines the options that all builders on a [`DeltaWrite`] have.
macro_rules! write_methods {
    () => {
        commit_methods!();

        /// Makes the write happen at most once. See [`DeltaWrite::with_app_version`].
        pub fn with_app_version(mut self, app_id: impl Into<String>, version: i64) -> Self {
            let app_id = app_id.into();
            self.deferred.push(move |write| Ok(write.with_app_version(app_id, version)));
            self
        }

        /// Records in the commit which source files or stream positions the write loads. See
        /// [`DeltaWrite::with_load`].
        pub fn with_load(mut self, record: LoadRecord) -> Self {
            self.deferred.push(move |write| Ok(write.with_load(&record)));
            self
        }

        /// Sets the compiler for the SQL in the table's constraints and generated columns.
        pub fn with_compiler(mut self, compiler: Arc<dyn SqlCompiler>) -> Self {
            self.deferred.push(|write| Ok(write.with_compiler(compiler)));
            self
        }

        /// Includes `reads` in the write's conflict detection. See [`DeltaWrite::with_read_log`].
        pub fn with_read_log(mut self, reads: ReadLog) -> Self {
            self.deferred.push(|write| Ok(write.with_read_log(reads)));
            self
        }
    };
}

/// A write of rows to a table. It appends, unless one of `overwrite`, `overwrite_partitions` and
/// `replace_where` is chosen. Made by [`DeltaTable::write`].
#[derive(Debug)]
#[must_use]
pub struct WriteBuilder {
    deferred: Deferred<DeltaWrite>,
    rows: LogicalPlan,
}

impl WriteBuilder {
    /// Replaces all of the table's rows with the new rows.
    pub fn overwrite(mut self) -> Self {
        self.deferred.push(DeltaWrite::overwrite);
        self
    }

    /// Replaces only the partitions that the new rows fall into.
    pub fn overwrite_partitions(mut self) -> Self {
        self.deferred.push(DeltaWrite::overwrite_partitions);
        self
    }

    /// Replaces the rows that match `condition`, which is Spark SQL. Every new row must match the
    /// condition too.
    pub fn replace_where(mut self, condition: impl Into<String>) -> Self {
        let condition = condition.into();
        self.deferred.push(|write| write.replace_where(condition));
        self
    }

    /// Adds the columns and struct fields that the rows have and the table lacks.
    pub fn with_schema_evolution(mut self) -> Self {
        self.deferred.push(|write| Ok(write.with_schema_evolution()));
        self
    }

    write_methods!();

    /// Writes the files, and leaves the commit to the caller.
    ///
    /// # Errors
    ///
    /// Fails if the table was opened at a version or time, more than one way of overwriting was
    /// chosen, or a row does not fit the table.
    pub async fn stage(self, context: &SessionContext) -> Result<StagedWrite> {
        let write = self.deferred.write().await?;
        // Take the session state only now. Its new start time makes a table that follows the log
        // refresh, so a scan of that table cannot see an older version than the write.
        let state = context.state();
        let rows = state.create_physical_plan(&self.rows).await?;
        write.plan(rows)?.stage(state.task_ctx()).await
    }
}

fn all_of(filters: Vec<Expr>) -> Expr {
    filters.into_iter().reduce(Expr::and).unwrap_or(lit(true))
}

/// A DELETE. Made by [`DeltaTable::delete`].
#[derive(Debug)]
#[must_use]
pub struct DeleteBuilder {
    deferred: Deferred<DeltaWrite>,
    filters: Vec<Expr>,
}

impl DeleteBuilder {
    /// Deletes only the rows for which this predicate and all earlier ones are true.
    pub fn filter(mut self, predicate: Expr) -> Self {
        self.filters.push(predicate);
        self
    }

    write_methods!();

    /// Writes the files, and leaves the commit to the caller.
    ///
    /// # Errors
    ///
    /// Fails if the table was opened at a version or time or is append-only, or a filter fails.
    pub async fn stage(self, context: &SessionContext) -> Result<StagedWrite> {
        let change = self.deferred.change().await?;
        change.stage_delete(&context.state(), all_of(self.filters)).await
    }
}

/// An UPDATE. Made by [`DeltaTable::update`].
#[derive(Debug)]
#[must_use]
pub struct UpdateBuilder {
    deferred: Deferred<DeltaWrite>,
    filters: Vec<Expr>,
    set: Vec<Assignment>,
}

impl UpdateBuilder {
    /// Updates only the rows for which this predicate and all earlier ones are true.
    pub fn filter(mut self, predicate: Expr) -> Self {
        self.filters.push(predicate);
        self
    }

    /// Gives a column a new value, which is computed from the row as it was.
    pub fn set(self, column: &str, value: Expr) -> Self {
        self.assign(Assignment::new([column], value))
    }

    /// Gives a column, or a field inside of structs, a new value.
    pub fn assign(mut self, assignment: Assignment) -> Self {
        self.set.push(assignment);
        self
    }

    write_methods!();

    /// Writes the files, and leaves the commit to the caller.
    ///
    /// # Errors
    ///
    /// Fails if the table was opened at a version or time or is append-only, no column is set, or
    /// a new value breaks a rule of the table.
    pub async fn stage(self, context: &SessionContext) -> Result<StagedWrite> {
        let change = self.deferred.change().await?;
        change.stage_update(&context.state(), all_of(self.filters), self.set).await
    }
}

/// A WHEN clause of a MERGE. `None` in place of assignments means `UPDATE SET *` or `INSERT *`.
#[derive(Debug)]
enum Clause {
    Update(Option<Vec<Assignment>>),
    Delete,
    Insert(Option<Vec<Assignment>>),
    BySource(MergeAction),
}

/// A MERGE. Made by [`DeltaTable::merge`].
///
/// Each row is matched, not matched, or not matched by source. Of the clauses for that case, the
/// first whose condition is true or `None` applies.
#[derive(Debug)]
#[must_use]
pub struct MergeBuilder {
    deferred: Deferred<DeltaWrite>,
    source: LogicalPlan,
    on: Expr,
    clauses: Vec<(Option<Expr>, Clause)>,
}

impl MergeBuilder {
    fn when(mut self, condition: Option<Expr>, clause: Clause) -> Self {
        self.clauses.push((condition, clause));
        self
    }

    /// `WHEN MATCHED [AND condition] THEN UPDATE SET ..`
    pub fn when_matched_update(self, condition: Option<Expr>, set: Vec<Assignment>) -> Self {
        self.when(condition, Clause::Update(Some(set)))
    }

    /// `WHEN MATCHED [AND condition] THEN UPDATE SET *`
    pub fn when_matched_update_all(self, condition: Option<Expr>) -> Self {
        self.when(condition, Clause::Update(None))
    }

    /// `WHEN MATCHED [AND condition] THEN DELETE`
    pub fn when_matched_delete(self, condition: Option<Expr>) -> Self {
        self.when(condition, Clause::Delete)
    }

    /// `WHEN NOT MATCHED [AND condition] THEN INSERT (..) VALUES (..)`
    pub fn when_not_matched_insert(self, condition: Option<Expr>, values: Vec<Assignment>) -> Self {
        self.when(condition, Clause::Insert(Some(values)))
    }

    /// `WHEN NOT MATCHED [AND condition] THEN INSERT *`
    pub fn when_not_matched_insert_all(self, condition: Option<Expr>) -> Self {
        self.when(condition, Clause::Insert(None))
    }

    /// `WHEN NOT MATCHED BY SOURCE [AND condition] THEN UPDATE SET ..`
    pub fn when_not_matched_by_source_update(
        self,
        condition: Option<Expr>,
        set: Vec<Assignment>,
    ) -> Self {
        self.when(condition, Clause::BySource(MergeAction::Update(set)))
    }

    /// `WHEN NOT MATCHED BY SOURCE [AND condition] THEN DELETE`
    pub fn when_not_matched_by_source_delete(self, condition: Option<Expr>) -> Self {
        self.when(condition, Clause::BySource(MergeAction::Delete))
    }

    /// Adds the columns and struct fields that the clauses assign and the table lacks.
    pub fn with_schema_evolution(mut self) -> Self {
        self.deferred.push(|write| Ok(write.with_schema_evolution()));
        self
    }

    write_methods!();

    /// Writes the files, and leaves the commit to the caller.
    ///
    /// # Errors
    ///
    /// Fails if the table was opened at a version or time, there is no clause, two source rows
    /// change one row, or a new value breaks a rule of the table.
    pub async fn stage(self, context: &SessionContext) -> Result<StagedWrite> {
        let change = self.deferred.change().await?;
        let source = LogicalPlanBuilder::from(self.source).alias("source")?.build()?;
        let mut merge = Merge::new(change.rows("target")?, source.clone(), self.on);
        for (condition, clause) in self.clauses {
            let condition = condition.map(Condition::from);
            let or_all = |given: Option<_>| given.map_or_else(|| change.assign_all(&source), Ok);
            merge = match clause {
                Clause::Update(set) => {
                    merge.when_matched(condition, MergeAction::Update(or_all(set)?))
                }
                Clause::Delete => merge.when_matched(condition, MergeAction::Delete),
                Clause::Insert(values) => merge.when_not_matched(condition, or_all(values)?),
                Clause::BySource(action) => merge.when_not_matched_by_source(condition, action),
            };
        }
        let state = context.state();
        change.plan_merge(&state, merge).await?.stage(state.task_ctx()).await
    }
}

/// An OPTIMIZE, with at most one of `zorder_by`, `full` and `purge`. Made by
/// [`DeltaTable::optimize`].
#[derive(Debug)]
#[must_use]
pub struct OptimizeBuilder {
    deferred: Deferred<DeltaOptimize>,
}

impl OptimizeBuilder {
    /// Z-orders all rows of each partition by `columns`. Each column is given as a path of names.
    pub fn zorder_by(mut self, columns: &[Vec<String>]) -> Self {
        let columns = columns.to_vec();
        self.deferred.push(move |optimize| optimize.zorder_by(&columns));
        self
    }

    /// Reclusters all files, including files that are already clustered.
    pub fn full(mut self) -> Self {
        self.deferred.push(DeltaOptimize::full);
        self
    }

    /// Rewrites only the files that hold outdated data. See [`DeltaOptimize::purge`].
    pub fn purge(mut self) -> Self {
        self.deferred.push(|optimize| Ok(optimize.purge()));
        self
    }

    /// Optimizes only the partitions that match `condition`, which is Spark SQL.
    pub fn in_partitions(
        mut self,
        condition: impl Into<String>,
        compiler: Arc<dyn SqlCompiler>,
    ) -> Self {
        let condition = condition.into();
        self.deferred.push(|optimize| Ok(optimize.in_partitions(condition, compiler)));
        self
    }

    commit_methods!();

    /// Writes the files, and leaves the commit to the caller.
    ///
    /// # Errors
    ///
    /// Fails if the table was opened at a version or time, or the options conflict with each other
    /// or with the table's layout.
    pub async fn stage(self, context: &SessionContext) -> Result<StagedWrite> {
        let optimize = DeltaOptimize::new(&self.deferred.table.newest().await?).await?;
        self.deferred.apply(optimize)?.stage(context.task_ctx()).await
    }
}

/// A VACUUM. Made by [`DeltaTable::vacuum`].
#[derive(Debug)]
#[must_use]
pub struct VacuumBuilder {
    table: DeltaTable,
    options: VacuumOptions,
}

impl VacuumBuilder {
    /// Keeps files for this long after they were removed from the table, in place of the table's
    /// own retention period.
    pub fn retain(mut self, retention: Duration) -> Self {
        self.options.retention = Some(retention);
        self
    }

    /// Allows a retention below the table's. Running writers and readers may lose their files.
    pub fn allow_short_retention(mut self) -> Self {
        self.options.allows_short_retention = true;
        self
    }

    /// Looks only at the files that the log names, without listing the folder.
    pub fn lite(mut self) -> Self {
        self.options.is_lite = true;
        self
    }

    /// Finds the expired files, and deletes nothing.
    ///
    /// # Errors
    ///
    /// Fails if the table was opened at a version or time, or the retention is too short.
    pub async fn plan(self) -> Result<Vacuum> {
        Ok(self.table.newest().await?.plan_vacuum(&self.options).await?)
    }

    /// Deletes the expired files, and returns the plan that lists them.
    ///
    /// # Errors
    ///
    /// Fails where [`Self::plan`] does, or if a file of the newest version is missing.
    pub async fn execute(self) -> Result<Vacuum> {
        let vacuum = self.plan().await?;
        vacuum.execute().await?;
        Ok(vacuum)
    }
}
