//! The types of a table's columns, as the log stores them.

use std::collections::HashSet;

use delta_error::{Error, ErrorClass, Place, Result};
use delta_log::{DataType, Field};

use crate::ast::{self, StructField};
use crate::names::quote_name;
use crate::parser::Parser;
use crate::quotes::Quotes;

/// The maximum length of `CHAR(n)`. Values are padded to that length, so a huge length could
/// exhaust memory.
const MAX_CHAR_LENGTH: u32 = 65_535;

/// Parses a list of column definitions: `name type, ..`.
///
/// # Errors
/// If a definition is invalid, or two columns have the same name.
pub fn parse_columns(sql: &str) -> Result<Vec<Field>> {
    let columns =
        Parser::parse_all(sql, Quotes::StoredNames, |parser| parser.list(Parser::struct_field));
    let columns = columns.map_err(without_place)?;
    let mut names = HashSet::new();
    if let Some(StructField { name, .. }) =
        columns.iter().find(|column| !names.insert(column.name.to_lowercase()))
    {
        let message = format!("the column `{name}` is given twice");
        return Err(Error::new(ErrorClass::ColumnAlreadyExists, message).about(name));
    }
    columns.iter().map(stored_field).collect()
}

/// Drops a place in text that is an option's value, and so is not the statement's text.
fn without_place(error: Error) -> Error {
    error.at(Place::Unknown)
}

/// Parses what follows a column's name: `type [NOT NULL] [COMMENT 'text']`.
pub(super) fn parse_column(name: String, parser: &mut Parser) -> Result<Field> {
    let start = parser.start();
    let column = parser.field_named(name, 0)?;
    let field = stored_field(&column).map_err(|error| error.at(parser.since(start).place()))?;
    if has_length(&column.data_type) {
        return Ok(field.with_declared_type(declared_type(&column.data_type)?));
    }
    Ok(field)
}

fn stored_field(field: &StructField) -> Result<Field> {
    let StructField { name, data_type, is_nullable, comment } = field;
    let field = Field::new(name, stored_type(data_type)?).with_nullable(*is_nullable);
    Ok(comment.iter().fold(field, Field::with_comment))
}

fn stored_type(data_type: &ast::DataType) -> Result<DataType> {
    Ok(match data_type {
        ast::DataType::Void => DataType::Void,
        ast::DataType::Boolean => DataType::Boolean,
        ast::DataType::TinyInt => DataType::Byte,
        ast::DataType::SmallInt => DataType::Short,
        ast::DataType::Int => DataType::Integer,
        ast::DataType::BigInt => DataType::Long,
        ast::DataType::Float => DataType::Float,
        ast::DataType::Double => DataType::Double,
        ast::DataType::Decimal(precision, scale) => DataType::Decimal(*precision, *scale),
        ast::DataType::String(None)
        | ast::DataType::Varchar(_)
        | ast::DataType::Char(..=MAX_CHAR_LENGTH) => DataType::String,
        ast::DataType::String(Some(collation)) if collation.eq_ignore_ascii_case("UTF8_BINARY") => {
            DataType::String
        }
        ast::DataType::Char(_) => {
            return Err(Error::invalid(format!(
                "CHAR takes a length of at most {MAX_CHAR_LENGTH}"
            )));
        }
        ast::DataType::Binary => DataType::Binary,
        ast::DataType::Date => DataType::Date,
        ast::DataType::Timestamp => DataType::Timestamp,
        ast::DataType::TimestampNtz => DataType::TimestampNtz,
        ast::DataType::Variant => DataType::Variant,
        ast::DataType::Array(element) => DataType::array(stored_type(element)?),
        ast::DataType::Map(key, value) => DataType::map(stored_type(key)?, stored_type(value)?),
        ast::DataType::Struct(fields) if !fields.is_empty() => {
            DataType::Struct(fields.iter().map(stored_field).collect::<Result<_>>()?)
        }
        ast::DataType::Struct(_)
        | ast::DataType::String(Some(_))
        | ast::DataType::Time(_)
        | ast::DataType::Interval(..)
        | ast::DataType::CalendarInterval
        | ast::DataType::Geometry(_)
        | ast::DataType::Geography(_) => {
            let message = format!("the type {data_type} is not supported for a table's column");
            return Err(Error::new(ErrorClass::UnsupportedDatatype, message));
        }
    })
}

fn has_length(data_type: &ast::DataType) -> bool {
    match data_type {
        ast::DataType::Char(_) | ast::DataType::Varchar(_) => true,
        ast::DataType::Array(element) => has_length(element),
        ast::DataType::Map(key, value) => has_length(key) || has_length(value),
        ast::DataType::Struct(fields) => fields.iter().any(|field| has_length(&field.data_type)),
        _ => false,
    }
}

/// Returns a type in the format of Spark's column metadata, which keeps the lengths of CHAR and
/// VARCHAR.
fn declared_type(data_type: &ast::DataType) -> Result<String> {
    Ok(match data_type {
        ast::DataType::Char(length) => format!("char({length})"),
        ast::DataType::Varchar(length) => format!("varchar({length})"),
        ast::DataType::Array(element) => format!("array<{}>", declared_type(element)?),
        ast::DataType::Map(key, value) => {
            format!("map<{},{}>", declared_type(key)?, declared_type(value)?)
        }
        ast::DataType::Struct(fields) => {
            let fields = fields.iter().map(|field| {
                Ok(format!("{}:{}", quote_name(&field.name), declared_type(&field.data_type)?))
            });
            format!("struct<{}>", fields.collect::<Result<Vec<_>>>()?.join(","))
        }
        other => stored_type(other)?.to_string(),
    })
}
