//! Row tracking: each row has an id, and the version that last changed it.
//!
//! A commit gives each new file a range of row ids and a default commit version. A row that is
//! copied to another file keeps its id and version in two hidden columns, which are NULL where the
//! file's defaults apply.

use std::collections::HashSet;

use delta_parquet::ParquetFile;
use delta_storage::TableStore;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Changes;
use crate::actions::{DomainMetadata, FileAction, FileEntry};
use crate::error::{Error, Result};
use crate::paths::identity;
use crate::snapshot::Snapshot;

const DOMAIN: &str = "delta.rowTracking";
const HIGH_WATER_MARK: &str = "rowIdHighWaterMark";

/// Returns `changes` extended to re-add every live file that has no row ids, so that the commit
/// which enables row tracking assigns ids to those files.
pub(super) async fn with_backfill(base: &Snapshot, changes: &Changes) -> Result<Changes> {
    let live = base.files(None).await?;
    let mut all = changes.clone();
    let touched: HashSet<_> =
        changes.actions.iter().map(|action| identity(action.file().path())).collect();
    let lacking = live.iter().filter(|file| {
        file.tracking_defaults().is_none() && !touched.contains(identity(file.path()))
    });
    all.actions.extend(
        lacking.map(|file| FileAction::Add(FileEntry { data_change: false, ..file.entry() })),
    );
    all.reads.push(live);
    Ok(all)
}

async fn count_rows(table: &TableStore, file: &FileEntry) -> Result<i64> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Count {
        num_records: i64,
    }
    Ok(match file.stats.as_deref().and_then(|stats| serde_json::from_str::<Count>(stats).ok()) {
        Some(count) => count.num_records,
        None => rows_in_footer(table, file).await?.cast_signed(),
    })
}

/// Returns the number of rows in a Parquet file, including the deleted ones.
pub(super) async fn rows_in_footer(table: &TableStore, file: &FileEntry) -> Result<u64> {
    let file = ParquetFile::open(&table.locate(&file.path)?, Some(file.size())).await?;
    Ok(file.metadata().file_metadata().num_rows().cast_unsigned())
}

/// Assigns row ids and the commit version to the files added by the commit after `previous`.
/// Returns the domain metadata with the new high-water mark, if any ids were assigned.
pub(super) async fn assign(
    table: &TableStore,
    previous: Option<&Snapshot>,
    actions: &mut [FileAction],
) -> Result<Option<DomainMetadata>> {
    let (version, recorded) = match previous {
        Some(previous) => (previous.version() + 1, previous.domain(DOMAIN).await?),
        None => (0, None),
    };
    let damaged = || Error::invalid_log("the last row id is not a number that others can follow");
    let parse = |text: String| {
        serde_json::from_str::<Value>(&text)
            .ok()
            .and_then(|domain| domain[HIGH_WATER_MARK].as_i64())
            .ok_or_else(damaged)
    };
    let before = recorded.map_or(Ok(-1), parse)?;
    let mut last = before;
    for action in actions {
        let FileAction::Add(file) = action else { continue };
        file.default_row_commit_version.get_or_insert(version.cast_signed());
        if file.base_row_id.is_none() {
            file.base_row_id = Some(last.checked_add(1).ok_or_else(damaged)?);
            last = last.checked_add(count_rows(table, file).await?).ok_or_else(damaged)?;
        }
    }
    Ok((last > before).then(|| DomainMetadata {
        domain: DOMAIN.to_owned(),
        configuration: json!({HIGH_WATER_MARK: last}).to_string(),
        removed: false,
    }))
}
