//! VARIANT values, which Arrow holds as a struct of two binary fields.

mod from_values;
mod json;
mod to_values;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, StructArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Field};
use arrow::error::ArrowError;
use delta_error::{Error, ErrorClass};
use parquet_variant::Variant;
use parquet_variant_compute::{VariantArray, unshred_variant};

pub(crate) use from_values::from_values;
pub(crate) use json::{parse, read_json, to_json};
pub(crate) use to_values::{cast, decimal, source_type, to_values};

type Result<T> = std::result::Result<T, ArrowError>;

fn data_type() -> DataType {
    delta_log::DataType::Variant.to_arrow("UTC")
}

/// Returns whether an Arrow type is VARIANT. No struct built in SQL has the same type, because a
/// variant's fields are not nullable.
pub fn is_variant(given: &DataType) -> bool {
    matches!(given, DataType::Struct(fields) if fields.len() == 2 && !fields[0].is_nullable())
        && *given == data_type()
}

/// Returns `field` with Arrow's variant extension type if it is a variant, and unchanged otherwise.
/// Expressions drop the extension type, so it has to be restored.
pub fn marked(field: &Field) -> Field {
    if is_variant(field.data_type()) {
        delta_log::Field::new(field.name(), delta_log::DataType::Variant).to_arrow("UTC")
    } else {
        field.clone()
    }
}

/// Decodes an array of variants. Each value is validated, since a file may contain arbitrary bytes.
pub(crate) fn decode(values: &ArrayRef) -> Result<Vec<Option<Variant<'_, '_>>>> {
    if values.data_type().is_null() {
        return Ok(vec![None; values.len()]);
    }
    let part = |name| values.as_struct_opt()?.column_by_name(name)?.as_binary_opt::<i32>();
    let Some((metadata, bytes)) = part("metadata").zip(part("value")) else {
        return Err(ArrowError::from(Error::new(
            ErrorClass::DatatypeMismatch,
            format!(
                "a VARIANT is needed in place of {}",
                crate::types::name_of(values.data_type())
            ),
        )));
    };
    (0..values.len())
        .map(|row| {
            values
                .is_valid(row)
                .then(|| Variant::try_new(metadata.value(row), bytes.value(row)))
                .transpose()
        })
        .collect()
}

/// Converts a `VariantArray` to the struct type that [`data_type`] returns.
fn encode(values: VariantArray) -> Result<ArrayRef> {
    let (values, DataType::Struct(fields)) = (values.into_inner(), data_type()) else {
        return Err(ArrowError::SchemaError("a variant is a struct".to_owned()));
    };
    let parts = values.columns().iter().map(|part| {
        let (offsets, bytes, _) =
            arrow::compute::cast(part, &DataType::Binary)?.as_binary::<i32>().clone().into_parts();
        Ok(Arc::new(BinaryArray::try_new(offsets, bytes, None)?) as ArrayRef)
    });
    Ok(Arc::new(StructArray::try_new(
        fields,
        parts.collect::<Result<_>>()?,
        values.nulls().cloned(),
    )?))
}

/// Converts variants as read from a Parquet file, which may be shredded and have their fields in
/// any order, to plain structs of `metadata` and `value`.
///
/// # Errors
///
/// Fails if `stored` is not a valid variant array.
pub fn unshred(stored: &ArrayRef) -> Result<ArrayRef> {
    let whole = unshred_variant(&VariantArray::try_new(stored)?)?;
    let parts = [("metadata", whole.metadata_column()), ("value", whole.value_column())];
    let (fields, parts, _) =
        StructArray::try_from(parts.map(|(name, part)| (name, Arc::clone(part))).to_vec())?
            .into_parts();
    let nulls = NullBuffer::union(whole.nulls(), whole.value_column().nulls());
    encode(VariantArray::try_new(&StructArray::try_new(fields, parts, nulls)?)?)
}

pub(crate) fn encode_all(values: &[Option<Variant>]) -> Result<ArrayRef> {
    let mut builder = parquet_variant_compute::VariantArrayBuilder::new(values.len());
    for value in values {
        match value {
            Some(value) => builder.append_variant(value.clone()),
            None => builder.append_null(),
        }
    }
    encode(builder.build())
}
