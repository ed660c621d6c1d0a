//! Cuts a scan's files into splits, and divides the splits among the scan's output partitions.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::make_comparator;
use arrow::compute::SortOptions;
use datafusion::config::ConfigOptions;
use delta_log::{ColumnStats, FileList, FileStats};

use crate::error::Result;

/// A split is at most this fraction of each partition's share of the work that is left. So splits
/// get smaller towards the end, and the partitions finish at about the same time.
const SPLITS_PER_PARTITION: u64 = 2;

/// A split has at least this many bytes or this many rows. Every split reads the footer and
/// dictionaries again, so smaller splits are not worthwhile.
const MIN_SPLIT_BYTES: u64 = 4 * 1024 * 1024;
const MIN_SPLIT_ROWS: u64 = 200_000;

/// A unit of scan work: part number `part` of a file whose rows are divided into `parts` parts.
#[derive(Debug, Clone, Copy, serde::Serialize, serde::Deserialize)]
pub(super) struct Split {
    pub file: usize,
    pub part: u16,
    pub parts: u16,
}

/// Returns the splits and the number of partitions. A small table gets one partition, so its rows
/// are returned in the order in which they were written.
pub(super) fn plan(
    files: &FileList,
    rows: Option<usize>,
    options: &ConfigOptions,
) -> (Vec<Split>, usize) {
    let bytes = files.bytes();
    let is_small = bytes < options.optimizer.repartition_file_min_size as u64;
    let partitions = if is_small { 1 } else { options.execution.target_partitions.max(1) };
    let may_split = partitions > 1 && options.optimizer.repartition_file_scans;
    let max_splits = rows.map_or(0, |rows| rows as u64 / MIN_SPLIT_ROWS).max(1);
    let min_size = if max_splits > 1 {
        (bytes / max_splits).clamp(1, MIN_SPLIT_BYTES)
    } else {
        MIN_SPLIT_BYTES
    };
    let mut bytes_left = bytes;
    let splits = files.iter().enumerate().flat_map(|(index, file)| {
        let size = (bytes_left / (partitions as u64 * SPLITS_PER_PARTITION)).max(min_size);
        bytes_left = bytes_left.saturating_sub(file.size());
        let parts = if may_split { (file.size() / size).max(1) } else { 1 };
        let parts = u16::try_from(parts).unwrap_or(u16::MAX);
        (0..parts).map(move |part| Split { file: index, part, parts })
    });
    let splits: Vec<_> = splits.collect();
    // A `repartition_file_min_size` of 0 asks for all partitions, even for a table of one row.
    let partitions = if options.optimizer.repartition_file_min_size == 0 {
        partitions
    } else {
        partitions.min(splits.len()).max(1)
    };
    (splits, partitions)
}

/// Divides `splits` into `count` groups, keeping their order. Each split goes to the group that has
/// the fewest bytes so far.
pub(super) fn share_out(splits: &[Split], files: &FileList, count: usize) -> Vec<Vec<Split>> {
    let mut shares = vec![(0, Vec::new()); count];
    for split in splits {
        if let Some((bytes, own)) = shares.iter_mut().min_by_key(|(bytes, _)| *bytes) {
            *bytes +=
                files.get(split.file).map_or(0, |file| file.size()) / u64::from(split.parts) + 1;
            own.push(*split);
        }
    }
    shares.into_iter().map(|(_, own)| own).collect()
}

/// Sorts splits by their file's lower bound for the first column of `stats`, or by the upper bound
/// if `descending`. Files with unknown bounds come first.
pub(super) fn best_first(
    splits: &[Split],
    stats: &FileStats,
    descending: bool,
) -> Result<Vec<Split>> {
    let mut splits = splits.to_vec();
    let best = match stats.columns().first() {
        Some(ColumnStats::Value(values)) => values,
        Some(ColumnStats::Bounds { upper, .. }) if descending => upper,
        Some(ColumnStats::Bounds { lower, .. }) => lower,
        _ => return Ok(splits),
    };
    let order = make_comparator(best, best, SortOptions { descending, nulls_first: true })?;
    splits.sort_by(|left, right| order(left.file, right.file));
    Ok(splits)
}

/// The splits that one partition reads.
pub(super) struct SplitQueue {
    splits: Arc<[Split]>,
    next: Arc<AtomicUsize>,
    step: usize,
}

impl SplitQueue {
    /// Creates a queue that all partitions share, through the common position `next`.
    pub(super) fn shared(splits: Arc<[Split]>, next: Arc<AtomicUsize>) -> Self {
        Self { splits, next, step: 1 }
    }

    /// Creates a queue with a fixed round-robin share of the splits, for partitions that cannot
    /// share a queue, as when they run in different processes.
    pub(super) fn every_nth(splits: Arc<[Split]>, partition: usize, partitions: usize) -> Self {
        Self { splits, next: Arc::new(AtomicUsize::new(partition)), step: partitions }
    }

    pub(super) fn pop(&self) -> Option<Split> {
        self.splits.get(self.next.fetch_add(self.step, Ordering::Relaxed)).copied()
    }
}
