//! Finds the files that a table borrows, that is, uses from another table's folder, as a shallow
//! clone does.

use std::collections::BTreeSet;

use delta_storage::{TableStore, uri};

use crate::error::Result;
use crate::file_list::DataFile;
use crate::snapshot::Snapshot;

/// The data files and deletion vectors that one table, the borrower, uses from another table's
/// folder. Paths are relative to that folder.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct BorrowedFiles {
    /// The files that the borrower's newest version needs.
    pub live: BTreeSet<String>,
    /// The files that the borrower's older versions need, within its retention period.
    pub retained: BTreeSet<String>,
}

impl BorrowedFiles {
    /// Whether no file is borrowed.
    pub fn is_empty(&self) -> bool {
        self.live.is_empty() && self.retained.is_empty()
    }

    /// Iterates over the live and the retained files. A file that is in both sets appears twice.
    pub fn iter(&self) -> impl Iterator<Item = &String> {
        self.live.iter().chain(&self.retained)
    }
}

impl Snapshot {
    /// Finds the files that this table uses in the folder of each of `owners`.
    ///
    /// # Errors
    ///
    /// Fails if the log cannot be read.
    pub async fn borrowed_from(&self, owners: &[TableStore]) -> Result<Vec<BorrowedFiles>> {
        let table = self.table();
        let live = self.files(None).await?;
        let retention = self.metadata().properties.deleted_file_retention();
        let since = table.environment().now().saturating_sub(retention);
        let removed = self.tombstones(&live, since).await?;

        let mut borrowed = vec![BorrowedFiles::default(); owners.len()];
        let live = live.iter().map(|file| (file, true));
        for (file, is_live) in live.chain(removed.iter().map(|file| (file, false))) {
            for url in urls_elsewhere(table, file)? {
                for (owner, files) in owners.iter().zip(&mut borrowed) {
                    // A URL that the owner's store cannot resolve is not one of the owner's files.
                    let path = owner.locate(&url).ok().and_then(|file| owner.relative(&file));
                    let files = if is_live { &mut files.live } else { &mut files.retained };
                    files.extend(path);
                }
            }
        }
        Ok(borrowed)
    }
}

/// Returns the URLs of a data file and its deletion vector, omitting paths that cannot lead outside
/// the table's folder.
fn urls_elsewhere(table: &TableStore, file: DataFile<'_>) -> Result<Vec<String>> {
    let vector = file.deletion_vector().map(|vector| vector.logged_path()).transpose()?.flatten();
    let may_leave = |path: &&str| {
        path.starts_with('/') || path.contains("../") || uri::split_absolute(path).is_some()
    };
    let paths = std::iter::once(file.path()).chain(vector.as_deref());
    Ok(paths.filter(may_leave).map(|path| table.absolute(path)).collect())
}
