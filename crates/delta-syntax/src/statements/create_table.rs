//! Parses `CREATE TABLE`.

use delta_error::{Error, Result};
use delta_log::Field;
use sqlparser::ast::TableVersion;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::source::Source;
use super::types::parse_column;
use super::words::{
    accept, accept_all, accept_any, bracketed, comment, expect, is_at_bracket, name, path,
    property, starts_query, table_name, text,
};
use super::{QueryText, Statement};
use crate::dialect::quotes::check_text;
use crate::dialect::tokens::is_word;
use crate::names::TableName;

/// The precedence of `IS NULL` and `NOT NULL` in sqlparser. An expression parsed at this precedence
/// takes only operators that bind more tightly, and so ends before those two.
const ABOVE_IS: u8 = 17;

/// A `CREATE TABLE` or `REPLACE TABLE` statement.
#[derive(Debug, Clone)]
pub struct CreateTable {
    /// The table's name or path.
    pub table: TableName,
    /// What to do if the table already exists.
    pub if_exists: IfExists,
    /// The declared columns, including any that `PARTITIONED BY` declares with a type.
    pub columns: Vec<Field>,
    /// The CHECK constraints, each as its name and its condition in Spark SQL.
    pub constraints: Vec<(String, String)>,
    /// The column names in `PARTITIONED BY`.
    pub partition_columns: Vec<String>,
    /// The path of each column or nested field in `CLUSTER BY`.
    pub clustering_keys: Vec<Vec<String>>,
    /// The path or URL in `LOCATION`.
    pub location: Option<String>,
    /// The text of the table's `COMMENT` clause.
    pub comment: Option<String>,
    /// The keys and values in `TBLPROPERTIES`.
    pub properties: Vec<(String, String)>,
    /// The query of `CREATE TABLE .. AS`.
    pub rows: Option<QueryText>,
    /// The source of `SHALLOW CLONE`.
    pub clone: Option<CloneSource>,
}

/// The source table of a `SHALLOW CLONE`.
#[derive(Debug, Clone)]
pub struct CloneSource {
    /// The table to clone.
    pub table: TableName,
    /// The version or timestamp to clone, or `None` for the latest version.
    pub version: Option<TableVersion>,
    /// The statements used as subqueries; see [`QueryText::embedded`].
    pub embedded: Vec<Statement>,
}

/// What to do if the name is taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IfExists {
    /// Fail. This is the default.
    Fail,
    /// `IF NOT EXISTS`: keep the existing object.
    Keep,
    /// `OR REPLACE`: replace the existing object.
    Replace,
    /// `REPLACE TABLE`: replace the existing table, and fail if there is none.
    MustReplace,
}

impl IfExists {
    pub(super) fn parse(parser: &mut Parser, replaces: bool) -> Result<Self> {
        match (replaces, accept_all(parser, &["IF", "NOT", "EXISTS"])) {
            (true, true) => {
                Err(Error::syntax("OR REPLACE and IF NOT EXISTS contradict each other"))
            }
            (true, false) => Ok(Self::Replace),
            (false, true) => Ok(Self::Keep),
            (false, false) => Ok(Self::Fail),
        }
    }
}

/// Parses the rest of the statement, starting at the table's name.
pub(super) fn parse(
    parser: &mut Parser,
    source: &Source,
    if_exists: IfExists,
) -> Result<CreateTable> {
    let mut create = CreateTable {
        table: table_name(parser)?,
        if_exists,
        columns: Vec::new(),
        constraints: Vec::new(),
        partition_columns: Vec::new(),
        clustering_keys: Vec::new(),
        location: None,
        comment: None,
        properties: Vec::new(),
        rows: None,
        clone: None,
    };
    if accept_all(parser, &["SHALLOW", "CLONE"]) {
        let table = table_name(parser)?;
        create.clone = Some(CloneSource {
            table,
            version: parser.maybe_parse_table_version()?,
            embedded: source.embedded.clone(),
        });
    } else if accept_any(parser, &["DEEP", "CLONE"]).is_some() {
        return Err(Error::unsupported("a deep clone")
            .with_advice("Write SHALLOW CLONE, or copy the rows with CREATE TABLE AS"));
    }
    if is_at_bracket(parser) {
        bracketed(parser, |parser| element(parser, source, &mut create))?;
    }
    let mut seen = Vec::new();
    while let Some(clause) = accept_any(
        parser,
        &["USING", "PARTITIONED", "CLUSTER", "LOCATION", "COMMENT", "TBLPROPERTIES"],
    ) {
        if seen.contains(&clause) {
            return Err(Error::syntax(format!("{clause} is given twice")));
        }
        seen.push(clause);
        match clause {
            "USING" if accept(parser, "DELTA") => {}
            "USING" => {
                return Err(Error::unsupported(format!("USING {}", parser.peek_token()))
                    .with_advice("Every table is USING DELTA"));
            }
            "PARTITIONED" => {
                expect(parser, "BY")?;
                create.partition_columns = bracketed(parser, |parser| {
                    partition_column(parser, source, &mut create.columns)
                })?;
            }
            "CLUSTER" => create.clustering_keys = clustering_keys(parser)?,
            "LOCATION" => create.location = Some(text(parser)?),
            "COMMENT" => create.comment = Some(text(parser)?),
            _ => create.properties = bracketed(parser, property)?,
        }
    }
    if let Some(clause) = accept_any(parser, &["OPTIONS", "LIKE"]) {
        return Err(Error::unsupported(format!("{clause} in CREATE TABLE")));
    }
    if accept(parser, "AS") || starts_query(parser) {
        create.rows = Some(source.query(parser)?);
    }
    let declares_more =
        !create.columns.is_empty() || !create.constraints.is_empty() || create.rows.is_some();
    if create.clone.is_some()
        && (declares_more
            || seen.iter().any(|clause| !["LOCATION", "TBLPROPERTIES"].contains(clause)))
    {
        return Err(Error::invalid(
            "a clone takes its definition from its source. It can have only TBLPROPERTIES and a LOCATION",
        ));
    }
    for text in source.unchecked_texts.take() {
        check_text(&text, create.columns.iter().map(Field::name))?;
    }
    Ok(create)
}

/// Parses what follows `CLUSTER`.
pub(super) fn clustering_keys(parser: &mut Parser) -> Result<Vec<Vec<String>>> {
    expect(parser, "BY")?;
    match accept_any(parser, &["NONE", "AUTO"]) {
        Some("NONE") => Ok(Vec::new()),
        Some(_) => Err(Error::unsupported("CLUSTER BY AUTO").with_advice("List the columns")),
        None => bracketed(parser, path),
    }
}

/// Parses a column definition or `CONSTRAINT name CHECK (condition)`, and adds it to `create`.
fn element(parser: &mut Parser, source: &Source, create: &mut CreateTable) -> Result<()> {
    if is_word(&parser.peek_nth_token_ref(2).token, "CHECK") && accept(parser, "CONSTRAINT") {
        create.constraints.push(constraint(parser, source)?);
    } else {
        create.columns.push(column(name(parser)?, parser, source)?);
    }
    Ok(())
}

/// Parses `name CHECK (condition)`, and returns the name and the condition in Spark SQL.
pub(super) fn constraint(parser: &mut Parser, source: &Source) -> Result<(String, String)> {
    let name = name(parser)?;
    if let Some(kind) = accept_any(parser, &["PRIMARY", "FOREIGN", "UNIQUE"]) {
        return Err(Error::unsupported(format!("a {kind} key"))
            .with_advice("A constraint is CHECK (condition)"));
    }
    expect(parser, "CHECK")?;
    Ok((name, source.bracketed_expr(parser)?))
}

/// Parses the type and options that follow a column's name.
pub(super) fn column(name: String, parser: &mut Parser, source: &Source) -> Result<Field> {
    let mut field = parse_column(name, parser)?;
    loop {
        let is_computed = parser.peek_nth_token_ref(3).token == Token::LParen;
        field = if is_computed && accept_all(parser, &["GENERATED", "ALWAYS", "AS"]) {
            field.generated_as(source.bracketed_expr(parser)?)
        } else if accept(parser, "GENERATED") {
            identity(field, parser)?
        } else if accept(parser, "DEFAULT") {
            field.with_default(default_value(parser, source)?)
        } else if accept_all(parser, &["NOT", "NULL"]) {
            field.with_nullable(false)
        } else if let Some(comment) = comment(parser)? {
            field.with_comment(comment)
        } else {
            break;
        };
    }
    let refuse = |clause| Error::unsupported(format!("{clause} on the column `{}`", field.name()));
    match accept_any(parser, &["PRIMARY", "CHECK", "UNIQUE", "REFERENCES"]) {
        Some("CHECK") => {
            Err(refuse("CHECK").with_advice("Write CONSTRAINT name CHECK (..) after the columns"))
        }
        Some(clause) => Err(refuse(clause)),
        None => Ok(field),
    }
}

/// Parses what follows `DEFAULT`.
pub(super) fn default_value(parser: &mut Parser, source: &Source) -> Result<String> {
    // Stop before a following NOT NULL, which constrains the column and is not part of the default.
    source.constant(parser, |parser| Ok(parser.parse_subexpr(ABOVE_IS)?))
}

/// Parses `{ALWAYS | BY DEFAULT} AS IDENTITY [([START WITH a] [INCREMENT BY b])]`.
fn identity(field: Field, parser: &mut Parser) -> Result<Field> {
    let allows_values = accept_all(parser, &["BY", "DEFAULT"]);
    ["ALWAYS", "AS", "IDENTITY"]
        .into_iter()
        .skip(allows_values.into())
        .try_for_each(|word| expect(parser, word))?;
    let mut numbers = [None, None];
    if parser.consume_token(&Token::LParen) {
        while !parser.consume_token(&Token::RParen) {
            let slot = [["START", "WITH"], ["INCREMENT", "BY"]]
                .iter()
                .zip(&mut numbers)
                .find(|(words, number)| number.is_none() && accept_all(parser, *words));
            let Some((_, number)) = slot else {
                return Ok(parser.expected("START WITH, INCREMENT BY or )", parser.peek_token())?);
            };
            let sign = if parser.consume_token(&Token::Minus) { "-" } else { "" };
            let digits = format!("{sign}{}", parser.next_token());
            *number = Some(digits.parse().map_err(|_| {
                Error::syntax(format!(
                    "an identity column counts in BIGINT, and `{digits}` is none"
                ))
            })?);
        }
    }
    Ok(field.as_identity(numbers[0].unwrap_or(1), numbers[1].unwrap_or(1), allows_values))
}

/// Parses one item of `PARTITIONED BY` and returns its name. As in Hive, an item with a type also
/// declares a new column, which is added to `columns`.
fn partition_column(
    parser: &mut Parser,
    source: &Source,
    columns: &mut Vec<Field>,
) -> Result<String> {
    let name = name(parser)?;
    if !matches!(parser.peek_token_ref().token, Token::Comma | Token::RParen) {
        columns.push(column(name.clone(), parser, source)?);
    }
    Ok(name)
}
