//! Erases rows from the places where pipelines copy them: stored change events, the quarantine
//! table and the event log. Also records the erased rows, so that later runs leave them out.

use std::collections::HashMap;

use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execute_stream;
use delta_error::{Error, ErrorClass, ErrorKind, Result};
use delta_log::ErrorKind::{Cancelled, Storage};
use delta_log::{
    Changes, Field, Operation, Snapshot, TableChange, TableStore, Transaction, same_name,
};
use delta_provider::DeltaStream;
use delta_sources::stored::{
    EVENTS, FORMAT, INPUTS, KEYS, QUARANTINE, SEQUENCE, VIOLATIONS, in_period, same_keys,
};
use delta_sources::{Digest, ErasedRows, Lineage, MatchedBy, scan};
use delta_syntax::ast::{Expr, ExprKind, JoinKind, Query, Relation, Visitor, walk_expr};
use delta_syntax::{
    Action, Change, ChangeRows, MergeClauses, Predicate, TableName, When, WhenClause,
};
use futures::TryStreamExt;

use super::{Erased, change_rows, erase_table};
use crate::bind::{Binder, BoundQuery, delta_table};
use crate::commands::new_binder;
use crate::state::StatementContext;

pub(super) fn path_of(table: &TableStore) -> TableName {
    TableName::Path { format: None, path: table.url().to_string() }
}

/// Collects the parts of all names in an expression.
struct Names<'a>(Vec<&'a str>);

impl<'a> Visitor<'a> for Names<'a> {
    fn expr(&mut self, expr: &'a Expr) -> Result<()> {
        if let ExprKind::Name(parts) = &expr.kind {
            self.0.extend(parts.iter().map(|part| part.value.as_str()));
        }
        walk_expr(self, expr)
    }
}

/// An ERASE statement that can be applied to other tables with the same columns.
pub(super) struct Condition<'a> {
    context: &'a StatementContext,
    statement: ChangeRows,
    /// The table's columns that the predicate refers to.
    columns: Vec<Field>,
}

impl<'a> Condition<'a> {
    pub(super) fn new(
        context: &'a StatementContext,
        statement: &ChangeRows,
        table: &Snapshot,
    ) -> Result<Self> {
        let mut names = Names(Vec::new());
        if let Change::Delete(Some(filter)) = &statement.change {
            names.expr(&filter.expr)?;
        }
        let mut columns = table.schema().fields().to_vec();
        columns.retain(|column| names.0.iter().any(|name| same_name(name, column.name())));
        Ok(Self { context, statement: statement.clone(), columns })
    }

    /// Returns a column that the predicate refers to and `table` lacks, if there is one.
    pub(super) fn missing_in(&self, table: &Snapshot) -> Option<&str> {
        self.columns.iter().map(Field::name).find(|name| table.schema().index_of(name).is_none())
    }

    pub(super) fn applied_to(&self, table: &TableStore) -> ChangeRows {
        let own = self.statement.clone();
        let written_as = own.written_as.clone().or_else(|| Some(own.table.clone()));
        ChangeRows { table: path_of(table), written_as, ..own }
    }

    /// Plans `SELECT columns FROM rows WHERE predicate`, where `rows` have the columns of `table`.
    async fn select(
        &self,
        columns: &[Field],
        rows: LogicalPlan,
        table: &Snapshot,
    ) -> Result<BoundQuery> {
        let binder = &mut new_binder(self.context);
        change_rows::plan_selection(binder, &self.statement, delta_table(rows, table)?, columns)
            .await
    }

    async fn select_live(&self, columns: &[Field], table: &Snapshot) -> Result<BoundQuery> {
        let rows = new_binder(self.context).scan_newest(&self.statement.table, table.clone())?;
        self.select(columns, rows, table).await
    }

    /// Records digests of the matching rows of `table` under the dataset `key`, so that its
    /// pipeline leaves those rows out from now on.
    async fn record_matches(&self, key: &str, table: &Snapshot) -> Result<()> {
        let is_given = |column: &Field| {
            column.generation_expression().is_none() && column.identity().is_none()
        };
        let mut columns = self.columns.clone();
        // A flow's input has no generated or identity columns. If the predicate uses such a column,
        // or no column at all, recognize rows by all the other columns instead.
        if columns.is_empty() || !columns.iter().all(is_given) {
            columns = table.schema().fields().iter().filter(|own| is_given(own)).cloned().collect();
        }
        let mut record =
            ErasedRows::new(self.context.warehouse(), MatchedBy::Condition, columns.clone());
        let mut counts =
            count(self.context, &record, self.select_live(&columns, table).await?).await?;
        if table.metadata().properties.get(INPUTS).is_none() {
            // A full refresh would also bring back matching rows that an earlier DELETE removed,
            // since the pipeline's input still has them. So they are read from the table's history
            // and recorded too. If VACUUM has removed their files, only the live rows are recorded.
            let appended = async {
                let stream = DeltaStream::starting_at(table.plan_erasure().await?.oldest_version);
                let mut stream =
                    stream.skipping_change_commits().with_time_zone(self.context.time_zone());
                let rows = scan("rows", stream.read(table).await?.rows)?;
                count(self.context, &record, self.select(&columns, rows, table).await?).await
            };
            let appended = match appended.await {
                Err(error)
                    if matches!(error.kind(), ErrorKind::Table(Storage | Cancelled))
                        || error.class() == ErrorClass::InvalidStorageConfiguration =>
                {
                    return Err(error);
                }
                appended => appended.unwrap_or_default(),
            };
            for (digest, rows) in appended {
                let live = counts.entry(digest).or_default();
                *live = rows.max(*live);
            }
        }
        record.counts = counts;
        record.save(self.context.warehouse(), key).await
    }
}

async fn count(
    context: &StatementContext,
    record: &ErasedRows,
    rows: BoundQuery,
) -> Result<HashMap<Digest, u64>> {
    let state = context.state();
    let mut batches =
        execute_stream(state.create_physical_plan(rows.plan()).await?, state.task_ctx())?;
    let mut counts = HashMap::new();
    while let Some(batch) = batches.try_next().await? {
        for digest in record.digests(&batch)? {
            *counts.entry(digest).or_default() += 1;
        }
    }
    Ok(counts)
}

/// The other tables in which a pipeline keeps rows of one of its datasets.
#[derive(Default)]
pub(super) struct Copies {
    /// The dataset's `schema.name` in lower case, or `None` if the table is not a dataset of this
    /// warehouse.
    pub key: Option<String>,
    pub events: Option<Snapshot>,
    pub quarantine: Option<Snapshot>,
    /// Messages about places that may hold the rows but cannot be erased, each with a remedy.
    pub gaps: Vec<String>,
}

impl Copies {
    pub(super) async fn find(
        condition: &Condition<'_>,
        lineage: &Lineage,
        table: &Snapshot,
    ) -> Result<Self> {
        let context = condition.context;
        let properties = &table.metadata().properties;
        let mut copies = Self::default();
        let Some(key) = lineage.key_of(table.table()) else {
            copies.gaps.extend(properties.get(FORMAT).map(|_| {
                "the pipeline that writes the table has another warehouse. Run ERASE there too"
                    .to_owned()
            }));
            return Ok(copies);
        };
        copies.key = Some(key.to_owned());
        if let Some(name) = properties.get(EVENTS) {
            let events = context.warehouse().events_folder(key)?.child(name)?;
            copies.events = context.warehouse().find_table(&events).await?;
        }
        if let Some(column) = copies.events.as_ref().and_then(|events| condition.missing_in(events))
            && properties.get(KEYS).is_none()
        {
            return Err(Error::invalid(format!(
                "the table's change events have no column `{column}`. Run its pipeline once, and then ERASE again"
            )));
        }
        let name = format!("{key}{QUARANTINE}");
        let quarantine = lineage.dataset(&name);
        if let Some(quarantine) =
            quarantine.filter(|own| own.schema().index_of(VIOLATIONS).is_some())
        {
            match condition.missing_in(quarantine) {
                None => copies.quarantine = Some(quarantine.clone()),
                Some(column) => copies.gaps.push(format!(
                    "{} has no column `{column}`. ERASE from it by other columns",
                    super::short(&name)
                )),
            }
        }
        Ok(copies)
    }

    pub(super) fn tables(&self) -> impl Iterator<Item = &Snapshot> {
        self.events.iter().chain(&self.quarantine)
    }

    /// Erases the matching rows from the copies, and returns a description and the result for each.
    /// Must run before `table` itself is erased, because its rows determine which change events to
    /// delete.
    pub(super) async fn erase(
        &self,
        condition: &Condition<'_>,
        lineage: &Lineage,
        table: &Snapshot,
    ) -> Result<Vec<(String, Erased)>> {
        let context = condition.context;
        let mut erased = Vec::new();
        let Some(key) = &self.key else { return Ok(erased) };
        // Delete unreferenced event tables, which an interrupted full refresh leaves behind.
        let folder = context.warehouse().events_folder(key)?;
        let current = table.metadata().properties.get(EVENTS);
        for entry in folder.entries().await?.iter().filter(|entry| Some(&*entry.name) != current) {
            delta_log::delete_folder(&folder, &entry.name).await?;
        }
        match &self.events {
            Some(events) => {
                let events = erase_events(condition, lineage, key, table, events).await?;
                erased.push(("its stored change events".to_owned(), events));
            }
            None => condition.record_matches(key, table).await?,
        }
        if let Some(quarantine) = &self.quarantine {
            let key = format!("{key}{QUARANTINE}");
            condition.record_matches(&key, quarantine).await?;
            let statement = condition.applied_to(quarantine.table());
            erased.push((
                super::short(&key).to_owned(),
                erase_table(context, lineage, &statement).await?,
            ));
        }
        Ok(erased)
    }
}

/// Erases the change events that match the predicate, and the events that produced the matching
/// rows of `target`.
async fn erase_events(
    condition: &Condition<'_>,
    lineage: &Lineage,
    key: &str,
    target: &Snapshot,
    events: &Snapshot,
) -> Result<Erased> {
    let context = condition.context;
    let is_matchable = condition.missing_in(events).is_none();
    if is_matchable {
        condition.record_matches(key, events).await?;
    }
    let keys = target.metadata().properties.get(KEYS);
    let mut deleted = 0;
    if let Some(keys) = keys.and_then(|keys| serde_json::from_str::<Vec<String>>(keys).ok()) {
        deleted = delete_events_of_rows(condition, key, &keys, target, events).await?;
    }
    let statement = if is_matchable {
        condition.applied_to(events.table())
    } else {
        erase_history_only(events)
    };
    let erased = erase_table(context, lineage, &statement).await?;
    Ok(Erased { deleted: erased.deleted + deleted, ..erased })
}

async fn delete_events_of_rows(
    condition: &Condition<'_>,
    key: &str,
    keys: &[String],
    target: &Snapshot,
    events: &Snapshot,
) -> Result<u64> {
    let context = condition.context;
    let log = Relation::from(path_of(events.table())).aliased("e");
    let columns = |table: &Snapshot, others: &[&str]| -> Vec<Field> {
        let names = keys.iter().map(String::as_str).chain(others.iter().copied());
        names
            .filter_map(|name| {
                Some(table.schema().fields()[table.schema().index_of(name)?].clone())
            })
            .collect()
    };
    let identity = columns(events, &[SEQUENCE]);
    let period = columns(target, &["__START_AT", "__END_AT"]);
    let on = same_keys(keys, "e", "t");
    let is_history = period.len() > keys.len();
    let on = if is_history { on.and(in_period()) } else { on };
    let binder = &mut new_binder(context);
    let mut rows = binder.give(condition.select_live(&period, target).await?.0.into());
    if !is_history && condition.missing_in(events).is_none() {
        // If a key has a matching event but no row in `target`, erase all of its events too.
        // Otherwise the key's older events would recreate the deleted row.
        let matching = binder.give(condition.select_live(&identity, events).await?.0.into());
        let live = Relation::from(path_of(target.table())).aliased("t");
        let without_row = matching.aliased("e").join(JoinKind::LeftAnti, live, on.clone());
        let key_columns: Vec<_> = keys.iter().map(|key| Expr::column(key)).collect();
        let with_row = Query::from(rows.select(key_columns.clone()));
        rows = with_row.union_all(without_row.select(key_columns)).into();
    }
    let rows = rows.aliased("t");

    let mut record = ErasedRows::new(context.warehouse(), MatchedBy::Event, identity.clone());
    let columns: Vec<_> = identity.iter().map(|column| Expr::column(column.name())).collect();
    let query = Query::from(log.join(JoinKind::LeftSemi, rows.clone(), on.clone()).select(columns));
    record.counts = count(context, &record, binder.query(&query.into()).await?).await?;
    if condition.missing_in(events).is_none() {
        let matching =
            count(context, &record, condition.select_live(&identity, events).await?).await?;
        record.counts.extend(matching);
    }
    record.save(context.warehouse(), key).await?;
    let delete = WhenClause { when: When::Matched, condition: None, action: Action::Delete };
    let on = Predicate { expr: on, text: "(the keys of erased rows)".to_owned() };
    let merge = MergeClauses { evolves_schema: false, source: rows, on, clauses: vec![delete] };
    change(binder, &ChangeRows::new(path_of(events.table()), "e", Change::Merge(Box::new(merge))))
        .await
}

/// Runs a DELETE, UPDATE or MERGE, and returns the number of rows that it changed.
async fn change(binder: &mut Binder<'_>, statement: &ChangeRows) -> Result<u64> {
    Ok(Box::pin(change_rows::prepare(binder, statement)).await?.run(binder.context).await?.rows)
}

/// Returns an ERASE statement that matches no row, and so removes only the table's history.
fn erase_history_only(table: &Snapshot) -> ChangeRows {
    let never = Predicate { expr: Expr::boolean(false), text: "false".to_owned() };
    ChangeRows::new(path_of(table.table()), "t", Change::Delete(Some(never)))
}

/// Removes the error and notice messages from an event log of format 1, which may quote row values,
/// and upgrades the log to format 2. Returns whether any message was removed.
pub(super) async fn clear_event_log(context: &StatementContext, lineage: &Lineage) -> Result<bool> {
    let folder = context.warehouse().event_log()?;
    let log = context.warehouse().find_table(&folder).await?;
    let Some(log) = log.filter(|log| log.metadata().properties.get(FORMAT) == Some("1")) else {
        return Ok(false);
    };
    let is = |kind| Expr::column("event_type").equals(Expr::text(kind));
    let has_quote = Expr::call("contains", [Expr::column("message"), Expr::text("'")]);
    let may_quote = Predicate {
        expr: is("dataset_failed").or(is("notice").and(has_quote)),
        text: "(the message may quote values)".to_owned(),
    };
    let set = vec![(vec!["message".to_owned()], Expr::text("(removed by ERASE)"))];
    let update = ChangeRows::new(path_of(&folder), "t", Change::Update(set, Some(may_quote)));
    let cleared = change(&mut new_binder(context), &update).await?;
    let first = erase_table(context, lineage, &erase_history_only(&log)).await?.first;
    let done = TableChange::SetProperty(FORMAT.to_owned(), "2".to_owned());
    let transaction = Transaction::new(&first)?.alter([done])?;
    transaction.commit(&Operation::new("SET TBLPROPERTIES"), &Changes::default()).await?;
    Ok(cleared > 0)
}
