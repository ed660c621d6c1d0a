//! Fits a result to a terminal: shows its first and last rows, the columns that fit, and a footer
//! that says what was left out.

use std::collections::VecDeque;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use super::cells::{self, Column, Row};
use super::grid::Grid;
use super::{Encoder, Format, Layout, Sink, vertical};
use crate::failure::Failure;
use crate::terminal::{DIM, Screen, counted, shortened, width};

/// A column is left out rather than having its values or name narrowed below these widths.
const MIN_TEXT_WIDTH: usize = 12;
const MIN_NAME_WIDTH: usize = 8;
const MIN_NAME_WIDTH_IN_PANELS: usize = 20;

/// The number of screen lines that is divided among the shown rows, to limit how far each row
/// wraps. Every row gets at least one line.
const LINES_FOR_ROWS: usize = 48;
const MAX_VALUE_BYTES: usize = 20_000;

/// If a result has at most this many rows, the columns that do not fit continue in further tables
/// below, called panels. Each panel repeats the first column.
const MAX_ROWS_IN_PANELS: u64 = 16;
const MAX_PANELS: usize = 3;

/// The width that each column adds to its values: `│ ` before and a space after.
const PADDING: usize = 3;

pub(super) struct Fitted {
    schema: SchemaRef,
    layout: Layout,
    max_rows: usize,
    first: Vec<Row>,
    /// The last rows seen so far, at most half of `max_rows`. They are formatted only at the end,
    /// since later rows replace most of them.
    last: VecDeque<RecordBatch>,
    rows_in_last: usize,
    count: u64,
}

impl Fitted {
    pub(super) fn new(schema: SchemaRef, layout: Layout, max_rows: usize) -> Self {
        Self {
            schema,
            layout,
            max_rows,
            first: Vec::new(),
            last: VecDeque::new(),
            rows_in_last: 0,
            count: 0,
        }
    }
}

impl Encoder for Fitted {
    fn rows(&mut self, batch: &RecordBatch, _: &mut Sink) -> Result<(), Failure> {
        self.count += batch.num_rows() as u64;
        let taken = (self.max_rows.div_ceil(2) - self.first.len()).min(batch.num_rows());
        if taken > 0 {
            self.first.extend(cells::rows(&batch.slice(0, taken), MAX_VALUE_BYTES)?);
        }
        self.last.push_back(batch.slice(taken, batch.num_rows() - taken));
        self.rows_in_last += batch.num_rows() - taken;
        while let Some(oldest) = self.last.pop_front() {
            let dropped =
                self.rows_in_last.saturating_sub(self.max_rows / 2).min(oldest.num_rows());
            self.rows_in_last -= dropped;
            if dropped < oldest.num_rows() {
                self.last.push_front(oldest.slice(dropped, oldest.num_rows() - dropped));
                break;
            }
        }
        Ok(())
    }

    fn finish(&mut self, sink: &mut Sink) -> Result<(), Failure> {
        let screen = sink.screen();
        let columns = cells::columns(&self.schema);
        let gap_at = self.first.len();
        let mut rows = std::mem::take(&mut self.first);
        for batch in &self.last {
            rows.extend(cells::rows(batch, MAX_VALUE_BYTES)?);
        }
        let skipped = self.count - rows.len() as u64;
        let mut footer = vec![counted(self.count, "row")];
        footer.extend((skipped > 0).then(|| format!("{} shown", rows.len())));

        let mut grid = Grid::new(columns.clone());
        grid.widen(&rows);
        let max_width = screen.width.unwrap_or(usize::MAX);
        let is_too_wide = table_width(&grid.widths) > max_width;
        let mut text = String::new();
        if self.layout.format == Format::Vertical
            || (is_too_wide && self.count == 1 && columns.len() > 1)
        {
            for (index, row) in rows.iter().enumerate() {
                let number = index as u64 + 1 + if index < gap_at { 0 } else { skipped };
                text += &vertical::record(&columns, row, number, screen);
            }
        } else {
            let max_panels = if self.count <= MAX_ROWS_IN_PANELS { MAX_PANELS } else { 1 };
            let (mut panels, hidden) = panels(&columns, &rows, max_width, max_panels);
            let lines = LINES_FOR_ROWS / panels.len();
            for (grid, rows) in &mut panels {
                text += &draw(grid, rows, lines, (skipped > 0).then_some(gap_at), screen);
            }
            let has_truncated = panels.iter().any(|(grid, _)| grid.has_truncated);
            footer.extend(has_truncated.then(|| "long values cut".to_owned()));
            if !hidden.is_empty() {
                let names =
                    hidden.iter().map(|index| columns[*index].name.as_str()).collect::<Vec<_>>();
                footer.push(format!(
                    "{} left out ({})",
                    counted(hidden.len() as u64, "column"),
                    shortened(&names.join(", "), max_width)
                ));
            }
        }
        let advice = match (footer.len(), self.layout.is_in_shell) {
            (1, _) => "",
            (_, true) => ". .pager shows all",
            (_, false) => ". A pipe gets all",
        };
        for line in screen.lines(&(footer.join(", ") + advice)) {
            text.extend([&*screen.paint(DIM, &line), "\n"]);
        }
        sink.write(text.as_bytes())
    }
}

/// Returns the width of a table whose columns have these widths, including its borders.
fn table_width(widths: &[usize]) -> usize {
    widths.iter().map(|width| width + PADDING).sum::<usize>() + 1
}

/// Spreads the columns over at most `max_panels` panels. Returns each panel's grid and rows, and
/// the indexes of the columns that fit in no panel.
fn panels(
    columns: &[Column],
    rows: &[Row],
    max_width: usize,
    max_panels: usize,
) -> (Vec<(Grid, Vec<Row>)>, Vec<usize>) {
    let mut panels = Vec::new();
    let mut remaining = (1..columns.len()).collect::<Vec<_>>();
    loop {
        let candidates: Vec<_> = (0..columns.len().min(1)).chain(remaining).collect();
        let mut grid = Grid::new(candidates.iter().map(|index| columns[*index].clone()).collect());
        let part = |row: &Row| candidates.iter().map(|index| row[*index].clone()).collect();
        let mut parts: Vec<Row> = rows.iter().map(part).collect();
        grid.widen(&parts);
        let min_name_width = if max_panels > 1 { MIN_NAME_WIDTH_IN_PANELS } else { MIN_NAME_WIDTH };
        let is_kept = fit(&mut grid, &mut parts, max_width, min_name_width);
        remaining = candidates
            .into_iter()
            .zip(is_kept)
            .filter(|(_, is_kept)| !is_kept)
            .map(|(index, _)| index)
            .collect();
        let has_room = grid.columns.len() > 1;
        if has_room || panels.is_empty() {
            panels.push((grid, parts));
        }
        let has_values = remaining.iter().any(|index| rows.iter().any(|row| !row[*index].is_null));
        if !(has_room && has_values && panels.len() < max_panels) {
            return (panels, remaining);
        }
    }
}

fn draw(
    grid: &mut Grid,
    rows: &[Row],
    lines: usize,
    gap_at: Option<usize>,
    screen: Screen,
) -> String {
    grid.screen = screen;
    // Do not limit the lines of a single column: it is often a plan or a table definition, which is
    // useless when truncated.
    let is_document = grid.columns.len() == 1 && gap_at.is_none();
    grid.max_lines =
        Some(if is_document { usize::MAX } else { (lines / rows.len().max(1)).max(1) });
    grid.header();
    for (index, row) in rows.iter().enumerate() {
        grid.row(row);
        if gap_at == Some(index + 1) {
            grid.gap();
        }
    }
    grid.bottom();
    std::mem::take(&mut grid.text)
}

/// Fits the grid into `max_width` by narrowing its widest columns and dropping others, and returns
/// for each column whether it is kept. Columns with only NULL are dropped first, then the
/// rightmost.
fn fit(grid: &mut Grid, rows: &mut [Row], max_width: usize, min_name_width: usize) -> Vec<bool> {
    let min_width = |index: usize| {
        let column = &grid.columns[index];
        let values = rows.iter().map(|row| row[index].width()).max().unwrap_or(0);
        let values = if column.is_atomic { values } else { values.min(MIN_TEXT_WIDTH) };
        values
            .max(width(&column.name).min(min_name_width))
            .max(width(&column.type_name).min("string".len()))
            .min(grid.widths[index])
    };
    let mut widths: Vec<_> = (0..grid.columns.len()).map(min_width).collect();
    let mut order: Vec<_> = (1..widths.len()).rev().collect();
    order.sort_by_key(|index| !rows.iter().all(|row| row[*index].is_null));
    let mut is_kept = vec![true; widths.len()];
    let mut needed = table_width(&widths);
    for index in order {
        if needed > max_width {
            is_kept[index] = false;
            needed -= widths[index] + PADDING;
        }
    }

    fn retain<T>(items: &mut Vec<T>, is_kept: &[bool]) {
        let mut flags = is_kept.iter();
        items.retain(|_| flags.next() == Some(&true));
    }
    retain(&mut widths, &is_kept);
    retain(&mut grid.widths, &is_kept);
    for row in rows {
        retain(row, &is_kept);
    }
    if let [only] = &mut widths[..] {
        *only = max_width.saturating_sub(PADDING + 1).clamp(1, (*only).max(1));
    }
    // Hand out the spare width one character at a time, to the narrowest column that needs more.
    for _ in 0..max_width.saturating_sub(table_width(&widths)) {
        let wanting = widths.iter_mut().zip(&grid.widths).filter(|(has, wants)| **has < **wants);
        let Some(narrowest) = wanting.map(|(has, _)| has).min() else { break };
        *narrowest += 1;
    }
    grid.widths = widths;
    retain(&mut grid.columns, &is_kept);
    is_kept
}
