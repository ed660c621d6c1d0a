//! Configures a table with a custom log source, committer and post-commit hooks.

use std::sync::Arc;

use delta_storage::TableStore;

use crate::catalog_managed::{ManagedLog, ManagingCatalog};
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

    /// Makes this the store of a table with the feature `catalogManaged`, whose commits `catalog`
    /// ratifies. This takes the place of [`Self::with_log`].
    #[must_use]
    fn managed_by(self, catalog: Arc<dyn ManagingCatalog>) -> Self;

    /// Adds a post-commit hook, which runs after the table's existing hooks.
    #[must_use]
    fn with_hook(self, hook: Arc<dyn PostCommitHook>) -> Self;
}

impl CommitPath for TableStore {
    fn with_log(self, source: Arc<dyn LogSource>, committer: Arc<dyn Committer>) -> Self {
        self.with_extension(CustomSource(source)).with_extension(CustomCommitter(committer))
    }

    fn managed_by(self, catalog: Arc<dyn ManagingCatalog>) -> Self {
        let log = Arc::new(ManagedLog::new(catalog));
        self.with_extension(Arc::clone(&log)).with_extension(CustomSource(log))
    }

    fn with_hook(self, hook: Arc<dyn PostCommitHook>) -> Self {
        let mut hooks = self.extension::<CustomHooks>().cloned().unwrap_or_default();
        hooks.0.push(hook);
        self.with_extension(hooks)
    }
}
