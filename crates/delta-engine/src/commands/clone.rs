//! CREATE TABLE .. SHALLOW CLONE, which creates a table that shares another table's data files.

use std::ops::ControlFlow;

use delta_error::{Error, Result, counted};
use delta_log::{FileAction, Operation, TableChange, Transaction};
use delta_syntax::{CloneSource, CreateTable, TableName};

use super::create_table::{Destination, find_destination};
use crate::bind::Binder;
use crate::output::Report;
use crate::state::settings::USER_METADATA;

pub(super) async fn run(binder: &mut Binder<'_>, create: CreateTable) -> Result<Report> {
    let Some(CloneSource { table, version, embedded }) = create.clone.clone() else {
        return Err(Error::invalid("a clone needs a source"));
    };
    let is_older = version.is_some();
    let source = binder.snapshot_as_of(&table, version.as_ref(), &embedded).await?;
    let Destination { store, base, registration } = match find_destination(binder, &create).await? {
        ControlFlow::Continue(destination) => destination,
        ControlFlow::Break(nothing_to_write) => return nothing_to_write.run(binder.context).await,
    };
    let files = source.files(None).await?;
    if is_older && let Some(file) = files.missing().await?.get(0) {
        return Err(Error::invalid(format!(
            "version {} of {table} cannot be cloned, because its file `{}` is gone. VACUUM removes the \
             files of old versions: choose a newer one",
            source.version(),
            file.path()
        )));
    }
    if matches!(create.table, TableName::Path { .. }) {
        let is_named = matches!(table, TableName::Named { .. });
        binder.context.catalog().note_unnamed_clone(&store, source.table(), is_named).await?;
    }
    let (transaction, changes) = Transaction::shallow_clone(&source, store, base.as_ref()).await?;
    // Drop the source's `pipeline.*` properties, because no pipeline maintains the clone.
    let inherited =
        source.metadata().properties.iter().filter(|(key, _)| key.starts_with("pipeline."));
    let own =
        create.properties.into_iter().map(|(key, value)| TableChange::SetProperty(key, value));
    let transaction = transaction
        .alter(inherited.map(|(key, _)| TableChange::UnsetProperty(key.to_owned())).chain(own))?;

    let removed =
        || changes.actions.iter().filter(|action| matches!(action, FileAction::Remove(_)));
    let operation = Operation::new("CLONE")
        .with_parameter("source", format!("delta.`{}`", source.table()))
        .with_parameter("sourceVersion", source.version().to_string())
        .with_metrics([
            ("sourceTableSize", files.bytes()),
            ("sourceNumOfFiles", files.len() as u64),
            ("numRemovedFiles", removed().count() as u64),
            ("removedFilesSize", removed().map(|action| action.file().size()).sum()),
            ("numCopiedFiles", 0),
            ("copiedFilesSize", 0),
        ]);
    let operation = binder
        .context
        .session
        .settings
        .get(USER_METADATA)
        .into_iter()
        .fold(operation, Operation::with_user_metadata);
    let committed = transaction.commit(&operation, &changes).await?;
    if let Some(registration) = registration {
        registration.complete(binder.context.catalog()).await?;
    }
    let what = format!(
        "Cloned version {} of {table} as {}, sharing {}",
        source.version(),
        create.table,
        counted(files.len() as u64, "file")
    );
    Ok(Report::of_committed(&what, committed))
}
