//! A statement that failed: makes it as small as possible, and prints it as a script.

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

/// Each smaller version of a statement that hangs may take a whole timeout.
const MAX_SHRINK_TIME: Duration = Duration::from_secs(300);

pub(crate) struct Case {
    pub(crate) setup: Setup,
    pub(crate) statement: Statement,
    pub(crate) reference: Reference,
    pub(crate) failure: Failure,
}

impl Case {
    /// Takes each step that keeps the failure, until there is none or `attempts` candidates have run.
    pub(crate) fn shrink(&mut self, attempts: usize, runtime: &Handle) {
        let started = Instant::now();
        let mut attempts = 0..attempts;
        let mut may_try = || attempts.next().is_some() && started.elapsed() < MAX_SHRINK_TIME;
        // Candidates for the statement share their tables, which take longer to make than to query.
        let mut pair = None;
        loop {
            let mut statement = self.statement.clone();
            let has_shrunk = descend(&mut statement, |candidate| {
                is_valid(candidate, &self.setup)
                    && may_try()
                    && self.adopt(self.setup.clone(), candidate.clone(), &mut pair, runtime)
            });
            pair = None;
            let mut setup = self.setup.clone();
            let has_shrunk_tables = descend(&mut setup, |candidate| {
                is_valid(&statement, candidate)
                    && may_try()
                    && self.adopt(candidate.clone(), statement.clone(), &mut None, runtime)
            });
            if !has_shrunk && !has_shrunk_tables {
                return;
            }
        }
    }

    /// Becomes the candidate if that fails in the same way. `pair` keeps its tables for the next one.
    fn adopt(
        &mut self,
        setup: Setup,
        statement: Statement,
        pair: &mut Option<Pair>,
        runtime: &Handle,
    ) -> bool {
        if pair.is_none() {
            *pair = Pair::new(&setup, self.reference, runtime).ok();
        }
        let Some(Verdict::Failed(failure)) = pair.as_ref().map(|pair| pair.judge(&statement))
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

/// One pass over the candidates. After a success it goes on at the same position, since the
/// candidates before it have mostly been tried. Returns whether the value changed.
fn descend<T: Shrink>(value: &mut T, mut still_fails: impl FnMut(&T) -> bool) -> bool {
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

/// A script for the shell, with both answers in comments.
impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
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
