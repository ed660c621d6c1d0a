//! Tells what was detected and skipped, once.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::listing::InputFile;
use crate::output::counted;

const MAX_NOTICES: usize = 6;
const MAX_FINDINGS_IN_A_NOTICE: usize = 8;

/// Each different finding, with the order in which it came, its first file and its number of files.
#[derive(Default)]
pub(super) struct Findings(HashMap<String, (usize, String, u64)>);

impl Findings {
    pub(super) fn add(&mut self, finding: &str, file: &InputFile) {
        let position = self.0.len();
        self.0.entry(finding.to_owned()).or_insert_with(|| (position, file.to_string(), 0)).2 += 1;
    }

    pub(super) fn sentences(self) -> Vec<String> {
        let mut all: Vec<_> = self.0.into_iter().collect();
        all.sort_unstable_by_key(|(_, (position, ..))| *position);
        let groups = all.chunk_by(|(_, left), (_, right)| (&left.1, left.2) == (&right.1, right.2));
        let sentences = groups.map(|group| {
            let (_, (_, file, count)) = &group[0];
            let findings = group.iter().map(|(finding, _)| finding.clone()).collect();
            format!(
                "Read {}: {}.",
                some_files(file, *count),
                first_few(findings, MAX_FINDINGS_IN_A_NOTICE, "more finding").join("; ")
            )
        });
        first_few(sentences.collect(), MAX_NOTICES, "more notice")
    }
}

fn first_few(mut all: Vec<String>, most: usize, noun: &str) -> Vec<String> {
    let surplus = all.drain(most.min(all.len())..).count() as u64;
    all.extend((surplus > 0).then(|| format!("and {}", counted(surplus, noun))));
    all
}

/// `` `a.csv` and 2 other files ``
pub(super) fn some_files(first: &impl std::fmt::Display, count: u64) -> String {
    match count {
        0 | 1 => format!("`{first}`"),
        _ => format!("`{first}` and {}", counted(count - 1, "other file")),
    }
}

/// What the running statement has to say, and what a session's queries have said.
#[derive(Debug, Clone, Default)]
pub(crate) struct Notices {
    pending: Arc<Mutex<Vec<String>>>,
    told: Arc<Mutex<HashSet<String>>>,
}

fn locked<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Notices {
    /// For the next statement.
    pub(crate) fn renewed(&self) -> Self {
        Self { pending: Arc::default(), told: Arc::clone(&self.told) }
    }

    pub(crate) fn add(&self, sentence: String) {
        let mut pending = locked(&self.pending);
        if !pending.contains(&sentence) {
            pending.push(sentence);
        }
    }

    pub(crate) fn take(&self) -> Vec<String> {
        std::mem::take(&mut locked(&self.pending))
    }

    /// Only those that no earlier query has had.
    pub(crate) fn take_new(&self) -> Vec<String> {
        self.take()
            .into_iter()
            .filter(|sentence| locked(&self.told).insert(sentence.clone()))
            .collect()
    }
}
