//! Applies a [`Test`] to statistics. The result has one bit per file, row group or page. A bit is
//! cleared only if the statistics prove that no row matches.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch, make_comparator};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{SortOptions, cast};
use arrow::datatypes::{DataType, Float32Type, Float64Type, SchemaRef};
use datafusion::common::internal_datafusion_err;
use datafusion::logical_expr::ColumnarValue;
use delta_log::{ColumnStats, FileStats};

use super::{Op, Term, Test};
use crate::column_path::ExprRef;
use crate::error::Result;

pub(super) fn may_match(test: &Test, stats: &FileStats) -> BooleanBuffer {
    let len = stats.num_records().len();
    let parts =
        |parts: &'_ [Test]| parts.iter().map(|part| may_match(part, stats)).collect::<Vec<_>>();
    let proven = match test {
        Test::All(tests) => parts(tests).into_iter().reduce(|left, right| &left & &right),
        Test::Any(tests) => Some(
            parts(tests).iter().fold(BooleanBuffer::new_unset(len), |left, right| &left | right),
        ),
        Test::Compare { term, op, values } => compare(term, *op, values, stats),
        Test::StartsWith { column, prefix } => starts_with(*column, prefix, stats),
        Test::IsNull { column, negated: true } => {
            Bounds::of(*column, stats).map(|bounds| bounds.may_have_values())
        }
        Test::IsNull { column, negated: false } => Bounds::of(*column, stats)
            .map(|bounds| bounds.null_count.iter().map(|nulls| nulls != Some(0)).collect()),
        Test::Partition { predicate, columns, schema } => {
            on_partitions(predicate, columns, schema, stats)
        }
    };
    proven.unwrap_or_else(|| BooleanBuffer::new_set(len))
}

struct Bounds<'a> {
    lower: &'a ArrayRef,
    upper: &'a ArrayRef,
    null_count: &'a Int64Array,
    num_records: &'a Int64Array,
}

impl<'a> Bounds<'a> {
    fn of(column: usize, stats: &'a FileStats) -> Option<Self> {
        let ColumnStats::Bounds { lower, upper, null_count } = stats.columns().get(column)? else {
            return None;
        };
        Some(Self { lower, upper, null_count, num_records: stats.num_records() })
    }

    fn may_have_values(&self) -> BooleanBuffer {
        let Self { null_count, num_records, .. } = self;
        BooleanBuffer::collect_bool(null_count.len(), |row| {
            null_count.is_null(row)
                || num_records.is_null(row)
                || null_count.value(row) != num_records.value(row)
        })
    }
}

/// Replaces -0.0 with 0.0, since they are equal in SQL but not in Arrow's ordering.
pub(super) fn without_negative_zero(values: ArrayRef) -> ArrayRef {
    match values.data_type() {
        DataType::Float32 => {
            Arc::new(values.as_primitive::<Float32Type>().unary::<_, Float32Type>(|x| x + 0.0))
        }
        DataType::Float64 => {
            Arc::new(values.as_primitive::<Float64Type>().unary::<_, Float64Type>(|x| x + 0.0))
        }
        _ => values,
    }
}

fn compare(term: &Term, op: Op, values: &ArrayRef, stats: &FileStats) -> Option<BooleanBuffer> {
    let bounds = Bounds::of(term.column, stats)?;
    // A bound that does not fit the new type becomes NULL, which is unknown.
    let converted = |bound: &ArrayRef| {
        term.casts
            .iter()
            .try_fold(Arc::clone(bound), |bound, to| cast(&bound, to))
            .ok()
            .map(without_negative_zero)
    };
    let lower = converted(bounds.lower)?;
    let upper = converted(bounds.upper)?;
    let order = |bound: &ArrayRef| make_comparator(bound, values, SortOptions::default()).ok();
    let order_lower = order(&lower)?;
    let order_upper = order(&upper)?;
    let strings = upper.as_string_view_opt().zip(values.as_string_view_opt());

    // Compare each bound to a value. An unknown bound counts as infinite, and a string maximum may
    // be a truncated prefix of the true maximum.
    let low =
        |row, value| if lower.is_null(row) { Ordering::Less } else { order_lower(row, value) };
    let high = |row, value| {
        let may_be_truncated = || {
            strings.is_some_and(|(upper, values)| values.value(value).starts_with(upper.value(row)))
        };
        if upper.is_null(row) || may_be_truncated() {
            Ordering::Greater
        } else {
            order_upper(row, value)
        }
    };
    let in_range = BooleanBuffer::collect_bool(lower.len(), |row| match op {
        Op::Equal => {
            let first = first_where(values.len(), |value| low(row, value).is_le());
            first < values.len() && high(row, first).is_ge()
        }
        Op::NotEqual => low(row, 0).is_ne() || high(row, 0).is_ne(),
        Op::Less => low(row, 0).is_lt(),
        Op::LessOrEqual => low(row, 0).is_le(),
        Op::Greater => high(row, 0).is_gt(),
        Op::GreaterOrEqual => high(row, 0).is_ge(),
    });
    Some(&in_range & &bounds.may_have_values())
}

/// Returns the first index in `0..len` for which `holds` is true, or `len`. This is a binary
/// search, so `holds` must be true for all later indexes too.
fn first_where(len: usize, holds: impl Fn(usize) -> bool) -> usize {
    let mut low = 0;
    let mut high = len;
    while low < high {
        let middle = low.midpoint(high);
        if holds(middle) { high = middle } else { low = middle + 1 }
    }
    low
}

fn starts_with(column: usize, prefix: &str, stats: &FileStats) -> Option<BooleanBuffer> {
    let bounds = Bounds::of(column, stats)?;
    let ranges = bounds.lower.as_string_view_opt()?.iter().zip(bounds.upper.as_string_view_opt()?);
    let overlaps = ranges.map(|(lower, upper)| {
        lower.is_none_or(|lower| lower <= prefix || lower.starts_with(prefix))
            && upper.is_none_or(|upper| upper >= prefix || prefix.starts_with(upper))
    });
    Some(&overlaps.collect() & &bounds.may_have_values())
}

fn on_partitions(
    predicate: &ExprRef,
    columns: &[usize],
    schema: &SchemaRef,
    stats: &FileStats,
) -> Option<BooleanBuffer> {
    let values = columns.iter().zip(schema.fields()).map(|(&column, field)| {
        match stats.columns().get(column)? {
            ColumnStats::Value(values) => cast(values, field.data_type()).ok(),
            _ => None,
        }
    });
    let batch = RecordBatch::try_new(Arc::clone(schema), values.collect::<Option<_>>()?).ok()?;
    true_rows(predicate.evaluate(&batch).ok()?, batch.num_rows()).ok()
}

/// Returns a mask of the rows for which a predicate's result is TRUE, not FALSE or NULL.
pub(crate) fn true_rows(outcome: ColumnarValue, len: usize) -> Result<BooleanBuffer> {
    let outcome = outcome.into_array(len)?;
    if outcome.data_type().is_null() {
        return Ok(BooleanBuffer::new_unset(len));
    }
    let outcome = outcome
        .as_boolean_opt()
        .ok_or_else(|| internal_datafusion_err!("a filter is not boolean"))?;
    Ok(outcome
        .nulls()
        .map_or_else(|| outcome.values().clone(), |valid| outcome.values() & valid.inner()))
}
