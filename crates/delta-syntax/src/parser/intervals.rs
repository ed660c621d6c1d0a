//! Interval literals and interval types.

use delta_error::{Error, ErrorClass, Result};

use super::Parser;
use crate::ast::{DataType, IntervalField, IntervalUnit, Literal};
use crate::lexer::TokenKind;

const UNITS: [(&str, IntervalUnit); 9] = [
    ("YEAR", IntervalUnit::Year),
    ("MONTH", IntervalUnit::Month),
    ("WEEK", IntervalUnit::Week),
    ("DAY", IntervalUnit::Day),
    ("HOUR", IntervalUnit::Hour),
    ("MINUTE", IntervalUnit::Minute),
    ("SECOND", IntervalUnit::Second),
    ("MILLISECOND", IntervalUnit::Millisecond),
    ("MICROSECOND", IntervalUnit::Microsecond),
];

const FIELDS: [(&str, IntervalField); 6] = [
    ("YEAR", IntervalField::Year),
    ("MONTH", IntervalField::Month),
    ("DAY", IntervalField::Day),
    ("HOUR", IntervalField::Hour),
    ("MINUTE", IntervalField::Minute),
    ("SECOND", IntervalField::Second),
];

impl Parser<'_> {
    /// Parses an interval literal, if the INTERVAL at the cursor starts one.
    pub(super) fn interval(&mut self) -> Result<Option<Literal>> {
        let start = self.start();
        let Some(unit) = self.unit_of_amount(1) else {
            if self.is_kind(1, TokenKind::Number) {
                self.skip(1);
                let amount = self.number_as("a number")?;
                if self.starts_plain_operand(0) && !self.starts_clause(0) {
                    let error = self.expected(&["a unit from years to microseconds"]);
                    let advice = delta_error::suggestion(&self.upper(), UNITS.map(|own| own.0));
                    let message = format!("{error}{advice}");
                    return Err(error.with_message(message));
                }
                // Seconds without their unit are an extension.
                return Ok(Some(Literal::IntervalUnits(vec![(amount, IntervalUnit::Second)])));
            }
            if !self.is_text(1) {
                return Ok(None);
            }
            self.skip(1);
            return Ok(Some(Literal::IntervalText(self.joined_text()?)));
        };
        let is_range = self.is(unit + 1, "TO") && self.unit_at(unit + 2).is_some();
        self.skip(1);
        let literal =
            if is_range { self.interval_range(start) } else { self.interval_units(start) }?;
        if self.unit_of_amount(0).is_some() || (self.is(0, "TO") && self.unit_at(1).is_some()) {
            return Err(self.invalid_interval(
                start,
                "an interval with TO has only one string. Add two intervals with +",
            ));
        }
        Ok(Some(literal))
    }

    fn unit_at(&self, ahead: usize) -> Option<IntervalUnit> {
        let word = self.peek(ahead)?.text;
        let singular = word.strip_suffix(['s', 'S']).unwrap_or(word);
        UNITS.iter().find(|(name, _)| name.eq_ignore_ascii_case(singular)).map(|(_, unit)| *unit)
    }

    /// If an amount with its unit starts at `ahead`, returns how far ahead the unit is.
    fn unit_of_amount(&self, ahead: usize) -> Option<usize> {
        let amount = ahead + usize::from(self.is_any(ahead, &["+", "-"]));
        let is_amount = self.is_text(amount) || self.is_kind(amount, TokenKind::Number);
        // Nanoseconds count, so that they are refused and not taken for an alias.
        let is_unit = self.unit_at(amount + 1).is_some()
            || self.is_any(amount + 1, &["NANOSECOND", "NANOSECONDS"]);
        (is_amount && is_unit).then_some(amount + 1)
    }

    fn is_negated(&mut self) -> bool {
        self.accept_any(&["+", "-"]) == Some("-")
    }

    fn interval_units(&mut self, start: usize) -> Result<Literal> {
        let mut amounts = Vec::new();
        while self.unit_of_amount(0).is_some() {
            let is_negated = self.is_negated();
            let amount = if self.is_text(0) { self.text()? } else { self.number_as("a number")? };
            let unit = self.unit_at(0);
            self.skip(1);
            let unit = unit.ok_or_else(|| {
                self.invalid_interval(start, "the smallest unit of an interval is the microsecond")
            })?;
            if amount.contains(char::is_alphabetic) {
                let message =
                    format!("the amount before a unit must be a plain number, not `{amount}`");
                return Err(self.invalid_interval(start, &message));
            }
            let amount = match amount.trim().strip_prefix('-') {
                _ if !is_negated => amount.trim().to_owned(),
                Some(positive) => positive.to_owned(),
                None => format!("-{}", amount.trim()),
            };
            amounts.push((amount, unit));
        }
        let counts_months = |(_, unit): &(String, IntervalUnit)| {
            matches!(unit, IntervalUnit::Year | IntervalUnit::Month)
        };
        if amounts.iter().any(counts_months) && !amounts.iter().all(counts_months) {
            let message = "an interval has either years and months, or smaller units. Write two intervals, or use make_interval";
            return Err(self.invalid_interval(start, message));
        }
        Ok(Literal::IntervalUnits(amounts))
    }

    fn interval_range(&mut self, start: usize) -> Result<Literal> {
        let is_negated = self.is_negated();
        let text = self.text()?;
        let first = self.interval_field()?;
        self.expect("TO")?;
        let last = self.last_field(first, start)?;
        Ok(Literal::IntervalRange { is_negated, text, fields: [first, last] })
    }

    /// Parses what follows INTERVAL in a type.
    pub(super) fn interval_type(&mut self, start: usize) -> Result<DataType> {
        let Some(first) = self.choose(&FIELDS) else { return Ok(DataType::CalendarInterval) };
        let last = self.clause("TO", |parser| parser.last_field(first, start))?;
        Ok(DataType::Interval(first, last.unwrap_or(first)))
    }

    fn interval_field(&mut self) -> Result<IntervalField> {
        self.choose(&FIELDS).ok_or_else(|| self.expected(&FIELDS.map(|(name, _)| name)))
    }

    fn last_field(&mut self, first: IntervalField, start: usize) -> Result<IntervalField> {
        let last = self.interval_field()?;
        if first < last && (first < IntervalField::Day) == (last < IntervalField::Day) {
            return Ok(last);
        }
        let message =
            "an interval goes from YEAR to MONTH, or from DAY, HOUR or MINUTE to a smaller unit";
        Err(self.invalid_interval(start, message))
    }

    fn invalid_interval(&self, start: usize, message: &str) -> Error {
        self.error_since(start, ErrorClass::InvalidIntervalFormat, message)
    }
}
