//! Draws aligned columns.

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use clap::builder::styling::Style;

use super::cells::{self, Cell, Column, Row};
use super::{Encoder, Sink};
use crate::failure::Failure;
use crate::terminal::{BOLD, DIM, PLAIN, Screen, counted, head, shortened, width, wrap};

/// A long type, such as a struct's, does not widen its column beyond this.
const MAX_TYPE_WIDTH: usize = 16;

/// How many rows settle the widths of a streamed table. Later ones can still widen it.
const SAMPLE_ROWS: usize = 1_000;

/// One long value must not pad all of the other rows to its length.
const MAX_PADDING: usize = 500;

pub(super) struct Grid {
    pub columns: Vec<Column>,
    pub widths: Vec<usize>,
    pub screen: Screen,
    /// If set, values are wrapped to the widths, and cut off after this many lines.
    pub most_lines: Option<usize>,
    /// Whether that has happened.
    pub has_cut: bool,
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
            most_lines: None,
            has_cut: false,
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
        for ((style, part), (column, room)) in parts.zip(self.columns.iter().zip(&self.widths)) {
            let (padding, part) =
                (" ".repeat(room.saturating_sub(width(part))), self.screen.paint(style, part));
            let [first, second] =
                if column.is_number { [&padding, &*part] } else { [&*part, &padding] };
            self.text.extend([&border, " ", first, second, " "]);
        }
        self.text.extend([&border, "\n"]);
    }

    pub(super) fn header(&mut self) {
        self.rule(["┌", "┬", "┐"]);
        let sized = || self.columns.iter().zip(&self.widths);
        let names: Vec<_> = sized().map(|(column, room)| shortened(&column.name, *room)).collect();
        let types: Vec<_> =
            sized().map(|(column, room)| shortened(&column.type_name, *room)).collect();
        self.line(names.iter().map(|name| (BOLD, name.as_str())));
        self.line(types.iter().map(|name| (DIM, name.as_str())));
        self.rule(["├", "┼", "┤"]);
    }

    fn lines_of(&mut self, cell: &Cell, room: usize) -> Vec<String> {
        let Some(most) = self.most_lines else { return cell.lines().map(str::to_owned).collect() };
        let mut lines: Vec<_> = match most {
            1 if cell.width() > room => {
                vec![head(cell.lines().next().unwrap_or_default(), room).to_owned(), String::new()]
            }
            _ => cell.lines().flat_map(|line| wrap(line, room)).collect(),
        };
        if lines.len() > most {
            lines.truncate(most);
            lines[most - 1] = format!("{}…", head(&lines[most - 1], room - 1));
            self.has_cut = true;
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

    /// Stands for the rows that are left out.
    pub(super) fn gap(&mut self) {
        self.line(std::iter::repeat((DIM, "⋮")));
    }

    pub(super) fn bottom(&mut self) {
        self.rule(["└", "┴", "┘"]);
    }
}

/// A whole result, with nothing shortened.
pub(super) struct Streamed {
    grid: Grid,
    waiting: Option<Vec<Row>>,
    count: u64,
}

impl Streamed {
    pub(super) fn new(schema: &Schema) -> Self {
        let mut grid = Grid::new(cells::columns(schema));
        grid.widths
            .iter_mut()
            .zip(&grid.columns)
            .for_each(|(room, column)| *room = width(&column.type_name).max(*room));
        Self { grid, waiting: Some(Vec::new()), count: 0 }
    }

    fn draw(&mut self, rows: &[Row], sink: &mut Sink) -> Result<(), Failure> {
        let grid = &mut self.grid;
        grid.screen = sink.screen();
        grid.widen(rows);
        if let Some(waiting) = self.waiting.take() {
            grid.header();
            waiting.iter().for_each(|row| grid.row(row));
        }
        rows.iter().for_each(|row| grid.row(row));
        sink.write(std::mem::take(&mut grid.text).as_bytes())
    }
}

impl Encoder for Streamed {
    fn rows(&mut self, batch: &RecordBatch, sink: &mut Sink) -> Result<(), Failure> {
        let rows = cells::rows(batch, usize::MAX)?;
        self.count += rows.len() as u64;
        match &mut self.waiting {
            Some(waiting) if waiting.len() + rows.len() < SAMPLE_ROWS => {
                self.grid.widen(&rows);
                waiting.extend(rows);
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
