//! A result as a terminal shows it: its first and last rows, in the columns that fit, and a footer of
//! what was left out.

use std::collections::VecDeque;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use super::cells::{self, Column, Row};
use super::grid::Grid;
use super::{Encoder, Format, Layout, Sink, vertical};
use crate::failure::Failure;
use crate::terminal::{DIM, Screen, counted, shortened, width};

/// A column is left out before its text or its name is squeezed to less than this.
const NARROWEST_TEXT: usize = 12;
const NARROWEST_NAME: usize = 8;
const NARROWEST_NAME_IN_PANELS: usize = 20;

/// The rows share these lines for wrapped values.
const LINES_FOR_ROWS: usize = 48;
const MAX_VALUE: usize = 20_000;

/// The columns of a result this short go on in further panels below, each led by the first column.
const MAX_ROWS_IN_PANELS: u64 = 16;
const MAX_PANELS: usize = 3;

/// `│ ` before a value and a space after it.
const PADDING: usize = 3;

pub(super) struct Fitted {
    schema: SchemaRef,
    layout: Layout,
    most_rows: usize,
    first: Vec<Row>,
    /// Not yet formatted, since most of them will be dropped.
    last: VecDeque<RecordBatch>,
    rows_in_last: usize,
    count: u64,
}

impl Fitted {
    pub(super) fn new(schema: SchemaRef, layout: Layout, most_rows: usize) -> Self {
        Self {
            schema,
            layout,
            most_rows,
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
        let taken = (self.most_rows.div_ceil(2) - self.first.len()).min(batch.num_rows());
        if taken > 0 {
            self.first.extend(cells::rows(&batch.slice(0, taken), MAX_VALUE)?);
        }
        self.last.push_back(batch.slice(taken, batch.num_rows() - taken));
        self.rows_in_last += batch.num_rows() - taken;
        while let Some(oldest) = self.last.pop_front() {
            let dropped =
                self.rows_in_last.saturating_sub(self.most_rows / 2).min(oldest.num_rows());
            self.rows_in_last -= dropped;
            if dropped < oldest.num_rows() {
                self.last.push_front(oldest.slice(dropped, oldest.num_rows() - dropped));
                break;
            }
        }
        Ok(())
    }

    fn finish(&mut self, sink: &mut Sink) -> Result<(), Failure> {
        let (screen, columns) = (sink.screen(), cells::columns(&self.schema));
        let (gap_at, mut rows) = (self.first.len(), std::mem::take(&mut self.first));
        for batch in &self.last {
            rows.extend(cells::rows(batch, MAX_VALUE)?);
        }
        let skipped = self.count - rows.len() as u64;
        let mut footer = vec![counted(self.count, "row")];
        footer.extend((skipped > 0).then(|| format!("{} shown", rows.len())));

        let mut grid = Grid::new(columns.clone());
        grid.widen(&rows);
        let room = screen.width.unwrap_or(usize::MAX);
        let is_too_wide = total(&grid.widths) > room;
        let mut text = String::new();
        if self.layout.format == Format::Vertical
            || (is_too_wide && self.count == 1 && columns.len() > 1)
        {
            for (index, row) in rows.iter().enumerate() {
                let number = index as u64 + 1 + if index < gap_at { 0 } else { skipped };
                text += &vertical::record(&columns, row, number, screen);
            }
        } else {
            let most_panels = if self.count <= MAX_ROWS_IN_PANELS { MAX_PANELS } else { 1 };
            let (mut panels, hidden) = panels(&columns, &rows, room, most_panels);
            let lines = LINES_FOR_ROWS / panels.len();
            for (grid, rows) in &mut panels {
                text += &draw(grid, rows, lines, (skipped > 0).then_some(gap_at), screen);
            }
            let has_cut = panels.iter().any(|(grid, _)| grid.has_cut);
            footer.extend(has_cut.then(|| "long values cut".to_owned()));
            if !hidden.is_empty() {
                let names =
                    hidden.iter().map(|index| columns[*index].name.as_str()).collect::<Vec<_>>();
                footer.push(format!(
                    "{} left out ({})",
                    counted(hidden.len() as u64, "column"),
                    shortened(&names.join(", "), room)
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

fn total(widths: &[usize]) -> usize {
    widths.iter().map(|width| width + PADDING).sum::<usize>() + 1
}

/// Also returns the positions of the columns that are in no panel.
fn panels(
    columns: &[Column],
    rows: &[Row],
    room: usize,
    most: usize,
) -> (Vec<(Grid, Vec<Row>)>, Vec<usize>) {
    let (mut panels, mut left) = (Vec::new(), (1..columns.len()).collect::<Vec<_>>());
    loop {
        let offered: Vec<_> = (0..columns.len().min(1)).chain(left).collect();
        let mut grid = Grid::new(offered.iter().map(|index| columns[*index].clone()).collect());
        let part = |row: &Row| offered.iter().map(|index| row[*index].clone()).collect();
        let mut parts: Vec<Row> = rows.iter().map(part).collect();
        grid.widen(&parts);
        let narrowest_name = if most > 1 { NARROWEST_NAME_IN_PANELS } else { NARROWEST_NAME };
        let is_kept = fit(&mut grid, &mut parts, room, narrowest_name);
        left = offered
            .into_iter()
            .zip(is_kept)
            .filter(|(_, is_kept)| !is_kept)
            .map(|(index, _)| index)
            .collect();
        let has_room = grid.columns.len() > 1;
        if has_room || panels.is_empty() {
            panels.push((grid, parts));
        }
        let has_values = left.iter().any(|index| rows.iter().any(|row| !row[*index].is_null));
        if !(has_room && has_values && panels.len() < most) {
            return (panels, left);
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
    // A single column is a plan or a definition, which is of no use in part.
    let is_document = grid.columns.len() == 1 && gap_at.is_none();
    grid.most_lines =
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

/// Narrows the widest columns, and returns which are kept. The first to go have only NULL, and the next
/// are on the right.
fn fit(grid: &mut Grid, rows: &mut [Row], room: usize, narrowest_name: usize) -> Vec<bool> {
    let least = |index: usize| {
        let (column, values) =
            (&grid.columns[index], rows.iter().map(|row| row[index].width()).max().unwrap_or(0));
        let values = if column.is_atomic { values } else { values.min(NARROWEST_TEXT) };
        values
            .max(width(&column.name).min(narrowest_name))
            .max(width(&column.type_name).min("string".len()))
            .min(grid.widths[index])
    };
    let mut widths: Vec<_> = (0..grid.columns.len()).map(least).collect();
    let mut order: Vec<_> = (1..widths.len()).rev().collect();
    order.sort_by_key(|index| !rows.iter().all(|row| row[*index].is_null));
    let (mut is_kept, mut needed) = (vec![true; widths.len()], total(&widths));
    for index in order {
        if needed > room {
            (is_kept[index], needed) = (false, needed - widths[index] - PADDING);
        }
    }

    fn retain<T>(items: &mut Vec<T>, is_kept: &[bool]) {
        let mut flags = is_kept.iter();
        items.retain(|_| flags.next() == Some(&true));
    }
    retain(&mut widths, &is_kept);
    retain(&mut grid.widths, &is_kept);
    rows.iter_mut().for_each(|row| retain(row, &is_kept));
    if let [only] = &mut widths[..] {
        *only = room.saturating_sub(PADDING + 1).clamp(1, (*only).max(1));
    }
    // The narrowest column that wants more gets the next place.
    for _ in 0..room.saturating_sub(total(&widths)) {
        let wanting = widths.iter_mut().zip(&grid.widths).filter(|(has, wants)| **has < **wants);
        let Some(narrowest) = wanting.map(|(has, _)| has).min() else { break };
        *narrowest += 1;
    }
    grid.widths = widths;
    retain(&mut grid.columns, &is_kept);
    is_kept
}
