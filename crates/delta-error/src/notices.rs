//! Informational messages that a successful statement shows to the user.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// After showing this many distinct notices, a session forgets them and may show them again.
const MAX_REMEMBERED: usize = 10_000;

/// The messages that a statement shows beside its result, such as how a file was read. Clones share
/// the same messages.
#[derive(Debug, Clone, Default)]
pub struct Notices {
    pending: Arc<Mutex<Vec<String>>>,
    shown: Arc<Mutex<HashSet<String>>>,
}

fn locked<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Notices {
    /// Returns an empty list for the next statement, which shares the record of notices already
    /// shown in this session.
    #[must_use]
    pub fn for_next_statement(&self) -> Self {
        Self { pending: Arc::default(), shown: Arc::clone(&self.shown) }
    }

    /// Adds a notice, unless the same notice is already pending.
    pub fn add(&self, notice: String) {
        let mut pending = locked(&self.pending);
        if !pending.contains(&notice) {
            pending.push(notice);
        }
    }

    /// Removes and returns all pending notices.
    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut locked(&self.pending))
    }

    /// Removes all pending notices, and returns those that this method has not yet returned in this
    /// session.
    pub fn take_new(&self) -> Vec<String> {
        let mut shown = locked(&self.shown);
        if shown.len() >= MAX_REMEMBERED {
            shown.clear();
        }
        self.take().into_iter().filter(|notice| shown.insert(notice.clone())).collect()
    }
}

/// Returns a count with its noun, as in `1 row` and `2 rows`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
