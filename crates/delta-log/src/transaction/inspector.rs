//! What a commit needs from a query engine in order to check conflicts row by row.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use delta_storage::TableStore;
use futures::future::BoxFuture;
use roaring::RoaringTreemap;

use super::Transaction;
use crate::actions::FileEntry;
use crate::error::Result;
use crate::file_list::FileList;
use crate::snapshot::Snapshot;

/// Physical row numbers, keyed by the index of their file in a list.
pub type RowsByFile = HashMap<usize, RoaringTreemap>;

/// Some rows of data files. A file without an entry in `only` or `except` stands for all of its
/// live rows.
#[derive(Debug)]
#[non_exhaustive]
pub struct RowSet {
    /// The files that hold the rows.
    pub files: FileList,
    /// Exactly these rows, regardless of the file's deletion vector.
    pub only: RowsByFile,
    /// The file's live rows, without these.
    pub except: RowsByFile,
}

/// A file, and the numbers of some of its rows or `None` for all live rows.
pub(super) type FileRows = (FileEntry, Option<RoaringTreemap>);

impl RowSet {
    pub(super) fn of(table: &TableStore, rows: impl IntoIterator<Item = FileRows>) -> Result<Self> {
        let (files, rows): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
        let only = rows.into_iter().enumerate().filter_map(|(index, rows)| Some((index, rows?)));
        Ok(Self {
            files: FileList::of_entries(table, &files)?,
            only: only.collect(),
            except: HashMap::new(),
        })
    }
}

/// Reads rows for a commit that has lost a race. It is not called otherwise.
pub trait RowInspector: fmt::Debug + Send + Sync {
    /// Returns whether one of `rows` satisfies the [row predicate](FileList::row_predicate) of one
    /// of `reads`. In doubt, the answer must be true.
    fn matches_any<'a>(
        &'a self,
        reads: &'a [FileList],
        rows: &'a RowSet,
    ) -> BoxFuture<'a, Result<bool>>;

    /// Finds a separate copy of each of `rows` in `among`. A copy has the same values in the columns
    /// of `table`, and the same row id. Returns `None` if that fails or takes too much memory.
    fn locate<'a>(
        &'a self,
        table: &'a Snapshot,
        rows: &'a RowSet,
        among: &'a RowSet,
    ) -> BoxFuture<'a, Result<Option<RowsByFile>>>;
}

impl Transaction {
    /// Lets the commit reconcile its changes with concurrent changes to other rows of the same
    /// files. Without an inspector, it detects conflicts by file.
    #[must_use]
    pub fn with_inspector(self, inspector: Arc<dyn RowInspector>) -> Self {
        Self { inspector: Some(inspector), ..self }
    }

    /// Declares that the commit consists of independent rewrites. Each group has the paths of some
    /// removed files, and of the added files that hold exactly their rows. With an inspector, rows
    /// that are concurrently deleted are then hidden in the group's new files, or else the group is
    /// left out of the commit.
    #[must_use]
    pub fn with_rewrite_groups(self, groups: Vec<Vec<String>>) -> Self {
        Self { groups: groups.into(), ..self }
    }
}
