//! Values and headers as people see them.

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::{DataType, Schema};
use delta_engine::{to_text, type_name};

use crate::failure::Failure;
use crate::terminal::{printable, printable_but, width};

#[derive(Debug, Clone)]
pub(super) struct Column {
    pub name: String,
    pub type_name: String,
    pub is_number: bool,
    /// Whether a part of a value would mislead, as with numbers and times.
    pub is_atomic: bool,
}

#[derive(Debug, Clone)]
pub(super) struct Cell {
    /// Printable, but for its line breaks.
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

/// A value is cut off after `longest` bytes.
pub(super) fn rows(batch: &RecordBatch, longest: usize) -> Result<Vec<Row>, Failure> {
    let columns = batch.columns().iter().zip(batch.schema_ref().fields());
    let columns =
        columns.map(|(values, field)| to_text(values, field)).collect::<Result<Vec<_>, _>>()?;
    let row = |row| {
        let cells = columns.iter().map(|column| {
            let text = match column.value(row) {
                _ if column.is_null(row) => "NULL".to_owned(),
                // Colour alone would not tell the two apart in a pipe.
                "NULL" => "'NULL'".to_owned(),
                text if text.len() > longest => {
                    printable_but(&text[..text.floor_char_boundary(longest)], &['\n']).into_owned()
                        + "…"
                }
                text => printable_but(text, &['\n']).into_owned(),
            };
            Cell { text, is_null: column.is_null(row) }
        });
        cells.collect()
    };
    Ok((0..batch.num_rows()).map(row).collect())
}
