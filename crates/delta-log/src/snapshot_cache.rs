//! Keeps the newest snapshots of tables between statements, so that each reads only new commits.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use delta_storage::TableStore;
use lru::LruCache;
use url::Url;

use crate::error::{ErrorKind, Result};
use crate::snapshot::{DecodedLog, Snapshot};

/// An entry keeps its local checkpoint open, so the limit on open files calls for a modest number.
const DEFAULT_MAX_TABLES: usize = 128;
const DEFAULT_MAX_BYTES: u64 = 1024 * 1024 * 1024;

/// The decoded logs of the tables that were used last. Clones share their entries.
///
/// Users with different credentials can share a cache. It holds no store and no progress, and an
/// entry is used only after the caller's own store has listed the log and has shown that the entry's
/// newest log file is still there, by its ETag or else by its size and time.
#[derive(Clone)]
pub struct SnapshotCache {
    entries: Arc<Mutex<LruCache<Key, Entry>>>,
    max_tables: usize,
    max_bytes: u64,
}

/// A table's URL, and whether the table is read from the disk directly.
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
    /// Holds up to 128 tables and about 1 GiB.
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
    /// Makes a cache of at most `max_tables`, whose file actions and fetched checkpoint pages take
    /// about `max_bytes` at most. The table that was used last stays whatever its size.
    pub fn new(max_tables: usize, max_bytes: u64) -> Self {
        Self { entries: Arc::new(Mutex::new(LruCache::unbounded())), max_tables, max_bytes }
    }

    /// Returns the table's newest version, which reads through `table` and reports to its progress.
    ///
    /// # Errors
    ///
    /// Fails as [`Snapshot::latest`] does, even if the table has an entry.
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
            // A user who is denied or cancels does not take the entry from the others.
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
