//! Parses pipeline statements. Queries, expressions and column definitions are kept as text, which
//! the engine parses later.

mod cursor;
mod streams;
mod tree;

use delta_error::{Error, ErrorClass, Result};

use crate::names::quote_name;
use cursor::Cursor;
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
    let cursor = &mut Cursor::new(sql);
    let declaration =
        match cursor.expect_any(&["CREATE", CDC_KEYWORDS[0], CDC_KEYWORDS[1], "SET"])? {
            "CREATE" => create(cursor)?,
            "SET" if cursor.is_at("pipelines .") => {
                let Ok([(key, value)]) = <[_; 1]>::try_from(cursor.pairs()?) else {
                    return Err(Error::syntax("SET takes one setting. Write a statement for each"));
                };
                Declaration::Setting(key, literal(&value))
            }
            "SET" => return Ok(Declaration::Statement),
            _ => changes(cursor, None)?,
        };
    cursor.expect_end().map(|()| declaration)
}

/// Removes the quotes from `value` if it is a single quoted token.
fn literal(value: &str) -> String {
    match &Cursor::new(value).tokens[..] {
        [only] => only.unquoted(),
        _ => value.to_owned(),
    }
}

fn create(cursor: &mut Cursor) -> Result<Declaration> {
    cursor.accept_any(&["OR REFRESH", "OR REPLACE"]);
    let Some(head) =
        cursor.accept_any(&[&STREAMING[..], &MATERIALIZED, &VIEWS, &["FLOW"]].concat())
    else {
        return Err(cursor.expected(&[STREAMING[0], MATERIALIZED[0], VIEWS[0], "FLOW"]));
    };
    if head == "FLOW" || VIEWS.contains(&head) {
        let name = cursor.name()?;
        // Ignore a COMMENT clause: flows and temporary views have no stored metadata to hold it.
        if cursor.accept("COMMENT") {
            cursor.at += usize::from(cursor.peek().is_some());
        }
        cursor.expect("AS")?;
        if head != "FLOW" {
            return Ok(Declaration::View { name, query: query(cursor)? });
        }
        if cursor.expect_any(&["INSERT INTO", CDC_KEYWORDS[0], CDC_KEYWORDS[1]])? != "INSERT INTO" {
            return changes(cursor, Some(name));
        }
        if cursor.is_at("ONCE") && !cursor.is_at("ONCE BY") {
            return Err(Error::invalid(
                "INSERT INTO ONCE is not supported. Stream the rows, which reads them once too",
            ));
        }
        let table = table_name(cursor)?;
        cursor.expect("BY NAME")?;
        return Ok(Declaration::Flow { name: Some(name), table, query: query(cursor)?, cdc: None });
    }
    let kind = if STREAMING.contains(&head) { Kind::Streaming } else { Kind::Materialized };
    let name = table_name(cursor)?;
    let definition = definition(cursor)?;
    let has_query = kind == Kind::Materialized || cursor.peek().is_some();
    let query = has_query.then(|| cursor.expect("AS").and_then(|()| query(cursor))).transpose()?;
    Ok(Declaration::Table { name, kind, definition, query })
}

fn query(cursor: &mut Cursor) -> Result<String> {
    rewrite_streams(cursor.part("a query", &[])?)
}

/// Parses a dataset name and returns it as SQL, quoted where needed and without a `LIVE.` prefix.
fn table_name(cursor: &mut Cursor) -> Result<String> {
    cursor.accept("LIVE .");
    let parts = cursor.path()?;
    if parts.len() > 2 || (parts.len() == 2 && parts[0].eq_ignore_ascii_case("delta")) {
        return Err(Error::invalid(
            "a dataset's name is `t` or `schema.t`. To put it elsewhere, give it a LOCATION",
        ));
    }
    if let Some(part) = parts.iter().find(|part| part.contains('.')) {
        return Err(Error::new(
            ErrorClass::InvalidIdentifier,
            format!("`{part}` cannot name a dataset. Quote its schema and its name separately"),
        ));
    }
    Ok(parts.iter().map(|part| quote_name(part)).collect::<Vec<_>>().join("."))
}

fn definition(cursor: &mut Cursor) -> Result<Definition> {
    let mut definition = Definition::default();
    if cursor.is_at("(") {
        let mut inside = Cursor::new(cursor.bracketed()?);
        let mut columns = Vec::new();
        while inside.peek().is_some() {
            let is_expectation = inside
                .tokens
                .get(inside.at + 2)
                .is_some_and(|word| word.text.eq_ignore_ascii_case("EXPECT"));
            if is_expectation && inside.accept("CONSTRAINT") {
                definition.expectations.push(expectation(&mut inside)?);
            } else {
                // This also splits at commas inside `STRUCT<..>`; the join below restores them.
                columns.push(inside.part("a column", &[","])?);
            }
            if !inside.accept(",") && inside.peek().is_some() {
                return Err(inside.expected(&["a comma"]));
            }
        }
        definition.columns = columns.join(", ");
    }
    let mut seen = Vec::new();
    while let Some(clause) = cursor.accept_any(&[
        "USING DELTA",
        "PARTITIONED BY",
        "CLUSTER BY",
        "LOCATION",
        "COMMENT",
        "TBLPROPERTIES",
    ]) {
        if seen.contains(&clause) {
            return Err(Error::syntax(format!("{clause} is given twice")));
        }
        seen.push(clause);
        match clause {
            "PARTITIONED BY" => definition.partitions = Some(cursor.bracketed()?.to_owned()),
            "CLUSTER BY" => definition.clustering = Some(cursor.bracketed()?.to_owned()),
            "TBLPROPERTIES" => {
                let pairs = Cursor::new(cursor.bracketed()?).pairs()?;
                definition.properties =
                    pairs.into_iter().map(|(key, value)| (key, literal(&value), value)).collect();
            }
            "LOCATION" | "COMMENT" => {
                let text = cursor
                    .peek()
                    .map(|token| token.text.to_owned())
                    .ok_or_else(|| cursor.expected(&["text in quotes"]))?;
                cursor.at += 1;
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

fn expectation(cursor: &mut Cursor) -> Result<Expectation> {
    let name = cursor.name()?;
    cursor.expect("EXPECT")?;
    let condition = cursor.bracketed()?.to_owned();
    let action = match cursor
        .accept("ON VIOLATION")
        .then(|| cursor.expect_any(&["DROP ROW", "FAIL UPDATE"]))
        .transpose()?
    {
        Some("DROP ROW") => Action::Drop,
        Some(_) => Action::Fail,
        None => Action::Warn,
    };
    Ok(Expectation { name, condition, action })
}

fn columns(cursor: &mut Cursor) -> Result<Columns> {
    if !cursor.accept("*") {
        return Ok(Columns::Only(cursor.names()?));
    }
    Ok(if cursor.accept("EXCEPT") { Columns::Except(cursor.names()?) } else { Columns::default() })
}

/// Parses what follows `AUTO CDC INTO`. `name` is the flow's name, if it has one.
fn changes(cursor: &mut Cursor, name: Option<String>) -> Result<Declaration> {
    const CLAUSES: [&str; 7] = [
        "IGNORE NULL UPDATES",
        "APPLY AS DELETE WHEN",
        "APPLY AS TRUNCATE WHEN",
        "SEQUENCE BY",
        "COLUMNS",
        "STORED AS SCD TYPE",
        "TRACK HISTORY ON",
    ];
    let table = table_name(cursor)?;
    cursor.expect("FROM")?;
    let query =
        rewrite_streams(&format!("SELECT * FROM {}", cursor.part("a stream", &["KEYS ("])?))?;
    cursor.expect("KEYS")?;
    let mut cdc = CdcClauses { keys: cursor.names()?, ..CdcClauses::default() };
    let mut seen = Vec::new();
    while let Some(clause) = cursor.accept_any(&CLAUSES) {
        if seen.contains(&clause) {
            return Err(Error::syntax(format!("{clause} is given twice")));
        }
        seen.push(clause);
        match clause {
            "IGNORE NULL UPDATES" => cdc.ignores_nulls = true,
            "APPLY AS DELETE WHEN" => {
                cdc.delete_when = Some(cursor.part("a condition", &CLAUSES)?.to_owned())
            }
            "SEQUENCE BY" => loop {
                let mut ends = CLAUSES.to_vec();
                ends.push(",");
                cdc.sequence.push(cursor.part("an expression", &ends)?.to_owned());
                if !cursor.accept(",") {
                    break;
                }
            },
            "COLUMNS" => cdc.columns = columns(cursor)?,
            "STORED AS SCD TYPE" => cdc.keeps_history = cursor.expect_any(&["1", "2"])? == "2",
            "TRACK HISTORY ON" => cdc.tracked = columns(cursor)?,
            _ => {
                return Err(Error::invalid(
                    "APPLY AS TRUNCATE is not supported. Start the table over with --full-refresh",
                ));
            }
        }
    }
    if cdc.sequence.is_empty() {
        return Err(cursor.expected(&["SEQUENCE BY"]));
    }
    if seen.contains(&"TRACK HISTORY ON") && !cdc.keeps_history {
        return Err(Error::invalid("TRACK HISTORY needs STORED AS SCD TYPE 2"));
    }
    Ok(Declaration::Flow { name, table, query, cdc: Some(cdc) })
}
