//! Applies a scan's conjuncts to rows, those first that drop the most rows for their cost.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::BinaryExpr;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr_common::physical_expr::is_volatile;

use super::candidates::Candidates;
use super::conjunct::{Conjunct, is_dynamic};
use crate::column_path::ExprRef;
use crate::error::Result;

pub(super) struct RowFilter {
    /// The conjuncts as the query has them.
    conjuncts: Vec<Conjunct>,
    /// The positions in `conjuncts`, in the order of evaluation.
    order: Vec<usize>,
}

impl RowFilter {
    /// Returns a filter, and the columns of `schema` that its candidates must have.
    pub(super) fn new(filters: &[ExprRef], schema: &Schema) -> Result<(Self, Vec<usize>)> {
        let mut merged: Vec<(ExprRef, Vec<usize>)> = Vec::new();
        for filter in filters {
            let columns = collect_columns(filter).into_iter();
            let columns = columns.map(|column| schema.index_of(column.name()));
            let mut columns = columns.collect::<Result<Vec<_>, _>>()?;
            columns.sort_unstable();
            columns.dedup();
            // The two bounds of a range take one pass over their column.
            let is_plain = |filter: &ExprRef| {
                is_comparison(filter) && !is_dynamic(filter) && !is_volatile(filter)
            };
            let before = merged.pop_if(|(before, own)| {
                columns.len() == 1 && *own == columns && is_plain(before) && is_plain(filter)
            });
            let filter = Arc::clone(filter);
            merged.push(match before {
                Some((before, _)) => {
                    (Arc::new(BinaryExpr::new(before, Operator::And, filter)), columns)
                }
                None => (filter, columns),
            });
        }
        let mut tested: Vec<_> = merged.iter().flat_map(|(_, columns)| columns).copied().collect();
        tested.sort_unstable();
        tested.dedup();
        let schema = schema.project(&tested)?;
        let conjuncts = merged.iter().map(|(filter, columns)| {
            let positions =
                columns.iter().map(|column| tested.partition_point(|other| other < column));
            Conjunct::new(filter, positions.collect(), &schema)
        });
        let conjuncts = conjuncts.collect::<Result<Vec<_>>>()?;
        Ok((Self { order: (0..conjuncts.len()).collect(), conjuncts }, tested))
    }

    pub(super) fn start_row_group(&mut self) {
        self.conjuncts.iter_mut().for_each(Conjunct::start_row_group);
    }

    /// Returns whether any conjunct would be applied to the next batch.
    pub(super) fn is_active(&mut self) -> bool {
        self.conjuncts.iter_mut().for_each(Conjunct::start_batch);
        self.conjuncts.iter().any(Conjunct::is_active)
    }

    /// Keeps the candidates for which every active conjunct is TRUE. The row group has
    /// `batches_left` batches left, including this one.
    ///
    /// A conjunct that fails before its turn in the query is tried again at the end. So it fails
    /// only for a row that the conjuncts before it have passed.
    pub(super) fn apply(&mut self, candidates: &mut Candidates, batches_left: usize) -> Result<()> {
        if !self.is_active() {
            return Ok(());
        }
        let conjuncts = &mut self.conjuncts;
        let mut is_done: Vec<_> = conjuncts.iter().map(|conjunct| conjunct.is_dynamic).collect();
        for &index in &self.order {
            if candidates.len() > 0 && conjuncts[index].is_active() {
                let is_early = is_done[..index].contains(&false);
                is_done[index] = conjuncts[index].apply(candidates, batches_left, is_early)?;
            } else {
                is_done[index] = true;
            }
        }
        for (conjunct, _) in conjuncts.iter_mut().zip(is_done).filter(|(_, is_done)| !is_done) {
            if candidates.len() > 0 {
                conjunct.apply(candidates, batches_left, false)?;
            }
        }
        if !conjuncts.iter().any(|conjunct| conjunct.is_volatile) {
            self.order.sort_by(|&left, &right| {
                conjuncts[left].rank().total_cmp(&conjuncts[right].rank())
            });
        }
        Ok(())
    }
}

fn is_comparison(filter: &ExprRef) -> bool {
    use Operator::{Gt, GtEq, Lt, LtEq};
    filter
        .downcast_ref::<BinaryExpr>()
        .is_some_and(|binary| matches!(binary.op(), Lt | LtEq | Gt | GtEq))
}
