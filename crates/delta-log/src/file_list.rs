//! The data files of a snapshot, stored as Arrow columns.

use std::any::Any;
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

/// A predicate that skips data files by their partition values and statistics.
pub trait FileFilter: Send + Sync {
    /// Returns the columns that [`Self::may_match`] needs. Statistics of other columns are not
    /// decoded.
    fn columns(&self) -> &[Leaf];

    /// Returns one bit for each file in `stats`. A bit may be false only if no row of the file can
    /// match.
    fn may_match(&self, stats: &FileStats) -> BooleanBuffer;
}

pub(crate) fn may_match(filter: &dyn FileFilter, files: &FileBatch) -> BooleanBuffer {
    match stats::read(files, filter.columns()) {
        Ok(stats) => filter.may_match(&stats),
        // A partition value is invalid, but may belong to a removed file, so keep all files. If the
        // file is live, the scan reports the error.
        Err(_) => BooleanBuffer::new_set(files.len),
    }
}

/// The files that passed a filter in one part of the log, with totals for the skipped files.
#[derive(Debug, Default)]
pub(crate) struct FilteredFiles {
    batches: Vec<FileBatch>,
    skipped_files: u64,
    skipped_bytes: u64,
}

impl FilteredFiles {
    pub(crate) fn of(
        files: &FileBatch,
        live: &BooleanBuffer,
        filter: Option<&Arc<dyn FileFilter>>,
    ) -> Result<Self> {
        let mut filtered = Self::default();
        let matches =
            filter.map_or_else(|| live.clone(), |filter| live & &may_match(filter.as_ref(), files));
        filtered.skip(files, &(live & &!&matches));
        filtered.keep(files, &matches)?;
        Ok(filtered)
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

/// A list of data files, in the order of the log. A file is identified by its index in the list.
#[derive(Clone)]
pub struct FileList {
    table: TableStore,
    /// The filter that selected the files. Conflict detection uses it to tell whether a
    /// concurrently added file would have been selected too.
    pub(crate) filter: Option<Arc<dyn FileFilter>>,
    row_predicate: Option<Arc<dyn Any + Send + Sync>>,
    batches: Vec<FileBatch>,
    /// For each batch, the list index just past the batch's last file.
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
    pub(crate) fn new(table: TableStore, parts: impl IntoIterator<Item = FilteredFiles>) -> Self {
        let mut list = Self {
            table,
            filter: None,
            row_predicate: None,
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

    /// Creates a list of the files that `entries` describe.
    ///
    /// # Errors
    ///
    /// Fails if an entry cannot be converted to Arrow columns, as when its size exceeds `i64::MAX`.
    pub fn of_entries(table: &TableStore, entries: &[FileEntry]) -> Result<Self> {
        let mut filtered = FilteredFiles::default();
        for entries in entries.chunks(4096) {
            let mut batch = FileBatchBuilder::default();
            for entry in entries {
                let json = serde_json::to_string(entry).map_err(Error::invalid_log)?;
                batch
                    .push(serde_json::from_str(&json).map_err(Error::invalid_log)?)
                    .map_err(Error::invalid_log)?;
            }
            filtered.batches.push(batch.finish());
        }
        Ok(Self::new(table.clone(), [filtered]))
    }

    /// Appends the files of `other`, which must belong to the same table. The result has no filter
    /// and counts no skipped files.
    #[must_use]
    pub fn followed_by(self, other: Self) -> Self {
        let parts = [self.batches, other.batches]
            .map(|batches| FilteredFiles { batches, ..FilteredFiles::default() });
        Self::new(self.table, parts)
    }

    /// Records which rows of the files a read depends on, in a form that the commit's
    /// [`crate::RowInspector`] understands. With `None`, it depends on the files themselves.
    #[must_use]
    pub fn with_row_predicate(self, row_predicate: Option<Arc<dyn Any + Send + Sync>>) -> Self {
        Self { row_predicate, ..self }
    }

    /// Returns what was given to [`Self::with_row_predicate`].
    pub fn row_predicate(&self) -> Option<&(dyn Any + Send + Sync)> {
        self.row_predicate.as_deref()
    }

    pub(crate) fn batches(&self) -> &[FileBatch] {
        &self.batches
    }

    /// Returns the table that the files belong to.
    pub fn table(&self) -> &TableStore {
        &self.table
    }

    /// Returns the number of files.
    pub fn len(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    /// Returns whether the list has no files.
    pub fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    /// Returns the files' total size in bytes.
    pub fn bytes(&self) -> u64 {
        self.iter().fold(0, |total, file| total.saturating_add(file.size()))
    }

    /// Returns how many live files were filtered out.
    pub fn skipped_files(&self) -> u64 {
        self.skipped_files
    }

    /// Returns the total size in bytes of the live files that were filtered out.
    pub fn skipped_bytes(&self) -> u64 {
        self.skipped_bytes
    }

    /// Returns the file at `index`, or `None` if the index is out of range.
    pub fn get(&self, index: usize) -> Option<DataFile<'_>> {
        let position = self.ends.partition_point(|&end| end <= index);
        let batch = self.batches.get(position)?;
        Some(DataFile { table: &self.table, batch, row: index + batch.len - self.ends[position] })
    }

    /// Iterates over the files in order.
    pub fn iter(&self) -> impl Iterator<Item = DataFile<'_>> {
        let table = &self.table;
        self.batches
            .iter()
            .flat_map(move |batch| (0..batch.len).map(move |row| DataFile { table, batch, row }))
    }

    /// Parses each file's row count, and its statistics or partition values for `columns`.
    ///
    /// # Errors
    ///
    /// Fails if a logged partition value is not valid for its column's type.
    pub fn stats(&self, columns: &[Leaf]) -> Result<FileStats> {
        let empty = [FileBatch::default()];
        let batches = if self.is_empty() { &empty } else { self.batches.as_slice() };
        let parts: Result<Vec<_>> =
            batches.iter().map(|batch| stats::read(batch, columns)).collect();
        parts.and_then(FileStats::concat).map_err(|error| error.in_table(&self.table))
    }

    /// Keeps the files whose bit in `keep` is set, and counts the others as skipped.
    ///
    /// # Errors
    ///
    /// Fails unless `keep` has exactly one bit for each file.
    pub fn retain(self, keep: &BooleanBuffer) -> Result<Self> {
        if keep.len() != self.len() {
            return Err(Error::invalid_input("the mask must have one bit for each file"));
        }
        let mut filtered = FilteredFiles {
            batches: Vec::new(),
            skipped_files: self.skipped_files,
            skipped_bytes: self.skipped_bytes,
        };
        for (batch, end) in self.batches.iter().zip(&self.ends) {
            let rows = keep.slice(end - batch.len, batch.len);
            filtered.skip(batch, &!&rows);
            filtered.keep(batch, &rows)?;
        }
        let Self { table, filter, row_predicate, .. } = self;
        Ok(Self { filter, row_predicate, ..Self::new(table, [filtered]) })
    }

    /// Returns for each file whether it lacks a row count or lacks column statistics. Only the
    /// first and last columns that should have statistics are sampled, and the file lacks column
    /// statistics if neither has a minimum or a null count.
    ///
    /// # Errors
    ///
    /// Fails if the logged statistics cannot be decoded.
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
        let lacks_column_stats = |file| {
            stats.columns().iter().all(|column| {
                matches!(column, ColumnStats::Bounds { lower, null_count, .. }
                    if lower.is_null(file) && null_count.is_null(file))
            })
        };
        Ok((0..self.len())
            .map(|file| {
                stats.num_records().is_null(file)
                    || (!indexed.is_empty() && lacks_column_stats(file))
            })
            .collect())
    }

    /// Returns the files that are missing from storage, or whose deletion vector files are missing.
    ///
    /// # Errors
    ///
    /// Fails if a logged path is invalid or a request to the store fails.
    pub async fn missing(&self) -> Result<Self> {
        let listed = self.table.inventory(LOG_FOLDER).await?.files;
        let mut lost = Vec::with_capacity(self.len());
        for file in self.iter() {
            let vector =
                file.deletion_vector().map(|vector| vector.location(&self.table)).transpose()?;
            let mut is_lost = false;
            for location in [file.location()?].into_iter().chain(vector.flatten()) {
                // The listing omits files outside the table's folder or behind a symbolic link, so
                // check an unlisted file directly.
                let is_listed =
                    self.table.relative(&location).is_some_and(|path| listed.contains_key(&path));
                is_lost |= !is_listed && if_present(location.status().await)?.is_none();
            }
            lost.push(is_lost);
        }
        self.clone().retain(&lost.into())
    }

    /// Returns each file's row count minus its deleted rows, or NULL if the log has no valid count.
    pub fn live_rows(&self, stats: &FileStats) -> Int64Array {
        let files = stats.num_records().iter().zip(self.iter());
        let live = files
            .map(|(rows, file)| rows?.checked_sub(file.deleted_rows()).filter(|live| *live >= 0));
        live.collect()
    }
}

impl DataFile<'_> {
    /// Returns the file's path as logged: URI-encoded, and usually relative to the table's folder.
    pub fn path(&self) -> &str {
        self.batch.path(self.row)
    }

    /// Resolves the logged path to the file's location.
    ///
    /// # Errors
    ///
    /// Fails if the path is invalid or its store cannot be opened.
    pub fn location(&self) -> Result<FileLocation> {
        Ok(self.table.locate(self.path())?)
    }

    /// Returns the file's size in bytes.
    pub fn size(&self) -> u64 {
        self.batch.size(self.row)
    }

    /// Returns when the file was written, in milliseconds since 1970.
    pub fn modification_time(&self) -> Option<i64> {
        number_at(&self.batch.modification_time, self.row)
    }

    /// Returns the descriptor of the file's deletion vector, if the file has one.
    pub fn deletion_vector(&self) -> Option<DeletionVector> {
        self.batch.deletion_vector(self.row)
    }

    /// Returns how many rows the file's deletion vector marks as deleted.
    pub fn deleted_rows(&self) -> i64 {
        self.deletion_vector().map_or(0, |vector| vector.cardinality)
    }

    /// Returns the file's statistics as JSON, with physical column names.
    pub fn stats_json(&self) -> Option<String> {
        self.batch.stats_as_json(self.row)
    }

    /// Returns the file's `baseRowId` and `defaultRowCommitVersion`. Row tracking uses these for
    /// rows whose id and commit version are not stored in the file.
    pub fn tracking_defaults(&self) -> Option<(i64, i64)> {
        number_at(&self.batch.base_row_id, self.row)
            .zip(number_at(&self.batch.default_row_commit_version, self.row))
    }

    /// Returns the file's TIMESTAMP partition values that were logged without a time zone,
    /// interpreted in `time_zone`.
    pub fn local_times(&self, schema: &Schema, time_zone: &str) -> LocalTimes {
        LocalTimes::of(self.batch, self.row, schema, time_zone)
    }

    /// Returns the fields of the file's `add` action.
    pub fn entry(&self) -> FileEntry {
        self.batch.entry(self.row)
    }

    /// Returns the `remove` action for this file and its deletion vector.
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
