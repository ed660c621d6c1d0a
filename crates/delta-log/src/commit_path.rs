//! Configures a table with a custom log source, committer and post-commit hooks.

use std::sync::Arc;

use delta_storage::TableStore;

use crate::committer::{Committer, CustomCommitter};
use crate::hooks::{CustomHooks, PostCommitHook};
use crate::log_source::{CustomSource, LogSource};

/// Customizes how the log of a [`TableStore`] is read and committed to. Every snapshot and
/// transaction created from the returned store inherits the customization.
pub trait CommitPath: Sized {
    /// Replaces the default log source (listing `_delta_log`) and committer (put-if-absent). They
    /// are set together, because the source must find every commit that the committer has accepted.
    #[must_use]
    fn with_log(self, source: Arc<dyn LogSource>, committer: Arc<dyn Committer>) -> Self;

    /// Adds a post-commit hook, which runs after the table's existing hooks.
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
