//! Shrinks a failing statement and its tables, and prints them as a script.

use std::fmt;
use std::time::{Duration, Instant};

use tokio::runtime::Handle;

use crate::compare::{Failure, Pair, Reference, Verdict};
use crate::engines::Fault;
use crate::render::render;
use crate::shrink::Shrink;
use crate::tables::Setup;
use crate::tree::Statement;
use crate::validity::is_valid;

/// Limits the time for shrinking, since each candidate for a statement that hangs may run until the
/// timeout.
const MAX_SHRINK_TIME: Duration = Duration::from_secs(300);

pub(crate) struct Case {
    pub(crate) setup: Setup,
    pub(crate) statement: Statement,
    pub(crate) reference: Reference,
    pub(crate) failure: Failure,
}

impl Case {
    /// Shrinks the statement and the tables in turn, until no smaller version fails in the same
    /// way, `attempts` candidates have run, or the time is up.
    pub(crate) fn shrink(&mut self, attempts: usize, runtime: &Handle) {
        let started = Instant::now();
        let mut attempts = 0..attempts;
        let mut may_try = || attempts.next().is_some() && started.elapsed() < MAX_SHRINK_TIME;
        // Reuse one pair of sessions for the smaller statements, since creating their tables takes
        // longer than querying them.
        let mut pair = None;
        loop {
            let mut statement = self.statement.clone();
            let has_shrunk = shrink_pass(&mut statement, |candidate| {
                is_valid(candidate, &self.setup)
                    && may_try()
                    && self.try_candidate(self.setup.clone(), candidate.clone(), &mut pair, runtime)
            });
            pair = None;
            let mut setup = self.setup.clone();
            let has_shrunk_tables = shrink_pass(&mut setup, |candidate| {
                is_valid(&statement, candidate)
                    && may_try()
                    && self.try_candidate(candidate.clone(), statement.clone(), &mut None, runtime)
            });
            if !has_shrunk && !has_shrunk_tables {
                return;
            }
        }
    }

    /// Runs a candidate. If it fails in the same way as this case, replaces this case with it and
    /// returns true. `pair` caches the sessions and their tables for the next candidate.
    fn try_candidate(
        &mut self,
        setup: Setup,
        statement: Statement,
        pair: &mut Option<Pair>,
        runtime: &Handle,
    ) -> bool {
        if pair.is_none() {
            *pair = Pair::new(&setup, self.reference, runtime).ok();
        }
        let Some(Verdict::Failed(failure)) = pair.as_ref().map(|pair| pair.compare(&statement))
        else {
            return false;
        };
        if failure.is_crash() {
            *pair = None;
        }
        let is_same = failure.kind() == self.failure.kind();
        if is_same {
            *self = Self { setup, statement, failure, reference: self.reference };
        }
        is_same
    }
}

/// Makes one pass over the smaller versions of `value`, keeps each that still fails, and returns
/// whether `value` changed. After keeping one, continues at the same position in the new list,
/// since the earlier candidates have mostly been tried.
fn shrink_pass<T: Shrink>(value: &mut T, mut still_fails: impl FnMut(&T) -> bool) -> bool {
    let mut start = 0;
    let mut has_changed = false;
    while let Some((index, smaller)) =
        value.smaller().into_iter().enumerate().skip(start).find(|(_, next)| still_fails(next))
    {
        *value = smaller;
        start = index;
        has_changed = true;
    }
    has_changed
}

/// Formats the case as a script for the shell, with the actual and expected results in comments.
impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(bytes) = self.setup.memory_limit {
            writeln!(f, "-- with --memory-limit {bytes}")?;
        }
        for sql in self.setup.script() {
            writeln!(f, "{sql};")?;
        }
        writeln!(f, "{};", render(&self.statement, self.reference.our_dialect()))?;
        if let Statement::Change { table, .. } = self.statement {
            writeln!(f, "SELECT * FROM {table};")?;
        }
        if self.reference == Reference::Duckdb {
            writeln!(f, "-- in DuckDB: {}", render(&self.statement, self.reference.dialect()))?;
        }
        let Failure { actual, expected } = &self.failure;
        for (label, side) in [("actual:  ", actual), ("expected:", expected)] {
            let text = side.as_ref().map_or_else(Fault::to_string, ToString::to_string);
            writeln!(f, "-- {label} {}", text.replace('\n', "\n--   "))?;
        }
        Ok(())
    }
}
