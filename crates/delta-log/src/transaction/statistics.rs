//! Renews the statistics of data files from their footers, without rewriting the files.

use std::collections::BTreeSet;

use delta_parquet::ParquetFile;
use futures::{StreamExt, TryStreamExt};
use serde_json::Value;

use super::new_files::with_loose_bounds;
use super::{Changes, Transaction};
use crate::actions::{FileAction, FileEntry};
use crate::error::Result;
use crate::file_list::DataFile;
use crate::snapshot::Snapshot;
use crate::stats::StatsEncoder;

impl Transaction {
    /// Starts a transaction that adds each file again whose footer tells more than its statistics
    /// in the log, and returns it with the changes to commit.
    ///
    /// # Errors
    ///
    /// Fails if the table needs an unsupported writer feature, or the log or a footer cannot be read.
    pub async fn renew_statistics(base: &Snapshot) -> Result<(Self, Changes)> {
        let transaction = Self::new(base)?;
        let files = base.files(None).await?;
        let encoder = StatsEncoder::new(base.state());
        let steps: Vec<_> = files.iter().map(|file| renewed(file, &encoder)).collect();
        let steps = futures::stream::iter(steps).buffered(base.table().concurrency());
        let actions: Vec<_> = steps.try_collect().await?;
        let mut changes =
            Changes { actions: actions.into_iter().flatten().collect(), ..Changes::default() };
        changes.reads.push(files);
        Ok((transaction, changes))
    }
}

async fn renewed(file: DataFile<'_>, encoder: &StatsEncoder) -> Result<Option<FileAction>> {
    let footer = ParquetFile::open(&file.location()?, Some(file.size())).await?;
    let mut stats = encoder.of_foreign(&footer);
    let entry = file.entry();
    if subjects(Some(&stats)).is_subset(&subjects(entry.stats.as_deref())) {
        return Ok(None);
    }
    if entry.deletion_vector.is_some() {
        stats = with_loose_bounds(
            Some(&stats),
            footer.metadata().file_metadata().num_rows().cast_unsigned(),
        );
    }
    Ok(Some(FileAction::Add(FileEntry { stats: Some(stats), data_change: false, ..entry })))
}

/// Returns the path of each value in `stats`, such as `/minValues/id`.
fn subjects(stats: Option<&str>) -> BTreeSet<String> {
    let all: Value = stats.and_then(|stats| serde_json::from_str(stats).ok()).unwrap_or_default();
    let mut pending = vec![(String::new(), &all)];
    let mut paths = BTreeSet::new();
    while let Some((path, value)) = pending.pop() {
        match value {
            Value::Object(members) => {
                pending.extend(members.iter().map(|(key, value)| (format!("{path}/{key}"), value)))
            }
            Value::Null | Value::Bool(_) => {}
            _ => drop(paths.insert(path)),
        }
    }
    paths
}
