//! The counts of files in a commit's actions.

use std::collections::HashSet;

use crate::actions::FileAction;

/// The net effect of some actions. A file that only gets a new deletion vector is neither added nor
/// removed.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct FileTotals {
    /// The size of each new file, in ascending order.
    pub added: Vec<u64>,
    /// The size of each removed file.
    pub removed: Vec<u64>,
    pub(super) vectors_added: u64,
    /// The old deletion vectors that were removed with their file, or replaced.
    pub(super) vectors_removed: u64,
    /// The old deletion vectors that were replaced.
    pub(super) vectors_updated: u64,
}

impl FileTotals {
    /// Counts the files in `actions`.
    pub fn of(actions: &[FileAction]) -> Self {
        let paths = |wanted: fn(&FileAction) -> bool| -> HashSet<_> {
            let actions = actions.iter().filter(|action| wanted(action));
            actions.map(|action| action.file().path()).collect()
        };
        let added = paths(|action| matches!(action, FileAction::Add(_)));
        let removed = paths(|action| matches!(action, FileAction::Remove(_)));
        let mut totals = Self::default();
        for action in actions {
            let has_vector = u64::from(action.file().deletion_vector.is_some());
            match action {
                FileAction::Add(file) => {
                    totals.vectors_added += has_vector;
                    totals.added.extend((!removed.contains(file.path())).then_some(file.size));
                }
                FileAction::Remove(file) if added.contains(file.path()) => {
                    totals.vectors_removed += has_vector;
                    totals.vectors_updated += has_vector;
                }
                FileAction::Remove(file) => {
                    totals.vectors_removed += has_vector;
                    totals.removed.push(file.size);
                }
                FileAction::Cdc(_) => {}
            }
        }
        totals.added.sort_unstable();
        totals
    }
}
