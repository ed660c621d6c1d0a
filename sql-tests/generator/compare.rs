//! Runs a statement on the session under test and on a reference, and compares the two results.

use std::fmt;

use clap::ValueEnum;
use delta_engine::SessionBuilder;
use tokio::runtime::Handle;

use crate::engines::{Engine, Fault, Rows};
use crate::render::render;
use crate::sql_text::{Dialect, list};
use crate::tables::{Setup, Table};
use crate::tree::Statement;
use crate::types::Field;

/// How many rows of an answer a report shows.
const MAX_SHOWN_ROWS: usize = 20;

/// The engine whose results are taken as correct.
#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Reference {
    Unoptimized,
    Duckdb,
    Spark,
}

impl Reference {
    /// Returns the dialect of the statements for the session under test.
    pub(crate) fn our_dialect(self) -> Dialect {
        if self == Self::Spark { Dialect::Spark } else { Dialect::Ours }
    }

    /// Returns the dialect of the statements for the reference.
    pub(crate) fn dialect(self) -> Dialect {
        if self == Self::Duckdb { Dialect::DuckDb } else { self.our_dialect() }
    }
}

/// The rows of a query, or for a DML statement the number of affected rows and the table
/// afterwards.
#[derive(Debug, Clone)]
pub(crate) struct Answer {
    rows: Vec<Vec<String>>,
    affected: Option<String>,
}

impl Answer {
    fn new(rows: Rows, fields: &[Field], affected: Option<String>) -> Self {
        let cell = |(index, text): (usize, Option<String>)| match (text, fields.get(index)) {
            (Some(text), Some((_, ty))) => ty.normalize(&text),
            (text, _) => text.unwrap_or_else(|| "NULL".to_owned()),
        };
        let rows = rows.into_iter().map(|row| row.into_iter().enumerate().map(cell).collect());
        Self { rows: rows.collect(), affected }
    }

    /// Returns whether both answers have the same rows and affected count, and the same sequence of
    /// values in the `ordered` columns.
    fn equals(&self, other: &Self, ordered: &[usize]) -> bool {
        let [ours, theirs] = [self, other].map(|answer| {
            let mut rows: Vec<_> = answer.rows.iter().collect();
            rows.sort();
            rows
        });
        let mut pairs = self.rows.iter().zip(&other.rows);
        self.affected == other.affected
            && ours == theirs
            && pairs.all(|(left, right)| ordered.iter().all(|at| left.get(*at) == right.get(*at)))
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(count) = &self.affected {
            write!(f, "{count} affected, leaving ")?;
        }
        let rows = self.rows.iter().take(MAX_SHOWN_ROWS).map(|row| format!("({})", row.join(", ")));
        write!(f, "{} rows: {}", self.rows.len(), list(rows))
    }
}

pub(crate) enum Verdict {
    Same { has_rows: bool },
    Refused(String),
    Failed(Failure),
}

#[derive(Debug, Clone)]
pub(crate) struct Failure {
    pub(crate) actual: Result<Answer, Fault>,
    pub(crate) expected: Result<Answer, Fault>,
}

impl Failure {
    /// Returns a short label by which to group failures that probably have the same cause.
    pub(crate) fn kind(&self) -> String {
        match (&self.actual, &self.expected) {
            (Ok(_), Ok(_)) => "wrong answer".to_owned(),
            (Err(fault), Ok(_)) => format!("under test, {}", message_prefix(fault)),
            (Ok(_), Err(fault)) => format!("in the reference, {}", message_prefix(fault)),
            (Err(_), Err(crash @ Fault::Crash(_))) => {
                format!("in the reference, {}", message_prefix(crash))
            }
            (Err(fault), Err(_)) => format!("on both sides, {}", message_prefix(fault)),
        }
    }

    pub(crate) fn is_wrong_answer(&self) -> bool {
        self.actual.is_ok() && self.expected.is_ok()
    }

    pub(crate) fn is_crash(&self) -> bool {
        [&self.actual, &self.expected].iter().any(|side| matches!(side, Err(Fault::Crash(_))))
    }
}

/// Returns the first words of a fault's message, without names and numbers.
fn message_prefix(fault: &Fault) -> String {
    let is_word = |word: &&str| {
        word.len() > 2 && word.trim_end_matches(':').chars().all(|c| c.is_ascii_alphabetic())
    };
    let message = fault.to_string();
    // Take more words of a crash, since internal errors share a fixed prefix before the panic's own
    // message.
    let words = if matches!(fault, Fault::Crash(_)) { 11 } else { 5 };
    message.split([' ', '"']).filter(is_word).take(words).collect::<Vec<_>>().join(" ")
}

/// The session under test and its reference, with the same tables.
pub(crate) struct Pair {
    setup: Setup,
    reference: Reference,
    tested: Engine,
    trusted: Engine,
}

impl Pair {
    pub(crate) fn new(
        setup: &Setup,
        reference: Reference,
        runtime: &Handle,
    ) -> Result<Self, Fault> {
        let tested = Engine::local(runtime, |session| match setup.memory_limit {
            Some(bytes) => session.with_memory_limit(bytes),
            None => session,
        })?;
        tested.run_all(&setup.script())?;
        let trusted = match reference {
            Reference::Unoptimized => {
                Engine::local(runtime, SessionBuilder::without_optimizations)?
            }
            Reference::Duckdb | Reference::Spark => Engine::Peer,
        };
        for table in &setup.tables {
            trusted.run_all(&table.plain_script(reference.dialect()))?;
        }
        Ok(Self { setup: setup.clone(), reference, tested, trusted })
    }

    /// Runs a statement on both engines and compares the results. Restores the tables afterwards,
    /// unless an engine crashed.
    pub(crate) fn compare(&self, statement: &Statement) -> Verdict {
        let actual = self.answer(&self.tested, self.reference.our_dialect(), statement);
        let expected = self.answer(&self.trusted, self.reference.dialect(), statement);
        let ordered = match statement {
            Statement::Query(query) => query.ordered_columns(),
            Statement::Change { .. } => Vec::new(),
        };
        // DuckDB and Spark support other statements than we do, so against them a refusal by only
        // one side is not a failure.
        let is_peer = self.reference != Reference::Unoptimized;
        match (&actual, &expected) {
            (Ok(actual), Ok(expected)) if actual.equals(expected, &ordered) => {
                Verdict::Same { has_rows: !actual.rows.is_empty() }
            }
            (Err(Fault::Refusal(why)), Err(Fault::Refusal(_))) => Verdict::Refused(why.clone()),
            (Err(Fault::Refusal(why)), Ok(_))
            | (Ok(_) | Err(Fault::Error(_)), Err(Fault::Refusal(why)))
                if is_peer =>
            {
                Verdict::Refused(why.clone())
            }
            _ => Verdict::Failed(Failure { actual, expected }),
        }
    }

    fn answer(
        &self,
        engine: &Engine,
        dialect: Dialect,
        statement: &Statement,
    ) -> Result<Answer, Fault> {
        let reply = engine.run(&render(statement, dialect))?;
        let name = match statement {
            Statement::Query(query) => return Ok(Answer::new(reply.rows, &query.fields(), None)),
            Statement::Change { table, .. } => table,
        };
        let table = self.setup.table(name);
        let affected = reply.rows.into_iter().flatten().next().flatten();
        let undo = match (reply.undo, engine) {
            (Some(restore), _) => vec![restore],
            (None, Engine::Local { .. }) => Vec::new(),
            (None, Engine::Peer) => {
                table.map(|table| table.plain_script(dialect)).unwrap_or_default()
            }
        };
        let fields = table.map(Table::fields).unwrap_or_default();
        let select = format!("SELECT {} FROM {name}", list(fields.iter().map(|(name, _)| *name)));
        let rows = engine.run(&select).and_then(|reply| engine.run_all(&undo).map(|()| reply.rows));
        let rows = rows.map_err(|fault| Fault::Crash(format!("after the change, {fault}")))?;
        Ok(Answer::new(rows, &fields, affected))
    }
}
