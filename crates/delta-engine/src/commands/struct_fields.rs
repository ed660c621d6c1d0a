//! Decides whether an INSERT matches the fields of structs by name or by position.
//!
//! Spark's Delta goes by name if a row needs no cast and no renaming, and otherwise by position,
//! whatever the statement says. Where that contradicts BY NAME, the statement is refused.

use delta_error::{Error, Result};
use delta_log::{DataType, Field, same_name};
use delta_spark::{StructField, Type};
use delta_syntax::InsertColumns;

use super::stored_types::{Matching, is_numbered};

/// Returns for each of a query's columns whether its fields are matched by name. Each comes with
/// the table's column that it is written to, unless that is new.
pub(super) fn go_by_name(
    row: &[(&StructField, Option<&Field>)],
    columns: &InsertColumns,
    matching: Matching,
) -> Result<Vec<bool>> {
    let is_exact = row.iter().all(|(value, column)| {
        column.is_none_or(|column| {
            value.name == column.name() && needs_no_cast(&value.ty, column.data_type(), matching)
        })
    });
    let decide = |&(value, column): &(&StructField, Option<&Field>)| {
        let Some(column) = column else { return Ok(false) };
        let has = |test| has_struct(&value.ty, column.data_type(), false, test);
        let is_refused = match columns {
            InsertColumns::ByPosition => return Ok(is_exact),
            InsertColumns::ByName if is_exact => return Ok(true),
            InsertColumns::ByName => has(is_in_other_order),
            InsertColumns::Listed(_) => has(is_permuted_in_collection),
        };
        if is_refused {
            let name = column.name();
            return Err(Error::invalid(format!(
                "the value for `{name}` has other fields than {}, or another order of them, and Spark may match them by position. \
                 Write the fields in the table's order, with any new ones last",
                column.data_type()
            ))
            .about(name));
        }
        Ok(matches!(columns, InsertColumns::ByName))
    };
    row.iter().map(decide).collect()
}

/// Returns whether a value has all fields of `column`, in any order, with their very names and types.
fn needs_no_cast(given: &Type, column: &DataType, matching: Matching) -> bool {
    match (given, column) {
        (Type::Struct(members), DataType::Struct(fields)) => fields.iter().all(|field| {
            let member = members.iter().find(|member| member.name == field.name());
            member.is_some_and(|member| needs_no_cast(&member.ty, field.data_type(), matching))
        }),
        (Type::Array(given), DataType::Array(element)) => {
            needs_no_cast(given, element.data_type(), matching)
        }
        (Type::Map(given_key, given_value), DataType::Map(key, value)) => {
            needs_no_cast(given_key, key.data_type(), matching)
                && needs_no_cast(given_value, value.data_type(), matching)
        }
        _ => matching.stored_type(given, column).is_ok_and(|stored| stored == *given),
    }
}

/// A test of a value's fields against a column's. The flag tells whether they are in an array or map.
type Test = fn(&[StructField], &[Field], bool) -> bool;

/// Returns whether a struct at any depth passes `test`. Nested fields are paired by position.
fn has_struct(given: &Type, column: &DataType, is_in_collection: bool, test: Test) -> bool {
    let inside = |given: &Type, part: &Field| has_struct(given, part.data_type(), true, test);
    match (given, column) {
        (Type::Struct(members), DataType::Struct(fields)) => {
            // Spark refuses a struct that lacks fields, so it has no answer to differ from.
            members.len() >= fields.len()
                && (test(members, fields, is_in_collection)
                    || members.iter().zip(fields.iter()).any(|(member, field)| {
                        has_struct(&member.ty, field.data_type(), is_in_collection, test)
                    }))
        }
        (Type::Array(given), DataType::Array(element)) => inside(given, element),
        (Type::Map(given_key, given_value), DataType::Map(key, value)) => {
            inside(given_key, key) || inside(given_value, value)
        }
        _ => false,
    }
}

fn is_in_other_order(members: &[StructField], fields: &[Field], _: bool) -> bool {
    !is_numbered(members)
        && members.iter().zip(fields).any(|(member, field)| !same_name(&member.name, field.name()))
}

/// With a column list, Spark renames fields by position, except for those in an array or map.
fn is_permuted_in_collection(
    members: &[StructField],
    fields: &[Field],
    is_in_collection: bool,
) -> bool {
    let is_given = |field: &Field| members.iter().any(|member| member.name == field.name());
    is_in_collection && fields.iter().all(is_given) && is_in_other_order(members, fields, true)
}
