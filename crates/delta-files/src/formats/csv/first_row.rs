//! Judges whether the first row of a CSV table is a header, by comparing each cell with those below it.

use delta_log::{DataType, Field};

use super::sample::Record;
use super::spelling::kind_of;
use super::tally::{Kind, NULL_MARKERS};
use crate::options::ReadOptions;
use crate::rejects::quoted;
use crate::values::{Number, Order, Time, boolean};

/// What a cell of the first row speaks for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Sign {
    /// A word above numbers, dates or truth values.
    Name,
    /// A year or date above other values, as in a pivot table.
    Period,
    /// What a row of data would have there.
    Value,
    /// Nothing, above numbers, dates or truth values.
    Gap,
    /// A word that comes again below.
    Repeat,
    Neutral,
}

/// `None` for a cell that is blank or stands for NULL.
fn kind_of_cell(cell: &str) -> Option<Kind> {
    let text = cell.trim();
    let has_digit = text.contains(|digit: char| digit.is_ascii_digit());
    let is_time = |order| Time::parse(text, order).is_some();
    Some(match text {
        _ if text.is_empty() || NULL_MARKERS.contains(&text) => return None,
        _ if has_digit && Number::readings(text).iter().any(Option::is_some) => Kind::Number,
        _ if is_time(Order::DayFirst) || is_time(Order::MonthFirst) => Kind::Time,
        _ if boolean(text).is_some() => Kind::Boolean,
        _ => Kind::Text,
    })
}

fn is_year(cell: &str) -> bool {
    cell.trim().parse::<u16>().is_ok_and(|year| (1900..2200).contains(&year))
}

/// The first row of a table, with a sign for each cell.
pub(super) struct FirstRow<'a> {
    cells: &'a [String],
    signs: Vec<Sign>,
    /// Whether the first column has no name and starts at 0, as the index of pandas does.
    is_indexed: bool,
}

impl<'a> FirstRow<'a> {
    pub(super) fn of(table: &'a [Record], options: &ReadOptions) -> Self {
        let (cells, rest) =
            table.split_first().map_or((&[][..], table), |(first, rest)| (&first.cells[..], rest));
        let kind = |cell: &str| {
            kind_of_cell(cell).filter(|_| Some(cell.trim()) != options.null_value.as_deref())
        };
        let sign = |(column, cell): (usize, &String)| {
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
                None if !is_typed => Sign::Neutral,
                None if cell.trim().is_empty() => Sign::Gap,
                Some(Kind::Text) if is_typed => Sign::Name,
                Some(Kind::Text) if below().any(|other| other == cell) => Sign::Repeat,
                Some(Kind::Text) => Sign::Neutral,
                Some(Kind::Boolean) if !all_below(&|cell| boolean(cell.trim()).is_some()) => {
                    Sign::Neutral
                }
                Some(Kind::Number) if is_year(cell) && all_below(&|cell| !is_year(cell)) => {
                    Sign::Period
                }
                Some(Kind::Time) if all_below(&|cell| kind(cell) == Some(Kind::Number)) => {
                    Sign::Period
                }
                _ => Sign::Value,
            }
        };
        let is_indexed = cells.first().is_some_and(String::is_empty)
            && rest.first().is_some_and(|row| row.cells[0] == "0");
        Self { cells, signs: cells.iter().enumerate().map(sign).collect(), is_indexed }
    }

    fn count(&self, wanted: Sign) -> usize {
        self.signs.iter().filter(|sign| **sign == wanted).count()
    }

    fn cells_with(&self, wanted: Sign) -> impl Iterator<Item = &str> {
        self.cells
            .iter()
            .zip(&self.signs)
            .filter(move |(_, sign)| **sign == wanted)
            .map(|(cell, _)| cell.trim())
    }

    /// Whether it has a word above a column of numbers, dates or truth values.
    pub(super) fn stands_out(&self) -> bool {
        self.count(Sign::Name) > 0
    }

    /// Whether it has only words, or the periods of a pivot table, or the numbers of pandas.
    pub(super) fn has_only_names(&self) -> bool {
        self.is_numbered() || self.count(Sign::Value) == 0
    }

    /// `,0,1,2`
    fn is_numbered(&self) -> bool {
        self.cells.split_first().is_some_and(|(first, rest)| {
            first.is_empty()
                && rest.iter().zip(0..).all(|(cell, number)| *cell == number.to_string())
        })
    }

    /// Whether its values count up, as the months or weeks of a pivot table do.
    fn has_series(&self) -> bool {
        let numbers: Option<Vec<u32>> =
            self.cells_with(Sign::Value).map(|cell| cell.parse().ok()).collect();
        numbers.is_some_and(|numbers| {
            numbers.len() > 1
                && numbers.windows(2).all(|pair| pair[0].checked_add(1) == Some(pair[1]))
        })
    }

    /// Whether it could be a row of these columns, and a header could not.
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

    /// How many of its cells name a column that the options or the target table have.
    fn known_names(&self, options: &ReadOptions) -> usize {
        self.cells.iter().filter(|cell| options.given_type(cell.trim()).is_some()).count()
    }

    pub(super) fn is_header(&self, options: &ReadOptions) -> bool {
        let [names, periods, values] =
            [Sign::Name, Sign::Period, Sign::Value].map(|sign| self.count(sign));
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
        // A pivot table starts with the names of its rows, so a lone year there is a key.
        names > 0 || periods != 1 || self.signs[0] != Sign::Period
    }

    /// Whether nothing but its place speaks for a header.
    pub(super) fn could_be_data(&self, options: &ReadOptions) -> bool {
        !self.stands_out()
            && !self.is_numbered()
            && self.known_names(options) == 0
            && self.count(Sign::Period) < 2
    }

    /// What speaks against taking it for a header.
    pub(super) fn doubt(&self, options: &ReadOptions) -> Option<String> {
        if self.is_numbered() || self.known_names(options) > 0 {
            return None;
        }
        let example = |sign| self.cells_with(sign).next().map(quoted);
        if self.stands_out() {
            return example(Sign::Value).map(|value| format!("has {value}"));
        }
        let period = example(Sign::Period).map(|period| format!("has {period}"));
        let repeat = example(Sign::Repeat).map(|word| format!("has {word}, as a later row does"));
        let has_gap = self.count(Sign::Gap) > usize::from(self.is_indexed);
        period.or(repeat).or(has_gap.then(|| "has an empty cell".to_owned()))
    }
}
