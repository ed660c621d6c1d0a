//! What the values of one CSV column show about its type and spelling.

use crate::inferred_type::Shape;
use crate::options::ReadOptions;
use crate::values::{Digits, Number, OUTLINES, Order, Spelling, Time, boolean, iso_day, trimmed};

pub(super) const NULL_MARKERS: [&str; 10] =
    ["NULL", "null", "NA", "N/A", "n/a", "#N/A", r"\N", "None", "-", "–"];

/// After the word that makes a column text, this many values tell whether the word is an exception.
const VALUES_AFTER_A_WORD: usize = 20;

/// The first values that speak for one of two readings, and the first that has a different value in each.
#[derive(Debug, Default)]
pub(super) struct Evidence {
    pub only: [Option<String>; 2],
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

#[derive(Debug, Default)]
pub(super) struct Tally {
    /// `None` while there has been no value.
    pub kind: Option<Kind>,
    /// With a decimal point, and with a decimal comma.
    digits: [Digits; 2],
    has_clock: bool,
    pub marks: Evidence,
    /// For the day first, and for the month first.
    pub orders: Evidence,
    pub has_dotted_dates: bool,
    /// The first number with groups of thousands.
    pub grouped: Option<String>,
    has_addresses: bool,
    /// How many values there were before it turned out to be text.
    pub typed: u64,
    /// Whether most of the values around the word that made it text have a type.
    pub is_mostly_typed: bool,
    /// The value that made it text, or else the first, with its line.
    pub telling: Option<(String, u64)>,
    /// Something like `N/A`.
    pub marker: Option<String>,
}

impl Tally {
    /// `insists` goes on after text, for a column whose type is given.
    pub(super) fn of<'a>(
        values: impl Iterator<Item = Option<&'a str>>,
        options: &ReadOptions,
        insists: bool,
        line: impl Fn(usize) -> u64,
    ) -> Self {
        let mut tally = Self::default();
        let mut is_known = [false; OUTLINES];
        let mut values = values.enumerate();
        while let Some((row, text)) = values.next() {
            let Some(text) = text.map(trimmed).filter(|text| !text.is_empty()) else { continue };
            if Some(text) == options.null_value.as_deref() {
                continue;
            }
            // Most values add nothing to what earlier ones have shown.
            let is_repeat = match tally.kind {
                _ if !options.patterns.is_empty() => false,
                Some(Kind::Number) => Number::outline(text)
                    .is_some_and(|outline| std::mem::replace(&mut is_known[outline], true)),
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
                (tally.kind, tally.telling) = (Some(kind), Some((text.to_owned(), line(row))));
                tally.typed += u64::from(kind != Kind::Text);
                if kind == Kind::Text && !insists {
                    let later = values.filter_map(|(_, text)| text.map(trimmed));
                    tally.is_mostly_typed = tally.is_exception(text, later, options);
                    break;
                }
            }
        }
        tally
    }

    /// Whether a word stands among at least twice as many typed values as there are words. A code such as
    /// `01067` is meant as text.
    fn is_exception<'a>(
        &self,
        word: &str,
        later: impl Iterator<Item = &'a str>,
        options: &ReadOptions,
    ) -> bool {
        let is_value = |text: &&str| !text.is_empty() && !NULL_MARKERS.contains(text);
        let (mut typed, mut words) = (self.typed, 1);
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
            reading.iter().for_each(|number| digits.merge(Digits::of(number)));
        }
        if readings.iter().flatten().all(|number| number.is_grouped) && self.grouped.is_none() {
            match number.is_like_an_address() {
                true => self.has_addresses = true,
                false => self.grouped = Some(text.to_owned()),
            }
        }
        Some(if number.is_code { Kind::Text } else { Kind::Number })
    }

    #[inline]
    fn as_time(&mut self, text: &str, options: &ReadOptions) -> Option<Kind> {
        let first = Time::parse(text, options.order.unwrap_or(Order::DayFirst));
        if options.order.is_some() || first.is_some_and(|time| time.spelling != Spelling::Ordered) {
            return Some(self.time(&first?));
        }
        let second = Time::parse(text, Order::MonthFirst);
        let time = first.or(second)?;
        self.orders.observe(text, [first.is_some(), second.is_some()], first == second);
        Some(self.time(&time))
    }

    fn time(&mut self, time: &Time) -> Kind {
        self.has_clock |= time.clock.is_some();
        self.has_dotted_dates |= time.spelling == Spelling::Dotted;
        if time.is_storable() { Kind::Time } else { Kind::Text }
    }

    pub(super) fn merge(&mut self, later: Self) {
        if self.kind != Some(Kind::Text) {
            self.is_mostly_typed = later.is_mostly_typed;
        }
        match (self.kind, later.kind) {
            (Some(Kind::Text), _) | (_, None) => {}
            (None, kind) => {
                (self.kind, self.typed, self.telling) = (kind, later.typed, later.telling)
            }
            (own, kind) if own == kind => self.typed += later.typed,
            _ => {
                (self.kind, self.typed, self.telling) =
                    (Some(Kind::Text), self.typed + later.typed, later.telling)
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

    /// `mark` is the position of the reading that has been chosen for numbers.
    pub(super) fn shape(&self, mark: usize) -> Shape {
        match self.kind {
            _ if self.marker.is_some() => Shape::Text,
            None => Shape::Unknown,
            Some(Kind::Boolean) => Shape::Boolean,
            Some(Kind::Number) if self.has_addresses && self.grouped.is_none() => Shape::Text,
            Some(Kind::Number) if self.marks.shown() != [true; 2] => {
                Shape::Number(self.digits[mark])
            }
            Some(Kind::Time) if self.orders.shown() != [true; 2] => {
                if self.has_clock {
                    Shape::Timestamp
                } else {
                    Shape::Date
                }
            }
            _ => Shape::Text,
        }
    }
}
