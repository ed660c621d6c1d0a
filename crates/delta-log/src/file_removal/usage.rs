//! Tracks which files a table's versions need, and when each removed file was last needed.

use std::collections::{HashMap, HashSet};

use delta_storage::{FileStatus, TableStore, tasks};
use serde::Deserialize;

use crate::actions::{DeletionVector, FileEntry};
use crate::commit_files::parse_lines;
use crate::error::{Error, Result, if_present};
use crate::file_list::FileList;
use crate::log_file::LogFile;
use crate::log_segment::Listing;
use crate::ownership::{
    has_our_name, has_writers_name, is_data_folder, is_iceberg_metadata, is_in_data_folder,
    last_name,
};
use crate::schema::Schema;
use crate::snapshot::Snapshot;

/// The files that a table's log refers to, by their paths relative to the table's root.
#[derive(Debug, Default)]
pub(super) struct Usage {
    pub live: HashSet<String>,
    /// The file names of live files outside the table's root. A link or mount may make such a file
    /// appear inside the root too.
    live_elsewhere: HashSet<String>,
    pub removed: HashMap<String, Removal>,
    pub change_files: HashSet<String>,
    pub earliest_version: u64,
    /// When the table was created, in milliseconds since 1970, if the log still has version 0.
    created: Option<i64>,
    may_have_iceberg_metadata: bool,
}

#[derive(Debug, Default, Clone, Copy)]
pub(super) struct Removal {
    pub time: i64,
    /// The version that last removed the file, or 0 if that commit is no longer in the log.
    pub version: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Creation {
    created_time: Option<i64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Line {
    meta_data: Option<Creation>,
    remove: Option<FileEntry>,
    cdc: Option<FileEntry>,
}

/// Reads a commit's version, its modification time, and its `remove`, `cdc` and `metaData` actions.
/// Returns `None` if the commit file is gone.
async fn read(table: TableStore, commit: LogFile) -> Result<Option<(u64, i64, Vec<Line>)>> {
    let read = async {
        let file = commit.location(&table)?;
        let time = commit.status(&table).await?.modified_millis();
        let bytes = file.read().await?;
        let mut lines: Vec<Line> = parse_lines(&file, &bytes)?.collect::<Result<_>>()?;
        lines
            .retain(|line| line.remove.is_some() || line.cdc.is_some() || line.meta_data.is_some());
        Ok::<_, Error>((commit.version, time, lines))
    };
    if_present(read.await)
}

/// Returns whether a component of `path` starts with `_` or `.`, as the files of other tools do.
/// Partition folders, `_change_data` and `_delta_index` do not count as hidden.
pub(super) fn is_hidden(path: &str, schema: &Schema) -> bool {
    let is_partition = |name: &str| {
        let column = name.split_once('=').map(|(column, _)| column);
        schema.partition_fields().any(|field| column == Some(field.physical_name(schema.mapping())))
    };
    path.split('/').any(|name| {
        name.starts_with(['_', '.'])
            && !["_change_data", "_delta_index"].contains(&name)
            && !is_partition(name)
    })
}

impl Usage {
    /// Returns the usage to assume for a table whose log cannot be read.
    pub(super) fn of_unknown_table() -> Self {
        Self { may_have_iceberg_metadata: true, ..Self::default() }
    }

    pub(super) fn of_live(files: &FileList) -> Result<Self> {
        let mut usage = Self::default();
        usage.add_live(files)?;
        Ok(usage)
    }

    pub(super) fn add_live(&mut self, files: &FileList) -> Result<()> {
        let table = files.table();
        for file in files.iter() {
            let vector = file.deletion_vector().map(|vector| vector.location(table)).transpose()?;
            for location in [file.location()?].into_iter().chain(vector.flatten()) {
                match table.relative(&location) {
                    Some(path) => self.live.insert(path),
                    None => {
                        self.live_elsewhere.insert(last_name(location.path().as_ref()).to_owned())
                    }
                };
            }
        }
        Ok(())
    }

    /// Adds the removed files and the change files. Reads the commits as well as the tombstones,
    /// since a checkpoint drops old tombstones that a longer retention still needs.
    pub(super) async fn add_history(&mut self, snapshot: &Snapshot, live: &FileList) -> Result<()> {
        let table = snapshot.table();
        self.may_have_iceberg_metadata =
            snapshot.protocol().features().iter().any(|name| name.starts_with("icebergCompat"));
        for file in snapshot.tombstones(live, i64::MIN).await?.iter() {
            let removal = Removal { time: file.modification_time().unwrap_or(0), version: 0 };
            self.add_removal(table, file.path(), file.deletion_vector(), removal);
        }
        let listing = Listing::from_version(table, 0).await?;
        self.earliest_version = listing.earliest().unwrap_or(0);
        let reads = listing.commits.into_iter().map(|commit| read(table.clone(), commit));
        for (version, time, lines) in
            tasks::in_parallel(reads.collect(), table.concurrency()).await?.into_iter().flatten()
        {
            for Line { meta_data, remove, cdc } in lines {
                if let Some(creation) = meta_data.filter(|_| version == 0) {
                    self.created = creation.created_time;
                }
                if let Some(file) = remove {
                    let removal =
                        Removal { time: file.deletion_timestamp.unwrap_or(time), version };
                    self.add_removal(table, &file.path, file.deletion_vector, removal);
                }
                self.change_files
                    .extend(cdc.and_then(|file| table.relative(&table.locate(&file.path).ok()?)));
            }
        }
        Ok(())
    }

    fn add_removal(
        &mut self,
        table: &TableStore,
        path: &str,
        vector: Option<DeletionVector>,
        new: Removal,
    ) {
        // A path that cannot be resolved is not one of the table's files.
        let vector = vector.and_then(|vector| vector.location(table).ok().flatten());
        for path in
            table.locate(path).into_iter().chain(vector).filter_map(|file| table.relative(&file))
        {
            let last = self.removed.entry(path).or_default();
            *last =
                Removal { time: last.time.max(new.time), version: last.version.max(new.version) };
        }
    }

    /// Whether the log names a file as removed, or as part of the change data feed.
    pub(super) fn is_logged(&self, path: &str) -> bool {
        self.removed.contains_key(path) || self.change_files.contains(path)
    }

    /// Returns whether `path` shows that the table did not write the file. A file that the log
    /// names as removed or as a change file always belongs to the table.
    pub(super) fn is_foreign(&self, path: &str, schema: &Schema) -> bool {
        let is_named_as_own = (is_in_data_folder(path) && has_writers_name(path))
            || (self.may_have_iceberg_metadata && is_iceberg_metadata(path));
        !self.is_logged(path) && (is_hidden(path, schema) || !is_named_as_own)
    }

    /// Returns whether a file that the log does not name belongs to the table anyway, as Iceberg
    /// metadata or the leftover of a failed write. Judges by the file's name, size and age.
    pub(super) fn is_left_by_a_writer(&self, path: &str, status: &FileStatus) -> bool {
        if is_iceberg_metadata(path) {
            return self.may_have_iceberg_metadata;
        }
        // Spark names plain Parquet files like a Delta table's files, so a file that is older than
        // the table is taken to be a plain file.
        let is_older_than_table = self.created.is_some_and(|time| status.modified_millis() < time);
        let is_empty_stub = status.size == 0 && path.ends_with(".parquet");
        is_in_data_folder(path)
            && !last_name(path).starts_with(['_', '.'])
            && (has_our_name(path)
                || is_empty_stub
                || (has_writers_name(path) && !is_older_than_table))
    }

    pub(super) fn is_live(&self, path: &str) -> bool {
        self.live.contains(path) || self.live_elsewhere.contains(last_name(path))
    }
}

/// Returns whether a folder belongs to the table, and so may be deleted once it is empty. This
/// includes the folders of former partition columns, which may look hidden.
pub(super) fn is_own_folder(path: &str, schema: &Schema) -> bool {
    path.split('/').all(is_data_folder)
        && (!is_hidden(path, schema) || (last_name(path).contains('=') && !path.starts_with('.')))
}

/// Returns the path of the checksum file that Hadoop keeps beside a local file.
pub(super) fn checksum_of(path: &str) -> String {
    let name = last_name(path);
    format!("{}.{name}.crc", &path[..path.len() - name.len()])
}
