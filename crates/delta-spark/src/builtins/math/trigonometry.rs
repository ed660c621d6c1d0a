//! Trigonometric and hyperbolic functions.

use std::f64::consts::{LN_2, PI};

use super::TITLE;
use super::floats::{binary, unary};
use crate::registry::{Body, Family, Function, Kind};

pub(super) const FAMILY: Family = Family {
    title: TITLE,
    kind: Kind::Scalar,
    kernels: &[],
    functions: &[
        Function {
            names: &["pi"],
            signatures: &["pi() -> DOUBLE"],
            doc: "Returns π.",
            examples: &[("pi()", "3.141592653589793")],
            body: Body::Build(|_| Ok(PI.into())),
        },
        Function {
            names: &["degrees"],
            signatures: &["degrees(expr DOUBLE) -> DOUBLE"],
            doc: "Converts radians to degrees.",
            examples: &[("degrees(pi() / 2)", "90.0")],
            body: Body::Kernel(|batch| unary(batch, f64::to_degrees)),
        },
        Function {
            names: &["radians"],
            signatures: &["radians(expr DOUBLE) -> DOUBLE"],
            doc: "Converts degrees to radians.",
            examples: &[("radians(90)", "1.5707963267948966")],
            body: Body::Kernel(|batch| unary(batch, f64::to_radians)),
        },
        Function {
            names: &["sin"],
            signatures: &["sin(expr DOUBLE) -> DOUBLE"],
            doc: "Returns the sine of an angle in radians.",
            examples: &[("sin(pi() / 2)", "1.0")],
            body: Body::Kernel(|batch| unary(batch, f64::sin)),
        },
        Function {
            names: &["cos"],
            signatures: &["cos(expr DOUBLE) -> DOUBLE"],
            doc: "Returns the cosine of an angle in radians.",
            examples: &[("cos(pi())", "-1.0")],
            body: Body::Kernel(|batch| unary(batch, f64::cos)),
        },
        Function {
            names: &["tan"],
            signatures: &["tan(expr DOUBLE) -> DOUBLE"],
            doc: "Returns the tangent of an angle in radians.",
            examples: &[("round(tan(pi() / 4), 9)", "1.0")],
            body: Body::Kernel(|batch| unary(batch, f64::tan)),
        },
        Function {
            names: &["cot"],
            signatures: &["cot(expr DOUBLE) -> DOUBLE"],
            doc: "Returns `1 / tan(expr)`.",
            examples: &[("round(cot(2), 4)", "-0.4577"), ("cot(0)", "Infinity")],
            body: Body::Kernel(|batch| unary(batch, |x| 1.0 / x.tan())),
        },
        Function {
            names: &["sec"],
            signatures: &["sec(expr DOUBLE) -> DOUBLE"],
            doc: "Returns `1 / cos(expr)`.",
            examples: &[("sec(pi())", "-1.0")],
            body: Body::Kernel(|batch| unary(batch, |x| 1.0 / x.cos())),
        },
        Function {
            names: &["csc"],
            signatures: &["csc(expr DOUBLE) -> DOUBLE"],
            doc: "Returns `1 / sin(expr)`.",
            examples: &[("csc(pi() / 2)", "1.0")],
            body: Body::Kernel(|batch| unary(batch, |x| 1.0 / x.sin())),
        },
        Function {
            names: &["asin"],
            signatures: &["asin(expr DOUBLE) -> DOUBLE"],
            doc: "Returns the angle in radians whose sine is `expr`, or NaN if there is none.",
            examples: &[("degrees(asin(1))", "90.0"), ("asin(1.5)", "NaN")],
            body: Body::Kernel(|batch| unary(batch, libm::asin)),
        },
        Function {
            names: &["acos"],
            signatures: &["acos(expr DOUBLE) -> DOUBLE"],
            doc: "Returns the angle in radians whose cosine is `expr`, or NaN if there is none.",
            examples: &[("degrees(acos(-1))", "180.0")],
            body: Body::Kernel(|batch| unary(batch, libm::acos)),
        },
        Function {
            names: &["atan"],
            signatures: &["atan(expr DOUBLE) -> DOUBLE"],
            doc: "Returns the angle in radians whose tangent is `expr`.",
            examples: &[("degrees(atan(1))", "45.0")],
            body: Body::Kernel(|batch| unary(batch, libm::atan)),
        },
        Function {
            names: &["atan2"],
            signatures: &["atan2(y DOUBLE, x DOUBLE) -> DOUBLE"],
            doc: "Returns the angle in radians from the x axis to the point (`x`, `y`).",
            examples: &[("degrees(atan2(1, -1))", "135.0"), ("atan2(0, -0.0D)", "0.0")],
            // Adding zero turns -0.0 into 0.0.
            body: Body::Kernel(|batch| binary(batch, |y, x| libm::atan2(y + 0.0, x + 0.0))),
        },
        Function {
            names: &["sinh"],
            signatures: &["sinh(expr DOUBLE) -> DOUBLE"],
            doc: "Returns the hyperbolic sine.",
            examples: &[("round(sinh(2), 4)", "3.6269")],
            body: Body::Kernel(|batch| unary(batch, libm::sinh)),
        },
        Function {
            names: &["cosh"],
            signatures: &["cosh(expr DOUBLE) -> DOUBLE"],
            doc: "Returns the hyperbolic cosine.",
            examples: &[("round(cosh(2), 4)", "3.7622")],
            body: Body::Kernel(|batch| unary(batch, libm::cosh)),
        },
        Function {
            names: &["tanh"],
            signatures: &["tanh(expr DOUBLE) -> DOUBLE"],
            doc: "Returns the hyperbolic tangent.",
            examples: &[("round(tanh(2), 4)", "0.964")],
            body: Body::Kernel(|batch| unary(batch, libm::tanh)),
        },
        Function {
            names: &["asinh"],
            signatures: &["asinh(expr DOUBLE) -> DOUBLE"],
            doc: "Returns the inverse of `sinh`.",
            examples: &[("round(asinh(2), 4)", "1.4436"), ("asinh(double('-inf'))", "-Infinity")],
            body: Body::Kernel(|batch| unary(batch, asinh)),
        },
        Function {
            names: &["acosh"],
            signatures: &["acosh(expr DOUBLE) -> DOUBLE"],
            doc: "Returns the inverse of `cosh`, or NaN below 1.",
            examples: &[("round(acosh(2), 4)", "1.317"), ("acosh(0.5)", "NaN")],
            body: Body::Kernel(|batch| unary(batch, acosh)),
        },
        Function {
            names: &["atanh"],
            signatures: &["atanh(expr DOUBLE) -> DOUBLE"],
            doc: "Returns the inverse of `tanh`, or NaN outside of -1 to 1.",
            examples: &[("round(atanh(0.5), 4)", "0.5493"), ("atanh(1)", "Infinity")],
            body: Body::Kernel(|batch| unary(batch, atanh)),
        },
    ],
};

// The inverse hyperbolic functions use Spark's formulas, so that they lose the same digits.

fn asinh(x: f64) -> f64 {
    if x.abs() >= f64::MAX.sqrt() {
        return (libm::log(x.abs()) + LN_2).copysign(x);
    }
    libm::log(x + (x * x + 1.0).sqrt())
}

fn acosh(x: f64) -> f64 {
    if x >= f64::MAX.sqrt() {
        return libm::log(x) + LN_2;
    }
    if x < 1.0 { f64::NAN } else { libm::log(x + (x * x - 1.0).sqrt()) }
}

fn atanh(x: f64) -> f64 {
    0.5 * (libm::log1p(x) - libm::log1p(-x))
}
