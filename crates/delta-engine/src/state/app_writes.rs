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
/// setting was last set, or the writes of the transaction that has.
#[derive(Debug, Clone, Default)]
pub(crate) struct AppWrites(Arc<Mutex<HashMap<Key, Vec<Fingerprint>>>>);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Claim {
    First,
    /// The same write has reserved the `txnVersion` before.
    Retry,
    /// A different write has reserved it.
    Taken,
}

/// The `txnVersion` that a transaction's first write has used, which covers its later writes too.
#[derive(Debug, Clone)]
pub(crate) struct AppUse {
    pub app_id: String,
    pub version: i64,
    /// Whether the table had the version already, so that the writes are skipped.
    pub is_repeat: bool,
    /// Whether the session has run the transaction before, so that its writes are known.
    pub is_retry: bool,
}

impl AppWrites {
    fn writes(&self) -> MutexGuard<'_, HashMap<Key, Vec<Fingerprint>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Reserves the `txnVersion` for `write`.
    pub(crate) fn claim(&self, key: &Key, write: Fingerprint) -> Claim {
        let mut writes = self.writes();
        match writes.get(key) {
            Some(earlier) if write.is_some() && earlier.contains(&write) => Claim::Retry,
            Some(_) => Claim::Taken,
            None => {
                writes.insert(key.clone(), vec![write]);
                Claim::First
            }
        }
    }

    /// Adds a further write of the transaction that has the `txnVersion`.
    pub(crate) fn join(&self, key: &Key, write: Fingerprint) {
        self.writes().entry(key.clone()).or_default().push(write);
    }

    /// Assigns the `txnVersion` to a write that has committed, replacing any failed write's claim.
    pub(crate) fn record(&self, key: Key, write: Fingerprint) {
        self.writes().insert(key, vec![write]);
    }
}
