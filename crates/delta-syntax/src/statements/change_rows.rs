//! Parses `DELETE`, `UPDATE`, `MERGE` and `RESTORE`.

use delta_error::{Error, ErrorClass, Result};

use super::Statement;
use super::head::embedded;
use super::words::{is_at_bracket, modifier};
use crate::ast::{Expr, Ident, Relation, Version, With};
use crate::names::TableName;
use crate::parser::Parser;

/// A `DELETE`, `UPDATE` or `MERGE` statement.
#[derive(Debug, Clone)]
pub struct ChangeRows {
    /// The target table.
    pub table: TableName,
    /// The table that the statement names, if a program has put another in its place.
    pub written_as: Option<TableName>,
    /// The target's alias. If the statement gives none, the table's unqualified name or its path.
    pub alias: Ident,
    /// The `WITH` clause that precedes the statement.
    pub with: Option<With>,
    /// The statements used as subqueries; see [`QueryText::embedded`](crate::QueryText::embedded).
    pub embedded: Vec<Statement>,
    /// The operation and its clauses.
    pub change: Change,
}

impl ChangeRows {
    /// Builds a statement that has no CTEs.
    pub fn new(table: TableName, alias: &str, change: Change) -> Self {
        let alias = Ident::new(alias);
        Self { table, written_as: None, alias, with: None, embedded: Vec::new(), change }
    }
}

/// The operation of a [`ChangeRows`] statement.
#[derive(Debug, Clone)]
pub enum Change {
    /// `DELETE`, with its `WHERE` predicate.
    Delete(Option<Predicate>),
    /// `UPDATE`, with its assignments and its `WHERE` predicate.
    Update(Vec<SetClause>, Option<Predicate>),
    /// `MERGE`.
    Merge(Box<MergeClauses>),
}

/// A condition, both parsed and as text.
#[derive(Debug, Clone)]
pub struct Predicate {
    /// The parsed condition.
    pub expr: Expr,
    /// The condition's SQL text, with double quotes replaced by single quotes or backticks. For
    /// `ERASE`, a placeholder that hides the condition.
    pub text: String,
}

/// An assignment: the path of a column or nested field, and its new value.
pub type SetClause = (Vec<String>, Expr);

/// The clauses of a `MERGE` statement.
#[derive(Debug, Clone)]
pub struct MergeClauses {
    /// Whether `WITH SCHEMA EVOLUTION` was given.
    pub evolves_schema: bool,
    /// The table or subquery after `USING`.
    pub source: Relation,
    /// The condition that matches source rows to target rows.
    pub on: Predicate,
    /// The `WHEN` clauses, in order.
    pub clauses: Vec<WhenClause>,
}

/// One `WHEN .. THEN ..` clause of a `MERGE`.
#[derive(Debug, Clone)]
pub struct WhenClause {
    /// The rows to which the clause applies.
    pub when: When,
    /// The additional condition after `AND`.
    pub condition: Option<Predicate>,
    /// The action after `THEN`.
    pub action: Action,
}

/// The rows to which a `MERGE` clause applies.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum When {
    /// `WHEN MATCHED`: target rows that match a source row.
    Matched,
    /// `WHEN NOT MATCHED [BY TARGET]`: source rows that match no target row.
    NotMatched,
    /// `WHEN NOT MATCHED BY SOURCE`: target rows that match no source row.
    NotMatchedBySource,
}

/// The action of a `MERGE` clause.
#[derive(Debug, Clone)]
pub enum Action {
    /// `DELETE`.
    Delete,
    /// `UPDATE SET *` or `INSERT *`.
    All,
    /// `UPDATE SET column = value, ..` or `INSERT (columns) VALUES (..)`.
    Set(Vec<SetClause>),
    /// `INSERT VALUES (..)` without a column list, which gives a value for every column.
    Values(Vec<Expr>),
}

/// A `RESTORE` statement.
#[derive(Debug, Clone)]
pub struct Restore {
    /// The table to restore.
    pub table: TableName,
    /// The version or timestamp to go back to.
    pub version: Version,
    /// The statements used as subqueries; see [`QueryText::embedded`](crate::QueryText::embedded).
    pub embedded: Vec<Statement>,
    /// Whether `DRY RUN` was given.
    pub is_dry_run: bool,
}

/// Parses the rest of a statement whose first keyword, `verb`, is DELETE, UPDATE or MERGE.
pub(super) fn parse(verb: &str, parser: &mut Parser, with: Option<With>) -> Result<ChangeRows> {
    let evolves_schema = verb == "MERGE" && parser.accept("WITH SCHEMA EVOLUTION");
    match verb {
        "DELETE" => parser.expect("FROM")?,
        "MERGE" => parser.expect("INTO")?,
        _ => {}
    }
    let table = parser.table_name()?;
    if parser.version()?.is_some() {
        return Err(Error::invalid(
            "only the newest version of a table can be changed. RESTORE brings an old one back",
        ));
    }
    let has_alias = parser.is_name(0)
        && !parser.is_any(0, &["SET", "WHERE", "USING", "LIMIT", "ORDER", "RETURNING"]);
    let alias = if parser.accept("AS") || has_alias {
        parser.ident()?
    } else {
        Ident::new(table.default_alias())
    };
    let change = match verb {
        "DELETE" => Change::Delete(filter(parser)?),
        "UPDATE" => Change::Update(
            parser.expect("SET").and_then(|()| parser.list(set_clause))?,
            filter(parser)?,
        ),
        _ => Change::Merge(Box::new(merge(parser, evolves_schema)?)),
    };
    match parser.accept_any(&["LIMIT", "ORDER", "RETURNING"]) {
        Some(clause) => Err(Error::unsupported(format!("{clause} in {verb}"))),
        None => Ok(ChangeRows {
            table,
            written_as: None,
            alias,
            with,
            embedded: embedded(parser)?,
            change,
        }),
    }
}

fn predicate(parser: &mut Parser) -> Result<Predicate> {
    let (expr, text) = parser.with_text(Parser::expr)?;
    Ok(Predicate { expr, text })
}

fn filter(parser: &mut Parser) -> Result<Option<Predicate>> {
    if let Some(clause) = parser.accept_any(&["USING", "FROM"]) {
        return Err(Error::unsupported(format!("{clause} with another table"))
            .with_advice("Use a subquery in WHERE, or MERGE"));
    }
    parser.accept("WHERE").then(|| predicate(parser)).transpose()
}

fn set_clause(parser: &mut Parser) -> Result<SetClause> {
    let column = parser.path()?;
    parser.expect("=")?;
    Ok((column, parser.expr()?))
}

fn merge(parser: &mut Parser, evolves_schema: bool) -> Result<MergeClauses> {
    parser.expect("USING")?;
    let rows = parser.relation_primary()?;
    parser.expect("ON")?;
    let mut merge =
        MergeClauses { evolves_schema, source: rows, on: predicate(parser)?, clauses: Vec::new() };
    while parser.accept("WHEN") {
        let is_negated = parser.accept("NOT");
        parser.expect("MATCHED")?;
        let when = if !is_negated {
            When::Matched
        } else if parser.accept("BY SOURCE") {
            When::NotMatchedBySource
        } else {
            When::NotMatched
        };
        let _ = when == When::NotMatched && parser.accept("BY TARGET");
        let condition = parser.accept("AND").then(|| predicate(parser)).transpose()?;
        parser.expect("THEN")?;
        merge.clauses.push(WhenClause { when, condition, action: action(parser, when)? });
    }
    Ok(merge)
}

fn action(parser: &mut Parser, when: When) -> Result<Action> {
    if when != When::NotMatched {
        if parser.accept("DELETE") {
            return Ok(Action::Delete);
        }
        if !parser.accept("UPDATE SET") {
            return Err(parser.expected(&["UPDATE SET", "DELETE"]));
        }
        return if when == When::Matched && parser.accept("*") {
            Ok(Action::All)
        } else {
            parser.list(set_clause).map(Action::Set)
        };
    }
    parser.expect("INSERT")?;
    if parser.accept("*") {
        return Ok(Action::All);
    }
    let columns = is_at_bracket(parser).then(|| parser.bracketed(Parser::path)).transpose()?;
    parser.expect("VALUES")?;
    let values = parser.bracketed(Parser::expr)?;
    match columns {
        None => Ok(Action::Values(values)),
        Some(columns) if columns.len() == values.len() => {
            Ok(Action::Set(columns.into_iter().zip(values).collect()))
        }
        Some(columns) => Err(Error::new(
            ErrorClass::InsertColumnArityMismatch,
            format!("INSERT lists {} columns and {} values", columns.len(), values.len()),
        )),
    }
}

/// Parses what follows `RESTORE`.
pub(super) fn parse_restore(parser: &mut Parser) -> Result<Statement> {
    modifier(parser, "TABLE");
    let table = parser.table_name()?;
    parser.accept("TO");
    let version: Option<Version> = parser.version()?;
    match version {
        Some(version) => Ok(Statement::Restore(Box::new(Restore {
            table,
            version,
            embedded: embedded(parser)?,
            is_dry_run: parser.accept("DRY RUN"),
        }))),
        None => Err(parser.expected(&["VERSION AS OF", "TIMESTAMP AS OF"])),
    }
}
