//! Judges from a file's first records which dialect fits, and where the table starts.

use std::cmp::Reverse;

use super::first_row::FirstRow;
use super::records::{Dialect, Tokenizer};
use crate::options::ReadOptions;
use crate::separator::Separator;

/// The first wins a tie, since the others hardly occur in every line by chance.
pub(super) const SEPARATORS: [(u8, &str); 4] =
    [(b'\t', "tabs"), (b';', "semicolons"), (b'|', "pipes"), (b',', "")];

const SAMPLE_RECORDS: usize = 200;
const MAX_TITLES: usize = 30;

pub(super) struct Record {
    pub cells: Vec<String>,
    /// How many of them are not blank.
    filled: usize,
    pub bytes: std::ops::Range<usize>,
}

/// The records that are not empty, as one dialect sees them.
pub(super) struct Sample {
    pub dialect: Dialect,
    records: Vec<Record>,
    pub is_broken: bool,
    /// How many records stand above the table.
    pub titles: usize,
}

fn is_blank(cell: &str) -> bool {
    cell.trim().is_empty()
}

/// In thousandths, the share of records that have the width of the first.
fn evenness(table: &[Record]) -> usize {
    let width = table.first().map_or(0, |first| first.cells.len());
    let fits = |record: &&Record| {
        record.cells.get(width..).is_some_and(|rest| rest.iter().all(String::is_empty))
    };
    table.iter().filter(fits).count() * 1_000 / table.len().max(1)
}

/// Whether the records before `start` are titles, and the header is there. With the option `header`, it
/// takes more than that they are shorter.
fn is_table_at(records: &[Record], start: usize, options: &ReadOptions) -> bool {
    let (titles, table) = records.split_at(start);
    let (header, width) = (&table[0], table[0].cells.len());
    // Most files fail this, which spares them the look at their values.
    if header.filled * 2 <= width
        || titles.iter().any(|title| title.cells.len() >= width && title.filled >= header.filled)
    {
        return false;
    }
    let first_row = FirstRow::of(table, options);
    let needs_sign = options.header.is_some();
    let has_gap = titles[start - 1].bytes.end < header.bytes.start;
    let has_sign = has_gap || first_row.stands_out();
    let is_title = |title: &Record| {
        // A spreadsheet pads a title. `,name` is a header with a gap.
        let is_padded =
            title.filled < header.filled && title.cells.last().is_some_and(|last| is_blank(last));
        title.cells.len() < width || (is_padded && (has_sign || title.filled == 1))
    };
    // One column of `Smith, John` has no separator at all.
    let is_prose = header.cells[1..].iter().all(|cell| cell.starts_with(' '));
    titles.iter().all(is_title)
        && first_row.has_only_names()
        && evenness(table) > 500
        && (has_sign || !(needs_sign || is_prose || table.len() <= titles.len()))
}

impl Sample {
    fn new(text: &str, is_all: bool, dialect: Dialect, options: &ReadOptions) -> Self {
        let (mut tokenizer, mut records, mut is_broken) =
            (Tokenizer::new(text, dialect), Vec::new(), false);
        while !tokenizer.is_at_end() && records.len() < SAMPLE_RECORDS {
            let (start, mut cells) = (tokenizer.at, Vec::new());
            if let Err(fault) = tokenizer.record(&mut cells) {
                // A quote may be closed beyond the preview.
                is_broken = is_all || !fault.1.contains("never closed");
                break;
            }
            let cells: Vec<_> = cells.iter().map(|cell| tokenizer.text(*cell).to_owned()).collect();
            let filled = cells.iter().filter(|cell| !is_blank(cell)).count();
            records.extend((filled > 0).then_some(Record {
                cells,
                filled,
                bytes: start..tokenizer.at,
            }));
        }
        let finds_titles = options.skipped_lines.is_none() && options.header != Some(false);
        let starts = 1..if finds_titles { records.len().min(MAX_TITLES + 1) } else { 0 };
        let titles = starts.into_iter().find(|start| is_table_at(&records, *start, options));
        Self { dialect, is_broken, titles: titles.unwrap_or(0), records }
    }

    pub(super) fn table(&self) -> &[Record] {
        &self.records[self.titles..]
    }

    pub(super) fn width(&self) -> usize {
        self.table().first().map_or(0, |first| first.cells.len())
    }

    /// The greatest fits best.
    fn score(&self) -> (bool, bool, usize, Reverse<usize>) {
        (self.width() > 1, !self.is_broken, evenness(self.table()), Reverse(self.titles))
    }

    /// `a, b, c`
    fn is_spaced(&self) -> bool {
        let is_spaced = |record: &Record| {
            record.cells.len() > 1
                && !record.cells[0].starts_with(' ')
                && record.cells[1..].iter().all(|cell| cell.is_empty() || cell.starts_with(' '))
        };
        let (table, is_space) = (self.table(), self.dialect.first_byte() == Some(b' '));
        !is_space
            && table.first().is_some_and(|header| header.filled > 1)
            && table.iter().take(2).all(is_spaced)
    }
}

pub(super) fn best_sample(
    text: &str,
    is_all: bool,
    separator: Option<Separator>,
    options: &ReadOptions,
) -> Sample {
    let quote = options.quote.unwrap_or(Some(b'"'));
    let sample = |separator| {
        let escape = options.escape.flatten().filter(|escape| Some(*escape) != quote);
        let dialect =
            Dialect { separator, quote, escape, comment: options.comment, is_spaced: false };
        let mut sample = Sample::new(text, is_all, dialect, options);
        if sample.is_spaced() {
            sample = Sample::new(text, is_all, Dialect { is_spaced: true, ..dialect }, options);
        }
        let may_escape = sample.is_broken && options.escape.is_none();
        let escaped = may_escape.then(|| {
            Sample::new(text, is_all, Dialect { escape: Some(b'\\'), ..sample.dialect }, options)
        });
        escaped.filter(|escaped| !escaped.is_broken).unwrap_or(sample)
    };
    if separator.is_some() {
        return sample(separator);
    }
    let samples = SEPARATORS.iter().rev().filter(|(separator, _)| Some(*separator) != quote);
    let best = samples
        .map(|(separator, _)| sample(Some(Separator::ascii(*separator))))
        .max_by_key(Sample::score);
    best.filter(|best| best.score().0).unwrap_or_else(|| sample(None))
}
