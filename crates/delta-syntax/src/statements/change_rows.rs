//! Parses `DELETE`, `UPDATE`, `MERGE` and `RESTORE`.

use delta_error::{Error, ErrorClass, Result};
use sqlparser::ast::{Expr, Ident, TableFactor, TableVersion, With};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::Statement;
use super::source::Source;
use super::words::{
    accept, accept_all, accept_any, bracketed, expect, is_at_bracket, list, modifier, path,
    table_name,
};
use crate::dialect::tokens::is_word;
use crate::names::TableName;

/// A `DELETE`, `UPDATE` or `MERGE` statement.
#[derive(Debug, Clone)]
pub struct ChangeRows {
    /// The target table.
    pub table: TableName,
    /// The target's alias. If the statement gives none, the table's unqualified name or its path.
    pub alias: Ident,
    /// The `WITH` clause that precedes the statement.
    pub with: Option<With>,
    /// The statements used as subqueries; see [`QueryText::embedded`](crate::QueryText::embedded).
    pub embedded: Vec<Statement>,
    /// The operation and its clauses.
    pub change: Change,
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
    pub source: TableFactor,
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
    pub version: TableVersion,
    /// The statements used as subqueries; see [`QueryText::embedded`](crate::QueryText::embedded).
    pub embedded: Vec<Statement>,
    /// Whether `DRY RUN` was given.
    pub is_dry_run: bool,
}

/// Parses the rest of a statement whose first keyword, `verb`, is DELETE, UPDATE or MERGE.
pub(super) fn parse(
    verb: &str,
    parser: &mut Parser,
    source: &Source,
    with: Option<With>,
) -> Result<ChangeRows> {
    let evolves_schema = verb == "MERGE" && accept_all(parser, &["WITH", "SCHEMA", "EVOLUTION"]);
    match verb {
        "DELETE" => expect(parser, "FROM")?,
        "MERGE" => expect(parser, "INTO")?,
        _ => {}
    }
    let table = table_name(parser)?;
    if parser.maybe_parse_table_version()?.is_some() {
        return Err(Error::invalid(
            "only the newest version of a table can be changed. RESTORE brings an old one back",
        ));
    }
    let next = &parser.peek_token_ref().token;
    let has_alias = matches!(next, Token::Word(_))
        && !["SET", "WHERE", "USING", "LIMIT", "ORDER", "RETURNING"]
            .iter()
            .any(|word| is_word(next, word));
    let alias = if accept(parser, "AS") || has_alias {
        parser.parse_identifier()?
    } else {
        Ident::with_quote('`', table.default_alias())
    };
    let change = match verb {
        "DELETE" => Change::Delete(filter(parser, source)?),
        "UPDATE" => Change::Update(
            expect(parser, "SET").and_then(|()| list(parser, set_clause))?,
            filter(parser, source)?,
        ),
        _ => Change::Merge(Box::new(merge(parser, source, evolves_schema)?)),
    };
    match accept_any(parser, &["LIMIT", "ORDER", "RETURNING"]) {
        Some(clause) => Err(Error::unsupported(format!("{clause} in {verb}"))),
        None => Ok(ChangeRows { table, alias, with, embedded: source.embedded.clone(), change }),
    }
}

fn predicate(parser: &mut Parser, source: &Source) -> Result<Predicate> {
    let (expr, text) = source.with_text(parser, |parser| Ok(parser.parse_expr()?))?;
    Ok(Predicate { expr, text })
}

fn filter(parser: &mut Parser, source: &Source) -> Result<Option<Predicate>> {
    if let Some(clause) = accept_any(parser, &["USING", "FROM"]) {
        return Err(Error::unsupported(format!("{clause} with another table"))
            .with_advice("Use a subquery in WHERE, or MERGE"));
    }
    accept(parser, "WHERE").then(|| predicate(parser, source)).transpose()
}

fn set_clause(parser: &mut Parser) -> Result<SetClause> {
    let column = path(parser)?;
    parser.expect_token(&Token::Eq)?;
    Ok((column, parser.parse_expr()?))
}

fn merge(parser: &mut Parser, source: &Source, evolves_schema: bool) -> Result<MergeClauses> {
    expect(parser, "USING")?;
    let rows = parser.parse_table_factor()?;
    expect(parser, "ON")?;
    let mut merge = MergeClauses {
        evolves_schema,
        source: rows,
        on: predicate(parser, source)?,
        clauses: Vec::new(),
    };
    while accept(parser, "WHEN") {
        let is_negated = accept(parser, "NOT");
        expect(parser, "MATCHED")?;
        let when = if !is_negated {
            When::Matched
        } else if accept_all(parser, &["BY", "SOURCE"]) {
            When::NotMatchedBySource
        } else {
            When::NotMatched
        };
        let _ = when == When::NotMatched && accept_all(parser, &["BY", "TARGET"]);
        let condition = accept(parser, "AND").then(|| predicate(parser, source)).transpose()?;
        expect(parser, "THEN")?;
        merge.clauses.push(WhenClause { when, condition, action: action(parser, when)? });
    }
    Ok(merge)
}

fn action(parser: &mut Parser, when: When) -> Result<Action> {
    if when != When::NotMatched {
        if accept(parser, "DELETE") {
            return Ok(Action::Delete);
        }
        if !accept_all(parser, &["UPDATE", "SET"]) {
            return Ok(parser.expected("UPDATE SET or DELETE", parser.peek_token())?);
        }
        return if when == When::Matched && parser.consume_token(&Token::Mul) {
            Ok(Action::All)
        } else {
            list(parser, set_clause).map(Action::Set)
        };
    }
    expect(parser, "INSERT")?;
    if parser.consume_token(&Token::Mul) {
        return Ok(Action::All);
    }
    let columns = is_at_bracket(parser).then(|| bracketed(parser, path)).transpose()?;
    expect(parser, "VALUES")?;
    let values = bracketed(parser, |parser| Ok(parser.parse_expr()?))?;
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
pub(super) fn parse_restore(parser: &mut Parser, source: &Source) -> Result<Statement> {
    modifier(parser, "TABLE");
    let table = table_name(parser)?;
    accept(parser, "TO");
    let version: Option<TableVersion> = parser.maybe_parse_table_version()?;
    match version {
        Some(version) => Ok(Statement::Restore(Box::new(Restore {
            table,
            version,
            embedded: source.embedded.clone(),
            is_dry_run: accept_all(parser, &["DRY", "RUN"]),
        }))),
        None => Ok(parser.expected("VERSION AS OF or TIMESTAMP AS OF", parser.peek_token())?),
    }
}
