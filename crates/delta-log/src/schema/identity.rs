//! Identity columns, whose values writers count out.

use super::Field;

const START: &str = "delta.identity.start";
const STEP: &str = "delta.identity.step";
const ALLOWS_VALUES: &str = "delta.identity.allowExplicitInsert";
pub(super) const MARK: &str = "delta.identity.highWaterMark";

/// How an identity column counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Identity {
    /// The first value.
    pub start: i64,
    /// What is added each time.
    pub step: i64,
    /// Whether a write may bring values of its own.
    pub allows_values: bool,
    /// The last value that has been given out.
    pub mark: Option<i64>,
}

impl Identity {
    /// The first value of the series that is not before this one, unless the series starts after it.
    pub fn at_or_after(&self, value: i64) -> Option<i64> {
        let is_reached = if self.step > 0 { value >= self.start } else { value <= self.start };
        let before = Self { mark: Some(value.saturating_sub(self.step.signum())), ..*self };
        is_reached.then(|| before.next(0).unwrap_or(value))
    }

    /// The value that comes `skipped` values after the next, unless that is past the range of BIGINT.
    pub fn next(&self, skipped: u64) -> Option<i64> {
        let (start, step) = (i128::from(self.start), i128::from(self.step));
        // Another writer's mark need not be one of the series.
        let used = self.mark.and_then(|mark| {
            ((i128::from(mark) - start) * step.signum()).checked_div_euclid(step.abs())
        });
        let position = used.map_or(0, |last| (last + 1).max(0)) + i128::from(skipped);
        position.checked_mul(step)?.checked_add(start)?.try_into().ok()
    }
}

impl Field {
    /// Makes the column count from `start`. With `allows_values` it is `BY DEFAULT`, and otherwise `ALWAYS`.
    #[must_use]
    pub fn as_identity(mut self, start: i64, step: i64, allows_values: bool) -> Self {
        let entries =
            [(START, start.into()), (STEP, step.into()), (ALLOWS_VALUES, allows_values.into())];
        self.metadata.extend(entries.map(|(key, value)| (key.to_owned(), value)));
        self
    }

    /// How the column counts, if it is an identity column.
    pub fn identity(&self) -> Option<Identity> {
        let number = |key| self.metadata.get(key)?.as_i64();
        Some(Identity {
            start: number(START)?,
            step: number(STEP)?,
            allows_values: self.metadata.get(ALLOWS_VALUES).is_some_and(|allows| *allows == true),
            mark: number(MARK),
        })
    }

    /// The mark never goes back.
    pub(crate) fn advance_identity(&mut self, value: i64) {
        let is_further = |own: Identity| {
            own.mark.is_none_or(|mark| if own.step > 0 { value > mark } else { value < mark })
        };
        if self.identity().is_some_and(is_further) {
            self.metadata.insert(MARK.to_owned(), value.into());
        }
    }

    /// Takes over the mark of the same column in another version.
    pub(crate) fn keep_mark_of(&mut self, others: &[Field]) {
        let is_same = |other: &&Field| match self.id().zip(other.id()) {
            Some((own, other)) => own == other,
            None => [&other.name, other.physical_name(super::ColumnMapping::Name)]
                .contains(&self.name.as_str()),
        };
        let same = others
            .iter()
            .find(is_same)
            .or_else(|| others.iter().find(|other| other.name == self.name));
        if let Some(mark) = same.and_then(|other| other.identity()?.mark) {
            self.advance_identity(mark);
        }
    }
}
