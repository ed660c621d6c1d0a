//! Distinguishes the retry of a write from a different write for which `txnVersion` was left set.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use url::Url;

/// A `txnAppId` and the URL of the table that is written.
type Key = (String, Url);

/// A hash of a write's statement and inputs, which is equal for the write and its retry. `None` for
/// a write that is never a retry.
pub(crate) type Fingerprint = Option<blake3::Hash>;

/// For each application and table, the write that has used the session's `txnVersion` since that
/// setting was last set.
#[derive(Debug, Clone, Default)]
pub(crate) struct AppWrites(Arc<Mutex<HashMap<Key, Fingerprint>>>);

impl AppWrites {
    fn writes(&self) -> MutexGuard<'_, HashMap<Key, Fingerprint>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Reserves the `txnVersion` for `write`. Returns false if a different write has reserved it.
    pub(crate) fn claim(&self, key: &Key, write: Fingerprint) -> bool {
        let mut writes = self.writes();
        match writes.get(key) {
            Some(earlier) => write.is_some() && *earlier == write,
            None => writes.insert(key.clone(), write).is_none(),
        }
    }

    /// Assigns the `txnVersion` to a write that has committed, replacing any failed write's claim.
    pub(crate) fn record(&self, key: Key, write: Fingerprint) {
        self.writes().insert(key, write);
    }
}
