//! Rounds numbers to a number of decimal places.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Float32Type, Float64Type, Int64Type};
use datafusion::common::ScalarValue;
use delta_error::{Error, ErrorClass, Result};

use super::TITLE;
use super::floats::unary;
use crate::expression::Batch;
use crate::float_digits::scientific;
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::{MAX_PRECISION, Type};

pub(super) const FAMILY: Family = Family {
    title: TITLE,
    kind: Kind::Scalar,
    kernels: &[],
    functions: &[
        Function {
            names: &["round"],
            signatures: &["round(expr NUMERIC, scale INT = 0)"],
            doc: "Rounds `expr` to `scale` places after the point, and a half away from zero. \
                  `scale` is a constant, and if negative counts places before the point.",
            examples: &[
                ("round(6.45, 1)", "6.5"),
                ("round(-1250, -2)", "-1300"),
                ("round(1.005D, 2)", "1.01"),
                ("round(1.5e-30, 30)", "2.0E-30"),
            ],
            body: Body::Prepared(rounded_type, |batch| round(batch, Mode::HalfUp)),
        },
        Function {
            names: &["bround"],
            signatures: &["bround(expr NUMERIC, scale INT = 0)"],
            doc: "Rounds as `round` does, but a half to the even neighbour.",
            examples: &[("bround(6.45, 1)", "6.4"), ("bround(0.135D, 2)", "0.14")],
            body: Body::Prepared(rounded_type, |batch| round(batch, Mode::HalfEven)),
        },
        Function {
            names: &["ceil", "ceiling"],
            signatures: &[
                "ceil(expr DOUBLE|DECIMAL|BIGINT)",
                "ceil(expr DECIMAL|NUMERIC, scale INT)",
            ],
            doc: "Rounds `expr` up, to a whole number or to the constant `scale`. The result is \
                  a DECIMAL if `expr` is one or `scale` is given, and otherwise a BIGINT.",
            examples: &[("ceil(-7.8)", "-7"), ("ceil(7.01D)", "8"), ("ceiling(1201, -2)", "1300")],
            body: Body::Prepared(directed_type, |batch| directed(batch, Mode::Ceiling, f64::ceil)),
        },
        Function {
            names: &["floor"],
            signatures: &[
                "floor(expr DOUBLE|DECIMAL|BIGINT)",
                "floor(expr DECIMAL|NUMERIC, scale INT)",
            ],
            doc: "Rounds `expr` down, with the types of `ceil`.",
            examples: &[("floor(-7.2)", "-8"), ("floor(7.89D, 1)", "7.8")],
            body: Body::Prepared(directed_type, |batch| directed(batch, Mode::Floor, f64::floor)),
        },
        Function {
            names: &["rint"],
            signatures: &["rint(expr DOUBLE) -> DOUBLE"],
            doc: "Returns the nearest whole number, and for a half the even one.",
            examples: &[("rint(6.5)", "6.0")],
            body: Body::Kernel(|batch| unary(batch, f64::round_ties_even)),
        },
        Function {
            names: &["signum", "sign"],
            signatures: &["signum(expr DOUBLE|YEAR_MONTH|DAY_TIME) -> DOUBLE"],
            doc: "Returns -1.0 if `expr` is negative, 1.0 if it is positive, and otherwise 0.0.",
            examples: &[
                ("signum(-7)", "-1.0"),
                ("sign(0)", "0.0"),
                ("sign(INTERVAL 2 DAYS)", "1.0"),
            ],
            body: Body::Kernel(|batch| unary(batch, |x| if x == 0.0 { x } else { x.signum() })),
        },
    ],
};

#[derive(Clone, Copy)]
enum Mode {
    HalfUp,
    HalfEven,
    Ceiling,
    Floor,
}

impl Mode {
    /// Returns whether a number that lies between two neighbours goes to the one further from zero.
    /// `to_half` compares its size with their middle, and `is_odd` describes the nearer to zero.
    #[inline]
    fn goes_outward(self, is_negative: bool, to_half: Ordering, is_odd: bool) -> bool {
        match self {
            Self::HalfUp => to_half.is_ge(),
            Self::HalfEven => to_half.is_gt() || (to_half.is_eq() && is_odd),
            Self::Ceiling => !is_negative,
            Self::Floor => is_negative,
        }
    }

    /// Divides and rounds. `None` stands for a divisor that is too large for 128 bits.
    #[inline]
    fn divide(self, value: i128, divisor: Option<u128>) -> i128 {
        let size = value.unsigned_abs();
        let divisor = divisor.unwrap_or(u128::MAX);
        // Dividing is several times as fast in 64 bits.
        let (whole, rest) = match (u64::try_from(size), u64::try_from(divisor)) {
            (Ok(size), Ok(divisor)) => ((size / divisor).into(), (size % divisor).into()),
            _ => (size / divisor, size % divisor),
        };
        let to_half = rest.cmp(&(divisor - rest));
        let is_outward = rest != 0 && self.goes_outward(value < 0, to_half, whole % 2 == 1);
        (whole + u128::from(is_outward)).cast_signed() * value.signum()
    }
}

/// Casts a numeric argument to the decimal type that Spark takes for its type.
pub(super) fn cast_to_decimal(call: &mut Call, index: usize) -> Result<()> {
    let ty = &call.args[index].ty;
    let (precision, scale) =
        ty.digits().unwrap_or(if *ty == Type::Float { (14, 7) } else { (30, 15) });
    call.cast(index, &Type::Decimal(precision, scale))
}

fn rounded_type(call: &mut Call) -> Result<Type> {
    let places = if let ScalarValue::Int32(Some(places)) = call.constant(1)? { places } else { 0 };
    let Type::Decimal(precision, scale) = call.args[0].ty else {
        return Ok(call.args[0].ty.clone());
    };
    // Rounding can carry into one more digit.
    let whole = i64::from(precision - scale).max(-i64::from(places)) + 1;
    let scale = places.clamp(0, scale.into()) as u8;
    Ok(Type::Decimal((whole + i64::from(scale)).min(MAX_PRECISION.into()) as u8, scale))
}

fn directed_type(call: &mut Call) -> Result<Type> {
    if call.args.len() == 2 {
        if call.constant(1)?.is_null() {
            let message =
                format!("the scale of `{}` must be a constant other than NULL", call.name);
            return Err(Error::new(ErrorClass::NonFoldableArgument, message));
        }
        cast_to_decimal(call, 0)?;
        return rounded_type(call);
    }
    call.args.push(0.into());
    Ok(match call.args[0].ty {
        Type::Decimal(precision, 0) => Type::Decimal(precision, 0),
        Type::Decimal(precision, scale) => Type::Decimal(precision - scale + 1, 0),
        _ => Type::BigInt,
    })
}

fn directed(batch: &Batch, mode: Mode, to_whole: impl Fn(f64) -> f64) -> Result<ArrayRef> {
    if *batch.ty(0) != Type::Double {
        return round(batch, mode);
    }
    // As in Spark, NaN gives 0, and a number beyond BIGINT gives its first or last value.
    let values = batch.primitives::<Float64Type>(0)?;
    Ok(Arc::new(values.unary::<_, Int64Type>(|x| to_whole(x) as i64)))
}

fn round(batch: &Batch, mode: Mode) -> Result<ArrayRef> {
    let values = batch.array(0)?;
    let Some(ScalarValue::Int32(Some(places))) = batch.constant(1) else {
        return Ok(arrow::array::new_null_array(&DataType::Null, batch.rows()));
    };
    let places = i64::from(*places);
    let overflow = |class| {
        let ty = batch.result_type();
        let message =
            format!("overflow: the result of `{}` is out of range for {ty}", batch.name());
        Error::new(class, message)
    };
    Ok(match batch.ty(0) {
        Type::Double => {
            let round = float_rounder(places, mode);
            Arc::new(values.as_primitive::<Float64Type>().unary::<_, Float64Type>(round))
        }
        Type::Float => {
            let round = float_rounder(places, mode);
            let values = values.as_primitive::<Float32Type>();
            Arc::new(values.unary::<_, Float32Type>(|x| round(x.into()) as f32))
        }
        Type::Decimal(_, scale) => {
            let (precision, _) = batch.result_type().digits().unwrap_or_default();
            let limit = 10_u128.pow(precision.into());
            let round = exact_rounder((*scale).into(), places, mode);
            let rounded =
                values.as_primitive::<Decimal128Type>().try_unary::<_, Decimal128Type, _>(|x| {
                    round(x).filter(|rounded| rounded.unsigned_abs() < limit).ok_or(())
                });
            let rounded = rounded.map_err(|()| overflow(ErrorClass::NumericValueOutOfRange))?;
            Arc::new(rounded.with_data_type(batch.result_type().to_arrow(batch.time_zone())))
        }
        _ if places >= 0 => values,
        _ => {
            let round = exact_rounder(0, places, mode);
            let limit = 1 << (8 * values.data_type().primitive_width().unwrap_or(8) - 1);
            let values = cast(&values, &DataType::Int64)?;
            let rounded = values.as_primitive::<Int64Type>().try_unary::<_, Int64Type, _>(|x| {
                let rounded = round(x.into()).filter(|rounded| (-limit..limit).contains(rounded));
                rounded.map(|rounded| rounded as i64).ok_or(())
            });
            Arc::new(rounded.map_err(|()| overflow(ErrorClass::ArithmeticOverflow))?)
        }
    })
}

/// Returns 10 to the power of `exponent`, where a negative one counts as 0.
fn power_of_ten(exponent: i64) -> Option<u128> {
    10_u128.checked_pow(exponent.max(0).try_into().ok()?)
}

/// Returns a function that rounds the digits of a decimal, and gives `None` on overflow. Its
/// result has `places` as its scale, but no more than `scale` and no less than 0.
fn exact_rounder(scale: i64, places: i64, mode: Mode) -> impl Fn(i128) -> Option<i128> {
    let divisor = power_of_ten(scale - places);
    let factor = power_of_ten(-places).map(u128::cast_signed);
    move |digits| match mode.divide(digits, divisor) {
        rounded if places >= 0 || rounded == 0 => Some(rounded),
        rounded => rounded.checked_mul(factor?),
    }
}

/// Returns a function that rounds a double by its shortest decimal text rather than by its binary
/// value. So 1.005, which is stored as 1.00499.., becomes 1.01.
fn float_rounder(places: i64, mode: Mode) -> impl Fn(f64) -> f64 {
    // A double holds the powers of ten up to this one exactly.
    let power = power_of_ten(places.abs()).filter(|_| places.abs() <= 22).map(|power| power as f64);
    move |value| {
        let Some(power) = power else { return round_text(value, places, mode) };
        let size = value.abs();
        let shifted = if places >= 0 { size * power } else { size / power };
        // Java writes some larger doubles with more digits than it takes to tell them apart.
        if shifted >= 1e14 || size >= 1e15 || shifted.is_nan() {
            return round_text(value, places, mode);
        }
        // The middle has at most 15 digits, so it is the text of the double that is nearest to it.
        let unshift = |digits: f64| if places >= 0 { digits / power } else { digits * power };
        let whole = shifted as i64;
        let to_half = size.total_cmp(&unshift(whole as f64 + 0.5));
        let whole = whole + i64::from(mode.goes_outward(value < 0.0, to_half, whole % 2 == 1));
        unshift(if value < 0.0 { -whole } else { whole } as f64)
    }
}

#[cold]
fn round_text(value: f64, places: i64, mode: Mode) -> f64 {
    let rounded = || {
        let text = scientific(value);
        let (mantissa, exponent) = text.split_once('e')?;
        let fraction = mantissa.split_once('.').map_or(0, |(_, fraction)| fraction.len());
        let scale = fraction as i64 - exponent.parse::<i64>().ok()?;
        let digits = mantissa.replace('.', "").parse().ok().filter(|_| scale > places)?;
        let digits = mode.divide(digits, power_of_ten(scale - places));
        format!("{digits}e{}", -places).parse().ok()
    };
    // Adding zero turns -0.0 into 0.0.
    rounded().unwrap_or(value) + 0.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arithmetic_rounds_a_double_as_its_text_does() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..100_000 {
            let digits = random.i64(..) / 10_i64.pow(random.u32(2..18)) / 5 * 5;
            let near: f64 = format!("{digits}e{}", random.i32(-12..4)).parse().unwrap();
            let value = [near, near.next_up(), near.next_down()][random.usize(..3)];
            let places = random.i64(-5..12);
            for mode in [Mode::HalfUp, Mode::HalfEven] {
                let [fast, slow] =
                    [float_rounder(places, mode)(value), round_text(value, places, mode)];
                assert_eq!(fast.to_bits(), slow.to_bits(), "{value} to {places} places");
            }
        }
    }
}
