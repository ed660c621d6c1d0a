//! Casts nested arrays, matching struct fields by name.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, new_null_array};
use arrow::compute::{is_null, nullif};
use arrow::datatypes::{DataType, Field};
use delta_error::Result;
use delta_log::same_name;
use delta_spark::text::is_variant;
use delta_spark::variant;

/// Converts `values`, whose field in the file is `stored`, to the type `to`. Recurses where both
/// types are structs, lists or maps, and calls `leaf` with the values, their stored field and the
/// target type for everything else.
pub(crate) fn conform(
    values: &ArrayRef,
    stored: &Field,
    to: &DataType,
    leaf: &impl Fn(&ArrayRef, &Field, &DataType) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    Ok(match (values.data_type(), to) {
        _ if variant::is_variant(to) => leaf(values, stored, to)?,
        // When a variant is read as a struct, a target with a `metadata` field selects the
        // variant's physical fields. Any other struct is cast from the variant's value.
        (_, DataType::Struct(fields))
            if is_variant(stored) && fields.find("metadata").is_none() =>
        {
            leaf(values, stored, to)?
        }
        (DataType::Struct(stored), DataType::Struct(fields)) => {
            let parent = values.as_struct();
            let columns = fields.iter().map(|field| {
                match stored
                    .iter()
                    .zip(parent.columns())
                    .find(|(stored, _)| same_name(stored.name(), field.name()))
                {
                    None => Ok(new_null_array(field.data_type(), parent.len())),
                    // A required field of a null struct is decoded as zero. Apply the struct's
                    // nulls to the field, or `s.a` would return that zero.
                    Some((stored, column))
                        if parent.null_count() > 0
                            && field.is_nullable()
                            && !column.data_type().is_null() =>
                    {
                        conform(
                            &nullif(column, &is_null(parent)?)?,
                            stored,
                            field.data_type(),
                            leaf,
                        )
                    }
                    Some((stored, column)) => conform(column, stored, field.data_type(), leaf),
                }
            });
            let columns = columns.collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(
                fields.clone(),
                columns,
                parent.nulls().cloned(),
                parent.len(),
            )?)
        }
        (DataType::List(stored), DataType::List(element)) => {
            let (_, offsets, elements, nulls) = values.as_list::<i32>().clone().into_parts();
            Arc::new(ListArray::try_new(
                Arc::clone(element),
                offsets,
                conform(&elements, stored, element.data_type(), leaf)?,
                nulls,
            )?)
        }
        (DataType::Map(..), DataType::Map(entries, _))
            if let DataType::Struct(pair) = entries.data_type() =>
        {
            let map = values.as_map();
            let (key, value) = map.entries_fields();
            let parts = [(map.keys(), key), (map.values(), value)]
                .into_iter()
                .zip(pair)
                .map(|((part, stored), field)| conform(part, stored, field.data_type(), leaf));
            let pairs = StructArray::try_new(pair.clone(), parts.collect::<Result<_>>()?, None)?;
            Arc::new(MapArray::try_new(
                Arc::clone(entries),
                map.offsets().clone(),
                pairs,
                map.nulls().cloned(),
                false,
            )?)
        }
        _ => leaf(values, stored, to)?,
    })
}
