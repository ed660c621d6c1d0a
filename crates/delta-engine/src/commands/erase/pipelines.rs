//! What pipelines keep of a table's rows outside of the table: change events, the quarantine, and the
//! event log. Also the record by which they leave erased rows out from then on.

use std::collections::HashMap;
use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execute_stream;
use datafusion::sql::sqlparser::ast::{Expr, SetExpr, visit_expressions, visit_expressions_mut};
use delta_error::{Error, ErrorKind, Result};
use delta_log::ErrorKind::{Cancelled, Storage};
use delta_log::{
    Changes, Field, Operation, Snapshot, TableChange, TableStore, Transaction, same_name,
};
use delta_provider::DeltaStream;
use delta_sources::stored::{
    EVENTS, FORMAT, IN_PERIOD, INPUTS, KEYS, QUARANTINE, SEQUENCE, VIOLATIONS, same_keys,
};
use delta_sources::{Digest, ErasedRows, Lineage, Recognition, scan};
use delta_syntax::{
    self, Change, ChangeRows, QueryText, Statement, TableName, parse_query, quote_name, quote_text,
};
use futures::TryStreamExt;

use super::{Erased, erase_table};
use crate::bind::Binder;
use crate::commands::new_binder;
use crate::state::StatementContext;

/// The names of the rows that the statements below are given.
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
    /// The table's columns that it names.
    columns: Vec<Field>,
}

impl<'a> Condition<'a> {
    pub(super) fn new(
        context: &'a StatementContext,
        statement: &ChangeRows,
        table: &Snapshot,
    ) -> Self {
        let (mut statement, mut names) = (statement.clone(), Vec::new());
        let alias = statement.alias.value.clone();
        if let Change::Delete(Some(filter)) = &mut statement.change {
            // In `schema.table.column`, the schema is not that of the other tables.
            let ControlFlow::Continue(()) = visit_expressions_mut(&mut filter.expr, |expr| {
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
            let ControlFlow::Continue(()) = visit_expressions(&filter.expr, |expr| {
                names.extend(names_in(expr).iter().map(|name| name.value.clone()));
                ControlFlow::<Infallible>::Continue(())
            });
        }
        let mut columns = table.schema().fields().to_vec();
        columns.retain(|column| names.iter().any(|name| same_name(name, column.name())));
        Self { context, statement, columns }
    }

    /// A column that the condition names, and this table lacks.
    pub(super) fn missing_in(&self, table: &Snapshot) -> Option<&str> {
        self.columns.iter().map(Field::name).find(|name| table.schema().index_of(name).is_none())
    }

    pub(super) fn applied_to(&self, table: &TableStore) -> ChangeRows {
        let table = TableName::Path { format: None, path: table.url().to_string() };
        ChangeRows { table, ..self.statement.clone() }
    }

    /// These columns of those of the `rows` that match.
    async fn select(&self, columns: &[Field], rows: LogicalPlan) -> Result<LogicalPlan> {
        let ChangeRows { table: _, alias, with, embedded, change } = self.statement.clone();
        let list: Vec<_> = columns.iter().map(|column| quote_name(column.name())).collect();
        let (list, alias) = (list.join(", "), alias.value.replace('`', "``"));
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

    /// Records the matching rows of `table` under a dataset's key.
    async fn remember(&self, key: &str, table: &Snapshot) -> Result<()> {
        let is_given = |column: &Field| {
            column.generation_expression().is_none() && column.identity().is_none()
        };
        let mut columns = self.columns.clone();
        // What the table computes is not among the rows that a flow gives it.
        if columns.is_empty() || !columns.iter().all(is_given) {
            columns = table.schema().fields().iter().filter(|own| is_given(own)).cloned().collect();
        }
        let mut record =
            ErasedRows::new(self.context.warehouse(), Recognition::Condition, columns.clone());
        let mut counts =
            count(self.context, &record, self.select_live(&columns, table).await?).await?;
        if table.metadata().properties.get(INPUTS).is_none() {
            // Rows that a DELETE has taken are still in the input. VACUUM may have removed their files.
            let appended = async {
                let stream = DeltaStream::starting_at(table.plan_erasure().await?.oldest_version);
                let mut stream =
                    stream.skipping_change_commits().with_time_zone(self.context.time_zone());
                let rows = scan("rows", stream.read(table).await?.rows)?;
                count(self.context, &record, self.select(&columns, rows).await?).await
            };
            let appended = match appended.await {
                Err(error) if matches!(error.kind(), ErrorKind::Table(Storage | Cancelled)) => {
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
    let (state, rows) = (context.state(), delta_spark::analyze(rows, context.time_zone())?);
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
    /// That of the dataset, unless the table is none of this warehouse's.
    pub key: Option<String>,
    pub events: Option<Snapshot>,
    pub quarantine: Option<Snapshot>,
    /// What may hold the rows and cannot be erased, each with the way out.
    pub gaps: Vec<String>,
}

impl Copies {
    pub(super) async fn find(
        condition: &Condition<'_>,
        lineage: &Lineage,
        table: &Snapshot,
    ) -> Result<Self> {
        let (context, properties) = (condition.context, &table.metadata().properties);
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

    /// Comes before the erasure from `table`, whose rows tell which change events are to go.
    /// Returns what has been done to each copy, with a description of it.
    pub(super) async fn erase(
        &self,
        condition: &Condition<'_>,
        lineage: &Lineage,
        table: &Snapshot,
    ) -> Result<Vec<(String, Erased)>> {
        let (context, mut erased) = (condition.context, Vec::new());
        let Some(key) = &self.key else { return Ok(erased) };
        // An interrupted full refresh leaves events that the table does not name.
        let (folder, current) =
            (context.warehouse().events_folder(key)?, table.metadata().properties.get(EVENTS));
        for entry in folder.entries().await?.iter().filter(|entry| Some(&*entry.name) != current) {
            delta_log::delete_folder(&folder, &entry.name).await?;
        }
        match &self.events {
            Some(events) => {
                let events = erase_events(condition, lineage, key, table, events).await?;
                erased.push(("its stored change events".to_owned(), events));
            }
            None => condition.remember(key, table).await?,
        }
        if let Some(quarantine) = &self.quarantine {
            let key = format!("{key}{QUARANTINE}");
            condition.remember(&key, quarantine).await?;
            let statement = condition.applied_to(quarantine.table());
            erased.push((
                super::short(&key).to_owned(),
                erase_table(context, lineage, &statement).await?,
            ));
        }
        Ok(erased)
    }
}

/// Erases the events that match, and those that made the rows of `target` that match.
async fn erase_events(
    condition: &Condition<'_>,
    lineage: &Lineage,
    key: &str,
    target: &Snapshot,
    events: &Snapshot,
) -> Result<Erased> {
    let (context, is_matchable) = (condition.context, condition.missing_in(events).is_none());
    if is_matchable {
        condition.remember(key, events).await?;
    }
    let keys = target.metadata().properties.get(KEYS);
    let mut deleted = 0;
    if let Some(keys) = keys.and_then(|keys| serde_json::from_str::<Vec<String>>(keys).ok()) {
        deleted = delete_events_of_rows(condition, key, &keys, target, events).await?;
    }
    let statement =
        if is_matchable { condition.applied_to(events.table()) } else { nothing_of(events)? };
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
    let (context, log) = (condition.context, url_of(events));
    let columns = |table: &Snapshot, others: &[&str]| -> Vec<Field> {
        let names = keys.iter().map(String::as_str).chain(others.iter().copied());
        names
            .filter_map(|name| {
                Some(table.schema().fields()[table.schema().index_of(name)?].clone())
            })
            .collect()
    };
    let (identity, period) =
        (columns(events, &[SEQUENCE]), columns(target, &["__START_AT", "__END_AT"]));
    let mut given =
        HashMap::from([(ERASED.to_owned(), condition.select_live(&period, target).await?)]);
    let list: Vec<_> = keys.iter().map(|key| quote_name(key)).collect();
    let (mut rows, mut on) = (format!("`{ERASED}`"), same_keys(keys, "e", "t"));
    if period.len() > keys.len() {
        on += &format!(" AND {IN_PERIOD}");
    } else if condition.missing_in(events).is_none() {
        // Of a key that was deleted, the older events would make a row again without the one that matches.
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

    let mut record = ErasedRows::new(context.warehouse(), Recognition::Event, identity.clone());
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
    Ok(Box::pin(crate::commands::write(binder, statement)).await?.rows)
}

/// The statement that erases only a table's history.
fn nothing_of(table: &Snapshot) -> Result<ChangeRows> {
    match delta_syntax::parse(&format!("ERASE FROM {} WHERE false", url_of(table)))? {
        Statement::Erase { rows, is_dry_run: _ } => Ok(*rows),
        _ => Err(Error::invalid("the statement must be ERASE")),
    }
}

/// An event log of format 1 quotes values in its errors and notices. This removes those texts, once.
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
    let first = erase_table(context, lineage, &nothing_of(&log)?).await?.first;
    let done = TableChange::SetProperty(FORMAT.to_owned(), "2".to_owned());
    let transaction = Transaction::new(&first)?.alter([done])?;
    transaction.commit(&Operation::new("SET TBLPROPERTIES"), &Changes::default()).await?;
    Ok(cleared > 0)
}
