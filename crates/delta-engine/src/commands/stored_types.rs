//! Decides the type that a value is cast to before it is written to a table's column.

use delta_error::{Error, ErrorClass, Result};
use delta_log::{DataType, Field, same_name};
use delta_spark::{StructField, Type};

/// Returns the type that a query sees for a column of the type `column`.
pub(super) fn type_of(column: &DataType) -> Result<Type> {
    Type::from_arrow(&column.to_arrow("UTC"))
}

/// Fails if a new column of the type `ty` cannot be stored, or would lose a collation.
pub(super) fn check_storable(name: &str, ty: &Type) -> Result<()> {
    let is_foreign = |ty: &Type| {
        use Type::{CalendarInterval, Geography, Geometry, Time};
        ty.is_ansi_interval()
            || matches!(ty, CalendarInterval | Geography(_) | Geometry(_) | Time(_))
    };
    if ty.contains(&is_foreign) {
        let message = format!(
            "the column `{name}` holds the type {ty}, which Delta tables cannot store. Cast it to another type, such as STRING"
        );
        return Err(Error::new(ErrorClass::DeltaUnsupportedDataTypes, message).about(name));
    }
    if ty.has_collation() {
        return Err(Error::unsupported(format!("a new column with a collation, as `{name}` is,"))
            .with_advice("Cast its strings to STRING, which compares bytes")
            .about(name));
    }
    Ok(())
}

/// Returns whether a struct's fields have only automatic names, such as `col1`.
pub(super) fn is_numbered(members: &[StructField]) -> bool {
    members.iter().zip(1..).all(|(member, position)| member.name == format!("col{position}"))
}

/// The rules for matching the struct fields of a value to those of a table column.
#[derive(Clone, Copy)]
pub(super) struct Matching {
    /// Whether fields are matched by name, unless they have only automatic names that the column lacks.
    pub by_name: bool,
    pub evolves: bool,
    pub widens: bool,
}

impl Matching {
    /// Returns the type to cast a value to: the structure of `given`, with the field names and
    /// types of `column`. The writer then orders the fields by name, and fills in, adds or rejects
    /// unmatched fields.
    pub(super) fn stored_type(self, given: &Type, column: &DataType) -> Result<Type> {
        match (given, column) {
            (_, DataType::Void) if self.evolves => Ok(given.clone()),
            (Type::Struct(members), DataType::Struct(fields)) if self.by_name || self.evolves => {
                let is_named = !is_numbered(members)
                    || fields.iter().any(|field| same_name(field.name(), "col1"));
                if !is_named && !self.evolves {
                    return type_of(column);
                }
                let members = members.iter().enumerate().map(|(position, member)| {
                    let field = if self.by_name && is_named {
                        fields.iter().find(|field| same_name(field.name(), &member.name))
                    } else {
                        fields.get(position)
                    };
                    let Some(field) = field else { return Ok(member.clone()) };
                    let ty = self.stored_type(&member.ty, field.data_type())?;
                    Ok(StructField { name: field.name().to_owned(), ty })
                });
                members.collect::<Result<_>>().map(Type::Struct)
            }
            (Type::Array(given), DataType::Array(element)) => {
                self.stored_type(given, element.data_type()).map(Type::array)
            }
            (Type::Map(given_key, given_value), DataType::Map(key, value)) => Ok(Type::map(
                self.stored_type(given_key, key.data_type())?,
                self.stored_type(given_value, value.data_type())?,
            )),
            _ if self.widens
                && let field = arrow::datatypes::Field::new("", given.to_arrow("UTC"), true)
                && let Ok(given) = Field::from_arrow(&field)
                && let Some(wider) = column.evolved_for(given.data_type()) =>
            {
                type_of(&wider)
            }
            _ => type_of(column),
        }
    }
}
