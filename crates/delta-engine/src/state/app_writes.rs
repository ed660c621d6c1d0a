//! Tells the retry of a write from another write for which `txnVersion` was left set.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use url::Url;

/// An application's id, and the table that it writes to.
type Key = (String, Url);

/// Equal for a write and its retry. `None` for a write that is never a retry.
pub(crate) type Fingerprint = Option<blake3::Hash>;

/// The write to each table that has used the session's `txnVersion` since it was last set.
#[derive(Debug, Clone, Default)]
pub(crate) struct AppWrites(Arc<Mutex<HashMap<Key, Fingerprint>>>);

impl AppWrites {
    fn writes(&self) -> MutexGuard<'_, HashMap<Key, Fingerprint>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives the version to a write, and returns false if a different one has it already.
    pub(crate) fn claim(&self, key: &Key, write: Fingerprint) -> bool {
        let mut writes = self.writes();
        match writes.get(key) {
            Some(earlier) => write.is_some() && *earlier == write,
            None => writes.insert(key.clone(), write).is_none(),
        }
    }

    /// Gives the version to a write that has committed, in place of one that had failed.
    pub(crate) fn record(&self, key: Key, write: Fingerprint) {
        self.writes().insert(key, write);
    }
}
