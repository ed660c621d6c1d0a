//! Evaluates a scan's conjuncts on decoded rows.

use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::Schema;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, Operator};
use datafusion::physical_expr::DynamicFilterTracking;
use datafusion::physical_expr::expressions::{
    BinaryExpr, Column, DynamicFilterPhysicalExpr, Literal,
};
use datafusion::physical_expr::utils::{collect_columns, reassign_expr_columns};
use datafusion::physical_expr_common::physical_expr::snapshot_generation;

use crate::column_path::ExprRef;
use crate::skipping::true_rows;

/// After this many rows, a dynamic filter is disabled if its pass rate exceeds
/// [`USEFUL_PASS_RATE`]. That is safe because the filter's join or sort checks the rows again.
const SAMPLE_ROWS: usize = 32 * 1024;
/// The largest fraction of rows that a dynamic filter may pass and still be worth evaluating.
const USEFUL_PASS_RATE: f64 = 0.5;

/// Once fewer than one in this many rows is still selected, a conjunct is evaluated on the selected
/// rows only.
const SPARSE: usize = 4;
/// The value of [`SPARSE`] for simple comparisons. It is higher because comparing all rows usually
/// costs less than extracting the selected rows.
const SPARSE_FOR_COMPARISON: usize = 64;

pub(super) struct RowFilter {
    conjuncts: Vec<Conjunct>,
}

struct Conjunct {
    /// The expression, whose column indexes refer to `columns`.
    predicate: ExprRef,
    columns: Vec<String>,
    /// Either [`SPARSE`] or [`SPARSE_FOR_COMPARISON`].
    sparse: usize,
    /// The observed selectivity, if the conjunct is a dynamic filter.
    selectivity: Option<Selectivity>,
}

/// The observed selectivity of one generation of a dynamic filter.
#[derive(Default)]
struct Selectivity {
    generation: u64,
    /// Whether the filter is currently the constant TRUE.
    is_trivial: bool,
    tested: usize,
    passed: usize,
}

impl Conjunct {
    fn is_active(&self) -> bool {
        self.selectivity.as_ref().is_none_or(
            |Selectivity { is_trivial, tested, passed, .. }| {
                !is_trivial
                    && (*tested < SAMPLE_ROWS
                        || (*passed as f64) <= *tested as f64 * USEFUL_PASS_RATE)
            },
        )
    }
}

impl RowFilter {
    pub(super) fn new(filters: &[ExprRef], schema: &Schema) -> Result<Self> {
        let conjuncts = filters.iter().map(|filter| {
            let columns: Vec<_> =
                collect_columns(filter).iter().map(|column| column.name().to_owned()).collect();
            let fields = columns.iter().map(|name| schema.field_with_name(name).cloned());
            let own_schema = Schema::new(fields.collect::<Result<Vec<_>, _>>()?);
            let predicate = reassign_expr_columns(Arc::clone(filter), &own_schema)?;
            let selectivity = is_dynamic(filter).then(Selectivity::default);
            let sparse = if is_comparison(filter) { SPARSE_FOR_COMPARISON } else { SPARSE };
            Ok(Conjunct { predicate, columns, sparse, selectivity })
        });
        Ok(Self { conjuncts: conjuncts.collect::<Result<_>>()? })
    }

    /// Resets the observed selectivity of each dynamic filter that has changed. Returns the columns
    /// that [`Self::select`] needs until the next call, or `None` if no conjunct is active.
    pub(super) fn refresh(&mut self) -> Option<Vec<&str>> {
        for Conjunct { predicate, selectivity, .. } in &mut self.conjuncts {
            let generation = snapshot_generation(predicate);
            if let Some(selectivity) =
                selectivity.as_mut().filter(|selectivity| selectivity.generation != generation)
            {
                *selectivity = Selectivity {
                    generation,
                    is_trivial: is_true(predicate),
                    ..Selectivity::default()
                };
            }
        }
        let mut active = self.conjuncts.iter().filter(|conjunct| conjunct.is_active()).peekable();
        active.peek()?;
        Some(active.flat_map(|conjunct| &conjunct.columns).map(String::as_str).collect())
    }

    /// Returns a mask of the rows for which every active conjunct is TRUE.
    pub(super) fn select(&mut self, batch: &RecordBatch) -> Result<BooleanBuffer> {
        let len = batch.num_rows();
        let mut selected = BooleanBuffer::new_set(len);
        let mut count = len;
        for conjunct in self.conjuncts.iter_mut().filter(|conjunct| conjunct.is_active()) {
            if count == 0 {
                break;
            }
            let indexes = conjunct.columns.iter().map(|name| batch.schema_ref().index_of(name));
            let input = batch.project(&indexes.collect::<Result<Vec<_>, _>>()?)?;
            let on_selected = |predicate: &ExprRef| {
                predicate.evaluate_selection(&input, &BooleanArray::new(selected.clone(), None))
            };
            let eager = if count * conjunct.sparse < len {
                on_selected(&conjunct.predicate)
            } else {
                conjunct.predicate.evaluate(&input)
            };
            let outcome = match eager {
                // Ignore errors in a dynamic filter, because its join or sort might never have seen
                // the row that caused the error.
                Err(_) if conjunct.selectivity.is_some() => Ok(ColumnarValue::Scalar(true.into())),
                // Retry with short-circuit evaluation: in `x <> 0 AND 10 / x > 1` and
                // `x = 0 OR 10 / x > 1`, the first term must prevent the division by zero.
                Err(_) => on_selected(&delta_exec::guarded_condition(&conjunct.predicate)?),
                done => done,
            };
            selected = &selected & &true_rows(outcome?, len)?;
            let before = std::mem::replace(&mut count, selected.count_set_bits());
            if let Some(selectivity) = &mut conjunct.selectivity {
                selectivity.tested += before;
                selectivity.passed += count;
            }
        }
        Ok(selected)
    }
}

fn is_comparison(filter: &ExprRef) -> bool {
    use Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    filter.downcast_ref::<BinaryExpr>().is_some_and(|binary| {
        matches!(binary.op(), Eq | NotEq | Lt | LtEq | Gt | GtEq)
            && [binary.left(), binary.right()]
                .iter()
                .all(|side| side.is::<Column>() || side.is::<Literal>())
    })
}

pub(super) fn is_dynamic(filter: &ExprRef) -> bool {
    DynamicFilterTracking::classify(filter).contains_dynamic_filter()
}

fn is_true(filter: &ExprRef) -> bool {
    let current = filter
        .downcast_ref::<DynamicFilterPhysicalExpr>()
        .and_then(|dynamic| dynamic.current().ok());
    current.is_some_and(|current| {
        current
            .downcast_ref::<Literal>()
            .is_some_and(|literal| *literal.value() == ScalarValue::Boolean(Some(true)))
    })
}
