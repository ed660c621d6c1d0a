//! What a statement that succeeds has to tell the user.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// A session that has shown this many different notices forgets them, and may show one again.
const MAX_REMEMBERED: usize = 10_000;

/// Sentences that a statement shows beside its result, such as how a file was read. Clones share them.
#[derive(Debug, Clone, Default)]
pub struct Notices {
    pending: Arc<Mutex<Vec<String>>>,
    told: Arc<Mutex<HashSet<String>>>,
}

fn locked<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Notices {
    /// Returns an empty list for the next statement, which still knows what this session has shown.
    #[must_use]
    pub fn renewed(&self) -> Self {
        Self { pending: Arc::default(), told: Arc::clone(&self.told) }
    }

    /// Adds a sentence, unless the statement has it already.
    pub fn add(&self, sentence: String) {
        let mut pending = locked(&self.pending);
        if !pending.contains(&sentence) {
            pending.push(sentence);
        }
    }

    /// Removes and returns all sentences.
    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut locked(&self.pending))
    }

    /// Removes all sentences, and returns those that no earlier call in this session has returned.
    pub fn take_new(&self) -> Vec<String> {
        let mut told = locked(&self.told);
        if told.len() >= MAX_REMEMBERED {
            told.clear();
        }
        self.take().into_iter().filter(|sentence| told.insert(sentence.clone())).collect()
    }
}

/// Returns a count with its noun, as in `1 row` and `2 rows`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
