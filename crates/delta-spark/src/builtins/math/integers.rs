//! Factorials, buckets, and integers in other bases.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use arrow::datatypes::Int64Type;
use delta_error::{Error, ErrorClass, Result};

use super::TITLE;
use super::floats::doubles;
use crate::builtins::strings::rows::{BigInts, Ints, Texts, read};
use crate::expression::Batch;
use crate::registry::{Body, Family, Function, Kind};

pub(super) const FAMILY: Family = Family {
    title: TITLE,
    kind: Kind::Scalar,
    kernels: &[],
    functions: &[
        Function {
            names: &["factorial"],
            signatures: &["factorial(expr INT) -> BIGINT"],
            doc: "Returns the product of the numbers from 1 to `expr`, or NULL unless that is \
                  from 0 to 20.",
            examples: &[("factorial(6)", "720"), ("factorial(21)", "NULL")],
            body: Body::Kernel(|batch| {
                let factorial = |n: i32| (1..=i64::from(n)).product::<i64>();
                read::<Ints>(batch)?.map(|n| (0..=20).contains(&n).then(|| factorial(n)))
            }),
        },
        Function {
            names: &["width_bucket"],
            signatures: &[
                "width_bucket(value DOUBLE, min DOUBLE, max DOUBLE, buckets BIGINT) -> BIGINT",
                "width_bucket(value YEAR_MONTH, min YEAR_MONTH, max YEAR_MONTH, buckets BIGINT) \
                 -> BIGINT",
                "width_bucket(value DAY_TIME, min DAY_TIME, max DAY_TIME, buckets BIGINT) \
                 -> BIGINT",
            ],
            doc: "Splits the range from `min` to `max` into equal buckets, and returns the number \
                  of the one that holds `value`. That is 0 before the range, and `buckets + 1` \
                  from `max` on. It is NULL if the range is empty or infinite.",
            examples: &[
                ("width_bucket(35, 0, 100, 10)", "4"),
                ("width_bucket(35, 100, 0, 10)", "7"),
                ("width_bucket(INTERVAL 9 HOURS, INTERVAL 0 DAYS, INTERVAL 1 DAY, 4)", "2"),
            ],
            body: Body::Kernel(width_bucket),
        },
        Function {
            names: &["bin"],
            signatures: &["bin(expr BIGINT) -> STRING"],
            doc: "Returns `expr` in binary digits. A negative number has 64 of them.",
            examples: &[("bin(22)", "10110")],
            body: Body::Kernel(|batch| {
                read::<BigInts>(batch)?
                    .write(|x, out| write!(out, "{x:b}").map_err(Error::internal))
            }),
        },
        Function {
            names: &["conv"],
            signatures: &["conv(num STRING, from_base INT, to_base INT) -> STRING"],
            doc: "Converts a number of 64 bits between bases from 2 to 36, and gives NULL for \
                  other bases. It is read up to the first character that is not a digit. The \
                  result has a sign only if `to_base` is negative.",
            examples: &[
                ("conv('ff', 16, 8)", "377"),
                ("conv('-2', 10, 16)", "FFFFFFFFFFFFFFFE"),
                ("conv('-z!', 36, -10)", "-35"),
            ],
            body: Body::Kernel(|batch| read::<(Texts, Ints, Ints)>(batch)?.try_map(convert_base)),
        },
    ],
};

fn width_bucket(batch: &Batch) -> Result<ArrayRef> {
    let bounds = [doubles(batch, 1)?, doubles(batch, 2)?];
    let values = doubles(batch, 0)?;
    let counts = batch.primitives::<Int64Type>(3)?;
    let rows = values.iter().zip(&bounds[0]).zip(&bounds[1]).zip(&counts);
    let buckets = rows.map(|(((value, min), max), count)| bucket(value?, min?, max?, count?));
    Ok(Arc::new(buckets.collect::<Int64Array>()))
}

fn bucket(value: f64, min: f64, max: f64, count: i64) -> Option<i64> {
    let is_range = min.is_finite() && max.is_finite() && min != max;
    if !is_range || value.is_nan() || !(1..i64::MAX).contains(&count) {
        return None;
    }
    let [value, min, max] = if min < max { [value, min, max] } else { [-value, -min, -max] };
    Some(if value < min {
        0
    } else if value >= max {
        count + 1
    } else {
        ((count as f64 * (value - min) / (max - min)) as i64).wrapping_add(1)
    })
}

fn convert_base((text, from, to): (&str, i32, i32)) -> Result<Option<String>> {
    let text = text.trim_matches(' ');
    let base = u64::from(to.unsigned_abs());
    if text.is_empty() || !(2..=36).contains(&from) || !(2..=36).contains(&base) {
        return Ok(None);
    }
    let has_minus = text.starts_with('-');
    let digits = text.chars().skip(has_minus.into());
    let size = digits
        .map_while(|digit| digit.to_digit(from.unsigned_abs()))
        .try_fold(0_u64, |size, digit| {
            size.checked_mul(from.unsigned_abs().into())?.checked_add(digit.into())
        });
    let bits = size.map(u64::cast_signed).ok_or_else(|| {
        let message = format!("overflow: `{text}` in base {from} needs more than 64 bits");
        Error::new(ErrorClass::ArithmeticOverflow, message)
    })?;
    let mut rest = if to < 0 {
        bits.unsigned_abs()
    } else if has_minus {
        if bits < 0 { u64::MAX } else { (-bits).cast_unsigned() }
    } else {
        bits.cast_unsigned()
    };
    let mut reversed = Vec::new();
    while rest > 0 || reversed.is_empty() {
        reversed.push(b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"[(rest % base) as usize]);
        rest /= base;
    }
    if to < 0 && (has_minus || bits < 0) {
        reversed.push(b'-');
    }
    Ok(Some(reversed.into_iter().rev().map(char::from).collect()))
}
