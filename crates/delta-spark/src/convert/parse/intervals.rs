//! Parses intervals.

use arrow::datatypes::IntervalMonthDayNano;
use delta_syntax::ast::IntervalUnit;

use super::{Cursor, micros_of_fraction, signed, trim};
use crate::types::IntervalField;
use crate::types::IntervalField::{Day, Hour, Minute, Month, Second, Year};
use crate::zones::MICROS_PER_SECOND;

const UNITS: [(&str, IntervalUnit); 9] = [
    ("year", IntervalUnit::Year),
    ("month", IntervalUnit::Month),
    ("week", IntervalUnit::Week),
    ("day", IntervalUnit::Day),
    ("hour", IntervalUnit::Hour),
    ("minute", IntervalUnit::Minute),
    ("second", IntervalUnit::Second),
    ("millisecond", IntervalUnit::Millisecond),
    ("microsecond", IntervalUnit::Microsecond),
];

/// The sum of amounts with units, as in `1 day 2 hours`.
#[derive(Default)]
pub(crate) struct Amounts {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
    /// The largest and the smallest field among the units.
    pub fields: Option<(IntervalField, IntervalField)>,
}

impl Amounts {
    /// Parses amounts with their units, after an optional `interval`.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let text = trim(text).to_ascii_lowercase();
        let mut words = text.split_ascii_whitespace().peekable();
        words.next_if_eq(&"interval");
        let mut sum = Self::default();
        while let Some(word) = words.next() {
            let digits = if matches!(word, "+" | "-") { words.next()? } else { "" };
            let unit = words.next()?;
            let unit = unit.strip_suffix('s').unwrap_or(unit);
            sum.add(&[word, digits].concat(), UNITS.iter().find(|(name, _)| *name == unit)?.1)?;
        }
        sum.fields.map(|_| sum)
    }

    /// Adds an amount. Returns `None` if it is malformed or the sum overflows.
    pub(crate) fn add(&mut self, amount: &str, unit: IntervalUnit) -> Option<()> {
        let (is_negative, size) = signed(trim(amount));
        let mut rest = Cursor(size.trim_ascii_start());
        let whole = rest.digits();
        let fraction =
            if unit == IntervalUnit::Second && rest.skip('.') { rest.digits() } else { "" };
        if !rest.0.is_empty() || fraction.len() > 9 || whole.len() + fraction.len() == 0 {
            return None;
        }
        let (field, factor) = match unit {
            IntervalUnit::Year => (Year, 12),
            IntervalUnit::Month => (Month, 1),
            IntervalUnit::Week => (Day, 7),
            IntervalUnit::Day => (Day, 1),
            IntervalUnit::Hour => (Hour, 3600 * MICROS_PER_SECOND),
            IntervalUnit::Minute => (Minute, 60 * MICROS_PER_SECOND),
            IntervalUnit::Second => (Second, MICROS_PER_SECOND),
            IntervalUnit::Millisecond => (Second, 1000),
            IntervalUnit::Microsecond => (Second, 1),
        };
        let sign = if is_negative { -1 } else { 1 };
        let whole = if whole.is_empty() { 0 } else { whole.parse::<i64>().ok()? };
        let amount = whole.checked_mul(sign * factor)?;
        let amount = amount.checked_add(sign * micros_of_fraction(fraction))?;
        match field {
            Year | Month => {
                self.months = amount.checked_add(self.months.into())?.try_into().ok()?
            }
            Day => self.days = amount.checked_add(self.days.into())?.try_into().ok()?,
            _ => self.micros = amount.checked_add(self.micros)?,
        }
        let (first, last) = self.fields.unwrap_or((field, field));
        self.fields = Some((first.min(field), last.max(field)));
        Some(())
    }
}

/// Parses an interval of months, days and microseconds, such as `1 month 2 days`. The inner result
/// is `None` if it has more hours than Arrow's nanoseconds hold.
pub(crate) fn calendar_interval(text: &str) -> Option<Option<IntervalMonthDayNano>> {
    let Amounts { months, days, micros, fields: _ } = Amounts::parse(text)?;
    Some(micros.checked_mul(1000).map(|nanos| IntervalMonthDayNano::new(months, days, nanos)))
}

/// Parses an interval with the fields from `first` to `last`, as months or microseconds. The text
/// is a value such as `-1 02:03`, or a whole literal such as `INTERVAL '-1 02:03' DAY TO MINUTE`.
pub(crate) fn ansi_interval(text: &str, first: IntervalField, last: IntervalField) -> Option<i64> {
    let text = trim(text);
    let (is_negated, value) = match text.split_once('\'') {
        Some((prefix, rest)) => inside_of_literal(prefix, rest, first, last)?,
        None => (false, text),
    };
    let (is_negative, size) = signed(value);
    let mut rest = Cursor(size);
    let mut total = i128::from(rest.number::<i64>(1..=19)?) * i128::from(first.size());
    let later = [(Month, '-', 12), (Hour, ' ', 24), (Minute, ':', 60), (Second, ':', 60)];
    for (field, separator, limit) in later {
        if first < field && field <= last {
            let max_digits = if field == Month { 19 } else { 2 };
            let amount: i64 = rest.skip(separator).then(|| rest.number(1..=max_digits))??;
            total += i128::from((amount < limit).then(|| amount * field.size())?);
        }
    }
    if last == Second && rest.skip('.') {
        let digits = Some(rest.digits()).filter(|digits| (1..=9).contains(&digits.len()))?;
        total += i128::from(micros_of_fraction(digits));
    }
    let total = i64::try_from(if is_negative == is_negated { total } else { -total }).ok()?;
    (rest.0.is_empty() && (first >= Day || i32::try_from(total).is_ok())).then_some(total)
}

/// Checks what stands before and after the quoted value of an interval literal. Returns whether the
/// literal has a minus sign, and the value.
fn inside_of_literal<'a>(
    prefix: &str,
    rest: &'a str,
    first: IntervalField,
    last: IntervalField,
) -> Option<(bool, &'a str)> {
    let (keyword, sign) = prefix.split_once(|next: char| next.is_ascii_whitespace())?;
    let (is_negated, extra) = signed(sign.trim_ascii_start());
    let (value, suffix) = rest.split_once('\'')?;
    let fields = [first.name(), "to", last.name()];
    let fields = if first == last { &fields[..1] } else { &fields[..] };
    let is_valid = keyword.eq_ignore_ascii_case("interval")
        && extra.is_empty()
        && suffix.starts_with(|next: char| next.is_ascii_whitespace())
        && suffix.to_ascii_lowercase().split_ascii_whitespace().eq(fields.iter().copied());
    is_valid.then_some((is_negated, value))
}
