//! Powers, roots and logarithms.
//!
//! `libm` descends from the library that Java's `StrictMath` follows. So its results agree with
//! Spark's more often in the last digit than the system's do, and are the same on every machine.

use std::f64::consts::{E, LN_2};
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::Float64Type;
use delta_error::Result;

use super::TITLE;
use super::floats::{binary, doubles, unary};
use crate::expression::Batch;
use crate::registry::{Body, Family, Function, Kind};

pub(super) const FAMILY: Family = Family {
    title: TITLE,
    kind: Kind::Scalar,
    kernels: &[],
    functions: &[
        Function {
            names: &["e"],
            signatures: &["e() -> DOUBLE"],
            doc: "Returns Euler's number.",
            examples: &[("e()", "2.718281828459045")],
            body: Body::Build(|_| Ok(E.into())),
        },
        Function {
            names: &["sqrt"],
            signatures: &["sqrt(expr DOUBLE) -> DOUBLE"],
            doc: "Returns the square root, or NaN for a negative number.",
            examples: &[("sqrt(2.25)", "1.5"), ("sqrt(-4)", "NaN")],
            body: Body::Kernel(|batch| unary(batch, f64::sqrt)),
        },
        Function {
            names: &["cbrt"],
            signatures: &["cbrt(expr DOUBLE) -> DOUBLE"],
            doc: "Returns the cube root.",
            examples: &[("cbrt(-125)", "-5.0")],
            body: Body::Kernel(|batch| unary(batch, libm::cbrt)),
        },
        Function {
            names: &["hypot"],
            signatures: &["hypot(x DOUBLE, y DOUBLE) -> DOUBLE"],
            doc: "Returns `sqrt(x * x + y * y)`, without overflow on the way.",
            examples: &[("hypot(5, 12)", "13.0")],
            body: Body::Kernel(|batch| binary(batch, libm::hypot)),
        },
        Function {
            names: &["power", "pow"],
            signatures: &["power(base DOUBLE, exponent DOUBLE) -> DOUBLE"],
            doc: "Returns `base` to the power of `exponent`.",
            examples: &[
                ("power(3, 4)", "81.0"),
                ("pow(0, -1)", "Infinity"),
                ("pow(1, double('NaN'))", "NaN"),
            ],
            body: Body::Kernel(|batch| binary(batch, power)),
        },
        Function {
            names: &["exp"],
            signatures: &["exp(expr DOUBLE) -> DOUBLE"],
            doc: "Returns `e()` to the power of `expr`.",
            examples: &[("round(exp(2), 4)", "7.3891")],
            body: Body::Kernel(|batch| unary(batch, libm::exp)),
        },
        Function {
            names: &["expm1"],
            signatures: &["expm1(expr DOUBLE) -> DOUBLE"],
            doc: "Returns `exp(expr) - 1`, and is accurate near 0.",
            examples: &[("expm1(1e-20)", "1.0E-20")],
            body: Body::Kernel(|batch| unary(batch, libm::expm1)),
        },
        Function {
            names: &["ln"],
            signatures: &["ln(expr DOUBLE) -> DOUBLE"],
            doc: "Returns the natural logarithm, or NULL unless `expr` is positive.",
            examples: &[("ln(e())", "1.0"), ("ln(0)", "NULL")],
            body: Body::Kernel(|batch| above(batch, 0.0, libm::log)),
        },
        Function {
            names: &["log"],
            signatures: &["log(expr DOUBLE) -> DOUBLE", "log(base DOUBLE, expr DOUBLE) -> DOUBLE"],
            doc: "Returns the logarithm to `base`, or else the natural one. It is NULL unless the \
                  arguments are positive.",
            examples: &[("log(4, 16)", "2.0"), ("log(1)", "0.0"), ("log(-2, 8)", "NULL")],
            body: Body::Kernel(log),
        },
        Function {
            names: &["log2"],
            signatures: &["log2(expr DOUBLE) -> DOUBLE"],
            doc: "Returns the logarithm to the base 2, or NULL unless `expr` is positive.",
            examples: &[("log2(16)", "4.0")],
            body: Body::Kernel(|batch| above(batch, 0.0, |x| libm::log(x) / LN_2)),
        },
        Function {
            names: &["log10"],
            signatures: &["log10(expr DOUBLE) -> DOUBLE"],
            doc: "Returns the logarithm to the base 10, or NULL unless `expr` is positive.",
            examples: &[("log10(1000)", "3.0")],
            body: Body::Kernel(|batch| above(batch, 0.0, libm::log10)),
        },
        Function {
            names: &["log1p"],
            signatures: &["log1p(expr DOUBLE) -> DOUBLE"],
            doc: "Returns `ln(1 + expr)`, and is accurate near 0.",
            examples: &[("log1p(1e-20)", "1.0E-20"), ("log1p(-1)", "NULL")],
            body: Body::Kernel(|batch| above(batch, -1.0, libm::log1p)),
        },
    ],
};

fn power(base: f64, exponent: f64) -> f64 {
    // For these, Java gives NaN and C gives 1.
    if base.abs() == 1.0 && !exponent.is_finite() { f64::NAN } else { libm::pow(base, exponent) }
}

/// Applies `compute`, but gives NULL for `bound` and the numbers below it.
fn above(batch: &Batch, bound: f64, compute: impl Fn(f64) -> f64) -> Result<ArrayRef> {
    let checked = |x: f64| if x <= bound { None } else { Some(compute(x)) };
    Ok(Arc::new(doubles(batch, 0)?.unary_opt::<_, Float64Type>(checked)))
}

fn log(batch: &Batch) -> Result<ArrayRef> {
    if batch.arity() == 1 {
        return above(batch, 0.0, libm::log);
    }
    let natural = |x: f64| if x <= 0.0 { None } else { Some(libm::log(x)) };
    let bases = doubles(batch, 0)?.unary_opt::<_, Float64Type>(natural);
    let values = doubles(batch, 1)?.unary_opt::<_, Float64Type>(natural);
    Ok(arrow::compute::kernels::numeric::div(&values, &bases)?)
}
