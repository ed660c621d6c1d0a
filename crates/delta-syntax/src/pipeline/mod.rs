//! Parses pipeline statements. Queries, expressions and column definitions are kept as text, which
//! the engine parses later.

mod fragments;
mod streams;
mod tree;

use delta_error::{Error, ErrorClass, Result};

use crate::lexer::{TokenKind, code};
use crate::names::TableName;
use crate::notebook::refuse_foreign_cell;
use crate::parser::Parser;
use crate::quotes::Quotes;
use crate::statements::{CreateTable, property_value};
use fragments::{QUOTES, in_parentheses, pairs, part, text_since};
use streams::rewrite_streams;

pub use tree::{Action, CdcClauses, Columns, Declaration, Definition, Expectation, Kind};

const STREAMING: [&str; 3] = ["STREAMING TABLE", "STREAMING LIVE TABLE", "INCREMENTAL LIVE TABLE"];
const MATERIALIZED: [&str; 2] = ["MATERIALIZED VIEW", "LIVE TABLE"];
const VIEWS: [&str; 6] = [
    "TEMPORARY VIEW",
    "TEMP VIEW",
    "TEMPORARY LIVE VIEW",
    "TEMPORARY STREAMING LIVE VIEW",
    "STREAMING LIVE VIEW",
    "LIVE VIEW",
];
const CDC_KEYWORDS: [&str; 2] = ["AUTO CDC INTO", "APPLY CHANGES INTO"];

/// Parses one statement of a pipeline file.
///
/// # Errors
/// If the statement has a syntax error or is not supported in a pipeline.
pub fn parse(sql: &str) -> Result<Declaration> {
    refuse_foreign_cell(sql)?;
    // The value of another setting need not be valid SQL.
    if let [set, rest @ ..] = &code(sql)[..]
        && set.is_any(&["SET"])
        && !matches!(rest, [prefix, dot, ..] if prefix.is_any(&["pipelines"]) && dot.text == ".")
    {
        if matches!(rest, [word, name, ..] if word.is_any(&["CATALOG"]) && name.kind != TokenKind::Symbol)
        {
            return Err(Error::unsupported("SET CATALOG in a pipeline").with_advice(
                "Datasets lie in the warehouse itself. Read other catalogs by three-part names",
            ));
        }
        return Ok(Declaration::Statement);
    }
    let parser = &mut Parser::new(sql, QUOTES)?;
    let declaration =
        match parser.expect_any(&["CREATE", CDC_KEYWORDS[0], CDC_KEYWORDS[1], "SET"])? {
            "CREATE" => create(parser)?,
            "SET" => {
                let Ok([(key, value)]) = <[_; 1]>::try_from(pairs(parser)?) else {
                    return Err(Error::syntax("SET takes one setting. Write a statement for each"));
                };
                Declaration::Setting(key, literal(&value))
            }
            _ => changes(parser, None)?,
        };
    parser.expect_end().map(|()| declaration)
}

impl Definition {
    /// Parses the clauses into the statement that creates `table`. This waits until the pipeline's
    /// SET statements have decided what double quotes mean.
    ///
    /// # Errors
    /// If a clause is invalid.
    pub fn parse(
        &self,
        table: TableName,
        bound: impl Fn(&str) -> String,
        quotes: Quotes,
    ) -> Result<CreateTable> {
        let Self {
            columns,
            expectations: _,
            partitions,
            clustering,
            location,
            comment,
            properties,
        } = self;
        let list = |sql: &Option<String>| bound(sql.as_deref().unwrap_or_default());
        let text = |sql: &Option<String>| {
            sql.as_deref()
                .map(|sql| Parser::parse_all(&bound(sql), quotes, Parser::joined_text))
                .transpose()
        };
        let properties = properties.iter().map(|(key, _, value)| {
            Ok((key.clone(), Parser::parse_all(&bound(value), quotes, property_value)?))
        });
        Ok(CreateTable {
            location: text(location)?,
            comment: text(comment)?,
            properties: properties.collect::<Result<_>>()?,
            ..CreateTable::of_lists(
                table,
                [&bound(columns), &list(partitions), &list(clustering)],
                quotes,
            )?
        })
    }
}

/// Removes the quotes from `value` if it is a single quoted token.
fn literal(value: &str) -> String {
    match &code(value)[..] {
        [only] => only.unquoted(),
        _ => value.to_owned(),
    }
}

fn create(parser: &mut Parser) -> Result<Declaration> {
    parser.accept_any(&["OR REFRESH", "OR REPLACE"]);
    let Some(head) =
        parser.accept_any(&[&STREAMING[..], &MATERIALIZED, &VIEWS, &["FLOW"]].concat())
    else {
        return Err(parser.expected(&[STREAMING[0], MATERIALIZED[0], VIEWS[0], "FLOW"]));
    };
    if head == "FLOW" || VIEWS.contains(&head) {
        let name = parser.name()?;
        // Ignore a COMMENT clause: flows and temporary views have no stored metadata to hold it.
        if parser.accept("COMMENT") {
            parser.joined_text()?;
        }
        parser.expect("AS")?;
        if head != "FLOW" {
            return Ok(Declaration::View { name, query: query(parser)? });
        }
        if parser.expect_any(&["INSERT INTO", CDC_KEYWORDS[0], CDC_KEYWORDS[1]])? != "INSERT INTO" {
            return changes(parser, Some(name));
        }
        if parser.is_at("ONCE") && !parser.is_at("ONCE BY") {
            return Err(Error::invalid(
                "INSERT INTO ONCE is not supported. Stream the rows, which reads them once too",
            ));
        }
        let table = table_name(parser)?;
        parser.expect("BY NAME")?;
        return Ok(Declaration::Flow { name: Some(name), table, query: query(parser)?, cdc: None });
    }
    let kind = if STREAMING.contains(&head) { Kind::Streaming } else { Kind::Materialized };
    let name = table_name(parser)?;
    let definition = definition(parser)?;
    let has_query = kind == Kind::Materialized || parser.peek(0).is_some();
    let query = has_query.then(|| parser.expect("AS").and_then(|()| query(parser))).transpose()?;
    Ok(Declaration::Table { name, kind, definition, query })
}

fn query(parser: &mut Parser) -> Result<String> {
    let start = parser.start();
    let query = rewrite_streams(part(parser, "a query", &[])?);
    query.map_err(|error| error.at(parser.since(start).place()))
}

/// Parses a dataset's name, which loses any prefix `LIVE.`.
fn table_name(parser: &mut Parser) -> Result<TableName> {
    parser.accept("LIVE .");
    let start = parser.start();
    let mut parts = parser.path()?;
    if parts.len() > 2 || (parts.len() == 2 && parts[0].eq_ignore_ascii_case("delta")) {
        return Err(Error::invalid(
            "a dataset's name is `t` or `schema.t`. To put it elsewhere, give it a LOCATION",
        )
        .at(parser.since(start).place()));
    }
    if let Some(part) = parts.iter().find(|part| part.contains('.')) {
        return Err(Error::new(
            ErrorClass::InvalidIdentifier,
            format!("`{part}` cannot name a dataset. Quote its schema and its name separately"),
        )
        .at(parser.since(start).place()));
    }
    let name = parts.pop().unwrap_or_default();
    Ok(TableName::Named { catalog: None, schema: parts.pop(), name })
}

fn definition(parser: &mut Parser) -> Result<Definition> {
    let mut definition = Definition::default();
    if parser.accept("(") {
        let mut columns = Vec::new();
        while !parser.accept(")") {
            if parser.is(2, "EXPECT") && parser.accept("CONSTRAINT") {
                definition.expectations.push(expectation(parser)?);
            } else {
                // This also splits at commas inside `STRUCT<..>`; the join below restores them.
                columns.push(part(parser, "a column", &[","])?);
            }
            if !parser.accept(",") && !parser.is(0, ")") {
                return Err(parser.expected(&["a comma"]));
            }
        }
        definition.columns = columns.join(", ");
    }
    let mut seen = Vec::new();
    while let Some(clause) = parser.accept_any(&[
        "USING DELTA",
        "PARTITIONED BY",
        "CLUSTER BY",
        "LOCATION",
        "COMMENT",
        "TBLPROPERTIES",
    ]) {
        if seen.contains(&clause) {
            return Err(parser.given_twice(clause));
        }
        seen.push(clause);
        match clause {
            "PARTITIONED BY" => definition.partitions = Some(in_parentheses(parser)?.to_owned()),
            "CLUSTER BY" => definition.clustering = Some(in_parentheses(parser)?.to_owned()),
            "TBLPROPERTIES" => {
                let pairs = parser.parenthesized(pairs)?;
                definition.properties =
                    pairs.into_iter().map(|(key, value)| (key, literal(&value), value)).collect();
            }
            "LOCATION" | "COMMENT" => {
                let start = parser.start();
                parser.joined_text()?;
                let text = text_since(parser, start).to_owned();
                *(if clause == "COMMENT" {
                    &mut definition.comment
                } else {
                    &mut definition.location
                }) = Some(text);
            }
            _ => {}
        }
    }
    Ok(definition)
}

fn expectation(parser: &mut Parser) -> Result<Expectation> {
    let name = parser.name()?;
    parser.expect("EXPECT")?;
    let condition = in_parentheses(parser)?.to_owned();
    let action = match parser
        .accept("ON VIOLATION")
        .then(|| parser.expect_any(&["DROP ROW", "FAIL UPDATE"]))
        .transpose()?
    {
        Some("DROP ROW") => Action::Drop,
        Some(_) => Action::Fail,
        None => Action::Warn,
    };
    Ok(Expectation { name, condition, action })
}

fn columns(parser: &mut Parser) -> Result<Columns> {
    if !parser.accept("*") {
        return Ok(Columns::Only(parser.maybe_bracketed(Parser::name)?));
    }
    Ok(if parser.accept("EXCEPT") {
        Columns::Except(parser.maybe_bracketed(Parser::name)?)
    } else {
        Columns::default()
    })
}

/// Parses what follows `AUTO CDC INTO`. `name` is the flow's name, if it has one.
fn changes(parser: &mut Parser, name: Option<String>) -> Result<Declaration> {
    const CLAUSES: [&str; 7] = [
        "IGNORE NULL UPDATES",
        "APPLY AS DELETE WHEN",
        "APPLY AS TRUNCATE WHEN",
        "SEQUENCE BY",
        "COLUMNS",
        "STORED AS SCD TYPE",
        "TRACK HISTORY ON",
    ];
    let table = table_name(parser)?;
    parser.expect("FROM")?;
    let start = parser.start();
    let query =
        rewrite_streams(&format!("SELECT * FROM {}", part(parser, "a stream", &["KEYS ("])?));
    let query = query.map_err(|error| error.at(parser.since(start).place()))?;
    parser.expect("KEYS")?;
    let mut cdc =
        CdcClauses { keys: parser.maybe_bracketed(Parser::name)?, ..CdcClauses::default() };
    let mut seen = Vec::new();
    while let Some(clause) = parser.accept_any(&CLAUSES) {
        if seen.contains(&clause) {
            return Err(parser.given_twice(clause));
        }
        seen.push(clause);
        match clause {
            "IGNORE NULL UPDATES" => cdc.ignores_nulls = true,
            "APPLY AS DELETE WHEN" => {
                cdc.delete_when = Some(part(parser, "a condition", &CLAUSES)?.to_owned())
            }
            "SEQUENCE BY" => loop {
                let mut ends = CLAUSES.to_vec();
                ends.push(",");
                cdc.sequence.push(part(parser, "an expression", &ends)?.to_owned());
                if !parser.accept(",") {
                    break;
                }
            },
            "COLUMNS" => cdc.columns = columns(parser)?,
            "STORED AS SCD TYPE" => cdc.keeps_history = parser.expect_any(&["1", "2"])? == "2",
            "TRACK HISTORY ON" => cdc.tracked = columns(parser)?,
            _ => {
                return Err(Error::invalid(
                    "APPLY AS TRUNCATE is not supported. Start the table over with --full-refresh",
                ));
            }
        }
    }
    if cdc.sequence.is_empty() {
        return Err(parser.expected(&["SEQUENCE BY"]));
    }
    if seen.contains(&"TRACK HISTORY ON") && !cdc.keeps_history {
        return Err(Error::invalid("TRACK HISTORY needs STORED AS SCD TYPE 2"));
    }
    Ok(Declaration::Flow { name, table, query, cdc: Some(cdc) })
}
