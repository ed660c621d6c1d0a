//! Decides whether the first row of a CSV file is a header, by comparing each of its cells with the
//! cells below.

use delta_log::{DataType, Field};

use super::sample::Record;
use super::tally::{Kind, NULL_MARKERS};
use super::value_format::kind_of;
use crate::options::ReadOptions;
use crate::rejects::quoted;
use crate::values::{DateOrder, Number, Time, boolean};

/// What a cell of the first row suggests about whether the row is a header.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Clue {
    /// A word above numbers, dates or booleans.
    Name,
    /// A year above values that are not years, or a date above numbers, as in a pivot table's
    /// header.
    Period,
    /// A value that a data row could have in this column.
    Value,
    /// A blank cell above numbers, dates or booleans.
    Gap,
    /// A word that occurs again further down the column.
    Repeat,
    /// A cell that suggests neither a header nor data.
    Neutral,
}

/// Classifies a cell's text. Returns `None` if the cell is blank or a null marker such as `N/A`.
fn kind_of_cell(cell: &str) -> Option<Kind> {
    let text = cell.trim();
    let has_digit = text.contains(|digit: char| digit.is_ascii_digit());
    let is_time = |order| Time::parse(text, order).is_some();
    Some(match text {
        _ if text.is_empty() || NULL_MARKERS.contains(&text) => return None,
        _ if has_digit && Number::readings(text).iter().any(Option::is_some) => Kind::Number,
        _ if is_time(DateOrder::DayFirst) || is_time(DateOrder::MonthFirst) => Kind::Time,
        _ if boolean(text).is_some() => Kind::Boolean,
        _ => Kind::Text,
    })
}

fn is_year(cell: &str) -> bool {
    cell.trim().parse::<u16>().is_ok_and(|year| (1900..2200).contains(&year))
}

/// The first row of a CSV file below any title lines, with a [`Clue`] for each cell.
pub(super) struct FirstRow<'a> {
    cells: &'a [String],
    clues: Vec<Clue>,
    /// Whether the first column has no name and starts at 0, like a pandas index.
    is_indexed: bool,
}

impl<'a> FirstRow<'a> {
    pub(super) fn of(table: &'a [Record], options: &ReadOptions) -> Self {
        let (cells, rest) =
            table.split_first().map_or((&[][..], table), |(first, rest)| (&first.cells[..], rest));
        let kind = |cell: &str| {
            kind_of_cell(cell).filter(|_| Some(cell.trim()) != options.null_value.as_deref())
        };
        let clue = |(column, cell): (usize, &String)| {
            let below = || {
                rest.iter()
                    .filter_map(|row| row.cells.get(column))
                    .filter(|cell| kind(cell).is_some())
            };
            let all_below = |test: &dyn Fn(&str) -> bool| {
                below().next().is_some() && below().all(|cell| test(cell))
            };
            let is_typed = all_below(&|cell| kind(cell) != Some(Kind::Text));
            match kind(cell) {
                None if !is_typed => Clue::Neutral,
                None if cell.trim().is_empty() => Clue::Gap,
                Some(Kind::Text) if is_typed => Clue::Name,
                Some(Kind::Text) if below().any(|other| other == cell) => Clue::Repeat,
                Some(Kind::Text) => Clue::Neutral,
                Some(Kind::Boolean) if !all_below(&|cell| boolean(cell.trim()).is_some()) => {
                    Clue::Neutral
                }
                Some(Kind::Number) if is_year(cell) && all_below(&|cell| !is_year(cell)) => {
                    Clue::Period
                }
                Some(Kind::Time) if all_below(&|cell| kind(cell) == Some(Kind::Number)) => {
                    Clue::Period
                }
                _ => Clue::Value,
            }
        };
        let is_indexed = cells.first().is_some_and(String::is_empty)
            && rest.first().is_some_and(|row| row.cells[0] == "0");
        Self { cells, clues: cells.iter().enumerate().map(clue).collect(), is_indexed }
    }

    fn count(&self, wanted: Clue) -> usize {
        self.clues.iter().filter(|clue| **clue == wanted).count()
    }

    fn cells_with(&self, wanted: Clue) -> impl Iterator<Item = &str> {
        self.cells
            .iter()
            .zip(&self.clues)
            .filter(move |(_, clue)| **clue == wanted)
            .map(|(cell, _)| cell.trim())
    }

    /// Whether the row has a word above a column of numbers, dates or booleans.
    pub(super) fn has_word_above_typed_column(&self) -> bool {
        self.count(Clue::Name) > 0
    }

    /// Whether every cell could be a column name: a word, a pivot table's year or date, or one of
    /// pandas' column numbers.
    pub(super) fn has_only_names(&self) -> bool {
        self.is_numbered() || self.count(Clue::Value) == 0
    }

    /// Whether the row is the header that pandas writes for unnamed columns: `,0,1,2`.
    fn is_numbered(&self) -> bool {
        self.cells.split_first().is_some_and(|(first, rest)| {
            first.is_empty()
                && rest.iter().zip(0..).all(|(cell, number)| *cell == number.to_string())
        })
    }

    /// Whether the cells that look like data are two or more consecutive integers, like the months
    /// or weeks in a pivot table's header.
    fn has_series(&self) -> bool {
        let numbers: Option<Vec<u32>> =
            self.cells_with(Clue::Value).map(|cell| cell.parse().ok()).collect();
        numbers.is_some_and(|numbers| {
            numbers.len() > 1
                && numbers.windows(2).all(|pair| pair[0].checked_add(1) == Some(pair[1]))
        })
    }

    /// Whether the row's cells fit the types in `schema`. Returns false if all columns are strings,
    /// since a header would fit them too.
    fn fits(&self, schema: &[Field], options: &ReadOptions) -> bool {
        let pairs = || {
            self.cells
                .iter()
                .zip(schema)
                .filter(|(_, field)| *field.data_type() != DataType::String)
        };
        let fits = |(cell, field): (&String, &Field)| match kind_of_cell(cell) {
            None => true,
            _ if Some(cell.trim()) == options.null_value.as_deref() => true,
            _ if options.patterns.iter().any(|pattern| pattern.parse(cell.trim()).is_some()) => {
                true
            }
            Some(Kind::Boolean) => *field.data_type() == DataType::Boolean,
            Some(Kind::Text) => cell.starts_with(['[', '{']),
            Some(kind) => kind == kind_of(field.data_type()),
        };
        pairs().next().is_some() && pairs().all(fits)
    }

    /// Counts the cells that name a known column: one from the `schema` or `schemaHints` option,
    /// the target table or previously loaded files.
    fn known_names(&self, options: &ReadOptions) -> usize {
        self.cells.iter().filter(|cell| options.given_type(cell.trim()).is_some()).count()
    }

    pub(super) fn is_header(&self, options: &ReadOptions) -> bool {
        let [names, periods, values] =
            [Clue::Name, Clue::Period, Clue::Value].map(|clue| self.count(clue));
        let known = self.known_names(options);
        if known == self.cells.len() || (known > 0 && (names > 0 || values == 0)) {
            return true;
        }
        if periods < 2 && options.schema.as_ref().is_some_and(|schema| self.fits(schema, options)) {
            return false;
        }
        if values > 0 {
            return self.is_numbered() || names > values || (names > 0 && self.has_series());
        }
        // The row is a header unless its only clue is a year or date in the first column. A pivot
        // table has row labels there, not periods, so that cell is data.
        names > 0 || periods != 1 || self.clues[0] != Clue::Period
    }

    /// Whether nothing but the row's position suggests that it is a header.
    pub(super) fn could_be_data(&self, options: &ReadOptions) -> bool {
        !self.has_word_above_typed_column()
            && !self.is_numbered()
            && self.known_names(options) == 0
            && self.count(Clue::Period) < 2
    }

    /// Describes why the row might not be a header, as a phrase for a notice, or returns `None`.
    pub(super) fn ambiguity(&self, options: &ReadOptions) -> Option<String> {
        if self.is_numbered() || self.known_names(options) > 0 {
            return None;
        }
        let example = |clue| self.cells_with(clue).next().map(quoted);
        if self.has_word_above_typed_column() {
            return example(Clue::Value).map(|value| format!("has {value}"));
        }
        let period = example(Clue::Period).map(|period| format!("has {period}"));
        let repeat = example(Clue::Repeat).map(|word| format!("has {word}, as a later row does"));
        let has_gap = self.count(Clue::Gap) > usize::from(self.is_indexed);
        period.or(repeat).or(has_gap.then(|| "has an empty cell".to_owned()))
    }
}
