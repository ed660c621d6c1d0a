//! The least and the greatest value.

use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use delta_error::Result;

use crate::expression::Typed;
use crate::registry::{Body, Call, Family, Function, Kind};

pub(super) const FAMILY: Family = Family {
    title: "Aggregates",
    kind: Kind::Aggregate,
    kernels: &[],
    functions: &[
        Function {
            names: &["min"],
            signatures: &["min(expr ANY)"],
            doc: "Returns the least value.",
            examples: &[("SELECT min(x) FROM VALUES (4), (NULL), (-2) t(x)", "-2")],
            body: Body::Build(extreme),
        },
        Function {
            names: &["max"],
            signatures: &["max(expr ANY)"],
            doc: "Returns the greatest value. NaN is greater than all other numbers.",
            examples: &[("SELECT max(x) FROM VALUES (4), (NULL), (-2) t(x)", "4")],
            body: Body::Build(extreme),
        },
    ],
};

fn extreme(mut call: Call) -> Result<Typed> {
    if !call.args[0].ty.is_orderable() {
        return Err(call.mismatch("a value that can be sorted"));
    }
    let [value] = call.take()?;
    let ty = value.ty.clone();
    call.aggregate(if call.name == "min" { min_udaf() } else { max_udaf() }, vec![value], ty)
}
