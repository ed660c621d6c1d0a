//! A value that is known before a query runs, and its form as SQL.

use arrow::array::{Array, AsArray};
use datafusion::common::ScalarValue;
use delta_error::{Error, Result};
use delta_spark::{Context, Type, Typed};
use delta_syntax::ast::{self, DataType};
use delta_syntax::quote_text;

/// A value with its Spark type.
#[derive(Debug, Clone)]
pub struct Constant {
    /// The value.
    pub value: ScalarValue,
    /// Its type, which may say more than the value's own.
    pub ty: Type,
}

impl Constant {
    /// Plans the value as a literal.
    ///
    /// # Errors
    /// If the value is not of its type.
    pub fn plan(&self, cx: &Context) -> Result<Typed> {
        // After a cast, an integer counts with all the digits of its type, as a column does.
        cx.cast(cx.literal(&self.value, self.ty.clone())?, &self.ty)
    }

    /// Returns the value cast to the type `to`.
    ///
    /// # Errors
    /// If there is no such cast, or the value is invalid or out of range for that type.
    pub fn cast(&self, cx: &Context, to: &Type) -> Result<Self> {
        let value = cx.constant(&cx.cast(self.plan(cx)?, to)?)?;
        let value = value.ok_or_else(|| Error::internal("the cast of a literal is no constant"))?;
        Ok(Self { value, ty: to.clone() })
    }

    /// Returns an expression in Spark SQL that has this value and type in the session's time zone.
    ///
    /// # Errors
    /// If the type has no literals, as VARIANT has none.
    pub fn to_sql(&self, cx: &Context) -> Result<String> {
        let ty = written_type(&self.ty);
        let text = || {
            let text = self.cast(cx, &Type::String)?.value;
            Ok::<_, Error>(text.try_as_str().flatten().unwrap_or_default().to_owned())
        };
        let part = |values: &dyn Array, at: usize, ty: &Type| {
            Self { value: ScalarValue::try_from_array(values, at)?, ty: ty.clone() }.to_sql(cx)
        };
        let call = |name: &str, arguments: Vec<String>| match arguments.len() {
            0 => format!("CAST({name}() AS {ty})"),
            _ => format!("{name}({})", arguments.join(", ")),
        };
        Ok(match (&self.ty, &self.value) {
            (Type::Null, _) => "NULL".to_owned(),
            (_, value) if value.is_null() => format!("CAST(NULL AS {ty})"),
            (Type::Boolean | Type::Int, _) => text()?,
            (Type::BigInt, _) => text()? + "L",
            (Type::String, _) => quote_text(&text()?),
            (Type::Binary, _) => {
                let digits = cx.constant(&cx.call("hex", [self.plan(cx)?])?)?;
                format!("X'{}'", digits.as_ref().and_then(|own| own.try_as_str()?).unwrap_or(""))
            }
            (Type::Timestamp, ScalarValue::TimestampMicrosecond(Some(micros), _)) => {
                // Where clocks are set back, one local time stands for two instants.
                let local = self.cast(cx, &Type::String)?.cast(cx, &Type::Timestamp);
                if local.is_ok_and(|local| local.value == self.value) {
                    format!("TIMESTAMP {}", quote_text(&text()?))
                } else {
                    format!("timestamp_micros({micros}L)")
                }
            }
            (Type::Date | Type::TimestampNtz, _) => format!("{ty} {}", quote_text(&text()?)),
            (Type::Array(element), ScalarValue::List(list)) => {
                let values = list.value(0);
                let values = (0..values.len()).map(|at| part(&values, at, element));
                call("ARRAY", values.collect::<Result<_>>()?)
            }
            (Type::Map(key, value), ScalarValue::Map(map)) => {
                let entries = map.value(0);
                let entries = (0..entries.len()).flat_map(|at| {
                    [part(entries.column(0), at, key), part(entries.column(1), at, value)]
                });
                call("MAP", entries.collect::<Result<_>>()?)
            }
            (Type::Struct(fields), value) => {
                let row = value.to_array()?;
                let columns = row.as_struct_opt().into_iter().flat_map(|row| row.columns());
                let fields = fields.iter().zip(columns).flat_map(|(field, values)| {
                    [Ok(quote_text(&field.name)), part(values, 0, &field.ty)]
                });
                call("NAMED_STRUCT", fields.collect::<Result<_>>()?)
            }
            (Type::Variant | Type::Geometry(_) | Type::Geography(_), _) => {
                return Err(Error::unsupported(format!("a value of the type {ty} in this place")));
            }
            _ => format!("CAST({} AS {ty})", quote_text(&text()?)),
        })
    }
}

/// Returns a type as SQL writes it.
pub fn written_type(ty: &Type) -> DataType {
    let inner = |ty: &Type| Box::new(written_type(ty));
    match ty {
        Type::Null => DataType::Void,
        Type::Boolean => DataType::Boolean,
        Type::TinyInt => DataType::TinyInt,
        Type::SmallInt => DataType::SmallInt,
        Type::Int => DataType::Int,
        Type::BigInt => DataType::BigInt,
        Type::Float => DataType::Float,
        Type::Double => DataType::Double,
        Type::Decimal(precision, scale) => DataType::Decimal(*precision, *scale),
        Type::String => DataType::String(None),
        Type::Collated(collation) => DataType::String(Some(collation.name.clone())),
        Type::Binary => DataType::Binary,
        Type::Date => DataType::Date,
        Type::Time(precision) => DataType::Time(*precision),
        Type::Timestamp => DataType::Timestamp,
        Type::TimestampNtz => DataType::TimestampNtz,
        Type::YearMonth(first, last) | Type::DayTime(first, last) => {
            DataType::Interval(*first, *last)
        }
        Type::CalendarInterval => DataType::CalendarInterval,
        Type::Variant => DataType::Variant,
        Type::Geometry(srid) => DataType::Geometry(*srid),
        Type::Geography(srid) => DataType::Geography(*srid),
        Type::Array(element) => DataType::Array(inner(element)),
        Type::Map(key, value) => DataType::Map(inner(key), inner(value)),
        Type::Struct(fields) => {
            let fields = fields.iter().map(|field| ast::StructField {
                name: field.name.clone(),
                data_type: written_type(&field.ty),
                is_nullable: true,
                comment: None,
            });
            DataType::Struct(fields.collect())
        }
    }
}
