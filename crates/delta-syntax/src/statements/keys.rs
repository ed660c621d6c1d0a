//! Primary and foreign keys. As on Databricks, they inform the reader and are never enforced.

use delta_error::{Error, ErrorClass, Result};
use delta_log::{Field, same_name};

use crate::ast::Ident;
use crate::parser::Parser;

/// The options of a key, none of which has an effect on a key that is not enforced.
const OPTIONS: [&str; 11] = [
    "NOT ENFORCED",
    "DEFERRABLE",
    "INITIALLY DEFERRED",
    "RELY",
    "NORELY",
    "ENABLE",
    "DISABLE",
    "NOVALIDATE",
    "MATCH FULL",
    "ON UPDATE NO ACTION",
    "ON DELETE NO ACTION",
];

/// A primary or foreign key.
pub(super) struct Key {
    is_primary: bool,
    pub columns: Vec<Ident>,
}

/// Consumes `CONSTRAINT name` if one of `words` follows it, and returns whether one of them is next.
fn starts_key(parser: &mut Parser, words: &[&str]) -> bool {
    if parser.is(0, "CONSTRAINT") && parser.is_any(2, words) && parser.is_name(3) {
        parser.skip(2);
    }
    parser.is_any(0, words)
}

/// Parses a key that lists its columns, if one is next.
pub(super) fn table_key(parser: &mut Parser) -> Result<Option<Key>> {
    if !(starts_key(parser, &["PRIMARY", "FOREIGN"]) && parser.is(1, "KEY")) {
        return Ok(None);
    }
    let is_primary = parser.is(0, "PRIMARY");
    parser.skip(2);
    let columns = parser.bracketed(|parser| {
        let column = parser.ident()?;
        parser.accept("TIMESERIES");
        Ok(column)
    })?;
    if !is_primary {
        references(parser)?;
    }
    options(parser).map(|()| Some(Key { is_primary, columns }))
}

/// Parses a key in the definition of `column`, if one is next.
pub(super) fn column_key(parser: &mut Parser, column: &str) -> Result<Option<Key>> {
    if !starts_key(parser, &["PRIMARY", "FOREIGN", "REFERENCES"]) {
        return Ok(None);
    }
    let is_primary = parser.is(0, "PRIMARY");
    if is_primary {
        parser.expect("PRIMARY KEY")?;
    } else {
        parser.accept("FOREIGN KEY");
        references(parser)?;
    }
    options(parser).map(|()| Some(Key { is_primary, columns: vec![Ident::new(column)] }))
}

fn references(parser: &mut Parser) -> Result<()> {
    parser.expect("REFERENCES")?;
    parser.parts()?;
    if parser.is(0, "(") {
        parser.bracketed(Parser::ident)?;
    }
    Ok(())
}

fn options(parser: &mut Parser) -> Result<()> {
    while parser.accept_any(&OPTIONS).is_some() {}
    if parser.is_any(0, &["ENFORCED", "VALIDATE", "ON"]) {
        return Err(parser
            .unsupported("a key that is enforced")
            .with_advice("A key is only informational"));
    }
    Ok(())
}

/// Parses what follows DROP in `ALTER TABLE`, if it is a key, and returns whether it was.
pub(super) fn dropped_key(parser: &mut Parser) -> Result<bool> {
    let Some(kind) = parser.accept_any(&["PRIMARY KEY", "FOREIGN KEY"]) else { return Ok(false) };
    parser.accept("IF EXISTS");
    if kind == "FOREIGN KEY" {
        parser.bracketed(Parser::ident)?;
    }
    parser.accept_any(&["RESTRICT", "CASCADE"]);
    Ok(true)
}

/// Checks the `keys` of a new table against its `columns`, if it declares any, and makes those of
/// the primary key NOT NULL.
pub(super) fn apply_keys(keys: &[Key], columns: &mut [Field]) -> Result<()> {
    if keys.iter().filter(|key| key.is_primary).count() > 1 {
        let message =
            "a table has at most one primary key. List its columns in one PRIMARY KEY (..)";
        return Err(Error::new(ErrorClass::MultiplePrimaryKeys, message));
    }
    if columns.is_empty() {
        return Ok(());
    }
    for key in keys {
        for Ident { value, span } in &key.columns {
            let Some(column) = columns.iter_mut().find(|column| same_name(column.name(), value))
            else {
                let message = format!("there is no column `{value}` for the key");
                return Err(Error::new(ErrorClass::UnresolvedColumn, message).at(span.place()));
            };
            if key.is_primary {
                *column = column.clone().with_nullable(false);
            }
        }
    }
    Ok(())
}
