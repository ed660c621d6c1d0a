//! Caches the latest snapshot of each table, so that a statement reads only the commits that are
//! new.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use delta_storage::TableStore;
use lru::LruCache;
use url::Url;

use crate::error::{ErrorKind, Result};
use crate::snapshot::{DecodedLog, Snapshot};

/// The default number of cached tables. Each entry keeps its local checkpoint file open, so this
/// must stay well below the limit on open files.
const DEFAULT_MAX_TABLES: usize = 128;
const DEFAULT_MAX_BYTES: u64 = 1024 * 1024 * 1024;

/// An LRU cache of decoded table logs. Clones share the same entries.
///
/// Users with different credentials can share a cache, because it holds no object store and no
/// progress reporter. An entry is used only after the caller's store has listed the log and
/// confirmed that the entry's newest log file is unchanged, by ETag or else by size and
/// modification time.
#[derive(Clone)]
pub struct SnapshotCache {
    entries: Arc<Mutex<LruCache<Key, Entry>>>,
    max_tables: usize,
    max_bytes: u64,
}

/// A table's URL, and whether the table is read from the local disk without an object store.
type Key = (Url, bool);

#[derive(Clone)]
struct Entry {
    log: Arc<DecodedLog>,
    commit_bytes: u64,
}

impl Entry {
    fn bytes(&self) -> u64 {
        self.commit_bytes + self.log.checkpoint_bytes()
    }
}

impl Default for SnapshotCache {
    /// Creates a cache that holds up to 128 tables and about 1 GiB.
    fn default() -> Self {
        Self::new(DEFAULT_MAX_TABLES, DEFAULT_MAX_BYTES)
    }
}

impl fmt::Debug for SnapshotCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SnapshotCache({} tables)", self.entries().len())
    }
}

impl SnapshotCache {
    /// Creates a cache of at most `max_tables` tables, whose file actions and fetched checkpoint
    /// pages take at most about `max_bytes`. The most recently used table is kept regardless of its
    /// size.
    pub fn new(max_tables: usize, max_bytes: u64) -> Self {
        Self { entries: Arc::new(Mutex::new(LruCache::unbounded())), max_tables, max_bytes }
    }

    /// Returns the table's latest snapshot, which uses the store and progress reporter of `table`.
    ///
    /// # Errors
    ///
    /// Fails as [`Snapshot::latest`] does, even if the table is cached.
    pub async fn latest(&self, table: &TableStore) -> Result<Snapshot> {
        let key = (table.url().clone(), table.is_local());
        let earlier = self.entries().peek(&key).cloned();
        let outcome = match &earlier {
            Some(entry) => Snapshot::attach(table, Arc::clone(&entry.log)).refresh().await,
            None => Snapshot::latest(table).await,
        };
        match &outcome {
            Ok(snapshot) => {
                let log = snapshot.decoded_log();
                let unchanged = earlier.filter(|entry| Arc::ptr_eq(&entry.log, log));
                let changed = || Entry { log: Arc::clone(log), commit_bytes: log.commit_bytes() };
                self.insert(key, unchanged.unwrap_or_else(changed));
            }
            Err(error) if error.kind() == ErrorKind::NotATable => drop(self.entries().pop(&key)),
            // Keep the entry: one user's permission error or cancellation must not evict it for
            // other users.
            Err(_) => {}
        }
        outcome
    }

    fn insert(&self, key: Key, entry: Entry) {
        let mut entries = self.entries();
        entries.put(key, entry);
        let mut bytes: u64 = entries.iter().map(|(_, entry)| entry.bytes()).sum();
        while (entries.len() > self.max_tables || (bytes > self.max_bytes && entries.len() > 1))
            && let Some((_, oldest)) = entries.pop_lru()
        {
            bytes = bytes.saturating_sub(oldest.bytes());
        }
    }

    fn entries(&self) -> MutexGuard<'_, LruCache<Key, Entry>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
