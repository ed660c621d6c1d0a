//! Detects the dialect of a CSV file and its title lines from a sample of the first records.

use std::cmp::Reverse;

use super::first_row::FirstRow;
use super::records::{Dialect, Tokenizer};
use crate::options::ReadOptions;
use crate::separator::Separator;

/// The candidate separators, with their names for notices. The comma is the default, and gets no
/// notice. Earlier entries win ties, because they are less likely to occur in every line by chance.
pub(super) const SEPARATORS: [(u8, &str); 4] =
    [(b'\t', "tabs"), (b';', "semicolons"), (b'|', "pipes"), (b',', "")];

const SAMPLE_RECORDS: usize = 200;
const MAX_TITLES: usize = 30;

pub(super) struct Record {
    pub cells: Vec<String>,
    /// The number of cells that are not blank.
    filled: usize,
    pub bytes: std::ops::Range<usize>,
}

/// The first non-empty records of a file, parsed with one candidate dialect.
pub(super) struct Sample {
    pub dialect: Dialect,
    records: Vec<Record>,
    /// Whether parsing with this dialect hit a quoting error.
    pub is_broken: bool,
    /// The number of title records above the header.
    pub titles: usize,
}

fn is_blank(cell: &str) -> bool {
    cell.trim().is_empty()
}

/// Returns the share of records that have as many fields as the first record, in thousandths.
fn evenness(table: &[Record]) -> usize {
    let width = table.first().map_or(0, |first| first.cells.len());
    let fits = |record: &&Record| {
        record.cells.get(width..).is_some_and(|rest| rest.iter().all(String::is_empty))
    };
    table.iter().filter(fits).count() * 1_000 / table.len().max(1)
}

/// Whether the record at `start` is the header and all records before it are titles. If the option
/// `header` is given, this also needs a blank line above the header, or a word in the header above
/// a column of numbers, dates or booleans.
fn is_table_at(records: &[Record], start: usize, options: &ReadOptions) -> bool {
    let (titles, table) = records.split_at(start);
    let header = &table[0];
    let width = table[0].cells.len();
    // Rule out a header that is at least half blank, or a title as wide and as full as the header.
    // This cheap test settles most files without classifying their values.
    if header.filled * 2 <= width
        || titles.iter().any(|title| title.cells.len() >= width && title.filled >= header.filled)
    {
        return false;
    }
    let first_row = FirstRow::of(table, options);
    let needs_clue = options.header.is_some();
    let has_gap = titles[start - 1].bytes.end < header.bytes.start;
    let has_clue = has_gap || first_row.has_word_above_typed_column();
    let is_title = |title: &Record| {
        // Spreadsheets pad a title with trailing empty cells, whereas `,name` is a header with a
        // blank name.
        let is_padded =
            title.filled < header.filled && title.cells.last().is_some_and(|last| is_blank(last));
        title.cells.len() < width || (is_padded && (has_clue || title.filled == 1))
    };
    // A space after every separator suggests a single column of text such as `Smith, John`.
    let is_prose = header.cells[1..].iter().all(|cell| cell.starts_with(' '));
    titles.iter().all(is_title)
        && first_row.has_only_names()
        && evenness(table) > 500
        && (has_clue || !(needs_clue || is_prose || table.len() <= titles.len()))
}

impl Sample {
    fn new(text: &str, is_all: bool, dialect: Dialect, options: &ReadOptions) -> Self {
        let mut tokenizer = Tokenizer::new(text, dialect);
        let mut records = Vec::new();
        let mut is_broken = false;
        while !tokenizer.is_at_end() && records.len() < SAMPLE_RECORDS {
            let start = tokenizer.at;
            let mut cells = Vec::new();
            if tokenizer.record(&mut cells).is_err() {
                // If `text` is only the start of the file, an open quote is no error, since it may
                // be closed later.
                is_broken = is_all || !tokenizer.ends_in_quotes;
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

    /// Returns the records below the titles.
    pub(super) fn table(&self) -> &[Record] {
        &self.records[self.titles..]
    }

    pub(super) fn width(&self) -> usize {
        self.table().first().map_or(0, |first| first.cells.len())
    }

    /// Rates how well the dialect fits the sample. Greater is better.
    fn score(&self) -> (bool, bool, usize, Reverse<usize>) {
        (self.width() > 1, !self.is_broken, evenness(self.table()), Reverse(self.titles))
    }

    /// Whether the first two rows are padded after the separators, as in `a, b, c`: the first cell
    /// starts without a space, and each other cell is empty or starts with one.
    fn is_spaced(&self) -> bool {
        let is_spaced = |record: &Record| {
            record.cells.len() > 1
                && !record.cells[0].starts_with(' ')
                && record.cells[1..].iter().all(|cell| cell.is_empty() || cell.starts_with(' '))
        };
        let table = self.table();
        let is_space = self.dialect.first_byte() == Some(b' ');
        !is_space
            && table.first().is_some_and(|header| header.filled > 1)
            && table.iter().take(2).all(is_spaced)
    }
}

/// Parses the start of `text` with each candidate dialect and returns the best fit. `is_all` is
/// true if `text` reaches the end of the file.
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
