//! Parses `CREATE VIEW` and `ALTER VIEW`.

use delta_error::{Error, Result};

use super::catalog::property_changes;
use super::head::{parse_query, query_text};
use super::types::parse_column;
use super::words::{comment, is_at_bracket, property, unsupported_next};
use super::{CatalogChange, DescriptionChange, IfExists, QueryText};
use crate::names::{FileFormat, TableName, quote_name, quote_text};
use crate::parser::Parser;
use crate::quotes::Quotes;

/// A `CREATE VIEW` statement.
#[derive(Debug, Clone)]
pub struct CreateView {
    /// The view's name.
    pub name: TableName,
    /// What to do if the name is taken.
    pub if_exists: IfExists,
    /// Whether `TEMPORARY` was given.
    pub is_temporary: bool,
    /// The name and comment of each column in the column list. Empty if there is no list.
    pub columns: Vec<(String, Option<String>)>,
    /// The text of the view's `COMMENT` clause.
    pub comment: Option<String>,
    /// The keys and values in `TBLPROPERTIES`.
    pub properties: Vec<(String, String)>,
    /// Whether `WITH SCHEMA COMPENSATION` was given.
    pub keeps_types: bool,
    /// The view's query.
    pub query: ViewQuery,
}

/// The query of a view.
#[derive(Debug, Clone)]
pub struct ViewQuery {
    /// The parsed query.
    pub tree: QueryText,
    /// The query's SQL text for storing, with double quotes replaced by single quotes or backticks.
    pub text: String,
}

/// What `ALTER VIEW` changes.
#[derive(Debug, Clone)]
pub enum AlterView {
    /// The query, and with it the columns.
    Query(ViewQuery),
    /// The comment or the properties.
    Description(Vec<DescriptionChange>),
    /// The comment of the column with this name.
    ColumnComment(String, Option<String>),
}

/// The schema in which a global temporary view has its name.
pub const GLOBAL_TEMP: &str = "global_temp";

impl CreateView {
    pub(super) fn made_global(mut self) -> Result<Self> {
        let TableName::Named { schema: schema @ None, .. } = &mut self.name else {
            return Err(Error::invalid(format!(
                "a global temporary view is in the schema {GLOBAL_TEMP}. Give only its name"
            )));
        };
        *schema = Some(GLOBAL_TEMP.to_owned());
        Ok(self)
    }

    pub(super) fn temporary(name: TableName, if_exists: IfExists, query: ViewQuery) -> Self {
        Self {
            name,
            if_exists,
            is_temporary: true,
            columns: Vec::new(),
            comment: None,
            properties: Vec::new(),
            keeps_types: false,
            query,
        }
    }
}

pub(super) fn view_query(parser: &mut Parser) -> Result<ViewQuery> {
    parser.with_text(query_text).map(|(tree, text)| ViewQuery { tree, text })
}

/// Parses what follows `CREATE VIEW`.
pub(super) fn parse_create(
    parser: &mut Parser,
    replaces: bool,
    is_temporary: bool,
) -> Result<CreateView> {
    let if_exists = IfExists::parse(parser, replaces)?;
    let name = parser.table_name()?;
    let after_columns = if is_at_bracket(parser) { parser.after(0) } else { 0 };
    if parser.is(after_columns, "USING") {
        if !is_temporary {
            return Err(Error::unsupported("a stored view USING a file format").with_advice(
                "Make it TEMPORARY, or write AS SELECT * FROM read_files('path', option => value, ..)",
            ));
        }
        return Ok(CreateView::temporary(name, if_exists, file_query(parser)?));
    }
    let column = |parser: &mut Parser| Ok((parser.name()?, comment(parser)?));
    let columns = if is_at_bracket(parser) { parser.bracketed(column)? } else { Vec::new() };
    let mut text = comment(parser)?;
    let properties = parser.clause("TBLPROPERTIES", |parser| parser.bracketed(property))?;
    text = text.map_or_else(|| comment(parser), |text| Ok(Some(text)))?;
    let keeps_types =
        !parser.accept("WITH SCHEMA TYPE EVOLUTION") && parser.accept("WITH SCHEMA COMPENSATION");
    if parser.accept("WITH SCHEMA") {
        return Err(unsupported_next("WITH SCHEMA", parser)
            .with_advice("Use COMPENSATION or TYPE EVOLUTION"));
    }
    parser.expect("AS")?;
    Ok(CreateView {
        name,
        if_exists,
        is_temporary,
        columns,
        comment: text,
        properties: properties.unwrap_or_default(),
        keeps_types,
        query: view_query(parser)?,
    })
}

/// Parses `[(columns)] USING format OPTIONS (path '..', ..)` into the query that it stands for. A
/// view is kept as SQL text, so this writes that text, with every value quoted.
fn file_query(parser: &mut Parser) -> Result<ViewQuery> {
    let column = |parser: &mut Parser| parse_column(parser.name()?, parser).map(drop);
    let columns = is_at_bracket(parser)
        .then(|| parser.parenthesized(|parser| parser.with_text(|parser| parser.list(column))));
    let columns = columns.transpose()?.map(|(_, text)| text);
    parser.expect("USING")?;
    // Spark also takes the name of a class, such as `org.apache.spark.sql.json`.
    let format = parser.path()?.pop().unwrap_or_default();
    let options = parser.clause("OPTIONS", |parser| parser.bracketed(property))?;
    let mut options = options.unwrap_or_default();
    let path = take(&mut options, "path")
        .ok_or_else(|| Error::invalid("the view needs its files: add OPTIONS (path '..')"))?;
    let source = if format.eq_ignore_ascii_case("delta") {
        delta_source(path, options, columns.is_some())?
    } else {
        let mut defaults = vec![("format", format.as_str())];
        defaults.extend(columns.as_deref().map(|columns| ("schema", columns)));
        // Unlike `read_files`, Spark's CSV reader guesses nothing unless it is told to.
        if FileFormat::of_plain_files(&format)? == FileFormat::Csv {
            defaults.push(("header", "false"));
            defaults.extend(columns.is_none().then_some(("inferSchema", "false")));
        }
        defaults.retain(|(key, _)| !options.iter().any(|own| own.0.eq_ignore_ascii_case(key)));
        let all = options.iter().map(|(key, value)| (key.as_str(), value.as_str())).chain(defaults);
        let all = all.map(|(key, value)| format!(", {} => {}", quote_name(key), quote_text(value)));
        format!("read_files({}{})", quote_text(&path), all.collect::<String>())
    };
    let text = format!("SELECT * FROM {source}");
    Ok(ViewQuery { tree: parse_query(&text, Quotes::StoredNames)?, text })
}

fn take(options: &mut Vec<(String, String)>, key: &str) -> Option<String> {
    let position = options.iter().position(|own| own.0.eq_ignore_ascii_case(key))?;
    Some(options.remove(position).1)
}

fn delta_source(
    path: String,
    mut options: Vec<(String, String)>,
    has_columns: bool,
) -> Result<String> {
    let version = match take(&mut options, "versionAsOf") {
        Some(version) => {
            let number = version.parse::<u64>();
            let number =
                number.map_err(|_| Error::invalid("versionAsOf must be a whole number"))?;
            Some(format!(" VERSION AS OF {number}"))
        }
        None => take(&mut options, "timestampAsOf")
            .map(|time| format!(" TIMESTAMP AS OF {}", quote_text(&time))),
    };
    if has_columns || !options.is_empty() {
        return Err(Error::invalid(
            "a view USING DELTA takes no columns, and no options but path and either versionAsOf or timestampAsOf",
        ));
    }
    let table = TableName::Path { format: Some(FileFormat::Delta), path };
    Ok(format!("{table}{}", version.unwrap_or_default()))
}

/// Parses what follows `ALTER VIEW`.
pub(super) fn parse_alter(parser: &mut Parser) -> Result<CatalogChange> {
    let name = parser.table_name()?;
    if parser.accept("RENAME TO") {
        return Ok(CatalogChange::Rename { from: name, to: parser.table_name()?, is_view: true });
    }
    let change = if let Some(changes) = property_changes(parser, &["TBLPROPERTIES"])? {
        AlterView::Description(changes)
    } else if parser.accept("AS") || parser.starts_query() {
        AlterView::Query(view_query(parser)?)
    } else {
        return Err(unsupported_next("ALTER VIEW ..", parser));
    };
    Ok(CatalogChange::AlterView(name, change))
}
