//! Identifies a row by one number: its file's position in the scan, and its own in the file.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use parquet::arrow::arrow_reader::RowSelection;

/// The column that a scan can yield after the table's own.
pub(crate) const ROW_ID: &str = "__delta_row_id";

/// This leaves room for 134 million files of 68 billion rows.
const ROW_BITS: u32 = 36;

pub(crate) const MAX_FILES: usize = 1 << (63 - ROW_BITS);

pub(crate) fn with_row_id(table: &Schema) -> SchemaRef {
    let row_id = Arc::new(Field::new(ROW_ID, DataType::Int64, true));
    Arc::new(Schema::new(table.fields().iter().cloned().chain([row_id]).collect::<Vec<_>>()))
}

pub(super) fn row_id(file: usize, row: u64) -> i64 {
    (((file as u64) << ROW_BITS) | row).cast_signed()
}

/// The file's position and the physical row number.
pub(crate) fn split_row_id(id: i64) -> (usize, u64) {
    let id = id.cast_unsigned();
    ((id >> ROW_BITS) as usize, id & ((1 << ROW_BITS) - 1))
}

/// The ids of a row group's selected rows. They come from the selection and not from counting
/// what is decoded, so skipped pages and filters cannot shift them.
pub(super) struct RowIds(Box<dyn Iterator<Item = i64> + Send>);

impl RowIds {
    pub(super) fn new(first: i64, rows: &RowSelection) -> Self {
        let mut next = first;
        let runs = rows.iter().filter_map(|run| {
            let start = next;
            next += run.row_count as i64;
            (!run.skip).then_some(start..next)
        });
        Self(Box::new(runs.collect::<Vec<_>>().into_iter().flatten()))
    }

    /// Past the last row, which a constant batch may reach, the ids are zero.
    pub(super) fn take(&mut self, rows: usize) -> ArrayRef {
        Arc::new(Int64Array::from_iter_values((0..rows).map(|_| self.0.next().unwrap_or(0))))
    }
}
