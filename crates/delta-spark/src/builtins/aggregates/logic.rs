//! Aggregates that combine truth values or bits.

use delta_error::Result;

use crate::expression::Typed;
use crate::registry::{Body, Call, Family, Function, Kind};

pub(super) const FAMILY: Family = Family {
    title: "Aggregates",
    kind: Kind::Aggregate,
    kernels: &[],
    functions: &[
        Function {
            names: &["bool_and", "every"],
            signatures: &["bool_and(expr BOOLEAN) -> BOOLEAN"],
            doc: "Returns whether all values are true, or NULL if there are none.",
            examples: &[("SELECT bool_and(x > 2) FROM VALUES (3), (NULL), (8) t(x)", "true")],
            body: Body::Build(|call| combine(call, "bool_and")),
        },
        Function {
            names: &["bool_or", "any", "some"],
            signatures: &["bool_or(expr BOOLEAN) -> BOOLEAN"],
            doc: "Returns whether a value is true, or NULL if there are none.",
            examples: &[("SELECT bool_or(x > 9) FROM VALUES (3), (NULL), (8) t(x)", "false")],
            body: Body::Build(|call| combine(call, "bool_or")),
        },
        Function {
            names: &["bit_and"],
            signatures: &["bit_and(expr INTEGRAL)"],
            doc: "Returns the bits that are set in all values.",
            examples: &[("SELECT bit_and(x) FROM VALUES (12), (10) t(x)", "8")],
            body: Body::Build(|call| combine(call, "bit_and")),
        },
        Function {
            names: &["bit_or"],
            signatures: &["bit_or(expr INTEGRAL)"],
            doc: "Returns the bits that are set in any value.",
            examples: &[("SELECT bit_or(x) FROM VALUES (12), (10) t(x)", "14")],
            body: Body::Build(|call| combine(call, "bit_or")),
        },
        Function {
            names: &["bit_xor"],
            signatures: &["bit_xor(expr INTEGRAL)"],
            doc: "Returns the bits that are set in an odd number of values.",
            examples: &[("SELECT bit_xor(x) FROM VALUES (12), (10) t(x)", "6")],
            body: Body::Build(|call| combine(call, "bit_xor")),
        },
    ],
};

fn combine(mut call: Call, name: &str) -> Result<Typed> {
    let [value] = call.take()?;
    let ty = value.ty.clone();
    call.aggregate(call.cx.datafusion_aggregate(name)?, vec![value], ty)
}
