//! Converts values and column headers to text for the human-readable formats.

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::{DataType, Schema};
use delta_engine::{to_text, type_name};

use crate::failure::Failure;
use crate::terminal::{printable, printable_except, width};

#[derive(Debug, Clone)]
pub(super) struct Column {
    pub name: String,
    pub type_name: String,
    pub is_number: bool,
    /// Whether a truncated value would mislead, as with numbers and times.
    pub is_atomic: bool,
}

#[derive(Debug, Clone)]
pub(super) struct Cell {
    /// The value, with all control characters escaped except line breaks.
    pub text: String,
    pub is_null: bool,
}

pub(super) type Row = Vec<Cell>;

impl Cell {
    pub(super) fn lines(&self) -> impl Iterator<Item = &str> {
        self.text.split('\n')
    }

    pub(super) fn width(&self) -> usize {
        self.lines().map(width).max().unwrap_or(0)
    }
}

pub(super) fn columns(schema: &Schema) -> Vec<Column> {
    let columns = schema.fields().iter().map(|field| Column {
        name: printable(field.name()).into_owned(),
        type_name: printable(&type_name(field)).into_owned(),
        is_number: field.data_type().is_numeric(),
        is_atomic: field.data_type().is_primitive() || *field.data_type() == DataType::Boolean,
    });
    columns.collect()
}

/// Converts a batch to cells. A value is truncated after `max_bytes` bytes.
pub(super) fn rows(batch: &RecordBatch, max_bytes: usize) -> Result<Vec<Row>, Failure> {
    let columns = batch.columns().iter().zip(batch.schema_ref().fields());
    let columns =
        columns.map(|(values, field)| to_text(values, field)).collect::<Result<Vec<_>, _>>()?;
    let row = |row| {
        let cells = columns.iter().map(|column| {
            let text = match column.value(row) {
                _ if column.is_null(row) => "NULL".to_owned(),
                // Quote the string "NULL", so that it differs from a null even without colour.
                "NULL" => "'NULL'".to_owned(),
                text if text.len() > max_bytes => {
                    printable_except(&text[..text.floor_char_boundary(max_bytes)], &['\n'])
                        .into_owned()
                        + "…"
                }
                text => printable_except(text, &['\n']).into_owned(),
            };
            Cell { text, is_null: column.is_null(row) }
        });
        cells.collect()
    };
    Ok((0..batch.num_rows()).map(row).collect())
}
