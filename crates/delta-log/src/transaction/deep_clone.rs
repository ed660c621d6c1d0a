//! DEEP CLONE, which creates a table with copies of another table's data files.
//!
//! Each copy gets a new name, so that a clone which fails or loses a race deletes only files of its
//! own. A tag on the copy names its original, by which a repeated clone copies only what is new.

use std::collections::{HashMap, HashSet};

use delta_storage::{RangeReader, TableStore, uri};
use futures::{StreamExt, TryStreamExt};

use super::{Changes, FileKind, Transaction};
use crate::actions::{DeletionVector, FileAction, FileEntry};
use crate::error::Result;
use crate::file_list::{DataFile, FileList};
use crate::snapshot::Snapshot;

const ORIGINAL: &str = "delta-sql.copyOf";

/// Each copy to a cloud holds the parts of an upload in memory.
const COPIES_IN_FLIGHT: usize = 4;
const CHUNK_BYTES: usize = 8 * 1024 * 1024;

/// Identifies a file of `source`. It is a hash because a path may hold partition values.
fn fingerprint(source: &Snapshot, file: DataFile<'_>) -> String {
    let identity = format!("{} {} {}", source.metadata().id, file.size(), file.path());
    blake3::hash(identity.as_bytes()).to_hex()[..32].to_owned()
}

/// Returns the files of a table that are copies in its own folder, by their originals.
fn copies(files: &FileList) -> HashMap<String, DataFile<'_>> {
    let own = files.iter().filter(|file| uri::split_absolute(file.path()).is_none());
    own.filter_map(|file| Some((file.entry().tags.remove(ORIGINAL)??, file))).collect()
}

impl Transaction {
    /// Starts a transaction that makes `table` a deep clone of `source`, copies the files that it
    /// lacks, and returns it with the changes to commit. `replaced` is the newest version of `table`,
    /// if the table exists. The clone takes over the source's record of loads, and its rows get new
    /// row ids.
    ///
    /// # Errors
    ///
    /// Fails as [`Self::shallow_clone`] does, or if a file cannot be copied.
    pub async fn deep_clone(
        source: &Snapshot,
        table: TableStore,
        replaced: Option<&Snapshot>,
    ) -> Result<(Self, Changes)> {
        source.check_committed()?;
        let mut transaction = Self::with_definition_of(source, table, replaced).await?;
        transaction.loads = source.apps().await?;
        let wanted = source.files(None).await?;
        let mut changes = Changes::default();
        if let Some(base) = replaced {
            changes.reads.push(base.files(None).await?);
        }
        let mut copies = changes.reads.first().map(copies).unwrap_or_default();
        let pairs: Vec<_> =
            wanted.iter().map(|file| (file, copies.remove(&fingerprint(source, file)))).collect();

        let kept: HashSet<_> =
            pairs.iter().filter_map(|(_, copy)| Some(copy.as_ref()?.path())).collect();
        let current = changes.reads.iter().flat_map(FileList::iter);
        let mut actions: Vec<_> =
            current.filter(|file| !kept.contains(file.path())).map(|file| file.removal()).collect();

        if !actions.is_empty() {
            transaction.check_removable()?;
        }

        let bytes =
            pairs.iter().filter(|(_, copy)| copy.is_none()).map(|(file, _)| file.size()).sum();
        transaction.table.progress().begin("copying", bytes);
        let steps: Vec<_> =
            pairs.iter().map(|(file, copy)| transaction.mirror(source, *file, *copy)).collect();
        let mirrored = futures::stream::iter(steps).buffered(COPIES_IN_FLIGHT).try_concat().await;
        match mirrored {
            Ok(mirrored) => actions.extend(mirrored),
            Err(error) => {
                transaction.roll_back().await;
                return Err(error);
            }
        }
        changes.actions = actions;
        Ok((transaction, changes))
    }

    /// Returns the actions that give this table the rows of `file`, of which it may have a `copy`.
    async fn mirror(
        &self,
        source: &Snapshot,
        file: DataFile<'_>,
        copy: Option<DataFile<'_>>,
    ) -> Result<Vec<FileAction>> {
        let load = async |file: DataFile<'_>, table: &TableStore| match file.deletion_vector() {
            Some(vector) => vector.load(table).await.map(Some),
            None => Ok(None),
        };
        let hidden = load(file, source.table()).await?;
        let original = file.entry();
        let mut actions = Vec::new();
        let mut entry = match copy {
            Some(copy) if load(copy, &self.table).await? == hidden => return Ok(actions),
            Some(copy) => {
                actions.push(copy.removal());
                FileEntry { stats: original.stats, data_change: true, ..copy.entry() }
            }
            None => {
                let mut entry =
                    FileEntry { path: self.copy(file).await?, data_change: true, ..original };
                entry.tags.insert(ORIGINAL.to_owned(), Some(fingerprint(source, file)));
                (entry.base_row_id, entry.default_row_commit_version) = (None, None);
                entry
            }
        };
        entry.deletion_vector = None;
        if let Some(rows) = hidden {
            let id = self.table.environment().new_id();
            let mut content = Vec::new();
            entry.deletion_vector = Some(DeletionVector::append(&mut content, id, rows)?);
            let location = self.table.file(&DeletionVector::file_name(id))?;
            self.files.edit(|files| files.push(location.clone()))?;
            location.create_new(content.into()).await?;
        }
        actions.push(FileAction::Add(entry));
        Ok(actions)
    }

    /// Copies a data file into this table's folder, and returns the path to log for the copy.
    async fn copy(&self, file: DataFile<'_>) -> Result<String> {
        let schema = &self.state.schema;
        let values = file.entry().partition_values;
        let partition: Vec<_> = schema
            .partition_fields()
            .map(|field| values.get(field.physical_name(schema.mapping())).cloned().flatten())
            .collect();
        let original = file.location()?;
        let size = file.size();
        if original.status().await?.size != size {
            return Err(original.damaged("its size differs from the log's").into());
        }
        let reader = RangeReader::open(&original, Some(size)).await?;
        let mut copy = self.new_file(FileKind::Data, &partition)?;
        for start in (0..size).step_by(CHUNK_BYTES) {
            let range = start..size.min(start + CHUNK_BYTES as u64);
            for chunk in reader.read(std::slice::from_ref(&range)).await? {
                self.table.progress().advance(chunk.len() as u64);
                copy.write(chunk).await?;
            }
        }
        Ok(copy.finish(None).await?.file().path().to_owned())
    }
}
