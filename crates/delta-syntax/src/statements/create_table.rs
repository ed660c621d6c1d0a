//! Parses `CREATE TABLE`.

use delta_error::{Error, Result};
use delta_log::Field;

use super::head::{embedded, query_text};
use super::keys::{Key, apply_keys, column_key, table_key};
use super::types::parse_column;
use super::words::{comment, is_at_bracket, property};
use super::{QueryText, Statement};
use crate::ast::Version;
use crate::names::TableName;
use crate::parser::Parser;
use crate::quotes::{Quotes, check_text};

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
    /// Whether `CLUSTER BY AUTO` was given.
    pub clusters_automatically: bool,
    /// The source of `CLONE` or `LIKE`.
    pub clone: Option<CloneSource>,
}

impl CreateTable {
    /// Builds `CREATE TABLE table AS rows`.
    pub fn of_rows(table: TableName, rows: QueryText) -> Self {
        Self { rows: Some(rows), ..Self::new(table) }
    }

    /// Parses the lists of a table's columns, partition columns and clustering keys. Each is given
    /// without its parentheses, and may be empty.
    pub(crate) fn of_lists(
        table: TableName,
        [columns, partitions, clustering]: [&str; 3],
        quotes: Quotes,
    ) -> Result<Self> {
        let mut create = Self::new(table);
        let mut keys = Vec::new();
        let mut texts = Vec::new();
        if !columns.is_empty() {
            texts = Parser::parse_all(columns, quotes, |parser| {
                parser.list(|parser| element(parser, &mut create, &mut keys))?;
                Ok(std::mem::take(&mut parser.unchecked_texts))
            })?;
        }
        if !partitions.is_empty() {
            create.partition_columns = Parser::parse_all(partitions, quotes, |parser| {
                parser.list(|parser| partition_column(parser, &mut create.columns, &mut keys))
            })?;
        }
        if !clustering.is_empty() {
            create.clustering_keys =
                Parser::parse_all(clustering, quotes, |parser| parser.list(Parser::path))?;
        }
        create.finish(&texts, &keys)
    }

    /// Checks the double-quoted `texts` and the `keys` against the columns, which are all known now.
    fn finish(mut self, texts: &[String], keys: &[Key]) -> Result<Self> {
        for text in texts {
            check_text(text, self.columns.iter().map(Field::name))?;
        }
        apply_keys(keys, &mut self.columns)?;
        Ok(self)
    }

    /// Builds `CREATE TABLE table`, without any clause.
    pub fn new(table: TableName) -> Self {
        Self {
            table,
            if_exists: IfExists::Fail,
            columns: Vec::new(),
            constraints: Vec::new(),
            partition_columns: Vec::new(),
            clustering_keys: Vec::new(),
            location: None,
            comment: None,
            properties: Vec::new(),
            rows: None,
            clusters_automatically: false,
            clone: None,
        }
    }
}

/// What a new table takes from its source, beside the definition.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CloneKind {
    /// `SHALLOW CLONE`: references to the source's files.
    Shallow,
    /// `DEEP CLONE`: copies of the source's files.
    Deep,
    /// `LIKE`: nothing.
    Like,
}

/// The source table of `CLONE` or `LIKE`.
#[derive(Debug, Clone)]
pub struct CloneSource {
    /// What is taken from it.
    pub kind: CloneKind,
    /// The table to clone.
    pub table: TableName,
    /// The version or timestamp to clone, or `None` for the latest version.
    pub version: Option<Version>,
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
        match (replaces, parser.accept("IF NOT EXISTS")) {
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
pub(super) fn parse(parser: &mut Parser, if_exists: IfExists) -> Result<CreateTable> {
    let mut create = CreateTable { if_exists, ..CreateTable::new(parser.table_name()?) };
    if let Some(words) = parser.accept_any(&["SHALLOW CLONE", "DEEP CLONE", "CLONE", "LIKE"]) {
        let kind = match words {
            "SHALLOW CLONE" => CloneKind::Shallow,
            "LIKE" => CloneKind::Like,
            _ => CloneKind::Deep,
        };
        let table = parser.table_name()?;
        create.clone = Some(CloneSource {
            kind,
            table,
            version: parser.version()?,
            embedded: embedded(parser)?,
        });
    }
    let mut keys = Vec::new();
    if is_at_bracket(parser) {
        parser.bracketed(|parser| element(parser, &mut create, &mut keys))?;
    }
    let mut seen = Vec::new();
    while let Some(clause) = parser.accept_any(&[
        "USING",
        "PARTITIONED",
        "CLUSTER",
        "LOCATION",
        "COMMENT",
        "TBLPROPERTIES",
    ]) {
        if seen.contains(&clause) {
            return Err(parser.given_twice(clause));
        }
        seen.push(clause);
        match clause {
            "USING" if parser.accept("DELTA") => {}
            "USING" => {
                return Err(parser
                    .unsupported(format!(
                        "USING {}",
                        parser.peek(0).map_or("without a format", |format| format.text)
                    ))
                    .with_advice("Every table is USING DELTA"));
            }
            "PARTITIONED" => {
                parser.expect("BY")?;
                create.partition_columns = parser
                    .bracketed(|parser| partition_column(parser, &mut create.columns, &mut keys))?;
            }
            "CLUSTER" => match clustering_keys(parser)? {
                Some(keys) => create.clustering_keys = keys,
                None => create.clusters_automatically = true,
            },
            "LOCATION" => create.location = Some(parser.text()?),
            "COMMENT" => create.comment = Some(parser.joined_text()?),
            _ => create.properties = parser.bracketed(property)?,
        }
    }
    if parser.accept("OPTIONS") {
        return Err(Error::unsupported("OPTIONS in CREATE TABLE"));
    }
    if parser.accept("AS") || parser.starts_query() {
        create.rows = Some(query_text(parser)?);
    }
    let declares_more =
        !create.columns.is_empty() || !create.constraints.is_empty() || create.rows.is_some();
    let beside_a_source = ["USING", "LOCATION", "COMMENT", "TBLPROPERTIES"];
    if create.clone.is_some()
        && (declares_more || seen.iter().any(|clause| !beside_a_source.contains(clause)))
    {
        return Err(Error::invalid(
            "a clone takes its definition from its source, as LIKE does. It can have only TBLPROPERTIES, a COMMENT and a LOCATION",
        ));
    }
    create.finish(&std::mem::take(&mut parser.unchecked_texts), &keys)
}

/// Parses what follows `CLUSTER`. Returns `None` for `AUTO`.
pub(super) fn clustering_keys(parser: &mut Parser) -> Result<Option<Vec<Vec<String>>>> {
    parser.expect("BY")?;
    match parser.accept_any(&["NONE", "AUTO"]) {
        Some("NONE") => Ok(Some(Vec::new())),
        Some(_) => Ok(None),
        None => parser.bracketed(Parser::path).map(Some),
    }
}

/// Parses a column definition, a key or `CONSTRAINT name CHECK (condition)`.
fn element(parser: &mut Parser, create: &mut CreateTable, keys: &mut Vec<Key>) -> Result<()> {
    if let Some(key) = table_key(parser)? {
        keys.push(key);
    } else if parser.is_any(2, &["CHECK", "UNIQUE"]) && parser.accept("CONSTRAINT") {
        create.constraints.push(constraint(parser)?);
    } else {
        create.columns.push(column(parser.name()?, parser, keys)?);
    }
    Ok(())
}

/// Parses `name CHECK (condition)`, and returns the name and the condition in Spark SQL.
pub(super) fn constraint(parser: &mut Parser) -> Result<(String, String)> {
    let name = parser.name()?;
    if parser.is(0, "UNIQUE") {
        return Err(parser
            .unsupported("a UNIQUE key")
            .with_advice("Only CHECK (condition) is enforced"));
    }
    parser.expect("CHECK")?;
    Ok((name, parser.parenthesized(Parser::stored_expr)?))
}

/// Parses the type and options that follow a column's name, and adds its keys to `keys`.
pub(super) fn column(name: String, parser: &mut Parser, keys: &mut Vec<Key>) -> Result<Field> {
    let mut field = parse_column(name, parser)?;
    loop {
        let is_computed = parser.is(3, "(");
        field = if is_computed && parser.accept("GENERATED ALWAYS AS") {
            field.generated_as(parser.parenthesized(Parser::stored_expr)?)
        } else if parser.accept("GENERATED") {
            identity(field, parser)?
        } else if parser.accept("DEFAULT") {
            field.with_default(parser.stored_constant()?)
        } else if parser.accept("NOT NULL") {
            field.with_nullable(false)
        } else if let Some(comment) = comment(parser)? {
            field.with_comment(comment)
        } else if let Some(key) = column_key(parser, field.name())? {
            keys.push(key);
            field
        } else {
            break;
        };
    }
    let refuse = |clause| Error::unsupported(format!("{clause} on the column `{}`", field.name()));
    match parser.accept_any(&["CHECK", "UNIQUE"]) {
        Some("CHECK") => {
            Err(refuse("CHECK").with_advice("Write CONSTRAINT name CHECK (..) after the columns"))
        }
        Some(clause) => Err(refuse(clause)),
        None => Ok(field),
    }
}

/// Parses `{ALWAYS | BY DEFAULT} AS IDENTITY [([START WITH a] [INCREMENT BY b])]`.
fn identity(field: Field, parser: &mut Parser) -> Result<Field> {
    let allows_values = parser.accept("BY DEFAULT");
    parser.expect(if allows_values { "AS IDENTITY" } else { "ALWAYS AS IDENTITY" })?;
    let mut numbers = [None, None];
    if parser.accept("(") {
        while !parser.accept(")") {
            let slot = ["START WITH", "INCREMENT BY"]
                .iter()
                .zip(&mut numbers)
                .find(|(words, number)| number.is_none() && parser.accept(words));
            let Some((_, number)) = slot else {
                return Err(parser.expected(&["START WITH", "INCREMENT BY", ")"]));
            };
            *number = Some(
                parser.number_as("a whole number, since an identity column counts in BIGINT")?,
            );
        }
    }
    Ok(field.as_identity(numbers[0].unwrap_or(1), numbers[1].unwrap_or(1), allows_values))
}

/// Parses one item of `PARTITIONED BY` and returns its name. As in Hive, an item with a type also
/// declares a new column, which is added to `columns`.
fn partition_column(
    parser: &mut Parser,
    columns: &mut Vec<Field>,
    keys: &mut Vec<Key>,
) -> Result<String> {
    let name = parser.name()?;
    if !parser.is_end(0) && !parser.is_any(0, &[",", ")"]) {
        columns.push(column(name.clone(), parser, keys)?);
    }
    Ok(name)
}
