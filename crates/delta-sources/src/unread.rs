//! The rows that a stream had not read yet when ERASE removed the commits that brought them.
//!
//! ERASE copies them into a table `_pipeline/unread/<source id>.<position>.<kind>.<hash of the source's
//! folder name>`. A stream at that position starts with it, and it is deleted once none is left there.

use std::sync::Arc;

use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit};
use delta_error::Result;
use delta_log::{Snapshot, TableStore};
use delta_provider::DeltaTable;

use crate::flow::FlowState;
use crate::lineage::{Lineage, tables_in};
use crate::scan::{STREAM, scan};
use crate::warehouse::Warehouse;

/// The source's version that follows the rows.
const NEXT: &str = "pipeline.next";
/// Describes the first commit among them that updated or deleted rows.
const CHANGE: &str = "pipeline.change";

/// A table of rows that ERASE has set aside for streams.
pub struct Unread {
    table: Snapshot,
    /// The source's version at which the stream goes on after these rows.
    pub next: u64,
}

/// Tells a table from a copy of its folder, which has the same id.
fn suffix_of(source: &Snapshot) -> String {
    let name = source.table().url().path().trim_end_matches('/').rsplit('/').next();
    blake3::hash(name.unwrap_or_default().as_bytes()).to_hex()[..8].to_owned()
}

impl Unread {
    /// What ERASE has set aside for a stream that has read `source` up to `position`.
    pub(crate) async fn find(
        warehouse: Warehouse<'_>,
        source: &Snapshot,
        position: u64,
        is_feed: bool,
    ) -> Result<Option<Self>> {
        if position + 1 >= source.erased_before() {
            return Ok(None);
        }
        Self::open(
            warehouse,
            &Self::folder(warehouse)?.child(&Self::name_of(source, position, is_feed))?,
        )
        .await
    }

    /// Returns the rows in `table`, if ERASE has written any there.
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

    /// Returns the name of the table for the streams that have read `source` up to `position`.
    pub fn name_of(source: &Snapshot, position: u64, is_feed: bool) -> String {
        let kind = if is_feed { "changes" } else { "rows" };
        format!("{}.{position}.{kind}.{}", source.metadata().id, suffix_of(source))
    }

    /// Returns all tables with unread rows of `source`.
    ///
    /// # Errors
    /// If their folder cannot be listed.
    pub async fn tables_of(warehouse: Warehouse<'_>, source: &Snapshot) -> Result<Vec<TableStore>> {
        let prefix = format!("/{}.", source.metadata().id);
        let suffix = format!(".{}/", suffix_of(source));
        let mut tables = tables_in(&Self::folder(warehouse)?).await?;
        tables.retain(|table| {
            table.url().path().contains(&prefix) && table.url().path().ends_with(&suffix)
        });
        Ok(tables)
    }

    /// Has the flow that writes unread rows store [`Self::next`] and [`Self::change`] with them.
    pub fn describe_in(flow: &mut FlowState, next: u64, change: Option<String>) {
        flow.properties.insert(NEXT.to_owned(), next.to_string());
        flow.properties.extend(change.map(|change| (CHANGE.to_owned(), change)));
    }

    /// Deletes the rows that were set aside for positions at which no stream stands any more.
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

    /// What would have stopped a plain stream among the removed commits.
    pub fn change(&self) -> Option<&str> {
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
                    delta_spark::cast_to(column, field.data_type(), rows.schema())?
                }
                None => lit(ScalarValue::try_from(field.data_type())?),
            };
            Ok(value.alias(field.name()))
        });
        let columns = columns.collect::<Result<Vec<_>>>()?;
        Ok(LogicalPlanBuilder::from(rows).project(columns)?.union(later)?.build()?)
    }
}
