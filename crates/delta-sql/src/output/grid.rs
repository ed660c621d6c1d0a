//! Draws a table with aligned columns and borders.

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use clap::builder::styling::Style;

use super::cells::{self, Cell, Column, Row};
use super::{Encoder, Sink};
use crate::failure::Failure;
use crate::terminal::{BOLD, DIM, PLAIN, Screen, counted, head, shortened, width, wrap};

/// A long type name, such as a struct's, widens its column to at most this width.
const MAX_TYPE_WIDTH: usize = 16;

/// How many rows of a result that is printed in full are buffered to choose the column widths.
/// Later rows can still widen a column.
const SAMPLE_ROWS: usize = 1_000;

/// The maximum width that values are padded to, so that one long value does not pad every other
/// row.
const MAX_PADDING: usize = 500;

pub(super) struct Grid {
    pub columns: Vec<Column>,
    pub widths: Vec<usize>,
    pub screen: Screen,
    /// If set, values are wrapped to the column widths, and truncated after this many lines.
    pub max_lines: Option<usize>,
    /// Whether `max_lines` has truncated a value.
    pub has_truncated: bool,
    /// The lines that have been drawn and not yet written.
    pub text: String,
}

impl Grid {
    pub(super) fn new(columns: Vec<Column>) -> Self {
        let widths = columns.iter().map(|column| {
            width(&column.name).max(width(&column.type_name).min(MAX_TYPE_WIDTH)).max(1)
        });
        Self {
            widths: widths.collect(),
            columns,
            screen: Screen::default(),
            max_lines: None,
            has_truncated: false,
            text: String::new(),
        }
    }

    pub(super) fn widen(&mut self, rows: &[Row]) {
        for (index, cell) in rows.iter().flat_map(|row| row.iter().enumerate()) {
            self.widths[index] = self.widths[index].max(cell.width().min(MAX_PADDING));
        }
    }

    fn rule(&mut self, [left, middle, right]: [&str; 3]) {
        let parts: Vec<_> = self.widths.iter().map(|width| "─".repeat(width + 2)).collect();
        let rule = format!("{left}{}{right}", parts.join(middle));
        self.text.extend([&*self.screen.paint(DIM, &rule), "\n"]);
    }

    fn line<'a>(&mut self, parts: impl Iterator<Item = (Style, &'a str)>) {
        let border = self.screen.paint(DIM, "│");
        for ((style, part), (column, column_width)) in
            parts.zip(self.columns.iter().zip(&self.widths))
        {
            let padding = " ".repeat(column_width.saturating_sub(width(part)));
            let part = self.screen.paint(style, part);
            let [first, second] =
                if column.is_number { [&padding, &*part] } else { [&*part, &padding] };
            self.text.extend([&border, " ", first, second, " "]);
        }
        self.text.extend([&border, "\n"]);
    }

    pub(super) fn header(&mut self) {
        self.rule(["┌", "┬", "┐"]);
        let sized = || self.columns.iter().zip(&self.widths);
        let names: Vec<_> =
            sized().map(|(column, column_width)| shortened(&column.name, *column_width)).collect();
        let types: Vec<_> = sized()
            .map(|(column, column_width)| shortened(&column.type_name, *column_width))
            .collect();
        self.line(names.iter().map(|name| (BOLD, name.as_str())));
        self.line(types.iter().map(|name| (DIM, name.as_str())));
        self.rule(["├", "┼", "┤"]);
    }

    fn lines_of(&mut self, cell: &Cell, column_width: usize) -> Vec<String> {
        let Some(max_lines) = self.max_lines else {
            return cell.lines().map(str::to_owned).collect();
        };
        let mut lines: Vec<_> = match max_lines {
            1 if cell.width() > column_width => {
                vec![
                    head(cell.lines().next().unwrap_or_default(), column_width).to_owned(),
                    String::new(),
                ]
            }
            _ => cell.lines().flat_map(|line| wrap(line, column_width)).collect(),
        };
        if lines.len() > max_lines {
            lines.truncate(max_lines);
            lines[max_lines - 1] = format!("{}…", head(&lines[max_lines - 1], column_width - 1));
            self.has_truncated = true;
        }
        lines
    }

    pub(super) fn row(&mut self, row: &Row) {
        let lines: Vec<_> = row
            .iter()
            .enumerate()
            .map(|(index, cell)| self.lines_of(cell, self.widths[index]))
            .collect();
        for line in 0..lines.iter().map(Vec::len).max().unwrap_or(1) {
            self.line(row.iter().zip(&lines).map(|(cell, lines)| {
                (if cell.is_null { DIM } else { PLAIN }, lines.get(line).map_or("", String::as_str))
            }));
        }
    }

    /// Draws a row of `⋮` in place of the rows that are left out.
    pub(super) fn gap(&mut self) {
        self.line(std::iter::repeat((DIM, "⋮")));
    }

    pub(super) fn bottom(&mut self) {
        self.rule(["└", "┴", "┘"]);
    }
}

/// Prints a whole result as a table while its batches arrive, and truncates nothing.
pub(super) struct Streamed {
    grid: Grid,
    /// The rows buffered to choose the column widths. `None` once the header has been drawn.
    buffered: Option<Vec<Row>>,
    count: u64,
}

impl Streamed {
    pub(super) fn new(schema: &Schema) -> Self {
        let mut grid = Grid::new(cells::columns(schema));
        for (column_width, column) in grid.widths.iter_mut().zip(&grid.columns) {
            *column_width = width(&column.type_name).max(*column_width);
        }
        Self { grid, buffered: Some(Vec::new()), count: 0 }
    }

    fn draw(&mut self, rows: &[Row], sink: &mut Sink) -> Result<(), Failure> {
        let grid = &mut self.grid;
        grid.screen = sink.screen();
        grid.widen(rows);
        if let Some(buffered) = self.buffered.take() {
            grid.header();
            for row in &buffered {
                grid.row(row);
            }
        }
        for row in rows {
            grid.row(row);
        }
        sink.write(std::mem::take(&mut grid.text).as_bytes())
    }
}

impl Encoder for Streamed {
    fn rows(&mut self, batch: &RecordBatch, sink: &mut Sink) -> Result<(), Failure> {
        let rows = cells::rows(batch, usize::MAX)?;
        self.count += rows.len() as u64;
        match &mut self.buffered {
            Some(buffered) if buffered.len() + rows.len() < SAMPLE_ROWS => {
                self.grid.widen(&rows);
                buffered.extend(rows);
                Ok(())
            }
            _ => self.draw(&rows, sink),
        }
    }

    fn finish(&mut self, sink: &mut Sink) -> Result<(), Failure> {
        self.draw(&[], sink)?;
        self.grid.bottom();
        sink.write(format!("{}{}\n", self.grid.text, counted(self.count, "row")).as_bytes())
    }
}
