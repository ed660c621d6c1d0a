//! Saves the rows that streams have not read yet, before ERASE removes the commits that added them.

use delta_error::{ErrorKind, Result};
use delta_log::ErrorKind::{Corrupt, InvalidInput, MissingFile, OutOfRange};
use delta_log::{Snapshot, TableStore};
use delta_provider::DeltaStream;
use delta_sources::{FlowState, Lineage, StreamPosition, Unread, scan};
use delta_syntax::ast::{Query, Select};
use delta_syntax::{CreateTable, Insert, Write};

use super::pipelines::path_of;
use crate::commands::write::MAPPING_MODE;
use crate::commands::{new_binder, write};
use crate::state::StatementContext;

/// Copies the rows of `source` that the warehouse's streams have not read into separate tables.
/// Returns all such tables of `source`, which may still contain the rows that are being erased.
pub(super) async fn keep_unread_rows(
    context: &StatementContext,
    lineage: &Lineage,
    source: &Snapshot,
) -> Result<Vec<TableStore>> {
    let warehouse = context.warehouse();
    Unread::remove_unneeded(warehouse).await?;
    let folder = Unread::folder(warehouse)?;
    let id = &source.metadata().id;
    for table in Unread::tables_of(warehouse, source).await? {
        if let Some(earlier) = Unread::open(warehouse, &table).await? {
            earlier.follow_columns(source).await?;
        }
    }
    let last_change = source.last_change().await?;
    for &version in lineage.positions_in(id).await?.range(..source.version()) {
        let mut position = StreamPosition::new(source, version);
        // A stream that misses no rows must still learn of renamed columns.
        if version >= last_change && !position.has_renames().await? {
            continue;
        }
        // A recorded position does not say whether the stream reads rows or the change feed, so
        // save both.
        for is_feed in [false, true] {
            let name = Unread::name_of(source, version, is_feed);
            match copy_rows(context, &mut position, is_feed, &folder.child(&name)?).await {
                // A stream at this position would fail with the same error even without the ERASE,
                // so no rows need to be saved for it.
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
    Unread::tables_of(warehouse, source).await
}

async fn copy_rows(
    context: &StatementContext,
    position: &mut StreamPosition<'_>,
    is_feed: bool,
    table: &TableStore,
) -> Result<()> {
    let source = position.source;
    let earlier = Unread::open(context.warehouse(), table).await?;
    let stream =
        DeltaStream::starting_at(earlier.as_ref().map_or(position.version + 1, |own| own.next))
            .with_time_zone(context.time_zone());
    let mut stream = if is_feed { stream.of_changes() } else { stream };
    let (increment, change) = match stream.read(source).await {
        Err(change @ delta_provider::Error::NotAnAppend { .. }) => {
            (stream.skipping_change_commits().read(source).await?, Some(change.to_string()))
        }
        increment => (increment?, None),
    };

    let mut context = context.clone();
    // The user's default table properties, such as a change feed, could make the write fail.
    context.session.settings.clear();
    let mut binder = new_binder(&context);
    let table = path_of(table);
    let mut flow =
        FlowState::new(String::new(), binder.find_table(&table).await?, false, Vec::new()).await?;
    let change = change.filter(|_| earlier.as_ref().and_then(Unread::change).is_none());
    Unread::describe_in(&mut flow, position, change).await?;
    binder.flow = Some(flow);
    let rows = Query::from(Select::all_of(binder.give_plan(scan("rows", increment.rows)?)?)).into();
    let statement = if earlier.is_some() {
        Write::Insert(Box::new(Insert::evolving_by_name(table, rows)))
    } else {
        // These properties let the table follow the source's changes of columns.
        let properties = [(MAPPING_MODE, "name"), ("delta.enableTypeWidening", "true")];
        let properties = properties.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
        Write::Create(Box::new(CreateTable { properties, ..CreateTable::of_rows(table, rows) }))
    };
    write(&mut binder, statement).await.map(drop)
}
