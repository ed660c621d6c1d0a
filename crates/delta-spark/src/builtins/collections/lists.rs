//! Reads and builds the arrays and maps of a batch. A map counts as an array of its entries.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, NullBufferBuilder, StructArray, UInt32Array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{cast, take};
use arrow::datatypes::{DataType, Field, Fields};
use datafusion::logical_expr::ColumnarValue;
use delta_error::{Error, ErrorClass, Result};

use crate::expression::Batch;

/// The most elements that the arrays of one batch may have together.
const MAX_ELEMENTS: usize = 200_000_000;

/// Fails if a batch cannot hold `count` elements.
pub(super) fn check_size(count: usize) -> Result<()> {
    if count <= MAX_ELEMENTS {
        return Ok(());
    }
    Err(Error::new(
        ErrorClass::CollectionSizeLimitExceeded,
        format!(
            "the arrays of one batch of rows would exceed the limit of {MAX_ELEMENTS} elements"
        ),
    ))
}

/// An array or map for each row. A constant is held once.
pub(super) struct Lists {
    shape: Shape,
    /// The elements of the rows that are not NULL, and no others.
    pub elements: ArrayRef,
    is_constant: bool,
}

impl Lists {
    pub(super) fn of(batch: &Batch, index: usize) -> Result<Self> {
        let (values, is_constant) = unexpanded(batch.value(index))?;
        Ok(Self { is_constant, ..Self::new(&values)? })
    }

    /// Returns all arguments.
    pub(super) fn all(batch: &Batch) -> Result<Vec<Self>> {
        (0..batch.arity()).map(|index| Self::of(batch, index)).collect()
    }

    pub(super) fn new(values: &ArrayRef) -> Result<Self> {
        let (shape, elements) = Shape::split(values)?;
        let all = Self { shape, elements, is_constant: false };
        let offsets = &all.shape.offsets;
        let start = offsets[0] as usize;
        let length = offsets[values.len()] as usize - start;
        let has_hidden = values.null_count() > 0
            && offsets.lengths().enumerate().any(|(row, own)| own > 0 && values.is_null(row));
        if has_hidden {
            let (shape, kept) = gather(values.len(), |row, kept| Ok(extend(kept, all.range(row))))?;
            return Ok(Self { shape, elements: pick(&all.elements, kept)?, is_constant: false });
        }
        let offsets = if start == 0 {
            offsets.clone()
        } else {
            OffsetBuffer::from_lengths(offsets.lengths())
        };
        let elements = all.elements.slice(start, length);
        Ok(Self { shape: Shape { offsets, nulls: all.shape.nulls }, elements, is_constant: false })
    }

    /// Returns where a row's elements are, or `None` if the row is NULL.
    pub(super) fn range(&self, row: usize) -> Option<Range<usize>> {
        self.shape.range(if self.is_constant { 0 } else { row })
    }

    /// Returns the shape, which for a constant has one row.
    pub(super) fn shape(&self) -> &Shape {
        &self.shape
    }

    /// Returns the keys and the values of maps, or the two fields of an array's pairs.
    pub(super) fn entries(&self) -> Result<(&ArrayRef, &ArrayRef)> {
        match self.elements.as_struct_opt().map(StructArray::columns) {
            Some([keys, values]) => Ok((keys, values)),
            _ => Err(Error::internal("the entries of a map are not pairs")),
        }
    }

    /// Returns for each row the array of the elements that `select` adds from the row's range.
    /// The result is NULL where the row is, or where `select` returns false.
    pub(super) fn select(
        &self,
        rows: usize,
        mut select: impl FnMut(usize, Range<usize>, &mut Vec<usize>) -> Result<bool>,
    ) -> Result<ArrayRef> {
        let (shape, kept) = gather(rows, |row, kept| {
            self.range(row).map_or(Ok(false), |range| select(row, range, kept))
        })?;
        shape.list(pick(&self.elements, kept)?)
    }
}

/// A value for each row, encoded as it is inside of an array. A constant is held once.
pub(super) struct Values {
    pub array: ArrayRef,
    nulls: Option<NullBuffer>,
    is_constant: bool,
}

impl Values {
    pub(super) fn of(batch: &Batch, index: usize) -> Result<Self> {
        let (array, is_constant) = unexpanded(batch.value(index))?;
        Ok(Self { nulls: array.logical_nulls(), array: nested(&array)?, is_constant })
    }

    /// Returns where a row's value is.
    pub(super) fn index(&self, row: usize) -> usize {
        if self.is_constant { 0 } else { row }
    }

    /// Returns where a row's value is, or `None` if it is NULL.
    pub(super) fn valid_index(&self, row: usize) -> Option<usize> {
        Some(self.index(row)).filter(|index| is_valid(self.nulls.as_ref(), *index))
    }
}

fn unexpanded(value: &ColumnarValue) -> Result<(ArrayRef, bool)> {
    Ok(match value {
        ColumnarValue::Array(values) => (Arc::clone(values), false),
        ColumnarValue::Scalar(value) => (value.to_array()?, true),
    })
}

/// Encodes `values` as they are inside of a nested value.
pub(super) fn nested(values: &ArrayRef) -> Result<ArrayRef> {
    if *values.data_type() == DataType::Utf8View {
        return Ok(cast(values, &DataType::Utf8)?);
    }
    Ok(Arc::clone(values))
}

/// Which elements belong to which row, and which rows are NULL.
#[derive(Clone)]
pub(super) struct Shape {
    pub offsets: OffsetBuffer<i32>,
    pub nulls: Option<NullBuffer>,
}

impl Shape {
    /// Takes arrays or maps apart without copying. The elements may include some of no row.
    pub(super) fn split(values: &ArrayRef) -> Result<(Self, ArrayRef)> {
        let (offsets, elements) = if let Some(maps) = values.as_map_opt() {
            (maps.offsets().clone(), Arc::new(maps.entries().clone()) as ArrayRef)
        } else if let Some(lists) = values.as_list_opt::<i32>() {
            (lists.offsets().clone(), Arc::clone(lists.values()))
        } else {
            return Err(Error::internal(format!("{} has no elements", values.data_type())));
        };
        Ok((Self { offsets, nulls: values.nulls().cloned() }, elements))
    }

    /// Returns the shape with these lengths, where `None` is a NULL row.
    pub(super) fn of_lengths(lengths: impl Iterator<Item = Option<usize>>) -> Result<Self> {
        let mut offsets = vec![0];
        let mut nulls = NullBufferBuilder::new(lengths.size_hint().0);
        let mut total = 0_usize;
        for length in lengths {
            total = total.saturating_add(length.unwrap_or(0));
            check_size(total)?;
            offsets.push(total as i32);
            nulls.append(length.is_some());
        }
        Ok(Self { offsets: OffsetBuffer::new(offsets.into()), nulls: nulls.finish() })
    }

    pub(super) fn rows(&self) -> usize {
        self.offsets.len() - 1
    }

    /// Returns the number of elements of all rows.
    pub(super) fn total(&self) -> usize {
        (self.offsets[self.rows()] - self.offsets[0]) as usize
    }

    pub(super) fn range(&self, row: usize) -> Option<Range<usize>> {
        is_valid(self.nulls.as_ref(), row)
            .then(|| self.offsets[row] as usize..self.offsets[row + 1] as usize)
    }

    /// Returns the row of each element, and its position in that row.
    pub(super) fn places(&self) -> impl Iterator<Item = (usize, usize)> + Clone {
        let lengths = self.offsets.windows(2).map(|ends| (ends[1] - ends[0]) as usize).enumerate();
        lengths.flat_map(|(row, length)| (0..length).map(move |position| (row, position)))
    }

    pub(super) fn list(&self, elements: ArrayRef) -> Result<ArrayRef> {
        let field = Arc::new(Field::new_list_field(elements.data_type().clone(), true));
        Ok(Arc::new(ListArray::try_new(field, self.offsets.clone(), elements, self.nulls.clone())?))
    }

    /// Builds maps from keys that are known to be distinct and not NULL.
    pub(super) fn map(&self, keys: ArrayRef, values: ArrayRef) -> Result<ArrayRef> {
        let fields = Fields::from(vec![
            Field::new("key", keys.data_type().clone(), false),
            Field::new("value", values.data_type().clone(), true),
        ]);
        let entries = StructArray::try_new(fields, vec![keys, values], None)?;
        let field = Arc::new(Field::new("entries", entries.data_type().clone(), false));
        let Self { offsets, nulls } = self.clone();
        Ok(Arc::new(MapArray::try_new(field, offsets, entries, nulls, false)?))
    }
}

/// Calls `fill` for each row, to add the row's items or to return false for NULL.
pub(super) fn gather<T>(
    rows: usize,
    mut fill: impl FnMut(usize, &mut Vec<T>) -> Result<bool>,
) -> Result<(Shape, Vec<T>)> {
    let mut items = Vec::new();
    let mut offsets = Vec::with_capacity(rows + 1);
    offsets.push(0);
    let mut nulls = NullBufferBuilder::new(rows);
    for row in 0..rows {
        let start = items.len();
        let is_known = fill(row, &mut items)?;
        if !is_known {
            items.truncate(start);
        }
        check_size(items.len())?;
        offsets.push(items.len() as i32);
        nulls.append(is_known);
    }
    Ok((Shape { offsets: OffsetBuffer::new(offsets.into()), nulls: nulls.finish() }, items))
}

/// Adds `more` to `items`, or returns false if it is `None`.
pub(super) fn extend<T>(items: &mut Vec<T>, more: Option<impl Iterator<Item = T>>) -> bool {
    more.map(|more| items.extend(more)).is_some()
}

/// Returns the values at `indices`.
pub(super) fn pick(
    values: &ArrayRef,
    indices: impl IntoIterator<Item = usize>,
) -> Result<ArrayRef> {
    let indices = UInt32Array::from_iter_values(indices.into_iter().map(|index| index as u32));
    Ok(take(values, &indices, None)?)
}

/// Returns the values at `indices`, and NULL for each `None`.
pub(super) fn pick_or_null(
    values: &ArrayRef,
    indices: impl IntoIterator<Item = Option<usize>>,
) -> Result<ArrayRef> {
    let indices: UInt32Array = indices.into_iter().map(|index| Some(index? as u32)).collect();
    if values.is_empty() {
        return Ok(arrow::array::new_null_array(values.data_type(), indices.len()));
    }
    Ok(take(values, &indices, None)?)
}

/// Returns for each pair the value of the source with the first index, at the second.
pub(super) fn interleave<'a>(
    sources: impl IntoIterator<Item = &'a ArrayRef>,
    indices: &[(usize, usize)],
) -> Result<ArrayRef> {
    let sources: Vec<&dyn Array> = sources.into_iter().map(AsRef::as_ref).collect();
    Ok(arrow::compute::interleave(&sources, indices)?)
}

/// Returns `length` structs of these columns. A kernel's call names the fields.
pub(super) fn structs(columns: Vec<ArrayRef>, length: usize) -> Result<ArrayRef> {
    let fields = columns.iter().map(|column| Field::new("", column.data_type().clone(), true));
    Ok(Arc::new(StructArray::try_new_with_length(fields.collect(), columns, None, length)?))
}

pub(super) fn is_valid(nulls: Option<&NullBuffer>, index: usize) -> bool {
    nulls.is_none_or(|nulls| nulls.is_valid(index))
}
