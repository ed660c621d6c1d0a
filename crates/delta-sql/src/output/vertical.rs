//! Prints the `vertical` format, which has one line for each value.

use arrow::array::RecordBatch;

use super::cells::{self, Column, Row};
use super::{Encoder, Sink};
use crate::failure::Failure;
use crate::terminal::{BOLD, DIM, PLAIN, Screen, counted, shortened, width, wrap};

/// Formats one row under a title with its `number`, which counts from 1.
pub(super) fn record(columns: &[Column], row: &Row, number: u64, screen: Screen) -> String {
    let widest = columns.iter().map(|column| width(&column.name)).max().unwrap_or(0);
    let margin = screen.width.map_or(widest, |max_width| widest.min(max_width / 2));
    let max_width =
        screen.width.map_or(usize::MAX, |max_width| max_width.saturating_sub(margin + 3));
    let title = format!("─ row {number} ");
    let mut text = format!("{}\n", screen.paint(DIM, &format!("{title:─<0$}─", margin + 2)));
    for (column, cell) in columns.iter().zip(row) {
        let mut name = shortened(&column.name, margin);
        for line in cell.lines().flat_map(|line| wrap(line, max_width)) {
            let padding = " ".repeat(margin.saturating_sub(width(&name)));
            let value = screen.paint(if cell.is_null { DIM } else { PLAIN }, &line);
            text += &format!(
                "{}{padding} {} {value}\n",
                screen.paint(BOLD, &name),
                screen.paint(DIM, "│")
            );
            name.clear();
        }
    }
    text
}

#[derive(Default)]
pub(super) struct Streamed {
    count: u64,
}

impl Encoder for Streamed {
    fn rows(&mut self, batch: &RecordBatch, sink: &mut Sink) -> Result<(), Failure> {
        let columns = cells::columns(batch.schema_ref());
        let mut text = String::new();
        for row in cells::rows(batch, usize::MAX)? {
            self.count += 1;
            text += &record(&columns, &row, self.count, sink.screen());
        }
        sink.write(text.as_bytes())
    }

    fn finish(&mut self, sink: &mut Sink) -> Result<(), Failure> {
        sink.write(format!("{}\n", counted(self.count, "row")).as_bytes())
    }
}
