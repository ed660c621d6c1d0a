//! Parses `ALTER TABLE` and `COMMENT ON`.

use delta_error::{Error, Result};
use delta_log::{ColumnPosition, TableChange};

use super::catalog::{container, container_kind};
use super::create_table::{clustering_keys, column, constraint};
use super::keys::{dropped_key, table_key};
use super::types::parse_column;
use super::words::{comment, dotted_name, property, unsupported_next};
use super::{AlterView, CatalogChange, DescriptionChange, Statement};
use crate::ast::Ident;
use crate::names::TableName;
use crate::parser::Parser;

/// The metadata changes that an `ALTER TABLE` or `COMMENT ON` statement requests.
#[derive(Debug, Clone)]
pub struct Alteration {
    /// The changes, in the order in which they apply. Adding or dropping a primary or foreign key
    /// makes none, since keys are not stored.
    pub changes: Vec<TableChange>,
    /// Whether `IF EXISTS` or `IF NOT EXISTS` was given, so that dropping a missing item or adding
    /// an existing column is skipped instead of failing.
    pub if_exists: bool,
    /// The columns of a primary or foreign key that is added, which the table must have.
    pub key_columns: Vec<Ident>,
}

impl From<Vec<TableChange>> for Alteration {
    fn from(changes: Vec<TableChange>) -> Self {
        Self { changes, if_exists: false, key_columns: Vec::new() }
    }
}

/// Parses what follows the table's name.
pub(super) fn parse(table: TableName, parser: &mut Parser) -> Result<Statement> {
    let syncs = |at| parser.is(at, "SYNC") && parser.is(at + 1, "IDENTITY");
    Ok(if (syncs(2) || syncs(3)) && parser.accept_any(&["ALTER", "CHANGE"]).is_some() {
        parser.accept("COLUMN");
        let column = parser.name()?;
        parser.accept("SYNC IDENTITY");
        Statement::SyncIdentity(table, column)
    } else if parser.accept("CLUSTER") {
        Statement::ClusterBy(table, clustering_keys(parser)?)
    } else if parser.accept("RENAME TO") {
        let to = parser.table_name()?;
        Statement::Catalog(CatalogChange::Rename { from: table, to, is_view: false })
    } else if parser.accept("DROP FEATURE") {
        let feature = parser.name()?;
        Statement::DropFeature { table, feature, truncates: parser.accept("TRUNCATE HISTORY") }
    } else {
        Statement::Alter(table, alteration(parser)?)
    })
}

fn alteration(parser: &mut Parser) -> Result<Alteration> {
    let mut if_exists = false;
    let mut key_columns = Vec::new();
    let has_if = |parser: &mut Parser| parser.accept("IF EXISTS");
    let of_columns = |parser: &mut Parser| parser.accept_any(&["COLUMN", "COLUMNS"]).is_some();
    let changes =
        match parser.accept_any(&["ADD", "RENAME", "DROP", "ALTER", "CHANGE", "SET", "UNSET"]) {
            Some("ADD") if let Some(key) = table_key(parser)? => {
                key_columns = key.columns;
                Vec::new()
            }
            Some("DROP") if dropped_key(parser)? => Vec::new(),
            Some("ADD") if parser.accept("CONSTRAINT") => {
                let (name, condition) = constraint(parser)?;
                vec![TableChange::AddConstraint(name, condition)]
            }
            Some("ADD") if parser.accept("PARTITION") => {
                return Err(Error::unsupported("ADD PARTITION")
                    .with_advice("A partition appears with its first row"));
            }
            Some("ADD") => {
                of_columns(parser);
                if_exists = parser.accept("IF NOT EXISTS");
                parser.maybe_bracketed(new_column)?
            }
            Some("RENAME") if parser.accept("COLUMN") => {
                let old = parser.path()?;
                parser.expect("TO")?;
                vec![TableChange::RenameColumn(old, parser.name()?)]
            }
            Some("DROP") if parser.accept("CONSTRAINT") => {
                if_exists = has_if(parser);
                let name = parser.name()?;
                // These are about foreign keys that refer to the constraint, and keys are not stored.
                parser.accept_any(&["RESTRICT", "CASCADE"]);
                vec![TableChange::DropConstraint(name)]
            }
            Some("DROP") if of_columns(parser) => {
                if_exists = has_if(parser);
                parser.maybe_bracketed(|parser| parser.path().map(TableChange::DropColumn))?
            }
            Some("ALTER" | "CHANGE") => {
                parser.accept("COLUMN");
                parser.list(column_changes)?.concat()
            }
            Some("SET") if parser.accept("TBLPROPERTIES") => parser.bracketed(|parser| {
                property(parser).map(|(key, value)| TableChange::SetProperty(key, value))
            })?,
            Some("UNSET") if parser.accept("TBLPROPERTIES") => {
                if_exists = has_if(parser);
                parser.bracketed(|parser| dotted_name(parser).map(TableChange::UnsetProperty))?
            }
            Some(verb) => return Err(unsupported_next(&format!("ALTER TABLE .. {verb}"), parser)),
            None => return Err(unsupported_next("ALTER TABLE ..", parser)),
        };
    Ok(Alteration { changes, if_exists, key_columns })
}

fn new_column(parser: &mut Parser) -> Result<TableChange> {
    let mut parent = parser.path()?;
    let field = column(parent.pop().unwrap_or_default(), parser, &mut Vec::new())?;
    Ok(TableChange::AddColumn(parent, field, position(parser)?.unwrap_or(ColumnPosition::Last)))
}

fn position(parser: &mut Parser) -> Result<Option<ColumnPosition>> {
    Ok(match parser.accept_any(&["FIRST", "AFTER"]) {
        Some("FIRST") => Some(ColumnPosition::First),
        Some(_) => Some(ColumnPosition::After(parser.name()?)),
        None => None,
    })
}

fn column_changes(parser: &mut Parser) -> Result<Vec<TableChange>> {
    let column = parser.path()?;
    let own_name = column.last().cloned().unwrap_or_default();
    let mut changes = Vec::new();
    loop {
        // Hive's form, `CHANGE COLUMN a a INT`, repeats the column's name before the type.
        let repeats_name = changes.is_empty() && parser.is(0, &own_name) && parser.is_name(1);
        let column = column.clone();
        if let Some(place) = position(parser)? {
            changes.push(TableChange::MoveColumn(column, place));
        } else if let Some(comment) = comment(parser)? {
            changes.push(TableChange::SetColumnComment(column, Some(comment)));
        } else if parser.accept("SET NOT NULL") {
            changes.push(TableChange::SetNullable(column, false));
        } else if parser.accept("DROP NOT NULL") {
            changes.push(TableChange::SetNullable(column, true));
        } else if parser.accept("TYPE")
            || parser.accept("SET DATA TYPE")
            || (repeats_name && parser.accept(&own_name))
        {
            let field = parse_column(own_name.clone(), parser)?;
            changes.extend(field.comment().map(|comment| {
                TableChange::SetColumnComment(column.clone(), Some(comment.to_owned()))
            }));
            changes.extend(
                (!field.is_nullable()).then(|| TableChange::SetNullable(column.clone(), false)),
            );
            changes.push(TableChange::SetType(column, field));
        } else if parser.accept("SET DEFAULT") {
            changes.push(TableChange::SetDefault(column, Some(parser.stored_constant()?)));
        } else if parser.accept("DROP DEFAULT") {
            changes.push(TableChange::SetDefault(column, None));
        } else if changes.is_empty() {
            return Err(parser.expected(&[
                "COMMENT",
                "FIRST",
                "AFTER",
                "SET NOT NULL",
                "DROP NOT NULL",
                "SET DEFAULT",
                "DROP DEFAULT",
                "SYNC IDENTITY",
                "TYPE",
            ]));
        } else {
            return Ok(changes);
        }
    }
}

fn new_comment(parser: &mut Parser) -> Result<Option<String>> {
    parser.expect("IS")?;
    (!parser.accept("NULL")).then(|| parser.text()).transpose()
}

/// Parses what follows `COMMENT`.
pub(super) fn parse_comment_on(parser: &mut Parser) -> Result<Statement> {
    parser.expect("ON")?;
    if let Some(is_catalog) = container_kind(parser) {
        let container = container(parser, is_catalog)?;
        let change = DescriptionChange::Comment(new_comment(parser)?);
        return Ok(Statement::Catalog(CatalogChange::Alter(container, vec![change])));
    }
    let Some(kind) = parser.accept_any(&["TABLE", "VIEW", "COLUMN"]) else {
        return Err(unsupported_next("COMMENT ON", parser));
    };
    let start = parser.start();
    let mut parts = parser.parts()?;
    let column = parts.pop_if(|_| kind == "COLUMN").map(|part| part.ident.value);
    let table = parser.table_of(&parts, start)?;
    let comment = new_comment(parser)?;
    if kind == "VIEW" {
        let change = AlterView::Description(vec![DescriptionChange::Comment(comment)]);
        return Ok(Statement::Catalog(CatalogChange::AlterView(table, change)));
    }
    let change = match column {
        Some(column) => TableChange::SetColumnComment(vec![column], comment),
        None => TableChange::SetComment(comment),
    };
    Ok(Statement::Alter(table, vec![change].into()))
}
