//! Parses the JSON files of the log (commits, compactions, V2 checkpoints) into columns.

use std::collections::HashSet;
use std::sync::Arc;

use delta_storage::{FileLocation, TableStore, tasks};
use serde::Deserialize;

use crate::actions::{AppVersion, DeletionVector, DomainMetadata, Metadata, Protocol, Sidecar};
use crate::error::Result;
use crate::file_batch::FileBatch;
use crate::file_batch_builder::{FileBatchBuilder, LoggedFile};
use crate::log_file::{Kind, LogFile, commit_name};
use crate::log_folder::log_file;

/// The number of local log files that one task reads. Remote files get a task each, so that their
/// requests overlap.
const LOCAL_FILES_PER_TASK: usize = 256;
const TEXT_BYTES_PER_BATCH: usize = 64 * 1024 * 1024;

/// The actions of consecutive log files.
#[derive(Debug, Default)]
pub(crate) struct Actions {
    pub adds: Vec<Files>,
    pub removes: Vec<Files>,
    /// Whether any `add` has `dataChange = false`. Such an action may re-add an existing file, as
    /// when statistics are recomputed.
    pub has_rearranging_add: bool,
    /// Whether any `add` changes data, and so may bring new rows.
    pub has_new_rows: bool,
    pub apps: Vec<AppVersion>,
    pub protocol: Option<Protocol>,
    pub metadata: Option<Metadata>,
    pub domains: Vec<DomainMetadata>,
    pub sidecars: Vec<Sidecar>,
}

/// A batch of file actions, with the commit version of each row.
#[derive(Debug)]
pub(crate) struct Files {
    pub files: FileBatch,
    pub versions: Vec<u64>,
}

impl Actions {
    pub(crate) fn of_commit(location: &FileLocation, bytes: &[u8], version: u64) -> Result<Self> {
        let mut parser = Parser::default();
        parser.push_file(location, bytes, version)?;
        Ok(parser.finish())
    }
}

/// Reads and parses log files in parallel, and returns their actions in the order of `files`.
pub(crate) async fn read(table: &TableStore, files: &[LogFile]) -> Result<Vec<Arc<Actions>>> {
    let per_task = if table.is_local() { LOCAL_FILES_PER_TASK } else { 1 };
    let tasks = files.chunks(per_task).map(|files| read_in_order(table.clone(), files.to_vec()));
    tasks::in_parallel(tasks.collect(), table.concurrency()).await
}

async fn read_in_order(table: TableStore, files: Vec<LogFile>) -> Result<Arc<Actions>> {
    let mut parser = Parser::default();
    for file in files {
        let location = file.location(&table)?;
        let bytes = location.read().await;
        if !matches!(file.kind, Kind::Compaction { .. })
            || bytes.as_ref().is_ok_and(|bytes| is_reconciled(&location, bytes))
        {
            parser.push_file(&location, &bytes?, file.end())?;
            continue;
        }
        for version in file.version..=file.end() {
            let commit = log_file(&table, &commit_name(version))?;
            parser.push_file(&commit, &commit.read().await?, version)?;
        }
    }
    Ok(Arc::new(parser.finish()))
}

/// Returns whether a log compaction file is free of contradictory actions. A compaction has no
/// versions to order its actions by, so only then can it replace the commits that it covers. Some
/// writers merely concatenate the commits.
fn is_reconciled(location: &FileLocation, bytes: &[u8]) -> bool {
    let mut added = HashSet::new();
    let mut logical_files = HashSet::new();
    let mut protocols = 0;
    let mut metadata = 0;
    let id = |vector: Option<DeletionVector>| vector.map(|vector| vector.unique_id());
    let is_consistent = |line: Result<Line>| {
        let Ok(Line { add, remove, protocol, meta_data, .. }) = line else { return false };
        protocols += usize::from(protocol.is_some());
        metadata += usize::from(meta_data.is_some());
        let is_new_add = add.is_none_or(|add| {
            added.insert(add.path.to_string())
                && logical_files.insert((add.path.into_owned(), id(add.deletion_vector)))
        });
        let is_new_remove = remove.is_none_or(|remove| {
            logical_files.insert((remove.path.into_owned(), id(remove.deletion_vector)))
        });
        is_new_add && is_new_remove && protocols <= 1 && metadata <= 1
    };
    parse_lines(location, bytes).is_ok_and(|mut lines| lines.all(is_consistent))
}

/// Parses each line of a JSON log file as a `T`. An empty file is reported as damaged, since every
/// writer logs at least one action.
pub(crate) fn parse_lines<'a, T: Deserialize<'a>>(
    location: &FileLocation,
    bytes: &'a [u8],
) -> Result<impl Iterator<Item = Result<T>>> {
    let text = std::str::from_utf8(bytes).map_err(|error| location.damaged(error))?;
    if text.trim_start().is_empty() {
        return Err(location.damaged("it is empty").into());
    }
    let lines = serde_json::Deserializer::from_str(text).into_iter();
    Ok(lines.map(|line| line.map_err(|error| location.damaged(error).into())))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Line<'a> {
    #[serde(borrow)]
    add: Option<LoggedFile<'a>>,
    #[serde(borrow)]
    remove: Option<LoggedFile<'a>>,
    txn: Option<AppVersion>,
    protocol: Option<Protocol>,
    meta_data: Option<Box<Metadata>>,
    domain_metadata: Option<DomainMetadata>,
    sidecar: Option<Sidecar>,
}

#[derive(Default)]
struct Parser {
    actions: Actions,
    adds: Batches,
    removes: Batches,
}

#[derive(Default)]
struct Batches {
    done: Vec<Files>,
    open: Option<(FileBatchBuilder, Vec<u64>)>,
}

impl Batches {
    fn push(&mut self, file: LoggedFile, version: u64) -> Result<(), arrow::error::ArrowError> {
        let (files, versions) = self.open.get_or_insert_default();
        files.push(file)?;
        versions.push(version);
        if files.text_bytes() > TEXT_BYTES_PER_BATCH {
            self.end_batch();
        }
        Ok(())
    }

    fn end_batch(&mut self) {
        let open = self.open.take();
        self.done.extend(open.map(|(files, versions)| Files { files: files.finish(), versions }));
    }
}

impl Parser {
    fn push_file(&mut self, location: &FileLocation, bytes: &[u8], version: u64) -> Result<()> {
        for line in parse_lines(location, bytes)? {
            let line: Line = line?;
            if line.add.as_ref().is_some_and(|add| add.size.is_none()) {
                return Err(location.damaged("an `add` lacks its `size`").into());
            }
            self.push(line, version).map_err(|error| location.damaged(error))?;
        }
        Ok(())
    }

    fn push(&mut self, line: Line, version: u64) -> Result<(), arrow::error::ArrowError> {
        let Line { add, remove, txn, protocol, meta_data, domain_metadata, sidecar } = line;
        if let Some(add) = add {
            self.actions.has_rearranging_add |= add.data_change == Some(false);
            self.actions.has_new_rows |= add.data_change != Some(false);
            self.adds.push(add, version)?;
        }
        if let Some(remove) = remove {
            self.removes.push(remove, version)?;
        }
        self.actions.apps.extend(txn);
        if protocol.is_some() {
            self.actions.protocol = protocol;
        }
        if let Some(metadata) = meta_data {
            self.actions.metadata = Some(*metadata);
        }
        self.actions.domains.extend(domain_metadata);
        self.actions.sidecars.extend(sidecar);
        Ok(())
    }

    fn finish(mut self) -> Actions {
        self.adds.end_batch();
        self.removes.end_batch();
        Actions { adds: self.adds.done, removes: self.removes.done, ..self.actions }
    }
}

/// The fields of a commit's `commitInfo` action. Empty if the commit has no such action.
#[derive(Debug, Default)]
pub(crate) struct CommitInfo(pub serde_json::Map<String, serde_json::Value>);

impl CommitInfo {
    pub(crate) fn parse(location: &FileLocation, bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Line {
            commit_info: Option<serde_json::Value>,
        }
        let mut found = Self::default();
        for line in parse_lines(location, bytes)? {
            if let Line { commit_info: Some(serde_json::Value::Object(info)) } = line? {
                found.0 = info;
            }
        }
        Ok(found)
    }

    pub(crate) fn text(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.as_str()
    }

    pub(crate) fn is_blind_append(&self) -> bool {
        self.0.get("isBlindAppend").is_some_and(|is_blind| *is_blind == true)
    }

    pub(crate) fn in_commit_timestamp(&self) -> Option<i64> {
        self.0.get("inCommitTimestamp")?.as_i64()
    }
}
