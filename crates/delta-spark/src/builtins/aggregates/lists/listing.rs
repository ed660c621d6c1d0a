//! Keeps the values of all groups in the order in which they come, and sorts them by group at the
//! end.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, LargeBinaryArray, UInt64Array, make_comparator, new_empty_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{SortOptions, cast, concat, interleave, take};
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use delta_error::Result;

use super::by_group;
use crate::builtins::aggregates::fold::{Columnar, Setup, each_in_group};
use crate::builtins::aggregates::rows::{list_of, lists};

/// Copies of some rows of one input.
struct Chunks {
    data_type: DataType,
    chunks: Vec<ArrayRef>,
    bytes: usize,
}

/// Returns the type in which values are kept. Views would keep the buffers of whole batches alive.
fn stored(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Utf8View | DataType::Utf8 => DataType::LargeUtf8,
        DataType::Binary => DataType::LargeBinary,
        other => other.clone(),
    }
}

/// Returns the types of the value, and of the key that orders the rows if there is one.
fn stored_types(inputs: &[DataType]) -> impl Iterator<Item = DataType> {
    inputs[..=usize::from(!inputs[1].is_null())].iter().map(stored)
}

impl Chunks {
    fn push(&mut self, values: &ArrayRef, rows: &UInt64Array) -> Result<()> {
        let chunk = cast(&take(values, rows, None)?, &self.data_type)?;
        self.bytes += chunk.get_array_memory_size();
        self.chunks.push(chunk);
        Ok(())
    }

    fn replace(&mut self, values: ArrayRef) -> ArrayRef {
        self.bytes = values.get_array_memory_size();
        self.chunks = vec![Arc::clone(&values)];
        values
    }

    fn joined(&mut self) -> Result<ArrayRef> {
        if self.chunks.is_empty() {
            return Ok(new_empty_array(&self.data_type));
        }
        let whole = concat(&self.chunks.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
        Ok(self.replace(whole))
    }

    /// Makes the chunks one, whose rows are in the given order.
    fn reordered(&mut self, order: &UInt64Array) -> Result<ArrayRef> {
        if self.data_type.is_primitive() || self.chunks.len() == 1 {
            let values = take(&self.joined()?, order, None)?;
            return Ok(self.replace(values));
        }
        // Joining long values first would take their memory a third time.
        let starts = OffsetBuffer::<i64>::from_lengths(self.chunks.iter().map(|own| own.len()));
        let places = order.values().iter().map(|row| {
            let row = row.cast_signed();
            let chunk = starts.partition_point(|start| *start <= row) - 1;
            (chunk, (row - starts[chunk]) as usize)
        });
        let chunks: Vec<_> = self.chunks.iter().map(AsRef::as_ref).collect();
        let values = interleave(&chunks, &places.collect::<Vec<_>>())?;
        Ok(self.replace(values))
    }
}

pub(super) struct Listing {
    group_count: usize,
    /// The group of each row.
    groups: Vec<u32>,
    /// The values, and the keys if there are any.
    columns: Vec<Chunks>,
    /// What stands between the values, if they are joined.
    delimiter: Option<Vec<u8>>,
}

impl Listing {
    /// Sorts the rows by group, and by key if `by_key`. Returns the columns, and the groups' offsets.
    fn sorted(&mut self, by_key: bool) -> Result<(Vec<ArrayRef>, OffsetBuffer<i64>)> {
        let rows = self.groups.iter().zip(0_u64..).map(|(group, row)| (*group, row));
        let (mut order, offsets) = by_group(rows, self.group_count);
        if by_key && let Some(keys) = self.columns.get_mut(1) {
            let keys = keys.joined()?;
            let compare = make_comparator(&keys, &keys, SortOptions::default())?;
            for ends in offsets.windows(2) {
                let rows = &mut order[ends[0] as usize..ends[1] as usize];
                rows.sort_by(|left, right| compare(*left as usize, *right as usize));
            }
        }
        let order = (!order.is_sorted()).then(|| UInt64Array::from(order));
        for (group, ends) in offsets.windows(2).enumerate() {
            self.groups[ends[0] as usize..ends[1] as usize].fill(group as u32);
        }
        let columns = self.columns.iter_mut().map(|column| match &order {
            Some(order) => column.reordered(order),
            None => column.joined(),
        });
        Ok((columns.collect::<Result<_>>()?, offsets))
    }
}

impl Columnar for Listing {
    const INPUTS: usize = 2;

    fn result(arguments: &[DataType]) -> DataType {
        arguments.get(2).cloned().unwrap_or_else(|| list_of(&arguments[0]))
    }

    fn state_types(inputs: &[DataType]) -> Vec<DataType> {
        // Arrow Flight would label a large list as a plain one on its way from a worker.
        stored_types(inputs).map(|element| DataType::new_list(element, true)).collect()
    }

    fn new(setup: &Setup) -> Result<Self> {
        let delimiter = setup.constants.first().map(|delimiter| match delimiter {
            ScalarValue::Binary(bytes) => bytes.clone().unwrap_or_default(),
            text => text.try_as_str().flatten().unwrap_or_default().into(),
        });
        let column = |data_type| Chunks { data_type, chunks: Vec::new(), bytes: 0 };
        let columns = stored_types(&setup.inputs).map(column).collect();
        Ok(Self { group_count: 0, groups: Vec::new(), columns, delimiter })
    }

    fn grow(&mut self, count: usize) {
        self.group_count = count.max(self.group_count);
    }

    fn add(
        &mut self,
        inputs: &[ArrayRef],
        rows: Option<NullBuffer>,
        groups: &[usize],
    ) -> Result<()> {
        let rows = NullBuffer::union(rows.as_ref(), inputs[0].logical_nulls().as_ref());
        let mut kept = Vec::with_capacity(groups.len());
        each_in_group(rows.as_ref(), groups, |row, group| {
            kept.push(row as u64);
            self.groups.push(group as u32);
        });
        let kept = UInt64Array::from(kept);
        self.columns.iter_mut().zip(inputs).try_for_each(|(own, input)| own.push(input, &kept))
    }

    fn merge(&mut self, states: &[ArrayRef], groups: &[usize]) -> Result<()> {
        for (index, (column, lists)) in self.columns.iter_mut().zip(states).enumerate() {
            let lists = lists.as_list::<i32>();
            let offsets = lists.value_offsets();
            let mut elements = Vec::new();
            each_in_group(lists.nulls(), groups, |row, group| {
                elements.extend(offsets[row] as u64..offsets[row + 1] as u64);
                if index == 0 {
                    let length = (offsets[row + 1] - offsets[row]) as usize;
                    self.groups.extend(std::iter::repeat_n(group as u32, length));
                }
            });
            column.push(lists.values(), &elements.into())?;
        }
        Ok(())
    }

    fn states(&mut self) -> Result<Vec<ArrayRef>> {
        let (columns, offsets) = self.sorted(false)?;
        let lengths: Vec<_> = offsets.lengths().map(Some).collect();
        columns.into_iter().map(|elements| lists(elements, &lengths)).collect()
    }

    fn results(&mut self) -> Result<ArrayRef> {
        let (mut columns, offsets) = self.sorted(true)?;
        let values = columns.swap_remove(0);
        let Some(delimiter) = &self.delimiter else {
            return lists(values, &offsets.lengths().map(Some).collect::<Vec<_>>());
        };
        let values = cast(&values, &DataType::LargeBinary)?;
        let values = values.as_binary::<i64>();
        let mut bytes = Vec::with_capacity(values.values().len() + values.len() * delimiter.len());
        let lengths = offsets.windows(2).map(|ends| {
            let start = bytes.len();
            for row in ends[0]..ends[1] {
                bytes.extend_from_slice(if row > ends[0] { delimiter } else { &[] });
                bytes.extend_from_slice(values.value(row as usize));
            }
            bytes.len() - start
        });
        let ends = OffsetBuffer::from_lengths(lengths);
        let nulls = offsets.lengths().map(|length| length > 0).collect();
        let joined = LargeBinaryArray::try_new(ends, bytes.into(), Some(nulls))?;
        Ok(cast(&joined, &DataType::BinaryView)?)
    }

    fn heap_size(&self) -> usize {
        let values: usize = self.columns.iter().map(|column| column.bytes).sum();
        // Sorting takes an index for each row, and an offset for each group.
        let order = (self.groups.len() + self.group_count) * size_of::<u64>();
        values + self.groups.capacity() * size_of::<u32>() + order
    }
}
