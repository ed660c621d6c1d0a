//! Erases rows from the places where pipelines copy them: stored change events, the quarantine
//! table and the event log. Also records the erased rows, so that later runs leave them out.

use std::collections::HashMap;
use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execute_stream;
use datafusion::sql::sqlparser::ast::{Expr, SetExpr};
use delta_error::{Error, ErrorClass, ErrorKind, Result};
use delta_log::ErrorKind::{Cancelled, Storage};
use delta_log::{
    Changes, Field, Operation, Snapshot, TableChange, TableStore, Transaction, same_name,
};
use delta_provider::DeltaStream;
use delta_sources::stored::{
    EVENTS, FORMAT, IN_PERIOD, INPUTS, KEYS, QUARANTINE, SEQUENCE, VIOLATIONS, same_keys,
};
use delta_sources::{Digest, ErasedRows, Lineage, MatchedBy, scan};
use delta_syntax::{
    self, Change, ChangeRows, QueryText, Statement, TableName, parse_query, quote_name, quote_text,
    walk_expressions, walk_expressions_mut,
};
use futures::TryStreamExt;

use super::{Erased, erase_table};
use crate::bind::Binder;
use crate::commands::new_binder;
use crate::state::StatementContext;

/// The internal table names under which generated statements read their input plans.
pub(super) const ROWS: &str = "\0rows";
const ERASED: &str = "\0erased";
const MATCHING_EVENTS: &str = "\0events";

fn url_of(table: &Snapshot) -> String {
    quote_text(table.table().url().as_str())
}

fn names_in(expr: &Expr) -> &[datafusion::sql::sqlparser::ast::Ident] {
    match expr {
        Expr::Identifier(name) => std::slice::from_ref(name),
        Expr::CompoundIdentifier(parts) => parts,
        _ => &[],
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
    ) -> Self {
        let mut statement = statement.clone();
        let mut names = Vec::new();
        let alias = statement.alias.value.clone();
        if let Change::Delete(Some(filter)) = &mut statement.change {
            // Remove the schema from `schema.table.column`, which would not match the other tables.
            let ControlFlow::Continue(()) = walk_expressions_mut(&mut filter.expr, |expr| {
                if let Expr::CompoundIdentifier(parts) = expr
                    && let [first, second, _, ..] = &parts[..]
                    && same_name(&second.value, &alias)
                    && !same_name(&first.value, &alias)
                    && table.schema().index_of(&first.value).is_none()
                {
                    parts.remove(0);
                }
                ControlFlow::<Infallible>::Continue(())
            });
            let ControlFlow::Continue(()) = walk_expressions(&filter.expr, |expr| {
                names.extend(names_in(expr).iter().map(|name| name.value.clone()));
                ControlFlow::<Infallible>::Continue(())
            });
        }
        let mut columns = table.schema().fields().to_vec();
        columns.retain(|column| names.iter().any(|name| same_name(name, column.name())));
        Self { context, statement, columns }
    }

    /// Returns a column that the predicate refers to and `table` lacks, if there is one.
    pub(super) fn missing_in(&self, table: &Snapshot) -> Option<&str> {
        self.columns.iter().map(Field::name).find(|name| table.schema().index_of(name).is_none())
    }

    pub(super) fn applied_to(&self, table: &TableStore) -> ChangeRows {
        let table = TableName::Path { format: None, path: table.url().to_string() };
        ChangeRows { table, ..self.statement.clone() }
    }

    /// Plans `SELECT columns FROM rows WHERE predicate`.
    async fn select(&self, columns: &[Field], rows: LogicalPlan) -> Result<LogicalPlan> {
        let ChangeRows { table: _, alias, with, embedded, change } = self.statement.clone();
        let list: Vec<_> = columns.iter().map(|column| quote_name(column.name())).collect();
        let list = list.join(", ");
        let alias = alias.value.replace('`', "``");
        let mut query = parse_query(&format!("SELECT {list} FROM `{ROWS}` AS `{alias}`"))?;
        query.with = with;
        if let (SetExpr::Select(select), Change::Delete(filter)) = (query.body.as_mut(), change) {
            select.selection = filter.map(|filter| filter.expr);
        }
        let mut binder = new_binder(self.context);
        binder.provided.insert(ROWS.to_owned(), rows);
        Ok(binder.untyped_query(QueryText { query, embedded }, false).await?.plan)
    }

    async fn select_live(&self, columns: &[Field], table: &Snapshot) -> Result<LogicalPlan> {
        let rows = new_binder(self.context).scan_newest(&self.statement.table, table.clone())?;
        self.select(columns, rows).await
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
                count(self.context, &record, self.select(&columns, rows).await?).await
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
    rows: LogicalPlan,
) -> Result<HashMap<Digest, u64>> {
    let state = context.state();
    let rows = delta_spark::analyze(rows, context.time_zone())?;
    let mut batches = execute_stream(state.create_physical_plan(&rows).await?, state.task_ctx())?;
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
        erase_history_only(events)?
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
    let log = url_of(events);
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
    let mut given =
        HashMap::from([(ERASED.to_owned(), condition.select_live(&period, target).await?)]);
    let list: Vec<_> = keys.iter().map(|key| quote_name(key)).collect();
    let mut rows = format!("`{ERASED}`");
    let mut on = same_keys(keys, "e", "t");
    if period.len() > keys.len() {
        on += &format!(" AND {IN_PERIOD}");
    } else if condition.missing_in(events).is_none() {
        // If a key has a matching event but no row in `target`, erase all of its events too.
        // Otherwise the key's older events would recreate the deleted row.
        given.insert(MATCHING_EVENTS.to_owned(), condition.select_live(&identity, events).await?);
        rows = format!(
            "(SELECT {0} FROM {rows} UNION ALL SELECT {0} FROM `{MATCHING_EVENTS}` AS e LEFT ANTI JOIN {1} AS t ON {on})",
            list.join(", "),
            url_of(target)
        );
    }
    let binder = || {
        let mut binder = new_binder(context);
        binder.provided.clone_from(&given);
        binder
    };

    let mut record = ErasedRows::new(context.warehouse(), MatchedBy::Event, identity.clone());
    let query = parse_query(&format!(
        "SELECT {}, {SEQUENCE} FROM {log} AS e LEFT SEMI JOIN {rows} AS t ON {on}",
        list.join(", ")
    ))?;
    let query = binder().untyped_query(QueryText { query, embedded: Vec::new() }, false).await?;
    record.counts = count(context, &record, query.plan).await?;
    if condition.missing_in(events).is_none() {
        let matching =
            count(context, &record, condition.select_live(&identity, events).await?).await?;
        record.counts.extend(matching);
    }
    record.save(context.warehouse(), key).await?;
    let merge = format!("MERGE INTO {log} AS e USING {rows} AS t ON {on} WHEN MATCHED THEN DELETE");
    write(&mut binder(), &merge).await
}

pub(super) async fn write(binder: &mut Binder<'_>, sql: &str) -> Result<u64> {
    let Statement::Write(statement) = delta_syntax::parse(sql)? else {
        return Err(Error::invalid("the statement must write rows"));
    };
    Ok(crate::commands::write(binder, statement).await?.rows)
}

/// Returns an ERASE statement that matches no row, and so removes only the table's history.
fn erase_history_only(table: &Snapshot) -> Result<ChangeRows> {
    match delta_syntax::parse(&format!("ERASE FROM {} WHERE false", url_of(table)))? {
        Statement::Erase { rows, is_dry_run: _ } => Ok(*rows),
        _ => Err(Error::invalid("the statement must be ERASE")),
    }
}

/// Removes the error and notice messages from an event log of format 1, which may quote row values,
/// and upgrades the log to format 2. Returns whether any message was removed.
pub(super) async fn clear_event_log(context: &StatementContext, lineage: &Lineage) -> Result<bool> {
    let folder = context.warehouse().event_log()?;
    let table = quote_text(folder.url().as_str());
    let log = context.warehouse().find_table(&folder).await?;
    let Some(log) = log.filter(|log| log.metadata().properties.get(FORMAT) == Some("1")) else {
        return Ok(false);
    };
    let update = format!(
        "UPDATE {table} SET message = '(removed by ERASE)' \
         WHERE event_type = 'dataset_failed' OR (event_type = 'notice' AND contains(message, chr(39)))"
    );
    let cleared = write(&mut new_binder(context), &update).await?;
    let first = erase_table(context, lineage, &erase_history_only(&log)?).await?.first;
    let done = TableChange::SetProperty(FORMAT.to_owned(), "2".to_owned());
    let transaction = Transaction::new(&first)?.alter([done])?;
    transaction.commit(&Operation::new("SET TBLPROPERTIES"), &Changes::default()).await?;
    Ok(cleared > 0)
}
