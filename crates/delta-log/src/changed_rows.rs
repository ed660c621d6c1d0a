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

/// A set of changed rows, given as data files and optional row selections within them.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ChangedRows {
    /// The schema with which to read the files. For the change data feed, the last three columns
    /// are the change type, commit version and commit timestamp.
    pub schema: Schema,
    /// The files to read. All live rows of a file are selected, unless `only` has an entry for the
    /// file.
    pub files: FileList,
    /// The physical row numbers to read, keyed by the file's index in `files`. These rows are
    /// selected regardless of the file's deletion vector.
    pub only: HashMap<usize, RoaringTreemap>,
}

/// Returns the row numbers that are in the deletion vector `after` but not in `before`.
async fn deleted_between(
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
    /// Returns the physical rows that are live in this snapshot but not in `other`. Rows are
    /// compared by file and position, so a row that was copied to another file counts as different.
    ///
    /// # Errors
    ///
    /// Fails if the log or a deletion vector of either snapshot cannot be read.
    pub async fn rows_not_in(&self, other: &Self) -> Result<ChangedRows> {
        let own = self.files(None).await?;
        let others = other.files(None).await?;
        let vectors: HashMap<_, _> = others
            .iter()
            .map(|file| (identity(file.batch.path(file.row)), file.deletion_vector()))
            .collect();
        let mut differs = Vec::with_capacity(own.len());
        let mut only = HashMap::new();
        let mut kept = 0;
        for file in own.iter() {
            let rows = match vectors.get(identity(file.path())) {
                Some(vector) => Some(
                    deleted_between(self.table(), file.deletion_vector().as_ref(), vector.as_ref())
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

    /// Returns the change data feed from version `first` up to this snapshot, with this snapshot's
    /// schema.
    ///
    /// # Errors
    ///
    /// Fails if `first` is after this version, if the feed was off or the schema was incompatible
    /// within the range, or if a commit or deletion vector cannot be read.
    pub async fn changes_since(&self, first: u64) -> Result<Vec<ChangedRows>> {
        self.feed(first).await.map_err(|error| error.in_table(self.table()))
    }

    async fn feed(&self, first: u64) -> Result<Vec<ChangedRows>> {
        let table = self.table();
        let last = self.version();
        if first > last {
            return Err(Error::refused(
                ErrorClass::DeltaInvalidCdcRange,
                format!(
                    "the range of changes starts at version {first}, after its end at \
                     version {last}"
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

        let mut recorded = Vec::new();
        let mut derived = Vec::new();
        let mut only = HashMap::new();
        for commit in commits {
            if let Some(metadata) = &commit.metadata {
                self.check_feed(metadata, commit.version)?;
                // The files that the first commit removes were written before the range, under the
                // schema of version `first - 1`. Check that schema too.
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

    /// Fails unless `metadata`, the metadata at `version`, has the change data feed on and a schema
    /// that is compatible with this snapshot's.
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

    /// Fails unless files written under `metadata`, the metadata at `version`, can be read with
    /// this snapshot's schema. Added, renamed and dropped columns are compatible. A change of
    /// partition columns is not, nor are the unrelated columns of a replaced table.
    pub(crate) fn check_columns(&self, metadata: &Metadata, version: u64) -> Result<()> {
        let old = read_schema(self.protocol(), metadata)?;
        let new = self.schema();
        let names = |schema: &Schema, fields: &mut dyn Iterator<Item = &Field>| {
            fields
                .map(|field| field.physical_name(schema.mapping()).to_lowercase())
                .collect::<Vec<_>>()
        };
        let before = names(&old, &mut old.fields().iter());
        let after = names(new, &mut new.fields().iter());
        let mut kept = before.iter().map(|name| after.contains(name));
        let is_compatible = if new.mapping() == ColumnMapping::None {
            // The new schema may be a subset of the old, because RESTORE can undo the addition of
            // columns.
            kept.all(|kept| kept) || after.iter().all(|name| before.contains(name))
        } else {
            kept.any(|kept| kept)
        };
        if is_compatible
            && names(&old, &mut old.partition_fields()) == names(new, &mut new.partition_fields())
        {
            return Ok(());
        }
        Err(Error::refused(
            ErrorClass::DeltaChangeDataFeedIncompatibleSchemaChange,
            format!(
                "version {version} has other columns or partitions than version {}, so one feed \
                 cannot span them. Read the changes before and after the replacement separately",
                self.version()
            ),
        ))
    }
}

/// Adds the change type, commit version and commit timestamp to a file's partition values, so that
/// a scan returns them as constant columns.
pub(crate) fn with_feed_values(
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

/// The part of the change data feed that comes from one commit.
struct CommitChanges {
    version: u64,
    metadata: Option<Metadata>,
    removes_files: bool,
    /// The change data files that the commit's `cdc` actions name.
    recorded: Vec<FileEntry>,
    /// If the commit has no change data files: the files that it added or removed, each with the
    /// changed row numbers if only the file's deletion vector changed.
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
        let version = file.version;
        let location = file.location(&table)?;
        let bytes = location.read().await?;
        let time = match file_time {
            Some(time) => Some(time),
            None => CommitInfo::parse(&location, &bytes)?.in_commit_timestamp(),
        };
        let time = time
            .and_then(DateTime::from_timestamp_millis)
            .ok_or_else(|| location.damaged("it lacks its in-commit timestamp"))?;
        let with_feed_values = |file, change| with_feed_values(file, change, version, time);

        let mut adds = Vec::new();
        let mut removes = BTreeMap::new();
        let mut recorded = Vec::new();
        let mut metadata = None;
        for line in parse_lines(&location, &bytes)? {
            let Line { add, remove, cdc, meta_data } = line?;
            adds.extend(add.filter(|file| file.data_change));
            let remove = remove.filter(|file| file.data_change).map(|file| FileEntry {
                extended_file_metadata: file.extended_file_metadata.or(Some(false)),
                ..file
            });
            removes.extend(remove.map(|file| (identity(&file.path).to_owned(), file)));
            recorded.extend(cdc.map(|file| with_feed_values(file, None)));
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
                changes.derived.push((with_feed_values(add, Some("insert")), None));
                continue;
            };
            let old = remove.deletion_vector.as_ref();
            let new = add.deletion_vector.as_ref();
            let deleted = deleted_between(&table, old, new).await?;
            let restored = deleted_between(&table, new, old).await?;
            // Use the statistics of the `remove` for the deleted rows, since the bounds of the
            // `add` may cover only the remaining rows.
            let before = FileEntry { stats: remove.stats, ..add.clone() };
            for (file, change, rows) in [(before, "delete", deleted), (add, "insert", restored)] {
                changes.derived.extend(
                    (!rows.is_empty()).then(|| (with_feed_values(file, Some(change)), Some(rows))),
                );
            }
        }
        changes.derived.extend(
            removes.into_values().map(|file| (with_feed_values(file, Some("delete")), None)),
        );
        Ok(changes)
    }
}
