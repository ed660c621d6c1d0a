//! The data types of generated values, and the values of each type. Each type has only a few
//! values, so that joins, groups and comparisons often find equal ones.

use crate::sql_text::Dialect;

/// The name and type of a column of a table or a result.
pub(crate) type Field = (&'static str, Type);

/// A value as text, without quotes. `None` is NULL.
pub(crate) type Value = Option<&'static str>;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Type {
    Int,
    BigInt,
    /// A decimal with two digits after the point.
    Decimal,
    /// A double. Finite values are small multiples of a power of two, so that a sum is the same in
    /// any order.
    Double,
    Text,
    Bool,
    Date,
    Timestamp,
}

impl Type {
    pub(crate) const ALL: [Self; 8] = [
        Self::Int,
        Self::BigInt,
        Self::Decimal,
        Self::Double,
        Self::Text,
        Self::Bool,
        Self::Date,
        Self::Timestamp,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Int => "INT",
            Self::BigInt => "BIGINT",
            Self::Decimal => "DECIMAL(9, 2)",
            Self::Double => "DOUBLE",
            Self::Text => "STRING",
            Self::Bool => "BOOLEAN",
            Self::Date => "DATE",
            Self::Timestamp => "TIMESTAMP",
        }
    }

    /// Returns the values to choose from, the simplest first.
    pub(crate) fn values(self) -> &'static [&'static str] {
        match self {
            Self::Int => &["1", "0", "2", "3", "1", "2", "4", "5", "7", "-1", "-3"],
            Self::BigInt => &["1", "0", "2", "3", "5", "-1", "3000000000", "-3000000000"],
            Self::Decimal => &["1.00", "0.00", "2.00", "0.50", "1.75", "10.10", "-0.01", "-2.50"],
            Self::Double => &["1.0", "0.0", "-0.0", "2.0", "-2.5", "NaN", "Infinity", "-Infinity"],
            Self::Text => &["a", "b", "", "ab", "A", "a%", "é", "10", "7"],
            Self::Bool => &["true", "false"],
            Self::Date => &["2024-02-29", "2024-03-01", "2023-12-31", "1970-01-01", "1969-12-31"],
            Self::Timestamp => &[
                "2024-02-29 00:00:00",
                "2024-02-29 12:30:00.000001",
                "2023-12-31 23:59:59.999999",
                "1970-01-01 00:00:00",
                "1969-12-31 23:59:58.5004",
            ],
        }
    }

    /// Returns a type that every engine implicitly casts to this type, or else this type itself.
    pub(crate) fn narrower(self) -> Self {
        match self {
            Self::BigInt | Self::Decimal | Self::Double => Self::Int,
            Self::Timestamp => Self::Date,
            _ => self,
        }
    }

    pub(crate) fn literal(self, value: Value, dialect: Dialect) -> String {
        let Some(text) = value else { return format!("CAST(NULL AS {})", self.name()) };
        let is_duckdb = dialect == Dialect::DuckDb;
        match self {
            Self::Int | Self::Decimal | Self::Bool => text.to_owned(),
            Self::BigInt if !is_duckdb => format!("{text}L"),
            Self::Double if !is_duckdb && text.contains('.') => format!("{text}D"),
            Self::BigInt | Self::Double => format!("CAST('{text}' AS {})", self.name()),
            Self::Text => format!("'{text}'"),
            Self::Date | Self::Timestamp => format!("{} '{text}'", self.name()),
        }
    }

    /// Returns the canonical text of a value, however an engine printed it. `0.0` and `-0.0` get
    /// the same text, since an engine may return either for a group that has both.
    pub(crate) fn normalize(self, text: &str) -> String {
        match self {
            Self::Text => format!("'{text}'"),
            Self::Double if let Ok(number) = text.parse::<f64>() => (number + 0.0).to_string(),
            Self::Decimal | Self::Timestamp if text.contains('.') => {
                text.trim_end_matches('0').trim_end_matches('.').to_owned()
            }
            _ => text.to_owned(),
        }
    }
}
