//! Estimates how many rows a physical operator returns, and how many distinct values its columns
//! have. The estimates choose among plans, and never change a result.
//!
//! A table's log has row counts and bounds, but no distinct counts. So a column is taken to have as
//! many values as its bounds and the table's rows allow.

mod conditions;
mod keys;
mod operators;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::datatypes::{DataType, Schema};
use datafusion::common::ScalarValue;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{Column, Literal};
use datafusion::physical_expr::utils::collect_columns;

pub(crate) use conditions::selectivity;
pub(crate) use keys::{joint_domain, matched_share};
pub(crate) use operators::of_operator;

/// The assumed size of a value whose type has no fixed width.
const BYTES_PER_VALUE: usize = 32;

/// What is expected of the rows of an operator.
#[derive(Debug, Clone)]
pub(crate) struct Estimate {
    /// At least 1.
    pub rows: f64,
    pub columns: Vec<Values>,
    /// Whether some input has no statistics, so that `rows` may be anything.
    pub is_guess: bool,
}

/// What is expected of the values of a column.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Values {
    pub distinct: f64,
    /// The distinct count before conditions on other columns removed rows.
    pub domain: f64,
    pub range: Option<Range>,
    /// Whether each row of the source has another value, so that `domain` is more than a bound.
    pub is_key: bool,
    pub source: Source,
}

/// The table or aggregate that a column comes from. Its columns together have no more combinations
/// than it has rows.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Source {
    id: usize,
    /// Before any condition.
    rows: f64,
    /// How many of `rows` are left.
    remaining: f64,
}

/// The bounds of a column of numbers or times.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Range {
    min: f64,
    max: f64,
    /// The distance between neighbouring values, which is 0 for floats.
    step: f64,
}

impl Estimate {
    /// Returns the estimate of a source of `rows` about whose columns nothing is known.
    fn unknown(rows: f64, columns: usize, is_guess: bool) -> Self {
        let rows = rows.max(1.0);
        Self { rows, columns: vec![Values::unknown(Source::new(rows)); columns], is_guess }
    }

    /// Sets the row count, which also bounds the distinct counts.
    pub(crate) fn with_rows(mut self, rows: f64) -> Self {
        self.rows = rows.clamp(1.0, f64::from(f32::MAX));
        for column in &mut self.columns {
            column.distinct = column.distinct.min(self.rows);
            column.source.remaining = column.source.remaining.min(self.rows);
        }
        self
    }

    /// Estimates the values of an expression on these rows.
    pub(crate) fn values_of(&self, expr: &PhysicalExprRef) -> Values {
        if let Some(values) = self.column(expr) {
            return *values;
        }
        if expr.is::<Literal>() {
            return Values::unknown(Source::new(1.0));
        }
        let columns = collect_columns(expr);
        let mut columns = columns.iter().filter_map(|column| self.columns.get(column.index()));
        match (columns.next(), columns.next()) {
            (Some(only), None) => Values { range: None, is_key: false, ..*only },
            _ => Values::unknown(Source::new(self.rows)),
        }
    }

    /// Returns how many different rows the `columns` have.
    pub(crate) fn combinations(&self, columns: impl Iterator<Item = usize>) -> f64 {
        combinations(columns.filter_map(|index| self.columns.get(index))).min(self.rows)
    }

    fn column(&self, expr: &PhysicalExprRef) -> Option<&Values> {
        self.columns.get(expr.downcast_ref::<Column>()?.index())
    }
}

impl Values {
    fn unknown(source: Source) -> Self {
        Self { distinct: source.rows, domain: source.rows, range: None, is_key: false, source }
    }
}

impl Source {
    fn new(rows: f64) -> Self {
        static NEXT_ID: AtomicUsize = AtomicUsize::new(0);
        Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), rows, remaining: rows }
    }
}

impl Range {
    fn between(min: &ScalarValue, max: &ScalarValue) -> Option<Self> {
        let step = match min.data_type() {
            DataType::Decimal128(_, scale) => 10_f64.powi(-i32::from(scale)),
            other if other.is_floating() => 0.0,
            _ => 1.0,
        };
        Some(Self { min: as_number(min)?, max: as_number(max)?, step })
            .filter(|range| range.min <= range.max)
    }

    /// Returns how many values lie within the bounds.
    fn count(self) -> f64 {
        if self.step > 0.0 { (self.max - self.min) / self.step + 1.0 } else { f64::INFINITY }
    }
}

/// Returns how many different rows `columns` can form.
fn combinations<'a>(columns: impl Iterator<Item = &'a Values>) -> f64 {
    let mut by_source = BTreeMap::new();
    for column in columns {
        let count = by_source.entry(column.source.id).or_insert(1.0);
        *count = column.source.remaining.min(*count * column.distinct);
    }
    by_source.values().product()
}

fn as_number(value: &ScalarValue) -> Option<f64> {
    let number = match *value {
        ScalarValue::Date32(days) => f64::from(days?),
        ScalarValue::TimestampMicrosecond(micros, _) => micros? as f64,
        _ if value.data_type().is_numeric() => match value.cast_to(&DataType::Float64) {
            Ok(ScalarValue::Float64(number)) => number?,
            _ => return None,
        },
        _ => return None,
    };
    number.is_finite().then_some(number)
}

/// Returns the expected bytes of a value.
pub(crate) fn value_width(data_type: &DataType) -> f64 {
    data_type.primitive_width().unwrap_or(BYTES_PER_VALUE) as f64
}

/// Returns the expected bytes of a row.
pub(crate) fn row_width(schema: &Schema) -> f64 {
    schema.fields().iter().map(|field| value_width(field.data_type())).sum()
}
