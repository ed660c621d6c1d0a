//! Spark's type syntax, for column definitions and for casts.

use delta_error::{Error, ErrorClass, Result, suggestion};
use delta_log::{DataType, Field};
use sqlparser::keywords::Keyword;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::head::parse_all;
use super::words::text;
use crate::dialect::tokens::MAX_BRACKET_DEPTH;
use crate::names::quote_name;

/// The maximum length of `CHAR(n)`. Values are padded to that length, so a huge length could
/// exhaust memory.
const MAX_CHAR_LENGTH: u64 = 65_535;

const NAMES: &[(&str, DataType)] = &[
    ("BOOLEAN", DataType::Boolean),
    ("BOOL", DataType::Boolean),
    ("TINYINT", DataType::Byte),
    ("BYTE", DataType::Byte),
    ("SMALLINT", DataType::Short),
    ("SHORT", DataType::Short),
    ("INT", DataType::Integer),
    ("INTEGER", DataType::Integer),
    ("BIGINT", DataType::Long),
    ("LONG", DataType::Long),
    ("FLOAT", DataType::Float),
    ("REAL", DataType::Float),
    ("DOUBLE", DataType::Double),
    ("STRING", DataType::String),
    ("TEXT", DataType::String),
    ("BINARY", DataType::Binary),
    ("DATE", DataType::Date),
    ("TIMESTAMP", DataType::Timestamp),
    ("TIMESTAMP_LTZ", DataType::Timestamp),
    ("TIMESTAMPTZ", DataType::Timestamp),
    ("TIMESTAMP_NTZ", DataType::TimestampNtz),
    ("VARIANT", DataType::Variant),
    ("VOID", DataType::Void),
];

/// Parses a Spark SQL data type, such as `ARRAY<INT>`.
///
/// # Errors
/// If the type is malformed, unknown or nested too deeply.
pub fn parse_type(sql: &str) -> Result<DataType> {
    parse_all(sql, |parser| Ok(TypeParser::new(parser).data_type()?.0))
}

/// Parses a list of column definitions: `name type, ..`.
///
/// # Errors
/// If a definition is invalid, or two columns have the same name.
pub fn parse_columns(sql: &str) -> Result<Vec<Field>> {
    let DataType::Struct(fields) = parse_type(&format!("STRUCT<{sql} >"))? else {
        return Ok(Vec::new());
    };
    let is_repeat = |at: &usize| {
        fields[..*at].iter().any(|other| delta_log::same_name(other.name(), fields[*at].name()))
    };
    match (0..fields.len()).find(is_repeat) {
        Some(at) => Err(Error::new(
            ErrorClass::ColumnAlreadyExists,
            format!("the column `{}` is given twice", fields[at].name()),
        )
        .about(fields[at].name())),
        None => Ok(fields),
    }
}

/// Parses what follows a column's name: `type [NOT NULL] [COMMENT 'text']`.
pub(super) fn parse_column(name: String, parser: &mut Parser) -> Result<Field> {
    let mut types = TypeParser::new(parser);
    let (field, declared) = types.field_named(name)?;
    if types.pending_close {
        return Err(Error::syntax(format!("the type of `{}` has one `>` too many", field.name())));
    }
    Ok(if types.has_length { field.with_declared_type(declared) } else { field })
}

struct TypeParser<'a, 'b> {
    parser: &'a mut Parser<'b>,
    depth: usize,
    /// Whether the second `>` of a `>>` token, which closes two nested types, is still to be used.
    pending_close: bool,
    /// Whether the type parsed so far contains a `CHAR(n)` or `VARCHAR(n)`.
    has_length: bool,
}

impl<'a, 'b> TypeParser<'a, 'b> {
    fn new(parser: &'a mut Parser<'b>) -> Self {
        Self { parser, depth: 0, pending_close: false, has_length: false }
    }

    /// Parses a struct field. Also returns its declared type in Spark's format, which keeps the
    /// lengths of CHAR and VARCHAR.
    fn field(&mut self) -> Result<(Field, String)> {
        let name = self.parser.parse_identifier()?.value;
        self.field_named(name)
    }

    fn field_named(&mut self, name: String) -> Result<(Field, String)> {
        let _ = self.parser.consume_token(&Token::Colon);
        let (data_type, declared) = self.data_type()?;
        let mut field = Field::new(name, data_type);
        while !self.pending_close {
            if self.parser.parse_keywords(&[Keyword::NOT, Keyword::NULL]) {
                field = field.with_nullable(false);
            } else if self.parser.parse_keyword(Keyword::COMMENT) {
                field = field.with_comment(text(self.parser)?);
            } else {
                break;
            }
        }
        Ok((field, declared))
    }

    fn data_type(&mut self) -> Result<(DataType, String)> {
        let name = self.parser.parse_identifier()?.value.to_uppercase();
        let data_type = match name.as_str() {
            "ARRAY" | "MAP" | "STRUCT" => return self.nested(&name),
            "VARCHAR" | "CHAR" | "CHARACTER" => match self.numbers()?[..] {
                [] => DataType::String,
                [length] if name == "VARCHAR" || length <= MAX_CHAR_LENGTH => {
                    self.has_length = true;
                    return Ok((
                        DataType::String,
                        format!("{}char({length})", if name == "VARCHAR" { "var" } else { "" }),
                    ));
                }
                _ => {
                    return Err(Error::invalid(format!(
                        "{name} takes one length, and CHAR one of at most {MAX_CHAR_LENGTH}"
                    )));
                }
            },
            "DECIMAL" | "DEC" | "NUMERIC" => match self.numbers()?[..] {
                [] => DataType::decimal(10, 0),
                [precision] => DataType::decimal(precision, 0),
                [precision, scale] => DataType::decimal(precision, scale),
                _ => None,
            }
            .ok_or_else(|| {
                Error::invalid(
                    "DECIMAL takes a precision from 1 to 38, and a scale up to that precision",
                )
            })?,
            "TIMESTAMP"
                if self.parser.parse_keywords(&[
                    Keyword::WITHOUT,
                    Keyword::TIME,
                    Keyword::ZONE,
                ]) =>
            {
                DataType::TimestampNtz
            }
            "TIMESTAMP"
                if self.parser.parse_keywords(&[Keyword::WITH, Keyword::TIME, Keyword::ZONE]) =>
            {
                DataType::Timestamp
            }
            "DOUBLE" if self.parser.parse_keyword(Keyword::PRECISION) => DataType::Double,
            _ => NAMES
                .iter()
                .find(|(known, _)| *known == name)
                .map(|(_, data_type)| data_type.clone())
                .ok_or_else(|| {
                    let others = ["DECIMAL", "VARCHAR", "ARRAY", "MAP", "STRUCT"];
                    let advice =
                        suggestion(&name, NAMES.iter().map(|(known, _)| *known).chain(others));
                    Error::new(
                        ErrorClass::UnsupportedDatatype,
                        format!("there is no type {name}{advice}"),
                    )
                })?,
        };
        let declared = data_type.to_string();
        Ok((data_type, declared))
    }

    fn numbers(&mut self) -> Result<Vec<u64>> {
        if !self.parser.consume_token(&Token::LParen) {
            return Ok(Vec::new());
        }
        let numbers = self.parser.parse_comma_separated(Parser::parse_literal_uint)?;
        self.parser.expect_token(&Token::RParen)?;
        Ok(numbers)
    }

    fn nested(&mut self, name: &str) -> Result<(DataType, String)> {
        self.depth += 1;
        if self.depth > MAX_BRACKET_DEPTH {
            return Err(Error::syntax(format!(
                "a type is nested more than {MAX_BRACKET_DEPTH} deep"
            )));
        }
        // Accept `MAP(k, v)` too, which is how sqlparser prints a map type.
        let is_round = name == "MAP" && self.parser.consume_token(&Token::LParen);
        if !is_round {
            self.parser.expect_token(&Token::Lt)?;
        }
        let (data_type, inner) = match name {
            "ARRAY" => {
                self.data_type().map(|(element, declared)| (DataType::array(element), declared))?
            }
            "MAP" => {
                let (key, declared_key) = self.data_type()?;
                self.parser.expect_token(&Token::Comma)?;
                let (value, declared_value) = self.data_type()?;
                (DataType::map(key, value), format!("{declared_key},{declared_value}"))
            }
            _ => {
                let mut members = vec![self.field()?];
                while !self.pending_close && self.parser.consume_token(&Token::Comma) {
                    members.push(self.field()?);
                }
                let declared: Vec<_> = members
                    .iter()
                    .map(|(field, declared)| format!("{}:{declared}", quote_name(field.name())))
                    .collect();
                (
                    DataType::Struct(members.into_iter().map(|(field, _)| field).collect()),
                    declared.join(","),
                )
            }
        };
        if is_round {
            self.parser.expect_token(&Token::RParen)?;
        } else if !std::mem::take(&mut self.pending_close) {
            self.pending_close = self.parser.consume_token(&Token::ShiftRight);
            if !self.pending_close {
                self.parser.expect_token(&Token::Gt)?;
            }
        }
        self.depth -= 1;
        Ok((data_type, format!("{}<{inner}>", name.to_lowercase())))
    }
}
