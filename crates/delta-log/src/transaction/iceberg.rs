//! Checks that a table's data files are readable by Iceberg before a commit enables Iceberg
//! compatibility or UniForm.

use std::collections::HashSet;

use delta_error::ErrorClass;

use super::{Changes, Transaction};
use crate::actions::{FileAction, FileEntry};
use crate::error::{Error, Result};
use crate::file_list::DataFile;

/// The tag that Spark sets on a file written under `icebergCompatV2`.
pub(super) const TAG: &str = "ICEBERG_COMPAT_VERSION";

fn is_tagged(file: &FileEntry) -> bool {
    file.tags.get(TAG).is_some_and(|version| version.as_deref() == Some("2"))
        && file.deletion_vector.is_none()
}

impl DataFile<'_> {
    /// Returns whether the file has no deletion vector and is tagged as written under
    /// `icebergCompatV2`, which promises field ids, stored partition columns and a row count.
    pub fn suits_iceberg(&self) -> bool {
        is_tagged(&self.entry())
    }
}

impl Transaction {
    /// If the commit enables Iceberg compatibility or UniForm, checks the table's files and returns
    /// `changes` with those files added to its reads, so that a concurrent change of files
    /// conflicts. Otherwise returns `None`.
    pub(super) async fn check_for_iceberg(&self, changes: &Changes) -> Result<Option<Changes>> {
        let base = self.base.as_ref();
        let starts_metadata = self.state.metadata.properties.has_iceberg_metadata()
            && !base.is_some_and(|base| base.metadata().properties.has_iceberg_metadata());
        let starts_compatibility = self.state.is_iceberg_compatible()
            && !base.is_some_and(|base| base.state().is_iceberg_compatible());
        if !starts_metadata && !starts_compatibility {
            return Ok(None);
        }
        let is_unfit = |file: &FileEntry| {
            if starts_metadata { !is_tagged(file) } else { file.deletion_vector.is_some() }
        };
        let mut removed = HashSet::new();
        let mut has_unfit = false;
        let mut all = changes.clone();
        for action in &changes.actions {
            match action {
                FileAction::Add(file) => has_unfit |= is_unfit(file),
                _ => drop(removed.insert(action.file().path())),
            }
        }
        if let Some(base) = base {
            let live = base.files(None).await?;
            has_unfit |=
                live.iter().any(|file| !removed.contains(file.path()) && is_unfit(&file.entry()));
            all.reads.push(live);
        }
        if has_unfit {
            Err(Error::refused(
                ErrorClass::DeltaIcebergCompatViolation,
                "its files were not written for Iceberg readers. REORG TABLE .. APPLY (UPGRADE UNIFORM (ICEBERG_COMPAT_VERSION = 2)) rewrites them, and turns UniForm on",
            ))
        } else {
            Ok(Some(all))
        }
    }
}
