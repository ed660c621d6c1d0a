//! Prints result sets, in constant memory.

mod cells;
mod data;
mod fitted;
mod grid;
mod sink;
mod vertical;

use std::fmt;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use clap::ValueEnum;

pub(crate) use sink::Sink;

use crate::failure::Failure;
use crate::terminal::Screen;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    /// Aligned columns, fitted to a terminal
    Table,
    /// One line for each value
    Vertical,
    /// With a header. NULL is an empty field, and the empty string is ""
    Csv,
    /// The same with tabs
    Tsv,
    /// One array of objects
    Json,
    /// One object on each line
    Ndjson,
    /// A Markdown table
    Markdown,
    /// An Arrow IPC stream
    Arrow,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| f.write_str(value.get_name()))
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Layout {
    pub format: Format,
    /// The maximum number of rows of a `table` or `vertical` result on a terminal. `None` shows
    /// all.
    pub max_rows: Option<usize>,
    /// Whether the shell is interactive, so that the user can ask for the rest of a result.
    pub is_in_shell: bool,
}

impl Layout {
    /// Returns the row limit on `screen`, or `None` if results are printed there in full.
    pub(crate) fn row_limit(&self, screen: Screen) -> Option<usize> {
        self.max_rows.filter(|_| {
            screen.width.is_some() && matches!(self.format, Format::Table | Format::Vertical)
        })
    }
}

/// Writes a result in one format. `rows` is called at least once before `finish`.
trait Encoder {
    fn rows(&mut self, batch: &RecordBatch, sink: &mut Sink) -> Result<(), Failure>;

    fn finish(&mut self, _: &mut Sink) -> Result<(), Failure> {
        Ok(())
    }
}

pub(crate) struct Printer {
    encoder: Box<dyn Encoder>,
    sink: Sink,
}

impl Printer {
    pub(crate) fn new(schema: SchemaRef, layout: Layout, mut sink: Sink) -> Result<Self, Failure> {
        let encoder: Box<dyn Encoder> = match layout.format {
            _ if let Some(max_rows) = layout.row_limit(sink.screen()) => {
                Box::new(fitted::Fitted::new(schema, layout, max_rows))
            }
            Format::Table => Box::new(grid::Streamed::new(&schema)),
            Format::Vertical => Box::new(vertical::Streamed::default()),
            Format::Csv => data::delimited(&schema, ',', &mut sink)?,
            Format::Tsv => data::delimited(&schema, '\t', &mut sink)?,
            Format::Json | Format::Ndjson => data::json(layout.format == Format::Json),
            Format::Markdown => data::markdown(&schema, &mut sink)?,
            Format::Arrow => data::arrow(&schema, &sink)?,
        };
        Ok(Self { encoder, sink })
    }

    pub(crate) fn print(&mut self, batch: &RecordBatch) -> Result<(), Failure> {
        self.encoder.rows(batch, &mut self.sink)
    }

    pub(crate) fn finish(mut self) -> Result<(), Failure> {
        self.encoder.finish(&mut self.sink)
    }
}
