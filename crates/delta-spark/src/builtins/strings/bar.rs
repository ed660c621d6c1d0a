//! A bar of block characters, for charts in a result.

use delta_error::{Error, ErrorClass, Result};

use super::rows::{Doubles, Ints, read};
use crate::registry::{Body, Family, Function, Kind};

pub(super) const FAMILY: Family = Family {
    title: "Strings",
    kind: Kind::Scalar,
    kernels: &[],
    functions: &[Function {
        names: &["bar"],
        signatures: &["bar(value DOUBLE, min DOUBLE, max DOUBLE, width INT = 30) -> STRING"],
        doc: "Draws a bar that is empty at `min` and `width` characters long at `max`. Spark lacks \
              this function.",
        examples: &[("bar(5, 0, 8, 4)", "██▌")],
        body: Body::Kernel(|batch| read::<(Doubles, Doubles, Doubles, Ints)>(batch)?.try_map(draw)),
    }],
};

const EIGHTHS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];
const MAX_WIDTH: i32 = 1000;

fn draw((value, low, high, width): (f64, f64, f64, i32)) -> Result<String> {
    if !(1..=MAX_WIDTH).contains(&width) {
        return Err(Error::new(
            ErrorClass::InvalidParameterValue,
            format!("the width of a bar must be from 1 to {MAX_WIDTH}, not {width}"),
        ));
    }
    let share = if value >= high && value > low { 1.0 } else { (value - low) / (high - low) };
    // A NaN share is cast to 0, which draws no bar.
    let eighths = (share.clamp(0.0, 1.0) * f64::from(width) * 8.0) as usize;
    Ok("█".repeat(eighths / 8) + EIGHTHS[eighths % 8])
}
