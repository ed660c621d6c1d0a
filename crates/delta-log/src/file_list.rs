//! The data files of a snapshot, kept as columns.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, Int64Array};
use arrow::buffer::BooleanBuffer;
use delta_storage::{FileLocation, TableStore};

use crate::actions::{DeletionVector, FileAction, FileEntry};
use crate::error::{Error, Result, if_present};
use crate::file_batch::{FileBatch, number_at};
use crate::file_batch_builder::FileBatchBuilder;
use crate::local_times::LocalTimes;
use crate::log_folder::LOG_FOLDER;
use crate::schema::{DataType, Leaf, Schema, Zone};
use crate::stats::{self, ColumnStats, FileStats, StatsEncoder};
use crate::table_state::TableState;

/// Rules out files by their partition values and statistics.
pub trait FileFilter: Send + Sync {
    /// The columns that [`Self::may_match`] looks at. Nothing else is decoded.
    fn columns(&self) -> &[Leaf];

    /// One bit for each file. It may be clear only if no row of the file can match.
    fn may_match(&self, stats: &FileStats) -> BooleanBuffer;
}

pub(crate) fn may_match(filter: &dyn FileFilter, files: &FileBatch) -> BooleanBuffer {
    match stats::read(files, filter.columns()) {
        Ok(stats) => filter.may_match(&stats),
        // The bad partition value may belong to a removed file. If not, its reader reports it.
        Err(_) => BooleanBuffer::new_set(files.len),
    }
}

/// What a filter left of some part of the log.
#[derive(Debug, Default)]
pub(crate) struct Survivors {
    batches: Vec<FileBatch>,
    skipped_files: u64,
    skipped_bytes: u64,
}

impl Survivors {
    pub(crate) fn of(
        files: &FileBatch,
        live: &BooleanBuffer,
        filter: Option<&Arc<dyn FileFilter>>,
    ) -> Result<Self> {
        let mut survivors = Self::default();
        let matches =
            filter.map_or_else(|| live.clone(), |filter| live & &may_match(filter.as_ref(), files));
        survivors.skip(files, &(live & &!&matches));
        survivors.keep(files, &matches)?;
        Ok(survivors)
    }

    pub(crate) fn skip(&mut self, files: &FileBatch, rows: &BooleanBuffer) {
        self.skipped_files += rows.count_set_bits() as u64;
        self.skipped_bytes = self.skipped_bytes.saturating_add(files.total_size(rows));
    }

    pub(crate) fn keep(&mut self, files: &FileBatch, rows: &BooleanBuffer) -> Result<()> {
        if rows.count_set_bits() > 0 {
            self.batches.push(files.filter(rows)?);
        }
        Ok(())
    }
}

/// Data files, oldest first. A file is identified by its position.
#[derive(Clone)]
pub struct FileList {
    table: TableStore,
    /// What chose the files, and so tells whether a newer file would have been among them.
    pub(crate) filter: Option<Arc<dyn FileFilter>>,
    batches: Vec<FileBatch>,
    /// The position after each batch's last file.
    ends: Vec<usize>,
    skipped_files: u64,
    skipped_bytes: u64,
}

impl fmt::Debug for FileList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "FileList({} files of {})", self.len(), self.table)
    }
}

/// One file of a [`FileList`].
#[derive(Debug, Clone, Copy)]
pub struct DataFile<'a> {
    table: &'a TableStore,
    pub(crate) batch: &'a FileBatch,
    pub(crate) row: usize,
}

impl FileList {
    pub(crate) fn new(table: TableStore, parts: impl IntoIterator<Item = Survivors>) -> Self {
        let mut list = Self {
            table,
            filter: None,
            batches: Vec::new(),
            ends: Vec::new(),
            skipped_files: 0,
            skipped_bytes: 0,
        };
        for part in parts {
            list.skipped_files += part.skipped_files;
            list.skipped_bytes = list.skipped_bytes.saturating_add(part.skipped_bytes);
            for batch in part.batches {
                list.ends.push(list.len() + batch.len);
                list.batches.push(batch);
            }
        }
        list
    }

    /// The files that some actions describe.
    pub fn of_entries(table: &TableStore, entries: &[FileEntry]) -> Result<Self> {
        let mut survivors = Survivors::default();
        for entries in entries.chunks(4096) {
            let mut batch = FileBatchBuilder::default();
            for entry in entries {
                let json = serde_json::to_string(entry).map_err(Error::invalid_log)?;
                batch
                    .push(serde_json::from_str(&json).map_err(Error::invalid_log)?)
                    .map_err(Error::invalid_log)?;
            }
            survivors.batches.push(batch.finish());
        }
        Ok(Self::new(table.clone(), [survivors]))
    }

    /// This list's files, then those of another list of the same table.
    #[must_use]
    pub fn followed_by(self, other: Self) -> Self {
        let parts = [self.batches, other.batches]
            .map(|batches| Survivors { batches, ..Survivors::default() });
        Self::new(self.table, parts)
    }

    pub(crate) fn batches(&self) -> &[FileBatch] {
        &self.batches
    }

    /// The table that the files belong to.
    pub fn table(&self) -> &TableStore {
        &self.table
    }

    /// The number of files.
    pub fn len(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    /// Whether there is no file.
    pub fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    /// The files' total size.
    pub fn bytes(&self) -> u64 {
        self.iter().fold(0, |total, file| total.saturating_add(file.size()))
    }

    /// How many live files were filtered out.
    pub fn skipped_files(&self) -> u64 {
        self.skipped_files
    }

    /// The total size of the live files that were filtered out.
    pub fn skipped_bytes(&self) -> u64 {
        self.skipped_bytes
    }

    /// The file at a position.
    pub fn get(&self, index: usize) -> Option<DataFile<'_>> {
        let position = self.ends.partition_point(|&end| end <= index);
        let batch = self.batches.get(position)?;
        Some(DataFile { table: &self.table, batch, row: index + batch.len - self.ends[position] })
    }

    /// All files, in order.
    pub fn iter(&self) -> impl Iterator<Item = DataFile<'_>> {
        let table = &self.table;
        self.batches
            .iter()
            .flat_map(move |batch| (0..batch.len).map(move |row| DataFile { table, batch, row }))
    }

    /// Parses the row counts, and the statistics or partition values of `columns`.
    pub fn stats(&self, columns: &[Leaf]) -> Result<FileStats> {
        let empty = [FileBatch::default()];
        let batches = if self.is_empty() { &empty } else { self.batches.as_slice() };
        let parts: Result<Vec<_>> =
            batches.iter().map(|batch| stats::read(batch, columns)).collect();
        parts.and_then(FileStats::concat).map_err(|error| error.in_table(&self.table))
    }

    /// Keeps the files whose bit is set, and counts the others as skipped.
    pub fn retain(self, keep: &BooleanBuffer) -> Result<Self> {
        if keep.len() != self.len() {
            return Err(Error::invalid_input("the mask must have one bit for each file"));
        }
        let mut survivors = Survivors {
            batches: Vec::new(),
            skipped_files: self.skipped_files,
            skipped_bytes: self.skipped_bytes,
        };
        for (batch, end) in self.batches.iter().zip(&self.ends) {
            let rows = keep.slice(end - batch.len, batch.len);
            survivors.skip(batch, &!&rows);
            survivors.keep(batch, &rows)?;
        }
        Ok(Self { filter: self.filter, ..Self::new(self.table, [survivors]) })
    }

    /// For each file, whether it lacks a row count, or says nothing about the columns that should
    /// have statistics. Only the first and the last of these are looked at.
    pub fn lack_statistics(&self, table: &TableState) -> Result<Vec<bool>> {
        let indexed = StatsEncoder::new(table).columns;
        let leaf = |(path, data_type): &(Vec<String>, DataType)| Leaf {
            physical_path: path.clone(),
            data_type: data_type.clone(),
            is_partition: false,
            was_float: false,
            padded_to: None,
            zone: Zone::Utc,
        };
        let ends = indexed.first().into_iter().chain(indexed.iter().skip(1).last());
        let stats = self.stats(&ends.map(leaf).collect::<Vec<_>>())?;
        let is_silent = |file| {
            stats.columns().iter().all(|column| matches!(column, ColumnStats::Bounds { lower, null_count, .. } if lower.is_null(file) && null_count.is_null(file)))
        };
        Ok((0..self.len())
            .map(|file| {
                stats.num_records().is_null(file) || (!indexed.is_empty() && is_silent(file))
            })
            .collect())
    }

    /// The files that do not exist, or whose deletion vectors do not.
    pub async fn missing(&self) -> Result<Self> {
        let listed = self.table.inventory(LOG_FOLDER).await?.files;
        let mut lost = Vec::with_capacity(self.len());
        for file in self.iter() {
            let vector =
                file.deletion_vector().map(|vector| vector.location(&self.table)).transpose()?;
            let mut is_lost = false;
            for location in [file.location()?].into_iter().chain(vector.flatten()) {
                // A listing lacks what lies elsewhere, or behind a link.
                let is_listed =
                    self.table.relative(&location).is_some_and(|path| listed.contains_key(&path));
                is_lost |= !is_listed && if_present(location.status().await)?.is_none();
            }
            lost.push(is_lost);
        }
        self.clone().retain(&lost.into())
    }

    /// Each file's rows without the deleted ones, or NULL where the log does not say.
    pub fn live_rows(&self, stats: &FileStats) -> Int64Array {
        let files = stats.num_records().iter().zip(self.iter());
        let live = files
            .map(|(rows, file)| rows?.checked_sub(file.deleted_rows()).filter(|live| *live >= 0));
        live.collect()
    }
}

impl DataFile<'_> {
    /// The path as the log spells it: URI-encoded, and usually relative.
    pub fn path(&self) -> &str {
        self.batch.path(self.row)
    }

    /// Where the file is.
    pub fn location(&self) -> Result<FileLocation> {
        Ok(self.table.locate(self.path())?)
    }

    /// The size in bytes.
    pub fn size(&self) -> u64 {
        self.batch.size(self.row)
    }

    /// When it was written, in milliseconds since 1970.
    pub fn modification_time(&self) -> Option<i64> {
        number_at(&self.batch.modification_time, self.row)
    }

    /// The rows that are no longer part of the table.
    pub fn deletion_vector(&self) -> Option<DeletionVector> {
        self.batch.deletion_vector(self.row)
    }

    /// How many rows the deletion vector hides.
    pub fn deleted_rows(&self) -> i64 {
        self.deletion_vector().map_or(0, |vector| vector.cardinality)
    }

    /// The statistics as JSON, with physical column names.
    pub fn stats_json(&self) -> Option<String> {
        self.batch.stats_as_json(self.row)
    }

    /// The id of the first row and the commit version of all, for rows that hold none of their own.
    pub fn tracking_defaults(&self) -> Option<(i64, i64)> {
        number_at(&self.batch.base_row_id, self.row)
            .zip(number_at(&self.batch.default_row_commit_version, self.row))
    }

    /// The times without a zone among its partition values, as read in `time_zone`.
    pub fn local_times(&self, schema: &Schema, time_zone: &str) -> LocalTimes {
        LocalTimes::of(self.batch, self.row, schema, time_zone)
    }

    /// All that the log says about it.
    pub fn entry(&self) -> FileEntry {
        self.batch.entry(self.row)
    }

    /// The action that takes this file, with its deletion vector, out of the table.
    pub fn removal(&self) -> FileAction {
        FileAction::Remove(FileEntry {
            modification_time: None,
            deletion_timestamp: Some(self.table.environment().now()),
            extended_file_metadata: Some(true),
            clustering_provider: None,
            ..self.batch.entry(self.row)
        })
    }
}
