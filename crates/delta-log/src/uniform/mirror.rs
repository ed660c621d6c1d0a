//! Updates the Iceberg metadata to a Delta version, reusing as many manifests as possible.

use std::collections::HashMap;

use arrow::buffer::BooleanBuffer;
use futures::{StreamExt, TryStreamExt};

use super::manifest::Manifest;
use super::metadata::{self, Metadata};
use crate::actions::FileAction;
use crate::error::Result;
use crate::file_list::FileList;
use crate::snapshot::Snapshot;

const FILES_IN_A_MANIFEST: usize = 10_000;

/// Once this many manifests are under half full, they are merged.
const MAX_SMALL_MANIFESTS: usize = 100;
const READS_IN_FLIGHT: usize = 8;

/// Writes the Iceberg metadata for `snapshot`, unless it is up to date. `actions` are the file
/// actions of the snapshot's commit, if known, and let an append skip reading the old manifests.
pub(super) async fn run(snapshot: &Snapshot, actions: Option<&[FileAction]>) -> Result<()> {
    let table = snapshot.table();
    if !snapshot.metadata().properties.has_iceberg_metadata() {
        return Ok(());
    }
    let hinted = metadata::hinted_number(table).await?;
    let previous = match hinted {
        Some(number) => Metadata::read(table, number).await?,
        None => None,
    };
    let new = Metadata::new(snapshot, previous.as_ref())?;
    let previous = previous.filter(|old| old.has_table_of(&new));
    if previous.as_ref().is_some_and(|old| old.number() >= new.number()) {
        return Ok(());
    }
    let old = match previous.as_ref().filter(|old| old.can_share_manifests_with(&new)) {
        Some(old) => Manifest::read_list(table, old).await?,
        None => None,
    };
    let is_small = |manifest: &Manifest| manifest.file_count() < FILES_IN_A_MANIFEST / 2;
    let needs_merge =
        old.iter().flatten().filter(|manifest| is_small(manifest)).count() >= MAX_SMALL_MANIFESTS;
    let is_append = hinted == Some(snapshot.version())
        && actions.is_some_and(|actions| {
            !actions.iter().any(|action| matches!(action, FileAction::Remove(_)))
        });

    let (mut manifests, files) = match old {
        Some(old) if is_append && !needs_merge => {
            let adds =
                actions.into_iter().flatten().filter(|action| matches!(action, FileAction::Add(_)));
            (
                old,
                FileList::of_entries(
                    table,
                    &adds.map(|action| action.file().clone()).collect::<Vec<_>>(),
                )?,
            )
        }
        old => {
            let worth_keeping =
                old.into_iter().flatten().filter(|manifest| !(needs_merge && is_small(manifest)));
            reusable_manifests(worth_keeping.collect(), snapshot.files(None).await?).await?
        }
    };
    for first in (0..files.len()).step_by(FILES_IN_A_MANIFEST) {
        let chunk = BooleanBuffer::collect_bool(files.len(), |file| {
            (first..first + FILES_IN_A_MANIFEST).contains(&file)
        });
        manifests.push(Manifest::write(snapshot, &files.clone().retain(&chunk)?, &new).await?);
    }
    let list = Manifest::write_list(table, &manifests, &new).await?;
    new.publish(table, &list, is_append, hinted.filter(|_| previous.is_none())).await
}

/// Returns the manifests whose files are all still live, and the live files that those manifests do
/// not list.
async fn reusable_manifests(
    manifests: Vec<Manifest>,
    live: FileList,
) -> Result<(Vec<Manifest>, FileList)> {
    let table = live.table().clone();
    let mut lacking: HashMap<_, _> = live
        .iter()
        .enumerate()
        .map(|(position, file)| (metadata::uri(&table, file.path()), position))
        .collect();
    let contents = futures::stream::iter(manifests).map(|manifest| {
        let table = table.clone();
        async move { manifest.data_files(&table).await.map(|files| (manifest, files)) }
    });
    let mut contents = contents.buffered(READS_IN_FLIGHT);
    let mut kept = Vec::new();
    while let Some((manifest, files)) = contents.try_next().await? {
        if let Some(files) =
            files.filter(|files| files.iter().all(|file| lacking.contains_key(file)))
        {
            for file in &files {
                lacking.remove(file);
            }
            kept.push(manifest);
        }
    }
    let mut is_lacking = vec![false; live.len()];
    lacking.into_values().for_each(|position| is_lacking[position] = true);
    Ok((kept, live.retain(&is_lacking.into())?))
}
