//! The signs of numbers and intervals.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, PrimitiveArray};
use arrow::compute::kernels::numeric::neg;
use arrow::downcast_primitive_array;
use arrow::error::ArrowError;
use delta_error::{Error, ErrorClass, Result};

use crate::expression::Batch;
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::Type;

pub(super) const FAMILY: Family = Family {
    title: "Arithmetic",
    kind: Kind::Scalar,
    kernels: &[],
    functions: &[
        Function {
            names: &["negative"],
            signatures: &["negative(expr NUMERIC|YEAR_MONTH|DAY_TIME|INTERVAL)"],
            doc: "Returns `-expr`. Overflow fails.",
            examples: &[("negative(4)", "-4"), ("-INTERVAL 3 DAYS", "INTERVAL '-3' DAY")],
            body: Body::Prepared(same_type, |batch| {
                neg(&batch.array(0)?).map_err(|_| overflow(batch))
            }),
        },
        Function {
            names: &["positive"],
            signatures: &["positive(expr NUMERIC|YEAR_MONTH|DAY_TIME|INTERVAL)"],
            doc: "Returns `+expr`, which is `expr`.",
            examples: &[("positive(-4)", "-4"), ("positive('4')", "4.0")],
            body: Body::Build(|mut call| call.take().map(|[value]| value.computed())),
        },
        Function {
            names: &["abs"],
            signatures: &["abs(expr NUMERIC|YEAR_MONTH|DAY_TIME)"],
            doc: "Returns `expr` without its sign. Overflow fails.",
            examples: &[
                ("abs(-2.5)", "2.5"),
                ("abs(-0.0D)", "0.0"),
                ("abs(INTERVAL -5 MONTHS)", "INTERVAL '5' MONTH"),
            ],
            body: Body::Prepared(same_type, abs),
        },
    ],
};

fn same_type(call: &mut Call) -> Result<Type> {
    Ok(call.args[0].ty.clone())
}

fn overflow(batch: &Batch) -> Error {
    let ty = batch.result_type();
    let class = if ty.is_ansi_interval() {
        ErrorClass::IntervalArithmeticOverflow
    } else {
        ErrorClass::ArithmeticOverflow
    };
    Error::new(class, format!("arithmetic overflow: the least {ty} has no positive counterpart"))
}

fn abs(batch: &Batch) -> Result<ArrayRef> {
    fn sizes<T: ArrowPrimitiveType>(values: &PrimitiveArray<T>) -> Result<ArrayRef, ArrowError> {
        // `is_lt` orders by the bits, in which -0.0 is less than 0.0.
        let size = |value: T::Native| {
            if value.is_lt(T::Native::ZERO) { value.neg_checked() } else { Ok(value) }
        };
        Ok(Arc::new(values.try_unary::<_, T, _>(size)?.with_data_type(values.data_type().clone())))
    }
    let values = batch.array(0)?;
    let values = values.as_ref();
    downcast_primitive_array!(
        values => sizes(values).map_err(|_| overflow(batch)),
        other => Err(Error::internal(format!("`abs` was given {other}")))
    )
}
