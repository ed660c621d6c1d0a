//! Which files to rewrite, and which of them together. Decided from the log alone.

use std::collections::{BTreeMap, HashSet};

use delta_log::{ColumnStats, FileList, Layout, LocalTimes, Snapshot, format_partition_value};

use crate::error::Result;
use crate::write::data_file::PartitionValues;

/// A file with a greater share of deleted rows is rewritten. This is Spark's default.
const MAX_DELETED: f64 = 0.05;

/// How many small files a partition gathers before they are packed unasked. This is Spark's default.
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
    /// Files with deletion vectors, and those at these positions.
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

#[derive(Debug, Clone)]
pub(super) struct Candidate {
    /// Its position in the list.
    pub index: usize,
    /// Estimated, without the deleted rows.
    pub bytes: u64,
    pub rows: Option<u64>,
    pub is_small: bool,
    pub local_times: LocalTimes,
    has_vector: bool,
    /// It has many deleted rows, or no statistics.
    is_worn: bool,
    layout: Layout,
}

/// A time without a zone is in a partition apart from every instant, since readers disagree on it.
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
            // A writer can only estimate the size, so its word counts that a file was full.
            is_small: file.size() < target / 2 && layout.filled_to < Some(target),
            has_vector: file.deletion_vector().is_some(),
            is_worn: lack_statistics[index] || deleted > MAX_DELETED,
            layout,
        });
    }
    Ok(partitions.into_values().collect())
}

/// Those of one partition's files whose rows are to be rearranged. One writer takes them all, so that
/// only its last file is small and a second run finds nothing to do.
pub(super) fn group(mut files: Vec<Candidate>, goal: &Goal, target: u64) -> Option<Vec<Candidate>> {
    let keys = goal.key_names();
    let needs_packing = |files: &[Candidate], fewest| {
        files.len() >= fewest || files.iter().any(|file| file.is_worn)
    };
    let is_needed = match goal {
        Goal::Pack { is_automatic } => {
            files.retain(|file| file.is_small || file.is_worn);
            needs_packing(&files, if *is_automatic { MIN_FOR_AUTO } else { 2 })
        }
        Goal::Purge(chosen) => {
            files.retain(|file| file.has_vector || chosen.contains(&file.index));
            true
        }
        Goal::Cluster { is_full: false, .. } => {
            let is_open = |file: &Candidate| {
                !file.layout.is_foreign
                    && (file.is_worn || (file.is_small && file.layout.keys == keys))
            };
            files.retain(|file| !file.layout.is_clustered || is_open(file));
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
                && !file.is_worn
                && file.layout.keys == keys
                && file.layout.run == files[0].layout.run
        }),
    };
    (is_needed && !files.is_empty()).then_some(files)
}

/// Splits files, in their order, into runs that end once they have `limit` bytes.
pub(super) fn in_runs(files: Vec<Candidate>, limit: u64) -> Vec<Vec<Candidate>> {
    let (mut runs, mut bytes) = (Vec::<Vec<_>>::new(), u64::MAX);
    for file in files {
        if bytes >= limit {
            runs.push(Vec::new());
            bytes = 0;
        }
        bytes = bytes.saturating_add(file.bytes);
        runs.last_mut().into_iter().for_each(|run| run.push(file.clone()));
    }
    runs
}
