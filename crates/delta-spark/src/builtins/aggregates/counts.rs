//! Functions that count rows.

use datafusion::functions_aggregate::count::count_udaf;
use delta_error::Result;

use crate::expression::Typed;
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::Type;

pub(super) const FAMILY: Family = Family {
    title: "Aggregates",
    kind: Kind::Aggregate,
    kernels: &[],
    functions: &[Function {
        names: &["count"],
        signatures: &["count(expr ANY, more ANY...) -> BIGINT"],
        doc: "Returns the number of rows in which no argument is NULL. `count(*)` counts all rows.",
        examples: &[("SELECT count(*), count(x) FROM VALUES (4), (NULL) t(x)", "2, 1")],
        body: Body::Build(count),
    }],
};

fn count(mut call: Call) -> Result<Typed> {
    let mut values = std::mem::take(&mut call.args);
    // DataFusion answers `count(1)` from statistics only if the 1 is an `Int64`.
    if values == [Typed::from(1)] {
        values = vec![Typed::from(1_i64)];
    }
    call.aggregate(count_udaf(), values, Type::BigInt)
}
