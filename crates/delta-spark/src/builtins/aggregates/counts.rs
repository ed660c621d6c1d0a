//! Functions that count rows, and those that describe a grouping set.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BinaryArray, BooleanArray};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::row::{RowConverter, SortField};
use datafusion::functions_aggregate::count::count_udaf;
use delta_error::{Error, ErrorClass, Result};
use delta_exec::functions::normalize_floats;

use super::fold::without_nulls;
use crate::expression::{Batch, Kernel, Typed};
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::Type;

pub(super) const FAMILY: Family = Family {
    title: "Aggregates",
    kind: Kind::Aggregate,
    kernels: &[ALL_PRESENT, IF_TRUE, TUPLE],
    functions: &[
        Function {
            names: &["count"],
            signatures: &["count(expr ANY, more ANY...) -> BIGINT"],
            doc: "Returns the number of rows in which no argument is NULL. `count(*)` counts all \
                  rows, and DISTINCT counts equal ones once.",
            examples: &[
                ("SELECT count(*), count(x) FROM VALUES (4), (NULL) t(x)", "2, 1"),
                ("SELECT count(DISTINCT x, y) FROM VALUES (4, 5), (4, 5), (4, NULL) t(x, y)", "1"),
            ],
            body: Body::Build(count),
        },
        Function {
            names: &["count_if"],
            signatures: &["count_if(condition BOOLEAN) -> BIGINT"],
            doc: "Returns the number of rows in which `condition` is true.",
            examples: &[("SELECT count_if(x > 4) FROM VALUES (4), (NULL), (7) t(x)", "1")],
            body: Body::Build(|mut call| {
                let marks = call.cx.kernel(IF_TRUE, call.take::<1>()?, Type::Boolean);
                call.aggregate(count_udaf(), vec![marks], Type::BigInt)
            }),
        },
        Function {
            names: &["grouping"],
            signatures: &["grouping(key ANY) -> TINYINT"],
            doc: "Returns 1 if this row's grouping set leaves out `key`, and otherwise 0.",
            examples: &[(
                "SELECT x, grouping(x) FROM VALUES (4) t(x) GROUP BY ROLLUP (x) ORDER BY x",
                "NULL, 1; 4, 0",
            )],
            body: Body::Build(outside_of_grouping_sets),
        },
        Function {
            names: &["grouping_id"],
            signatures: &["grouping_id(keys ANY...) -> BIGINT"],
            doc: "Returns the number whose bits are `grouping` of each key of GROUP BY, with the \
                  first key's bit highest.",
            examples: &[(
                "SELECT grouping_id() AS n FROM VALUES (4, 5) t(x, y) GROUP BY ROLLUP (x, y) \
                 ORDER BY n",
                "0; 1; 3",
            )],
            body: Body::Build(outside_of_grouping_sets),
        },
    ],
};

/// Returns true where no argument is NULL, and otherwise NULL.
const ALL_PRESENT: Kernel =
    Kernel::new("all_present", |batch| Ok(marks(batch, without_nulls(&batch.arrays()?))));

/// Turns false into NULL.
const IF_TRUE: Kernel = Kernel::new("if_true", |batch| {
    let conditions = batch.booleans(0)?;
    let holds = NullBuffer::new(conditions.values().clone());
    Ok(marks(batch, NullBuffer::union(Some(&holds), conditions.nulls())))
});

/// Returns bytes that are equal where all arguments are, and NULL where any of them is.
const TUPLE: Kernel = Kernel::new("distinct_tuple", |batch| {
    let columns = batch.arrays()?.iter().map(normalize_floats).collect::<Result<Vec<_>, _>>()?;
    let fields = columns.iter().map(|column| SortField::new(column.data_type().clone()));
    let rows = RowConverter::new(fields.collect())?.convert_columns(&columns)?;
    let (offsets, bytes, _) = rows.try_into_binary()?.into_parts();
    Ok(Arc::new(BinaryArray::try_new(offsets, bytes, without_nulls(&columns))?))
});

fn marks(batch: &Batch, marked: Option<NullBuffer>) -> ArrayRef {
    Arc::new(BooleanArray::new(BooleanBuffer::new_set(batch.rows()), marked))
}

pub(super) fn count(mut call: Call) -> Result<Typed> {
    let mut values = std::mem::take(&mut call.args);
    let value = if values.len() == 1 {
        values.swap_remove(0)
    } else if call.clauses.is_distinct {
        call.cx.kernel(TUPLE, call.comparable_if_distinct(values)?, Type::Binary)
    } else {
        call.cx.kernel(ALL_PRESENT, values, Type::Boolean)
    };
    // DataFusion answers `count(1)` from statistics only if the 1 is an `Int64`.
    let value = if value == Typed::from(1) { Typed::from(1_i64) } else { value };
    call.aggregate(count_udaf(), vec![value], Type::BigInt)
}

/// The resolver plans all valid calls itself.
fn outside_of_grouping_sets(call: Call) -> Result<Typed> {
    Err(Error::new(
        ErrorClass::UnsupportedGroupingExpression,
        format!("`{}` needs GROUP BY with ROLLUP, CUBE or GROUPING SETS", call.name),
    ))
}
