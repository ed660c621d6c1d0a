//! Parses the statements that start and end transactions and savepoints.

use delta_error::{Error, Result};

use super::words::modifier;
use crate::parser::Parser;

/// A statement that controls a transaction.
#[derive(Debug, Clone)]
pub enum TransactionControl {
    /// `BEGIN` or `START TRANSACTION`.
    Begin,
    /// `COMMIT`.
    Commit,
    /// `ROLLBACK`.
    Rollback,
    /// `SAVEPOINT`, with its name.
    Savepoint(String),
    /// `ROLLBACK TO SAVEPOINT`, with the savepoint's name.
    RollbackTo(String),
    /// `RELEASE SAVEPOINT`, with the savepoint's name.
    Release(String),
}

/// Parses what follows `verb`, which is the statement's first word in upper case.
pub(super) fn parse(verb: &str, parser: &mut Parser) -> Result<TransactionControl> {
    let savepoint = |parser: &mut Parser| {
        modifier(parser, "SAVEPOINT");
        parser.name()
    };
    match verb {
        "SAVEPOINT" => return parser.name().map(TransactionControl::Savepoint),
        "RELEASE" => return savepoint(parser).map(TransactionControl::Release),
        "START" => parser.expect("TRANSACTION")?,
        _ => drop(parser.accept_any(&["TRANSACTION", "WORK"])),
    }
    Ok(match verb {
        "COMMIT" => TransactionControl::Commit,
        "ROLLBACK" if parser.accept("TO") => TransactionControl::RollbackTo(savepoint(parser)?),
        "ROLLBACK" => TransactionControl::Rollback,
        _ if parser.is_end(0) => TransactionControl::Begin,
        _ => {
            return Err(Error::unsupported(format!("{verb} with `{}`", parser.upper()))
                .with_advice(
                    "Write BEGIN; before the statements of a transaction, and COMMIT; after them",
                )
                .at(parser.place()));
        }
    })
}
