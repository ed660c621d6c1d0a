//! Collects evidence about the type and the number or date format of one CSV column.

use crate::inferred_type::InferredType;
use crate::options::ReadOptions;
use crate::values::{
    DateNotation, DateOrder, Digits, Number, SIGNATURES, Time, boolean, iso_day, trimmed,
};

pub(super) const NULL_MARKERS: [&str; 10] =
    ["NULL", "null", "NA", "N/A", "n/a", "#N/A", r"\N", "None", "-", "–"];

/// A single value that is no number, date or boolean makes a column text. This many later values
/// are sampled to decide whether that value is an outlier, which a notice then names.
const VALUES_AFTER_A_WORD: usize = 20;

/// Example values that help to choose between two formats, such as decimal point and decimal comma.
#[derive(Debug, Default)]
pub(super) struct Evidence {
    /// For each format, the first value that is valid only in that format.
    pub only: [Option<String>; 2],
    /// The first value that is valid in both formats but has a different meaning in each.
    pub either: Option<String>,
}

impl Evidence {
    #[inline]
    fn observe(&mut self, text: &str, fits: [bool; 2], agree: bool) {
        let example = match fits {
            [true, true] if agree => return,
            [true, true] => &mut self.either,
            [first, _] => &mut self.only[usize::from(!first)],
        };
        if example.is_none() {
            *example = Some(text.to_owned());
        }
    }

    fn merge(&mut self, later: Self) {
        let own = self.only.iter_mut().chain([&mut self.either]);
        own.zip(later.only.into_iter().chain([later.either]))
            .for_each(|(own, later)| *own = own.take().or(later));
    }

    /// Returns, for each format, whether some value is valid only in that format.
    pub(super) fn shown(&self) -> [bool; 2] {
        self.only.each_ref().map(Option::is_some)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Boolean,
    Number,
    Time,
    Text,
}

/// What schema inference has observed in the values of one column.
#[derive(Debug, Default)]
pub(super) struct Tally {
    /// The kind of the column's values, or `None` until a value has been seen.
    pub kind: Option<Kind>,
    /// The digits that the numbers need if read with a decimal point, and with a decimal comma.
    digits: [Digits; 2],
    has_clock: bool,
    /// The evidence for a decimal point (0) or a decimal comma (1).
    pub marks: Evidence,
    /// The evidence for dates with the day first (0) or the month first (1).
    pub orders: Evidence,
    pub has_dotted_dates: bool,
    /// The first number with thousands separators.
    pub grouped: Option<String>,
    /// Whether some value looks like an IPv4 address.
    has_addresses: bool,
    /// The number of numbers, dates and booleans seen. Counting ends once the column is text.
    pub typed: u64,
    /// Whether the value that made the column text is an outlier among numbers, dates or booleans.
    pub is_mostly_typed: bool,
    /// The value that made the column text, or else the column's first value, with its line number.
    pub deciding_value: Option<(String, u64)>,
    /// The first value that looks like a null marker, such as `N/A`.
    pub marker: Option<String>,
}

impl Tally {
    /// Tallies a column's values in one chunk. Stops once the column turns out to be text, unless
    /// `has_given_type` is set: such a column keeps its type, so its number or date format is still
    /// needed. `line` maps a row index to its line number.
    pub(super) fn of<'a>(
        values: impl Iterator<Item = Option<&'a str>>,
        options: &ReadOptions,
        has_given_type: bool,
        line: impl Fn(usize) -> u64,
    ) -> Self {
        let mut tally = Self::default();
        let mut is_known = [false; SIGNATURES];
        let mut values = values.enumerate();
        while let Some((row, text)) = values.next() {
            let Some(text) = text.map(trimmed).filter(|text| !text.is_empty()) else { continue };
            if Some(text) == options.null_value.as_deref() {
                continue;
            }
            // Fast path: most values give no new evidence about the column's type or format.
            let is_repeat = match tally.kind {
                _ if !options.patterns.is_empty() => false,
                Some(Kind::Number) => Number::signature(text)
                    .is_some_and(|signature| std::mem::replace(&mut is_known[signature], true)),
                Some(Kind::Time) => iso_day(text).is_some(),
                _ => false,
            };
            if is_repeat {
                tally.typed += 1;
                continue;
            }
            let kind = tally.observe(text, options);
            if Some(kind) == tally.kind {
                tally.typed += u64::from(kind != Kind::Text);
            } else if kind == Kind::Text && NULL_MARKERS.contains(&text) {
                tally.marker.get_or_insert_with(|| text.to_owned());
            } else if tally.kind != Some(Kind::Text) {
                let kind = if tally.kind.is_none() { kind } else { Kind::Text };
                tally.kind = Some(kind);
                tally.deciding_value = Some((text.to_owned(), line(row)));
                tally.typed += u64::from(kind != Kind::Text);
                if kind == Kind::Text && !has_given_type {
                    let later = values.filter_map(|(_, text)| text.map(trimmed));
                    tally.is_mostly_typed = tally.is_exception(text, later, options);
                    break;
                }
            }
        }
        tally
    }

    /// Whether `word`, the value that made the column text, is an outlier: with the values before
    /// it and a sample of `later`, there are at least twice as many typed values as text values. A
    /// code such as `01067` is meant as text, and so is never an outlier.
    fn is_exception<'a>(
        &self,
        word: &str,
        later: impl Iterator<Item = &'a str>,
        options: &ReadOptions,
    ) -> bool {
        let is_value = |text: &&str| !text.is_empty() && !NULL_MARKERS.contains(text);
        let mut typed = self.typed;
        let mut words = 1;
        for text in later.filter(is_value).take(VALUES_AFTER_A_WORD) {
            match Self::default().observe(text, options) {
                Kind::Text => words += 1,
                _ => typed += 1,
            }
        }
        typed >= 2 * words && Number::readings(word).iter().all(Option::is_none)
    }

    #[inline]
    fn observe(&mut self, text: &str, options: &ReadOptions) -> Kind {
        if let Some(time) = options.patterns.iter().find_map(|pattern| pattern.parse(text)) {
            return self.time(&time);
        }
        let found = match self.kind {
            Some(Kind::Time) => {
                self.as_time(text, options).or_else(|| self.as_number(text, options))
            }
            _ => self.as_number(text, options).or_else(|| self.as_time(text, options)),
        };
        found.or_else(|| boolean(text).map(|_| Kind::Boolean)).unwrap_or(Kind::Text)
    }

    #[inline]
    fn as_number(&mut self, text: &str, options: &ReadOptions) -> Option<Kind> {
        let mut readings = Number::readings(text);
        if let Some(mark) = options.mark {
            readings[1 - mark as usize] = None;
        }
        let number = readings[0].as_ref().or(readings[1].as_ref())?;
        let agree = readings[1].as_ref().is_some_and(|other| number.agrees_with(other));
        self.marks.observe(text, readings.each_ref().map(Option::is_some), agree);
        for (digits, reading) in self.digits.iter_mut().zip(&readings) {
            if let Some(number) = reading {
                digits.merge(Digits::of(number));
            }
        }
        if readings.iter().flatten().all(|number| number.is_grouped) && self.grouped.is_none() {
            if number.is_like_an_address() {
                self.has_addresses = true;
            } else {
                self.grouped = Some(text.to_owned());
            }
        }
        Some(if number.is_code { Kind::Text } else { Kind::Number })
    }

    #[inline]
    fn as_time(&mut self, text: &str, options: &ReadOptions) -> Option<Kind> {
        let first = Time::parse(text, options.order.unwrap_or(DateOrder::DayFirst));
        if options.order.is_some()
            || first.is_some_and(|time| time.notation != DateNotation::Ordered)
        {
            return Some(self.time(&first?));
        }
        let second = Time::parse(text, DateOrder::MonthFirst);
        let time = first.or(second)?;
        self.orders.observe(text, [first.is_some(), second.is_some()], first == second);
        Some(self.time(&time))
    }

    fn time(&mut self, time: &Time) -> Kind {
        self.has_clock |= time.clock.is_some();
        self.has_dotted_dates |= time.notation == DateNotation::Dotted;
        if time.is_storable() { Kind::Time } else { Kind::Text }
    }

    pub(super) fn merge(&mut self, later: Self) {
        if self.kind != Some(Kind::Text) {
            self.is_mostly_typed = later.is_mostly_typed;
        }
        match (self.kind, later.kind) {
            (Some(Kind::Text), _) | (_, None) => {}
            (None, kind) => {
                self.kind = kind;
                self.typed = later.typed;
                self.deciding_value = later.deciding_value;
            }
            (own, kind) if own == kind => self.typed += later.typed,
            _ => {
                self.kind = Some(Kind::Text);
                self.typed += later.typed;
                self.deciding_value = later.deciding_value;
            }
        }
        self.digits.iter_mut().zip(later.digits).for_each(|(own, later)| own.merge(later));
        self.marks.merge(later.marks);
        self.orders.merge(later.orders);
        self.has_clock |= later.has_clock;
        self.has_dotted_dates |= later.has_dotted_dates;
        self.has_addresses |= later.has_addresses;
        self.grouped = self.grouped.take().or(later.grouped);
        self.marker = self.marker.take().or(later.marker);
    }

    /// Returns the column's type. `mark` is 0 if its numbers have a decimal point, and 1 for a
    /// decimal comma.
    pub(super) fn inferred_type(&self, mark: usize) -> InferredType {
        match self.kind {
            _ if self.marker.is_some() => InferredType::Text,
            None => InferredType::Unknown,
            Some(Kind::Boolean) => InferredType::Boolean,
            Some(Kind::Number) if self.has_addresses && self.grouped.is_none() => {
                InferredType::Text
            }
            Some(Kind::Number) if self.marks.shown() != [true; 2] => {
                InferredType::Number(self.digits[mark])
            }
            Some(Kind::Time) if self.orders.shown() != [true; 2] => {
                if self.has_clock {
                    InferredType::Timestamp
                } else {
                    InferredType::Date
                }
            }
            _ => InferredType::Text,
        }
    }
}
