//! Evaluates one of a scan's conjuncts, and observes how much it costs and how much it drops.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::physical_expr::expressions::{DynamicFilterPhysicalExpr, Literal};
use datafusion::physical_expr::utils::reassign_expr_columns;
use datafusion::physical_expr::{DynamicFilterTracking, ScalarFunctionExpr};
use datafusion::physical_expr_common::physical_expr::{is_volatile, snapshot_generation};

use super::candidates::Candidates;
use crate::column_path::ExprRef;
use crate::error::Result;
use crate::skipping::true_rows;

/// The number of rows from which a pass rate is trusted. Older observations fade.
const SAMPLE_ROWS: usize = 8 * 1024;

/// The largest fraction of rows that a dynamic filter may pass and still be worth evaluating.
const USEFUL_PASS_RATE: f64 = 0.7;

/// How many batches a useless dynamic filter sits out before it is tried again. That is safe
/// because the filter's join or sort checks the rows again.
const PAUSE_BATCHES: usize = 32;

/// Functions that can make gigabytes out of one number.
const GROWING_FUNCTIONS: [&str; 6] =
    ["array_repeat", "lpad", "repeat", "rpad", "sequence", "space"];

pub(super) struct Conjunct {
    /// The expression, whose column indexes refer to `schema`.
    predicate: ExprRef,
    /// The value of `predicate` in its `generation`.
    current: ExprRef,
    generation: u64,
    schema: SchemaRef,
    /// The positions of the columns of `schema` among the candidates' columns.
    columns: Vec<usize>,
    pub is_dynamic: bool,
    pub is_volatile: bool,
    /// Whether it calls one of [`GROWING_FUNCTIONS`], and so must not see the values of rows that
    /// are deleted or that its guards drop.
    can_grow: bool,
    verdicts: Verdicts,
    /// The estimated cost for a row, as a multiple of that of looking up a verdict.
    cost: f64,
    cost_on_values: f64,
    tested: usize,
    passed: usize,
    /// How many more batches to sit out.
    pause: usize,
}

/// The outcome of a conjunct on one column for each key of that column's dictionary.
#[derive(Default)]
struct Verdicts {
    /// Empty until it is computed.
    passes: Vec<bool>,
    /// Whether the conjunct fails for some value, which no candidate may have.
    has_failed: bool,
    /// Whether the conjunct is a dynamic filter that has become stricter since.
    is_outdated: bool,
    /// How many rows were tested with `passes`.
    uses: usize,
}

impl Conjunct {
    /// Creates a conjunct that reads `columns` of the candidates, which have the fields `schema`.
    pub(super) fn new(filter: &ExprRef, columns: Vec<usize>, schema: &Schema) -> Result<Self> {
        // Every dictionary has an entry for NULL.
        let fields = columns.iter().map(|&column| schema.field(column).clone().with_nullable(true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let predicate = reassign_expr_columns(Arc::clone(filter), &schema)?;
        let generation = snapshot_generation(&predicate);
        let current = current_value(&predicate);
        let cost = cost_on_values(&current, &schema);
        Ok(Self {
            is_dynamic: is_dynamic(filter),
            is_volatile: is_volatile(filter),
            can_grow: can_grow(filter),
            predicate,
            current,
            generation,
            schema,
            columns,
            verdicts: Verdicts::default(),
            cost,
            cost_on_values: cost,
            tested: 0,
            passed: 0,
            pause: 0,
        })
    }

    /// Forgets what is known about the dictionary of the previous row group.
    pub(super) fn start_row_group(&mut self) {
        self.verdicts = Verdicts::default();
    }

    /// Catches up with a dynamic filter, and ends its pause when that is over.
    pub(super) fn start_batch(&mut self) {
        if !self.is_dynamic {
            return;
        }
        self.pause = self.pause.saturating_sub(1);
        let generation = snapshot_generation(&self.predicate);
        if generation != self.generation {
            self.generation = generation;
            self.current = current_value(&self.predicate);
            self.cost_on_values = cost_on_values(&self.current, &self.schema);
            self.verdicts.is_outdated = true;
            self.pause = 0;
        }
    }

    pub(super) fn is_active(&self) -> bool {
        let value = self.current.downcast_ref::<Literal>().map(Literal::value);
        self.pause == 0 && value != Some(&ScalarValue::Boolean(Some(true)))
    }

    /// Returns the cost for each row that the conjunct drops. The lowest should be evaluated first.
    pub(super) fn rank(&self) -> f64 {
        if self.can_grow {
            return f64::INFINITY;
        }
        self.cost * (self.tested + 2) as f64 / (self.tested - self.passed + 1) as f64
    }

    /// Drops the candidates for which the conjunct is not TRUE. If it fails for some of them,
    /// returns false if `may_postpone`, and otherwise the error. About `batches_left` more batches
    /// will be tested in this row group, including this one.
    pub(super) fn apply(
        &mut self,
        candidates: &mut Candidates,
        batches_left: usize,
        may_postpone: bool,
    ) -> Result<bool> {
        let count = candidates.len();
        let kept = if let Some(kept) = self.by_dictionary(candidates, batches_left)? {
            self.cost = 1.0;
            kept
        } else {
            self.cost = self.cost_on_values;
            let columns = self.columns.iter().map(|&column| candidates.values(column));
            let columns = columns.collect::<Result<Vec<_>>>()?;
            let matches = match self.evaluate(&self.current, &columns, count) {
                Ok(matches) => matches,
                // Ignore errors in a dynamic filter, because its join or sort might never have seen
                // the row that caused the error.
                Err(_) if self.is_dynamic => BooleanBuffer::new_set(count),
                Err(_) if may_postpone => return Ok(false),
                // Retry with short-circuit evaluation: in `x <> 0 AND 10 / x > 1` and
                // `x = 0 OR 10 / x > 1`, the first term must prevent the division by zero.
                Err(_) => {
                    self.evaluate(&delta_exec::guarded_condition(&self.current)?, &columns, count)?
                }
            };
            set_positions(&matches)
        };
        self.observe(count, kept.len());
        candidates.retain(kept);
        Ok(true)
    }

    /// Returns the positions of the candidates that pass, if the conjunct is cheaper to evaluate
    /// once for each value of a dictionary.
    fn by_dictionary(
        &mut self,
        candidates: &mut Candidates,
        batches_left: usize,
    ) -> Result<Option<Vec<u32>>> {
        let needs_rows = self.is_volatile || self.can_grow || self.verdicts.has_failed;
        let (&[column], false) = (&self.columns[..], needs_rows) else { return Ok(None) };
        let Some((keys, column)) = candidates.keys(column)? else { return Ok(None) };
        let size = column.dictionary_len();
        let is_worthwhile = size <= keys.len() * batches_left / 2;
        let Verdicts { passes, is_outdated, uses, .. } = &self.verdicts;
        if is_worthwhile && (passes.is_empty() || (*is_outdated && *uses >= size)) {
            let values = column.dictionary();
            let passes =
                values.and_then(|values| self.evaluate(&self.current, &[values], size).ok());
            self.verdicts = Verdicts {
                has_failed: passes.is_none(),
                passes: passes.iter().flatten().collect(),
                ..Verdicts::default()
            };
        }
        self.verdicts.uses += keys.len();
        let passes = &self.verdicts.passes[..];
        let Some(last) = passes.len().checked_sub(1) else { return Ok(None) };
        let mut kept = vec![0; keys.len()];
        let mut count = 0;
        for (position, key) in keys.iter().enumerate() {
            kept[count] = position as u32;
            count += usize::from(passes[last.min(*key as usize)]);
        }
        kept.truncate(count);
        Ok(Some(kept))
    }

    fn evaluate(
        &self,
        predicate: &ExprRef,
        columns: &[ArrayRef],
        rows: usize,
    ) -> Result<BooleanBuffer> {
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(
            Arc::clone(&self.schema),
            columns.to_vec(),
            &options,
        )?;
        true_rows(predicate.evaluate(&batch)?, rows)
    }

    fn observe(&mut self, tested: usize, passed: usize) {
        self.tested += tested;
        self.passed += passed;
        if self.tested < SAMPLE_ROWS {
            return;
        }
        if self.is_dynamic && self.passed as f64 > self.tested as f64 * USEFUL_PASS_RATE {
            self.pause = PAUSE_BATCHES;
        }
        self.tested /= 2;
        self.passed /= 2;
    }
}

fn set_positions(bits: &BooleanBuffer) -> Vec<u32> {
    let mut positions = Vec::with_capacity(bits.count_set_bits());
    for (mut word, first) in bits.bit_chunks().iter_padded().zip((0_u32..).step_by(64)) {
        if word == u64::MAX {
            positions.extend(first..first + 64);
            continue;
        }
        positions.extend((0..word.count_ones()).map(|_| {
            let position = first + word.trailing_zeros();
            word &= word - 1;
            position
        }));
    }
    positions
}

/// Guesses the cost of evaluating `predicate` on a row, from its size and the types that it reads.
fn cost_on_values(predicate: &ExprRef, schema: &Schema) -> f64 {
    let mut cost = 0.0;
    for field in schema.fields() {
        cost += if field.data_type().is_primitive() { 1.0 } else { 8.0 };
    }
    let _ = predicate.apply(|part| {
        cost += if part.children().is_empty() { 0.0 } else { 0.5 };
        Ok(TreeNodeRecursion::Continue)
    });
    cost
}

fn can_grow(filter: &ExprRef) -> bool {
    let grows = |call: &ScalarFunctionExpr| GROWING_FUNCTIONS.contains(&call.name());
    filter
        .exists(|part| Ok(part.downcast_ref::<ScalarFunctionExpr>().is_some_and(grows)))
        .unwrap_or(true)
}

fn current_value(predicate: &ExprRef) -> ExprRef {
    let dynamic = predicate.downcast_ref::<DynamicFilterPhysicalExpr>();
    dynamic.and_then(|dynamic| dynamic.current().ok()).unwrap_or_else(|| Arc::clone(predicate))
}

pub(super) fn is_dynamic(filter: &ExprRef) -> bool {
    DynamicFilterTracking::classify(filter).contains_dynamic_filter()
}
