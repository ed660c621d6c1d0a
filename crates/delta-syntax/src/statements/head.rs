//! The parser's entry points, and dispatch on a statement's leading keywords.

use delta_error::{Error, Result, suggestion};

use super::words::{dotted_name, modifier, unsupported_next, value};
use super::{
    CatalogChange, IfExists, Inspection, QueryText, Statement, Write, alter_table, catalog,
    change_rows, create_table, insert, inspection, loading, maintenance, routines, statistics,
    transaction, variables, views,
};
use crate::ast::{Body, Query};
use crate::lexer::code;
use crate::notebook::refuse_foreign_cell;
use crate::parser::{Constants, Markers, Parser};
use crate::quotes::Quotes;
use crate::settings::SettingValue;

/// The setting that `SET TIME ZONE` changes.
pub const TIME_ZONE: &str = "spark.sql.session.timeZone";

/// The keywords to suggest when a statement starts with an unknown word.
const FIRST_KEYWORDS: [&str; 40] = [
    "ANALYZE",
    "ATTACH",
    "DETACH",
    "BEGIN",
    "COMMIT",
    "ROLLBACK",
    "SAVEPOINT",
    "CACHE",
    "REFRESH",
    "COPY",
    "CONVERT",
    "FROM",
    "SUMMARIZE",
    "OPTIMIZE",
    "REORG",
    "VACUUM",
    "FSCK",
    "ERASE",
    "DELETE",
    "UPDATE",
    "MERGE",
    "RESTORE",
    "SELECT",
    "WITH",
    "VALUES",
    "CREATE",
    "INSERT",
    "TRUNCATE",
    "ALTER",
    "COMMENT",
    "DROP",
    "CHECKPOINT",
    "DESCRIBE",
    "SHOW",
    "EXPLAIN",
    "SET",
    "RESET",
    "USE",
    "DECLARE",
    "EXECUTE",
];

const WRITES: [&str; 4] = ["INSERT", "DELETE", "UPDATE", "MERGE"];

/// The result of [`parse_with`].
pub struct Parsed {
    /// The parsed statement.
    pub statement: Statement,
    /// The double-quoted string literals in expressions that will be stored as text, such as CHECK
    /// constraints. The caller must pass each to [`check_text`](crate::check_text) with the table's
    /// columns.
    pub unchecked_texts: Vec<String>,
    /// The statement's parameter markers.
    pub markers: Markers,
}

impl From<Statement> for Parsed {
    fn from(statement: Statement) -> Self {
        Self { statement, unchecked_texts: Vec::new(), markers: Markers::default() }
    }
}

/// Parses one statement. `quotes` decides what `"x"` means in an expression.
///
/// # Errors
/// If the statement has a syntax error, is unsupported, or exceeds a size limit.
pub fn parse_with(sql: &str, quotes: Quotes) -> Result<Parsed> {
    parse_in_session(sql, quotes, None)
}

/// Like [`parse_with`], and has `constants` compute the strings of IDENTIFIER.
///
/// # Errors
/// As [`parse_with`], or if such a string cannot be computed.
pub fn parse_in_session(
    sql: &str,
    quotes: Quotes,
    constants: Option<&dyn Constants>,
) -> Result<Parsed> {
    if let Some(statement) = set_without_quotes(sql) {
        return Ok(statement.into());
    }
    refuse_foreign_cell(sql)?;
    Parser::parse_all(sql, quotes, |parser| {
        parser.constants = constants;
        let statement = statement(parser)?;
        let unchecked_texts = std::mem::take(&mut parser.unchecked_texts);
        Ok(Parsed { statement, unchecked_texts, markers: std::mem::take(&mut parser.markers) })
    })
}

/// Parses a statement whose meaning must not depend on settings, such as the query of a stored
/// view. `"x"` is an identifier.
///
/// # Errors
/// If the statement has a syntax error, is unsupported, or exceeds a size limit.
pub fn parse(sql: &str) -> Result<Statement> {
    Ok(parse_with(sql, Quotes::StoredNames)?.statement)
}

/// Parses a query. `quotes` decides what `"x"` means in an expression.
///
/// # Errors
/// If `sql` is not exactly one valid query, or exceeds a size limit.
pub fn parse_query(sql: &str, quotes: Quotes) -> Result<QueryText> {
    Parser::parse_all(sql, quotes, query_text)
}

/// Parses the query of a view in an older catalog format, where operators and joins have
/// DataFusion's precedence.
///
/// # Errors
/// As [`parse_query`].
pub fn parse_old_view(sql: &str) -> Result<QueryText> {
    Parser::parse_all(sql, Quotes::StoredNames, |parser| {
        parser.is_old_view = true;
        query_text(parser)
    })
}

pub(super) fn query_text(parser: &mut Parser) -> Result<QueryText> {
    Ok(QueryText { query: Box::new(parser.query()?), embedded: embedded(parser)? })
}

/// Parses the statements that the current statement has used as tables so far.
pub(super) fn embedded(parser: &mut Parser) -> Result<Vec<Statement>> {
    let places = std::mem::take(&mut parser.embedded);
    places.into_iter().map(|open| parser.revisit(open, statement)).collect()
}

/// Parses a statement that starts with WITH.
fn statement_with_ctes(parser: &mut Parser) -> Result<Statement> {
    let start = parser.start();
    let with = parser.with_clause()?;
    Ok(match parser.accept_any(&WRITES) {
        Some("INSERT") => {
            let mut insert = insert::parse(parser)?;
            if insert.rows.query.with.is_some() {
                // The inserted query has a WITH clause too. Nest that query instead of merging the
                // two clauses, so that each keeps its scope and its RECURSIVE flag.
                insert.rows.query = Box::new(Query::from(Body::Nested(insert.rows.query)));
            }
            insert.rows.query.with = with;
            Statement::Write(Write::Insert(Box::new(insert)))
        }
        Some(verb) => {
            Statement::Write(Write::ChangeRows(Box::new(change_rows::parse(verb, parser, with)?)))
        }
        None => {
            let query = Box::new(parser.query_after(with, start)?);
            Statement::Query(QueryText { query, embedded: embedded(parser)? })
        }
    })
}

#[recursive::recursive]
fn statement(parser: &mut Parser) -> Result<Statement> {
    if parser.is(0, "WITH") {
        return statement_with_ctes(parser);
    }
    if parser.is_any(0, &["SELECT", "FROM", "VALUES", "TABLE", "("]) {
        return query_text(parser).map(Statement::Query);
    }
    if let Some(change) = routines::parse(parser)? {
        return Ok(Statement::Function(change));
    }
    if let Some(change) = variables::parse(parser)? {
        return Ok(Statement::Variable(change));
    }
    let head = parser.peek(0).ok_or_else(|| parser.expected(&["a statement"]))?.text;
    parser.skip(1);
    Ok(match head.to_uppercase().as_str() {
        "CREATE" => create(parser)?,
        "REPLACE" if parser.accept("TABLE") => Statement::Write(Write::Create(Box::new(
            create_table::parse(parser, IfExists::MustReplace)?,
        ))),
        "INSERT" => Statement::Write(Write::Insert(Box::new(insert::parse(parser)?))),
        verb @ ("DELETE" | "UPDATE" | "MERGE") => {
            Statement::Write(Write::ChangeRows(Box::new(change_rows::parse(verb, parser, None)?)))
        }
        "RESTORE" => change_rows::parse_restore(parser)?,
        verb @ ("OPTIMIZE" | "REORG" | "VACUUM" | "FSCK") => maintenance::parse(verb, parser)?,
        "COPY" if parser.accept("INTO") => loading::copy_into(parser)?,
        "COPY" => loading::copy_to(parser)?,
        "CONVERT" => loading::convert(parser)?,
        "ERASE" => maintenance::parse_erase(parser)?,
        "TRUNCATE" => {
            modifier(parser, "TABLE");
            Statement::Write(Write::Truncate(parser.table_name()?))
        }
        "ALTER" if parser.accept("TABLE IF EXISTS") => {
            return Err(Error::unsupported("ALTER TABLE IF EXISTS"));
        }
        "ALTER" if parser.accept("TABLE") => alter_table::parse(parser.table_name()?, parser)?,
        "ALTER" if parser.accept("VIEW") => Statement::Catalog(views::parse_alter(parser)?),
        "ALTER" if parser.accept_any(&catalog::SCHEMA).is_some() => {
            Statement::Catalog(catalog::parse_alter_schema(parser)?)
        }
        "ALTER" => return Err(unsupported_next("ALTER", parser)),
        "COMMENT" => alter_table::parse_comment_on(parser)?,
        "CHECKPOINT" => {
            modifier(parser, "TABLE");
            Statement::Checkpoint(parser.table_name()?)
        }
        "DROP" => Statement::Catalog(catalog::parse_drop(parser)?),
        "USE" => Statement::Catalog(catalog::parse_use(parser)?),
        "SET" if parser.is(0, "CATALOG") && (parser.is_name(1) || parser.is_text(1)) => {
            Statement::Catalog(catalog::parse_use(parser)?)
        }
        "ATTACH" => Statement::Catalog(catalog::parse_attach(parser)?),
        "DETACH" => Statement::Catalog(catalog::parse_detach(parser)?),
        verb @ ("BEGIN" | "START" | "COMMIT" | "ROLLBACK" | "SAVEPOINT" | "RELEASE") => {
            Statement::Transaction(transaction::parse(verb, parser)?)
        }
        "ANALYZE" => Statement::Analyze(statistics::parse_analyze(parser)?),
        verb @ ("CACHE" | "UNCACHE" | "CLEAR" | "REFRESH") => {
            statistics::parse_cache(verb, parser)?
        }
        "DESCRIBE" | "DESC" => Statement::Inspect(inspection::describe(parser)?),
        "SUMMARIZE" => Statement::Inspect(inspection::summarize(parser)?),
        "SHOW" => Statement::Inspect(inspection::show(parser)?),
        "EXPLAIN" => {
            let analyze = parser.accept("ANALYZE");
            let verbose = parser.accept("VERBOSE") || parser.accept("EXTENDED");
            if parser.accept("EXPLAIN") {
                return Err(Error::unsupported("EXPLAIN of EXPLAIN"));
            }
            Statement::Explain { analyze, verbose, statement: Box::new(statement(parser)?) }
        }
        "EXECUTE" => Statement::ExecuteImmediate(Box::new(variables::parse_execute(parser)?)),
        "SET" => set(parser)?,
        "RESET" => Statement::Set { key: dotted_name(parser)?, value: None },
        word => {
            let advice = suggestion(word, FIRST_KEYWORDS);
            return Err(Error::syntax(format!("a statement cannot start with `{head}`{advice}"))
                .about(head));
        }
    })
}

fn create(parser: &mut Parser) -> Result<Statement> {
    let replaces = parser.accept("OR REPLACE");
    if parser.accept_any(&["GLOBAL TEMPORARY VIEW", "GLOBAL TEMP VIEW"]).is_some() {
        let view = views::parse_create(parser, replaces, true)?.made_global()?;
        return Ok(Statement::Catalog(CatalogChange::CreateView(Box::new(view))));
    }
    let is_temporary = parser.accept("TEMPORARY") || parser.accept("TEMP");
    if parser.accept("VIEW") {
        let view = views::parse_create(parser, replaces, is_temporary)?;
        return Ok(Statement::Catalog(CatalogChange::CreateView(Box::new(view))));
    }
    if is_temporary {
        return Err(
            unsupported_next("CREATE TEMPORARY", parser).with_advice("Use CREATE TEMPORARY VIEW")
        );
    }
    if parser.accept("TABLE") || parser.accept("EXTERNAL TABLE") {
        let if_exists = IfExists::parse(parser, replaces)?;
        return Ok(Statement::Write(Write::Create(Box::new(create_table::parse(
            parser, if_exists,
        )?))));
    }
    if !replaces && let Some(is_catalog) = catalog::container_kind(parser) {
        return catalog::parse_create(parser, is_catalog).map(Statement::Catalog);
    }
    Err(unsupported_next(if replaces { "CREATE OR REPLACE" } else { "CREATE" }, parser))
}

fn set(parser: &mut Parser) -> Result<Statement> {
    if parser.accept("TIME ZONE") {
        if let Some(form) = parser.accept_any(&["LOCAL", "INTERVAL"]) {
            return Err(Error::unsupported(format!("SET TIME ZONE {form}"))
                .with_advice("Give a name such as 'Europe/Vienna' or an offset such as '+02:00'"));
        }
        let value = Some(SettingValue { text: parser.text()?, is_quoted: true });
        return Ok(Statement::Set { key: TIME_ZONE.to_owned(), value });
    }
    if parser.is_end(0) {
        return Ok(Statement::Inspect(Inspection::Settings { key: None }));
    }
    parser.accept("HIVEVAR :");
    let key = dotted_name(parser)?;
    if !parser.accept("=") && !parser.accept("TO") {
        return Ok(Statement::Inspect(Inspection::Settings { key: Some(key) }));
    }
    let is_quoted = parser.is_text(0);
    Ok(Statement::Set { key, value: Some(SettingValue { text: value(parser)?, is_quoted }) })
}

/// Parses `SET key = value` with an unquoted value. As in Spark, the value is taken verbatim and
/// need not be valid SQL: `SET key = Europe/Vienna`. It ends with its line, so that it cannot
/// swallow the next statement if a semicolon is missing.
pub fn set_without_quotes(sql: &str) -> Option<Statement> {
    let (head, rest) = sql.trim().split_once(char::is_whitespace)?;
    let (key, value) = rest.split_once('=').filter(|_| head.eq_ignore_ascii_case("SET"))?;
    let key = key.trim();
    let value = value.trim_start();
    let ends = ["\n", ";", " --", "\t--", " /*"].into_iter().filter_map(|end| value.find(end));
    let (value, rest) = value.split_at(ends.min().unwrap_or(value.len()));
    let value = value.trim_end();
    let is_plain =
        key.chars().all(|character| character.is_alphanumeric() || "._:-".contains(character))
            && !value.is_empty()
            && !value.contains(['\'', '"', '`'])
            && code(rest).iter().all(|token| token.text == ";");
    let value = Some(SettingValue { text: value.to_owned(), is_quoted: false });
    is_plain.then(|| Statement::Set { key: key.to_owned(), value })
}
