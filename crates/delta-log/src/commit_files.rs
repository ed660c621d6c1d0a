//! Parses the JSON files of the log (commits, compactions, V2 checkpoints) into columns.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use arrow::array::{StringArray, StringBuilder};
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::actions::{DeletionVector, DomainMetadata, Metadata, Protocol, Sidecar};
use crate::error::Result;
use crate::file_batch::{FileBatch, FileBatchBuilder};
use crate::log_file::{Kind, LogFile, commit_name};
use crate::storage::{FileLocation, TableStore};
use crate::tasks;

/// Local files that one task reads. Remote files get a task each, to overlap their requests.
const LOCAL_FILES_PER_TASK: usize = 256;
const TEXT_BYTES_PER_BATCH: usize = 64 * 1024 * 1024;

/// The actions of consecutive log files.
#[derive(Debug, Default)]
pub(crate) struct Actions {
    pub adds: Vec<Adds>,
    pub removes: Option<Removes>,
    /// Whether some add re-adds a file, as when statistics are recomputed.
    pub has_rearranging_add: bool,
    pub protocol: Option<Protocol>,
    pub metadata: Option<Metadata>,
    pub domains: Vec<DomainMetadata>,
    pub sidecars: Vec<Sidecar>,
}

#[derive(Debug)]
pub(crate) struct Adds {
    pub files: FileBatch,
    pub versions: Vec<u64>,
}

#[derive(Debug)]
pub(crate) struct Removes {
    pub paths: StringArray,
    pub vector_ids: StringArray,
    pub versions: Vec<u64>,
}

/// Reads files in parallel and keeps their order.
pub(crate) async fn read(table: &TableStore, files: &[LogFile]) -> Result<Vec<Arc<Actions>>> {
    let per_task = if table.is_local() { LOCAL_FILES_PER_TASK } else { 1 };
    let tasks = files.chunks(per_task).map(|files| read_in_order(table.clone(), files.to_vec()));
    tasks::in_parallel(tasks.collect(), table.concurrency()).await
}

async fn read_in_order(table: TableStore, files: Vec<LogFile>) -> Result<Arc<Actions>> {
    let mut parser = Parser::new();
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
            let commit = table.log_file(&commit_name(version))?;
            parser.push_file(&commit, &commit.read().await?, version)?;
        }
    }
    Ok(Arc::new(parser.finish()))
}

/// A compaction has no versions to order its actions by, so it can stand in for its commits only
/// if nothing in it contradicts anything else. Some writers merely concatenate the commits.
fn is_reconciled(location: &FileLocation, bytes: &[u8]) -> bool {
    let (mut added, mut logical_files) = (HashSet::new(), HashSet::new());
    let (mut protocols, mut metadata) = (0, 0);
    let id = |vector: Option<DeletionVector>| vector.map(|vector| vector.unique_id());
    let is_news = |line: Result<Line>| {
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
    parse_lines(location, bytes).is_ok_and(|mut lines| lines.all(is_news))
}

/// The lines of a log file. Every writer logs at least one action, so an empty file was torn.
pub(crate) fn parse_lines<'a, T: Deserialize<'a>>(
    location: &FileLocation,
    bytes: &'a [u8],
) -> Result<impl Iterator<Item = Result<T>>> {
    let text = std::str::from_utf8(bytes).map_err(|error| location.damaged(error))?;
    if text.trim_start().is_empty() {
        return Err(location.damaged("it is empty"));
    }
    let lines = serde_json::Deserializer::from_str(text).into_iter();
    Ok(lines.map(|line| line.map_err(|error| location.damaged(error))))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Line<'a> {
    #[serde(borrow)]
    add: Option<Add<'a>>,
    #[serde(borrow)]
    remove: Option<Remove<'a>>,
    protocol: Option<Protocol>,
    meta_data: Option<Box<Metadata>>,
    domain_metadata: Option<DomainMetadata>,
    sidecar: Option<Sidecar>,
}

/// A string that is borrowed from the file unless it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Add<'a> {
    #[serde(borrow)]
    path: Cow<'a, str>,
    #[serde(borrow)]
    partition_values: Option<PartitionValues<'a>>,
    size: i64,
    modification_time: Option<i64>,
    data_change: Option<bool>,
    stats: Option<String>,
    deletion_vector: Option<DeletionVector>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Remove<'a> {
    #[serde(borrow)]
    path: Cow<'a, str>,
    deletion_vector: Option<DeletionVector>,
}

struct PartitionValues<'a>(Vec<(Text<'a>, Option<Text<'a>>)>);

impl<'de: 'a, 'a> Deserialize<'de> for PartitionValues<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Entries;
        impl<'de> Visitor<'de> for Entries {
            type Value = PartitionValues<'de>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a map of partition values")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let entries = std::iter::from_fn(|| map.next_entry().transpose());
                entries.collect::<Result<_, _>>().map(PartitionValues)
            }
        }
        deserializer.deserialize_map(Entries)
    }
}

struct Parser {
    actions: Actions,
    adds: FileBatchBuilder,
    add_versions: Vec<u64>,
    removed_paths: StringBuilder,
    removed_vectors: StringBuilder,
    remove_versions: Vec<u64>,
}

impl Parser {
    fn new() -> Self {
        Self {
            actions: Actions::default(),
            adds: FileBatchBuilder::new(),
            add_versions: Vec::new(),
            removed_paths: StringBuilder::new(),
            removed_vectors: StringBuilder::new(),
            remove_versions: Vec::new(),
        }
    }

    fn push_file(&mut self, location: &FileLocation, bytes: &[u8], version: u64) -> Result<()> {
        for line in parse_lines(location, bytes)? {
            self.push(line?, version).map_err(|error| location.damaged(error))?;
        }
        Ok(())
    }

    fn push(&mut self, line: Line, version: u64) -> Result<(), arrow::error::ArrowError> {
        let Line { add, remove, protocol, meta_data, domain_metadata, sidecar } = line;
        if let Some(add) = add {
            let adds = &mut self.adds;
            adds.path.append_value(add.path);
            adds.size.append_value(add.size);
            adds.modification_time.append_option(add.modification_time);
            adds.stats.append_option(add.stats);
            for (key, value) in add.partition_values.into_iter().flat_map(|values| values.0) {
                adds.partition_values.keys().append_value(key.0);
                adds.partition_values.values().append_option(value.map(|value| value.0));
            }
            adds.partition_values.append(true)?;
            adds.end_row(add.deletion_vector.as_ref());
            self.add_versions.push(version);
            self.actions.has_rearranging_add |= add.data_change == Some(false);
            if self.adds.text_bytes() > TEXT_BYTES_PER_BATCH {
                self.end_batch();
            }
        }
        if let Some(remove) = remove {
            self.removed_paths.append_value(remove.path);
            self.removed_vectors.append_value(
                remove.deletion_vector.map(|vector| vector.unique_id()).unwrap_or_default(),
            );
            self.remove_versions.push(version);
        }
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

    fn end_batch(&mut self) {
        if self.adds.len() > 0 {
            let versions = std::mem::take(&mut self.add_versions);
            self.actions.adds.push(Adds { files: self.adds.finish(), versions });
        }
    }

    fn finish(mut self) -> Actions {
        self.end_batch();
        self.actions.removes = (!self.remove_versions.is_empty()).then(|| Removes {
            paths: self.removed_paths.finish(),
            vector_ids: self.removed_vectors.finish(),
            versions: self.remove_versions,
        });
        self.actions
    }
}

/// What a commit did, as far as history and conflict checks care.
#[derive(Debug, Default)]
pub(crate) struct CommitSummary {
    pub info: serde_json::Map<String, serde_json::Value>,
    pub changes_protocol: bool,
    pub changes_metadata: bool,
    pub changes_data: bool,
}

impl CommitSummary {
    pub(crate) fn parse(location: &FileLocation, bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct FileAction {
            data_change: Option<bool>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Line {
            commit_info: Option<serde_json::Value>,
            protocol: Option<IgnoredAny>,
            meta_data: Option<IgnoredAny>,
            add: Option<FileAction>,
            remove: Option<FileAction>,
        }
        let mut summary = Self::default();
        for line in parse_lines(location, bytes)? {
            let Line { commit_info, protocol, meta_data, add, remove } = line?;
            if let Some(serde_json::Value::Object(info)) = commit_info {
                summary.info = info;
            }
            summary.changes_protocol |= protocol.is_some();
            summary.changes_metadata |= meta_data.is_some();
            summary.changes_data |=
                remove.is_some() || add.is_some_and(|add| add.data_change != Some(false));
        }
        Ok(summary)
    }

    pub(crate) fn in_commit_timestamp(&self) -> Option<i64> {
        self.info.get("inCommitTimestamp")?.as_i64()
    }
}
