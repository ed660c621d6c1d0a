//! A recursive-descent parser for Spark's queries, expressions and types.
//!
//! As in Spark, no keyword is reserved. The parser never backtracks: it tells a keyword from a name
//! by the next few tokens, and by the token after a bracket's partner, which it looks up in a table.

mod calls;
mod constant_text;
mod cursor;
mod expr;
mod grouping;
mod identifier;
mod intervals;
mod joins;
mod limits;
mod literals;
mod lookahead;
mod names;
mod old_views;
mod pipe;
mod primary;
mod query;
mod relation;
mod reshaping;
mod select;
mod source_text;
#[cfg(test)]
mod tests;
mod types;
mod windows;

use delta_error::{Error, Result};

use crate::ast::{DataType, Expr};
use crate::names::TableName;
use crate::quotes::Quotes;
pub(crate) use cursor::Parser;
pub use identifier::{Constants, Markers};

/// Parses an expression. `quotes` decides what `"x"` means.
///
/// # Errors
/// If `sql` is not exactly one valid expression, or exceeds a size limit.
pub fn parse_expr(sql: &str, quotes: Quotes) -> Result<Expr> {
    Parser::parse_all(sql, quotes, |parser| {
        let expr = parser.expr()?;
        if !parser.embedded.is_empty() {
            return Err(Error::unsupported("a statement as a table in this expression"));
        }
        Ok(expr)
    })
}

/// Parses an expression stored in a table's log. The log uses Spark SQL, so `"x"` is a string
/// literal.
///
/// # Errors
/// If `sql` is not exactly one valid expression, or exceeds a size limit.
pub fn parse_stored_expr(sql: &str) -> Result<Expr> {
    parse_expr(sql, Quotes::Text)
}

/// Like [`parse_stored_expr`], with the grammar of [`parse_old_view`](crate::parse_old_view).
///
/// # Errors
/// If `sql` is not exactly one valid expression, or exceeds a size limit.
pub fn parse_old_expr(sql: &str) -> Result<Expr> {
    Parser::parse_all(sql, Quotes::Text, |parser| {
        parser.is_old_view = true;
        parser.expr()
    })
}

/// Parses a data type, such as `ARRAY<INT>`.
///
/// # Errors
/// If the type is malformed, unknown or nested too deeply.
pub fn parse_data_type(text: &str) -> Result<DataType> {
    Parser::parse_all(text, Quotes::Text, Parser::data_type)
}

/// Parses a schema as `from_json` takes it: a data type, or a list of columns such as
/// `a INT, b STRING`, which gives a struct.
///
/// # Errors
/// If `text` is neither.
pub fn parse_schema(text: &str) -> Result<DataType> {
    let columns = Parser::parse_all(text, Quotes::Text, |parser| parser.list(Parser::struct_field));
    columns.map(DataType::Struct).or_else(|of_columns| {
        // Report the error of the reading that got further.
        let reach = |error: &Error| error.span().map(|span| span.start);
        parse_data_type(text).map_err(|of_type| {
            if reach(&of_type) >= reach(&of_columns) { of_type } else { of_columns }
        })
    })
}

/// Parses the argument of a table function as a table name, or else treats it as a path.
pub fn parse_table_name(text: &str) -> TableName {
    Parser::parse_all(text, Quotes::StoredNames, Parser::table_name)
        .unwrap_or_else(|_| TableName::Path { format: None, path: text.to_owned() })
}
