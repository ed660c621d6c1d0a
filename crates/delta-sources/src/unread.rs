//! Keeps the rows that a stream had not yet read when ERASE removed the commits that added them.
//!
//! ERASE copies these rows to the table `_pipeline/unread/<source id>.<position>.<kind>.<hash>`,
//! where the hash is of the source's folder name. A stream at that position reads this table first.
//! The table is deleted once no stream remains at the position.

use std::sync::Arc;

use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::cast;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit};
use delta_catalog::DEFAULT_SCHEMA;
use delta_error::{Error, Result};
use delta_log::{
    Changes, ColumnMapping, Operation, Snapshot, TableChange, TableStore, Transaction,
};
use delta_provider::DeltaTable;
use delta_spark::{Context, Type, Typed};

use crate::column_changes::{SourceColumn, changes_since, renames_since};
use crate::flow::FlowState;
use crate::lineage::{Lineage, tables_in};
use crate::scan::scan_stream;
use crate::warehouse::Warehouse;

/// The table property that holds the source version at which a stream resumes after the saved rows.
const NEXT: &str = "pipeline.next";
/// The table property that describes the first commit which updated or deleted rows, among the
/// unread commits that ERASE removed from the source.
const CHANGE: &str = "pipeline.change";
/// The table property that lists the columns that the source had when the table was last written.
const COLUMNS: &str = "pipeline.columns";
/// The table property that lists the columns that the source had at the streams' position.
const FIRST_COLUMNS: &str = "pipeline.firstColumns";

/// A table of rows that ERASE saved for streams that had not read them yet.
pub struct Unread {
    table: Snapshot,
    /// The source version at which a stream resumes after reading these rows.
    pub next: u64,
}

/// A version of a source up to which some stream has read it.
pub struct StreamPosition<'a> {
    /// The source at its newest version.
    pub source: &'a Snapshot,
    /// The last version that the stream has read.
    pub version: u64,
    /// The columns at that version, once they have been read from the log.
    columns: Option<Vec<SourceColumn>>,
}

impl<'a> StreamPosition<'a> {
    /// Creates the position at `version` of `source`.
    pub fn new(source: &'a Snapshot, version: u64) -> Self {
        Self { source, version, columns: None }
    }

    async fn columns(&mut self) -> Result<&[SourceColumn]> {
        if self.columns.is_none() {
            self.columns = Some(SourceColumn::all_at(self.source, self.version).await?);
        }
        Ok(self.columns.as_deref().unwrap_or_default())
    }

    /// Returns whether the source has renamed a column or a nested field since this position.
    ///
    /// # Errors
    /// If the log of the source cannot be read.
    pub async fn has_renames(&mut self) -> Result<bool> {
        let schema = self.source.schema();
        Ok(schema.mapping() != ColumnMapping::None
            && !renames_since(self.columns().await?, schema).is_empty())
    }
}

fn to_json(columns: &[SourceColumn]) -> Result<String> {
    serde_json::to_string(columns).map_err(Error::internal)
}

/// Returns a short hash of the folder name of `source`, to distinguish the table from a copy of its
/// folder, which has the same table id.
fn suffix_of(source: &Snapshot) -> String {
    let name = source.table().url().path().trim_end_matches('/').rsplit('/').next();
    blake3::hash(name.unwrap_or_default().as_bytes()).to_hex()[..8].to_owned()
}

impl Unread {
    /// Returns the rows that ERASE saved for a stream that has read `source` up to version
    /// `position`, if any. They have the columns that `source` has now.
    pub(crate) async fn find(
        warehouse: Warehouse<'_>,
        source: &Snapshot,
        position: u64,
        is_feed: bool,
    ) -> Result<Option<Self>> {
        if position + 1 >= source.erased_before() {
            return Ok(None);
        }
        let table = Self::folder(warehouse)?.child(&Self::name_of(source, position, is_feed))?;
        let Some(mut unread) = Self::open(warehouse, &table).await? else { return Ok(None) };
        if let Some(alteration) = unread.alteration(source)? {
            unread.table = alteration.preview(&Changes::default()).await?;
        }
        Ok(Some(unread))
    }

    fn columns(&self, property: &str) -> Result<Vec<SourceColumn>> {
        let columns = self.table.metadata().properties.get(property).unwrap_or("[]");
        serde_json::from_str(columns).map_err(|error| {
            Error::invalid(format!("`{}` has a damaged {property}: {error}", self.table.table()))
        })
    }

    /// Returns the columns that the source had at the position of the streams, which its log no
    /// longer tells.
    pub(crate) fn columns_at_position(&self) -> Result<Vec<SourceColumn>> {
        self.columns(FIRST_COLUMNS)
    }

    /// Returns the transaction that repeats on the saved rows the changes to the columns of
    /// `source`, if there are any.
    fn alteration(&self, source: &Snapshot) -> Result<Option<Transaction>> {
        let mut changes = changes_since(&self.columns(COLUMNS)?, source.schema())?;
        if changes.is_empty() {
            return Ok(None);
        }
        changes.push(TableChange::SetProperty(
            COLUMNS.to_owned(),
            to_json(&SourceColumn::all_of(source.schema()))?,
        ));
        Ok(Some(Transaction::new(&self.table)?.alter(changes)?))
    }

    /// Renames, adds and drops the columns of the saved rows as `source` has done since they were
    /// saved, so that a condition on `source` means the same here.
    ///
    /// # Errors
    /// If the commit fails.
    pub async fn follow_columns(&self, source: &Snapshot) -> Result<()> {
        if let Some(alteration) = self.alteration(source)? {
            alteration.commit(&Operation::new("CHANGE COLUMN"), &Changes::default()).await?;
        }
        Ok(())
    }

    /// Opens the unread rows stored in `table`. Returns `None` if ERASE has not written any there.
    ///
    /// # Errors
    /// If the table's log cannot be read.
    pub async fn open(warehouse: Warehouse<'_>, table: &TableStore) -> Result<Option<Self>> {
        Ok(warehouse.find_table(table).await?.and_then(|table| {
            Some(Self { next: table.metadata().properties.get(NEXT)?.parse().ok()?, table })
        }))
    }

    /// Returns the folder that holds all tables of unread rows.
    ///
    /// # Errors
    /// If there are no credentials for the warehouse.
    pub fn folder(warehouse: Warehouse<'_>) -> Result<TableStore> {
        Ok(warehouse.catalog.pipeline_folder()?.child("unread")?)
    }

    /// Returns the name of the table of unread rows for streams that have read `source` up to
    /// version `position`.
    pub fn name_of(source: &Snapshot, position: u64, is_feed: bool) -> String {
        let kind = if is_feed { "changes" } else { "rows" };
        format!("{}.{position}.{kind}.{}", source.metadata().id, suffix_of(source))
    }

    /// Returns all tables that hold unread rows of `source`.
    ///
    /// # Errors
    /// If the folder of unread rows cannot be listed.
    pub async fn tables_of(warehouse: Warehouse<'_>, source: &Snapshot) -> Result<Vec<TableStore>> {
        let prefix = format!("/{}.", source.metadata().id);
        let suffix = format!(".{}/", suffix_of(source));
        let mut tables = tables_in(&Self::folder(warehouse)?).await?;
        tables.retain(|table| {
            table.url().path().contains(&prefix) && table.url().path().ends_with(&suffix)
        });
        Ok(tables)
    }

    /// Makes `flow`, which writes a table of unread rows, record that the rows reach from
    /// `position` up to the version of its source, and which columns the source has at both.
    /// [`Self::change`] returns `change` later.
    ///
    /// # Errors
    /// If the log of the source cannot be read.
    pub async fn describe_in(
        flow: &mut FlowState,
        position: &mut StreamPosition<'_>,
        change: Option<String>,
    ) -> Result<()> {
        let source = position.source;
        if flow.existing.is_none() {
            flow.properties.insert(FIRST_COLUMNS.to_owned(), to_json(position.columns().await?)?);
        }
        flow.properties.insert(NEXT.to_owned(), (source.version() + 1).to_string());
        flow.properties
            .insert(COLUMNS.to_owned(), to_json(&SourceColumn::all_of(source.schema()))?);
        flow.properties.extend(change.map(|change| (CHANGE.to_owned(), change)));
        Ok(())
    }

    /// Deletes the tables of unread rows whose position no stream is at any more. Deletes nothing
    /// if some table's log is unreadable, since that table may still need the rows.
    ///
    /// # Errors
    /// If the warehouse cannot be listed, or the rows cannot be deleted.
    pub async fn remove_unneeded(warehouse: Warehouse<'_>) -> Result<()> {
        let folder = Self::folder(warehouse)?;
        let entries = folder.entries().await?;
        if entries.is_empty() {
            return Ok(());
        }
        let lineage = Lineage::of_warehouse(warehouse).await?;
        for entry in entries {
            let [_, _, position, id] = entry.name.rsplitn(4, '.').collect::<Vec<_>>()[..] else {
                continue;
            };
            let positions = lineage.positions_in(id).await?;
            let is_needed =
                position.parse::<u64>().is_ok_and(|position| positions.contains(&position));
            if !is_needed && lineage.unreadable.is_empty() {
                delta_log::delete_folder(&folder, &entry.name).await?;
            }
        }
        Ok(())
    }

    /// Describes the first commit which updated or deleted rows, among the unread commits that
    /// ERASE removed. Such a commit fails a stream that does not set `skipChangeCommits`.
    pub fn change(&self) -> Option<&str> {
        self.table.metadata().properties.get(CHANGE)
    }

    /// Returns the union of the saved rows and `later`. The saved rows are cast to the schema of
    /// `later`, with nulls for missing columns.
    pub(crate) fn followed_by(
        self,
        later: LogicalPlan,
        warehouse: Warehouse,
    ) -> Result<LogicalPlan> {
        let zone = warehouse.time_zone;
        let cx = Context::new(warehouse.state, DEFAULT_SCHEMA);
        let own = self.table.schema().clone();
        let rows =
            scan_stream(Arc::new(DeltaTable::from_snapshot(self.table).with_time_zone(zone)))?;
        let columns = later.schema().fields().iter().map(|field| {
            let value = match own.index_of(field.name()) {
                Some(at) => {
                    let column = Expr::Column(Column::from_name(own.fields()[at].name()));
                    let saved = rows.schema().field(at).data_type();
                    let column = cx.adopt(column, saved, Type::from_arrow(saved)?);
                    let Typed { expr, ty } =
                        cx.cast(column, &Type::from_arrow(field.data_type())?)?;
                    let to = field.data_type();
                    if cx.arrow(&ty) == *to { expr } else { cast(expr, to.clone()) }
                }
                None => lit(ScalarValue::try_from(field.data_type())?),
            };
            Ok(value.alias(field.name()))
        });
        let columns = columns.collect::<Result<Vec<_>>>()?;
        Ok(LogicalPlanBuilder::from(rows).project(columns)?.union(later)?.build()?)
    }
}
