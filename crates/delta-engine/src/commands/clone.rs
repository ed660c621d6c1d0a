//! CREATE TABLE .. CLONE and CREATE TABLE .. LIKE, which take a table's definition from another.

use std::ops::ControlFlow;

use delta_error::{Error, Result, counted};
use delta_log::{Field, FileTotals, Operation, Snapshot, TableChange, TableStore, Transaction};
use delta_provider::StagedWrite;
use delta_syntax::{CloneKind, CloneSource, CreateTable, TableName};

use super::create_table::{Destination, find_destination};
use super::stored_types::check_storable;
use super::transaction;
use crate::bind::{Binder, ColumnInfo, Found};
use crate::output::{Report, in_bytes};
use crate::state::settings::USER_METADATA;

pub(super) async fn run(binder: &mut Binder<'_>, create: CreateTable) -> Result<Report> {
    let Some(CloneSource { kind, table, version, embedded }) = create.clone.clone() else {
        return Err(Error::invalid("a clone needs a source"));
    };
    if kind == CloneKind::Like
        && let found @ Found::View(..) = binder.find(&table).await?
    {
        return like_view(binder, create, (table.default_alias(), &found)).await;
    }
    let source = binder.snapshot_as_of(&table, version.as_ref(), &embedded).await?;
    let Destination { store, base, registration } = match find_destination(binder, &create).await? {
        ControlFlow::Continue(destination) => destination,
        ControlFlow::Break(nothing_to_write) => {
            return nothing_to_write.run(binder.context).await;
        }
    };
    let name = &create.table;
    let (transaction, changes, operation, what) = if kind == CloneKind::Like {
        let (transaction, changes) = Transaction::like(&source, store, base.as_ref()).await?;
        let operation = if base.is_some() { "CREATE OR REPLACE TABLE" } else { "CREATE TABLE" };
        (
            transaction,
            changes,
            Operation::new(operation),
            format!("Created table {name} like {table}"),
        )
    } else {
        let files = source.files(None).await?;
        if version.is_some()
            && let Some(file) = files.missing().await?.get(0)
        {
            return Err(Error::invalid(format!(
                "version {} of {table} cannot be cloned, because its file `{}` is gone. VACUUM removes the \
                 files of old versions: choose a newer one",
                source.version(),
                file.path()
            )));
        }
        let is_shallow = kind == CloneKind::Shallow;
        let (transaction, changes) = if is_shallow {
            protect_source(binder, (&table, &source), (name, &store)).await?;
            Transaction::shallow_clone(&source, store, base.as_ref()).await?
        } else {
            Transaction::deep_clone(&source, store, base.as_ref()).await?
        };
        let FileTotals { added, removed, .. } = FileTotals::of(&changes.actions);
        let copied = if is_shallow { Vec::new() } else { added };
        let copied_bytes = copied.iter().sum();
        let operation = Operation::new("CLONE")
            .with_parameter("source", format!("delta.`{}`", source.table()))
            .with_parameter("sourceVersion", source.version().to_string())
            .with_parameter("isShallow", is_shallow.to_string())
            .with_metrics([
                ("sourceTableSize", files.bytes()),
                ("sourceNumOfFiles", files.len() as u64),
                ("numRemovedFiles", removed.len() as u64),
                ("removedFilesSize", removed.iter().sum()),
                ("numCopiedFiles", copied.len() as u64),
                ("copiedFilesSize", copied_bytes),
            ]);
        let all = counted(files.len() as u64, "file");
        let how = if is_shallow {
            format!("sharing {all}")
        } else {
            format!("copying {} of {all} ({})", copied.len(), in_bytes(copied_bytes))
        };
        let what = format!("Cloned version {} of {table} as {name}, {how}", source.version());
        (transaction, changes, operation, what)
    };
    // Drop the source's `pipeline.*` properties, because no pipeline maintains the new table.
    let inherited =
        source.metadata().properties.iter().filter(|(key, _)| key.starts_with("pipeline."));
    let inherited = inherited.map(|(key, _)| TableChange::UnsetProperty(key.to_owned()));
    let own =
        create.properties.into_iter().map(|(key, value)| TableChange::SetProperty(key, value));
    let comment = create.comment.map(|comment| TableChange::SetComment(Some(comment)));
    let transaction = transaction.alter(inherited.chain(own).chain(comment))?;

    let note = binder.context.session.settings.get(USER_METADATA);
    let operation = note.into_iter().fold(operation, Operation::with_user_metadata);
    let write = StagedWrite::new(transaction, operation, changes)?;
    let written = transaction::commit_or_keep(binder.context, name, write, registration).await?;
    let report = transaction::report(binder.context, &what, 0, written.version);
    Ok(report.noting_maintenance(written.maintenance_error))
}

/// Creates an empty table with the columns of a view.
async fn like_view(
    binder: &mut Binder<'_>,
    create: CreateTable,
    (name, view): (&str, &Found),
) -> Result<Report> {
    let mut columns = Vec::new();
    for ColumnInfo { name, ty, comment, .. } in binder.columns_of(name, view).await? {
        check_storable(&name, &ty)?;
        let field =
            Field::from_arrow(&arrow::datatypes::Field::new(name, ty.to_arrow("UTC"), true))?;
        columns.push(comment.into_iter().fold(field, Field::with_comment));
    }
    let create = CreateTable { columns, clone: None, ..create };
    super::create_table::prepare(binder, create).await?.run(binder.context).await
}

/// Makes sure that the source's catalog can find a shallow clone, so that it keeps the shared files.
async fn protect_source(
    binder: &Binder<'_>,
    (source_name, source): (&TableName, &Snapshot),
    (clone_name, clone): (&TableName, &TableStore),
) -> Result<()> {
    let mut catalogs = Vec::new();
    for name in [source_name, clone_name] {
        let catalog = match name {
            TableName::Named { catalog, .. } => Some(binder.catalog(catalog.as_deref()).await?),
            TableName::Path { .. } => None,
        };
        if catalog.as_ref().is_some_and(|catalog| !catalog.is_warehouse()) {
            return Err(Error::unsupported(format!(
                "a shallow clone with {name}, whose catalog would not keep the shared files,"
            ))
            .with_advice("Use DEEP CLONE"));
        }
        catalogs.push(catalog);
    }
    let is_in = |at: usize, origin: Option<&str>| {
        catalogs[at].as_ref().is_some_and(|catalog| catalog.id.origin.as_deref() == origin)
    };
    for (origin, warehouse, is_read_only) in binder.context.catalogs().warehouses() {
        // A warehouse reads the logs of all of its own tables before it deletes files.
        if is_in(1, origin) {
            continue;
        }
        if !is_read_only {
            warehouse.note_unnamed_clone(clone, source, is_in(0, origin)).await?;
        } else if is_in(0, origin) || warehouse.holds(source.table())? {
            binder.context.notices.add(format!(
                "Warning: {} is READ_ONLY, so it does not learn of the clone. VACUUM or DROP of {source_name} can break it.",
                origin.unwrap_or_default()
            ));
        }
    }
    Ok(())
}
