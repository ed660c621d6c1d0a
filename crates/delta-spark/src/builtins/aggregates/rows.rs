//! Values of any type as bytes, in which an aggregate can keep, compare and count them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BinaryBuilder, ListArray, new_null_array};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field};
use arrow::row::{RowConverter, Rows, SortField};
use datafusion::common::ScalarValue;
use delta_error::{Error, ErrorClass, Result};
use delta_exec::functions::normalize_floats;

use crate::expression::{Batch, Kernel, Typed};
use crate::registry::{Call, SortKey};
use crate::types::Type;

/// Converts values of one type to bytes and back. The bytes sort as Spark sorts the values.
pub(super) struct Codec {
    converter: RowConverter,
    data_type: DataType,
}

impl Codec {
    pub(super) fn new(data_type: &DataType) -> Result<Self> {
        let converter = RowConverter::new(vec![SortField::new(data_type.clone())])?;
        Ok(Self { converter, data_type: data_type.clone() })
    }

    pub(super) fn encode(&self, values: &ArrayRef) -> Result<Rows> {
        Ok(self.converter.convert_columns(std::slice::from_ref(values))?)
    }

    /// Like [`Self::encode`], but gives floats that are equal in SQL the same bytes.
    pub(super) fn encode_keys(&self, values: &ArrayRef) -> Result<Rows> {
        self.encode(&normalize_floats(values)?)
    }

    pub(super) fn decode<'a>(
        &self,
        values: impl IntoIterator<Item = Option<&'a [u8]>>,
    ) -> Result<ArrayRef> {
        let parser = self.converter.parser();
        let values: Vec<_> = values.into_iter().collect();
        let nulls = usize::from(values.contains(&None));
        let null = self.encode(&new_null_array(&self.data_type, nulls))?;
        let rows =
            values.iter().map(|own| own.map_or_else(|| null.row(0), |own| parser.parse(own)));
        Ok(self.converter.convert_rows(rows)?.swap_remove(0))
    }
}

/// Appends `part` to `bytes`, so that [`parts`] can find its end.
pub(super) fn push_part(bytes: &mut Vec<u8>, part: &[u8]) {
    // No value of an Arrow array is longer.
    bytes.extend((part.len() as u32).to_le_bytes());
    bytes.extend_from_slice(part);
}

pub(super) fn parts(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (length, rest) = bytes.split_first_chunk()?;
        let part;
        (part, bytes) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        Some(part)
    })
}

pub(super) fn pairs(bytes: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let mut parts = parts(bytes);
    std::iter::from_fn(move || parts.next().zip(parts.next()))
}

/// Returns the Arrow type that values of the type `data_type` have inside of a nested value.
pub(super) fn nested(data_type: &DataType) -> DataType {
    if *data_type == DataType::Utf8View { DataType::Utf8 } else { data_type.clone() }
}

pub(super) fn list_of(element: &DataType) -> DataType {
    DataType::new_list(nested(element), true)
}

/// Splits `elements` into lists of these lengths, where `None` stands for NULL.
pub(super) fn lists(elements: ArrayRef, lengths: &[Option<usize>]) -> Result<ArrayRef> {
    if i32::try_from(elements.len()).is_err() {
        let message = format!("the arrays of a batch have more than {} elements", i32::MAX);
        return Err(Error::new(ErrorClass::CollectionSizeLimitExceeded, message));
    }
    let field = Arc::new(Field::new_list_field(elements.data_type().clone(), true));
    let offsets = OffsetBuffer::from_lengths(lengths.iter().map(|length| length.unwrap_or(0)));
    let nulls = lengths.iter().map(Option::is_some).collect();
    Ok(Arc::new(ListArray::try_new(field, offsets, elements, Some(nulls))?))
}

/// Takes a value, whether it descends and whether NULL is first for each key of an ORDER BY, and
/// returns bytes that sort in that order.
pub(super) const ORDER_KEY: Kernel = Kernel::new("aggregate_order", order_key);

fn order_key(batch: &Batch) -> Result<ArrayRef> {
    let is_set = |index| batch.constant(index) == Some(&ScalarValue::Boolean(Some(true)));
    let keys = (0..batch.arity()).step_by(3).map(|index| {
        let values = batch.array(index)?;
        let rows = Codec::new(values.data_type())?.encode_keys(&values)?;
        let mask = if is_set(index + 1) { u8::MAX } else { 0 };
        Ok((rows, values.logical_nulls(), mask, is_set(index + 2)))
    });
    let keys = keys.collect::<Result<Vec<_>>>()?;
    let mut result = BinaryBuilder::new();
    let mut bytes = Vec::new();
    for row in 0..batch.rows() {
        bytes.clear();
        for (rows, nulls, mask, nulls_first) in &keys {
            // Arrow's own options would also move the NULLs inside of a nested value.
            let is_null = nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
            bytes.push(u8::from(is_null != *nulls_first));
            bytes.extend(rows.row(row).data().iter().map(|byte| byte ^ mask));
        }
        result.append_value(&bytes);
    }
    Ok(Arc::new(result.finish()))
}

/// Plans one value that sorts as `keys` do. Without any keys, that is the literal NULL.
pub(super) fn order(call: &Call, keys: &[SortKey]) -> Result<Typed> {
    if keys.is_empty() {
        return Ok(Typed::null());
    }
    keys.iter().try_for_each(|key| require_orderable(call, &key.value))?;
    let arguments = keys
        .iter()
        .flat_map(|key| [key.value.clone(), key.is_descending.into(), key.nulls_first.into()]);
    Ok(call.cx.kernel(ORDER_KEY, arguments, Type::Binary))
}

pub(super) fn require_orderable(call: &Call, value: &Typed) -> Result<()> {
    if value.ty.is_orderable() {
        return Ok(());
    }
    let message = format!("`{}` needs values that can be sorted, unlike {}", call.name, value.ty);
    Err(Error::new(ErrorClass::DatatypeMismatch, message))
}
