//! Data types.

use delta_error::{Error, ErrorClass, Result, suggestion};

use super::Parser;
use super::limits::MAX_BRACKET_DEPTH;
use crate::ast::{DataType, Ident, StructField};

const MAX_DECIMAL_PRECISION: u8 = 38;
const MAX_TIME_PRECISION: u8 = 6;

/// The types without parameters. Each comes before those whose words it starts with. Spark lacks
/// BOOL, DOUBLE PRECISION, TEXT and TIMESTAMPTZ.
const SIMPLE_TYPES: [(&str, DataType); 26] = [
    ("BOOLEAN", DataType::Boolean),
    ("BOOL", DataType::Boolean),
    ("TINYINT", DataType::TinyInt),
    ("BYTE", DataType::TinyInt),
    ("SMALLINT", DataType::SmallInt),
    ("SHORT", DataType::SmallInt),
    ("INT", DataType::Int),
    ("INTEGER", DataType::Int),
    ("BIGINT", DataType::BigInt),
    ("LONG", DataType::BigInt),
    ("FLOAT", DataType::Float),
    ("REAL", DataType::Float),
    ("DOUBLE PRECISION", DataType::Double),
    ("DOUBLE", DataType::Double),
    ("TEXT", DataType::String(None)),
    ("BINARY", DataType::Binary),
    ("DATE", DataType::Date),
    ("TIMESTAMP WITHOUT TIME ZONE", DataType::TimestampNtz),
    ("TIMESTAMP WITH TIME ZONE", DataType::Timestamp),
    ("TIMESTAMP WITH LOCAL TIME ZONE", DataType::Timestamp),
    ("TIMESTAMP", DataType::Timestamp),
    ("TIMESTAMP_LTZ", DataType::Timestamp),
    ("TIMESTAMPTZ", DataType::Timestamp),
    ("TIMESTAMP_NTZ", DataType::TimestampNtz),
    ("VARIANT", DataType::Variant),
    ("VOID", DataType::Void),
];

impl Parser<'_> {
    pub(crate) fn data_type(&mut self) -> Result<DataType> {
        self.nested_type(0)
    }

    /// Parses `name [:] type [NOT NULL] [COMMENT 'text']`.
    pub(crate) fn struct_field(&mut self) -> Result<StructField> {
        let name = self.name()?;
        self.field_named(name, 0)
    }

    /// Parses what follows the name of a field that is inside of `depth` types.
    pub(crate) fn field_named(&mut self, name: String, depth: usize) -> Result<StructField> {
        self.accept(":");
        let data_type = self.nested_type(depth)?;
        let mut field = StructField { name, data_type, is_nullable: true, comment: None };
        loop {
            if self.accept("NOT NULL") {
                field.is_nullable = false;
            } else if self.accept("COMMENT") {
                field.comment = Some(self.joined_text()?);
            } else {
                return Ok(field);
            }
        }
    }

    /// Returns whether the next word alone is a type.
    pub(super) fn is_simple_type(&self) -> bool {
        self.is_simple_type_at(0)
    }

    pub(crate) fn is_simple_type_at(&self, ahead: usize) -> bool {
        self.is_any(ahead, &["STRING", "DECIMAL"])
            || SIMPLE_TYPES.iter().any(|(name, _)| self.is(ahead, name))
    }

    /// Parses what follows COLLATE.
    pub(super) fn collation(&mut self) -> Result<Ident> {
        self.accept("SYSTEM . BUILTIN .");
        self.joined_ident()
    }

    fn nested_type(&mut self, mut depth: usize) -> Result<DataType> {
        self.check_type_depth(depth)?;
        let mut data_type = self.base_type(depth)?;
        // `INT[]` is an extension.
        while self.accept("[ ]") {
            depth += 1;
            self.check_type_depth(depth)?;
            data_type = DataType::Array(Box::new(data_type));
        }
        Ok(data_type)
    }

    fn check_type_depth(&self, depth: usize) -> Result<()> {
        if depth <= MAX_BRACKET_DEPTH {
            return Ok(());
        }
        let message = format!("a type is nested more than {MAX_BRACKET_DEPTH} deep");
        Err(Error::new(ErrorClass::ExceedStatementLimit, message).at(self.place()))
    }

    #[recursive::recursive]
    fn base_type(&mut self, depth: usize) -> Result<DataType> {
        if let Some(data_type) = self.choose(&SIMPLE_TYPES) {
            return Ok(data_type);
        }
        if !self.is_name(0) {
            return Err(self.expected(&["a type"]));
        }
        let start = self.start();
        let name = self.upper();
        self.skip(1);
        Ok(match name.as_str() {
            "STRING" => {
                DataType::String(self.clause("COLLATE", Self::collation)?.map(|name| name.value))
            }
            "VARCHAR" | "CHAR" | "CHARACTER" => {
                let is_varying = name == "VARCHAR" || self.accept("VARYING");
                match self.type_parameter("a length")? {
                    Some(length) if is_varying => DataType::Varchar(length),
                    Some(length) => DataType::Char(length),
                    None => DataType::String(None),
                }
            }
            "DECIMAL" | "DEC" | "NUMERIC" => self.decimal_type(start)?,
            "TIME" => self.time_type(start)?,
            "INTERVAL" => self.interval_type(start)?,
            "GEOMETRY" => DataType::Geometry(self.parenthesized(Self::srid)?),
            "GEOGRAPHY" => DataType::Geography(self.parenthesized(Self::srid)?),
            "STRUCT" if self.accept("<>") => DataType::Struct(Vec::new()),
            "ARRAY" | "MAP" | "STRUCT" => self.complex_type(&name, start, depth + 1)?,
            _ => {
                let simple = SIMPLE_TYPES.iter().map(|(name, _)| *name);
                let others = ["STRING", "DECIMAL", "VARCHAR", "ARRAY", "MAP", "STRUCT"];
                let message =
                    format!("there is no type {name}{}", suggestion(&name, simple.chain(others)));
                return Err(self.error_since(start, ErrorClass::UnsupportedDatatype, &message));
            }
        })
    }

    fn type_parameter(&mut self, wanted: &str) -> Result<Option<u32>> {
        self.is(0, "(").then(|| self.parenthesized(|parser| parser.number_as(wanted))).transpose()
    }

    fn srid(&mut self) -> Result<Option<i32>> {
        (!self.accept("ANY")).then(|| self.number_as("an SRID or ANY")).transpose()
    }

    fn decimal_type(&mut self, start: usize) -> Result<DataType> {
        if !self.accept("(") {
            return Ok(DataType::Decimal(10, 0));
        }
        let precision: u64 = self.number_as("a precision")?;
        let scale: u64 = self.clause(",", |parser| parser.number_as("a scale"))?.unwrap_or(0);
        self.expect(")")?;
        let class = match (u8::try_from(precision), u8::try_from(scale)) {
            (Ok(precision @ 1..=MAX_DECIMAL_PRECISION), Ok(scale)) if scale <= precision => {
                return Ok(DataType::Decimal(precision, scale));
            }
            (Ok(..=MAX_DECIMAL_PRECISION), _) => ErrorClass::InvalidStatement,
            _ => ErrorClass::DecimalPrecisionExceedsMaxPrecision,
        };
        let message = format!(
            "DECIMAL takes a precision from 1 to {MAX_DECIMAL_PRECISION}, and a scale up to that precision"
        );
        Err(self.error_since(start, class, &message))
    }

    fn time_type(&mut self, start: usize) -> Result<DataType> {
        let precision =
            self.type_parameter("a precision")?.map_or(Ok(MAX_TIME_PRECISION), u8::try_from);
        self.accept("WITHOUT TIME ZONE");
        match precision {
            Ok(precision @ ..=MAX_TIME_PRECISION) => Ok(DataType::Time(precision)),
            _ => {
                let message = format!("TIME takes a precision from 0 to {MAX_TIME_PRECISION}");
                Err(self.error_since(start, ErrorClass::UnsupportedTimePrecision, &message))
            }
        }
    }

    fn complex_type(&mut self, name: &str, start: usize, depth: usize) -> Result<DataType> {
        // `MAP(key, value)` is an extension.
        let is_round = name == "MAP" && self.accept("(");
        if !is_round && !self.accept("<") {
            let message = format!(
                "syntax error: {name} lacks the types inside of it. Write ARRAY<INT>, MAP<STRING, INT> or STRUCT<a: INT>"
            );
            return Err(self.error_since(start, ErrorClass::IncompleteTypeDefinition, &message));
        }
        let data_type = match name {
            "ARRAY" => DataType::Array(Box::new(self.nested_type(depth)?)),
            "MAP" => {
                let key = self.nested_type(depth)?;
                self.expect(",")?;
                DataType::Map(Box::new(key), Box::new(self.nested_type(depth)?))
            }
            _ if self.is_name(0) => DataType::Struct(self.list(|parser| {
                let name = parser.name()?;
                parser.field_named(name, depth)
            })?),
            _ => DataType::Struct(Vec::new()),
        };
        if is_round { self.expect(")") } else { self.close_angle() }.map(|()| data_type)
    }

    /// Consumes a `>`, which may be the start of a token such as `>>`.
    fn close_angle(&mut self) -> Result<()> {
        if !self.is_any(0, &[">>", ">>>", ">="]) {
            return self.expect(">");
        }
        let token = &mut self.tokens[self.at];
        token.text = &token.text[1..];
        token.range.start += 1;
        self.end = token.range.start;
        Ok(())
    }
}
