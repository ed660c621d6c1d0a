//! Sums and means.
//!
//! DataFusion's sums wrap around. So exact values are added in a type that is too wide to overflow,
//! and a kernel checks that the total fits the result's type. Narrow integers have a faster way, in
//! `checked_sum.rs`.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Decimal128Array, Decimal256Array, PrimitiveArray, StructArray,
};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Decimal128Type, Decimal256Type, DurationMicrosecondType,
    Int64Type, IntervalYearMonthType, i256,
};
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::logical_expr::{self, AggregateUDF};
use delta_error::{Error, ErrorClass, Result};

use super::checked_sum;
use super::doubles::UNITS;
use super::frames::{Total, total_for};
use super::sum_and_count::sum_and_count;
use super::wide_sum::WIDE_SUM;
use crate::expression::{Batch, Kernel, Typed};
use crate::registry::{Body, Call, Family, Function, Kind, Treatment};
use crate::types::{MAX_PRECISION, Type};

pub(super) const FAMILY: Family = Family {
    title: "Aggregates",
    kind: Kind::Aggregate,
    kernels: &[TOTAL, TRY_TOTAL, WIDEN],
    functions: &[
        Function {
            names: &["sum"],
            signatures: &["sum(expr ANY)"],
            doc: "Returns the sum of numbers or intervals, or NULL if there are none. Integers \
                  give a BIGINT, and decimals get ten more digits. A sum that does not fit is an \
                  error.",
            examples: &[("SELECT sum(x) FROM VALUES (1.25), (NULL), (3.50) t(x)", "4.75")],
            body: Body::Build(sum),
        },
        Function {
            names: &["try_sum"],
            signatures: &["try_sum(expr ANY)"],
            doc: "Like `sum`, but returns NULL if the sum does not fit its type.",
            examples: &[("SELECT try_sum(x) FROM VALUES (9223372036854775800), (8) t(x)", "NULL")],
            body: Body::Build(sum),
        },
        Function {
            names: &["avg", "mean"],
            signatures: &["avg(expr ANY)"],
            doc: "Returns the mean of numbers or intervals, or NULL if there are none. Decimals \
                  get four more digits after the point, and other numbers give a DOUBLE.",
            examples: &[
                ("SELECT avg(x) FROM VALUES (3), (NULL), (8) t(x)", "5.5"),
                ("SELECT avg(x) FROM VALUES (0.0), (1.0), (1.0) t(x)", "0.66667"),
            ],
            body: Body::Build(avg),
        },
        Function {
            names: &["try_avg"],
            signatures: &["try_avg(expr ANY)"],
            doc: "Like `avg`, but returns NULL if the sum or the mean does not fit its type.",
            examples: &[("SELECT try_avg(x) FROM VALUES (3), (8) t(x)", "5.5")],
            body: Body::Build(avg),
        },
    ],
};

/// The type in which 64-bit integers are added.
const WIDE_INTEGER: Type = Type::Decimal(20, 0);
/// The digits that a sum of decimals has beyond those of its values.
const SUM_DIGITS: u8 = 10;

/// Converts a wide sum to the result's type, after dividing it by a count if there is one. The two
/// may also come as one struct.
const TOTAL: Kernel = Kernel::new("checked_total", |batch| total(batch, false));
const TRY_TOTAL: Kernel = Kernel::new("try_total", |batch| total(batch, true));

/// Arrow's cast from BIGINT to [`WIDE_INTEGER`] checks each value, and takes longer than the sum.
const WIDEN: Kernel = Kernel::new("wide_integer", |batch| {
    let wide = batch.primitives::<Int64Type>(0)?.unary::<_, Decimal128Type>(i128::from);
    Ok(Arc::new(wide.with_data_type(WIDE_INTEGER.to_arrow(batch.time_zone()))))
});

/// Takes the argument as a number or an interval. A timestamp, unlike a date, counts as seconds.
fn summand(call: &mut Call) -> Result<Typed> {
    match &call.args[0].ty {
        Type::Null | Type::String | Type::Timestamp => call.cast(0, &Type::Double)?,
        ty if ty.is_numeric() || ty.is_ansi_interval() => {}
        _ => return Err(call.mismatch("numbers or intervals")),
    }
    Ok(call.args.swap_remove(0))
}

fn sum(mut call: Call) -> Result<Typed> {
    let value = summand(&mut call)?;
    let result = match value.ty {
        Type::Float | Type::Double => return of_doubles(&call, Total::Sum, value),
        Type::TinyInt | Type::SmallInt | Type::Int if call.name == "try_sum" => Type::BigInt,
        // Neither distinct values nor the rows of a window that memory holds can overflow.
        Type::TinyInt | Type::SmallInt | Type::Int => {
            let is_safe = call.clauses.is_distinct || call.clauses.window.is_some();
            let function = if is_safe { exact_sum(&call) } else { checked_sum::function() };
            return call.aggregate(function, vec![value], Type::BigInt);
        }
        Type::Decimal(precision, _) if precision + SUM_DIGITS <= MAX_PRECISION => {
            return wide_sum(&call, value);
        }
        Type::Decimal(_, scale) => Type::Decimal(MAX_PRECISION, scale),
        _ => value.ty.clone(),
    };
    Ok(call.cx.kernel(total_kernel(&call), [wide_sum(&call, value)?], result))
}

pub(super) fn avg(mut call: Call) -> Result<Typed> {
    let value = summand(&mut call)?;
    let result = match value.ty {
        Type::Decimal(precision, scale) => {
            Type::Decimal(MAX_PRECISION.min(precision + 4), MAX_PRECISION.min(scale + 4))
        }
        Type::YearMonth(..) => Type::YEAR_TO_MONTH,
        Type::DayTime(..) => Type::DAY_TO_SECOND,
        _ => return of_doubles(&call, Total::Mean, value),
    };
    if value.expr.is_volatile() {
        return Ok(call.cx.kernel(total_kernel(&call), [sum_and_count(&call, value)?], result));
    }
    // DataFusion truncates a mean, and Spark rounds it.
    let count = call.aggregate(count_udaf(), vec![value.clone()], Type::BigInt)?;
    Ok(call.cx.kernel(total_kernel(&call), [wide_sum(&call, value)?, count], result))
}

fn exact_sum(call: &Call) -> Arc<AggregateUDF> {
    total_for(call, Total::Sum, false)
}

fn total_kernel(call: &Call) -> Kernel {
    if call.name.starts_with("try_") { TRY_TOTAL } else { TOTAL }
}

fn of_doubles(call: &Call, total: Total, value: Typed) -> Result<Typed> {
    let value = call.cx.cast(value, &Type::Double)?;
    let result = call.aggregate(total_for(call, total, true), vec![value], Type::Double)?;
    Ok(call.cx.with_plain_nan(result))
}

/// Plans a sum that cannot wrap around. For the widest decimals its Arrow type is `Decimal256`,
/// which has no Spark type, so that only [`TOTAL`] may read it.
fn wide_sum(call: &Call, value: Typed) -> Result<Typed> {
    let cx = call.cx;
    let converted = |value: Typed, to: DataType| logical_expr::cast(value.expr, to);
    match value.ty {
        Type::Decimal(precision, scale) if precision + SUM_DIGITS <= MAX_PRECISION => call
            .aggregate(exact_sum(call), vec![value], Type::Decimal(precision + SUM_DIGITS, scale)),
        Type::Decimal(precision, scale) => {
            // DataFusion's `sum` has the faster ways for DISTINCT and for frames.
            let (function, value) = if call.clauses.is_distinct || call.clauses.window.is_some() {
                let wide = DataType::Decimal256(precision, scale.cast_signed());
                (exact_sum(call), converted(value, wide))
            } else {
                (WIDE_SUM.function(), value.expr)
            };
            let sum = call.aggregate_expr(function, vec![value], Treatment::default())?;
            Ok(Typed::new(sum, Type::Decimal(MAX_PRECISION, scale)))
        }
        Type::YearMonth(..) | Type::DayTime(..) => {
            wide_sum(call, cx.kernel(UNITS, [value], Type::BigInt))
        }
        Type::BigInt => wide_sum(call, cx.kernel(WIDEN, [value], WIDE_INTEGER)),
        _ => wide_sum(call, Typed::new(converted(value, cx.arrow(&WIDE_INTEGER)), WIDE_INTEGER)),
    }
}

fn total(batch: &Batch, or_null: bool) -> Result<ArrayRef> {
    let arguments = batch.arrays()?;
    let parts = arguments[0].as_struct_opt().map_or(&arguments[..], StructArray::columns);
    let sums: Decimal256Array = match parts[0].as_primitive_opt::<Decimal128Type>() {
        Some(sums) => sums.unary(i256::from_i128),
        None => parts[0].as_primitive::<Decimal256Type>().clone(),
    };
    let counts = parts.get(1).map(|counts| counts.as_primitive::<Int64Type>());
    let result = batch.result_type();
    let (range, shift) = match (result, batch.ty(0)) {
        (Type::Decimal(precision, scale), Type::Decimal(_, own)) => {
            let most = 10_i128.pow((*precision).into()) - 1;
            (-most..=most, 10_i128.pow((scale - own).into()))
        }
        (Type::YearMonth(..), _) => (i32::MIN.into()..=i32::MAX.into(), 1),
        _ => (i64::MIN.into()..=i64::MAX.into(), 1),
    };
    let fitted = |value: i256| value.to_i128().filter(|value| range.contains(value));
    let totals = sums.iter().enumerate().map(|(row, sum)| {
        let Some(sum) = sum else { return Ok(None) };
        let total = match &counts {
            None => fitted(sum),
            // Spark adds intervals in their own type, also for a mean.
            Some(_) if result.is_ansi_interval() && fitted(sum).is_none() => None,
            Some(counts) => rounded_quotient(sum, shift, counts.value(row)).and_then(fitted),
        };
        if total.is_none() && !or_null {
            return Err(overflow(result, counts.is_some()));
        }
        Ok(total)
    });
    let totals = totals.collect::<Result<Decimal128Array>>()?;
    Ok(match result {
        Type::Decimal(..) => Arc::new(totals.with_data_type(result.to_arrow(batch.time_zone()))),
        Type::YearMonth(..) => narrowed::<IntervalYearMonthType>(&totals),
        Type::DayTime(..) => narrowed::<DurationMicrosecondType>(&totals),
        _ => narrowed::<Int64Type>(&totals),
    })
}

fn narrowed<T: ArrowPrimitiveType<Native: TryFrom<i128>>>(totals: &Decimal128Array) -> ArrayRef {
    let values = totals.values().iter().map(|total| (*total).try_into().unwrap_or_default());
    Arc::new(PrimitiveArray::<T>::new(values.collect(), totals.nulls().cloned()))
}

/// Returns `sum * shift / count`, with halves rounded away from zero.
fn rounded_quotient(sum: i256, shift: i128, count: i64) -> Option<i256> {
    let count = i128::from(count);
    let half = if sum.is_negative() { -(count / 2) } else { count / 2 };
    // Dividing fewer bits is several times faster.
    match sum.to_i128().and_then(|sum| sum.checked_mul(shift)?.checked_add(half)) {
        Some(dividend) if let Ok(short) = i64::try_from(dividend) => {
            short.checked_div(count as i64).map(i256::from)
        }
        Some(dividend) => dividend.checked_div(count).map(i256::from_i128),
        None => {
            let [shift, half, count] = [shift, half, count].map(i256::from_i128);
            sum.checked_mul(shift)?.checked_add(half)?.checked_div(count)
        }
    }
}

fn overflow(result: &Type, is_mean: bool) -> Error {
    let (what, name) = if is_mean { ("the sum or the mean", "avg") } else { ("the sum", "sum") };
    let class = if result.is_ansi_interval() {
        ErrorClass::IntervalArithmeticOverflow
    } else {
        ErrorClass::ArithmeticOverflow
    };
    let ty = result.to_string().to_uppercase();
    Error::new(class, format!("{what} overflows {ty}. Use try_{name} to get NULL instead"))
}
