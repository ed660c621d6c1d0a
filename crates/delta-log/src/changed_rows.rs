//! Which rows differ between versions, as files and row numbers: the change data feed, and the
//! difference between any two snapshots.

use std::collections::{BTreeMap, HashMap};

use arrow::buffer::BooleanBuffer;
use chrono::{DateTime, SecondsFormat, Utc};
use delta_error::ErrorClass;
use delta_storage::{TableStore, tasks};
use roaring::RoaringTreemap;
use serde::Deserialize;

use crate::actions::{DeletionVector, FileEntry, Metadata};
use crate::commit_files::{CommitInfo, parse_lines};
use crate::error::{Error, Result};
use crate::file_list::FileList;
use crate::history;
use crate::log_file::LogFile;
use crate::paths::identity;
use crate::properties::CHANGE_DATA_FEED;
use crate::schema::{CHANGE_FEED_COLUMNS, ColumnMapping, Field, Schema};
use crate::snapshot::{Snapshot, read_schema};

/// Some rows of some files.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ChangedRows {
    /// How to read the files. For the feed, it ends in the three columns that describe a change.
    pub schema: Schema,
    /// The files. Each yields its live rows, unless `only` has its position.
    pub files: FileList,
    /// Physical row numbers, which count whatever the file's deletion vector says.
    pub only: HashMap<usize, RoaringTreemap>,
}

/// The rows that the first of two deletion vectors shows and the second hides.
async fn hidden_between(
    table: &TableStore,
    before: Option<&DeletionVector>,
    after: Option<&DeletionVector>,
) -> Result<RoaringTreemap> {
    let load = async |vector: Option<&DeletionVector>| match vector {
        Some(vector) => vector.load(table).await,
        None => Ok(RoaringTreemap::new()),
    };
    Ok(if before == after {
        RoaringTreemap::new()
    } else {
        load(after).await? - load(before).await?
    })
}

impl Snapshot {
    /// The stored rows of this version that `other` lacks. A row that was copied to another file is
    /// among them, and its copy among those of `other`.
    pub async fn rows_not_in(&self, other: &Self) -> Result<ChangedRows> {
        let (own, others) = (self.files(None).await?, other.files(None).await?);
        let vectors: HashMap<_, _> = others
            .iter()
            .map(|file| (identity(file.batch.path(file.row)), file.deletion_vector()))
            .collect();
        let (mut differs, mut only, mut kept) = (Vec::with_capacity(own.len()), HashMap::new(), 0);
        for file in own.iter() {
            let rows = match vectors.get(identity(file.path())) {
                Some(vector) => Some(
                    hidden_between(self.table(), file.deletion_vector().as_ref(), vector.as_ref())
                        .await?,
                ),
                None => None,
            };
            let is_kept = rows.as_ref().is_none_or(|rows| !rows.is_empty());
            only.extend(rows.filter(|_| is_kept).map(|rows| (kept, rows)));
            kept += usize::from(is_kept);
            differs.push(is_kept);
        }
        Ok(ChangedRows {
            schema: self.schema().clone(),
            files: own.clone().retain(&BooleanBuffer::from(differs))?,
            only,
        })
    }

    /// The change data feed from the version `first` up to this one, with this one's columns.
    pub async fn changes_since(&self, first: u64) -> Result<Vec<ChangedRows>> {
        self.feed(first).await.map_err(|error| error.in_table(self.table()))
    }

    async fn feed(&self, first: u64) -> Result<Vec<ChangedRows>> {
        let (table, last) = (self.table(), self.version());
        if first > last {
            return Err(Error::refused(
                ErrorClass::DeltaInvalidCdcRange,
                format!(
                    "the range of changes starts at version {first}, after its end at version {last}"
                ),
            ));
        }
        let start =
            if first == last { self.clone() } else { Self::at_version(table, first).await? };
        self.check_feed(start.metadata(), first)?;
        let reads = history::commits_since(self, first)
            .await?
            .into_iter()
            .map(|(file, time)| CommitChanges::read(table.clone(), file, time));
        let commits = tasks::in_parallel(reads.collect(), table.concurrency()).await?;

        let (mut recorded, mut derived, mut only) = (Vec::new(), Vec::new(), HashMap::new());
        for commit in commits {
            if let Some(metadata) = &commit.metadata {
                self.check_feed(metadata, commit.version)?;
                // Its removed files have the columns of the version before.
                if commit.version == first
                    && first > 0
                    && !commit.derived.is_empty()
                    && commit.removes_files
                {
                    self.check_columns(
                        Self::at_version(table, first - 1).await?.metadata(),
                        first - 1,
                    )?;
                }
            }
            recorded.extend(commit.recorded);
            for (file, rows) in commit.derived {
                only.extend(rows.map(|rows| (derived.len(), rows)));
                derived.push(file);
            }
        }
        let keys = self.schema().partition_columns().len() + CHANGE_FEED_COLUMNS.len();
        if let Some(file) = derived.iter().find(|file| {
            file.extended_file_metadata == Some(false) && file.partition_values.len() < keys
        }) {
            return Err(Error::invalid_log(format!(
                "the removal of `{}` lacks its partition values",
                file.path
            )));
        }
        Ok(vec![
            ChangedRows {
                schema: self.schema().with_feed_columns(true),
                files: FileList::of_entries(table, &recorded)?,
                only: HashMap::new(),
            },
            ChangedRows {
                schema: self.schema().with_feed_columns(false),
                files: FileList::of_entries(table, &derived)?,
                only,
            },
        ])
    }

    pub(crate) fn check_feed(&self, metadata: &Metadata, version: u64) -> Result<()> {
        if !metadata.properties.is_on(CHANGE_DATA_FEED) {
            return Err(Error::refused(
                ErrorClass::DeltaMissingChangeData,
                format!(
                    "the change data feed was off at version {version}. Choose versions from after \
                 '{CHANGE_DATA_FEED}' was set, or use table_diff, which needs no feed"
                ),
            ));
        }
        self.check_columns(metadata, version)
    }

    /// Added, renamed and dropped columns are no obstacle. The files of a replaced table are.
    pub(crate) fn check_columns(&self, metadata: &Metadata, version: u64) -> Result<()> {
        let (old, new) = (read_schema(self.protocol(), metadata)?, self.schema());
        let names = |schema: &Schema, fields: &mut dyn Iterator<Item = &Field>| {
            fields
                .map(|field| field.physical_name(schema.mapping()).to_lowercase())
                .collect::<Vec<_>>()
        };
        let (before, after) =
            (names(&old, &mut old.fields().iter()), names(new, &mut new.fields().iter()));
        let mut kept = before.iter().map(|name| after.contains(name));
        let is_continued = if new.mapping() == ColumnMapping::None {
            // A RESTORE takes added columns away again.
            kept.all(|kept| kept) || after.iter().all(|name| before.contains(name))
        } else {
            kept.any(|kept| kept)
        };
        if is_continued
            && names(&old, &mut old.partition_fields()) == names(new, &mut new.partition_fields())
        {
            return Ok(());
        }
        Err(Error::refused(
            ErrorClass::DeltaChangeDataFeedIncompatibleSchemaChange,
            format!(
                "version {version} has other columns or partitions than version {}, so one feed cannot span them. \
             Read the changes before and after the replacement separately",
                self.version()
            ),
        ))
    }
}

/// Puts the feed's constants among a file's partition values.
pub(crate) fn labelled(
    mut file: FileEntry,
    change: Option<&str>,
    version: u64,
    time: DateTime<Utc>,
) -> FileEntry {
    let values = [
        change.map(str::to_owned),
        Some(version.to_string()),
        Some(time.to_rfc3339_opts(SecondsFormat::Micros, true)),
    ];
    file.partition_values.extend(CHANGE_FEED_COLUMNS.map(str::to_owned).into_iter().zip(values));
    file
}

/// One commit's share of the feed.
struct CommitChanges {
    version: u64,
    metadata: Option<Metadata>,
    removes_files: bool,
    /// Change files.
    recorded: Vec<FileEntry>,
    /// Where there are none: added and removed files, or some of their rows.
    derived: Vec<(FileEntry, Option<RoaringTreemap>)>,
}

impl CommitChanges {
    async fn read(table: TableStore, file: LogFile, file_time: Option<i64>) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Line {
            add: Option<FileEntry>,
            remove: Option<FileEntry>,
            cdc: Option<FileEntry>,
            meta_data: Option<Metadata>,
        }
        let (version, location) = (file.version, file.location(&table)?);
        let bytes = location.read().await?;
        let time = match file_time {
            Some(time) => Some(time),
            None => CommitInfo::parse(&location, &bytes)?.in_commit_timestamp(),
        };
        let time = time
            .and_then(DateTime::from_timestamp_millis)
            .ok_or_else(|| location.damaged("it lacks its in-commit timestamp"))?;
        let labelled = |file, change| labelled(file, change, version, time);

        let (mut adds, mut removes, mut recorded, mut metadata) =
            (Vec::new(), BTreeMap::new(), Vec::new(), None);
        for line in parse_lines(&location, &bytes)? {
            let Line { add, remove, cdc, meta_data } = line?;
            adds.extend(add.filter(|file| file.data_change));
            let remove = remove.filter(|file| file.data_change).map(|file| FileEntry {
                extended_file_metadata: file.extended_file_metadata.or(Some(false)),
                ..file
            });
            removes.extend(remove.map(|file| (identity(&file.path).to_owned(), file)));
            recorded.extend(cdc.map(|file| labelled(file, None)));
            metadata = meta_data.or(metadata);
        }
        let mut changes = Self {
            version,
            metadata,
            removes_files: !removes.is_empty(),
            recorded,
            derived: Vec::new(),
        };
        if !changes.recorded.is_empty() {
            return Ok(changes);
        }
        for add in adds {
            let Some(remove) = removes.remove(identity(&add.path)) else {
                changes.derived.push((labelled(add, Some("insert")), None));
                continue;
            };
            let (old, new) = (remove.deletion_vector.as_ref(), add.deletion_vector.as_ref());
            let (deleted, restored) =
                (hidden_between(&table, old, new).await?, hidden_between(&table, new, old).await?);
            // The add's bounds may cover only the rows that are left.
            let before = FileEntry { stats: remove.stats, ..add.clone() };
            for (file, change, rows) in [(before, "delete", deleted), (add, "insert", restored)] {
                changes
                    .derived
                    .extend((!rows.is_empty()).then(|| (labelled(file, Some(change)), Some(rows))));
            }
        }
        changes
            .derived
            .extend(removes.into_values().map(|file| (labelled(file, Some("delete")), None)));
        Ok(changes)
    }
}
