//! Records which old row each written row is an update or a copy of. From that, a commit of several
//! statements derives its change data feed, and OPTIMIZE finds the copies of deleted rows.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Int64Type;

use crate::scan::split_row_id;

/// The most runs that one statement records, which take 32 MiB. Rows beyond them count as deleted
/// and inserted.
const MAX_RUNS: usize = 2 * 1024 * 1024;

/// The bit that turns a row id into the origin of an updated row. Without it, the row was copied.
const UPDATED: i64 = i64::MIN;

/// Consecutive rows of a new file that come from consecutive rows of an old one.
#[derive(Debug)]
pub(super) struct Run {
    position: u32,
    len: u32,
    /// The origin of the first row.
    origin: i64,
}

/// The origins of one statement's rows. A row without an origin was inserted.
#[derive(Debug, Default)]
pub(super) struct Lineage {
    /// The paths of the data files that the statement wrote.
    pub written: Vec<String>,
    runs: HashMap<String, Vec<Run>>,
    /// The path for each file number in an origin. Updated and copied rows are read by different
    /// scans, so the key also says whether the number is that of updated rows.
    sources: HashMap<(bool, usize), String>,
    /// Whether no run was left out for lack of room.
    is_complete: bool,
}

impl Lineage {
    /// Returns where the rows of the new file at `path` come from, if that is known for all rows.
    pub(super) fn of_file(&self, path: &str) -> Option<impl Iterator<Item = Descent<'_>>> {
        let runs = self.runs.get(path).filter(|_| self.is_complete)?;
        Some(runs.iter().filter_map(|run| self.descent(run)))
    }

    fn descent(&self, run: &Run) -> Option<Descent<'_>> {
        let is_updated = run.origin < 0;
        let (number, source_row) = split_row_id(run.origin & !UPDATED);
        let source = self.sources.get(&(is_updated, number))?;
        Some(Descent {
            position: run.position.into(),
            len: run.len.into(),
            source,
            source_row,
            is_updated,
        })
    }
}

/// Collects a [`Lineage`] from the writers of a statement.
#[derive(Debug, Clone, Default)]
pub(super) struct Recorder {
    lineage: Arc<Mutex<Lineage>>,
    runs: Arc<AtomicUsize>,
}

/// The runs of a file that is being written.
#[derive(Default)]
pub(super) struct OpenRuns {
    runs: Vec<Run>,
    rows: u64,
}

/// Returns the origins of new versions of the rows `ids`. The origin of a copy is the id itself.
pub(super) fn as_updated(ids: &ArrayRef) -> ArrayRef {
    Arc::new(ids.as_primitive::<Int64Type>().unary::<_, Int64Type>(|id| id | UPDATED))
}

impl Recorder {
    fn lineage(&self) -> MutexGuard<'_, Lineage> {
        self.lineage.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Notes the origins of the next rows of a file.
    pub(super) fn extend(&self, file: &mut OpenRuns, origins: &ArrayRef) {
        let room = MAX_RUNS.saturating_sub(self.runs.load(Ordering::Relaxed));
        let before = file.runs.len();
        for (position, origin) in (file.rows..).zip(origins.as_primitive::<Int64Type>()) {
            let (Some(origin), Ok(end)) = (origin, u32::try_from(position + 1)) else { continue };
            let position = end - 1;
            let continues = |run: &&mut Run| {
                run.position + run.len == position && run.origin + i64::from(run.len) == origin
            };
            if let Some(run) = file.runs.last_mut().filter(continues) {
                run.len += 1;
            } else if file.runs.len() - before < room {
                file.runs.push(Run { position, len: 1, origin });
            }
        }
        file.rows += origins.len() as u64;
        // A position that does not fit a run is lost too, so it uses up all room.
        let used = if file.rows > u32::MAX.into() { room } else { file.runs.len() - before };
        self.runs.fetch_add(used, Ordering::Relaxed);
    }

    pub(super) fn close(&self, file: OpenRuns, path: &str) {
        self.lineage().runs.insert(path.to_owned(), file.runs);
    }

    /// Tells which file has the `number` in the ids of updated rows, or else of copied rows.
    pub(super) fn name(&self, of_updates: bool, number: usize, path: &str) {
        self.lineage().sources.insert((of_updates, number), path.to_owned());
    }

    pub(super) fn take(&self) -> Lineage {
        let is_complete = self.runs.load(Ordering::Relaxed) < MAX_RUNS;
        Lineage { is_complete, ..std::mem::take(&mut self.lineage()) }
    }
}

/// Consecutive rows of a new file that stem from consecutive rows of an older one.
#[derive(Debug, Clone, Copy)]
pub(super) struct Descent<'a> {
    pub position: u64,
    pub len: u64,
    pub source: &'a str,
    pub source_row: u64,
    /// Whether any statement has updated the rows.
    pub is_updated: bool,
}

/// Follows the rows of the `live` files through all `statements` back to the `old` files, which the
/// table had before. Each file's result is in the order of its rows.
pub(super) fn trace<'a>(
    statements: &'a [Lineage],
    old: &HashSet<&str>,
    live: &HashSet<&str>,
) -> HashMap<&'a str, Vec<Descent<'a>>> {
    let uses = statements.iter().enumerate().flat_map(|(index, statement)| {
        statement.sources.values().map(move |path| (path.as_str(), index))
    });
    let last_use: HashMap<_, _> = uses.collect();
    let mut traced = HashMap::<&str, Vec<Descent>>::new();
    for (index, statement) in statements.iter().enumerate() {
        for (path, runs) in &statement.runs {
            let mut descents = Vec::new();
            for step in runs.iter().filter_map(|run| statement.descent(run)) {
                if old.contains(step.source) {
                    descents.push(step);
                } else if let Some(earlier) = traced.get(step.source) {
                    descents.extend(step.through(earlier));
                }
            }
            traced.insert(path, descents);
        }
        for path in statement.sources.values().map(String::as_str) {
            if last_use.get(path) == Some(&index) && !live.contains(path) {
                traced.remove(path);
            }
        }
    }
    traced
}

impl<'a> Descent<'a> {
    /// Returns where these rows stem from, given the descents of their source file.
    fn through(self, earlier: &[Self]) -> impl Iterator<Item = Self> {
        let (start, end) = (self.source_row, self.source_row + self.len);
        let first = earlier.partition_point(|part| part.position + part.len <= start);
        earlier[first..].iter().take_while(move |part| part.position < end).map(move |part| {
            let from = part.position.max(start);
            Self {
                position: self.position + (from - start),
                len: (part.position + part.len).min(end) - from,
                source: part.source,
                source_row: part.source_row + (from - part.position),
                is_updated: self.is_updated || part.is_updated,
            }
        })
    }
}
