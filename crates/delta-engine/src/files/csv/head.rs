//! Finds a CSV file's separator, quoting and header from its first records.

use std::cmp::Reverse;

use super::records::{Dialect, Tokenizer};
use crate::error::Result;
use crate::files::ReadOptions;
use crate::files::chunks::{Chunker, count_lines};
use crate::files::shape::Members;
use crate::files::values::{Number, Order, Time, boolean};
use crate::output::counted;

/// The first wins a tie, since the others hardly occur in every line by chance.
const SEPARATORS: [(u8, &str); 4] =
    [(b'\t', "tabs"), (b';', "semicolons"), (b'|', "pipes"), (b',', "")];

const SAMPLE_RECORDS: usize = 200;
const MOST_TITLES: usize = 30;

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Head {
    pub dialect: Dialect,
    /// How many lines come before the first row.
    pub lines: u64,
    pub names: Vec<String>,
    /// The positions of the columns that the header leaves blank.
    pub unnamed: Vec<usize>,
}

struct Record {
    cells: Vec<String>,
    /// How many of them are not blank.
    filled: usize,
    bytes: std::ops::Range<usize>,
}

/// The records that are not empty, as one dialect sees them.
struct Sample {
    dialect: Dialect,
    records: Vec<Record>,
    is_broken: bool,
    titles: usize,
}

fn is_value(text: &str) -> bool {
    let text = text.trim();
    (text.contains(|digit: char| digit.is_ascii_digit())
        && Number::readings(text).iter().flatten().any(|_| true))
        || [Order::DayFirst, Order::MonthFirst]
            .iter()
            .any(|order| Time::parse(text, *order).is_some())
}

impl Record {
    /// Years head the columns of a pivot table.
    fn is_like_a_header(&self) -> bool {
        let values: Vec<_> = self.cells.iter().filter(|cell| is_value(cell)).collect();
        let year = |cell: &String| {
            cell.trim().parse::<u16>().ok().filter(|year| (1900..2200).contains(year))
        };
        values.is_empty()
            || (values.len() > 1
                && values
                    .windows(2)
                    .all(|pair| year(pair[0]).zip(year(pair[1])).is_some_and(|(a, b)| a != b)))
    }
}

impl Sample {
    fn new(text: &str, is_all: bool, dialect: Dialect, finds_titles: bool) -> Self {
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
            let filled = cells.iter().filter(|cell| !cell.trim().is_empty()).count();
            records.extend((filled > 0).then_some(Record {
                cells,
                filled,
                bytes: start..tokenizer.at,
            }));
        }
        let fullest =
            records.iter().take(MOST_TITLES).map(|record| record.filled).max().unwrap_or(0);
        let is_title = |record: &&Record| {
            finds_titles
                && record.filled < fullest
                && (record.filled == 1 || record.filled * 2 <= fullest)
        };
        let titles = records.iter().take_while(is_title).count();
        // `,name` is a header with a gap, whatever follows it.
        let has_gap = |record: &Record| {
            records.get(1).is_some_and(|next| {
                record.cells[0].is_empty()
                    && record.cells.len() == next.cells.len()
                    && record.cells.last().is_some_and(|last| !last.is_empty())
            })
        };
        let is_followed =
            records.get(titles).is_some_and(Record::is_like_a_header) && !has_gap(&records[0]);
        Self { dialect, is_broken, titles: if is_followed { titles } else { 0 }, records }
    }

    fn table(&self) -> &[Record] {
        &self.records[self.titles..]
    }

    fn width(&self) -> usize {
        self.table().first().map_or(0, |first| first.cells.len())
    }

    /// The greatest fits best.
    fn score(&self) -> (bool, bool, usize, Reverse<usize>) {
        let (table, width) = (self.table(), self.width());
        let fits = |record: &&Record| {
            record.cells.get(width..).is_some_and(|rest| rest.iter().all(String::is_empty))
        };
        let fitting = table.iter().filter(fits).count();
        // One value with a separator in it does not make a title of all the lines above.
        let is_table =
            width > 1 && (self.titles == 0 || fitting * 2 > table.len().max(self.titles.min(2)));
        (is_table, !self.is_broken, fitting * 1_000 / table.len().max(1), Reverse(self.titles))
    }

    /// The first row is data if it has values exactly where the next rows do.
    fn has_header(&self) -> bool {
        let [first, rest @ ..] = self.table() else { return true };
        let is_typed = |column: usize| {
            let mut cells = rest
                .iter()
                .filter_map(|record| record.cells.get(column))
                .filter(|cell| !cell.trim().is_empty())
                .peekable();
            cells.peek().is_some() && cells.all(|cell| is_value(cell) || boolean(cell).is_some())
        };
        let stands_out = |(column, cell): (usize, &String)| {
            !cell.trim().is_empty()
                && !is_value(cell)
                && boolean(cell).is_none()
                && is_typed(column)
        };
        first.is_like_a_header() || first.cells.iter().enumerate().any(stands_out)
    }

    /// `a, b, c`
    fn is_spaced(&self) -> bool {
        let is_spaced = |record: &Record| {
            record.cells.len() > 1
                && !record.cells[0].starts_with(' ')
                && record.cells[1..].iter().all(|cell| cell.is_empty() || cell.starts_with(' '))
        };
        let (table, is_space) = (self.table(), self.dialect.separator == Some(b' '));
        !is_space
            && table.first().is_some_and(|header| header.filled > 1)
            && table.iter().take(2).all(is_spaced)
    }
}

/// Leaves the chunker at the first row. `findings` gets what is not as in the plainest CSV.
pub(super) fn read(
    chunker: &mut Chunker,
    options: &ReadOptions,
    findings: &mut Vec<String>,
) -> Result<Head> {
    let mut lines = options.skipped_lines.unwrap_or(0);
    chunker.skip_lines(lines)?;
    let (preview, is_all) = chunker.preview()?;
    let all = preview.text()?;
    let (mut text, mut separator) = (&*all, options.separator);
    let first_line = text.split_inclusive(['\n', '\r']).next().unwrap_or_default();
    if first_line.contains('\0') {
        return Err(preview
            .file
            .error("it is not text. If it is UTF-16, give the option `encoding`"));
    }
    if let [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', stated, rest @ ..] =
        first_line.trim_matches(['"', '\r', '\n']).as_bytes()
        && stated.is_ascii()
        && rest.iter().all(|byte| byte == stated)
    {
        separator = separator.or(Some(*stated));
        text = &text[first_line.len()..];
    }
    let sample = best_sample(text, is_all, separator, options);
    let has_header = options.header.unwrap_or_else(|| sample.has_header());
    let first = sample.table().first();
    let start = match first {
        Some(first) if has_header => first.bytes.end,
        Some(first) if sample.titles > 0 => first.bytes.start,
        None if sample.is_broken || !is_all => {
            let fault =
                Tokenizer::new(text.trim_start(), sample.dialect).record(&mut Vec::new()).err();
            return Err(fault.map_or_else(
                || preview.file.error("it has no header"),
                |fault| preview.error(text.trim_start(), fault),
            ));
        }
        _ => 0,
    };
    let head = &all[..all.len() - text.len() + start];
    let own_lines =
        count_lines(head.as_bytes()) + u64::from(!head.is_empty() && !head.ends_with(['\n', '\r']));
    chunker.skip_lines(own_lines)?;
    lines += own_lines;

    let dialect = sample.dialect;
    let unusual = SEPARATORS
        .iter()
        .find(|(known, name)| Some(*known) == dialect.separator && !name.is_empty());
    findings.extend(
        unusual
            .filter(|_| options.separator.is_none())
            .map(|(_, name)| format!("{name} between values")),
    );
    findings.extend(
        dialect
            .escape
            .filter(|_| options.escape.is_none())
            .map(|_| "backslashes before quotes".to_owned()),
    );
    if let Some(first) = first.filter(|_| sample.titles > 0) {
        let skipped = counted(
            count_lines(text[..first.bytes.start].trim_start_matches('\n').as_bytes()),
            "line",
        );
        findings.push(format!("skipped {skipped} above the header (skipRows => 0 does not)"));
    }
    if !has_header && options.header.is_none() {
        findings.push(
            "no header, since the first row looks like data (header => true says that it is one)"
                .to_owned(),
        );
    }
    let (names, unnamed) = match first {
        Some(first) if has_header => names(&first.cells, findings),
        _ => (positional_names(sample.width(), options), Vec::new()),
    };
    let width = names.len();
    // A schema that shares no name with the header renames its columns, as in Spark.
    let is_renamed = options.schema.as_ref().is_some_and(|schema| {
        schema.len() == width && names.iter().all(|name| options.declared(name).is_none())
    });
    Ok(match is_renamed {
        true => {
            Head { dialect, lines, names: positional_names(width, options), unnamed: Vec::new() }
        }
        false => Head { dialect, lines, names, unnamed },
    })
}

fn best_sample(text: &str, is_all: bool, separator: Option<u8>, options: &ReadOptions) -> Sample {
    let quote = options.quote.unwrap_or(Some(b'"'));
    let finds_titles = options.skipped_lines.is_none() && options.header != Some(false);
    let sample = |separator| {
        let escape = options.escape.flatten().filter(|escape| Some(*escape) != quote);
        let dialect = Dialect { separator, quote, escape, is_spaced: false };
        let mut sample = Sample::new(text, is_all, dialect, finds_titles);
        if sample.is_spaced() {
            sample =
                Sample::new(text, is_all, Dialect { is_spaced: true, ..dialect }, finds_titles);
        }
        let may_escape = sample.is_broken && options.escape.is_none();
        let escaped = may_escape.then(|| {
            Sample::new(
                text,
                is_all,
                Dialect { escape: Some(b'\\'), ..sample.dialect },
                finds_titles,
            )
        });
        escaped.filter(|escaped| !escaped.is_broken).unwrap_or(sample)
    };
    if separator.is_some() {
        return sample(separator);
    }
    let samples = SEPARATORS.iter().rev().filter(|(separator, _)| Some(*separator) != quote);
    let best = samples.map(|(separator, _)| sample(Some(*separator))).max_by_key(Sample::score);
    best.filter(|best| best.score().0).unwrap_or_else(|| sample(None))
}

/// Those of the schema or the target table if they fit, and otherwise `_c0`, `_c1` and so on.
fn positional_names(width: usize, options: &ReadOptions) -> Vec<String> {
    let takes_target = options.takes_target_names
        && options.header == Some(false)
        && options.target.len() == width;
    let fields =
        options.schema.as_deref().or(takes_target.then_some(&options.target)).unwrap_or_default();
    let name = |position: usize| {
        fields
            .get(position)
            .map_or_else(|| format!("_c{position}"), |field| field.name().to_owned())
    };
    (0..width).map(name).collect()
}

fn names(header: &[String], findings: &mut Vec<String>) -> (Vec<String>, Vec<usize>) {
    let tidy = |cell: &String| {
        cell.replace('\u{feff}', "")
            .replace("\r\n", " ")
            .replace(char::is_control, " ")
            .trim()
            .to_owned()
    };
    let given: Vec<_> = header.iter().map(tidy).collect();
    let (all, mut taken) =
        (given.iter().map(String::as_str).collect::<Members<()>>(), Members::<usize>::default());
    let (mut names, mut unnamed) = (Vec::new(), Vec::new());
    for (position, own) in given.iter().enumerate() {
        let base = if own.is_empty() { format!("_c{position}") } else { own.clone() };
        let (uses, mut name) = (taken.entry(&base, position), base.clone());
        *uses += 1;
        // A made-up name must not be one that a later column has.
        while (*uses > 1 && name == base) || (name != *own && all.has(&name)) {
            *uses += usize::from(name != base || *uses == 1);
            name = format!("{base}_{uses}");
        }
        if own.is_empty() {
            unnamed.push(position);
        } else if name != *own {
            findings.push(format!("a repeated `{own}` is called `{name}`"));
        }
        names.push(name);
    }
    (names, unnamed)
}
