//! Selects the files to rewrite and groups them, using only the log.

use std::collections::{BTreeMap, HashSet};

use delta_log::{ColumnStats, FileList, Layout, LocalTimes, Snapshot, format_partition_value};

use crate::error::Result;
use crate::write::data_file::PartitionValues;

/// A file is rewritten if more than this fraction of its rows is deleted. This is Spark's default.
const MAX_DELETED: f64 = 0.05;

/// The number of small files in a partition that triggers auto compaction. This is Spark's default.
const MIN_FOR_AUTO: usize = 50;

#[derive(Debug, Clone)]
pub(super) enum Goal {
    Pack {
        is_automatic: bool,
    },
    ZOrder(Vec<Vec<String>>),
    Cluster {
        keys: Vec<Vec<String>>,
        is_full: bool,
    },
    /// Rewrites the files with deletion vectors, and the files at these positions in the file list.
    Purge(HashSet<usize>),
}

impl Goal {
    pub(super) fn keys(&self) -> &[Vec<String>] {
        match self {
            Self::ZOrder(keys) | Self::Cluster { keys, .. } => keys,
            Self::Pack { .. } | Self::Purge(_) => &[],
        }
    }

    pub(super) fn key_names(&self) -> Vec<String> {
        self.keys().iter().map(|key| key.join(".")).collect()
    }
}

/// A data file that may be rewritten.
#[derive(Debug, Clone)]
pub(super) struct Candidate {
    /// The file's position in the file list.
    pub index: usize,
    /// The estimated size of the file without its deleted rows.
    pub bytes: u64,
    pub rows: Option<u64>,
    pub is_small: bool,
    pub local_times: LocalTimes,
    has_vector: bool,
    /// Whether the file has many deleted rows or lacks statistics, and so is rewritten at any size.
    needs_rewrite: bool,
    layout: Layout,
}

/// Groups `files` by partition. A timestamp partition value without a zone is never grouped with a
/// value that has one, since readers disagree on which instant it means.
pub(super) fn by_partition(
    snapshot: &Snapshot,
    files: &FileList,
    time_zone: &str,
) -> Result<Vec<Vec<Candidate>>> {
    let target = snapshot.metadata().properties.target_file_size();
    let stats = files.stats(&snapshot.schema().partition_leaves())?;
    let lack_statistics = files.lack_statistics(snapshot.state())?;
    let mut partitions = BTreeMap::<(PartitionValues, LocalTimes), Vec<_>>::new();
    for (index, (file, stored)) in files.iter().zip(stats.num_records()).enumerate() {
        let values = stats.columns().iter().map(|column| match column {
            ColumnStats::Value(values) => format_partition_value("", values, index),
            _ => Ok(None),
        });
        let deleted = stored
            .filter(|rows| *rows > 0)
            .map_or(0.0, |rows| file.deleted_rows() as f64 / rows as f64);
        let layout = file.layout();
        let local_times = file.local_times(snapshot.schema(), time_zone);
        let key = (values.collect::<Result<_, _>>()?, local_times.clone());
        partitions.entry(key).or_default().push(Candidate {
            index,
            local_times,
            bytes: (file.size() as f64 * (1.0 - deleted)) as u64,
            rows: stored
                .map(|rows| rows.saturating_sub(file.deleted_rows()).max(0).cast_unsigned()),
            // OPTIMIZE can only estimate a file's size while writing it. So a file that it tagged
            // as filled to at least the current target size does not count as small.
            is_small: file.size() < target / 2 && layout.filled_to < Some(target),
            has_vector: file.deletion_vector().is_some(),
            needs_rewrite: lack_statistics[index] || deleted > MAX_DELETED,
            layout,
        });
    }
    Ok(partitions.into_values().collect())
}

/// Selects the files of one partition to rewrite, or `None` if there is nothing to do. One writer
/// takes them all, so that only its last file is small and a second OPTIMIZE has no work.
pub(super) fn group(mut files: Vec<Candidate>, goal: &Goal, target: u64) -> Option<Vec<Candidate>> {
    let keys = goal.key_names();
    let needs_packing = |files: &[Candidate], fewest| {
        files.len() >= fewest || files.iter().any(|file| file.needs_rewrite)
    };
    let is_needed = match goal {
        Goal::Pack { is_automatic } => {
            files.retain(|file| file.is_small || file.needs_rewrite);
            needs_packing(&files, if *is_automatic { MIN_FOR_AUTO } else { 2 })
        }
        Goal::Purge(chosen) => {
            files.retain(|file| file.has_vector || chosen.contains(&file.index));
            true
        }
        Goal::Cluster { is_full: false, .. } => {
            let can_recluster = |file: &Candidate| {
                !file.layout.is_foreign
                    && (file.needs_rewrite || (file.is_small && file.layout.keys == keys))
            };
            files.retain(|file| !file.layout.is_clustered || can_recluster(file));
            needs_packing(&files, 2) || files.iter().any(|file| !file.layout.is_clustered)
        }
        Goal::Cluster { .. } | Goal::ZOrder(_) => !files.iter().all(|file| {
            let is_sized = file
                .layout
                .filled_to
                .map_or(files.len() == 1 && file.bytes <= 2 * target, |size| size == target);
            let is_marked = file.layout.is_clustered == matches!(goal, Goal::Cluster { .. });
            is_sized
                && is_marked
                && !file.needs_rewrite
                && file.layout.keys == keys
                && file.layout.run == files[0].layout.run
        }),
    };
    (is_needed && !files.is_empty()).then_some(files)
}

/// Splits files, in their order, into runs that end once they have `limit` bytes.
pub(super) fn in_runs(files: Vec<Candidate>, limit: u64) -> Vec<Vec<Candidate>> {
    let mut runs = Vec::<Vec<_>>::new();
    let mut bytes = u64::MAX;
    for file in files {
        if bytes >= limit {
            runs.push(Vec::new());
            bytes = 0;
        }
        bytes = bytes.saturating_add(file.bytes);
        if let Some(run) = runs.last_mut() {
            run.push(file);
        }
    }
    runs
}
