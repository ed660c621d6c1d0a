//! Statements on a table with the columns `key`, `v`, `p` and `tag`, for tests of transactions and
//! races. Each inserted row gets a `tag` of its own, which no statement changes.

use std::sync::Arc;

use datafusion::logical_expr::{Expr, LogicalPlanBuilder};
use datafusion::prelude::{SessionConfig, SessionContext, col, lit};
use delta_provider::delta_log::{DataType, Field, Snapshot, TableDefinition, TableStore};
use delta_provider::{
    Assignment, DeltaOptimize, DeltaTable, DeltaWrite, Merge, MergeAction, ReadLog, Result,
    StagedWrite, WriteReport, WriteSequence, table_changes,
};

use crate::fixture::query;

pub(crate) const VECTORS: &str = "delta.enableDeletionVectors";
pub(crate) const FEED: &str = "delta.enableChangeDataFeed";
pub(crate) const TRACKING: &str = "delta.enableRowTracking";
/// Not a table property: it stands for partitioning by `p`.
pub(crate) const PARTITIONS: &str = "partitions";

/// A new table has the rows (key, 0, key % 2, key) for the keys below this.
pub(crate) const KEYS: i64 = 12;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Statement {
    Insert(i64),
    Increment(i64),
    /// Moves the rows with this key to the other partition.
    Move(i64),
    /// Changes the first key to the second.
    Rekey(i64, i64),
    Delete(i64),
    /// Deletes the rows whose `v` is at least this.
    DeleteFrom(i64),
    DeletePartition(i64),
    /// A MERGE that increments or inserts each of two different keys.
    Upsert(i64, i64),
    /// REPLACE WHERE on one key.
    Replace(i64),
    Overwrite(i64),
    /// Inserts a row with the first key, whose `v` is `count(*) + sum(v)` over the second key.
    Derive(i64, i64),
    /// Like `Derive`, with a separate SELECT before the INSERT.
    SelectAndInsert(i64, i64),
    Optimize,
    ZOrder,
}

impl Statement {
    /// Returns a random change of rows. Some of its keys are not in a new table.
    pub(crate) fn random(mut below: impl FnMut(u32) -> u32) -> Self {
        let keys = KEYS as u32 + 4;
        let key = i64::from(below(keys));
        let other = (key + 1 + i64::from(below(keys - 1))) % i64::from(keys);
        match below(40) {
            0..4 => Self::Insert(key),
            4..14 => Self::Increment(key),
            14..17 => Self::Move(key),
            17..20 => Self::Rekey(key, other),
            20..24 => Self::Delete(key),
            24 => Self::DeleteFrom(2),
            25 if key < 4 => Self::DeletePartition(key % 2),
            25 if key < 6 => Self::Overwrite(key),
            25..33 => Self::Upsert(key, other),
            33..36 => Self::Replace(key),
            36..38 => Self::Derive(key, other),
            _ => Self::SelectAndInsert(key, other),
        }
    }
}

pub(crate) fn context() -> SessionContext {
    SessionContext::new_with_config(SessionConfig::new().with_target_partitions(1))
}

pub(crate) async fn create(table: &TableStore, features: &[&str]) -> Snapshot {
    let columns = ["key", "v", "p", "tag"].map(|name| Field::new(name, DataType::Long));
    let definition =
        features.iter().fold(TableDefinition::new(columns.into()), |definition, feature| {
            match (*feature, feature.split_once('=')) {
                (PARTITIONS, _) => definition.partitioned_by(["p"]),
                (_, Some((key, value))) => definition.with_property(key, value),
                (key, None) => definition.with_property(key, "true"),
            }
        });
    let context = context();
    let rows =
        format!("SELECT value AS key, 0 AS v, value % 2 AS p, value AS tag FROM range({KEYS})");
    let rows = context.sql(&rows).await.unwrap().execute_stream().await.unwrap();
    let write = DeltaWrite::create(table.clone(), definition).unwrap();
    write.execute_stream(rows, context.task_ctx()).await.unwrap();
    Snapshot::latest(table).await.unwrap()
}

/// Runs statements on one snapshot, as a transaction does.
pub(crate) struct Session {
    base: Snapshot,
    pub writes: WriteSequence,
    reads: ReadLog,
    /// The `userMetadata` of the commit, from which its tags are derived too.
    note: i64,
    pub context: SessionContext,
}

impl Session {
    pub(crate) fn new(base: &Snapshot, note: i64) -> Self {
        let (writes, reads) = Default::default();
        Self { base: base.clone(), writes, reads, note, context: context() }
    }

    pub(crate) fn snapshot(&self) -> &Snapshot {
        self.writes.preview().unwrap_or(&self.base)
    }

    /// Registers the current state as `t`.
    pub(crate) fn register(&self) {
        let table = DeltaTable::from_snapshot(self.snapshot().clone());
        self.context.deregister_table("t").unwrap();
        self.context
            .register_table("t", Arc::new(table.with_read_log(self.reads.clone())))
            .unwrap();
    }

    pub(crate) async fn select(&self, sql: &str) -> Result<String> {
        self.register();
        Ok(query(&self.context, sql).await?)
    }

    fn write(&self) -> Result<DeltaWrite> {
        let write = DeltaWrite::append(self.snapshot())?.with_read_log(self.reads.clone());
        Ok(write.with_user_metadata(self.note.to_string()))
    }

    pub(crate) async fn insert(&self, write: DeltaWrite, sql: &str) -> Result<StagedWrite> {
        self.register();
        let rows = self.context.sql(sql).await?.create_physical_plan().await?;
        write.plan(rows)?.stage(self.context.task_ctx()).await
    }

    /// Stages an update of the rows that satisfy `filter`, or without `set` their deletion.
    pub(crate) async fn change(
        &self,
        filter: Expr,
        set: Option<(&str, Expr)>,
    ) -> Result<StagedWrite> {
        let change = self.write()?.change_rows()?;
        let rows = LogicalPlanBuilder::from(change.rows("target")?).filter(filter)?.build()?;
        let state = self.context.state();
        let plan = match set {
            Some((column, value)) => {
                change.plan_update(&state, rows, vec![Assignment::new([column], value)], None).await
            }
            None => change.plan_delete(&state, rows, None).await,
        };
        plan?.stage(state.task_ctx()).await
    }

    /// Stages `statement`. The rows that it inserts get the tags `tag` and `tag + 1`.
    pub(crate) async fn stage(&self, statement: Statement, tag: i64) -> Result<StagedWrite> {
        let has = |key: i64| col("key").eq(lit(key));
        let row = |key: i64, v: &str| {
            format!("SELECT {key} AS key, {v} AS v, {} AS p, {tag} AS tag", key % 2)
        };
        let derived = "count(*) + coalesce(sum(v), 0)";
        let optimize = async || {
            let optimize = DeltaOptimize::new(self.snapshot()).await;
            optimize.map(|optimize| optimize.with_user_metadata(self.note.to_string()))
        };
        match statement {
            Statement::Insert(key) => self.insert(self.write()?, &row(key, "0")).await,
            Statement::Increment(key) => {
                self.change(has(key), Some(("v", col("v") + lit(1)))).await
            }
            Statement::Move(key) => self.change(has(key), Some(("p", lit(1) - col("p")))).await,
            Statement::Rekey(key, new) => self.change(has(key), Some(("key", lit(new)))).await,
            Statement::Delete(key) => self.change(has(key), None).await,
            Statement::DeleteFrom(v) => self.change(col("v").gt_eq(lit(v)), None).await,
            Statement::DeletePartition(p) => self.change(col("p").eq(lit(p)), None).await,
            Statement::Upsert(first, second) => {
                let source = format!(
                    "SELECT * FROM (VALUES ({first}, {tag}), ({second}, {tag} + 1)) AS s (k, new)"
                );
                let source = self.context.sql(&source).await?.into_unoptimized_plan();
                let change = self.write()?.change_rows()?;
                let new = [
                    ("key", col("k")),
                    ("v", lit(0)),
                    ("p", col("k") % lit(2)),
                    ("tag", col("new")),
                ];
                let increment = vec![Assignment::new(["v"], col("v") + lit(1))];
                let merge = Merge::new(change.rows("target")?, source, col("key").eq(col("k")))
                    .when_matched(None, MergeAction::Update(increment))
                    .when_not_matched(
                        None,
                        new.map(|(name, value)| Assignment::new([name], value)).into(),
                    );
                let state = self.context.state();
                change.plan_merge(&state, merge).await?.stage(state.task_ctx()).await
            }
            Statement::Replace(key) => {
                self.insert(self.write()?.replace_where(format!("key = {key}"))?, &row(key, "0"))
                    .await
            }
            Statement::Overwrite(key) => {
                self.insert(self.write()?.overwrite()?, &row(key, "0")).await
            }
            Statement::Derive(key, from) => {
                self.insert(
                    self.write()?,
                    &format!("{} FROM t WHERE key = {from}", row(key, derived)),
                )
                .await
            }
            Statement::SelectAndInsert(key, from) => {
                let v = self.select(&format!("SELECT {derived} FROM t WHERE key = {from}")).await?;
                self.insert(self.write()?, &row(key, &v)).await
            }
            Statement::Optimize => optimize().await?.stage(self.context.task_ctx()).await,
            Statement::ZOrder => {
                let keys = [vec!["v".to_owned()], vec!["key".to_owned()]];
                optimize().await?.zorder_by(&keys)?.stage(self.context.task_ctx()).await
            }
        }
    }

    pub(crate) async fn run(&mut self, statement: Statement) -> Result<()> {
        let write = self.stage(statement, tag_of(self.note, self.writes.len())).await?;
        self.writes.push(write).await.map(drop)
    }

    pub(crate) async fn run_all(
        base: &Snapshot,
        note: i64,
        statements: &[Statement],
    ) -> Result<Self> {
        let mut session = Self::new(base, note);
        for statement in statements {
            session.run(*statement).await?;
        }
        Ok(session)
    }

    pub(crate) async fn commit(self) -> Result<WriteReport> {
        self.writes.commit(&self.reads, self.context.task_ctx()).await
    }
}

/// Returns the first tag of the statement at `position` in the transaction `note`.
pub(crate) fn tag_of(note: i64, position: usize) -> i64 {
    1000 * note + 2 * position as i64
}

pub(crate) async fn select(snapshot: &Snapshot, sql: &str) -> String {
    Session::new(snapshot, 0).select(sql).await.unwrap()
}

/// Runs `sql` on `feed`, which has the changes of the snapshot's own version.
pub(crate) async fn select_changes(snapshot: &Snapshot, sql: &str) -> String {
    let context = context();
    let feed = table_changes(snapshot.version(), snapshot, "UTC").await.unwrap();
    context.register_table("feed", feed).unwrap();
    query(&context, sql).await.unwrap()
}
