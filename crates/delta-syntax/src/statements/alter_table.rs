//! Parses `ALTER TABLE` and `COMMENT ON`.

use delta_error::{Error, Result};
use delta_log::{ColumnPosition, TableChange};
use sqlparser::ast::ObjectName;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::Statement;
use super::create_table::{clustering_keys, column, constraint, default_value};
use super::source::Source;
use super::types::parse_column;
use super::words::{
    accept, accept_all, accept_any, bracketed, comment, dotted_name, expect, is_at_bracket, list,
    name, path, property, text, unsupported_next,
};
use crate::dialect::tokens::is_word;
use crate::names::TableName;

/// The metadata changes that an `ALTER TABLE` or `COMMENT ON` statement requests.
#[derive(Debug, Clone)]
pub struct Alteration {
    /// The changes, in the order in which they apply.
    pub changes: Vec<TableChange>,
    /// Whether `IF EXISTS` or `IF NOT EXISTS` was given, so that dropping a missing item or adding
    /// an existing column is skipped instead of failing.
    pub if_exists: bool,
}

/// Parses what follows the table's name.
pub(super) fn parse(table: TableName, parser: &mut Parser, source: &Source) -> Result<Statement> {
    let syncs = |at| {
        is_word(&parser.peek_nth_token_ref(at).token, "SYNC")
            && is_word(&parser.peek_nth_token_ref(at + 1).token, "IDENTITY")
    };
    Ok(if (syncs(2) || syncs(3)) && accept_any(parser, &["ALTER", "CHANGE"]).is_some() {
        accept(parser, "COLUMN");
        let column = name(parser)?;
        accept_all(parser, &["SYNC", "IDENTITY"]);
        Statement::SyncIdentity(table, column)
    } else if accept(parser, "CLUSTER") {
        Statement::ClusterBy(table, clustering_keys(parser)?)
    } else if accept_all(parser, &["DROP", "FEATURE"]) {
        let feature = if matches!(parser.peek_token_ref().token, Token::Word(_)) {
            name(parser)?
        } else {
            text(parser)?
        };
        Statement::DropFeature {
            table,
            feature,
            truncates: accept_all(parser, &["TRUNCATE", "HISTORY"]),
        }
    } else {
        Statement::Alter(table, alteration(parser, source)?)
    })
}

fn alteration(parser: &mut Parser, source: &Source) -> Result<Alteration> {
    let mut if_exists = false;
    let has_if = |parser: &mut Parser| accept_all(parser, &["IF", "EXISTS"]);
    let of_columns = |parser: &mut Parser| accept_any(parser, &["COLUMN", "COLUMNS"]).is_some();
    let changes =
        match accept_any(parser, &["ADD", "RENAME", "DROP", "ALTER", "CHANGE", "SET", "UNSET"]) {
            Some("ADD") if accept(parser, "CONSTRAINT") => {
                let (name, condition) = constraint(parser, source)?;
                vec![TableChange::AddConstraint(name, condition)]
            }
            Some("ADD") if accept(parser, "PARTITION") => {
                return Err(Error::unsupported("ADD PARTITION")
                    .with_advice("A partition appears with its first row"));
            }
            Some("ADD") => {
                of_columns(parser);
                if_exists = accept_all(parser, &["IF", "NOT", "EXISTS"]);
                items(parser, |parser| new_column(parser, source))?
            }
            Some("RENAME") if accept(parser, "COLUMN") => {
                let old = path(parser)?;
                expect(parser, "TO")?;
                vec![TableChange::RenameColumn(old, name(parser)?)]
            }
            Some("DROP") if accept(parser, "CONSTRAINT") => {
                if_exists = has_if(parser);
                vec![TableChange::DropConstraint(name(parser)?)]
            }
            Some("DROP") if of_columns(parser) => {
                if_exists = has_if(parser);
                items(parser, |parser| path(parser).map(TableChange::DropColumn))?
            }
            Some("ALTER" | "CHANGE") => {
                accept(parser, "COLUMN");
                list(parser, |parser| column_changes(parser, source))?.concat()
            }
            Some("SET") if accept(parser, "TBLPROPERTIES") => bracketed(parser, |parser| {
                property(parser).map(|(key, value)| TableChange::SetProperty(key, value))
            })?,
            Some("UNSET") if accept(parser, "TBLPROPERTIES") => {
                if_exists = has_if(parser);
                bracketed(parser, |parser| dotted_name(parser).map(TableChange::UnsetProperty))?
            }
            Some(verb) => return Err(unsupported_next(&format!("ALTER TABLE .. {verb}"), parser)),
            None => return Err(unsupported_next("ALTER TABLE ..", parser)),
        };
    Ok(Alteration { changes, if_exists })
}

/// Parses a comma-separated list, optionally in parentheses.
fn items<T>(parser: &mut Parser, item: impl FnMut(&mut Parser) -> Result<T>) -> Result<Vec<T>> {
    if is_at_bracket(parser) { bracketed(parser, item) } else { list(parser, item) }
}

fn new_column(parser: &mut Parser, source: &Source) -> Result<TableChange> {
    let mut parent = path(parser)?;
    let field = column(parent.pop().unwrap_or_default(), parser, source)?;
    Ok(TableChange::AddColumn(parent, field, position(parser)?.unwrap_or(ColumnPosition::Last)))
}

fn position(parser: &mut Parser) -> Result<Option<ColumnPosition>> {
    Ok(match accept_any(parser, &["FIRST", "AFTER"]) {
        Some("FIRST") => Some(ColumnPosition::First),
        Some(_) => Some(ColumnPosition::After(name(parser)?)),
        None => None,
    })
}

fn column_changes(parser: &mut Parser, source: &Source) -> Result<Vec<TableChange>> {
    let column = path(parser)?;
    let own_name = column.last().cloned().unwrap_or_default();
    let mut changes = Vec::new();
    loop {
        // Hive's form, `CHANGE COLUMN a a INT`, repeats the column's name before the type.
        let repeats_name =
            changes.is_empty() && matches!(parser.peek_nth_token_ref(1).token, Token::Word(_));
        let column = column.clone();
        if let Some(place) = position(parser)? {
            changes.push(TableChange::MoveColumn(column, place));
        } else if let Some(comment) = comment(parser)? {
            changes.push(TableChange::SetColumnComment(column, Some(comment)));
        } else if accept_all(parser, &["SET", "NOT", "NULL"]) {
            changes.push(TableChange::SetNullable(column, false));
        } else if accept_all(parser, &["DROP", "NOT", "NULL"]) {
            changes.push(TableChange::SetNullable(column, true));
        } else if accept(parser, "TYPE")
            || accept_all(parser, &["SET", "DATA", "TYPE"])
            || (repeats_name && accept(parser, &own_name))
        {
            let field = parse_column(own_name.clone(), parser)?;
            changes.extend(field.comment().map(|comment| {
                TableChange::SetColumnComment(column.clone(), Some(comment.to_owned()))
            }));
            changes.extend(
                (!field.is_nullable()).then(|| TableChange::SetNullable(column.clone(), false)),
            );
            changes.push(TableChange::SetType(column, field));
        } else if accept_all(parser, &["SET", "DEFAULT"]) {
            changes.push(TableChange::SetDefault(column, Some(default_value(parser, source)?)));
        } else if accept_all(parser, &["DROP", "DEFAULT"]) {
            changes.push(TableChange::SetDefault(column, None));
        } else if changes.is_empty() {
            return Ok(parser.expected(
                "COMMENT, FIRST, AFTER, SET NOT NULL, DROP NOT NULL, SET DEFAULT, DROP DEFAULT, SYNC IDENTITY or TYPE",
                parser.peek_token(),
            )?);
        } else {
            return Ok(changes);
        }
    }
}

/// Parses what follows `COMMENT`.
pub(super) fn parse_comment_on(parser: &mut Parser) -> Result<Statement> {
    expect(parser, "ON")?;
    let Some(kind) = accept_any(parser, &["TABLE", "COLUMN"]) else {
        return Err(unsupported_next("COMMENT ON", parser));
    };
    let ObjectName(mut parts) = parser.parse_object_name(false)?;
    let column = (kind == "COLUMN").then(|| Some(parts.pop()?.as_ident()?.value.clone())).flatten();
    expect(parser, "IS")?;
    let comment = (!accept(parser, "NULL")).then(|| text(parser)).transpose()?;
    let change = match column {
        Some(column) => TableChange::SetColumnComment(vec![column], comment),
        None => TableChange::SetComment(comment),
    };
    Ok(Statement::Alter(
        TableName::new(&ObjectName(parts))?,
        Alteration { changes: vec![change], if_exists: false },
    ))
}
