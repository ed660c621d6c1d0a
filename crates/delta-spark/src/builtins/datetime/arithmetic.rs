//! Arithmetic on dates, times and intervals.

use delta_error::Result;

use crate::expression::{Context, Typed};

/// Plans `left operator right` for `+`, `-`, `*`, `/` or `div`, where an operand is a date, a time,
/// a timestamp or an interval. With `or_null`, it gives NULL where it would fail, as `try_add` does.
pub(crate) fn plan_arithmetic(
    cx: &Context,
    operator: &str,
    operands: [Typed; 2],
    or_null: bool,
) -> Result<Typed> {
    let _ = (cx, operands, or_null);
    Err(delta_error::Error::unsupported(operator))
}
