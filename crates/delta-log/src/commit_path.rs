//! Gives a table its log source, committer and hooks.

use std::sync::Arc;

use delta_storage::TableStore;

use crate::committer::{Committer, CustomCommitter};
use crate::hooks::{CustomHooks, PostCommitHook};
use crate::log_source::{CustomSource, LogSource};

/// Sets how a [`TableStore`] is read and committed to. Each snapshot and transaction that starts
/// from the result does the same.
pub trait CommitPath: Sized {
    /// Replaces the listing of `_delta_log` and put-if-absent. The two come as a pair, because a
    /// commit that the committer has accepted must be found by the source.
    #[must_use]
    fn with_log(self, source: Arc<dyn LogSource>, committer: Arc<dyn Committer>) -> Self;

    /// Adds a hook after those that the table has.
    #[must_use]
    fn with_hook(self, hook: Arc<dyn PostCommitHook>) -> Self;
}

impl CommitPath for TableStore {
    fn with_log(self, source: Arc<dyn LogSource>, committer: Arc<dyn Committer>) -> Self {
        self.with_extension(CustomSource(source)).with_extension(CustomCommitter(committer))
    }

    fn with_hook(self, hook: Arc<dyn PostCommitHook>) -> Self {
        let mut hooks = self.extension::<CustomHooks>().cloned().unwrap_or_default();
        hooks.0.push(hook);
        self.with_extension(hooks)
    }
}
