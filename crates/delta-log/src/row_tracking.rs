//! Row tracking: each row has an id, and the version that last changed it.
//!
//! A commit gives each new file a range of ids and its own version. A row that moves to another file
//! takes both along, in two hidden columns that are NULL where the file's values hold.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::actions::{DomainMetadata, FileAction, FileEntry};
use crate::environment::Environment;
use crate::error::{Error, Result};
use crate::file_batch::number_at;
use crate::file_list::DataFile;
use crate::parquet_file::ParquetFile;
use crate::paths::identity;
use crate::properties::{Properties, ROW_TRACKING, ROW_TRACKING_SUSPENDED, TRACKING_COLUMNS};
use crate::snapshot::Snapshot;
use crate::storage::TableStore;
use crate::table_state::TableState;
use crate::transaction::Changes;

const DOMAIN: &str = "delta.rowTracking";
const MARK: &str = "rowIdHighWaterMark";

impl Properties {
    pub(crate) fn name_tracking_columns(&mut self, environment: &(dyn Environment + 'static)) {
        for (key, prefix) in
            TRACKING_COLUMNS.into_iter().zip(["_row-id-col-", "_row-commit-version-col-"])
        {
            if self.is_on(ROW_TRACKING) && self.get(key).is_none() {
                self.insert(key, format!("{prefix}{}", environment.new_id()));
            }
        }
    }
}

impl TableState {
    /// If rows keep their ids: the columns in which files hold the ids and the commit versions.
    pub fn tracking_columns(&self) -> Option<[&str; 2]> {
        let properties = &self.metadata.properties;
        let [id, version] = TRACKING_COLUMNS.map(|key| properties.get(key));
        (properties.is_on(ROW_TRACKING) && self.protocol.supports("rowTracking"))
            .then_some([id?, version?])
    }

    pub(crate) fn numbers_rows(&self) -> bool {
        self.protocol.supports("rowTracking")
            && !self.metadata.properties.is_on(ROW_TRACKING_SUSPENDED)
    }
}

impl DataFile<'_> {
    /// The id of the first row and the commit version of all, for rows that hold none of their own.
    pub fn tracking_defaults(&self) -> Option<(i64, i64)> {
        number_at(&self.batch.base_row_id, self.row)
            .zip(number_at(&self.batch.default_row_commit_version, self.row))
    }
}

/// Adds the files without ids again, so that the commit which turns tracking on gives them some.
pub(crate) async fn with_backfill(base: &Snapshot, changes: &Changes) -> Result<Changes> {
    let (live, mut all) = (base.files(None).await?, changes.clone());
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
        None => ParquetFile::open(&table.locate(&file.path)?, Some(file.size()))
            .await?
            .metadata()
            .file_metadata()
            .num_rows(),
    })
}

/// Numbers the rows of new files for the commit after `previous`. Returns the action that records the last id.
pub(crate) async fn assign(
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
            .and_then(|domain| domain[MARK].as_i64())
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
        configuration: json!({MARK: last}).to_string(),
        removed: false,
    }))
}
