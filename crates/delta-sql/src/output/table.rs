//! The `table` format. Column widths depend on every row, so the result is held in memory.

use std::io::Write;

use arrow::array::Array;
use comfy_table::{CellAlignment, Table};

use super::{Batches, printable, texts};
use crate::runner::Failure;

/// Borders around the table and under the header, and none between rows.
const STYLE: &str = "││──├─┼┤│    ┬┴┌┐└┘";

pub(super) async fn print(batches: &mut Batches, out: &mut impl Write) -> Result<(), Failure> {
    let schema = batches.rows.schema().clone();
    let mut table = Table::new();
    table
        .load_preset(STYLE)
        .set_header(schema.fields().iter().map(|field| printable(field.name())));
    let mut rows = 0;
    while let Some(batch) = batches.next().await? {
        let columns = texts(&batch)?;
        for row in 0..batch.num_rows() {
            table.add_row(columns.iter().map(|column| {
                if column.is_null(row) { "NULL".to_owned() } else { cell(column.value(row)) }
            }));
        }
        rows += batch.num_rows();
    }
    for (column, field) in table.column_iter_mut().zip(schema.fields()) {
        if field.data_type().is_numeric() {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    Ok(writeln!(out, "{table}\n{rows} row{}", if rows == 1 { "" } else { "s" })?)
}

/// Line breaks stay, since the table lays them out.
fn cell(text: &str) -> String {
    text.split('\n').map(printable).collect::<Vec<_>>().join("\n")
}
