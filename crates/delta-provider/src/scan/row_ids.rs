//! Encodes a file's number in the scan and a physical row number into one row id. These ids are
//! local to a statement, and unrelated to Delta's row tracking.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

/// The name of the row id column, which a scan can yield after the table's columns.
pub(crate) const ROW_ID: &str = "__delta_row_id";

/// The number of low bits that hold the row number. This allows 134 million files of 68 billion
/// rows each.
const ROW_BITS: u32 = 36;

pub(crate) const MAX_FILES: usize = 1 << (63 - ROW_BITS);

pub(crate) fn with_row_id(table: &Schema) -> SchemaRef {
    let row_id = Arc::new(Field::new(ROW_ID, DataType::Int64, true));
    Arc::new(Schema::new(table.fields().iter().cloned().chain([row_id]).collect::<Vec<_>>()))
}

pub(super) fn row_id(file: usize, row: u64) -> i64 {
    (((file as u64) << ROW_BITS) | row).cast_signed()
}

/// Splits a row id into the file's number and the physical row number.
pub(crate) fn split_row_id(id: i64) -> (usize, u64) {
    let id = id.cast_unsigned();
    ((id >> ROW_BITS) as usize, id & ((1 << ROW_BITS) - 1))
}
