//! The rows that a stream had not read yet when ERASE removed the commits that brought them.
//!
//! ERASE copies them into a table `_pipeline/unread/<source id>.<position>.<kind>.<hash of the source's
//! folder name>`. A stream at that position starts with it, and it is deleted once none is left there.

use std::sync::Arc;

use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit};
use delta_error::{ErrorKind, Result};
use delta_log::ErrorKind::{Corrupt, InvalidInput, MissingFile, OutOfRange};
use delta_log::{Snapshot, TableStore};
use delta_provider::{DeltaStream, DeltaTable};

use super::lineage::tables_in;
use super::{Flow, FlowOptions, Lineage, ROWS, own_folder, quote_text};
use crate::bind::{STREAM, scan};
use crate::session::Session;
use crate::spark;

/// The source's version that follows the rows.
const NEXT: &str = "pipeline.next";
/// Describes the first commit among them that updated or deleted rows.
const CHANGE: &str = "pipeline.change";

pub(crate) struct Unread {
    table: Snapshot,
    /// The source's version at which the stream goes on after these rows.
    pub next: u64,
}

fn folder(session: &Session) -> Result<TableStore> {
    Ok(own_folder(session)?.child("unread")?)
}

/// Tells a table from a copy of its folder, which has the same id.
fn suffix_of(source: &Snapshot) -> String {
    let name = source.table().url().path().trim_end_matches('/').rsplit('/').next();
    blake3::hash(name.unwrap_or_default().as_bytes()).to_hex()[..8].to_owned()
}

fn name_of(source: &Snapshot, position: u64, is_feed: bool) -> String {
    let kind = if is_feed { "changes" } else { "rows" };
    format!("{}.{position}.{kind}.{}", source.metadata().id, suffix_of(source))
}

impl Unread {
    /// What ERASE has set aside for a stream that has read `source` up to `position`.
    pub(crate) async fn find(
        session: &Session,
        source: &Snapshot,
        position: u64,
        is_feed: bool,
    ) -> Result<Option<Self>> {
        if position + 1 >= source.erased_before() {
            return Ok(None);
        }
        Self::open(session, &folder(session)?.child(&name_of(source, position, is_feed))?).await
    }

    async fn open(session: &Session, table: &TableStore) -> Result<Option<Self>> {
        let table = super::find_table(session, &quote_text(table.url().as_str())).await?;
        Ok(table.and_then(|table| {
            Some(Self { next: table.metadata().properties.get(NEXT)?.parse().ok()?, table })
        }))
    }

    /// What would have stopped a plain stream among the removed commits.
    pub(crate) fn change(&self) -> Option<&str> {
        self.table.metadata().properties.get(CHANGE)
    }

    /// These rows and the `later` ones, with the columns of the later ones.
    pub(crate) fn followed_by(self, later: LogicalPlan, zone: &str) -> Result<LogicalPlan> {
        let own = self.table.schema().clone();
        let rows =
            scan(STREAM, Arc::new(DeltaTable::from_snapshot(self.table).with_time_zone(zone)))?;
        let columns = later.schema().fields().iter().map(|field| {
            let value = match own.index_of(field.name()) {
                Some(at) => {
                    let column = Expr::Column(Column::from_name(own.fields()[at].name()));
                    spark::cast_to(column, field.data_type(), rows.schema())?
                }
                None => lit(ScalarValue::try_from(field.data_type())?),
            };
            Ok(value.alias(field.name()))
        });
        let columns = columns.collect::<Result<Vec<_>>>()?;
        Ok(LogicalPlanBuilder::from(rows).project(columns)?.union(later)?.build()?)
    }
}

/// Sets aside what the warehouse's streams have not read of `source`, before its history goes.
/// Returns all tables with such rows, which may still include those that are being erased.
pub(crate) async fn keep_unread_rows(
    session: &Session,
    lineage: &Lineage,
    source: &Snapshot,
) -> Result<Vec<TableStore>> {
    remove_unneeded(session).await?;
    let (folder, id) = (folder(session)?, &source.metadata().id);
    let last_change = source.last_change().await?;
    for position in lineage.positions_in(id).await?.range(..last_change) {
        // The record of loads does not say whether a stream takes rows or changes.
        for is_feed in [false, true] {
            let name = name_of(source, *position, is_feed);
            match copy_rows(session, source, *position, is_feed, &folder.child(&name)?).await {
                // Such a stream could not have gone on without the erasure either.
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::Table(Corrupt | InvalidInput | MissingFile | OutOfRange)
                    ) =>
                {
                    delta_log::delete_folder(&folder, &name).await?;
                }
                outcome => outcome?,
            }
        }
    }
    let (prefix, suffix) = (format!("/{id}."), format!(".{}/", suffix_of(source)));
    let mut tables = tables_in(&folder).await?;
    tables.retain(|table| {
        table.url().path().contains(&prefix) && table.url().path().ends_with(&suffix)
    });
    Ok(tables)
}

async fn copy_rows(
    session: &Session,
    source: &Snapshot,
    position: u64,
    is_feed: bool,
    table: &TableStore,
) -> Result<()> {
    let earlier = Unread::open(session, table).await?;
    let stream = DeltaStream::starting_at(earlier.as_ref().map_or(position + 1, |own| own.next))
        .with_time_zone(session.time_zone());
    let mut stream = if is_feed { stream.of_changes() } else { stream };
    let (increment, change) = match stream.read(source).await {
        Err(change @ delta_provider::Error::NotAnAppend { .. }) => {
            (stream.skipping_change_commits().read(source).await?, Some(change.to_string()))
        }
        increment => (increment?, None),
    };

    let table = quote_text(table.url().as_str());
    let definition = format!("CREATE TABLE {table}");
    let head = match earlier {
        Some(_) => format!("INSERT WITH SCHEMA EVOLUTION INTO {table} BY NAME"),
        None => format!("{definition} AS"),
    };
    let progress = session.warehouse.progress.clone();
    let mut session = session.fork();
    // Default properties of the user's, such as a change feed, could keep the table from taking the rows.
    session.settings.clear();
    let options = FlowOptions { table, definition, progress, ..FlowOptions::default() };
    let mut flow = Flow::new(&mut session, options).await?;
    flow.set_property(NEXT, &(increment.version + 1).to_string());
    if let Some(change) = change.filter(|_| earlier.as_ref().and_then(Unread::change).is_none()) {
        flow.set_property(CHANGE, &change);
    }
    flow.binder.provided.insert(ROWS.trim_matches('`').to_owned(), scan("rows", increment.rows)?);
    flow.write(&format!("{head} SELECT * FROM {ROWS}"), None).await.map(drop)
}

/// Deletes the rows that were set aside for positions at which no stream stands any more.
pub(super) async fn remove_unneeded(session: &Session) -> Result<()> {
    let folder = folder(session)?;
    let entries = folder.entries().await?;
    if entries.is_empty() {
        return Ok(());
    }
    let lineage = Lineage::of_warehouse(session).await?;
    for entry in entries {
        let [_, _, position, id] = entry.name.rsplitn(4, '.').collect::<Vec<_>>()[..] else {
            continue;
        };
        let positions = lineage.positions_in(id).await?;
        let is_needed = position.parse::<u64>().is_ok_and(|position| positions.contains(&position));
        if !is_needed && lineage.unreadable.is_empty() {
            delta_log::delete_folder(&folder, &entry.name).await?;
        }
    }
    Ok(())
}
