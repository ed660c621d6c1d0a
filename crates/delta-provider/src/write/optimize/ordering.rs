//! Rewrites a group of files in key order, for ZORDER BY and clustering. One pass samples the keys
//! to build a [`Tree`], a second spills runs of rows sorted by tree cell, and a third writes the
//! cells in order.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::{BatchCoalescer, concat_batches, is_null, nullif, take_record_batch};
use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::memory_pool::MemoryConsumer;
use delta_log::FileAction;

use super::Work;
use super::selection::{Candidate, in_runs};
use super::tree::Tree;
use crate::error::{Error, Result};
use crate::write::rewrite::in_parallel;
use crate::write::spill_buffer::{RowBuffer, SpilledRuns, compact};

const ROWS_PER_CELL: u64 = 64 * 1024;
const MAX_CELLS: u64 = 4096;
const SAMPLES_PER_CELL: u64 = 512;
const MAX_SAMPLES: u64 = 1024 * 1024;
const MAX_RUN: usize = 32 * 1024 * 1024;
const ROWS_PER_BATCH: usize = 8192;

/// The assumed size of a row in a file without statistics.
const BYTES_PER_ROW: u64 = 32;

/// Rewrites `group` in key order. Returns the new files, and whether to tag them as filled to the
/// target size, so that a later OPTIMIZE does not treat them as small.
pub(super) async fn rewrite(work: &Work, group: Vec<Candidate>) -> Result<(Vec<FileAction>, bool)> {
    let bytes: u64 = group.iter().map(|file| file.bytes).sum();
    let rows: u64 = group.iter().map(|file| file.rows.unwrap_or(file.bytes / BYTES_PER_ROW)).sum();
    let files = bytes.div_ceil(work.target_size()).max(1);
    let cells_per_file = (rows / ROWS_PER_CELL).min(MAX_CELLS).div_ceil(files).max(1);
    let samples = (files * cells_per_file).saturating_mul(SAMPLES_PER_CELL).min(MAX_SAMPLES);
    let shares = in_runs(group, bytes.div_ceil(work.readers as u64).max(1));
    let shares: Vec<Vec<_>> =
        shares.iter().map(|files| files.iter().map(|file| file.index).collect()).collect();

    let samples =
        shares.iter().map(|files| sample(work.clone(), files.clone(), (rows / samples).max(1)));
    let samples = in_parallel(samples.collect(), &work.context).await?.concat();
    let Some(first) = samples.first() else { return Ok((Vec::new(), false)) };
    let keys = work.keys_of(&concat_batches(first.schema_ref(), &samples)?)?;
    let tree = Arc::new(Tree::new(&keys, files as usize, cells_per_file as usize)?);
    drop((samples, keys));

    let sorts = shares.into_iter().map(|files| sort_runs(work.clone(), files, Arc::clone(&tree)));
    let mut sorted = in_parallel(sorts.collect(), &work.context).await?;
    let mut written = Vec::new();
    let mut finishing = None::<SpawnedTask<Result<_>>>;
    let mut cell = 0;
    let bytes_per_cell = bytes / tree.file_ends.last().map_or(1, |cells| u64::from(*cells).max(1));
    for &end in &tree.file_ends {
        // The sample may underestimate a file's rows. Allow twice the target size, to avoid a small
        // second file.
        let mut writer = work.writer().with_file_size(work.target_size().saturating_mul(2));
        let mut batches =
            BatchCoalescer::new(Arc::clone(work.job.rules.stored_schema()), ROWS_PER_BATCH);
        while cell < end {
            for runs in &mut sorted {
                while let Some(rows) = runs.next_rows(cell)? {
                    batches.push_batch(rows)?;
                    while let Some(batch) = batches.next_completed_batch() {
                        writer.write(&batch, None).await?;
                    }
                }
            }
            cell += 1;
            work.job.transaction.table().progress().advance(bytes_per_cell);
        }
        batches.finish_buffered_batch()?;
        if let Some(batch) = batches.next_completed_batch() {
            writer.write(&batch, None).await?;
        }
        if let Some(previous) = finishing.replace(SpawnedTask::spawn(writer.finish())) {
            written.extend(previous.await??);
        }
    }
    if let Some(last) = finishing {
        written.extend(last.await??);
    }
    let is_full = written.len() > 1;
    Ok((written.into_iter().map(|(action, _)| action).collect(), is_full))
}

/// Samples the keys of about one row in `step`, at random intervals so that periodic data does not
/// bias the sample.
async fn sample(work: Work, files: Vec<usize>, step: u64) -> Result<Vec<RecordBatch>> {
    let mut rows = work.key_scan.read(&files)?;
    let mut sample = Vec::new();
    let mut next = 0;
    let mut random = 1_u64;
    while let Some(batch) = rows.next().await? {
        let mut chosen = Vec::new();
        while next < batch.num_rows() as u64 {
            chosen.push(next as u32);
            random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            next += 1 + (random >> 33) % (2 * step - 1);
        }
        next -= batch.num_rows() as u64;
        if !chosen.is_empty() {
            sample.push(compact(take_record_batch(&batch, &UInt32Array::from(chosen))?)?);
        }
    }
    Ok(sample)
}

/// Reads `files`, and spills their rows in runs that are sorted by tree cell.
async fn sort_runs(work: Work, files: Vec<usize>, tree: Arc<Tree>) -> Result<SpilledRuns> {
    let memory = MemoryConsumer::new("DeltaOptimize")
        .with_can_spill(true)
        .register(work.context.memory_pool());
    let mut rows = work.scan.read(&files)?;
    let mut waiting = RowBuffer::default();
    let mut runs = SpilledRuns::new(&work.context);
    while let Some(batch) = rows.next().await? {
        let batch = work.job.rules.conform_stored(&batch)?;
        let cells = tree.cells(&work.keys_of(&batch)?)?;
        waiting.push(batch, &cells)?;
        if waiting.memory() > MAX_RUN || memory.try_resize(waiting.memory()).is_err() {
            runs.add_all(&waiting.take_sorted())?;
            memory.free();
        }
    }
    runs.add_all(&waiting.take_sorted())?;
    Ok(runs)
}

impl Work {
    fn keys_of(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let key = |path: &Vec<String>| {
            let missing =
                || Error::InvalidInput(format!("there is no column `{}`", path.join(".")));
            let (first, fields) = path.split_first().ok_or_else(missing)?;
            let column = Arc::clone(batch.column_by_name(first).ok_or_else(missing)?);
            fields.iter().try_fold(column, |parent, name| {
                let field = parent
                    .as_struct_opt()
                    .and_then(|parent| parent.column_by_name(name))
                    .ok_or_else(missing)?;
                Ok::<_, Error>(if parent.null_count() == 0 {
                    Arc::clone(field)
                } else {
                    nullif(field, &is_null(&parent)?)?
                })
            })
        };
        self.goal.keys().iter().map(key).collect()
    }
}
