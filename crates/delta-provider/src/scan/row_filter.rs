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

/// A dynamic filter only saves work, since its join or sort checks the rows again. After this
/// many rows it is dropped if it passes more than the given share of them.
const TRIAL_ROWS: usize = 32 * 1024;
const USEFUL_PASS_RATE: f64 = 0.5;

/// Once fewer than one row in so many is left, a conjunct is evaluated on those alone.
const SPARSE: usize = 4;
/// The same for plain comparisons, which cost less than picking rows out.
const SPARSE_FOR_COMPARISON: usize = 64;

pub(super) struct RowFilter {
    conjuncts: Vec<Conjunct>,
}

struct Conjunct {
    /// Refers to the columns below, in their order.
    predicate: ExprRef,
    columns: Vec<String>,
    sparse: usize,
    trial: Option<Trial>,
}

/// How one value of a dynamic filter has fared.
#[derive(Default)]
struct Trial {
    generation: u64,
    is_trivial: bool,
    tested: usize,
    passed: usize,
}

impl Conjunct {
    fn is_active(&self) -> bool {
        self.trial.as_ref().is_none_or(|Trial { is_trivial, tested, passed, .. }| {
            !is_trivial
                && (*tested < TRIAL_ROWS || (*passed as f64) <= *tested as f64 * USEFUL_PASS_RATE)
        })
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
            let trial = is_dynamic(filter).then(Trial::default);
            let sparse = if is_comparison(filter) { SPARSE_FOR_COMPARISON } else { SPARSE };
            Ok(Conjunct { predicate, columns, sparse, trial })
        });
        Ok(Self { conjuncts: conjuncts.collect::<Result<_>>()? })
    }

    /// Gives dynamic filters that have changed a new trial. Returns the columns that
    /// [`Self::select`] needs until the next call, or `None` if it would select every row.
    pub(super) fn refresh(&mut self) -> Option<Vec<&str>> {
        for Conjunct { predicate, trial, .. } in &mut self.conjuncts {
            let generation = snapshot_generation(predicate);
            if let Some(trial) = trial.as_mut().filter(|trial| trial.generation != generation) {
                *trial = Trial { generation, is_trivial: is_true(predicate), ..Trial::default() };
            }
        }
        let mut active = self.conjuncts.iter().filter(|conjunct| conjunct.is_active()).peekable();
        active.peek()?;
        Some(active.flat_map(|conjunct| &conjunct.columns).map(String::as_str).collect())
    }

    /// The rows for which every conjunct is TRUE.
    pub(super) fn select(&mut self, batch: &RecordBatch) -> Result<BooleanBuffer> {
        let len = batch.num_rows();
        let (mut selected, mut count) = (BooleanBuffer::new_set(len), len);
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
                // The operator that owns a dynamic filter may never see the row that failed here.
                Err(_) if conjunct.trial.is_some() => Ok(ColumnarValue::Scalar(true.into())),
                // In `x <> 0 AND 10 / x > 1` and `x = 0 OR 10 / x > 1` the first term shields the second.
                Err(_) => on_selected(&delta_exec::guarded_condition(&conjunct.predicate)?),
                done => done,
            };
            selected = &selected & &true_rows(outcome?, len)?;
            let before = std::mem::replace(&mut count, selected.count_set_bits());
            if let Some(trial) = &mut conjunct.trial {
                trial.tested += before;
                trial.passed += count;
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
