//! Reads checkpoints lazily. Opening a checkpoint reads the Parquet footers. Listing the data files
//! for a query then takes two passes:
//!
//! ```text
//! 1. all rows, only the columns that the filter names  ──▶  rows that may match
//! 2. those rows, all columns that a scan needs         ──▶  minus files superseded by commits
//! ```

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanBufferBuilder, RecordBatch};
use arrow::buffer::BooleanBuffer;
use delta_parquet::{DetachedFile, ParquetFile};
use delta_storage::{FileLocation, TableStore, tasks};
use parquet::arrow::arrow_reader::RowSelection;
use parquet::file::metadata::RowGroupMetaData;
use serde::de::DeserializeOwned;

use crate::actions::Sidecar;
use crate::commit_files::{self, Actions};
use crate::error::Result;
use crate::file_batch::FileBatch;
use crate::file_list::{FileFilter, FilteredFiles, may_match};
use crate::log_file::LogFile;
use crate::log_folder::sidecar;
use crate::replay::Replay;
use crate::schema::{Leaf, same_name};

const BATCH_ROWS: usize = 4096;

/// The number of checkpoint rows that one task reads, if a page index allows a row group to be
/// split between tasks.
const TASK_ROWS: usize = 64 * 1024;

/// The fields of `add` that scans and writers need, apart from statistics.
const FILE_FIELDS: [&str; 9] = [
    "path",
    "size",
    "modificationTime",
    "partitionValues",
    "deletionVector",
    "tags",
    "baseRowId",
    "defaultRowCommitVersion",
    "clusteringProvider",
];

/// The maximum number of bytes of each checkpoint file to cache in memory. A snapshot reads its
/// checkpoint again for each query.
const CACHE_BYTES: u64 = 256 * 1024 * 1024;

/// An open checkpoint. It holds no object store, so that users with different credentials can share
/// it. Each method that reads takes a `TableStore`.
#[derive(Debug, Default)]
pub(crate) struct Checkpoint {
    pub parts: Vec<LogFile>,
    /// The parsed actions, if this is a V2 checkpoint in JSON format.
    pub json: Option<Arc<Actions>>,
    /// The Parquet file for each of `parts`. Empty if the checkpoint is JSON.
    parquet: Vec<DetachedFile>,
    sidecars: Vec<Sidecar>,
}

impl Checkpoint {
    pub(crate) async fn open(table: &TableStore, parts: Vec<LogFile>) -> Result<Self> {
        let mut checkpoint = Self { parts, ..Self::default() };
        let parts = &checkpoint.parts;
        checkpoint.sidecars = if parts.iter().any(|part| part.name.ends_with(".json")) {
            checkpoint.json = commit_files::read(table, parts).await?.pop();
            checkpoint.json.iter().flat_map(|actions| actions.sidecars.clone()).collect()
        } else {
            let sized = |part: &LogFile| {
                Ok((part.location(table)?, part.status.as_ref().map(|status| status.size)))
            };
            let files = open_all(table, parts.iter().map(sized).collect::<Result<_>>()?).await?;
            checkpoint.parquet = files.iter().map(ParquetFile::detach).collect();
            checkpoint.actions(table, "sidecar", "path").await?
        };
        // Validate the sidecar paths now, while the caller can still fall back to an older
        // checkpoint.
        checkpoint.sidecars(table)?;
        Ok(checkpoint)
    }

    /// Returns the Parquet parts, to be read through `table`.
    fn parquet(&self, table: &TableStore) -> Result<Vec<ParquetFile>> {
        let files = self.parquet.iter().zip(&self.parts);
        files.map(|(file, part)| Ok(file.attach(part.location(table)?))).collect()
    }

    /// Returns how many fetched bytes of the Parquet parts are kept in memory.
    pub(crate) fn cached_bytes(&self) -> u64 {
        self.parquet.iter().map(DetachedFile::cached_bytes).sum()
    }

    /// Returns the location and size of each sidecar file.
    pub(crate) fn sidecars(&self, table: &TableStore) -> Result<Vec<(FileLocation, Option<u64>)>> {
        let sidecars = self.sidecars.iter();
        sidecars.map(|file| Ok((sidecar(table, &file.path)?, file.size_in_bytes))).collect()
    }

    /// Returns the actions of one `kind`, such as `txn`, from the Parquet parts. `required` names a
    /// field that is non-null in every such action.
    pub(crate) async fn actions<T: DeserializeOwned>(
        &self,
        table: &TableStore,
        kind: &str,
        required: &str,
    ) -> Result<Vec<T>> {
        let mut actions = Vec::new();
        for file in &self.parquet(table)? {
            for batch in rows_of_kind(file, kind, required).await? {
                actions.extend(
                    deserialize(&batch, kind).map_err(|error| file.location().damaged(error))?,
                );
            }
        }
        Ok(actions)
    }

    /// Returns all of the checkpoint's `remove` actions.
    pub(crate) async fn removes(&self, table: &TableStore) -> Result<Vec<FileBatch>> {
        let logged = self.json.iter().flat_map(|actions| &actions.removes);
        let mut removes: Vec<_> = logged.map(|removes| removes.files.clone()).collect();
        for file in self.parquet(table)?.iter().chain(&self.open_sidecars(table).await?) {
            for batch in rows_of_kind(file, "remove", "path").await? {
                let files = FileBatch::from_checkpoint(batch.column(0).as_struct());
                removes.push(files.map_err(|error| file.location().damaged(error))?);
            }
        }
        Ok(removes)
    }

    pub(crate) async fn open_sidecars(&self, table: &TableStore) -> Result<Vec<ParquetFile>> {
        open_all(table, self.sidecars(table)?).await
    }

    /// Returns the live data files that may match `filter`, in the checkpoint's order.
    pub(crate) async fn files(
        &self,
        table: &TableStore,
        replay: &Arc<Replay>,
        filter: Option<&Arc<dyn FileFilter>>,
    ) -> Result<Vec<FilteredFiles>> {
        let sidecars = self.open_sidecars(table).await?;
        let mut tasks = Vec::new();
        for file in self.parquet(table)?.iter().chain(&sidecars) {
            let path = leaves(file, |path| path == ["add", "path"]);
            for (index, group) in file.metadata().row_groups().iter().enumerate() {
                if !path.iter().any(|&leaf| may_have_values(group, leaf)) {
                    continue;
                }
                let rows = usize::try_from(group.num_rows()).unwrap_or(0);
                let step =
                    if file.metadata().offset_index().is_some() { TASK_ROWS } else { rows.max(1) };
                for start in (0..rows).step_by(step) {
                    let slice = Slice {
                        file: file.clone(),
                        row_group: index,
                        rows: start..rows.min(start + step),
                    };
                    tasks.push(slice.files(Arc::clone(replay), filter.cloned()));
                }
            }
        }
        let mut found = tasks::in_parallel(tasks, table.concurrency()).await?;
        for adds in self.json.iter().flat_map(|actions| &actions.adds) {
            found.push(FilteredFiles::of(
                &adds.files,
                &replay.live_in_checkpoint(&adds.files),
                filter,
            )?);
        }
        Ok(found)
    }
}

/// Reads the struct column `kind`, keeping only the rows in which its field `required` is not null.
async fn rows_of_kind(file: &ParquetFile, kind: &str, required: &str) -> Result<Vec<RecordBatch>> {
    let marker = leaves(file, |path| path == [kind, required]);
    let all = leaves(file, |path| path[0] == kind);
    let mut batches = Vec::new();
    for (index, group) in file.metadata().row_groups().iter().enumerate() {
        if !marker.iter().any(|&leaf| may_have_values(group, leaf)) {
            continue;
        }
        let mut rows = BooleanBufferBuilder::new(0);
        for batch in file.read(index, &marker, None, 8 * BATCH_ROWS).await? {
            let batch = batch?;
            let action = batch.column(0).as_struct();
            rows.append_buffer(&(&present(action) & &present(action.column(0))));
        }
        for batch in file.read(index, &all, Some(selection(0, &rows.finish())), BATCH_ROWS).await? {
            batches.push(batch?);
        }
    }
    Ok(batches)
}

async fn open_all(
    table: &TableStore,
    files: Vec<(FileLocation, Option<u64>)>,
) -> Result<Vec<ParquetFile>> {
    let tasks = files.into_iter().map(|(location, size)| async move {
        let mut file = ParquetFile::open(&location.with_cache_bytes(CACHE_BYTES), size).await?;
        if file.metadata().file_metadata().num_rows() > TASK_ROWS as i64 {
            file.load_page_index().await?;
        }
        Ok(file)
    });
    tasks::in_parallel(tasks.collect(), table.concurrency()).await
}

/// Consecutive rows of one row group.
struct Slice {
    file: ParquetFile,
    row_group: usize,
    rows: Range<usize>,
}

impl Slice {
    async fn files(
        self,
        replay: Arc<Replay>,
        filter: Option<Arc<dyn FileFilter>>,
    ) -> Result<FilteredFiles> {
        let mut found = FilteredFiles::default();
        let mut wanted = BooleanBuffer::new_set(self.rows.len());
        if let Some(filter) = &filter {
            let mut matching = BooleanBufferBuilder::new(self.rows.len());
            let columns = self.columns_to_filter(filter.columns(), replay.hides_older_files);
            for batch in self.read(&columns, &wanted).await? {
                let (files, mut live) = batch?;
                if replay.hides_older_files {
                    live = &live & &replay.live_in_checkpoint(&files);
                }
                let matches = may_match(filter.as_ref(), &files);
                found.skip(&files, &(&live & &!&matches));
                matching.append_buffer(&(&live & &matches));
            }
            wanted = matching.finish();
        }
        if wanted.count_set_bits() > 0 {
            let stats = ["stats", "stats_parsed"];
            let columns = leaves(&self.file, |path| {
                is_add_field(path, &FILE_FIELDS) || is_add_field(path, &stats)
            });
            for batch in self.read(&columns, &wanted).await? {
                let (files, is_add) = batch?;
                found.keep(&files, &(&is_add & &replay.live_in_checkpoint(&files)))?;
            }
        }
        Ok(found)
    }

    /// Reads the selected `rows` of the leaf `columns`. Each batch comes with a mask of the rows
    /// that are `add` actions.
    async fn read(
        &self,
        columns: &[usize],
        rows: &BooleanBuffer,
    ) -> Result<impl Iterator<Item = Result<(FileBatch, BooleanBuffer)>> + use<>> {
        let location = self.file.location().clone();
        let rows = selection(self.rows.start, rows);
        let batches = self.file.read(self.row_group, columns, Some(rows), BATCH_ROWS).await?;
        Ok(batches.map(move |batch| {
            let batch = batch?;
            let add = batch.column_by_name("add").and_then(|add| add.as_struct_opt());
            let add = add.ok_or_else(|| location.damaged("its `add` column is malformed"))?;
            let files = FileBatch::from_checkpoint(add).map_err(|error| location.damaged(error))?;
            Ok((files, present(add)))
        }))
    }

    /// Returns the Parquet leaf columns needed to evaluate a filter on the table columns `wanted`.
    /// With `identify`, this includes the path and deletion vector, which identify a logical file.
    fn columns_to_filter(&self, wanted: &[Leaf], identify: bool) -> Vec<usize> {
        let file = &self.file;
        let group = file.metadata().row_group(self.row_group);
        let data: Vec<_> = wanted.iter().filter(|leaf| !leaf.is_partition).collect();
        let mut fields = vec!["size"];
        if identify {
            fields.extend(["path", "deletionVector"]);
        }
        if data.len() < wanted.len() {
            fields.push("partitionValues");
        }
        let mut parsed = Vec::new();
        if !data.is_empty() {
            let of_leaf = |leaf: &&Leaf| leaves(file, |path| is_parsed_statistic(path, leaf));
            let per_leaf: Vec<_> = data.iter().map(of_leaf).collect();
            let counts = leaves(file, |path| path == ["add", "stats_parsed", "numRecords"]);
            let json = leaves(file, |path| path == ["add", "stats"]);
            let nulls =
                |columns: &[usize]| group.column(*columns.first()?).statistics()?.null_count_opt();
            let parsed_suffices = per_leaf.iter().all(|columns| columns.len() > 1)
                && nulls(&counts).zip(nulls(&json)).is_some_and(|(parsed, json)| parsed <= json);
            if !parsed_suffices {
                fields.push("stats");
            }
            parsed = [per_leaf.concat(), counts].concat();
        }
        [leaves(file, |path| is_add_field(path, &fields)), parsed].concat()
    }
}

fn is_add_field(path: &[String], fields: &[&str]) -> bool {
    matches!(path, [add, field, ..] if add == "add" && fields.contains(&field.as_str()))
}

fn is_parsed_statistic(path: &[String], leaf: &Leaf) -> bool {
    is_add_field(path, &["stats_parsed"])
        && path.len() == 3 + leaf.physical_path.len()
        && path[3..].iter().zip(&leaf.physical_path).all(|(left, right)| same_name(left, right))
}

fn leaves(file: &ParquetFile, wanted: impl Fn(&[String]) -> bool) -> Vec<usize> {
    let columns = file.metadata().file_metadata().schema_descr().columns().iter().enumerate();
    columns.filter(|(_, column)| wanted(column.path().parts())).map(|(index, _)| index).collect()
}

fn may_have_values(group: &RowGroupMetaData, leaf: usize) -> bool {
    let nulls = group.column(leaf).statistics().and_then(|statistics| statistics.null_count_opt());
    nulls.is_none_or(|nulls| i64::try_from(nulls) != Ok(group.num_rows()))
}

fn present(array: &dyn Array) -> BooleanBuffer {
    array.nulls().map_or_else(|| BooleanBuffer::new_set(array.len()), |nulls| nulls.inner().clone())
}

/// Converts the mask `rows` to a row selection. The mask's first bit is row `start` of the row
/// group.
fn selection(start: usize, rows: &BooleanBuffer) -> RowSelection {
    let ranges = rows.set_slices().map(|(from, to)| start + from..start + to);
    RowSelection::from_consecutive_ranges(ranges, start + rows.len())
}

/// Deserializes the struct column `kind` into actions. The conversion goes through JSON, so that
/// checkpoints and commits share one definition of each action.
fn deserialize<T: DeserializeOwned>(
    batch: &RecordBatch,
    kind: &str,
) -> Result<Vec<T>, Box<dyn std::error::Error>> {
    let mut writer = arrow::json::ArrayWriter::new(Vec::new());
    writer.write(batch)?;
    writer.finish()?;
    let rows: Vec<serde_json::Value> = serde_json::from_slice(&writer.into_inner())?;
    Ok(rows.iter().map(|row| T::deserialize(&row[kind])).collect::<Result<_, _>>()?)
}
