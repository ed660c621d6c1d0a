//! Plans the constant dates and timestamps whose value depends on when the statement runs.

use datafusion::common::ScalarValue;

use crate::convert::parse;
use crate::expression::{Context, Typed};
use crate::types::Type;
use crate::zones::{MICROS_PER_DAY, Zone};

impl Context<'_> {
    /// Returns the date or timestamp that `text` stands for, if that is a word such as `today` or,
    /// for a TIMESTAMP, a time without a date.
    pub(crate) fn relative_to_now(&self, text: &str, to: &Type) -> Option<Typed> {
        let zone = Zone::of(&self.arrow(&Type::Timestamp)).ok()?;
        let now = || self.now().timestamp_micros();
        let is_instant = *to == Type::Timestamp;
        let midnight = |days_ahead: i64| {
            let today = zone.wall_clock(now())?.div_euclid(MICROS_PER_DAY);
            let midnight = (today + days_ahead) * MICROS_PER_DAY;
            if is_instant { zone.instant(midnight) } else { Some(midnight) }
        };
        let micros = match parse::special_value(text) {
            Some("epoch") => 0,
            Some("now") if is_instant => now(),
            Some("now") => zone.wall_clock(now())?,
            Some("yesterday") => midnight(-1)?,
            Some("tomorrow") => midnight(1)?,
            Some(_) => midnight(0)?,
            None if is_instant && parse::Fields::parse(text)?.days.is_none() => {
                parse::timestamp(text, zone, now)?
            }
            None => return None,
        };
        let value = if *to == Type::Date {
            ScalarValue::Date32(Some(micros.div_euclid(MICROS_PER_DAY).try_into().ok()?))
        } else {
            let zone = is_instant.then(|| self.time_zone().into());
            ScalarValue::TimestampMicrosecond(Some(micros), zone)
        };
        Some(Typed::literal(value, to.clone()))
    }
}
